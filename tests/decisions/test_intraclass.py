"""The intraclass correlations, beside published figures and SciPy's analysis of variance."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hrrasa_spark import aggregate
from hrrasa_spark.decisions.intraclass import intraclass_correlations
from scripts.raters import Panel

# This is the example of Shrout and Fleiss (1979), in which four judges rate six targets.
JUDGES = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]


def log_of_table(rows):
    cells = [
        (task, f"judge {judge}", value) for task, row in enumerate(rows) for judge, value in enumerate(row)
    ]
    return pd.DataFrame(cells, columns=["task", "worker", "value"])


def icc_of(log, **settings):
    return aggregate(log, ratings="value", **settings).manifest["agreement"]["value"]["icc"]


def figures(icc):
    return {name: [form["value"], form["low"], form["high"]] for name, form in icc["forms"].items()}


def test_all_six_forms_and_their_intervals_are_the_published_ones():
    expected = {
        "ICC(1)": [0.17, -0.13, 0.72],
        "ICC(1,k)": [0.44, -0.88, 0.91],
        "ICC(2,1)": [0.29, 0.02, 0.76],
        "ICC(2,k)": [0.62, 0.07, 0.93],
        "ICC(3,1)": [0.71, 0.34, 0.95],
        "ICC(3,k)": [0.91, 0.68, 0.99],
    }
    found = figures(icc_of(log_of_table(JUDGES)))
    assert found == {name: pytest.approx(each, abs=0.005) for name, each in expected.items()}


def test_an_unbalanced_log_has_the_one_way_forms_of_the_ratings_that_were_used():
    log, _ = Panel(tasks=40).log()
    log = log[log.groupby("task").cumcount() <= log["task"] % 5]
    groups = [group.to_numpy() for _, group in log[log["worker"] != "3"].groupby("task")["value"]]
    sizes = [len(group) for group in groups]
    k = (sum(sizes) - sum(size**2 for size in sizes) / sum(sizes)) / (len(sizes) - 1)
    quantiles = stats.f.ppf([0.975, 0.025], len(sizes) - 1, sum(sizes) - len(sizes))
    f = stats.f_oneway(*groups).statistic / np.array([1, *quantiles])
    icc = icc_of(log, banned="3")
    assert icc["k"] == pytest.approx(k)
    assert figures(icc) == {
        "ICC(1)": pytest.approx((f - 1) / (f + k - 1)),
        "ICC(1,k)": pytest.approx(1 - 1 / f),
    }


def test_the_interval_holds_the_true_share_of_the_variance_95_times_in_100():
    random, task = np.random.default_rng(0), np.repeat(np.arange(30), 2 + np.arange(30) % 4)
    covered = []
    for _ in range(1000):
        ratings = random.normal(size=30)[task] + random.normal(size=len(task))
        form = intraclass_correlations(task, np.arange(len(task)), ratings)["forms"]["ICC(1)"]
        covered.append(form["low"] < 0.5 < form["high"])
    assert 0.93 < np.mean(covered) < 0.97


@pytest.mark.parametrize("rows", [[[1, 2]], [[1], [2]], [[3, 3], [3, 3]], [[1, 2], [2, 1]]])
def test_no_form_is_known_without_two_tasks_that_differ_and_one_with_two_ratings(rows):
    result = aggregate(log_of_table(rows), ratings="value")
    assert result.manifest["agreement"]["value"]["icc"]["forms"] == {}
    assert "ICC" not in repr(result)


def test_raters_who_agree_exactly_have_1_in_every_form():
    found = figures(icc_of(log_of_table([[1, 1], [2, 2], [5, 5]])))
    assert list(found.values()) == [pytest.approx([1, 1, 1])] * 6


def test_the_summary_and_the_report_show_them_for_ratings_alone():
    log = log_of_table(JUDGES).assign(kind="a")
    result = aggregate(log, fields={"value": "rating", "kind": "label"})
    assert "value: ICC(1) 0.17 (-0.13 to 0.72), ICC(1,k) 0.44 (-0.88 to 0.91), k = 4" in repr(result)
    assert "ICC(3,k)" in result._repr_html_() and "0.91 (0.68 to 0.99)" in result._repr_html_()
    assert "icc" not in result.manifest["agreement"]["kind"]
