"""Label Studio's JSON, the files that it writes to cloud storage, and its CSV and JSON-MIN.

In the JSON, a task has *annotations*, one for each worker, and an annotation has *regions*, each of which
belongs to a control of the form. Flattening gives a record for each annotation, with the column `result.NAME`
for each control and `data.NAME` for what the worker was shown. The CSV has a row for each annotation already.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from hrrasa_spark.core.cells import text_of
from hrrasa_spark.readers.platforms.platform import Control, Nesting, Platform, Record, choices, json_value

_CSV_METADATA = (
    "id",
    "annotator",
    "annotation_id",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
    "history",
)
# A region has its value under one of these keys, which gives the kind of answer.
_KIND_OF_KEY = {
    "text": "text",
    "choices": "label",
    "taxonomy": "label",
    "rating": "rating",
    "number": "number",
    "datetime": "date",
}
# A region with one of these keys is about a part of a text, an image or a recording.
_POSITION_KEYS = {"start", "end", "x", "y", "points", "rle", "startOffset", "sequence", "ranges"}
_ACCEPTING_ACTIONS = ("accepted", "fixed_and_accepted")
_EXCLUDED_STATUSES = ("cancelled", "rejected")


def _is_nested(keys: Collection[str]) -> bool:
    is_task = {"id", "annotations"} <= set(keys) and not {"worker", "user_name"} & set(keys)
    is_annotation = {"result", "completed_by", "task"} <= set(keys)
    return is_task or is_annotation


def _flatten_task(record: Record) -> Iterator[Record]:
    task = record if "annotations" in record else _task_around(record)
    data = {f"data.{name}": value for name, value in (task.get("data") or {}).items()}
    for annotation in json_value(task["annotations"]) or ():
        status = _status(annotation)
        flat = data | _metadata(task, annotation, status)
        is_gold = annotation.get("ground_truth") and status not in _EXCLUDED_STATUSES
        for name, regions in _regions_by_control(annotation).items():
            answer = _control(regions)
            flat[f"result.{name}"] = answer
            flat[f"ground_truth.{name}"] = answer if is_gold else None
        yield flat


def _task_around(annotation: Record) -> Record:
    """Turn a file from cloud storage, which is one annotation with its task inside, into a task."""
    task = annotation["task"] if isinstance(annotation["task"], dict) else {"id": annotation["task"]}
    return task | {"annotations": [annotation]}


def _metadata(task: Record, annotation: Record, status: str | None) -> Record:
    author = annotation["completed_by"]
    return {
        "id": task["id"],
        "project": task.get("project"),
        "completed_by": author.get("id", author.get("email")) if isinstance(author, dict) else author,
        "annotation_id": annotation.get("id"),
        "annotation_status": status,
        "was_cancelled": status == "cancelled",
        "updated_at": annotation.get("updated_at") or annotation.get("created_at"),
        "lead_time": annotation.get("lead_time"),
    }


def _status(annotation: Record) -> str | None:
    """Return `cancelled`, `rejected`, `approved`, or None for work that awaits review.

    The latest review stands, unless the work has been changed, accepted or rejected since. A reviewer who
    fixes the work approves it.
    """
    last_action, review = annotation.get("last_action"), _latest_review(annotation)
    if annotation.get("was_cancelled"):
        return "cancelled"
    if last_action == "rejected":
        return "rejected"
    if last_action in _ACCEPTING_ACTIONS:
        return "approved"
    if last_action == "updated":
        return None
    if review.get("accepted") or review.get("fixed_annotation_history"):
        return "approved"
    return "rejected" if review.get("accepted") is False else None


def _latest_review(annotation: Record) -> Record:
    """Return the annotation's latest review, or an empty record if it has none."""
    reviews = json_value(annotation.get("reviews")) or [{}]
    return max(reviews, key=lambda review: (review.get("created_at") or "", review.get("id") or 0))


def _regions_by_control(annotation: Record) -> dict[str, list[Record]]:
    regions: dict[str, list[Record]] = {}
    for result in json_value(annotation.get("result")) or ():
        if "from_name" in result:
            region = {"type": result.get("type"), **result["value"]}
            regions.setdefault(result["from_name"], []).append(region)
    return regions


def _control(regions: list[Record]) -> Control:
    """Join the regions of one control into one answer, in order of time or down the page."""
    region_types = set(map(_region_type, regions))
    # One region that cannot be aggregated decides for the whole control.
    key = max(region_types, key=lambda region_type: region_type not in _KIND_OF_KEY)
    if key not in _KIND_OF_KEY:
        return Control(key)
    values = [value for region in sorted(regions, key=_reading_order) for value in _as_list(region.get(key))]
    if _KIND_OF_KEY[key] == "label":
        # A taxonomy gives each choice as its path from the root.
        return choices(" / ".join(value) if isinstance(value, list) else value for value in values)
    text = "\n".join(text_of(value) or "" for value in values)
    if key == "datetime" and ":" in text:
        return Control("label", text)  # The kind `date` would drop the time of day.
    return Control(_KIND_OF_KEY[key], text)


def _region_type(region: Record) -> str:
    """Return the region's key in `_KIND_OF_KEY`, or else a description of what cannot be aggregated."""
    for key in region:
        if key.endswith("labels"):
            return key
    value_keys = [key for key in _KIND_OF_KEY if key in region]
    region_type = value_keys[0] if value_keys else region.get("type") or "regions"
    # Text is the only kind whose regions can be joined into an answer for the whole task.
    if region_type != "text" and _POSITION_KEYS & set(region):
        return f"{region_type} on regions"
    return region_type


def _reading_order(region: Record) -> list[float]:
    return [_number_or_zero(region.get(key)) for key in ("start", "y", "x")]


def _number_or_zero(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return 0.0


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_csv(keys: Collection[str]) -> bool:
    return {"annotator", "annotation_id", "id"} <= set(keys)


def _flatten_csv_row(row: Record) -> Iterator[Record]:
    """Read the cells that hold regions. The CSV has a lone choice or text as it is, and the rest as JSON."""
    record = dict(row)
    for name, cell in row.items():
        if name not in _CSV_METADATA and _looks_like_json(cell):
            with suppress(ValueError):  # A worker's text may only look like JSON.
                items = _as_list(json_value(cell))
                regions = [{"text": item} if isinstance(item, str) else item for item in items]
                if regions and all(map(_is_region, regions)):
                    record[name] = _control(regions)
    yield record


def _looks_like_json(cell: Any) -> bool:
    return isinstance(cell, dict | list) or str(cell).startswith(('{"', '[{"', '["'))


def _is_region(value: Any) -> bool:
    return isinstance(value, dict) and any(key in _KIND_OF_KEY or key in _POSITION_KEYS for key in value)


JSON = Platform(
    name="Label Studio",
    signature=("completed_by", "was_cancelled"),
    task=("id",),
    worker=("completed_by",),
    answer_regex=r"result\..*",
    prefixes=("result.", "data."),
    status="annotation_status",
    excluded_statuses=_EXCLUDED_STATUSES,
    assignment="annotation_id",
    time=("updated_at",),
    gold_name="ground_truth.{}",
    nesting=Nesting(_is_nested, _flatten_task),
)
CSV = Platform(
    name="Label Studio",
    signature=("annotator", "annotation_id", "id"),
    task=("id",),
    worker=("annotator",),
    answer_regex=f"(?!({'|'.join(_CSV_METADATA)})$|_data_).*",
    assignment="annotation_id",
    time=("updated_at", "created_at"),
    nesting=Nesting(_is_csv, _flatten_csv_row),
)
