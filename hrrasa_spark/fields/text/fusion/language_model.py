"""The log probabilities of texts under a causal language model from the optional package transformers.

    log P(text) = Σ log P(token | the tokens before it),   over the text's tokens

Texts that differ by an edit share all that comes before it. So a group of texts is stored as a prefix tree of
tokens, and what they share is computed once:

    (start) ─ the ─┬─ fairy ─ leaves
                   └─ ferry ─ leaves

The model is given the tree as one sequence, in which a token attends only to its ancestors and has its depth
as its position. Each token then gets the probability that it would have in its own text alone.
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

# One call of the model gets about this many tokens, padding included, which bounds the memory for its logits.
_TOKENS_AT_ONCE = 512
# Logits are normalised this many rows at a time, so that they stay in the processor's cache.
_LOGIT_ROWS_AT_ONCE = 16
# Where there is no progress bar, a line of progress is written this often.
_REPORT_SECONDS = 15


def check_model(name: str) -> None:
    """Raise an error unless the libraries are installed and the model exists. No weights are loaded."""
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise SetupError(
            "A model needs the extra [models]: run `pip install '.[models]'` in the project's folder."
        )
    from transformers import AutoConfig

    with _explain_load_errors(name):
        AutoConfig.from_pretrained(name)


@contextmanager
def _explain_load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"Cannot load the language model {name!r}: {str(error).splitlines()[0]}"
        ) from error


class _PrefixTree:
    """The tokens of a group of texts. Node 0 is the start of every text, and a parent precedes its children.

    Attributes:
        tokens: The token at each node.
        parents: The parent of each node. The root is its own parent.
        last_nodes: The node at which each text ends.
        inner_nodes: The nodes that have children. A leaf predicts nothing, so the model is not given it.
    """

    def __init__(self, start_token: int, texts: Sequence[Sequence[int]]) -> None:
        self.tokens = [start_token]
        self.parents = [0]
        self.last_nodes = []
        children: dict[tuple[int, int], int] = {}
        for text in texts:
            node = 0
            for token in text:
                if (node, token) not in children:
                    children[node, token] = len(self.tokens)
                    self.tokens.append(token)
                    self.parents.append(node)
                node = children[node, token]
            self.last_nodes.append(node)
        self.inner_nodes = sorted(set(self.parents))

    def paths(self) -> Array:
        """Return a mask (nodes, nodes) whose row for a node marks that node and all its ancestors."""
        is_on_path = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self.parents):
            is_on_path[node] |= is_on_path[parent]
        return is_on_path


class LanguageModel:
    """A causal model and its tokenizer. It runs on a GPU if there is one, in bfloat16 where that is fast."""

    def __init__(self, name: str) -> None:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer
        from transformers.utils import logging

        logging.disable_progress_bar()
        with _explain_load_errors(name):
            self._tokenizer = AutoTokenizer.from_pretrained(name)
            model = AutoModelForCausalLM.from_pretrained(name)
        if torch.cuda.is_available():
            self._device = "cuda"
            has_bfloat16 = torch.cuda.is_bf16_supported()
        else:
            self._device = "cpu"
            # Torch has no public test for this, and the private one may be absent.
            has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
        self._dtype = torch.bfloat16 if has_bfloat16 else torch.float32
        self._model: Any = model.to(self._device, self._dtype).eval()
        start_token = self._tokenizer.bos_token_id
        self._start_token = self._tokenizer.eos_token_id if start_token is None else start_token

    def log_probabilities(self, groups: Sequence[Sequence[str]]) -> list[Array]:
        """Return an array for each group, which holds the natural log probability of each of its texts."""
        trees = self._prefix_trees(groups)
        sizes = np.array([len(tree.inner_nodes) for tree in trees])
        # The trees of one call are padded to one size, so those of similar sizes go together.
        by_size = np.argsort(sizes, kind="stable")

        scores: dict[int, Array] = {}
        tokens_done, tokens_in_all = 0, int(sizes.sum())
        last_report = time.monotonic()
        for batch in _batches(sizes[by_size].tolist()):
            numbers = by_size[batch].tolist()
            scores.update(zip(numbers, self._score_trees([trees[number] for number in numbers]), strict=True))
            tokens_done += int(sizes[numbers].sum())
            progress.advance(tokens_done, tokens_in_all)
            if time.monotonic() - last_report > _REPORT_SECONDS and not progress.is_watched():
                last_report = time.monotonic()
                progress.step(f"Language model: {tokens_done / tokens_in_all:.0%} of this batch")
        return [scores[number] for number in range(len(trees))]

    def _prefix_trees(self, groups: Sequence[Sequence[str]]) -> list[_PrefixTree]:
        """Tokenize all the texts in one call, and make a tree of each group."""
        texts = [text for group in groups for text in group]
        tokens = self._tokenizer(texts, add_special_tokens=False)["input_ids"]
        group_starts = offsets_of(np.array([len(group) for group in groups])).tolist()
        return [_PrefixTree(self._start_token, tokens[start:end]) for start, end in pairwise(group_starts)]

    def _score_trees(self, trees: Sequence[_PrefixTree]) -> list[Array]:
        """Return the log probabilities of each tree's texts, from one call of the model."""
        width = max(len(tree.inner_nodes) for tree in trees)
        inputs = np.zeros((len(trees), width), np.int64)
        # A padding token attends to itself alone.
        attends_to = np.tile(np.eye(width, dtype=bool), (len(trees), 1, 1))  # (trees, width, width)
        tree_paths = [tree.paths() for tree in trees]
        parent_rows = []
        for number, (tree, paths) in enumerate(zip(trees, tree_paths, strict=True)):
            inner = tree.inner_nodes
            inputs[number, : len(inner)] = np.array(tree.tokens)[inner]
            attends_to[number, : len(inner), : len(inner)] = paths[np.ix_(inner, inner)]
            # A node's token is predicted by the model's output at the node's parent.
            parent_rows.append(number * width + np.searchsorted(inner, tree.parents))

        node_tokens = np.concatenate([tree.tokens for tree in trees])
        node_scores = self._next_token_scores(inputs, attends_to, np.concatenate(parent_rows), node_tokens)
        scores_by_tree = np.split(node_scores, np.cumsum([len(tree.tokens) for tree in trees])[:-1])
        # A text's score is the sum along its path, without the root, which is given and not predicted.
        return [
            paths[tree.last_nodes, 1:] @ scores[1:]
            for tree, paths, scores in zip(trees, tree_paths, scores_by_tree, strict=True)
        ]

    def _next_token_scores(self, inputs: Array, attends_to: Array, rows: Array, tokens: Array) -> Array:
        """Run the model, and return the log probability that each of `tokens` comes next at its row.

        Args:
            inputs: (trees, width) The tokens that the model reads.
            attends_to: (trees, width, width) Whether the token of a row may attend to that of a column.
            rows: (nodes,) Positions in the flattened `inputs`.
            tokens: (nodes,) The token to score at each of those positions.
        """
        import torch

        def tensor(values: Array) -> Any:
            return torch.from_numpy(values).to(self._device)

        depths = attends_to.sum(axis=2) - 1
        with torch.inference_mode():
            # The mask is added to the attention scores, so the lowest number shuts a token out.
            mask = torch.where(tensor(attends_to[:, None]), 0.0, torch.finfo(self._dtype).min).to(self._dtype)
            output = self._model(
                input_ids=tensor(inputs), attention_mask=mask, position_ids=tensor(depths), use_cache=False
            )
            logits = output.logits.flatten(0, 1)  # (trees × width, vocabulary)
            chunks = logits.split(_LOGIT_ROWS_AT_ONCE)
            log_totals = torch.cat([chunk.float().logsumexp(dim=1) for chunk in chunks])
            row, token = tensor(rows), tensor(tokens)
            return (logits[row, token].float() - log_totals[row]).cpu().numpy()


def _batches(sizes: Sequence[int]) -> Iterator[slice]:
    """Cut sizes that are in rising order into batches that fit in one call, once padded to their last."""
    start = 0
    for end, size in enumerate(sizes):
        padded_tokens = (end + 1 - start) * size
        if end > start and padded_tokens > _TOKENS_AT_ONCE:
            yield slice(start, end)
            start = end
    yield slice(start, None)


@cache
def load_language_model(name: str) -> LanguageModel:
    """Load a model from a hub or a folder, once in each process."""
    return LanguageModel(name)
