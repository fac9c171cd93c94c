"""The input of fusion."""

from dataclasses import dataclass

import pyarrow as pa

from hrrasa_spark.core.arrays import Array


@dataclass(frozen=True)
class ScoredAnswers:
    """The answers to a batch of whole tasks, after HRRASA has scored them and chosen one for each task.

    The answers are sorted by task, and the tasks are numbered from 0 within the batch.

    Attributes:
        task: (answers,) The number of the answer's task.
        text: (answers,) The answer as it was typed.
        text_id: (answers,) A small non-negative integer that two answers share if and only if they have the
            same task and the same typed text.
        worker_key: (answers,) The 64-bit hash of the worker's id.
        gamma: (answers,) HRRASA's local reliability γ, the answer's agreement with the others to its task.
        beta: (answers,) HRRASA's global reliability β of the answer's worker.
        weight: (answers,) The weight that the defences against spam leave to the answer. It is 1 unless the
            answer is pasted, or its worker is in a ring or has failed gold.
        heads: (answers,) What the answer counts for where heads are counted. A ring's answers share 1, and
            an answer that the defences distrust has 0.
        is_left_out: (answers,) Whether the answer has no vote, as a pasted text or a skipped field has none.
        score: (answers,) The answer's cosine distance from its task's consensus. Lower is better.
        chosen: (tasks,) The position of the task's chosen answer.
        is_gold: (tasks,) Whether the task's true text is known. Such a task is not fused.
    """

    task: Array
    text: pa.Array
    text_id: Array
    worker_key: Array
    gamma: Array
    beta: Array
    weight: Array
    heads: Array
    is_left_out: Array
    score: Array
    chosen: Array
    is_gold: Array
