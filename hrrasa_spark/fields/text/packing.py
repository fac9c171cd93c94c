"""From a batch of sorted texts to a block: find each task's variants, encode them, and compare them.

A *variant* is a distinct answer to a task. Answers are one variant if they have the same words after clean-up
and, in a log with embeddings, the same embedding. All the costly work is done once for each variant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import HASH_MULTIPLIER, Array, offsets_of, run_heads, scramble, unique_inverse
from hrrasa_spark.fields.text.answers import SortedTexts
from hrrasa_spark.fields.text.block import NO_TRUTH, TextBlock
from hrrasa_spark.fields.text.choice import Wordings
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.overlap import gleu
from hrrasa_spark.fields.text.similarity import MOST_VARIANTS, Comparison, pair_gleu, pairwise
from hrrasa_spark.fields.text.vectors import DenseVectors, NgramVectors, Vectors
from hrrasa_spark.fields.text.words import Words, split_words


@dataclass(frozen=True)
class ComparisonSettings:
    """How texts are compared.

    Attributes:
        clean: Whether to ignore case, spacing, Unicode form and sentence punctuation.
        lambdas: The parts of the embeddings and of the words in γ, or None for RASA, in which γ = 1.
        similarity: A function of two texts, or None for GLEU.
        encode: A function from texts to their embeddings, or None for the built-in encoder.
    """

    clean: bool
    lambdas: tuple[float, float] | None
    similarity: Callable[[str, str], float] | None = None
    encode: Callable[[list[str]], Array] | None = None


@dataclass(frozen=True)
class PackedTexts:
    """A block, and what was worked out on the way to it.

    Attributes:
        hashes: The hash of each variant's words.
        coded: Each variant's words, in the form that edit distances take.
        gold_gleu: Each answer's GLEU with its task's true answer, or NaN if that is not known.
    """

    block: TextBlock
    wordings: Wordings
    vectors: Vectors  # (variants,)
    hashes: Array  # (variants,)
    coded: CodedTexts  # (variants,)
    gold_gleu: Array  # (answers,)


class _Variants(NamedTuple):
    """A batch's variants, in order of task.

    Attributes:
        of_row: Each row's variant.
        first_rows: The first row of each variant.
        typed: For each row, a number that the rows of a task share if they were typed alike.
        cleaned: The same, if they are alike after clean-up.
    """

    of_row: Array  # (rows,)
    first_rows: Array  # (variants,)
    words: Words  # (variants,)
    hashes: Array  # (variants,)
    typed: Array  # (rows,)
    cleaned: Array  # (rows,)


def pack(texts: SortedTexts, settings: ComparisonSettings) -> PackedTexts:
    answers = len(texts.order)
    answer_task, gold_tasks = texts.task[:answers], texts.task[answers:]
    variants = _find_variants(texts, settings.clean)
    variant, words = variants.of_row[:answers], variants.words
    sizes = np.bincount(texts.task[variants.first_rows]).astype(np.int32)
    truth = np.full(len(sizes), NO_TRUTH, np.int32)
    truth[gold_tasks] = variants.of_row[answers:]

    vectors, comparison = _comparison(texts, variants, settings)
    compared = comparison.run(sizes, np.bincount(variant, minlength=len(variants.first_rows)))
    gold_gleu = np.full(answers, np.nan)
    to_gold = np.flatnonzero(truth[answer_task] != NO_TRUTH)
    gold_gleu[to_gold] = pair_gleu(words, variant[to_gold], truth[answer_task[to_gold]])

    keys, worker = unique_inverse(texts.worker_keys)
    sketches = words.sketches()  # A text that is too short for a sketch has 0, and goes by its exact words.
    block = TextBlock(
        keys=keys,
        worker=worker.astype(np.int32),
        overlap=np.bincount(answer_task).astype(np.int32),
        task_keys=texts.task_keys,
        new_share=texts.new_share,
        variant=variant,
        gamma=compared.gamma,
        squared_norms=compared.norms,
        sketches=np.where(sketches, sketches << np.uint64(1), variants.hashes | np.uint64(1)),
        sizes=sizes,
        truth=truth,
        distances=compared.distances,
        similarities=compared.similarities,
        large_tasks=_large_tasks(vectors, sizes),
    )
    wordings = Wordings(
        variants.cleaned[:answers].astype(np.int32), variants.typed[:answers].astype(np.int32)
    )
    return PackedTexts(block, wordings, vectors, variants.hashes, CodedTexts.of(words), gold_gleu)


def _find_variants(texts: SortedTexts, clean: bool) -> _Variants:
    # Rows that were typed alike are neighbours, so only the first of each run is split into words.
    starts_run = run_heads(texts.task)
    starts_run[1:] |= np.asarray(pc.not_equal(texts.compared[1:], texts.compared[:-1]))
    typed = np.cumsum(starts_run) - 1
    words = split_words(texts.compared.filter(pa.array(starts_run)), clean)
    hashes = words.fingerprints()
    words_and_task = hashes + texts.task[starts_run].astype(np.uint64) * HASH_MULTIPLIER
    _, first_run, cleaned = np.unique(words_and_task, return_index=True, return_inverse=True)
    cleaned = cleaned[typed]

    # Each row points at the first row that has its words, unless their embeddings differ.
    rows = np.arange(len(typed))
    first_row = np.flatnonzero(starts_run)[first_run][cleaned]
    if texts.embeddings is not None:
        later_rows = np.flatnonzero(first_row != rows)
        differing = later_rows[texts.embeddings.differ(later_rows, first_row[later_rows])]
        first_row[differing] = differing

    first_rows = np.flatnonzero(first_row == rows)
    first_rows = first_rows[np.argsort(texts.task[first_rows], kind="stable")]
    variant_at = np.empty(len(rows), np.int32)
    variant_at[first_rows] = np.arange(len(first_rows))
    runs = typed[first_rows]
    return _Variants(
        variant_at[first_row], first_rows, words.take(runs), scramble(hashes[runs]), typed, cleaned
    )


def _comparison(
    texts: SortedTexts, variants: _Variants, settings: ComparisonSettings
) -> tuple[Vectors, Comparison]:
    """Return the variants' embeddings, and the comparison of those and of their words."""
    words = variants.words

    def strings() -> list[str]:
        return words.joined() if settings.clean else texts.compared.take(variants.first_rows).to_pylist()

    vectors: Vectors
    if texts.embeddings is not None:
        vectors = texts.embeddings.take(variants.first_rows)
    elif settings.encode is not None:
        vectors = DenseVectors.of(settings.encode(strings()))
    else:
        vectors = NgramVectors.encode(words)

    if settings.similarity is None:
        return vectors, Comparison(vectors, words.lengths, partial(gleu, words), settings.lambdas)
    similarity = pairwise(np.array(strings(), object), settings.similarity)
    return vectors, Comparison(vectors, words.lengths, similarity, settings.lambdas)


def _large_tasks(vectors: Vectors, sizes: Array) -> dict[int, Vectors]:
    starts = offsets_of(sizes)
    return {
        int(task): vectors.take(np.arange(starts[task], starts[task + 1])).compacted()
        for task in np.flatnonzero(sizes > MOST_VARIANTS)
    }
