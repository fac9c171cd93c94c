"""The embeddings that come with a log."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark.core import cells, embedding_bytes, limits
from hrrasa_spark.core.arrays import Array, offsets_of, ratio
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.numbers import vectors
from hrrasa_spark.fields.text.vectors import DenseVectors, folded
from hrrasa_spark.fields.text.words import split_words

_FOLDED_SIZE = 256
_LARGEST_SQUARED_NORM = 1e100  # products of two must not overflow


def parse_embeddings(rows: pa.Table, size: int | None) -> tuple[Array, Array, Counter[Any]]:
    """The matrix, which of its rows are valid, and the sizes found. The commonest is the default."""
    column = rows["embedding"]
    if pa.types.is_struct(column.type):
        column = pa.chunked_array([embedding_bytes.unpacked(chunk) for chunk in column.chunks if len(chunk)])
    elif not cells.is_vector(column.type):
        column = pa.chunked_array([vectors(column.to_pylist())])
    lengths = np.asarray(pc.fill_null(pc.list_value_length(column), 0))
    refuse_past(limits.EMBEDDING_SIZE, lengths, rows, "numbers in its embedding")
    found = dict(
        zip(*(each.tolist() for each in np.unique(lengths[lengths > 0], return_counts=True)), strict=True)
    )
    size = size or usual_size(found)
    right = lengths == size
    if column.num_chunks == 1 and right.all():
        values = np.asarray(column.chunk(0).flatten()).reshape(-1, size)
    else:
        values = np.zeros((len(rows), size), column.type.value_type.to_pandas_dtype())
        starts = offsets_of(np.array([len(chunk) for chunk in column.chunks]))
        for chunk, start in zip(column.chunks, starts, strict=False):
            own = right[start : start + len(chunk)]
            flat = (chunk if own.all() else chunk.filter(pa.array(own))).flatten()
            values[start + np.flatnonzero(own)] = np.asarray(flat).reshape(-1, size)
    with np.errstate(all="ignore"):
        valid = right & (np.einsum("ij,ij->i", values, values).astype(float) < _LARGEST_SQUARED_NORM)
    totals = Counter({("size", each): count for each, count in found.items()})
    return values, valid, totals + Counter({("size taken", size): bool(found)})


def usual_size(counts: dict[int, int]) -> int:
    """The most common size of embedding, and the larger of two that are as common."""
    return max(counts, key=lambda size: (counts[size], size), default=1)


def refuse_past(limit: int, sizes: Any, rows: pa.Table, what: str) -> None:
    sizes = np.nan_to_num(np.asarray(sizes))
    if sizes.max() > limit:
        row = rows.slice(int(sizes.argmax()), 1).select(["task", "worker"]).to_pylist()[0]
        raise InputError(
            f"The answer of worker {row['worker']!r} to task {row['task']!r} has "
            f"{int(sizes.max()):,} {what}, and the limit is {limit:,}. Remove it from the log."
        )


def with_gold(embeddings: DenseVectors, gold: pa.Table) -> DenseVectors:
    size = embeddings.rows.shape[1]
    truths = gold["embedding"].to_numpy()
    for task, truth in zip(gold["task"].to_pylist(), truths, strict=True):
        if truth is None or len(truth) != size or not np.isfinite(truth).all():
            raise InputError(
                f"The gold embedding of task {task!r} must be {size} finite numbers, like the log's."
            )
    rows = np.vstack([embeddings.rows, *truths])
    return DenseVectors(rows, np.append(embeddings.index, len(embeddings.rows) + np.arange(len(gold))))


def with_spelling(
    embeddings: DenseVectors, replaced: Array, texts: pa.Array, clean: bool, keep_size: bool
) -> DenseVectors:
    """With the built-in encoder's vectors, folded to fit, in place of some."""
    size = embeddings.rows.shape[1] if keep_size else max(embeddings.rows.shape[1], _FOLDED_SIZE)
    rows = np.zeros((len(replaced), size), embeddings.rows.dtype)
    rows[:, : embeddings.rows.shape[1]] = embeddings.rows[embeddings.index]
    words = split_words(texts.filter(pa.array(replaced)), clean)
    counts = (np.ones(len(words.ids)), words.ids, words.offsets)
    summed = (
        sparse.csr_matrix(counts, (len(words.lengths), len(words.vocabulary))) @ folded(words, size)
    ).toarray()
    rows[replaced] = ratio(summed, np.linalg.norm(summed, axis=1, keepdims=True))
    return DenseVectors.of(rows)
