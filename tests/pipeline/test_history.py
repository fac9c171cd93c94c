import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.core.errors import ResultError, SettingsError
from scripts.synthetic import EMOTIONS
from tests.logs import chosen, column, generated, generated_ratings, log_of, reasons

TODAY = log_of(("n", "good", "zebra crossing"), ("n", "poor", "apple pie"), ("n", "spam", "buy now"))


@pytest.fixture
def earlier(tmp_path):
    rows = [
        (i, worker, f"guess {worker}" if worker == "poor" else f"word {i}")
        for i in range(9)
        for worker in ("good", "away", "poor", "spam")
    ]
    result = aggregate(log_of(*rows), banned="spam")
    result.write(tmp_path / "earlier")
    return tmp_path / "earlier", result.workers.set_index("worker")


def test_history_settles_what_today_cannot_and_carries_everyone_on(earlier):
    folder, before = earlier
    assert chosen(aggregate(TODAY, banned="spam")) == {"n": "apple pie"}
    result = aggregate(TODAY, history=folder)
    workers = result.workers.set_index("worker")
    assert chosen(result) == {"n": "zebra crossing"}
    assert workers["evidence"].to_dict() == {"good": 10, "poor": 10, "away": 9, "spam": 0}
    assert (workers["n_answers"]["away"], workers["residuals"]["away"]) == (0, before["residuals"]["away"])
    assert (workers["reason"]["spam"], reasons(result)) == ("banned", {"removed_earlier": 1})


def test_decay_scales_the_history_and_a_worker_can_be_reinstated(earlier):
    result = aggregate(TODAY, history=earlier[0], history_decay=0.5, reinstated="spam")
    assert column(result.workers, "evidence", "worker") == {"good": 5.5, "poor": 5.5, "away": 4.5, "spam": 1}
    assert not result.workers["removed"].any()


def test_ids_match_as_text_when_their_type_changes(tmp_path):
    aggregate(log_of(("t", "7", "x"), ("t", "007", "x"))).write(tmp_path / "earlier")
    result = aggregate(log_of(("u", 7, "x"), ("u", 8, "x")), history=tmp_path / "earlier")
    assert column(result.workers, "evidence", "worker") == {"7": 2, "007": 1, "8": 1}


@pytest.mark.parametrize(
    ("log", "settings", "message"),
    [
        (TODAY, {"method": "hrrasa"}, "needs the method guarded"),
        (TODAY, {"encoder": lambda text: [1.0]}, "made with the encoder 'builtin'"),
        (TODAY.assign(embedding=[[1.0]] * 3), {}, "made with the encoder 'builtin'"),
        (TODAY.assign(joy=1), {"ratings": "joy"}, "made with the kind of answer 'text'"),
    ],
)
def test_a_history_of_another_kind_is_refused(earlier, log, settings, message):
    with pytest.raises(SettingsError, match=message):
        aggregate(log, history=earlier[0], **settings)


def test_a_history_from_another_method_or_embedding_is_refused(tmp_path):
    aggregate(TODAY, method="rasa").write(tmp_path / "rasa")
    aggregate(TODAY.assign(embedding=[[1.0]] * 3)).write(tmp_path / "short")
    with pytest.raises(SettingsError, match="made with the method 'rasa'"):
        aggregate(TODAY, history=tmp_path / "rasa")
    with pytest.raises(SettingsError, match="made with the embedding size 1"):
        aggregate(TODAY.assign(embedding=pd.Series([[1.0, 2.0]] * 3)), history=tmp_path / "short")


def test_the_history_cannot_be_the_output_folder(earlier):
    with pytest.raises(ResultError, match="is the output folder"):
        aggregate(TODAY, history=earlier[0]).write(earlier[0], overwrite=True)


@pytest.mark.parametrize("settings", [{"clean": False}, {"lambda_emb": 0.9}])
def test_a_history_with_other_clean_up_or_lambdas_is_refused(earlier, settings):
    with pytest.raises(SettingsError, match=r"clean on and lambda_emb 0\.5"):
        aggregate(log_of(("t", "a", "x")), history=earlier[0], **settings)


def test_a_ban_outlasts_a_workers_absence_until_they_are_reinstated(tmp_path):
    for day in (1, 2):
        earlier = {"history": tmp_path / "1"} if day == 2 else {"banned": "spam"}
        aggregate(log_of((day, "good", "x")), **earlier).write(tmp_path / str(day))
    assert reasons(aggregate(TODAY, history=tmp_path / "2")) == {"removed_earlier": 1}
    assert reasons(aggregate(TODAY, history=tmp_path / "2", reinstated="spam")) == {}


def test_gold_records_add_up_and_count_each_answer_once(tmp_path):
    def day(number, task, answer, **settings):
        log = log_of((task, "a", "right"), (task, "b", answer))
        result = aggregate(log, history=tmp_path / str(number - 1) if number else None, **settings)
        result.write(tmp_path / str(number))
        return result.workers.set_index("worker").loc["b"].reindex(["gold_seen", "gold_agreement"]).tolist()

    gold = pd.Series({"g": "right", "h": "right"})
    day(0, "g", "right")
    assert day(1, "g", "right", gold=gold) == [1, 1]  # which has become gold since
    assert day(2, "h", "wrong", gold=gold) == [2, 0.5]
    assert day(3, "h", "wrong", gold=gold) == [2, 0.5]
    assert day(4, "open", "wrong") == [2, 0.5]


@pytest.mark.parametrize("threshold", ["auto", 0.4])
def test_a_removal_for_low_correlation_is_judged_on_all_the_evidence_so_far(tmp_path, threshold):
    def day(number, tasks, is_careless, **settings):
        random = np.random.default_rng(number)
        values = random.normal(50, 10, (tasks, 1)) + random.normal(0, 3, (tasks, 6))
        if is_careless:
            values[:, 0] = random.normal(50, 10, tasks)
        rows = [(f"{number} {i}", worker, value) for (i, worker), value in np.ndenumerate(values)]
        result = aggregate(
            log_of(*rows, columns=("task", "worker", "joy")),
            ratings="joy",
            min_correlation=threshold,
            history=tmp_path / str(number - 1) if number else None,
            **settings,
        )
        result.write(tmp_path / str(number), overwrite=True)
        return column(result.workers, "reason", "worker")[0]

    assert [day(0, 80, True), day(1, 3, False), day(2, 200, False)] == ["low_correlation"] * 2 + [None]
    assert day(1, 3, False, reinstated="0") is None


def test_a_history_in_another_unit_is_refused(tmp_path):
    log, other = (generated_ratings(900, seed)[0] for seed in (0, 1))
    aggregate(log, ratings=EMOTIONS, scale=(0, 10)).write(tmp_path / "ten")
    aggregate(other, ratings=EMOTIONS, history=tmp_path / "ten")
    with pytest.raises(SettingsError, match=r"joy are about \S+ times those in the history"):
        aggregate(other.assign(joy=other["joy"] * 10), ratings=EMOTIONS, history=tmp_path / "ten")
    with pytest.raises(SettingsError, match="made with the scale 0,10"):
        aggregate(other, ratings=EMOTIONS, scale=(0, 100), history=tmp_path / "ten")


def lengths(factor, padding=0):
    return lambda text: [factor * len(text), factor, *[0.0] * padding]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": lengths(9)}, "embedding are about 9 times"),
        ({"encoder": lengths(1, padding=1)}, "embedding size 2"),
        ({"encoder": lengths(1), "output_similarity": lambda a, b: 1}, "similarity 'gleu'"),
    ],
)
def test_another_encoder_is_refused_though_it_has_the_same_name(tmp_path, settings, message):
    log, _ = generated()
    aggregate(log, encoder=lengths(1)).write(tmp_path / "a")
    with pytest.raises(SettingsError, match=message):
        aggregate(log, history=tmp_path / "a", **settings)
