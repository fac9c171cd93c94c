"""The limits that `min_recall` sets."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scipy.special import gammaincinv

from hrrasa_spark.decisions.classes.estimates import label_text
from hrrasa_spark.decisions.classes.tables import FieldClasses
from hrrasa_spark.decisions.gold_needed import Gold, gold_needed
from hrrasa_spark.decisions.limits import Limit
from hrrasa_spark.decisions.verdict import open_tasks
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.named_classes import named_class
from hrrasa_spark.storage.manifest import Bounded, JudgedLimit, Manifest

_TAIL = 0.025
_ASSURANCE = 0.9  # The gold that is asked for has the missing cases with this probability.


@dataclass(frozen=True)
class _RecallLimit(Limit):
    """A limit whose advice asks for enough gold to have the true cases that a pass needs.

    Attributes:
        fair_cases: The gold's true cases of the class. Those of biased gold do not count.
    """

    fair_cases: int = 0

    def judged(self) -> JudgedLimit:
        judged = super().judged()
        gold, needed = self.gold, judged["gold_needed"]
        missing = _cases_to_show(self.limit) - self.fair_cases
        if gold is None or needed is None or missing <= 0:
            return judged
        if self.fair_cases:  # Unlike biased gold, gold that is only short of cases is kept.
            needed = gold_needed(self.figure, self.limit, self.is_upper, gold) or needed
        # The tasks that it takes to meet some cases have about a gamma distribution.
        for_cases = gammaincinv(min(missing, gold.open_tasks), _ASSURANCE) / gold.worth
        judged["gold_needed"] = max(needed, min(math.ceil(for_cases), gold.open_tasks))
        return judged


def limits_on_recall(
    manifest: Manifest, fields: Sequence[Field], estimated: Sequence[FieldClasses]
) -> Iterator[Limit]:
    by_name = {own.name: own for own in estimated}
    for name, limit in manifest["settings"]["min_recall"]:
        field, number = named_class(name, fields)
        yield _limit(manifest, by_name[field.name], number, limit)


def _limit(manifest: Manifest, own: FieldClasses, number: int, limit: float) -> Limit:
    assert own.gold is not None
    error, cases = manifest["estimated_error"][own.name], int(own.gold.cases[number])
    subject = f"the recall of {label_text(own, number)!r} in {own.name}"
    if own.gold.is_whole_batch:
        # The class is taken to have its share of the tasks with no result, which are all misses.
        unanswered = own.unanswered_tasks * cases / own.gold.tasks
        known = float(own.gold.found[number] / (cases + unanswered)) if cases else None
        exact: Bounded = {"value": known, "low": known, "high": known}
        subject += ", with every task scored against gold,"
        why = "No task truly has that class."
        return Limit("min_recall", own.name, subject, exact, limit, is_upper=False, why_unknown=why)

    least_cases, bias = _cases_to_show(limit), error["gold_bias"]
    if not bias and own.gold.is_skewed[number]:
        bias = "has another share of that class than the batch"
    fair_cases = 0 if bias else cases
    if not bias and cases < least_cases:
        needs = "every task" if math.isinf(least_cases) else f"{least_cases:,.0f}"
        bias = f"has {cases:,} of that class, where a pass needs {needs}"
    # A gold task of a form may lack this field, and can then still be given it.
    without_field = max(manifest["counts"]["gold_tasks"] - error["gold_tasks"], 0)
    share = max(own.tasks[number], 1) / manifest["counts"]["tasks"]
    return _RecallLimit(
        setting="min_recall",
        field=own.name,
        subject=subject + (", gold tasks included," if error["gold_tasks"] else ""),
        figure=own.scores.recall_with_gold.of_class(number),
        limit=limit,
        is_upper=False,
        gold=Gold(error["gold_tasks"], open_tasks(manifest) + without_field, worth=share),
        why_unknown="So is the error.",
        gold_bias=bias,
        fair_cases=fair_cases,
    )


def _cases_to_show(recall: float) -> float:
    """Return the fewest cases that show a recall if all are found: the least n with recallⁿ ≤ 2.5%."""
    if recall >= 1:
        return math.inf
    return math.ceil(math.log(_TAIL) / math.log(max(recall, _TAIL)))
