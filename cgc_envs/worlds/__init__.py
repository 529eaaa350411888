"""The built-in worlds' rules, in plain Python."""
