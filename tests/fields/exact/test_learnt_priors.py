"""What the models of labels, sets, numbers and dates learn from a log, as docs/labels.md states it."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.fields.exact.abilities import posterior_accuracies
from hrrasa_spark.fields.exact.dirichlet import shrunk, shrunk_rates_with_outliers
from scripts.forms import labels
from scripts.grid.labels import Labels
from scripts.grid.sets import Sets
from scripts.grid.values import Numbers
from tests.logs import column

NO_LOSS = [
    Labels(per_worker=3),
    Labels(per_worker=20),
    Labels(knowledge=0.4, per_worker=180, gold=0.15),
    Labels(classes=5, commonest=0.88, guesses="shares"),
    Labels(per_task=7, commonest=0.88, guesses="lures"),
    Labels(tasks=60, per_task=25, per_worker=40, classes=5, knowledge=0.3),
    Labels(classes=40, per_worker=3),
    Numbers(per_worker=3, slips="few"),
    Numbers(per_worker=3, per_task=7, slips="near"),
    Numbers(per_worker=180, skips=0.9, empty=0.7),
    Numbers(per_task=5, per_worker=180, slips="one"),
    Numbers(per_worker=180, empty=0.7),
    Sets(per_worker=3),
    Sets(options=5, slips="whole"),
]
# Each of these needs one part of a model, and gains at least this many points by it.
GAINS = [
    (Labels(per_worker=180, routing="queues"), 8),
    (Labels(crowd="experts", per_task=2, commonest=0.88, routing="queues"), 10),
    (Labels(crowd="spammers", per_worker=180, per_task=7, classes=5), 4),
    (Labels(classes=5, commonest=0.88), 5),
    (Labels(tasks=60, crowd="spammers", per_task=25, per_worker=40, classes=5, guesses="lures"), 9),
    (Numbers(crowd="varied", per_worker=180), 3),
    (Numbers(per_task=7, skips=0.9), 10),
    (Sets(options=5, slips="misses"), 10),
]


@pytest.mark.parametrize("cell", NO_LOSS, ids=lambda cell: cell.name)
def test_where_there_is_nothing_to_learn_the_job_does_not_lose_to_a_vote(cell):
    vote, job = cell.mean_errors(seeds=10)
    assert job <= cell.allowed_error(vote)


@pytest.mark.parametrize(("cell", "gain"), GAINS, ids=[cell.name for cell, _ in GAINS])
def test_where_there_is_something_to_learn_the_job_beats_a_vote(cell, gain):
    vote, job = cell.mean_errors(seeds=3)
    assert job < vote - gain


@pytest.mark.parametrize("strength", [4, 40])
def test_the_strength_of_a_prior_is_recovered(strength):
    random, means = np.random.default_rng(0), np.array([0.5, 0.3, 0.2])
    counts = np.array([random.multinomial(60, shares) for shares in random.dirichlet(strength * means, 5000)])
    assert shrunk(counts, means).strength == pytest.approx(strength, rel=0.4)


def test_one_odd_worker_in_a_uniform_crowd_keeps_their_own_rates():
    trials = np.full((1000, 2), 40.0)
    successes = np.random.default_rng(0).binomial(40, 0.8, trials.shape).astype(float)
    successes[0] = 40, 0
    rates = shrunk_rates_with_outliers(successes, trials, np.full(trials.shape, 0.8)).shares
    assert rates[0] == pytest.approx([41 / 42, 1 / 42])
    assert rates[1:].std() < 0.02


def test_one_record_means_more_in_a_crowd_that_has_spammers_than_in_one_that_is_alike():
    random, answers = np.random.default_rng(0), np.full(600, 20.0)

    def accuracy_of_half_right(true_accuracies):
        correct = np.append(10.0, random.binomial(20, true_accuracies))
        return posterior_accuracies(correct, answers, correct.mean() / 20).mean[0]

    assert accuracy_of_half_right(np.full(599, 0.75)) > 0.69
    assert accuracy_of_half_right(random.choice([0.5, 0.875, 0.875], 599)) < 0.53


def test_a_busy_workers_accuracy_is_not_rounded_to_the_grid():
    true = np.array([0.6, 0.72, 0.79, 0.9])
    assert posterior_accuracies(1e5 * true, np.full(4, 1e5), 0.75).mean == pytest.approx(true, abs=0.001)


def test_it_takes_more_than_one_wrong_answer_to_be_thought_worse_than_a_guesser():
    def accuracy_if_always_wrong(answers):
        return posterior_accuracies(
            np.array([0.0, 6, 6]), np.array([answers, 10.0, 10]), 0.55, chance=0.5
        ).mean[0]

    assert accuracy_if_always_wrong(1) > 0.5 > 0.1 > accuracy_if_always_wrong(40)


def test_workers_who_miss_one_gold_task_are_not_read_in_reverse():
    log = pd.DataFrame({"task": [1, 1, 1, 2, 2, 2], "worker": list("abcabc"), "label": list("xyyxyy")})
    assert column(aggregate(log, gold=pd.Series({1: "z"})).tasks, "label") == {1: "z", 2: "y"}


@pytest.mark.parametrize("kind", ["label", "number", "set"])
def test_a_little_gold_overturns_two_workers_who_agree_on_wrong_answers(kind):
    true, wrong = np.random.default_rng(0).integers(1, 6, (2, 600))
    log = pd.DataFrame({"a": true, "b": wrong, "c": wrong}).rename_axis("task").reset_index()
    log = log.melt("task", var_name="worker", value_name="answer")
    gold = pd.DataFrame({"task": range(30), "answer": true[:30]})
    tasks = aggregate(log, fields={"answer": kind}, gold=gold).tasks.sort_values("task")
    assert (tasks["answer"].explode().astype(int).to_numpy() == true).mean() > 0.95


def test_a_worker_who_always_gives_the_common_class_has_a_low_skill():
    scenario = Labels(commonest=0.88, knowledge=0.7, per_task=4, per_worker=200)
    worker, given, truth, _ = scenario.log(seed=0)
    log, _ = scenario.tables(worker, np.where(worker == 0, 0, given), truth)
    assert column(aggregate(log, fields="answer:label").workers, "answer_skill", "worker")[0] < 0.5


def form_with(kind, others, *given):
    """Return the result of one task with these answers, in a log whose other tasks all agree on `others`."""
    rows = [(task, worker, value) for task, value in enumerate(others) for worker in "abc"]
    rows += [(-1, worker, value) for worker, value in zip("abc", given, strict=True)]
    log = pd.DataFrame(rows, columns=["task", "worker", "answer"]).assign(boxes="one")
    if kind == "date":
        log["answer"] = log["answer"].map(lambda day: f"2024-06-{day:02.0f}", na_action="ignore")
    return column(aggregate(log, fields={"answer": kind, "boxes": "set"}).tasks, "answer")[-1]


@pytest.mark.parametrize("kind", ["label", "number", "date"])
@pytest.mark.parametrize("tasks", [0, 60])
def test_a_skipped_field_is_no_vote_for_empty_where_the_field_is_never_empty(kind, tasks):
    assert form_with(kind, [1 + task % 5 for task in range(tasks)], None, 1, 2) is not None


@pytest.mark.parametrize("kind", ["label", "number", "date"])
def test_empty_cells_win_where_the_field_is_often_empty(kind):
    assert form_with(kind, [task % 3 or None for task in range(60)], None, None, 2) is None


@pytest.mark.parametrize("kind", ["label", "number"])
def test_two_skips_do_not_beat_a_value_however_often_workers_skip(kind):
    log, _ = labels(800, classes=40, overlap=3)
    log = log.assign(label=log["label"].mask(np.random.default_rng(0).random(len(log)) < 0.4), boxes="one")
    results = aggregate(log, fields={"label": kind, "boxes": "set"}).tasks.set_index("task")["label"]
    assert results[log.dropna()["task"].unique()].notna().all()


def test_stray_values_do_not_win_in_a_field_that_is_nearly_always_empty():
    log, _ = labels(2000, classes=40, overlap=3)
    log = log.assign(label=log["label"].mask(np.random.default_rng(0).random(len(log)) < 0.95), boxes="one")
    assert aggregate(log, fields={"label": "number", "boxes": "set"}).tasks["label"].notna().mean() < 0.05


def test_a_set_that_nobody_confirms_is_not_certain():
    log = pd.DataFrame({"task": [1, 2], "worker": "a", "boxes": ["x;y", "x"]})
    assert aggregate(log, fields="boxes:set").tasks["confidence"].max() < 0.8


def test_the_rounds_settle_on_tiny_logs():
    assert all(aggregate(labels(10, 2, 10, 3, seed)[0]).converged for seed in range(30))
