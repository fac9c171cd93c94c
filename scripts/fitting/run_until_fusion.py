"""Run the package on a log, and stop just before the second vote.

This is the only module of the fitting scripts that reaches into the pipeline and the text field.
"""

from dataclasses import dataclass
from typing import cast

import pandas as pd
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.local import LocalEngine, LocalParts
from hrrasa_spark.fields.text.decision import TextDecision
from hrrasa_spark.fields.text.fusion.fuse import PendingFusion
from hrrasa_spark.pipeline.mode import CROWD_KIT
from hrrasa_spark.pipeline.names import fields_for
from hrrasa_spark.pipeline.run import run
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.opening import open_log


@dataclass(frozen=True)
class DecidedBatch:
    """A log in which an answer has been chosen for every task.

    Attributes:
        task_ids: The id of each task.
        chosen: (tasks,) The text of the chosen answer.
        chosen_features: (tasks, features) The features from which the chosen answer's error is predicted.
            The last column is an offset, whose weight is 1 and is not fitted.
        pending: The state of fusion after the first vote.
    """

    task_ids: list[str]
    chosen: pa.Array
    chosen_features: Array
    pending: PendingFusion


def run_until_fusion(log: pd.DataFrame) -> DecidedBatch:
    """Fit HRRASA to a log that is small enough to be one batch, choose its answers, and begin fusion."""
    settings = Settings(fuse=True)
    engine = LocalEngine()
    fields = fields_for(settings)
    opened = open_log(log, ColumnRequest.for_log(settings, fields), engine)
    done = run(opened, fields, settings, engine, CROWD_KIT)

    (batch,) = cast(LocalParts, done.packed.parts).parts
    (field,) = done.packed.fields
    (broadcast,) = done.fitted.broadcasts
    (block,) = batch.blocks
    (rows,) = batch.rows.of_blocks
    decision = field.model.decide(broadcast.bind(block), rows.details)
    assert isinstance(decision, TextDecision)
    fusion = decision.second_pass()
    assert fusion is not None
    return DecidedBatch(
        task_ids=batch.rows.task_ids.to_pylist(),
        chosen=decision.task_columns()["output"],
        chosen_features=decision.error_features(),
        pending=fusion.pending,
    )
