"""Whether the gold is spread over a column's slices as the batch is. Otherwise it speaks for only some."""

from hrrasa_spark.core.arrays import ratio
from hrrasa_spark.decisions.estimate.representative import has_other_mix, is_audit
from hrrasa_spark.pipeline.results.measures import ErrorSums
from hrrasa_spark.pipeline.results.slices import SliceSums
from hrrasa_spark.pipeline.run import Run


def gold_bias(run: Run, result: int) -> str | None:
    """Say in which column the gold of one estimated result is unlike the batch, if it is in any."""
    if run.sums.slices is None or run.sums.measures is None:
        return None
    for slicing, sums in zip(run.decider.slicings, run.sums.slices[result], strict=True):
        if is_gold_uneven(sums, run.sums.measures[result].errors):
            return f"has another mix of {slicing.name!r} than the batch"
    return None


def is_gold_uneven(sums: SliceSums, batch: ErrorSums) -> bool:
    """An audit takes more tasks from a doubtful slice by design, and the estimate allows for that."""
    gold_tasks = len(batch.gold.keys)
    if not gold_tasks or is_audit(batch.gold.keys, gold_tasks + batch.open_tasks.tasks.sum()):
        return False
    # A task's answers were made gold together, so the counts of items are scaled to those of tasks.
    in_gold = gold_tasks * ratio(sums.gold_real.count, sums.gold_real.count.sum())
    return has_other_mix(in_gold, sums.gold_real.count + sums.expected.count)
