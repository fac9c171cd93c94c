"""The embeddings that come with a log: reading them, and adding those of gold and of earlier answers."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark.core import cells, limits, vector_bytes
from hrrasa_spark.core.arrays import Array, offsets_of, ratio
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import vectors
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.text.vectors import DenseVectors, folded
from hrrasa_spark.fields.text.words import split_words

EMBEDDING = "embedding"  # This is the role of their column.
_LEAST_SPELLING_SIZE = 256  # Vectors of character n-grams that are folded to fewer numbers collide too often.
_LARGEST_SQUARED_NORM = 1e100  # The product of two squared norms must not overflow.


@dataclass(frozen=True)
class EmbeddingSizes(Sums):
    """The number of embeddings of each size, and the sizes that the batches took for the right one."""

    counts: Counter[int] = field(default_factory=Counter)
    assumed: frozenset[int] = frozenset()

    @property
    def commonest(self) -> int | None:
        """The commonest size, or the larger of two that are as common. It is None if there are none."""
        return max(self.counts, key=lambda size: (self.counts[size], size), default=None)


class Embeddings(NamedTuple):
    matrix: Array  # (rows, size)
    is_valid: Array  # (rows,)
    sizes: EmbeddingSizes


def parse_embeddings(rows: pa.Table, size: int | None) -> Embeddings:
    """Read a batch's embeddings. One is valid if it is finite and has `size`, by default the commonest."""
    column = _as_lists(rows[EMBEDDING])
    lengths = np.asarray(pc.fill_null(pc.list_value_length(column), 0))
    refuse_past(limits.EMBEDDING_SIZE, lengths, rows, "numbers in its embedding")
    distinct_lengths, counts = np.unique(lengths[lengths > 0], return_counts=True)
    sizes = Counter(dict(zip(distinct_lengths.tolist(), counts.tolist(), strict=True)))
    size = size or EmbeddingSizes(sizes).commonest or 1

    has_size = lengths == size
    matrix = _as_matrix(column, has_size, size)
    with np.errstate(all="ignore"):
        is_finite = np.einsum("ij,ij->i", matrix, matrix).astype(float) < _LARGEST_SQUARED_NORM
    assumed = frozenset([size]) if sizes else frozenset()
    return Embeddings(matrix, has_size & is_finite, EmbeddingSizes(sizes, assumed))


def _as_lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Embeddings arrive as lists, as the raw bytes in which an engine moves them, or as text."""
    if pa.types.is_struct(column.type):
        return pa.chunked_array([vector_bytes.unpacked(chunk) for chunk in column.chunks if len(chunk)])
    return column if cells.is_vector(column.type) else pa.chunked_array([vectors(column.to_pylist())])


def _as_matrix(column: pa.ChunkedArray, has_size: Array, size: int) -> Array:
    """Lay the lists out as rows, with zeros for those of another size. Usually that needs no copy."""
    if column.num_chunks == 1 and has_size.all():
        return np.asarray(column.chunk(0).flatten()).reshape(-1, size)
    matrix = np.zeros((len(column), size), column.type.value_type.to_pandas_dtype())
    starts = offsets_of(np.array([len(chunk) for chunk in column.chunks]))
    for chunk, start in zip(column.chunks, starts, strict=False):
        is_kept = has_size[start : start + len(chunk)]
        kept = chunk if is_kept.all() else chunk.filter(pa.array(is_kept))
        matrix[start + np.flatnonzero(is_kept)] = np.asarray(kept.flatten()).reshape(-1, size)
    return matrix


def refuse_past(limit: int, sizes: Any, rows: pa.Table, what: str) -> None:
    """Raise if any row's size is over the limit. `what` names the things that a size counts."""
    sizes = np.nan_to_num(np.asarray(sizes))
    if sizes.max() > limit:
        row = rows.slice(int(sizes.argmax()), 1).select(["task", "worker"]).to_pylist()[0]
        raise InputError(
            f"The answer of worker {row['worker']!r} to task {row['task']!r} has "
            f"{int(sizes.max()):,} {what}, and the limit is {limit:,}. Remove it from the log."
        )


def with_gold(embeddings: DenseVectors, gold: pa.Table) -> DenseVectors:
    """Append the embedding of each gold task's true answer."""
    size = embeddings.rows.shape[1]
    truths = gold[EMBEDDING].to_numpy()
    for task, truth in zip(gold["task"].to_pylist(), truths, strict=True):
        if truth is None or len(truth) != size or not np.isfinite(truth).all():
            raise InputError(
                f"The gold embedding of task {task!r} must be {size} finite numbers, like the log's."
            )
    rows = np.vstack([embeddings.rows, *truths])
    return DenseVectors(rows, np.append(embeddings.index, len(embeddings.rows) + np.arange(len(gold))))


def with_spelling(
    embeddings: DenseVectors, is_replaced: Array, texts: pa.Array, clean: bool, keep_size: bool
) -> DenseVectors:
    """Replace some of the embeddings with the built-in encoder's vectors of their texts, folded to fit.

    Unless `keep_size` is set, short embeddings are padded with zeros to make room for those.
    """
    own_size = embeddings.rows.shape[1]
    size = own_size if keep_size else max(own_size, _LEAST_SPELLING_SIZE)
    rows = np.zeros((len(is_replaced), size), embeddings.rows.dtype)
    rows[:, :own_size] = embeddings.rows[embeddings.index]

    words = split_words(texts.filter(pa.array(is_replaced)), clean)
    shape = (len(words.lengths), len(words.vocabulary))
    word_counts = sparse.csr_matrix((np.ones(len(words.ids)), words.ids, words.offsets), shape)
    summed = (word_counts @ folded(words, size)).toarray()
    rows[is_replaced] = ratio(summed, np.linalg.norm(summed, axis=1, keepdims=True))
    return DenseVectors.of(rows)
