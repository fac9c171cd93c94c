"""How a set's options get their probabilities, as docs/forms.md states it, and how many it may have."""

import numpy as np
import pytest

from hrrasa_spark import InputError, aggregate
from hrrasa_spark.core import limits
from hrrasa_spark.engines import engine
from hrrasa_spark.fields.set.ticks import TickParameters
from tests.logs import log_of


@pytest.mark.parametrize("by_option", [0.2, 0.8])
def test_half_of_an_options_probability_comes_from_the_vote_on_whole_sets(monkeypatch, by_option):
    """Twelve workers give the same set, so the vote on whole sets is sure of it."""

    def option_probabilities(self, block, weights):
        return np.full(len(block.questions.task), by_option)

    monkeypatch.setattr(TickParameters, "option_probabilities", option_probabilities)
    log = log_of(*(("t", worker, "cat") for worker in range(12)))
    answers = aggregate(log, fields="output:set", n_iter=0).answers
    assert answers["output_probability"].tolist() == pytest.approx([(by_option + 1) / 2] * 12, abs=1e-3)


@pytest.mark.parametrize("batch_rows", [2, 1000])
def test_a_set_may_have_as_many_options_as_the_limit_and_no_more(monkeypatch, batch_rows):
    monkeypatch.setattr(limits, "CLASSES", 30)
    monkeypatch.setattr(engine, "BATCH_ROWS", batch_rows)
    log = log_of(*((task, "a", f"option {task}") for task in range(31)))
    assert len(aggregate(log.head(30), fields="output:set").tasks) == 30
    with pytest.raises(InputError, match="over 30 options"):
        aggregate(log, fields="output:set")
