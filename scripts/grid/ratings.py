"""Simulated logs of ratings, on which the job's root mean squared error (RMSE) is set beside a plain mean's.

Each task has a latent value t ~ Normal(0, 1), which rater w perceives as

    bias_w + slope_w × t + noise_w × e        e ~ Normal(0, 1)

A *scale* turns what is perceived into a rating, and t into the truth. Errors are given as a share of the
truth's standard deviation, so that those of different scales can be averaged.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from hrrasa_spark import aggregate
from hrrasa_spark.core.arrays import Array
from scripts.bench.tables import Rows
from scripts.grid.cells import Errors, Scenario, Trial

_TYPICAL_NOISE = 0.6
_TOLERATED_EXCESS = 1.05
_QUEUES = 6
_GOLD_SHARE = 0.15
# These are the standard deviations of the raters' biases, of their slopes, and of the logs of their noise.
_DIFFERENCES = {
    "alike": (0.0, 0.0, 0.0),
    "biased": (0.4, 0.0, 0.0),
    "noisy": (0.0, 0.0, 0.5),
    "varied": (0.4, 0.2, 0.4),
}


class Latent(NamedTuple):
    """What lies behind one column of a log."""

    value: Array  # (tasks,)
    signal: Array  # (tasks, overlap), what each rater would perceive without noise
    noise: Array  # (tasks, overlap), the standard deviation of each rater's noise
    random: np.random.Generator

    def perceived(self) -> Array:
        return self.signal + self.noise * self.random.normal(size=self.signal.shape)


# A scale returns the ratings, (tasks, overlap), and the truth, (tasks,).
_Scale = Callable[[Latent], tuple[Array, Array]]


def _continuous(latent: Latent) -> tuple[Array, Array]:
    return 5 + 2 * latent.perceived(), 5 + 2 * latent.value


def _heavy_tailed(latent: Latent) -> tuple[Array, Array]:
    errors = latent.random.standard_t(3, latent.signal.shape)
    return latent.signal + latent.noise * errors, latent.value


def _stars(middle: float) -> _Scale:
    def scale(latent: Latent) -> tuple[Array, Array]:
        return np.clip(middle + latent.perceived(), 1, 5).round(), np.clip(middle + latent.value, 1, 5)

    return scale


def _probabilities(share: float) -> _Scale:
    """Ratings are 0 or 1, and the truth is the probability that a typical rater gives a 1."""

    def scale(latent: Latent) -> tuple[Array, Array]:
        threshold = -ndtri(share) * np.hypot(1, _TYPICAL_NOISE)
        return 1.0 * (latent.perceived() > threshold), ndtr((latent.value - threshold) / _TYPICAL_NOISE)

    return scale


def _classes(share: float) -> _Scale:
    """The truth is itself 0 or 1, and a typical rater gets it wrong about one time in ten."""

    def scale(latent: Latent) -> tuple[Array, Array]:
        truth = 1.0 * (latent.value > -ndtri(share))
        distortion = latent.perceived() - latent.value[:, None]
        return 1.0 * (1.5 * (truth[:, None] - 0.5) + distortion > 0), truth

    return scale


def _severities(latent: Latent) -> tuple[Array, Array]:
    """Four tasks in five have a severity of 0, and the rest have up to 4."""

    def severity(value: Array) -> Array:
        return np.clip(np.ceil(3 * (value - ndtri(0.8))), 0, 4)

    halfway = (latent.perceived() + latent.value[:, None]) / 2
    return severity(halfway), severity(latent.value)


def _counts(latent: Latent) -> tuple[Array, Array]:
    """Counts run from about 1 to 2,000, and a typical guess is off by 35%."""
    truth = np.exp(4 + 1.4 * latent.value)
    log_error = (latent.perceived() - latent.value[:, None]) / 2
    return (truth[:, None] * np.exp(log_error)).round(), truth


SCALES: dict[str, tuple[_Scale, ...]] = {
    "continuous": (_continuous,),
    "heavy tails": (_heavy_tailed,),
    "stars": (_stars(3),),
    "mostly 5 stars": (_stars(5.3),),
    "5% ones": (_probabilities(0.05),),
    "50% ones": (_probabilities(0.5),),
    "5% true ones": (_classes(0.05),),
    "50% true ones": (_classes(0.5),),
    "severities": (_severities,),
    "counts": (_counts,),
    "three columns": (_continuous, _stars(4), _severities),
}


@dataclass(frozen=True)
class Ratings(Scenario):
    """A log of honest raters.

    Attributes:
        scale: A key of `SCALES`.
        raters: How the raters differ: they are `alike`, `biased`, unequally `noisy`, or `varied` in all ways.
        load: The mean number of ratings from a rater.
        overlap: The number of ratings of a task.
        routing: `random`; `queues`, each of which has its own raters and its own mean truth; or a `panel`,
            in which the same raters rate every task.
        has_gold: Whether some random tasks' truth is given. Those tasks are never scored, given or not.
    """

    tasks_in_a_cell: ClassVar[int] = 2_000

    tasks: int = 400
    scale: str = "continuous"
    raters: str = "alike"
    load: int = 40
    overlap: int = 3
    routing: str = "random"
    has_gold: bool = False

    def allowed_error(self, baseline: float) -> float:
        return _TOLERATED_EXCESS * baseline

    def log(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the log, and the truth indexed by task. The ratings are in `value0`, `value1` and so on."""
        random = np.random.default_rng(seed)
        queues = _QUEUES if self.routing == "queues" else 1
        queue = np.arange(self.tasks) % queues
        worker = self._raters_of_tasks(random, queue, queues)
        bias_sd, slope_sd, log_noise_sd = _DIFFERENCES[self.raters]
        raters = worker.max() + 1
        noise = _TYPICAL_NOISE * np.exp(random.normal(0, log_noise_sd, raters))[worker]

        log = pd.DataFrame({"task": np.repeat(np.arange(self.tasks), self.overlap), "worker": worker.ravel()})
        truth = pd.DataFrame(index=pd.RangeIndex(self.tasks, name="task"))
        for column, scale in enumerate(SCALES[self.scale]):
            value = random.normal(size=self.tasks)
            if queues > 1:  # Half of the variance lies between the queues.
                value = (value + ndtri((queue + 0.5) / queues)) / np.sqrt(2)
            bias, slope = random.normal(0, bias_sd, raters), random.normal(1, slope_sd, raters)
            signal = bias[worker] + slope[worker] * value[:, None]
            ratings, truth[f"value{column}"] = scale(Latent(value, signal, noise, random))
            log[f"value{column}"] = ratings.ravel()
        return log, truth

    def _raters_of_tasks(self, random: np.random.Generator, queue: Array, queues: int) -> Array:
        """Draw distinct raters for each task, from those of its queue: (tasks, overlap)."""
        wanted = 0 if self.routing == "panel" else round(self.tasks * self.overlap / self.load / queues)
        in_a_queue = max(wanted, self.overlap)
        drawn = np.array([random.choice(in_a_queue, self.overlap, replace=False) for _ in queue])
        return drawn + in_a_queue * queue[:, None]

    def trial(self, seed: int) -> Trial:
        log, truth = self.log(seed)
        return Trial(log, truth.reset_index(), {"ratings": list(truth)})

    def errors(self, seed: int) -> Errors:
        log, truth = self.log(seed)
        columns, gold_tasks = list(truth), int(_GOLD_SHARE * self.tasks)
        gold = truth[:gold_tasks].reset_index() if self.has_gold else None
        scores = aggregate(log, ratings=columns, gold=gold).tasks.set_index("task")[columns]
        scores = scores.fillna(log[columns].mean())  # A task has no score if all of its raters are removed.
        # A tiny log may have one truth throughout, so the unit is taken from a large one.
        unit = Ratings(tasks=2_000, scale=self.scale, overlap=1, routing="panel").log(0)[1].std()

        def error(estimates: pd.DataFrame) -> float:
            squared_errors = ((estimates.sort_index() - truth) / unit)[gold_tasks:] ** 2
            return float(np.sqrt(squared_errors.to_numpy().mean()))

        return Errors(error(log.groupby("task")[columns].mean()), error(scores))


@dataclass(frozen=True)
class TinyRatings(Ratings):
    """A log so small that a run's fixed cost sets how many can be simulated."""

    def mean_errors(self, seeds: int | None = None) -> Errors:
        return super().mean_errors(seeds or 20)


_ALL, _EXTREMES = list(SCALES), ["alike", "varied"]
GRIDS: dict[str, list[Scenario]] = {
    "Ratings: how raters differ": [*Ratings().crossed(scale=_ALL, raters=list(_DIFFERENCES), load=[2, 200])],
    "Ratings: ratings of a task": [*Ratings().crossed(scale=_ALL, raters=_EXTREMES, overlap=[2, 5, 12])],
    "Ratings: routing and gold": [
        *Ratings(load=20).crossed(
            scale=_ALL, raters=_EXTREMES, routing=["random", "queues", "panel"], has_gold=[False, True]
        )
    ],
    "Ratings: tiny logs": [*TinyRatings(load=10).crossed(scale=_ALL, raters=_EXTREMES, tasks=[6, 20, 50])],
}


_CHEATS = 10  # A log has this many random raters, and as many constant ones.


def removed_shares(cell: Ratings, seed: int, has_cheats: bool) -> "pd.Series[float]":
    """Return the share of the `honest`, `random` and `constant` raters that the default screen removes.

    A random rater picks evenly from the range of the ratings, and a constant one always gives their median.
    """
    log, truth = cell.log(seed)
    random, kind = np.random.default_rng(seed), np.full(log["worker"].max() + 1, "honest", object)
    if has_cheats:
        kind[:_CHEATS], kind[_CHEATS : 2 * _CHEATS] = "random", "constant"
    for column in truth:
        ratings = log[column].to_numpy()
        levels = np.unique(ratings)
        at_random = random.uniform(levels[0], levels[-1], len(log))
        if len(levels) <= 5:
            at_random = random.choice(levels, len(log))
        cheats = {"random": at_random, "constant": np.quantile(ratings, 0.5, method="lower")}
        log[column] = np.select([kind[log["worker"]] == name for name in cheats], [*cheats.values()], ratings)
    workers = aggregate(log, ratings=list(truth), n_iter=1).workers
    return workers["removed"].groupby(kind[workers["worker"]]).mean()


def screening() -> Rows:
    """Count the removals among like raters, and among cheats who gave 40 or 150 ratings, three to a task."""
    yield "Removed", "Honest raters, of 6,000", "Random: 40, 150", "Constant: 40, 150"
    for scale in SCALES:
        honest = 0.0
        for load, overlap in ((12, 3), (20, 5), (40, 3), (40, 8), (80, 3), (150, 5)):
            cell = Ratings(tasks=1_000 * load // overlap, scale=scale, load=load, overlap=overlap)
            honest += 1_000 * removed_shares(cell, seed=load, has_cheats=False)["honest"]
        cheats = [
            removed_shares(Ratings(tasks=200 * load // 3, scale=scale, load=load), seed=load, has_cheats=True)
            for load in (40, 150)
        ]
        shares = (", ".join(f"{each[kind]:.0%}" for each in cheats) for kind in ("random", "constant"))
        yield scale, f"{honest:.0f}", *shares
