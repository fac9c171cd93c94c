"""A block: a batch of whole tasks, reduced to the few numbers that the rounds need.

With a task's squared distances D and weights w that sum to 1, ê = Σ w e is never formed:

    ‖e_k − ê‖² = (Dw)_k − ½ wᵀDw      ‖ê‖² = Σ w ‖e‖² − ½ wᵀDw      ‖ê − ê′‖² = −½ (w − w′)ᵀD(w − w′)
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from hrrasa_spark.core.arrays import Array, offsets_of, owners, ranges, ratio, squared_distances
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Block, Parameters
from hrrasa_spark.fields.reliability import without_self_influence
from hrrasa_spark.fields.text.similarity import MOST_VARIANTS, closeness
from hrrasa_spark.fields.text.vectors import Vectors
from hrrasa_spark.fields.voices import Voices, defences

# γ divides a residual. Under the guard one degenerate answer counts for at most 20 ordinary ones.
_GUARDED_GAMMA_FLOOR = 0.05
_LEAST_VOICE = 1e-6
_UNRELATED = 0.15  # GLEU
_FAR = 0.3  # as a share of ‖e‖², which is a cosine under 0.85


@dataclass(frozen=True)
class Consensus:
    """Where ê lies under some β."""

    weight: Array  # by answer: γ β
    total: Array  # by task: Σ γ β
    mix: Array  # by variant: its share in ê
    distance: Array  # by variant: ‖e − ê‖²
    norm: Array  # by task: ‖ê‖²


@dataclass(frozen=True)
class TextBlock(Block):
    """Answers are in order of task, and so are variants, which are a task's distinct answers."""

    variant: Array  # by answer
    gamma: Array  # by variant
    norms: Array  # by variant: ‖e‖²
    sketches: Array  # by variant: near copies share one. The lowest bit is set for a text of a few words.
    sizes: Array  # by task: its number of variants
    truth: Array  # by task: the variant that is its true answer, or -1
    triangles: Array  # the upper triangle of each task's D, end to end
    similarities: Array  # sim(a, a′) likewise, or NaN where γ has no use for it
    large: dict[int, Vectors]  # the tasks that keep their vectors in place of a triangle
    guard: bool
    lambdas: tuple[float, float] | None
    voices: Voices | None = None

    @cached_property
    def variant_task(self) -> Array:
        return owners(self.sizes)

    @property
    def is_gold(self) -> Array:
        return self.truth >= 0

    @cached_property
    def fitted(self) -> Array:
        """By task. A lone answer says nothing about its worker, unless the guard has gold for it."""
        return (self.overlap > 1) | (self.guard & (self.truth >= 0))

    @cached_property
    def voice_counts(self) -> Array:
        """By task."""
        return self.overlap if self.voices is None else self.voices.counts(self.task)

    def under(self, parameters: Parameters) -> "TextBlock":
        """The block as the defences have it: with γ measured between voices, and a closed set as codes."""
        voices, is_closed = Voices.of(self, parameters), bool(parameters.crowd.get("is closed"))
        if voices is None and not is_closed:
            return self
        return self.remembered(partial(self._under, voices, is_closed), "under", *defences(parameters))

    def _under(self, voices: Voices | None, is_closed: bool) -> "TextBlock":
        block = replace(self, voices=voices)
        if is_closed:
            pairs = np.zeros(len(self.triangles))
            block = replace(block, norms=np.ones(len(self.norms)), triangles=pairs + 2, similarities=pairs)
        changed = (
            np.bincount(self.task, voices.weight < 1) > 0 if voices and not is_closed else self.sizes > 0
        )
        return replace(block, gamma=block._gamma_between_voices(changed & (self.sizes <= MOST_VARIANTS)))

    def weights(self, beta: Array) -> Array:
        """Each answer's γ β, times its voice. `beta` is in the order of `keys`."""
        return beta[self.worker] * self._answer_gamma

    def consensus(self, beta: Array) -> Consensus:
        """ê = Σ γ β e / Σ γ β, or the true answer."""
        weight, total, mix = self._mix(beta)
        pull = self.distances_times(mix)
        spread = 0.5 * self._by_task(mix * pull)
        distance = np.maximum(pull - spread[self.variant_task], 0)
        norm = np.maximum(self._by_task(mix * self.norms) - spread, 0)
        return Consensus(weight, total, mix, distance, norm)

    def round(self, parameters: Parameters) -> Tally:
        return self.under(parameters)._round(parameters)

    def _round(self, parameters: Parameters) -> Tally:
        """Each worker's Σ ‖e − ê‖² / γ, and the two sums that make the loss."""
        now, is_open = self.consensus(parameters["beta"]), (self.truth < 0)[self.task]
        gamma = np.maximum(self.gamma, _GUARDED_GAMMA_FLOOR) if self.guard else self.gamma
        residual = (now.distance / gamma * self.fitted[self.variant_task])[self.variant]
        sums = {}
        if self.guard:
            own = self.voices.pooled(now.weight) if self.voices else now.weight
            residual = without_self_influence(residual, own / now.total[self.task] * is_open)
        if self.voices:  # an answer with no other voice beside it is as good as lone
            is_alone = (
                is_open & self.fitted[self.task] & (self.voice_counts[self.task] + self.voices.is_pasted < 2)
            )
            residual[is_alone] = 0
            sums["unopposed"] = self.recorded(is_alone)
        totals = {"size": float((now.norm * self.fitted).sum())}
        if "previous" in parameters.by_worker:
            step = now.mix - self._mix(parameters["previous"])[2]
            totals["moved"] = max(0.0, -0.5 * float((step * self.distances_times(step)).sum()))
        return self.tally(totals, residuals=self.recorded(residual), **sums)

    def distances(self, stack: Array, parameters: Parameters) -> Array:
        variant = self.variant[stack]
        if parameters.crowd.get("is closed"):
            return (variant[:, :, None] != variant[:, None, :]).astype(float)
        distances = self.between(self.triangles, variant[:, :, None], variant[:, None, :], 0.0)
        task = self.task[stack[:, 0]]
        for large in self.large.keys() & set(task[self.sizes[task] > MOST_VARIANTS].tolist()):
            gram = self.large[large].gram(variant[task == large] - self._starts[large])
            distances[task == large] = squared_distances(gram)
        return distances

    def prints(self, parameters: Parameters) -> Array | None:
        """Anyone may type a few words by chance, so those are a paste only if one worker repeats them."""
        if parameters.crowd.get("is closed"):
            return None
        sketches = self.sketches[self.variant]
        return sketches + (sketches & np.uint64(1)) * self.keys[self.worker]

    def unrelated(self, stack: Array) -> Array:
        variant = self.variant[stack]
        return self.between(self._is_unrelated, variant[:, :, None], variant[:, None, :], False, False)

    def between(self, triangles: Array, left: Array, right: Array, same: Any, large: Any = np.nan) -> Array:
        """Look pairs of one task's variants up. One with itself gives `same`, and a large task `large`."""
        low, high = np.minimum(left, right), np.maximum(left, right)
        at = np.where(low == high, -2, np.maximum(self._row_bases[low] + high, -1))
        return np.append(triangles, np.array([same, large], triangles.dtype))[at]

    def _gamma_between_voices(self, tasks: Array) -> Array:
        """γ as `Comparison.run` has it, for these tasks, with each answer counted by its voice."""
        assert self.lambdas
        voice = self.voices.weight if self.voices else np.ones(len(self.worker))
        counts, own = np.bincount(self.variant, voice, len(self.gamma)), np.zeros(len(self.gamma))
        answers = np.flatnonzero(tasks[self.task])
        np.maximum.at(
            own, self.variant[answers], (self.voices.pooled(voice) if self.voices else voice)[answers]
        )

        rows = np.flatnonzero(tasks[self.variant_task])
        left, right = np.repeat(rows, self._widths[rows]), ranges(rows + 1, self._widths[rows])
        at = self._row_bases[left] + right
        agreement = self.lambdas[0] * closeness(self.triangles[at], self.norms[left], self.norms[right])
        agreement += self.lambdas[1] * np.nan_to_num(self.similarities[at])
        agreed = counts - own
        for one, other in ((left, right), (right, left)):
            agreed += np.bincount(one, agreement * counts[other], len(counts))
        others = self._by_task(counts)[self.variant_task] - own
        gamma = np.clip(ratio(agreed, others * (others > _LEAST_VOICE), 1.0), _GUARDED_GAMMA_FLOOR / 10, 1)
        return np.where(tasks[self.variant_task], gamma, self.gamma)

    def _mix(self, beta: Array) -> tuple[Array, Array, Array]:
        weight = self.weights(beta)
        mix: Array = np.bincount(self.variant, weight, len(self.gamma))
        total = self._by_task(mix)
        mix /= total[self.variant_task]
        known = self.truth >= 0
        if known.any():
            mix[known[self.variant_task]] = 0
            mix[self.truth[known]] = 1
        return weight, total, mix

    def distances_times(self, weights: Array) -> Array:
        """D w for every task at once."""
        upper, lower = self._halves
        product: Array = upper @ weights + lower @ weights
        for task, vectors in self.large.items():
            own = slice(self._starts[task], self._starts[task + 1])
            w, norms = weights[own], self.norms[own]
            product[own] = norms * w.sum() + norms @ w - 2 * vectors.dots(w)
        return product

    def _by_task(self, values: Array) -> Array:
        return np.bincount(self.variant_task, values)

    @cached_property
    def _answer_gamma(self) -> Array:
        return self.gamma[self.variant] * (self.voices.weight if self.voices else 1)

    @cached_property
    def _starts(self) -> Array:
        return offsets_of(self.sizes)

    @cached_property
    def _widths(self) -> Array:
        """By variant: the length of its row of the triangle."""
        widths = np.repeat(self._starts[1:], self.sizes) - np.arange(1, len(self.gamma) + 1)
        return widths * np.repeat(self.sizes <= MOST_VARIANTS, self.sizes)

    @cached_property
    def _row_bases(self) -> Array:
        """By variant: add a later variant for their place in the triangles. Far below 0 in a large task."""
        bases = offsets_of(self._widths)[:-1] - np.arange(1, len(self.gamma) + 1)
        return np.where(np.repeat(self.sizes <= MOST_VARIANTS, self.sizes), bases, -(2**40))

    @cached_property
    def _is_unrelated(self) -> Array:
        """By pair: no more words in common than any two texts have, and embeddings far apart."""
        return ~(self.similarities >= _UNRELATED) & (
            self.triangles > _FAR * np.repeat(self.norms, self._widths)
        )

    @cached_property
    def _halves(self) -> tuple[sparse.csr_matrix, sparse.csc_matrix]:
        """The triangles as one block-diagonal matrix, and its transpose."""
        after = np.arange(1, len(self.gamma) + 1)
        parts = (self.triangles, ranges(after, self._widths), offsets_of(self._widths))
        upper = sparse.csr_matrix(parts, shape=(len(after), len(after)))
        return upper, upper.T
