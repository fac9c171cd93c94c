"""How likely texts are under a causal language model.

Texts that differ by an edit share all that comes before it. So each group of them is one tree of tokens, laid
out as one sequence in which a token attends only to its ancestors, and what they share is computed once.
"""

import importlib.util
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from hrrasa_spark.core import progress
from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.core.errors import SettingsError, SetupError

_BATCH_TOKENS = 512
_LOGITS_AT_ONCE = 16  # rows, each as long as the vocabulary, so that they stay in the cache
_REPORT_SECONDS = 15


def check_model(name: str) -> None:
    """Before any work is done, and without loading its weights."""
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise SetupError(
            "A model needs the extra [models]: run `pip install '.[models]'` in the project's folder."
        )
    from transformers import AutoConfig

    with _loading(name):
        AutoConfig.from_pretrained(name)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"Cannot load the language model {name!r}: {str(error).splitlines()[0]}"
        ) from error


class _Tree:
    """Node 0 is the start of a text."""

    def __init__(self, start: int, texts: Sequence[Sequence[int]]) -> None:
        self.tokens, self.parents, self.ends = [start], [0], []
        children: dict[tuple[int, int], int] = {}
        for text in texts:
            node = 0
            for token in text:
                child = children.setdefault((node, token), len(self.tokens))
                if child == len(self.tokens):
                    self.tokens.append(token)
                    self.parents.append(node)
                node = child
            self.ends.append(node)
        self.inner = sorted(set(self.parents))  # a leaf predicts nothing, so the model never sees it

    def ancestry(self) -> Array:
        """Nodes × nodes: whether the second is the first, or comes before it in its text."""
        seen = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self.parents):
            seen[node] |= seen[parent]
        return seen


class LanguageModel:
    def __init__(self, name: str) -> None:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer
        from transformers.utils import logging

        logging.disable_progress_bar()
        with _loading(name):
            self._tokenizer = AutoTokenizer.from_pretrained(name)
            model = AutoModelForCausalLM.from_pretrained(name)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        is_quick = (
            torch.cuda.is_bf16_supported()
            if self._device == "cuda"
            else getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()  # torch has no public test
        )
        self._type = torch.bfloat16 if is_quick else torch.float32
        self._model: Any = model.to(self._device, self._type).eval()
        start = self._tokenizer.bos_token_id
        self._start = self._tokenizer.eos_token_id if start is None else start

    def log_chances(self, groups: Sequence[Sequence[str]]) -> list[Array]:
        """Of each text of each group."""
        encoded = self._tokenizer([text for group in groups for text in group], add_special_tokens=False)[
            "input_ids"
        ]
        cuts = offsets_of(np.array(list(map(len, groups)))).tolist()
        trees = [_Tree(self._start, encoded[start:end]) for start, end in pairwise(cuts)]
        sizes = np.array([len(tree.inner) for tree in trees])
        order, done, shown = np.argsort(sizes, kind="stable"), 0, time.monotonic()
        found: dict[int, Array] = {}
        for some in _batches(sizes[order].tolist()):
            found |= dict(
                zip(order[some].tolist(), self._scored([trees[i] for i in order[some]]), strict=True)
            )
            progress.advance(done := done + int(sizes[order[some]].sum()), int(sizes.sum()))
            if time.monotonic() - shown > _REPORT_SECONDS and not progress.is_watched():
                shown = time.monotonic()
                progress.step(f"Language model: {done / sizes.sum():.0%} of this batch")
        return [found[i] for i in range(len(trees))]

    def _scored(self, trees: Sequence[_Tree]) -> list[Array]:
        import torch

        width = max(len(tree.inner) for tree in trees)
        tokens, sees = (
            np.zeros((len(trees), width), np.int64),
            np.tile(np.eye(width, dtype=bool), (len(trees), 1, 1)),
        )
        ancestries, rows = [tree.ancestry() for tree in trees], []
        for i, tree in enumerate(trees):
            size = len(tree.inner)
            tokens[i, :size] = np.array(tree.tokens)[tree.inner]
            sees[i, :size, :size] = ancestries[i][np.ix_(tree.inner, tree.inner)]
            rows.append(i * width + np.searchsorted(tree.inner, tree.parents))

        def tensor(values: Array) -> Any:
            return torch.from_numpy(values).to(self._device)

        with torch.inference_mode():
            mask = torch.where(tensor(sees[:, None]), 0.0, torch.finfo(self._type).min).to(self._type)
            inputs = {
                "input_ids": tensor(tokens),
                "attention_mask": mask,
                "position_ids": tensor(sees.sum(axis=2) - 1),
            }
            logits = self._model(**inputs, use_cache=False).logits.flatten(0, 1)
            totals = torch.cat([each.float().logsumexp(dim=1) for each in logits.split(_LOGITS_AT_ONCE)])
            row, token = tensor(np.concatenate(rows)), tensor(np.concatenate([tree.tokens for tree in trees]))
            steps = (logits[row, token].float() - totals[row]).cpu().numpy()
        by_tree = np.split(steps, np.cumsum(list(map(len, rows)))[:-1])
        return [
            seen[tree.ends, 1:] @ own[1:] for tree, seen, own in zip(trees, ancestries, by_tree, strict=True)
        ]


def _batches(sizes: Sequence[int]) -> Iterator[slice]:
    """Of sizes that rise. A batch is padded to its last."""
    start = 0
    for end, size in enumerate(sizes):
        if end > start and (end + 1 - start) * size > _BATCH_TOKENS:
            yield slice(start, end)
            start = end
    yield slice(start, None)


@cache
def language_model(name: str) -> LanguageModel:
    """Once for each process."""
    return LanguageModel(name)
