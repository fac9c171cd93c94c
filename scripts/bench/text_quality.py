"""These tables measure how good the chosen and the fused texts are, on the public data sets."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hrrasa_spark import aggregate, evaluate
from scripts.attacks import ATTACKS
from scripts.bench.data import crowdspeech, crowdwsa, normalized, word_error_rates
from scripts.bench.tables import Rows, formatted

_GOLD_TASKS = 300
_DAYS = 20
_CROWDWSA_SETS = ("J1", "T1", "T2")


def transcriptions(data: Path) -> Rows:
    """Report the word error rate (WER) of each method on CrowdSpeech."""
    clean = _transcription_cells(*crowdspeech(data / "crowdspeech", "dev-clean"))
    other = _transcription_cells(*crowdspeech(data / "crowdspeech", "dev-other"))
    yield "CrowdSpeech", "dev-clean", "dev-other"
    for name in clean:
        yield name, clean[name], other[name]


def _transcription_cells(log: pd.DataFrame, truth: pd.DataFrame) -> dict[str, str]:
    """Return one data set's column of the table, by row."""
    cells = {"WER, a plain vote": _mean_wer(_plurality_vote(log), truth)}
    for method in ("rasa", "hrrasa", "guarded"):
        result = aggregate(log, method=method)
        wer = evaluate(result, truth).scores["output"]["wer"]
        cells[f"WER, `{method}` (rounds)"] = f"{wer:.2f} ({result.manifest['rounds']})"

    # Both runs are scored on the same tasks, which are those that are not gold in the second run.
    gold = truth.sample(_GOLD_TASKS, random_state=0)

    def fused_wer(tasks: pd.DataFrame) -> str:
        return _mean_wer(tasks[~tasks["task"].isin(gold["task"])], truth, "fused")

    cells[f"`--fuse`, on all but {_GOLD_TASKS} tasks"] = fused_wer(aggregate(log, fuse=True).tasks)
    cells["The same with those as gold"] = fused_wer(aggregate(log, fuse=True, gold=gold).tasks)

    cells[f"WER in {_DAYS} daily batches"] = _mean_wer(_day_by_day(log, with_history=False), truth)
    cells["The same with `--history`"] = _mean_wer(_day_by_day(log, with_history=True), truth)
    return cells


def _day_by_day(log: pd.DataFrame, with_history: bool) -> pd.DataFrame:
    """Deal the tasks out to days, aggregate each day in turn, and return the results of all the tasks."""
    task_number, _ = pd.factorize(log["task"], sort=True)
    results = []
    history = None
    with tempfile.TemporaryDirectory() as folder:
        for day, answers in log.groupby(task_number % _DAYS):
            result = aggregate(answers, history=history)
            results.append(result.tasks)
            if with_history:
                history = f"{folder}/{day}"
                result.write(history)
    return pd.concat(results)


def translations(data: Path) -> Rows:
    """Report the GLEU of each method on CrowdWSA."""
    yield "CrowdWSA, GLEU", *_CROWDWSA_SETS, "Mean"
    cases: dict[str, dict[str, Any]] = {
        "`hrrasa`": {"method": "hrrasa"},
        "`guarded`": {},
        "`--fuse`": {"fuse": True},
        "`--output-similarity bleu`": {"output_similarity": "bleu"},
        "`--output-similarity chrf`": {"output_similarity": "chrf"},
    }
    for name, settings in cases.items():
        column = "fused" if settings.get("fuse") else "output"
        scores = []
        for data_set in _CROWDWSA_SETS:
            log, truth = crowdwsa(data / "crowdwsa", data_set)
            evaluation = evaluate(aggregate(log, **settings), truth)
            scores.append(evaluation.scores[column]["gleu"] or 0)
        yield name, *formatted([*scores, float(np.mean(scores))], decimals=3)


def attacks(data: Path) -> Rows:
    """Report how much each planted ring raises the WER, and how many of its accounts are found."""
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
        defended = aggregate(attacked)
        workers_in_rings = defended.workers.dropna(subset="ring")["worker"]
        yield (
            str(attack),
            _mean_wer(aggregate(honest).tasks, truth),
            _mean_wer(_plurality_vote(attacked), truth),
            _mean_wer(aggregate(attacked, method="hrrasa").tasks, truth),
            _mean_wer(defended.tasks, truth),
            str(workers_in_rings.str.startswith("ring-").sum()),
        )


def _plurality_vote(log: pd.DataFrame) -> pd.DataFrame:
    """Return a row with each task's commonest answer, after clean-up. Ties are broken at random."""
    shuffled = log.sample(frac=1, random_state=0)
    same_words = shuffled.assign(words=normalized(shuffled["output"])).groupby(["task", "words"])
    votes = same_words["worker"].transform("size").to_numpy()
    by_votes = shuffled.assign(votes=votes).sort_values("votes", kind="stable")
    return by_votes.drop_duplicates("task", keep="last")


def _mean_wer(tasks: pd.DataFrame, truth: pd.DataFrame, column: str = "output") -> str:
    return f"{word_error_rates(tasks, truth, column).mean():.2f}"
