"""Made-up batches, from which the estimator is called without a run."""

from unittest.mock import patch

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.statistics import Rows
from hrrasa_spark.decisions.estimate.batch import Estimator
from hrrasa_spark.decisions.estimate.gold_tasks import GoldTasks
from hrrasa_spark.fields.error_scales import Share
from hrrasa_spark.pipeline.results.measures import ErrorSums, GoldErrors, Measures
from hrrasa_spark.pipeline.results.strata import Strata

RATE = Share("error rate", "error rate")
MANY = 10**9  # So many open tasks add no sampling variance of their own.


def alpha(value=0.5, margin=0.0, chance=0.5):
    return {"value": value, "low": value - margin, "high": value + margin, "chance": chance, "tasks": 100}


def estimated(open_tasks, expected=(), real=(), *, copies=MANY, classes=None, scale=RATE, **changes):
    """Estimate a batch with `copies` of each open task. `classes` has the open tasks', then the gold's.

    The gold is taken for an audit's unless `is_audit` is false, so that the regression is seen by itself.
    """
    open_tasks, expected, real = (np.atleast_1d(each).astype(float) for each in (open_tasks, expected, real))
    of_open, of_gold = classes or (np.zeros(len(open_tasks), int), np.zeros(len(real), int))
    strata = Strata.of(open_tasks, np.asarray(of_open), scale)
    strata = Strata(strata.keys, strata.tasks * copies, strata.expected_sum * copies)
    keys = np.arange(len(real), dtype=np.uint64) + np.uint64(changes.get("first_key", 0))
    sums = ErrorSums(strata, 0, GoldErrors(keys, expected, real, np.asarray(of_gold)))
    sample = Rows(pa.table({"task": np.repeat([0, 1], 3), "is_used": [True] * 6}))
    earlier, decay = changes.get("earlier", GoldTasks.none()), changes.get("decay", 1)
    estimator = Estimator(scale, changes.get("assumes_shared_errors", False), earlier, decay)
    with patch("hrrasa_spark.decisions.estimate.batch.is_audit", return_value=changes.get("is_audit", True)):
        return estimator(Measures(sums, sample), changes.get("alpha", alpha()))


def as_earlier(expected, real):
    """Return gold as a later run gets it, with keys that no other gold here has."""
    return GoldTasks.from_json(estimated(np.mean(expected), expected, real, first_key=10**6).gold.as_json())
