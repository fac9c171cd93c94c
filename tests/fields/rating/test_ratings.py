import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

from hrrasa_spark import aggregate, evaluate, insert_checkpoints
from hrrasa_spark.core.errors import InputError
from scripts.synthetic import EMOTIONS
from tests.logs import CASES, LYRICS, chosen, column, generated_ratings, log_of, reasons

DIMENSIONS = list(EMOTIONS)


def rated(*rows):
    return log_of(*rows, columns=("task", "worker", "joy", "fear"))


def slow_r(log, worker):
    pairs = []
    for _, row in log[log["worker"] == worker].iterrows():
        others = log[(log["task"] == row["task"]) & (log["worker"] != worker)]
        if len(others) >= 2:
            pairs += [(row[name], others[name].mean()) for name in DIMENSIONS]
    return pearsonr(*np.array([pair for pair in pairs if not np.isnan(pair).any()], float).T)[0]


def test_r_on_the_lyrics_equals_scipys():
    log = pd.read_csv(CASES / "lyrics.csv").query("task != 'check' and worker != 'careless'")
    found = column(
        aggregate(CASES / "lyrics.csv", min_correlation=0.4, **LYRICS).workers.dropna(subset="correlation"),
        "correlation",
        "worker",
    )
    assert len(found) == 6
    assert found == pytest.approx({worker: slow_r(log, worker) for worker in found}, abs=1e-9)


def test_r_with_missing_values_equals_scipys():
    log, _ = generated_ratings(300)
    log[DIMENSIONS] = log[DIMENSIONS].mask(np.random.default_rng(0).random((len(log), 6)) < 0.2)
    found = column(
        aggregate(log, ratings=EMOTIONS, min_correlation=0.4).workers.dropna(subset="correlation"),
        "correlation",
        "worker",
    )
    assert len(found) > 10
    assert found == pytest.approx({worker: slow_r(log, worker) for worker in found}, abs=1e-9)


@pytest.mark.parametrize("unit", [10, 0.001])
def test_the_unit_does_not_matter(unit):
    log, _ = generated_ratings()
    one, other = (aggregate(log.assign(**log[DIMENSIONS] * factor), ratings=EMOTIONS) for factor in (1, unit))
    assert one.workers["removed"].any()
    assert column(other.workers, "reason", "worker") == column(one.workers, "reason", "worker")
    assert other.tasks[DIMENSIONS].to_numpy() == pytest.approx(
        one.tasks[DIMENSIONS].to_numpy() * unit, rel=1e-9
    )
    assert other.tasks["confidence"].tolist() == pytest.approx(one.tasks["confidence"].tolist())


@pytest.mark.parametrize("bias", [0, 1])
def test_the_result_beats_a_plain_mean_whether_or_not_raters_are_biased(bias):
    log, truth = generated_ratings(4000, bias=bias, spammers=0)
    true = truth.set_index("task")
    ours = aggregate(log, ratings=EMOTIONS).tasks.set_index("task")[DIMENSIONS]
    plain = log.groupby("task")[DIMENSIONS].mean()
    assert ((ours - true) ** 2).mean().mean() < 0.9 * ((plain - true) ** 2).mean().mean()


def test_a_missing_value_is_not_zero_and_a_bad_one_rejects_its_row():
    log = rated(
        ("t", "a", "8", ""),
        ("t", "b", "8", "4"),
        ("t", "c", "lots", "1"),
        ("t", "d", "11", "1"),
        ("t", "e", "", "NA"),
        ("u", "a", "0", ""),
    )
    result = aggregate(log, ratings="joy,fear", scale=(0, 10))
    assert (column(result.tasks, "joy"), column(result.tasks, "fear")) == (
        {"t": 8, "u": 0},
        {"t": 4, "u": None},
    )
    assert column(result.rejected, "reason", "worker") == {
        "c": "not_a_number",
        "d": "out_of_scale",
        "e": "blank",
    }
    assert column(result.rejected, "joy", "worker")["c"] == "lots"


def test_the_mean_and_spread_are_weighted_by_skill():
    log, _ = generated_ratings(300)
    result = aggregate(log, ratings=EMOTIONS, method="rasa", tol=1e-24, n_iter=500)
    task = result.tasks.iloc[0]
    answers = result.answers[result.answers["task"] == task["task"]]
    mean = np.average(answers["joy"], weights=answers["weight"])
    assert task["joy"] == pytest.approx(mean)
    assert task["joy_spread"] == pytest.approx(
        np.average((answers["joy"] - mean) ** 2, weights=answers["weight"]) ** 0.5
    )


@pytest.mark.parametrize(("tasks", "others", "judged"), [(10, 2, True), (9, 2, False), (10, 1, False)])
def test_a_worker_is_judged_only_on_enough_overlap(tasks, others, judged):
    rows = [(i, f"good{k}", i, 2 * i) for i in range(tasks) for k in range(others)]
    result = aggregate(rated(*rows, *((i, "flat", 5, 5) for i in range(tasks))), ratings="joy,fear")
    assert column(result.workers, "judged", "worker")["flat"] == judged
    assert column(result.workers, "removed", "worker")["flat"] == judged


def test_a_threshold_that_would_take_half_the_log_fails_and_the_default_never_does():
    log, _ = generated_ratings(spammers=1)
    with pytest.raises(InputError, match="--min-correlation"):
        aggregate(log, ratings=EMOTIONS, min_correlation=0.4)
    assert not aggregate(log, ratings=EMOTIONS).workers["removed"].any()
    assert not aggregate(log, ratings=EMOTIONS, min_correlation="off").workers["removed"].any()


def test_a_task_that_loses_its_raters_keeps_its_row(tmp_path):
    (tmp_path / "banned.csv").write_text("worker,why\nc,spam\n")
    log = rated(("t", "a", 1, 2), ("u", "b", 3, 4), ("u", "c", 3, 4))
    result = aggregate(log, ratings="joy,fear", banned=["b"], banned_file=tmp_path / "banned.csv")
    assert (column(result.tasks, "joy"), column(result.tasks, "n_answers")) == (
        {"t": 1, "u": None},
        {"t": 1, "u": 0},
    )
    assert "Tasks     2 (1 with no answer, 1 with one answer)" in repr(result)
    assert column(result.workers, "reason", "worker") == {"a": None, "b": "banned", "c": "banned"}


@pytest.mark.parametrize(
    ("options", "removed"),
    [
        ({}, {"near", "blank", "once"}),
        ({"checkpoint_tolerance": 1}, {"blank", "once"}),
        ({"checkpoint_failures": 0.5}, {"near", "blank"}),
    ],
)
def test_checkpoint_options(options, removed):
    given = {
        "exact": [(7, 7), (7, 7)],
        "near": [(7, 8), (6, 7)],
        "blank": [(7, None), (None, None)],
        "once": [(7, 7), (0, 0)],
    }
    rows = [(f"c{i}", worker, *values) for worker, both in given.items() for i, values in enumerate(both)]
    checkpoints = pd.DataFrame({"task": ["c0", "c1"], "joy": 7, "fear": 7})
    result = aggregate(
        rated(*rows, *(("t", worker, 1, 2) for worker in given)),
        ratings="joy,fear",
        checkpoints=checkpoints,
        **options,
    )
    assert set(result.workers.query("removed")["worker"]) == removed
    assert set(result.workers["checkpoints_seen"]) == {2}
    assert reasons(result) == {"checkpoint": 8, "failed_checkpoint": len(removed)}


@pytest.mark.parametrize(("tolerance", "winner"), [(0, "real"), (0.5, "spam")])
def test_checkpoints_work_on_text(tolerance, winner):
    said = {
        "a": "Type these five words now.",
        "b": "type these five words",
        "c": "type these five words",
        "d": " ",
    }
    rows = [("c", worker, text) for worker, text in said.items()] + [
        ("t", worker, "real" if worker == "a" else "spam") for worker in said
    ]
    checkpoints = pd.DataFrame({"task": ["c"], "output": ["type these five words now"]})
    result = aggregate(log_of(*rows), checkpoints=checkpoints, checkpoint_tolerance=tolerance)
    assert chosen(result) == {"t": winner}
    assert column(result.workers, "checkpoints_failed", "worker")["d"] == 1


def test_gold_ratings_are_returned_and_score_the_workers():
    log = rated(("g", "a", 4, 4), ("g", "b", 7, 1), ("t", "a", 1, 1), ("t", "b", 9, 9))
    result = aggregate(log, ratings="joy,fear", gold=pd.DataFrame({"task": ["g"], "joy": 4, "fear": 4}))
    assert column(result.tasks, "joy")["g"] == 4
    assert column(result.workers, "gold_rmse", "worker") == {"a": 0, "b": 3}


def test_a_rating_may_have_the_name_of_one_of_our_columns():
    log = log_of(("t", "a", 3), ("t", "b", 3), columns=("task", "worker", "confidence"))
    tasks = aggregate(log, ratings="confidence").tasks
    assert (tasks["confidence"].item(), tasks["confidence_"].item()) == (3, 0.8)


def test_evaluate_gives_r_and_rmse_for_each_dimension():
    log, truth = generated_ratings(400)
    result = aggregate(log, ratings=EMOTIONS)
    both = result.tasks.merge(truth, on="task").dropna(subset=["joy_x", "joy_y"])
    expected = {
        "r": pearsonr(both["joy_x"], both["joy_y"])[0],
        "rmse": ((both["joy_x"] - both["joy_y"]) ** 2).mean() ** 0.5,
    }
    assert evaluate(result, truth).scores["joy"] == pytest.approx(expected)


def hidden(items, **options):
    return insert_checkpoints(
        items, group_col="song", text_col="line", wording="Give 7", expected={"joy": 7}, **options
    )


def test_one_checkpoint_is_hidden_in_each_group_at_a_seeded_place():
    items = pd.DataFrame(
        [(f"{song}.{i}", song, "la", f"by {song}") for i in range(4) for song in range(40)],
        columns=["task", "song", "line", "artist"],
    )
    mixed, checkpoints = hidden(items)
    assert checkpoints.to_dict("list") == {"task": [f"check-{song}" for song in range(40)], "joy": [7] * 40}
    for song, rows in mixed.groupby("song"):
        assert [task for task in rows["task"] if task != f"check-{song}"] == [f"{song}.{i}" for i in range(4)]
        assert (set(rows["artist"]), list(rows["line"]).count("Give 7")) == ({f"by {song}"}, 1)
    assert set(np.flatnonzero(mixed["line"] == "Give 7") % 5) == {0, 1, 2, 3, 4}
    assert mixed.equals(hidden(items)[0])
    assert not mixed.equals(hidden(items, seed=1)[0])
    with pytest.raises(InputError, match="checkpoints already"):
        hidden(mixed)


@pytest.mark.parametrize(
    ("task", "expected", "message"),
    [
        ("absent", 7, "None of the checkpoints is a task"),
        ("c", 3, "would remove 4 of the 6 workers who met them"),
    ],
)
def test_checkpoints_that_are_more_likely_wrong_than_the_workers_stop_the_run(task, expected, message):
    rows = [(name, i, 7 if i < 4 else 3, 0) for name in ("c", "t") for i in range(6)]
    with pytest.raises(InputError, match=message):
        aggregate(rated(*rows), ratings="joy", checkpoints=pd.Series({task: expected}))
