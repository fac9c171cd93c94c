"""`aggregate`, which takes every setting as a keyword."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, cast

import pandas as pd

from hrrasa_spark.api.result import Result
from hrrasa_spark.api.typing import Paths, SparkSession
from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.parsers import is_table
from hrrasa_spark.core.settings import DECLARATIONS, Settings
from hrrasa_spark.core.typing import ArrowStream, SparkFrame, Table
from hrrasa_spark.decisions.assessment import assessed
from hrrasa_spark.decisions.verdict import refuse_unknown_limits
from hrrasa_spark.engines.engine import is_spark_frame
from hrrasa_spark.engines.selection import engine_for
from hrrasa_spark.pipeline.names import Names, fields_for
from hrrasa_spark.pipeline.run import run
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.frames import as_table
from hrrasa_spark.readers.infer_fields import with_inferred_fields
from hrrasa_spark.readers.opening import open_log

Keywords = ParamSpec("Keywords")

# A generated docstring is wrapped to this width, so that `help` fits it in the source's line length.
_DOCSTRING_WIDTH = 106


class _Aggregate(Protocol[Keywords]):
    """`aggregate` as a type checker sees it. `Keywords` stands for the parameters of `Settings`."""

    __name__: str

    def __call__(
        self,
        data: SparkFrame[Table] | pd.DataFrame | ArrowStream | Paths,
        spark: SparkSession[Table] | Settings | None = None,
        settings: Settings | None = None,
        *args: Keywords.args,
        **keywords: Keywords.kwargs,
    ) -> Result[Table]: ...


def _with_keywords_of(
    constructor: Callable[Keywords, Settings],
) -> Callable[[Callable[..., object]], _Aggregate[Keywords]]:
    """Make a decorator that lists the settings in place of a function's `**keywords`.

    Type checkers take the keywords from `constructor`. For `help` and notebooks, the decorator writes them
    into the function's signature and docstring. It does not change what the function does.
    """

    def decorate(function: Any) -> _Aggregate[Keywords]:
        function.__signature__ = _signature_with_settings(inspect.signature(function))
        function.__doc__ = _docstring_with_settings(inspect.getdoc(function) or "")
        return cast(_Aggregate[Keywords], function)

    return decorate


def _signature_with_settings(signature: inspect.Signature) -> inspect.Signature:
    """Replace the last parameter, `**keywords`, with a keyword-only parameter for each setting."""
    parameters = list(signature.parameters.values())[:-1]
    for declared in DECLARATIONS:
        keyword = inspect.Parameter(
            declared.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=declared.default,
            annotation=declared.accepts,
        )
        parameters.append(keyword)
    return signature.replace(parameters=parameters)


def _docstring_with_settings(docstring: str) -> str:
    """Add each setting's description to the end of `Args`, which is the section before `Returns`."""
    wrapper = textwrap.TextWrapper(
        _DOCSTRING_WIDTH, initial_indent="    ", subsequent_indent="        ", break_on_hyphens=False
    )
    entries = "\n".join(wrapper.fill(f"{declared.name}: {declared.description}") for declared in DECLARATIONS)
    return docstring.replace("\n\nReturns:", f"\n{entries}\n\nReturns:")


@_with_keywords_of(Settings)
def aggregate(
    data: SparkFrame[Table] | pd.DataFrame | ArrowStream | Paths,
    spark: SparkSession[Table] | Settings | None = None,
    settings: Settings | None = None,
    **keywords: object,
) -> Result[Table]:
    """Find one answer for each task of a log, and each worker's reliability.

    Args:
        data: The log, with a row for each answer. It may be a pandas, polars or Spark DataFrame, an Arrow
            table, or one or more files, folders, globs or catalog tables.
        spark: The session to run on. A Spark DataFrame brings its own, and always runs on Spark. With
            neither, the work runs in this process.
        settings: The keywords as one object, which may also be passed in place of `spark`. Any keyword that
            is passed as well overrides it.

    Returns:
        The result, whose tables are Spark DataFrames if it ran on Spark and pandas ones if not.

    Raises:
        HrrasaError: The settings or the input have a mistake. The message names the fix.
    """
    if isinstance(spark, Settings):
        settings = spark
        spark = None
    base = settings or Settings()
    if not isinstance(base, Settings):
        raise SettingsError(f"settings must be a Settings, and is a {type(base).__name__}.")
    return _aggregate(data, spark, Settings.of(vars(base) | keywords))


def _aggregate(data: Any, spark: SparkSession[Table] | None, settings: Settings) -> Result[Table]:
    """Choose the engine, open the log, run the pipeline and assess its result."""
    with engine_for(data, spark, settings) as engine:
        if is_table(data) and not is_spark_frame(data):
            data = as_table(data)
        settings = with_inferred_fields(data, settings, engine.spark)
        fields = fields_for(settings)
        refuse_unknown_limits(settings, Names(fields))
        log = open_log(data, ColumnRequest.for_log(settings, fields), engine)
        return Result(*assessed(run(log, fields, settings, engine)), engine)
