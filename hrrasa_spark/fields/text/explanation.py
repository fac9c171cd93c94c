"""Explain a text task to a person: why its answer was chosen, and how the other answers differ from it."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

import pandas as pd
import pyarrow as pa

from hrrasa_spark.fields.text.choice import TIE
from hrrasa_spark.fields.text.words import split_with_spelling

# A stretch is part of a text as it was typed, and whether to highlight it as differing from the result.
Stretch = tuple[str, bool]


def why_chosen(
    worker: Any, has_chosen_text: "pd.Series[bool]", answers: pd.DataFrame
) -> tuple[str, pd.DataFrame]:
    """Say why a worker's answer won its task.

    Args:
        worker: The worker whose answer was chosen.
        has_chosen_text: Whether each answer has the chosen text.
        answers: The task's answers, with `worker` and `weight`. They also have `score`, the cosine
            distance from the consensus, unless the result was written without `ranks`.

    Returns:
        The reason in words, and the answers from best to worst with a new column `chosen`.
    """
    answers = answers.assign(chosen=(answers["worker"] == worker) & has_chosen_text)
    nearest = f"The answer of {worker} is the nearest to the weighted consensus"
    if "score" not in answers:
        answers = answers.sort_values(["chosen", "weight", "worker"], ascending=[False, False, True])
        return f"{nearest}.", answers
    answers = answers.sort_values(
        ["chosen", "score", "weight", "worker"], ascending=[False, True, False, True]
    )
    return f"{nearest}, {_describe_margin(answers)}.", answers


def _describe_margin(answers: pd.DataFrame) -> str:
    """Give the winner's distance, the runner-up's if there is one, and the rule that broke any tie."""
    best_score = answers["score"].min()
    is_tied = answers["score"] <= best_score + TIE
    margin = f"at a cosine distance of {best_score:.3g}"
    if not is_tied.all():
        margin += f", against {answers['score'][~is_tied].min():.3g} for the next"
    if is_tied.sum() > 1:
        share = answers["weight"][is_tied].sum() / answers["weight"].sum()
        margin += (
            f". {is_tied.sum()} answers with {share:.0%} of the weight are that near. The tie goes to the "
            "wording with the most weight, then to its heaviest spelling and worker, then by text and id"
        )
    return margin


def differences(texts: Sequence[str | None], clean: bool) -> list[list[Stretch]]:
    """Cut each text into stretches, and mark those whose words differ from the first text's.

    Against "the cat sat", the text "The dog sat" has "dog" marked, and with `clean` nothing else.
    """
    words, spelling = split_with_spelling(pa.array(texts, pa.string()), clean)
    ids = words.ids.tolist()
    offsets = words.offsets.tolist()
    typed = spelling.each()
    return [
        _mark_differences(ids[: offsets[1]], ids[start:end], typed[start:end])
        for start, end in pairwise(offsets)
    ]


def _mark_differences(reference_ids: list[int], ids: list[int], typed: list[str]) -> list[Stretch]:
    """Align one text's word ids with the reference's. `typed` has the text's words as they were typed."""
    stretches: list[Stretch] = []
    alignment = SequenceMatcher(None, reference_ids, ids, autojunk=False)
    for operation, _, _, start, end in alignment.get_opcodes():
        stretch = "".join(typed[start:end])
        visible = stretch.rstrip()
        if visible:
            # The space after a stretch is set apart, so that it is never highlighted.
            stretches.append((visible, operation != "equal"))
            stretches.append((stretch[len(visible) :], False))
    return stretches
