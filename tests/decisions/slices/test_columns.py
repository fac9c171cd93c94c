import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import HrrasaError, aggregate, open_result
from hrrasa_spark.decisions import assessment
from hrrasa_spark.engines import engine
from scripts.grid.slices import KINDS, Slices
from tests.logs import CASES, PROJECT, assert_same_result, generated_ratings
from tests.logs import local as as_pandas

COLUMNS = ["column", "value", "field", "answers", "agreement", "error", "error_low", "error_high"]


@pytest.fixture
def log():
    log = Slices(tasks=120).simulated(0).log.rename(columns={"answer": "label", "slice": "language"})
    return log.assign(vendor=log["worker"] % 3)


def describes(result):
    return {each["column"]: each["describes"] for each in result.manifest["slices"]}


def answers(result):
    slices = result.slices
    return dict(zip(slices["value"].fillna("none"), slices["answers"], strict=True))


def form(seed=0):
    """Make a log with a field of every kind and gaps in each, a column of tasks and one of answers."""
    scenarios = {f"field{number}": Slices(kind, tasks=150) for number, kind in enumerate(KINDS)}
    log = Slices(tasks=150).simulated(seed).log.drop(columns="answer")
    gold = pd.DataFrame({"task": range(20)})
    for number, (name, scenario) in enumerate(scenarios.items()):
        own = scenario.simulated(seed + number)
        log[name], gold[name] = own.log["answer"].where(log.index % 23 != number), own.truth[:20]
    fields = {name: each.settings["fields"].partition(":")[2] for name, each in scenarios.items()}
    log["vendor"] = (log["worker"] % 3).where(log["worker"] > 2)
    return log, {"fields": fields, "by": "slice,vendor", "gold": gold}


def test_by_changes_nothing_else_and_without_it_the_table_is_empty(log, tmp_path):
    plain, sliced = aggregate(log), aggregate(log, by="language,vendor")
    assert_same_result(sliced, plain, ("tasks", "workers", "answers", "rejected"))
    assert describes(sliced) == {"language": "tasks", "vendor": "answers"}
    assert (
        list(sliced.slices) == COLUMNS
        and len(sliced.slices) == 7
        and sliced.manifest["tables"] == plain.manifest["tables"]
    )
    plain.write(tmp_path / "plain")
    assert not (tmp_path / "plain" / "slices").exists()
    older = [open_result(PROJECT / "tests" / "formats" / name) for name in ("1", "2", "2-form")]
    for result in (plain, open_result(tmp_path / "plain"), *older):
        assert list(result.slices) == COLUMNS and result.slices.empty and "Slices" not in repr(result)


def test_the_command_writes_the_slices_and_exports_them(log, tmp_path):
    def command(*words):
        run = subprocess.run([sys.executable, "-m", "hrrasa_spark", *words], capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return run.stdout

    log.to_csv(tmp_path / "log.csv", index=False)
    printed = command("aggregate", tmp_path / "log.csv", "--out", tmp_path / "out", "--by", "language,vendor")
    assert "language has 4 slices of tasks. '0' stands out" in printed
    command("export", tmp_path / "out", "--table", "slices", "--to", tmp_path / "slices.csv")
    wanted = aggregate(log, by=["language", "vendor"]).slices
    pd.testing.assert_frame_equal(open_result(tmp_path / "out").slices, wanted)
    assert pd.read_csv(tmp_path / "slices.csv")["error"].tolist() == pytest.approx(wanted["error"].tolist())
    aggregate(log).write(tmp_path / "out", overwrite=True)
    assert not list((tmp_path / "out").glob("slices/*"))


def test_one_answer_that_differs_from_its_task_makes_a_column_one_of_answers(log):
    log.loc[200, "language"] = 1
    result = aggregate(log, by="language")
    assert describes(result) == {"language": "answers"}
    assert answers(result) == {"0": 90, "1": 91, "2": 89, "3": 90}


def test_a_row_that_is_not_used_does_not_decide_what_a_column_describes(log):
    unused = pd.DataFrame({"task": [0, 500], "worker": 99, "label": None, "language": [7, 8]})
    result = aggregate(pd.concat([log, unused]), by="language")
    assert describes(result) == {"language": "tasks"}
    assert answers(result) == {"0": 90, "1": 90, "2": 90, "3": 90, "8": 0}
    assert result.slices["error"].iloc[-1] == 1


def test_nulls_and_blanks_are_one_slice_which_comes_last(log):
    log["language"] = log["language"].map({0: None, 1: "", 2: " ", 3: "en"})
    assert list(answers(aggregate(log, by="language")).items()) == [("en", 90), ("none", 270)]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([10.0, 9.0, 2.5, np.nan], ["2.5", "9", "10", "none"]),
        ([True, False, True, True], ["false", "true"]),
        ([datetime.date(2026, 3, day) for day in (10, 9, 9, 9)], ["2026-03-09", "2026-03-10"]),
        ([pd.Timestamp("2026-03-09 08:30")] * 4, ["2026-03-09 08:30:00"]),
    ],
)
def test_values_of_any_type_are_written_as_text(log, values, shown):
    log["language"] = [values[number] for number in log["language"]]
    assert list(answers(aggregate(log, by="language"))) == shown


def test_a_column_may_have_another_role_too(log):
    log["day"] = "2026-03-0" + (log["task"] % 2 + 1).astype(str)
    result = aggregate(log, by="language,worker,task,day,label", keep_cols="language", time_col="day")
    assert list(describes(result).values()) == ["tasks", "answers", "tasks", "tasks", "answers"]
    assert (result.slices.groupby("column")["answers"].sum() == len(log)).all()
    assert result.tasks["language"].nunique() == 4


def test_a_misspelt_column_and_one_with_too_many_values_are_refused(log, monkeypatch):
    with pytest.raises(HrrasaError, match=r"no column 'langauge'.*'language'.*--by"):
        aggregate(log, by="langauge")
    with pytest.raises(HrrasaError, match="by names a column twice"):
        aggregate(log, by="vendor,vendor")
    log = Slices(tasks=1_001).simulated(0).log.rename(columns={"answer": "label"})
    assert len(aggregate(log[log["task"] < 1_000], by="task").slices) == 1_000
    for batch_rows in (10**6, 300):
        monkeypatch.setattr(engine, "BATCH_ROWS", batch_rows)
        with pytest.raises(HrrasaError, match="'task' has over 1,000 different values"):
            aggregate(log, by="task")


def test_what_goes_to_the_driver_does_not_grow_with_the_answers(monkeypatch):
    sizes = []
    monkeypatch.setattr(
        assessment, "sliced", lambda run, _: sizes.append(pickle.dumps(run.sums.slices)) or ([], {})
    )
    for tasks in (40_000, 120_000):
        log = Slices(tasks=tasks, workers=10).simulated(0).log
        aggregate(log, fields="answer:label", by="slice,worker", n_iter=2)
    assert len(sizes[1]) < 1.2 * len(sizes[0])


def test_earlier_answers_are_compared_with_todays_and_are_not_counted(log, tmp_path):
    is_late = ~log["task"].duplicated()
    aggregate(log[~is_late].drop(columns=["language", "vendor"])).write(tmp_path / "earlier")
    late = log[is_late].assign(vendor=lambda rows: rows["task"] % 2)
    late = pd.concat([late, late[:1].assign(worker=99, vendor=1)])
    result = aggregate(late, history=tmp_path / "earlier", by="language,vendor", rejoin="always")
    assert describes(result) == {"language": "tasks", "vendor": "answers"}
    assert (result.slices.groupby("column")["answers"].sum() == len(late)).all()
    assert result.slices[["agreement", "error"]].notna().all().all()
    whole = aggregate(log, by="language").slices
    assert result.slices["agreement"][1:4].tolist() == pytest.approx(whole["agreement"][1:].tolist())


def test_a_wide_log_may_have_a_value_for_each_row_or_for_each_item():
    rows = {"worker": list("abc"), "team": list("xxy"), "Q1": ["u", "u", "v"], "Q2": ["v", "v", None]}
    wide = pd.DataFrame(rows | {"lang1": "en", "lang2": "fr"})
    settings = {"fields": "Q*:label"}
    result = aggregate(wide, by="team,lang*", **settings)
    assert describes(result) == {"team": "answers", "lang*": "tasks"}
    assert answers(result) == {"x": 4, "y": 1, "en": 3, "fr": 2}
    assert_same_result(result, aggregate(wide, **settings))


def test_an_exports_column_needs_no_prefix_and_a_file_is_a_slice(tmp_path):
    export = pd.read_csv(CASES / "toloka_full.tsv", sep="\t", dtype=str).assign(**{"INPUT:language": "en"})
    export.to_csv(tmp_path / "monday.tsv", sep="\t", index=False)
    result = aggregate(tmp_path, by="language,_file")
    used = result.manifest["counts"]["answers_used"]
    assert answers(result) == {"en": used, "monday.tsv": used}


def test_each_column_of_ratings_has_slices_of_its_own():
    log = generated_ratings()[0]
    log["half"] = pd.factorize(log["task"])[0] % 2
    names = ["joy", "anger"]
    log["joy"] += np.random.default_rng(0).normal(0, 2 * log["joy"].std(), len(log)) * log["half"]
    errors = aggregate(log, ratings=names, by="half").slices.set_index(["field", "value"])["error"]
    assert errors["joy", "1"] > 2 * errors["joy", "0"]
    assert errors["anger", "1"] == pytest.approx(errors["anger", "0"], rel=0.2)


def test_the_order_of_the_rows_and_their_batches_do_not_matter(monkeypatch):
    log, settings = form()
    log = pd.concat([log, log[:30].assign(vendor=7)])
    wanted = aggregate(log, **settings).slices
    assert len(wanted) == 8 * len(KINDS) and wanted["error"].notna().all()
    monkeypatch.setattr(engine, "BATCH_ROWS", 50)
    found = aggregate(log.sample(frac=1, random_state=0), **settings).slices
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-6)


def test_a_sample_does_not_depend_on_the_order_of_the_rows_either(monkeypatch):
    scenario = Slices("text", tasks=400, answers_per_task=40)
    log = scenario.simulated(0).log.assign(vendor=lambda rows: rows["worker"] % 3)
    settings = scenario.settings | {"by": "slice,vendor"}
    wanted = aggregate(log, **settings).slices
    monkeypatch.setattr(engine, "BATCH_ROWS", 3_000)
    found = aggregate(log.sample(frac=1, random_state=0), **settings).slices
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-6)


def test_spark_gives_the_same_slices(on_spark, spark, tmp_path):
    log, settings = form()
    log["day"] = [datetime.date(2026, 3, task % 3 + 1) for task in log["task"]]
    log.to_parquet(tmp_path / "log.parquet")
    settings |= {"by": "day,vendor"}
    result, wanted = (
        on_spark(tmp_path / "log.parquet", partitions=6, **settings),
        aggregate(log, **settings).slices,
    )
    result.write(tmp_path / "out")
    for found in (result, open_result(tmp_path / "out", spark)):
        pd.testing.assert_frame_equal(as_pandas(found.slices), wanted, rtol=1e-6, check_dtype=False)
    assert result.save_as_tables("sliced_", overwrite=True)[-1] == "sliced_slices"
    assert spark.table("sliced_slices").count() == len(wanted)
    empty = open_result(PROJECT / "tests" / "formats" / "2", spark).slices
    assert (empty.columns, empty.count()) == (COLUMNS, 0)
    many = Slices(tasks=1_001).simulated(0).log
    with pytest.raises(HrrasaError, match="'task' has over 1,000 different values"):
        on_spark(many, fields="answer:label", by="task", partitions=6)


def test_spaces_around_a_value_make_no_other_slice(log):
    log["language"] = np.where(log["task"] % 2, "en", " en ")
    assert answers(aggregate(log, by="language")) == {"en": len(log)}
