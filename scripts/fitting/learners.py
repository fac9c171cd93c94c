"""Fit the three kinds of model: the vote, the regressions for expected errors, and the classifiers of edits.

The results are rounded, which keeps the file of parameters small.
"""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.text.fusion.revision import OUTCOMES, Classifier
from hrrasa_spark.fields.text.fusion.vote import VoteParameters, second_vote
from scripts.fitting.samples import Sample

# This is added to the likelihood of a slot, so that one which no parameters could get right has no influence.
_LABEL_NOISE = 0.05
# The search starts from a plain vote, weighted by γ alone.
_INITIAL_VOTE = VoteParameters(
    gamma_exponent=1,
    beta_exponent=0,
    miss_rate_exponent=0,
    share_weight=5,
    similarity_weight=0,
    win_rate_weight=0,
    mean_share_weight=0,
    gap_score=0,
)

# This small ridge penalty keeps the weights of correlated features from growing large.
_RIDGE = 0.1

# The classifier is an ensemble of this many networks, each with this many hidden units.
_MEMBERS = 4
_HIDDEN_UNITS = 24
# These are the settings of AdamW and of its one-cycle schedule.
_BATCH_EDITS = 1024
_PEAK_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.05
_INITIAL_OUTPUT_SD = 0.1
# This is added to each feature's SD, so that standardising does not blow up a feature that hardly varies.
_SD_MARGIN = 0.05
# An edit that changes nothing is weighted as if it changed the WER by this much.
_NEUTRAL_GAIN = 0.05


def fit_vote(samples: Sequence[Sample]) -> VoteParameters:
    """Find the parameters of the second vote that minimise `_vote_loss` over the samples."""

    def total_loss(values: Array) -> float:
        return sum(_vote_loss(sample, VoteParameters(*values)) for sample in samples)

    optimum = minimize(total_loss, astuple(_INITIAL_VOTE), method="L-BFGS-B", tol=1e-6)
    return VoteParameters(*optimum.x.round(2).tolist())


def _vote_loss(sample: Sample, parameters: VoteParameters) -> float:
    """Return the negative log likelihood of the correct candidates, with slots weighted as in WER."""
    networks = sample.networks
    posterior = second_vote(sample.first_vote, sample.statistics, parameters).posterior
    likelihood = np.bincount(networks.candidate_slot, posterior * sample.is_correct)  # (slots,)
    slot_weight = 1 / sample.true_lengths[networks.slot_task]
    return float(-np.log(likelihood + _LABEL_NOISE) @ slot_weight)


def fit_logistic(features: Array, rates: Array, offset: Array | float = 0.0) -> list[float]:
    """Fit rates ≈ expit(features @ weights + offset) by penalised cross-entropy, and return the weights.

    `features` has the shape (tasks, features), and `rates` has (tasks,).
    """

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        log_odds = features @ weights + offset
        cross_entropy = (np.logaddexp(0, log_odds) - rates * log_odds).sum()
        gradient = features.T @ (expit(log_odds) - rates)
        return cross_entropy + _RIDGE * weights @ weights, gradient + 2 * _RIDGE * weights

    optimum = minimize(loss_and_gradient, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B")
    return optimum.x.round(4).tolist()


def fit_classifier(features: Array, gains: Array, steps: int) -> Classifier:
    """Fit a classifier of whether an edit harms, is neutral or helps.

    Args:
        features: (edits, features) The features of the edits.
        gains: (edits,) By how much each edit lowers its task's WER. A larger change counts for more.
        steps: The number of steps of gradient descent.
    """
    mean = features.mean(axis=0)
    scale = features.std(axis=0) + _SD_MARGIN
    outcomes = np.sign(gains) + 1  # These are the positions of HARMS, NEUTRAL and HELPS.
    weights = np.sqrt(np.where(gains == 0, _NEUTRAL_GAIN, np.abs(gains)))
    trained = _train_ensemble((features - mean) / scale, outcomes, weights, steps)

    # The standardisation is folded into the hidden layer, so that the classifier takes raw features.
    return Classifier(
        hidden_weights=(trained.hidden_weights / scale[:, None]).round(3),
        hidden_biases=(trained.hidden_biases - (mean / scale) @ trained.hidden_weights).round(3),
        output_weights=trained.output_weights.round(3),
        output_biases=trained.output_biases.round(3),
    )


def _train_ensemble(features: Array, outcomes: Array, weights: Array, steps: int) -> Classifier:
    """Train the members, each on its own loss, and return one network that averages their logits."""
    torch.manual_seed(0)
    inputs = torch.tensor(features, dtype=torch.float32)
    targets = torch.tensor(outcomes).long()
    edit_weights = torch.tensor(weights, dtype=torch.float32)

    hidden_layer = torch.nn.Linear(inputs.shape[1], _MEMBERS * _HIDDEN_UNITS)
    output_weights = (
        _INITIAL_OUTPUT_SD * torch.randn(_MEMBERS, _HIDDEN_UNITS, len(OUTCOMES))
    ).requires_grad_()
    output_biases = torch.zeros(len(OUTCOMES), requires_grad=True)
    parameters = [*hidden_layer.parameters(), output_weights, output_biases]
    optimiser = torch.optim.AdamW(parameters, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _PEAK_LEARNING_RATE, total_steps=steps)

    for batch in torch.randint(len(inputs), (steps, _BATCH_EDITS)):
        optimiser.zero_grad()
        hidden = hidden_layer(inputs[batch]).relu().view(-1, _MEMBERS, _HIDDEN_UNITS)
        # The axes are e for edits, m for members, h for hidden units and o for outcomes.
        logits = torch.einsum("emh,mho->eom", hidden, output_weights) + output_biases[:, None]
        member_targets = targets[batch, None].expand(-1, _MEMBERS)
        losses = torch.nn.functional.cross_entropy(logits, member_targets, reduction="none")
        loss = losses.mean(dim=1) @ edit_weights[batch] / edit_weights[batch].sum()
        loss.backward()
        optimiser.step()
        schedule.step()

    return Classifier(
        hidden_weights=_to_numpy(hidden_layer.weight.T),
        hidden_biases=_to_numpy(hidden_layer.bias),
        output_weights=_to_numpy(output_weights).reshape(-1, len(OUTCOMES)) / _MEMBERS,
        output_biases=_to_numpy(output_biases),
    )


def _to_numpy(tensor: torch.Tensor) -> Array:
    return tensor.detach().double().numpy()
