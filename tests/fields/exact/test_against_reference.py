"""Each default model of exact answers, set against an independent computation of the same equations."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from hrrasa_spark import aggregate
from hrrasa_spark.fields.exact.block import EMPTY, NONE
from hrrasa_spark.fields.exact.confusion_counts import confusion_keys
from hrrasa_spark.fields.exact.one_coin import OneCoin
from hrrasa_spark.fields.label.confusion_matrices import ConfusionMatrices
from hrrasa_spark.fields.set.ticks import TickParameters
from scripts.forms import forms
from scripts.grid.labels import Labels
from tests.fields.exact.reference import LabelModel


def decided(monkeypatch, model, log, **settings):
    """Return the parameters, the block and the posterior from which a run made its results."""
    calls, posterior = [], model.posterior

    def recorded(parameters, block, weights):
        assert weights is None
        calls.append((parameters, block, posterior(parameters, block, weights)))
        return calls[-1][2]

    monkeypatch.setattr(model, "posterior", recorded)
    result = aggregate(log, **settings)
    return result, *calls[-1]


@pytest.mark.parametrize(
    ("scenario", "errs_together"),
    [
        (Labels(tasks=150, crowd="varied", classes=3, per_task=5, per_worker=50, guesses="lures"), True),
        (Labels(tasks=150, crowd="varied", classes=4, per_worker=40, guesses="habits", commonest=0.6), False),
        (Labels(tasks=150, crowd="spammers", classes=3, per_worker=30, routing="queues"), False),
    ],
    ids=["hard tasks", "habits", "queues"],
)
def test_labels(monkeypatch, scenario, errs_together):
    simulated = scenario.log(seed=1)
    log, _ = scenario.tables(simulated.worker, simulated.given, simulated.truth)
    tasks = [list(zip(*each, strict=True)) for each in zip(simulated.worker, simulated.given, strict=True)]
    expected = LabelModel(tasks, simulated.worker.max() + 1, scenario.classes).fit(rounds=4)
    assert expected.rho > 0.01 or not errs_together

    settings = {"fields": "answer:label", "n_iter": 4, "tol": 0}
    result, _, _, posterior = decided(monkeypatch, ConfusionMatrices, log, **settings)
    accuracy = result.workers.sort_values("worker")["answer_accuracy"]
    assert accuracy.to_numpy() == pytest.approx(expected.accuracy, abs=0.004)
    # The package numbers tasks and classes by their hashes, so the probabilities are compared in sorted
    # order.
    found, wanted = posterior.probabilities.max(axis=1), [expected.posterior(task).max() for task in tasks]
    assert np.sort(found) == pytest.approx(np.sort(wanted), abs=0.01)


def one_coin_log(kind):
    """Return a log with skips, truly empty tasks, and a value that is often given for its neighbour."""
    random = np.random.default_rng(0)
    truth = np.repeat(random.integers(-10, 40, 600).clip(0), 4)
    worker = (np.repeat(np.arange(600), 4) + np.tile([0, 3, 7, 12], 600)) % 20
    guess = random.choice(3, 2400, p=[0.2, 0.5, 0.3]).choose([0, truth + 1, random.integers(1, 40, 2400)])
    given = np.where(random.random(2400) < 0.5 + worker / 50, truth, guess).astype(float)
    given[given == 0] = np.nan
    return pd.DataFrame({"task": np.arange(2400) // 4, "worker": worker, kind: given, "boxes": "one"})


@pytest.mark.parametrize("kind", ["number", "label"])
def test_one_coin(monkeypatch, kind):
    fields = {kind: kind, "boxes": "set"}
    _, parameters, block, posterior = decided(monkeypatch, OneCoin, one_coin_log(kind), fields=fields)
    shares, listed, candidates = parameters.shares, len(parameters.listed), posterior.candidates
    empty = parameters.listed.tolist().index(EMPTY)
    repeats = dict(zip(shares.log_repeats.keys.tolist(), shares.log_repeats.count, strict=True))
    assert bool(repeats) == (kind == "label")

    def likelihood(worker, given, true):
        """A truth of None is a value that nobody gave."""
        right = expit(parameters.log_odds[worker, int(true == empty)])
        if true is None:
            return (1 - right) * shares.errors[min(given, listed)]
        key = confusion_keys(np.array([true]), np.array([given])).item()
        share = shares.errors[min(given, listed)] * np.exp(
            shares.log_spread[min(true, listed)] + repeats.get(key, 0)
        )
        return right if given == true else (1 - right) * share

    for task in range(100):
        answers = [(block.worker[i], candidates.given[i]) for i in np.flatnonzero(block.task == task)]
        is_candidate = candidates.values[task] != NONE
        truths = candidates.values[task][is_candidate].tolist()
        priors = [shares.truths[min(true, listed)] for true in truths]
        joint = [
            prior * np.prod([likelihood(*answer, true) for answer in answers])
            for true, prior in zip([*truths, None], [*priors, max(1 - sum(priors), 1e-9)], strict=True)
        ]
        assert posterior.probabilities[task][is_candidate] == pytest.approx(joint[:-1] / np.sum(joint))


def test_an_answer_never_counts_against_its_own_value(monkeypatch):
    log = one_coin_log("number").dropna()
    _, parameters, block, _ = decided(monkeypatch, OneCoin, log, fields="number:number")
    hopeless = replace(parameters, log_odds=parameters.log_odds - 20)
    candidates, probabilities = hopeless.posterior(block, None)
    likeliest = np.where(candidates.votes > 0, probabilities, 0).argmax(axis=1)
    assert (
        np.take_along_axis(candidates.votes, likeliest[:, None], 1)[:, 0] == candidates.votes.max(axis=1)
    ).all()


def test_the_errors_of_each_class_sum_to_one(monkeypatch):
    fields = {"label": "label", "boxes": "set"}
    shares = decided(monkeypatch, OneCoin, one_coin_log("label"), fields=fields)[1].shares
    classes = np.arange(len(shares.errors) - 1)
    for true in classes:
        given = classes[classes != true]
        log_repeats = shares.log_repeats.for_keys(confusion_keys(np.full(len(given), true), given)).count
        assert shares.errors[given] @ np.exp(shares.log_spread[true] + log_repeats) == pytest.approx(
            1, abs=1e-4
        )


def test_sets(monkeypatch):
    _, parameters, block, posterior = decided(monkeypatch, TickParameters, forms(150)[0], fields="boxes:set")
    rates, questions = parameters.rates, block.questions
    group = parameters.group_of_option[parameters.options_of(block)]
    # These undo the logarithms in which the rates are broadcast.
    hit = -np.expm1(
        rates.unticked + rates.whole_by_tick - np.log1p(np.exp(rates.unticked + rates.whole_by_tick))
    )
    rejection = hit * np.exp(rates.whole_by_tick)
    whole = expit(rates.whole_if_empty + np.log(rejection).sum(axis=1))
    every_set = np.array(list(itertools.product([False, True], repeat=len(rates.prior))))

    for task in range(40):
        joint = np.where(every_set, expit(rates.prior), expit(-rates.prior)).prod(axis=1)
        is_given = {}
        for answer in np.flatnonzero(block.task == task):
            worker = block.worker[answer]
            ticked = np.isin(
                np.arange(len(rates.prior)), group[questions.of_tick[block.answer_of_tick == answer]]
            )
            ticks = np.where(every_set, hit[worker], 1 - rejection[worker])
            is_given[answer] = (every_set == ticked).all(axis=1)
            by_option = np.where(ticked, ticks, 1 - ticks).prod(axis=1)
            joint *= whole[worker] * is_given[answer] + (1 - whole[worker]) * by_option
        joint /= joint.sum()
        for answer, is_own_set in is_given.items():
            assert posterior.given[block.given_sets.of_answer[answer]] == pytest.approx(joint @ is_own_set)
        own = questions.task == task
        applies = posterior.applying_unticked[task].copy()
        applies[group[own]] += posterior.applies[own]
        assert applies == pytest.approx(joint @ every_set)
