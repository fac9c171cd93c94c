"""Explaining why one task got its result."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from hrrasa_spark.core.errors import InputError
from hrrasa_spark.fields.field import Field
from hrrasa_spark.pipeline.names import Names, fields_in
from hrrasa_spark.pipeline.results.doubts import NOT_IN_DOUBT
from hrrasa_spark.report.doubts import why_in_doubt
from hrrasa_spark.report.markup import joined, tag
from hrrasa_spark.storage.manifest import Manifest

# A display has at most this many answers, and cuts a text to this width, so that it fits on a screen.
_SHOWN_ANSWERS = 30
_SHOWN_CHARACTERS = 70
# A terminal would obey these characters, which are all the control characters but the newline.
_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Explanation:
    """Why a task got its result. `Result.explain` returns it, and it prints as the reason above a table.

    Attributes:
        reason: A sentence or two for each field, how any fused text came about, and any cause for doubt.
        answers: The task's answers, with the winner first. For text, `local_skill` is an answer's agreement
            with the others (γ), `skill` is its worker's reliability (β), and `weight` is their product.
    """

    reason: str
    answers: pd.DataFrame
    # A form's table is too wide to display whole, so only these columns are shown. Empty means all.
    _columns: Sequence[str] = ()

    @property
    def _shown(self) -> pd.DataFrame:
        return self.answers[list(self._columns)] if self._columns else self.answers

    def __repr__(self) -> str:
        table = self._shown.to_string(index=False, max_rows=_SHOWN_ANSWERS, max_colwidth=_SHOWN_CHARACTERS)
        return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", f"{self.reason}\n{table}")

    def _repr_html_(self) -> str:
        table = self._shown.to_html(index=False, max_rows=_SHOWN_ANSWERS, escape=True)
        paragraphs = joined(tag("p", line) for line in self.reason.split("\n"))
        return f'<div class="tex2jax_ignore mathjax_ignore">{paragraphs}{table}</div>'


def explain(task: str, task_rows: pa.Table, answer_rows: pa.Table, manifest: Manifest) -> Explanation:
    """Explain a task, given its row of the `tasks` table and its rows of the `answers` table."""
    if not len(task_rows):
        raise InputError(f"There is no task {task!r} in this result.")
    fields = fields_in(manifest)
    names = Names(fields)
    task_row = task_rows.to_pylist()[0]
    unwanted = {"task", *(names.of(field, role) for field in fields for role in field.model.layout.vectors)}
    answers = answer_rows.select(
        [name for name in answer_rows.column_names if name not in unwanted]
    ).to_pandas()

    # Each field sorts the answers in turn. The first field goes last, so that its order stays.
    reasons: list[str] = []
    for field in reversed(fields):
        reason, answers = _explain_field(field, names, task_row, answers)
        reasons.insert(0, f"{field.name}: {reason}" if len(fields) > 1 else reason)
    if task_row[names.added("is_gold")]:
        reasons = ["This is a gold task, so its answer is the known one."]
    doubt_column = manifest["highlights"]["tasks"]["doubt_column"]
    if doubt_column and task_row[doubt_column] != NOT_IN_DOUBT:
        reasons.append(f"The task is in doubt. {why_in_doubt(task_row[doubt_column])}")

    shown = []
    if len(fields) > 1:
        shown = ["worker", *(name for field in fields for name in field.parser.names.values())]
    return Explanation("\n".join(reasons), answers.reset_index(drop=True), shown)


def _explain_field(
    field: Field, names: Names, task_row: Mapping[str, Any], answers: pd.DataFrame
) -> tuple[str, pd.DataFrame]:
    """Return one field's reason, and the answers in that field's order with any columns that it adds.

    A field knows its columns by their roles, such as `weight`. In a form's tables they have longer names.
    """
    role_by_column = {names.of(field, role): role for role in field.model.layout.answer_types}
    columns = [name for name in ("worker", *role_by_column) if name in answers]
    used = answers[columns].rename(columns=role_by_column).dropna(subset="weight")
    if used.empty:
        return "No answer to this task could be used. The rejected table says why.", answers

    roles = (*field.model.layout.task_types, "worker")
    result = {role: task_row.get(names.of(field, role)) for role in roles}
    reason, ranked = field.model.explain(result, used)
    if len(ranked) == 1:
        reason = f"Only {ranked['worker'].iloc[0]} answered this task, so nothing confirms the answer."
    reason = "\n".join([reason, *field.model.explain_revision(result, used)])

    added = {role: ranked[role] for role in ranked if role not in ("worker", *role_by_column.values())}
    used_first = ranked.index.union(answers.index, sort=False)
    return reason, answers.assign(**names.renamed(field, added)).loc[used_first]
