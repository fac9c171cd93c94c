"""The tables `classes` and `confusion` of a run."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate, evaluate, open_result
from hrrasa_spark.cli.main import main
from scripts.grid.classes import GRID, RareClass
from tests.logs import PROJECT, assert_same_table, generated, local

FIGURES = ["precision", "precision_low", "precision_high", "recall", "recall_low", "recall_high"]
COLUMNS = ["field", "label", "tasks", *FIGURES]
THREE = RareClass(tasks=600, classes=3, accuracy=0.75)


def labelled(log, **settings):
    return aggregate(log, fields="label:label", **settings)


def tagged(seed=0, tasks=1_500):
    """Return a log of sets and its truth. Workers tick `faint` on only half of the tasks that have it."""
    random = np.random.default_rng(seed)
    options = np.array(["plain", "other", "faint"])
    applies = random.random((tasks, 3)) < [0.5, 0.3, 0.15]
    rows = []
    for task in range(tasks):
        for worker in random.choice(15, 3, replace=False):
            ticked = random.random(3) < np.where(applies[task], [0.93, 0.93, 0.55], 0.04)
            rows.append((task, worker, ";".join(options[ticked])))
    truth = pd.DataFrame({"task": range(tasks), "tags": [list(options[each]) for each in applies]})
    return pd.DataFrame(rows, columns=["task", "worker", "tags"]), truth


def holds(result, truth, figure):
    stated, real = (each.classes.set_index("label") for each in (result, evaluate(result, truth)))
    return real[figure].between(stated[f"{figure}_low"], stated[f"{figure}_high"])


@pytest.mark.parametrize("gold_tasks", [0, 100])
def test_the_figures_add_up_to_the_batchs_error_and_to_the_confusion_matrix(gold_tasks):
    log, truth = THREE.log_and_truth(0)
    result = labelled(log, gold=truth.head(gold_tasks) if gold_tasks else None)
    classes, tasks = result.classes.set_index("label"), result.tasks
    assert list(result.classes) == COLUMNS
    assert classes["tasks"].to_dict() == tasks["label"].value_counts().to_dict()

    delivered = tasks["label"][~tasks["is_gold"]].value_counts()
    wrong = (delivered * (1 - classes["precision"])).sum()
    assert wrong / delivered.sum() == pytest.approx(result.manifest["estimated_error"]["label"]["value"])
    matrix = result.confusion.pivot_table("tasks", "true_label", "label", fill_value=0).to_numpy()
    assert np.diag(matrix) / matrix.sum(axis=0) == pytest.approx(classes["precision"].to_numpy(), abs=1e-4)
    assert np.diag(matrix) / matrix.sum(axis=1) == pytest.approx(classes["recall"].to_numpy(), abs=1e-4)


def test_the_confusion_table_starts_with_the_commonest_error():
    log, truth = RareClass(classes=4, hidden=0.3).log_and_truth(0)
    assert labelled(log, gold=truth.head(400)).confusion[["true_label", "label"]].iloc[0].tolist() == [3, 0]


def test_gold_shows_a_rare_class_that_workers_miss_together():
    log, truth = RareClass(tasks=6_000, rare=0.08, accuracy=0.97, hidden=0.4).log_and_truth(0)
    result = labelled(log, gold=truth.head(1_000))
    rare = result.classes.iloc[1]
    assert rare["recall_high"] < 0.75 and rare["recall_high"] - rare["recall_low"] < 0.25
    assert holds(result, truth, "recall").all()
    assert "The weakest recall is" in repr(result) and "for '1'." in repr(result)


def test_gold_that_favours_one_result_does_not_bias_recall():
    """Half of this gold was delivered as the rare class, so a plain mean over it would show few misses."""
    log, truth = RareClass(tasks=6_000, rare=0.15, accuracy=0.97, hidden=0.4).log_and_truth(0)
    picked = labelled(log).tasks.sort_values("task").groupby("label").head(300)["task"]
    result = labelled(log, gold=truth[truth["task"].isin(picked)])
    assert holds(result, truth, "recall").all()


@pytest.mark.parametrize("misled", ["rare", "common"])
def test_gold_with_as_many_rare_cases_as_common_ones_gives_intervals_that_hold(misled):
    """Workers who share their errors miss 40% of the rare class, or take 10% of the common one for it."""
    cell = RareClass(tasks=6_000, rare=0.15, accuracy=0.95, hidden=0.4)
    log, truth = (cell if misled == "rare" else replace(cell, rare=0.85, hidden=0.1)).log_and_truth(0)
    result = labelled(log, gold=truth.groupby("label").head(100))
    assert holds(result, truth, "recall").all() and holds(result, truth, "precision").all()
    real = evaluate(result, truth).classes["recall"].to_numpy()
    assert result.classes["recall"].to_numpy() == pytest.approx(real, abs=0.1)


@pytest.mark.parametrize(("gold_tasks", "rare_cases"), [(100, 0), (200, 0), (400, 2)])
def test_gold_that_avoids_a_rare_class_does_not_vouch_for_its_recall(gold_tasks, rare_cases):
    log, truth = RareClass(tasks=6_000, rare=0.08, accuracy=0.99, hidden=0.5).log_and_truth(0)
    gold = pd.concat([truth.query("label == 0").head(gold_tasks), truth.query("label == 1").head(rare_cases)])
    result = labelled(log, gold=gold)
    assert holds(result, truth, "recall").all() and result.classes["recall_low"][1] < 0.35
    assert rare_cases or holds(result, truth, "precision").all()


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        ("5% class, two workers 85% right", "recall"),
        ("5% option of a set, each worker misses 40%", "precision"),
    ],
)
def test_with_no_gold_the_intervals_allow_for_a_class_whose_share_the_model_mistakes(name, figure):
    cell, held = GRID[name], []
    for seed in range(100, 130):
        log, truth = cell.log_and_truth(seed)
        held.append(holds(aggregate(log, fields={"label": cell.kind}), truth, figure).iloc[-1])
    assert sum(held) >= 26


def test_easy_gold_says_nothing_about_the_doubtful_tasks():
    log, truth = replace(THREE, tasks=3_000).log_and_truth(0)
    easiest = labelled(log).tasks.nsmallest(600, "expected_error")["task"]
    assert holds(labelled(log, gold=truth[truth["task"].isin(easiest)]), truth, "recall").all()


@pytest.mark.parametrize("gold_tasks", [0, 400])
def test_each_option_of_a_set_has_its_figures(gold_tasks):
    log, truth = tagged()
    result = aggregate(log, fields="tags:set", gold=truth.head(gold_tasks) if gold_tasks else None)
    classes = result.classes.set_index("label")
    assert classes["tasks"].to_dict() == result.tasks["tags"].explode().value_counts().to_dict()
    assert classes["recall"]["faint"] < classes["recall_low"]["plain"]
    assert holds(result, truth, "recall").all() and holds(result, truth, "precision").all()
    commonest = result.confusion.iloc[0]
    assert commonest["true_label"] == "faint" and pd.isna(commonest["label"])


def test_with_no_gold_an_option_that_the_model_takes_for_rarer_than_it_is_has_room_for_its_misses():
    log, truth = RareClass(classes=4, rare=0.05, sensitivity=0.6).log_and_truth(0)
    assert holds(aggregate(log, fields="label:set"), truth, "recall")["3"]


def test_a_flawless_batch_has_narrow_intervals():
    log, _ = RareClass(tasks=1_000, classes=3, per_task=25).log_and_truth(0)
    assert (labelled(log).classes[FIGURES] > 0.97).all(axis=None)


def test_a_class_that_is_never_delivered_has_no_precision_and_no_recall():
    log, _ = RareClass(tasks=300, per_task=5).log_and_truth(0)
    log.loc[0, "label"] = 7
    stray = labelled(log).classes.set_index("label").loc[7]
    assert stray[["tasks", *FIGURES[3:]]].tolist() == [0, 0, 0, 0]
    assert stray[FIGURES[:3]].isna().all()
    assert "for '7'" not in repr(labelled(log))


def test_a_class_whose_tasks_all_became_gold_is_unknown():
    log, truth = RareClass(tasks=300, rare=0.05, accuracy=0.98, per_task=5).log_and_truth(0)
    rare = labelled(log, gold=truth[truth["label"] == 1]).classes.iloc[1]
    assert rare["tasks"] == truth["label"].sum() and rare[FIGURES].isna().all()


@pytest.mark.parametrize("shape", [{"per_task": 1}, {"accuracy": 1.0, "rare": 1e-9}])
def test_where_the_batchs_error_is_unknown_so_are_the_figures(shape):
    log, _ = RareClass(tasks=300, **shape).log_and_truth(0)
    result = labelled(log, min_recall={0: 0.1})
    assert result.classes["tasks"].sum() == 300 and result.classes[FIGURES].isna().all(axis=None)
    assert result.confusion.empty and result.manifest["verdict"]["outcome"] == "unproven"
    assert "weakest" not in repr(result) and "unknown, as the error is" in result._repr_html_()


@pytest.mark.parametrize("hidden", [0.0, 0.4])
def test_a_rare_classs_recall_is_in_its_interval_with_audited_gold(hidden):
    held = []
    for seed in range(20):
        log, truth = RareClass(rare=0.05, accuracy=0.96, sensitivity=0.7, hidden=hidden).log_and_truth(seed)
        gold = truth[truth["task"].isin(labelled(log).audit(200)["task"])]
        held.append(holds(labelled(log, gold=gold), truth, "recall")[1])
    assert sum(held) >= 18


def test_gold_that_is_like_the_batch_falls_in_the_same_strata():
    """A held-out fit moves the expected errors of unanimous tasks, which must not move them out of a band."""
    for seed in range(4):
        log, truth = RareClass(rare=0.1, accuracy=0.97, sensitivity=0.9, hidden=0.5).log_and_truth(seed)
        rare = labelled(log, gold=truth.head(500)).classes.iloc[1]
        assert rare["recall_high"] - rare["recall_low"] < 0.3


def test_a_batch_of_nothing_but_gold_is_judged_unaided():
    log, truth = THREE.log_and_truth(0)
    result = labelled(log, gold=truth)
    real = evaluate(result, truth).classes
    assert result.classes["recall"].to_numpy() == pytest.approx(real["recall"].to_numpy(), abs=0.02)


def test_a_task_with_no_result_is_a_miss():
    log, _ = RareClass(tasks=400, accuracy=0.97, per_task=5).log_and_truth(0)
    log["label"] = log["label"].astype(str).where(log["task"] >= 100, "")
    classes = labelled(log).classes
    assert classes["recall"].to_numpy() == pytest.approx(0.75, abs=0.02)
    assert (classes["precision"] > 0.98).all()


def test_with_thousands_of_classes_the_matrix_is_sparse_and_the_manifest_small():
    log, truth = RareClass(tasks=9_000, classes=3_000, accuracy=0.8).log_and_truth(0)
    result = labelled(log, gold=truth.head(200))
    assert len(result.classes) == log["label"].nunique()
    assert len(result.confusion) < 2 * 9_000
    assert len(str(result.manifest["highlights"]["classes"])) < 10_000
    both = result.classes.merge(evaluate(result, truth).classes, on="label", suffixes=("", "_real"))
    both = both.dropna(subset=["recall", "recall_real"])
    assert both["recall_real"].between(both["recall_low"], both["recall_high"]).mean() > 0.9


def test_labels_keep_their_type_unless_the_fields_types_differ():
    log, _ = RareClass(tasks=200).log_and_truth(0)
    log = log.assign(flag=log["label"] == 1, count=log["label"])
    assert aggregate(log, fields="flag:label,count:number").classes["label"].tolist() == [False, True]
    both = aggregate(log, fields="flag:label,label:label").classes
    assert list(zip(both["field"], both["label"], strict=True)) == [
        ("flag", "false"),
        ("flag", "true"),
        ("label", "0"),
        ("label", "1"),
    ]


def test_the_tables_are_written_opened_and_exported(tmp_path, capsys):
    result = labelled(THREE.log_and_truth(0)[0])
    for _ in range(2):
        result.write(tmp_path / "out", overwrite=True)
    opened = open_result(tmp_path / "out")
    assert list(opened.manifest["tables"]) == ["tasks", "workers", "rejected", "answers"]
    pd.testing.assert_frame_equal(opened.classes, result.classes)
    pd.testing.assert_frame_equal(opened.confusion, result.confusion)
    main(["export", str(tmp_path / "out"), "--table", "classes", "--to", str(tmp_path / "c.csv")])
    assert "3 rows of classes" in capsys.readouterr().out
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "c.csv"), result.classes, check_dtype=False)


def test_a_result_with_no_classes_has_empty_tables(tmp_path):
    result = aggregate(generated(50)[0])
    result.write(tmp_path / "out")
    older = [open_result(path.parent) for path in (PROJECT / "tests/formats").glob("[12]*/**/manifest.json")]
    assert older and not (tmp_path / "out/classes").exists()
    for each in (result, open_result(tmp_path / "out"), *older):
        assert (list(each.classes), len(each.classes), len(each.confusion)) == (COLUMNS, 0, 0)
        each.export(tmp_path / "c.csv", "classes", overwrite=True)
        assert list(pd.read_csv(tmp_path / "c.csv")) == COLUMNS


def test_spark_gives_the_same_figures(spark, scratch, tmp_path):
    log, truth = tagged(tasks=300)
    log["label"] = log["tags"].str.len() % 3
    gold = truth.head(60).assign(label=lambda rows: rows["task"] % 3)
    settings = {"fields": "tags:set,label:label", "gold": gold, "probabilities": True}
    expected = aggregate(log, **settings)
    with aggregate(spark.createDataFrame(log).repartition(3), scratch=scratch, **settings) as result:
        result.write(tmp_path / "out")
        result.export(tmp_path / "tasks.csv")
        assert evaluate(result, gold) == evaluate(expected, gold)
        for each in (result, open_result(tmp_path / "out", spark)):
            assert_same_table(local(each.classes).assign(task=0), expected.classes.assign(task=0), rtol=1e-5)
    assert "label_probability_2" in pd.read_csv(tmp_path / "tasks.csv")
