"""Explain a fused text to a person: how it differs from the chosen answer, and who is behind each change.

It needs only the texts that a result keeps, so it aligns them afresh and does not replay the vote.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.layout import WEIGHT
from hrrasa_spark.fields.text.words import split_with_spelling

_CHANGES_SHOWN = 10
_WORKERS_NAMED = 5


class _Text(NamedTuple):
    """A text's words, as ids that are equal for equal words, and as they were typed."""

    ids: list[int]
    typed: list[str]

    def quoted(self, words: range) -> str:
        return repr("".join(self.typed[words.start : words.stop]).strip())


class _Edit(NamedTuple):
    """Some words of one text, and those that another text has in their place. Either may be none."""

    old: range
    new: range


def why_fused(chosen: str, fused: str, texts: Sequence[str], answers: pd.DataFrame, clean: bool) -> list[str]:
    """Return a sentence about the fused text, and one for each way in which it differs from the chosen one.

    `answers` has the `worker` and the `weight` of each of the `texts`.
    """
    if fused == chosen:
        return ["The fused text is the same as that answer."]
    before, after, *given = _split([chosen, fused, *texts], clean)
    changes = list(_edits(before, after))
    if not changes:
        return [f"The fused text is {fused!r}, which has the same words, written in another style."]

    from_before = [list(_edits(before, text)) for text in given]
    from_after = [list(_edits(after, text)) for text in given]
    sentences = [f"The fused text is {fused!r}, which differs from that answer:"]
    for change in changes[:_CHANGES_SHOWN]:
        has_new = np.array([_keeps(change.new, edits) for edits in from_after])
        has_old = np.array([_keeps(change.old, edits) for edits in from_before])
        # An answer that is far from both texts may align so as to seem on both sides, and is on neither.
        in_favour, against = _workers(answers, has_new & ~has_old), _workers(answers, has_old & ~has_new)
        sentences.append(f"- {_in_words(change, before, after)} For: {in_favour}. Against: {against}.")
    if len(changes) > _CHANGES_SHOWN:
        sentences.append(f"- It has {len(changes) - _CHANGES_SHOWN:,} more.")
    return sentences


def _split(texts: Sequence[str], clean: bool) -> list[_Text]:
    words, spelling = split_with_spelling(pa.array(texts, pa.string()), clean)
    ids, typed = words.ids.tolist(), spelling.each()
    return [_Text(ids[start:end], typed[start:end]) for start, end in pairwise(words.offsets.tolist())]


def _edits(first: _Text, second: _Text) -> Iterator[_Edit]:
    """Find what turns one text into another. Words that are replaced one for one get an edit each."""
    alignment = SequenceMatcher(None, first.ids, second.ids, autojunk=False)
    for operation, old_start, old_end, new_start, new_end in alignment.get_opcodes():
        old, new = range(old_start, old_end), range(new_start, new_end)
        if operation == "equal":
            continue
        if len(old) == len(new):
            yield from (_Edit(old[i : i + 1], new[i : i + 1]) for i in range(len(old)))
        else:
            yield _Edit(old, new)


def _keeps(words: range, edits: Sequence[_Edit]) -> bool:
    """Tell whether edits leave some words of a text alone, or add nothing where there are no words."""
    if not words:
        return not any(old.start <= words.start <= old.stop and len(new) > len(old) for old, new in edits)
    return not any(old.start < words.stop and words.start < old.stop for old, _ in edits)


def _in_words(change: _Edit, before: _Text, after: _Text) -> str:
    if not change.new:
        return f"It drops {before.quoted(change.old)}."
    if not change.old:
        return f"It adds {after.quoted(change.new)}."
    return f"It has {after.quoted(change.new)} in place of {before.quoted(change.old)}."


def _workers(answers: pd.DataFrame, is_named: Array) -> str:
    """Name some workers, with their share of the task's weight."""
    named = answers[is_named].sort_values([WEIGHT, "worker"], ascending=[False, True])
    if named.empty:
        return "no one answer as it stands"
    listed = ", ".join(map(str, named["worker"].head(_WORKERS_NAMED)))
    if len(named) > _WORKERS_NAMED:
        listed += f" and {len(named) - _WORKERS_NAMED:,} more"
    return f"{listed} ({named[WEIGHT].sum() / (answers[WEIGHT].sum() or 1):.0%} of the weight)"
