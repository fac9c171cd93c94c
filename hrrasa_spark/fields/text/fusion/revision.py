"""Revise the voted texts with a word list and, if one is given, a language model.

`edits` proposes small changes to each text. A classifier with one hidden layer then predicts what each edit,
if it were made alone, would do to the word error rate (WER), from the features x of `edit_features`:

    P(harms), P(neutral), P(helps) = softmax(max(0, x W₁ + b₁) W₂ + b₂)
    gain = P(helps) − 1.15 P(harms)

With a language model, the edits for which 0.05 < P(helps) < 0.9 are judged again by a second classifier. It
also sees the model's log probabilities of the text with and without the edit. Edits with a positive gain are
then made greedily, the best first, skipping any that touches one already made.

scripts/fit_text.py fits both classifiers on CrowdSpeech's dev sets. It minimises the cross-entropy of the
true outcomes, with each edit weighted by the square root of its change in WER. The method is this project's
own. The word frequencies come from the package wordfreq.

For example, suppose that the draft `the fairy leaves` is offered two edits:

    fairy → ferry                 P = (0.1, 0.1, 0.8)    gain = 0.685    This edit is made.
    fairy leaves → ferry leafs    P = (0.3, 0.3, 0.4)    gain = 0.055    This one overlaps it, and is skipped.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.text.fitted import fitted
from hrrasa_spark.fields.text.fusion.draft import Draft, strip_punctuation
from hrrasa_spark.fields.text.fusion.edit_features import edit_features
from hrrasa_spark.fields.text.fusion.edits import Edit, propose_edits

# These are the columns of a classifier's output.
OUTCOMES = HARMS, NEUTRAL, HELPS = range(3)

# Harm counts for a little more than help, since the best of several rival edits looks better than it is.
_HARM_WEIGHT = 1.15
# Gains are rounded to this many decimals, so that rounding error does not choose between equal edits.
_GAIN_DECIMALS = 6

# The second classifier was fitted with the constants below, so it must be fitted again if one changes.
# The language model is slow, so it sees only the edits whose probability of helping is between these two.
_MIN_UNCERTAIN = 0.05
_MAX_UNCERTAIN = 0.9
# The edits within a window of this many words form one group, whose common prefix the model computes once.
_WINDOW_WORDS = 48
# The model reads from this many words before the window, up to this many words after the edit.
_WORDS_BEFORE = 12
_WORDS_AFTER = 3
# Differences of log probabilities are clipped to this size. One is also divided by the scale, for tanh.
_MAX_LOG_RATIO = 30
_TANH_SCALE = 4

# A scorer takes groups of texts, and returns the log probability of each text of each group.
Scorer = Callable[[list[list[str]]], list[Array]]


@dataclass(frozen=True)
class Classifier:
    """A neural network with one hidden layer, which gives the probabilities of an edit's three outcomes."""

    hidden_weights: Array  # (features, hidden units)
    hidden_biases: Array  # (hidden units,)
    output_weights: Array  # (hidden units, outcomes)
    output_biases: Array  # (outcomes,)

    @classmethod
    def from_json(cls, layers: Sequence[Any]) -> Self:
        """Read the form that fitted.json has, which is a pair of weights and biases for each layer."""
        (hidden_weights, hidden_biases), (output_weights, output_biases) = layers
        return cls(*map(np.array, (hidden_weights, hidden_biases, output_weights, output_biases)))

    def to_json(self) -> list[Any]:
        """Return the form that `from_json` reads."""
        return [
            [self.hidden_weights.tolist(), self.hidden_biases.tolist()],
            [self.output_weights.tolist(), self.output_biases.tolist()],
        ]

    def probabilities(self, features: Array) -> Array:
        """Classify edits: (edits, features) → (edits, outcomes)."""
        hidden = np.maximum(features @ self.hidden_weights + self.hidden_biases, 0)
        return softmax(hidden @ self.output_weights + self.output_biases, axis=1)


@dataclass(frozen=True)
class Revision:
    """The outcome of revising a batch.

    Attributes:
        texts: (tasks,) The revised text, or null if no edit was made to it.
        edit_task: (edits,) The task of each edit that was proposed, whether or not it was made.
        probabilities: (edits, outcomes) The probabilities that the edit harms, is neutral and helps.
    """

    texts: pa.Array
    edit_task: Array
    probabilities: Array


def revise(draft: Draft, is_revised: Array, scorer: Scorer | None) -> Revision:
    """Propose, judge and make edits in the tasks that `is_revised` (tasks,) marks."""
    edits = propose_edits(draft, is_revised)
    probabilities = outcome_probabilities(draft, edits, scorer) if edits else np.zeros((0, len(OUTCOMES)))
    texts = _apply_edits(draft, _select_edits(edits, probabilities))
    return Revision(texts, np.array([edit.task for edit in edits], np.int64), probabilities)


def outcome_probabilities(draft: Draft, edits: Sequence[Edit], scorer: Scorer | None) -> Array:
    """Return the probabilities that each edit harms, is neutral and helps. The shape is (edits, outcomes)."""
    features = edit_features(draft, edits)
    probabilities = Classifier.from_json(fitted()["edits"]).probabilities(features)
    uncertain = uncertain_edits(probabilities)
    if scorer is not None and len(uncertain):
        model_features = language_model_features(draft, [edits[edit] for edit in uncertain], scorer)
        classifier = Classifier.from_json(fitted()["edits with a model"])
        probabilities[uncertain] = classifier.probabilities(np.hstack([features[uncertain], model_features]))
    return probabilities


def uncertain_edits(probabilities: Array) -> Array:
    """Return the positions of the edits that are worth showing to the language model."""
    helps = probabilities[:, HELPS]
    return np.flatnonzero((helps > _MIN_UNCERTAIN) & (helps < _MAX_UNCERTAIN))


def language_model_features(draft: Draft, edits: Sequence[Edit], scorer: Scorer) -> Array:
    """Compare the log probabilities of the text with and without each edit. The shape is (edits, 7)."""
    scores = np.concatenate(scorer(_texts_to_score(draft, edits))).reshape(len(edits), -1)
    prefix, through_old, past_old, through_new, past_new = scores.T
    overall_change = past_new - past_old
    log_ratios = [
        overall_change,
        through_new - through_old,  # log P(new words | prefix) − log P(old words | prefix)
        through_old - prefix,  # log P(old words | prefix)
        through_new - prefix,  # log P(new words | prefix)
        past_old - through_old,  # log P(following words | prefix, old words)
        past_new - through_new,  # log P(following words | prefix, new words)
    ]
    clipped = [np.clip(log_ratio, -_MAX_LOG_RATIO, _MAX_LOG_RATIO) for log_ratio in log_ratios]
    return np.column_stack([np.tanh(overall_change / _TANH_SCALE), *clipped])


def _texts_to_score(draft: Draft, edits: Sequence[Edit]) -> list[list[str]]:
    """Write five texts for each edit, and group them by window. The edits are in order of position.

    For `fairy` → `ferry`, they are "the", "the fairy", "the fairy leaves at nine", "the ferry" and
    "the ferry leaves at nine". A full stop is added if the draft ends before enough words have followed.
    """
    words = [_for_model(typed) for typed in draft.typed_words]
    task_starts = draft.task_starts.tolist()

    def task_and_window(edit: Edit) -> tuple[int, int]:
        return edit.task, (edit.start - task_starts[edit.task]) // _WINDOW_WORDS

    groups = []
    for (task, window), window_edits in groupby(edits, task_and_window):
        prefix_start = task_starts[task] + max(window * _WINDOW_WORDS - _WORDS_BEFORE, 0)
        texts = []
        for edit in window_edits:
            prefix = words[prefix_start : edit.start]
            following = words[edit.end : min(edit.end + _WORDS_AFTER, task_starts[task + 1])]
            ending = "." if len(following) < _WORDS_AFTER else ""
            old_words = words[edit.start : edit.end]
            new_words = [_for_model(typed) for typed in edit.words]
            texts += [
                _join(prefix),
                _join(prefix + old_words),
                _join(prefix + old_words + following) + ending,
                _join(prefix + new_words),
                _join(prefix + new_words + following) + ending,
            ]
        groups.append(texts)
    return groups


def _for_model(typed: str) -> str:
    """Drop a word's case and punctuation, which would differ between rivals that different workers typed."""
    word = strip_punctuation(typed).lower().replace("’", "'")
    return word + " " if typed.endswith(" ") else word


def _join(words: Sequence[str]) -> str:
    return "".join(words).rstrip()


def _select_edits(edits: Sequence[Edit], probabilities: Array) -> list[Edit]:
    """Choose the edits to make, and return them in their original order.

    Each edit was judged alone, and two that touch often correct the same mistake, so only the better is made.
    """
    gain = (probabilities[:, HELPS] - _HARM_WEIGHT * probabilities[:, HARMS]).round(_GAIN_DECIMALS)
    best_first = np.argsort(-gain, kind="stable")
    selected = []
    taken_boundaries: set[tuple[int, int]] = set()
    for number in best_first[gain[best_first] > 0].tolist():
        edit = edits[number]
        # An edit takes the boundaries at both of its ends, so adjacent edits exclude each other too.
        boundaries = [(edit.task, position) for position in range(edit.start, edit.end + 1)]
        if taken_boundaries.isdisjoint(boundaries):
            taken_boundaries.update(boundaries)
            selected.append(number)
    return [edits[number] for number in sorted(selected)]


def _apply_edits(draft: Draft, edits: Sequence[Edit]) -> pa.Array:
    """Return each task's edited text, or null if it has no edit. The edits are in order of position."""
    texts: list[str | None] = [None] * len(draft.networks.tasks)
    for task, task_edits in groupby(edits, lambda edit: edit.task):
        first_word = draft.task_starts[task]
        words = draft.typed_words[first_word : draft.task_starts[task + 1]]
        # Going backwards keeps the positions of the remaining edits valid.
        for edit in reversed(list(task_edits)):
            words[edit.start - first_word : edit.end - first_word] = edit.words
        texts[task] = "".join(words).strip()
    return pa.array(texts, pa.string())
