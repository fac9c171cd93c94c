"""Stand in for the crowd in the worked example of docs/ratings.md.

    python -m scripts.rate_lyrics DIR

The script reads DIR/items.csv and DIR/checkpoints.csv, and writes simulated ratings to DIR/ratings.csv.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from hrrasa_spark.core.arrays import Array
from scripts.synthetic import EMOTIONS

_CAREFUL_RATERS = 6
# This rater judges the lyrics well, but is the only one who overlooks what the checkpoints ask for.
_SKIMMING_RATER = "skimming"


def _opinions(shape: tuple[int, ...]) -> dict[str, Array]:
    """Return each rater's opinions, before they are rounded to the scale. The shape is (tasks, emotions)."""
    random = np.random.default_rng(0)
    true_values = random.gamma(0.8, 3.5, shape).clip(0, 10)
    opinions = {}
    for number in range(1, _CAREFUL_RATERS + 1):
        opinions[f"careful-{number}"] = true_values + random.normal(0, 0.5 * number, shape)
    opinions[_SKIMMING_RATER] = true_values
    opinions["random"] = random.uniform(0, 10, shape)
    opinions["flat"] = np.full(shape, 5)
    return opinions


def main() -> None:
    folder = Path(sys.argv[1])
    tasks = pd.read_csv(folder / "items.csv")["task"]
    checkpoints = pd.read_csv(folder / "checkpoints.csv", index_col="task")
    # This frame has a row for every task, which is null unless the task is a checkpoint.
    required = checkpoints.reindex(tasks)[list(EMOTIONS)]

    logs = []
    for worker, opinions in _opinions(required.shape).items():
        ratings = pd.DataFrame(opinions.clip(0, 10).round(), required.index, required.columns)
        if worker != _SKIMMING_RATER:
            ratings = required.fillna(ratings)
        logs.append(ratings.astype(int).assign(worker=worker))
    pd.concat(logs).to_csv(folder / "ratings.csv", columns=["worker", *EMOTIONS])


if __name__ == "__main__":
    main()
