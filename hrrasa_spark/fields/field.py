"""A field is one part of an answer, such as a form's date. Its kind decides how it is aggregated.

A kind is three things, and the rest of a run is the same for every kind:

- A `Parser` turns the log's cells into values.
- A `Model` infers each task's true value, and each worker's reliability, from those values.
- A `Metric` measures the distance between two values.

Inside a run a column goes by its *role*, such as `output` or `field0`, whatever the user calls it.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from hrrasa_spark.fields.metric import Metric
from hrrasa_spark.fields.model import Model
from hrrasa_spark.fields.parser import Parser
from hrrasa_spark.fields.screen import Screen


@dataclass(frozen=True)
class Field:
    """One part of an answer. It is sent to the executors, so it holds settings and no data.

    Attributes:
        name: What messages call the field.
        prefix: What the names of its columns in a result start with, as in `amount_confidence`. It is
            empty unless the field is part of a form.
        screen: A test that removes workers before the model is fitted, if the kind has one.
    """

    name: str
    prefix: str
    parser: Parser[Any, Any]
    model: Model[Any, Any, Any, Any, Any]
    metric: Metric
    screen: Screen | None = None

    def for_log(self, schema: pa.Schema, is_typed: bool) -> Self:
        """Make the field ready for a log whose columns, named by role, have this schema.

        A text file has no types of its own, so `is_typed` is False for one.
        """
        field = self.with_parser(self.parser.for_log(schema, is_typed))
        return replace(field, model=field.model.loaded())

    def with_parser(self, parser: Parser[Any, Any]) -> Self:
        """Replace the parser with one that knows more about the log. The model gets the new one too."""
        return replace(self, parser=parser, model=replace(self.model, parser=parser))
