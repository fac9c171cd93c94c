"""The three ways in which parameters are fitted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from hrrasa_spark.core.arrays import Array, owners
from hrrasa_spark.fields.text.fusion.vote import Constants
from scripts.fitting.samples import Sample

_LABEL_NOISE = 0.05  # a slot that no constants could get right must not pull on them
_MEMBERS, _HIDDEN = 4, 24
_DECAY = 0.05


def vote_constants(samples: Sequence[Sample]) -> dict[str, float]:
    def loss(sample: Sample, constants: Constants) -> float:
        ballot, (right, lengths) = sample.ballot, sample.right
        chance = np.bincount(ballot.slot, ballot.count(sample.votes, constants).chance * right)
        return float(-np.log(chance + _LABEL_NOISE) @ (1 / lengths[owners(ballot.slots)]))

    start = Constants(gamma=1, beta=0, misses=0, share=5, near=0, wins=0, backing=0, gap=0)
    found = minimize(
        lambda x: sum(loss(each, Constants(*x)) for each in samples), start, method="L-BFGS-B", tol=1e-6
    )
    return Constants(*found.x.round(2).tolist())._asdict()


def logistic(features: Array, shares: Array, offset: Array | float = 0.0) -> list[float]:
    """Weights under which the logistic function of the features is these shares, on average."""

    def loss(weights: Array) -> tuple[float, Array]:
        odds = features @ weights + offset
        value = (np.logaddexp(0, odds) - shares * odds).sum() + 0.1 * weights @ weights
        return value, features.T @ (expit(odds) - shares) + 0.2 * weights

    return minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x.round(4).tolist()


def network(evidence: Array, gains: Array, steps: int) -> list[Any]:
    """For whether an edit harms, makes no difference or helps. A larger change counts for more.

    It is several small networks of one hidden layer, trained side by side, whose outputs are averaged.
    """
    torch.manual_seed(0)
    mean, scale = evidence.mean(axis=0), evidence.std(axis=0) + 0.05
    x, y = (
        torch.tensor((evidence - mean) / scale, dtype=torch.float32),
        torch.tensor(np.sign(gains) + 1).long(),
    )
    weight = torch.tensor(np.sqrt(np.where(gains == 0, 0.05, np.abs(gains))), dtype=torch.float32)
    first = torch.nn.Linear(x.shape[1], _MEMBERS * _HIDDEN)
    last, bias = (
        (0.1 * torch.randn(_MEMBERS, _HIDDEN, 3)).requires_grad_(),
        torch.zeros(3, requires_grad=True),
    )
    optimiser = torch.optim.AdamW([*first.parameters(), last, bias], weight_decay=_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for at in torch.randint(len(x), (steps, 1024)):
        optimiser.zero_grad()
        scores = (
            torch.einsum("nmh,mhc->ncm", first(x[at]).relu().view(-1, _MEMBERS, _HIDDEN), last)
            + bias[:, None]
        )
        losses = torch.nn.functional.cross_entropy(scores, y[at, None].expand(-1, _MEMBERS), reduction="none")
        (losses.mean(dim=1) @ weight[at] / weight[at].sum()).backward()
        optimiser.step()
        schedule.step()
    w1, b1, w2, b2 = (each.detach().double().numpy() for each in (first.weight.T, first.bias, last, bias))
    layers = ((w1 / scale[:, None], b1 - (mean / scale) @ w1), (w2.reshape(-1, 3) / _MEMBERS, b2))
    return [[each.round(3).tolist() for each in layer] for layer in layers]
