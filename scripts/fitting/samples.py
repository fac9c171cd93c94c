"""CrowdSpeech's dev sets at several overlaps, stopped just before fusion, with what is right in each."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
from rapidfuzz.distance import Levenshtein

from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.engines.local import LocalEngine, LocalParts
from hrrasa_spark.fields.text import expected_error
from hrrasa_spark.fields.text.fusion.edits import Draft, Edit
from hrrasa_spark.fields.text.fusion.vote import Ballot
from hrrasa_spark.fields.text.metrics import scored_words, word_errors
from hrrasa_spark.pipeline.rules import fields_for
from hrrasa_spark.pipeline.run import run
from hrrasa_spark.readers.columns.request import ColumnRequest
from hrrasa_spark.readers.opening import open_log


def with_slips(log: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """These workers seldom misspell. To stand for those who do, most slip on one word of some tasks."""
    random = np.random.default_rng(0)
    long = {task: [word for word in text.split() if len(word) > 5] for task, text in truth.to_numpy()}
    hard = {
        task: (random.choice(words), random.random())
        for task, words in long.items()
        if words and random.random() < 0.3
    }

    def slipped(task: str, text: str) -> str:
        if task not in hard or random.random() < 0.1:
            return text
        (word, how), at = hard[task], random.integers(1, len(hard[task][0]) - 1)
        if how < 0.2:
            return (
                text.replace(f" {word}", word) if how < 0.1 else text.replace(word, f"{word[:3]} {word[3:]}")
            )
        slips = ("", word[at] * 2, random.choice(list("aeiou")))
        return text.replace(word, word[:at] + random.choice(slips) + word[at + 1 :])

    return log.assign(output=list(map(slipped, log["task"], log["output"])))


class Sample:
    def __init__(self, log: pd.DataFrame, truth: pd.DataFrame, least: int, most: int) -> None:
        """Each task keeps from `least` to `most` of its answers."""
        log = log.sample(frac=1, random_state=least)
        kept = np.random.default_rng(most).integers(least, most + 1, len(truth))[pd.factorize(log["task"])[0]]
        settings, engine = Settings(fuse=True), LocalEngine()
        fields = fields_for(settings)
        opened = open_log(
            log[log.groupby("task").cumcount() < kept], ColumnRequest.for_log(settings, fields), engine
        )
        done = run(opened, fields, settings, engine, strict=True)
        (part,) = cast(LocalParts, done.packed).parts
        block, details = part["blocks"][0], part["rows"].fields[0].details
        parameters = done.decider.parameters[0].of(block.keys)
        decision = done.decider.schemas.fields[0].decide(block, details, parameters)
        block, winners = decision.working[0], cast(Array, decision.chosen)
        distances = expected_error.distances_from_result(block, details.coded, winners)

        self.features = expected_error.features(block, details.coded, winners, distances, parameters)
        self.ballot: Ballot = decision.pending[0]
        self.votes, self.chosen = decision.sums, decision.columns["output"]
        self.truths = pa.array(truth.set_index("task")["output"][part["rows"].tasks.to_pylist()], pa.string())
        self.errors = word_errors(self.chosen, self.truths)

    @cached_property
    def right(self) -> tuple[Array, Array]:
        return _right_candidates(self.ballot, self.truths.take(self.ballot.tasks))

    def gains(self, draft: Draft, edits: Sequence[Edit]) -> Array:
        """By edit: by how much it alone would lower its task's WER."""

        def split(texts: Sequence[str] | pa.Array) -> list[list[str]]:
            return [each.split() for each in scored_words(pa.array(texts, pa.string())).joined()]

        true, new = split(self.truths.take(self.ballot.tasks)), split(["".join(each.words) for each in edits])
        old, gains = split([draft.typed[each] for each in draft.words]), []
        for edit, words in zip(edits, new, strict=True):
            cuts = (draft.bounds[edit.task], edit.start, edit.end, draft.bounds[edit.task + 1])
            before, own, after = ([word for each in old[a:b] for word in each] for a, b in pairwise(cuts))
            now, then = (
                Levenshtein.distance(before + each + after, true[edit.task]) for each in (own, words)
            )
            gains.append((now - then) / len(true[edit.task]))
        return np.array(gains)


def _right_candidates(ballot: Ballot, truths: pa.Array) -> tuple[Array, Array]:
    """The candidates on the path through the slots that is nearest the truth, and the truths' lengths."""
    typed = [*ballot.spelling.each(), ""]
    offered = scored_words(pa.array([typed[place] for place in ballot.place])).joined()
    true = scored_words(truths)
    bounds, first_slot = offsets_of(np.bincount(ballot.slot)), offsets_of(ballot.slots)
    right = np.zeros(len(offered), bool)
    for task, text in enumerate(true.joined()):
        slots = range(first_slot[task], first_slot[task + 1])
        options = [offered[bounds[slot] : bounds[slot + 1]] for slot in slots]
        for slot, words, wanted in zip(slots, options, _nearest_path(options, text.split()), strict=True):
            right[bounds[slot] : bounds[slot + 1]] = [word == wanted for word in words]
    return right, true.lengths


def _nearest_path(slots: Sequence[Sequence[str]], truth: Sequence[str]) -> list[str]:
    """The true word, or "", that each slot stands for when the edits are fewest.

    A substitution is a little cheaper than a gap, so that a slot of misspellings still stands for its word.
    """
    best: list[tuple[float, list[str]]] = [(float(j), []) for j in range(len(truth) + 1)]
    for words in slots:
        row = [(cost + ("" not in words), [*path, ""]) for cost, path in best]
        for j, word in enumerate(truth, 1):
            cost, path = best[j - 1]
            row[j] = min(
                row[j], (cost + 0.9 * (word not in words), [*path, word]), (row[j - 1][0] + 1, row[j - 1][1])
            )
        best = row
    return best[-1][1]
