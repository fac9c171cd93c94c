"""Seeded crowd logs of any size, with their truth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges
from hrrasa_spark.core.cells import as_lists
from hrrasa_spark.fields.text.words import join_runs

EMOTIONS = ("anger", "disgust", "fear", "joy", "sadness", "surprise")
_VOCABULARY = 30_000
_SLIPS = 3  # misspellings of each word
_CHUNK_WORDS = 2_000_000


@dataclass(frozen=True)
class Crowd:
    """By default it looks like a transcription log: seven answers a task, of about twenty words."""

    answers: int
    overlap: tuple[int, int] = (7, 7)
    words: int = 20
    workers: int | None = None  # by default, one for every 25 answers
    busiest: float = 0.0  # the share of the tasks that one worker answers
    ring: float = 0.0  # the share of the tasks in which three accounts give one wrong text
    embedding: int = 0
    seed: int = 0

    def texts(self) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Chunks of the log, shuffled, each with the truth of its tasks."""
        random = np.random.default_rng(self.seed)
        spellings = _spellings(random)
        vectors = random.standard_normal((len(spellings), self.embedding), np.float32)
        frequency = 1 / (np.arange(_VOCABULARY) + 2.7)
        for ids, task, worker, noise in self._assignments(random):
            lengths = 1 + random.poisson(random.gamma(2.5, (self.words - 1) / 2.5 + 1e-9, len(ids)))
            truth = random.choice(_VOCABULARY, lengths.sum(), p=frequency / frequency.sum())
            at = ranges(offsets_of(lengths)[task], lengths[task])
            answer = owners(lengths[task])

            # Some words are hard for everyone, and people tend to mishear them the same way.
            errs = random.random(len(at)) < 0.05 * noise[answer] * random.gamma(0.5, 2, len(truth))[at]
            how = random.random(len(at))
            slip = truth[at] + _VOCABULARY * np.minimum(random.geometric(0.6, len(at)), _SLIPS)
            other = truth[random.integers(len(truth), size=len(at))]
            word = np.where(errs, np.where(how < 0.55, slip, other), truth[at])
            kept = ~(errs & (how > 0.8)) | (at == offsets_of(lengths)[task][answer])
            word, cuts = word[kept], offsets_of(np.bincount(answer[kept]))

            output = join_runs(spellings.take(word), cuts, " ")
            tidy = pc.binary_join_element_wise(pc.utf8_capitalize(output), ".", "")
            columns = _ids(ids, task, worker) | {"output": pc.if_else(worker % 3 > 0, tidy, output)}
            if self.ring:
                place = ranges(0, np.bincount(task))
                is_ring = (place < 3) & (random.random(len(ids)) < self.ring)[task]
                wrong = pc.binary_join_element_wise(
                    output.take(offsets_of(np.bincount(task))[task]), "or so it was said", " "
                )
                columns["worker"] = pc.if_else(is_ring, _named("ring-", place), columns["worker"])
                columns["output"] = pc.if_else(is_ring, wrong, columns["output"])
            if self.embedding:
                counts = (np.ones(len(word), np.float32), word, cuts)
                summed = sparse.csr_matrix(counts, (len(task), len(vectors))) @ vectors
                columns["embedding"] = as_lists(summed / np.linalg.norm(summed, axis=1, keepdims=True))
            true = join_runs(spellings.take(truth), offsets_of(lengths), " ")
            yield (
                pa.table(columns).take(random.permutation(len(task))),
                pa.table({"task": ids, "output": true}),
            )

    def ratings(self, bias: float = 0.5, spammers: float = 0.05) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Six emotions from 0 to 10. Raters lean by about `bias`, and a share of them rate at random."""
        random = np.random.default_rng(self.seed)
        leaning = random.normal(0, bias, self._workers)
        is_spammer = random.random(self._workers) < spammers
        for ids, task, worker, noise in self._assignments(random):
            truth = random.gamma(0.9, 3, (len(ids), len(EMOTIONS))).clip(0, 10)
            rated = (
                truth[task]
                + leaning[worker, None]
                + random.normal(size=(len(task), 6)) * np.sqrt(noise)[:, None]
            )
            rated = np.where(is_spammer[worker, None], random.integers(0, 11, rated.shape), rated)
            rated = np.rint(rated.clip(0, 10)).astype(np.int32)
            log = pa.table(_ids(ids, task, worker) | dict(zip(EMOTIONS, rated.T, strict=True)))
            true = pa.table({"task": ids, **dict(zip(EMOTIONS, truth.T, strict=True))})
            yield log.take(random.permutation(len(task))), true

    @property
    def _workers(self) -> int:
        return self.workers or max(self.answers // 25, 2 * self.overlap[1])

    def _assignments(self, random: np.random.Generator) -> Iterator[tuple[pa.Array, Array, Array, Array]]:
        """Chunks of task ids and, for each answer, its task, its worker and how noisy that worker is."""
        noise = random.lognormal(0, 0.8, self._workers)
        done = tasks = 0
        while done < self.answers:
            room = min(self.answers - done, max(_CHUNK_WORDS // self.words, self.overlap[1]))
            sizes = random.integers(self.overlap[0], self.overlap[1] + 1, room // self.overlap[0] + 1)
            task = owners(sizes)[:room]
            sizes = np.bincount(task)
            # Steps that sum to less than the crowd give each task different workers.
            steps = random.integers(1, max(2, self._workers // self.overlap[1]), len(task))
            walked = np.cumsum(steps)
            walked -= walked[offsets_of(sizes)[:-1]][task]
            worker = (random.integers(self._workers, size=len(sizes))[task] + walked) % (
                self._workers - 1
            ) + 1
            worker[offsets_of(sizes)[:-1][random.random(len(sizes)) < self.busiest]] = 0
            yield _named("task-", np.arange(tasks, tasks + len(sizes))), task, worker, noise[worker]
            done, tasks = done + room, tasks + len(sizes)


def whole(chunks: Iterator[tuple[pa.Table, pa.Table]]) -> tuple[pa.Table, pa.Table]:
    logs, truths = zip(*chunks, strict=True)
    return pa.concat_tables(logs), pa.concat_tables(truths)


def _spellings(random: np.random.Generator) -> pa.Array:
    """Made-up words, the commonest shortest, followed by each round of their misspellings."""
    syllables = np.array(
        [a + b for a in "bdfghklmnprstvwz" for b in ("a", "e", "i", "o", "u", "an", "er", "is")]
    )
    counts = 1 + np.searchsorted([60, 2500, 20_000], np.arange(_VOCABULARY), side="right")
    drawn = syllables[random.integers(len(syllables), size=(_VOCABULARY, 4))].tolist()
    words = ["".join(parts[:count]) for parts, count in zip(drawn, counts, strict=True)]
    slips = (
        [word[:-1] for word in words]
        + [word + "s" for word in words]
        + [word[0] + "y" + word[2:] for word in words]
    )
    return pa.array(words + slips)


def _ids(ids: pa.Array, task: Array, worker: Array) -> dict[str, pa.Array]:
    return {"task": ids.take(task), "worker": _named("worker-", worker)}


def _named(prefix: str, numbers: Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
