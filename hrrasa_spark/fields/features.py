"""Answers as numbers, so that a worker can be compared with their peers without any model.

A *feature* is a number that follows from one answer alone. For a label it is 1 if the label is a certain
class and 0 if not, for a set it says whether a certain option is ticked, and for a rating it is the rating.
Numbers, dates and texts have too many values for that. They get one feature, which says whether the answer
is the log's *usual answer*, and only if there is such an answer. Sets and ratings get that feature too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hrrasa_spark.core.arrays import Array, find
from hrrasa_spark.core.statistics import Sums

# Only this many of the commonest classes or options are features, which bounds the sums for each worker.
MOST_FEATURES = 10
# The name of the usual answer's feature is this, followed by its hash.
USUAL_ANSWER = "the usual answer #"

_LEAST_USUAL_SHARE = 0.6
_LARGEST_RATING = 1e50  # A product of four ratings of this size does not overflow.


class Features(NamedTuple):
    """A sparse (answers, features) matrix, as the row, the column and the value of each of its entries.

    Attributes:
        is_present: Which answers have these features at all, or None if every answer does.
        are_classes: Whether no answer has more than one of them.
    """

    names: Sequence[str]
    answer: Array  # (entries,)
    column: Array  # (entries,)
    value: Array  # (entries,)
    is_present: Array | None = None  # (answers,)
    are_classes: bool = False


@dataclass(frozen=True)
class BitVotes(Sums):
    """How many answers have each bit set, among the low 32 bits of their hashes.

    An answer that is a majority of the log wins the vote on every bit. So these few sums find it in one pass,
    however the log is cut into batches.
    """

    answers: int
    ones: Array  # (32,)

    @classmethod
    def of(cls, hashes: Array) -> Self:
        bytes_of_hashes = hashes.astype("<u4").view(np.uint8).reshape(-1, 4)
        bits_of_bytes = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
        ones = [np.bincount(column, minlength=256) @ bits_of_bytes for column in bytes_of_hashes.T]
        return cls(len(hashes), np.concatenate(ones))

    def usual_answer(self) -> int | None:
        """Return the bits that win, or None if some vote is too close for any answer to be the usual one."""
        if (np.maximum(self.ones, self.answers - self.ones) < _LEAST_USUAL_SHARE * self.answers).any():
            return None
        return int((2 * self.ones > self.answers) @ 2 ** np.arange(32, dtype=np.int64))


def usual_answer_feature(hashes: Array, usual_answer: int) -> Features:
    answer = np.flatnonzero(hashes.astype(np.uint32) == usual_answer)
    return Features([f"{USUAL_ANSWER}{usual_answer}"], answer, np.zeros_like(answer), np.ones(len(answer)))


def indicators(names: Sequence[str], hashes: Array, counts: Array, answer: Array, given: Array) -> Features:
    """Make a feature of each of the commonest classes or options.

    The first three arguments describe all of the log's classes, in order of hash. The answer at each position
    in `answer` has the class whose hash is at the same place in `given`.
    """
    commonest = np.sort(np.argsort(-counts, kind="stable")[:MOST_FEATURES])
    column = find(hashes[commonest], given)
    is_kept = column >= 0
    return Features(
        [names[each] for each in commonest], answer[is_kept], column[is_kept], np.ones(is_kept.sum())
    )


def rating_feature(name: str, ratings: Array) -> Features:
    """A missing rating is NaN."""
    is_present = ~np.isnan(ratings)
    answer = np.flatnonzero(is_present)
    value = np.clip(ratings[answer].astype(float), -_LARGEST_RATING, _LARGEST_RATING)
    return Features([name], answer, np.zeros_like(answer), value, is_present)
