"""Logs for the tests, and ways to compare results."""

from pathlib import Path

import pandas as pd

from scripts.synthetic import EMOTIONS, Crowd, whole

PROJECT = Path(__file__).parent.parent
CASES = PROJECT / "tests" / "cases"
LYRICS = {"ratings": EMOTIONS, "checkpoints": CASES / "lyrics_checkpoints.csv"}


def log_of(*rows, columns=("task", "worker", "output", "embedding")):
    return pd.DataFrame(rows, columns=columns[: len(rows[0])])


def generated(answers=400, **shape):
    """A text log with uneven overlap, and its truth."""
    crowd = Crowd(answers, **{"overlap": (1, 8), "words": 8} | shape)
    return tuple(table.to_pandas() for table in whole(crowd.texts()))


def generated_ratings(answers=1500, seed=0, **raters):
    return tuple(table.to_pandas() for table in whole(Crowd(answers, (5, 8), seed=seed).ratings(**raters)))


def crowdspeech(data, name):
    """The paths of a log and its truth."""
    return tuple(data / "crowdspeech" / f"crowdspeech-{name}-{part}" for part in ("crowd.tsv", "gt.txt"))


def read_tsv(path, names, header=0):
    return pd.read_csv(path, sep="\t", names=names, header=header, dtype=str, keep_default_na=False)


def crowdwsa(data, name):
    """A log without its repeated pairs, and its truth."""
    log = read_tsv(
        data / "crowdwsa" / f"CrowdWSA2019_{name}_label_anonymous.tsv", ["worker", "task", "output"]
    )
    truth = read_tsv(data / "crowdwsa" / f"CrowdWSA2019_{name}_gt.tsv", ["task", "output"])
    return log.drop_duplicates(["task", "worker"]), truth


def local(frame):
    return frame if isinstance(frame, pd.DataFrame) else frame.toPandas()


def column(frame, name, by="task"):
    frame = local(frame)
    return {key: None if pd.isna(value) else value for key, value in zip(frame[by], frame[name], strict=True)}


def chosen(result):
    return column(result.tasks, "output")


def reasons(result):
    return result.manifest["counts"]["rejected_by_reason"]


def assert_same_table(ours, theirs, rtol=1e-7):
    def canonical(frame):
        frame = local(frame).drop(columns=["source"], errors="ignore")
        keys = [name for name in ("task", "worker", "reason", "output") if name in frame]
        frame = frame.sort_values(keys).reset_index(drop=True)
        texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
        return frame.assign(**{name: frame[name].astype(object).fillna("<null>") for name in texts})

    pd.testing.assert_frame_equal(canonical(ours), canonical(theirs), check_dtype=False, rtol=rtol, atol=1e-9)


def assert_same_result(ours, theirs, tables=("tasks", "workers", "rejected")):
    assert ours.manifest["counts"] == theirs.manifest["counts"]
    assert ours.manifest["rounds"] == theirs.manifest["rounds"]
    for name in tables:
        assert_same_table(getattr(ours, name), getattr(theirs, name))
