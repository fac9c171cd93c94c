"""Test fusion with a word list. The language model is tested in tests/integration/test_models.py."""

import numpy as np
import pytest

from hrrasa_spark import SettingsError, aggregate
from hrrasa_spark.engines import engine
from hrrasa_spark.fields.text.fusion import revision
from hrrasa_spark.fields.text.fusion.edits import EditKind
from scripts.sample import SENTENCES
from tests.logs import assert_same_table, column, generated, log_of


def fused(*texts, language="en"):
    rows = [("t", f"w{i}", text) for i, text in enumerate(texts)]
    return column(aggregate(log_of(*rows), fuse=True, language=language).tasks, "fused")["t"]


def favour(monkeypatch, *kinds):
    """Replace the classifier with one that wants every edit of these kinds, or all if none is given."""

    def probabilities(draft, edits, scorer):
        return np.array(
            [[0, 0, 1] if not kinds or edit.kind in kinds else [1, 0, 0] for edit in edits], float
        )

    monkeypatch.setattr(revision, "outcome_probabilities", probabilities)


@pytest.mark.parametrize(
    ("language", "text", "right", "wrong"),
    [
        ("en", "we will meet at the {} on the hill", "castle", "caslte"),
        ("de", "wir treffen uns morgen am {} in der stadt", "bahnhof", "bahnhfo"),
        ("ru", "мы встретимся завтра на {} в городе", "вокзале", "вакзале"),
        ("pt-BR", "nós vamos nos encontrar na {} da cidade", "estação", "estaçaõ"),
    ],
)
def test_between_two_workers_a_word_beats_a_misspelling(language, text, right, wrong):
    assert fused(text.format(wrong), text.format(right), language=language) == text.format(right)


def test_a_word_that_nobody_typed_is_written_where_the_spellings_point_to_it():
    texts = (f"it was a {word} morning in the village" for word in ("beautifull", "beutiful", "beautful"))
    assert fused(*texts) == "it was a beautiful morning in the village"


@pytest.mark.parametrize(
    ("kind", "typed", "mended"),
    [
        (EditKind.JOINED, "news paper,", "newspaper,"),
        (EditKind.SPLIT, "redkettle,", "red kettle,"),
        (EditKind.RESPELT, "(kettlle)", "(kettle)"),
    ],
)
def test_words_are_joined_split_and_respelt_with_their_marks(monkeypatch, kind, typed, mended):
    favour(monkeypatch, kind)
    assert (
        fused(*(f"he put the {typed} down {end}" for end in ("here", "here.", "there")))
        == f"he put the {mended} down here"
    )


def test_whatever_a_model_wants_agreed_names_and_numbers_stay_and_nothing_is_added(monkeypatch):
    favour(monkeypatch)
    agreed, other = "we paid Kowalsky 415 pounds for the horse", "we paid Kowalski 450 pounds for a horse"
    assert fused(agreed, agreed, agreed + ".", other) == "we paid Kowalsky 415 pounds for a horse"


def test_texts_in_another_language_get_the_plain_vote():
    log, _ = generated(600, overlap=(3, 5), words=20)
    plain, listed = (column(aggregate(log, fuse=True, language=code).tasks, "fused") for code in (None, "ru"))
    assert listed == plain


def slipped():
    random = np.random.default_rng(0)

    def typed(text):
        return " ".join(word[:-1] + "x" if random.random() < 0.2 else word for word in text.split())

    return log_of(*((i, worker, typed(text)) for i, text in enumerate(SENTENCES) for worker in "abc"))


def test_the_result_does_not_depend_on_order_or_batches(monkeypatch):
    expected = aggregate(slipped(), fuse=True, language="en").tasks
    monkeypatch.setattr(engine, "BATCH_ROWS", 20)
    assert_same_table(aggregate(slipped()[::-1], fuse=True, language="en").tasks, expected, rtol=1e-4)


def test_spark_revises_as_pandas_does(on_spark):
    settings = {"fuse": True, "language": "en", "n_iter": 2}
    assert_same_table(
        on_spark(slipped(), **settings).tasks, aggregate(slipped(), **settings).tasks, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"language": "en"}, "are for fuse"), ({"language": "xx", "fuse": True}, "no word list for 'xx'")],
)
def test_a_language_that_cannot_be_used_is_refused(settings, message):
    with pytest.raises(SettingsError, match=message):
        aggregate(log_of(("t", "a", "x")), **settings)
