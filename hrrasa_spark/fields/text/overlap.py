"""GLEU between every two texts of a task, which is how HRRASA measures agreement in wording.

Sentence GLEU (Wu and others, 2016, "Google's Neural Machine Translation System") compares the n-grams of
one to four words in two texts. It is the lesser of precision and recall, so it is symmetric:

    GLEU(a, b) = Σ_g min(count of g in a, count of g in b) / max(n-grams in a, n-grams in b)

For example, "the cat sat" has 3 + 2 + 1 = 6 n-grams, and "the cat ran off" has 4 + 3 + 2 + 1 = 10. They
share "the", "cat" and "the cat", so their GLEU is 3 / 10.

The scores are those of NLTK's `sentence_gleu`, but are computed for a whole panel at once. A panel is a
(tasks, m) array of positions of texts, for tasks that all have m texts. The trick is to make the numerator
a dot product. If the first, second and third copy of an n-gram in a text count as different features, a
text is a vector of zeros and ones, and the dot product of two texts is the sum of the minima above.
`feature_keys.py` computes those dot products. N-grams are told apart by their hashes.
"""

import numpy as np

from hrrasa_spark.core.arrays import HASH_MULTIPLIER, Array, ranges, ratio, run_heads, run_lengths
from hrrasa_spark.fields.text.feature_keys import Keys
from hrrasa_spark.fields.text.words import Words

_LONGEST_NGRAM = 4  # This is part of GLEU's definition.


def gleu(words: Words, panel: Array) -> Array:
    """Compute the GLEU of every two texts in each task of a panel: (tasks, m) → (tasks, m, m).

    The GLEU of two empty texts is 0, as in NLTK.
    """
    shared = _count_shared_ngrams(words, panel)
    totals = np.diagonal(shared, axis1=1, axis2=2)  # A text shares all of its n-grams with itself.
    return ratio(shared, np.maximum(totals[:, :, None], totals[:, None, :]))


def _count_shared_ngrams(words: Words, panel: Array) -> Array:
    """Compute GLEU's numerator for every two texts in each task: (tasks, m) → (tasks, m, m)."""
    tasks, m = panel.shape
    layout = Keys(tasks, m)
    keys = np.sort(_ngram_keys(words.take(panel.ravel()), layout, m))

    # Equal keys are copies of one n-gram in one text.
    is_first_copy = run_heads(keys)
    later_copies = _as_features_of_their_own(keys[np.flatnonzero(~is_first_copy)], layout)

    # A key's item is its text's column, so it adds 1 to that column and 0 to the others.
    one_hot = np.eye(m, dtype=np.uint8)
    return layout.gram(keys[is_first_copy], one_hot) + layout.gram(later_copies, one_hot)


def _ngram_keys(words: Words, layout: Keys, m: int) -> Array:
    """Make a key `task | hash of the n-gram | column` for every n-gram of every text.

    `words` holds the texts of a panel row by row, so text i is in column i % m of task i // m.
    """
    lengths = words.lengths
    task, column = np.divmod(np.arange(len(lengths)), m)
    frames = np.repeat(layout.frame(task, column), lengths)  # (words,)
    word_hashes = words.hashes[words.ids]  # (words,)

    keys = [frames | (word_hashes & layout.feature_mask)]
    ngram_hashes = word_hashes
    for n in range(2, _LONGEST_NGRAM + 1):
        # Extend the n-gram that starts at each word by one more word.
        ngram_hashes = ngram_hashes[:-1] * HASH_MULTIPLIER + word_hashes[n - 1 :]
        first_word_frames = frames[: len(ngram_hashes)]
        is_within_one_text = first_word_frames == frames[n - 1 :]
        keys.append((first_word_frames | (ngram_hashes & layout.feature_mask))[is_within_one_text])
    return np.concatenate(keys)


def _as_features_of_their_own(copies: Array, layout: Keys) -> Array:
    """Mix each copy's number into its feature, so that one text's second "the" matches only another's.

    `copies` holds the sorted keys of the second and later copies of n-grams. The result is sorted too.
    """
    copy_number = ranges(1, run_lengths(run_heads(copies))).astype(np.uint64)
    return np.sort(copies ^ ((copy_number * HASH_MULTIPLIER) & layout.feature_mask))
