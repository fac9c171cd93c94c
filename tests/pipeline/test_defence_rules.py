"""How rings, pasted answers, gold and closed sets change the weights, as docs/defences.md states it."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import SettingsError, aggregate
from tests.logs import column, log_of, reasons

EXCUSE = "sorry but I cannot listen to audio files here"


def sentence(seed, words=8):
    """Return a text that has next to nothing in common with that of any other seed."""
    letters = np.random.default_rng(seed).choice(list("abcdefghijklmnopqrstuvwxyz"), (words, 6))
    return " ".join("".join(word) for word in letters)


def honest_rows(tasks, workers=4):
    """Return the rows of workers who take turns to get one word of their task wrong."""
    rows = []
    for task in range(tasks):
        for worker in range(workers):
            words = sentence(task).split()
            if task % workers == worker:
                words[worker] = f"slip{task}"
            rows.append((task, f"honest {worker}", " ".join(words)))
    return rows


def copied_rows(accounts, tasks):
    return [(task, f"copier {i}", sentence(1000 + task)) for task in range(tasks) for i in range(accounts)]


def weight_factors(result):
    """Return, by worker, the mean share of γ β that the defences leave to their answers."""
    answers = result.answers
    factors = answers["weight"] / (answers["local_skill"] * answers["skill"])
    return factors.groupby(answers["worker"]).mean()


@pytest.mark.parametrize("accounts", [2, 3])
def test_a_rings_accounts_share_the_weight_of_one_and_nobody_is_removed(accounts):
    result = aggregate(log_of(*honest_rows(40), *copied_rows(accounts, 40)))
    factors = weight_factors(result)
    assert (factors["copier 0"], factors["honest 0"]) == pytest.approx((1 / accounts, 1))
    assert (result.workers["removed"].any(), reasons(result)) == (False, {})


@pytest.mark.parametrize(("tasks", "is_ring"), [(2, False), (6, True)])
def test_accounts_are_a_ring_only_if_they_share_errors_in_enough_tasks(tasks, is_ring):
    result = aggregate(log_of(*honest_rows(40), *copied_rows(2, tasks)))
    assert result.manifest["counts"]["workers_in_rings"] == (2 if is_ring else 0)


def test_two_rings_get_a_number_each():
    others = [(task, f"other {i}", sentence(2000 + task)) for task in range(40) for i in range(2)]
    ring = column(aggregate(log_of(*honest_rows(40), *copied_rows(2, 40), *others)).workers, "ring", "worker")
    assert ring["copier 0"] == ring["copier 1"] != ring["other 0"] == ring["other 1"]
    assert None not in (ring["copier 0"], ring["other 0"])


def pasted(*rows):
    """Count the answers that are found to be pasted, when these rows join 40 honest tasks."""
    return aggregate(log_of(*honest_rows(40, workers=2), *rows)).manifest["counts"]["answers_pasted"]


@pytest.mark.parametrize(("tasks", "found"), [(2, 0), (3, 3)])
def test_an_answer_is_pasted_if_it_recurs_in_three_tasks(tasks, found):
    assert pasted(*((task, f"account {task}", EXCUSE) for task in range(tasks))) == found


def test_a_pasted_answer_has_no_weight_and_its_workers_other_answers_keep_theirs():
    rows = [(task, "paster", EXCUSE if task < 5 else sentence(task)) for task in range(40)]
    answers = aggregate(log_of(*honest_rows(40, workers=2), *rows)).answers.query("worker == 'paster'")
    assert set(answers["task"][answers["weight"] < 1e-6]) == set(range(5))


def test_near_copies_count_as_one_pasted_answer():
    text = sentence(999, words=40)
    assert pasted(*((task, f"account {task}", f"{text} bye{task}") for task in range(10))) >= 8


@pytest.mark.parametrize(("words", "accounts", "found"), [(4, "abcd", 0), (4, "aaaa", 4), (5, "abcd", 4)])
def test_an_answer_of_under_five_words_is_pasted_only_if_one_worker_repeats_it(words, accounts, found):
    assert pasted(*((task, account, sentence(999, words)) for task, account in enumerate(accounts))) == found


@pytest.mark.parametrize("right", [18, 14, 8, 0])
def test_under_four_fifths_of_the_best_agreement_with_gold_weight_falls_as_the_fourth_power(right):
    """Two perfect answers are added to both sides, so 14 of 18 is exactly four fifths."""
    rows = [(task, "best", sentence(task)) for task in range(18)]
    rows += [(task, "tested", sentence(task if task < right else 1000 + task)) for task in range(18)]
    gold = pd.Series([sentence(task) for task in range(18)])
    factors = weight_factors(aggregate(log_of(*rows), gold=gold))
    share = (right + 2) / (18 + 2)
    assert (factors["tested"], factors["best"]) == pytest.approx((min(share / 0.8, 1) ** 4, 1), rel=0.01)


def test_gold_that_nobody_gets_right_costs_nobody_weight():
    gold = pd.Series([sentence(1000 + task) for task in range(20)])
    assert weight_factors(aggregate(log_of(*honest_rows(40)), gold=gold)).tolist() == pytest.approx([1] * 4)


def is_compared_as_codes(*rows, **settings):
    """Tell whether `very poor` is no nearer to `very good` than `fair` is, in a log with these rows too.

    The probe adds eight answers with three distinct texts, all of which recur.
    """
    probe = []
    for task in (-1, -2):
        probe += [(task, "near", "very good"), (task, "b", "very poor")]
        probe += [(task - 2, "far", "very good"), (task - 2, "b", "fair")]
    agreement = column(aggregate(log_of(*probe, *rows), **settings).answers, "local_skill", "worker")
    return agreement["near"] == pytest.approx(agreement["far"])


@pytest.mark.parametrize(("distinct", "is_closed"), [(256, True), (257, False)])
def test_a_log_of_at_most_256_distinct_texts_is_compared_as_codes(distinct, is_closed):
    rows = [(task, "a", f"code {task // 2}") for task in range(2 * (distinct - 3))]
    assert is_compared_as_codes(*rows) == is_closed


@pytest.mark.parametrize(("unique", "is_closed"), [(2, True), (3, False)])
def test_a_log_is_compared_as_codes_if_four_fifths_of_its_answers_recur_in_another_task(unique, is_closed):
    assert is_compared_as_codes(*((task, "a", f"once {task}") for task in range(unique))) == is_closed


@pytest.mark.parametrize(
    "settings",
    [
        {"encoder": lambda text: [1.0, len(text)]},
        {"output_similarity": lambda first, second: float(first[0] == second[0])},
        {"method": "hrrasa"},
    ],
)
def test_texts_are_not_compared_as_codes_with_your_own_measure_or_a_published_method(settings):
    assert not is_compared_as_codes(**settings)


def test_a_blank_cannot_vote_among_ratings_or_beside_embeddings():
    with pytest.raises(SettingsError, match="blank"):
        aggregate(log_of(("t", "a", 3)), ratings="output", blank="answer")
    with pytest.raises(SettingsError, match="blank"):
        aggregate(log_of(("t", "a", "x", [1.0])), blank="answer")
