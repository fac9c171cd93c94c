"""Showing a person why a text won, and how the others differ from it."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

import pandas as pd
import pyarrow as pa

from hrrasa_spark.fields.handover import Piece
from hrrasa_spark.fields.text.choice import TIE
from hrrasa_spark.fields.text.words import split_with_spelling


def why_chosen(
    worker: Any, is_its_text: "pd.Series[bool]", answers: pd.DataFrame
) -> tuple[str, pd.DataFrame]:
    answers = answers.assign(chosen=(answers["worker"] == worker) & is_its_text)
    if "score" not in answers:  # a folder that was written without `ranks`
        reason = f"The answer of {worker} is the nearest to the weighted consensus."
        return reason, answers.sort_values(["chosen", "weight", "worker"], ascending=[False, False, True])
    answers = answers.sort_values(
        ["chosen", "score", "weight", "worker"], ascending=[False, True, False, True]
    )
    best = answers["score"].min()
    tied = answers["score"] <= best + TIE
    reason = f"The answer of {worker} is the nearest to the weighted consensus"
    reason += f", at a cosine distance of {best:.3g}"
    if not tied.all():
        reason += f", against {answers['score'][~tied].min():.3g} for the next"
    if tied.sum() > 1:
        share = answers["weight"][tied].sum() / answers["weight"].sum()
        reason += (
            f". {tied.sum()} answers with {share:.0%} of the weight are that near. The tie goes to the "
            "wording with the most weight, then to its heaviest spelling and worker, then by text and id"
        )
    return reason + ".", answers


def differences(texts: Sequence[str | None], clean: bool) -> list[list[Piece]]:
    """Each text in stretches, with those marked in which its words differ from the first text's."""
    words, spelling = split_with_spelling(pa.array(texts, pa.string()), clean)
    ids, typed, cuts = words.ids.tolist(), spelling.each(), words.offsets.tolist()
    marked: list[list[Piece]] = []
    for start, end in pairwise(cuts):
        marked.append([])
        edits = SequenceMatcher(None, ids[: cuts[1]], ids[start:end], autojunk=False).get_opcodes()
        for edit, _, _, a, b in edits:
            run = "".join(typed[start + a : start + b])
            if bare := run.rstrip():
                marked[-1] += [(bare, edit != "equal"), (run[len(bare) :], False)]
    return marked
