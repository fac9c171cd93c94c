"""Puts the kind `rating` together."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hrrasa_spark.core.numbers import NumberFormat
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.inputs import Input
from hrrasa_spark.fields.rating.metric import RatingMetric
from hrrasa_spark.fields.rating.model import LinearRaterModel, PublishedRatingModel, RatingModel
from hrrasa_spark.fields.rating.parser import RatingParser
from hrrasa_spark.fields.rating.screen import CorrelationScreen


def rating_field(column: Input, name: str, settings: Settings) -> Field:
    """Make one field of a form."""
    return _field([replace(column, holds="numbers")], name, settings, is_in_form=True)


def ratings_field(columns: Sequence[Input], settings: Settings) -> Field:
    """Make the only field of a log of ratings. Its columns are screened together."""
    return _field(columns, "ratings", settings, is_in_form=False)


def _field(columns: Sequence[Input], name: str, settings: Settings, is_in_form: bool) -> Field:
    valid_range = settings.scale or (-math.inf, math.inf)
    parser = RatingParser(tuple(columns), valid_range, NumberFormat(settings.decimal))
    model: RatingModel[Any]
    model = (
        LinearRaterModel(parser, is_in_form) if settings.method == "guarded" else PublishedRatingModel(parser)
    )
    screen = CorrelationScreen(settings.min_correlation, parser.in_name_order)
    return Field(name, f"{name}_" if is_in_form else "", parser, model, RatingMetric(parser), screen)
