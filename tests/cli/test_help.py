"""What `--help` shows."""

import re

import pytest

from hrrasa_spark.cli import main
from hrrasa_spark.core.settings import DECLARATIONS

COMMANDS = ["aggregate", "evaluate", "review", "relabel", "export", "insert-checkpoints"]


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")

    def run(*command):
        with pytest.raises(SystemExit, match="0"):
            main([*command, "--help"])
        return capsys.readouterr().out

    return run


def test_the_few_flags_that_most_runs_need_come_first_and_every_setting_has_a_flag(help_of):
    shown = help_of("aggregate")
    first_section = shown.split("\n\n")[2]
    assert first_section.startswith("What most runs need:")
    flags = re.findall(r"(?m)^  (--[\w-]+)", first_section)
    assert {"--out", "--task-col", "--fields", "--gold"} <= set(flags)
    assert len(flags) <= 10
    assert [each.flag for each in DECLARATIONS if not re.search(rf"\n  {each.flag}\b", shown)] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_under_a_heading_and_is_described_in_sentences(help_of, command):
    assert command in help_of()
    shown = help_of(command)
    assert "\noptions:" not in shown
    descriptions = re.findall(r"(?m)^  -.*?\s{2,}(\S.*)$", shown)
    assert len(descriptions) > 3
    assert [text for text in descriptions if not re.fullmatch(r"[A-Z][^`]*\.", text)] == []
