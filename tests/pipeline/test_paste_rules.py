"""Which recurring answers are pasted, as docs/defences.md states it."""

import numpy as np
import pytest

from hrrasa_spark import aggregate
from scripts.grid.ring_logs import PLANTED
from scripts.grid.rings import RingCell
from tests.logs import log_of
from tests.pipeline.test_defence_rules import EXCUSE, honest_rows, sentence


@pytest.mark.parametrize("excuses", ["long", "short", "several"])
@pytest.mark.parametrize("pasters", [12, 18, 27])
def test_an_excuse_has_no_weight_however_many_paste_it_and_the_pasters_are_blocked(pasters, excuses):
    log, _ = RingCell(f"{pasters} of 30 paste, {excuses}", "text", overlap=3, tasks=400).log()
    result = aggregate(log.rename(columns={"value": "output"}))
    answers, review = result.answers, result.review()
    is_pasted = answers["worker"].str.startswith(PLANTED)
    assert ((answers["weight"] < 1e-6) == is_pasted).all()
    assert (answers["error"][is_pasted] == 1).all() and answers["error"][~is_pasted].mean() < 0.4
    assert set(review["worker"][review["decision"] == "block"]) == set(answers["worker"][is_pasted])

    has_only_pastes = is_pasted.groupby(answers["task"]).all()
    hopeless = result.tasks.set_index("task")[has_only_pastes]
    assert len(hopeless) and (hopeless["confidence"] == 0).all() and (hopeless["expected_error"] > 0.9).all()


def log_with_silent_clips(silent_share, odd_workers, odd_answer):
    """Twelve workers give four answers a task. The first few ignore the task, and give `odd_answer(task)`."""
    random, rows = np.random.default_rng(0), []
    for task, _, text in honest_rows(400, workers=1):
        right = "[no speech]" if random.random() < silent_share else text
        for worker in random.permutation(12)[:4]:
            rows.append((task, worker, odd_answer(task) if worker < odd_workers else right))
    return log_of(*rows)


@pytest.mark.parametrize("silent_share", [0.05, 0.5, 0.95])
def test_an_answer_that_rightly_recurs_keeps_its_weight_however_common_it_is(silent_share):
    log = log_with_silent_clips(silent_share, 4, lambda task: f"zz{task}")
    answers = aggregate(log).answers
    assert answers["weight"][answers["output"] == "[no speech]"].min() > 1e-6


@pytest.mark.parametrize(("silent_share", "pasters"), [(0.1, 4), (0.4, 1)])
def test_an_answer_that_some_give_rightly_is_pasted_only_from_those_who_paste_it(silent_share, pasters):
    answers = aggregate(log_with_silent_clips(silent_share, pasters, lambda task: "[no speech]")).answers
    assert ((answers["weight"] < 1e-6) == (answers["worker"] < pasters)).all()


@pytest.mark.parametrize(("uses", "pasted"), [(4, 0), (5, 5)])
def test_a_short_answer_needs_one_more_use_for_every_hundred_answers(uses, pasted):
    log = log_of(*honest_rows(200, workers=3))
    log.loc[(log["worker"] == "honest 0") & (log["task"] < uses), "output"] = "cannot hear"
    assert aggregate(log).manifest["counts"]["answers_pasted"] == pasted


@pytest.mark.parametrize(("pasters", "pasted"), [(2, 6), (3, 10)])
def test_a_short_answer_is_pasted_from_anyone_once_three_workers_repeat_it(pasters, pasted):
    rows = [(task, f"paster {task // 3}", "cannot hear") for task in range(3 * pasters)]
    log = log_of(*honest_rows(40, workers=2), *rows, (39, "newcomer", "cannot hear"))
    assert aggregate(log).manifest["counts"]["answers_pasted"] == pasted


def test_an_excuse_is_pasted_though_most_answers_come_from_accounts_that_appear_once():
    random = np.random.default_rng(0)
    rows = [
        (task, f"{task} {worker}", EXCUSE if random.random() < 0.6 else text)
        for task, worker, text in honest_rows(600, workers=3)
    ]
    answers = aggregate(log_of(*rows)).answers
    assert ((answers["weight"] < 1e-6) == (answers["output"] == EXCUSE)).all()


def test_an_answer_that_recurs_among_other_wordings_of_it_is_not_pasted():
    """In three of its twelve tasks, the other answers are unrelated."""
    thanks = "thank you very much for your help"
    rows = [(task, "a", thanks) for task in range(12)]
    rows += [
        (task, worker, sentence(task) if task < 3 else f"{sentence(task, 3)} {thanks} {sentence(task, 2)}")
        for task in range(12)
        for worker in "bc"
    ]
    assert aggregate(log_of(*rows)).manifest["counts"]["answers_pasted"] == 0


def test_labels_given_as_text_are_not_pasted_if_nobody_writes_freely():
    random, labels = np.random.default_rng(0), ["happy", "furious", "bored"]
    rows = [(task, worker, random.choice(labels)) for task in range(200) for worker in "abc"]
    assert aggregate(log_of(*rows), fields="output:text").manifest["counts"]["answers_pasted"] == 0


def test_labels_given_as_text_are_not_pasted_though_workers_agree_only_weakly():
    random, labels = np.random.default_rng(0), ["happy", "furious", "bored"]
    rows = [
        (task, worker, labels[task % 3] if random.random() < 0.5 else random.choice(labels))
        for task in range(500)
        for worker in "abcdefgh"
    ]
    rows += [(task, "writer", f"zz{task}") for task in range(100)]
    assert aggregate(log_of(*rows), fields="output:text").manifest["counts"]["answers_pasted"] == 0
