"""Choosing the tasks that an expert should answer."""

import io

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import ResultError, SettingsError, aggregate, open_result
from hrrasa_spark.cli import main
from scripts.forms import FORM, forms
from scripts.grid.estimates import HardFifth, with_audited_gold, with_first_gold
from scripts.grid.labels import Labels
from tests.logs import PROJECT, assert_same_table, log_of


@pytest.fixture(scope="module")
def batch():
    log, truth, _ = Labels(tasks=20_000, per_worker=600, knowledge=0.8, commonest=0.99).trial(seed=0)
    return aggregate(log, fields="answer:label", gold=truth.head(50))


def drawn(result, size):
    return result.audit(size).merge(result.tasks, on="task")


def test_a_task_is_drawn_in_proportion_to_its_standard_deviation():
    log, _, settings = Labels(tasks=30_000, per_worker=900, knowledge=0.8).trial(seed=0)
    result = aggregate(log, **settings)
    error = result.tasks["expected_error"]
    deviation = np.sqrt(error * (1 - error) + error.mean() * (1 - error.mean()))
    is_split = error > error.mean()
    share = (drawn(result, 1500)["expected_error"] > error.mean()).mean()
    assert share == pytest.approx(deviation[is_split].sum() / deviation.sum(), abs=0.03)
    assert share > 1.3 * is_split.mean()


def test_a_rare_class_gets_about_a_quarter_of_an_even_share_of_any_number_of_draws(batch):
    assert batch.tasks["answer"].mean() < 0.012
    for size in (100, 400, 800):
        assert drawn(batch, size)["answer"].sum() == pytest.approx(size * 0.125 / (0.125 + 0.985), abs=4)


def test_a_smaller_audit_is_the_start_of_a_larger_one_and_has_no_gold(batch):
    larger = drawn(batch, 5000)
    assert batch.audit(30)["task"].tolist() == larger["task"].head(30).tolist()
    assert larger["task"].is_unique and not larger["is_gold"].any()


def test_an_audit_has_the_kept_columns_and_no_hint_of_the_result():
    log = log_of(("t", "a", "x"), ("t", "b", "x"), ("u", "a", "y"), ("empty", "a", ""))
    log = log.assign(url="to " + log["task"], page=1)
    audited = aggregate(log, task_col="task,page", keep_cols="url").audit(10)
    assert list(audited) == ["task", "task_", "page", "url"]
    assert sorted(audited["url"]) == ["to t", "to u"]


def test_a_batch_of_nothing_but_gold_has_nothing_to_audit():
    log = log_of(("t", "a", "x"), ("t", "b", "x"))
    assert aggregate(log, gold=log[["task", "output"]].head(1)).audit(5).empty


def test_an_audit_is_valid_and_narrow_where_easy_gold_is_not():
    trials = [HardFifth(tasks=1500, knowledge=0.9).trial(seed) for seed in range(0, 40, 2)]
    audited, easy = ([score(trial) for trial in trials] for score in (with_audited_gold, with_first_gold))
    assert all(np.mean([each.holds for each in scores]) >= 0.9 for scores in (audited, easy))
    assert abs(np.mean([each.estimate - each.real for each in audited])) < 0.015
    assert sum(each.width for each in audited) < 0.8 * sum(each.width for each in easy)


def test_the_commands_file_comes_back_as_gold(tmp_path, capsys):
    log, truth = forms(200, overlap=3)
    aggregate(log, fields=FORM).write(tmp_path / "day")
    main(["audit", str(tmp_path / "day"), "--size=25"])
    audited = pd.read_csv(io.StringIO(capsys.readouterr().out))
    result = aggregate(log, fields=FORM, gold=audited.merge(truth, on="task"))
    assert result.manifest["counts"]["gold_tasks"] == 25


def test_a_folder_of_format_2_can_be_audited_and_one_of_format_1_cannot():
    assert len(open_result(PROJECT / "tests/formats/2").audit(5)) == 1
    with pytest.raises(ResultError, match="format 1"):
        open_result(PROJECT / "tests/formats/1").audit(5)


def test_a_size_must_be_a_positive_count(batch):
    with pytest.raises(SettingsError, match="size"):
        batch.audit(0)


def test_spark_draws_the_same_tasks(on_spark):
    log, truth = forms(300, overlap=3)
    settings = {"fields": FORM, "gold": truth.head(40), "n_iter": 3, "keep_cols": "url"}
    log = log.assign(url=log["task"].astype(str) + ".png")
    ours, theirs = on_spark(log, **settings), aggregate(log, **settings)
    assert ours.audit(30).toPandas()["url"].tolist() == theirs.audit(30)["url"].tolist()
    assert_same_table(ours.answers, theirs.answers)
