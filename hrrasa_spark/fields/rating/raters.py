"""Each rater's bias, slope and noise in each column, learnt on the driver. Arrays are workers × columns.

Each is shrunk toward the crowd's by as much as the raters turn out to be alike, so raters who differ no
more than chance would have them get a plain mean.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hrrasa_spark.core.arrays import Array, ratio
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.blocks import Parameters
from hrrasa_spark.fields.handover import Columns
from hrrasa_spark.fields.rating import shrinkage
from hrrasa_spark.fields.rating.record import SUMS, from_record, to_record
from hrrasa_spark.fields.rating.robust import Crowd
from hrrasa_spark.fields.rating.scale import scale_of
from hrrasa_spark.fields.reliability import readable
from hrrasa_spark.fields.voices import gold_trust

_BIAS_GUESS = 0.1  # the variance of raters' biases, over that of their noise
_SLOPE_GUESS = 0.03  # the variance of their slopes


class Raters:
    tolerance, most_rounds = 1e-6, None

    def __init__(self, today: Tally, earlier: Tally, names: Sequence[str], is_in_form: bool) -> None:
        self._keys, self._names, self._is_in_form = today.keys, names, is_in_form
        zeros, ones = np.zeros((len(today.keys), len(names))), np.ones(len(names))
        centre, unit = scale_of(*(today.sums.get(name, zeros) for name in ("count", "sum", "squares")))
        self._crowd = crowd = Crowd.at_first(centre, unit)
        self._own = {"bias": zeros, "slope": zeros + 1, "pool": zeros}
        self._own |= dict.fromkeys(("noise", "variance"), zeros + crowd.noise)

        self._evidence, self.has_evidence = (
            today["evidence"] + earlier["evidence"],
            bool(today["compared"].any()),
        )
        self._earlier = self._sums = from_record(earlier, names, centre, unit)
        seen = today["gold seen"]
        errors = (ratio(today[name], seen) / (unit**2).mean() for name in ("gold score", "gold best"))
        self._trust = gold_trust(*(seen / (1 + 2 * each) for each in errors))

        self._bias_variety, self._slope_variety = _BIAS_GUESS * crowd.noise, _SLOPE_GUESS * ones
        self._fanning = self._peaking = self._tasks = ones
        self._step, self._loss = 0.8, np.inf
        if self._earlier["freedom"].any():
            self._learn(1.0)

    @property
    def parameters(self) -> Parameters:
        trust = {"trust": self._trust} if (self._trust < 1).any() else {}
        return Parameters(self._keys, self._own | trust, {"crowd": self._crowd})

    def update(self, sums: Tally) -> float:
        self._sums = {name: self._earlier[name] + sums.at(self._keys, name) for name in SUMS}
        self._tasks, total, squares = np.asarray(sums.totals["truths"])
        mean = ratio(total, self._tasks)
        spread = np.maximum((squares - mean * total + 0.6) / (self._tasks + 1), 0.02)
        self._crowd = self._crowd._replace(mean=mean, spread=spread)

        # In a column that is mostly zeros, the few tasks that set a slope have the wildest ratings too.
        count, surprise, squares, far, both = np.asarray(sums.totals["tails"])
        self._fanning = np.maximum(ratio(both * count, far * surprise), 1) ** 2
        self._peaking = np.maximum((ratio(squares * count, surprise**2) - 1) / 2, 1)

        before = self._own
        self._learn(self._step)
        steps = sum((self._own[name] - before[name]) ** 2 for name in ("bias", "slope"))
        steps += np.log(self._own["noise"] / before["noise"]) ** 2 / 16
        weight = self._sums["w"] / (1 + self._own["noise"])
        loss = float((steps * weight).sum() / (weight.sum() or 1))
        if loss > 0.7 * self._loss:  # all move at once, so raters who share few tasks can swing for ever
            self._step *= 0.6
        self._loss = loss
        return loss

    def _learn(self, step: float) -> None:
        sums, crowd, own = self._sums, self._crowd, self._own
        w, t, x = sums["w"], ratio(sums["wt"], sums["w"]), ratio(sums["wx"], sums["w"])
        tt, xt = np.maximum(sums["wtt"] - t * sums["wt"], 0), sums["wxt"] - x * sums["wt"]
        pool_share, between = shrinkage.pools(w, np.clip(t, -6, 6), tt)
        pool = (np.clip(t, -6, 6) - crowd.mean) * pool_share + crowd.mean
        among_pools = shrinkage.column_means((pool - crowd.mean) ** 2, w)

        # The slope, from how a rater's ratings rise with the others', then their level on their own tasks.
        seen = ratio(xt, tt * (tt > 1e-9), 1.0) - 1
        rise = shrinkage.shrunk(seen, tt / own["noise"] / self._fanning, self._slope_variety, _SLOPE_GUESS)
        slope = np.maximum(rise.value + 1, 0.0)
        lean = x - pool - slope * (t - pool)
        level = shrinkage.shrunk(
            lean, w / own["noise"] / self._fanning, self._bias_variety, _BIAS_GUESS * crowd.noise
        )
        self._slope_variety, self._bias_variety = rise.variety, level.variety
        freedom = np.maximum(sums["freedom"] - rise.share - level.share, 0.05 * sums["freedom"])
        noise, usual_noise = shrinkage.noises(freedom, sums["errors"], crowd.noise, self._peaking)

        # The truth is on the scale of those who follow it, leaving out any on another scale altogether.
        signal = slope**2 * crowd.spread
        say = w * signal / (signal + own["noise"]) * self._trust[:, None]
        usual_slope, usual_level = (
            shrinkage.typical(slope, say, 1.0),
            shrinkage.typical(level.value, say, 2.0),
        )
        usual_slope = np.where(usual_slope > 0.05, usual_slope, 1.0)
        slope, pool = slope / usual_slope, pool + usual_level
        spread = crowd.spread * usual_slope ** (2 * step)
        within = np.maximum(spread - among_pools, 0.15 * spread)

        found = {"bias": level.value - usual_level + pool * (1 - slope), "slope": slope, "pool": pool}
        self._own = {name: own[name] + step * (each - own[name]) for name, each in found.items()}
        self._own["noise"] = noise = own["noise"] ** (1 - step) * noise**step
        doubt = level.doubt + rise.doubt * within + level.variety * between * pool_share
        self._own["variance"] = noise * (1 + 2 / (freedom + shrinkage.IMAGINED_RATINGS)) + doubt

        follows = self._trust[:, None] / (1 + np.abs(np.log(np.maximum(slope, 1e-3)) / 1.4) ** 12)
        raters = np.maximum(ratio(say.sum(axis=0) ** 2, (say**2).sum(axis=0)) - 1, 1)
        self._crowd = crowd._replace(
            mean=crowd.mean + step * usual_level,
            spread=spread,
            pool_spread=within * (self._tasks + 3) / np.maximum(self._tasks - 1, 0.1),
            noise=usual_noise,
            shift=shrinkage.typical(lean - usual_level, w * follows, 6.0) * self._tasks / (self._tasks + 20),
            stretch=np.clip(
                ((xt * follows).sum(axis=0) + spread) / ((tt * follows).sum(axis=0) + spread), 1, 1.5
            ),
            freedom=3 + freedom.sum(axis=0),
            level_doubt=level.variety / raters,
            stretch_doubt=rise.variety / raters,
        )

    def columns(self) -> Columns:
        """Skill is the weight of a rater's ratings, against that of an ordinary rater's."""
        is_known, crowd = self._sums["freedom"] > 0, self._crowd
        bias, slope, noise = (self._own[name] for name in ("bias", "slope", "noise"))
        lean = (bias + (slope - 1) * self._own["pool"]) * crowd.unit

        def overall(values: Array) -> Array:
            return ratio((values * is_known).sum(axis=1), is_known.sum(axis=1), np.nan)

        columns = {
            "skill": readable(overall(slope**2 / noise * crowd.noise) * self._trust),
            "bias": overall(lean),
        }
        for label, values in {"bias": lean, "slope": slope, "noise": np.sqrt(noise) * crowd.unit}.items():
            known = np.where(is_known, values, np.nan).T
            labels = [label] if self._is_in_form else [f"{name}_{label}" for name in self._names]
            columns |= dict(zip(labels, known, strict=True))
        record = to_record(self._sums, self._evidence, self._names, crowd.centre, crowd.unit)
        return {name: pa.array(each, from_pandas=True) for name, each in columns.items()} | record
