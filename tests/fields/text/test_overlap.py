"""Tests of the kernels that compare texts, against NLTK, plain Python and their documented examples."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.gleu_score import sentence_gleu
from scipy import sparse

from hrrasa_spark.core import vector_bytes
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.overlap import gleu
from hrrasa_spark.fields.text.similarity import Comparison
from hrrasa_spark.fields.text.vectors import DenseVectors, NgramVectors
from hrrasa_spark.fields.text.words import split_words
from tests.fields.text.reference import ngram_counts

sentences = st.lists(st.sampled_from(["a", "b", "the", "then", "天", "naïve"]), max_size=12).map(" ".join)
# A panel's tasks all have the same number of texts, m.
panels = st.integers(1, 4).flatmap(
    lambda m: st.lists(st.lists(sentences, min_size=m, max_size=m), min_size=1, max_size=4)
)


def as_panel(tasks):
    """Return the words of all the tasks' texts, and the (tasks, m) array of the texts' positions."""
    texts = [text for task in tasks for text in task]
    return split_words(pa.array(texts), clean=False), np.arange(len(texts)).reshape(len(tasks), -1)


def dot(first_counts, second_counts):
    return sum(count * second_counts[ngram] for ngram, count in first_counts.items())


def cosine(first_text, second_text):
    """Compute the cosine of two texts' character n-gram counts in plain Python, without hashing."""
    first = ngram_counts(first_text)
    second = ngram_counts(second_text)
    squared_norms = dot(first, first) * dot(second, second)
    return dot(first, second) / squared_norms**0.5 if squared_norms else 0


@given(panels)
def test_gleu_equals_nltks(tasks):
    expected = [[[sentence_gleu([a.split()], b.split()) for b in task] for a in task] for task in tasks]
    assert gleu(*as_panel(tasks)).tolist() == expected


@given(panels)
def test_the_encoder_gives_the_cosine_of_ngram_counts(tasks):
    words, panel = as_panel(tasks)
    expected = [[[cosine(a, b) for b in task] for a in task] for task in tasks]
    assert NgramVectors.encode(words).gram(panel) == pytest.approx(np.array(expected), abs=1e-12)


def test_texts_too_long_for_float32_are_still_exact():
    task = ["the then " * 6000 + "a", "the then " * 6000 + "b"]
    words, panel = as_panel([task])
    assert 1 - NgramVectors.encode(words).gram(panel)[0, 0, 1] == pytest.approx(1 - cosine(*task), rel=1e-5)
    assert gleu(words, panel)[0, 0, 1] == sentence_gleu([task[0].split()], task[1].split())


def test_the_encoders_gram_dots_and_blend_agree():
    words, panel = as_panel([["the then a", "then b", "naïve the the"]])
    vectors = NgramVectors.encode(words)
    weights = np.array([0.5, 0.3, 0.2])
    gram = vectors.gram(panel)[0]
    assert vectors.dots(weights) == pytest.approx(gram @ weights)
    blended = np.array(vectors.weighted_sums(sparse.csr_matrix(weights[None])).to_pylist()[0]["values"])
    assert blended @ blended == pytest.approx(weights @ gram @ weights)


@pytest.mark.parametrize("binary", [pa.binary(), pa.large_binary()])
def test_packed_embeddings_come_back_from_any_slice(binary):
    lists = pa.array([[9.0], [1.0, 2.0], None, [3.0, 4.0]], pa.list_(pa.float32()))
    packed = vector_bytes.packed(lists[1:], binary)
    assert vector_bytes.unpacked(packed[1:]).to_pylist() == [[], [3.0, 4.0]]


def test_a_count_too_large_for_uint16_does_not_spill_into_the_next_text():
    task = ["a " * 70_000 + "b " * 30_000, "a b b", "b"]
    words, panel = as_panel([task])
    expected = [[cosine(a, b) for b in task] for a in task]
    assert NgramVectors.encode(words).gram(panel)[0] == pytest.approx(np.array(expected))


def test_the_documented_example_of_gleu():
    assert gleu(*as_panel([["the cat sat", "the cat ran off"]]))[0, 0, 1] == 3 / 10


def test_the_documented_example_of_the_encoder():
    words, panel = as_panel([["cat", "cats"]])
    assert NgramVectors.encode(words).gram(panel)[0, 0, 1] == pytest.approx(6 / np.sqrt(9 * 12))


def test_the_documented_example_of_local_reliability():
    words, _ = as_panel([["red car", "red cab"]])
    unit_vectors_one_apart = DenseVectors.of(np.array([[1, 0], [0.5, np.sqrt(0.75)]]))
    comparison = Comparison(unit_vectors_one_apart, words.lengths, partial(gleu, words), (0.5, 0.5))
    compared = comparison.run(sizes=np.array([2]), counts=np.array([2, 1]))
    assert compared.gamma == pytest.approx([0.68, 0.35], abs=0.005)


def test_the_documented_example_of_edit_distances():
    words, _ = as_panel([["the cat sat", "the dog sat down"]])
    texts = CodedTexts.of(words)
    assert texts.error_rates(given=np.array([1]), true=np.array([0])).tolist() == [2 / 3]
    assert texts.disagreements(np.array([0, 0])).tolist() == [2 / 4, 2 / 4]
