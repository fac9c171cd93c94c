"""The trust that a worker's skill on the other fields of a form leaves them on one field."""

from types import SimpleNamespace

import numpy as np
import pytest

from hrrasa_spark.pipeline.fitting.form_trust import trust_from_other_fields


def learner(skill, answers):
    """Stand in for a field's learner that knows one worker."""
    estimates = SimpleNamespace(
        skill=np.array([skill]), records=SimpleNamespace(evidence=np.array([answers]))
    )
    return SimpleNamespace(estimates=lambda: estimates)


def trust(skills_elsewhere, answers_here):
    learners = [learner(1.0, answers_here), *(learner(skill, 100) for skill in skills_elsewhere)]
    fields = [SimpleNamespace(model=SimpleNamespace(is_defended=True))] * len(learners)
    return trust_from_other_fields(fields, learners)[0].item()


@pytest.mark.parametrize(("answers", "expected"), [(0, 0.25), (10, 0.5), (30, 0.5**0.5)])
def test_a_poor_skill_elsewhere_counts_half_after_ten_answers_here(answers, expected):
    assert trust([0.25], answers) == pytest.approx(expected)


def test_each_skill_elsewhere_counts_by_the_root_of_the_number_of_fields_that_were_answered():
    assert trust([0.5, 0.5, 0.5, 0.5, np.nan], 0) == pytest.approx(0.25)


@pytest.mark.parametrize("skill", [0.91, 4, np.nan])
def test_a_skill_elsewhere_that_is_good_or_unknown_leaves_a_trust_of_exactly_1(skill):
    assert trust([skill], 0) == 1
