"""A quick part of the grid of scenarios, with cells in which the job could easily lose."""

import pytest

from scripts.grid.texts import FusedTexts, Texts, TextsWithGold


@pytest.mark.parametrize(
    "cell",
    [
        Texts(mistakes="closed set", answers_per_worker=4, answers_per_task=5),
        Texts(text="word", mistakes="shared"),
        FusedTexts(text="code", mistakes="shared"),
        TextsWithGold(text="word", gold=0.2),
        TextsWithGold(text="sentence", mistakes="closed set", gold=0.2),
    ],
    ids=repr,
)
def test_the_job_does_not_lose_to_its_baseline(cell):
    baseline, job = cell.mean_errors(seeds=6)
    assert job <= cell.allowed_error(baseline)


def test_where_workers_are_alike_their_luck_is_not_taken_for_skill():
    """With one answer from each worker, no skill can be learnt. More answers must not do much worse."""
    with_records, without = (Texts(answers_per_worker=count).mean_errors(seeds=5).job for count in (20, 1))
    assert with_records < without + 1.5
