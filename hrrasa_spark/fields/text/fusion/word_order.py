"""Tell transcripts, which can be fused, from translations and summaries, which cannot.

Listeners mishear words but keep their order. Translators order their words freely, and a vote slot by slot
would then drop some words and repeat others. The sign of this is a *moved* word, which a text has in a slot
that the word lost, while a text lacks it in a slot that it won:

    text 0    -           she   left   yesterday
    text 1    -           she   left   yesterday
    text 2    yesterday   she   left   -             One of the nine words has moved.

Both slots must be in one *window*, which is about a sentence long. In a long text, a common word that is
wrongly added in one place is nearly sure to be dropped in some other, without having moved there.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges
from hrrasa_spark.fields.text.fusion.networks import ConfusionNetworks

# A task is cut into as many equal windows as can each have this many slots, and is otherwise one window.
_WINDOW_SLOTS = 24
# Transcripts have a lower rate of moved words than this. The rates measured on whole logs are up to 0.011
# for transcripts, and from 0.028 for translations.
_MAX_MOVED_RATE = 0.02
# One task has too few words to show so small a rate, so its rate is shrunk towards the log's with a
# pseudo-count of this many words.
_PRIOR_WORDS = 1_000
# A task whose own rate reaches this is no transcript, whatever the rest of its log is like.
_MAX_OWN_MOVED_RATE = 0.1
# This many unmoved words are added to the log's and to a task's own, so that one move among a few words
# does not settle the matter.
_UNMOVED_PSEUDO_COUNT = 20


@dataclass(frozen=True)
class WordOrder:
    """The numbers of moved words and of all words in the distinct texts of each task."""

    moved_words: Array  # (tasks,)
    total_words: Array  # (tasks,)

    def is_transcript(self, moved_in_log: float, total_in_log: float) -> Array:
        """Return whether each task's texts keep one word order, given the two counts for the whole log."""
        rate_in_log = moved_in_log / (total_in_log + _UNMOVED_PSEUDO_COUNT)
        shrunk_rate = (self.moved_words + _PRIOR_WORDS * rate_in_log) / (self.total_words + _PRIOR_WORDS)
        passes_alone = self.moved_words < _MAX_OWN_MOVED_RATE * (self.total_words + _UNMOVED_PSEUDO_COUNT)
        return (shrunk_rate < _MAX_MOVED_RATE) & passes_alone


def _windows(slots_per_task: Array) -> Array:
    """Return each slot's window. The windows are numbered through the whole batch."""
    windows, task = np.maximum(slots_per_task // _WINDOW_SLOTS, 1), owners(slots_per_task)
    return offsets_of(windows)[task] + ranges(0, slots_per_task) * windows[task] // slots_per_task[task]


def measure_word_order(networks: ConfusionNetworks, has_won: Array) -> WordOrder:
    """Count each task's moved words, given whether each candidate won its slot: (candidates,)."""
    task, is_word = networks.candidate_task, networks.is_word
    texts_with_word = np.diff(networks.support.indptr) * is_word
    texts_without_word = np.bincount(networks.text_task)[task] - texts_with_word

    # A group is one word in one window. The low bits of a word's key are zero, which leaves room for that.
    window = _windows(networks.slots_per_task)[networks.candidate_slot]
    group = pd.factorize(networks.word_key + window.astype(np.uint64))[0]
    present_where_lost = np.bincount(group, texts_with_word * ~has_won)
    absent_where_won = np.bincount(group, texts_without_word * (has_won & is_word))
    moved = np.minimum(present_where_lost, absent_where_won)

    group_task = np.zeros(len(moved), np.int64)
    group_task[group] = task
    return WordOrder(
        moved_words=np.bincount(group_task, moved, len(networks.tasks)),
        total_words=np.bincount(task, texts_with_word, len(networks.tasks)),
    )
