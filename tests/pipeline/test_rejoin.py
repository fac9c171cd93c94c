"""An answer counts once, and a late one rejoins its task."""

import shutil

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import InputError, aggregate
from scripts.forms import FORM, forms
from scripts.synthetic import EMOTIONS
from tests.logs import (
    assert_same_result,
    assert_same_table,
    chosen,
    column,
    generated,
    generated_ratings,
    log_of,
)

KINDS = {
    "text": lambda seed=0: (generated(600, overlap=(5, 5), seed=seed)[0], {}),
    "embeddings": lambda seed=0: (generated(600, overlap=(5, 5), embedding=8, seed=seed)[0], {}),
    "ratings": lambda seed=0: (generated_ratings(900, seed, spammers=0.15)[0], {"ratings": EMOTIONS}),
    "form": lambda seed=0: (forms(600, seed=seed)[0], {"fields": FORM}),
}


@pytest.fixture
def days(tmp_path):
    """Runs each log with the result before as its history."""
    folders = []

    def run(log, **settings):
        result = aggregate(log, history=folders[-1] if folders else None, **settings)
        folders.append(tmp_path / "results" / f"day{len(folders)}")
        result.write(folders[-1])
        return result

    return run


def records(result):
    workers = result.workers.set_index("worker").sort_index()
    names = [name for name in workers if name.endswith(("evidence", "residuals", "record"))]
    return np.hstack([np.hstack(list(workers[name])) for name in names])


def renamed(log, day):
    return log.assign(task=log["task"].astype(str) + f" of day {day}")


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_from_anywhere_in_the_chain_adds_nothing_when_sent_again(days, kind):
    log, settings = KINDS[kind]()
    days(log, **settings)
    before = days(renamed(KINDS[kind](1)[0], 2), **settings)
    again = days(log, **settings)
    np.testing.assert_allclose(records(again), records(before), rtol=1e-6, atol=1e-6)
    assert again.manifest["history"]["answers_met_before"] == again.manifest["counts"]["answers_used"]
    assert again.manifest["history"]["answers_rejoined"] == 0
    assert len(again.tasks) == log["task"].nunique()


@pytest.mark.parametrize("kind", KINDS)
def test_late_answers_rejoin_their_tasks_and_alone_go_on_the_record(days, kind):
    log, settings = KINDS[kind]()
    settings["min_correlation"] = "off"
    late = log.drop_duplicates("task").head(50)
    days(log.drop(late.index), **settings)
    result, whole = days(late, **settings), aggregate(log, **settings)
    expected = whole.tasks.set_index("task").loc[result.tasks["task"]]
    assert result.tasks["n_answers"].tolist() == expected["n_answers"].tolist()
    assert (~result.answers["is_earlier"]).sum() == result.workers["n_answers"].sum() == 50
    assert len(result.answers) == result.manifest["tables"]["answers"] == expected["n_answers"].sum()
    for name in (name for name in result.workers if name.endswith("evidence")):
        assert result.workers[name].sum() == whole.workers[name].sum() - 50 * (kind == "embeddings")
    for name in set(log) - {"task", "worker", "embedding"}:
        ours, theirs = result.tasks[name].to_numpy(), expected[name].to_numpy()
        same = (
            np.abs(ours - theirs) < 0.5
            if name in (*EMOTIONS, "stars")
            else list(map(np.array_equal, ours, theirs))
        )
        assert np.mean(same) > 0.7, name


def test_a_lone_answer_counts_once_it_has_company(days):
    days(log_of(("t", "a", "red door")))
    assert column(days(log_of(("t", "b", "red door"))).workers, "evidence", "worker") == {"a": 1, "b": 1}
    assert days(log_of(("t", "c", "red door"))).workers["evidence"].tolist() == [1, 1, 1]


def test_a_workers_later_answer_replaces_their_earlier_one(days):
    columns = ("task", "worker", "output", "at")
    first = log_of(("t", "a", "draft", "2026-03-01"), columns=columns)
    days(first, time_col="at")
    assert chosen(days(first.assign(output="final", at="2026-03-02"), time_col="at")) == {"t": "final"}
    assert chosen(days(first, time_col="at")) == {"t": "final"}
    assert chosen(days(first)) == {"t": "draft"}


def test_an_assignment_that_is_rejected_later_leaves_its_task(days):
    columns = ("HITId", "WorkerId", "AssignmentId", "AssignmentStatus", "Answer.text")
    log = pd.DataFrame([("t", w, f"id {w}", "Submitted", f"by {w}") for w in "abc"], columns=columns)
    days(log)
    update = log.head(2).assign(AssignmentStatus=["Rejected", "Approved"])
    assert sorted(days(update).answers["assignment"]) == ["id b", "id c"]


@pytest.mark.parametrize("kind", KINDS)
def test_ids_that_are_used_again_for_other_tasks_are_not_joined(days, kind):
    (first, settings), (second, _) = KINDS[kind](), KINDS[kind](1)
    before = days(first, **settings)
    result = days(second, **settings)
    assert not result.answers["is_earlier"].any()
    assert records(result).sum() > 1.5 * records(before).sum()
    assert "taken to be new ones, since their answers are unrelated" in repr(result)
    assert days(first, rejoin="always", **settings).answers["is_earlier"].any()
    assert not days(second, rejoin="never", **settings).answers["is_earlier"].any()


@pytest.mark.parametrize("text", [lambda i: "buy now", lambda i: f"junk{i} noise{i}"])
def test_late_spam_is_not_taken_for_new_tasks(days, text):
    log, _ = KINDS["text"]()
    before = days(log)
    spam = log_of(*((task, f"s{i % 2}", text(i)) for i, task in enumerate(before.tasks["task"].repeat(2))))
    assert not days(spam).tasks["worker"].isin(["s0", "s1"]).any()


def test_without_workers_a_task_is_sent_again_only_if_all_its_answers_are(days):
    def labels(*given):
        return days(pd.DataFrame({"task": "t", "label": given}), anonymous=True).tasks["n_answers"][0]

    assert [labels("x", "x", "y"), labels("x", "y", "x"), labels("x"), labels("x", "y", "x", "x", "z")] == [
        3,
        3,
        4,
        5,
    ]


def test_ids_and_values_may_change_their_type_between_days(days):
    rows = {"task": ["7", "007", "7"], "worker": ["a", "a", "b"], "sum": ["1,125"] * 3}
    settings = {"fields": "sum:number", "decimal": "comma"}
    days(pd.DataFrame(rows), **settings)
    late = days(pd.DataFrame({"task": [7], "worker": [1], "sum": [2]}), **settings)
    assert late.tasks[["task", "sum", "n_answers"]].to_numpy().tolist() == [[7, 1.125, 3]]
    assert sorted(late.answers["worker"]) == ["1", "a", "b"]


def test_what_has_decayed_is_made_up_when_a_batch_comes_again(days):
    log, _ = KINDS["text"]()
    before, again = days(log), days(log, history_decay=0.25)
    assert column(again.workers, "evidence", "worker") == column(before.workers, "evidence", "worker")


def test_a_chain_may_be_moved_and_says_when_part_of_it_is_gone(days, tmp_path):
    log, _ = KINDS["text"]()
    days(log)
    days(renamed(log, 2))
    moved = shutil.move(tmp_path / "results", tmp_path / "moved")
    assert aggregate(log, history=moved / "day1").manifest["history"]["answers_met_before"] == len(log)
    shutil.rmtree(moved / "day0")
    assert "1 of them are gone" in repr(aggregate(log, history=moved / "day1"))


@pytest.mark.parametrize("kind", KINDS)
def test_spark_rejoins_as_pandas_does(days, on_spark, tmp_path, kind):
    log, settings = KINDS[kind]()
    days(log.iloc[:400], **settings)
    settings |= {"history": tmp_path / "results" / "day0", "n_iter": 2}
    ours, theirs = on_spark(log.iloc[300:], **settings), aggregate(log.iloc[300:], **settings)
    assert ours.manifest["history"] == theirs.manifest["history"]
    assert_same_result(ours, theirs, ["rejected"])
    assert_same_table(ours.tasks.select("task", "confidence"), theirs.tasks[["task", "confidence"]])


def test_a_gold_task_that_is_given_every_day_does_not_gather_answers_for_ever(days):
    logs = (log_of(*(("g", f"{day} {i}", "known") for i in range(6))) for day in range(4))
    results = [days(log, gold=pd.Series({"g": "known"})) for log in logs]
    assert [len(each.answers) for each in results] == [6, 12, 6, 6]
    assert results[-1].workers["gold_seen"].tolist() == [1] * 24


@pytest.mark.parametrize("seed", range(5))
def test_reused_ids_are_noticed_in_a_small_batch_of_labels(days, seed):
    random = np.random.default_rng(seed)
    for workers in ("abcde", "xyz"):
        true = random.integers(2, size=40)
        rows = [
            (task, w, label ^ (random.random() < 0.05)) for task, label in enumerate(true) for w in workers
        ]
        result = days(log_of(*rows, columns=("task", "worker", "label")))
    assert not result.answers["is_earlier"].any()


def test_lone_answers_that_are_unrelated_to_their_tasks_are_asked_about(days):
    days(KINDS["text"]()[0])
    with pytest.raises(InputError, match="--rejoin never"):
        days(KINDS["text"](1)[0].drop_duplicates("task"))


def test_a_known_answer_stands_against_a_late_one(days):
    log = pd.DataFrame({"task": "t", "worker": list("abc"), "kind": "x", "sum": 1})
    settings = {"fields": "kind:label,sum:number"}
    days(log, gold=pd.DataFrame({"task": ["t"], "kind": ["y"]}), **settings)
    for workers in ("defgh", "ijklm"):
        late = days(pd.DataFrame({"task": "t", "worker": list(workers), "kind": "x", "sum": 2}), **settings)
        assert late.tasks[["kind", "sum", "is_gold"]].to_numpy().tolist() == [["y", 2, True]]
