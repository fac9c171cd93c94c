"""The metric of texts, in which the distance is the word error rate (WER). `evaluate` also gives GLEU.

WER is the number of words to insert, delete or replace, divided by the number of words in the truth.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.fields.error_scales import Share
from hrrasa_spark.fields.metric import Metric, Piece, ScoreSums
from hrrasa_spark.fields.text.cleanup import UNSPACED
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.explanation import differences
from hrrasa_spark.fields.text.similarity import pair_gleu
from hrrasa_spark.fields.text.words import Words, split_words


@dataclass(frozen=True)
class TextScoreSums(ScoreSums):
    """Each score, summed over the tasks. WER is in percent."""

    tasks: int = 0
    wer: float = 0.0
    gleu: float = 0.0
    exact_match: float = 0.0

    def scores(self) -> dict[str, float | None]:
        sums = {"wer": self.wer, "gleu": self.gleu, "exact_match": self.exact_match}
        return {name: total / self.tasks if self.tasks else None for name, total in sums.items()}


@dataclass(frozen=True)
class TextMetric(Metric):
    """`clean` says whether the run compares answers without case, spacing and sentence punctuation."""

    role: str
    clean: bool

    scale = Share("word error rate", "WER")
    agreement_sample_size = 5_000  # Agreement compares every two texts of the sample.

    def errors(self, given: pa.Array, true: pa.Array) -> Array:
        return word_errors(given, true)

    def disagreements(self, values: pa.Array, group: Array) -> Array:
        openings = pc.utf8_slice_codeunits(values, 0, limits.COMPARED_CHARACTERS)
        return CodedTexts.of(split_words(openings, self.clean)).disagreements(group)

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        """With a tolerance, 1 − GLEU may be as great as that. Without one, the words must be the same."""
        given, wanted = cells.whole(cells.as_text(rows[self.role])), cells.whole(expected[self.role])
        words = split_words(pa.concat_arrays([given, wanted]), self.clean)
        if tolerance:
            passes = (1 - _gleu_of_halves(words) <= tolerance + 1e-12) & ~cells.is_blank(given)
        else:
            passes = _equality_of_halves(words)
        return passes | np.asarray(wanted.is_null())

    def score_sums(self, given: pa.Array, true: pa.Array, task: Array) -> TextScoreSums:
        """Each task is scored against its nearest truth.

        An exact match is equality as the run compares answers, which tells 3.5 from 35 where WER does not.
        """
        if not len(task):
            return TextScoreSums()
        texts = pa.concat_arrays([given, true])
        words, is_exact = scored_words(texts), _equality_of_halves(split_words(texts, self.clean))
        task_starts = np.flatnonzero(run_heads(task))
        return TextScoreSums(
            tasks=len(task_starts),
            wer=float(np.minimum.reduceat(100 * _error_rates_of_halves(words), task_starts).sum()),
            gleu=float(np.maximum.reduceat(_gleu_of_halves(words), task_starts).sum()),
            exact_match=float(np.maximum.reduceat(is_exact, task_starts).sum()),
        )

    def marked_differences(self, values: Sequence[Any]) -> list[list[Piece]]:
        return differences(values, self.clean)


def scored_words(texts: pa.Array) -> Words:
    """Split texts after the usual clean-up for WER: lower case, and only letters, digits and apostrophes.

    Each character of a script without spaces is a word, and a text of symbols alone is kept as it is.
    """
    lower = pc.utf8_lower(pc.utf8_normalize(pc.fill_null(texts, ""), "NFC"))
    bare = pc.replace_substring_regex(lower, r"[^\pL\pM\pN'\s\pZ]", "")
    bare = pc.if_else(pc.match_substring_regex(bare, r"[\pL\pN]"), bare, lower)
    return split_words(pc.replace_substring_regex(bare, f"([{UNSPACED}])", r" \1 "), clean=False)


def word_errors(given: pa.Array, true: pa.Array) -> Array:
    """Return the WER of each given text, up to 1."""
    return np.minimum(_error_rates_of_halves(scored_words(pa.concat_arrays([given, true]))), 1)


def _halves(words: Words) -> Array:
    """Return the positions of the first half of the texts and of the second, as two rows.

    The given texts and their truths are split together, so that they share one vocabulary.
    """
    return np.arange(len(words.lengths)).reshape(2, -1)


def _error_rates_of_halves(words: Words) -> Array:
    return CodedTexts.of(words).error_rates(*_halves(words))


def _gleu_of_halves(words: Words) -> Array:
    return pair_gleu(words, *_halves(words))


def _equality_of_halves(words: Words) -> Array:
    given, true = words.fingerprints()[_halves(words)]
    return given == true
