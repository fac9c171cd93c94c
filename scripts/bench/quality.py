"""These tables measure how good the aggregated ratings and labels are."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hrrasa_spark import DawidSkene, aggregate
from hrrasa_spark.core.arrays import Array
from scripts.bench.data import log_and_truth
from scripts.bench.tables import Rows, formatted
from scripts.raters import Panel, joined_by
from scripts.synthetic import EMOTIONS

# These are the names of the public data sets, in the folders `ratings` and `labels`.
RATINGS = (
    "valence",
    "arousal",
    "dominance",
    "video_netflix",
    "video_vqeg",
    "speech_english",
    "speech_japanese",
)
LABELS = (
    "weather",
    "music_genre",
    "movie_polarity",
    "entity_links",
    "products",
    "faces",
    "birds",
    "dogs",
    "trec",
    "web",
)

QUIZZES = ("chinese", "english", "itmanage")

_RANDOM_RATERS = 4
_SIMULATION_SEEDS = 10

# A corruption takes a log of honest ratings, and returns the log that is to be aggregated.
_Corruption = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def ratings(data: Path) -> Rows:
    """Compare the job with a plain mean, by Pearson's r with the truth and by root mean squared error."""
    headlines = pd.read_csv(data / "affect/ratings.csv")
    experts = pd.read_csv(data / "affect/gold.csv")
    truth = experts.set_index("task")
    yield "Ratings: mean r, RMSE", "Plain mean", "The job"

    logs = {
        "Headlines": headlines,
        "With four random raters on every task": _with_random_raters(headlines, experts["task"]),
    }
    for name, log in logs.items():
        tasks = aggregate(log, ratings=EMOTIONS).tasks
        yield name, _emotion_scores(log, truth), _emotion_scores(tasks, truth)

    for name in RATINGS:
        job_r, plain_r = np.mean(list(rating_correlations(data, name)), axis=0)
        yield f"`{name}`", f"{plain_r:.3f}", f"{job_r:.3f}"

    for column in truth.columns:
        tasks = aggregate(headlines, ratings=column).tasks
        plain_r = _task_means(headlines, column).corr(truth[column])
        job_r = _task_means(tasks, column).corr(truth[column])
        yield f"Headlines, {column} alone", f"{plain_r:.3f}", f"{job_r:.3f}"


def _with_random_raters(log: pd.DataFrame, tasks: "pd.Series[Any]") -> pd.DataFrame:
    """Add raters who give every emotion of every task a random rating from 0 to 100."""
    values = np.random.default_rng(0).integers(0, 101, (_RANDOM_RATERS, len(tasks), len(EMOTIONS)))
    added = [
        pd.DataFrame(values[rater], columns=EMOTIONS).assign(task=tasks, worker=f"spam{rater}")
        for rater in range(_RANDOM_RATERS)
    ]
    return pd.concat([log, *added])


def _emotion_scores(rows: pd.DataFrame, truth: pd.DataFrame) -> str:
    """Average the rows by task, and return a cell with their mean r and their RMSE over the emotions."""
    means = rows.groupby("task")[list(EMOTIONS)].mean()
    true_values = truth[list(EMOTIONS)]
    mean_r = means.corrwith(true_values).mean()
    mean_squared_error = ((means - true_values) ** 2).mean().mean()
    return f"{mean_r:.3f}, {mean_squared_error**0.5:.2f}"


def rating_correlations(data: Path, name: str) -> Iterator[tuple[float, float]]:
    """Yield the job's r with the truth and the plain mean's, for each draw of raters in a data set."""
    log, truth = log_and_truth(data / "ratings", name)
    for draw, answers in log.groupby("draw"):
        true_values = truth[truth["draw"] == draw].set_index("task")["value"]
        tasks = aggregate(answers, ratings="value").tasks
        yield _task_means(tasks).corr(true_values), _task_means(answers).corr(true_values)


def _task_means(rows: pd.DataFrame, column: str = "value") -> "pd.Series[float]":
    """Average a column by task. A result has one row for each task, so its values are only indexed."""
    return rows.groupby("task")[column].mean()


def raters() -> Rows:
    """Report the root mean squared error (RMSE) on simulated raters, as a mean over several seeds."""
    cases: dict[str, tuple[Panel, _Corruption]] = {
        "Raters differ in bias, slope and noise": (Panel(), _unchanged),
        "Raters are all alike": (Panel(bias=0, slope=0, log_noise_sd=0), _unchanged),
        "Two ratings from each rater": (Panel(raters=500, overlap=3), _unchanged),
        "Six tasks": (Panel(tasks=6, raters=4, overlap=3), _unchanged),
        "Each batch has its own raters": (Panel(batches=15, raters=75), _unchanged),
        "One rates from 0 to 100": (Panel(), _with_one_rater_tenfold),
        "One cell in 100 is 999": (Panel(), _with_outliers),
        "2 of 5 copy random ratings": (Panel(overlap=3), _with_two_copiers),
        "2 of 5 always say 5": (Panel(overlap=3), _with_two_constant_raters),
    }
    yield "RMSE", "Mean of the honest ratings", "Plain mean", "The job", "Truth within the interval"
    for name, (panel, corrupt) in cases.items():
        by_seed = [_simulated_scores(panel, corrupt, seed) for seed in range(_SIMULATION_SEEDS)]
        *errors, coverage = np.mean(by_seed, axis=0)
        yield name, *formatted(errors, decimals=2), f"{coverage:.1%}"


def _simulated_scores(panel: Panel, corrupt: _Corruption, seed: int) -> list[float]:
    """Return the RMSE of the honest mean, of the plain mean and of the job, and its intervals' coverage."""
    honest, truth = panel.log(seed)
    # The corruption has another seed, so that its draws are independent of the panel's.
    log = corrupt(honest, np.random.default_rng(seed + 100))
    tasks = aggregate(log, ratings="value").tasks.set_index("task")

    def rmse(rows: pd.DataFrame) -> float:
        return ((_task_means(rows) - truth) ** 2).mean() ** 0.5

    coverage = truth.between(tasks["value_low"], tasks["value_high"]).mean()
    return [rmse(honest), rmse(log), rmse(tasks), coverage]


def _unchanged(log: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    return log


def _with_one_rater_tenfold(log: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    return log.assign(value=log["value"].mask(log["worker"] == "3", 10 * log["value"]))


def _with_outliers(log: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    return log.assign(value=log["value"].mask(random.random(len(log)) < 0.01, 999))


def _with_two_copiers(log: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    return joined_by(log, accounts=2, values=random.uniform(0, 10, log["task"].nunique()))


def _with_two_constant_raters(log: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    return joined_by(log, accounts=2, values=np.array(5.0))


def labels(data: Path) -> Rows:
    """Compare the job's accuracy with that of a majority vote and of Dawid and Skene's model."""
    return _label_table(data, LABELS)


def quizzes(data: Path) -> Rows:
    """Do the same for quizzes, in which a few experts are among many who guess."""
    return _label_table(data, QUIZZES)


def _label_table(data: Path, names: Sequence[str]) -> Rows:
    yield "Accuracy, %", "A vote", "`DawidSkene`", "The job", "Its stated accuracy is off by"
    scores = {f"`{name}`": label_scores(data, name) for name in names}
    scores["Mean"] = np.mean(list(scores.values()), axis=0)
    for name, (vote, dawid_skene, job, calibration_error) in scores.items():
        yield name, f"{vote:.1f}", f"{dawid_skene:.1f}", f"{job:.2f}", f"{calibration_error:.1f}"


def label_scores(data: Path, name: str) -> Array:
    """Return four percentages for a data set.

    They are the accuracies of a vote, of `DawidSkene` and of the job, and then the gap between the job's mean
    confidence and its accuracy.
    """
    log, truth = log_and_truth(data / ("quizzes" if name in QUIZZES else "labels"), name)
    if name in QUIZZES:
        log = log.melt("task", var_name="worker", value_name="label").dropna()
    tasks = aggregate(log).tasks.set_index("task")
    true_labels = truth[truth["task"].isin(tasks.index)].set_index("task")["label"]

    def accuracy(predicted: "pd.Series[Any]") -> float:
        return (predicted[true_labels.index] == true_labels).mean()

    vote = vote_accuracy(log, true_labels)
    dawid_skene = accuracy(DawidSkene().fit_predict(log))
    job = accuracy(tasks["label"])
    calibration_error = abs(tasks["confidence"][true_labels.index].mean() - job)
    return 100 * np.array([vote, dawid_skene, job, calibration_error])


def vote_accuracy(log: pd.DataFrame, true_labels: "pd.Series[Any]") -> float:
    """Return the accuracy of a majority vote. A tie among n labels, one of which is true, counts as 1/n."""
    votes = log.groupby(["task", "label"]).size()
    leaders = votes[votes == votes.groupby("task").transform("max")]
    win_probability = leaders / leaders.groupby("task").transform("sum")
    true_pairs = list(true_labels.items())
    return float(win_probability.reindex(true_pairs, fill_value=0).mean())
