"""The verdict in words, for the summary, the report and the command's last message."""

import shlex
from collections.abc import Iterator

from hrrasa_spark.decisions.verdict import open_tasks
from hrrasa_spark.report.markup import Html, tag
from hrrasa_spark.report.wording import Line, counted
from hrrasa_spark.storage.manifest import Manifest, Verdict

_IN_SUMMARY = {"pass": "passes", "fail": "FAILS", "unproven": "UNPROVEN"}
_IN_REPORT = {"pass": "Passes", "fail": "Fails", "unproven": "Unproven"}
_IN_MESSAGE = {"fail": "fails", "unproven": "is unproven"}
_BESIDE_LIMIT = {"pass": "met", "fail": "not met", "unproven": "unproven"}


def summary_lines(manifest: Manifest) -> Iterator[Line]:
    """Give the outcome with each limit on a line of its own, and then what would settle it."""
    verdict = manifest["verdict"]
    if verdict is None:
        return
    first, *others = _findings(verdict)
    yield Line("Verdict", f"{_IN_SUMMARY[verdict['outcome']]}: {first}")
    for finding in others:
        yield Line("", finding)
    advice, command = _advice(manifest, verdict, "DIR")
    if advice:
        yield Line("", f"{advice} {command}".rstrip())


def banner(manifest: Manifest, is_in_folder: bool) -> Html:
    """Make the box that the report opens with. A report that is in no result folder is in a notebook."""
    verdict = manifest["verdict"]
    if verdict is None:
        advice = "Set --max-error, which needs gold, or --min-agreement, to have the batch judged."
        return tag("div", tag("b", "No verdict. "), advice, class_="verdict")
    findings = [tag("li", f"{finding[0].upper()}{finding[1:]}.") for finding in _findings(verdict)]
    parts = [tag("b", _IN_REPORT[verdict["outcome"]]), tag("ul", *findings)]
    advice, command = _advice(manifest, verdict, ".")
    if command:
        command = command if is_in_folder else f"result.audit({verdict['gold_needed']})"
        parts.append(tag("p", advice, " ", tag("code", command), " in this report's folder." * is_in_folder))
    elif advice:
        parts.append(tag("p", advice))
    return tag("div", *parts, class_=f"verdict {verdict['outcome']}")


def attention(manifest: Manifest) -> Iterator[Line]:
    verdict = manifest["verdict"]
    if verdict is not None and not verdict["passed"]:
        yield Line("The verdict", f"the batch {_IN_MESSAGE[verdict['outcome']]}, for the reasons above.")


def message(manifest: Manifest, folder: str | None) -> str:
    """Say why a batch that was written to `folder` does not pass."""
    verdict = manifest["verdict"]
    assert verdict is not None and not verdict["passed"], "A batch that passes needs no message."
    advice, command = _advice(manifest, verdict, shlex.quote(folder or "DIR"))
    outcome, faults = _IN_MESSAGE[verdict["outcome"]], "; ".join(verdict["faults"])
    return f"The result is written, and {outcome}: {faults}. {advice} {command}".rstrip()


def _findings(verdict: Verdict) -> list[str]:
    """State each limit and each other fault. Those that decided the outcome come first."""
    outcome, limits = verdict["outcome"], verdict["limits"]
    deciding = [limit["statement"] for limit in limits if limit["outcome"] == outcome]
    stated = {limit["statement"] for limit in limits}
    other_faults = [fault for fault in verdict["faults"] if fault not in stated]
    other_limits = [
        f"{_BESIDE_LIMIT[limit['outcome']]}: {limit['statement']}"
        for limit in limits
        if limit["outcome"] != outcome
    ]
    return deciding + other_faults + other_limits


def _advice(manifest: Manifest, verdict: Verdict, folder: str) -> tuple[str, str]:
    """Say what would settle an unproven verdict, and give the command for it. Either may be empty."""
    if verdict["outcome"] != "unproven":
        return "", ""
    if not manifest["converged"]:
        return "Run it again with a greater --n-iter.", ""
    unproven = [limit for limit in verdict["limits"] if limit["outcome"] == "unproven"]
    needed = verdict["gold_needed"]
    if needed is None:
        if any(limit["setting"] == "min_agreement" for limit in unproven):
            return "Gold cannot settle a limit on agreement. More tasks with several answers may.", ""
        if any(limit["setting"] == "min_recall" for limit in unproven):
            return "No gold can settle a limit on a class with no cases. Remove it for this batch.", ""
        return "", ""
    command = f"hrrasa-spark audit {folder} --size {needed}"
    if needed >= open_tasks(manifest):
        rest = counted(needed, "task")
        return f"A sample of so few tasks may not settle it. To have the {rest} checked, run:", command
    biased = [name for name, estimate in manifest["estimated_error"].items() if estimate["gold_bias"]]
    if any(limit["field"] in biased for limit in unproven):
        tasks = counted(needed, "task")
        return (
            f"About {tasks} of an audit, in place of this gold, should settle it. To choose them, run:",
            command,
        )
    more = counted(needed, "more gold task" if manifest["counts"]["gold_tasks"] else "gold task")
    return f"About {more} should settle it. To choose them, run:", command
