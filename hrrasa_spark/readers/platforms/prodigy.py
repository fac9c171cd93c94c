"""Prodigy's JSON Lines, which have a record for each answer.

The key `answer` is `accept`, `reject` or `ignore`. It usually says whether the record counts, but in a binary
recipe it is the answer itself.
"""

from collections.abc import Collection, Iterator

from hrrasa_spark.readers.platforms.platform import Control, Nesting, Platform, Record, choices, json_value

# These keys hold marks on parts of a task, which cannot be aggregated.
_REGION_KEYS = ("spans", "audio_spans", "relations")
# In these interfaces, the worker only accepts or rejects what is shown.
_BINARY_VIEWS = ("classification", "ner", "image", "text")


def _is_nested(keys: Collection[str]) -> bool:
    return {"_input_hash", "answer"} <= set(keys)


def _flatten(row: Record) -> Iterator[Record]:
    """Give each answer its kind. The session stands in for the worker if the record names no annotator."""
    record = {"_annotator_id": row.get("_session_id")} | row
    for key in _REGION_KEYS:
        if key in row:
            record[key] = Control(key.replace("_", " "))
    if "accept" in row:
        is_multiple = (row.get("config") or {}).get("choice_style") == "multiple"
        record["accept"] = choices(json_value(row["accept"]) or (), is_multiple)
    elif _is_binary(row):
        record["answer"] = Control("label", row["answer"])
    yield record


def _is_binary(row: Record) -> bool:
    if "_view_id" in row:
        return row["_view_id"] in _BINARY_VIEWS
    return "label" in row


PLATFORM = Platform(
    name="Prodigy",
    signature=("_input_hash", "_annotator_id"),
    task=("_input_hash",),
    worker=("_annotator_id",),
    answer_regex="accept|transcript|user_input|spans|audio_spans|relations",
    status="answer",
    excluded_statuses=("ignore", "reject"),
    answer_statuses=("reject",),
    time=("_timestamp",),
    nesting=Nesting(_is_nested, _flatten),
)
