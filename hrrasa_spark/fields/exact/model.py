"""Connects the one-coin model to the pipeline. A new exact kind can use `ExactModel` as it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.difficulty import Difficulty
from hrrasa_spark.fields.exact.accuracy import ExactStatistics
from hrrasa_spark.fields.exact.block import ValueBlock
from hrrasa_spark.fields.exact.decision import ExactDecision
from hrrasa_spark.fields.exact.difficulty import ExactDifficulty
from hrrasa_spark.fields.exact.one_coin import OneCoinLearner
from hrrasa_spark.fields.exact.parser import ExactParser
from hrrasa_spark.fields.exact.skips import EmptyPairs
from hrrasa_spark.fields.gold import GoldSums, best_in_task
from hrrasa_spark.fields.layout import CONFIDENCE, PROBABILITY, WEIGHT, Estimated, Layout
from hrrasa_spark.fields.learner import Learner, StartingPoint, Statistics
from hrrasa_spark.fields.model import Decision, Model, Packed

OwnParser = TypeVar("OwnParser", bound=ExactParser[Any])


@dataclass(frozen=True)
class ExactModel(Model[OwnParser, Any, Any, Any, Any]):
    """The model of an answer that is either right or wrong.

    Attributes:
        kind: The kind's name. The manifest records it, so that no history of another kind is used.
    """

    kind: str

    @property
    def is_defended(self) -> bool:
        return True

    @property
    def layout(self) -> Layout:
        role, value_type = self.parser.role, self.parser.value_type
        return Layout(
            task_types={role: value_type, CONFIDENCE: pa.float64()},
            answer_types={role: value_type, WEIGHT: pa.float64(), PROBABILITY: pa.float64()},
            delivered={role: role},
            estimated=[Estimated(self.parser.name, answer=role, result=role)],
            even_probability=0.0,
        )

    def pack(self, answers: Answers, values: Any) -> Packed[Any, Any, Any]:
        block = self.value_block(answers, values)
        return Packed(block, values, np.arange(len(values)), statistics_of(block, answers))

    def value_block(self, answers: Answers, values: pa.Array) -> ValueBlock:
        gold_hashes = np.zeros(0, np.uint64)
        if answers.gold is not None:
            gold_hashes = self.parser.hashes(cells.whole(answers.gold[self.parser.role]))
        return ValueBlock.of(answers, self.parser.hashes(values), gold_hashes)

    def empty_statistics(self) -> ExactStatistics:
        return ExactStatistics()

    def signature(self, statistics: Statistics) -> dict[str, Any]:
        return {"kind_of_answer": self.kind}

    def start(self, start: StartingPoint[Any]) -> Learner[Any, Any]:
        return OneCoinLearner(start)

    def decide(self, bound: BoundBlock[Any, Any], details: Any) -> Decision:
        return ExactDecision(bound, self.parser.role, details)

    def difficulties(self, bound: BoundBlock[Any, Any], decision: Decision) -> Sequence[Difficulty | None]:
        assert isinstance(decision, ExactDecision)
        return [ExactDifficulty.without_classes(decision, self.gives_result(decision))]

    def gives_result(self, decision: ExactDecision) -> Array:
        """Say whether each answer equals its task's result."""
        block, results = decision.block, self.parser.hashes(self.parser.read(decision.results()))
        return np.asarray(block.hashes[block.value] == results[block.task])

    def answer_hashes(self, block: ValueBlock) -> Array | None:
        return block.hashes[block.value]

    def explain(self, task: Mapping[str, Any], answers: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        parser = self.parser
        result = parser.read(cells.from_values([task[parser.role]]))
        given = parser.read(cells.from_pandas(answers[parser.role]))
        answers = answers.assign(chosen=parser.hashes(given) == parser.hashes(result))
        share = answers[WEIGHT][answers["chosen"]].sum() / answers[WEIGHT].sum()
        # No result is certain, so its probability is not rounded up to 100%.
        confidence = task[CONFIDENCE]
        probability = f"{confidence:.0%}" if confidence < 0.995 else f"{min(confidence, 0.999):.1%}"
        reason = (
            f"{answers['chosen'].sum()} of {len(answers)} workers, with {share:.0%} of the weight, gave the "
            f"result. By their records it is right with a probability of {probability}."
        )
        return reason, answers.sort_values(["chosen", WEIGHT, "worker"], ascending=[False, False, True])


def statistics_of(block: ValueBlock, answers: Answers) -> ExactStatistics:
    counts = block.answer_counts(block.is_compared())
    return ExactStatistics(counts, gold_sums_of(block, answers), EmptyPairs.of(block))


def gold_sums_of(block: ValueBlock, answers: Answers) -> GoldSums:
    """An answer to a gold task scores 1 if it is right, and 0 if not."""
    if answers.gold is None:
        return GoldSums.none()
    score = np.where(block.is_gold[block.task], block.value == block.truth[block.task], np.nan)
    return GoldSums.of(block, score, best_in_task(score, block.task), answers.novelty)


def refuse_published_method(settings: Settings, name: str, kind: str) -> None:
    """HRRASA and RASA average vectors, which exact answers do not have."""
    if settings.method != "guarded":
        raise SettingsError(f"The method {settings.method} is for text and ratings, and {name} is a {kind}.")
