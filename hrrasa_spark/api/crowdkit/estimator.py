"""What the classes with crowd-kit's names share: one run, and what it leaves to be freed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from hrrasa_spark.api.crowdkit.attributes import Fitted, PandasFitted, SparkFitted, answers_on_demand
from hrrasa_spark.api.result import Result
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.engine import is_spark_frame
from hrrasa_spark.engines.selection import engine_for
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.pipeline.mode import CROWD_KIT
from hrrasa_spark.pipeline.results.tables import Makers
from hrrasa_spark.pipeline.run import Run, run
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.opening import open_log

Roles = dict[str, tuple[str, ...]]  # For each role, the names that its column may have.


def _no_tables(run: Run) -> Makers:
    return {}


@dataclass(eq=False)
class Estimator:
    """The attributes are pandas objects after a fit on pandas, and Spark DataFrames after one on Spark."""

    scratch: str | None = field(default=None, kw_only=True)
    _fits: list[Fitted] = field(default_factory=list, init=False, repr=False)

    def release(self) -> None:
        """Free what Spark holds for every fit so far. Their Spark DataFrames cannot be used after this."""
        while self._fits:
            self._fits.pop().result.release()

    @property
    def _last(self) -> Fitted:
        if not self._fits:
            raise AttributeError("This estimator is not fitted. Call fit first.")
        return self._fits[-1]

    def _run(
        self,
        data: Any,
        roles: Roles,
        answer: Field,
        settings: Settings,
        more_tables: Callable[[Run], Makers] = _no_tables,
    ) -> Run:
        """Fit one field on the caller's frame, and keep the result for the attributes to read."""
        roles = {"task": ("task",), "worker": ("worker",), **roles}
        columns = columns_in(data, roles)
        if isinstance(data, pd.DataFrame):
            data = pd.DataFrame({role: data[name].array for role, name in columns.items()}, copy=False)
            data["row"] = np.arange(len(data))
            roles = {role: (role,) for role in data.columns}
        with engine_for(data, None, settings) as engine:
            log = open_log(data, _request(roles, answer), engine)
            done = run(log, [answer], settings, engine, CROWD_KIT)
            as_decided = attrgetter("table")
            tables = done.tables(as_decided, as_decided) | {"answers": answers_on_demand(done, done.decider)}
            result: Result[Any] = Result(done.manifest, tables | more_tables(done), engine)
        if engine.spark is None:
            # An earlier fit on pandas is simply dropped. One on Spark is kept until it is released.
            self._fits = [fit for fit in self._fits if isinstance(fit, SparkFitted)]
        self._fits.append(PandasFitted(result, data) if engine.spark is None else SparkFitted(result))
        return done


def columns_in(data: Any, roles: Roles) -> dict[str, str]:
    """Return the name that each role's column has in the caller's frame."""
    if not (isinstance(data, pd.DataFrame) or is_spark_frame(data)):
        raise InputError(f"Expected a pandas or Spark DataFrame, and got {type(data).__name__}.")
    return dict(
        ColumnRequest(_inputs(roles)).resolve([str(name) for name in data.columns], "The DataFrame").columns
    )


def gold_frame(truth: Any, column: str) -> Any:
    """Turn known answers that are a dict or a Series by task into a frame. Anything else is left as it is."""
    truth = pd.Series(truth, dtype=object) if isinstance(truth, dict) else truth
    if isinstance(truth, pd.Series):
        return pd.DataFrame({"task": truth.index, column: truth.array}) if len(truth) else None
    return truth


def _inputs(roles: Roles) -> list[Input]:
    return [Input(role, None, names, "") for role, names in roles.items()]


def _request(roles: Roles, answer: Field) -> ColumnRequest:
    """Ask for the columns, and have those read as vectors that the field takes as vectors."""
    vector_roles = {column.role for column in answer.parser.inputs if column.holds == "vectors"}
    return ColumnRequest(
        [
            replace(column, holds="vectors") if column.role in vector_roles else column
            for column in _inputs(roles)
        ]
    )
