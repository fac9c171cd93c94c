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
from hrrasa_spark.fields.text import expected_error
from hrrasa_spark.fields.text.fusion.fuse import PendingFusion
from hrrasa_spark.pipeline.rules import fields_for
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
    done = run(opened, fields, settings, engine, strict=True)

    (part,) = cast(LocalParts, done.packed).parts
    block = part["blocks"][0]
    details = part["rows"].fields[0].details
    parameters = done.decider.parameters[0].of(block.keys)
    decision = done.decider.schemas.fields[0].decide(block, details, parameters)

    defended_block = decision.working[0]
    winners = cast(Array, decision.chosen)
    distances = expected_error.distances_from_result(defended_block, details.coded, winners)
    return DecidedBatch(
        task_ids=part["rows"].tasks.to_pylist(),
        chosen=decision.columns["output"],
        chosen_features=expected_error.features(
            defended_block, details.coded, winners, distances, parameters
        ),
        pending=decision.pending,
    )
