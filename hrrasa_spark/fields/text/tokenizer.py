"""Cut a batch of texts into pieces, each of which holds at most one word.

A token is what lies between white space. A piece is a stretch of a token as it was typed, paired with
the word that it is compared as, or with "" if it is only punctuation. Most tokens are one piece:

    text     "Yes,no - OK!"
    tokens   "Yes,no"         "-"    "OK!"
    pieces   "Yes,"   "no "   "- "   "OK! "
    words    "yes"    "no"    ""     "ok"

Cleaning a token in Python is slow, so the work is arranged to do little of it. Arrow splits the whole
batch and finds its distinct tokens. Arrow also cleans those that are plain ASCII words. Only the other
distinct tokens go to `cleanup.py`, once each. The two rules that depend on a token's neighbours are
applied afterwards, to the arrays.

In code, and in prose that is to keep its line breaks, a token includes the white space that follows it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array, find, offsets_of, ranges
from hrrasa_spark.fields.text.cleanup import UNSPACED, Piece, clean_pieces, code_pieces, plain_pieces

# These are the pieces that a hyphen, a minus sign and an en dash make when they stand alone.
_LONE_DASHES = ["- ", "− ", "– "]
_STARTS_AS_NUMBER = r"^[$€£]?\.?\d"
_ENDS_IN_UNSPACED_SCRIPT = f"[{UNSPACED}。！？] $"
_TOKEN_END = "\U0010fffd"  # This private-use character marks where a text is to be split.


class PieceStream:
    """A batch of texts as one sequence of pieces. A null text counts as an empty one.

    Attributes:
        typed: The table of pieces, as they were typed. A token's last piece ends with a space.
        words: The word that each piece of the table is compared as, or "".
        stream: The texts, end to end, as positions in the table.
        offsets: Where each text starts in `stream`, and then where the last one ends.
        is_word: Whether each item of `stream` holds a word.
    """

    def __init__(self, texts: pa.Array, clean: bool, is_code: Array, keeps_line_breaks: bool = False) -> None:
        """Cut the texts. Those that `is_code`, (texts,), marks are not cleaned."""
        table, token_ids, self.offsets = _tokens(pc.fill_null(texts, ""), clean, is_code, keeps_line_breaks)
        self.typed = table.typed
        self.words = table.words
        self.stream = table.first_piece.take(token_ids)
        if (table.piece_counts != 1).any():
            piece_counts = table.piece_counts.take(token_ids)
            self.stream = ranges(self.stream, piece_counts)
            self.offsets = offsets_of(piece_counts)[self.offsets]
        self.is_word = np.asarray(pc.not_equal(self.words, ""))[self.stream]

        if clean:
            self._keep_minus_signs()
        self._keep_texts_without_words()

    def word_offsets(self) -> Array:
        """Return the texts' offsets as they would be if the stream held only words: (texts + 1,)."""
        wordless_before = np.searchsorted(np.flatnonzero(~self.is_word), self.offsets)
        return np.asarray(self.offsets - wordless_before)

    def without_final_spaces_in_unspaced_scripts(self, has_words: Array) -> tuple[pa.Array, Array]:
        """Return copies of `typed` and `stream` in which no text ends with "好 ", but with "好".

        A text's last piece has a space after it, in case words from another text are put behind it.
        A script that is written without spaces wants none. `has_words` is a mask over the texts.
        """
        last_positions = self.offsets[1:][has_words] - 1
        last_pieces = self.typed.take(self.stream[last_positions])
        is_unspaced = np.asarray(pc.match_substring_regex(last_pieces, _ENDS_IN_UNSPACED_SCRIPT))
        trimmed = pc.utf8_rtrim_whitespace(last_pieces.filter(pa.array(is_unspaced)))

        stream = self.stream.copy()
        stream[last_positions[is_unspaced]] = len(self.typed) + np.arange(is_unspaced.sum())
        return pa.concat_arrays([self.typed, trimmed]), stream

    def _keep_minus_signs(self) -> None:
        """Make a word of each lone dash that comes before a number, so that "- 4" and "4" differ."""
        is_dash = np.asarray(pc.is_in(self.typed, pa.array(_LONE_DASHES)))
        if not is_dash.any():
            return
        dashes = np.flatnonzero(is_dash[self.stream[:-1]])
        next_words = self.words.take(self.stream[dashes + 1])
        dashes = dashes[np.asarray(pc.match_substring_regex(next_words, _STARTS_AS_NUMBER))]
        ends_its_text = find(self.offsets, (dashes + 1).astype(self.offsets.dtype)) >= 0
        self._make_words(dashes[~ends_its_text], lambda typed: pa.repeat("-", len(typed)))

    def _keep_texts_without_words(self) -> None:
        """Compare a text that is all punctuation as it was typed, so that ":)" and ":(" differ."""
        has_no_words = np.diff(self.word_offsets()) == 0
        positions = ranges(self.offsets[:-1][has_no_words], np.diff(self.offsets)[has_no_words])
        self._make_words(positions, pc.utf8_trim_whitespace)

    def _make_words(self, positions: Array, words_of: Callable[[pa.Array], pa.Array]) -> None:
        """Turn the punctuation at these positions of the stream into the words that `words_of` gives.

        The same piece stays punctuation elsewhere, so these positions get new rows of the table.
        """
        old_rows, new_row = np.unique(self.stream[positions], return_inverse=True)
        self.stream[positions] = len(self.typed) + new_row
        self.is_word[positions] = True
        typed = self.typed.take(old_rows)
        self.typed = pa.concat_arrays([self.typed, typed])
        self.words = pa.concat_arrays([self.words, words_of(typed)])


@dataclass(frozen=True)
class _PieceTable:
    """The pieces of a batch's distinct tokens. A token has `piece_counts` rows, from `first_piece` on."""

    typed: pa.Array  # (pieces,)
    words: pa.Array  # (pieces,)
    first_piece: Array  # (tokens,)
    piece_counts: Array  # (tokens,)

    def followed_by(self, other: "_PieceTable") -> "_PieceTable":
        return _PieceTable(
            pa.concat_arrays([self.typed, other.typed]),
            pa.concat_arrays([self.words, other.words]),
            np.concatenate([self.first_piece, len(self.typed) + other.first_piece]),
            np.concatenate([self.piece_counts, other.piece_counts]),
        )


def _tokens(
    texts: pa.Array, clean: bool, is_code: Array, keeps_line_breaks: bool
) -> tuple[_PieceTable, Array, Array]:
    """Return the table of the distinct tokens, the texts as their ids end to end, and the texts' offsets."""
    tokens_by_text = pc.ascii_split_whitespace(texts)
    tokens = tokens_by_text.values.dictionary_encode()
    table = _cut_tokens(tokens.dictionary, clean)
    token_ids, offsets = np.asarray(tokens.indices), np.asarray(tokens_by_text.offsets)
    has_lines = is_code[:0]
    if keeps_line_breaks:  # Arrow's regular expressions find a character faster than its plain search does.
        has_lines = np.asarray(pc.match_substring_regex(texts, "\n")) & ~is_code
    if not (is_code.any() or has_lines.any()):
        return table, token_ids, offsets

    # These texts are split again. Their new tokens go after all the others, and are then put in order.
    starts, lengths = offsets[:-1].astype(np.int64), np.diff(offsets)
    for mask, cut in ((is_code, code_pieces), (has_lines, partial(_pieces_with_line_break, clean))):
        positions = np.flatnonzero(mask)
        if not len(positions):
            continue
        spaced_by_text = _split_after_spacing(texts.take(positions))
        spaced, spaced_offsets = spaced_by_text.values.dictionary_encode(), np.asarray(spaced_by_text.offsets)
        starts[positions], lengths[positions] = len(token_ids) + spaced_offsets[:-1], np.diff(spaced_offsets)
        token_ids = np.concatenate([token_ids, len(table.piece_counts) + np.asarray(spaced.indices)])
        table = table.followed_by(_cut_in_python(spaced.dictionary, cut))
    return table, token_ids[ranges(starts, lengths)], offsets_of(lengths)


def _split_after_spacing(texts: pa.Array) -> pa.Array:
    """Split texts into tokens that keep their white space: " a  b" → [" a  ", "b "]."""
    marked = pc.replace_substring_regex(pc.ascii_rtrim_whitespace(texts), r"(\S\s+)", rf"\1{_TOKEN_END}")
    return pc.split_pattern(pc.binary_join_element_wise(marked, "", " "), _TOKEN_END)


def _pieces_with_line_break(clean: bool, spaced_token: str) -> tuple[Piece, ...]:
    """Cut a token of prose as usual, and put any line break that follows it in place of the final space."""
    pieces = (clean_pieces if clean else plain_pieces)(spaced_token.strip())
    spacing = spaced_token[len(spaced_token.rstrip()) :]
    if not pieces or "\n" not in spacing:
        return pieces
    typed, word = pieces[-1]
    return (*pieces[:-1], (typed[:-1] + spacing, word))


def _cut_in_python(tokens: pa.Array, cut: Callable[[str], tuple[Piece, ...]]) -> _PieceTable:
    pieces_by_token = list(map(cut, tokens.to_numpy(zero_copy_only=False)))
    piece_counts = np.fromiter(map(len, pieces_by_token), np.int64, len(tokens))
    pieces = list(chain.from_iterable(pieces_by_token))
    return _PieceTable(
        typed=pa.array(list(map(itemgetter(0), pieces)), pa.string()),
        words=pa.array(list(map(itemgetter(1), pieces)), pa.string()),
        first_piece=offsets_of(piece_counts)[:-1],
        piece_counts=piece_counts,
    )


def _cut_tokens(tokens: pa.Array, clean: bool) -> _PieceTable:
    """Cut each distinct token into pieces.

    The table starts with one row for each token, which serves if the token is one plain ASCII word.
    The pieces of the other tokens are cut in Python, and are added after those rows.
    """
    if clean:
        words = pc.ascii_lower(pc.ascii_rtrim(tokens, ".,;:!?"))
        is_plain = pc.ascii_is_alnum(words)
    else:
        words = tokens
        is_plain = pc.ascii_is_printable(words)

    # Arrow gives an empty token for white space at either end of a text. Python cuts it into no pieces.
    other_tokens = np.flatnonzero(~np.asarray(is_plain) | np.asarray(pc.equal(tokens, "")))
    others = _cut_in_python(tokens.take(other_tokens), clean_pieces if clean else plain_pieces)

    piece_counts = np.ones(len(tokens), np.int64)
    piece_counts[other_tokens] = others.piece_counts
    first_piece = np.arange(len(tokens))
    first_piece[other_tokens] = len(tokens) + others.first_piece
    tokens_with_spaces = pc.binary_join_element_wise(tokens, "", " ")
    return _PieceTable(
        typed=pa.concat_arrays([tokens_with_spaces, others.typed]),
        words=pa.concat_arrays([pc.if_else(is_plain, words, ""), others.words]),
        first_piece=first_piece,
        piece_counts=piece_counts,
    )
