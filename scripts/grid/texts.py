"""Scenarios of typed text, in which the job is set beside a plain vote on whole answers.

Errors are word error rates (WER) in percent, on the tasks that are not gold. The vote shares its ties. The
numbers in this file define the simulation, and are not estimates.
"""

from collections import Counter
from dataclasses import dataclass, fields
from functools import cache
from string import ascii_lowercase, digits
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
from rapidfuzz.distance import Levenshtein

from hrrasa_spark import aggregate
from hrrasa_spark.core.arrays import Array
from scripts.grid.cells import Errors, Scenario, Trial

_VOCABULARY_SIZE = 5_000
_ZIPF_SHIFT = 2.7  # A word's frequency is proportional to 1 / (rank + shift).
_WORDS_IN_TEXT = {"code": (1, 1), "word": (1, 1), "name": (2, 3), "sentence": (6, 14)}
_CODE_CHARACTERS = 6
_CLOSED_SET_SIZE = 6
# A typical worker gets this share of the words wrong, or of the choices from a closed set.
_SHORT_TEXT_ERROR_RATE = 0.22
_SENTENCE_ERROR_RATE = 0.12
_MOST_ERROR_RATE = 0.9
_SMALL_LOG_TASKS = 100


@dataclass(frozen=True)
class Texts(Scenario):
    """A log of typed texts, of which the chosen answer is scored.

    Attributes:
        crowd: Whether the workers are alike, vary widely, or include a quarter who are nearly always wrong.
        text: What there is to type. A code is six letters and digits.
        mistakes: A typo changes a character. A wrong word is any other word. In a shared mishearing, all who
            miss a word type the same one for it. In a closed set, a mistake is another of six texts.
        routing: Workers meet at random, or stay in teams, or the harder tasks go to the better workers.
        gold: The share of the tasks that are gold, which are drawn at random.
    """

    tasks_in_a_cell: ClassVar[int] = 4_200
    column: ClassVar[str] = "output"

    crowd: Literal["alike", "varied", "spammers"] = "alike"
    answers_per_worker: int = 20
    answers_per_task: int = 3
    text: Literal["code", "word", "name", "sentence"] = "name"
    mistakes: Literal["typos", "wrong words", "shared", "closed set"] = "typos"
    routing: Literal["random", "teams", "by difficulty"] = "random"
    gold: float = 0.0

    def trial(self, seed: int) -> Trial:
        log, truth = simulate(self, seed)
        truths = pd.DataFrame({"task": range(self.tasks), "output": truth})
        return Trial(log, truths, {"fuse": self.column == "fused"})

    def errors(self, seed: int) -> Errors:
        scores = self._scores(seed)
        return Errors(scores["vote"], scores[self.column])

    def mean_errors(self, seeds: int | None = None) -> Errors:
        """Two answers that differ are a toss-up, so it takes more logs to average out the luck of those."""
        if seeds is None and self.answers_per_task == 2:
            seeds = 3 * self.tasks_in_a_cell // self.tasks
        return super().mean_errors(seeds)

    def allowed_error(self, baseline: float) -> float:
        return baseline + (1 if self.tasks < _SMALL_LOG_TASKS else 0.5)

    def _scores(self, seed: int, uses_gold: bool = True) -> dict[str, float]:
        axes = {axis.name: getattr(self, axis.name) for axis in fields(self)}
        return _scores(Texts(**axes), seed, uses_gold)


@dataclass(frozen=True)
class FusedTexts(Texts):
    """The same logs, of which the fused text is scored."""

    column: ClassVar[str] = "fused"


@dataclass(frozen=True)
class TextsWithGold(Texts):
    """The baseline here is the job itself without gold, on the same tasks."""

    def errors(self, seed: int) -> Errors:
        return Errors(self._scores(seed, uses_gold=False)[self.column], self._scores(seed)[self.column])


class SimulatedLog(NamedTuple):
    log: pd.DataFrame
    truth: list[str]


def simulate(scenario: Texts, seed: int) -> SimulatedLog:
    """Draw the true texts, the workers of each task, and what each of them types."""
    random = np.random.default_rng(seed)
    worker, error_rate = _assignments(scenario, random)
    if scenario.mistakes == "closed set":
        options = [" ".join(words) for words in _true_words(scenario, random, _CLOSED_SET_SIZE)]
        true = random.integers(_CLOSED_SET_SIZE, size=scenario.tasks)
        shift = random.integers(1, _CLOSED_SET_SIZE, worker.shape) * (
            random.random(worker.shape) < error_rate
        )
        truth = [options[option] for option in true]
        typed = [options[option] for option in ((true[:, None] + shift) % _CLOSED_SET_SIZE).ravel()]
    else:
        true_words = _true_words(scenario, random, scenario.tasks)
        truth = [" ".join(words) for words in true_words]
        typed = [
            text
            for words, rates in zip(true_words, error_rate, strict=True)
            for text in _typed(scenario, random, words, rates)
        ]
    task = np.repeat(np.arange(scenario.tasks), scenario.answers_per_task)
    return SimulatedLog(pd.DataFrame({"task": task, "worker": worker.ravel(), "output": typed}), truth)


def _assignments(scenario: Texts, random: np.random.Generator) -> tuple[Array, Array]:
    """Return each answer's worker and error rate, both as (tasks, answers per task)."""
    tasks, overlap = scenario.tasks, scenario.answers_per_task
    teams = max(tasks // scenario.answers_per_worker, 1)
    carelessness = np.ones(teams * overlap)
    if scenario.crowd == "varied":
        carelessness = random.lognormal(-0.3, 0.8, len(carelessness))
    elif scenario.crowd == "spammers":
        carelessness = np.where(random.random(len(carelessness)) < 0.25, np.inf, 0.6)

    # The workers are dealt into one pool for each place in a task, so that nobody answers a task twice.
    team = np.tile(np.arange(tasks) * teams // tasks, (overlap, 1))
    difficulty = np.ones(tasks)
    if scenario.routing == "random":
        team = random.permuted(team, axis=1)
    elif scenario.routing == "by difficulty":
        carelessness, difficulty = np.sort(carelessness), np.linspace(1.8, 0.2, tasks)
        team = np.clip(team + random.integers(-2, 3, team.shape), 0, teams - 1)
    worker = team.T * overlap + np.arange(overlap)

    is_by_word = scenario.text == "sentence" and scenario.mistakes != "closed set"
    typical_rate = _SENTENCE_ERROR_RATE if is_by_word else _SHORT_TEXT_ERROR_RATE
    return worker, np.minimum(typical_rate * carelessness[worker] * difficulty[:, None], _MOST_ERROR_RATE)


def _true_words(scenario: Texts, random: np.random.Generator, texts: int) -> list[list[str]]:
    fewest, most = _WORDS_IN_TEXT[scenario.text]
    return [_draw_words(scenario, random, length) for length in random.integers(fewest, most + 1, texts)]


def _draw_words(scenario: Texts, random: np.random.Generator, count: int) -> list[str]:
    if scenario.text == "code":
        alphabet = ascii_lowercase + digits
        drawn = random.integers(len(alphabet), size=(count, _CODE_CHARACTERS))
        return ["".join(alphabet[character] for character in code) for code in drawn]
    words, cumulative_frequency = _vocabulary()
    return [words[rank] for rank in np.searchsorted(cumulative_frequency, random.random(count))]


@cache
def _vocabulary() -> tuple[list[str], Array]:
    """Make up words, of which the commoner are shorter, and give their cumulative frequencies."""
    random = np.random.default_rng(0)
    syllables = [first + rest for first in "bdfghklmnprstvwz" for rest in ("a", "e", "i", "o", "an", "er")]
    lengths = 1 + np.searchsorted([30, 1_000], np.arange(_VOCABULARY_SIZE))
    words = ["".join(random.choice(syllables, length)) for length in lengths]
    frequency = 1 / (np.arange(_VOCABULARY_SIZE) + _ZIPF_SHIFT)
    return words, np.cumsum(frequency) / frequency.sum()


def _typed(scenario: Texts, random: np.random.Generator, words: list[str], error_rates: Array) -> list[str]:
    """Return one task's answers. A worker who mishears a word types the same thing as any other who does."""
    answers = [list(words) for _ in error_rates]
    misheard: dict[int, str] = {}
    is_wrong = random.random((len(error_rates), len(words))) < error_rates[:, None]
    for answer, position in np.argwhere(is_wrong).tolist():
        if scenario.mistakes == "wrong words":
            (wrong,) = _draw_words(scenario, random, 1)
        else:
            wrong = _with_typo(random, words[position])
        answers[answer][position] = (
            misheard.setdefault(position, wrong) if scenario.mistakes == "shared" else wrong
        )
    return [" ".join(answer) for answer in answers]


def _with_typo(random: np.random.Generator, word: str) -> str:
    """Replace, insert or delete one character."""
    position, letter, kind = random.integers([len(word), len(ascii_lowercase), 3])
    inserted = "" if kind == 2 else ascii_lowercase[letter]
    return word[:position] + inserted + word[position + (kind != 1) :]


@cache
def _scores(scenario: Texts, seed: int, uses_gold: bool) -> dict[str, float]:
    """Score the vote and both of the job's columns. The grids of the two columns share each run."""
    log, truth = simulate(scenario, seed)
    shuffled = np.random.default_rng(seed).permutation(scenario.tasks).tolist()
    gold_count = round(scenario.gold * scenario.tasks)
    gold_tasks, scored_tasks = shuffled[:gold_count], shuffled[gold_count:]
    gold = pd.DataFrame({"task": gold_tasks, "output": [truth[task] for task in gold_tasks]})
    result = aggregate(log, fuse=True, gold=gold if gold_tasks and uses_gold else None)

    answers = log["output"].to_numpy().reshape(scenario.tasks, -1)
    scores = {
        "vote": float(np.mean([_vote_error(list(answers[task]), truth[task]) for task in scored_tasks]))
    }
    for column in ("output", "fused"):
        texts = dict(zip(result.tasks["task"], result.tasks[column], strict=True))
        scores[column] = float(np.mean([_error(texts[task], truth[task]) for task in scored_tasks]))
    return scores


def _vote_error(answers: list[str], true: str) -> float:
    votes = Counter(answers)
    tied = [text for text, count in votes.items() if count == max(votes.values())]
    return sum(_error(text, true) for text in tied) / len(tied)


def _error(text: str, true: str) -> float:
    return 100 * Levenshtein.distance(text.split(), true.split()) / len(true.split())


_CROWDS = ("alike", "varied", "spammers")
_MISTAKES = ("typos", "wrong words", "shared", "closed set")


def _grids(base: Texts) -> dict[str, list[Scenario]]:
    texts = ("code", "word", "name", "sentence")
    return {
        "what is typed": [*base.crossed(crowd=_CROWDS, text=texts, mistakes=_MISTAKES)],
        "overlap and workload": [
            *base.crossed(
                crowd=("alike", "varied"),
                answers_per_task=(2, 3, 5, 9),
                answers_per_worker=(1, 4, 200),
                mistakes=("typos", "shared", "closed set"),
            )
        ],
        "routing": [*base.crossed(crowd=_CROWDS, routing=("teams", "by difficulty"), mistakes=_MISTAKES)],
        "tiny logs": [
            *base.crossed(tasks=(40,), answers_per_worker=(10,), crowd=_CROWDS[:2], mistakes=_MISTAKES)
        ],
    }


GRIDS: dict[str, list[Scenario]] = {
    **{f"Chosen text, {name}": cells for name, cells in _grids(Texts()).items()},
    **{f"Fused text, {name}": cells for name, cells in _grids(FusedTexts()).items()},
    "Chosen text, with random gold against none": [
        *TextsWithGold(gold=0.2).crossed(crowd=_CROWDS, text=("word", "sentence"), mistakes=_MISTAKES)
    ],
}
