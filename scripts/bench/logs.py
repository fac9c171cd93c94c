"""The benchmark's logs. Each is generated when it is first needed."""

import gzip
import shutil
from collections.abc import Callable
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


@dataclass(frozen=True)
class Logs:
    folder: Path
    answers: int
    seed: int

    def crowd(self, name: str) -> Crowd:
        usual, n = Crowd(self.answers, seed=self.seed), self.answers
        return {
            "text": usual,
            "ratings": usual,
            "uneven": replace(usual, overlap=(2, 10), words=14, workers=n // 100),
            "uneven, 256 floats": replace(usual, overlap=(2, 10), words=14, workers=n // 100, embedding=256),
            "text x10, a ring": replace(usual, answers=10 * n, workers=n, ring=0.02),
            "384 floats": replace(usual, embedding=384),
            "small": replace(usual, answers=min(n, 20_000)),
            "small, 384 floats": replace(usual, answers=min(n, 20_000), embedding=384),
            "tiny": replace(usual, answers=min(n, 5_000)),
            "overlap 2": replace(usual, overlap=(2, 2)),
            "overlap 2 to 50": replace(usual, overlap=(2, 50)),
            "200 words": replace(usual, answers=n // 10, words=200),
            "one worker has a fifth": replace(usual, overlap=(5, 5), busiest=1),
            "a worker an answer": replace(usual, workers=100 * n),
            "768 floats": replace(usual, answers=n // 2, embedding=768),
            "one task": replace(usual, answers=n // 10, overlap=(n // 10, n // 10), words=60),
            "one task, 384 floats": replace(
                usual, answers=n // 10, overlap=(n // 10, n // 10), words=60, embedding=384
            ),
            "2,000 words": replace(usual, answers=70, words=2_000),
            "50,000 words": replace(usual, answers=21, words=50_000),
        }[name]

    def parquet(self, name: str) -> Path:
        """A folder of Parquet files, with the truth beside it."""
        path = self._path(name)
        if not path.exists():
            crowd, partial = self.crowd(name), path.with_suffix(".partial")
            partial.mkdir(parents=True, exist_ok=True)
            truths = []
            for number, (log, truth) in enumerate(crowd.ratings() if name == "ratings" else crowd.texts()):
                pq.write_table(log, partial / f"part-{number:04}.parquet")
                truths.append(truth)
            pq.write_table(pa.concat_tables(truths), self.truth(name))
            partial.rename(path)
        return path

    def labels(self, classes: int, workers: int) -> Path:
        path = self._path(f"{classes} classes, {workers} workers").with_suffix(".parquet")
        return _saved(path, lambda: forms.labels(self.answers // 5, classes, workers, seed=self.seed)[0])

    def forms(self) -> Path:
        path = self._path("forms").with_suffix(".parquet")
        return _saved(path, lambda: forms.forms(self.answers // 5, self.answers // 25, seed=self.seed)[0])

    def shuffled(self, log: Path) -> Path:
        """As one file in which a task's answers may be anywhere, so that none of it can be let go early."""
        path = log.with_name(f"{log.name}-shuffled.parquet")
        if not path.exists():
            rows = pq.read_table(log).combine_chunks()
            pq.write_table(rows.take(np.random.default_rng(self.seed).permutation(len(rows))), path)
        return path

    def real(self, embedded: Path, with_embeddings: bool) -> Path:
        """Copies of a real log, each with tasks and workers of its own, shuffled within each file."""
        path = self._path("real" + " with embeddings" * with_embeddings)
        if not path.exists():
            log, partial = pq.read_table(embedded), path.with_suffix(".partial")
            log = log.replace_schema_metadata().drop([] if with_embeddings else ["embedding"])
            partial.mkdir(parents=True, exist_ok=True)
            for copy, start in enumerate(range(0, self.answers, len(log))):
                rows = log[: self.answers - start]
                for role in ("task", "worker"):
                    ids = pc.binary_join_element_wise(rows[role].cast(pa.string()), str(copy), " ")
                    rows = rows.set_column(rows.column_names.index(role), role, ids)
                order = np.random.default_rng(copy).permutation(len(rows))
                pq.write_table(rows.take(order), partial / f"part-{copy:04}.parquet")
            partial.rename(path)
        return path

    def truth(self, name: str) -> Path:
        return self._path(name).with_suffix(".truth.parquet")

    def known(self, name: str, one_in: int) -> Path:
        """The truth of some of a log's tasks, to serve as gold or as checkpoints."""
        self.parquet(name)
        truth, path = pq.read_table(self.truth(name)), self._path(f"{name} {one_in}").with_suffix(".parquet")
        pq.write_table(truth.slice(0, max(1, len(truth) // one_in)), path)
        return path

    def saved_as(self, suffix: str) -> Path:
        """The text log as one file."""
        path = self._path("text").with_suffix(suffix)
        if path.exists():
            return path
        log, _ = whole(self.crowd("text").texts())
        if suffix == ".jsonl":
            log.to_pandas().to_json(path, orient="records", lines=True)
        elif suffix == ".csv":
            pyarrow.csv.write_csv(log, path)
        else:
            with self.saved_as(".csv").open("rb") as plain, gzip.open(path, "wb", 1) as packed:
                shutil.copyfileobj(plain, packed)
        return path

    def _path(self, name: str) -> Path:
        words = "".join(letter if letter.isalnum() else "-" for letter in name)
        return self.folder / f"{self.answers}-{self.seed}" / words


def _saved(path: Path, make: Callable[[], pd.DataFrame]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make().to_parquet(path, row_group_size=100_000)
    return path
