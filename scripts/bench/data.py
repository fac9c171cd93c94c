"""The public transcriptions and translations, and WER task by task."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from rapidfuzz.distance import Levenshtein

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.text.metric import scored_words


def _tsv(path: Path, *names: str, header: int | None = 0) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", names=names, header=header, dtype=str, keep_default_na=False)


def crowdspeech(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A log and its truth."""
    log = _tsv(folder / f"crowdspeech-{name}-crowd.tsv", "task", "output", "worker")
    return log, _tsv(folder / f"crowdspeech-{name}-gt.txt", "task", "output", header=None)


def crowdwsa(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    log = _tsv(folder / f"CrowdWSA2019_{name}_label_anonymous.tsv", "worker", "task", "output")
    return log, _tsv(folder / f"CrowdWSA2019_{name}_gt.tsv", "task", "output")


def word_error_rates(tasks: pd.DataFrame, truth: pd.DataFrame, column: str = "output") -> Array:
    """In percent."""
    true = truth.set_index("task")["output"][tasks["task"]]
    ours, theirs = (scored_words(pa.array(texts, pa.string())).joined() for texts in (tasks[column], true))
    pairs = zip(map(str.split, ours), map(str.split, theirs), strict=True)
    return np.array([100 * Levenshtein.distance(a, b) / len(b) for a, b in pairs])
