import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import ResultError, aggregate, open_result
from scripts.forms import FORM, forms
from scripts.synthetic import EMOTIONS
from tests.logs import CASES, LYRICS, PROJECT, column, generated, generated_ratings, log_of


def with_spam(log, counts, **more):
    """Each spammer gives these many tasks the answer to another."""
    tasks = log.drop_duplicates("task")
    spam = (
        tasks.sample(n, random_state=n).assign(
            worker=f"spam{n}", task=tasks["task"].sample(n, random_state=n + 1).to_numpy()
        )
        for n in counts
    )
    return pd.concat([log.astype({"worker": str}), *spam], ignore_index=True)


KINDS = {
    "text": lambda: (generated(1500, overlap=(4, 6))[0], {}),
    "ratings": lambda: (generated_ratings(spammers=0)[0], {"ratings": EMOTIONS, "min_correlation": "off"}),
    "form": lambda: (forms(300)[0].query("worker > 15"), {"fields": FORM}),
    "number": lambda: (forms(300)[0].query("worker > 15"), {"fields": "amount:number"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_spammers_are_blocked_only_on_enough_answers_and_honest_workers_are_not(kind):
    log, settings = KINDS[kind]()
    reviewed = aggregate(with_spam(log, (4, 12, 30)), **settings).review().set_index("worker")
    assert reviewed["decision"][["spam4", "spam12", "spam30"]].tolist() == ["too_few", "block", "block"]
    assert (reviewed["decision"] == "block").sum() <= 3
    assert (reviewed["decision"] == "keep").mean() > 0.7
    assert (
        (reviewed["error_low"] <= reviewed["error"]) & (reviewed["error"] <= reviewed["error_high"])
    ).all()
    assert "Only 4 of their answers" in reviewed["why"]["spam4"]
    assert reviewed.index[0].startswith("spam")


def test_the_work_behind_a_decision_is_listed_by_assignment_with_the_worst_first():
    log = with_spam(generated(600, overlap=(4, 6))[0], [20])
    right = log.iloc[[0]].assign(worker="spam20")
    log = pd.concat([log, right], ignore_index=True).drop_duplicates(["task", "worker"], keep="last")
    export = log.set_axis(["HITId", "WorkerId", "Answer.text"], axis=1).assign(
        AssignmentId="A" + log.index.astype(str)
    )
    reviewed = aggregate(export).review().set_index("worker")
    listed = list(reviewed["assignments"]["spam20"])
    assert sorted(listed) == sorted(export["AssignmentId"][log["worker"] == "spam20"])
    assert listed[-1] == export["AssignmentId"].iloc[-1]
    assert not reviewed["assignments"][reviewed["decision"] == "keep"].map(len).any()


def test_a_worker_who_only_had_hard_tasks_is_kept():
    random, (easy, _) = np.random.default_rng(0), generated(1500, overlap=(4, 6))
    hard = log_of(
        *(
            (f"hard{i}", f"brave{w}", f"word{i} " + " ".join(random.integers(99, size=5).astype(str)))
            for i in range(30)
            for w in range(4)
        )
    )
    reviewed = aggregate(pd.concat([easy, hard])).review()
    assert set(reviewed["decision"][reviewed["worker"].str.startswith("brave")]) == {"keep"}


def test_evidence_adds_up_over_days_and_never_twice(tmp_path):
    decisions, history = [], None
    for number, day in enumerate((0, 0, 1, 2)):
        log = with_spam(generated(500, overlap=(4, 6), seed=day)[0], [3])
        result = aggregate(log.assign(task=log["task"] + f"/{day}"), history=history)
        result.write(history := tmp_path / str(number))
        decisions.append(
            open_result(history).review().set_index("worker").loc["spam3", ["decision", "n_judged"]].tolist()
        )
    assert decisions == [["too_few", 3], ["too_few", 3], ["block", 6], ["block", 9]]


def test_a_removed_worker_is_blocked_with_the_reason():
    result = aggregate(CASES / "lyrics.csv", **LYRICS)
    failed = result.workers["worker"][result.workers["reason"] == "failed_checkpoint"]
    rows = result.review().set_index("worker").loc[failed]
    assert len(rows) and set(zip(rows["decision"], rows["why"], strict=True)) == {
        ("block", "They failed the checkpoints.")
    }
    assert rows["tasks"].map(len).all()


def test_a_fixed_threshold_on_correlation_blocks_nobody_by_itself():
    result = aggregate(generated_ratings(spammers=0)[0], ratings=EMOTIONS, min_correlation=0.85)
    decisions = column(result.review(), "decision", "worker")
    removed = [decisions[each] for each in result.workers["worker"][result.workers["removed"]]]
    assert "watch" in removed and set(removed) <= {"watch", "block"}


def test_format_1_cannot_be_reviewed():
    with pytest.raises(ResultError, match="format 1"):
        open_result(PROJECT / "tests/formats/1").review()


@pytest.mark.parametrize("name", ["assignment", "error", "time", "expected_error"])
def test_a_field_may_have_the_name_of_one_of_our_columns(name):
    log = with_spam(forms(200)[0].query("worker > 15"), [30]).rename(columns={"amount": name})
    assert column(aggregate(log, fields={name: "number"}).review(), "decision", "worker")["spam30"] == "block"


@pytest.mark.parametrize(("answers", "decision"), [(10, "watch"), (120, "block")])
def test_the_same_error_blocks_only_once_its_interval_shows_it(answers, decision):
    rows = [(task, worker, task % 4) for task in range(120) for worker in "abc"]
    rows += [(task, "doubtful", (task + (task % 5 in (0, 2))) % 4) for task in range(answers)]
    reviewed = aggregate(log_of(*rows, columns=("task", "worker", "label"))).review()
    assert column(reviewed, "decision", "worker")["doubtful"] == decision
