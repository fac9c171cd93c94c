"""Who is accused of copying and who is not, as docs/defences.md states it, on cells of the scenario grid."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.engines import engine
from hrrasa_spark.pipeline.fitting import rings
from scripts.bench.data import CROWDSPEECH_SETS, crowdspeech, crowdwsa
from scripts.bench.quality import LABELS, RATINGS
from scripts.grid.ring_logs import HONEST, KINDS, PLANTED, Simulation
from scripts.grid.rings import RingCell, accused_workers, shuffled_within_tasks
from scripts.synthetic import EMOTIONS
from tests.logs import assert_same_result, column, log_of
from tests.pipeline.test_defence_rules import copied_rows, honest_rows

SOME_KINDS = ("binary", "set", "number", "stars", "text")


def planted_in(workers):
    return {worker for worker in workers if worker.startswith(PLANTED)}


@pytest.mark.parametrize("kind", SOME_KINDS)
def test_a_ring_is_found_and_is_gone_once_each_tasks_answers_are_shuffled(kind):
    cell = RingCell("ring that guesses", kind, tasks=300)
    log, _ = cell.log()
    assert accused_workers(cell.result(log)) == planted_in(log["worker"])
    assert not any(accused_workers(cell.result(shuffled_within_tasks(log, seed))) for seed in range(3))


def public_logs(data):
    for name in LABELS:
        yield pd.read_csv(data / "labels" / f"{name}.csv"), {}
    for name in ("chinese", "english", "itmanage"):
        wide = pd.read_csv(data / "quizzes" / f"{name}.csv")
        yield wide.melt("task", var_name="worker", value_name="label").dropna(), {}
    for name in RATINGS:
        log = pd.read_csv(data / "ratings" / f"{name}.csv")
        yield log[log["draw"] == log["draw"].min()].drop(columns="draw"), {"ratings": "value"}
    yield pd.read_csv(data / "affect" / "ratings.csv"), {"ratings": EMOTIONS}
    for name in CROWDSPEECH_SETS:
        yield crowdspeech(data / "crowdspeech", name)[0], {}
    for name in ("J1", "T1", "T2"):
        yield crowdwsa(data / "crowdwsa", name)[0].drop_duplicates(["task", "worker"]), {}


def test_no_public_log_has_a_ring_once_each_tasks_answers_are_shuffled(data):
    for log, settings in public_logs(data):
        assert not accused_workers(aggregate(shuffled_within_tasks(log), n_iter=2, **settings))


@pytest.mark.parametrize("kind", SOME_KINDS)
@pytest.mark.parametrize("crowd", HONEST)
def test_no_honest_worker_is_accused(crowd, kind):
    assert RingCell(crowd, kind, overlap=7, tasks=500).outcome().honest_accused == 0


@pytest.mark.parametrize("kind", ["binary", "stars"])
def test_raters_who_use_one_end_of_the_scale_are_no_ring(kind):
    assert RingCell("one end of the scale", kind, overlap=9, tasks=2000).outcome().honest_accused == 0


def test_workers_who_always_give_the_same_class_are_no_ring():
    log, truth = RingCell("alike workers", "binary").log()
    idle = [truth.assign(worker=name, value=0) for name in "xy"]
    assert not accused_workers(aggregate(pd.concat([log, *idle]), fields="value:label"))


@pytest.mark.parametrize(("kind", "overlap"), [("binary", 3), ("binary", 7), ("rating", 5), ("text", 5)])
def test_a_careful_minority_keeps_its_weight(kind, overlap):
    outcome = RingCell("careful minority", kind, overlap, tasks=1500).outcome()
    assert (outcome.honest_accused, outcome.error < 1.05 * outcome.baseline_error) == (0, True)


def test_a_careful_minority_that_is_seldom_outvoted_is_found_by_its_pairs():
    outcome = RingCell("very careful minority", "number", tasks=1000).outcome()
    assert outcome.error < 1.05 * outcome.baseline_error


@pytest.mark.parametrize("kind", ["number", "text"])
@pytest.mark.parametrize("crowd", ["rotating ring beside a good team", "ring beside a perfect team"])
def test_a_team_that_outnumbers_a_ring_is_neither_accused_nor_overruled(crowd, kind):
    outcome = RingCell(crowd, kind, overlap=7, tasks=400).outcome()
    assert (outcome.honest_accused, outcome.error < outcome.baseline_error + 2) == (0, True)


@pytest.mark.parametrize(("perfect", "accused"), [(2, set()), (3, set()), (4, {"x", "y"})])
def test_where_neither_side_ever_differs_only_one_that_is_outnumbered_two_to_one_is_a_ring(perfect, accused):
    rows = [(task, f"perfect {i}", task) for task in range(100) for i in range(perfect)]
    rows += [(task, copier, task + 1000 * (task % 2)) for task in range(100) for copier in "xy"]
    assert accused_workers(aggregate(log_of(*rows), fields="output:number")) == accused


@pytest.mark.parametrize("kind", ["classes", "number", "date", "rating", "text"])
@pytest.mark.parametrize("crowd", ["one copies the first answer", "two copy the first answer"])
def test_a_copier_is_found_and_gains_no_skill(crowd, kind):
    cell = RingCell(crowd, kind, overlap=6)
    log, _ = cell.log()
    result, copiers = cell.result(log), planted_in(log["worker"])
    skill = result.workers.set_index("worker")["skill"]
    assert accused_workers(result) == copiers
    assert skill[list(copiers)].max() < skill.drop(list(copiers)).quantile(0.8)


@pytest.mark.parametrize(("overlap", "tasks"), [(5, 1000), (7, 20_000)])
def test_an_expert_who_seldom_stands_alone_is_no_copier(overlap, tasks):
    assert (
        RingCell("perfect beside noisy, hard tasks", "binary", overlap, tasks).outcome().honest_accused == 0
    )


def test_experts_who_are_always_beside_another_expert_are_no_copiers():
    simulation = Simulation(KINDS["rating"], tasks=2000, overlap=5, random=np.random.default_rng(0))
    simulation.add_crowd("expert", np.zeros(60), seats=2)
    simulation.add_crowd("worker", np.full(20, 0.2), seats=3)
    assert not accused_workers(aggregate(simulation.log()[0], ratings="value"))


def test_workers_who_are_strict_alike_are_not_given_the_weight_of_a_careful_minority():
    outcome = RingCell("strict alike", "number", tasks=1000).outcome()
    assert outcome.error < outcome.baseline_error / 2


def test_copiers_leave_the_ratings_as_good_as_they_were():
    cell = RingCell("two copy the first answer", "rating", overlap=6)
    log, truth = cell.log()

    def error(answers):
        return (cell.result(answers).tasks.set_index("task")["value"] - truth["value"]).std()

    assert error(log) < 1.05 * error(log[~log["worker"].str.startswith(PLANTED)])


@pytest.mark.parametrize("crowd", ["two copy the first answer", "careful minority"])
def test_neither_the_order_of_the_rows_nor_their_batches_matter(crowd, monkeypatch):
    cell = RingCell(crowd, "classes", overlap=6)
    log, _ = cell.log()
    expected = cell.result(log)
    monkeypatch.setattr(engine, "BATCH_ROWS", 100)
    assert_same_result(cell.result(log.sample(frac=1, random_state=0)), expected)


def test_a_log_without_suspects_takes_one_pass(monkeypatch):
    passes = []
    for name in ("nominate", "pair_evidence"):
        gather = getattr(rings, name)
        monkeypatch.setattr(rings, name, lambda *a, f=gather, **k: passes.append(f.__name__) or f(*a, **k))
    cell = RingCell("unlike workers, hard tasks", "number", tasks=200)
    cell.result(cell.log()[0])
    assert passes == ["nominate"]


def test_shared_errors_do_not_add_up_over_the_days(tmp_path):
    log = log_of(*honest_rows(60), *copied_rows(2, 6))
    assert len(accused_workers(aggregate(log))) == 2
    history = None
    for day in range(3):
        result = aggregate(log[log["task"] % 3 == day], history=history)
        assert not accused_workers(result)
        history = tmp_path / str(day)
        result.write(history)


def test_yesterdays_ring_is_not_one_today_without_new_evidence(tmp_path):
    yesterday = aggregate(log_of(*honest_rows(40), *copied_rows(2, 40)))
    yesterday.write(tmp_path / "yesterday")
    log = log_of(*honest_rows(40), *copied_rows(2, 2))
    today = aggregate(log.assign(task=log["task"] + 100), history=tmp_path / "yesterday")
    assert [column(each.workers, "ring", "worker")["copier 0"] for each in (yesterday, today)] == [1, None]
