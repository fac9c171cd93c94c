import pandas as pd
import pytest

from hrrasa_spark import SettingsError, aggregate, evaluate
from scripts.bench.deciding import first_answers, topped_up
from scripts.forms import FORM, forms, labels
from scripts.synthetic import EMOTIONS
from tests.logs import generated_ratings, log_of


def test_the_budget_goes_to_the_doubtful_and_names_who_has_answered():
    agreed = [("agreed", worker, "the ferry leaves at nine") for worker in "abcd"]
    split = [
        ("split", "a", "seven bells rang out"),
        ("split", "b", "heaven smells of trout"),
        ("split", "c", ""),
    ]
    log = log_of(*agreed, *split, ("empty", "d", ""), ("known", "a", "x"), ("known", "b", "y"))
    result = aggregate(log, gold=pd.Series({"known": "x"}))
    plan = result.relabel(6).set_index("task")
    assert plan["answered_by"].map(list).to_dict() == {"empty": ["d"], "split": ["a", "b", "c"]}
    assert (plan["extra_answers"].sum(), plan["expected_gain"].is_monotonic_decreasing) == (6, True)
    assert "known" not in set(result.relabel(1000)["task"])
    with pytest.raises(SettingsError, match="budget is 0"):
        result.relabel(0)


def test_spending_by_the_plan_beats_spending_evenly():
    log, truth = labels(1500, overlap=8)
    planned, even = (
        evaluate(aggregate(each), truth).scores["label"]["accuracy"]
        for each in (topped_up(log, 0), first_answers(log, 4))
    )
    assert planned > even + 0.03


@pytest.mark.parametrize(
    ("log", "settings"),
    [(forms(100)[0], {"fields": FORM}), (generated_ratings(600)[0], {"ratings": EMOTIONS})],
)
def test_every_kind_spends_the_whole_budget(log, settings):
    result = aggregate(log, **settings)
    plan = result.relabel(20)
    assert plan["extra_answers"].sum() == 20
    assert plan["expected_error"].mean() > result.tasks["expected_error"].mean()
