"""The limits that `min_recall` sets."""

from collections.abc import Iterator, Sequence

from hrrasa_spark.decisions.classes.estimates import label_text
from hrrasa_spark.decisions.classes.tables import FieldClasses
from hrrasa_spark.decisions.gold_needed import Gold
from hrrasa_spark.decisions.limits import Limit
from hrrasa_spark.decisions.verdict import open_tasks
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.named_classes import named_class
from hrrasa_spark.storage.manifest import Manifest


def limits_on_recall(
    manifest: Manifest, fields: Sequence[Field], estimated: Sequence[FieldClasses]
) -> Iterator[Limit]:
    by_name = {own.name: own for own in estimated}
    for name, limit in manifest["settings"]["min_recall"]:
        field, number = named_class(name, fields)
        own, error = by_name[field.name], manifest["estimated_error"][field.name]
        # A gold task of a form may lack this field, and can then still be given it.
        without_field = max(manifest["counts"]["gold_tasks"] - error["gold_tasks"], 0)
        tasks = open_tasks(manifest) + without_field
        share = max(own.tasks[number], 1) / manifest["counts"]["tasks"]
        scope = ", gold tasks included," if error["gold_tasks"] else ""
        yield Limit(
            setting="min_recall",
            field=field.name,
            subject=f"the recall of {label_text(own, number)!r} in {field.name}{scope}",
            figure=own.scores.recall_with_gold.of_class(number),
            limit=limit,
            is_upper=False,
            gold=Gold(error["gold_tasks"], tasks, worth=share),
            why_unknown="So is the error.",
        )
