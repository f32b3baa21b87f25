"""Tables in a terminal and in redirected output."""

import sys

import pytest

from faultsift.cli.output import print_table

ROWS = [("泵", 1.23456, "[red]a\nb"), ("fan-10", None, "a long reason")]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_table_aligns_wide_characters(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    monkeypatch.setenv("COLUMNS", "30")
    print_table(("Unit", "RMS", "Reason"), ROWS)
    assert capsys.readouterr().out.splitlines() == [
        "Unit     RMS     Reason",
        "─" * 30,
        "泵       1.235   [red]a b",
        "fan-10   -       a long reason",
        "",
    ]


def test_table_wraps_in_a_narrow_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "26")
    print_table(("Unit", "RMS", "Reason"), ROWS)
    assert capsys.readouterr().out.splitlines()[3:5] == [
        "fan-10   -       a long",
        "                 reason",
    ]
