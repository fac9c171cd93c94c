"""Align each task's texts word by word, which gives every word a slot in the task's confusion network.

    the fairy leaves nine           slots 0 1 2 4
    the ferry leaves at nine        slots 0 1 2 3 4

The alignment itself is in `progressive`, and costs the square of the texts' length. This module gives it as
little to do as possible. It cuts the tasks into segments at the words that all their texts share, keeps one
copy of the texts that are equal within a segment, and cuts whatever is still long. It aligns what is left,
and then undoes those three steps.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from hrrasa_spark.core.arrays import HASH_MULTIPLIER, Array, offsets_of, owners, ranges, run_heads
from hrrasa_spark.fields.text.fusion.progressive import Alignment, WeightedTexts, align_progressively
from hrrasa_spark.fields.text.fusion.segments import Segments, cut_at_anchors, cut_long_tasks


def align(texts: WeightedTexts, spelling_vectors: Array) -> Alignment:
    """Align the texts of every task. `spelling_vectors` has a row for each word of the vocabulary."""
    anchored_segments = cut_at_anchors(texts.words, texts.texts_per_task)
    anchored = _segments_as_tasks(texts, anchored_segments)
    distinct, kept_copy = _merge_equal_texts(anchored)
    short_segments = cut_long_tasks(distinct.words, distinct.texts_per_task)
    short = _segments_as_tasks(distinct, short_segments)

    short_alignment = align_progressively(short, spelling_vectors)

    distinct_alignment = _join_segments(short_alignment, short_segments, distinct)
    anchored_alignment = _copy_to_equal_texts(distinct_alignment, distinct, kept_copy)
    return _join_segments(anchored_alignment, anchored_segments, texts)


def _cuts_nothing(segments: Segments, texts: WeightedTexts) -> bool:
    return len(segments.task) == len(texts.texts_per_task)


def _segments_as_tasks(texts: WeightedTexts, segments: Segments) -> WeightedTexts:
    """Make each segment a task of its own, whose texts are the segment's spans."""
    if _cuts_nothing(segments, texts):
        return texts
    word_ids = texts.words.ids.take(segments.word_positions)
    return WeightedTexts(
        words=replace(texts.words, ids=word_ids, offsets=offsets_of(segments.lengths)),
        texts_per_task=texts.texts_per_task[segments.task],
        weight=texts.weight[segments.text],
    )


def _join_segments(alignment: Alignment, segments: Segments, texts: WeightedTexts) -> Alignment:
    """Turn an alignment of the segments into an alignment of the texts that they were cut from."""
    if _cuts_nothing(segments, texts):
        return alignment
    # The segments are in reading order, so their slots already have the right numbers.
    word_slot = np.empty(len(texts.words.ids), np.int64)
    word_slot[segments.word_positions] = alignment.word_slot
    return Alignment(word_slot, np.bincount(segments.task, alignment.slots_per_task).astype(np.int64))


def _merge_equal_texts(texts: WeightedTexts) -> tuple[WeightedTexts, Array]:
    """Keep the first of each task's equal texts, and give it the weight of them all.

    The second result has the shape (texts,), and gives the position of each text's copy among those kept.
    """
    text_task = owners(texts.texts_per_task)
    task_and_text = texts.words.fingerprints() + text_task.astype(np.uint64) * HASH_MULTIPLIER
    kept_copy = pd.factorize(task_and_text)[0]
    # `factorize` numbers values as it first meets them, so a first copy raises the running maximum.
    first_copies = np.flatnonzero(run_heads(np.maximum.accumulate(kept_copy)))
    distinct = WeightedTexts(
        words=texts.words.take(first_copies),
        texts_per_task=np.bincount(text_task[first_copies]),
        weight=np.bincount(kept_copy, texts.weight),
    )
    return distinct, kept_copy


def _copy_to_equal_texts(alignment: Alignment, distinct: WeightedTexts, kept_copy: Array) -> Alignment:
    """Give the words of every text the slots that the words of its kept copy have."""
    kept_words = ranges(distinct.words.offsets[kept_copy], distinct.words.lengths[kept_copy])
    return Alignment(alignment.word_slot.take(kept_words), alignment.slots_per_task)
