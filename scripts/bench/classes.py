"""How often the intervals of precision and recall hold, and how wide they are."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from hrrasa_spark import aggregate, evaluate
from scripts.bench.data import log_and_truth
from scripts.bench.tables import Rows
from scripts.grid.classes import GRID

_GOLD = ("No gold", "100 random", "500 random", "200 audited", "200 by class")
_HEADER = ("Figure", *_GOLD, "Width with no gold", "Width with 500")
_FIGURES = ("precision", "recall")
_SIMULATED_DRAWS, _PUBLIC_DRAWS = 24, 10


def simulated() -> Rows:
    """Give the share of the intervals that hold with each kind of gold, and their mean width in points."""
    yield "Log", *_HEADER
    for name, cell in GRID.items():
        logs = [cell.log_and_truth(seed) for seed in range(_SIMULATED_DRAWS)]
        judged = None if cell.rare is None else cell.classes - 1
        yield from _rows(name, logs, cell.kind, judged)


def public(data: Path) -> Rows:
    """The same on the public sets. Each draw renames the tasks, since an audit goes by their hashes."""
    yield "Set", *_HEADER
    for path in sorted((data / "labels").glob("*_truth.csv")):
        name = path.stem.removesuffix("_truth")
        log, truth = log_and_truth(data / "labels", name)
        truth = truth[truth["task"].isin(log["task"])]
        logs = [(_renamed(log, draw), _renamed(truth, draw)) for draw in range(_PUBLIC_DRAWS)]
        yield from _rows(name, logs, "label", None)


def _renamed(table: pd.DataFrame, draw: int) -> pd.DataFrame:
    return table.assign(task=f"{draw}-" + table["task"].astype(str))


def _rows(
    name: str, logs: Iterable[tuple[pd.DataFrame, pd.DataFrame]], kind: str, judged: int | None
) -> Rows:
    """Score the class `judged`, or else every class. Gold is never more than half of the truth."""
    draws: list[list[pd.DataFrame]] = [[] for _ in _GOLD]
    for seed, (log, truth) in enumerate(logs):
        first, most = aggregate(log, fields={"label": kind}), len(truth) // 2
        shuffled = truth.sample(most, random_state=seed)
        audited = first.audit(len(first.tasks))[["task"]].merge(truth).head(min(200, most))
        by_class = shuffled.groupby("label").head(200 // truth["label"].nunique())
        golds = (None, shuffled.head(100), shuffled.head(500), audited, by_class)
        for own, gold in zip(draws, golds, strict=True):
            result = first if gold is None else aggregate(log, fields={"label": kind}, gold=gold)
            both = result.classes.merge(evaluate(result, truth).classes, on="label", suffixes=("", "_real"))
            own.append(both if judged is None else both[both["label"].astype(int) == judged])
    for figure in _FIGURES:
        measured = [_coverage_and_width(own, figure) for own in draws]
        widths = (measured[_GOLD.index(gold)][1] for gold in ("No gold", "500 random"))
        yield (
            name,
            figure,
            *(f"{held:.0%}" for held, _ in measured),
            *(f"{100 * each:.0f}" for each in widths),
        )


def _coverage_and_width(draws: Sequence[pd.DataFrame], figure: str) -> tuple[float, float]:
    rows = pd.concat([draw.dropna(subset=[figure, f"{figure}_real"]) for draw in draws])
    low, high = rows[f"{figure}_low"], rows[f"{figure}_high"]
    return rows[f"{figure}_real"].between(low, high).mean(), (high - low).mean()
