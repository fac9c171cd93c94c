"""WER, GLEU and exact match of texts against their truths."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array, run_heads
from hrrasa_spark.fields.text.cleanup import UNSPACED
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.similarity import pair_gleu
from hrrasa_spark.fields.text.words import Words, split_words


def scored_words(texts: pa.Array) -> Words:
    """The usual clean-up for WER: lower case, and only letters, digits and apostrophes.

    Each character of a script without spaces is a word, and a text of symbols alone is kept as it is.
    """
    lower = pc.utf8_lower(pc.utf8_normalize(pc.fill_null(texts, ""), "NFC"))
    bare = pc.replace_substring_regex(lower, r"[^\pL\pM\pN'\s\pZ]", "")
    bare = pc.if_else(pc.match_substring_regex(bare, r"[\pL\pN]"), bare, lower)
    return split_words(pc.replace_substring_regex(bare, f"([{UNSPACED}])", r" \1 "), clean=False)


def word_errors(given: pa.Array, true: pa.Array) -> Array:
    """Each pair's word edit distance over the truth's length, up to 1."""
    return np.minimum(_error_rates(scored_words(pa.concat_arrays([given, true]))), 1)


def _error_rates(words: Words) -> Array:
    """Of the first half of the texts against the second."""
    given, true = np.arange(len(words.lengths)).reshape(2, -1)
    return CodedTexts.of(words).error_rates(given, true)


def text_sums(given: pa.Array, true: pa.Array, task: Array, clean: bool) -> dict[str, float]:
    """Each metric summed over the tasks. A task has a pair for each of its truths, and the best counts.

    WER is the word edit distance over the truth's length, in percent. An exact match is equality as the
    job compares answers, which tells 3.5 from 35.
    """
    texts, ours = pa.concat_arrays([given, true]), np.arange(len(given))
    theirs = ours + len(given)
    words = scored_words(texts)
    prints = split_words(texts, clean).fingerprints()
    starts = np.flatnonzero(run_heads(task))
    return {
        "tasks": len(starts),
        "wer": float(np.minimum.reduceat(100 * _error_rates(words), starts).sum()),
        "gleu": float(np.maximum.reduceat(pair_gleu(words, ours, theirs), starts).sum()),
        "exact_match": float(np.maximum.reduceat(prints[ours] == prints[theirs], starts).sum()),
    }
