"""Reading sets of options, from lists or from text."""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, offsets_of, owners, scramble
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.class_list import HasClasses
from hrrasa_spark.fields.exact.parser import ExactParser
from hrrasa_spark.fields.label.classes import Classes, SpellingCounts, class_hashes
from hrrasa_spark.fields.parser import Known, Parsed

# NumPy prints an array with spaces where a list has commas, as in ['a' 'b'] and [1 2].
_NUMPY_GAP = re.compile(r"""(?<=['"])\s+(?=['"])|(?<=\d)\s+(?=[\d ]+\]$)""")


@dataclass(frozen=True)
class SetParser(ExactParser[SpellingCounts], HasClasses):
    """Reads each cell as a sorted list of options. An empty cell is the empty set.

    Attributes:
        clean: Whether to ignore the options' case, spacing and Unicode form.
        options: The log's options, which are None until the parser is settled.
    """

    is_set = True

    clean: bool = True
    options: Classes | None = None

    @property
    def value_type(self) -> pa.DataType:
        return pa.list_(pa.string())

    def read(self, column: Column) -> pa.Array:
        coded = pc.fill_null(cells.whole(cells.as_text(column)), "").dictionary_encode()
        distinct = [self._options_in(cell) for cell in coded.dictionary.to_pylist()]
        return pa.array(distinct, self.value_type).take(coded.indices)

    def option_hashes(self, sets: pa.Array) -> Array:
        """Hash every option of every set, end to end."""
        return self.class_keys(sets.flatten())

    @property
    def known_class_keys(self) -> Array | None:
        return None if self.options is None else self.options.hashes

    def class_names(self) -> pa.Array:
        assert self.options is not None
        return pa.array(self.options.names, pa.string())

    def spellings(self, values: Column) -> tuple[Array, pa.Array]:
        sets = cells.whole(values)
        return owners(set_sizes(sets)), sets.flatten()

    def class_keys(self, spellings: pa.Array) -> Array:
        return class_hashes(spellings, self.clean)

    def hashes(self, values: pa.Array) -> Array:
        """A set's hash is the sum of its options' hashes, so their order does not matter."""
        running_sum = np.append(np.uint64(0), np.cumsum(scramble(self.option_hashes(values))))
        return np.diff(running_sum[offsets_of(set_sizes(values))])

    def parse(self, rows: pa.Table) -> Parsed:
        return Parsed(np.full(len(rows), int(Reason.USED)))

    def parse_known(self, role: str, column: Column) -> Known:
        """An empty cell says that no box is ticked. Only a null says nothing."""
        rows_unless_null = pa.array(np.arange(len(column)), mask=np.asarray(column.is_null()))
        return Known(self.read(column).take(rows_unless_null), is_invalid=np.zeros(len(column), bool))

    def survey(self, parsed: Parsed, answers: Answers, values: pa.Array) -> SpellingCounts:
        in_gold = values[:0] if answers.gold is None else cells.whole(answers.gold[self.role])
        return SpellingCounts.of(values.flatten(), in_gold.flatten())

    def settled(self, survey: SpellingCounts) -> Self:
        options = survey.classes(self.clean)
        if options is None:
            raise InputError(
                f"{self.name} has over {limits.CLASSES:,} options, which is the limit. Is it text?"
            )
        return replace(self, options=options)

    def _options_in(self, cell: str) -> list[str]:
        """List a cell's distinct options. Of several spellings of one option, the least is kept."""
        names = [(cells.text_of(item) or "").strip() for item in _items_in(cell)]
        spelling_by_option = {}
        for name in sorted(filter(None, names), reverse=True):
            option = " ".join(name.lower().split()) if self.clean else name
            spelling_by_option[option] = name
        return sorted(spelling_by_option.values())


def _items_in(cell: str) -> Iterable[Any]:
    """Read a list or a dict of ticks as JSON or Python writes it. Otherwise split at line breaks, or `;`."""
    if cell.startswith(("[", "{")):
        written = cell if "," in cell else _NUMPY_GAP.sub(",", cell)
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                found = parse(written)
                if isinstance(found, dict):
                    return [name for name, is_ticked in found.items() if is_ticked]
                return list(found)
    return cell.splitlines() if "\n" in cell else cell.split(";")


def set_sizes(sets: pa.Array) -> Array:
    return np.asarray(sets.value_lengths().fill_null(0))
