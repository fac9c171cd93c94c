"""Generate seeded crowd logs of texts or ratings, of any size, together with their true answers.

A log is made in chunks of whole tasks, so that a large one need not fit in memory:

    log, truth = whole(Crowd(answers=1000).texts())

The numbers in this file define the simulation, and are not estimates. The tests and the published figures
depend on them, and on the order of the random draws.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges
from hrrasa_spark.core.cells import as_lists
from hrrasa_spark.fields.text.words import join_runs

# A chunk is some rows of the log, and the true answers of their tasks.
Chunk = tuple[pa.Table, pa.Table]

EMOTIONS = ("anger", "disgust", "fear", "joy", "sadness", "surprise")
_TOP_RATING = 10

# A chunk holds about this many words, which bounds the memory that generating it takes.
_CHUNK_WORDS = 2_000_000
_DEFAULT_ANSWERS_PER_WORKER = 25
# A worker's noise is log-normal, with a median of 1 and this standard deviation of its logarithm.
_LOG_NOISE_SD = 0.8
_RING_ACCOUNTS = 3

_VOCABULARY_SIZE = 30_000
# Words are numbered from the commonest. They gain a syllable at each of these ranks.
_RANKS_OF_LONGER_WORDS = (60, 2500, 20_000)
# A word's frequency is proportional to 1 / (rank + shift), which is the Zipf–Mandelbrot law.
_ZIPF_SHIFT = 2.7
# A text's length is Poisson, with a mean that is drawn from a gamma distribution of this shape.
_LENGTH_SHAPE = 2.5

# A worker whose noise is 1 gets this share of the words wrong.
_BASE_ERROR_RATE = 0.05
# A uniform draw decides what an error is. A low draw misspells the word, a high draw drops it, and any other
# draw substitutes another word.
_MISSPELT_BELOW = 0.55
_DROPPED_ABOVE = 0.8
# Each word has three misspellings. Most errors pick the first, so that workers often share a mistake.
_MISSPELLINGS = 3
_FIRST_MISSPELLING_PROBABILITY = 0.6


@dataclass(frozen=True)
class Crowd:
    """The shape of a log. The defaults resemble a transcription job.

    Attributes:
        answers: The number of rows in the log.
        overlap: The fewest and the most answers to a task. A chunk's last task may be cut short.
        words: The mean number of words in a true text.
        workers: The size of the pool of workers. By default there is one worker for every 25 answers.
        busiest: The share of the tasks that worker 0 answers.
        ring: The share of the tasks in which three accounts give the same wrong text.
        embedding: The length of each answer's embedding. With 0, the log has no embeddings.
        seed: The seed of all the random draws.
    """

    answers: int
    overlap: tuple[int, int] = (7, 7)
    words: int = 20
    workers: int | None = None
    busiest: float = 0.0
    ring: float = 0.0
    embedding: int = 0
    seed: int = 0

    def texts(self) -> Iterator[Chunk]:
        """Yield the chunks of a log of texts. The rows of each chunk are shuffled."""
        random = np.random.default_rng(self.seed)
        spellings = _spellings(random)
        word_vectors = random.standard_normal((len(spellings), self.embedding), np.float32)
        for assigned in self._assignments(random):
            true_texts = _true_texts(random, len(assigned.task_ids), self.words)
            typed_texts = _with_typing_errors(random, true_texts, assigned)

            columns = assigned.id_columns()
            plain = typed_texts.spelt(spellings)
            columns["output"] = _punctuated_by_most(plain, assigned.worker)
            if self.ring:
                columns = _with_ring(random, columns, plain, assigned, self.ring)
            if self.embedding:
                columns["embedding"] = as_lists(typed_texts.embedded(word_vectors))

            truth = pa.table({"task": assigned.task_ids, "output": true_texts.spelt(spellings)})
            yield _shuffled(random, pa.table(columns)), truth

    def ratings(self, bias: float = 0.5, spammers: float = 0.05) -> Iterator[Chunk]:
        """Yield the chunks of a log that rates six emotions in whole numbers from 0 to 10.

        `bias` is the standard deviation of the raters' biases. `spammers` is the share who rate at random.
        """
        random = np.random.default_rng(self.seed)
        worker_bias = random.normal(0, bias, self._pool_size)
        is_spammer = random.random(self._pool_size) < spammers
        for assigned in self._assignments(random):
            # The gamma distribution makes most emotions weak and a few strong.
            true_values = random.gamma(0.9, 3, (len(assigned.task_ids), len(EMOTIONS))).clip(0, _TOP_RATING)

            shape = (len(assigned.task), len(EMOTIONS))
            errors = random.normal(size=shape) * np.sqrt(assigned.noise)[:, None]
            honest = true_values[assigned.task] + worker_bias[assigned.worker, None] + errors
            at_random = random.integers(0, _TOP_RATING + 1, shape)
            given = np.where(is_spammer[assigned.worker, None], at_random, honest)
            given = np.rint(given.clip(0, _TOP_RATING)).astype(np.int32)

            log = pa.table(assigned.id_columns() | _by_emotion(given))
            truth = pa.table({"task": assigned.task_ids} | _by_emotion(true_values))
            yield _shuffled(random, log), truth

    @property
    def _pool_size(self) -> int:
        return self.workers or max(self.answers // _DEFAULT_ANSWERS_PER_WORKER, 2 * self.overlap[1])

    def _assignments(self, random: np.random.Generator) -> Iterator["_Assignments"]:
        """Decide who answers which task, one chunk at a time."""
        worker_noise = random.lognormal(0, _LOG_NOISE_SD, self._pool_size)
        fewest, most = self.overlap
        chunk_answers = max(_CHUNK_WORDS // self.words, most)
        first_task = 0
        for first_answer in range(0, self.answers, chunk_answers):
            answers = min(chunk_answers, self.answers - first_answer)
            # Draw enough tasks to fill the chunk even if all are of the smallest size, and drop the excess.
            task_sizes = random.integers(fewest, most + 1, answers // fewest + 1)
            task = owners(task_sizes)[:answers]
            worker = self._draw_workers(random, task)

            tasks = int(task[-1]) + 1
            task_ids = _numbered("task-", np.arange(first_task, first_task + tasks))
            yield _Assignments(task_ids, task, worker, worker_noise[worker])
            first_task += tasks

    def _draw_workers(self, random: np.random.Generator, task: Array) -> Array:
        """Draw a worker for each answer, so that nobody answers a task twice. Both arrays are (answers,).

        The workers stand in a circle. Each task starts at a random worker and takes random steps, which are
        too short to go all the way round. Worker 0 is left out of the circle, and serves as the busiest.
        """
        first_answer = _first_answers(task)
        step_limit = max(2, self._pool_size // self.overlap[1])
        walked = np.cumsum(random.integers(1, step_limit, len(task)))
        walked_in_task = walked - walked[first_answer][task]
        start = random.integers(self._pool_size, size=len(first_answer))
        worker = 1 + (start[task] + walked_in_task) % (self._pool_size - 1)

        has_busiest = random.random(len(first_answer)) < self.busiest
        worker[first_answer[has_busiest]] = 0
        return worker


def whole(chunks: Iterator[Chunk]) -> Chunk:
    """Join the chunks into one log and one table of true answers."""
    logs, truths = zip(*chunks, strict=True)
    return pa.concat_tables(logs), pa.concat_tables(truths)


@dataclass(frozen=True)
class _Assignments:
    """Who answers what in one chunk. The answers are in order of task.

    Attributes:
        task_ids: (tasks,) The id of each task.
        task: (answers,) The position of each answer's task in `task_ids`.
        worker: (answers,) The number of each answer's worker.
        noise: (answers,) That worker's noise, which scales an error rate or is the variance of a rating.
    """

    task_ids: pa.Array
    task: Array
    worker: Array
    noise: Array

    def id_columns(self) -> dict[str, pa.Array]:
        return {"task": self.task_ids.take(self.task), "worker": _numbered("worker-", self.worker)}


@dataclass(frozen=True)
class _Texts:
    """Texts that are laid end to end.

    Attributes:
        words: (words,) The position of each word among the spellings.
        lengths: (texts,) The number of words in each text.
    """

    words: Array
    lengths: Array

    def spelt(self, spellings: pa.Array) -> pa.Array:
        return join_runs(spellings.take(self.words), offsets_of(self.lengths), " ")

    def embedded(self, word_vectors: Array) -> Array:
        """Return the sum of each text's word vectors, scaled to length 1: (texts, dimensions)."""
        ones = np.ones(len(self.words), np.float32)
        shape = (len(self.lengths), len(word_vectors))
        word_counts = sparse.csr_matrix((ones, self.words, offsets_of(self.lengths)), shape)
        sums = word_counts @ word_vectors
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def _spellings(random: np.random.Generator) -> pa.Array:
    """Make up words. Misspelling k of word w, for k from 1 to 3, is at w + k × the vocabulary's size."""
    endings = ("a", "e", "i", "o", "u", "an", "er", "is")
    syllables = np.array([consonant + ending for consonant in "bdfghklmnprstvwz" for ending in endings])
    syllable_counts = 1 + np.searchsorted(_RANKS_OF_LONGER_WORDS, np.arange(_VOCABULARY_SIZE), side="right")
    drawn = syllables[random.integers(len(syllables), size=(_VOCABULARY_SIZE, syllable_counts.max()))]
    words = ["".join(parts[:count]) for parts, count in zip(drawn.tolist(), syllable_counts, strict=True)]

    shortened = [word[:-1] for word in words]
    lengthened = [word + "s" for word in words]
    mistyped = [word[0] + "y" + word[2:] for word in words]
    return pa.array(words + shortened + lengthened + mistyped)


def _true_texts(random: np.random.Generator, tasks: int, mean_words: int) -> _Texts:
    """Draw a text of at least one word for each task."""
    scale = (mean_words - 1) / _LENGTH_SHAPE + 1e-9  # The small term keeps the scale above zero.
    lengths = 1 + random.poisson(random.gamma(_LENGTH_SHAPE, scale, tasks))
    frequency = 1 / (np.arange(_VOCABULARY_SIZE) + _ZIPF_SHIFT)
    words = random.choice(_VOCABULARY_SIZE, lengths.sum(), p=frequency / frequency.sum())
    return _Texts(words, lengths)


def _with_typing_errors(random: np.random.Generator, truth: _Texts, assigned: _Assignments) -> _Texts:
    """Copy the true text for each answer, and misspell, substitute or drop some of its words."""
    starts = offsets_of(truth.lengths)[assigned.task]  # (answers,)
    lengths = truth.lengths[assigned.task]  # (answers,)

    # The remaining arrays have an item for each word of each copy.
    true_position = ranges(starts, lengths)
    answer = owners(lengths)
    true_word = truth.words[true_position]
    count = len(true_word)

    # Some words of a text are hard for everyone. Difficulty has a mean of 1 and a long tail.
    error_draw = random.random(count)
    difficulty = random.gamma(0.5, 2, len(truth.words))[true_position]
    is_error = error_draw < _BASE_ERROR_RATE * assigned.noise[answer] * difficulty

    kind_draw = random.random(count)
    misspelling = np.minimum(random.geometric(_FIRST_MISSPELLING_PROBABILITY, count), _MISSPELLINGS)
    misspelt_word = true_word + _VOCABULARY_SIZE * misspelling
    other_word = truth.words[random.integers(len(truth.words), size=count)]
    wrong_word = np.where(kind_draw < _MISSPELT_BELOW, misspelt_word, other_word)
    typed_word = np.where(is_error, wrong_word, true_word)

    # The first word is never dropped, so that no answer is empty.
    is_dropped = is_error & (kind_draw > _DROPPED_ABOVE) & (true_position != starts[answer])
    return _Texts(typed_word[~is_dropped], np.bincount(answer[~is_dropped]))


def _punctuated_by_most(texts: pa.Array, worker: Array) -> pa.Array:
    """Add a capital and a full stop to the texts of two workers in three."""
    punctuated = pc.binary_join_element_wise(pc.utf8_capitalize(texts), ".", "")
    return pc.if_else(worker % 3 > 0, punctuated, texts)


def _with_ring(
    random: np.random.Generator,
    columns: dict[str, pa.Array],
    plain_texts: pa.Array,
    assigned: _Assignments,
    share: float,
) -> dict[str, pa.Array]:
    """Give the first answers of a share of the tasks to a ring, whose accounts all paste one wrong text."""
    is_attacked = random.random(len(assigned.task_ids)) < share
    place_in_task = ranges(0, np.bincount(assigned.task))
    is_ring = (place_in_task < _RING_ACCOUNTS) & is_attacked[assigned.task]

    first_text = plain_texts.take(_first_answers(assigned.task)[assigned.task])
    pasted = pc.binary_join_element_wise(first_text, "or so it was said", " ")
    return columns | {
        "worker": pc.if_else(is_ring, _numbered("ring-", place_in_task), columns["worker"]),
        "output": pc.if_else(is_ring, pasted, columns["output"]),
    }


def _first_answers(task: Array) -> Array:
    """Return the position of each task's first answer: [0, 0, 1, 1, 1] → [0, 2]."""
    return offsets_of(np.bincount(task))[:-1]


def _by_emotion(values: Array) -> dict[str, Array]:
    """Turn an array of (rows, emotions) into named columns."""
    return dict(zip(EMOTIONS, values.T, strict=True))


def _shuffled(random: np.random.Generator, rows: pa.Table) -> pa.Table:
    return rows.take(random.permutation(len(rows)))


def _numbered(prefix: str, numbers: Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
