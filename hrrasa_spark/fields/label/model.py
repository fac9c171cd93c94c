"""Each worker's accuracy and confusion matrix, learnt on the driver.

A matrix is shrunk toward the worker's own accuracy times the crowd's pattern of errors. Its diagonal needs
only a few answers to leave that, and the pattern many. A good worker's errors keep closer to the crowd's
usual confusions than a poor one's do.
"""

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.tally import Bundle, Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.handover import Columns
from hrrasa_spark.fields.label.block import CLASS_BITS, FEW_CLASSES
from hrrasa_spark.fields.label.classes import Classes
from hrrasa_spark.fields.reliability import readable
from hrrasa_spark.fields.voices import gold_trust

_IMAGINED_ANSWERS = 2  # of the crowd's accuracy, added to each worker's own
_IMAGINED_IN_CLASS = 3  # of the worker's accuracy, added to their answers to each class
_IMAGINED_ERRORS = 10  # in the crowd's pattern, added to their errors on each class
_IMAGINED_IN_CROWD = 20  # answers to each class, with errors spread evenly, added to the crowd's
_FEW_ANSWERS = 10  # from the worker behind the usual answer, at which the first two are doubled
_FIRST_GUESS = 0.75  # of the crowd's accuracy
_MATRIX_CELLS = 2_000_000  # the busiest workers get matrices of their own, and the rest share one by accuracy
_TIERS = logit(np.linspace(0.02, 0.98, 49))


class Accuracies:
    """A worker is one number, the chance that an answer of theirs is right."""

    tolerance = 1e-6
    most_rounds: int | None = 8  # later ones only fit the errors that workers share

    def __init__(self, today: Tally, earlier: Tally) -> None:
        self._keys, self._earlier = today.keys, earlier
        self.has_evidence = bool(today["compared"].any())
        # Where the whole crowd often misses gold, a middling worker still tells much, so the bar comes down.
        score, best = today["gold score"], today["gold best"]
        self._trust = gold_trust(score, best * np.sqrt((score.sum() + 1) / (best.sum() + 1)))
        self._answers, self._errors = earlier["evidence"], earlier["residuals"]
        self._fixed = {"trust": self._trust} if (self._trust < 1).any() else {}
        self.parameters = Parameters(self._keys, self._fixed)
        if self._answers.any() or not self.has_evidence:
            self.parameters = self.parameters.plus(Parameters(self._keys, {"accuracy": self._accuracy}))

    def update(self, sums: Bundle) -> float:
        before, today = self._accuracy, sums["workers"].aligned(self._keys)
        self._answers = self._earlier["evidence"] + today["answers"]
        self._errors = self._earlier["residuals"] + today["answers"] - today["right"]
        self.parameters = self.parameters.plus(self._learnt(sums["counts"]))
        return float((self._accuracy - before) ** 2 @ today["answers"] / (today["answers"].sum() or 1))

    def columns(self) -> Columns:
        """Skill is the crowd's share of errors over the worker's."""
        skill, is_unknown = (
            readable((1 - self._usual) / (1 - self._accuracy) * self._trust),
            self._answers == 0,
        )
        columns = {
            "skill": pa.array(skill, mask=is_unknown),
            "accuracy": pa.array(self._accuracy, mask=is_unknown),
        }
        return columns | {"evidence": self._answers.astype(float), "residuals": self._errors.astype(float)}

    def _learnt(self, counts: Tally) -> Parameters:
        return Parameters(self._keys, {"accuracy": self._accuracy})

    @property
    def _usual(self) -> float:
        return float(
            (self._answers.sum() - self._errors.sum() + 4 * _FIRST_GUESS) / (self._answers.sum() + 4)
        )

    @property
    def _accuracy(self) -> Array:
        imagined = _IMAGINED_ANSWERS * self._caution
        right = self._answers - self._errors + imagined * self._usual
        return np.clip(right / (self._answers + imagined), 1e-6, 1 - 1e-6)

    @property
    def _caution(self) -> float:
        """Where the usual worker has few answers, the rounds would make much of chance differences."""
        return 1 + _FEW_ANSWERS * float(self._answers.sum() + 1) / float((self._answers**2).sum() + 1)


class ManyClasses(Accuracies):
    """The crowd's confusions are kept only where they were seen, and every worker shares them."""

    def __init__(self, today: Tally, earlier: Tally, classes: Classes) -> None:
        super().__init__(today, earlier)
        self._size = len(classes.hashes)
        shares = (classes.counts + 1) / (classes.counts.sum() + self._size)
        crowd = {"classes": classes.hashes, "shares": shares} | self._learnt(Tally()).crowd
        self.parameters = self.parameters.plus(Parameters(self._keys, {}, crowd))

    def _learnt(self, counts: Tally) -> Parameters:
        """Each confusion's first sighting goes to those never seen, or one error would explain itself."""
        true, seen = (counts.keys >> CLASS_BITS).astype(np.int64), np.maximum(counts["count"] - 1, 0)
        every, repeated = (np.bincount(true, each, self._size + 1) for each in (counts["count"], seen))
        errors = Tally(counts.keys, {"count": seen}).where(seen > 0)
        crowd = {
            "errors": errors,
            "all": every + _IMAGINED_ERRORS,
            "unseen": every - repeated + _IMAGINED_ERRORS,
        }
        return Parameters(self._keys, {"accuracy": self._accuracy}, crowd)


class Matrices(Accuracies):
    def __init__(self, today: Tally, earlier: Tally, classes: Classes) -> None:
        super().__init__(today, earlier)
        self._size = len(classes.hashes)
        self._busiest = np.argsort(-today["compared"], kind="stable")[: _MATRIX_CELLS // self._size**2]
        self.parameters = Parameters(
            self._keys, self._fixed | {"slot": self._slots()}, {"classes": classes.hashes}
        )
        if not self.has_evidence:
            self.parameters = self.parameters.plus(self._learnt(Tally()))

    def _slots(self) -> Array:
        """By worker: the matrix that is theirs. Those that are shared come after the busiest workers' own."""
        slots = len(self._busiest) + np.searchsorted((_TIERS[1:] + _TIERS[:-1]) / 2, logit(self._accuracy))
        slots[self._busiest] = np.arange(len(self._busiest))
        return slots.astype(np.int32)

    def _learnt(self, found: Tally) -> Parameters:
        size, own, identity = self._size, len(self._busiest), np.eye(self._size)
        counts = np.zeros((own + len(_TIERS), size, size))  # slots × true × given
        if len(found.keys):
            counts[found.keys.astype(np.int64)] = found["given by true"].transpose(0, 2, 1)
        even = self._usual * identity + (1 - self._usual) * (1 - identity) / max(size - 1, 1)
        crowd = counts.sum(axis=0) + _IMAGINED_IN_CROWD * even
        diagonal = np.clip(np.diag(crowd) / crowd.sum(axis=1), 1e-6, 1 - 1e-6)
        counts[own:] = 0
        rows, right = counts.sum(axis=2), np.einsum("wkk->wk", counts)

        # A worker is as much better than the crowd, in log odds, on every class as on those that they met.
        accuracy = np.append(logit(self._accuracy[self._busiest]), _TIERS)
        expected = (rows @ diagonal + _IMAGINED_ANSWERS * self._usual) / (
            rows.sum(axis=1) + _IMAGINED_ANSWERS
        )
        guess = expit(logit(diagonal) + (accuracy - logit(expected))[:, None])
        imagined = _IMAGINED_IN_CLASS * self._caution
        hits = np.clip((right + imagined * guess) / (rows + imagined), 1e-9, 1 - 1e-9)

        chance = -np.log(max(size - 1, 1))
        sharpness = np.clip((accuracy - chance) / max(logit(self._usual) - chance, 0.1), 0, 2.5)
        pattern = (crowd / crowd.sum(axis=1, keepdims=True)) ** sharpness[:, None, None] * (1 - identity)
        errors = counts * (1 - identity) + _IMAGINED_ERRORS * ratio(
            pattern, pattern.sum(axis=2, keepdims=True)
        )
        matrices = hits[:, :, None] * identity + (1 - hits[:, :, None]) * ratio(
            errors, errors.sum(axis=2, keepdims=True)
        )

        tasks = found.totals["classes"] + np.full(size, self._caution)
        logs = {
            "log confusions": np.log(np.ascontiguousarray(matrices.transpose(0, 2, 1))),
            "log priors": np.log(tasks / tasks.sum()),
        }
        return Parameters(self._keys, {"slot": self._slots(), "accuracy": self._accuracy}, logs)


def model_for(today: Tally, earlier: Tally, classes: Classes | None) -> Accuracies:
    if classes is None or not len(classes.hashes):
        return Accuracies(today, earlier)
    return (Matrices if len(classes.hashes) <= FEW_CLASSES else ManyClasses)(today, earlier, classes)
