"""The features from which the classifier in `revision` judges an edit.

For the edit `fairy` → `ferry`, the *old* side is `fairy` and the *new* side is `ferry`. The features say how
the vote went for each side, whether the edit brings the draft closer to the workers' texts, how frequent the
words of each side are, and how alike the two sides are spelt. None of them identifies a word, so one
classifier serves every language.

Every function here returns a list of columns with the shape (edits,). The classifier's weights were fitted on
exactly these columns, in this order and with these constants, so any change needs scripts/fit_text.py to be
run again. Roots, logarithms and limits are there to keep each feature within a small range.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import Indel, Levenshtein, Postfix, Prefix

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges, ratio
from hrrasa_spark.fields.text.fusion.draft import Draft
from hrrasa_spark.fields.text.fusion.edit_arrays import Places, Runs, Side
from hrrasa_spark.fields.text.fusion.edits import Edit, EditKind
from hrrasa_spark.fields.text.fusion.lexicon import COMMON_ZIPF

# An edit is compared with the workers' texts in a window of this many slots on each side.
_CONTEXT_SLOTS = 4
# A worker's skill is log(this / their miss rate), and so is 0 for one who misses a word in ten.
_REFERENCE_MISS_RATE = 0.1
# A search for the greatest skill or γ starts from this, which is below any real value.
_LOWEST_VALUE = -10.0
# These limits apply to log(slots in the log), to the loss of score, and to edit distances.
_MAX_LOG_SLOTS = 3
_MAX_SCORE_LOSS = 20
_MAX_DISTANCE = 6
# This is added to a denominator that is 0 if an edit changes no distance.
_CHANGE_SMOOTHING = 0.2
# A word's rarity is this Zipf frequency, which no word reaches, minus its own.
_MAX_ZIPF = 8
# A word below this Zipf frequency, once in a hundred million words, counts as unknown.
_UNKNOWN_ZIPF = 1
# Whole words are coded as the characters from U+10000 on, of which none is a surrogate.
_FIRST_CODE_POINT = 0x10000
_CODE_POINTS = 0xF0000


def edit_features(draft: Draft, edits: Sequence[Edit]) -> Array:
    """Return the matrix (edits, features) for one or more edits."""
    places = Places.of(draft, edits)
    old = Side.of(draft.typed_words, Runs.of_ranges(places.start, places.end), draft.lexicon)
    new_words = [word for edit in edits for word in edit.words]
    new_runs = Runs(np.arange(len(new_words)), np.array([len(edit.words) for edit in edits]))
    new = Side.of(new_words, new_runs, draft.lexicon)
    kind = np.array([edit.kind.value for edit in edits])
    columns = [
        kind == EditKind.RESPELT,
        kind == EditKind.JOINED,
        kind == EditKind.SPLIT,
        np.array([edit.closeness for edit in edits]),
        places.opens_text,
        places.closes_text,
        *_vote_features(draft, edits, places),
        *_neighbouring_slot_features(draft, places),
        *_context_features(draft, places, old, new),
        *_word_features(old, places),
        *_word_features(new, places),
        *_spelling_features(old.letters, new.letters),
        *_repetition_features(places, old, new),
    ]
    return np.column_stack(columns).astype(np.float32)


def _vote_features(draft: Draft, edits: Sequence[Edit], places: Places) -> list[Array]:
    """Describe the support for the old candidates and for the new, which only a typed edit has."""
    networks, vote = draft.networks, draft.vote
    new_candidates = Runs.of_lists([edit.candidates for edit in edits])
    candidate_slot = networks.candidate_slot.tolist()
    slots = Runs.of_lists([_changed_slots(edit, candidate_slot) for edit in edits])
    old_candidates = Runs(vote.winners[slots.positions], slots.sizes)
    supporting_texts = Runs.of_lists([edit.texts for edit in edits])

    text_skill, text_gamma = _best_voter_of_each_text(draft)
    text_voters = np.bincount(networks.voters.text, networks.voters.weight)
    task_voters = np.bincount(networks.text_task, text_voters)[places.task]
    score_change = new_candidates.sum(vote.score) - old_candidates.sum(vote.score)
    candidates_per_slot = slots.mean(np.bincount(networks.candidate_slot))
    return [
        *_candidate_features(draft, old_candidates, text_skill, text_gamma),
        *_candidate_features(draft, new_candidates, text_skill, text_gamma),
        np.clip(score_change, -_MAX_SCORE_LOSS, 0) * (new_candidates.sizes > 0),
        np.sqrt(supporting_texts.sum(vote.text_share)),
        np.sqrt(supporting_texts.sum(text_voters)),
        supporting_texts.max(text_skill),
        supporting_texts.max(text_gamma),
        1 / np.sqrt(task_voters),
        slots.sizes,
        candidates_per_slot / np.maximum(task_voters, 1),
    ]


def _changed_slots(edit: Edit, candidate_slot: list[int]) -> Sequence[int]:
    """Return an edit's slots. A typed edit leaves out those where both its text and the draft have a gap."""
    if edit.kind is EditKind.TYPED:
        return [candidate_slot[candidate] for candidate in edit.candidates]
    return edit.slots


def _best_voter_of_each_text(draft: Draft) -> tuple[Array, Array]:
    """Return the greatest skill among each text's voters, and their greatest γ minus the task's greatest."""
    voters, text_task = draft.networks.voters, draft.networks.text_task
    skill = np.full(len(text_task), _LOWEST_VALUE)
    np.maximum.at(skill, voters.text, np.log(_REFERENCE_MISS_RATE / draft.vote.miss_rate))
    gamma = np.full(len(text_task), _LOWEST_VALUE)
    np.maximum.at(gamma, voters.text, voters.gamma)
    task_gamma = np.maximum.reduceat(gamma, offsets_of(np.bincount(text_task))[:-1])
    return skill, gamma - task_gamma[text_task]


def _candidate_features(draft: Draft, candidates: Runs, text_skill: Array, text_gamma: Array) -> list[Array]:
    """Describe the candidates on one side of each edit, mostly by the weakest of them."""
    networks, vote = draft.networks, draft.vote
    texts_of_candidate = Runs(networks.support.indices, np.diff(networks.support.indptr))
    share_of_similar_words = networks.similarity @ vote.share
    log_slots = np.minimum(np.log(vote.slots_in_log), _MAX_LOG_SLOTS)
    return [
        np.sqrt(candidates.min(vote.share)),
        candidates.min(vote.posterior),
        np.sqrt(candidates.min(draft.voter_count)),
        candidates.mean(share_of_similar_words),
        candidates.mean(vote.prior * networks.is_word),
        candidates.min(log_slots * networks.is_word),
        candidates.min(texts_of_candidate.max(text_skill)),
        candidates.min(texts_of_candidate.max(text_gamma)),
        candidates.min(texts_of_candidate.mean(text_skill)),
    ]


def _neighbouring_slot_features(draft: Draft, places: Places) -> list[Array]:
    """Describe how contested the slots just before and after each edit are, and its task as a whole."""
    slot_task = draft.networks.slot_task
    winning_share = draft.vote.share[draft.vote.winners]  # (slots,)
    dissent = 1 - winning_share
    continues_task = slot_task[1:] == slot_task[:-1]
    dissent_before = np.append(0, dissent[:-1] * continues_task)
    dissent_after = np.append(dissent[1:] * continues_task, 0)
    mean_winning_share = np.bincount(slot_task, winning_share) / draft.networks.slots_per_task
    return [
        dissent_before[places.first_slot],
        dissent_after[places.last_slot],
        mean_winning_share[places.task],
    ]


@dataclass(frozen=True)
class _Windows:
    """The slots around each edit, in the draft and in every text of its task. A *pair* is an edit and a text.

    Attributes:
        before: The draft's words that lie in the window before each edit.
        after: The draft's words that lie in the window after each edit.
        pair_edit: (pairs,) The pair's edit.
        pair_text: (pairs,) The pair's text.
        pair_span: (pairs,) Which of `spans` is the text's part of the window.
        spans: The distinct spans of cells, as positions in `Draft.paths.indices`.
    """

    before: Runs
    after: Runs
    pair_edit: Array
    pair_text: Array
    pair_span: Array
    spans: Runs

    @classmethod
    def of(cls, draft: Draft, places: Places) -> Self:
        task = places.task
        task_first_slot = offsets_of(draft.networks.slots_per_task)
        start_slot = np.maximum(places.first_slot - _CONTEXT_SLOTS, task_first_slot[task])
        end_slot = np.minimum(places.last_slot + _CONTEXT_SLOTS + 1, task_first_slot[task + 1])

        texts_per_task = np.bincount(draft.networks.text_task)
        pair_edit = owners(texts_per_task[task])
        pair_text = ranges(offsets_of(texts_per_task)[task], texts_per_task[task])

        # Rival edits often have the same window, so each span is kept once. One integer holds its two ends.
        slot_to_cell = draft.paths.indptr[pair_text] - task_first_slot[task[pair_edit]]
        start_cell = slot_to_cell + start_slot[pair_edit]
        end_cell = slot_to_cell + end_slot[pair_edit]
        span_keys, pair_span = np.unique(start_cell << 32 | end_cell, return_inverse=True)
        return cls(
            before=Runs.of_ranges(draft.words_before[start_slot], places.start),
            after=Runs.of_ranges(places.end, draft.words_before[end_slot]),
            pair_edit=pair_edit,
            pair_text=pair_text,
            pair_span=pair_span,
            spans=Runs.of_ranges(span_keys >> 32, span_keys & (2**32 - 1)),
        )


def _context_features(draft: Draft, places: Places, old: Side, new: Side) -> list[Array]:
    """Measure how much closer each edit brings the draft to the workers' texts, in words and in letters.

    Unlike a vote by slot, the distance in letters sees that `Anne Shirley` and `and surely` are nearly alike.
    """
    windows = _Windows.of(draft, places)
    pair_share = draft.vote.text_share[windows.pair_text]
    words = pa.concat_arrays([pa.array(draft.plain, pa.string()), old.plain, new.plain]).dictionary_encode()
    old_start = len(draft.plain)
    new_start = old_start + len(old.plain)

    # With one character for each word, the edit distance between two strings counts words.
    as_letters = words.dictionary.to_pylist()
    as_one_character = [
        chr(_FIRST_CODE_POINT + number % _CODE_POINTS) if word else ""
        for number, word in enumerate(as_letters)
    ]
    columns = []
    for vocabulary in (as_one_character, as_letters):
        strings = pa.array(vocabulary, pa.string()).take(words.indices)
        cell_strings = strings[:old_start].take(draft.paths.indices)
        draft_strings = strings[old_start:new_start]
        before = windows.before.concatenate(draft_strings)
        after = windows.after.concatenate(draft_strings)
        unedited = before + old.runs.concatenate(draft_strings) + after
        edited = before + new.runs.concatenate(strings[new_start:]) + after
        typed = windows.spans.concatenate(cell_strings)[windows.pair_span]

        old_distance = _edit_distances(unedited[windows.pair_edit], typed)
        new_distance = _edit_distances(edited[windows.pair_edit], typed)
        columns += _improvement_features(old_distance - new_distance, windows.pair_edit, pair_share)
    return columns


def _edit_distances(left: Array, right: Array) -> Array:
    return process.cpdist(left, right, scorer=Levenshtein.distance, dtype=np.int32)


def _improvement_features(improvement: Array, pair_edit: Array, pair_share: Array) -> list[Array]:
    """Sum, over the texts of each edit's task, how much the distance falls. The inputs are (pairs,)."""
    mean_improvement = np.bincount(pair_edit, pair_share * improvement)
    mean_change = np.bincount(pair_edit, pair_share * np.abs(improvement))
    share_closer = np.bincount(pair_edit, pair_share * (improvement > 0))
    share_further = np.bincount(pair_edit, pair_share * (improvement < 0))
    return [
        np.clip(mean_improvement, -_MAX_DISTANCE, _MAX_DISTANCE),
        mean_improvement / (mean_change + _CHANGE_SMOOTHING),
        share_closer,
        share_further,
    ]


def _word_features(side: Side, places: Places) -> list[Array]:
    """Describe the words on one side of each edit: how many they are, how rare, and what they contain."""
    word_count = side.runs.sizes
    has_words = word_count > 0
    lowest_zipf = side.runs.min(side.zipf)
    total_rarity = side.runs.sum(_MAX_ZIPF - side.zipf)
    has_unknown_word = (lowest_zipf < _UNKNOWN_ZIPF) & has_words
    shortfall_from_common = np.maximum(COMMON_ZIPF - lowest_zipf, 0) * has_words
    letter_count = side.runs.sum(np.asarray(pc.utf8_length(side.plain)))
    has_name = side.has(r"^\p{Lu}.") & ~places.opens_text
    has_one_letter_word = side.has(r"^.$")
    return [
        word_count,
        ~has_words,
        lowest_zipf,
        total_rarity,
        has_unknown_word,
        shortfall_from_common,
        np.sqrt(letter_count),
        has_name,
        side.has("-"),
        side.has("['’]"),
        side.has(r"\d"),
        has_one_letter_word,
    ]


def _spelling_features(old: Array, new: Array) -> list[Array]:
    """Compare the letters of the two sides. Both inputs are arrays of strings with the shape (edits,)."""
    shorter_length = np.minimum(np.fromiter(map(len, old), np.int64), np.fromiter(map(len, new), np.int64))
    similarity = process.cpdist(old, new, scorer=Indel.normalized_similarity)
    distance = process.cpdist(old, new, scorer=Indel.distance)
    common_prefix = process.cpdist(old, new, scorer=Prefix.similarity)
    common_suffix = process.cpdist(old, new, scorer=Postfix.similarity)
    has_same_letters = pc.equal(_without_hyphens_and_apostrophes(old), _without_hyphens_and_apostrophes(new))
    return [
        similarity,
        np.minimum(distance, _MAX_DISTANCE),
        ratio(common_prefix, shorter_length),
        ratio(common_suffix, shorter_length),
        np.asarray(has_same_letters),
    ]


def _without_hyphens_and_apostrophes(strings: Array) -> pa.Array:
    return pc.replace_substring_regex(pa.array(strings, pa.string()), "[-'’]", "")


def _repetition_features(places: Places, old: Side, new: Side) -> list[Array]:
    """Say whether each side repeats a word beside the edit, which then removes or adds a stutter."""
    draft_words = np.append(old.plain.to_numpy(zero_copy_only=False), "")
    columns = []
    for side in (old, new):
        repeats_previous = (side.letters == draft_words[places.start - 1]) & ~places.opens_text
        repeats_next = (side.letters == draft_words[places.end]) & ~places.closes_text
        columns.append(repeats_previous | repeats_next)
    return columns
