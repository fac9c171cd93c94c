"""Connects the model of text, which is in hrrasa.py, to the pipeline."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.settings import describe
from hrrasa_spark.core.statistics import Sums
from hrrasa_spark.fields.answers import TASK_NUMBER, Answers
from hrrasa_spark.fields.broadcast import BoundBlock
from hrrasa_spark.fields.gold import GoldSums, best_in_task
from hrrasa_spark.fields.layout import CONFIDENCE, WEIGHT, Estimated, Layout
from hrrasa_spark.fields.learner import StartingPoint, Statistics, WorkerEstimates, bounded_skill
from hrrasa_spark.fields.model import Model, Packed, Summary
from hrrasa_spark.fields.reliability import ReliabilityLearner, ResidualSums
from hrrasa_spark.fields.text.answers import SortedTexts, sort_texts
from hrrasa_spark.fields.text.blanks import BlankPatterns, BlankRates, with_skippable_blanks
from hrrasa_spark.fields.text.block import TextBlock
from hrrasa_spark.fields.text.closed_sets import TextCounts
from hrrasa_spark.fields.text.decision import (
    AGGREGATED_EMBEDDING,
    FUSED,
    PasteCount,
    TextDecision,
    TextDetails,
)
from hrrasa_spark.fields.text.embeddings import EMBEDDING, EmbeddingSizes
from hrrasa_spark.fields.text.encoders import BUILTIN, Encoder
from hrrasa_spark.fields.text.expected_error import DisagreementSums
from hrrasa_spark.fields.text.explanation import why_chosen
from hrrasa_spark.fields.text.fusion.explanation import why_fused
from hrrasa_spark.fields.text.fusion.fuse import Fusion
from hrrasa_spark.fields.text.fusion.learn_style import StyleEvidence, gather_style_evidence, learn_style
from hrrasa_spark.fields.text.fusion.style import Style
from hrrasa_spark.fields.text.gold_trust import gold_trust
from hrrasa_spark.fields.text.hrrasa import TextParameters, TextSums, fitted_tasks
from hrrasa_spark.fields.text.packing import ComparisonSettings, PackedTexts, pack
from hrrasa_spark.fields.text.parser import TextParser
from hrrasa_spark.fields.text.vectors import DENSE_TYPE, SPARSE_TYPE, DenseVectors


@dataclass(frozen=True)
class EmbeddingSums(Sums):
    """The count of the dense embeddings, the sum of their norms, and the sizes that an encoder gave them."""

    count: int = 0
    norms: float = 0.0
    encoded_sizes: EmbeddingSizes = field(default_factory=EmbeddingSizes)


@dataclass(frozen=True)
class TextStatistics(Statistics):
    texts: TextCounts = field(default_factory=TextCounts)
    blanks: BlankPatterns = field(default_factory=BlankPatterns)
    disagreement: DisagreementSums = field(default_factory=DisagreementSums)
    style: StyleEvidence = field(default_factory=StyleEvidence)
    embeddings: EmbeddingSums = field(default_factory=EmbeddingSums)


@dataclass(frozen=True)
class TextModel(Model[TextParser, TextBlock, TextDetails, TextStatistics, TextParameters]):
    """The settings of HRRASA for one field.

    Attributes:
        encoder: The setting of that name. `loaded` turns it into `comparison.encode`.
        is_guarded: Whether the method is `guarded`.
        has_defences: Whether rings, pasted answers and gold change the answers' weights.
        blanks_vote: Whether empty answers can reach the model.
        blanks_may_be_skips: Whether the log is to show if they mean an empty field, as blanks.py describes.
        keeps_vectors: Whether the embeddings are kept until the decision.
        shows_vectors: Whether they also go into the result.
    """

    comparison: ComparisonSettings
    encoder: Any
    is_guarded: bool
    has_defences: bool
    blanks_vote: bool
    blanks_may_be_skips: bool
    fusion: Fusion | None
    keeps_vectors: bool
    shows_vectors: bool

    @property
    def is_defended(self) -> bool:
        return self.has_defences

    @property
    def result_settings(self) -> tuple[str, ...]:
        return ("fuse", "language", "language_model")

    @property
    def assumes_shared_errors(self) -> bool:
        return True

    @property
    def has_second_pass(self) -> bool:
        return self.fusion is not None

    @property
    def layout(self) -> Layout:
        role = self.parser.role
        delivered = [role] if self.fusion is None else [role, FUSED]
        task_types = dict.fromkeys(delivered, pa.string()) | {CONFIDENCE: pa.float64()}
        numbers = dict.fromkeys(("local_skill", "skill", WEIGHT, "score", "rank"), pa.float64())
        answer_types = {role: pa.string()} | numbers
        if self.shows_vectors:
            is_dense = self.parser.has_embeddings or self.encoder != BUILTIN
            vector_type = DENSE_TYPE if is_dense else SPARSE_TYPE
            task_types |= {EMBEDDING: vector_type, AGGREGATED_EMBEDDING: vector_type}
            answer_types |= {EMBEDDING: vector_type}
        return Layout(
            task_types,
            answer_types,
            delivered=dict.fromkeys(delivered, role),
            estimated=[Estimated(self.parser.name, answer=role, result=delivered[-1])],
            names_winner=True,
            ranking=("score", "rank"),
            vectors=(EMBEDDING,),
        )

    @property
    def may_be_closed_set(self) -> bool:
        """A user who brings embeddings, an encoder or a similarity has said how alike the answers are."""
        is_users_own = self.parser.has_embeddings or self.comparison.encode or self.comparison.similarity
        return self.has_defences and not is_users_own

    def loaded(self) -> Self:
        if self.fusion is not None:
            self.fusion.check()
        encode = None if self.encoder == BUILTIN else Encoder(self.encoder)
        return replace(self, comparison=replace(self.comparison, encode=encode))

    def pack(self, answers: Answers, values: pa.Array) -> Packed[TextBlock, TextDetails, TextStatistics]:
        texts = sort_texts(
            answers,
            values,
            self.parser.role,
            clean=self.comparison.clean,
            blanks_vote=self.blanks_vote,
            keeps_vectors=self.keeps_vectors,
        )
        packed = pack(texts, self.comparison)
        block = packed.block
        if self.blanks_may_be_skips:
            block = with_skippable_blanks(block, np.asarray(pc.equal(texts.typed, "")))
        statistics = TextStatistics(
            counts=block.answer_counts(fitted_tasks(block, self.is_guarded)[block.task]),
            gold=_gold_sums(answers, texts, packed),
            texts=TextCounts.of(block, packed.hashes) if self.may_be_closed_set else TextCounts(),
            blanks=BlankPatterns.of(block),
            disagreement=DisagreementSums.of(block, packed.coded),
            style=self._style_evidence(answers, texts),
            embeddings=self._embedding_sums(texts, packed),
        )
        vectors = packed.vectors if self.keeps_vectors else None
        return Packed(
            block, TextDetails(texts.typed, packed.wordings, packed.coded, vectors), texts.order, statistics
        )

    def _style_evidence(self, answers: Answers, texts: SortedTexts) -> StyleEvidence:
        if self.fusion is None or not self.comparison.clean:
            return StyleEvidence()
        gold = None if answers.gold is None else (answers.gold[TASK_NUMBER], answers.gold[self.parser.role])
        return gather_style_evidence(texts.typed, answers.task, gold)

    def _embedding_sums(self, texts: SortedTexts, packed: PackedTexts) -> EmbeddingSums:
        if not isinstance(packed.vectors, DenseVectors):
            return EmbeddingSums()
        norms = np.sqrt(packed.block.squared_norms[packed.block.variant[~texts.is_by_spelling]])
        sizes: Counter[int] = Counter()
        if self.comparison.encode is not None:
            sizes[packed.vectors.rows.shape[1]] = len(norms)
        return EmbeddingSums(len(norms), norms.sum(), EmbeddingSizes(sizes))

    def empty_statistics(self) -> TextStatistics:
        return TextStatistics()

    def signature(self, statistics: TextStatistics) -> dict[str, Any]:
        similarity = self.comparison.similarity
        signature = {
            "kind_of_answer": "text",
            "encoder": "the log's embeddings" if self.parser.has_embeddings else describe(self.encoder),
            "output_similarity": getattr(similarity, "__name__", describe(similarity)) or "gleu",
        }
        size = self.parser.embedding_size or statistics.embeddings.encoded_sizes.commonest
        return signature if size is None else signature | {"embedding_size": size}

    def units(self, statistics: TextStatistics) -> dict[str, list[float]]:
        """Measure the mean norm of the embeddings."""
        sums = statistics.embeddings
        return {EMBEDDING: [float(sums.norms / sums.count)]} if sums.count else {}

    def start(self, start: StartingPoint[TextStatistics]) -> "TextLearner":
        return TextLearner(start, self)

    def decide(self, bound: BoundBlock[TextBlock, TextParameters], details: TextDetails) -> TextDecision:
        return TextDecision(
            defended=bound.parameters.defended(bound.block, bound.weights),
            parameters=bound.parameters,
            details=details,
            role=self.parser.role,
            clean=self.comparison.clean,
            fusion=self.fusion,
            shows_vectors=self.shows_vectors,
        )

    def answer_hashes(self, block: TextBlock) -> Array:
        return block.sketches[block.variant]

    def summarise(self, sums: PasteCount | None, workers: int) -> Summary:
        return Summary(pasted_answers=0 if sums is None else sums.answers)

    def explain(self, task: Mapping[str, Any], answers: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        role = self.parser.role
        return why_chosen(task["worker"], answers[role] == task[role], answers)

    def explain_revision(self, task: Mapping[str, Any], answers: pd.DataFrame) -> list[str]:
        role = self.parser.role
        if task.get(FUSED) is None or task[role] is None:
            return []
        answers = answers.dropna(subset=role)
        return why_fused(task[role], task[FUSED], answers[role].tolist(), answers, self.comparison.clean)


class TextLearner(ReliabilityLearner[TextParameters]):
    """Learns β, and adds to it what the log showed before the first round."""

    def __init__(self, start: StartingPoint[TextStatistics], model: TextModel) -> None:
        self._has_defences, self._fusion = model.has_defences, model.fusion
        super().__init__(start, is_relative=model.has_defences)
        self._style_evidence = start.statistics.style
        patterns = start.statistics.blanks
        self._blanks = BlankRates.of_crowd(patterns, len(self.keys)) if patterns.has_blanks else None
        self._fixed = TextParameters(
            workers=self.reliabilities,
            is_guarded=model.is_guarded,
            lambdas=model.comparison.lambdas,
            is_closed_set=start.statistics.texts.is_closed_set,
            mean_disagreement=start.statistics.disagreement.mean,
            style=self._style(self._style_evidence),
        )

    @property
    def parameters(self) -> TextParameters:
        return replace(self._fixed, workers=self.reliabilities, blanks=self._blanks)

    def m_step(self, sums: ResidualSums) -> float:
        if isinstance(sums, TextSums) and sums.blanks is not None and self._blanks is not None:
            self._blanks = self._blanks.updated(sums.blanks, self.keys)
        return super().m_step(sums)

    def estimates(self) -> WorkerEstimates:
        """β describes what a worker typed. Their skill also falls with the share that they skipped."""
        # Two answers' errors add up to about the distance between them, and each is in proportion to 1 / β.
        mean_inverse = np.average(1 / bounded_skill(self.reliabilities.beta), weights=self._compared + 1e-9)
        typical_error = float(self._fixed.mean_disagreement / 2 / mean_inverse)
        estimates = replace(super().estimates(), typical_error=typical_error)
        if self._blanks is None:
            return estimates
        answered = 1 - self._blanks.skip_rate
        skill = bounded_skill(np.asarray(estimates.skill) * answered / np.median(answered))
        return replace(estimates, skill=pa.array(skill, mask=np.isnan(skill)))

    def trust_from(self, gold: GoldSums) -> Array:
        return gold_trust(gold) if self._has_defences else super().trust_from(gold)

    def held_out_copy(self, fold: TextStatistics, gold_left: GoldSums) -> Self:
        """Gold teaches the house style, so the copy learns that afresh without the fold."""
        learner = super().held_out_copy(fold, gold_left)
        learner._fixed = replace(self._fixed, style=self._style(self._style_evidence - fold.style))
        return learner

    def _style(self, evidence: StyleEvidence) -> Style:
        return Style() if self._fusion is None else learn_style(evidence, self._fusion.language)


def _gold_sums(answers: Answers, texts: SortedTexts, packed: PackedTexts) -> GoldSums:
    """An answer to a gold task scores its GLEU with the true answer."""
    if answers.gold is None:
        return GoldSums.none()
    novelty = None if answers.novelty is None else answers.novelty.take(texts.order)
    return GoldSums.of(
        packed.block, packed.gold_gleu, best_in_task(packed.gold_gleu, packed.block.task), novelty
    )
