"""Split a batch of texts into the words by which answers are compared.

A text is split on white space. With clean-up, which `cleanup.py` defines, it also loses its case, its
Unicode form and its sentence punctuation, so that two workers who wrote the same words agree. Code
loses nothing. Each word is then replaced by its position in the batch's vocabulary, and the texts are laid
end to end:

    texts        ["Hello, world!", "hello again"]
    vocabulary   ["hello", "world", "again"]
    ids          [0, 1, 0, 2]
    offsets      [0, 2, 4]

`Words` holds these arrays. Every later step (GLEU, the built-in encoder, edit distances) works on the
integers, for a whole batch at once, with no Python loop over words.

`Spelling` keeps what the clean-up dropped, which here is ["Hello, ", "world! ", "hello ", "again "], for
the steps that write text back out. `tokenizer.py` does the splitting itself.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import HASH_MULTIPLIER, Array, offsets_of, ranges, scramble, stable_hash
from hrrasa_spark.fields.text import literals
from hrrasa_spark.fields.text.cleanup import STOPS
from hrrasa_spark.fields.text.tokenizer import PieceStream

# A text needs five words to have two 4-grams, of which a sketch takes the least and the greatest.
_LEAST_WORDS_FOR_SKETCH = 5
# This is a second odd multiplier, for combining hashes that `HASH_MULTIPLIER` has already combined.
_SECOND_MIXER = np.uint64(0xC2B2AE3D27D4EB4F)


@dataclass(frozen=True)
class Words:
    """A batch of texts as word ids. Text i is `vocabulary[ids[offsets[i]:offsets[i + 1]]]`.

    Attributes:
        ids: The words of all the texts, end to end, as positions in the vocabulary.
        offsets: Where each text starts in `ids`, and then where the last one ends.
        vocabulary: The distinct words, as strings. It may also hold strings that no text uses.
        hashes: A uint64 for each vocabulary word. Unlike its id, it is the same in every batch.
    """

    ids: Array  # (words,)
    offsets: Array  # (texts + 1,)
    vocabulary: Array  # (vocabulary,)
    hashes: Array  # (vocabulary,)

    @property
    def lengths(self) -> Array:
        """The number of words in each text."""
        return np.diff(self.offsets)

    def take(self, texts: Array) -> "Words":
        """Select the texts at these positions. The vocabulary is shared, and not copied."""
        starts = self.offsets[texts]
        lengths = self.offsets[texts + 1] - starts
        return replace(self, ids=self.ids[ranges(starts, lengths)], offsets=offsets_of(lengths))

    def fingerprints(self) -> Array:
        """Hash each text to a uint64, which is equal for texts with the same words in the same order.

        The fingerprint is Σ hash(word) × multiplier(position of the word in its text), modulo 2⁶⁴.
        """
        lengths = self.lengths
        positions = np.arange(1, lengths.max(initial=0) + 1, dtype=np.uint64)
        multipliers = scramble(positions) | np.uint64(1)  # An odd multiplier loses no bits.
        running_sums = np.zeros(len(self.ids) + 1, np.uint64)
        np.cumsum(self.hashes[self.ids] * multipliers[ranges(0, lengths)], out=running_sums[1:])
        return np.diff(running_sums[self.offsets])

    def sketches(self) -> Array:
        """Hash each text to a uint64 that near copies are likely to share: a MinHash of its 4-grams.

        The sketch combines the least and the greatest hash among the text's 4-grams of words. Changing a
        word of a long text changes few of its 4-grams, so it seldom changes either of those two.
        A text of fewer than five words has no sketch, and gets 0.
        """
        lengths = self.lengths
        four_grams = self._four_gram_hashes()
        sketches = np.zeros(len(lengths), np.uint64)
        long_texts = np.flatnonzero(lengths >= _LEAST_WORDS_FOR_SKETCH)
        if not len(long_texts):
            return sketches

        # A 4-gram that starts at one of a text's last three words runs into the next text.
        starts = self.offsets[long_texts]
        ends = self.offsets[long_texts + 1] - 3
        # `reduceat` reduces between neighbouring bounds, so every second result is a gap between texts.
        # It also wants an element at the last bound, which the appended zero provides.
        bounds = np.stack([starts, ends], axis=1).ravel()
        four_grams = np.append(four_grams, np.uint64(0))
        least = np.minimum.reduceat(four_grams, bounds)[::2]
        greatest = np.maximum.reduceat(four_grams, bounds)[::2]
        sketches[long_texts] = least + greatest * HASH_MULTIPLIER
        return sketches

    def joined(self) -> list[str]:
        """Return each text as a string, with single spaces between its words."""
        words = pa.array(self.vocabulary, pa.string()).take(self.ids)
        return list(join_runs(words, self.offsets, " ").to_numpy(zero_copy_only=False))

    def _four_gram_hashes(self) -> Array:
        """Hash every four neighbouring words of `ids`, whichever texts they are in: (words − 3,)."""
        word_hashes = self.hashes[self.ids]
        bigrams = word_hashes[:-1] * HASH_MULTIPLIER + word_hashes[1:]
        return (bigrams[:-2] * HASH_MULTIPLIER + bigrams[2:] * _SECOND_MIXER) * HASH_MULTIPLIER


@dataclass(frozen=True)
class Spelling:
    """How each word of a `Words` was typed, with the punctuation and the spacing that follow it.

    A piece is a stretch of typed text that holds at most one word. The word at position i of `Words.ids`
    was typed as the pieces `pieces[stream[starts[i]:starts[i] + lengths[i]]]`.

    Attributes:
        pieces: The strings from which all the texts are made.
        stream: The texts, end to end, as positions in `pieces`.
        starts: The position in `stream` of each word's first piece.
        lengths: Each word's number of pieces, which is more than one if punctuation stands alone beside it.
    """

    pieces: pa.Array
    stream: Array  # (pieces in all the texts,)
    starts: Array  # (words,)
    lengths: Array  # (words,)

    def forms(self) -> Array:
        """Give each word an id that is equal for words typed alike but for case and sentence punctuation.

        This is stricter than the clean-up: "air-tight" and "airtight" are one word in two forms.
        """
        bare_pieces = pc.replace_substring_regex(pc.utf8_lower(self.pieces), f"[{STOPS}]", "")
        form_of_piece = np.asarray(bare_pieces.dictionary_encode().indices)
        return form_of_piece[self.stream[self.starts]]

    def exact_forms(self, words: Array) -> Array:
        """Give the words at these positions ids that are equal only if they were typed exactly alike."""
        return np.asarray(self.typed(words).dictionary_encode().indices)

    def typed(self, words: Array) -> pa.Array:
        """Return the words at these positions as they were typed, each with what follows it."""
        lengths = self.lengths[words]
        pieces = self.pieces.take(self.stream[ranges(self.starts[words], lengths)])
        return join_runs(pieces, offsets_of(lengths), "")

    def each(self) -> list[str]:
        """Return every word of the batch as it was typed."""
        return list(self.typed(np.arange(len(self.starts))).to_pylist())


def join_runs(strings: pa.Array, offsets: Array, separator: str) -> pa.Array:
    """Join the strings between offsets: ["a", "b", "c"], [0, 2, 3] and " " → ["a b", "c"]."""
    return pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), strings), separator)


def split_words(texts: pa.Array, clean: bool) -> Words:
    """Split texts on white space. If `clean`, prose loses its case, Unicode form and sentence punctuation."""
    is_code = literals.is_code(texts) if clean else np.zeros(len(texts), bool)
    return _words_of(PieceStream(texts, clean, is_code))


def split_with_spelling(texts: pa.Array, clean: bool, as_prose: bool = False) -> tuple[Words, Spelling]:
    """Split texts as `split_words` does, and also keep how each word was typed.

    With `as_prose`, no text is taken for code.
    """
    is_code = np.zeros(len(texts), bool) if as_prose else literals.is_code(texts)
    pieces = PieceStream(texts, clean, is_code, keeps_line_breaks=True)
    return _words_of(pieces), _spelling_of(pieces)


def _words_of(pieces: PieceStream) -> Words:
    """Drop the pieces that hold no word, and number the distinct words of the rest."""
    encoded = pieces.words.dictionary_encode()
    vocabulary = encoded.dictionary.to_numpy(zero_copy_only=False)
    ids = np.asarray(encoded.indices)[pieces.stream[pieces.is_word]]
    return Words(ids, pieces.word_offsets(), vocabulary, stable_hash(vocabulary))


def _spelling_of(pieces: PieceStream) -> Spelling:
    """Give each word its own piece, and the pieces without a word that follow it."""
    starts = np.flatnonzero(pieces.is_word)
    word_offsets = pieces.word_offsets()
    has_words = np.diff(word_offsets) > 0

    # Punctuation that opens a text follows no word, so it joins the text's first word.
    first_words = word_offsets[:-1][has_words]
    starts[first_words] = pieces.offsets[:-1][has_words]
    lengths = np.diff(starts, append=len(pieces.stream))

    typed, stream = pieces.without_final_spaces_in_unspaced_scripts(has_words)
    return Spelling(typed, stream.astype(np.int32), starts.astype(np.int32), lengths.astype(np.int32))
