import math

import numpy as np
import pandas as pd
import pytest
from rapidfuzz.distance import Levenshtein

from hrrasa_spark import aggregate
from hrrasa_spark.decisions.slices.shrinkage import OFFSETS, shrunk
from hrrasa_spark.fields.exact.difficulty import ExactDifficulty
from hrrasa_spark.fields.rating.difficulty import RatingDifficulty
from scripts.grid.slices import KINDS, Slices
from tests.decisions.slices import reference

DISTANCES = {
    "rating": lambda a, b: (a - b) ** 2,
    "text": lambda a, b: Levenshtein.normalized_distance(a.split(), b.split()),
}


def differs(a, b):
    return a != b


def derivative(function):
    return (function(1e-5) - function(-1e-5)) / 2e-5


@pytest.mark.parametrize("kind", KINDS)
def test_the_agreement_of_a_slice_of_tasks_is_alpha_on_that_slice(kind):
    scenario = Slices(kind=kind, tasks=48, slices=2)
    log = scenario.simulated(0).log.sample(frac=0.85, random_state=0)
    found = aggregate(log, min_correlation="off", **scenario.settings).slices["agreement"]
    wanted = [
        reference.alpha(rows.groupby("task")["answer"].agg(list), DISTANCES.get(kind, differs))
        for _, rows in log.groupby("slice")
    ]
    assert found.tolist() == pytest.approx(wanted)


@pytest.mark.parametrize(("answers_per_task", "tolerance"), [(2, 1e-9), (3, 0.03)])
@pytest.mark.parametrize("kind", ["five classes", "rating"])
def test_a_slice_with_one_answer_in_each_task_is_compared_with_its_peers(kind, answers_per_task, tolerance):
    scenario = Slices(kind, "answers", tasks=200, slices=3, answers_per_task=answers_per_task)
    log = scenario.simulated(0).log
    assert not log.duplicated(["task", "slice"]).any()
    tasks = [list(zip(rows["slice"], rows["answer"], strict=True)) for _, rows in log.groupby("task")]
    wanted = [reference.agreement_with_peers(tasks, name, DISTANCES.get(kind, differs)) for name in range(3)]
    found = aggregate(log, min_correlation="off", **scenario.settings).slices["agreement"]
    assert found.tolist() == pytest.approx(wanted, abs=tolerance)


def test_a_small_slice_of_a_sampled_log_is_measured_whole():
    log = Slices(tasks=60_000, workers=10).simulated(0).log
    log["slice"] = np.where(log["task"] < 25, "small", "large")
    small = log[log["slice"] == "small"].groupby("task")["answer"].agg(list)
    result = aggregate(log, fields="answer:label", by="slice")
    found = result.slices.set_index("value")["agreement"]
    assert found["small"] == pytest.approx(reference.alpha(small, differs))
    assert found["large"] == pytest.approx(result.manifest["agreement"]["answer"]["value"], abs=0.02)


@pytest.mark.parametrize("given", [[0, 0, 1], [1, 2, 2], [1, 1, 1], [0, 0, 0], [2]])
def test_shifted_labels_follow_the_likelihood(given):
    count, prior, prevalence = len(given), [0.7, 0.1, 0.1, 0.1], -0.8
    accuracies, eases = [(0.9, 0.7), (0.8, 0.75), (0.95, 0.5)][:count], np.array([-1.0, 0.4, -0.3][:count])
    fitted = reference.label_task(given, accuracies, prior, [0] * count, 0)[1]
    labels, ones = np.array(given), np.ones(count)
    shifted = ExactDifficulty(
        task_id=ones,
        value=labels,
        weight=ones,
        probability=np.take(fitted, labels),
        accuracy=np.array(accuracies)[:, 1],
        is_result=labels == given[0],
        result_probability=ones * fitted[given[0]],
        is_commonest=labels == 0,
        commonest_accuracy=np.array(accuracies)[:, 0],
        commonest_prior=ones * prior[0],
        commonest_probability=ones * fitted[0],
    ).shifted(eases, np.array([prevalence]))

    def log_likelihood(eases, prevalence):
        return math.log(reference.label_task(given, accuracies, prior, eases, prevalence)[0])

    posterior = reference.label_task(given, accuracies, prior, eases, prevalence)[1]
    assert shifted.answer_errors == pytest.approx(1 - np.take(posterior, labels))
    assert shifted.result_errors == pytest.approx(1 - posterior[given[0]])
    by_prevalence = derivative(lambda step: log_likelihood(eases, prevalence + step))
    assert shifted.prevalence_scores == pytest.approx(by_prevalence, abs=1e-6)
    for score, unit in zip(shifted.ease_scores, np.eye(count), strict=True):
        by_ease = derivative(lambda step, unit=unit: log_likelihood(eases + step * unit, prevalence))
        assert score == pytest.approx(by_ease, abs=1e-6)


def test_shifted_ratings_follow_the_likelihood():
    ratings, precisions, eases = np.array([[0.2, 1.5, -0.4], [2.0, 1.0, 4.0], [-1.0, 0.0, 0.5]])
    ones = np.ones(3)
    shifted = RatingDifficulty(ones, ratings, precisions, ones, ones, ratings, ones).shifted(
        eases, np.zeros(1)
    )
    for score, unit in zip(shifted.ease_scores, np.eye(3), strict=True):
        wanted = derivative(
            lambda step, unit=unit: reference.rating_log_likelihood(ratings, precisions, eases + step * unit)
        )
        assert score == pytest.approx(wanted, abs=1e-6)


def test_shrinkage_pulls_in_noise_and_leaves_a_far_slice_where_it_is():
    observed = pd.Series([3.0, *np.random.default_rng(0).normal(0, 0.3, 100)]).to_numpy()
    log_likelihoods = -((observed[:, None] - OFFSETS) ** 2) / (2 * 0.3**2)
    offsets = shrunk(log_likelihoods, np.zeros(101))
    assert offsets.mean[0] == pytest.approx(3, abs=0.2)
    assert offsets.quantile(0.975)[0] - offsets.quantile(0.025)[0] == pytest.approx(2 * 1.96 * 0.3, rel=0.05)
    assert offsets.mean[1:].std() < 0.3 * observed[1:].std()
