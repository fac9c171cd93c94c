"""Which texts vote and which style the fused text gets, as docs/fusion.md states it."""

import pandas as pd
import pytest

from hrrasa_spark import aggregate
from tests.logs import column, log_of

SLIPS = ["The fairy leaves at nine.", "The ferry leafs at nine.", "The ferry leaves at night."]


def fused(*texts, **settings):
    log = log_of(*(("t", worker, text) for worker, text in enumerate(texts)))
    return aggregate(log, fuse=True, **settings).tasks["fused"].item()


def styled(typed, gold_texts, **settings):
    """Return what a text becomes beside gold tasks whose workers typed them exactly."""
    gold = pd.Series({f"gold {i}": text for i, text in enumerate(gold_texts)})
    texts = {"t": typed, **gold}
    log = log_of(*((task, worker, text) for task, text in texts.items() for worker in "ab"))
    return column(aggregate(log, fuse=True, gold=gold, **settings).tasks, "fused")["t"]


def plain_texts(count):
    return [f"we walked home {'very ' * i}slowly" for i in range(count)]


def test_line_breaks_stay_whether_or_not_the_vote_changes_a_text():
    assert fused(*(text.replace(" at ", "\nat ") for text in SLIPS)) == "The ferry leaves\nat nine."
    assert fused(*["The ferry leaves\nat nine."] * 3) == "The ferry leaves\nat nine."


@pytest.mark.parametrize("dissenter", [0, 1, 2])
def test_a_word_is_written_as_most_of_its_voters_spelt_it(dissenter):
    spellings = ["over-night" if worker == dissenter else "overnight" for worker in range(3)]
    texts = [text.replace("The", f"The {word}") for text, word in zip(SLIPS, spellings, strict=True)]
    assert fused(*texts) == "The overnight ferry leaves at nine."


@pytest.mark.parametrize(("extra_words", "votes"), [(2000, True), (2001, False)])
def test_a_text_that_is_over_2000_words_longer_than_the_chosen_one_does_not_vote(extra_words, votes):
    """The long text's embedding is far from the rest, so it is never chosen. Its vote settles a tie."""
    winners = set()
    for word in ("north", "south"):
        rows = [
            ("t", "a", "take the north road home", [1.0, 0.0]),
            ("t", "b", "take the south road home", [1.0, 0.0]),
            ("t", "c", f"take the {word} road home" + " um" * extra_words, [0.0, 1.0]),
        ]
        winners.add(aggregate(log_of(*rows), fuse=True, lambda_emb=1).tasks["fused"].item().split()[2])
    assert len(winners) == (2 if votes else 1)


@pytest.mark.parametrize(("better_texts", "votes"), [(28, True), (30, False)])
def test_only_a_tasks_best_30_texts_vote(better_texts, votes):
    """The better texts are split evenly on one word. The worst text settles the tie if it votes."""
    winners = set()
    for word in ("north", "south"):
        rows = []
        for i in range(better_texts):
            text = f"take the {'north' if i % 2 else 'south'} road home now said w{i:02}"
            rows.append(("t", f"better {i}", text, [1.0, 0.0]))
        rows.append(("t", "worst", f"take the {word} road home now said nobody", [1.0, 0.5]))
        winners.add(aggregate(log_of(*rows), fuse=True, lambda_emb=1).tasks["fused"].item().split()[2])
    assert len(winners) == (2 if votes else 1)


def test_two_options_of_a_closed_set_are_not_merged():
    options = ["good", "very poor", "not so good"]
    rows = [(task, f"{task}{side}", options[(task + side) % 3]) for task in range(30) for side in (0, 1)]
    tasks = aggregate(log_of(*rows), fuse=True).tasks
    assert column(tasks, "fused") == column(tasks, "output")


REORDERED = [
    "Yesterday my sister bought a red car in town",
    "In town my sister got a red car yesterday",
    "My sister yesterday in town purchased one red car",
    "A red car was bought by my sister in town yesterday",
    "my sister bought in town yesterday a car that is red",
]


@pytest.mark.parametrize(("transcripts", "is_fused"), [(1, False), (400, True)])
def test_a_task_whose_words_keep_their_order_is_fused_unless_the_logs_words_often_do_not(
    transcripts, is_fused
):
    rows = [
        (task, worker, f"{text} {task}") for task in range(transcripts) for worker, text in enumerate(SLIPS)
    ]
    rows += [(-task, worker, text) for task in range(1, 4) for worker, text in enumerate(REORDERED, 10)]
    tasks = aggregate(log_of(*rows), fuse=True).tasks
    assert ("ferry leaves at nine" in column(tasks, "fused")[0]) == is_fused
    assert column(tasks, "fused")[-1] == column(tasks, "output")[-1]


@pytest.mark.parametrize(("count", "expected"), [(2, "Ask Tom, then go"), (3, "ask tom then go")])
def test_it_takes_three_gold_texts_to_set_the_style(count, expected):
    assert styled("Ask Tom, then go", plain_texts(count)) == expected


@pytest.mark.parametrize(("count", "expected"), [(19, "an air-tight box"), (20, "an air tight box")])
def test_it_takes_twenty_gold_texts_without_hyphens_to_turn_hyphens_into_spaces(count, expected):
    assert styled("an air-tight box", plain_texts(count)) == expected


def test_one_gold_text_with_a_hyphen_keeps_them():
    assert styled("an air-tight box", [*plain_texts(20), "a well-known old song"]) == "an air-tight box"


def test_without_clean_up_there_is_no_style():
    assert styled("Ask Tom, then go", plain_texts(3), clean=False) == "Ask Tom, then go"


@pytest.mark.parametrize(("sentences", "expected"), [(1, "and then we left"), (2, "And then we left.")])
def test_with_no_gold_a_text_gets_a_capital_and_a_stop_only_if_most_of_the_logs_have_them(
    sentences, expected
):
    rows = [(str(task), "a", f"We met on day {task}.") for task in range(sentences)]
    tasks = aggregate(log_of(("t", "a", "and then we left"), *rows), fuse=True).tasks
    assert column(tasks, "fused")["t"] == expected
