"""The kind `label`."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, find, offsets_of
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.field import WorkerModel
from hrrasa_spark.fields.handover import Answers, Columns, Decision, Packed, Parsed
from hrrasa_spark.fields.label.block import CLASS_BITS, ValueBlock
from hrrasa_spark.fields.label.classes import Classes, census, classes_of, hashes_of
from hrrasa_spark.fields.label.exact import Exact, choose, weights_of
from hrrasa_spark.fields.label.model import model_for

_INTEGER = re.compile(r"(0|-?[1-9]\d{0,17})(\.0)?|")


@dataclass(frozen=True)
class Label(Exact):
    clean: bool = True
    shows_probabilities: bool = False
    label_type: pa.DataType | None = None  # None until the labels show it, for a file that has no types
    classes: Classes | None = None

    kind = "label"

    @property
    def value_type(self) -> pa.DataType:
        return self.label_type or pa.string()

    @property
    def task_types(self) -> dict[str, pa.DataType]:
        each = pa.struct({"label": self.value_type, "probability": pa.float64()})
        return super().task_types | ({"probabilities": pa.list_(each)} if self.shows_probabilities else {})

    def for_log(self, schema: pa.Schema, is_typed: bool) -> Self:
        return replace(
            self, label_type=cells.portable_type(schema.field(self.role).type) if is_typed else None
        )

    def for_stats(self, stats: Tally) -> Self:
        classes = classes_of(stats, self.clean)
        if classes is None and self.shows_probabilities:
            raise InputError(
                f"{self.name} has over {limits.CLASSES:,} labels, which is the limit for probabilities."
            )
        is_whole = classes and any(classes.names) and all(map(_INTEGER.fullmatch, classes.names))
        ready = replace(
            self, classes=classes, label_type=self.label_type or (pa.int64() if is_whole else pa.string())
        )
        try:
            if classes:
                ready.named(np.arange(len(classes.names)))
        except pa.ArrowInvalid as error:
            raise InputError(f"The gold has a {self.name} of another type than the log's. {error}") from None
        return ready

    def values(self, column: Column) -> pa.Array:
        texts = cells.whole(cells.as_text(column))
        return pc.if_else(cells.is_blank(texts), None, texts)

    def hashes(self, values: pa.Array) -> Array:
        return hashes_of(values, self.clean)

    def parse(self, rows: pa.Table) -> Parsed:
        return Parsed(
            None, np.where(cells.is_blank(cells.as_text(rows[self.role])), Reason.BLANK, Reason.USED)
        )

    def pack(self, answers: Answers) -> Packed:
        packed = super().pack(answers)
        known = packed.details[:0] if answers.gold is None else cells.whole(answers.gold[self.role])
        packed.stats.totals.update(census(packed.details, known))
        return packed

    def model(self, today: Tally, earlier: Tally, settings: Settings) -> WorkerModel:
        return model_for(today, earlier, self.classes)

    def decide(self, block: ValueBlock, details: pa.Array, parameters: Parameters) -> Decision:
        if self.classes is None:
            return super().decide(block, details, parameters)
        now, sums = block.posterior(parameters), Tally()
        choice, every = choose(now), np.arange(len(block.overlap))
        columns = {
            self.role: self.named(now.candidates[every, choice.place]),
            "confidence": choice.chances[every, choice.place],
        }
        if self.shows_probabilities:
            columns["probabilities"] = self.listed(now.candidates, choice.chances)
            owner = parameters["number"][block.worker].astype(np.uint64)
            sums = block.confusions(now, parameters, owner, now.chances[block.task], errors_only=False)
        return Decision(columns, weights_of(block, now.voice, parameters), sums=sums, working=(now, choice))

    def given(self, block: ValueBlock, details: pa.Array, at: Array, parameters: Parameters) -> Columns:
        if self.classes and not cells.is_text(self.value_type):
            return {self.role: self.named(find(self.classes.hashes, block.hashes)[block.value[at]])}
        return {self.role: details.take(at)}

    def decided_columns(self, sums: Tally, workers: int) -> Columns:
        """Each worker's confusions: of their answers to one true class, the share that gave each label."""
        if not self.shows_probabilities:
            return {}
        mask = np.uint64(2 ** int(CLASS_BITS) - 1)
        row = np.unique(sums.keys >> CLASS_BITS, return_inverse=True)[1]
        true, given = (
            self.named((sums.keys >> shift & mask).astype(np.int64)) for shift in (CLASS_BITS, np.uint64(0))
        )
        parts = (true, given, sums["count"], sums["count"] / np.bincount(row, sums["count"])[row])
        sizes = np.bincount((sums.keys >> CLASS_BITS >> CLASS_BITS).astype(np.int64), minlength=workers)
        entries = pa.StructArray.from_arrays(parts, ["true", "given", "answers", "share"])
        return {"confusion": pa.ListArray.from_arrays(offsets_of(sizes).astype(np.int32), entries)}

    def as_result(self, known: Column) -> Column:
        if not cells.is_text(self.value_type):
            known = pc.replace_substring_regex(pc.utf8_trim_whitespace(known), r"\.0$", "")
        return known.cast(self.value_type)

    def named(self, classes: Array) -> pa.Array:
        assert self.classes
        return self.as_result(pa.array([name or None for name in self.classes.names], pa.string())).take(
            classes
        )

    def listed(self, candidates: Array, chances: Array) -> pa.Array:
        """Each task's classes with their chances, the likeliest first."""
        order = np.argsort(-chances.round(12), axis=1, kind="stable")
        candidates, chances = (np.take_along_axis(each, order, axis=1) for each in (candidates, chances))
        is_class = candidates >= 0
        entries = pa.StructArray.from_arrays(
            [self.named(candidates[is_class]), chances[is_class]], ["label", "probability"]
        )
        return pa.ListArray.from_arrays(offsets_of(is_class.sum(axis=1)).astype(np.int32), entries)
