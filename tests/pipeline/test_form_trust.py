"""The trust that a worker's skill on the other fields of a form leaves them on one field."""

from types import SimpleNamespace

import numpy as np
import pytest

from hrrasa_spark.pipeline.fitting.form_trust import trust_from_other_fields


def learner(skills, answers):
    """Stand in for a field's learner."""
    records = SimpleNamespace(evidence=np.full(len(skills), answers))
    return SimpleNamespace(estimates=lambda: SimpleNamespace(skill=np.array(skills), records=records))


OTHERS = np.geomspace(0.1, 10, 30)


def trust(skills_elsewhere, answers_here, others_here=OTHERS):
    """Return the trust of the first worker. The other workers have `OTHERS` as their skills elsewhere."""
    elsewhere = [learner([skill, *OTHERS], 100) for skill in skills_elsewhere]
    learners = [learner([1.0, *others_here], answers_here), *elsewhere]
    fields = [SimpleNamespace(model=SimpleNamespace(is_defended=True))] * len(learners)
    return np.broadcast_to(trust_from_other_fields(fields, learners)[0], len(OTHERS) + 1)[0]


@pytest.mark.parametrize("here", [np.ones(30), OTHERS[::-1], np.random.default_rng(0).permutation(OTHERS)])
def test_a_poor_skill_elsewhere_costs_nothing_unless_the_log_shows_that_skill_carries_over(here):
    assert trust([0.25], 0, others_here=here) == 1


@pytest.mark.parametrize(("answers", "expected"), [(0, 0.25), (10, 0.5), (30, 0.5**0.5)])
def test_a_poor_skill_elsewhere_counts_half_after_ten_answers_here(answers, expected):
    assert trust([0.25], answers) == pytest.approx(expected)


def test_each_skill_elsewhere_counts_by_the_root_of_the_number_of_fields_that_were_answered():
    assert trust([0.5, 0.5, 0.5, 0.5, np.nan], 0) == pytest.approx(0.25)


@pytest.mark.parametrize("skill", [0.91, 4, np.nan])
def test_a_skill_elsewhere_that_is_good_or_unknown_leaves_a_trust_of_exactly_1(skill):
    assert trust([skill], 0) == 1
