"""What docs/adding-a-kind.md promises to whoever adds a kind."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark import aggregate, open_result
from hrrasa_spark.core import cells
from hrrasa_spark.core.settings import KINDS
from hrrasa_spark.core.statistics import KeyCounts
from hrrasa_spark.fields.exact.accuracy import ExactStatistics
from hrrasa_spark.fields.exact.metric import ExactMetric
from hrrasa_spark.fields.exact.model import ExactModel
from hrrasa_spark.fields.exact.one_coin import OneCoinLearner
from hrrasa_spark.fields.exact.parser import ExactParser
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.kinds import FIELD_MAKERS
from hrrasa_spark.fields.model import Packed
from tests.logs import PROJECT, column


def test_every_kind_that_the_settings_accept_has_a_maker():
    assert tuple(FIELD_MAKERS) == KINDS


def test_the_worked_example_adds_a_kind(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (PROJECT / "docs/adding-a-kind.md").read_text(), re.S))
    shutil.copytree(PROJECT / "hrrasa_spark", tmp_path / "hrrasa_spark")
    folder = tmp_path / "hrrasa_spark/fields/phone"
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "field.py").write_text(blocks["python"])
    for change in blocks["diff"].split("--- ")[1:]:
        name, *lines = change.splitlines()
        before = "\n".join(line[1:] for line in lines if line[0] in " -")
        after = "\n".join(line[1:] for line in lines if line[0] in " +")
        source = (tmp_path / name).read_text()
        assert source.count(before) == 1
        (tmp_path / name).write_text(source.replace(before, after))

    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        ["bash", "-ec", blocks["sh"]], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout == blocks["text"], done.stderr


@dataclass(frozen=True)
class SpreadParser(ExactParser):
    """An answer has a row for each letter, and each row also names an item."""

    value_type = pa.string()

    @property
    def inputs(self):
        return [self.column, Input("item", None, ("item",), "--item")]

    def read(self, column):
        return cells.whole(cells.as_text(column))

    def combine_rows(self, rows):
        joins = {self.role: lambda letters: "".join(sorted(letters)), "item": "first"}
        frame = rows.select(["task", "worker", *joins]).to_pandas()
        return pa.table(
            frame.groupby(["task", "worker"], sort=False, as_index=False).agg(joins).to_dict("list")
        )


@dataclass(frozen=True)
class ItemStatistics(ExactStatistics):
    by_item: KeyCounts | None = None


class ItemLearner(OneCoinLearner):
    def __init__(self, start):
        super().__init__(start)
        self.by_item = start.statistics.by_item

    def tables(self):
        return {"items": pa.table({"answers": np.sort(self.by_item.count)})}


@dataclass(frozen=True)
class ItemModel(ExactModel):
    def pack(self, answers, values):
        packed = super().pack(answers, values)
        by_item = KeyCounts(cells.id_keys(answers.table["item"]), np.ones(len(values))).summed()
        statistics = ItemStatistics(packed.statistics.counts, packed.statistics.gold, by_item=by_item)
        return Packed(packed.block, packed.details, packed.order, statistics)

    def start(self, start):
        return ItemLearner(start)


def test_a_kind_can_join_rows_read_other_columns_and_have_sums_by_item_and_its_own_table(
    monkeypatch, tmp_path
):
    def make(own_column, name, settings):
        parser = SpreadParser(own_column, name)
        return Field(name, f"{name}_", parser, ItemModel(parser, "spread"), ExactMetric(parser))

    monkeypatch.setitem(FIELD_MAKERS, "number", make)
    tasks = {"t1": ("x", "ab"), "t2": ("x", "cd"), "t3": ("y", "ef")}
    rows = [
        (task, worker, item, letter)
        for task, (item, word) in tasks.items()
        for worker in "uv"
        for letter in word
    ]
    log = pd.DataFrame(rows, columns=["task", "worker", "item", "word"])
    aggregate(log, fields={"word": "number"}).write(tmp_path)
    result = open_result(tmp_path)
    assert column(result.tasks, "word") == {"t1": "ab", "t2": "cd", "t3": "ef"}
    assert result.frame("items")["answers"].to_pylist() == [2, 4]
