"""The model of dates, which is the one-coin model of exact/one_coin.py on whichever reading is right.

The order of day and month is settled only after the batches are packed. So a batch that has ambiguous dates
is packed in both orders, and the log need not be read again.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.dates import DateReadings
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.date.parser import DateParser
from hrrasa_spark.fields.defences import AnswerWeights
from hrrasa_spark.fields.exact.accuracy import ExactStatistics
from hrrasa_spark.fields.exact.block import Posterior, ValueBlock
from hrrasa_spark.fields.exact.model import ExactModel, gold_sums_of
from hrrasa_spark.fields.exact.one_coin import OneCoin, OneCoinLearner
from hrrasa_spark.fields.exact.skips import EmptyPairs
from hrrasa_spark.fields.gold import GoldSums
from hrrasa_spark.fields.learner import StartingPoint
from hrrasa_spark.fields.model import Decision, Packed


@dataclass(frozen=True)
class DateBlock(ValueBlock):
    """The dates with the day first. `month_first` is the other reading, or None if that is no different."""

    month_first: ValueBlock | None

    def in_order(self, order: str) -> ValueBlock:
        return self.month_first if order == "mdy" and self.month_first is not None else self


@dataclass(frozen=True)
class DateStatistics(ExactStatistics):
    """`gold` has the workers' results on gold if the day comes first, and `month_first_gold` if not."""

    month_first_gold: GoldSums = field(default_factory=GoldSums.none)


@dataclass(frozen=True)
class DateParameters(OneCoin):
    order: str

    def posterior(self, block: Any, weights: AnswerWeights | None) -> Posterior:
        return super().posterior(block.in_order(self.order), weights)

    def squared_distances(self, block: DateBlock, panels: Array) -> Array:
        return block.in_order(self.order).inequalities(panels)


class DateLearner(OneCoinLearner):
    def __init__(self, start: StartingPoint[Any], order: str) -> None:
        super().__init__(start)
        self._order = order

    @property
    def parameters(self) -> DateParameters:
        plain = super().parameters
        return DateParameters(
            plain.accuracy, plain.listed, plain.shares, plain.log_odds, self._order, are_skips=plain.are_skips
        )


@dataclass(frozen=True)
class DateModel(ExactModel[DateParser]):
    kind: str = "date"

    def pack(self, answers: Answers, values: DateReadings) -> Packed[DateBlock, DateReadings, DateStatistics]:
        day_first = self.value_block(answers, values.day_first)
        month_first = self.value_block(answers, values.month_first) if values.is_ambiguous.any() else None
        block = DateBlock(**day_first.field_values(), month_first=month_first)
        statistics = DateStatistics(
            counts=block.answer_counts(block.is_compared()),
            gold=gold_sums_of(block, answers),
            empty_pairs=EmptyPairs.of(block),
            month_first_gold=gold_sums_of(block.in_order("mdy"), answers),
        )
        return Packed(block, values, np.arange(len(block.worker)), statistics)

    def empty_statistics(self) -> DateStatistics:
        return DateStatistics()

    def gold_sums(self, statistics: DateStatistics) -> GoldSums:
        return statistics.month_first_gold if self.parser.order == "mdy" else statistics.gold

    def start(self, start: StartingPoint[Any]) -> DateLearner:
        return DateLearner(start, self.parser.order)

    def decide(self, bound: BoundBlock[Any, Any], details: DateReadings) -> Decision:
        return super().decide(bound, details.in_order(self.parser.order))
