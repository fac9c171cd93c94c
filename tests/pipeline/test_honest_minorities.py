"""Workers who stand out for being right are neither accused nor blocked."""

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import aggregate


def binary_log(random, workers, per_task, is_wrong):
    """`is_wrong` takes the (tasks, per_task) array of workers, and says which of their answers are wrong."""
    worker = np.argsort(random.random((1500, workers)))[:, :per_task]
    label = random.integers(2, size=(1500, 1)) ^ is_wrong(worker)
    return pd.DataFrame(
        {"task": np.arange(label.size) // per_task, "worker": worker.ravel(), "label": label.ravel()}
    )


@pytest.mark.parametrize("accuracy", [0.65, 0.7, 0.8, 0.9])
@pytest.mark.parametrize(("experts", "per_task"), [(1, 4), (2, 5)])
def test_flawless_workers_are_not_taken_for_copiers(experts, per_task, accuracy):
    for seed in range(5):
        random = np.random.default_rng(seed)

        def is_wrong(worker, random=random):
            return (worker >= experts) & (random.random(worker.shape) > accuracy)

        assert aggregate(binary_log(random, 8, per_task, is_wrong)).workers["ring"].isna().all()


def test_those_who_check_a_suggestion_are_at_most_watched():
    random = np.random.default_rng(0)

    def is_wrong(worker):
        accepts = (worker >= 4) & (random.random(worker.shape) < 0.97)
        return np.where(accepts, random.random((len(worker), 1)) < 0.25, random.random(worker.shape) < 0.08)

    result = aggregate(binary_log(random, 20, 7, is_wrong))
    checkers = result.review().query("worker < 4")
    assert set(result.workers.query("is_careful")["worker"]) == set(range(4))
    assert set(checkers["decision"]) == {"watch"}
    assert checkers["why"].str.contains("minority").all()
