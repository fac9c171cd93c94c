"""The columns that a block of texts gives the result: the winners, their errors and any fused texts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.layout import CONFIDENCE, EXPECTED_ERROR, WEIGHT, Columns
from hrrasa_spark.fields.model import Decision, Errors
from hrrasa_spark.fields.text import choice, expected_error
from hrrasa_spark.fields.text.consensus import Consensus, DefendedBlock
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.embeddings import EMBEDDING
from hrrasa_spark.fields.text.fusion.fuse import Fusion, PendingFusion, ScoredAnswers, VoteStatistics
from hrrasa_spark.fields.text.hrrasa import TextParameters
from hrrasa_spark.fields.text.vectors import Vectors

FUSED = "fused"
AGGREGATED_EMBEDDING = "aggregated_embedding"


@dataclass(frozen=True)
class TextDetails:
    """What is kept beside a block, for the decision alone. `vectors` is None unless the result needs them."""

    typed: pa.Array  # (answers,)
    wordings: choice.Wordings
    coded: CodedTexts  # (variants,)
    vectors: Vectors | None  # (variants,)


@dataclass(frozen=True)
class PasteCount(Sums):
    answers: int


@dataclass(frozen=True)
class FusionPass:
    """Fusion has to wait for the whole log, which shows how common each word is."""

    pending: PendingFusion

    def sums(self) -> VoteStatistics | None:
        return self.pending.statistics()

    def revised(self, task_columns: Columns, log_sums: VoteStatistics | None) -> Columns:
        texts, errors = self.pending.finish(log_sums, task_columns[FUSED], task_columns.get(EXPECTED_ERROR))
        return {FUSED: texts} if errors is None else {FUSED: texts, EXPECTED_ERROR: errors}


@dataclass(frozen=True)
class TextDecision(Decision):
    """As in the published method, the β that went into the last round makes the choice.

    The β that came out of it is the one that `skill`, `weight` and `rank` show.
    """

    defended: DefendedBlock
    parameters: TextParameters
    details: TextDetails
    role: str
    clean: bool
    fusion: Fusion | None
    shows_vectors: bool

    @cached_property
    def _consensus(self) -> Consensus:
        return self.defended.consensus(self.parameters.workers.previous_beta)

    @cached_property
    def _scores(self) -> Array:
        return choice.cosine_distances(self.defended.block, self._consensus)

    @cached_property
    def _choice(self) -> choice.Choice:
        return choice.choose(self.defended, self.details.wordings, self._scores, self._consensus.weight)

    @property
    def _weight_with_dissent(self) -> Array:
        """An answer that is set aside cannot win, and yet it casts doubt on the winner."""
        if self.defended.empty_probability is None:
            return self._consensus.weight
        with_every_answer = replace(self.defended, empty_probability=None)
        return with_every_answer.answer_weights(self.parameters.workers.previous_beta)

    @cached_property
    def _error_rates(self) -> Array:
        return expected_error.error_rates_against_result(
            self.defended.block, self.details.coded, self.winners()
        )

    def winners(self) -> Array:
        return self._choice.winners

    def task_columns(self) -> Columns:
        block, chosen = self.defended.block, self.details.typed.take(self.winners())
        columns = {
            self.role: chosen,
            CONFIDENCE: choice.confidence(self.defended, self._weight_with_dissent, self._choice),
        }
        if self.fusion is not None:
            columns[FUSED] = chosen  # The second pass starts from it.
        if self.shows_vectors and self.details.vectors is not None:
            share = self._consensus.share
            shares_by_task = sparse.csr_matrix((share, np.arange(len(share)), offsets_of(block.sizes)))
            columns[EMBEDDING] = self.details.vectors.take(block.variant[self.winners()]).export()
            columns[AGGREGATED_EMBEDDING] = self.details.vectors.weighted_sums(shares_by_task)
        return columns

    def answer_columns(self) -> Columns:
        block, beta = self.defended.block, self.parameters.workers.beta
        columns = {
            self.role: self.details.typed,
            "local_skill": block.gamma[block.variant],
            "skill": beta[block.worker],
            WEIGHT: self.defended.answer_weights(beta),
            "score": self._scores,
            "rank": choice.ranks(block, self._consensus, beta),
        }
        if self.shows_vectors and self.details.vectors is not None:
            columns[EMBEDDING] = self.details.vectors.take(block.variant).export()
        return columns

    def error_features(self) -> Array:
        """Return the features from which each chosen answer's error is predicted."""
        coded, winners = self.details.coded, self.winners()
        return expected_error.features(self.defended, coded, winners, self._error_rates, self.parameters)

    def errors(self) -> Errors:
        block = self.defended.block
        expected = expected_error.expected_errors(self.error_features())
        if (empty := self.defended.empty_probability) is not None and block.is_blank is not None:
            # A blank is wrong if the field is not empty, and a text is wholly wrong if it is.
            expected = np.where(block.is_blank[self.winners()], 1 - empty, empty + (1 - empty) * expected)
        expected[self.defended.is_pasted[self.winners()]] = 1
        # An answer that is like the chosen one has the chosen one's errors too.
        shared_with_result = (expected * ~block.is_gold)[block.task]
        of_answers = np.maximum(self._error_rates, shared_with_result)
        of_answers = self._shared_within_pairs(of_answers)
        return Errors({EXPECTED_ERROR: expected}, np.where(self.defended.is_pasted, 1.0, of_answers))

    def _shared_within_pairs(self, errors: Array) -> Array:
        """Of a task's only two answers, either may be the better one, with odds in proportion to their β.

        The choice goes to the greater β however slight its lead, which would put all the blame on the other.
        """
        block = self.defended.block
        is_pair = (
            (block.overlap == 2) & ~block.is_gold & (np.bincount(block.task, self.defended.is_pasted) == 0)
        )
        chosen = self.winners()[is_pair]
        other = 2 * offsets_of(block.overlap)[:-1][is_pair] + 1 - chosen
        beta = self.parameters.workers.previous_beta[block.worker]
        moved = (errors[other] - errors[chosen]) * np.minimum(beta[other] / (beta[other] + beta[chosen]), 0.5)
        shared = errors.copy()
        shared[chosen] += moved
        shared[other] -= moved
        return shared

    def sums(self) -> PasteCount:
        return PasteCount(int(self.defended.is_pasted.sum()))

    def second_pass(self) -> FusionPass | None:
        if self.fusion is None:
            return None
        block, is_left_out = self.defended.block, self.defended.is_pasted | self.defended.is_set_aside
        heads = self.defended.heads * ~is_left_out
        if self.parameters.is_closed_set:
            # Between two options of a closed set, a vote on words could only make a text that is neither.
            is_rival = block.variant != block.variant[self.winners()][block.task]
            is_left_out = is_left_out | (is_rival & (block.sizes == 2)[block.task])
        answers = ScoredAnswers(
            task=block.task,
            text=self.details.typed,
            text_id=self.details.wordings.typed,
            worker_key=block.keys[block.worker],
            gamma=block.gamma[block.variant],
            beta=self.parameters.workers.previous_beta[block.worker],
            weight=self.defended.defence_weight,
            heads=heads,
            is_left_out=is_left_out,
            score=self._scores,
            chosen=self.winners(),
            is_gold=block.is_gold,
        )
        return FusionPass(self.fusion.begin(answers, style=self.parameters.style, clean=self.clean))
