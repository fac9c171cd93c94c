"""The command line's flags. `commands` does the work."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NoReturn

from hrrasa_spark import __version__
from hrrasa_spark.cli import commands, deciding
from hrrasa_spark.core import parsers
from hrrasa_spark.core.errors import SettingsError, suggest
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.storage.folder import TABLES


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._subparsers is None:
            flags = list(self._option_string_actions)
            for flag in (word.partition("=")[0] for word in args if word.startswith("--")):
                if flag not in flags and flag != "--" and " " not in flag:
                    self.error(f"There is no flag {flag}.{suggest(flag, flags)}")
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        sentence = message[0].upper() + message[1:] + "." * (message[-1] not in ".?")
        raise SettingsError(f"{sentence} See {self.prog} --help.")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="hrrasa-spark", description="One good answer for each task from a crowd's noisy ones."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, about: str) -> argparse.ArgumentParser:
        each = subparsers.add_parser(name, help=about, description=about.capitalize() + ".")
        each.set_defaults(run=run)
        return each

    job = command("aggregate", commands.aggregate, "aggregate a log and write a result folder")
    job.add_argument("inputs", nargs="*", metavar="INPUT", help="files, folders, globs or a catalog table")
    job.add_argument("--out", metavar="DIR", help="the result folder")
    job.add_argument("--overwrite", action="store_true", help="replace a complete result")
    job.add_argument(
        "--series",
        action="store_true",
        help="take the latest sound result that sorts before DIR, beside it, as the history",
    )
    job.add_argument("--config", metavar="FILE", help="a TOML file of settings, which flags override")
    job.add_argument(
        "--save-as", metavar="PREFIX", help="also save catalog tables, named PREFIXtasks and so on"
    )
    _add_settings(job, [setting.name for setting in fields(Settings)])

    scoring = command("evaluate", commands.evaluate, "score a result against known answers")
    scoring.add_argument("result", metavar="DIR", help="the result folder")
    scoring.add_argument("--truth", required=True, metavar="FILE", help="task, and output or the ratings")
    scoring.add_argument("--json", action="store_true", help="print the scores as JSON")
    _add_settings(scoring, ["task_col", "output_col", "encoding", "engine"])

    reviewing = command("review", deciding.review, "decide which workers to keep, watch or block")
    planning = command("relabel", deciding.relabel, "choose the tasks that most need more answers")
    planning.add_argument("--budget", required=True, metavar="N", help="how many more answers can be bought")
    exporting = command("export", deciding.export, "write a result's table as CSV or for Excel")
    exporting.add_argument("--table", metavar="|".join(TABLES), help="which table (default: tasks)")
    for each in (reviewing, planning, exporting):
        each.add_argument("result", metavar="DIR", help="the result folder")
        each.add_argument(
            "--to", required=each is exporting, metavar="FILE", help="a .csv or .xlsx file to write"
        )
        each.add_argument("--overwrite", action="store_true", help="replace that file")
        _add_settings(each, ["engine"])

    for each in (job, scoring, reviewing, planning, exporting):
        each.add_argument(
            "--spark-conf", action="append", metavar="KEY=VALUE", help="a conf for the local session"
        )
        each.add_argument("--quiet", action="store_true", help="show no progress")

    hiding = command(
        "insert-checkpoints", commands.insert_checkpoints, "hide a checkpoint in each group of items"
    )
    hiding.add_argument("items", metavar="ITEMS", help="a file with a row for each item")
    hiding.add_argument(
        "--group-col", required=True, metavar="C", help="the column that groups items into HITs"
    )
    hiding.add_argument("--text-col", required=True, metavar="C", help="the column that workers are shown")
    hiding.add_argument("--wording", required=True, metavar="TEXT", help="what a checkpoint says")
    answer = hiding.add_mutually_exclusive_group(required=True)
    answer.add_argument("--expect", metavar="C1=X,C2=X,...", help="the right value of each rating")
    answer.add_argument("--expect-text", metavar="TEXT", help="the right answer, for a text log")
    hiding.add_argument("--seed", type=int, metavar="N", help="for the checkpoints' places (default: 0)")
    hiding.add_argument(
        "--out", required=True, metavar="DIR", help="where to write items.csv and checkpoints.csv"
    )
    hiding.add_argument("--overwrite", action="store_true", help="replace those files")
    _add_settings(hiding, ["task_col", "encoding"])
    return parser


def _add_settings(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    for setting in (each for each in fields(Settings) if each.name in names):
        flag, about = f"--{setting.name.replace('_', '-')}", setting.metadata["about"]
        if setting.metadata["parse"] is parsers.switch:
            parser.add_argument(
                flag,
                action=argparse.BooleanOptionalAction,
                help=about + " (default: on)" * (setting.default is True),
            )
        else:
            default = "" if setting.default in (None, ()) else f" (default: {setting.default})"
            parser.add_argument(flag, metavar=setting.metadata["metavar"], help=about + default)
