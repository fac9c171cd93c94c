"""The kind `set`."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, offsets_of, owners, scramble
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.field import WorkerModel
from hrrasa_spark.fields.handover import Answers, Columns, Decision, Packed, Parsed
from hrrasa_spark.fields.label.classes import Classes, census, classes_of, hashes_of
from hrrasa_spark.fields.label.exact import Exact, stats_of, weights_of
from hrrasa_spark.fields.set.block import SetBlock
from hrrasa_spark.fields.set.model import Tickers

_NUMPY_GAP = re.compile(r"""(?<=['"])\s+(?=['"])|(?<=\d)\s+(?=[\d ]+\]$)""")  # as it prints an array


@dataclass(frozen=True)
class Set(Exact):
    clean: bool = True
    options: Classes | None = None

    kind = "set"
    value_type = pa.list_(pa.string())

    def values(self, column: Column) -> pa.Array:
        """An empty cell is the empty set."""
        coded = pc.fill_null(cells.whole(cells.as_text(column)), "").dictionary_encode()
        return pa.array(list(map(self._options, coded.dictionary.to_pylist())), self.value_type).take(
            coded.indices
        )

    def hashes(self, values: pa.Array) -> Array:
        running = np.append(np.uint64(0), np.cumsum(scramble(hashes_of(values.flatten(), self.clean))))
        return np.diff(running[offsets_of(_sizes(values))])

    def parse(self, rows: pa.Table) -> Parsed:
        return Parsed(None, np.full(len(rows), int(Reason.USED)))

    def known(self, role: str, column: Column) -> tuple[Column, Array]:
        """An empty cell says that no box is ticked. Only a null says nothing."""
        is_missing = np.asarray(column.is_null())
        return self.values(column).take(pa.array(np.arange(len(column)), mask=is_missing)), np.zeros(
            len(column), bool
        )

    def pack(self, answers: Answers) -> Packed:
        values = self.values(answers.table[self.role])
        known = values[:0] if answers.gold is None else cells.whole(answers.gold[self.role])
        whole, every = self.block_of(answers, values), pa.concat_arrays([values, known])
        options, ticks = np.unique(hashes_of(every.flatten(), self.clean), return_inverse=True)
        block = SetBlock(**whole.parts(), options=options, ticks=ticks.astype(np.int32), sizes=_sizes(every))
        stats = stats_of(whole, answers)
        stats.totals.update(census(values.flatten(), known.flatten()))
        return Packed(block, values, np.arange(len(values)), stats)

    def for_stats(self, stats: Tally) -> Self:
        if (options := classes_of(stats, self.clean)) is None:
            raise InputError(
                f"{self.name} has over {limits.CLASSES:,} options, which is the limit. Is it text?"
            )
        return replace(self, options=options)

    def model(self, today: Tally, earlier: Tally, settings: Settings) -> WorkerModel:
        assert self.options
        return Tickers(today, earlier, self.options)

    def coincidence(self, parameters: Parameters) -> float:
        return 0.4

    def decide(self, block: SetBlock, details: pa.Array, parameters: Parameters) -> Decision:  # type: ignore[override]
        assert self.options
        now, tasks = block.settled(parameters), len(block.overlap)
        names = pa.array(self.options.names, pa.string())
        ticked = np.flatnonzero(now.chance.round(9) > 0.5)
        ticked = ticked[
            np.lexsort(
                (
                    np.argsort(np.asarray(pc.sort_indices(pc.utf8_lower(names))))[now.option[ticked]],
                    now.task[ticked],
                )
            )
        ]
        offsets = offsets_of(np.bincount(now.task[ticked], minlength=tasks)).astype(np.int32)
        sure = np.exp(np.bincount(now.task, np.log(np.maximum(now.chance, 1 - now.chance)), tasks))
        weights = weights_of(block, block.voice(parameters)[0], parameters)
        # All may be wrong together, as by an option that nobody ticked.
        sure *= 1 - np.exp(np.bincount(block.task, np.log1p(-np.minimum(weights, 0.95))))
        return Decision(
            {
                self.role: pa.ListArray.from_arrays(offsets, names.take(now.option[ticked])),
                "confidence": sure,
            },
            weights,
            working=now,
        )

    def describe(self, block: Any, details: pa.Array, parameters: Parameters, decision: Decision) -> Columns:
        return {"weight": decision.weights, "probability": block.chance_of_each(decision.working)}

    def score_sums(self, given: pa.Array, true: pa.Array, task: Array) -> dict[str, float]:
        ours, theirs = (
            hashes_of(each.flatten(), self.clean) + owners(_sizes(each)).astype(np.uint64)
            for each in (given, true)
        )
        return super().score_sums(given, true, task) | {
            "shared": 2.0 * np.isin(ours, theirs).sum(),
            "ticks": len(ours) + len(theirs),
        }

    def scores(self, sums: Mapping[str, float]) -> dict[str, float | None]:
        return super().scores(sums) | {"f1": sums["shared"] / sums["ticks"] if sums["ticks"] else None}

    def _options(self, cell: str) -> list[str]:
        """From a list as JSON or Python writes it, or from options between line breaks, or else `;`."""
        items: Any = cell.splitlines() if "\n" in cell else cell.split(";")
        for parse in (json.loads, ast.literal_eval) if cell.startswith(("[", "{")) else ():
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                found = parse(_NUMPY_GAP.sub(",", cell) if "," not in cell else cell)
                items = (
                    [name for name, is_ticked in found.items() if is_ticked]
                    if isinstance(found, dict)
                    else list(found)
                )
                break
        names = sorted(filter(None, ((cells.text_of(item) or "").strip() for item in items)), reverse=True)
        return sorted(
            {" ".join(name.lower().split()) if self.clean else name: name for name in names}.values()
        )


def _sizes(lists: pa.Array) -> Array:
    return np.asarray(lists.value_lengths().fill_null(0))
