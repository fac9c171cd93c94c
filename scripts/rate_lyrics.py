"""Stand in for the crowd in the worked example of docs/ratings.md.

    python -m scripts.rate_lyrics DIR

reads DIR/items.csv and DIR/checkpoints.csv, and writes simulated ratings to DIR/ratings.csv.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.synthetic import EMOTIONS


def main() -> None:
    folder, random = Path(sys.argv[1]), np.random.default_rng(0)
    tasks = pd.read_csv(folder / "items.csv")["task"]
    expected = pd.read_csv(folder / "checkpoints.csv", index_col="task").reindex(tasks)[list(EMOTIONS)]
    felt = random.gamma(0.8, 3.5, expected.shape).clip(0, 10)
    raters = {f"careful-{i}": felt + random.normal(0, 0.5 * i, felt.shape) for i in range(1, 7)}
    raters |= {"skimming": felt, "random": random.uniform(0, 10, felt.shape), "flat": np.full(felt.shape, 5)}
    logs = []
    for worker, values in raters.items():
        rated = pd.DataFrame(values.clip(0, 10).round(), expected.index, expected.columns)
        rated = rated if worker == "skimming" else expected.fillna(rated)
        logs.append(rated.astype(int).assign(worker=worker))
    pd.concat(logs).to_csv(folder / "ratings.csv", columns=["worker", *EMOTIONS])


if __name__ == "__main__":
    main()
