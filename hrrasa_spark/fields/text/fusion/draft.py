"""The draft, which is the text that the vote gave each task, with what the revision needs to know about it.

The draft's *words* are the winning candidates that are not gaps. They are numbered through the whole batch:

    slot            0     1       2       3       4   |   5       6
    winner          the   ferry   (gap)   leaves  now |   (gap)   yes
    words_before    0     1       2       2       3   |   4       4     5       `task_starts` is [0, 4, 5].

Word frequencies are on the Zipf scale, where 3 is once in a million words and each step is a factor of ten.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, owners
from hrrasa_spark.fields.text.cleanup import STOPS
from hrrasa_spark.fields.text.fusion.lexicon import COMMON_ZIPF, Lexicon
from hrrasa_spark.fields.text.fusion.networks import ConfusionNetworks
from hrrasa_spark.fields.text.fusion.vote import SecondVote

# A capitalised word is taken for a name unless it is at least this frequent, as `I` and `The` are.
_MAX_NAME_ZIPF = 5.5
# Any word may have a capital at the start of a text, so there a name must be rarer.
_MAX_OPENING_NAME_ZIPF = 4.0
# Workers agree on a word if it has a clear majority of the vote, and clearly more than one voter.
_AGREED_SHARE = 0.6
_AGREED_VOTERS = 1.5
_PUNCTUATED_WORD = re.compile(rf"(?s)([{STOPS}'\s]*)(.*?)([{STOPS}'\s]*)")


@dataclass(frozen=True)
class Draft:
    """The voted texts of a batch. Each property is computed when it is first used."""

    networks: ConfusionNetworks
    vote: SecondVote
    lexicon: Lexicon

    @cached_property
    def typed(self) -> list[str]:
        """Each candidate as it was typed, with the punctuation and space that follow it. A gap is empty."""
        networks = self.networks
        typed = networks.spelling.typed(np.maximum(networks.spelling_position, 0))
        return list(pc.if_else(networks.is_word, typed, "").to_pylist())

    @cached_property
    def plain(self) -> list[str]:
        """Each candidate in lower case, without the punctuation around it."""
        plain_of = {typed: strip_punctuation(typed).lower() for typed in set(self.typed)}
        return [plain_of[typed] for typed in self.typed]

    @cached_property
    def zipf(self) -> Array:
        """The frequency of each candidate in the language. The shape is (candidates,)."""
        zipf_of = {word: self.lexicon.zipf(word) for word in set(self.plain)}
        return np.array([zipf_of[word] for word in self.plain])

    @cached_property
    def voter_count(self) -> Array:
        """The number of voters for each candidate, counted by their weights. The shape is (candidates,)."""
        voters = self.networks.voters
        return self.networks.support @ np.bincount(voters.text, voters.weight)

    @cached_property
    def has_word(self) -> Array:
        """Whether each slot was won by a word, and not by the gap. The shape is (slots,)."""
        return self.networks.is_word[self.vote.winners]

    @cached_property
    def words(self) -> Array:
        """The candidate that each word of the draft is. The shape is (words,)."""
        return self.vote.winners[self.has_word]

    @cached_property
    def typed_words(self) -> list[str]:
        """Each word of the draft as it was typed."""
        return [self.typed[candidate] for candidate in self.words.tolist()]

    @cached_property
    def words_before(self) -> Array:
        """The number of the draft's words that come before each slot. The shape is (slots + 1,)."""
        return offsets_of(self.has_word)

    @cached_property
    def task_starts(self) -> Array:
        """Where each task's words start, and then where the last task's end. The shape is (tasks + 1,)."""
        return self.words_before[offsets_of(self.networks.slots_per_task)]

    @cached_property
    def word_task(self) -> Array:
        """The task of each word of the draft. The shape is (words,)."""
        return owners(np.diff(self.task_starts))

    @cached_property
    def paths(self) -> sparse.csr_matrix:
        """The matrix (texts, candidates), whose rows list each text's candidate in every slot of its task."""
        return self.networks.support.T.tocsr().sorted_indices()

    @cached_property
    def is_in_language(self) -> Array:
        """Whether most of each task's words are common in the language. The shape is (tasks,)."""
        lengths = np.diff(self.task_starts)
        common_words = np.bincount(self.word_task, self.zipf[self.words] >= COMMON_ZIPF, len(lengths))
        return 2 * common_words > lengths

    @cached_property
    def is_protected(self) -> Array:
        """Whether each slot is settled, or holds a name that workers agree on. The shape is (slots,).

        A word list knows less about those than the workers do, so no edit may touch them.
        """
        winners = self.vote.winners
        typed = pa.array(self.typed).take(winners)
        is_capitalised = np.asarray(pc.match_substring_regex(typed, r"^\PL*\p{Lu}"))
        opens_text = self.words_before[:-1] == self.task_starts[self.networks.slot_task]
        max_name_zipf = np.where(opens_text, _MAX_OPENING_NAME_ZIPF, _MAX_NAME_ZIPF)
        is_name = is_capitalised & (self.zipf[winners] < max_name_zipf)
        is_agreed = (self.vote.share[winners] >= _AGREED_SHARE) & (self.voter_count[winners] > _AGREED_VOTERS)
        return (is_name & is_agreed) | (self.networks.settled >= 0)


def split_punctuation(typed: str) -> tuple[str, str, str]:
    """Split a typed word from the punctuation and spaces around it: "(Tom), " → ("(", "Tom", "), ")."""
    match = _PUNCTUATED_WORD.fullmatch(typed)
    assert match  # The pattern matches every string.
    return match[1], match[2], match[3]


def strip_punctuation(typed: str) -> str:
    """Return a typed word without the punctuation and spaces around it."""
    return split_punctuation(typed)[1]
