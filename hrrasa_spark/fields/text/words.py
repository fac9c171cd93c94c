"""From typed text to the words that are compared.

Arrow splits a batch on white space, and each *distinct* token is cleaned once. From there
on a text is a run of integers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import MIXER, Array, find, offsets_of, ranges, scramble, stable_hash
from hrrasa_spark.fields.text.cleanup import STOPS, UNSPACED, clean_pieces, plain_pieces

_MANY_WORDS = 5
_OTHER_MIXER = np.uint64(0xC2B2AE3D27D4EB4F)


@dataclass(frozen=True)
class Words:
    """Texts as runs of word numbers: text i is `vocabulary[ids[offsets[i]:offsets[i + 1]]]`."""

    ids: Array
    offsets: Array
    vocabulary: Array
    hashes: Array  # one for each word of the vocabulary, the same in every batch

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def take(self, texts: Array) -> "Words":
        starts = self.offsets[texts]
        lengths = self.offsets[texts + 1] - starts
        return replace(self, ids=self.ids[ranges(starts, lengths)], offsets=offsets_of(lengths))

    def fingerprints(self) -> Array:
        """A uint64 for each text, equal where the words are equal and in the same order."""
        lengths = self.lengths
        by_place = scramble(np.arange(1, lengths.max(initial=0) + 1, dtype=np.uint64)) | np.uint64(1)
        running = np.zeros(len(self.ids) + 1, np.uint64)
        np.cumsum(self.hashes[self.ids] * by_place[ranges(0, lengths)], out=running[1:])
        return np.diff(running[self.offsets])

    def sketches(self) -> Array:
        """A uint64 for each text that a few changed words usually leave as it is: a MinHash of its 4-grams.

        It is 0 for a text of fewer than five words.
        """
        word, lengths = self.hashes[self.ids], self.lengths
        pairs = word[:-1] * MIXER + word[1:]
        grams = (pairs[:-2] * MIXER + pairs[2:] * _OTHER_MIXER) * MIXER
        long = np.flatnonzero(lengths >= _MANY_WORDS)
        cuts = np.stack([self.offsets[long], self.offsets[long + 1] - 3], axis=1).ravel()
        sketches, grams = np.zeros(len(lengths), np.uint64), np.append(grams, np.uint64(0))
        if len(long):
            sketches[long] = (
                np.minimum.reduceat(grams, cuts)[::2] + np.maximum.reduceat(grams, cuts)[::2] * MIXER
            )
        return sketches

    def joined(self) -> list[str]:
        """Each text as its words with single spaces."""
        words = pa.array(self.vocabulary, pa.string()).take(self.ids)
        return list(join_runs(words, self.offsets, " ").to_numpy(zero_copy_only=False))


@dataclass(frozen=True)
class Spelling:
    """How each word of a `Words` was typed, with the punctuation and spacing that follow it."""

    pieces: pa.Array
    stream: Array  # the texts, end to end, as positions in `pieces`
    starts: Array  # each word's first place in the stream
    lengths: Array

    def forms(self) -> Array:
        """A number for each word, equal where words are typed alike but for case and sentence punctuation."""
        bare = pc.replace_substring_regex(pc.utf8_lower(self.pieces), f"[{STOPS}]", "")
        return np.asarray(bare.dictionary_encode().indices)[self.stream[self.starts]]

    def typed(self, words: Array) -> pa.Array:
        """The words at these positions, each with what follows it."""
        lengths = self.lengths[words]
        return join_runs(
            self.pieces.take(self.stream[ranges(self.starts[words], lengths)]), offsets_of(lengths), ""
        )

    def each(self) -> list[str]:
        """Every word as typed."""
        return list(self.typed(np.arange(len(self.starts))).to_pylist())


def join_runs(strings: pa.Array, offsets: Array, separator: str) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), strings), separator)


def split_words(texts: pa.Array, clean: bool) -> Words:
    """Split on white space and, if `clean`, drop case, Unicode form and sentence punctuation."""
    return _Stream(texts, clean).words()


def split_with_spelling(texts: pa.Array, clean: bool) -> tuple[Words, Spelling]:
    stream = _Stream(texts, clean)
    return stream.words(), stream.spelling()


class _Stream:
    """A batch of texts as one stream of pieces: stretches of typed text that each hold at most one word."""

    def __init__(self, texts: pa.Array, clean: bool) -> None:
        split = pc.ascii_split_whitespace(pc.fill_null(texts, ""))
        tokens = split.values.dictionary_encode()
        self._typed, self._word, first, sizes = _pieces_of(tokens.dictionary, clean)
        token = np.asarray(tokens.indices)
        self._stream, self._offsets = first[token], np.asarray(split.offsets)
        if (sizes != 1).any():
            self._stream = ranges(self._stream, sizes[token])
            self._offsets = offsets_of(sizes[token])[self._offsets]
        self._is_word = np.asarray(pc.not_equal(self._word, ""))[self._stream]
        if clean:
            self._keep_signs()
        self._keep_wordless()

    def _keep_signs(self) -> None:
        """A dash that stands alone is punctuation, but before a number it is a minus."""
        is_dash = np.asarray(pc.is_in(self._typed, pa.array(["- ", "− ", "– "])))
        at = np.flatnonzero(is_dash[self._stream[:-1]]) if is_dash.any() else self._stream[:0]
        following = self._word.take(self._stream[at + 1])
        at = at[np.asarray(pc.match_substring_regex(following, r"^[$€£]?\.?\d"))]
        at = at[find(self._offsets, (at + 1).astype(self._offsets.dtype)) < 0]
        self._keep(at, lambda typed: pa.repeat("-", len(typed)))

    def _keep_wordless(self) -> None:
        """Compare a text that is all punctuation as typed, so that `:)` and `:(` differ."""
        wordless = np.diff(self._word_offsets()) == 0
        at = ranges(self._offsets[:-1][wordless], np.diff(self._offsets)[wordless])
        self._keep(at, pc.utf8_trim_whitespace)

    def _keep(self, at: Array, word_of: Callable[[pa.Array], pa.Array]) -> None:
        """Make words of the punctuation at these places of the stream."""
        bare, which = np.unique(self._stream[at], return_inverse=True)
        self._stream[at], self._is_word[at] = len(self._typed) + which, True
        typed = self._typed.take(bare)
        self._typed = pa.concat_arrays([self._typed, typed])
        self._word = pa.concat_arrays([self._word, word_of(typed)])

    def _word_offsets(self) -> Array:
        return np.asarray(self._offsets - np.searchsorted(np.flatnonzero(~self._is_word), self._offsets))

    def words(self) -> Words:
        coded = self._word.dictionary_encode()
        vocabulary = coded.dictionary.to_numpy(zero_copy_only=False)
        ids = np.asarray(coded.indices)[self._stream[self._is_word]]
        return Words(ids, self._word_offsets(), vocabulary, stable_hash(vocabulary))

    def spelling(self) -> Spelling:
        starts, firsts = np.flatnonzero(self._is_word), self._word_offsets()
        worded = np.diff(firsts) > 0
        starts[firsts[:-1][worded]] = self._offsets[:-1][worded]  # opening marks join the first word
        lengths = np.diff(starts, append=len(self._stream))

        # A text's last piece has a space after it, in case more follows. An unspaced script wants none.
        last = self._offsets[1:][worded] - 1
        ends = self._typed.take(self._stream[last])
        unspaced = np.asarray(pc.match_substring_regex(ends, f"[{UNSPACED}。！？] $"))
        stream = self._stream.copy()
        stream[last[unspaced]] = len(self._typed) + np.arange(unspaced.sum())
        typed = pa.concat_arrays([self._typed, pc.utf8_rtrim_whitespace(ends.filter(pa.array(unspaced)))])
        return Spelling(typed, *(each.astype(np.int32) for each in (stream, starts, lengths)))


def _pieces_of(tokens: pa.Array, clean: bool) -> tuple[pa.Array, pa.Array, Array, Array]:
    """All the pieces, typed and as words, then each token's first piece and its number of pieces.

    Most tokens are one plain ASCII word, and never reach Python.
    """
    words = pc.ascii_lower(pc.ascii_rtrim(tokens, ".,;:!?")) if clean else tokens
    plain = pc.ascii_is_alnum(words) if clean else pc.ascii_is_printable(words)
    others = np.flatnonzero(~np.asarray(plain) | np.asarray(pc.equal(tokens, "")))
    cut = list(
        map(clean_pieces if clean else plain_pieces, tokens.take(others).to_numpy(zero_copy_only=False))
    )
    first, sizes = np.arange(len(tokens)), np.ones(len(tokens), np.int64)
    sizes[others] = list(map(len, cut))
    first[others] = len(tokens) + offsets_of(sizes[others])[:-1]
    pieces = list(chain.from_iterable(cut))
    more_typed, more_words = (pa.array(list(map(itemgetter(i), pieces)), pa.string()) for i in (0, 1))
    typed = pa.concat_arrays([pc.binary_join_element_wise(tokens, "", " "), more_typed])
    return typed, pa.concat_arrays([pc.if_else(plain, words, ""), more_words]), first, sizes
