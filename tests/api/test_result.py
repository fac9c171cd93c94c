"""How a result shows and explains itself."""

import pandas as pd
import pytest

from hrrasa_spark import aggregate, open_result
from hrrasa_spark.core.errors import InputError, ResultError
from tests.logs import CASES, LYRICS, assert_same_result, log_of


def test_explain_shows_each_answer_and_why_the_winner_won():
    explanation = aggregate(CASES / "spam_pair.csv").explain("t9")
    answers = explanation.answers
    assert (answers["output"][0], list(answers["chosen"])) == (
        "the ferry leaves at nine",
        [True] + [False] * 4,
    )
    assert answers["weight"].tolist() == pytest.approx((answers["local_skill"] * answers["skill"]).tolist())
    assert "nearest to the weighted consensus" in explanation.reason
    assert "2 answers with" in repr(explanation)


def test_explain_covers_the_tasks_that_had_no_contest():
    log = log_of((1, "a", "x"), (2, "a", ""), (3, "a", "<i>"))
    result = aggregate(log, gold=pd.DataFrame({"task": [3], "output": ["z"]}))
    assert [result.explain(task).reason[:9] for task in (1, 2, 3)] == ["Only a an", "No answer", "This is a"]
    assert "&lt;i&gt;" in result.explain(3)._repr_html_()
    with pytest.raises(InputError, match="no task '4'"):
        result.explain(4)


def test_a_written_result_opens_whole(tmp_path):
    result = aggregate(CASES / "lyrics.csv", ranks=True, **LYRICS)
    result.write(tmp_path / "out")
    opened = open_result(tmp_path / "out")
    assert_same_result(opened, result, ["tasks", "workers", "rejected", "answers"])
    assert opened._repr_html_().count("<img") == 3
    assert (repr(opened), repr(opened.explain("line1"))) == (repr(result), repr(result.explain("line1")))


def test_what_a_result_cannot_give_is_said(tmp_path):
    with aggregate(CASES / "tie.csv") as result:
        result.write(tmp_path / "out")
    with pytest.raises(ResultError, match="released"):
        _ = result.tasks


def test_answers_are_always_written_and_ranks_adds_two_columns(tmp_path):
    for ranks in (False, True):
        aggregate(CASES / "toloka_full.tsv", ranks=ranks).write(tmp_path / str(ranks))
    plain, ranked = (open_result(tmp_path / str(ranks)) for ranks in (False, True))
    pd.testing.assert_frame_equal(plain.answers, ranked.answers.drop(columns=["score", "rank"]))
    assert plain.answers["assignment"].notna().all()
    assert plain.explain("k1").answers["chosen"].tolist() == [True, False]
