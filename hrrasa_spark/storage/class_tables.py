"""The columns of the tables `classes` and `confusion`. A folder has those tables only if they have rows."""

import pyarrow as pa

from hrrasa_spark.storage.contents import CLASSES, CONFUSION


def class_schemas(label_type: pa.DataType) -> dict[str, pa.Schema]:
    figures = [f"{name}{end}" for name in ("precision", "recall") for end in ("", "_low", "_high")]
    classes = {"field": pa.string(), "label": label_type, "tasks": pa.int64()}
    pairs = {"field": pa.string(), "true_label": label_type, "label": label_type}
    return {
        CLASSES: pa.schema(classes | dict.fromkeys(figures, pa.float64())),
        CONFUSION: pa.schema(pairs | dict.fromkeys(("tasks", "share"), pa.float64())),
    }
