"""From a batch of text answers to a block: collapse equal answers, encode them, compare them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import MIXER, Array, numbered, offsets_of, run_heads, scramble
from hrrasa_spark.fields.text.block import TextBlock
from hrrasa_spark.fields.text.choice import Wordings
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.overlap import gleu
from hrrasa_spark.fields.text.similarity import MOST_VARIANTS, Comparison, pair_gleu, pairwise
from hrrasa_spark.fields.text.vectors import DenseVectors, NgramVectors, Vectors
from hrrasa_spark.fields.text.words import split_words


@dataclass(frozen=True)
class BlockSettings:
    """The settings that shape a block."""

    guard: bool
    clean: bool
    lambdas: tuple[float, float] | None  # None for RASA
    encode: Callable[[list[str]], Array] | None = None  # None for the built-in encoder
    similarity: Callable[[str, str], float] | None = None  # None for GLEU


@dataclass(frozen=True)
class PackedTexts:
    block: TextBlock
    wordings: Wordings
    vectors: Vectors  # by variant
    hashes: Array  # by variant: of its words
    coded: CodedTexts  # by variant
    gold_agreement: Array  # by answer: its GLEU with the true answer, or NaN if there is none


def pack(
    task: Array,
    task_keys: Array,
    worker_keys: Array,
    texts: pa.Array,
    embeddings: DenseVectors | None,
    settings: BlockSettings,
) -> PackedTexts:
    """Pack n answers, in order of task (numbered from 0) and typed text.

    `task`, `texts` and `embeddings` go on past the n `worker_keys` with one row for each true answer.
    """
    n = len(worker_keys)
    new_text = run_heads(task)
    new_text[1:] |= np.asarray(pc.not_equal(texts[1:], texts[:-1]))
    typed = np.cumsum(new_text) - 1
    distinct = texts.filter(pa.array(new_text))
    words = split_words(distinct, settings.clean)
    hashes = words.fingerprints()
    prints = hashes + task[new_text].astype(np.uint64) * MIXER
    _, first, cleaned = np.unique(prints, return_index=True, return_inverse=True)
    cleaned = cleaned[typed]

    # Each row points at the first row that has its words and its embedding.
    leader = np.flatnonzero(new_text)[first][cleaned]
    if embeddings is not None:
        followers = np.flatnonzero(leader != np.arange(len(leader)))
        apart = followers[embeddings.differ(followers, leader[followers])]
        leader[apart] = apart
    leaders = np.flatnonzero(leader == np.arange(len(leader)))
    leaders = leaders[np.argsort(task[leaders], kind="stable")]
    number = np.empty(len(leader), np.int32)
    number[leaders] = np.arange(len(leaders))
    variant = number[leader]
    words = words.take(typed[leaders])

    strings = None
    if settings.similarity or (settings.encode and embeddings is None):
        strings = words.joined() if settings.clean else texts.take(leaders).to_pylist()
    vectors: Vectors
    if embeddings is not None:
        vectors = embeddings.take(leaders)
    elif settings.encode and strings is not None:
        vectors = DenseVectors.of(settings.encode(strings))
    else:
        vectors = NgramVectors.encode(words)

    sizes = np.bincount(task[leaders]).astype(np.int32)
    similarity = (
        pairwise(np.array(strings, object), settings.similarity)
        if settings.similarity
        else partial(gleu, words)
    )
    comparison = Comparison(vectors, words.lengths, similarity, settings.lambdas)
    compared = comparison.run(sizes, np.bincount(variant[:n], minlength=len(leaders)))

    truth = np.full(len(sizes), -1, np.int32)
    truth[task[n:]] = variant[n:]
    agreement = np.full(n, np.nan)
    judged = np.flatnonzero(truth[task[:n]] >= 0)
    agreement[judged] = pair_gleu(words, variant[judged], truth[task[judged]])

    keys, worker = numbered(worker_keys)
    hashes, sketches = scramble(hashes[typed[leaders]]), words.sketches()
    block = TextBlock(
        keys,
        worker.astype(np.int32),
        np.bincount(task[:n]).astype(np.int32),
        task_keys,
        variant[:n],
        compared.gamma,
        compared.norms,
        np.where(sketches, sketches << np.uint64(1), hashes | np.uint64(1)),
        sizes,
        truth,
        compared.distances,
        compared.similarities,
        _large_tasks(vectors, sizes),
        settings.guard,
        settings.lambdas,
    )
    wordings = Wordings(cleaned[:n].astype(np.int32), typed[:n].astype(np.int32))
    return PackedTexts(block, wordings, vectors, hashes, CodedTexts.of(words), agreement)


def _large_tasks(vectors: Vectors, sizes: Array) -> dict[int, Vectors]:
    starts = offsets_of(sizes)
    return {
        int(task): vectors.take(np.arange(starts[task], starts[task + 1])).settled()
        for task in np.flatnonzero(sizes > MOST_VARIANTS)
    }
