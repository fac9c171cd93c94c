"""Rebuild hrrasa_spark/fields/text/fitted.json from CrowdSpeech's two dev sets. It needs the extra [models].

    python -m scripts.fit_text FOLDER [--memory FILE]

FOLDER holds crowdspeech-dev-{clean,other}-{crowd.tsv,gt.txt}. The script first fits on each set alone and
scores the other, which gives the figures of docs/quality.md. It then fits on both, and writes the file. On
two cores that takes 20 minutes. Most of the time is the language model's, whose scores FILE keeps for the
next run.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hrrasa_spark import aggregate, evaluate
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.fields.text import fitted as shipped
from hrrasa_spark.fields.text.expected_error import expected_errors
from hrrasa_spark.fields.text.fusion import fused_error
from hrrasa_spark.fields.text.fusion.draft import Draft
from hrrasa_spark.fields.text.fusion.edit_features import edit_features
from hrrasa_spark.fields.text.fusion.edits import Edit, propose_edits
from hrrasa_spark.fields.text.fusion.fuse import Fusion
from hrrasa_spark.fields.text.fusion.language_model import load_language_model
from hrrasa_spark.fields.text.fusion.lexicon import load_lexicon
from hrrasa_spark.fields.text.fusion.revision import Classifier, language_model_features, uncertain_edits
from hrrasa_spark.fields.text.fusion.vote import VoteParameters, second_vote
from hrrasa_spark.fields.text.metric import word_errors
from scripts.bench.data import crowdspeech, word_error_rates
from scripts.fitting.learners import fit_classifier, fit_logistic, fit_vote
from scripts.fitting.misspellings import with_misspellings
from scripts.fitting.samples import Sample, with_fewer_answers

MODEL = "HuggingFaceTB/SmolLM2-135M"
_LANGUAGE = "en"
_DATA_SETS = ("dev-clean", "dev-other")
_LEVELS = (Fusion(), Fusion(_LANGUAGE), Fusion(_LANGUAGE, MODEL))
# The language model is slow, so whatever needs it is fitted on only this many of each data set's samples.
_SAMPLES_WITH_MODEL = 4
# These are the steps of gradient descent for the two classifiers. The second has fewer edits to learn from.
_WORD_LIST_STEPS = 4_000
_MODEL_STEPS = 3_000


@dataclass(frozen=True)
class _LabelledEdits:
    """The edits that are proposed for a sample, with the amount by which each lowers its task's WER."""

    draft: Draft
    edits: list[Edit]
    features: Array  # (edits, features)
    gains: Array  # (edits,)


def make_samples(log: pd.DataFrame, truth: pd.DataFrame) -> list[Sample]:
    """Thin a data set to several overlaps, so that the models suit any. The first has all seven answers."""
    logs = [
        with_fewer_answers(log, 7, 7),
        with_fewer_answers(log, 4, 6),
        with_fewer_answers(with_misspellings(log, truth), 2, 7),
        with_fewer_answers(log, 1, 3),
        with_fewer_answers(log, 6, 6),
        with_fewer_answers(log, 5, 6),
        with_fewer_answers(log, 2, 4),
    ]
    return [Sample(thinned, truth) for thinned in logs]


def fit(data_sets: Sequence[Sequence[Sample]]) -> None:
    """Fit every model to the samples of one or more data sets.

    Each result replaces the package's own parameters in memory, since each step builds on those before it.
    """
    parameters = shipped.fitted()
    # The data sets are interleaved, so that the list starts with the first few samples of every one.
    samples = [sample for same_overlap in zip(*data_sets, strict=True) for sample in same_overlap]
    complete = slice(len(data_sets))
    with_model = slice(_SAMPLES_WITH_MODEL * len(data_sets))

    parameters["expected error"] = _fit_chosen_error(samples)
    parameters["vote"] = asdict(fit_vote(samples[complete]))
    labelled = [_label_edits(sample) for sample in samples]
    word_list_classifier = _fit_word_list_classifier(labelled)
    parameters["edits"] = word_list_classifier.to_json()
    parameters["edits with a model"] = _fit_model_classifier(
        labelled[with_model], word_list_classifier
    ).to_json()
    for fusion in _LEVELS:
        parameters["fused error"][fusion.level] = _fit_fused_error(samples[with_model], fusion)


def _fit_chosen_error(samples: Sequence[Sample]) -> list[float]:
    """Fit the regression that predicts the WER of a task's chosen answer."""
    features = np.concatenate([sample.chosen_features for sample in samples])
    errors = np.concatenate([sample.chosen_errors for sample in samples])
    return fit_logistic(features[:, :-1], errors, offset=features[:, -1])


def _label_edits(sample: Sample) -> _LabelledEdits:
    vote = second_vote(sample.first_vote, sample.statistics, VoteParameters.shipped())
    draft = Draft(sample.networks, vote, load_lexicon(_LANGUAGE))
    edits = propose_edits(draft, draft.is_in_language)
    return _LabelledEdits(draft, edits, edit_features(draft, edits), sample.edit_gains(draft, edits))


def _fit_word_list_classifier(samples: Sequence[_LabelledEdits]) -> Classifier:
    """Fit the classifier that judges every edit."""
    features = np.vstack([sample.features for sample in samples])
    gains = np.concatenate([sample.gains for sample in samples])
    return fit_classifier(features, gains, _WORD_LIST_STEPS)


def _fit_model_classifier(samples: Sequence[_LabelledEdits], first_classifier: Classifier) -> Classifier:
    """Fit the classifier that judges, with the language model, the edits that the first is unsure of."""
    scorer = load_language_model(MODEL).log_probabilities
    features, gains = [], []
    for sample in samples:
        uncertain = uncertain_edits(first_classifier.probabilities(sample.features))
        edits = [sample.edits[edit] for edit in uncertain]
        model_features = language_model_features(sample.draft, edits, scorer)
        features.append(np.hstack([sample.features[uncertain], model_features]))
        gains.append(sample.gains[uncertain])
    return fit_classifier(np.vstack(features), np.concatenate(gains), _MODEL_STEPS)


def _fit_fused_error(samples: Sequence[Sample], fusion: Fusion) -> list[float]:
    """Fit the regression that predicts the WER of a text that is fused with these settings."""
    features, errors = [], []
    for sample in samples:
        voted_tasks = sample.networks.tasks
        fused = fusion.fuse(sample.first_vote, sample.statistics, sample.chosen.take(voted_tasks))
        chosen_error = expected_errors(sample.chosen_features)[voted_tasks]
        features.append(fused_error.features(chosen_error, fused.lengths, fused.uncertainty))
        texts = fused.texts.fill_null(sample.chosen.take(voted_tasks))
        errors.append(word_errors(texts, sample.voted_truths))
    return fit_logistic(np.concatenate(features), np.concatenate(errors))


def describe_quality(log: pd.DataFrame, truth: pd.DataFrame, fusion: Fusion | None) -> str:
    """Run the package on a log, and compare its true WER with the WER that it expects."""
    if fusion:
        result = aggregate(log, fuse=True, language=fusion.language, language_model=fusion.model)
        column = "fused"
    else:
        result = aggregate(log)
        column = "output"
    worst_first = result.tasks.sort_values("expected_error", ascending=False)
    errors = word_error_rates(worst_first, truth, column)
    share_in_worst_fifth = errors[: len(errors) // 5].sum() / errors.sum()
    return (
        f"WER {evaluate(result, truth).scores[column]['wer']:.2f}, "
        f"expected {100 * result.tasks['expected_error'].mean():.2f}, "
        f"with {share_in_worst_fifth:.1%} of it in the fifth of tasks with the most expected error"
    )


class ScoreCache:
    """The language model's score of every text so far. The three fits ask about nearly the same texts."""

    def __init__(self, path: Path | None) -> None:
        """Read the file if it exists, and put the cache in front of the model for the rest of the process."""
        self._path = path
        self._scores: dict[str, float] = json.loads(path.read_text()) if path and path.exists() else {}
        model = load_language_model(MODEL)
        self._score_with_model = model.log_probabilities
        model.log_probabilities = self._log_probabilities  # type: ignore[method-assign]

    def save(self) -> None:
        if self._path:
            self._path.write_text(json.dumps(self._scores))

    def _log_probabilities(self, groups: Sequence[Sequence[str]]) -> list[Array]:
        unscored = [[text for text in group if text not in self._scores] for group in groups]
        unscored = [group for group in unscored if group]
        if unscored:
            for texts, scores in zip(unscored, self._score_with_model(unscored), strict=True):
                self._scores.update(zip(texts, scores.tolist(), strict=True))
        return [np.array([self._scores[text] for text in group]) for group in groups]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--memory", type=Path)
    arguments = parser.parse_args()
    cache = ScoreCache(arguments.memory)
    data = {name: crowdspeech(arguments.folder, name) for name in _DATA_SETS}
    samples = {name: make_samples(log, truth) for name, (log, truth) in data.items()}

    for training, held_out in (_DATA_SETS, _DATA_SETS[::-1]):
        fit([samples[training]])
        log, truth = data[held_out]
        for fusion in (None, *_LEVELS):
            level = fusion.level if fusion else "chosen"
            print(f"{held_out}, {level}: {describe_quality(log, truth, fusion)}", flush=True)
        cache.save()

    fit(list(samples.values()))
    path = Path(shipped.__file__).with_name(shipped.FILE)
    path.write_text(json.dumps(shipped.fitted(), separators=(",", ":")) + "\n")
    cache.save()


if __name__ == "__main__":
    main()
