"""A list of edits as flat arrays, from which `edit_features` computes the features of all of them at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges, ratio
from hrrasa_spark.fields.text.fusion.draft import Draft, strip_punctuation
from hrrasa_spark.fields.text.fusion.edits import Edit
from hrrasa_spark.fields.text.fusion.lexicon import Lexicon
from hrrasa_spark.fields.text.words import join_runs


@dataclass(frozen=True)
class Runs:
    """Lists of positions, laid end to end. Each method looks them up, and reduces every list to one value.

    The lists [[2, 0], [], [1]] have `positions` [2, 0, 1] and `sizes` [2, 0, 1]. Their `sum` over the values
    [10, 20, 30] is [40, 0, 20]. An empty list gives 0 in every numeric reduction.
    """

    positions: Array  # (items,)
    sizes: Array  # (lists,)

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[int]]) -> Self:
        return cls(np.fromiter(chain.from_iterable(lists), np.int64), np.fromiter(map(len, lists), np.int64))

    @classmethod
    def of_ranges(cls, starts: Array, ends: Array) -> Self:
        return cls(ranges(starts, ends - starts), ends - starts)

    def sum(self, values: Array) -> Array:
        return np.bincount(owners(self.sizes), values[self.positions], len(self.sizes))

    def mean(self, values: Array) -> Array:
        return ratio(self.sum(values), self.sizes)

    def min(self, values: Array) -> Array:
        # The appended value gives an empty list at the end somewhere to start.
        minima = np.minimum.reduceat(np.append(values[self.positions], np.inf), offsets_of(self.sizes)[:-1])
        return np.where(self.sizes > 0, minima, 0)

    def max(self, values: Array) -> Array:
        return -self.min(-values)

    def concatenate(self, strings: pa.Array) -> Array:
        """Join each list's strings, with nothing between them, into an array of Python strings."""
        joined = join_runs(strings.take(self.positions), offsets_of(self.sizes), "")
        return joined.to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Places:
    """Where the edits are. Every array has the shape (edits,).

    Attributes:
        task: The edit's task.
        start: The position of the first replaced word in the draft.
        end: The position after the last replaced word.
        first_slot: The first slot that the edit covers.
        last_slot: The last slot that it covers.
        opens_text: Whether no word of the task's draft comes before the edit.
        closes_text: Whether none comes after it.
    """

    task: Array
    start: Array
    end: Array
    first_slot: Array
    last_slot: Array
    opens_text: Array
    closes_text: Array

    @classmethod
    def of(cls, draft: Draft, edits: Sequence[Edit]) -> Self:
        task = np.array([edit.task for edit in edits])
        start = np.array([edit.start for edit in edits])
        end = np.array([edit.end for edit in edits])
        return cls(
            task=task,
            start=start,
            end=end,
            first_slot=np.array([edit.slots[0] for edit in edits]),
            last_slot=np.array([edit.slots[-1] for edit in edits]),
            opens_text=start == draft.task_starts[task],
            closes_text=end == draft.task_starts[task + 1],
        )


@dataclass(frozen=True)
class Side:
    """The old words, or the new words, of all the edits.

    Attributes:
        runs: The positions of each edit's words in the three arrays that follow.
        cased: (words,) The words without the punctuation around them.
        plain: (words,) The same words in lower case.
        zipf: (words,) Their frequencies on the Zipf scale.
        letters: (edits,) Each edit's plain words, joined without spaces.
    """

    runs: Runs
    cased: pa.Array
    plain: pa.Array
    zipf: Array
    letters: Array

    @classmethod
    def of(cls, typed_words: list[str], runs: Runs, lexicon: Lexicon) -> Self:
        encoded = pa.array(typed_words, pa.string()).dictionary_encode()
        distinct = [strip_punctuation(typed) for typed in encoded.dictionary.to_pylist()]
        which = np.asarray(encoded.indices)
        cased = pa.array(distinct, pa.string()).take(which)
        plain = pc.utf8_lower(cased)
        zipf = np.array([lexicon.zipf(word.lower()) for word in distinct])[which]
        return cls(runs, cased, plain, zipf, runs.concatenate(plain))

    def has(self, pattern: str) -> Array:
        """Return whether any of each edit's words matches a regular expression."""
        return self.runs.sum(np.asarray(pc.match_substring_regex(self.cased, pattern))) > 0
