"""The fit and the choice, in-process."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from nltk.translate.chrf_score import sentence_chrf

from hrrasa_spark import aggregate, evaluate
from hrrasa_spark.engines import engine
from hrrasa_spark.engines.spark import batching
from hrrasa_spark.fields.gold import GoldSums
from hrrasa_spark.fields.text import block, hrrasa, packing, similarity
from hrrasa_spark.fields.text.gold_trust import gold_trust
from scripts.grid.texts import Texts, simulate
from tests.fields.text.reference import guarded, ngram_counts, published
from tests.fields.text.reference_gold import trust_from_gold
from tests.logs import assert_same_result, chosen, column, crowdwsa, generated, log_of


def assert_agrees_with_reference(log, method, gold=None, **settings):
    winners, beta, answers, losses = published(log, method == "rasa", gold=gold, **settings)
    if gold:
        settings["gold"] = pd.DataFrame(
            {"task": list(gold), "output": "known", "embedding": list(gold.values())}
        )
    result = aggregate(log, method=method, clean=False, **settings)

    tasks = result.tasks[~result.tasks["is_gold"]]
    assert {row.task: (row.output, row.worker) for row in tasks.itertuples()} == {
        task: (winner.output, winner.worker) for task, winner in winners.items() if task not in (gold or ())
    }
    assert column(result.workers.dropna(subset="skill"), "skill", "worker") == pytest.approx(beta, rel=1e-6)
    assert result.manifest["loss_history"] == pytest.approx(losses, rel=1e-5)
    ours = result.answers.set_index(["task", "worker"]).loc[[(each.task, each.worker) for each in answers]]
    assert ours["local_skill"].tolist() == pytest.approx([each.gamma for each in answers], rel=1e-6)
    assert ours["rank"].tolist() == pytest.approx([each.rank for each in answers], rel=1e-6)
    assert ours["score"].tolist() == pytest.approx([each.score for each in answers], abs=1e-9)


def with_ngram_embeddings(log):
    counts = pd.DataFrame(map(ngram_counts, log["output"])).fillna(0).to_numpy()
    return log.assign(embedding=list(counts / np.linalg.norm(counts, axis=1, keepdims=True)))


@pytest.mark.parametrize("method", ["hrrasa", "rasa"])
@pytest.mark.parametrize("seed", [0, 1])
def test_published_methods_agree_with_the_reference(method, seed):
    log, _ = generated(300, embedding=12, seed=seed)
    log["embedding"] *= np.random.default_rng(seed).choice([1, 1.5], len(log))  # equal texts may differ
    assert_agrees_with_reference(log, method)


def test_every_parameter_and_gold_agree_with_the_reference():
    log, _ = generated(300, embedding=12)
    gold = dict(zip(log["task"].unique()[:8], np.random.default_rng(0).normal(size=(8, 12)), strict=True))
    assert_agrees_with_reference(log, "hrrasa", gold, n_iter=7, tol=1e-12, lambda_emb=0.8, alpha=0.2)


@pytest.mark.parametrize("method", ["hrrasa", "rasa"])
def test_published_methods_agree_with_the_reference_on_translations(data, method):
    assert_agrees_with_reference(with_ngram_embeddings(crowdwsa(data, "T1")[0]), method)


@pytest.mark.parametrize("gold_tasks", [0, 12])
def test_the_guard_and_its_confidence_agree_with_the_reference(gold_tasks):
    log, _ = generated(500, embedding=12, workers=40)
    log.loc[:2, "output"] = ["junk", "spam", "noise"]
    log["embedding"] = [
        each * (-1 if row < 3 else 1) for row, each in enumerate(log["embedding"])
    ]  # γ is tiny
    known = log.drop_duplicates("task").tail(gold_tasks)
    known = known.assign(output="unlike any answer")  # so that gold costs nobody their trust
    beta, confidence = guarded(log, 5, dict(zip(known["task"], known["embedding"], strict=True)))
    result = aggregate(log, clean=False, n_iter=5, tol=0, gold=known if gold_tasks else None)
    assert column(result.workers.dropna(subset="skill"), "skill", "worker") == pytest.approx(beta, rel=1e-5)
    found = column(result.tasks, "confidence")
    assert {task: found[task] for task in confidence} == pytest.approx(confidence, rel=1e-5)


def test_workers_who_are_alike_are_shrunk_further_as_in_the_reference(monkeypatch):
    log = with_ngram_embeddings(simulate(Texts(tasks=150, answers_per_worker=15), seed=0).log)
    beta, _ = guarded(log, 3)
    result = aggregate(log, clean=False, n_iter=3, tol=0)
    assert column(result.workers, "skill", "worker") == pytest.approx(beta, rel=1e-5)
    monkeypatch.setattr("tests.fields.text.reference.MOST_STRENGTH", 2)
    barely_shrunk, _ = guarded(log, 3)
    assert np.log(list(beta.values())).std() < 0.7 * np.log(list(barely_shrunk.values())).std()


def test_trust_from_gold_agrees_with_the_reference_and_spares_the_unlucky():
    records = [(4, 4)] * 8 + [(3, 4)] * 8 + [(2, 4), (7.5, 9.5), (1, 4), (0, 6), (1.5, 12)]
    score, best = np.array(records).T
    trust = gold_trust(GoldSums(np.arange(len(records), dtype=np.uint64), best, score, best))
    assert trust == pytest.approx(trust_from_gold(records), rel=1e-4)
    assert (trust[:-3] > 0.85).all() and (trust[-2:] < 0.1).all()


def test_the_built_in_encoder_fits_as_its_exported_vectors_do():
    log, _ = generated(200)
    result = aggregate(log, keep_embeddings=True)
    dense = pd.DataFrame(
        [dict(zip(e["indices"], e["values"], strict=True)) for e in result.answers["embedding"]]
    )
    again = aggregate(
        result.answers[["task", "worker", "output"]].assign(embedding=list(dense.fillna(0).to_numpy()))
    )
    assert_same_result(again, aggregate(log), ["tasks", "workers"])


answers = st.tuples(
    st.sampled_from("tuvw"),
    st.sampled_from("abcde"),
    st.sampled_from(["red door", "Red door.", "red doors", "blue door", "one red door", ""]),
)


@given(
    st.lists(answers, min_size=1, max_size=20),
    st.randoms(),
    st.sampled_from(["guarded", "hrrasa", "rasa"]),
    st.integers(1, 9),
)
def test_row_order_and_batch_size_change_nothing(rows, random, method, batch_rows):
    rows = [("s", "a", "start"), *rows]
    expected = aggregate(log_of(*rows), method=method, fuse=True, n_iter=12)
    random.shuffle(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "BATCH_ROWS", batch_rows)
        result = aggregate(log_of(*rows), method=method, fuse=True, n_iter=12)
    for name in ("output", "worker", "fused"):
        assert column(result.tasks, name) == column(expected.tasks, name)
    assert result.tasks["n_answers"].sum() + len(result.rejected) == len(rows)


@given(st.lists(st.integers(0, 9), min_size=1).map(sorted), st.integers(1, 5), st.randoms())
def test_no_task_is_cut_in_two_even_if_it_shares_a_hash(hashes, arrow_rows, random):
    tasks = [f"{each}{random.choice('ab')}" for each in hashes]
    batches = pa.table({"task": tasks, batching.TASK_HASH: hashes}).to_batches(arrow_rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "batch_rows", lambda *_: 3)
        tables = list(batching.whole_tasks(batches))
    assert sum(map(len, tables)) == len(tasks)
    assert sum(engine.task_heads(table["task"]).sum() for table in tables) == len(set(tasks))


def test_ties_go_to_the_wording_then_the_spelling_then_the_least_worker():
    log = log_of(("t", "a", "GO"), ("t", "c", "go!"), ("t", "b", "go!"), ("t", "d", "stop"))
    assert aggregate(log).tasks[["output", "worker"]].to_numpy().tolist() == [["go!", "b"]]


def test_clean_up_can_be_turned_off():
    log = log_of(
        ("t", "a", "YES"), ("t", "b", "Yes."), ("t", "c", "yes!"), ("t", "d", "no"), ("t", "e", "no")
    )
    assert chosen(aggregate(log)) == {"t": "YES"}
    assert chosen(aggregate(log, clean=False)) == {"t": "no"}


def test_a_unanimous_log_is_finite_and_converges():
    result = aggregate(log_of(*((task, worker, "same") for task in "tu" for worker in "abc")))
    assert result.converged
    assert np.isfinite(result.workers["skill"]).all()


def test_the_cap_on_rounds_is_not_called_convergence():
    result = aggregate(generated()[0], n_iter=2)
    assert not result.converged
    assert "NOT converged after 2 rounds" in repr(result)


@pytest.mark.parametrize("scale", [0, 1e6])
def test_degenerate_answers_barely_move_the_other_workers(scale):
    log, _ = generated(3000, overlap=(7, 7), embedding=16)
    junk = log.drop_duplicates("task").head(4)
    junk = junk.assign(worker=list("wxyz"), output="zzz", embedding=[np.full(16, scale, np.float32)] * 4)
    before, after = (
        aggregate(each).workers.set_index("worker")["skill"] for each in (log, pd.concat([log, junk]))
    )
    assert (after[before.index] / before).median() == pytest.approx(1, abs=0.15)


def test_the_guard_beats_the_published_update_in_fewer_rounds():
    log, truth = generated(6000, overlap=(5, 5), words=15, workers=600)
    ours, unguarded = aggregate(log), aggregate(log, method="hrrasa")
    assert ours.manifest["rounds"] <= 15 < unguarded.manifest["rounds"]
    assert evaluate(ours, truth).scores["output"]["wer"] < evaluate(unguarded, truth).scores["output"]["wer"]


@pytest.mark.parametrize("embedding", [0, 8])
def test_a_large_task_that_keeps_its_vectors_fits_as_a_small_one_does(monkeypatch, embedding):
    log, _ = generated(300, overlap=(10, 30), embedding=embedding)
    expected = aggregate(log, method="rasa", n_iter=5)
    for module in (similarity, block, hrrasa, packing):
        monkeypatch.setattr(module, "MOST_VARIANTS", 4)
    assert_same_result(aggregate(log, method="rasa", n_iter=5), expected, ["tasks", "workers", "answers"])


def test_a_huge_tasks_sampled_gamma_is_near_the_exact_one_in_any_order(monkeypatch):
    log, truth = generated(900, overlap=(900, 900), words=40)
    result = aggregate(log)
    assert result.answers["local_skill"].nunique() > similarity.MOST_VARIANTS
    assert_same_result(aggregate(log.iloc[::-1]), result, ["tasks", "answers"])
    assert evaluate(result, truth).scores["output"]["wer"] == 0
    for module in (similarity, block, hrrasa, packing):
        monkeypatch.setattr(module, "MOST_VARIANTS", 900)
    exact = aggregate(log).answers["local_skill"]
    assert result.answers["local_skill"].tolist() == pytest.approx(exact.tolist(), abs=0.03)


def test_confidence_is_low_for_ties_and_lone_answers_and_grows_with_agreement():
    long = "the quick brown fox jumps over the lazy dog by the river"
    rows = [("lone", "a", "x"), ("tie", "p", f"{long} now"), ("tie", "q", f"{long} new")]
    rows += [
        (task, worker, "x") for task, workers in (("two", "ab"), ("five", "abcde")) for worker in workers
    ]
    confidence = column(aggregate(log_of(*rows)).tasks, "confidence")
    assert 0 == confidence["lone"] < confidence["tie"] < 0.5 < confidence["two"] < confidence["five"] < 1


def test_gold_is_returned_and_informs_the_other_tasks():
    rows = [
        (f"t{i}", worker, text)
        for i in range(6)
        for worker, text in (("a", f"right {i}"), ("b", f"guess{i}"))
    ]
    gold = pd.DataFrame({"task": [f"t{i}" for i in range(5)], "output": [f"Right {i}." for i in range(5)]})
    assert chosen(aggregate(log_of(*rows)))["t5"] == "guess5"
    result = aggregate(log_of(*rows), gold=gold)
    assert (chosen(result)["t0"], chosen(result)["t5"]) == ("Right 0.", "right 5")
    assert result.tasks["is_gold"].sum() == 5
    assert column(result.workers, "gold_agreement", "worker") == {"a": 1, "b": 0}


def test_under_the_guard_a_lone_answer_to_a_gold_task_counts():
    log = log_of(("t", "good", "north"), ("u", "bad", "pickle"))
    gold = pd.DataFrame({"task": ["t", "u"], "output": "north"})
    skill = column(aggregate(log, gold=gold).workers, "skill", "worker")
    assert skill["good"] > skill["bad"]
    assert aggregate(log, gold=gold, method="hrrasa").workers["skill"].isna().all()


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("chrf", lambda a, b: sentence_chrf(b, a)),
        (
            "bleu",
            lambda a, b: sentence_bleu(
                [b.split()], a.split(), smoothing_function=SmoothingFunction().method2
            ),
        ),
    ],
)
def test_a_similarity_can_be_named(name, score):
    first, second = "the ferry leaves at nine", "the fairy leaves at nine"
    answers = aggregate(
        log_of(("t", "a", first), ("t", "b", second)), output_similarity=name, lambda_out=1
    ).answers
    assert answers.set_index("worker")["local_skill"]["a"] == pytest.approx(score(first, second))
