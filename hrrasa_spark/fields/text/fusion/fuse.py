"""From a ballot to each task's fused text, and the WER to expect of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit, logit

from hrrasa_spark.core.arrays import Array, offsets_of, owners
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.text.fitted import fitted
from hrrasa_spark.fields.text.fusion import revision
from hrrasa_spark.fields.text.fusion.edits import Draft, edits_of
from hrrasa_spark.fields.text.fusion.language_model import check_model, language_model
from hrrasa_spark.fields.text.fusion.lexicon import check_language, lexicon
from hrrasa_spark.fields.text.fusion.style import Style
from hrrasa_spark.fields.text.fusion.vote import Ballot, Constants
from hrrasa_spark.fields.text.words import join_runs


class Fused(NamedTuple):
    """By the ballot's task."""

    texts: pa.Array  # null where the chosen answer stands
    is_transcript: Array
    doubts: Array  # tasks × features: per word, what the vote and the revision are unsure of
    is_in_language: Array
    lengths: Array  # in words


@dataclass(frozen=True)
class Fusion:
    language: str | None = None
    model: str | None = None

    @property
    def level(self) -> str:
        return "model" if self.model else "language" if self.language else "vote"

    def check(self) -> None:
        if self.model:
            check_model(self.model)
        if self.language:
            check_language(self.language)

    def finished(
        self, ballot: Ballot | None, style: Style, log: Tally, chosen: pa.Array, expected: Array | None
    ) -> dict[str, Any]:
        """For all of a block's tasks, given each one's chosen answer and the error expected of that."""
        texts, is_styled = chosen, np.ones(len(chosen), bool)
        if ballot:
            fused, at = self.fuse(ballot, log), ballot.tasks
            is_voted = np.isin(np.arange(len(chosen)), at)
            texts = pc.replace_with_mask(
                chosen, pa.array(is_voted), pc.coalesce(fused.texts, chosen.take(at))
            )
            is_styled[at] = fused.is_transcript
            if expected is not None:
                expected = expected.copy()
                expected[at] = self._expected_errors(fused, expected[at])
        found = {"fused": pc.if_else(is_styled, style.applied(texts), texts)}
        return found if expected is None else found | {"expected_error": expected}

    def fuse(self, ballot: Ballot, log: Tally) -> Fused:
        count, is_transcript = ballot.count(log, Constants(**fitted()["vote"])), ballot.are_transcripts(log)
        task, winners = owners(ballot.slots), count.winners
        is_written = ballot.place[winners] >= 0
        lengths = np.bincount(task[is_written], minlength=len(ballot.tasks))
        differs = (np.bincount(task, ~ballot.as_chosen[winners]) > 0) & (lengths > 0) & is_transcript
        words = ballot.spelling.typed(ballot.place[winners[is_written & differs[task]]])
        texts = pc.if_else(
            differs, pc.utf8_trim_whitespace(join_runs(words, offsets_of(lengths * differs), "")), None
        )
        doubts = [
            np.bincount(task, 1 - count.chance[winners]),
            np.bincount(task, (1 - count.share[winners]) ** 2),
        ]
        is_in_language = np.ones(len(lengths), bool)
        if self.language:
            draft = Draft(ballot, count, lexicon(self.language))
            is_in_language = draft.is_in_language
            texts, more = self._revised(draft, texts, is_transcript & is_in_language)
            doubts += more
        return Fused(
            texts,
            is_transcript,
            np.column_stack(doubts) / np.maximum(lengths, 1)[:, None],
            is_in_language,
            lengths,
        )

    def _expected_errors(self, fused: Fused, of_chosen: Array) -> Array:
        ours = expit(error_features(fused, of_chosen) @ fitted()["fused error"][self.level])
        return np.where(fused.is_transcript & fused.is_in_language, ours, of_chosen)

    def _revised(self, draft: Draft, texts: pa.Array, is_open: Array) -> tuple[pa.Array, list[Array]]:
        unknown = np.bincount(owners(np.diff(draft.bounds)), draft.frequency[draft.words] < 2, len(texts))
        if not (edits := edits_of(draft, is_open)):
            return texts, [unknown, 0 * unknown]
        chances = revision.chances_of(
            draft, edits, language_model(self.model).log_chances if self.model else None
        )
        made = revision.best_edits(edits, chances)
        changed = revision.revised(draft, [edits[i] for i in made])
        regret = np.minimum(chances[:, 0], chances[:, 2]) + chances[:, 1] / 4
        left = np.bincount([edit.task for edit in edits], regret, len(texts))
        return pc.coalesce(pa.array(map(changed.get, range(len(texts))), pa.string()), texts), [unknown, left]


def error_features(fused: Fused, of_chosen: Array) -> Array:
    doubts = np.minimum(fused.doubts, 2)
    chosen = logit(np.clip(of_chosen, 1e-4, 1 - 1e-4))
    shortness = 1 / np.sqrt(np.maximum(fused.lengths, 3))
    return np.column_stack(
        [np.ones(len(chosen)), chosen, shortness, shortness**2, np.sqrt(doubts), np.log(doubts + 0.01)]
    )
