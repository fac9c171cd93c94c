"""Revising voted texts by a knowledge of the language: judge each edit, and make the best."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from scipy.special import softmax

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.text.fitted import fitted
from hrrasa_spark.fields.text.fusion.edits import Draft, Edit, bared
from hrrasa_spark.fields.text.fusion.evidence import evidence_of

_DOUBTFUL = 0.05  # an edit with a greater chance of helping goes to the model
_CAUTION = 1.15  # the best of several rival edits looks better than it is
_SURE = 0.9  # a chance of helping that needs no model
_WINDOW, _BEFORE, _AFTER = 48, 12, 3  # words: whose edits share a tree, read before that, and after each edit

Reader = Callable[[Sequence[Sequence[str]]], list[Array]]  # `LanguageModel.log_chances`


def judged(evidence: Array, network: Sequence[Any]) -> Array:
    """Edits × 3: the chances that each harms, makes no difference and helps."""
    for weights, biases in network[:-1]:
        evidence = np.maximum(evidence @ np.array(weights) + biases, 0)
    return softmax(evidence @ np.array(network[-1][0]) + network[-1][1], axis=1)


def chances_of(draft: Draft, edits: Sequence[Edit], read: Reader | None) -> Array:
    evidence = evidence_of(draft, edits)
    chances = judged(evidence, fitted()["edits"])
    if read and len(at := doubtful(chances)):
        more = readings(draft, [edits[i] for i in at], read)
        chances[at] = judged(np.hstack([evidence[at], more]), fitted()["edits with a model"])
    return chances


def doubtful(chances: Array) -> Array:
    return np.flatnonzero((chances[:, 2] > _DOUBTFUL) & (chances[:, 2] < _SURE))


def readings(draft: Draft, edits: Sequence[Edit], read: Reader) -> Array:
    """Edits × features: the log chances of the old words and the new, and of those that follow each.

    The model reads words without case or punctuation, which rivals have from different workers.
    """
    words, groups = [_said(draft.typed[each]) for each in draft.words.tolist()], []
    bounds = draft.bounds.tolist()
    for (task, window), some in groupby(
        edits, lambda edit: (edit.task, (edit.start - bounds[edit.task]) // _WINDOW)
    ):
        opening, texts = bounds[task] + max(window * _WINDOW - _BEFORE, 0), []
        for edit in some:
            before, after = (
                words[opening : edit.start],
                words[edit.end : min(edit.end + _AFTER, bounds[task + 1])],
            )
            texts.append(_text(before))
            for own in (words[edit.start : edit.end], list(map(_said, edit.words))):
                texts += [_text(before + own), _text(before + own + after) + "." * (len(after) < _AFTER)]
        groups.append(texts)
    before, old, old_on, new, new_on = np.concatenate(read(groups)).reshape(-1, 5).T
    change = new_on - old_on
    parts = [change, new - old, old - before, new - before, old_on - old, new_on - new]
    return np.column_stack([np.tanh(change / 4), *(np.clip(each, -30, 30) for each in parts)])


def _said(typed: str) -> str:
    return bared(typed).lower().replace("’", "'") + " " * typed.endswith(" ")


def _text(words: Sequence[str]) -> str:
    return "".join(words).rstrip()


def best_edits(edits: Sequence[Edit], chances: Array) -> list[int]:
    """Those that are more likely to help than to harm, the best first.

    Each was judged alone, so of two that touch, which often mend one thing, only the better is made.
    """
    gain, made = (chances[:, 2] - _CAUTION * chances[:, 0]).round(6), []
    taken: set[tuple[int, int]] = set()
    for i in np.argsort(-gain, kind="stable")[: (gain > 0).sum()].tolist():
        if taken.isdisjoint(
            places := [(edits[i].task, each) for each in range(edits[i].start, edits[i].end + 1)]
        ):
            taken.update(places)
            made.append(i)
    return sorted(made)


def revised(draft: Draft, edits: Sequence[Edit]) -> dict[int, str]:
    """By task: its text with these edits, which are in order."""
    texts = {}
    for task, some in groupby(edits, lambda edit: edit.task):
        first = draft.bounds[task]
        words = [draft.typed[each] for each in draft.words[first : draft.bounds[task + 1]]]
        for edit in reversed(list(some)):
            words[edit.start - first : edit.end - first] = edit.words
        texts[task] = "".join(words).strip()
    return texts
