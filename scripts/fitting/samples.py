"""Training samples. Each is a log that is stopped after the first vote, with targets from its truth."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
from rapidfuzz.distance import Levenshtein

from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.fields.text.fusion.draft import Draft
from hrrasa_spark.fields.text.fusion.edits import Edit
from hrrasa_spark.fields.text.metric import scored_words, word_errors
from scripts.fitting.run_until_fusion import run_until_fusion

# A substitution costs a little less than a gap, so that a slot of misspellings still stands for its word.
_SUBSTITUTION_COST = 0.9
_GAP = ""


def with_fewer_answers(log: pd.DataFrame, fewest: int, most: int) -> pd.DataFrame:
    """Keep a random `fewest` to `most` answers of each task. The two numbers also seed the draws."""
    shuffled = log.sample(frac=1, random_state=fewest)
    task, task_ids = pd.factorize(shuffled["task"])
    answers_kept = np.random.default_rng(most).integers(fewest, most + 1, len(task_ids))
    return shuffled[shuffled.groupby("task").cumcount() < answers_kept[task]]


class Sample:
    """A log whose true texts are known.

    Attributes:
        chosen: (tasks,) The text of each task's chosen answer.
        chosen_features: (tasks, features) The features from which its error is predicted.
        chosen_errors: (tasks,) Its true word error rate (WER).
        first_vote: The outcome of the first vote.
        statistics: The statistics of that vote over the whole log.
        networks: The confusion networks of the tasks that were voted on.
        voted_truths: (voted tasks,) The true texts of those tasks.
    """

    def __init__(self, log: pd.DataFrame, truth: pd.DataFrame) -> None:
        batch = run_until_fusion(log)
        truths = pa.array(truth.set_index("task")["output"][batch.task_ids], pa.string())
        self.chosen = batch.chosen
        self.chosen_features = batch.chosen_features
        self.chosen_errors = word_errors(batch.chosen, truths)

        assert batch.pending.first_vote is not None, "A sample needs tasks whose answers differ."
        self.first_vote = batch.pending.first_vote
        self.statistics = self.first_vote.statistics()
        self.networks = self.first_vote.networks
        self.voted_truths = truths.take(self.networks.tasks)

    @cached_property
    def true_lengths(self) -> Array:
        """The number of words in the true text of each task that was voted on."""
        return scored_words(self.voted_truths).lengths

    @cached_property
    def is_correct(self) -> Array:
        """Whether each candidate is what its slot stands for in the true text. The shape is (candidates,)."""
        networks = self.networks
        typed = [*networks.spelling.each(), _GAP]  # A gap's position is -1, which picks the last item.
        words = scored_words(pa.array([typed[position] for position in networks.spelling_position])).joined()
        first_candidate = offsets_of(np.bincount(networks.candidate_slot))
        first_slot = offsets_of(networks.slots_per_task)

        is_correct = []
        for task, true_words in enumerate(_split(self.voted_truths)):
            slots = [
                words[first_candidate[slot] : first_candidate[slot + 1]]
                for slot in range(first_slot[task], first_slot[task + 1])
            ]
            for candidates, wanted in zip(slots, _oracle_path(slots, true_words), strict=True):
                is_correct += [candidate == wanted for candidate in candidates]
        return np.array(is_correct)

    def edit_gains(self, draft: Draft, edits: Sequence[Edit]) -> Array:
        """Return by how much each edit, if it were made alone, would lower its task's WER: (edits,)."""
        true_words = _split(self.voted_truths)
        # One word of the draft may be scored as several words, or as none.
        draft_words = _split(draft.typed_words)
        new_words = _split(["".join(edit.words) for edit in edits])

        def scored_between(start: int, end: int) -> list[str]:
            return list(chain.from_iterable(draft_words[start:end]))

        gains = []
        for edit, new in zip(edits, new_words, strict=True):
            before = scored_between(draft.task_starts[edit.task], edit.start)
            old = scored_between(edit.start, edit.end)
            after = scored_between(edit.end, draft.task_starts[edit.task + 1])
            truth = true_words[edit.task]
            old_errors = Levenshtein.distance(before + old + after, truth)
            new_errors = Levenshtein.distance(before + new + after, truth)
            gains.append((old_errors - new_errors) / len(truth))
        return np.array(gains)


def _split(texts: Sequence[str] | pa.Array) -> list[list[str]]:
    """Split each text into the words that WER counts."""
    return [text.split() for text in scored_words(pa.array(texts, pa.string())).joined()]


def _oracle_path(slots: Sequence[Sequence[str]], truth: Sequence[str]) -> list[str]:
    """Align a confusion network with the true text by edit distance, where any candidate may match.

    The result has, for each slot, the true word that the slot stands for, or `_GAP`.
    """
    # best[n] is the cost and the path of the best alignment of the slots so far with the first n true words.
    best: list[tuple[float, list[str]]] = [(float(count), []) for count in range(len(truth) + 1)]
    for candidates in slots:
        gap_cost = 0 if _GAP in candidates else 1
        row = [(cost + gap_cost, [*path, _GAP]) for cost, path in best]
        for count, word in enumerate(truth, 1):
            cost, path = best[count - 1]
            word_cost = 0 if word in candidates else _SUBSTITUTION_COST
            slot_is_word = (cost + word_cost, [*path, word])
            cost, path = row[count - 1]
            word_has_no_slot = (cost + 1, path)
            slot_is_gap = row[count]
            row[count] = min(slot_is_gap, slot_is_word, word_has_no_slot)
        best = row
    _, path = best[-1]
    return path
