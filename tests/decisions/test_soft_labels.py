import pandas as pd
import pytest

from hrrasa_spark import aggregate, open_result
from hrrasa_spark.decisions import soft_labels
from scripts.grid.classes import RareClass


def exported(log, path, **settings):
    aggregate(log, fields="label:label", probabilities=True, **settings).write(path.parent / "out")
    result = open_result(path.parent / "out")
    result.export(path)
    return result, pd.read_csv(path) if path.suffix == ".csv" else pd.read_excel(path)


@pytest.mark.parametrize(("classes", "file"), [(3, "t.csv"), (3, "t.xlsx"), (40, "t.csv")])
def test_each_class_has_a_column_of_its_probabilities(tmp_path, monkeypatch, classes, file):
    monkeypatch.setattr(soft_labels, "_CELLS_AT_ONCE", 1_000)
    result, table = exported(RareClass(tasks=300, classes=classes).log_and_truth(0)[0], tmp_path / file)
    columns = [f"label_probability_{label}" for label in range(classes)]
    assert list(table) == [*result.tasks, *columns]
    for listed, row in zip(result.tasks["label_probabilities"], table[columns].to_numpy(), strict=True):
        stated = {entry["label"]: entry["probability"] for entry in listed}
        assert row == pytest.approx([stated.get(label, 0) for label in range(classes)])


@pytest.mark.parametrize("file", ["t.csv", "t.xlsx"])
def test_no_class_makes_a_formula_or_takes_another_columns_name(tmp_path, file):
    names = ["=1+1", "a", "A", "two\nlines", "kept"]
    log, _ = RareClass(tasks=100, classes=5).log_and_truth(0)
    log = log.assign(label=log["label"].map(dict(enumerate(names))), label_probability_kept="mine")
    _, table = exported(log, tmp_path / file, clean=False, keep_cols="label_probability_kept")
    headings = [name.removeprefix("label_probability_") for name in table.columns[-5:]]
    assert headings == ["=1+1", "A", "a_", "kept_", "two lines"]
    assert set(table["label_probability_kept"]) == {"mine"}


def test_a_task_with_no_result_has_no_probabilities(tmp_path):
    log = pd.DataFrame({"task": [1, 1, 2], "worker": ["a", "b", "a"], "label": ["x", "y", ""]})
    _, table = exported(log, tmp_path / "t.csv")
    assert table.set_index("task")["label_probability_x"].isna().to_dict() == {1: False, 2: True}


def test_a_label_with_over_a_thousand_classes_keeps_only_its_list(tmp_path):
    result, table = exported(RareClass(tasks=3_000, classes=1_500).log_and_truth(0)[0], tmp_path / "t.csv")
    assert list(table) == list(result.tasks)
