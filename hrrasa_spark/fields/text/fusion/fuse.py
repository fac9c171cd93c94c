"""Fuse the answers of a batch of tasks. This is the entry point of the package.

The second vote needs statistics of the whole log, so fusion takes two passes over the batches:

    pending = fusion.begin(answers, style=style, clean=True)    # Align the texts and hold the first vote.
    statistics = pending.statistics()                           # The engine adds up those of all batches.
    texts, errors = pending.finish(log_statistics, chosen, expected_error)
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.fields.text import literals
from hrrasa_spark.fields.text.fusion import fused_error, majority
from hrrasa_spark.fields.text.fusion.answers import ScoredAnswers
from hrrasa_spark.fields.text.fusion.candidates import best_distinct_answers, build_networks
from hrrasa_spark.fields.text.fusion.draft import Draft
from hrrasa_spark.fields.text.fusion.fused_error import Level
from hrrasa_spark.fields.text.fusion.language_model import check_model, load_language_model
from hrrasa_spark.fields.text.fusion.lexicon import check_language, load_lexicon
from hrrasa_spark.fields.text.fusion.networks import ConfusionNetworks
from hrrasa_spark.fields.text.fusion.revision import revise
from hrrasa_spark.fields.text.fusion.style import Style, words_for_numbers
from hrrasa_spark.fields.text.fusion.vote import (
    FirstVote,
    VoteParameters,
    VoteStatistics,
    first_vote,
    second_vote,
)
from hrrasa_spark.fields.text.words import join_runs

__all__ = ["FusedTexts", "Fusion", "PendingFusion", "ScoredAnswers", "VoteStatistics"]


@dataclass(frozen=True)
class FusedTexts:
    """The result for the tasks that were voted on, before the house style is applied.

    Attributes:
        texts: (tasks,) The fused text, or null where the chosen answer stands.
        is_transcript: (tasks,) Whether the task's texts keep one word order. If not, it is not fused.
        is_in_language: (tasks,) Whether the voted text is in the given language. It is True if none is given.
        lengths: (tasks,) The number of words that won the vote.
        uncertainty: (tasks, measures) The measures of uncertainty that `fused_error` describes.
    """

    texts: pa.Array
    is_transcript: Array
    is_in_language: Array
    lengths: Array
    uncertainty: Array


@dataclass(frozen=True)
class Fusion:
    """The settings of fusion.

    Attributes:
        language: The code of the language whose word list revises the voted texts, or None for no revision.
        model: The name or folder of a causal language model that helps the revision, or None.
    """

    language: str | None = None
    model: str | None = None

    @property
    def level(self) -> Level:
        """The last step that these settings turn on."""
        if self.model:
            return "model"
        return "language" if self.language else "vote"

    def check(self) -> None:
        """Raise an error, before any work is done, if the model or the word list is not available."""
        if self.model:
            check_model(self.model)
        if self.language:
            check_language(self.language)

    def begin(self, answers: ScoredAnswers, *, style: Style, clean: bool) -> "PendingFusion":
        """Align a batch's texts and hold the first vote. If `clean`, ignore case and punctuation."""
        number_words = words_for_numbers(self.language) if self.language else frozenset()
        text_answer, code = majority.split_off_code(answers, best_distinct_answers(answers))
        networks = build_networks(
            answers,
            text_answer,
            clean=clean,
            prefer_sentences=style.case == "sentence",
            number_words=number_words,
        )
        first = None if networks is None else first_vote(networks)
        return PendingFusion(
            self, style, first, pc.coalesce(majority.settled_texts(answers, number_words), code)
        )

    def fuse(self, first: FirstVote, log: VoteStatistics, chosen: pa.Array) -> FusedTexts:
        """Hold the second vote, and revise its texts if there is a language. `chosen` is (voted tasks,)."""
        networks = first.networks
        vote = second_vote(first, log, VoteParameters.shipped())
        is_transcript = first.word_order.is_transcript(log.moved_words, log.total_words)
        texts, lengths = _voted_texts(networks, vote.winners, is_transcript)
        uncertainty = fused_error.vote_uncertainty(networks, vote)
        if not self.language:
            return FusedTexts(texts, is_transcript, np.ones(len(texts), bool), lengths, uncertainty)

        draft = Draft(networks, vote, load_lexicon(self.language))
        scorer = self._log_probabilities if self.model else None
        is_prose = ~literals.may_be_code(pc.coalesce(texts, chosen))
        revision = revise(draft, is_transcript & draft.is_in_language & is_prose, scorer)
        texts = pc.coalesce(revision.texts, texts)
        uncertainty = np.hstack([uncertainty, fused_error.revision_uncertainty(draft, revision)])
        return FusedTexts(texts, is_transcript, draft.is_in_language, lengths, uncertainty)

    def _log_probabilities(self, groups: list[list[str]]) -> list[Array]:
        """Score texts with the language model, which is loaded only once a batch needs it."""
        assert self.model
        return load_language_model(self.model).log_probabilities(groups)


@dataclass(frozen=True)
class PendingFusion:
    """A batch that has had its first vote, and waits for the statistics of the whole log. It can be pickled.

    Attributes:
        fusion: The settings.
        style: The house style in which the results are written.
        first_vote: The outcome of the first vote, or None if no task of the batch has texts to vote on.
        settled: (tasks,) The text that must stand, because a majority typed it or it is code. Otherwise null.
    """

    fusion: Fusion
    style: Style
    first_vote: FirstVote | None
    settled: pa.Array

    def statistics(self) -> VoteStatistics | None:
        """Return this batch's part of the log's statistics, or None if it has nothing to vote on."""
        return None if self.first_vote is None else self.first_vote.statistics()

    def finish(
        self, log: VoteStatistics | None, chosen: pa.Array, expected_error: Array | None
    ) -> tuple[pa.Array, Array | None]:
        """Return the fused text of every task of the batch, and the word error rate to expect of it.

        A task that had nothing to vote on gets its chosen answer, in the house style. A task that is no
        transcript gets its chosen answer as it was typed. A text that a majority settles replaces either.

        Args:
            log: The sum of the `statistics` of all the batches, or None if none of them had any.
            chosen: (tasks,) The text of each task's chosen answer.
            expected_error: (tasks,) The word error rate expected of the chosen answer. If this is None, so
                is the second result.
        """
        if self.first_vote is None:
            return self._delivered(chosen, np.ones(len(chosen), bool)), expected_error
        assert log is not None, "The log's statistics must include those of this batch."
        voted_tasks = self.first_vote.networks.tasks
        fused = self.fusion.fuse(self.first_vote, log, chosen.take(voted_tasks))

        is_voted = np.zeros(len(chosen), bool)
        is_voted[voted_tasks] = True
        voted_texts = pc.coalesce(fused.texts, chosen.take(voted_tasks))
        is_styled = np.ones(len(chosen), bool)
        is_styled[voted_tasks] = fused.is_transcript
        texts = self._delivered(pc.replace_with_mask(chosen, pa.array(is_voted), voted_texts), is_styled)

        if expected_error is None:
            return texts, None
        errors = expected_error.copy()
        errors[voted_tasks] = self._expected_errors(fused, expected_error[voted_tasks])
        return texts, errors

    def _delivered(self, texts: pa.Array, is_styled: Array) -> pa.Array:
        """Put the settled texts in, and apply the style. The crowd's mere habits do not bind a majority."""
        texts = pc.coalesce(self.settled, texts)
        is_settled = np.asarray(self.settled.is_valid())
        for style, is_own in ((self.style, ~is_settled), (self.style.without_habits(), is_settled)):
            mask = pa.array(is_styled & is_own)
            texts = pc.replace_with_mask(texts, mask, style.apply(texts.filter(mask)))
        return texts

    def _expected_errors(self, fused: FusedTexts, chosen_error: Array) -> Array:
        """Predict the fused texts' errors. A task unlike those that the model was fitted on keeps its own."""
        features = fused_error.features(chosen_error, fused.lengths, fused.uncertainty)
        predicted = fused_error.predict(features, self.fusion.level)
        return np.where(fused.is_transcript & fused.is_in_language, predicted, chosen_error)


def _voted_texts(networks: ConfusionNetworks, winners: Array, is_transcript: Array) -> tuple[pa.Array, Array]:
    """Join each task's winning words into a text, and count them. Both results have the shape (tasks,).

    The text is null if it would be empty, if it would repeat the chosen answer, or if the task is no
    transcript. The chosen answer then stands, with its own spacing and line breaks.
    """
    slot_task = networks.slot_task
    has_word = networks.is_word[winners]  # (slots,)
    lengths = np.bincount(slot_task[has_word], minlength=len(networks.tasks))
    differs_from_chosen = np.bincount(slot_task, ~networks.is_from_chosen[winners]) > 0
    is_rewritten = differs_from_chosen & (lengths > 0) & is_transcript

    written = winners[has_word & is_rewritten[slot_task]]
    words = networks.spelling.typed(networks.spelling_position[written])
    texts = join_runs(words, offsets_of(np.where(is_rewritten, lengths, 0)), "")
    return pc.if_else(is_rewritten, pc.utf8_rtrim_whitespace(texts), None), lengths
