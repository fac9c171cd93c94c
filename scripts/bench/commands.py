"""These tables time the command line: its two engines, the commands that act on a result, and fusion."""

from scripts.bench.data import DEV_CLEAN, DEV_OTHER
from scripts.bench.logs import FORM_FIELDS, USUAL_CLASSES, USUAL_LABELLERS
from scripts.bench.runs import Log, Runs
from scripts.bench.tables import Rows

_LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M"

# A case is the name of a row, a log, and the command's flags.
_Case = tuple[str, Log, list[str]]


def engines(runs: Runs) -> Rows:
    """Time `aggregate` on the engine that it chooses, and on Spark."""
    yield "The command", "By default", "`--engine spark`", "Ratio"
    cases: list[_Case] = [
        ("the text log", "text", []),
        ("1,000,000 labels", runs.logs.labels(USUAL_CLASSES, USUAL_LABELLERS), []),
        ("1,000,000 forms of six fields", runs.logs.forms(), ["--fields", FORM_FIELDS]),
        ("their text field alone", runs.logs.forms(), ["--fields", "name:text"]),
        ("the text log as one CSV", runs.logs.text_as_csv(), []),
    ]
    if DEV_CLEAN.exists():
        cases.append(("CrowdSpeech dev-clean", DEV_CLEAN, []))
    for name, log, flags in cases:
        by_default = runs.command(log, *flags).seconds
        on_spark = runs.on_spark(log, *flags).seconds
        yield name, f"{by_default:.1f} s", f"{on_spark:.1f} s", f"{on_spark / by_default:.1f}×"


def decisions(runs: Runs) -> Rows:
    """Time each command that reads a result, against the run that made the result."""
    yield "On the text log's result", "Time", "Against the run that made it"
    to_csv = ["--overwrite", "--to", str(runs.logs.folder / "decided.csv")]
    to_excel = ["--overwrite", "--to", str(runs.logs.folder / "decided.xlsx")]
    cases = {
        "`review`": ["review", *to_csv],
        "`relabel`, 50,000 answers": ["relabel", "--budget=50000", *to_csv],
        "`export` as CSV": ["export", *to_csv],
        "`export` for Excel": ["export", *to_excel],
        "`evaluate`": ["evaluate", "--truth", str(runs.logs.truth("text"))],
    }
    for name, arguments in cases.items():
        seconds = runs.on_result(*arguments).seconds
        yield name, f"{seconds:.1f} s", f"{seconds / runs.command('text').seconds:.2f}×"


def fusion(runs: Runs) -> Rows:
    """Time `--fuse` where it is slowest, which is on long texts and with knowledge of the language."""
    yield "The command", "Answers", "Time", "Answers a second"
    cases: list[_Case] = [
        ("`--fuse`, texts of 2,000 words", "2,000 words", []),
        ("`--fuse`, texts of 50,000 words", "50,000 words", []),
    ]
    if DEV_CLEAN.exists():
        for name, path in (("dev-clean", DEV_CLEAN), ("dev-other", DEV_OTHER)):
            cases.append((f"{name}, `--language en`", path, ["--language=en"]))
            cases.append((f"{name}, `--language-model`", path, [f"--language-model={_LANGUAGE_MODEL}"]))
    for name, log, flags in cases:
        seconds = runs.command(log, "--fuse", *flags).seconds
        answers = runs.manifest(log, "--fuse", *flags)["counts"]["answers_read"]
        yield name, f"{answers:,}", f"{seconds:.1f} s", f"{answers / seconds:,.0f}"
