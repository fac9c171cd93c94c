from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hrrasa_spark import InputError, Settings, aggregate
from hrrasa_spark.engines import engine, grouping
from hrrasa_spark.engines.local import LocalEngine
from hrrasa_spark.engines.stream import Stream
from hrrasa_spark.pipeline.names import fields_for
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.opening import open_log
from tests.logs import assert_same_result, generated

SCHEMA = pa.schema({"task": pa.float64(), "row": pa.int64()})


class Pieces:
    """A stream whose tasks are known beforehand."""

    def __init__(self, pieces, promised=None):
        self.pieces = pieces
        tasks = pa.table({"task": pa.array([t for piece in promised or pieces for t in piece], pa.float64())})
        self.stream = Stream(SCHEMA, self._read, lambda: iter([tasks]))

    def _read(self):
        start = 0
        for piece in self.pieces:
            rows, start = np.arange(start, start + len(piece)), start + len(piece)
            yield pa.table([piece, rows], schema=SCHEMA)

    def batches(self, rows, threads=1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(engine, "BATCH_ROWS", rows)
            yield from (batch.gather() for batch in grouping.batches(self.stream, threads))


@given(st.lists(st.lists(st.integers(0, 12), max_size=9), max_size=8), st.integers(1, 6), st.integers(1, 2))
def test_every_row_comes_once_and_in_the_one_run_of_its_task(pieces, rows, threads):
    batches = list(Pieces(pieces).batches(rows, threads))
    tasks = [task for piece in pieces for task in piece]
    found = [(row["row"], row["task"]) for batch in batches for row in batch.to_pylist()]
    assert sorted(found) == list(enumerate(tasks))
    runs = Counter(
        t for each in batches for t in each["task"].filter(engine.task_heads(each["task"])).to_pylist()
    )
    assert runs == dict.fromkeys(tasks, 1)


def test_a_log_is_let_go_as_it_is_read_though_every_piece_has_a_late_answer():
    pieces = [list(range(1000 * n, 1000 * n + 1000)) for n in range(50)]
    log = Pieces([*pieces, [piece[0] for piece in pieces]])
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() - before for _ in log.batches(400)]
    assert len(held) > 10 and max(held) < 16 * 50_000 / 5


@pytest.mark.parametrize("read", [[[1, 2], [4]], [[1, 2]], [[1, 2], [3], [3]]])
def test_files_that_change_between_the_two_readings_are_refused(read):
    with pytest.raises(InputError, match="changed while"):
        list(Pieces(read, promised=[[1, 2, 3]]).batches(1))


def test_a_task_that_is_not_a_number_is_no_change():
    assert sum(map(len, Pieces([[1, np.nan]]).batches(1))) == 2


@pytest.mark.parametrize(("suffix", "is_held"), [("parquet", False), ("csv", True)])
def test_parquet_gives_its_tasks_alone_and_text_is_parsed_once(tmp_path, suffix, is_held):
    log, path, settings = generated(100)[0], tmp_path / f"log.{suffix}", Settings()
    getattr(log, f"to_{suffix}")(path, index=False)
    stream = open_log(path, ColumnRequest.for_log(settings, fields_for(settings)), LocalEngine()).frame
    assert stream.tasks().to_pylist() == log["task"].tolist()
    assert stream.is_held == is_held
    assert (len(stream.table()), stream.is_held) == (100, False)


def test_embeddings_are_gathered_from_many_pieces(tmp_path, monkeypatch):
    log, _ = generated(600, embedding=4)
    log.at[7, "embedding"] = np.ones(3, np.float32)
    expected = aggregate(log)
    for start in range(0, len(log), 70):
        pq.write_table(pa.Table.from_pandas(log[start : start + 70]), tmp_path / f"{start}.parquet")
    monkeypatch.setattr(engine, "BATCH_ROWS", 30)
    assert_same_result(aggregate(tmp_path), expected)


def test_a_callers_large_table_is_cut_into_batches_of_a_size_and_never_copied_whole(monkeypatch):
    monkeypatch.setattr(grouping, "_BATCH_BYTES", 8_000)
    table = pa.table({"task": np.arange(10_000) % 5_000, "row": np.arange(10_000)})
    before = pa.total_allocated_bytes()
    for batch in grouping.batches(Stream.of(table), 1):
        assert pa.total_allocated_bytes() - before < table.nbytes / 4
        assert 980 < len(batch.gather()) < 1020
