"""Cut each task's texts at places that correspond, so that the segments can be aligned one by one.

Aligning two texts costs the product of their lengths, so many short alignments are far cheaper than one long
one. `cut_at_anchors` cuts wherever all of a task's texts plainly agree. `cut_long_tasks` is for whatever is
still long after that, and cuts where most of them agree.

In both functions `words` holds the texts of many tasks end to end, in order of task, and `texts_per_task` has
the shape (tasks,).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rapidfuzz.distance import Levenshtein

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges, run_heads
from hrrasa_spark.fields.text.distances import CodedTexts
from hrrasa_spark.fields.text.feature_keys import Keys
from hrrasa_spark.fields.text.words import Words

# A long task is cut about every this many words. Fewer would align faster, but force more doubtful cuts.
_SEGMENT_WORDS = 48
# A forced cut may move this many words either way to find a place where more texts agree.
_SEARCH_RADIUS = _SEGMENT_WORDS // 4
# A text agrees with a cut if it matches the first text for this many words on both sides.
_MATCHED_CONTEXT = 2
# An anchor's position may differ by this many words from that in the first text. The limit keeps every span
# of a segment about as short as its first span, which is the only one that `cut_long_tasks` measures.
_MAX_DRIFT = 12


@dataclass(frozen=True)
class Segments:
    """The segments of all the tasks, in reading order.

    A segment has one *span* of words, which may be empty, from every text of its task. The spans are in order
    of segment, and then of text.

    Attributes:
        task: (segments,) The segment's task.
        text: (spans,) The text that the span is cut from.
        starts: (spans,) The position of the span's first word among all the words.
        lengths: (spans,) The number of words in the span.
    """

    task: Array
    text: Array
    starts: Array
    lengths: Array

    @cached_property
    def word_positions(self) -> Array:
        """The positions of the words of all the spans, end to end. The shape is (words,)."""
        return ranges(self.starts, self.lengths)


@dataclass(frozen=True)
class _Anchors:
    """Words at which a task might be cut. An anchor has as many occurrences as its task has texts.

    Attributes:
        task: (anchors,) The anchor's task.
        size: (anchors,) The number of its occurrences.
        position: (occurrences,) The occurrence's position among all the words, in order of anchor and then
            of position.
    """

    task: Array
    size: Array
    position: Array

    def keep_if_all(self, passes: Array) -> "_Anchors":
        """Keep the anchors whose every occurrence passes a test. `passes` has the shape (occurrences,)."""
        failures = np.bincount(owners(self.size)[~passes], minlength=len(self.size))
        is_kept = failures == 0
        return _Anchors(self.task[is_kept], self.size[is_kept], self.position[np.repeat(is_kept, self.size)])

    def distance_from_first(self, values: Array) -> Array:
        """Return how far each occurrence's value is from the value of its anchor's first occurrence."""
        first_values = values[offsets_of(self.size)[:-1]]
        return np.abs(values - np.repeat(first_values, self.size))

    def are_all_equal(self, values: Array) -> Array:
        """Return, for each occurrence, whether all the occurrences of its anchor have the same value."""
        differing = np.bincount(owners(self.size), self.distance_from_first(values) > 0, len(self.size))
        return np.repeat(differing == 0, self.size)


def cut_at_anchors(words: Words, texts_per_task: Array) -> Segments:
    """Cut before each word that every text has just once, beside the same word and in about the same place.

    Here `the` is no anchor, since the third text has it twice, and nor is `leaves`, whose neighbours differ:

        the fairy leaves at | nine | sharp
        the ferry leaves    | nine | sharp
        the the   leaves at | nine | sharp
    """
    word_text = owners(words.lengths)
    anchors = _words_once_in_every_text(words, word_text, texts_per_task)
    anchors = _keep_in_same_context(anchors, words, word_text)
    anchors = _keep_in_same_order(anchors, words, word_text)
    return _cut_before(anchors, words, texts_per_task)


def _words_once_in_every_text(words: Words, word_text: Array, texts_per_task: Array) -> _Anchors:
    """Find the words that occur exactly once in each text of their task."""
    # One integer holds the task, the word and its position, so a plain sort groups each word's occurrences.
    layout = Keys(len(texts_per_task), len(word_text))
    keys = layout.frame(owners(texts_per_task).take(word_text), np.arange(len(word_text)))
    keys |= (words.ids.astype(np.uint64) << layout.item_bits) & layout.feature_mask
    keys.sort()
    group_starts = np.flatnonzero(run_heads(keys >> layout.item_bits))
    group_sizes = np.diff(group_starts, append=len(keys))
    group_task = (keys.take(group_starts) >> layout.task_shift).view(np.int64)

    # Such a word occurs as often as its task has texts, and its n-th occurrence is in the n-th text.
    groups = np.flatnonzero(group_sizes == texts_per_task.take(group_task))
    task, size = group_task[groups], group_sizes[groups]
    position = (keys.take(ranges(group_starts[groups], size)) & layout.item_mask).view(np.int64)
    expected_text = ranges(offsets_of(texts_per_task)[task], size)
    return _Anchors(task, size, position).keep_if_all(word_text.take(position) == expected_text)


def _keep_in_same_context(anchors: _Anchors, words: Words, word_text: Array) -> _Anchors:
    """Keep the anchors that have the same neighbour on one side in every text, and that drift little."""
    position = anchors.position
    text = word_text.take(position)
    text_start = words.offsets.take(text)
    text_end = words.offsets.take(text + 1)

    edge_of_text = -1  # No word has this id.
    previous_word = np.where(position > text_start, words.ids.take(position - 1), edge_of_text)
    next_word = np.where(position + 1 < text_end, words.ids.take(position + 1, mode="clip"), edge_of_text)
    shares_neighbour = anchors.are_all_equal(previous_word) | anchors.are_all_equal(next_word)
    drift = anchors.distance_from_first(position - text_start)
    return anchors.keep_if_all(shares_neighbour & (drift <= _MAX_DRIFT))


def _keep_in_same_order(anchors: _Anchors, words: Words, word_text: Array) -> _Anchors:
    """Keep the anchors that follow the same number of anchors in every text, since cuts must not cross."""
    anchors_before = offsets_of(np.bincount(anchors.position, minlength=len(word_text)))
    text_start = words.offsets.take(word_text.take(anchors.position))
    rank_in_text = anchors_before.take(anchors.position) - anchors_before.take(text_start)
    return anchors.keep_if_all(anchors.distance_from_first(rank_in_text) == 0)


def _cut_before(anchors: _Anchors, words: Words, texts_per_task: Array) -> Segments:
    """Start a segment at the start of each task, and at each of its anchors."""
    segments_per_task = np.bincount(anchors.task, minlength=len(texts_per_task)) + 1
    segment_task = owners(segments_per_task)
    spans_per_segment = texts_per_task[segment_task]
    span_text = ranges(offsets_of(texts_per_task)[segment_task], spans_per_segment)

    # The sorted cuts give the spans text by text. They are wanted segment by segment.
    cuts = np.sort(np.concatenate([words.offsets, anchors.position]))
    first_cut_of_text = offsets_of(np.repeat(segments_per_task, texts_per_task))
    segment_in_task = np.repeat(ranges(0, segments_per_task), spans_per_segment)
    span_cut = first_cut_of_text.take(span_text) + segment_in_task
    return Segments(segment_task, span_text, cuts.take(span_cut), np.diff(cuts).take(span_cut))


def cut_long_tasks(words: Words, texts_per_task: Array) -> Segments:
    """Cut a long task even if its texts never all agree, so that its cost is linear in its length."""
    first_text = offsets_of(texts_per_task)
    segments_per_task = np.maximum(words.lengths[first_text[:-1]] // _SEGMENT_WORDS, 1)
    segment_task = owners(segments_per_task)
    span_text = ranges(first_text[segment_task], texts_per_task[segment_task])
    first_span = offsets_of(segments_per_task * texts_per_task)

    # Each span starts as its whole text, which is already right for a task that has one segment.
    starts = words.offsets[span_text]
    lengths = words.lengths[span_text]
    for task in np.flatnonzero(segments_per_task > 1):
        task_words = words.take(np.arange(first_text[task], first_text[task + 1]))
        cuts = _forced_cuts(CodedTexts.of(task_words).strings(), segments_per_task[task])
        spans = slice(first_span[task], first_span[task + 1])
        starts[spans] += cuts[:-1].ravel()
        lengths[spans] = np.diff(cuts, axis=0).ravel()
    return Segments(segment_task, span_text, starts, lengths)


def _forced_cuts(texts: Array, segments: int) -> Array:
    """Choose about evenly spaced cuts in the first text, and find the corresponding places in the others.

    Each text is a string with one character for each word. The result has the shape (segments + 1, texts).
    Its first row is zero, and its last row holds the texts' lengths.
    """
    corresponding, agreeing_texts = _match_with_first_text(texts)
    even_cuts = np.arange(1, segments) * len(texts[0]) // segments
    options = even_cuts[:, None] + np.arange(-_SEARCH_RADIUS, _SEARCH_RADIUS)  # (segments - 1, options)
    best_option = agreeing_texts[options].argmax(axis=1)
    cuts = options[np.arange(len(options)), best_option]
    return np.vstack([np.zeros(len(texts), np.int64), corresponding[cuts], [len(text) for text in texts]])


def _match_with_first_text(texts: Array) -> tuple[Array, Array]:
    """Align every text with the first by edit distance. A *place* lies before a word, or after the last.

    Returns:
        The place in each text that corresponds to each place of the first, with the shape (places, texts),
        and the number of texts that match the first around each place, with the shape (places,).
    """
    length = len(texts[0])
    corresponding = np.zeros((length + 1, len(texts)), np.int64)
    agreeing_texts = np.zeros(length + 1)
    for number, text in enumerate(texts):
        # The hint is a guess at the distance. It affects only the speed.
        blocks = Levenshtein.editops(texts[0], text, score_hint=length // 8).as_matching_blocks()
        matches = np.array([(0, 0, 0), *((block.a, block.b, block.size) for block in blocks)])
        start_in_first, start_in_text, sizes = matches.T

        # Between two matching blocks, the places are interpolated.
        ends_in_first = np.stack([start_in_first, start_in_first + sizes], axis=1).ravel()
        ends_in_text = np.stack([start_in_text, start_in_text + sizes], axis=1).ravel()
        corresponding[:, number] = np.interp(np.arange(length + 1), ends_in_first, ends_in_text).round()

        inner_places = np.maximum(sizes + 1 - 2 * _MATCHED_CONTEXT, 0)
        agreeing_texts[ranges(start_in_first + _MATCHED_CONTEXT, inner_places)] += 1
    return corresponding, agreeing_texts
