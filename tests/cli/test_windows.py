import ntpath
import os
import sys
from types import SimpleNamespace

import click
import pytest

from cgc_sb3 import cli


@pytest.fixture
def received_on_windows(monkeypatch, tmp_path):
    """Runs the command as on Windows, and gives the arguments that reach a subcommand."""
    received = []
    show = click.Command(
        "show", params=[click.Argument(["words"], nargs=-1)], callback=lambda words: received.extend(words)
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(cli.cgc.commands, "show", show)
    monkeypatch.setattr(cli, "_collect_garbage_rarely", lambda: None)

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("USERPROFILE", r"C:\Users\me")
            patch.setenv("USERNAME", "me")
            patch.setattr(os.path, "expanduser", ntpath.expanduser)
            patch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
            patch.setattr(sys, "argv", ["cgc", "show", *arguments])
            patch.setattr(sys, "platform", "win32")
            assert cli.main() == 0
        return received

    return run


@pytest.mark.parametrize("formula", ["~plant U office", "~(a | b) U c", "~room/1 U b"])
def test_a_formula_arrives_as_it_was_typed(received_on_windows, formula):
    assert received_on_windows(formula) == [formula]


def test_the_home_folder_and_wildcards_are_expanded(received_on_windows, tmp_path):
    for name in ("seed-0", "seed-1"):
        (tmp_path / name).mkdir()
    received = received_on_windows(r"~\runs", "seed-*", "Why?")
    assert received == [r"C:\Users\me\runs", "seed-0", "seed-1", "Why?"]
