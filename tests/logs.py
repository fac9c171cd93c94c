"""Make logs for the tests, and read and compare their results."""

from pathlib import Path

import pandas as pd

from scripts.synthetic import EMOTIONS, Crowd, whole

PROJECT = Path(__file__).parent.parent
CASES = PROJECT / "tests" / "cases"
# These are the settings with which to aggregate cases/lyrics.csv.
LYRICS = {"ratings": EMOTIONS, "checkpoints": CASES / "lyrics_checkpoints.csv"}


def log_of(*rows, columns=("task", "worker", "output", "embedding")):
    """Make a log from tuples. Short tuples fill only the first columns."""
    return pd.DataFrame(rows, columns=columns[: len(rows[0])])


def generated(answers=400, overlap=(1, 8), words=8, **shape):
    """Return a log of short texts and its truth. The arguments are those of `Crowd`."""
    log, truth = whole(Crowd(answers, overlap, words, **shape).texts())
    return log.to_pandas(), truth.to_pandas()


def generated_ratings(answers=1500, seed=0, **raters):
    """Return a log that rates `EMOTIONS`, and its truth. Other keywords go to `Crowd.ratings`."""
    log, truth = whole(Crowd(answers, overlap=(5, 8), seed=seed).ratings(**raters))
    return log.to_pandas(), truth.to_pandas()


def crowdspeech(data, name):
    """Return the paths of a CrowdSpeech log and of its truth."""
    folder = data / "crowdspeech"
    return folder / f"crowdspeech-{name}-crowd.tsv", folder / f"crowdspeech-{name}-gt.txt"


def read_tsv(path, names, header=0):
    """Read every cell as text, including those such as "NA" that pandas would take for nulls."""
    return pd.read_csv(path, sep="\t", names=names, header=header, dtype=str, keep_default_na=False)


def crowdwsa(data, name):
    """Return a CrowdWSA log and its truth. Only a worker's first answer to each task is kept."""
    folder = data / "crowdwsa"
    log = read_tsv(folder / f"CrowdWSA2019_{name}_label_anonymous.tsv", ["worker", "task", "output"])
    truth = read_tsv(folder / f"CrowdWSA2019_{name}_gt.tsv", ["task", "output"])
    return log.drop_duplicates(["task", "worker"]), truth


def local(frame):
    """Return a pandas or Spark DataFrame as a pandas one."""
    return frame if isinstance(frame, pd.DataFrame) else frame.toPandas()


def column(frame, name, by="task"):
    """Return a dict from the column `by` to the column `name`, with None for every null."""
    frame = local(frame)
    return {key: None if pd.isna(value) else value for key, value in zip(frame[by], frame[name], strict=True)}


def chosen(result):
    """Return a dict from each task to its chosen text."""
    return column(result.tasks, "output")


def reasons(result):
    """Return a dict from each reason for rejecting a row to the number of such rows."""
    return result.manifest["counts"]["rejected_by_reason"]


def assert_same_table(actual, expected, rtol=1e-7):
    """Assert that two tables are equal, apart from row order, dtypes and the column `source`."""
    pd.testing.assert_frame_equal(
        _comparable(actual), _comparable(expected), check_dtype=False, rtol=rtol, atol=1e-9
    )


def assert_same_result(actual, expected, tables=("tasks", "workers", "rejected")):
    """Assert that two results have the same counts, the same number of rounds and the same tables."""
    assert actual.manifest["counts"] == expected.manifest["counts"]
    assert actual.manifest["rounds"] == expected.manifest["rounds"]
    for name in tables:
        assert_same_table(getattr(actual, name), getattr(expected, name))


def _comparable(frame):
    """Sort the rows, and give the nulls in columns that are not numeric one spelling."""
    frame = local(frame).drop(columns=["source"], errors="ignore")
    sort_keys = [name for name in ("task", "worker", "reason", "output") if name in frame]
    frame = frame.sort_values(sort_keys).reset_index(drop=True)
    for name in frame.columns:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            frame[name] = frame[name].astype(object).fillna("<null>")
    return frame
