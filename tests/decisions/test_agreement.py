import krippendorff
import numpy as np
import pytest
from nltk.metrics.agreement import AnnotationTask
from rapidfuzz.distance import Levenshtein

from hrrasa_spark import aggregate
from hrrasa_spark.engines import engine
from hrrasa_spark.fields.metric import Metric
from scripts.forms import labels
from tests.logs import generated, log_of


def outside(log, level):
    return krippendorff.alpha(
        log.pivot(index="worker", columns="task", values="label"), level_of_measurement=level
    )


@pytest.mark.parametrize(
    ("kind", "level"),
    [("label", "nominal"), ("number", "nominal"), ("set", "nominal"), ("rating", "interval")],
)
def test_alpha_equals_an_outside_implementation_before_and_after_screening(kind, level):
    log = labels(200)[0].sample(frac=0.6, random_state=0)
    result = aggregate(log, fields={"label": kind}, banned=range(10), min_correlation="off")
    found = result.manifest["agreement"]["label"]
    assert found["value"] == pytest.approx(outside(log[log["worker"] >= 10], level))
    assert found["before_screening"]["value"] == pytest.approx(outside(log, level))


def test_alpha_of_text_equals_nltks_under_word_edit_distance():
    log, _ = generated(120, overlap=(1, 5))
    log = log[log.duplicated("task", keep=False)]
    rows = [(worker, task, tuple(text.lower().rstrip(".").split())) for task, worker, text in log.to_numpy()]
    expected = AnnotationTask(rows, Levenshtein.normalized_distance).alpha()
    assert aggregate(log).manifest["agreement"]["output"]["value"] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["label", "rating", "text"])
def test_on_noise_alpha_is_0_and_its_interval_holds(kind):
    log, holds = labels(80)[0], []
    for seed in range(40):
        noise = log.assign(label=np.random.default_rng(seed).integers(5, size=len(log)))
        found = aggregate(noise, fields={"label": kind}, n_iter=0).manifest["agreement"]["label"]
        holds.append(-0.2 < found["low"] <= 0 <= found["high"] < 0.2)
    assert np.mean(holds) >= 0.85


def test_a_large_log_is_sampled_in_the_same_way_however_it_is_cut(monkeypatch):
    log, _ = labels(3000)
    monkeypatch.setattr(Metric, "agreement_sample_size", 3000)
    whole = aggregate(log).manifest["agreement"]["label"]
    monkeypatch.setattr(engine, "BATCH_ROWS", 2000)
    assert aggregate(log[::-1]).manifest["agreement"]["label"]["value"] == pytest.approx(whole["value"])
    assert 500 < whole["tasks"] < 700 and whole["low"] < outside(log, "nominal") < whole["high"]


def test_with_nothing_to_compare_alpha_is_unknown():
    for log in (log_of(("t", "a", "x"), ("u", "a", "y")), log_of(*((t, w, "x") for t in "tu" for w in "ab"))):
        assert "α unknown" in repr(aggregate(log))


def test_long_texts_are_compared_by_their_openings():
    rows = [(task, worker, f"{task} " * 1_000 + f"{worker} " * 3_000) for task in "tuv" for worker in "ab"]
    assert aggregate(log_of(*rows)).manifest["agreement"]["output"]["value"] == 1
