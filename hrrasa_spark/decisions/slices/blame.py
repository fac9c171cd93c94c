"""How far the design of a log leaves it open which slice of answers is to blame for a disagreement.

If a task has only two answers, their disagreement shows the sum of their errors, and not which of them erred.
So two vendors who only ever meet each other cannot be told apart, though three who meet in pairs can. A task
with three answers or more shows the error of each. Taking each of those observations as a linear one, with
the variance 1, and each slice's offset as having a normal prior, gives the posterior variance that is here.
It is near 0 unless the design is of the first sort.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse

from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.decisions.slices.refit import PRIOR_SD
from hrrasa_spark.pipeline.parts import NO_SLICE


def variance_of_blame(sample: pa.Table, slices: int) -> Array:
    """`sample` is `SliceSums.sample`, in order of task. The variance is under the scale's link."""
    task, slice_numbers = np.cumsum(run_heads(np.asarray(sample["task"]))) - 1, np.asarray(sample["slice"])
    size = np.bincount(task)[task] * (slice_numbers != NO_SLICE)
    in_pair = np.flatnonzero(size == 2)
    pairs = sparse.csr_matrix(
        (np.ones(len(in_pair)), (task[in_pair], slice_numbers[in_pair])), (len(task), slices)
    )
    alone = np.bincount(slice_numbers[size > 2], minlength=slices) + PRIOR_SD**-2
    return np.diag(np.linalg.inv((pairs.T @ pairs).toarray() + np.diag(alone)))
