"""How a run for one of crowd-kit's classes differs from the job. Those classes behave as crowd-kit does."""

from dataclasses import dataclass

import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason

_REFUSED = {
    Reason.MISSING_ID: "has no task or no worker",
    Reason.INVALID_EMBEDDING: "has an embedding that is null, not finite, or not sized like the others",
}


@dataclass(frozen=True)
class Mode:
    """The choices in which the two differ.

    Attributes:
        sets_bad_rows_aside: Whether a row that cannot be used goes to `rejected`, or else is an error.
        checks_repeats: Whether a run stops if many answers are a worker's repeats that differ.
        estimates_errors: Whether errors are estimated, for which gold is also held out by folds.
        delivers_gold: Whether a gold task's result is the known answer, or else gold only guides the fit.
    """

    sets_bad_rows_aside: bool
    checks_repeats: bool
    estimates_errors: bool
    delivers_gold: bool

    def refuse_bad_rows(self, rows: pa.Table, reason: Array) -> None:
        """Raise on the first bad row of a batch, unless bad rows are to be set aside."""
        if self.sets_bad_rows_aside:
            return
        for refused, fault in _REFUSED.items():
            if (reason == refused).any():
                row = rows.slice(int((reason == refused).argmax()), 1).to_pylist()[0]
                which = f"Row {row['row']}" if "row" in row else "A row"
                raise InputError(f"{which} (task {row['task']!r}, worker {row['worker']!r}) {fault}.")


JOB = Mode(sets_bad_rows_aside=True, checks_repeats=True, estimates_errors=True, delivers_gold=True)
CROWD_KIT = Mode(sets_bad_rows_aside=False, checks_repeats=False, estimates_errors=False, delivers_gold=False)
