"""Logs in which one slice may differ from the rest, to measure the slices' intervals and their flags.

The first slice is the one that differs. The numbers in this file define the simulation, and are not
estimates.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from hrrasa_spark import aggregate
from hrrasa_spark.core.arrays import Array
from scripts.bench.tables import Rows

Kind = Literal["binary", "rare class", "five classes", "number", "set", "rating", "text"]
KINDS: tuple[Kind, ...] = ("binary", "rare class", "five classes", "number", "set", "rating", "text")

_USUAL_ERROR, _HIGH_ERROR = 0.1, 0.4
_WORKER_SD = 0.5  # Workers differ by this much in the log odds of an error.
_SHARED_ERROR = 0.25  # All the workers are misled on this share of the first slice's tasks.
_RARE_SHARE, _COMMON_SHARE = 0.05, 0.35
_PARTS = {"set": 4, "text": 10}  # A set has this many options, and a text this many words.


class SlicedLog(NamedTuple):
    """The log has the columns `task`, `worker`, `answer` and `slice`, and `gold` has `task` and `answer`."""

    log: pd.DataFrame
    truth: pd.Series
    gold: pd.DataFrame | None


@dataclass(frozen=True)
class Slices:
    """One way in which a log with slices can come about.

    Attributes:
        of: Whether a slice is one of tasks, such as a language, or one of answers, such as a vendor.
        difference: The same workers find the first slice harder, or it has worse workers of its own, or it
            has more of the rare class, or all the workers are misled together on some of its tasks.
        gold: The number of gold tasks. Easy gold comes from the tasks on which every answer agrees.
    """

    kind: Kind = "binary"
    of: Literal["tasks", "answers"] = "tasks"
    difference: Literal["none", "harder", "workers", "classes", "shared"] = "harder"
    slices: int = 4
    tasks: int = 1_200
    answers_per_task: int = 3
    workers: int = 40
    gold: int = 0
    is_gold_easy: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        kind = self.kind if self.kind in ("number", "set", "rating", "text") else "label"
        return {"fields": f"answer:{kind}", "by": "slice"}

    def simulated(self, seed: int) -> SlicedLog:
        random = np.random.default_rng(seed)
        task = np.repeat(np.arange(self.tasks), self.answers_per_task)
        worker = random.random((self.tasks, self.workers)).argsort(axis=1)[:, : self.answers_per_task].ravel()
        task_slice = np.arange(self.tasks) % self.slices
        in_slice = (task if self.of == "tasks" else np.arange(len(task))) % self.slices
        if self.difference == "workers":
            worker += self.workers * in_slice
        is_worse = (in_slice == 0) & (self.difference in ("harder", "workers"))
        log_odds = logit(np.where(is_worse, _HIGH_ERROR, _USUAL_ERROR))
        log_odds += random.normal(0, _WORKER_SD, self.workers * self.slices)[worker] * np.where(
            is_worse, 0.5, 1
        )

        truth = self._truths(random, task_slice == 0)
        is_misled = (task_slice == 0) & (self.difference == "shared")
        is_misled &= random.random(self.tasks) < _SHARED_ERROR
        seen = np.where(is_misled[:, None], self._changed(random, truth, np.ones(self.tasks)), truth)
        answers = self._changed(random, seen[task], expit(log_odds))
        log = pd.DataFrame(
            {"task": task, "worker": worker, "answer": self._cells(answers), "slice": in_slice}
        )
        truths = pd.Series(self._cells(truth))
        return SlicedLog(log, truths, self._gold(random, log, truths))

    def errors(self, given: pd.Series, true: pd.Series) -> Array:
        """Score the answers without the package's own metrics. A rating's error is squared."""
        if self.kind == "rating":
            return (given.to_numpy(float) - true.to_numpy(float)) ** 2
        if self.kind == "text":
            words = [np.array([text.split() for text in each]) for each in (given, true)]
            return np.asarray((words[0] != words[1]).mean(axis=1))
        if self.kind == "set":
            return np.array([set(one) != set(other) for one, other in zip(given, true, strict=True)], float)
        return 1.0 * (given.to_numpy(float) != true.to_numpy(float))

    @property
    def _values(self) -> int:
        """The number of values that each part of an answer can have."""
        return {"five classes": 5, "number": 1_000, "text": 1_000}.get(self.kind, 2)

    def _truths(self, random: np.random.Generator, is_first: Array) -> Array:
        """Return a row for each task, with a column for each part of its answer."""
        if self.kind == "rating":
            return random.normal(0, 1, (self.tasks, 1))
        if self.kind == "rare class":
            share = np.where(is_first & (self.difference == "classes"), _COMMON_SHARE, _RARE_SHARE)
            return 1 * (random.random(self.tasks) < share)[:, None]
        return random.integers(0, self._values, (self.tasks, _PARTS.get(self.kind, 1)))

    def _changed(self, random: np.random.Generator, values: Array, error: Array) -> Array:
        """Add errors at the given rate in each row. A rating's variance is three times the rate."""
        if self.kind == "rating":
            return np.asarray(values + random.normal(size=values.shape) * np.sqrt(3 * error)[:, None])
        if self.kind == "set":
            error = 1 - (1 - error) ** (1 / values.shape[1])
        is_wrong = random.random(values.shape) < error[:, None]
        return np.asarray((values + is_wrong * random.integers(1, self._values, values.shape)) % self._values)

    def _cells(self, values: Array) -> list[Any]:
        if self.kind == "text":
            return [" ".join(f"w{word}" for word in row) for row in values.tolist()]
        if self.kind == "set":
            return [["any", *(f"option {number}" for number in np.flatnonzero(row))] for row in values]
        return list(values[:, 0])

    def _gold(self, random: np.random.Generator, log: pd.DataFrame, truth: pd.Series) -> pd.DataFrame | None:
        if not self.gold:
            return None
        tasks = np.arange(self.tasks)
        if self.is_gold_easy:
            tasks = np.flatnonzero(log["answer"].astype(str).groupby(log["task"]).nunique() == 1)
        tasks = random.permutation(tasks)[: self.gold]
        return pd.DataFrame({"task": tasks, "answer": truth[tasks].to_numpy()})

    def scored(self, seed: int) -> pd.DataFrame:
        """Return one log's `slices`, with each slice's `real` error and whether it `stands_out`."""
        log, truth, gold = self.simulated(seed)
        result = aggregate(log, gold=gold, **self.settings)
        items = log
        if self.of == "tasks":
            items = result.tasks[~result.tasks["is_gold"]]
            items = items.assign(slice=items["task"] % self.slices)
        errors = pd.Series(self.errors(items["answer"], truth[items["task"]]))
        real = errors.groupby(items["slice"].to_numpy()).mean() ** (0.5 if self.kind == "rating" else 1)
        shown = result.manifest["slices"][0]["fields"]["answer"]["shown"]
        return result.slices.assign(
            real=real.reindex(range(self.slices)).to_numpy(),
            stands_out=result.slices["value"].isin([each["value"] for each in shown if each["stands_out"]]),
        )


_TRAP = Slices()
_WITH_GOLD = Slices(difference="shared", gold=200)
SCENARIOS = {
    **{f"{kind}: harder tasks": replace(_TRAP, kind=kind) for kind in KINDS},
    **{f"{kind}: worse answers": replace(_TRAP, kind=kind, of="answers") for kind in KINDS},
    "binary: harder tasks, 2 answers each": replace(_TRAP, answers_per_task=2),
    "binary: harder tasks, 7 answers each": replace(_TRAP, answers_per_task=7),
    "binary: harder tasks, 30 slices of 60": replace(_TRAP, slices=30, tasks=1_800),
    "binary: harder tasks, 200 gold": replace(_TRAP, gold=200),
    "binary: harder tasks, 200 easy gold": replace(_TRAP, gold=200, is_gold_easy=True),
    "binary: tasks with worse workers": replace(_TRAP, difference="workers"),
    "binary: a vendor with worse workers": replace(_TRAP, of="answers", difference="workers", slices=3),
    "binary: worse answers, two vendors, one answer each": Slices(of="answers", slices=2, answers_per_task=2),
    "rare class: more of it": Slices(kind="rare class", difference="classes"),
    "binary: shared errors, 200 gold": _WITH_GOLD,
    "rating: shared errors, 200 gold": replace(_WITH_GOLD, kind="rating"),
    "text: shared errors, 200 gold": replace(_WITH_GOLD, kind="text"),
}


def intervals(draws: int = 20) -> Rows:
    """Say how often the intervals hold in the slice that differs and in the rest, and if it is flagged."""
    yield (
        "Scenario",
        "Real",
        "Estimated",
        "Holds",
        "Real, rest",
        "Estimated, rest",
        "Holds, rest",
        "Flagged",
    )
    for name, scenario in SCENARIOS.items():
        scored = pd.concat(map(scenario.scored, range(draws)))
        scored["holds"] = scored["real"].between(scored["error_low"], scored["error_high"])
        is_first, style = scored["value"] == "0", ".2f" if scenario.kind == "rating" else ".1%"
        cells = [name]
        for means in (scored[rows].mean(numeric_only=True) for rows in (is_first, ~is_first)):
            estimate = "{error:{0}} ({error_low:{0}} to {error_high:{0}})".format(style, **means)
            cells += [f"{means['real']:{style}}", estimate, f"{means['holds']:.0%}"]
        yield (*cells, f"{scored['stands_out'][is_first].mean():.0%}")


def false_alarms(draws: int = 4) -> Rows:
    """Count the logs in which some slice is flagged, though all are alike. The logs are of every kind."""
    yield ("Slices", "Logs", "Logs with a false alarm", "Intervals that hold")
    for slices in (2, 30, 500):
        alike = Slices(difference="none", slices=slices, tasks=max(600, 4 * slices))
        scenarios = [
            replace(alike, kind=kind, of=of, gold=gold)
            for kind in KINDS
            for of in ("tasks", "answers")
            for gold in (0, 100)
        ]
        logs = [scenario.scored(seed) for scenario in scenarios for seed in range(draws)]
        scored = pd.concat(logs).dropna(subset="real")
        holds = scored["real"].between(scored["error_low"], scored["error_high"]).mean()
        alarms = sum(log["stands_out"].any() for log in logs)
        yield str(slices), str(len(logs)), str(alarms), f"{holds:.0%}"
