import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hrrasa_spark import aggregate
from hrrasa_spark.core.machine import thread_map
from hrrasa_spark.engines import engine
from hrrasa_spark.engines.local import LocalEngine
from hrrasa_spark.storage.tables import keep_parts, write_part
from tests.logs import generated


def test_batches_run_side_by_side(monkeypatch):
    monkeypatch.setattr(engine, "BATCH_ROWS", 1)
    both = threading.Barrier(2, timeout=30)
    parts = LocalEngine(2).by_task(pa.table({"task": [1, 2]}), lambda rows: both.wait(), int)
    assert sorted(parts.parts) == [0, 1]


def test_threads_keep_the_order_take_little_ahead_and_pass_an_error_on():
    items = iter(range(100))
    values = thread_map(lambda n: 1 / (5 - n), items, 2)
    assert [next(values) for _ in range(5)] == [1 / 5, 1 / 4, 1 / 3, 1 / 2, 1]
    with pytest.raises(ZeroDivisionError):
        next(values)
    assert next(items) < 12


def test_a_callers_function_is_never_called_from_two_threads(monkeypatch):
    monkeypatch.setattr(engine, "BATCH_ROWS", 20)
    threads = set()
    aggregate(generated()[0], encoder=lambda text: threads.add(threading.get_ident()) or [len(text), 1.0])
    assert threads == {threading.get_ident()}


def test_the_part_of_a_task_that_was_tried_twice_is_kept_once(tmp_path):
    names = [write_part(pa.table({"n": [n]}), str(tmp_path)) for n in (1, 1, 2)]
    keep_parts(str(tmp_path), names[1:])
    assert sorted(pq.read_table(tmp_path)["n"].to_pylist()) == [1, 2]
