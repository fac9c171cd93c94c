"""crowd-kit's ROVER, as a name for fusion."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd

from hrrasa_spark.api.crowdkit.estimator import Estimator, columns_in
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.text.field import text_log_field

_HIDE = {ord(mark): 0xE100 + ord(mark) for mark in "%_.-~/"}  # Those are private-use characters.
_REVEAL = {hidden: mark for mark, hidden in _HIDE.items()}


@dataclass(eq=False)
class ROVER(Estimator):
    """A new text for each task, voted token by token, for a frame with `task` and `text`.

    With a `worker` column, the better workers' votes count for more. `silent` has no effect.
    """

    tokenizer: Callable[[str], list[str]]
    detokenizer: Callable[[list[str]], str]
    silent: bool = True

    @property
    def texts_(self) -> Any:
        """Each task's fused text."""
        fused = self._last.series("tasks", "task", "fused", "text")
        texts = _mapped(fused, partial(_detokenized, self.detokenizer))
        return texts.rename("agg_text") if isinstance(texts, pd.Series) else texts

    def fit(self, data: Any) -> Self:
        """Fuse each task's texts."""
        columns_in(data, {"task": ("task",), "text": ("text",)})
        if "worker" not in data.columns:
            data = _with_own_workers(data)
        settings = Settings(fuse=True, clean=False, blank="answer", anonymous=True, scratch=self.scratch)
        tokens = _mapped(data, partial(_tokenized, self.tokenizer))
        self._run(tokens, {"output": ("text",)}, text_log_field(settings), settings)
        return self

    def fit_predict(self, data: Any) -> Any:
        """Fit, and return `texts_`."""
        return self.fit(data).texts_


def _tokenized(tokenizer: Callable[[str], list[str]], text: str | None) -> str:
    """Join a text's tokens with spaces. Fusion splits at spaces, so any within a token are escaped.

    The marks that escaping leaves are hidden, since fusion would take them for code, which it never splices.
    """
    tokens = tokenizer(text) if isinstance(text, str) else []
    return " ".join(token if token.isalnum() else quote(token) for token in tokens).translate(_HIDE)


def _detokenized(detokenizer: Callable[[list[str]], str], text: str | None) -> str:
    return detokenizer(list(map(unquote, (text or "").translate(_REVEAL).split())))


def _mapped(data: Any, function: Callable[[str | None], str]) -> Any:
    """Apply a function to a Series, or to the column `text` of a pandas or Spark DataFrame."""
    if isinstance(data, pd.Series):
        return data.map(function)
    if isinstance(data, pd.DataFrame):
        return data.assign(text=data["text"].astype(object).map(function))
    from pyspark.sql.functions import udf

    return data.withColumn("text", udf(lambda text: function(text))("text"))


def _with_own_workers(data: Any) -> Any:
    """Add a `worker` column in which no two answers to a task have the same worker."""
    if isinstance(data, pd.DataFrame):
        return data.assign(worker=np.arange(len(data)))
    return data.selectExpr("*", "row_number() OVER (PARTITION BY task ORDER BY text) AS worker")
