"""The kind `text`, between the pipeline and the kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.core.cells import Column, is_blank
from hrrasa_spark.core.numbers import vectors
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.settings import Settings, describe
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import TAUGHT, Parameters
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import (
    Answers,
    Assessment,
    Columns,
    Decision,
    ErrorUnit,
    Packed,
    Parsed,
    Piece,
)
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.reliability import Reliability, entering
from hrrasa_spark.fields.text import choice, closed_sets, expected_error, explanation, metrics
from hrrasa_spark.fields.text.answers import packed_answers
from hrrasa_spark.fields.text.block import TextBlock
from hrrasa_spark.fields.text.choice import Wordings
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.embeddings import (
    parse_embeddings,
    refuse_past,
    usual_size,
)
from hrrasa_spark.fields.text.encoders import BUILTIN, Encoder
from hrrasa_spark.fields.text.fusion.fuse import Fusion, PendingFusion, ScoredAnswers
from hrrasa_spark.fields.text.fusion.learn_style import StyleEvidence, gather_style_evidence, learn_style
from hrrasa_spark.fields.text.fusion.style import Style
from hrrasa_spark.fields.text.nltk_scores import NAMED
from hrrasa_spark.fields.text.packing import BlockSettings
from hrrasa_spark.fields.text.similarity import pair_gleu
from hrrasa_spark.fields.text.vectors import DENSE_TYPE, SPARSE_TYPE, DenseVectors, Vectors
from hrrasa_spark.fields.text.words import split_words
from hrrasa_spark.fields.voices import best_in_task, gold_trust


@dataclass(frozen=True)
class _Total:
    """Typed statistics, wrapped so that they add up among a tally's totals, where a missing total is 0."""

    sums: Any

    def __add__(self, other: "_Total | int") -> "_Total":
        return _Total(self.sums + other.sums) if isinstance(other, _Total) else self

    __radd__ = __add__

    def __neg__(self) -> "_Total":
        return _Total(self.sums.negated())


@dataclass(frozen=True)
class TextDetails:
    texts: pa.Array  # by answer, as typed
    wordings: Wordings
    coded: CodedTexts  # by variant
    vectors: Vectors | None  # by variant, if they are to be in the result


def _scored_answers(
    block: TextBlock, details: TextDetails, beta: Array, scores: Array, winners: Array
) -> ScoredAnswers:
    """Gather what fusion needs to know about a block's answers. `beta` has the shape (workers,)."""
    answer_count = len(block.task)
    return ScoredAnswers(
        task=block.task,
        text=details.texts,
        text_id=details.wordings.typed,
        worker_key=block.keys[block.worker],
        gamma=block.gamma[block.variant],
        beta=beta[block.worker],
        weight=block.voices.weight if block.voices else np.ones(answer_count),
        is_pasted=block.voices.is_pasted if block.voices else np.zeros(answer_count, bool),
        score=scores,
        chosen=winners,
        is_gold=block.is_gold,
    )


@dataclass(frozen=True)
class Text(Field):
    column: Input
    embedding: Input | None
    packing: BlockSettings
    encoder: Any = BUILTIN  # as the setting has it
    name: str = "output"
    prefix: str = ""
    is_defended: bool = False
    has_blanks: bool = False  # whether empty answers can reach the fit, and vote
    fusion: Fusion | None = None
    keeps_vectors: bool = False  # among the details
    shows_vectors: bool = False  # in the result
    keeps_blanks: bool = False  # crowd-kit's classes take text as given, and embeddings without any
    has_embeddings: bool = False
    embedding_size: int | None = None  # if None, each batch takes its most common size

    unit = ErrorUnit("WER")
    compared_answers = 5_000
    ranking = ("score", "rank")

    @classmethod
    def of(cls, settings: Settings) -> Self:
        named = settings.embedding_col
        lambdas = None if settings.method == "rasa" else settings.lambdas
        similarity = settings.output_similarity or "gleu"
        language = settings.language or ("en" if settings.language_model else None)
        return cls(
            Input("output", settings.output_col, ("output", "text"), "--output-col"),
            None
            if settings.encoder
            else Input(
                "embedding", named, ("embedding",), "--embedding-col", "vectors", is_optional=not named
            ),
            BlockSettings(
                settings.method == "guarded",
                settings.clean,
                lambdas,
                None,
                NAMED[similarity] if isinstance(similarity, str) else similarity,
            ),
            settings.encoder or BUILTIN,
            is_defended=settings.method == "guarded",
            has_blanks=settings.blank == "answer",
            fusion=Fusion(language, settings.language_model) if settings.fuse else None,
            keeps_vectors=settings.keep_embeddings,
            shows_vectors=settings.keep_embeddings,
        )

    @property
    def role(self) -> str:
        return self.column.role

    @property
    def inputs(self) -> list[Input]:
        return [self.column, *([self.embedding] if self.embedding else [])]

    @property
    def names(self) -> dict[str, str]:
        return {self.role: self.name}

    @property
    def delivered(self) -> dict[str, str]:
        return dict.fromkeys([self.role, *["fused"] * bool(self.fusion)], self.role)

    @property
    def task_types(self) -> dict[str, pa.DataType | None]:
        return {
            **dict.fromkeys(self.delivered, pa.string()),
            "worker": None,
            "confidence": pa.float64(),
            **self._vector_types("embedding", "aggregated_embedding"),
        }

    @property
    def answer_types(self) -> dict[str, pa.DataType]:
        numbers = dict.fromkeys(("local_skill", "skill", "weight", "score", "rank"), pa.float64())
        return {self.role: pa.string(), **numbers, **self._vector_types("embedding")}

    @property
    def takes_blanks(self) -> bool:
        return not self.has_embeddings

    def _vector_types(self, *roles: str) -> dict[str, pa.DataType]:
        kind = DENSE_TYPE if self.has_embeddings or self.encoder != BUILTIN else SPARSE_TYPE
        return dict.fromkeys(roles, kind) if self.shows_vectors else {}

    def for_log(self, schema: pa.Schema, is_typed: bool) -> Self:
        if self.fusion:
            self.fusion.check()
        return replace(
            self,
            packing=replace(self.packing, encode=None if self.encoder == BUILTIN else Encoder(self.encoder)),
            has_embeddings=bool(self.embedding and "embedding" in schema.names),
        )

    def signature(self, stats: Tally) -> dict[str, Any]:
        encoder = "the log's embeddings" if self.has_embeddings else describe(self.encoder)
        sizes = stats.labelled("size")
        size = {"embedding_size": usual_size(sizes)} if sizes else {}
        similarity = getattr(self.packing.similarity, "__name__", describe(self.packing.similarity)) or "gleu"
        return {"kind_of_answer": "text", "encoder": encoder, "output_similarity": similarity, **size}

    def units(self, stats: Tally) -> dict[str, list[float]]:
        count = stats.totals["vectors"]
        return {"embedding": [float(stats.totals["lengths"] / count)]} if count else {}

    def parse(self, rows: pa.Table) -> Parsed:
        texts = cells.as_text(rows[self.role])
        if np.asarray(pc.fill_null(pc.binary_length(texts), 0)).max() > limits.ANSWER_CHARACTERS:
            refuse_past(limits.ANSWER_CHARACTERS, pc.utf8_length(texts), rows, "characters")
        blank = (
            np.asarray(texts.is_null()) & (not self.has_embeddings) if self.keeps_blanks else is_blank(texts)
        )
        fault = np.where(blank, Reason.BLANK, Reason.USED)
        if not self.has_embeddings:
            return Parsed(None, fault)
        values, valid, sizes = parse_embeddings(rows, self.embedding_size)
        if "age" in rows.column_names:  # of an answer from the history
            valid |= np.asarray(rows["age"].is_valid())
        return Parsed(
            values, np.minimum(fault, np.where(valid, Reason.USED, Reason.INVALID_EMBEDDING)), sizes
        )

    def reparsed(self, stats: Tally) -> Self:
        """A batch that had mostly odd embeddings took their size for the log's."""
        size = usual_size(stats.labelled("size"))
        return replace(self, embedding_size=size) if set(stats.labelled("size taken")) - {size} else self

    def known(self, role: str, column: Column) -> tuple[Column, Array]:
        if role == "embedding":
            values = column if cells.is_vector(column.type) else vectors(column.to_pylist())
            return values.cast(DENSE_TYPE), np.zeros(len(values), bool)
        texts = cells.as_text(column)
        return pc.if_else(is_blank(texts), None, texts), np.zeros(len(texts), bool)

    def passes(self, rows: pa.Table, expected: pa.Table, tolerance: float) -> Array:
        given = cells.whole(cells.as_text(rows[self.role]))
        words = split_words(pa.concat_arrays([given, cells.whole(expected[self.role])]), self.packing.clean)
        ours = np.arange(len(rows))
        if tolerance:
            passes = (1 - pair_gleu(words, ours, ours + len(rows)) <= tolerance + 1e-12) & ~is_blank(given)
        else:
            prints = words.fingerprints()
            passes = prints[ours] == prints[ours + len(rows)]
        return passes | np.asarray(expected[self.role].is_null())

    def pack(self, answers: Answers) -> Packed:
        typed, order, packed, is_bare = packed_answers(
            answers, self.role, self.packing, self.has_blanks, self.keeps_vectors
        )
        block, agreement, gold = packed.block, packed.gold_agreement, answers.gold
        sums = block.evidence(block.fitted[block.task])
        if gold is not None:
            sums |= answers.gold_sums(block, agreement, best_in_task(agreement, block.task), order)
        totals = closed_sets.census(block, packed.hashes) if self._may_be_closed else {}
        stats = block.tally(totals | expected_error.gap_sums(block, packed.coded), **sums)
        if self.fusion and self.packing.clean:
            gold_texts = (gold["number"], gold[self.role]) if gold else None
            stats.totals["style"] = _Total(gather_style_evidence(typed, answers.task, gold_texts))  # type: ignore[assignment]
        if isinstance(packed.vectors, DenseVectors):
            norms = block.norms[block.variant[~is_bare]]
            stats.totals.update({"lengths": np.sqrt(norms).sum(), "vectors": len(norms)})
            if self.packing.encode:
                stats.totals["size", packed.vectors.rows.shape[1]] = len(norms)
        details = TextDetails(
            typed, packed.wordings, packed.coded, packed.vectors if self.keeps_vectors else None
        )
        return Packed(block, details, order, stats)

    def model(self, today: Tally, earlier: Tally, settings: Settings) -> Reliability:
        crowd: dict[str, Any] = {"usual gap": expected_error.usual_gap(today.totals)}
        if self.fusion:
            total: Any = today.totals["style"]
            crowd[TAUGHT] = learn_style(total.sums if total else StyleEvidence(), self.fusion.language)
        if not self.is_defended:
            return Reliability(today, earlier, settings, **crowd)
        trust = gold_trust(today["gold score"], today["gold best"])
        crowd["is closed"] = self._may_be_closed and closed_sets.is_closed(today)
        return Reliability(today, earlier, settings, trust, **crowd)

    @property
    def _may_be_closed(self) -> bool:
        """Whoever brings embeddings or a similarity has said how alike their answers are."""
        return self.is_defended and not (
            self.has_embeddings or self.packing.encode or self.packing.similarity
        )

    def coincidence(self, parameters: Parameters) -> float:
        return 0.4 if parameters.crowd["is closed"] else 0.08

    def decide(self, block: TextBlock, details: TextDetails, parameters: Parameters) -> Decision:
        block, beta = block.under(parameters), entering(parameters)
        consensus = block.consensus(beta)
        scores = choice.cosine_distances(block, consensus)
        winners, claims = choice.choose(block, details.wordings, scores, consensus.weight)
        columns: Columns = dict.fromkeys(self.delivered, details.texts.take(winners))
        columns["confidence"] = choice.confidence(block, consensus.weight, winners, claims)
        if self.shows_vectors and details.vectors:
            mix = (consensus.mix, np.arange(len(consensus.mix)), offsets_of(block.sizes))
            columns["embedding"] = details.vectors.take(block.variant[winners]).export()
            columns["aggregated_embedding"] = details.vectors.blend(sparse.csr_matrix(mix))
        pending, sums = None, Tally()
        if self.fusion:
            pending = self.fusion.begin(
                _scored_answers(block, details, beta, scores, winners),
                style=parameters.crowd.get(TAUGHT) or Style(),
                clean=self.packing.clean,
            )
            if statistics := pending.statistics():
                sums.totals["vote"] = _Total(statistics)  # type: ignore[assignment]
        sums.totals["pasted"] = int(block.voices.is_pasted.sum()) if block.voices else 0
        return Decision(columns, consensus.weight, winners, sums, pending, (block, consensus, scores))

    @property
    def finishes_later(self) -> bool:
        return self.fusion is not None

    def finish(self, columns: Columns, pending: PendingFusion, sums: Tally) -> Columns:
        total: Any = sums.totals["vote"]
        log = total.sums if total else None
        texts, errors = pending.finish(log, columns["fused"], columns.get("expected_error"))
        return {"fused": texts} if errors is None else {"fused": texts, "expected_error": errors}

    def given(self, block: TextBlock, details: TextDetails, at: Array, parameters: Parameters) -> Columns:
        return {self.role: details.texts.take(at)}

    def describe(
        self, block: TextBlock, details: TextDetails, parameters: Parameters, decision: Decision
    ) -> Columns:
        (block, consensus, scores), beta = decision.working, parameters["beta"]
        columns = {
            "local_skill": block.gamma[block.variant],
            "skill": beta[block.worker],
            "weight": block.weights(beta),
            "score": scores,
            "rank": choice.ranks(block, consensus, beta),
        }
        if self.shows_vectors and details.vectors:
            columns["embedding"] = details.vectors.take(block.variant).export()
        return columns

    def assess(
        self,
        block: TextBlock,
        details: TextDetails,
        parameters: Parameters,
        decision: Decision,
        described: Columns,
    ) -> Assessment:
        assert decision.chosen is not None
        block, winners = decision.working[0], decision.chosen
        distances = expected_error.distances_from_result(block, details.coded, winners)
        expected = expected_error.expected_errors(
            expected_error.features(block, details.coded, winners, distances, parameters)
        )
        if block.voices:
            expected[block.voices.is_pasted[winners]] = 1
        # An answer like the chosen one has its errors too.
        shared = (expected * ~block.is_gold)[block.task]
        return Assessment({"expected_error": expected}, np.maximum(distances, shared))

    def disagreements(self, values: pa.Array, group: Array) -> Array:
        opening = pc.utf8_slice_codeunits(values, 0, limits.COMPARED_CHARACTERS)
        return CodedTexts.of(split_words(opening, self.packing.clean)).disagreements(group)

    def errors(self, given: pa.Array, true: pa.Array) -> Array:
        return metrics.word_errors(given, true)

    def score_sums(self, given: pa.Array, true: pa.Array, task: Array) -> dict[str, float]:
        return metrics.text_sums(given, true, task, self.packing.clean)

    def scores(self, sums: Mapping[str, float]) -> dict[str, float | None]:
        return {
            name: sums[name] / sums["tasks"] if sums["tasks"] else None
            for name in ("wer", "gleu", "exact_match")
        }

    def explain(self, task: Mapping[str, Any], answers: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        return explanation.why_chosen(task["worker"], answers[self.role] == task[self.role], answers)

    def compared(self, values: Sequence[Any]) -> list[list[Piece]]:
        return explanation.differences(values, self.packing.clean)
