"""The sentences of `why`, which give the figures of each worker's worst field."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.decisions.review.rules import Decision, FieldReview
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.worker_errors import LEAST_ANSWERS
from hrrasa_spark.pipeline.results.sample import shortened
from hrrasa_spark.pipeline.results.workers import careful_workers, rings_of

_REMOVALS = {
    Reason.BANNED: "They are banned.",
    Reason.FAILED_CHECKPOINT: "They failed the checkpoints.",
}


def explanations(
    workers: pa.Table,
    fields: Sequence[Field],
    reviews: Sequence[FieldReview],
    decision: Array,
    worst_field: Array,
    rows: Array,
) -> pa.Array:
    """Say why the workers in these rows got their decisions."""
    removal_sentences = dict(_REMOVALS)
    for field in fields:
        if field.screen is not None:
            removal_sentences |= field.screen.explanations
    wordings = [
        _Wording(workers, field, review, len(fields) > 1)
        for field, review in zip(fields, reviews, strict=True)
    ]
    removals, rings = workers["reason"].take(rows).to_pylist(), rings_of(workers).take(rows).to_pylist()
    texts, is_careful = [], careful_workers(workers)
    for row, removal, ring in zip(rows.tolist(), removals, rings, strict=True):
        sentences = [removal_sentences[Reason[removal.upper()]]] if removal else []
        sentences += wordings[worst_field[row]].sentences(row, decision[row])
        if ring:
            sentences.append(f"They share errors with other accounts, as ring {ring}.")
        if is_careful[row]:
            sentences.append(
                "They are of a minority that agrees within itself, and may be the side that is right."
            )
        texts.append(" ".join(sentences))
    return pa.array(texts, pa.string())


class _Wording:
    """Puts one field's review into words."""

    def __init__(self, workers: pa.Table, field: Field, review: FieldReview, is_in_form: bool) -> None:
        self._review, self._scale = review, field.metric.scale
        self._answers = f"answers to {field.name}" if is_in_form else "answers"
        self._judged = np.asarray(workers[field.prefix + "n_judged"])
        figures = [workers[field.prefix + name] for name in ("error", "error_low", "error_high")]
        self._figures = np.column_stack([*figures, self._scale.to_reported(review.errors.typical)])

    def sentences(self, row: int, decision: int) -> Iterator[str]:
        review, judged = self._review, int(self._judged[row])
        if judged < LEAST_ANSWERS:
            if decision == Decision.TOO_FEW:
                yield f"Only {judged} of their answers could be checked, and it takes {LEAST_ANSWERS}."
            return
        error, low, high, typical = map(self._scale.format, self._figures[row].tolist())
        yield (
            f"On {judged:,} {self._answers}, their {self._scale.name} is {error} ({low} to {high}), "
            f"where {typical} is typical."
        )
        if (pasted := round(review.pasted[row])) and review.decision[row] < Decision.KEEP:
            yield f"They pasted {pasted:,} of them."
        if review.findings.says_nothing[row]:
            verb = "say" if review.decision[row] == Decision.BLOCK else "may say"
            yield f"Their answers {verb} little or nothing about the tasks."
        if review.findings.is_biased[row]:
            yield self._direction(row)
        if review.findings.is_merely_biased[row]:
            yield "Otherwise they are about as consistent, so they may just be stricter or more lenient."

    def _direction(self, row: int) -> str:
        findings = self._review.findings
        name = shortened(self._review.features[findings.feature[row]])
        own, peers = findings.own_mean[row], findings.peers_mean[row]
        if self._scale.is_bounded:
            habit = f"give '{name}' {'more' if own > peers else 'less'} often"
            figures = f"{own:.0%} against {peers:.0%}"
        else:
            habit = f"rate {name} {'higher' if own > peers else 'lower'}"
            figures = f"by {self._scale.format(abs(own - peers))} on average"
        return f"They {habit} than their peers do on the same tasks ({figures})."
