"""Puts the kind `text` together."""

from dataclasses import replace

from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.text.embeddings import EMBEDDING
from hrrasa_spark.fields.text.encoders import BUILTIN
from hrrasa_spark.fields.text.fusion.fuse import Fusion
from hrrasa_spark.fields.text.metric import TextMetric
from hrrasa_spark.fields.text.model import TextModel
from hrrasa_spark.fields.text.nltk_scores import SIMILARITIES
from hrrasa_spark.fields.text.packing import ComparisonSettings
from hrrasa_spark.fields.text.parser import TextParser


def text_field(column: Input, name: str, settings: Settings) -> Field:
    """Make one field of a form. Where a form has several fields, a blank may be an answer or a skip."""
    parser = TextParser(column, name)
    blanks_vote = len(settings.fields) > 1 or settings.blank == "answer"
    model = _model(parser, settings, blanks_vote)
    return Field(name, f"{name}_", parser, model, TextMetric(parser.role, settings.clean))


def text_log_field(settings: Settings) -> Field:
    """Make the only field of a log of texts. Unless there is an encoder, the log may bring embeddings."""
    column = Input("output", settings.output_col, ("output", "text"), "--output-col")
    embedding = None
    if not settings.encoder:
        given = settings.embedding_col
        embedding = Input(EMBEDDING, given, (EMBEDDING,), "--embedding-col", "vectors", is_optional=not given)
    parser = TextParser(column, "output", embedding)
    model = _model(parser, settings, blanks_vote=settings.blank == "answer")
    return Field("output", "", parser, model, TextMetric(parser.role, settings.clean))


def crowd_kit_text_field(settings: Settings) -> Field:
    """Make the field of crowd-kit's classes, which take texts as they are and offer the embeddings."""
    field = text_log_field(settings)
    assert isinstance(field.parser, TextParser) and isinstance(field.model, TextModel)
    parser = replace(field.parser, is_verbatim=True)
    return replace(field, model=replace(field.model, has_defences=False, keeps_vectors=True)).with_parser(
        parser
    )


def _model(parser: TextParser, settings: Settings, blanks_vote: bool) -> TextModel:
    similarity = settings.output_similarity or "gleu"
    comparison = ComparisonSettings(
        clean=settings.clean,
        lambdas=None if settings.method == "rasa" else settings.lambdas,
        similarity=SIMILARITIES[similarity] if isinstance(similarity, str) else similarity,
    )
    language = settings.language or ("en" if settings.language_model else None)
    return TextModel(
        parser,
        comparison,
        encoder=settings.encoder or BUILTIN,
        is_guarded=settings.method == "guarded",
        has_defences=settings.method == "guarded",
        blanks_vote=blanks_vote,
        blanks_may_be_skips=blanks_vote and settings.blank != "answer" and settings.method == "guarded",
        fusion=Fusion(language, settings.language_model) if settings.fuse else None,
        keeps_vectors=settings.keep_embeddings,
        shows_vectors=settings.keep_embeddings,
    )
