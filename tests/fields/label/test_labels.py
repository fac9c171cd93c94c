import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import InputError, aggregate, evaluate
from hrrasa_spark.core import limits
from hrrasa_spark.fields.label import matrix_learner
from scripts.bench.quality import vote_accuracy
from scripts.forms import labels
from tests.logs import column


def log_of(*given):
    return pd.DataFrame({"task": "t", "worker": range(len(given)), "label": given})


def accuracy(log, truth, **given):
    return evaluate(aggregate(log, **given), truth).scores["label"]["accuracy"]


def voted(log, truth):
    return vote_accuracy(log, truth.set_index("task")["label"])


@pytest.mark.parametrize("given", [(7, 7, 1), (True, True, False), (0.5, 0.5, 2.0), ("007", "007", "7")])
def test_a_label_keeps_its_type(given):
    (found,) = aggregate(log_of(*given)).tasks["label"].tolist()
    assert (found, type(found)) == (given[0], type(given[0]))


@pytest.mark.parametrize(("given", "wanted"), [((7, 7, 1), 7), (("007", "007", 7), "007")])
def test_a_text_file_of_plain_integers_gives_integers(tmp_path, given, wanted):
    log_of(*given).to_csv(tmp_path / "log.csv", index=False)
    assert aggregate(tmp_path / "log.csv").tasks["label"].tolist() == [wanted]


def test_case_and_spacing_make_no_class_and_marks_do():
    assert column(aggregate(log_of("Cat", "cat ", "Cat", "dog", "dog")).tasks, "label") == {"t": "Cat"}
    assert column(aggregate(log_of("A+", "A", "A-", "B", "B")).tasks, "label") == {"t": "B"}


@pytest.mark.parametrize("classes", [2, 5, 40, 3000])
def test_it_beats_a_vote_and_knows_how_well_it_does(classes):
    log, truth = labels(3000, classes)
    result = aggregate(log)
    found = evaluate(result, truth).scores["label"]["accuracy"]
    assert found > voted(log, truth) + 0.02
    assert result.tasks["confidence"].mean() == pytest.approx(found, abs=0.16)
    assert result.workers["worker"].corr(result.workers["label_accuracy"]) > 0.95
    assert result.workers["ring"].isna().all()


@pytest.mark.parametrize(("tasks", "classes", "overlap"), [(3, 2, 3), (10, 2, 3), (10, 4, 5)])
def test_on_tiny_logs_it_does_not_lose_to_a_vote(tasks, classes, overlap):
    logs = [labels(tasks, classes, 10, overlap, seed) for seed in range(60)]
    assert np.mean([accuracy(*each) - voted(*each) for each in logs]) > -0.02


def test_workers_who_share_a_matrix_lose_little(monkeypatch):
    log, truth = labels(3000)
    own = accuracy(log, truth)
    monkeypatch.setattr(matrix_learner, "_MOST_CELLS", 5 * 4**2)
    assert accuracy(log, truth) > own - 0.01


def test_a_worker_who_swaps_two_classes_is_understood():
    log, _ = labels(2000, classes=3, workers=10)
    log.loc[log["worker"] == 9, "label"] = log["label"].map({0: 1, 1: 0, 2: 2})
    result = aggregate(log, probabilities=True)
    confusion = pd.DataFrame(list(result.workers.set_index("worker")["label_confusion"][9]))
    assert confusion.sort_values("share").groupby("true")["given"].last().to_dict() == {0: 1, 1: 0, 2: 2}
    for label, probabilities in zip(result.tasks["label"], result.tasks["label_probabilities"], strict=True):
        assert sum(each["probability"] for each in probabilities) == pytest.approx(1)
        assert label in [each["label"] for each in probabilities]
    given = result.answers[result.answers["worker"] == 9]
    assert given["label_probability"][given["label"] < 2].mean() < 0.2


def test_a_ring_has_the_weight_of_one_worker():
    log, truth = labels(600, workers=30, overlap=6)
    log = log[log["worker"] >= 12]
    guesses = truth.assign(label=np.random.default_rng(1).integers(4, size=len(truth)))
    attacked = pd.concat([log, *(guesses.assign(worker=100 + i) for i in range(3))])
    workers = aggregate(attacked).workers
    assert set(workers["worker"][workers["ring"].notna()]) == {100, 101, 102}
    assert accuracy(attacked, truth) > accuracy(log, truth) - 0.03


def test_too_many_labels_are_exact_answers_without_probabilities(monkeypatch):
    log, truth = labels(300, classes=100)
    vote = voted(log, truth)
    monkeypatch.setattr(limits, "CLASSES", 50)
    assert accuracy(log, truth) > vote
    with pytest.raises(InputError, match="over 50 labels"):
        aggregate(log, probabilities=True)


def test_a_label_is_the_same_through_a_column_of_another_type(tmp_path):
    log_of(1, 1, None, 2).to_csv(tmp_path / "log.csv", index=False)
    assert aggregate(tmp_path / "log.csv").tasks["label"].tolist() == [1]
    assert aggregate(tmp_path / "log.csv", gold=pd.Series({"t": "2.0"})).tasks["label"].tolist() == [2]
    assert accuracy(log_of(True, True), pd.Series({"t": 1})) == 1
    with pytest.raises(InputError, match=r"another type.*'cat'"):
        aggregate(log_of(1, 2), gold=pd.Series({"t": "cat"}))


@pytest.mark.parametrize("given", [(7, 7, 1), (True, True, False), ("a", "A", "b")])
def test_explain_counts_who_gave_the_result(given):
    assert aggregate(log_of(*given)).explain("t").reason.startswith("2 of 3 workers")


def test_the_result_has_the_greatest_probability():
    log = pd.concat([log_of(*"aaa").assign(task="gold"), log_of(*"bbb")])
    task = aggregate(log, gold=pd.Series({"gold": "b"}), probabilities=True).tasks.set_index("task").loc["t"]
    assert task["confidence"] == pytest.approx(task["label_probabilities"][0]["probability"])


def test_a_document_beside_its_label_is_not_taken_for_the_answer():
    with pytest.raises(InputError, match="--fields label:label"):
        aggregate(log_of("a", "b").assign(text="a document"))


def test_gold_shows_that_the_majority_is_the_one_that_errs():
    true = np.random.default_rng(0).integers(3, size=200)
    slips = np.random.default_rng(1).integers(3, size=(2, 200))
    given = {"expert": true, "a": np.where(true == 0, 1, slips[0]), "b": np.where(true == 0, 1, slips[1])}
    log = pd.DataFrame(given).rename_axis("task").reset_index().melt("task", None, "worker", "label")
    workers = aggregate(log, gold=pd.Series(true)).workers.set_index("worker")
    assert workers["label_accuracy"]["expert"] > 0.98 and workers["label_accuracy"]["a"] < 0.3


def test_among_many_classes_a_usual_confusion_is_learnt():
    log, truth = labels(6000, classes=40, overlap=20)
    log = log[log["worker"] >= 28].copy()
    true = log["task"].map(truth["label"])
    log["label"] = log["label"].where(log["label"] == true, (true + 1) % 40)
    pair = pd.DataFrame({"task": -1, "worker": [32, 34], "label": [7, 8]})
    assert column(aggregate(pd.concat([log, pair])).tasks, "label")[-1] == 7


def test_a_rare_class_among_noisy_workers_does_not_lose_to_a_vote():
    (log, truth), random = labels(3000), np.random.default_rng(0)
    truth["label"] = random.random(len(truth)) < 0.03
    log["label"] = log["task"].map(truth["label"]) ^ (random.random(len(log)) < 0.2)
    assert accuracy(log, truth) > voted(log, truth) + 0.02
