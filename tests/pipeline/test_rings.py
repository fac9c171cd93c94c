"""Accounts that agree for the wrong reason."""

import numpy as np
import pytest

from hrrasa_spark import TextHRRASA, aggregate, evaluate
from hrrasa_spark.engines import engine
from hrrasa_spark.fields.collusion.panels import PANEL_SIZE
from hrrasa_spark.fields.collusion.shared_errors import PairErrors
from scripts.attacks import ATTACKS, EXCUSE, Attack
from tests.logs import assert_same_result, chosen, column, crowdspeech, generated, log_of, read_tsv


@pytest.fixture(scope="module")
def crowd():
    return generated(5600, overlap=(7, 7), words=15)


def wer(log, truth, **settings):
    result = aggregate(log, fuse=True, **settings)
    return np.array([scores["wer"] for scores in evaluate(result, truth).scores.values()]), result


def rings_of(result):
    return sorted(sorted(group) for _, group in result.workers.groupby("ring")["worker"])


@pytest.mark.parametrize("attack", ATTACKS, ids=str)
def test_a_planted_ring_costs_under_half_a_point(crowd, attack):
    honest, attacked = attack.planted(*crowd)
    (expected, _), (found, result) = wer(honest, crowd[1]), wer(attacked, crowd[1])
    assert (found <= expected + 0.5).all()
    assert rings_of(result) == [[f"ring-{i}" for i in range(attack.accounts)]]


@pytest.mark.parametrize("attack", ATTACKS[::3], ids=str)
def test_on_real_transcriptions_too(data, attack):
    log, truth = crowdspeech(data, "dev-clean")
    log, truth = read_tsv(log, ["task", "output", "worker"]), read_tsv(truth, ["task", "output"], None)
    honest, attacked = attack.planted(log, truth)
    assert (wer(attacked, truth)[0] <= wer(honest, truth)[0] + 0.5).all()


@pytest.mark.parametrize("attack", [Attack(2, 2, edits=0.02), Attack(4, 4, None, edits=0.1)], ids=str)
def test_the_honest_half_of_a_fixed_team_is_not_taken_for_the_ring(attack):
    log, truth = generated(300 * attack.honest, overlap=(attack.honest,) * 2, words=20)
    honest, attacked = attack.planted(log.assign(worker=log.groupby("task").cumcount().astype(str)), truth)
    found, result = wer(attacked, truth)
    assert rings_of(result) == [[f"ring-{i}" for i in range(attack.accounts)]]
    assert found[0] <= wer(honest, truth)[0][0] + 0.5


def test_the_summary_and_the_report_show_it_and_the_published_methods_do_not_defend(crowd):
    attacked = Attack(3, 4, None).planted(*crowd)[1]
    result = aggregate(attacked)
    assert "Rings     1, of 3 accounts" in repr(result) and "Pasted    2,400 answers" in repr(result)
    assert "Ring 1: </b>3 accounts" in result._repr_html_()
    assert "ring" not in aggregate(attacked, method="hrrasa", n_iter=2).workers
    weights = TextHRRASA(guard=True).fit(attacked).weights_["weight"]
    assert weights.xs("ring-0", level="worker").min() > 1e-3


@pytest.mark.parametrize("words", [["yes", "no"], [f"word{i}" for i in range(1000)]], ids=["closed", "open"])
def test_workers_who_are_simply_right_are_no_ring(words):
    random = np.random.default_rng(0)
    rows = [
        (task, worker, truth if random.random() > slips else random.choice(words))
        for task, truth in enumerate(random.choice(words, 400))
        for worker, slips in {"a": 0, "b": 0, "c": 0, "d": 0.4, "e": 0.5, "f": 0.6}.items()
    ]
    result = aggregate(log_of(*rows))
    assert (rings_of(result), result.manifest["counts"]["answers_pasted"]) == ([], 0)


def test_an_answer_pasted_by_accounts_that_each_appear_once_has_no_weight():
    rows = [(i, f"honest {i}", f"what clip number {i} of many says") for i in range(30)]
    rows += [(i, f"fake {i} {k}", EXCUSE) for i in range(30) for k in range(1 + (i == 0))]
    assert EXCUSE not in chosen(aggregate(log_of(*rows), fuse=True)).values()


def test_an_answer_that_rightly_recurs_keeps_its_weight():
    rows = [(i, worker, f"sentence number {i}") for i in range(300) for worker in "abc"]
    rows += [
        (-i, worker, "[no speech]" if worker < "c" else f"hum{i}") for i in range(1, 9) for worker in "abc"
    ]
    result = aggregate(log_of(*rows))
    assert {chosen(result)[-i] for i in range(1, 9)} == {"[no speech]"}


def test_failing_gold_costs_weight_however_well_one_agrees(crowd):
    honest, attacked = Attack(2, 1, wrong=0.6).planted(*crowd)
    assert (
        wer(attacked, crowd[1])[0][0] > 30
    )  # two of three, which agreement cannot tell from two who are right
    found, result = wer(attacked, crowd[1], gold=crowd[1].head(20))
    assert found[0] <= wer(honest, crowd[1].iloc[20:])[0][0] + 1
    assert set(result.workers.nsmallest(2, "skill")["worker"]) == {"ring-0", "ring-1"}


def test_a_ring_does_not_second_itself():
    rows = [(i, name, f"true {i} {name if i % 2 else ''}") for i in range(40) for name in "abc"]
    rows += [(i, name, f"wrong guess{i}") for i in range(41) for name in "xy"]
    result = aggregate(log_of(*rows))
    assert (rings_of(result), column(result.tasks, "confidence")[40]) == ([["x", "y"]], 0)


def test_a_task_that_everyone_answers_is_compared_in_panels(monkeypatch):
    log, truth = generated(1800, overlap=(30, 30), workers=31)
    attacked, sizes, of = Attack(4, 30).planted(log, truth)[1], [], PairErrors.of
    monkeypatch.setattr(PairErrors, "of", lambda distances: sizes.append(distances.shape[1]) or of(distances))
    expected = aggregate(attacked)
    assert (rings_of(expected), max(sizes)) == ([[f"ring-{i}" for i in range(4)]], PANEL_SIZE)
    monkeypatch.setattr(engine, "BATCH_ROWS", 200)
    assert_same_result(aggregate(attacked.iloc[::-1]), expected)


def test_on_spark_with_the_nominees_cut_down_on_the_executors(crowd, on_spark):
    attacked = Attack(3, 4, None, share=0.3).planted(*crowd)[1]
    result = on_spark(attacked, partitions=6, n_iter=3, fuse=True)
    assert_same_result(result, aggregate(attacked, n_iter=3, fuse=True))
    assert result.manifest["counts"]["workers_in_rings"] == 3


def test_a_paste_is_found_where_no_pair_of_workers_is_suspect():
    honest = [(task, worker, f"clip{task} word{task} thing{task}") for task in range(5) for worker in "abc"]
    pasted = [(task, "d", "sorry but I cannot listen to audio") for task in range(3)]
    assert aggregate(log_of(*honest, *pasted)).manifest["counts"]["answers_pasted"] == 3
