"""What a result's tables and manifest hold, as docs/results.md, method.md and settings.md state it."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate
from scripts.forms import labels
from tests.logs import chosen, column, generated, generated_ratings, log_of


def test_a_gold_task_has_the_known_answer_no_worker_full_confidence_and_no_expected_error():
    result = aggregate(log_of(("g", "a", "typed"), ("g", "b", "typed")), gold=pd.Series({"g": "known"}))
    task = result.tasks.iloc[0]
    assert (task["output"], task["output_unaided"], pd.isna(task["worker"])) == ("known", "typed", True)
    assert (task["confidence"], task["expected_error"]) == (1, 0)


def test_a_worker_who_was_never_compared_with_anyone_has_no_skill():
    result = aggregate(log_of(("t", "a", "x"), ("t", "b", "x"), ("u", "alone", "y")))
    assert column(result.workers, "skill", "worker") == {"a": 1, "b": 1, "alone": None}


def test_a_raters_bias_is_the_mean_of_their_biases_in_the_columns():
    workers = aggregate(generated_ratings(300, spammers=0)[0], ratings="joy,fear").workers
    assert workers["bias"].tolist() == pytest.approx(
        ((workers["joy_bias"] + workers["fear_bias"]) / 2).tolist()
    )


def test_the_highlights_have_at_most_10_tasks_with_8_answers_of_500_characters():
    rows = [(task, worker, f"{task} {worker} " + "long " * 200) for task in range(12) for worker in range(9)]
    doubtful = aggregate(log_of(*rows)).manifest["highlights"]["tasks"]["doubtful"]
    assert [len(task["answers"]) for task in doubtful] == [8] * 10
    assert len(doubtful[0]["answers"][0]["answer"][0].removesuffix("…")) == 500


def test_the_highlights_chart_at_most_1000_workers():
    log = log_of(*((worker // 2, worker, "x") for worker in range(1010)))
    assert len(aggregate(log).manifest["highlights"]["workers"]["skill"]) == 1000


def test_the_rounds_stop_at_1e_9_for_text_and_at_1e_5_for_ratings_and_labels():
    text = aggregate(generated()[0]).manifest
    ratings = aggregate(generated_ratings(300)[0], ratings="joy").manifest
    assert text["loss_history"][-1] < 1e-9 <= text["loss_history"][-2]
    assert ratings["loss_history"][-1] < 1e-5 <= ratings["loss_history"][-2]
    assert [aggregate(labels(n)[0]).manifest["tolerance"] for n in (50, 2000)] == [1 / 16 / 250, 1e-5]


def test_a_zero_vector_scores_2_and_its_local_skill_is_the_floor():
    log = log_of(("t", "a", "x", [1.0, 0.0]), ("t", "b", "x", [1.0, 0.0]), ("t", "zero", "y", [0.0, 0.0]))
    answer = aggregate(log, method="hrrasa", ranks=True).answers.set_index("worker").loc["zero"]
    assert (answer["score"], answer["local_skill"]) == (2, pytest.approx(1e-6))


@pytest.mark.parametrize("answers", [2, 3, 7])
def test_the_confidence_of_equal_texts_goes_by_their_number_alone(answers):
    result = aggregate(log_of(*(("t", worker, "the ferry leaves") for worker in range(answers))))
    assert result.tasks["confidence"].item() == pytest.approx((answers - 1) / (answers - 0.75))


def test_naming_an_encoder_ignores_a_column_of_embeddings():
    log = log_of(("t", "a", "x", [0.0, 1.0]), ("t", "b", "y", [1.0, 0.0]), ("t", "c", "z", [np.nan, 0.0]))
    result = aggregate(log, encoder=lambda text: [1.0, 2.0, 3.0], keep_embeddings=True)
    assert (len(result.answers), list(result.tasks["embedding"][0])) == (3, [1, 2, 3])


def test_an_encoder_gets_the_cleaned_text_unless_clean_is_off():
    seen = set()

    def encode(text):
        seen.add(text)
        return [1.0]

    log = log_of(("t", "a", "The Ferry!"))
    assert chosen(aggregate(log, encoder=encode)) == {"t": "The Ferry!"}
    assert "the ferry" in seen and "The Ferry!" not in seen
    aggregate(log, encoder=encode, clean=False)
    assert "The Ferry!" in seen
