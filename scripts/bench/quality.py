"""How good the answers are on the public data sets, in-process."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark import DawidSkene, aggregate, evaluate
from hrrasa_spark.fields.text.metric import scored_words
from scripts.attacks import ATTACKS
from scripts.bench.data import crowdspeech, crowdwsa, word_error_rates
from scripts.raters import Panel, joined_by
from scripts.synthetic import EMOTIONS

Rows = Iterator[tuple[str, ...]]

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


def _daily(log: pd.DataFrame, carried: bool) -> pd.DataFrame:
    days, history = [], None
    with tempfile.TemporaryDirectory() as folder:
        for number, day in log.groupby(pd.factorize(log["task"], sort=True)[0] % 20):
            result = aggregate(day, history=history)
            days.append(result.tasks)
            if carried:
                result.write(history := f"{folder}/{number}")
    return pd.concat(days)


def transcriptions(data: Path) -> Rows:
    columns = []
    for name in ("dev-clean", "dev-other"):
        log, truth = crowdspeech(data / "crowdspeech", name)
        column = {"WER, a plain vote": f"{word_error_rates(_vote(log), truth).mean():.2f}"}
        for method in ("rasa", "hrrasa", "guarded"):
            result = aggregate(log, method=method)
            scores = evaluate(result, truth).scores
            column[f"WER, `{method}` (rounds)"] = (
                f"{scores['output']['wer']:.2f} ({result.manifest['rounds']})"
            )
        gold = truth.sample(300, random_state=0)
        for label, known in {
            "`--fuse`, on all but 300 tasks": None,
            "The same with those as gold": gold,
        }.items():
            tasks = aggregate(log, fuse=True, gold=known).tasks
            column[label] = (
                f"{word_error_rates(tasks[~tasks['task'].isin(gold['task'])], truth, 'fused').mean():.2f}"
            )
        column["WER in 20 daily batches"] = f"{word_error_rates(_daily(log, False), truth).mean():.2f}"
        column["The same with `--history`"] = f"{word_error_rates(_daily(log, True), truth).mean():.2f}"
        columns.append(column)
    yield "CrowdSpeech", "dev-clean", "dev-other"
    yield from ((name, *(column[name] for column in columns)) for name in columns[0])


def translations(data: Path) -> Rows:
    yield "CrowdWSA, GLEU", "J1", "T1", "T2", "Mean"
    cases: dict[str, dict[str, Any]] = {
        "`hrrasa`": {"method": "hrrasa"},
        "`guarded`": {},
        "`--fuse`": {"fuse": True},
        "`--output-similarity bleu`": {"output_similarity": "bleu"},
        "`--output-similarity chrf`": {"output_similarity": "chrf"},
    }
    for label, settings in cases.items():
        sets = (crowdwsa(data / "crowdwsa", name) for name in ("J1", "T1", "T2"))
        column = "fused" if "fuse" in settings else "output"
        scores = [
            evaluate(aggregate(log, **settings), truth).scores[column]["gleu"] or 0 for log, truth in sets
        ]
        yield label, *(f"{score:.3f}" for score in (*scores, np.mean(scores)))


def ratings(data: Path) -> Rows:
    real, experts = (pd.read_csv(data / f"affect/{name}.csv") for name in ("ratings", "gold"))
    noise = np.random.default_rng(0).integers(0, 101, (4, len(experts), len(EMOTIONS)))
    spam = (
        pd.DataFrame(values, columns=EMOTIONS).assign(task=experts["task"], worker=f"spam{i}")
        for i, values in enumerate(noise)
    )
    logs = {
        "Headlines": (real, experts),
        "With four random raters on every task": (pd.concat([real, *spam]), experts),
    }
    yield "Ratings: mean r, RMSE", "Plain mean", "The job"
    for name, (log, truth) in logs.items():
        true = truth.set_index("task")[list(EMOTIONS)]
        means = (
            each.groupby("task")[list(EMOTIONS)].mean()
            for each in (log, aggregate(log, ratings=EMOTIONS).tasks)
        )
        yield (
            name,
            *(
                f"{each.corrwith(true).mean():.3f}, {((each - true) ** 2).mean().mean() ** 0.5:.2f}"
                for each in means
            ),
        )
    for name in RATINGS:
        ours, plain = np.mean(list(rating_correlations(data, name)), axis=0)
        yield f"`{name}`", f"{plain:.3f}", f"{ours:.3f}"
    for name in experts.columns[1:]:
        means = (each.groupby("task")[name].mean() for each in (real, aggregate(real, ratings=name).tasks))
        yield (
            f"Headlines, {name} alone",
            *(f"{each.corr(experts.set_index('task')[name]):.3f}" for each in means),
        )


def rating_correlations(data: Path, name: str) -> Iterator[tuple[float, float]]:
    """For each draw, r with the truth: the job's and the plain mean's."""
    log, truth = (pd.read_csv(data / f"ratings/{name}{suffix}.csv") for suffix in ("", "_truth"))
    for draw, own in log.groupby("draw"):
        true = truth[truth["draw"] == draw].set_index("task")["value"]
        ours, plain = (
            each.groupby("task")["value"].mean() for each in (aggregate(own, ratings="value").tasks, own)
        )
        yield ours.corr(true), plain.corr(true)


def labels(data: Path) -> Rows:
    yield "Accuracy, %", "A vote", "`DawidSkene`", "The job", "Its stated accuracy is off by"
    scores = {f"`{name}`": label_scores(data, name) for name in LABELS}
    for name, figures in (scores | {"Mean": np.mean(list(scores.values()), axis=0)}).items():
        yield name, *(f"{each:.1f}" for each in figures[:2]), f"{figures[2]:.2f}", f"{figures[3]:.1f}"


def label_scores(data: Path, name: str) -> Any:
    """Three accuracies, and how far the job's mean confidence is from its own."""
    log, truth = (pd.read_csv(data / f"labels/{name}{suffix}.csv") for suffix in ("", "_truth"))
    tasks = aggregate(log).tasks.set_index("task")
    true = truth[truth["task"].isin(tasks.index)].set_index("task")["label"]
    found = (DawidSkene().fit_predict(log), tasks["label"])
    right = [vote_accuracy(log, true), *((each[true.index] == true).mean() for each in found)]
    return 100 * np.array([*right, abs(tasks["confidence"][true.index].mean() - right[-1])])


def vote_accuracy(log: pd.DataFrame, true: "pd.Series[Any]") -> float:
    """A tie among n labels, one of them true, counts 1/n."""
    votes = log.groupby(["task", "label"]).size()
    leaders = votes[votes == votes.groupby("task").transform("max")]
    shares = leaders / leaders.groupby("task").transform("sum")
    return float(shares.reindex(list(true.items()), fill_value=0).mean())


def raters() -> Rows:
    """Simulated, as a mean over ten seeds."""
    three = Panel(overlap=3)
    cases: dict[str, tuple[Panel, Callable[[pd.DataFrame, Any], pd.DataFrame]]] = {
        "Raters differ in bias, slope and noise": (Panel(), lambda log, _: log),
        "Raters are all alike": (Panel(bias=0, slope=0, variety=0), lambda log, _: log),
        "Two ratings from each rater": (Panel(raters=500, overlap=3), lambda log, _: log),
        "Six tasks": (Panel(tasks=6, raters=4, overlap=3), lambda log, _: log),
        "Each batch has its own raters": (Panel(batches=15, raters=75), lambda log, _: log),
        "One rates from 0 to 100": (
            Panel(),
            lambda log, _: log.assign(value=log["value"] * (1 + 9 * (log["worker"] == "3"))),
        ),
        "One cell in 100 is 999": (
            Panel(),
            lambda log, random: log.assign(value=log["value"].mask(random.random(len(log)) < 0.01, 999)),
        ),
        "2 of 5 copy random ratings": (
            three,
            lambda log, random: joined_by(log, 2, random.uniform(0, 10, three.tasks)),
        ),
        "2 of 5 always say 5": (three, lambda log, _: joined_by(log, 2, np.array(5.0))),
    }
    yield "RMSE", "Mean of the honest ratings", "Plain mean", "The job", "Truth within the interval"
    for name, (panel, spoil) in cases.items():
        figures = []
        for seed in range(10):
            honest, truth = panel.log(seed)
            log = spoil(honest, np.random.default_rng(seed + 100))
            tasks = aggregate(log, ratings="value").tasks.set_index("task")
            errors = [
                ((each.groupby("task")["value"].mean() - truth) ** 2).mean() ** 0.5
                for each in (honest, log, tasks)
            ]
            figures.append([*errors, truth.between(tasks["value_low"], tasks["value_high"]).mean()])
        *errors, covered = np.mean(figures, axis=0)
        yield name, *(f"{each:.2f}" for each in errors), f"{covered:.1%}"


def attacks(data: Path) -> Rows:
    log, truth = crowdspeech(data / "crowdspeech", "dev-other")
    yield (
        "WER on dev-other",
        "Honest workers alone",
        "Plain vote",
        "`hrrasa`",
        "The default",
        "Accounts found",
    )
    for attack in ATTACKS:
        honest, attacked = attack.planted(log, truth)
        result = aggregate(attacked)
        results = (
            aggregate(honest).tasks,
            _vote(attacked),
            aggregate(attacked, method="hrrasa").tasks,
            result.tasks,
        )
        found = result.workers.dropna(subset="ring")["worker"].str.startswith("ring-").sum()
        yield str(attack), *(f"{word_error_rates(tasks, truth).mean():.2f}" for tasks in results), str(found)


def _vote(log: pd.DataFrame) -> pd.DataFrame:
    """Each task's commonest answer after clean-up, and a random one of those that tie."""
    log = log.sample(frac=1, random_state=0)
    words = scored_words(pa.array(log["output"], pa.string())).joined()
    votes = log.assign(words=words).groupby(["task", "words"])["worker"].transform("size")
    return (
        log.assign(votes=votes.to_numpy())
        .sort_values("votes", kind="stable")
        .drop_duplicates("task", keep="last")
    )
