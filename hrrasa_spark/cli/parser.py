"""The commands' flags and their `--help`. The flags of settings are derived from their declarations."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from hrrasa_spark import __version__
from hrrasa_spark.cli import checkpoints, commands, deciding
from hrrasa_spark.cli.job import JOB_DECLARATIONS
from hrrasa_spark.core.declarations import Declaration, Group
from hrrasa_spark.core.errors import SettingsError, suggest
from hrrasa_spark.core.settings import DECLARATIONS
from hrrasa_spark.storage.contents import SUMMARY_TABLES, TABLES

# A command takes the flags that were typed, by name, and returns the text to print.
Command: TypeAlias = Callable[[dict[str, Any]], str]
# argparse has no public names for these two classes.
_Commands: TypeAlias = "argparse._SubParsersAction[_Parser]"
_Section: TypeAlias = argparse._ActionsContainer

_DECLARED = {declared.name: declared for declared in (*JOB_DECLARATIONS, *DECLARATIONS)}


class _Parser(argparse.ArgumentParser):
    """A parser that returns only the flags that were typed, and raises a `SettingsError` for a mistake.

    Leaving the defaults out lets a config file supply any value that no flag overrides.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, add_help=False, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        is_for_one_command = self._subparsers is None
        if is_for_one_command:
            self._refuse_unknown_flags(args)
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        sentence = message[0].upper() + message[1:]
        if not sentence.endswith((".", "?")):
            sentence += "."
        raise SettingsError(f"{sentence} See {self.prog} --help.")

    def _refuse_unknown_flags(self, words: list[str]) -> None:
        """Refuse a misspelt flag, and suggest the nearest one, which argparse itself does not do."""
        known = list(self._option_string_actions)
        for word in words:
            flag = word.partition("=")[0]
            # A word with a space in it is some flag's value, even if it starts with dashes.
            is_flag = flag.startswith("--") and flag != "--" and " " not in flag
            if is_flag and flag not in known:
                self.error(f"There is no flag {flag}.{suggest(flag, known)}")


def make_parser() -> argparse.ArgumentParser:
    """Make the parser of the whole command line. It puts the chosen `Command` under the name `run`."""
    parser = _Parser(
        prog="hrrasa-spark",
        description="Find one good answer for each task from a crowd's noisy ones.",
        epilog="Run hrrasa-spark COMMAND --help to see a command's flags.",
    )
    subparsers = parser.add_subparsers(title="Commands", required=True, metavar="COMMAND")
    _add_aggregate(subparsers)
    _add_evaluate(subparsers)
    _add_review(subparsers)
    _add_relabel(subparsers)
    _add_audit(subparsers)
    _add_export(subparsers)
    _add_insert_checkpoints(subparsers)
    about = parser.add_argument_group("About")
    _add_help(about)
    about.add_argument("--version", action="version", version=__version__, help="Show the version.")
    return parser


def _add_aggregate(subparsers: _Commands) -> None:
    about = "Aggregate a log of answers, and write a result folder."
    parser = _add_command(subparsers, "aggregate", commands.aggregate, about, "INPUT... --out DIR")
    parser.epilog = (
        "The exit status is 0 on success, 2 for a bad setting, 3 for a batch that is written but does not "
        "pass its limits, and 1 for any other failure."
    )
    sections = {group: parser.add_argument_group(group.value) for group in Group}
    for declared in JOB_DECLARATIONS:
        _add_job_option(sections[declared.group], declared)
    for declared in DECLARATIONS:
        _add_setting(sections[declared.group], declared)
    sections[Group.COMMON].add_argument(
        "--config", metavar="FILE", help="Read settings from this TOML file. Flags override it."
    )
    _add_running_flags(sections[Group.RUNNING])


def _add_evaluate(subparsers: _Commands) -> None:
    about = "Score a result against known answers."
    parser = _add_command(subparsers, "evaluate", commands.evaluate, about, "DIR --truth FILE")
    common = _add_result_folder(parser)
    common.add_argument(
        "--truth",
        required=True,
        metavar="FILE",
        help="Read the true answers from this file. It has a task column, and the log's answer columns.",
    )
    common.add_argument("--json", action="store_true", help="Print the scores as JSON.")
    reading = parser.add_argument_group("Reading the truth")
    reading.add_argument(
        "--task-col", metavar="C", help="Read the task from this column, if it is not named as in the log."
    )
    reading.add_argument(
        "--output-col",
        metavar="C",
        help="Read the true answer from this column, if it is not named as in the log.",
    )
    _add_setting(reading, _DECLARED["encoding"])
    _add_running_section(parser)


def _add_review(subparsers: _Commands) -> None:
    about = "Decide which workers to keep, watch or block."
    parser = _add_command(subparsers, "review", deciding.review, about, "DIR")
    _add_target(_add_result_folder(parser), required=False)
    _add_running_section(parser)


def _add_relabel(subparsers: _Commands) -> None:
    about = "Choose the tasks that most need more answers."
    parser = _add_command(subparsers, "relabel", deciding.relabel, about, "DIR --budget N")
    common = _add_result_folder(parser)
    common.add_argument("--budget", required=True, metavar="N", help="Plan to buy this many more answers.")
    _add_target(common, required=False)
    _add_running_section(parser)


def _add_audit(subparsers: _Commands) -> None:
    about = "Choose the tasks that an expert should answer as gold."
    parser = _add_command(subparsers, "audit", deciding.audit, about, "DIR --size N")
    common = _add_result_folder(parser)
    common.add_argument("--size", required=True, metavar="N", help="Choose this many tasks.")
    _add_target(common, required=False)
    _add_running_section(parser)


def _add_export(subparsers: _Commands) -> None:
    about = "Write one of a result's tables as CSV or for Excel."
    parser = _add_command(subparsers, "export", deciding.export, about, "DIR --to FILE")
    common = _add_result_folder(parser)
    _add_target(common, required=True)
    tables = ", ".join((*TABLES, *SUMMARY_TABLES))
    common.add_argument("--table", metavar="NAME", help=f"Write one of {tables}. The default is tasks.")
    _add_running_section(parser)


def _add_insert_checkpoints(subparsers: _Commands) -> None:
    about = "Hide a checkpoint, whose answer is known, in each group of items."
    usage = "ITEMS --group-col C --text-col C --wording TEXT --out DIR"
    parser = _add_command(subparsers, "insert-checkpoints", checkpoints.insert_checkpoints, about, usage)

    needed = parser.add_argument_group("What every run needs")
    needed.add_argument("items", metavar="ITEMS", help="Read this file, which has a row for each item.")
    needed.add_argument(
        "--group-col", required=True, metavar="C", help="Group the items into HITs by this column."
    )
    needed.add_argument(
        "--text-col", required=True, metavar="C", help="Put the wording in this column, which workers see."
    )
    needed.add_argument("--wording", required=True, metavar="TEXT", help="Give each checkpoint this text.")
    needed.add_argument(
        "--out", required=True, metavar="DIR", help="Write items.csv and checkpoints.csv to this folder."
    )

    answer_section = parser.add_argument_group("The right answer, in one of two ways")
    answer = answer_section.add_mutually_exclusive_group(required=True)
    answer.add_argument("--expect", metavar="C1=X,C2=X,...", help="Expect these values of the ratings.")
    answer.add_argument("--expect-text", metavar="TEXT", help="Expect this text.")

    other = parser.add_argument_group("Other flags")
    other.add_argument(
        "--task-col", metavar="C", help="Read each item's id from this column. The default is task."
    )
    _add_setting(other, _DECLARED["encoding"])
    other.add_argument(
        "--seed", type=int, metavar="N", help="Seed the checkpoints' random places. The default is 0."
    )
    other.add_argument("--overwrite", action="store_true", help="Replace the two files if they exist.")
    _add_help(other)


def _add_command(subparsers: _Commands, name: str, run: Command, about: str, usage: str) -> _Parser:
    """Add a command. Its `usage` has only what is required, since argparse's own would list every flag."""
    parser = subparsers.add_parser(name, help=about, description=about, usage=f"%(prog)s {usage} [flags]")
    parser.set_defaults(run=run)
    return parser


def _add_result_folder(parser: _Parser) -> _Section:
    """Start the first section of a command that reads a result, and return that section."""
    section = parser.add_argument_group(Group.COMMON.value)
    section.add_argument("result", metavar="DIR", help="Read the result in this folder.")
    return section


def _add_target(section: _Section, required: bool) -> None:
    section.add_argument("--to", required=required, metavar="FILE", help="Write this .csv or .xlsx file.")
    section.add_argument("--overwrite", action="store_true", help="Replace that file if it exists.")


def _add_running_section(parser: _Parser) -> None:
    section = parser.add_argument_group(Group.RUNNING.value)
    _add_setting(section, _DECLARED["engine"])
    _add_running_flags(section)


def _add_running_flags(section: _Section) -> None:
    section.add_argument(
        "--spark-conf",
        action="append",
        metavar="KEY=VALUE",
        help="Start the local Spark session with this property. The flag may be repeated.",
    )
    section.add_argument("--quiet", action="store_true", help="Show no progress.")
    _add_help(section)


def _add_help(section: _Section) -> None:
    section.add_argument("-h", "--help", action="help", help="Show this help.")


def _add_job_option(section: _Section, declared: Declaration) -> None:
    """Add an option of `Job`. The inputs are positional, and a switch has no `--no-` form."""
    if declared.name == "inputs":
        section.add_argument(declared.name, nargs="*", metavar=declared.placeholder, help=_help(declared))
    elif declared.placeholder is None:
        section.add_argument(declared.flag, action="store_true", help=_help(declared))
    else:
        section.add_argument(declared.flag, metavar=declared.placeholder, help=_help(declared))


def _add_setting(section: _Section, declared: Declaration) -> None:
    """Add a setting's flag. Its value stays a string, for the setting's own parser to check."""
    if declared.placeholder is None:
        section.add_argument(declared.flag, action=argparse.BooleanOptionalAction, help=_help(declared))
    elif declared.name == "min_recall":  # If the flag is repeated, no limit may be lost.
        section.add_argument(
            declared.flag, action="append", metavar=declared.placeholder, help=_help(declared)
        )
    else:
        section.add_argument(declared.flag, metavar=declared.placeholder, help=_help(declared))


def _help(declared: Declaration) -> str:
    """Turn a declaration's description into the flag's help, and state its default."""
    text = re.sub(r"`([^`]+)`", _quoted_for_help, declared.description)
    if declared.default_in_words and declared.default is not False:
        text += f" The default is {declared.default_in_words}."
    # argparse takes a lone percent sign for the start of a format.
    return text.replace("%", "%%")


def _quoted_for_help(match: re.Match[str]) -> str:
    """Write a name in backticks as a flag if it is a setting's, and otherwise in quotation marks."""
    name = match[1]
    return _DECLARED[name].flag if name in _DECLARED else f"'{name}'"
