"""What is known of each edit, as the numbers from which a small network judges it. None names a word."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import Indel, Levenshtein, Postfix, Prefix

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges, ratio
from hrrasa_spark.fields.text.fusion.edits import KINDS, Draft, Edit, bared
from hrrasa_spark.fields.text.words import join_runs

_AROUND = 4  # slots on each side of an edit


class _Runs:
    """Some items for each edit, which may have none."""

    def __init__(self, items: Array, sizes: Array) -> None:
        self.items, self.sizes = items, sizes

    @classmethod
    def of(cls, runs: Sequence[Sequence[int]]) -> "_Runs":
        return cls(np.fromiter(chain.from_iterable(runs), np.int64), np.fromiter(map(len, runs), np.int64))

    def sum(self, values: Array) -> Array:
        return np.bincount(owners(self.sizes), values[self.items], len(self.sizes))

    def mean(self, values: Array) -> Array:
        return ratio(self.sum(values), self.sizes)

    def least(self, values: Array) -> Array:
        """0 where there are none."""
        least = np.minimum.reduceat(np.append(values[self.items], np.inf), offsets_of(self.sizes)[:-1])
        return np.where(self.sizes > 0, least, 0)


def evidence_of(draft: Draft, edits: Sequence[Edit]) -> Array:
    """Edits × features."""
    task, start, end, kind, nearness = (
        np.array([getattr(each, name) for each in edits])
        for name in ("task", "start", "end", "kind", "nearness")
    )
    old = _Runs(ranges(start, end - start), end - start)
    new = _Runs(np.arange((sizes := np.array([len(each.words) for each in edits])).sum()), sizes)
    old_words = _Words(draft, [draft.typed[each] for each in draft.words.tolist()])
    new_words = _Words(draft, [word for each in edits for word in each.words])
    is_first, is_last = start == draft.bounds[task], end == draft.bounds[task + 1]
    columns = [
        *(kind == each for each in KINDS[1:]),
        nearness,
        is_first,
        is_last,
        *_votes(draft, edits, task),
        *_consensus(draft, edits, task, old_words.bare, new_words.bare),
        *old_words.described(old, is_first),
        *new_words.described(new, is_first),
        *_likeness(old_words.joined(old), new_words.joined(new)),
    ]
    for words, runs in ((old_words, old), (new_words, new)):  # a stutter, or its cure
        said, around = words.joined(runs), np.append(old_words.bare.to_numpy(zero_copy_only=False), "")
        columns.append(((said == around[start - 1]) & ~is_first) | ((said == around[end]) & ~is_last))
    return np.column_stack(columns).astype(np.float32)


def _votes(draft: Draft, edits: Sequence[Edit], task: Array) -> list[Array]:
    ballot, count = draft.ballot, draft.count
    theirs = _Runs.of([each.candidates for each in edits])
    slots = _Runs.of([[ballot.slot[c] for c in each.candidates] or each.slots for each in edits])
    ours, texts = _Runs(count.winners[slots.items], slots.sizes), _Runs.of([each.texts for each in edits])

    # By text and then by candidate: how good its best voter is, here and in the whole log.
    voters = np.bincount(ballot.text, ballot.voice)
    skill, fit = np.full((2, len(voters)), -10.0)
    np.maximum.at(skill, ballot.text, np.log(0.1 / count.miss_rate))
    np.maximum.at(fit, ballot.text, ballot.gamma)
    fit = fit - np.maximum.reduceat(fit, offsets_of(np.bincount(ballot.text_task))[:-1])[ballot.text_task]
    backers = _Runs(ballot.support.indices, np.diff(ballot.support.indptr))
    near, is_word = ballot.likeness @ count.share, ballot.place >= 0

    found = []
    for side in (ours, theirs):
        found += [
            np.sqrt(side.least(count.share)),
            side.least(count.chance),
            np.sqrt(side.least(draft.voters)),
            side.mean(near),
            side.mean(count.record * is_word),
            side.least(np.minimum(np.log(count.offered), 3) * is_word),
            side.least(-backers.least(-skill)),
            side.least(-backers.least(-fit)),
            side.least(backers.mean(skill)),
        ]
    sure = np.pad(count.share[count.winners], 1, constant_values=1)
    first, last = (np.array([each.slots[i] for each in edits]) for i in (0, -1))
    slot_task, all_voters = owners(ballot.slots), np.bincount(ballot.text_task, voters)[task]
    task_sureness = np.bincount(slot_task, sure[1:-1]) / ballot.slots
    is_inner = (np.diff(slot_task, prepend=-1, append=-1) == 0) * 1.0
    return [
        *found,
        np.clip(theirs.sum(count.score) - ours.sum(count.score), -20, 0) * (theirs.sizes > 0),
        np.sqrt(texts.sum(count.votes)),
        np.sqrt(texts.sum(voters)),
        -texts.least(-skill),
        -texts.least(-fit),
        1 / np.sqrt(all_voters),
        slots.sizes,
        slots.mean(np.bincount(ballot.slot)) / np.maximum(all_voters, 1),
        (1 - sure[first]) * is_inner[first],
        (1 - sure[last + 2]) * is_inner[last + 1],
        task_sureness[task],
    ]


def _consensus(draft: Draft, edits: Sequence[Edit], task: Array, old: pa.Array, new: pa.Array) -> list[Array]:
    """How much nearer each edit brings the draft to what each text has around it, in words and in letters.

    Unlike a vote by slot, this sees that `Anne Shirley` and `and surely` were nearly the same sounds.
    """
    ballot, first_slot = draft.ballot, offsets_of(draft.ballot.slots)
    low = np.maximum(np.array([each.slots[0] for each in edits]) - _AROUND, first_slot[task])
    high = np.minimum(np.array([each.slots[-1] for each in edits]) + _AROUND + 1, first_slot[task + 1])
    first_text = offsets_of(np.bincount(ballot.text_task))
    edit, text = owners(np.diff(first_text)[task]), ranges(first_text[task], np.diff(first_text)[task])
    row = draft.grid.indptr[text] - first_slot[task[edit]]
    spans, span = np.unique((row + low[edit]) << 32 | (row + high[edit]), return_inverse=True)
    cuts = (draft.before[low], *np.array([(each.start, each.end) for each in edits]).T, draft.before[high])
    own = offsets_of(np.array([len(each.words) for each in edits]))

    words = pa.concat_arrays([pa.array(draft.bare, pa.string()), old, new]).dictionary_encode()
    letters = words.dictionary.to_pylist()
    symbols = [chr(0x10000 + i % 0xF0000) if word else "" for i, word in enumerate(letters)]
    found, votes = [], draft.count.votes[text]
    for units in (symbols, letters):
        written = pa.array(units, pa.string()).take(words.indices)
        ours, theirs = written[len(draft.bare) :], written[: len(draft.bare)].take(draft.grid.indices)
        before, was, after = (_stretches(ours, a, b) for a, b in pairwise(cuts))
        now = _stretches(ours[len(old) :], own[:-1], own[1:])
        typed = _stretches(theirs, spans >> 32, spans & (2**32 - 1))[span]
        far, near = (
            process.cpdist((before + each + after)[edit], typed, scorer=Levenshtein.distance, dtype=np.int32)
            for each in (was, now)
        )
        gain, moved = (np.bincount(edit, votes * each) for each in (far - near, np.abs(far - near)))
        found += [
            np.clip(gain, -6, 6),
            gain / (moved + 0.2),
            *(np.bincount(edit, votes * each) for each in (near < far, near > far)),
        ]
    return found


def _stretches(words: pa.Array, starts: Array, ends: Array) -> Array:
    runs = join_runs(words.take(ranges(starts, ends - starts)), offsets_of(ends - starts), "")
    return runs.to_numpy(zero_copy_only=False)


class _Words:
    def __init__(self, draft: Draft, typed: list[str]) -> None:
        coded = pa.array(typed, pa.string()).dictionary_encode()
        distinct, at = [bared(each) for each in coded.dictionary.to_pylist()], np.asarray(coded.indices)
        self.cased = pa.array(distinct, pa.string()).take(at)
        self.bare = pc.utf8_lower(self.cased)
        self.frequency = np.array([draft.lexicon.frequency(each.lower()) for each in distinct])[at]

    def described(self, runs: _Runs, is_first: Array) -> list[Array]:
        def has(pattern: str) -> Array:
            return runs.sum(np.asarray(pc.match_substring_regex(self.cased, pattern))) > 0

        rarest = runs.least(self.frequency)
        return [
            runs.sizes,
            runs.sizes == 0,
            rarest,
            runs.sum(8 - self.frequency),
            (rarest < 1) & (runs.sizes > 0),
            np.maximum(3 - rarest, 0) * (runs.sizes > 0),
            np.sqrt(runs.sum(np.asarray(pc.utf8_length(self.bare)))),
            has(r"^\p{Lu}.") & ~is_first,
            has("-"),
            has("['’]"),
            has(r"\d"),
            has(r"^.$"),
        ]

    def joined(self, runs: _Runs) -> Array:
        letters = join_runs(self.bare.take(runs.items), offsets_of(runs.sizes), "")
        return letters.to_numpy(zero_copy_only=False)


def _likeness(old: Array, new: Array) -> list[Array]:
    def compared(scorer: Any) -> Array:
        return process.cpdist(old, new, scorer=scorer)

    shorter = np.minimum(*(np.fromiter(map(len, each), np.int64) for each in (old, new)))
    plain = (pc.replace_substring_regex(pa.array(each, pa.string()), "[-'’]", "") for each in (old, new))
    return [
        compared(Indel.normalized_similarity),
        np.minimum(compared(Indel.distance), 6),
        ratio(compared(Prefix.similarity), shorter),
        ratio(compared(Postfix.similarity), shorter),
        np.asarray(pc.equal(*plain)),
    ]
