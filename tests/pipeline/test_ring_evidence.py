"""How much evidence it takes to link two accounts, as docs/defences.md states it."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

from hrrasa_spark import aggregate
from hrrasa_spark.fields.collusion.examination import Evidence, PairEvidence, RingErrors
from hrrasa_spark.fields.collusion.nomination import Nominations, PairTotals, SuspectPairs
from hrrasa_spark.fields.collusion.shared_errors import pair_keys, pair_members
from hrrasa_spark.fields.defences import NO_RING
from hrrasa_spark.pipeline.fitting import rings
from tests.logs import log_of
from tests.pipeline.test_defence_rules import copied_rows, honest_rows


def accounts_in_rings(result):
    return result.manifest["counts"]["workers_in_rings"]


def test_each_worker_nominates_only_the_eight_partners_with_whom_the_case_is_strongest():
    """The workers 0 and 1 each share errors with the workers 10 to 19, and most strongly with the last."""
    first, second = np.repeat([0, 1], 10), np.tile(np.arange(10, 20), 2)
    pairs = SuspectPairs(pair_keys(first, second), matching=np.full(20, 3.0), strength=1.0 * second).summed()
    kept = Nominations(pairs, PairTotals()).shortlisted().pairs
    assert set(zip(*pair_members(kept.keys), strict=True)) == {
        (worker, partner) for worker in (0, 1) for partner in range(12, 20)
    }


@pytest.mark.parametrize(("workers", "is_ring"), [(18, True), (19, False)])
def test_a_pair_is_linked_at_odds_of_20_to_1_after_allowing_for_the_number_of_pairs(workers, is_ring):
    """Two wrong sets match by chance at the rate 0.4, and those of copiers at 0.9.

    So ten shared errors have a likelihood ratio of 2.25¹⁰ = 3,325. Among 18² / 2 pairs that makes odds of
    20.5 to 1, and among 19² / 2 pairs it makes 18.4 to 1.
    """
    rows = [(task, f"honest {i}", "right") for task in range(20) for i in range(10)]
    rows += [(task, copier, "wrong" if task < 10 else "right") for task in range(20) for copier in "xy"]
    rows += [(100 + i, f"bystander {i}", "right") for i in range(workers - 12)]
    assert accounts_in_rings(aggregate(log_of(*rows), fields="output:set")) == (2 if is_ring else 0)


def test_shared_errors_do_not_add_up_over_the_days(tmp_path):
    log = log_of(*honest_rows(60), *copied_rows(2, 6))
    assert accounts_in_rings(aggregate(log)) == 2
    history = None
    for day in range(3):
        result = aggregate(log[log["task"] % 3 == day], history=history)
        assert accounts_in_rings(result) == 0
        history = tmp_path / str(day)
        result.write(history)


def test_yesterdays_ring_is_not_one_today_without_new_evidence(tmp_path):
    yesterday = aggregate(log_of(*honest_rows(40), *copied_rows(2, 40)))
    yesterday.write(tmp_path / "yesterday")
    log = log_of(*honest_rows(40), *copied_rows(2, 2))
    today = aggregate(log.assign(task=log["task"] + 100), history=tmp_path / "yesterday")
    assert (accounts_in_rings(yesterday), accounts_in_rings(today)) == (2, 0)


def one_pair(met=0, erring=0, matching=0, glaring=0, rivalled=0):
    counts = np.array([[met], [erring], [matching], [glaring], [rivalled]], float)
    return PairEvidence(np.zeros(1, np.uint64), *counts)


def model(shared_error_rate, has_free_answers=True):
    """Stand in for a field's parameters."""
    return SimpleNamespace(shared_error_rate=shared_error_rate, has_free_answers=has_free_answers)


def log_ratio(events, trials, rate, crowd_rate):
    return binom.logpmf(events, trials, rate) - binom.logpmf(events, trials, crowd_rate)


@pytest.mark.parametrize("matching", [7, 10])
@pytest.mark.parametrize(("in_a_hundred", "crowd_rate"), [(5, 0.1), (20, 0.2), (60, 0.25)])
def test_copying_throughout_is_tested_against_the_crowds_rate_up_to_15_points_over_chance(
    matching, in_a_hundred, crowd_rate
):
    crowd = PairTotals(compared=1000, erring=100, matching=in_a_hundred)
    throughout, _ = rings._log_odds_in_field(one_pair(40, 10, matching), crowd, model(0.1))
    assert throughout == pytest.approx([log_ratio(matching, 10, 0.9, crowd_rate)])


@pytest.mark.parametrize(("in_a_thousand", "crowd_rate"), [(1, 0.01), (20, 0.02), (90, 0.04)])
def test_occasional_copying_is_tested_against_the_crowds_rate_between_an_eighth_and_half_of_chance(
    in_a_thousand, crowd_rate
):
    crowd = PairTotals(compared=1000, glaring=in_a_thousand)
    _, occasionally = rings._log_odds_in_field(one_pair(met=40, glaring=6), crowd, model(0.08))
    assert occasionally == pytest.approx([log_ratio(6, 40, 0.25, crowd_rate)])


def test_occasional_copying_is_not_tested_where_there_are_few_answers_to_choose_from():
    _, occasionally = rings._log_odds_in_field(
        one_pair(met=40, glaring=20), PairTotals(), model(0.2, has_free_answers=False)
    )
    assert occasionally.tolist() == [0]


@pytest.mark.parametrize(("rivalled", "waits"), [(5, False), (6, True)])
def test_a_pair_waits_for_its_rivals_if_they_match_in_over_half_of_its_shared_errors(rivalled, waits):
    assert rings._is_mostly_rivalled([one_pair(matching=10, rivalled=rivalled)]).tolist() == [waits]


def is_released(*errors_and_noises, shared_error_rate=0.0):
    """Tell whether a ring of two is undone, given its error and the others' error in each field."""
    field = SimpleNamespace(parameters=model(shared_error_rate))
    evidence = [
        Evidence(rings=RingErrors(np.zeros(1, np.uint64), np.array([error]), np.array([noise])))
        for error, noise in errors_and_noises
    ]
    ring = rings._without_accurate_rings(np.array([0, 0, NO_RING]), [field] * len(evidence), evidence)
    return ring.tolist() == [NO_RING] * 3


@pytest.mark.parametrize(("shared_error_rate", "share"), [(0, 0.06), (0.25, 0.16)])
def test_a_ring_is_released_if_its_error_is_a_share_of_the_others_that_chance_explains(
    shared_error_rate, share
):
    assert is_released((0.99 * share, 1), shared_error_rate=shared_error_rate)
    assert not is_released((1.01 * share, 1), shared_error_rate=shared_error_rate)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_a_ring_that_is_plainly_wrong_in_one_field_stands_whatever_the_unit_of_another(unit):
    assert not is_released((0.005, 0.001), (0, unit))
