"""The estimate where there is no gold, by the rules of docs/estimates.md."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from hrrasa_spark import aggregate
from hrrasa_spark.fields.error_scales import SquaredError
from scripts.grid.estimates import without_gold
from scripts.grid.labels import Labels
from scripts.grid.sets import Sets
from scripts.grid.texts import Texts
from scripts.grid.values import Numbers
from tests.decisions.estimate.batches import alpha, estimated
from tests.logs import log_of


@pytest.mark.parametrize("agreement", [0.2, 0.5, 0.9])
def test_the_top_is_higher_the_less_the_workers_agree(agreement):
    found = estimated(0.1, alpha=alpha(agreement + 0.05, margin=0.05))
    ends = expit(logit(0.1) + 1.96 * np.array([0, -0.65, 0.35 / np.cbrt(agreement)]))
    assert found.interval == pytest.approx(tuple(ends), abs=1e-4)
    assert found.calibration.changes_nothing


@pytest.mark.parametrize(("chance", "top"), [(0.8, 0.9), (0.1, 0.55)])
def test_the_top_is_at_most_halfway_from_chance_to_1(chance, top):
    assert estimated(0.05, alpha=alpha(0.001, chance=chance)).interval.high == pytest.approx(top, abs=1e-4)


def test_one_answer_on_most_tasks_and_no_agreement_may_be_all_right_or_half_wrong():
    assert estimated(0.02, alpha=alpha(0, 0.02, chance=0.1)).interval == pytest.approx(
        (0.02, 0, 0.55), abs=1e-4
    )


@pytest.mark.parametrize("standard_error", [0.002, 0.2])
def test_the_estimate_moves_toward_guessing_as_far_as_the_log_shows_that_nobody_agrees(standard_error):
    odds = 0.05 / (standard_error * np.sqrt(2 * np.pi))
    found = estimated(0.3, alpha=alpha(0, 1.96 * standard_error, chance=0.8))
    assert found.interval.value == pytest.approx(0.3 + 0.5 * odds / (1 + odds))
    assert found.calibration(np.array(0.3)) == pytest.approx(found.interval.value)


def test_the_bottom_for_text_is_the_share_of_words_that_every_worker_would_miss():
    """Two workers who each miss a tenth of the words differ on 19% of them."""
    found = estimated(0.08, alpha=alpha(0.81, chance=1), assumes_shared_errors=True)
    assert found.interval.low == pytest.approx(0.1**3, rel=0.01)


def test_the_top_of_a_squared_error_is_twice_as_far():
    found = estimated(0.1, scale=SquaredError("", ""), alpha=alpha(1, chance=9))
    assert found.interval.high == pytest.approx(0.1 * np.exp(1.96 * 0.7), rel=1e-3)


def test_raters_who_do_not_agree_may_have_rated_tasks_that_are_all_alike():
    found = estimated(0.1, scale=SquaredError("", ""), alpha=alpha(0, 0.01, chance=9))
    assert found.interval == pytest.approx((0.1, 0, 9), abs=1e-3)


def test_workers_who_never_differ_may_be_flawless():
    assert estimated(0.01, alpha=alpha(1)).interval.low == 0 < estimated(0.01, alpha=alpha(0.99)).interval.low


def test_a_few_tasks_leave_room_for_chance():
    found = estimated(1e-4, copies=20).interval
    assert (found.low, found.high > 0.15) == (0, True)


GUESSES, KNOWS = 1e-6, 1 - 1e-6


@pytest.mark.parametrize(
    ("cell", "least", "most"),
    [
        (Labels(knowledge=GUESSES, classes=6, per_task=20), 0.75, 0.85),
        (Labels(knowledge=GUESSES), 0.4, 0.5),
        (Labels(knowledge=0.7, per_task=25), 0, 0.002),
        (Labels(knowledge=KNOWS), 0, 0.002),
        (Labels(), 0.07, 0.14),
        (Sets(knowledge=GUESSES, per_task=9), 0.6, 0.85),
        (Numbers(knowledge=GUESSES, slips="few", per_task=9), 0.7, 0.85),
        (Texts(answers_per_task=9), 0, 0.1),
    ],
    ids=str,
)
def test_the_interval_holds_from_guessers_to_a_flawless_batch(cell, least, most):
    found = without_gold(cell.trial(seed=0))
    assert found.holds and least <= found.estimate <= most


@pytest.mark.parametrize("kind", ["text", "label", "number", "set", "rating"])
@pytest.mark.parametrize(
    ("workers", "answers", "why"), [("a", 5, "more than one answer"), ("abc", 1, "the same")]
)
def test_no_figure_is_given_where_nothing_can_be_known_until_there_is_gold(kind, workers, answers, why):
    log = log_of(*((task, worker, str(task % answers)) for task in range(60) for worker in workers))
    result = aggregate(log, fields={"output": kind})
    found = result.manifest["estimated_error"]["output"]
    assert [found[key] for key in ("value", "low", "high")] == [None] * 3
    assert why in found["why"] and found["why"] in repr(result) and found["why"] in result._repr_html_()

    gold = pd.DataFrame({"task": range(20), "output": ["8", "9"] * 10})
    found = aggregate(log, fields={"output": kind}, gold=gold).manifest["estimated_error"]["output"]
    assert found["why"] is None and found["low"] <= found["value"] <= found["high"] and found["value"] > 0.5


def test_earlier_gold_does_not_vouch_for_a_day_with_one_answer_everywhere(tmp_path):
    log, truth, settings = Labels().trial(seed=0)
    aggregate(log, gold=truth.head(100), **settings).write(tmp_path / "earlier")
    later = log.assign(task=log["task"] + 1000)

    def error(log):
        result = aggregate(log, history=tmp_path / "earlier", **settings)
        return result.manifest["estimated_error"]["answer"]["value"]

    assert error(later.assign(answer=0)) is None
    assert error(later.groupby("task").head(1)) > 0.1
