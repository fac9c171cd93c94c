"""The grid for `review`: honest workers are to be kept, strict ones spared, and idle ones blocked."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from hrrasa_spark import aggregate
from scripts.bench.tables import Rows
from scripts.grid.review_logs import Crowd

# A log has only a few odd workers, so a cell that has any is simulated this many times.
_SEEDS_FOR_ODD_WORKERS = 2
_DIRECTIONS = {
    "strict": r"higher than|'class [1-9]' more often",
    "lenient": "lower than|'class 0' more often",
}

_ROUTINGS = ("queues", "one queue", "hard")
_EXACT_KINDS = ("set", "number", "date", "text")

HONEST: dict[str, list[Crowd]] = {
    "Labels": Crowd().crossed(
        accuracy=(0.6, 0.8, 0.99), answers=(5, 20, 200), overlap=(2, 3, 10), classes=(2, 6), common=(0, 0.9)
    ),
    "Labels, routed": Crowd().crossed(
        routing=_ROUTINGS, accuracy=(0.7, 0.9), answers=(20, 200), overlap=(2, 3, 5), common=(0, 0.9)
    ),
    "Labels, with gold": Crowd().crossed(
        gold=(0.05, 0.5), accuracy=(0.6, 0.9), answers=(10, 100), overlap=(2, 3), routing=("even", "hard")
    ),
    "Sets, numbers, dates and text": Crowd().crossed(
        kind=_EXACT_KINDS,
        accuracy=(0.6, 0.95),
        answers=(8, 100),
        overlap=(2, 4),
        common=(0, 0.9),
        routing=("even", "hard"),
    ),
    "Ratings": Crowd(kind="rating").crossed(
        accuracy=(0.7, 0.95),
        answers=(8, 100),
        overlap=(2, 5),
        classes=(2, 5),
        common=(0, 0.95),
        routing=("even", "hard"),
    ),
    "Forms": Crowd(kind="form", classes=4).crossed(
        fields=(3, 18), accuracy=(0.7, 0.95), answers=(8, 50), common=(0, 0.9)
    ),
}

_BUSY = Crowd(accuracy=0.9, answers=400, workers=20)

# In these grids, it is the odd workers who are counted.
ODD: dict[str, list[Crowd]] = {
    "Strict or lenient": _BUSY.crossed(
        odd=("strict", "lenient"),
        kind=("grade", "rating"),
        accuracy=(0.75, 0.9),
        classes=(2, 3, 5),
        common=(0, 0.8),
        answers=(40, 400),
        shift=(0.5, 1.0),
    ),
    "Flawless, in a queue of one class": replace(_BUSY, odd="flawless").crossed(
        kind=("label", "number"), routing=("queues", "one queue"), overlap=(2, 3, 5), common=(0.6, 0.9)
    ),
    "Always the commonest answer": replace(_BUSY, odd="constant").crossed(
        kind=("label", "rating", *_EXACT_KINDS), common=(0, 0.88, 0.97), overlap=(2, 3, 5)
    ),
    "Random, by the answers' shares": replace(_BUSY, odd="random").crossed(
        kind=("label", "rating", *_EXACT_KINDS), common=(0, 0.88, 0.97), overlap=(2, 3, 5)
    ),
}


def reviewed(cell: Crowd) -> pd.DataFrame:
    """Return the rows of `review` for the cell's odd workers, or for everyone if it has none."""
    first_seed, tables = zlib.crc32(cell.name.encode()), []
    for seed in range(first_seed, first_seed + (_SEEDS_FOR_ODD_WORKERS if cell.odd else 1)):
        log, settings = cell.simulate(seed)
        tables.append(aggregate(log, **settings).review()[["worker", "decision", "why"]])
    rows = pd.concat(tables, ignore_index=True)
    rows["is_explained"] = rows["why"].str.contains(
        _DIRECTIONS.get(cell.odd, "nothing about|never vary|not follow")
    )
    return rows[rows["worker"].str.startswith("odd")] if cell.odd else rows[rows["decision"] != "too_few"]


def fairness(grids: Mapping[str, Sequence[Crowd]] = HONEST | ODD) -> Rows:
    """Give each grid a row for its open cells, and another for those that are held back."""
    yield "Workers", "Cells", "Judged", "Blocked", "Watched", "`why` names the habit"
    for name, cells in grids.items():
        for is_held_back in (False, True):
            chosen = [cell for cell in cells if cell.is_held_back == is_held_back]
            if not chosen:
                continue
            rows = pd.concat(map(reviewed, chosen))
            yield (
                f"{name}, held back" if is_held_back else name,
                str(len(chosen)),
                f"{len(rows):,}",
                *(f"{(rows['decision'] == decision).mean():.2%}" for decision in ("block", "watch")),
                f"{rows['is_explained'].mean():.0%}" if name in ODD else "",
            )
