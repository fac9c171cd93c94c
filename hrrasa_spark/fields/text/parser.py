"""Reading texts, and their embeddings if the log has any."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells, limits
from hrrasa_spark.core.cells import Column
from hrrasa_spark.core.numbers import vectors
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.fields.answers import Answers, is_from_history
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.parser import Known, Parsed, Parser
from hrrasa_spark.fields.text.embeddings import EMBEDDING, EmbeddingSizes, parse_embeddings, refuse_past
from hrrasa_spark.fields.text.vectors import DENSE_TYPE


@dataclass(frozen=True)
class ParsedEmbeddings(Parsed):
    sizes: EmbeddingSizes = field(default_factory=EmbeddingSizes)


@dataclass(frozen=True)
class TextParser(Parser[pa.Array, EmbeddingSizes]):
    """Texts are kept as they were typed. Clean-up belongs to the model, which only compares with it.

    Attributes:
        name: The name of the text's column in a result.
        embedding: The column to look for embeddings in, if any.
        is_verbatim: Whether an empty text is an answer like any other, as it is for crowd-kit's classes.
        has_embeddings: Whether the log turned out to have that column.
        embedding_size: The size of a valid embedding. Until the parser is settled it is None, and each batch
            assumes that its own commonest size is right.
    """

    column: Input
    name: str
    embedding: Input | None = None
    is_verbatim: bool = False
    has_embeddings: bool = False
    embedding_size: int | None = None

    @property
    def role(self) -> str:
        return self.column.role

    @property
    def inputs(self) -> list[Input]:
        return [self.column] if self.embedding is None else [self.column, self.embedding]

    @property
    def names(self) -> dict[str, str]:
        return {self.role: self.name}

    @property
    def accepts_blanks(self) -> bool:
        return not self.has_embeddings

    def for_log(self, schema: pa.Schema, is_typed: bool) -> Self:
        return replace(self, has_embeddings=self.embedding is not None and EMBEDDING in schema.names)

    def parse(self, rows: pa.Table) -> Parsed:
        texts = cells.as_text(rows[self.role])
        # Counting bytes is much faster than counting characters, and there are never fewer of them.
        if np.asarray(pc.fill_null(pc.binary_length(texts), 0)).max() > limits.ANSWER_CHARACTERS:
            refuse_past(limits.ANSWER_CHARACTERS, pc.utf8_length(texts), rows, "characters")
        if self.is_verbatim:
            is_blank = np.asarray(texts.is_null()) & (not self.has_embeddings)
        else:
            is_blank = cells.is_blank(texts)
        reason = np.where(is_blank, Reason.BLANK, Reason.USED)
        if not self.has_embeddings:
            return Parsed(reason)

        embeddings = parse_embeddings(rows, self.embedding_size)
        # A result keeps no embeddings, so an answer from the history is valid without one.
        is_valid = embeddings.is_valid | is_from_history(rows)
        reason = np.minimum(reason, np.where(is_valid, Reason.USED, Reason.INVALID_EMBEDDING))
        return ParsedEmbeddings(reason, embeddings.matrix, sizes=embeddings.sizes)

    def values(self, answers: Answers) -> pa.Array:
        return pc.fill_null(cells.as_text(answers.table[self.role]), "")

    def parse_known(self, role: str, column: Column) -> Known:
        all_valid = np.zeros(len(column), bool)
        if role == EMBEDDING:
            lists = column if cells.is_vector(column.type) else vectors(column.to_pylist())
            return Known(lists.cast(DENSE_TYPE), all_valid)
        texts = cells.as_text(column)
        return Known(pc.if_else(cells.is_blank(texts), None, texts), all_valid)

    def survey(self, parsed: Parsed, answers: Answers, values: pa.Array) -> EmbeddingSizes | None:
        return parsed.sizes if isinstance(parsed, ParsedEmbeddings) else None

    def settled(self, survey: EmbeddingSizes) -> Self:
        return replace(self, embedding_size=survey.commonest)

    def must_reread(self, survey: EmbeddingSizes) -> bool:
        """A batch in which most embeddings have the wrong size has taken that for the right one."""
        return any(size != survey.commonest for size in survey.assumed)
