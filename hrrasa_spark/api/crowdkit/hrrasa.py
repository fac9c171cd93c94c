"""crowd-kit's classes for RASA and HRRASA, with its names and shapes, on pandas and on Spark."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from hrrasa_spark.api.crowdkit.attributes import text_tables
from hrrasa_spark.api.crowdkit.estimator import Estimator, gold_frame
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.text.encoders import BUILTIN
from hrrasa_spark.fields.text.field import crowd_kit_text_field

Similarity = Callable[[str, str], float]

_NO_TEXT = "-"  # This stands in for the text where there are only embeddings.


@dataclass(eq=False)
class _Estimator(Estimator):
    """The attributes that all four classes have after a fit."""

    @property
    def embeddings_and_outputs_(self) -> Any:
        """Each task's chosen `output`, and its `embedding`."""
        return self._last.frame("tasks", ["task"], ["output", "embedding"])

    @property
    def texts_(self) -> Any:
        """Each task's chosen text."""
        return self._last.series("tasks", "task", "output", "text")

    @property
    def aggregated_embeddings_(self) -> Any:
        """Each task's consensus embedding, ê."""
        return self._last.series("tasks", "task", "aggregated_embedding", "embedding")

    @property
    def scores_(self) -> Any:
        """Each answer's `output`, its cosine distance from ê as `score`, and its `embedding`, by task."""
        return self._last.frame("answers", ["task"], ["output", "score", "embedding"])

    @property
    def weights_(self) -> Any:
        """Each answer's γ β as `weight`, by task and worker."""
        return self._last.frame("answers", ["task", "worker"], ["weight"])

    @property
    def ranks_(self) -> Any:
        """Each answer's `task`, `output` and `rank`."""
        if not getattr(self, "calculate_ranks", True):
            raise AttributeError("ranks_ needs calculate_ranks=True.")
        return self._last.frame("answers", [], ["task", "output", "rank"])

    @property
    def skills_(self) -> Any:
        """Each worker's reliability β. One who shares no task with another keeps the starting β."""
        return self._last.series("skills", "worker", "skill", "skill")

    @property
    def prior_skills_(self) -> Any:
        """The numerator of each worker's β."""
        return self._last.series("skills", "worker", "prior_skill", "prior_skill")

    @property
    def loss_history_(self) -> list[float]:
        """How much each round changed the skills, from the second round on."""
        return list(self._last.result.manifest["loss_history"])

    def _settings(self) -> dict[str, Any]:
        """Return the constructor's arguments as keywords of `Settings`."""
        raise NotImplementedError

    def _fit(self, data: Any, roles: dict[str, tuple[str, ...]], gold: Any) -> Self:
        settings = Settings(clean=False, gold=gold, scratch=self.scratch, **self._settings())
        self._run(data, roles, crowd_kit_text_field(settings), settings, text_tables)
        return self


@dataclass(eq=False)
class _Rasa(_Estimator):
    n_iter: int = 100
    tol: float = 1e-9
    alpha: float = 0.05

    def _settings(self) -> dict[str, Any]:
        return {"method": "rasa", "n_iter": self.n_iter, "tol": self.tol, "alpha": self.alpha}


@dataclass(eq=False)
class _Hrrasa(_Estimator):
    n_iter: int = 100
    tol: float = 1e-9
    lambda_emb: float = 0.5
    lambda_out: float = 0.5
    alpha: float = 0.05
    calculate_ranks: bool = False
    output_similarity: Similarity | None = None
    guard: bool = False

    def _settings(self) -> dict[str, Any]:
        names = ("n_iter", "tol", "lambda_emb", "lambda_out", "alpha", "output_similarity")
        return {"method": "guarded" if self.guard else "hrrasa"} | {
            name: getattr(self, name) for name in names
        }


class _OnEmbeddings(_Estimator):
    """These classes take a frame with `task`, `worker`, `output` and `embedding`."""

    def fit(self, data: Any, true_embeddings: Any = None) -> Self:
        """Fit the model. `true_embeddings` is a Series by task, or a frame with `task` and `embedding`."""
        if isinstance(self, _Rasa) and not {"output", "text"} & set(getattr(data, "columns", ["output"])):
            data = _with_no_text(data)
        gold = gold_frame(true_embeddings, "embedding")
        roles = {"output": ("output", "text"), "embedding": ("embedding",)}
        return self._fit(data, roles, None if gold is None else _with_no_text(gold))

    def fit_predict(self, data: Any, true_embeddings: Any = None) -> Any:
        """Fit, and return `embeddings_and_outputs_`."""
        return self.fit(data, true_embeddings).embeddings_and_outputs_

    def fit_predict_scores(self, data: Any, true_embeddings: Any = None) -> Any:
        """Fit, and return `scores_`."""
        return self.fit(data, true_embeddings).scores_


@dataclass(eq=False)
class _OnTexts(_Estimator):
    """These classes take a frame with `task`, `worker` and `text`."""

    encoder: str | Callable[[str], Any] = BUILTIN

    def fit(self, data: Any, true_objects: Any = None) -> Self:
        """Fit the model. `true_objects` is a Series of texts by task, or a frame with `task` and `text`."""
        return self._fit(data, {"output": ("text", "output")}, gold_frame(true_objects, "text"))

    def fit_predict(self, data: Any, true_objects: Any = None) -> Any:
        """Fit, and return `texts_`."""
        return self.fit(data, true_objects).texts_

    def fit_predict_scores(self, data: Any, true_objects: Any = None) -> Any:
        """Fit, and return `scores_`."""
        return self.fit(data, true_objects).scores_


@dataclass(eq=False)
class HRRASA(_Hrrasa, _OnEmbeddings):
    """Hybrid Reliability and Representation Aware Sequence Aggregation (Li, SIGIR 2020).

    `output_similarity(a, b)` compares two answers as strings, and is GLEU by default. With `guard`, β is
    updated as in the job's default method, which chooses better answers in fewer rounds.
    """


@dataclass(eq=False)
class RASA(_Rasa, _OnEmbeddings):
    """Reliability Aware Sequence Aggregation: HRRASA with γ = 1."""


@dataclass(eq=False)
class TextHRRASA(_Hrrasa, _OnTexts):
    """HRRASA on texts. `encoder` is a function of one text, a sentence-transformers model or its name."""

    tol: float = 1e-5

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"encoder": self.encoder}


@dataclass(eq=False)
class TextRASA(_Rasa, _OnTexts):
    """RASA on texts. `encoder` is a function of one text, a sentence-transformers model or its name."""

    tol: float = 1e-5

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"encoder": self.encoder}


def _with_no_text(data: Any) -> Any:
    if isinstance(data, pd.DataFrame):
        return data.assign(output=_NO_TEXT)
    return data.drop("output").selectExpr("*", f"'{_NO_TEXT}' AS output")
