"""Generate the logs on which speed is measured. Each is written when it is first needed, and then reused."""

import gzip
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from scripts import forms
from scripts.synthetic import Crowd, whole

# The usual log of labels has this many classes and workers.
USUAL_CLASSES = 4
USUAL_LABELLERS = 40_000
# This is the value of `--fields` for the log of forms.
FORM_FIELDS = ",".join(f"{name}:{kind}" for name, kind in forms.FORM.items())

# Logs of labels and of forms have this many answers to a task.
_OVERLAP = 5
_FORMS_PER_WORKER = 25
_ROW_GROUP_SIZE = 100_000


@dataclass(frozen=True)
class Logs:
    """The logs of one size and one seed.

    Attributes:
        folder: The folder under which the logs are kept.
        answers: The number of answers in the usual log. Most other sizes are relative to it.
        seed: The seed of every generated log.
    """

    folder: Path
    answers: int
    seed: int

    def crowd(self, name: str) -> Crowd:
        """Return the shape of a named log. "384 floats" means that answers have embeddings of that length."""
        answers = self.answers
        tenth = answers // 10
        usual = Crowd(answers, seed=self.seed)
        uneven = replace(usual, overlap=(2, 10), words=14, workers=answers // 100)
        small = replace(usual, answers=min(answers, 20_000))
        one_task = replace(usual, answers=tenth, overlap=(tenth, tenth), words=60)
        crowds = {
            "text": usual,
            "ratings": usual,
            "uneven": uneven,
            "uneven, 256 floats": replace(uneven, embedding=256),
            "text x10, a ring": replace(usual, answers=10 * answers, workers=answers, ring=0.02),
            "384 floats": replace(usual, embedding=384),
            "small": small,
            "small, 384 floats": replace(small, embedding=384),
            "tiny": replace(usual, answers=min(answers, 5_000)),
            "overlap 2": replace(usual, overlap=(2, 2)),
            "overlap 2 to 50": replace(usual, overlap=(2, 50)),
            "200 words": replace(usual, answers=tenth, words=200),
            "one worker has a fifth": replace(usual, overlap=(5, 5), busiest=1),
            "a worker an answer": replace(usual, workers=100 * answers),
            "768 floats": replace(usual, answers=answers // 2, embedding=768),
            "one task": one_task,
            "one task, 384 floats": replace(one_task, embedding=384),
            "2,000 words": replace(usual, answers=70, words=2_000),
            "50,000 words": replace(usual, answers=21, words=50_000),
        }
        return crowds[name]

    def parquet(self, name: str) -> Path:
        """Return a named log as a folder of Parquet files. Its truth is written beside it."""
        path = self._path(name)
        if path.exists():
            return path
        crowd = self.crowd(name)
        chunks = crowd.ratings() if name == "ratings" else crowd.texts()
        with _staged(path) as folder:
            truths = []
            for number, (log, truth) in enumerate(chunks):
                pq.write_table(log, folder / f"part-{number:04}.parquet")
                truths.append(truth)
            pq.write_table(pa.concat_tables(truths), self.truth(name))
        return path

    def truth(self, name: str) -> Path:
        """Return the file to which `parquet` writes a named log's true answers."""
        return self._path(name).with_suffix(".truth.parquet")

    def known_answers(self, name: str, one_in: int) -> Path:
        """Return a file with the truth of one task in every `one_in`, to serve as gold or as checkpoints."""
        self.parquet(name)
        truth = pq.read_table(self.truth(name))
        path = self._path(f"{name} {one_in}").with_suffix(".parquet")
        pq.write_table(truth.slice(0, max(1, len(truth) // one_in)), path)
        return path

    def labels(self, classes: int, workers: int) -> Path:
        path = self._path(f"{classes} classes, {workers} workers").with_suffix(".parquet")
        if not path.exists():
            log, _ = forms.labels(self.answers // _OVERLAP, classes, workers, _OVERLAP, self.seed)
            _write_frame(log, path)
        return path

    def forms(self) -> Path:
        path = self._path("forms").with_suffix(".parquet")
        if not path.exists():
            workers = self.answers // _FORMS_PER_WORKER
            log, _ = forms.forms(self.answers // _OVERLAP, workers, _OVERLAP, self.seed)
            _write_frame(log, path)
        return path

    def shuffled(self, log: Path) -> Path:
        """Return a log as one file in random order, in which no task is known to be whole until the end."""
        path = log.with_name(f"{log.name}-shuffled.parquet")
        if not path.exists():
            rows = pq.read_table(log).combine_chunks()
            order = np.random.default_rng(self.seed).permutation(len(rows))
            pq.write_table(rows.take(order), path)
        return path

    def copies_of(self, real_log: Path, with_embeddings: bool) -> Path:
        """Repeat a real log up to the usual size. Each copy is a shuffled file with its own ids."""
        path = self._path("real with embeddings" if with_embeddings else "real")
        if path.exists():
            return path
        log = pq.read_table(real_log).replace_schema_metadata()
        if not with_embeddings:
            log = log.drop(["embedding"])
        with _staged(path) as folder:
            for copy, answers_written in enumerate(range(0, self.answers, len(log))):
                rows = _with_id_suffix(log[: self.answers - answers_written], str(copy))
                order = np.random.default_rng(copy).permutation(len(rows))
                pq.write_table(rows.take(order), folder / f"part-{copy:04}.parquet")
        return path

    def text_as_csv(self) -> Path:
        path = self._path("text").with_suffix(".csv")
        if not path.exists():
            pyarrow.csv.write_csv(self._text_log(), path)
        return path

    def text_as_gzipped_csv(self) -> Path:
        path = self._path("text").with_suffix(".csv.gz")
        if not path.exists():
            with self.text_as_csv().open("rb") as plain, gzip.open(path, "wb", compresslevel=1) as gzipped:
                shutil.copyfileobj(plain, gzipped)
        return path

    def text_as_json_lines(self) -> Path:
        path = self._path("text").with_suffix(".jsonl")
        if not path.exists():
            self._text_log().to_pandas().to_json(path, orient="records", lines=True)
        return path

    def _text_log(self) -> pa.Table:
        log, _ = whole(self.crowd("text").texts())
        return log

    def _path(self, name: str) -> Path:
        file_name = "".join(character if character.isalnum() else "-" for character in name)
        return self.folder / f"{self.answers}-{self.seed}" / file_name


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """Yield a folder that becomes `path` once it is filled, so that a half-written log is never reused."""
    folder = path.with_suffix(".partial")
    folder.mkdir(parents=True, exist_ok=True)
    yield folder
    folder.rename(path)


def _write_frame(log: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    log.to_parquet(path, row_group_size=_ROW_GROUP_SIZE)


def _with_id_suffix(rows: pa.Table, suffix: str) -> pa.Table:
    """Append a suffix to the id of every task and every worker."""
    for name in ("task", "worker"):
        ids = pc.binary_join_element_wise(rows[name].cast(pa.string()), suffix, " ")
        rows = rows.set_column(rows.column_names.index(name), name, ids)
    return rows
