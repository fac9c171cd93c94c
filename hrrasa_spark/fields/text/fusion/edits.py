"""The changes that might mend a voted text. Each replaces a stretch of its words, which may be empty.

Every one is what some worker typed there, a word that their spellings point to, or the same letters spaced
another way. So no edit can add content, and a name or a number that the workers agree on gets none.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import OSA
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, owners
from hrrasa_spark.fields.text.cleanup import STOPS
from hrrasa_spark.fields.text.fusion.lexicon import Lexicon
from hrrasa_spark.fields.text.fusion.vote import Ballot, Count

KINDS = TYPED, RESPELT, JOINED, SPLIT = range(4)
_LONGEST_RUN = 4  # slots
_AGREED = 0.6  # of the votes
_COMMON = 3.0  # on the Zipf scale
_RESPELLINGS = 2
_AROUND = re.compile(rf"(?s)([{STOPS}'\s]*)(.*?)([{STOPS}'\s]*)")


class Edit(NamedTuple):
    task: int
    start: int  # among all the draft's words
    end: int
    words: tuple[str, ...]  # as they are to be written, each with what follows it
    kind: int
    slots: range
    candidates: tuple[int, ...]  # of a typed edit: one for each slot, gaps too
    texts: tuple[int, ...] = ()  # those that have it
    nearness: float = 0.0  # of a word that nobody typed: to the slot's spellings


@dataclass(frozen=True)
class Draft:
    """The ballot's tasks as the second vote has them."""

    ballot: Ballot
    count: Count
    lexicon: Lexicon

    @cached_property
    def typed(self) -> list[str]:
        """By candidate."""
        place = self.ballot.place
        return list(pc.if_else(place >= 0, self.ballot.spelling.typed(np.maximum(place, 0)), "").to_pylist())

    @cached_property
    def bare(self) -> list[str]:
        """By candidate: in lower case, without the marks around it."""
        known = {each: bared(each).lower() for each in set(self.typed)}
        return [known[each] for each in self.typed]

    @cached_property
    def frequency(self) -> Array:
        """By candidate."""
        known = {each: self.lexicon.frequency(each) for each in set(self.bare)}
        return np.array([known[each] for each in self.bare])

    @cached_property
    def is_written(self) -> Array:
        """By slot."""
        return self.ballot.place[self.count.winners] >= 0

    @cached_property
    def words(self) -> Array:
        """The winning candidates that are words, task after task."""
        return self.count.winners[self.is_written]

    @cached_property
    def before(self) -> Array:
        """By slot, and one more: how many of the words come before it."""
        return offsets_of(self.is_written)

    @cached_property
    def bounds(self) -> Array:
        """Where each task's words start, and where the last one's end."""
        return self.before[offsets_of(self.ballot.slots)]

    @cached_property
    def grid(self) -> sparse.csr_matrix:
        """Texts × candidates. A text has one in each slot of its task, in order."""
        return self.ballot.support.T.tocsr().sorted_indices()

    @cached_property
    def voters(self) -> Array:
        """By candidate."""
        return self.ballot.support @ np.bincount(self.ballot.text, self.ballot.voice)

    @cached_property
    def is_in_language(self) -> Array:
        """By task: whether most of its words are common ones of the list."""
        task, count = owners(np.diff(self.bounds)), len(self.ballot.tasks)
        return 2 * np.bincount(task, self.frequency[self.words] >= _COMMON, count) > np.diff(self.bounds)

    @cached_property
    def is_settled(self) -> Array:
        """By slot: whether it has a name or a number that its workers agree on."""
        winners = self.count.winners
        typed = pa.array(self.typed).take(winners)
        is_number = np.asarray(pc.match_substring_regex(typed, r"\d"))
        is_name = np.asarray(pc.match_substring_regex(typed, r"^\PL*\p{Lu}")) & (
            self.frequency[winners] < 5.5
        )
        is_first = self.before[:-1] == self.bounds[owners(self.ballot.slots)]
        is_name &= ~is_first | (self.frequency[winners] < _COMMON + 1)
        return (is_number | is_name) & (self.count.share[winners] >= _AGREED) & (self.voters[winners] > 1.5)


def bared(typed: str) -> str:
    return _around(typed)[1]


def _around(typed: str) -> tuple[str, ...]:
    found = _AROUND.fullmatch(typed)
    assert found
    return found.groups()


def edits_of(draft: Draft, is_open: Array) -> list[Edit]:
    """For the tasks that are open to them, in order of place."""
    settled = offsets_of(draft.is_settled)
    found: dict[tuple[int, int, int, tuple[str, ...]], Edit] = {}
    for edit in (*_typed(draft, is_open), *_respelt(draft, is_open), *_respaced(draft, is_open)):
        is_emptying = (
            not edit.words and edit.end - edit.start == draft.bounds[edit.task + 1] - draft.bounds[edit.task]
        )
        if settled[edit.slots.stop] == settled[edit.slots.start] and not is_emptying:
            words = [draft.bare[each] for each in edit.candidates] or [
                bared(each).lower() for each in edit.words
            ]
            key = (edit.task, edit.start, edit.end, tuple(filter(None, words)))
            first = found.setdefault(key, edit)
            if first is not edit and edit.texts:
                found[key] = first._replace(texts=tuple(sorted({*first.texts, *edit.texts})))
    return [found[key] for key in sorted(found)]


def _typed(draft: Draft, is_open: Array) -> Iterator[Edit]:
    """Every short run of slots in which a text differs from the draft."""
    ballot, winners, grid = draft.ballot, draft.count.winners, draft.grid
    text, candidate = owners(np.diff(grid.indptr)), grid.indices
    slot = ballot.slot[candidate]
    is_cell = ((ballot.place[candidate] >= 0) | draft.is_written[slot]) & is_open[ballot.text_task[text]]
    text, candidate, slot = text[is_cell], candidate[is_cell], slot[is_cell]
    differs = np.append(candidate != winners[slot], np.zeros(_LONGEST_RUN, bool))
    starts, runs = np.flatnonzero(differs), dict[tuple[int, ...], list[int]]()
    for length in range(1, _LONGEST_RUN + 1):
        starts = starts[differs[starts + length - 1]]
        starts = starts[text[starts + length - 1] == text[starts]]
        for run, owner in zip(
            candidate[starts[:, None] + np.arange(length)].tolist(), text[starts].tolist(), strict=True
        ):
            runs.setdefault(tuple(run), []).append(owner)
    typed, before, slot_of, task_of = (
        draft.typed,
        draft.before.tolist(),
        ballot.slot.tolist(),
        ballot.text_task.tolist(),
    )
    for candidates, texts in runs.items():
        slots = range(slot_of[candidates[0]], slot_of[candidates[-1]] + 1)
        words = tuple(filter(None, (typed[each] for each in candidates)))
        yield Edit(
            task_of[texts[0]],
            before[slots.start],
            before[slots.stop],
            words,
            TYPED,
            slots,
            candidates,
            tuple(texts),
        )


def _respelt(draft: Draft, is_open: Array) -> Iterator[Edit]:
    """Where the winner is rare, and nobody typed a common word like it, the nearest commoner ones."""
    winners, share, task = draft.count.winners, draft.count.share, owners(draft.ballot.slots)
    is_unsure = draft.frequency[winners] < _COMMON - 0.5
    slots = np.flatnonzero(is_unsure & draft.is_written & ~draft.is_settled & is_open[task])
    first = offsets_of(np.bincount(draft.ballot.slot))
    offers = [
        {
            draft.bare[each]: share[each]
            for each in range(first[slot], first[slot + 1])
            if len(draft.bare[each]) > 3 and draft.bare[each].isalpha()
        }
        for slot in slots
    ]
    near = iter(draft.lexicon.near([spelling for each in offers for spelling in each]))
    for slot, spellings in zip(slots.tolist(), offers, strict=True):
        words = {word for _ in spellings for word in next(near)}
        words = {word for word in words if draft.lexicon.frequency(word) > draft.frequency[winners[slot]] + 1}
        if words & spellings.keys():
            continue
        nearness = {
            word: sum(votes * OSA.normalized_similarity(word, each) ** 2 for each, votes in spellings.items())
            for word in words
        }
        ranked = sorted(
            words, key=lambda word: (-round(nearness[word] * (8 + draft.lexicon.frequency(word)), 9), word)
        )
        opening, old, closing = _around(draft.typed[winners[slot]])
        for word in ranked[:_RESPELLINGS]:
            written = opening + (word.capitalize() if old[:1].isupper() else word) + closing
            at = int(draft.before[slot])
            yield Edit(
                int(task[slot]),
                at,
                at + 1,
                (written,),
                RESPELT,
                range(slot, slot + 1),
                (),
                nearness=nearness[word],
            )


def _respaced(draft: Draft, is_open: Array) -> Iterator[Edit]:
    """Two words that the list has as one, and one that it has only as two."""
    frequency, slots = draft.lexicon.frequency, draft.ballot.slot[draft.words].tolist()
    typed, bare = ([each[word] for word in draft.words.tolist()] for each in (draft.typed, draft.bare))
    own, tasks = draft.frequency[draft.words].tolist(), owners(np.diff(draft.bounds))
    for at, task in zip(np.flatnonzero(is_open[tasks]).tolist(), tasks[is_open[tasks]].tolist(), strict=True):
        word = bare[at]
        if at + 1 < draft.bounds[task + 1] and typed[at].endswith(" ") and typed[at][:-1].isalpha():
            joined = frequency(word + bare[at + 1]) if bare[at + 1].isalpha() else 0
            if joined > max(2.0, own[at] + own[at + 1] - 9.5):  # commoner than the two are by chance
                written = typed[at][:-1] + typed[at + 1][0].lower() + typed[at + 1][1:]
                yield Edit(task, at, at + 2, (written,), JOINED, range(slots[at], slots[at + 1] + 1), ())
        opening, old, closing = _around(typed[at]) if own[at] < _COMMON or "-" in word else ("", "", "")
        parts = old.split("-")
        if old.isalpha() and own[at] < _COMMON - 1:
            cuts = [[old[:cut], old[cut:]] for cut in range(2, len(old) - 1)]
            parts = max(cuts, key=lambda two: min(frequency(each.lower()) for each in two), default=parts)
        if len(parts) > 1 and all(part.isalpha() and frequency(part.lower()) >= _COMMON for part in parts):
            words = (opening + parts[0] + " ", *(part + " " for part in parts[1:-1]), parts[-1] + closing)
            yield Edit(task, at, at + 1, words, SPLIT, range(slots[at], slots[at] + 1), ())
