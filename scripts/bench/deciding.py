"""How well the estimates of error, `relabel` and `review` hold on the public data sets."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from hrrasa_spark import aggregate
from hrrasa_spark.core.arrays import Array
from scripts.bench.data import crowdspeech, word_error_rates

Rows = Iterator[tuple[str, ...]]
Errors = Callable[[pd.DataFrame, pd.DataFrame], Array]  # of some tasks, against a truth

_SETS = ("dev-clean", "dev-other")
_DRAWS = 100


def first_answers(log: pd.DataFrame, count: Any, seed: int = 0) -> pd.DataFrame:
    """`count` is a number, or a Series by task."""
    log = log.sample(frac=1, random_state=seed)
    return log[
        log.groupby("task").cumcount() < (log["task"].map(count) if isinstance(count, pd.Series) else count)
    ]


def text_errors(tasks: pd.DataFrame, truth: pd.DataFrame) -> Array:
    return np.minimum(word_error_rates(tasks, truth) / 100, 1)


def label_errors(tasks: pd.DataFrame, truth: pd.DataFrame) -> Array:
    return 1.0 * (tasks["label"].to_numpy() != truth.set_index("task")["label"][tasks["task"]].to_numpy())


def coverage(log: pd.DataFrame, truth: pd.DataFrame, errors: Errors, draws: int, gold: int = 100) -> Array:
    """The real error, its estimate, how often the interval held it, its width, and that of gold alone."""
    found, name = [], truth.columns[1]
    for seed in range(draws):
        result = aggregate(log, gold=truth.sample(gold, random_state=seed))
        tasks, estimate = result.tasks, result.manifest["estimated_error"][name]
        real = errors(tasks[~tasks["is_gold"] & tasks["task"].isin(truth["task"])], truth).mean()
        own = errors(tasks[tasks["is_gold"]].assign(**{name: tasks[f"{name}_unaided"]}), truth)
        holds, plain = (
            estimate["low"] <= real <= estimate["high"],
            2 * stats.t.ppf(0.975, gold - 1) * stats.sem(own),
        )
        found.append((real, estimate["value"], holds, estimate["high"] - estimate["low"], plain))
    return np.mean(found, axis=0)


def estimates(data: Path) -> Rows:
    yield (
        "Error, %",
        "Real",
        "With no gold",
        "From 100 gold tasks",
        "Its interval holds",
        "Its width",
        "That of gold's mean",
    )
    cases = {}
    for name, overlap in ((name, overlap) for name in _SETS for overlap in (3, 7)):
        log, truth = crowdspeech(data / "crowdspeech", name)
        cases[f"{name}, {overlap} answers a task"] = first_answers(log, overlap), truth, text_errors
    for name in ("dogs", "faces", "music_genre", "web"):
        log, truth = (pd.read_csv(data / f"labels/{name}{suffix}.csv") for suffix in ("", "_truth"))
        cases[f"`{name}`"] = log, truth[truth["task"].isin(log["task"])], label_errors
    for name, (log, truth, errors) in cases.items():
        real, value, holds, *widths = 100 * coverage(log, truth, errors, _DRAWS)
        model = 100 * aggregate(log).manifest["estimated_error"][truth.columns[1]]["value"]
        yield (
            name,
            *(f"{each:.1f}" for each in (real, model, value)),
            f"{holds:.0f}%",
            *(f"{each:.1f}" for each in widths),
        )


def topped_up(log: pd.DataFrame, seed: int, **settings: Any) -> pd.DataFrame:
    """From two answers a task, in four steps, up to a mean of four. What a task lacks is not spent."""
    counts, most = pd.Series(2, log["task"].unique()), log["task"].value_counts()
    for steps_left in (4, 3, 2, 1):
        result = aggregate(first_answers(log, counts, seed), **settings)
        plan = result.relabel((4 * len(counts) - counts.sum()) // steps_left).set_index("task")
        counts = np.minimum(counts.add(plan["extra_answers"], fill_value=0), most).astype(int)
    return first_answers(log, counts, seed)


def relabelling(data: Path) -> Rows:
    yield (
        "WER, a mean of three orders",
        "4 answers everywhere",
        "5 everywhere",
        "`relabel`",
        "Its answers a task",
    )
    for name, column in ((name, column) for column in ("output", "fused") for name in _SETS):
        (log, truth), fuse, found = (
            crowdspeech(data / "crowdspeech", name),
            column == "fused",
            [],
        )
        for seed in range(3):
            logs = (
                first_answers(log, 4, seed),
                first_answers(log, 5, seed),
                topped_up(log, seed, fuse=fuse),
            )
            errors = (
                word_error_rates(aggregate(each, fuse=fuse).tasks, truth, column).mean() for each in logs
            )
            found.append([*errors, len(logs[-1]) / len(truth)])
        yield f"{name}, `{column}`", *(f"{each:.2f}" for each in np.mean(found, axis=0))


def with_spammers(log: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Twenty accounts of each of five sorts, with from 10 to 30 answers."""
    random, said = np.random.default_rng(seed), log["output"].to_numpy()
    sorts: dict[str, Callable[[str], str]] = {
        "elsewhere": lambda _: random.choice(said),
        "keys": lambda _: "".join(random.choice(list("asdfghjkl  "), 30)) + "x",
        "constant": lambda _: "I could not hear it",
        "salad": lambda text: (
            " ".join(random.choice(random.choice(said).split() or ["x"]) for _ in text.split()) + " x"
        ),
        "opening": lambda text: " ".join(text.split()[:3]) or "x",
    }
    spam = []
    for sort, number in ((sort, number) for sort in sorts for number in range(20)):
        rows = log.drop_duplicates("task").sample(10 + number, random_state=random)
        spam.append(rows.assign(worker=f"spam-{sort}-{number}", output=rows["output"].map(sorts[sort])))
    return pd.concat([log, *spam])


def review_scores(log: pd.DataFrame, truth: pd.DataFrame) -> tuple[float, int, int, float]:
    """The share of spammers blocked, real workers blocked from each half, and how often an interval holds."""
    real = pd.Series(text_errors(log, truth), log["worker"]).groupby(level=0).mean()
    reviewed = aggregate(with_spammers(log)).review().set_index("worker")
    is_blocked, judged = (
        reviewed["decision"] == "block",
        reviewed[reviewed["decision"] != "too_few"].join(real.rename("real"), how="inner"),
    )
    better, worse = (
        int(is_blocked[real.index[side]].sum()) for side in (real <= real.median(), real > real.median())
    )
    holds = judged["real"].between(judged["error_low"], judged["error_high"]).mean()
    return is_blocked.drop(real.index).mean(), better, worse, holds


def reviews(data: Path) -> Rows:
    yield (
        "`review`",
        "Spammers blocked",
        "Of the better half",
        "Of the worse half",
        "A worker's interval holds",
    )
    for name, overlap in ((name, overlap) for name in _SETS for overlap in (3, 7)):
        log, truth = crowdspeech(data / "crowdspeech", name)
        blocked, better, worse, holds = review_scores(first_answers(log, overlap), truth)
        yield f"{name}, {overlap} answers a task", f"{blocked:.0%}", str(better), str(worse), f"{holds:.0%}"
