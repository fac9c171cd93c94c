"""These tables measure how well `relabel` and `review` do on the public data sets."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hrrasa_spark import aggregate
from hrrasa_spark.core.arrays import Array
from scripts.bench.data import CROWDSPEECH_SETS, crowdspeech, log_and_truth, word_error_rates
from scripts.bench.tables import Rows, formatted

# Such a function takes some rows and the truth, and returns each row's error from 0 to 1: (rows,).
_Errors = Callable[[pd.DataFrame, pd.DataFrame], Array]

# CrowdSpeech has seven answers to a task. It is also measured with only three.
_OVERLAPS = (3, 7)

# Relabelling starts with two answers to a task, and spends its budget in steps until the mean is four.
_STARTING_OVERLAP = 2
_TARGET_OVERLAP = 4
_RELABEL_STEPS = 4
_ANSWER_ORDERS = 3

# There are twenty spammers of each sort. The first gives ten answers, and each of the others gives one more.
_SPAMMERS_PER_SORT = 20
_FEWEST_SPAM_ANSWERS = 10
# A guessed label is often right, so those spammers give more answers each, and there are fewer of them.
_LABEL_SPAMMERS_PER_SORT = 2
_LABEL_SPAM_ANSWERS = 200
# A worker's real error is measured only on this many answers or more.
_LEAST_KNOWN_ANSWERS = 10
# The intervals are measured with this many random choices of gold, which is at most a quarter of the tasks.
_REVIEW_GOLD_DRAWS = 3
_GOLD_TASKS = 100
_TASKS_PER_GOLD_TASK = 4


def first_answers(log: pd.DataFrame, count: "int | pd.Series[int]", seed: int = 0) -> pd.DataFrame:
    """Shuffle the log, and keep each task's first answers. `count` is one number, or is indexed by task."""
    shuffled = log.sample(frac=1, random_state=seed)
    limit = shuffled["task"].map(count) if isinstance(count, pd.Series) else count
    return shuffled[shuffled.groupby("task").cumcount() < limit]


def _text_errors(rows: pd.DataFrame, truth: pd.DataFrame) -> Array:
    """Return each row's word error rate as a fraction, capped at 1."""
    return np.minimum(word_error_rates(rows, truth) / 100, 1)


def _label_errors(rows: pd.DataFrame, truth: pd.DataFrame) -> Array:
    """Return 1 for each row whose label is wrong, and 0 for the others."""
    true_labels = truth.set_index("task")["label"][rows["task"]]
    return (rows["label"].to_numpy() != true_labels.to_numpy()).astype(float)


def transcription_logs(data: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield a row's name, a log and its truth, for each CrowdSpeech set at each overlap."""
    for name in CROWDSPEECH_SETS:
        log, truth = crowdspeech(data / "crowdspeech", name)
        for overlap in _OVERLAPS:
            yield f"{name}, {overlap} answers a task", first_answers(log, overlap), truth


def relabelling(data: Path) -> Rows:
    """Compare spending answers where `relabel` asks for them with spending them evenly."""
    yield (
        "WER, a mean of three orders",
        "4 answers everywhere",
        "5 everywhere",
        "`relabel`",
        "Its answers a task",
    )
    for column in ("output", "fused"):
        for name in CROWDSPEECH_SETS:
            log, truth = crowdspeech(data / "crowdspeech", name)
            by_order = [_relabelling_scores(log, truth, column, seed) for seed in range(_ANSWER_ORDERS)]
            yield f"{name}, `{column}`", *formatted(np.mean(by_order, axis=0), decimals=2)


def _relabelling_scores(log: pd.DataFrame, truth: pd.DataFrame, column: str, seed: int) -> list[float]:
    """Return the figures of one row of the table, for one random order of the answers."""
    fuse = column == "fused"

    def mean_wer(answers: pd.DataFrame) -> float:
        return word_error_rates(aggregate(answers, fuse=fuse).tasks, truth, column).mean()

    relabelled = topped_up(log, seed, fuse=fuse)
    return [
        mean_wer(first_answers(log, _TARGET_OVERLAP, seed)),
        mean_wer(first_answers(log, _TARGET_OVERLAP + 1, seed)),
        mean_wer(relabelled),
        len(relabelled) / len(truth),
    ]


def topped_up(log: pd.DataFrame, seed: int, **settings: Any) -> pd.DataFrame:
    """Replay a log as if its answers had been bought where `relabel` asked, and return those answers.

    If a task is asked for more answers than the log has, the excess is left in the budget.
    """
    counts = pd.Series(_STARTING_OVERLAP, log["task"].unique())
    available = log["task"].value_counts()
    for steps_left in range(_RELABEL_STEPS, 0, -1):
        result = aggregate(first_answers(log, counts, seed), **settings)
        budget_left = _TARGET_OVERLAP * len(counts) - counts.sum()
        plan = result.relabel(budget_left // steps_left).set_index("task")
        wanted = counts.add(plan["extra_answers"], fill_value=0)
        counts = np.minimum(wanted, available).astype(int)
    return first_answers(log, counts, seed)


class ReviewScores(NamedTuple):
    """How `review` treats planted spammers and real workers.

    Attributes:
        spammers_blocked: The share of the spammers who are blocked.
        better_half_blocked: The number of blocked real workers whose real error is at most the median.
        worse_half_blocked: The number of other real workers who are blocked.
        coverage: The share of the real workers whose real error lies within their interval.
        width: The mean width of those intervals.
    """

    spammers_blocked: float
    better_half_blocked: int
    worse_half_blocked: int
    coverage: float
    width: float


def reviews(data: Path) -> Rows:
    """Report whom `review` blocks when spammers are added to real logs, and how good its intervals are."""
    yield (
        "`review`",
        "Spammers blocked",
        "Of the better half",
        "Of the worse half",
        "A worker's interval holds",
        "Its width",
        "With gold, it holds",
        "Its width",
    )
    for name, log, truth in (*transcription_logs(data), *_label_logs(data)):
        scores = review_scores(log, truth)
        gold_tasks = min(_GOLD_TASKS, len(truth) // _TASKS_PER_GOLD_TASK)
        golds = (truth.sample(gold_tasks, random_state=seed) for seed in range(_REVIEW_GOLD_DRAWS))
        with_gold = np.mean([_interval_scores(log, truth, gold) for gold in golds], axis=0)
        yield (
            name,
            f"{scores.spammers_blocked:.0%}",
            str(scores.better_half_blocked),
            str(scores.worse_half_blocked),
            *(f"{share:.0%}" for share in (scores.coverage, scores.width, *with_gold)),
        )


def _label_logs(data: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield a row's name, a log and its truth, for each set of labels. A quiz has a column a worker."""
    for folder in (data / "labels", data / "quizzes"):
        for path in sorted(folder.glob("*_truth.csv")):
            name = path.name.removesuffix("_truth.csv")
            log, truth = log_and_truth(folder, name)
            if "worker" not in log:
                log = log.melt("task", var_name="worker", value_name="label").dropna()
            yield f"`{name}`", log, truth[truth["task"].isin(log["task"])]


def review_scores(log: pd.DataFrame, truth: pd.DataFrame) -> ReviewScores:
    """Score the decisions on a log of texts or labels with spammers added, and the intervals without."""
    with_spammers = _with_text_spammers(log) if "output" in log else _with_label_spammers(log)
    is_blocked = aggregate(with_spammers).review().set_index("worker")["decision"] == "block"
    real_error = _real_errors(log, truth)
    is_better = real_error <= real_error.median()
    return ReviewScores(
        is_blocked[is_blocked.index.str.startswith("spam-")].mean(),
        int(is_blocked[real_error.index[is_better]].sum()),
        int(is_blocked[real_error.index[~is_better]].sum()),
        *_interval_scores(log, truth, gold=None),
    )


def _real_errors(log: pd.DataFrame, truth: pd.DataFrame) -> "pd.Series[float]":
    """Return the error of each worker with enough answers that have a truth, by their id as text."""
    known = log[log["task"].isin(truth["task"])]
    errors = (_text_errors if "output" in log else _label_errors)(known, truth)
    by_worker = pd.Series(errors, known["worker"].astype(str)).groupby(level=0)
    return by_worker.mean()[by_worker.size() >= _LEAST_KNOWN_ANSWERS]


def _interval_scores(
    log: pd.DataFrame, truth: pd.DataFrame, gold: pd.DataFrame | None
) -> tuple[float, float]:
    """Return the share of the workers' intervals that hold their real error, and their mean width."""
    real_error = _real_errors(log, truth)
    reviewed = aggregate(log, gold=gold).review().astype({"worker": str}).set_index("worker")
    low, high = (reviewed[bound][real_error.index] for bound in ("error_low", "error_high"))
    return real_error.between(low, high).mean(), (high - low).mean()


def _with_label_spammers(log: pd.DataFrame) -> pd.DataFrame:
    """Add three sorts of spammer. Each is a function from a number of answers to that many labels."""
    random, labels = np.random.default_rng(0), log["label"]
    sorts: dict[str, Callable[[int], Array]] = {
        "constant": lambda answers: np.full(answers, labels.mode()[0]),
        "by-shares": lambda answers: random.choice(labels, answers),
        "uniform": lambda answers: random.choice(labels.unique(), answers),
    }
    tasks = log["task"].unique()
    answers = min(_LABEL_SPAM_ANSWERS, len(tasks))
    spam = [
        pd.DataFrame({"task": random.choice(tasks, answers, replace=False), "label": draw(answers)}).assign(
            worker=f"spam-{sort}-{number}"
        )
        for sort, draw in sorts.items()
        for number in range(_LABEL_SPAMMERS_PER_SORT)
    ]
    return pd.concat([log.astype({"worker": str}), *spam])


def _with_text_spammers(log: pd.DataFrame) -> pd.DataFrame:
    """Add five sorts of spammer. Each sort is a function from a real answer to what the spammer gives."""
    random = np.random.default_rng(0)
    all_texts = log["output"].to_numpy()

    def answer_from_elsewhere(text: str) -> str:
        return random.choice(all_texts)

    # Here and below, an "x" keeps the answer from being blank.
    def random_keys(text: str) -> str:
        return "".join(random.choice(list("asdfghjkl  "), 30)) + "x"

    def constant_excuse(text: str) -> str:
        return "I could not hear it"

    def word_salad(text: str) -> str:
        words = []
        for _ in text.split():
            source_words = random.choice(all_texts).split() or ["x"]
            words.append(random.choice(source_words))
        return " ".join(words) + " x"

    def opening_words(text: str) -> str:
        return " ".join(text.split()[:3]) or "x"

    sorts = {
        "elsewhere": answer_from_elsewhere,
        "keys": random_keys,
        "constant": constant_excuse,
        "salad": word_salad,
        "opening": opening_words,
    }
    one_answer_per_task = log.drop_duplicates("task")
    spam = []
    for sort, make_spam in sorts.items():
        for number in range(_SPAMMERS_PER_SORT):
            rows = one_answer_per_task.sample(_FEWEST_SPAM_ANSWERS + number, random_state=random)
            spam.append(rows.assign(worker=f"spam-{sort}-{number}", output=rows["output"].map(make_spam)))
    return pd.concat([log, *spam])
