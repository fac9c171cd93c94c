"""Reading labels. They travel through a run as text, and get their own type back in the result."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.class_list import HasClasses
from hrrasa_spark.fields.exact.block import NONE
from hrrasa_spark.fields.exact.parser import ExactParser
from hrrasa_spark.fields.label.classes import Classes, SpellingCounts, class_hashes
from hrrasa_spark.fields.parser import Parsed

_INTEGER_OR_EMPTY = re.compile(r"(0|-?[1-9]\d{0,17})(\.0)?|")


@dataclass(frozen=True)
class LabelParser(ExactParser[SpellingCounts], HasClasses):
    """Reads labels, and learns the log's classes.

    Attributes:
        clean: Whether to ignore case, spacing and Unicode form.
        needs_classes: Whether to refuse a log that has too many classes to list, as probabilities require.
        label_type: The type of the log's column. For a text file it is None until the parser is settled.
        classes: None until the parser is settled, and afterwards if there are too many.
    """

    is_set = False

    clean: bool = True
    needs_classes: bool = False
    label_type: pa.DataType | None = None
    classes: Classes | None = None

    @property
    def value_type(self) -> pa.DataType:
        return self.label_type or pa.string()

    def for_log(self, schema: pa.Schema, is_typed: bool) -> Self:
        label_type = cells.portable_type(schema.field(self.role).type) if is_typed else None
        return replace(self, label_type=label_type)

    def read(self, column: Column) -> pa.Array:
        texts = cells.whole(cells.as_text(column))
        is_blank = cells.is_blank(texts)
        return pc.if_else(is_blank, None, texts) if is_blank.any() else texts

    def hashes(self, values: pa.Array) -> Array:
        return class_hashes(values, self.clean)

    @property
    def known_class_keys(self) -> Array | None:
        return None if self.classes is None else self.classes.hashes

    def class_names(self) -> pa.Array:
        assert self.classes is not None
        return self.labels(np.arange(len(self.classes.names)))

    def spellings(self, values: Column) -> tuple[Array, pa.Array]:
        """An empty label is a class like any other."""
        return np.arange(len(values)), pc.fill_null(self.read(values), "")

    def class_keys(self, spellings: pa.Array) -> Array:
        return class_hashes(spellings, self.clean)

    def survey(self, parsed: Parsed, answers: Answers, values: pa.Array) -> SpellingCounts:
        in_gold = values[:0] if answers.gold is None else cells.whole(answers.gold[self.role])
        return SpellingCounts.of(values, in_gold)

    def settled(self, survey: SpellingCounts) -> Self:
        classes = survey.classes(self.clean)
        if classes is None:
            if self.needs_classes:
                raise InputError(
                    f"{self.name} has over {limits.CLASSES:,} labels, which is the limit for probabilities."
                )
            return replace(self, label_type=self.value_type)

        are_integers = any(classes.names) and all(map(_INTEGER_OR_EMPTY.fullmatch, classes.names))
        label_type = self.label_type or (pa.int64() if are_integers else pa.string())
        settled = replace(self, classes=classes, label_type=label_type)
        try:
            settled.labels(np.arange(len(classes.names)))
        except pa.ArrowInvalid as error:
            raise InputError(f"The gold has a {self.name} of another type than the log's. {error}") from None
        return settled

    def to_result(self, known: Column) -> Column:
        if not cells.is_text(self.value_type):
            known = pc.replace_substring_regex(pc.utf8_trim_whitespace(known), r"\.0$", "")
        return known.cast(self.value_type)

    def labels(self, class_numbers: Array) -> pa.Array:
        """Return the classes that have these numbers, as a result writes them."""
        assert self.classes is not None
        names = pa.array([name or None for name in self.classes.names], pa.string())
        return self.to_result(names).take(class_numbers)

    def ranked_labels(self, class_numbers: Array, probabilities: Array) -> pa.Array:
        """List each task's labels with their probabilities, the likeliest first. Both are (tasks, k)."""
        likeliest_first = np.argsort(-probabilities.round(12), axis=1, kind="stable")
        class_numbers = np.take_along_axis(class_numbers, likeliest_first, axis=1)
        probabilities = np.take_along_axis(probabilities, likeliest_first, axis=1)
        is_class = class_numbers != NONE
        entries = pa.StructArray.from_arrays(
            [self.labels(class_numbers[is_class]), probabilities[is_class]], ["label", "probability"]
        )
        return pa.ListArray.from_arrays(offsets_of(is_class.sum(axis=1)).astype(np.int32), entries)
