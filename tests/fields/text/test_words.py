"""Tests of how texts are split into words and cleaned up."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hrrasa_spark.core.cells import is_blank
from hrrasa_spark.fields.text.words import split_with_spelling, split_words


def cleaned(text):
    """Return the words that one text is compared as, with spaces between them."""
    return split_words(pa.array([text]), clean=True).joined()[0]


@pytest.mark.parametrize(
    ("typed", "compared"),
    [
        ("  Hello,\tWORLD!\n", "hello world"),
        ("It’s 'fine' (really)…", "it's fine really"),
        ("yes,no", "yes no"),
        ("air-tight - well", "airtight well"),
        ("3.5, 1,000 at 9:30 or .5.", "3.5 1,000 at 9:30 or .5"),
        ("-4 C++ C# 50% $5 2² 1-2", "-4 c++ c# 50% $5 2² 1-2"),
        ("ＡＢＣ Straße", "abc strasse"),
        ("ca\u0309m\u00a0xu\u0301c\u200b", "cảm xúc"),
        ("今天很好。OK", "今 天 很 好 ok"),
        ("か\u3099き", "が き"),
        ("दिल है।", "दिल है"),
        (":)", ":)"),
        ("(500) (see 2) - 4 —5", "(500) see 2 - 4 -5"),
        ("Ask Jo-Ann@Lee.org, or (t.co/Ab).", "ask jo-ann@lee.org or t.co/Ab"),
        ("If A != b:\r\n  go()", "If A != b: ¶·· go()"),
        ("5' 5” \"5\" '5' 5'11\".", "5' 5\" 5 5 5'11\""),
    ],
)
def test_clean_up_drops_form_and_keeps_meaning(typed, compared):
    assert cleaned(typed) == compared


@given(st.lists(st.text(max_size=12), min_size=1, max_size=6))
def test_without_clean_up_words_are_those_of_str_split(texts):
    assert split_words(pa.array(texts), clean=False).joined() == [" ".join(text.split()) for text in texts]


@given(st.lists(st.text("ab.-'天 \u00a0", max_size=8), min_size=1, max_size=6))
def test_a_text_is_cleaned_alike_whatever_shares_its_batch(texts):
    words = split_words(pa.array(texts), clean=True)
    assert words.joined() == [cleaned(text) for text in texts]
    assert len(set(words.fingerprints())) == len(set(words.joined()))


def test_a_text_is_blank_if_it_has_no_visible_character():
    texts = pa.array([None, "", " \t\n", "\u200b\u3000", "0", "."])
    assert is_blank(texts).tolist() == [True, True, True, True, False, False]


def test_each_word_keeps_the_punctuation_around_it():
    _, spelling = split_with_spelling(pa.array(["« Oui, bien ! »", "好。"]), clean=True)
    assert spelling.each() == ["« Oui, ", "bien ! » ", "好。"]


def test_a_dash_that_ends_a_text_is_not_the_minus_sign_of_the_next_text():
    words = split_words(pa.array(["up -", "4", "up - 4"]), clean=True)
    assert words.joined() == ["up", "4", "up - 4"]


def test_a_fingerprint_depends_on_the_order_of_the_words():
    fingerprints = split_words(pa.array(["red car", "Red car!", "car red"]), clean=True).fingerprints()
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_a_text_has_a_sketch_from_five_words_on_whatever_shares_its_batch():
    sketches = split_words(pa.array(["a b c d e", "a b c d", "a b c d e"]), clean=True).sketches()
    assert sketches[1] == 0
    assert sketches[0] == sketches[2] != 0
