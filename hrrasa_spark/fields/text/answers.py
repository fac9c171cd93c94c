"""Putting a batch's text answers in order, with their gold and embeddings, for packing.py to compare."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.answers import Answers
from hrrasa_spark.fields.text.embeddings import with_gold, with_spelling
from hrrasa_spark.fields.text.vectors import DenseVectors

# An empty answer is compared as this private-use character, so that two empty answers agree with each other.
_BLANK = "\ue000"


@dataclass(frozen=True)
class SortedTexts:
    """The answers in order of task, text and worker. Equal texts are then neighbours.

    `task`, `compared` and `embeddings` go on past the answers, with one *row* more for each true answer.

    Attributes:
        order: Each answer's position among the `Answers`.
        typed: Each answer's text as it was typed.
        compared: Each row's text as it is compared.
        new_share: The share of each answer that is new to its worker's record, or None if all of them are.
        is_by_spelling: Whether the answer's task is compared by spelling, in a log that has embeddings.
    """

    order: Array  # (answers,)
    typed: pa.Array  # (answers,)
    worker_keys: Array  # (answers,)
    new_share: Array | None  # (answers,)
    is_by_spelling: Array  # (answers,)
    task_keys: Array  # (tasks,)
    task: Array  # (rows,)
    compared: pa.Array  # (rows,)
    embeddings: DenseVectors | None  # (rows,)


def sort_texts(
    answers: Answers, typed: pa.Array, role: str, *, clean: bool, blanks_vote: bool, keeps_vectors: bool
) -> SortedTexts:
    if blanks_vote:
        typed = pc.if_else(cells.is_blank(typed), "", typed)
    keys = pa.table({"task": answers.task, "text": typed, "worker": cells.as_text(answers.table["worker"])})
    order = np.asarray(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]), np.int64)
    typed = cells.whole(typed.take(order))

    task = answers.task
    compared = pc.if_else(pc.equal(typed, ""), _BLANK, typed) if blanks_vote else typed
    embeddings = None
    if answers.batch_matrix is not None:
        embeddings = DenseVectors(answers.batch_matrix, answers.batch_rows[order])
    if answers.gold is not None:
        task = np.append(task, answers.gold_tasks)
        compared = pa.concat_arrays([compared, cells.whole(answers.gold[role])])
        embeddings = None if embeddings is None else with_gold(embeddings, answers.gold)

    new_share, is_by_spelling = None, np.zeros(len(order), bool)
    if answers.novelty is not None:
        if embeddings is not None and answers.novelty.is_earlier.any():
            # A result keeps no embeddings, so a task that has an earlier answer is compared by spelling.
            # Its residuals are then on another scale, so they stay off the workers' records.
            has_earlier_answer = np.bincount(answers.task, answers.novelty.is_earlier) > 0
            embeddings = with_spelling(embeddings, has_earlier_answer[task], compared, clean, keeps_vectors)
            is_by_spelling = has_earlier_answer[answers.task]
        new_share = answers.novelty.fit_share[order] * ~is_by_spelling
    return SortedTexts(
        order=order,
        typed=typed,
        worker_keys=answers.worker_keys[order],
        new_share=new_share,
        is_by_spelling=is_by_spelling,
        task_keys=answers.task_keys,
        task=task,
        compared=compared,
        embeddings=embeddings,
    )
