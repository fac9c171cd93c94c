import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.gleu_score import sentence_gleu
from scipy import sparse

from hrrasa_spark.core import embedding_bytes
from hrrasa_spark.fields.text.overlap import gleu
from hrrasa_spark.fields.text.vectors import NgramVectors
from hrrasa_spark.fields.text.words import split_words
from tests.fields.text.reference import ngram_counts

sentences = st.lists(st.sampled_from(["a", "b", "the", "then", "天", "naïve"]), max_size=12).map(" ".join)
stacks = st.integers(1, 4).flatmap(
    lambda m: st.lists(st.lists(sentences, min_size=m, max_size=m), min_size=1, max_size=4)
)


def stacked(tasks):
    texts = [text for task in tasks for text in task]
    return split_words(pa.array(texts), clean=False), np.arange(len(texts)).reshape(len(tasks), -1)


def cosine(a, b):
    a, b = ngram_counts(a), ngram_counts(b)
    norms = sum(n * n for n in a.values()) * sum(n * n for n in b.values())
    return sum(a[gram] * b[gram] for gram in a) / norms**0.5 if norms else 0


@given(stacks)
def test_gleu_equals_nltks(tasks):
    expected = [[[sentence_gleu([a.split()], b.split()) for b in task] for a in task] for task in tasks]
    assert gleu(*stacked(tasks)).tolist() == expected


@given(stacks)
def test_the_encoder_gives_the_cosine_of_ngram_counts(tasks):
    words, stack = stacked(tasks)
    expected = [[[cosine(a, b) for b in task] for a in task] for task in tasks]
    assert NgramVectors.encode(words).gram(stack) == pytest.approx(np.array(expected), abs=1e-12)


def test_texts_too_long_for_float32_are_still_exact():
    task = ["the then " * 6000 + "a", "the then " * 6000 + "b"]
    words, stack = stacked([task])
    assert 1 - NgramVectors.encode(words).gram(stack)[0, 0, 1] == pytest.approx(1 - cosine(*task), rel=1e-5)
    assert gleu(words, stack)[0, 0, 1] == sentence_gleu([task[0].split()], task[1].split())


def test_the_encoders_three_products_agree():
    words, stack = stacked([["the then a", "then b", "naïve the the"]])
    vectors, weights = NgramVectors.encode(words), np.array([0.5, 0.3, 0.2])
    gram = vectors.gram(stack)[0]
    assert vectors.dots(weights) == pytest.approx(gram @ weights)
    blended = np.array(vectors.blend(sparse.csr_matrix(weights[None])).to_pylist()[0]["values"])
    assert blended @ blended == pytest.approx(weights @ gram @ weights)


@pytest.mark.parametrize("binary", [pa.binary(), pa.large_binary()])
def test_packed_embeddings_come_back_from_any_slice(binary):
    lists = pa.array([[9.0], [1.0, 2.0], None, [3.0, 4.0]], pa.list_(pa.float32()))
    assert embedding_bytes.unpacked(embedding_bytes.packed(lists[1:], binary)[1:]).to_pylist() == [
        [],
        [3.0, 4.0],
    ]


def test_a_count_too_large_for_its_lane_does_not_spill_into_the_next_text():
    task = ["a " * 70_000 + "b " * 30_000, "a b b", "b"]
    words, stack = stacked([task])
    expected = [[cosine(a, b) for b in task] for a in task]
    assert NgramVectors.encode(words).gram(stack)[0] == pytest.approx(np.array(expected))
