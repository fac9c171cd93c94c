import re

import pandas as pd
import pytest

from hrrasa_spark import aggregate
from tests.logs import CASES, LYRICS, generated, log_of


def test_the_report_opens_with_what_an_owner_needs_and_ends_with_convergence(tmp_path):
    history = None
    for day in range(3):
        log = pd.concat([generated(seed=day)[0], log_of(("emptied", "a", ""))])
        aggregate(log, history=history, min_agreement=0.2, name=f"Batch {day}").write(
            history := tmp_path / str(day)
        )
    page = (history / "report.html").read_text()
    order = [
        "<h1>Batch 2",
        "Passes",
        "Estimated word error rate",
        "no usable answer: </b>1",
        "1 blank",
        "Batch 1",
        "Batch 0",
    ]
    order += ["Tasks to look at", "Workers to review", "α after", "Convergence"]
    places = list(map(page.index, order))
    assert places == sorted(places)


def test_answers_to_checkpoints_are_not_called_rejected():
    result = aggregate(CASES / "lyrics.csv", **LYRICS)
    checks = result.manifest["counts"]["rejected_by_reason"]["checkpoint"]
    for shown in (repr(result), result._repr_html_()):
        assert f"{checks} to checkpoints, {len(result.rejected) - checks} rejected" in shown


def test_nobody_is_named_for_review_on_two_answers():
    rows = [
        (task, worker, "buy now" if worker == "x" else f"text {task}") for task in "tu" for worker in "abx"
    ]
    page = aggregate(log_of(*rows))._repr_html_().partition("Workers to review")[2].partition("<h2>")[0]
    assert "3 with too few answers" in page and "<td>" not in page


def test_the_report_marks_the_words_that_differ():
    page = aggregate(
        log_of(("t", "a", "A red door."), ("t", "b", "a red door"), ("t", "c", "a RAD door, sir"))
    )._repr_html_()
    assert re.findall("<mark>(.*?)</mark>", page) == ["RAD", "sir"]


def test_workers_text_stays_text_in_the_page_and_the_terminal():
    nasty = "<script>alert(1)</script>\x1b[2J"
    result = aggregate(log_of((nasty, nasty, nasty), (nasty, "b", nasty)))
    assert "<script>" not in result._repr_html_()
    assert "&lt;script&gt;" in result._repr_html_()
    assert "\x1b" not in repr(result) + repr(result.explain(nasty))


def test_the_report_does_not_grow_with_the_log():
    small, large = (aggregate(generated(answers, workers=answers // 4)[0]) for answers in (8_000, 64_000))
    assert len(large._repr_html_()) < 1.2 * len(small._repr_html_())


@pytest.mark.parametrize(
    ("log", "settings", "measure"),
    [("spam_pair.csv", {}, "word error rate"), ("lyrics.csv", LYRICS, "root mean square error")],
)
def test_the_summary_and_the_report_use_plain_words(tmp_path, log, settings, measure):
    aggregate(CASES / log, **settings).write(tmp_path / "earlier")
    result = aggregate(CASES / log, history=tmp_path / "earlier", **settings)
    page = re.sub(r'src="[^"]*"', "", result._repr_html_())
    for shown in (repr(result), page):
        assert measure in shown
        assert "the default method, converged" in shown
        assert re.findall(r"(?i)\b(?:WER|RMSE|guarded|loss|wild|voice)\b", shown) == []
    assert {each["unit"] for each in result.manifest["estimated_error"].values()} <= {"WER", "RMSE"}


def test_the_count_of_workers_is_of_this_batch(tmp_path):
    aggregate(log_of(*(("t", worker, "x") for worker in "abcde"))).write(tmp_path)
    result = aggregate(log_of(("u", "a", "y"), ("u", "new", "y")), history=tmp_path)
    assert "Workers   2, and 4 more in the history" in repr(result)
    assert "2 answers, 2 workers." in result._repr_html_()
