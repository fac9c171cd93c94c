"""The word error rate (WER) to expect of a fused text, by fractional logistic regression.

    expected WER = 1 / (1 + exp(−w · x))
    x = (1, logit e, 1 / √n, 1 / n, √u, log(u + 0.01))

Here e is the WER expected of the task's chosen answer, and n is the number of words that won the vote. The
vector u holds these measures of uncertainty, each divided by n:

1. The sum over the slots of 1 − the winner's posterior, which is the expected number of wrong slots.
2. The sum over the slots of (1 − the winner's share of the vote)².
3. The number of voted words that are rare or unknown in the language.
4. The sum over the proposed edits of min(P(harms), P(helps)) + P(neutral) / 4, which is large if the revision
   could not tell whether to make them.

The last two are there only if a language is given. Each `Level` has its own weights w. scripts/fit_text.py
fits them on CrowdSpeech's dev sets, to minimise the cross-entropy between the expected and the true WER plus
0.1 ‖w‖². That is the quasi-likelihood of Papke and Wooldridge (1996), with a ridge penalty.

For example, with the vote alone, e = 0.1, n = 16 and u = (0.04, 0.02) give w · x = −2.09, and so an expected
WER of 0.11.
"""

from typing import Literal

import numpy as np
from scipy.special import expit, logit

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.text.fitted import fitted
from hrrasa_spark.fields.text.fusion.draft import Draft
from hrrasa_spark.fields.text.fusion.networks import ConfusionNetworks
from hrrasa_spark.fields.text.fusion.revision import HARMS, HELPS, NEUTRAL, Revision
from hrrasa_spark.fields.text.fusion.vote import SecondVote

# A level is the last step of fusion that ran: the vote, revision by word list, or that with a language model.
Level = Literal["vote", "language", "model"]

# The weights were fitted with the constants below, so they must be fitted again if one changes.
# A word is rare below this Zipf frequency, which is once in ten million words.
_RARE_ZIPF = 2
# An edit that makes no difference to the WER adds this much to the uncertainty.
_NEUTRAL_UNCERTAINTY = 0.25
# This limit keeps a very short text from giving extreme features.
_MIN_WORDS = 3
# These two margins keep the logit and the logarithm finite.
_ERROR_MARGIN = 1e-4
_UNCERTAINTY_MARGIN = 0.01


def vote_uncertainty(networks: ConfusionNetworks, vote: SecondVote) -> Array:
    """Return the first two measures of uncertainty, not yet divided by n. The shape is (tasks, 2)."""
    slot_task = networks.slot_task
    expected_wrong_slots = np.bincount(slot_task, 1 - vote.posterior[vote.winners])
    squared_dissent = np.bincount(slot_task, (1 - vote.share[vote.winners]) ** 2)
    return np.column_stack([expected_wrong_slots, squared_dissent])


def revision_uncertainty(draft: Draft, revision: Revision) -> Array:
    """Return the last two measures of uncertainty, not yet divided by n. The shape is (tasks, 2)."""
    task_count = len(draft.networks.tasks)
    rare_words = np.bincount(draft.word_task, draft.zipf[draft.words] < _RARE_ZIPF, task_count)

    probabilities = revision.probabilities
    wrong_decision = np.minimum(probabilities[:, HARMS], probabilities[:, HELPS])
    edit_uncertainty = wrong_decision + _NEUTRAL_UNCERTAINTY * probabilities[:, NEUTRAL]
    undecided_edits = np.bincount(revision.edit_task, edit_uncertainty, task_count)
    return np.column_stack([rare_words, undecided_edits])


def features(chosen_error: Array, lengths: Array, uncertainty: Array) -> Array:
    """Return x for each task, from e (tasks,), n (tasks,) and the undivided u (tasks, measures)."""
    intercept = np.ones(len(lengths))
    chosen_logit = logit(np.clip(chosen_error, _ERROR_MARGIN, 1 - _ERROR_MARGIN))
    inverse_root_length = 1 / np.sqrt(np.maximum(lengths, _MIN_WORDS))
    per_word = uncertainty / np.maximum(lengths, 1)[:, None]
    return np.column_stack(
        [
            intercept,
            chosen_logit,
            inverse_root_length,
            inverse_root_length**2,
            np.sqrt(per_word),
            np.log(per_word + _UNCERTAINTY_MARGIN),
        ]
    )


def predict(task_features: Array, level: Level) -> Array:
    """Return each task's expected WER: (tasks, features) → (tasks,)."""
    return expit(task_features @ fitted()["fused error"][level])
