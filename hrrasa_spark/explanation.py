"""Why one task got its answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from hrrasa_spark.errors import InputError
from hrrasa_spark.kernels.choice import TIE
from hrrasa_spark.report.markup import tag

_SHOWN = 30
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # which a terminal would obey


@dataclass(frozen=True)
class Explanation:
    """`answers` has γ as `local_skill`, β as `skill` and γ β as `weight`, with the winner first."""

    reason: str
    answers: pd.DataFrame

    def __repr__(self) -> str:
        table = self.answers.to_string(index=False, max_rows=_SHOWN, max_colwidth=70)
        return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", f"{self.reason}\n{table}")

    def _repr_html_(self) -> str:
        table = self.answers.to_html(index=False, max_rows=_SHOWN, escape=True)
        return f'<div class="tex2jax_ignore mathjax_ignore">{tag("p", self.reason)}{table}</div>'


def explain(task: str, rows: pa.Table, given: pa.Table, dimensions: Sequence[str]) -> Explanation:
    if not len(rows):
        raise InputError(f"There is no task {task!r} in this result.")
    row = rows.to_pylist()[0]
    answers = given.drop([name for name in ("task", "embedding") if name in given.column_names]).to_pandas()
    if not dimensions:
        answers["chosen"] = answers["worker"] == row["worker"]
        answers = answers.sort_values(["chosen", "score", "weight"], ascending=[False, True, False])
    return Explanation(_reason(row, answers, dimensions), answers.reset_index(drop=True))


def _reason(task: dict[str, Any], answers: pd.DataFrame, dimensions: Sequence[str]) -> str:
    if task["is_gold"]:
        return "This is a gold task, so its answer is the known one."
    if answers.empty:
        return "No answer to this task could be used. The rejected table says why."
    if len(answers) == 1:
        return f"Only {answers['worker'].iloc[0]} answered this task, so nothing confirms the answer."
    if dimensions:
        return f"Each rating is the mean of these {len(answers)} answers, by weight, less each worker's bias."
    best = answers["score"].min()
    tied = answers["score"] <= best + TIE
    reason = f"The answer of {task['worker']} is the nearest to the weighted consensus"
    reason += f", at a cosine distance of {best:.3g}"
    if not tied.all():
        reason += f", against {answers['score'][~tied].min():.3g} for the next"
    if tied.sum() == 1:
        return reason + "."
    share = answers["weight"][tied].sum() / answers["weight"].sum()
    return (
        f"{reason}. {tied.sum()} answers with {share:.0%} of the weight are that near. The tie goes to the "
        "wording with the most weight, then to its heaviest spelling and worker, then by text and worker id."
    )
