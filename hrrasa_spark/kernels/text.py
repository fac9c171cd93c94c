"""From typed text to the words that are compared.

Arrow splits a batch on white space, and each *distinct* token is cleaned once in Python. From there
on a text is a run of integers.
"""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.kernels.arrays import Array, offsets_of, ranges, scramble, stable_hash

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han are written without spaces: a character is a word.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003134f"
)
_MARKS = "\u3099\u309a\uff9e\uff9f\ufe00-\ufe0f" + "".join(
    c for c in map(chr, range(0x0E00, 0x1800)) if unicodedata.category(c).startswith("M")
)
_STOPS = re.escape('.,;:!?"()[]…“”„«»‹›¿¡—।॥؟،؛۔։።。、，．；：！？（）「」『』【】《》〈〉＂｡､')
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"
_WORD = re.compile(
    rf"[{UNSPACED}][{_MARKS}]*"
    rf"|(?:[^\s{_STOPS}{UNSPACED}]"
    r"|(?<=\d)[.,:．](?=\d)"  # 3.5, 1,000 and 9:30
    r"|(?<![\w.])\.(?=\d))+"  # .5
)
_LOOKALIKES = str.maketrans("’‘ʼ´`‐‑–−", "'''''----", _INVISIBLE)
_FOLDABLE = re.compile("[^²³¹⁰-₟¼-¾⅐-⅟]+")  # NFKC would turn 2² into 22
_HYPHEN = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")
_BLANK = rf"^[\s\pZ\x0b\x1c-\x1f\x85{_INVISIBLE}]*$"

Piece = tuple[str, str]  # a stretch of typed text, and the word that it is compared as, or ""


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
        by_place = scramble(np.arange(1, lengths.max(initial=0) + 1, dtype=np.uint64)) | np.uint64(
            1
        )
        running = np.zeros(len(self.ids) + 1, np.uint64)
        np.cumsum(self.hashes[self.ids] * by_place[ranges(0, lengths)], out=running[1:])
        return np.diff(running[self.offsets])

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
        bare = pc.replace_substring_regex(pc.utf8_lower(self.pieces), f"[{_STOPS}]", "")
        return np.asarray(bare.dictionary_encode().indices)[self.stream[self.starts]]

    def each(self) -> list[str]:
        """Every word as typed."""
        return list(
            join_runs(self.pieces.take(self.stream), offsets_of(self.lengths), "").to_pylist()
        )

    def write(self, words: Array, offsets: Array) -> pa.Array:
        """New texts made of the words at these positions, cut at `offsets`."""
        lengths = self.lengths[words]
        pieces = self.pieces.take(self.stream[ranges(self.starts[words], lengths)])
        return pc.utf8_trim_whitespace(join_runs(pieces, offsets_of(lengths)[offsets], ""))


def join_runs(strings: pa.Array, offsets: Array, separator: str) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), strings), separator)


def is_blank(texts: pa.Array | pa.ChunkedArray) -> Array:
    """True for null and for text with nothing to see."""
    return np.asarray(pc.fill_null(pc.match_substring_regex(texts, _BLANK), True))


def split_words(texts: pa.Array, clean: bool) -> Words:
    """Split on white space and, if `clean`, drop case, Unicode form and sentence punctuation."""
    return _Stream(texts, clean).words()


def split_with_spelling(texts: pa.Array, clean: bool) -> tuple[Words, Spelling]:
    stream = _Stream(texts, clean)
    return stream.words(), stream.spelling()


class _Stream:
    """A batch of texts as one stream of pieces."""

    def __init__(self, texts: pa.Array, clean: bool) -> None:
        split = pc.ascii_split_whitespace(pc.fill_null(texts, ""))
        tokens = split.values.dictionary_encode()
        distinct = tokens.dictionary.to_numpy(zero_copy_only=False)
        parsed = list(map(_clean_pieces if clean else _plain_pieces, distinct))
        self._pieces = list(chain.from_iterable(parsed))
        sizes = np.fromiter(map(len, parsed), np.int64, len(parsed))
        token = np.asarray(tokens.indices)
        self._stream = ranges(offsets_of(sizes)[token], sizes[token])
        self._offsets = offsets_of(sizes[token])[np.asarray(split.offsets)]
        self._word_of_piece = [word for _, word in self._pieces]
        self._is_word = np.fromiter(map(bool, self._word_of_piece), bool)[self._stream]
        self._keep_wordless()

    def _keep_wordless(self) -> None:
        """Compare a text that is all punctuation as typed, so that `:)` and `:(` differ."""
        wordless = np.diff(offsets_of(self._is_word)[self._offsets]) == 0
        at = ranges(self._offsets[:-1][wordless], np.diff(self._offsets)[wordless])
        bare, which = np.unique(self._stream[at], return_inverse=True)
        self._stream[at] = len(self._pieces) + which
        self._is_word[at] = True
        self._word_of_piece += [self._pieces[i][0].strip() for i in bare]
        self._pieces += [self._pieces[i] for i in bare]

    def words(self) -> Words:
        coded = pa.array(self._word_of_piece, pa.string()).dictionary_encode()
        vocabulary = coded.dictionary.to_numpy(zero_copy_only=False)
        ids = np.asarray(coded.indices)[self._stream[self._is_word]]
        offsets = offsets_of(self._is_word)[self._offsets]
        return Words(ids, offsets, vocabulary, stable_hash(vocabulary))

    def spelling(self) -> Spelling:
        starts = np.flatnonzero(self._is_word)
        firsts = offsets_of(self._is_word)[self._offsets]
        worded = np.diff(firsts) > 0
        starts[firsts[:-1][worded]] = self._offsets[:-1][
            worded
        ]  # opening marks join the first word
        typed = pa.array([typed for typed, _ in self._pieces], pa.string())
        # A text's last piece has a space after it, in case more follows. An unspaced script wants none.
        last = self._offsets[1:][worded] - 1
        ends = typed.take(self._stream[last])
        unspaced = np.asarray(pc.match_substring_regex(ends, f"[{UNSPACED}。！？] $"))
        self._stream[last[unspaced]] = len(typed) + np.arange(unspaced.sum())
        typed = pa.concat_arrays([typed, pc.utf8_rtrim_whitespace(ends.filter(unspaced))])
        lengths = np.diff(starts, append=len(self._stream))
        return Spelling(typed, *(each.astype(np.int32) for each in (self._stream, starts, lengths)))


def _plain_pieces(token: str) -> tuple[Piece, ...]:
    return tuple((word + " ", word) for word in token.split())


def _clean_pieces(token: str) -> tuple[Piece, ...]:
    # A long token is a sentence without spaces: it will not come again, and would bloat the cache.
    return _cached_cut(token) if len(token) < 20 else _cut(token)


def _cut(token: str) -> tuple[Piece, ...]:
    if token.isascii() and token.isalnum():
        return ((token + " ", token.lower()),)
    found = list(_WORD.finditer(token))
    if not found:
        return ((token + " ", ""),) if token.strip() else ()
    cuts = [0, *(match.start() for match in found[1:]), None]
    typed = token + " "
    return tuple((typed[a:b], _fold(m[0])) for m, a, b in zip(found, cuts, cuts[1:], strict=False))


_cached_cut = lru_cache(maxsize=200_000)(_cut)


@lru_cache(maxsize=50_000)
def _fold(word: str) -> str:
    if not word.isascii():
        word = _FOLDABLE.sub(_normal_form, word.translate(_LOOKALIKES))
    word = _HYPHEN.sub("", word.lower()).strip("'")
    return word if word.strip("-") else ""


def _normal_form(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", match[0]).casefold())
