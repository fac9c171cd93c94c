"""Embeddings, dense or from the built-in encoder, behind the few products that the method needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from hrrasa_spark.core.arrays import (
    MIXER,
    Array,
    offsets_of,
    owners,
    ranges,
    ratio,
    run_heads,
    scramble,
    slices,
)
from hrrasa_spark.core.cells import as_lists
from hrrasa_spark.fields.text.overlap import Keys
from hrrasa_spark.fields.text.words import Words

BUCKET_BITS = 20
_FLOAT32_EXACT = 4096  # with fewer n-grams than this, a text's squared norm is under 2²⁴
_CELLS = 2**18  # float64 numbers converted at a time


@dataclass(frozen=True)
class DenseVectors:
    """Text i's vector is `rows[index[i]]`. Rows keep the precision given; products are float64."""

    rows: Array
    index: Array

    @classmethod
    def of(cls, rows: Array) -> "DenseVectors":
        return cls(rows, np.arange(len(rows)))

    def take(self, texts: Array) -> "DenseVectors":
        return DenseVectors(self.rows, self.index[texts])

    def gram(self, stack: Array) -> Array:
        """The dot products within each task of a stack: T × m × m."""
        tasks, m = stack.shape
        gram = np.empty((tasks, m, m))
        for some in self._chunks(tasks, m):
            x = self.rows.take(self.index[stack[some]], axis=0).astype(np.float64, copy=False)
            np.matmul(x, x.transpose(0, 2, 1), out=gram[some])
        return gram

    def dots(self, weights: Array) -> Array:
        """Each vector's dot product with the weighted sum of them all."""
        chunks = list(self._chunks(len(weights)))
        total = sum(weights[some] @ self.rows[self.index[some]] for some in chunks)
        return np.concatenate([self.rows[self.index[some]] @ total for some in chunks])

    def differ(self, left: Array, right: Array) -> Array:
        """Whether each text in `left` has another vector than its partner in `right`."""
        differ = np.zeros(len(left), bool)
        for some in self._chunks(len(left)):
            ours, theirs = self.index[left[some]], self.index[right[some]]
            differ[some] = (self.rows[ours] != self.rows[theirs]).any(axis=1)
        return differ

    def blend(self, weights: sparse.csr_matrix) -> pa.Array:
        """A weighted sum of the vectors for each row of `weights`, as a list of doubles."""
        blended = np.empty((weights.shape[0], self.rows.shape[1]))
        for some in slices(np.diff(weights.indptr) * self.rows.shape[1], _CELLS):
            own = weights[some]
            compact = sparse.csr_matrix((own.data, np.arange(own.nnz), own.indptr))
            blended[some] = compact @ self.rows[self.index[own.indices]]
        return as_lists(blended)

    def export(self) -> pa.Array:
        return as_lists(self.rows[self.index].astype(np.float64))

    def settled(self) -> "DenseVectors":
        """The same vectors, without the other rows of their batch if those are the greater part."""
        return self if 2 * len(self.index) > len(self.rows) else self.of(self.rows[self.index])

    def _chunks(self, count: int, vectors_each: int = 1) -> Iterator[slice]:
        return slices(np.full(count, vectors_each * self.rows.shape[1]), _CELLS)


@dataclass(frozen=True)
class NgramVectors:
    """The built-in encoder: counts of the 2- to 4-grams of space-padded words, hashed, at unit length.

    A text's vector is the sum of its words' vectors, so only the words' n-grams are ever spelt out,
    and within a task each distinct word is counted once.
    """

    words: Words
    buckets: sparse.csr_matrix  # vocabulary × 2²⁰

    @classmethod
    def encode(cls, words: Words) -> "NgramVectors":
        padded = f" {'  '.join(words.vocabulary)} " if len(words.vocabulary) else ""
        points = np.frombuffer(padded.encode("utf-32-le"), np.uint32).astype(np.uint64)
        widths = np.fromiter(map(len, words.vocabulary), np.int64, len(words.vocabulary)) + 2
        left = np.repeat(np.cumsum(widths), widths) - np.arange(len(points))
        grams = np.zeros((len(points), 3), np.int32)
        running = points + np.uint64(1)
        for more in (1, 2, 3):
            running = running[:-1] * MIXER + points[more:]
            grams[: len(running), more - 1] = scramble(running) >> np.uint64(64 - BUCKET_BITS)
        fits = np.column_stack([left > more for more in (1, 2, 3)])
        pointers = offsets_of(widths - 1 + widths - 2 + np.maximum(widths - 3, 0))
        shape = (len(widths), 2**BUCKET_BITS)
        return cls(words, sparse.csr_matrix((np.ones(pointers[-1]), grams[fits], pointers), shape))

    def take(self, texts: Array) -> "NgramVectors":
        return replace(self, words=self.words.take(texts))

    def gram(self, stack: Array) -> Array:
        """The dot products within each task of a stack: T × m × m."""
        tasks, m = stack.shape
        words = self.words.take(stack.ravel())
        text = owners(words.lengths)
        uses = np.sort((((text // m) << 32 | words.ids) * m) + text % m)
        task_word, column = np.divmod(uses, m)
        heads = run_heads(task_word)
        task, word = task_word[heads] >> 32, task_word[heads] & (2**32 - 1)

        sizes = np.diff(self.buckets.indptr)
        longest = np.diff(offsets_of(sizes[words.ids])[words.offsets]).max()
        counts = np.bincount((np.cumsum(heads) - 1) * m + column, minlength=len(word) * m)
        counts = counts.astype(np.uint16 if longest < _FLOAT32_EXACT else np.uint32)

        layout = Keys(tasks, len(word))
        buckets = self.buckets.indices[ranges(self.buckets.indptr[word], sizes[word])]
        keys = np.repeat(layout.frame(task, np.arange(len(word))), sizes[word])
        keys |= buckets.astype(np.uint64) << layout.item_bits
        keys.sort()
        gram = layout.gram(keys, counts.reshape(-1, m))
        squares = np.diagonal(gram, axis1=1, axis2=2)
        return ratio(gram, np.sqrt(squares[:, :, None] * squares[:, None, :]))

    def dots(self, weights: Array) -> Array:
        """Each vector's dot product with the weighted sum of them all."""
        total = self.buckets.T @ (self._word_weights.T @ weights)
        return np.asarray(self._word_weights @ (self.buckets @ total))

    def blend(self, weights: sparse.csr_matrix) -> pa.Array:
        """A weighted sum of the vectors for each row of `weights`, as bucket numbers and values."""
        blended = weights @ self._word_weights @ self.buckets
        blended.sort_indices()
        pointers = blended.indptr.astype(np.int32)
        parts = (blended.indices.astype(np.int32), blended.data)
        lists = [pa.ListArray.from_arrays(pointers, part) for part in parts]
        return pa.StructArray.from_arrays(lists, ["indices", "values"])

    def export(self) -> pa.Array:
        return self.blend(sparse.identity(len(self.words.lengths), format="csr"))

    def settled(self) -> "NgramVectors":
        """The same vectors with their lengths worked out, so that no round has to do it again."""
        _ = self._word_weights
        return self

    @cached_property
    def _word_weights(self) -> sparse.csr_matrix:
        """Texts × vocabulary, scaled so that its product with `buckets` has rows of unit length."""
        words = self.words
        shape = (len(words.lengths), len(words.vocabulary))
        counts = sparse.csr_matrix((np.ones(len(words.ids)), words.ids, words.offsets), shape)
        squares = [
            np.asarray((counts[some] @ self.buckets).power(2).sum(axis=1)).ravel()
            for some in slices(words.lengths, _CELLS // 4)
        ]
        counts.data = counts.data / np.repeat(np.sqrt(np.concatenate(squares)), words.lengths)
        return counts


def folded(words: Words, size: int) -> sparse.csr_matrix:
    """Each vocabulary word's n-grams, folded with random signs into this many numbers."""
    buckets = NgramVectors.encode(words).buckets
    parts = ((buckets.indices & 1) * 2.0 - 1, (buckets.indices >> 1) % size, buckets.indptr)
    return sparse.csr_matrix(parts, shape=(buckets.shape[0], size))


Vectors = DenseVectors | NgramVectors

DENSE_TYPE = pa.list_(pa.float64())
SPARSE_TYPE = pa.struct({"indices": pa.list_(pa.int32()), "values": DENSE_TYPE})
