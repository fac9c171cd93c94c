"""The embeddings of a batch of texts: dense ones that are given, or those of the built-in encoder.

HRRASA needs a vector for each answer. `DenseVectors` holds those that came with the log or from a model.
`NgramVectors` is the built-in encoder, which needs no model. It puts a space on each side of every word,
counts the character n-grams of length 2 to 4, and scales the counts to unit length:

    x[b] = the number of the text's n-grams that hash to bucket b, of 2²⁰         e = x / ‖x‖

Hashing (the "hashing trick" of Weinberger and others, 2009) takes the place of a dictionary of n-grams,
so every executor gives a text the same vector without any coordination. Character n-grams put a misspelt
word near the right one. For example, "cat" has the nine n-grams

    " c"  "ca"  "at"  "t "  " ca"  "cat"  "at "  " cat"  "cat "

and "cats" has twelve. They share six, so their cosine is 6 / √(9 × 12) = 0.58.

The model never reads single coordinates. It needs only these products, which both classes provide:

    gram     the dot product of every two vectors in a task, for the distances between answers
    dots     each vector's dot product with a weighted sum, for a task with too many answers for `gram`
    blend    weighted sums of vectors, for writing out a task's aggregated embedding

A panel, which `gram` takes, is a (tasks, m) array of positions of texts, for tasks that all have m texts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from hrrasa_spark.core.arrays import (
    HASH_MULTIPLIER,
    Array,
    offsets_of,
    ranges,
    ratio,
    run_heads,
    scramble,
    slices,
)
from hrrasa_spark.core.cells import as_lists
from hrrasa_spark.fields.text.feature_keys import Keys
from hrrasa_spark.fields.text.words import Words

# With a million buckets, two of the few thousand n-grams in a task seldom share one.
BUCKET_BITS = 20
_NGRAM_LENGTHS = (2, 3, 4)
# A text with fewer n-grams than this has a squared norm under 2²⁴, up to which float32 counts exactly.
_NGRAMS_EXACT_IN_FLOAT32 = 4096
# About this many numbers are copied at a time, which keeps a temporary array of float64 to 2 MiB.
_NUMBERS_AT_ONCE = 2**18
# Norms are computed for about this many words at a time. It is less, since a word has many n-grams.
_WORDS_AT_ONCE = _NUMBERS_AT_ONCE // 4
# Word ids are int32, so a task and a word id fit side by side in an int64.
_WORD_ID_BITS = 32

# These are the Arrow types in which `weighted_sums` and `export` return the vectors of the two classes.
DENSE_TYPE = pa.list_(pa.float64())
SPARSE_TYPE = pa.struct({"indices": pa.list_(pa.int32()), "values": DENSE_TYPE})


@dataclass(frozen=True)
class DenseVectors:
    """Embeddings as rows of a matrix. The vector of text i is `rows[index[i]]`.

    The index lets texts be selected and reordered without a copy of the matrix, which may be most of a
    batch's memory. The rows keep the precision that they came in, and products are taken in float64.
    """

    rows: Array  # (rows, dimensions)
    index: Array  # (texts,)

    @classmethod
    def of(cls, rows: Array) -> "DenseVectors":
        """Wrap a matrix that has one row for each text."""
        return cls(rows, np.arange(len(rows)))

    def take(self, texts: Array) -> "DenseVectors":
        """Select the texts at these positions."""
        return DenseVectors(self.rows, self.index[texts])

    def gram(self, panel: Array) -> Array:
        """Compute the dot product of every two vectors in each task: (tasks, m) → (tasks, m, m)."""
        tasks, m = panel.shape
        gram = np.empty((tasks, m, m))
        for chunk in self._chunks(tasks, vectors_each=m):
            vectors = self.rows.take(self.index[panel[chunk]], axis=0).astype(np.float64, copy=False)
            np.matmul(vectors, vectors.transpose(0, 2, 1), out=gram[chunk])
        return gram

    def dots(self, weights: Array) -> Array:
        """Compute each vector's dot product with the weighted sum of them all: (texts,) → (texts,)."""
        chunks = list(self._chunks(len(weights)))
        weighted_sum = sum(weights[chunk] @ self.rows[self.index[chunk]] for chunk in chunks)
        return np.concatenate([self.rows[self.index[chunk]] @ weighted_sum for chunk in chunks])

    def differ(self, left: Array, right: Array) -> Array:
        """Say for each i whether texts `left[i]` and `right[i]` have different vectors."""
        differ = np.zeros(len(left), bool)
        for chunk in self._chunks(len(left)):
            left_rows = self.index[left[chunk]]
            right_rows = self.index[right[chunk]]
            differ[chunk] = (self.rows[left_rows] != self.rows[right_rows]).any(axis=1)
        return differ

    def weighted_sums(self, weights: sparse.csr_matrix) -> pa.Array:
        """Compute a weighted sum of the vectors for each row of `weights`, which is (sums, texts)."""
        dimensions = self.rows.shape[1]
        sums = np.empty((weights.shape[0], dimensions))
        for chunk in slices(np.diff(weights.indptr) * dimensions, _NUMBERS_AT_ONCE):
            # Gather only the vectors that these rows use, and renumber the columns to match.
            part = weights[chunk]
            renumbered = sparse.csr_matrix((part.data, np.arange(part.nnz), part.indptr))
            sums[chunk] = renumbered @ self.rows[self.index[part.indices]]
        return as_lists(sums)

    def export(self) -> pa.Array:
        """Return each text's vector, as `DENSE_TYPE`."""
        return as_lists(self.rows[self.index].astype(np.float64))

    def compacted(self) -> "DenseVectors":
        """Prepare the vectors to be kept between rounds, by dropping unused rows if they are half or more."""
        if 2 * len(self.index) > len(self.rows):
            return self
        return self.of(self.rows[self.index])

    def _chunks(self, count: int, vectors_each: int = 1) -> Iterator[slice]:
        """Cut `count` items, of this many vectors each, into chunks that are small enough to copy."""
        return slices(np.full(count, vectors_each * self.rows.shape[1]), _NUMBERS_AT_ONCE)


@dataclass(frozen=True)
class NgramVectors:
    """The built-in encoder's vectors, kept as the texts' words and the words' n-gram counts.

    No n-gram crosses from one word to the next, so a text's counts are the sum of its words' counts.
    Each vocabulary word is therefore hashed once, however many texts use it.

    Attributes:
        words: The texts.
        buckets: The n-gram counts of each vocabulary word, with one stored entry of 1 for each n-gram.
    """

    words: Words
    buckets: sparse.csr_matrix  # (vocabulary, 2²⁰)

    @classmethod
    def encode(cls, words: Words) -> "NgramVectors":
        """Encode a batch of texts."""
        return cls(words, _hash_ngrams(words.vocabulary))

    def take(self, texts: Array) -> "NgramVectors":
        """Select the texts at these positions."""
        return replace(self, words=self.words.take(texts))

    def gram(self, panel: Array) -> Array:
        """Compute the dot product of every two vectors in each task: (tasks, m) → (tasks, m, m).

        The vectors have unit length, so these are cosines. An empty text has the zero vector.
        """
        products = self._gram_of_counts(panel)
        squared_norms = np.diagonal(products, axis1=1, axis2=2)
        return ratio(products, np.sqrt(squared_norms[:, :, None] * squared_norms[:, None, :]))

    def dots(self, weights: Array) -> Array:
        """Compute each vector's dot product with the weighted sum of them all: (texts,) → (texts,)."""
        weighted_sum = self.buckets.T @ (self._word_weights.T @ weights)
        return np.asarray(self._word_weights @ (self.buckets @ weighted_sum))

    def weighted_sums(self, weights: sparse.csr_matrix) -> pa.Array:
        """Compute a weighted sum of the vectors for each row of `weights`, which is (sums, texts)."""
        sums = weights @ self._word_weights @ self.buckets
        sums.sort_indices()
        offsets = sums.indptr.astype(np.int32)
        indices = pa.ListArray.from_arrays(offsets, sums.indices.astype(np.int32))
        values = pa.ListArray.from_arrays(offsets, sums.data)
        return pa.StructArray.from_arrays([indices, values], ["indices", "values"])

    def export(self) -> pa.Array:
        """Return each text's vector, as `SPARSE_TYPE`."""
        return self.weighted_sums(sparse.identity(len(self.words.lengths), format="csr"))

    def compacted(self) -> "NgramVectors":
        """Prepare the vectors to be kept between rounds, by computing and caching their norms now."""
        _ = self._word_weights
        return self

    def _gram_of_counts(self, panel: Array) -> Array:
        """Compute the dot products of the n-gram counts, before scaling: (tasks, m) → (tasks, m, m).

        The answers to a task mostly use the same words. So the n-grams of a word are listed once for
        each task, and each of them adds the word's counts in the task's m texts to its bucket's row.
        """
        tasks, m = panel.shape
        words = self.words.take(panel.ravel())
        task, word, counts = _count_words_by_task(words, m)

        ngrams_per_word = np.diff(self.buckets.indptr)
        ngrams_per_text = np.diff(offsets_of(ngrams_per_word[words.ids])[words.offsets])
        is_exact_in_float32 = ngrams_per_text.max() < _NGRAMS_EXACT_IN_FLOAT32
        counts = counts.astype(np.uint16 if is_exact_in_float32 else np.uint32)

        # A key's feature is an n-gram's bucket, and its item is the row of `counts` for the n-gram's word.
        layout = Keys(tasks, len(word))
        ngram_counts = ngrams_per_word[word]
        buckets = self.buckets.indices[ranges(self.buckets.indptr[word], ngram_counts)]
        keys = np.repeat(layout.frame(task, np.arange(len(word))), ngram_counts)
        keys |= buckets.astype(np.uint64) << layout.item_bits
        keys.sort()
        return layout.gram(keys, counts)

    @cached_property
    def _word_weights(self) -> sparse.csr_matrix:
        """The (texts, vocabulary) matrix of word counts, scaled so that times `buckets` it has unit rows."""
        words = self.words
        shape = (len(words.lengths), len(words.vocabulary))
        counts = sparse.csr_matrix((np.ones(len(words.ids)), words.ids, words.offsets), shape)
        squared_norms = [
            np.asarray((counts[chunk] @ self.buckets).power(2).sum(axis=1)).ravel()
            for chunk in slices(words.lengths, _WORDS_AT_ONCE)
        ]
        norms = np.sqrt(np.concatenate(squared_norms))
        counts.data = counts.data / np.repeat(norms, words.lengths)
        return counts


Vectors = DenseVectors | NgramVectors


def folded(words: Words, size: int) -> sparse.csr_matrix:
    """Hash each vocabulary word's n-grams into a short vector: (vocabulary, size).

    A bucket's lowest bit gives its n-gram a sign, and its other bits a column. With random signs, n-grams
    that share a column cancel on average, so dot products stay near those of the full vectors.
    """
    buckets = _hash_ngrams(words.vocabulary)
    signs = (buckets.indices & 1) * 2.0 - 1
    columns = (buckets.indices >> 1) % size
    return sparse.csr_matrix((signs, columns, buckets.indptr), shape=(buckets.shape[0], size))


def _hash_ngrams(vocabulary: Array) -> sparse.csr_matrix:
    """Count each word's character n-grams by bucket: (vocabulary, 2²⁰).

    The padded words are laid end to end, and the n-grams that start at every character are hashed at once.
    Those that run past the end of their word are then dropped.
    """
    padded_words = f" {'  '.join(vocabulary)} " if len(vocabulary) else ""
    code_points = np.frombuffer(padded_words.encode("utf-32-le"), np.uint32).astype(np.uint64)
    padded_lengths = np.fromiter(map(len, vocabulary), np.int64, len(vocabulary)) + 2
    word_ends = np.cumsum(padded_lengths)
    characters_left = np.repeat(word_ends, padded_lengths) - np.arange(len(code_points))

    buckets = np.zeros((len(code_points), len(_NGRAM_LENGTHS)), np.int32)
    hashes = code_points + np.uint64(1)
    for column, n in enumerate(_NGRAM_LENGTHS):
        # Extend the n-gram that starts at each character by one more character.
        hashes = hashes[:-1] * HASH_MULTIPLIER + code_points[n - 1 :]
        buckets[: len(hashes), column] = scramble(hashes) >> np.uint64(64 - BUCKET_BITS)

    is_within_word = np.column_stack([characters_left >= n for n in _NGRAM_LENGTHS])
    ngrams_per_word = np.sum([np.maximum(padded_lengths - n + 1, 0) for n in _NGRAM_LENGTHS], axis=0)
    offsets = offsets_of(ngrams_per_word)
    shape = (len(vocabulary), 2**BUCKET_BITS)
    return sparse.csr_matrix((np.ones(offsets[-1]), buckets[is_within_word], offsets), shape)


def _count_words_by_task(words: Words, m: int) -> tuple[Array, Array, Array]:
    """Find the distinct pairs of a task and a word, and count each pair in the task's m texts.

    `words` holds the texts of a panel row by row, so text i is in column i % m of task i // m.
    The results are each pair's task, (pairs,), its word id, (pairs,), and its counts, (pairs, m).
    """
    text_task, text_column = np.divmod(np.arange(len(words.lengths)), m)
    # Each use of a word is packed into one integer, so that one sort orders by task, word and column.
    column_bits = m.bit_length()
    frames = np.repeat(text_task << _WORD_ID_BITS << column_bits | text_column, words.lengths)
    uses = np.sort(frames | words.ids.astype(np.int64) << column_bits)
    task_and_word, column = uses >> column_bits, uses & (2**column_bits - 1)

    is_new_pair = run_heads(task_and_word)
    pairs = task_and_word.compress(is_new_pair)
    counts = np.bincount((np.cumsum(is_new_pair) - 1) * m + column, minlength=len(pairs) * m)
    task = pairs >> _WORD_ID_BITS
    word = pairs & (2**_WORD_ID_BITS - 1)
    return task, word, counts.reshape(-1, m)
