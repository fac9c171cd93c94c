"""Making a batch's answers, gold and embeddings ready for `packing`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.handover import Answers
from hrrasa_spark.fields.text.embeddings import with_gold, with_spelling
from hrrasa_spark.fields.text.packing import BlockSettings, PackedTexts, pack
from hrrasa_spark.fields.text.vectors import DenseVectors

_BLANK = "\ue000"  # what an empty answer is compared as, so that two of them agree


class PackedAnswers(NamedTuple):
    typed: pa.Array  # by the block's answer
    order: Array  # likewise: its position among the `Answers`
    packed: PackedTexts
    is_bare: Array  # likewise: whether its task lost its embeddings


def packed_answers(
    answers: Answers, role: str, settings: BlockSettings, has_blanks: bool, keeps_vectors: bool
) -> PackedAnswers:
    # In this order equal texts are neighbours, and the first of a tie is the least.
    typed = pc.fill_null(cells.as_text(answers.table[role]), "")
    if has_blanks:
        typed = pc.if_else(cells.is_blank(typed), "", typed)
    by = {"task": answers.task, "text": typed, "worker": cells.as_text(answers.table["worker"])}
    order = np.asarray(pc.sort_indices(pa.table(by), [(name, "ascending") for name in by]), np.int64)
    typed = texts = cells.whole(typed.take(order))
    if has_blanks:
        texts = pc.if_else(pc.equal(typed, ""), _BLANK, typed)
    task, gold = answers.task, answers.gold
    embeddings = None if answers.values is None else DenseVectors(answers.values, answers.at[order])
    if gold is not None:
        task = np.append(task, gold["number"])
        texts = pa.concat_arrays([texts, cells.whole(gold[role])])
        embeddings = embeddings and with_gold(embeddings, gold)

    shares, is_bare = answers.fit_shares(order), np.zeros(len(task), bool)
    if embeddings and answers.novelty and answers.novelty.is_earlier.any():
        # A result keeps no embeddings, so a rejoined task is compared by spelling, off the record.
        is_bare = (np.bincount(answers.task, answers.novelty.is_earlier) > 0)[task]
        embeddings = with_spelling(embeddings, is_bare, texts, settings.clean, keeps_vectors)
        shares = answers.novelty.fit[order] * ~is_bare[: len(order)]
    packed = pack(task, answers.task_keys, answers.keys[order], texts, embeddings, settings)
    return PackedAnswers(
        typed, order, replace(packed, block=replace(packed.block, novelty=shares)), is_bare[: len(order)]
    )
