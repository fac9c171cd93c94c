"""Test with a real encoder and a real language model, and with crowd-kit as an oracle."""

import shutil

import numpy as np
import pandas as pd
import psutil
import pytest
from nltk.translate.gleu_score import sentence_gleu

from hrrasa_spark import HRRASA, RASA, SettingsError, TextHRRASA, aggregate
from hrrasa_spark.fields.text import encoders
from hrrasa_spark.fields.text.fusion.language_model import load_language_model
from tests.logs import CASES, assert_same_table, chosen, crowdwsa, log_of

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PARAPHRASES = log_of(
    ("t", "a", "a physician"),
    ("t", "b", "the doctor"),
    ("t", "c", "the docker"),
    ("t", "d", "medical practitioner"),
)


@pytest.fixture(scope="module")
def model():
    return encoders._load_model(MODEL)


def test_a_model_by_name_folder_or_method_sees_meaning(model, tmp_path):
    model.save(str(tmp_path))
    assert chosen(aggregate(PARAPHRASES, lambda_emb=1))["t"] in ("the doctor", "the docker")
    for encoder in (MODEL, tmp_path, model, model.encode):
        result = aggregate(PARAPHRASES, encoder=encoder, keep_embeddings=True)
        assert result.workers.set_index("worker")["skill"].idxmin() == "c"
        assert result.tasks["embedding"][0] == pytest.approx(
            model.encode(result.tasks["output"][0]), abs=1e-5
        )


def test_a_model_is_loaded_once_and_gets_distinct_texts_in_one_call(model, monkeypatch):
    calls, encode, loads = [], model.encode, encoders._load_model.cache_info().misses
    monkeypatch.setattr(
        model, "encode", lambda texts, **options: calls.append(texts) or encode(texts, **options)
    )
    TextHRRASA(MODEL).fit(pd.concat([PARAPHRASES, PARAPHRASES.assign(task="u")]))
    assert ([sorted(texts) for texts in calls], encoders._load_model.cache_info().misses) == (
        [sorted(PARAPHRASES["output"])],
        loads,
    )


def test_a_folder_that_is_no_model_is_named(tmp_path):
    with pytest.raises(SettingsError, match="Cannot load the encoder"):
        aggregate(PARAPHRASES, encoder=tmp_path / "absent")


def test_a_model_on_spark_equals_pandas(on_spark):
    ours, expected = (run(CASES / "spam_pair.csv", encoder=MODEL, n_iter=3) for run in (on_spark, aggregate))
    assert chosen(ours) == chosen(expected)
    assert_same_table(ours.workers, expected.workers, rtol=1e-3)


@pytest.mark.parametrize("with_gold", [False, True])
@pytest.mark.parametrize("name", ["J1", "T1", "T2"])
def test_hrrasa_equals_crowd_kits(data, model, name, with_gold):
    from crowdkit import aggregation

    log, truth = crowdwsa(data, name)
    log["embedding"] = list(model.encode(log["output"].tolist()).astype(float))
    gold = (
        pd.Series(list(model.encode(truth["output"].tolist()).astype(float)), truth["task"])[::4]
        if with_gold
        else None
    )
    theirs = aggregation.HRRASA(output_similarity=lambda a, b: sentence_gleu([a.split()], b.split()))
    expected, ours = theirs.fit_predict(log, gold), HRRASA()
    found = ours.fit_predict(log, gold)

    assert (found.index.equals(expected.index), list(found.columns)) == (True, list(expected.columns))
    assert ours.loss_history_ == pytest.approx(theirs.loss_history_, rel=1e-5)
    for attribute in ("skills_", "prior_skills_"):
        assert getattr(ours, attribute).to_dict() == pytest.approx(
            getattr(theirs, attribute).to_dict(), rel=1e-6
        )
    assert ours.weights_["weight"].to_dict() == pytest.approx(theirs.weights_["weight"].to_dict(), rel=1e-6)
    assert np.stack(ours.aggregated_embeddings_) == pytest.approx(
        np.stack(theirs.aggregated_embeddings_), abs=1e-6
    )
    pd.testing.assert_frame_equal(
        ours.scores_[["output", "score"]], theirs.scores_[["output", "score"]], atol=1e-9
    )
    for task in found.index[found["output"] != expected["output"]]:
        scores = theirs.scores_.loc[task].groupby("output")["score"].min()
        assert scores[found["output"][task]] == pytest.approx(scores.min(), abs=1e-9)


def test_rasa_equals_crowd_kits(data, model):
    from crowdkit import aggregation

    log, _ = crowdwsa(data, "T1")
    log["embedding"] = list(model.encode(log["output"].tolist()).astype(float))
    assert RASA().fit(log).skills_.to_dict() == pytest.approx(
        aggregation.RASA().fit(log).skills_.to_dict(), rel=1e-6
    )


LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M"
HOMOPHONES = log_of(
    ("t", "a", "she poured the flower and the sugar into the mixing bowl"),
    ("t", "b", "she poured the flour and the sugar into the mixing bowl"),
    ("u", "a", "he picked a flower from the garden for his mother"),
    ("u", "b", "he picked a flour from the garden for his mother"),
    ("v", "a", "nothing here is in doubt"),
    ("v", "b", "nothing here is in doubt"),
)


def test_a_tree_of_texts_scores_as_each_text_does_alone():
    groups = [
        ["the ferry leaves at nine", "the ferry leaves at night", "the fairy leaves", "the"],
        ["a b", ""],
    ]
    read = load_language_model(LANGUAGE_MODEL).log_probabilities
    alone = [read([[text]])[0][0] for group in groups for text in group]
    assert np.concatenate(read(groups)) == pytest.approx(alone, abs=0.4)
    assert alone[-1] == 0 > alone[3] > alone[2]


def test_a_language_model_chooses_between_homophones_and_reads_only_disputed_texts(monkeypatch):
    model, texts = load_language_model(LANGUAGE_MODEL), []
    read = model.log_probabilities
    monkeypatch.setattr(
        model, "log_probabilities", lambda groups: texts.extend(map(str, groups)) or read(groups)
    )
    tasks = aggregate(HOMOPHONES, fuse=True, language_model=LANGUAGE_MODEL).tasks
    assert [text.split()[3] for text in tasks["fused"][:2]] == ["flour", "flower"]
    assert texts and "nothing" not in "".join(texts)


def test_on_spark_the_models_work_is_done_once(on_spark, tmp_path):
    loaded = load_language_model(LANGUAGE_MODEL)
    for part in (loaded._model, loaded._tokenizer):
        part.save_pretrained(tmp_path / "model")
    result = on_spark(HOMOPHONES, fuse=True, language_model=tmp_path / "model", partitions=1)
    shutil.rmtree(tmp_path / "model")
    for worker in psutil.Process().children(recursive=True):  # Python workers have the model loaded.
        if "pyspark.daemon" in worker.cmdline() and "pyspark.daemon" in worker.parent().cmdline():
            worker.kill()
    assert [text.split()[3] for (text,) in result.tasks.orderBy("task").select("fused").take(2)] == [
        "flour",
        "flower",
    ]


def test_a_language_model_that_is_not_there_is_named(tmp_path):
    with pytest.raises(SettingsError, match="Cannot load the language model"):
        aggregate(HOMOPHONES, fuse=True, language_model=tmp_path)
