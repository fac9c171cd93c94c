"""What the classes with crowd-kit's names share: one strict run, and what it leaves to be freed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hrrasa_spark.api.crowdkit.attributes import Fitted, PandasFitted, SparkFitted, on_demand
from hrrasa_spark.api.result import Result
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.engine import is_spark_frame
from hrrasa_spark.engines.selection import engine_for
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.pipeline.run import Run, run
from hrrasa_spark.pipeline.tables import Makers
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.opening import open_log

Roles = dict[str, tuple[str, ...]]  # the names that each column may have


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
        self, data: Any, roles: Roles, answer: Field, settings: Settings, more_tables: Callable[[Run], Makers]
    ) -> Run:
        roles = {"task": ("task",), "worker": ("worker",), **roles}
        columns = columns_in(data, roles)
        if isinstance(data, pd.DataFrame):
            data = pd.DataFrame({role: data[name].array for role, name in columns.items()}, copy=False)
            data["row"] = np.arange(len(data))
            roles = {role: (role,) for role in data.columns}
        with engine_for(data, None, settings) as engine:
            done = run(open_log(data, _request(roles), engine), [answer], settings, engine, strict=True)
            tables = done.tables() | {"answers": on_demand(done.packed, done.decider, "answers")}
            result: Result[Any] = Result(done.manifest, tables | more_tables(done), engine)
        if engine.spark is None:
            self._fits = [fit for fit in self._fits if isinstance(fit, SparkFitted)]
        self._fits.append(PandasFitted(result, data) if engine.spark is None else SparkFitted(result))
        return done


def columns_in(data: Any, roles: Roles) -> dict[str, str]:
    """By role: its name in the caller's frame."""
    if not (isinstance(data, pd.DataFrame) or is_spark_frame(data)):
        raise InputError(f"Expected a pandas or Spark DataFrame, and got {type(data).__name__}.")
    return dict(_request(roles).resolve([str(name) for name in data.columns], "The DataFrame").columns)


def gold_frame(truth: Any, column: str) -> Any:
    truth = pd.Series(truth, dtype=object) if isinstance(truth, dict) else truth
    if isinstance(truth, pd.Series):
        return pd.DataFrame({"task": truth.index, column: truth.array}) if len(truth) else None
    return truth


def _request(roles: Roles) -> ColumnRequest:
    return ColumnRequest([Input(role, None, names, "") for role, names in roles.items()])
