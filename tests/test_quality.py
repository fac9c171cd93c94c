"""How good the answers are, on public data."""

import re

import numpy as np
import pandas as pd
import pytest
from rapidfuzz.distance import Levenshtein

from hrrasa_spark import aggregate, evaluate
from scripts.bench import data as bench_data
from scripts.bench.data import log_and_truth
from scripts.bench.deciding import review_scores
from scripts.bench.quality import LABELS, QUIZZES, RATINGS, label_scores, rating_correlations
from scripts.grid.estimates import scored
from scripts.synthetic import EMOTIONS
from tests.logs import crowdspeech, crowdwsa, read_tsv


def errors(tasks, truth, name="output"):
    """Each task's WER, computed without the package."""
    true = read_tsv(truth, ["task", "output"], header=None).set_index("task")["output"][tasks["task"]]
    ours, theirs = (
        [re.sub(r"[^\w'\s]|_", "", text.lower()).split() for text in texts] for texts in (tasks[name], true)
    )
    return np.array([100 * Levenshtein.distance(a, b) / len(b) for a, b in zip(ours, theirs, strict=True)])


@pytest.mark.parametrize(
    ("name", "chosen", "fused", "doubted"),
    [("dev-clean", 6.45, 5.72, 0.52), ("dev-other", 12.55, 11.40, 0.45)],
)
def test_transcriptions(data, name, chosen, fused, doubted):
    log, truth = crowdspeech(data, name)
    result = aggregate(log, fuse=True)
    wer = errors(result.tasks, truth)
    assert result.converged and result.manifest["rounds"] <= 15
    assert wer.mean() <= chosen
    assert errors(result.tasks, truth, "fused").mean() <= fused
    assert (
        wer[np.argsort(result.tasks["confidence"].to_numpy())[: len(wer) // 5]].sum() >= doubted * wer.sum()
    )
    assert evaluate(result, truth).scores["output"]["wer"] == pytest.approx(wer.mean(), abs=0.005)


def test_on_translations_the_guard_costs_little(data):
    def mean_gleu(method):
        sets = (crowdwsa(data, name) for name in ("J1", "T1", "T2"))
        return np.mean(
            [evaluate(aggregate(log, method=method), truth).scores["output"]["gleu"] for log, truth in sets]
        )

    assert mean_gleu("guarded") >= mean_gleu("hrrasa") - 0.03


def test_fusion_leaves_translations_no_worse(data):
    for name in ("J1", "T1", "T2"):
        log, truth = crowdwsa(data, name)
        scores = evaluate(aggregate(log, fuse=True), truth).scores
        assert scores["fused"]["gleu"] >= scores["output"]["gleu"] - 0.001


def test_word_frequencies_lower_the_error(data):
    log, truth = crowdspeech(data, "dev-clean")
    assert errors(aggregate(log, fuse=True, language="en").tasks, truth, "fused").mean() <= 5.60


def test_planted_spammers_are_blocked_and_no_good_worker_is(data):
    blocked, better, _, holds, _ = review_scores(*bench_data.crowdspeech(data / "crowdspeech", "dev-other"))
    assert (blocked >= 0.95, better, holds > 0.9) == (True, 0, True)


def test_history_recovers_half_of_what_daily_batches_lose(data, tmp_path):
    path, truth = crowdspeech(data, "dev-clean")
    log = read_tsv(path, ["task", "output", "worker"])
    days = [day for _, day in log.groupby(pd.factorize(log["task"], sort=True)[0] % 20)]
    carried, history = [], None
    for number, day in enumerate(days):
        result = aggregate(day, history=history)
        result.write(history := tmp_path / str(number))
        carried.append(result.tasks)
    alone = pd.concat(aggregate(day).tasks for day in days)
    whole, without, with_history = (
        errors(tasks, truth).mean() for tasks in (aggregate(log).tasks, alone, pd.concat(carried))
    )
    assert with_history < without
    assert without - with_history >= (without - whole) / 2


def affect_scores(data, log):
    result = aggregate(log, ratings=EMOTIONS)
    scores = pd.DataFrame(evaluate(result, data / "affect" / "gold.csv").scores)
    return result, scores.loc["r"].mean(), (scores.loc["rmse"] ** 2).mean() ** 0.5


def test_ratings_agree_with_the_experts(data):
    _, r, rmse = affect_scores(data, data / "affect" / "ratings.csv")
    assert r >= 0.685
    assert rmse <= 16.1


@pytest.mark.parametrize("seed", range(3))
def test_random_raters_are_removed(data, seed):
    log, random = pd.read_csv(data / "affect" / "ratings.csv"), np.random.default_rng(seed)
    spam = [
        pd.DataFrame(random.integers(0, 101, (100, 6)), columns=EMOTIONS).assign(
            task=log["task"].unique(), worker=f"spam{i}"
        )
        for i in range(4)
    ]
    result, r, _ = affect_scores(data, pd.concat([log, *spam]))
    assert result.workers.set_index("worker").loc[[f"spam{i}" for i in range(4)], "removed"].all()
    assert r >= 0.675


def test_ratings_beat_the_plain_mean(data):
    gains = [np.mean([ours - plain for ours, plain in rating_correlations(data, name)]) for name in RATINGS]
    assert (np.mean(gains) >= 0.025, min(gains) >= -0.025) == (True, True)
    log, truth = (
        pd.read_csv(data / "affect" / f"{name}.csv").set_index("task") for name in ("ratings", "gold")
    )
    for name in truth.columns:
        ours = aggregate(log.reset_index(), ratings=name).tasks.set_index("task")[name]
        assert ours.corr(truth[name]) >= log.groupby("task")[name].mean().corr(truth[name]) - 0.025


def test_labels_beat_a_vote_and_dawid_skene(data):
    vote, classic, ours, gap = np.array([label_scores(data, name) for name in LABELS]).T
    assert ours.mean() >= max(83, classic.mean() + 1)
    # In `entity_links` several busy workers share one bias, as docs/quality.md describes.
    assert [name for name, has_lost in zip(LABELS, ours < vote, strict=True) if has_lost] == ["entity_links"]
    assert gap.mean() < 7


def test_without_gold_the_interval_holds_on_at_least_eight_of_the_label_sets(data):
    sets = (log_and_truth(data / "labels", name) for name in LABELS)
    assert sum(scored(aggregate(log), truth).holds for log, truth in sets) >= 8


def test_in_quizzes_a_few_experts_outweigh_many_guessers(data):
    assert np.mean([label_scores(data, name)[2] for name in QUIZZES]) >= 67


def test_gold_does_not_silence_the_middling_workers_of_a_hard_job(data):
    log, truth = (pd.read_csv(data / f"labels/web{suffix}.csv") for suffix in ("", "_truth"))
    without, with_gold = (
        evaluate(aggregate(log, gold=gold), truth).scores["label"]["accuracy"]
        for gold in (None, truth.sample(100, random_state=0))
    )
    assert with_gold > without - 0.005


def test_the_fit_converges_where_gold_checks_a_busy_worker_who_is_near_chance(data):
    log, truth = log_and_truth(data / "labels", "products")
    assert aggregate(log, gold=truth.sample(400, random_state=0), n_iter=20).converged
