"""A limit on one figure of a batch, and whether the figure is shown to be within it or past it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from hrrasa_spark.decisions.gold_needed import Gold, gold_needed
from hrrasa_spark.storage.manifest import Bounded, JudgedLimit, Outcome


def percent(share: float) -> str:
    return f"{share:.1%}"


@dataclass(frozen=True)
class Limit:
    """A figure with its 95% interval, and the limit that a setting puts on it.

    Attributes:
        setting: The setting's name, such as `max_error`.
        field: The result that the figure is about, or None if it is about the whole batch.
        subject: What a sentence calls the figure, such as "the error rate of label".
        is_upper: Whether the figure must be at most the limit. Otherwise it must be at least the limit.
        format: Writes the figure for a reader. The limit is written in the same unit.
        gold: The gold behind the figure, if it is one that cannot pass without gold.
        why_unknown: A sentence that is added if the figure has no value.
        gold_bias: How that gold is unlike the batch, if it is. It then cannot make the figure pass.
    """

    setting: str
    field: str | None
    subject: str
    figure: Bounded
    limit: float
    is_upper: bool
    format: Callable[[float], str] = percent
    gold: Gold | None = None
    why_unknown: str | None = None
    gold_bias: str | None = None

    @property
    def outcome(self) -> Outcome:
        """The whole interval must be within the limit for a pass, and past it for a failure.

        Without gold the interval leaves out the errors that all the workers share. They can only make a
        batch worse, so it can still fail.
        """
        low, high = self.figure["low"], self.figure["high"]
        if low is None or high is None:
            return "unproven"
        best, worst = (low, high) if self.is_upper else (high, low)
        if not self._allows(best):
            return "fail"
        return "pass" if self._allows(worst) and not (self._lacks_gold or self.gold_bias) else "unproven"

    def judged(self) -> JudgedLimit:
        """Return the limit's entry in the manifest."""
        needed = None
        if self.outcome == "unproven" and self.gold is not None:
            # Biased gold is to be replaced, so it counts for nothing.
            gold = replace(self.gold, tasks=0) if self.gold_bias else self.gold
            needed = gold_needed(self.figure, self.limit, self.is_upper, gold)
        return {
            "setting": self.setting,
            "field": self.field,
            "limit": self.limit,
            "value": self.figure["value"],
            "low": self.figure["low"],
            "high": self.figure["high"],
            "outcome": self.outcome,
            "gold_needed": needed,
            "statement": self._statement(),
        }

    def _allows(self, value: float) -> bool:
        return value <= self.limit if self.is_upper else value >= self.limit

    @property
    def _lacks_gold(self) -> bool:
        return self.gold is not None and self.gold.tasks < self.gold.least_tasks

    def _statement(self) -> str:
        """State the figure and the limit, in a clause that can follow a colon."""
        # The limit keeps all the digits that it was given with, which a figure's format may round away.
        is_percentage = self.format(self.limit).endswith("%")
        limit = f"{100 * self.limit:g}%" if is_percentage else f"{self.limit:g}"
        side = "upper" if self.is_upper else "lower"
        statement = f"{self.subject} is {self._figure_in_words()}, and the {side} limit is {limit}"
        if self.outcome == "unproven" and self.gold is not None and self._lacks_gold:
            needed = f"{self.gold.least_tasks:,} gold tasks" if self.gold.least_tasks > 1 else "gold"
            statement += f", but a pass needs {needed} in this batch"
        elif self.outcome == "unproven" and self.gold_bias:
            statement += f", but the gold {self.gold_bias}"
        return statement

    def _figure_in_words(self) -> str:
        value, low, high = self.figure["value"], self.figure["low"], self.figure["high"]
        if value is None or low is None or high is None:
            why = (self.why_unknown or "").rstrip(".")
            return f"unknown ({why[0].lower()}{why[1:]})" if why else "unknown"
        if low == high:
            return self.format(value)
        return f"{self.format(value)} ({self.format(low)} to {self.format(high)})"
