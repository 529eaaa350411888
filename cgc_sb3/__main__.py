"""`python -m cgc_sb3` is the `cgc` command."""

from cgc_sb3.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
