"""Read the public data sets, and score texts against their truth. docs/quality.md lists the sources."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from rapidfuzz.distance import Levenshtein

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.text.metric import scored_words

DATA = Path(os.environ.get("HRRASA_DATA", "../shared/data")).resolve()
DEV_CLEAN = DATA / "crowdspeech/crowdspeech-dev-clean-crowd.tsv"
DEV_OTHER = DATA / "crowdspeech/crowdspeech-dev-other-crowd.tsv"
CROWDSPEECH_SETS = ("dev-clean", "dev-other")


def crowdspeech(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a log of transcriptions, and its truth."""
    log = _read_tsv(folder / f"crowdspeech-{name}-crowd.tsv", ["task", "output", "worker"])
    truth = _read_tsv(folder / f"crowdspeech-{name}-gt.txt", ["task", "output"], header=None)
    return log, truth


def crowdwsa(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a log of translations, and its truth."""
    log = _read_tsv(folder / f"CrowdWSA2019_{name}_label_anonymous.tsv", ["worker", "task", "output"])
    truth = _read_tsv(folder / f"CrowdWSA2019_{name}_gt.tsv", ["task", "output"])
    return log, truth


def log_and_truth(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a log of labels or of ratings, and its truth."""
    return pd.read_csv(folder / f"{name}.csv"), pd.read_csv(folder / f"{name}_truth.csv")


def word_error_rates(tasks: pd.DataFrame, truth: pd.DataFrame, column: str = "output") -> Array:
    """Return the word error rate (WER) of each row's text, in percent: (rows,)."""
    true_texts = truth.set_index("task")["output"][tasks["task"]]
    rates = []
    for words, true_words in zip(_words(tasks[column]), _words(true_texts), strict=True):
        rates.append(100 * Levenshtein.distance(words, true_words) / len(true_words))
    return np.array(rates)


def normalized(texts: "pd.Series[str]") -> list[str]:
    """Reduce each text to the words that WER counts, joined by spaces."""
    return scored_words(pa.array(texts, pa.string())).joined()


def _words(texts: "pd.Series[str]") -> list[list[str]]:
    return [text.split() for text in normalized(texts)]


def _read_tsv(path: Path, names: list[str], header: int | None = 0) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", names=names, header=header, dtype=str, keep_default_na=False)
