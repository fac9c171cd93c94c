"""Mechanical Turk's batch file, which has a row for each assignment.

A form is either JSON in the column `Answer.taskAnswers`, or a column for each input. A group of radio buttons
or check boxes then has a true/false column for each option, such as `Answer.colour.red`. Flattening gives
each input or group one column, such as `Answer.colour`.
"""

from collections.abc import Collection, Iterator

from hrrasa_spark.core.cells import text_of
from hrrasa_spark.readers.platforms.platform import Nesting, Platform, Record, choices, json_value

_FORM_COLUMN = "answer.taskanswers"
_IS_TICKED = {"true": True, "false": False, "": False}


def _is_nested(keys: Collection[str]) -> bool:
    names = {key.casefold() for key in keys}
    has_option_columns = any(name.startswith("answer.") and name.count(".") > 1 for name in names)
    return {"hitid", "workerid"} <= names and (_FORM_COLUMN in names or has_option_columns)


def _flatten(row: Record) -> Iterator[Record]:
    record: Record = {}
    groups: dict[str, Record] = {}
    for name, cell in row.items():
        group, _, option = name.rpartition(".")
        if name.casefold() == _FORM_COLUMN:
            for form in json_value(cell) or ():
                record |= _form_columns("Answer", form)
        elif group.startswith("Answer."):
            groups.setdefault(group, {})[option] = cell
        else:
            record[name] = cell
    for group, cell_of_option in groups.items():
        record |= _group_columns(group, cell_of_option)
    yield record


def _form_columns(prefix: str, form: Record) -> Record:
    """Flatten a form's JSON. An object of truth values is a group of radio buttons or check boxes."""
    record: Record = {}
    for key, value in form.items():
        name = f"{prefix}.{key}"
        if not isinstance(value, dict):
            record[name] = value
        elif all(isinstance(is_ticked, bool) for is_ticked in value.values()):
            record[name] = choices(option for option, is_ticked in value.items() if is_ticked)
        else:
            record |= _form_columns(name, value)
    return record


def _group_columns(group: str, cell_of_option: Record) -> Record:
    """Merge the columns `group.option` into one, unless they hold something other than truth values."""
    texts = {option: (text_of(cell) or "").lower() for option, cell in cell_of_option.items()}
    if not all(text in _IS_TICKED for text in texts.values()):
        return {f"{group}.{option}": cell for option, cell in cell_of_option.items()}
    if not any(texts.values()):
        return {}  # Cells that are all empty, rather than false, say nothing about the group.
    return {group: choices(option for option, text in texts.items() if _IS_TICKED[text])}


PLATFORM = Platform(
    name="Mechanical Turk",
    signature=("HITId", "WorkerId"),
    task=("HITId",),
    worker=("WorkerId",),
    answer_regex=r"Answer\..*",
    prefixes=("Answer.", "Input."),
    status="AssignmentStatus",
    excluded_statuses=("rejected",),
    assignment="AssignmentId",
    time=("SubmitTime",),
    empty_answer="{}",
    nesting=Nesting(_is_nested, _flatten),
)
