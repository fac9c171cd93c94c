"""Puts the kind `set` together. A set is right only if it is exact, and `evaluate` also gives its F1."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, owners
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.exact.metric import AccuracyScoreSums, ExactMetric
from hrrasa_spark.fields.exact.model import refuse_published_method
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.set.model import SetModel
from hrrasa_spark.fields.set.parser import SetParser, set_sizes


@dataclass(frozen=True)
class SetScoreSums(AccuracyScoreSums):
    """`shared_options` counts those in both a result and its truth. `options` sums the sizes of both."""

    shared_options: int
    options: int

    def scores(self) -> dict[str, float | None]:
        f1 = 2 * self.shared_options / self.options if self.options else None
        return super().scores() | {"f1": f1}


@dataclass(frozen=True)
class SetMetric(ExactMetric):
    parser: SetParser

    def score_sums(self, given: pa.Array, true: pa.Array, task: Array) -> SetScoreSums:
        whole_sets = super().score_sums(given, true, task)
        given_options, true_options = self._options_by_row(given), self._options_by_row(true)
        return SetScoreSums(
            tasks=whole_sets.tasks,
            correct=whole_sets.correct,
            shared_options=int(np.isin(given_options, true_options).sum()),
            options=len(given_options) + len(true_options),
        )

    def _options_by_row(self, sets: pa.Array) -> Array:
        """Return a key for each option of each set. Keys are equal for one option in one row."""
        return self.parser.option_hashes(sets) + owners(set_sizes(sets)).astype(np.uint64)


def set_field(column: Input, name: str, settings: Settings) -> Field:
    refuse_published_method(settings, name, "set")
    parser = SetParser(replace(column, holds="options"), name, clean=settings.clean)
    return Field(name, f"{name}_", parser, SetModel(parser), SetMetric(parser, has_classes=True))
