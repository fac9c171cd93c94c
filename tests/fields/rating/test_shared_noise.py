"""A rater's noise in the other columns informs the estimate in each one, as docs/ratings.md states it."""

import numpy as np
import pandas as pd

from hrrasa_spark import aggregate


def test_of_two_raters_with_the_same_ratings_in_a_column_the_one_who_is_noisy_in_another_seems_noisier():
    """Each of the two rates only three tasks for joy, which says little, and all of them for fear."""
    random = np.random.default_rng(0)
    truth = random.normal(0, 3, (60, 2))
    logs = []
    for worker, noise in (dict.fromkeys("abcdef", 1) | {"careful": 1, "careless": 3}).items():
        ratings = pd.DataFrame(truth + random.normal(0, noise, truth.shape), columns=["joy", "fear"])
        if worker in ("careful", "careless"):
            ratings["joy"] = np.append(truth[:3, 0] + [1, -1, 0], np.full(57, np.nan))
        logs.append(ratings.assign(task=np.arange(60), worker=worker))
    log = pd.concat(logs, ignore_index=True)

    def noise_ratio(columns):
        workers = aggregate(log, ratings=columns, min_correlation="off").workers.set_index("worker")
        return workers.loc["careless", "joy_noise"] / workers.loc["careful", "joy_noise"]

    assert 0.99 < noise_ratio(["joy"]) < 1.01
    assert noise_ratio(["joy", "fear"]) > 1.5
