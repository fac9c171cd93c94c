"""Text answers: each task gets the answer that is nearest to the consensus."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark import limits
from hrrasa_spark.errors import InputError
from hrrasa_spark.io import cells
from hrrasa_spark.kernels import choice, wire
from hrrasa_spark.kernels.arrays import Array, offsets_of
from hrrasa_spark.kernels.ballots import prepare_ballot
from hrrasa_spark.kernels.blocks import TextBlock
from hrrasa_spark.kernels.packing import Recipe, pack
from hrrasa_spark.kernels.reliability import Skills
from hrrasa_spark.kernels.similarity import pair_gleu
from hrrasa_spark.kernels.text import is_blank, split_words
from hrrasa_spark.kernels.vectors import DenseVectors
from hrrasa_spark.stages.kind import Answers, Columns, Reading, Used
from hrrasa_spark.stages.reasons import Reason

_LARGEST_SQUARED_NORM = 1e100  # products of two must not overflow


@dataclass(frozen=True)
class Text:
    recipe: Recipe
    fuse: bool = False
    vector_type: pa.DataType | None = None  # set if the embeddings are to be in the result
    keeps_blanks: bool = False  # the estimators take text as given, and embeddings without any
    embedding_size: int | None = None  # if None, each batch takes its most common size

    @property
    def names(self) -> dict[str, str]:
        return {"output": "output"}

    @property
    def task_fields(self) -> dict[str, pa.DataType]:
        vectors = ("embedding", "aggregated_embedding") if self.vector_type else ()
        return {"output": pa.string(), "confidence": pa.float64(), **dict.fromkeys(vectors, self.vector_type)}

    @property
    def answer_fields(self) -> dict[str, pa.DataType]:
        numbers = dict.fromkeys(("local_skill", "skill", "weight", "score", "rank"), pa.float64())
        return {
            "output": pa.string(),
            **numbers,
            **({"embedding": self.vector_type} if self.vector_type else {}),
        }

    def read(self, rows: pa.Table) -> Reading:
        texts = rows["output"].cast(pa.string())
        if np.asarray(pc.fill_null(pc.binary_length(texts), 0)).max() > limits.ANSWER_CHARACTERS:
            _refuse_past(limits.ANSWER_CHARACTERS, pc.utf8_length(texts), rows, "characters")
        has_embeddings = "embedding" in rows.column_names
        blank = np.asarray(texts.is_null()) & (not has_embeddings) if self.keeps_blanks else is_blank(texts)
        fault = np.where(blank, Reason.BLANK, Reason.USED)
        if not has_embeddings:
            return Reading(None, fault)
        values, valid, sizes = self._embeddings(rows)
        return Reading(
            values, np.minimum(fault, np.where(valid, Reason.USED, Reason.INVALID_EMBEDDING)), sizes
        )

    def _embeddings(self, rows: pa.Table) -> tuple[Array, Array, Counter[Any]]:
        column = rows["embedding"]
        if pa.types.is_struct(column.type):
            column = pa.chunked_array([wire.unpacked(chunk) for chunk in column.chunks if len(chunk)])
        elif not cells.is_vector(column.type):
            column = pa.chunked_array([cells.vectors(column.to_pylist())])
        lengths = np.asarray(pc.fill_null(pc.list_value_length(column), 0))
        _refuse_past(limits.EMBEDDING_SIZE, lengths, rows, "numbers in its embedding")
        found = dict(
            zip(*(each.tolist() for each in np.unique(lengths[lengths > 0], return_counts=True)), strict=True)
        )
        size = self.embedding_size or usual_size(found)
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

    def true_values(self, column: Any) -> Any:
        texts = column.cast(pa.string())
        return pc.if_else(is_blank(texts), None, texts)

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        given = cells.whole(rows["output"].cast(pa.string()))
        words = split_words(pa.concat_arrays([given, cells.whole(expected["output"])]), self.recipe.clean)
        ours = np.arange(len(rows))
        if tolerance:
            return np.asarray(
                (1 - pair_gleu(words, ours, ours + len(rows)) <= tolerance + 1e-12) & ~is_blank(given)
            )
        prints = words.fingerprints()
        return np.asarray(prints[ours] == prints[ours + len(rows)])

    def pack(self, used: Used) -> tuple[TextBlock, Answers, Array]:
        # In this order equal texts are neighbours, and the first of a tie is the least.
        outputs = pc.fill_null(used.table["output"].cast(pa.string()), "")
        by = {"task": used.task, "output": outputs, "worker": used.table["worker"].cast(pa.string())}
        order = np.asarray(pc.sort_indices(pa.table(by), [(name, "ascending") for name in by]), np.int64)
        table = used.table.drop(["output"]).append_column("output", outputs).take(order)
        task, texts = used.task, cells.whole(table["output"])
        embeddings = None if used.values is None else DenseVectors(used.values, used.at[order])
        if used.gold is not None:
            task = np.append(task, used.gold["number"])
            texts = pa.concat_arrays([texts, cells.whole(used.gold["output"])])
            embeddings = embeddings and _with_gold(embeddings, used.gold)
        packed = pack(task, used.keys[order], texts, embeddings, self.recipe)
        vectors = packed.vectors if self.vector_type else None
        return packed.block, Answers(table, packed.forms, vectors), packed.gold_agreement

    def decide(self, block: TextBlock, answers: Answers, skills: Skills, typical: float) -> Columns:
        assert answers.forms
        consensus = block.consensus(skills.entering)
        scores = choice.cosine_distances(block, consensus)
        winners, claims = choice.choose(block, answers.forms, scores, consensus.weight)
        chosen = answers.table.take(winners)
        columns: Columns = cells.columns_of(chosen)
        columns["confidence"] = choice.confidence(block, answers.forms, consensus.weight, winners, claims)
        if self.vector_type and answers.vectors:
            mix = (consensus.mix, np.arange(len(consensus.mix)), offsets_of(block.sizes))
            columns["embedding"] = answers.vectors.take(block.variant[winners]).export()
            columns["aggregated_embedding"] = answers.vectors.blend(sparse.csr_matrix(mix))
        if self.fuse:
            merit = scores.round(9)
            merit[winners] = -1
            texts = cells.whole(answers.table["output"])
            columns["ballot"] = prepare_ballot(
                block, answers.forms, texts, merit, skills.entering, self.recipe.clean
            )
        return columns

    def describe(self, block: TextBlock, answers: Answers, skills: Skills) -> Columns:
        consensus = block.consensus(skills.entering)
        columns = {
            "local_skill": block.gamma[block.variant],
            "score": choice.cosine_distances(block, consensus),
            "rank": choice.ranks(block, consensus, skills.beta),
        }
        if self.vector_type and answers.vectors:
            columns["embedding"] = answers.vectors.take(block.variant).export()
        return columns


def usual_size(counts: dict[int, int]) -> int:
    """The most common size of embedding, and the larger of two that are as common."""
    return max(counts, key=lambda size: (counts[size], size), default=1)


def _refuse_past(limit: int, sizes: Any, rows: pa.Table, what: str) -> None:
    sizes = np.nan_to_num(np.asarray(sizes))
    if sizes.max() > limit:
        row = rows.slice(int(sizes.argmax()), 1).select(["task", "worker"]).to_pylist()[0]
        raise InputError(
            f"The answer of worker {row['worker']!r} to task {row['task']!r} has "
            f"{int(sizes.max()):,} {what}, and the limit is {limit:,}. Remove it from the log."
        )


def _with_gold(embeddings: DenseVectors, gold: pa.Table) -> DenseVectors:
    size = embeddings.rows.shape[1]
    truths = gold["embedding"].to_numpy()
    for task, truth in zip(gold["task"].to_pylist(), truths, strict=True):
        if truth is None or len(truth) != size or not np.isfinite(truth).all():
            raise InputError(
                f"The gold embedding of task {task!r} must be {size} finite numbers, like the log's."
            )
    rows = np.vstack([embeddings.rows, *truths])
    return DenseVectors(rows, np.append(embeddings.index, len(embeddings.rows) + np.arange(len(gold))))
