import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hrrasa_spark import aggregate, evaluate
from hrrasa_spark.engines import engine
from hrrasa_spark.fields.text.fitted import fitted
from hrrasa_spark.fields.text.fusion.candidates import MAX_EXTRA_WORDS
from hrrasa_spark.fields.text.fusion.fuse import Fusion, ScoredAnswers
from hrrasa_spark.fields.text.fusion.segments import cut_at_anchors
from hrrasa_spark.fields.text.fusion.style import Style
from hrrasa_spark.fields.text.words import split_words
from tests.logs import chosen, column, generated, log_of


def one_task(*texts):
    return log_of(*(("t", f"w{i}", text) for i, text in enumerate(texts)))


@pytest.mark.parametrize(
    ("texts", "fused"),
    [
        (
            [
                "The fairy leaves at nine, Tom.",
                "The ferry leafs at nine, Tom.",
                "The ferry leaves at night, Tom.",
            ],
            "The ferry leaves at nine, Tom.",
        ),
        (
            ["one three four five six", "one two three um four five six", "one two three four five"],
            "one two three four five six",
        ),
        (["今天天汽很好。", "今天天气狠好。", "金天天气很好。"], "今天天气很好。"),
        (["我们今天去公园", "我门今天去公园玩", "我们今天区公园玩"], "我们今天去公园玩"),
    ],
)
def test_fusion_mends_a_different_slip_in_every_answer(texts, fused):
    result = aggregate(one_task(*texts), fuse=True)
    assert column(result.tasks, "fused") == {"t": fused}
    assert chosen(result)["t"] in texts


def test_fusion_lowers_the_error_on_a_generated_log():
    log, truth = generated(3000, overlap=(4, 6), words=25)
    scores = evaluate(aggregate(log, fuse=True), truth).scores
    assert scores["fused"]["wer"] < 0.85 * scores["output"]["wer"]


def test_fusion_does_not_depend_on_row_order_or_batches(monkeypatch):
    log, _ = generated(2000, words=20)
    expected = column(aggregate(log, fuse=True).tasks, "fused")
    monkeypatch.setattr(engine, "BATCH_ROWS", 150)
    assert column(aggregate(log.sample(frac=1, random_state=0), fuse=True).tasks, "fused") == expected


@pytest.mark.parametrize("words", [100, 5_000])
def test_a_long_recording_is_fused_in_segments_though_one_worker_stops_and_one_skips(words):
    true = [f"w{i * i % 977}" for i in range(words)]
    texts = [["slip" if i % 11 == slip else word for i, word in enumerate(true)] for slip in (0, 3, 6, 9)]
    texts += [true[: words // 3], true[:20] + true[words // 2 :], ["junk"] * (words + MAX_EXTRA_WORDS + 1)]
    assert aggregate(one_task(*map(" ".join, texts)), fuse=True).tasks["fused"][0].split() == true


def test_long_transcripts_are_not_taken_for_translations_because_their_common_words_recur():
    log, truth = generated(60, overlap=(5, 5), words=1500)
    random = np.random.default_rng(0)
    log["output"] = [
        " ".join(random.choice(words) if random.random() < 0.15 else word for word in words)
        for words in (np.array(text.split()) for text in log["output"])
    ]
    scores = evaluate(aggregate(log, fuse=True), truth).scores
    assert scores["fused"]["wer"] < scores["output"]["wer"] / 2


def test_gold_lone_and_empty_tasks_keep_their_output():
    log = log_of(("empty", "a", ""), ("lone", "a", "x y"), ("gold", "a", "p q"), ("gold", "b", "p r"))
    result = aggregate(log, fuse=True, gold=pd.DataFrame({"task": ["gold"], "output": ["known"]}))
    assert column(result.tasks, "fused") == chosen(result)
    assert chosen(result)["gold"] == "known"


@pytest.mark.parametrize(("weight", "winner"), [(0, "window"), (50, "harbo")])
def test_similar_spellings_support_each_other_by_their_fitted_weight(monkeypatch, weight, winner):
    monkeypatch.setitem(fitted()["vote"], "similarity_weight", weight)
    words = ("harbour", "harbor", "harbours", "window", "window")
    ends = ("at one", "at two", "at one", "on one", "at one now")
    rows = [("t", i, f"we met by the old {words[i]} {ends[i]}") for i in range(5)]
    assert winner in aggregate(log_of(*rows), fuse=True).tasks["fused"][0]


def test_answers_that_put_their_words_in_other_orders_are_not_fused():
    log = one_task(
        "Yesterday my sister bought a red car in town",
        "In town my sister got a red car yesterday",
        "My sister yesterday in town purchased one red car",
        "A red car was bought by my sister in town yesterday",
        "my sister bought in town yesterday a car that is red",
    )
    result = aggregate(log, fuse=True)
    assert column(result.tasks, "fused") == chosen(result)


@pytest.mark.parametrize(
    "texts",
    [
        ["the fairy leaves at|nine|sharp", "the ferry leaves|nine|sharp", "the the leaves at|nine|sharp"],
        ["|one|two", "um|one|two too"],
        ["|a b c d e|f", "|a d e b c|f"],  # Words that change places cannot all be anchors.
        ["the cat sat on a mat", "a cat sat on the mat", "the end"],  # Each has one `the`, by chance.
        ["a b" + " x" * 20, "x " * 20 + "a b"],
        ["a a b", "c b d d", "c"],
    ],
)
def test_texts_are_cut_at_the_words_that_all_have_once_and_in_one_order(texts):
    words = split_words(pa.array([text.replace("|", " ").strip() for text in texts * 2]), clean=False)
    segments = cut_at_anchors(words, np.array([len(texts)] * 2))
    found = [[] for _ in texts * 2]
    for text, start, length in zip(segments.text, segments.starts, segments.lengths, strict=True):
        found[text].append(" ".join(words.vocabulary[words.ids[start : start + length]]))
    assert list(map("|".join, found)) == texts * 2


def scored_answers(*texts):
    """Return the answers of equally reliable workers to one task, of which the first is chosen."""
    count = len(texts)
    return ScoredAnswers(
        task=np.zeros(count, np.int64),
        text=pa.array(texts),
        text_id=np.unique(texts, return_inverse=True)[1],
        worker_key=np.arange(count, dtype=np.uint64),
        gamma=np.ones(count),
        beta=np.ones(count),
        weight=np.ones(count),
        heads=np.ones(count),
        is_left_out=np.zeros(count, bool),
        score=np.zeros(count),
        chosen=np.array([0]),
        is_gold=np.array([False]),
    )


def test_a_pending_fusion_is_finished_after_pickling_with_the_statistics_of_several_batches():
    answers = scored_answers("the fairy leaves", "the ferry leafs", "a ferry leaves")
    pending = pickle.loads(pickle.dumps(Fusion().begin(answers, style=Style(case="upper"), clean=True)))
    log = pending.statistics() + pending.statistics()
    assert (log.workers.words.tolist(), log.workers.missed.tolist()) == ([6, 6, 6], [2, 2, 2])
    texts, errors = pending.finish(log, answers.text[:1], None)
    assert (texts.to_pylist(), errors) == (["THE FERRY LEAVES"], None)


def test_a_batch_with_nothing_to_vote_on_has_no_statistics_and_is_still_styled():
    answers = scored_answers("the ferry", "the ferry")
    pending = Fusion().begin(answers, style=Style(case="upper"), clean=True)
    assert pending.statistics() is None
    texts, errors = pending.finish(None, answers.text[:1], np.array([0.1]))
    assert (texts.to_pylist(), errors.tolist()) == (["THE FERRY"], [0.1])
