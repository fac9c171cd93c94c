import json

import pandas as pd
import pytest
from scipy.stats import binomtest

from hrrasa_spark import aggregate, evaluate
from scripts.grid.classes import RareClass
from tests.logs import log_of


def scored(kind, results, truths):
    log = log_of(*((task, "w", each) for task, each in enumerate(results)), columns=("task", "worker", "x"))
    return evaluate(aggregate(log, fields={"x": kind}), pd.DataFrame(truths, columns=["task", "x"]))


def pairs(evaluation):
    return {(row["true_label"], row["label"]): row["tasks"] for row in evaluation.confusion_rows}


def test_the_figures_are_those_of_a_plain_count_with_wilsons_intervals():
    log, truth = RareClass(tasks=500, classes=3, accuracy=0.7).log_and_truth(0)
    result = aggregate(log, fields="label:label", gold=truth.head(50))
    found = evaluate(result, truth)
    both = result.tasks.query("not is_gold").merge(truth, on="task", suffixes=("", "_true"))
    assert list(found.classes) == list(result.classes) and list(found.confusion) == list(result.confusion)
    assert pairs(found) == both.groupby(["label_true", "label"]).size().to_dict()
    for row in found.class_rows:
        right = ((both["label"] == row["label"]) & (both["label_true"] == row["label"])).sum()
        for figure, column in (("precision", "label"), ("recall", "label_true")):
            test = binomtest(right, (both[column] == row["label"]).sum())
            stated = [row[figure + end] for end in ("", "_low", "_high")]
            assert stated == pytest.approx([test.statistic, *test.proportion_ci(method="wilson")])
    printed = json.loads(found.as_json())
    assert (printed["classes"], printed["scores"]) == (found.class_rows, found.scores)


def test_spellings_several_truths_no_result_and_a_class_that_only_the_truth_has():
    truths = [(0, "CAT"), (1, "ant"), (1, "dog"), (2, "emu"), (3, "dog")]
    found = scored("label", ["cat", "dog", "cat", ""], truths)
    assert pairs(found) == {("emu", "cat"): 1, ("cat", "cat"): 1, ("dog", "dog"): 1}
    figures = {row["label"]: (row["precision"], row["recall"]) for row in found.class_rows}
    assert figures == {"cat": (0.5, 1), "dog": (1, 0.5), "emu": (None, 0)}
    assert "Most often confused: emu as cat (1)" in repr(found)


def test_a_sets_options_are_scored_one_by_one():
    found = scored("set", ["a;b", "a", ""], [(0, "a"), (1, "a;c"), (2, "a")])
    assert pairs(found) == {("a", "a"): 2, (None, "b"): 1, ("c", None): 1, ("a", None): 1}


def test_a_truth_of_another_type_and_control_characters_are_shown_as_text():
    found = scored("label", [1, 2], [(0, "1"), (1, "\x1b[2J")])
    assert found.classes["label"].tolist() == ["\x1b[2J", "1", "2"]
    assert "\x1b" not in repr(found)


def test_a_field_with_no_classes_has_no_rows():
    found = scored("number", [1, 2], [(0, 1), (1, 3)])
    assert found.classes.empty and "recall" in found.classes and "recall" not in repr(found)
