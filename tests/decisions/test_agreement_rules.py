"""The interval of Krippendorff's α on small logs, and which answers α covers."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t as student

from hrrasa_spark import aggregate


def alpha_of(*tasks, kind="label"):
    """Each task is a text with a character for each answer."""
    rows = [
        (task, worker, given) for task, answers in enumerate(tasks) for worker, given in enumerate(answers)
    ]
    log = pd.DataFrame(rows, columns=["task", "worker", "value"])
    return aggregate(log, fields={"value": kind}, n_iter=0).manifest["agreement"]["value"]


def test_it_takes_two_tasks_with_two_answers_to_measure_alpha():
    assert alpha_of("aa", "b")["value"] is None
    assert alpha_of("aa", "bb")["value"] == 1


def test_with_no_disagreement_the_interval_starts_at_the_rule_of_three():
    found = alpha_of(*["aa", "bb"] * 10)
    assert (found["low"], found["high"]) == (pytest.approx(1 - 3 / 20 / found["chance"]), 1)


def test_the_interval_stays_between_minus_1_and_1():
    found = alpha_of("aa", "bb", "ab")
    assert (found["low"], found["high"]) == (-1, 1)


def test_the_margin_is_students_t_times_the_standard_error_by_the_delta_method():
    """Each task's influence is found numerically, by giving the task a little more weight."""
    tasks = ["aaa", "aaa", "aab", "aaa", "abb", "abc", "aac", "bbc"]
    counts = np.array([[task.count(label) for label in "abc"] for task in tasks])
    disagreement = (9 - (counts**2).sum(axis=1)) / 6

    def alpha(weights):
        shares = weights @ counts / (3 * weights.sum())
        expected = (1 - shares @ shares) * 24 / 23
        return 1 - np.average(disagreement, weights=weights) / expected

    influence = [(alpha(1 + 1e-6 * step) - alpha(np.ones(8))) / 1e-6 for step in np.eye(8)]
    margin = student.ppf(0.975, 7) * np.sqrt(8) * np.std(influence, ddof=1)
    found = alpha_of(*tasks)
    assert found["high"] - found["value"] == pytest.approx(margin, rel=1e-4)


def test_a_missing_rating_is_not_compared():
    log = pd.DataFrame({"task": [1, 1, 1, 2, 2], "worker": list("abcab"), "fear": 1})
    log["joy"] = [3, 3, None, 7, 7]
    assert aggregate(log, ratings="joy,fear").manifest["agreement"]["joy"]["value"] == 1


def test_a_field_with_no_usable_answer_has_no_alpha():
    log = pd.DataFrame({"task": [1, 1, 2, 2], "worker": list("abab"), "kind": list("xxyy"), "amount": "lots"})
    found = aggregate(log, fields="kind:label,amount:number").manifest["agreement"]["amount"]
    assert (found["value"], found["before_screening"]["value"]) == (None, None)
