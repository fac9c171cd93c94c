"""Puts the kind `label` together."""

from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.exact.metric import ExactMetric
from hrrasa_spark.fields.exact.model import refuse_published_method
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.label.model import LabelModel
from hrrasa_spark.fields.label.parser import LabelParser


def label_field(column: Input, name: str, settings: Settings) -> Field:
    refuse_published_method(settings, name, "label")
    parser = LabelParser(column, name, clean=settings.clean, needs_classes=settings.probabilities)
    model = LabelModel(parser, shows_probabilities=settings.probabilities)
    return Field(name, f"{name}_", parser, model, ExactMetric(parser, has_classes=True))
