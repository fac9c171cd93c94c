"""How a model declares its columns of the result's tables. Columns go by role until they are written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

Columns = dict[str, Any]  # NumPy or Arrow arrays of one length, by role.

# The pipeline reads the columns that have these roles.
CONFIDENCE = "confidence"
EXPECTED_ERROR = "expected_error"
WEIGHT = "weight"
PROBABILITY = "probability"
PROBABILITIES = "probabilities"


class Estimated(NamedTuple):
    """A result whose error the run estimates.

    Attributes:
        name: Its name in the manifest and in the summary.
        answer: The role of the workers' answers.
        result: The role of the column of `tasks` that is delivered for it.
        error: The role of the column of `tasks` that holds its expected error.
    """

    name: str
    answer: str
    result: str
    error: str = EXPECTED_ERROR


@dataclass(frozen=True)
class Layout:
    """The columns that one field has in `tasks` and in `answers`.

    Attributes:
        task_types: Its columns of `tasks`. They must include `CONFIDENCE`.
        answer_types: Its columns of `answers`. They must include `WEIGHT`.
        delivered: The columns of `tasks` that hold a result, each with the role of the answers behind it.
        estimated: The results whose errors are estimated.
        names_winner: Whether the result is one worker's answer, so that `tasks` says whose it is.
        ranking: The columns of `answers` that are written only if the setting `ranks` is on.
        vectors: The columns of `answers`, written or not, that are too long for a person to be shown.
        yields_to_kept: The columns of `tasks` that take another name if a kept column has theirs.
        even_probability: If the confidence is the probability that the result is right, this is that of a
            value drawn evenly: 1 over the number of classes, or 0 if the values are not listed. `answers`
            must then have `PROBABILITY`.
    """

    task_types: Mapping[str, pa.DataType]
    answer_types: Mapping[str, pa.DataType]
    delivered: Mapping[str, str]
    estimated: Sequence[Estimated]
    names_winner: bool = False
    ranking: tuple[str, ...] = ()
    vectors: tuple[str, ...] = ()
    yields_to_kept: tuple[str, ...] = ()
    even_probability: float | None = None
