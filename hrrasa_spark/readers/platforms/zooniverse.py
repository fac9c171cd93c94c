"""Zooniverse's classifications, which have a row for each volunteer's pass through a workflow.

What Zooniverse calls a task is one question of the workflow. Flattening turns the JSON in `annotations` into
the columns `task.T0`, `task.T1` and so on.
"""

from collections.abc import Collection, Iterator
from typing import Any

from hrrasa_spark.core.cells import text_of
from hrrasa_spark.readers.platforms.platform import Control, Nesting, Platform, Record, choices, json_value

_DROPDOWN_KEYS = {"select_label", "option", "label", "selection"}


def _is_nested(keys: Collection[str]) -> bool:
    return {"classification_id", "user_name", "annotations", "subject_ids"} <= set(keys)


def _flatten(row: Record) -> Iterator[Record]:
    answers: dict[str, Control] = {}
    for question, answer in _answers(json_value(row["annotations"]) or []):
        # A workflow may come round to a question again, and then its answers are joined.
        if question in answers and answer.text is not None:
            answer = Control(answer.kind, f"{answers[question].text}\n{answer.text}")
        answers[question] = answer

    record = {name: value for name, value in row.items() if name != "annotations"}
    is_gold = str(row.get("gold_standard")).lower() == "true"
    for question, answer in answers.items():
        record[f"task.{question}"] = answer
        record[f"gold_standard.{question}"] = answer if is_gold else None
    yield record


def _answers(annotations: list[Record]) -> Iterator[tuple[str, Control]]:
    """Yield each question's name and its answer. A combo holds several questions of its own."""
    for annotation in annotations:
        value = annotation.get("value")
        items = value if isinstance(value, list) else [value]
        objects = [item for item in items if isinstance(item, dict)]
        if not objects:
            question_type = annotation.get("taskType") or annotation.get("task_type")
            yield annotation["task"], _plain_answer(value, question_type)
        elif all("task" in item for item in objects):
            yield from _answers(objects)
        else:
            yield annotation["task"], _structured_answer(objects)


def _plain_answer(value: Any, question_type: str | None) -> Control:
    """Read the answer to a question that asks for several choices, for one choice, or for text."""
    if isinstance(value, list):
        return choices((option for option in value if option is not None), is_multiple=True)
    if question_type == "single":
        return choices([] if value is None else [value])
    return Control("text", text_of(value))


def _structured_answer(objects: list[Record]) -> Control:
    """Read the answer to a survey, to a chain of drop-down lists, or to a drawing tool."""
    if all("choice" in item for item in objects):
        return choices((item["choice"] for item in objects), is_multiple=True)
    if all(_DROPDOWN_KEYS & set(item) and "tool" not in item for item in objects):
        selected = [item.get("label", item.get("value", item.get("selection"))) for item in objects]
        return Control("label", " / ".join(text_of(option) or "" for option in selected).strip(" /"))
    return Control("drawings")


PLATFORM = Platform(
    name="Zooniverse",
    signature=("classification_id", "user_name", "subject_ids"),
    task=("subject_ids",),
    worker=("user_name",),
    answer_regex=r"task\..*",
    prefixes=("task.",),
    assignment="classification_id",
    time=("created_at",),
    gold_name="gold_standard.{}",
    section="workflow_id",
    nesting=Nesting(_is_nested, _flatten),
)
