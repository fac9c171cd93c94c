"""Argilla's records, each of which has every worker's responses to one task.

The responses are either nested under the key `responses`, or in the parallel lists `NAME.responses`,
`NAME.responses.users` and `NAME.responses.status`. Flattening gives a record for each worker, with the column
`response.NAME` for each question and `data.NAME` for whatever else the task has.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from hrrasa_spark.core.cells import text_of
from hrrasa_spark.readers.platforms.platform import Control, Nesting, Platform, Record, json_value


class _Response(NamedTuple):
    question: str
    user: str
    value: Any
    status: str | None


def _is_nested(keys: Collection[str]) -> bool:
    return {"id", "fields", "responses"} <= set(keys) or any(key.endswith(".responses.users") for key in keys)


def _flatten(row: Record) -> Iterator[Record]:
    task_data = _task_data(row)
    record_of_user: dict[str, Record] = {}
    for response in [*_nested_responses(row), *_listed_responses(row)]:
        ids = {"id": row["id"], "response_user": response.user, "response_status": response.status}
        record = record_of_user.setdefault(response.user, ids)
        record[f"response.{response.question}"] = _control(response.value)
    for record in record_of_user.values():
        yield task_data | record


def _task_data(row: Record) -> Record:
    """Return the task's fields, its metadata and its other keys, each as the column `data.NAME`."""
    others = {name: value for name, value in row.items() if name != "id" and ".responses" not in name}
    fields = others.pop("fields", None) or {}
    metadata = others.pop("metadata", None) or {}
    return {f"data.{name}": value for name, value in (fields | metadata | others).items()}


def _nested_responses(row: Record) -> Iterator[_Response]:
    for question, responses in (row.get("responses") or {}).items():
        for response in json_value(responses) or ():
            yield _Response(question, response["user_id"], response["value"], response.get("status"))


def _listed_responses(row: Record) -> Iterator[_Response]:
    questions = [key.removesuffix(".responses.users") for key in row if key.endswith(".responses.users")]
    for question in questions:
        values = json_value(row.get(f"{question}.responses")) or []
        users = json_value(row.get(f"{question}.responses.users")) or []
        statuses = json_value(row.get(f"{question}.responses.status")) or [None] * len(users)
        for user, value, status in zip(users, values, statuses, strict=True):
            yield _Response(question, user, value, status)


def _control(value: Any) -> Control:
    """Tell the kind of a question from the type of a response to it."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, list):
        return Control("rating" if isinstance(value, int) else "text", text_of(value))
    if any(isinstance(item, dict) for item in value):
        return Control("spans" if "start" in value[0] else "rankings")
    # The options are not sorted, because a ranking can look the same as a set.
    return Control("set", "\n".join(map(str, value)))


PLATFORM = Platform(
    name="Argilla",
    signature=("response_user", "response_status"),
    task=("id",),
    worker=("response_user",),
    answer_regex=r"response\..*",
    prefixes=("response.", "data."),
    status="response_status",
    excluded_statuses=("draft", "discarded"),
    nesting=Nesting(_is_nested, _flatten),
)
