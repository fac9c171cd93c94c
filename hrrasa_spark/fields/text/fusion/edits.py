"""Propose the edits that might correct a draft. `revision` decides which of them to make.

An edit replaces a span of the draft's words, and either the span or its replacement may be empty:

    TYPED      the fairy leaves  →  the ferry leaves    Some worker typed this in those slots.
    RESPELT    a beutiful day    →  a beautiful day     The word list has it, close to what workers typed.
    JOINED     the news paper    →  the newspaper
    SPLIT      the redkettle     →  the red kettle

So no edit can add content that no answer supports. The thresholds in this module only decide what is worth
judging. The classifier was fitted on the edits that they let through, so fit it again if one changes.
Frequencies are on the Zipf scale, where 3 is once in a million words and each step is a factor of ten.
"""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA

from hrrasa_spark.core.arrays import Array, offsets_of, owners
from hrrasa_spark.fields.text.fusion.draft import Draft, split_punctuation, strip_punctuation
from hrrasa_spark.fields.text.fusion.lexicon import COMMON_ZIPF, Lexicon

# A typed edit covers at most this many of a text's cells.
_MAX_TYPED_SLOTS = 4

# A winner that is rarer than this may be a misspelling.
_MISSPELLING_ZIPF = 2.5
# A shorter spelling than this is close to too many words to point to one.
_MIN_RESPELT_LETTERS = 4
_RESPELLINGS_PER_SLOT = 2

# A word that is rarer than this may be two words run together, and is not worth making by joining two.
_RARE_ZIPF = 2.0
# Two independent words with the frequencies a and b are neighbours with the frequency a + b − 9. The joined
# word must be more frequent than that, less a margin of 0.5.
_INDEPENDENT_PAIR_OFFSET = 9.5
# Each half of a split word has at least this many letters.
_MIN_HALF_LETTERS = 2


class EditKind(IntEnum):
    """Where an edit comes from. The module's docstring has an example of each."""

    TYPED = 0
    RESPELT = 1
    JOINED = 2
    SPLIT = 3


class Edit(NamedTuple):
    """The replacement of the draft's words from `start` up to `end`. A tuple is used because it is cheap.

    Attributes:
        task: The task whose text is edited.
        start: The position of the first replaced word among all the draft's words.
        end: The position after the last replaced word.
        words: The new words as they are to be written, each with the punctuation and space that follow it.
        kind: Where the edit comes from.
        slots: The slots that the edit covers.
        candidates: For a typed edit, the candidates that it puts in place of the winners, gaps included.
        texts: For a typed edit, the texts that have those candidates.
        closeness: For a respelling, how close the new word is to the slot's spellings, from 0 to 1.
    """

    task: int
    start: int
    end: int
    words: tuple[str, ...]
    kind: EditKind
    slots: range
    candidates: tuple[int, ...] = ()
    texts: tuple[int, ...] = ()
    closeness: float = 0.0


def propose_edits(draft: Draft, is_revised: Array) -> list[Edit]:
    """List the edits for the tasks that `is_revised` (tasks,) marks, in order of task and position.

    No edit touches a protected slot or deletes a whole text. Edits that give the same words in the same
    place are merged into the first of them.
    """
    protected_before = offsets_of(draft.is_protected).tolist()
    task_lengths = np.diff(draft.task_starts).tolist()
    proposed = chain(
        _typed_edits(draft, is_revised), _respellings(draft, is_revised), _spacing_edits(draft, is_revised)
    )
    distinct: dict[tuple[int, int, int, tuple[str, ...]], Edit] = {}
    for edit in proposed:
        touches_protected = protected_before[edit.slots.stop] > protected_before[edit.slots.start]
        deletes_text = not edit.words and edit.end - edit.start == task_lengths[edit.task]
        if touches_protected or deletes_text:
            continue
        key = (edit.task, edit.start, edit.end, _plain_words(draft, edit))
        first = distinct.setdefault(key, edit)
        if first is not edit and edit.texts:
            distinct[key] = first._replace(texts=tuple(sorted({*first.texts, *edit.texts})))
    return [distinct[key] for key in sorted(distinct)]


def _plain_words(draft: Draft, edit: Edit) -> tuple[str, ...]:
    """Return an edit's new words in lower case and without punctuation."""
    if edit.kind is EditKind.TYPED:
        words = [draft.plain[candidate] for candidate in edit.candidates]
    else:
        words = [strip_punctuation(word).lower() for word in edit.words]
    return tuple(filter(None, words))


def _typed_edits(draft: Draft, is_revised: Array) -> Iterator[Edit]:
    """Propose every short run of slots in which some text differs from the draft."""
    # Python indexes lists much faster than arrays.
    typed = draft.typed
    words_before = draft.words_before.tolist()
    candidate_slot = draft.networks.candidate_slot.tolist()
    text_task = draft.networks.text_task.tolist()
    for candidates, texts in _differing_runs(draft, is_revised).items():
        slots = range(candidate_slot[candidates[0]], candidate_slot[candidates[-1]] + 1)
        yield Edit(
            task=text_task[texts[0]],
            start=words_before[slots.start],
            end=words_before[slots.stop],
            words=tuple([typed[candidate] for candidate in candidates if typed[candidate]]),
            kind=EditKind.TYPED,
            slots=slots,
            candidates=candidates,
            texts=tuple(texts),
        )


def _differing_runs(draft: Draft, is_revised: Array) -> dict[tuple[int, ...], list[int]]:
    """Map each short run of losing candidates to the texts that have it.

    A cell is what one text has in one slot. Cells where both the text and the draft have a gap are skipped,
    so they neither break a run nor count towards its length.
    """
    networks = draft.networks
    text = owners(np.diff(draft.paths.indptr))  # (cells,)
    candidate = draft.paths.indices
    slot = networks.candidate_slot[candidate]
    is_kept = (networks.is_word[candidate] | draft.has_word[slot]) & is_revised[networks.text_task[text]]
    text, candidate, slot = text[is_kept], candidate[is_kept], slot[is_kept]

    # The padding ends any run that would go past the last cell.
    differs = np.append(candidate != draft.vote.winners[slot], np.zeros(_MAX_TYPED_SLOTS, bool))
    starts = np.flatnonzero(differs)
    texts_of_run: dict[tuple[int, ...], list[int]] = {}
    for length in range(1, _MAX_TYPED_SLOTS + 1):
        # A run grows by one cell if that cell differs too, and is in the same text.
        starts = starts[differs[starts + length - 1]]
        starts = starts[text[starts + length - 1] == text[starts]]
        runs = candidate[starts[:, None] + np.arange(length)]
        for run, run_text in zip(runs.tolist(), text[starts].tolist(), strict=True):
            texts_of_run.setdefault(tuple(run), []).append(run_text)
    return texts_of_run


def _respellings(draft: Draft, is_revised: Array) -> Iterator[Edit]:
    """Where a rare word has won, propose more frequent words that are spelt nearly as the workers typed."""
    winners = draft.vote.winners
    slot_task = draft.networks.slot_task
    is_suspect = (draft.zipf[winners] < _MISSPELLING_ZIPF) & draft.has_word & ~draft.is_protected
    slots = np.flatnonzero(is_suspect & is_revised[slot_task]).tolist()

    first_candidate = offsets_of(np.bincount(draft.networks.candidate_slot))
    slot_spellings = [
        _spelling_shares(draft, range(first_candidate[slot], first_candidate[slot + 1])) for slot in slots
    ]
    neighbours = draft.lexicon.neighbours(set(chain.from_iterable(slot_spellings)))

    for slot, spellings in zip(slots, slot_spellings, strict=True):
        winner = winners[slot]
        nearby = {word for spelling in spellings for word in neighbours[spelling]}
        words = {word for word in nearby if draft.lexicon.zipf(word) > draft.zipf[winner]}
        if not words.isdisjoint(spellings):
            continue  # A worker typed one of those words, so a typed edit already proposes it.
        opening, old_word, closing = split_punctuation(draft.typed[winner])
        position = int(draft.words_before[slot])
        for word, closeness in _best_respellings(words, spellings, draft.lexicon):
            cased = word.capitalize() if old_word[:1].isupper() else word
            yield Edit(
                task=int(slot_task[slot]),
                start=position,
                end=position + 1,
                words=(opening + cased + closing,),
                kind=EditKind.RESPELT,
                slots=range(slot, slot + 1),
                closeness=closeness,
            )


def _spelling_shares(draft: Draft, candidates: range) -> dict[str, float]:
    """Map those of a slot's candidates that could be misspelt words to their shares of the vote."""
    return {
        draft.plain[candidate]: draft.vote.share[candidate]
        for candidate in candidates
        if len(draft.plain[candidate]) >= _MIN_RESPELT_LETTERS and draft.plain[candidate].isalpha()
    }


def _best_respellings(
    words: set[str], spellings: Mapping[str, float], lexicon: Lexicon
) -> list[tuple[str, float]]:
    """Return the best few words, each with its closeness: Σ share × similarity², over the spellings."""
    closeness = {
        word: sum(share * OSA.normalized_similarity(word, typed) ** 2 for typed, share in spellings.items())
        for word in words
    }

    def best_first(word: str) -> tuple[float, str]:
        merit = closeness[word] * lexicon.zipf(word)
        return -round(merit, 9), word  # Rounding lets the alphabet, and not rounding error, break a tie.

    return [(word, closeness[word]) for word in sorted(words, key=best_first)[:_RESPELLINGS_PER_SLOT]]


def _spacing_edits(draft: Draft, is_revised: Array) -> Iterator[Edit]:
    """Propose to join two words that the word list has as one, and to split one that it has only as two."""
    lexicon = draft.lexicon
    typed = draft.typed_words
    plain = [draft.plain[candidate] for candidate in draft.words.tolist()]
    zipf = draft.zipf[draft.words].tolist()
    slot = draft.networks.candidate_slot[draft.words].tolist()
    task_starts = draft.task_starts.tolist()

    positions = np.flatnonzero(is_revised[draft.word_task])
    for this, task in zip(positions.tolist(), draft.word_task[positions].tolist(), strict=True):
        following = this + 1
        if following < task_starts[task + 1] and _can_join(typed[this], plain[following]):
            zipf_by_chance = zipf[this] + zipf[following] - _INDEPENDENT_PAIR_OFFSET
            if lexicon.zipf(plain[this] + plain[following]) > max(_RARE_ZIPF, zipf_by_chance):
                joined = typed[this][:-1] + typed[following][0].lower() + typed[following][1:]
                slots = range(slot[this], slot[following] + 1)
                yield Edit(task, this, following + 1, (joined,), EditKind.JOINED, slots)

        may_split = zipf[this] < COMMON_ZIPF or "-" in plain[this]
        if may_split and (parts := _split_word(typed[this], zipf[this], lexicon)):
            yield Edit(task, this, following, parts, EditKind.SPLIT, range(slot[this], slot[this] + 1))


def _can_join(typed_first: str, plain_second: str) -> bool:
    """Return whether two words are all letters, with nothing but a space after the first."""
    return typed_first.endswith(" ") and typed_first[:-1].isalpha() and plain_second.isalpha()


def _split_word(typed: str, zipf: float, lexicon: Lexicon) -> tuple[str, ...] | None:
    """Split a word into common words, or return None if it has none: "redkettle," → "red ", "kettle,".

    A hyphenated word is split at its hyphens. A rare word is cut where its rarer half is most frequent.
    """
    opening, word, closing = split_punctuation(typed)
    parts = word.split("-")
    if word.isalpha() and zipf < _RARE_ZIPF:
        cuts = range(_MIN_HALF_LETTERS, len(word) - _MIN_HALF_LETTERS + 1)
        options = [[word[:cut], word[cut:]] for cut in cuts]
        parts = max(options, key=lambda halves: _lowest_zipf(halves, lexicon), default=parts)
    if len(parts) < 2 or not all(map(str.isalpha, parts)) or _lowest_zipf(parts, lexicon) < COMMON_ZIPF:
        return None
    first, *middle, last = parts
    return (f"{opening}{first} ", *(f"{part} " for part in middle), f"{last}{closing}")


def _lowest_zipf(words: list[str], lexicon: Lexicon) -> float:
    return min(lexicon.zipf(word.lower()) for word in words)
