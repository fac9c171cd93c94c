"""Rebuild hrrasa_spark/fields/text/fitted.json from CrowdSpeech's two dev sets. It needs the extra [models].

    python -m scripts.fit_text FOLDER [--memory FILE]

FOLDER holds crowdspeech-dev-{clean,other}-{crowd.tsv,gt.txt}. It first fits on each set alone and scores the
other, which gives the figures of docs/quality.md, and then fits on both. On two cores it takes 20
minutes, most of it the language model's, whose work FILE keeps for another time.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hrrasa_spark import aggregate, evaluate
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.text import fitted as shipped
from hrrasa_spark.fields.text.expected_error import expected_errors
from hrrasa_spark.fields.text.fusion import revision
from hrrasa_spark.fields.text.fusion.edits import Draft, edits_of
from hrrasa_spark.fields.text.fusion.evidence import evidence_of
from hrrasa_spark.fields.text.fusion.fuse import Fusion, error_features
from hrrasa_spark.fields.text.fusion.language_model import language_model
from hrrasa_spark.fields.text.fusion.lexicon import lexicon
from hrrasa_spark.fields.text.fusion.vote import Constants
from hrrasa_spark.fields.text.metrics import word_errors
from scripts.bench.data import crowdspeech, word_error_rates
from scripts.fitting import learners
from scripts.fitting.samples import Sample, with_slips

MODEL = "HuggingFaceTB/SmolLM2-135M"
_SETS = ("dev-clean", "dev-other")
_LEVELS = (Fusion(), Fusion("en"), Fusion("en", MODEL))


def samples_of(log: pd.DataFrame, truth: pd.DataFrame) -> list[Sample]:
    """The first four are for the language model too."""
    read = [
        Sample(log, truth, 7, 7),
        Sample(log, truth, 4, 6),
        Sample(with_slips(log, truth), truth, 2, 7),
        Sample(log, truth, 1, 3),
    ]
    return read + [Sample(log, truth, *overlap) for overlap in ((6, 6), (5, 6), (2, 4))]


def fit(sets: Sequence[Sequence[Sample]]) -> None:
    """Into the package's own parameters, since each step builds on those before it."""
    found, samples = shipped.fitted(), [each for turn in zip(*sets, strict=True) for each in turn]
    read = samples[: 4 * len(sets)]
    features, errors = (
        np.concatenate([getattr(each, name) for each in samples]) for name in ("features", "errors")
    )
    found["expected error"] = learners.logistic(features[:, :-1], errors, features[:, -1])
    found["vote"] = learners.vote_constants(samples[: len(sets)])

    drafts = [
        Draft(each.ballot, each.ballot.count(each.votes, Constants(**found["vote"])), lexicon("en"))
        for each in samples
    ]
    edits = [edits_of(draft, draft.is_in_language) for draft in drafts]
    evidence = list(map(evidence_of, drafts, edits))
    gains = list(map(Sample.gains, samples, drafts, edits))
    found["edits"] = learners.network(np.vstack(evidence), np.concatenate(gains), 4_000)

    rows, doubted = [], []
    for draft, own, known, gain in zip(drafts[: len(read)], edits, evidence, gains, strict=False):
        at = revision.doubtful(revision.judged(known, found["edits"]))
        rows.append(
            np.hstack(
                [known[at], revision.readings(draft, [own[i] for i in at], language_model(MODEL).log_chances)]
            )
        )
        doubted.append(gain[at])
    found["edits with a model"] = learners.network(np.vstack(rows), np.concatenate(doubted), 3_000)

    for fusion in _LEVELS:
        parts = zip(*(_fused_errors(fusion, each) for each in read), strict=True)
        found["fused error"][fusion.level] = learners.logistic(*map(np.concatenate, parts))


def _fused_errors(fusion: Fusion, sample: Sample) -> tuple[Array, Array]:
    fused, at = fusion.fuse(sample.ballot, sample.votes), sample.ballot.tasks
    errors = word_errors(fused.texts.fill_null(sample.chosen.take(at)), sample.truths.take(at))
    return error_features(fused, expected_errors(sample.features)[at]), errors


def scored(log: pd.DataFrame, truth: pd.DataFrame, fusion: Fusion | None) -> str:
    settings = {"fuse": True, "language": fusion.language, "language_model": fusion.model} if fusion else {}
    result, column = aggregate(log, **settings), "fused" if fusion else "output"  # type: ignore[arg-type]
    errors = word_error_rates(result.tasks.sort_values("expected_error", ascending=False), truth, column)
    return (
        f"WER {evaluate(result, truth).scores[column]['wer']:.2f}, "
        f"expected {100 * result.tasks['expected_error'].mean():.2f}, "
        f"with {errors[: len(errors) // 5].sum() / errors.sum():.1%} of it in the most doubted fifth"
    )


def remember_readings(known: dict[str, float]) -> None:
    """The three fits ask the model about nearly the same texts."""
    read = (model := language_model(MODEL)).log_chances

    def remembering(groups: Sequence[Sequence[str]]) -> list[Array]:
        if new := [some for group in groups if (some := [text for text in group if text not in known])]:
            for texts, chances in zip(new, read(new), strict=True):
                known.update(zip(texts, chances.tolist(), strict=True))
        return [np.array([known[text] for text in group]) for group in groups]

    model.log_chances = remembering  # type: ignore[method-assign]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--memory", type=Path)
    given = parser.parse_args()
    remember_readings(
        known := json.loads(given.memory.read_text()) if given.memory and given.memory.exists() else {}
    )
    logs = {name: crowdspeech(given.folder, name) for name in _SETS}
    samples = {name: samples_of(*logs[name]) for name in _SETS}
    for used, other in (_SETS, _SETS[::-1]):
        fit([samples[used]])
        for fusion in (None, *_LEVELS):
            print(
                f"{other}, {fusion.level if fusion else 'chosen'}: {scored(*logs[other], fusion)}",
                flush=True,
            )
        if given.memory:
            given.memory.write_text(json.dumps(known))
    fit(list(samples.values()))
    Path(shipped.__file__).with_name(shipped.FILE).write_text(
        json.dumps(shipped.fitted(), separators=(",", ":")) + "\n"
    )
    if given.memory:
        given.memory.write_text(json.dumps(known))


if __name__ == "__main__":
    main()
