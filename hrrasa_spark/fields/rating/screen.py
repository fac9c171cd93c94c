"""The screen that compares each rater with the others on the same tasks.

With a threshold, it is the song study's rule to the letter: Pearson's r against the mean of the others,
pooled over the columns. `auto` removes only a rater whom the evidence convicts.
"""

from functools import partial

import numpy as np

from hrrasa_spark.core.arrays import Array, group_sums, ratio, weighted_quantile
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.core.reasons import Reason
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.handover import Reduce, Screening
from hrrasa_spark.fields.rating.correlation import MOMENTS, moments, pearson, rescaled
from hrrasa_spark.fields.rating.scale import scale_of

LEAST_OTHER_RATERS = 2
LEAST_TASKS = 10
_LOW = 0.4  # the song study's threshold
_FAR_BELOW = 0.5  # of the median rater's r
_SURE = 2.0  # standard errors
_REACH = 4  # units from a column's centre, at which `auto` caps a value


def screen_raters(reduce: Reduce, least: float | str | None, earlier: Tally, by_name: Array) -> Screening:
    """Judge on all the evidence so far. `by_name` orders the columns, as a record keeps them."""
    scale = np.zeros(len(by_name)), np.ones(len(by_name))
    if not isinstance(least, float) and len((own := reduce(_own_sums)).keys):
        scale = scale_of(own["count"], own["sum"], own["squares"])
    today = reduce(partial(_against_others, None if isinstance(least, float) else scale))
    sums = Tally.merge([today, _from_record(earlier, by_name, *scale)])
    if not len(sums.keys):
        return Screening()
    r, goes, is_flat = _by_threshold(sums, least) if isinstance(least, float) else _convicted(sums)
    squares = sums["xx"] - 2 * sums["xy"] + sums["yy"] - ratio((sums["x"] - sums["y"]) ** 2, sums["n"])
    errors = sums["tasks"] * ratio(
        (np.maximum(squares, 0) * scale[1] ** 2).sum(axis=1), sums["n"].sum(axis=1)
    )
    found = {
        "r": np.nan_to_num(r),
        "has r": ~np.isnan(r),
        "flat": is_flat,
        "tasks": sums["tasks"],
        "errors": errors,
    }
    removed = {Reason.NEVER_VARIES: sums.keys[is_flat], Reason.LOW_CORRELATION: sums.keys[goes & ~is_flat]}
    return Screening(
        {} if least is None else removed,
        Tally(sums.keys, found | {"record": _to_record(sums, by_name, *scale)}),
    )


def _own_sums(task: Array, worker_keys: Array, values: Array, novelty: Array) -> Tally:
    filled = np.nan_to_num(values)
    return Tally.by_key(worker_keys, count=~np.isnan(values) * 1.0, sum=filled, squares=filled**2)


def _against_others(
    scale: tuple[Array, Array] | None, task: Array, worker_keys: Array, values: Array, novelty: Array
) -> Tally:
    """Each worker's moments against the others' mean, in each column. Only tasks with enough raters count."""
    if scale:
        values = np.clip((values - scale[0]) / scale[1], -_REACH, _REACH)
    present, filled, raters = ~np.isnan(values) * 1.0, np.nan_to_num(values), np.bincount(task)
    others = ratio(group_sums(task, filled)[task] - filled, group_sums(task, present)[task] - present, np.nan)
    others[raters[task] <= LEAST_OTHER_RATERS] = np.nan
    terms = moments(values, others)
    is_judged = terms["n"].any(axis=1)
    if (novelty < 1).any():
        terms = {name: each * novelty[:, None] for name, each in terms.items()}
    return Tally.by_key(worker_keys, tasks=is_judged * novelty, answers=novelty, **terms)


def _to_record(sums: Tally, by_name: Array, centre: Array, unit: Array) -> Array:
    """A row for each worker: their tasks, their answers, then the moments in the ratings' own units."""
    plain = rescaled(sums.sums, centre, unit)
    return np.column_stack([sums["tasks"], sums["answers"], *(plain[name][:, by_name] for name in MOMENTS)])


def _from_record(earlier: Tally, by_name: Array, centre: Array, unit: Array) -> Tally:
    if "screen_record" not in earlier.sums:
        return Tally()
    earlier = earlier.where(earlier["screen_record"][:, 1] > 0)
    record = earlier["screen_record"]
    terms = record[:, 2:].reshape(len(record), len(MOMENTS), len(by_name))[:, :, np.argsort(by_name)]
    sums = rescaled(dict(zip(MOMENTS, terms.transpose(1, 0, 2), strict=True)), -centre / unit, 1 / unit)
    return Tally(earlier.keys, sums | {"tasks": record[:, 0], "answers": record[:, 1]})


def _by_threshold(sums: Tally, least: float) -> tuple[Array, Array, Array]:
    found = pearson({name: sums[name].sum(axis=1) for name in MOMENTS})
    judged = (sums["tasks"] >= LEAST_TASKS) & found.y_varies
    r, is_flat, answers = np.where(judged, found.r, np.nan), judged & ~found.x_varies, sums["answers"]
    goes = is_flat | (r < least)
    if 2 * answers[goes].sum() > answers.sum():
        raise InputError(
            f"The correlation screen at {least} would remove {goes.sum():,} workers and "
            f"{answers[goes].sum() / answers.sum():.0%} of the answers, so these raters agree too little "
            "for it. Lower --min-correlation, or set it to auto."
        )
    return r, goes, is_flat


def _convicted(sums: Tally) -> tuple[Array, Array, Array]:
    """r with each column centred on its own, who is to go, and which of them never vary.

    r has to be under 0.4, and under half of the median rater's, by two standard errors of Fisher's z. A
    rater whose tasks are more alike than the crowd's is held to the r that the median rater would have there.
    """
    n = sums["n"]
    xx, yy, xy = (sums[a + b] - ratio(sums[a] * sums[b], n) for a, b in ("xx", "yy", "xy"))
    freedom = np.maximum(n - 1, 0).sum(axis=1)
    xx, yy, xy = (
        np.where(np.abs(each) > 1e-9 * np.maximum(n, 1), each, 0).sum(axis=1) for each in (xx, yy, xy)
    )
    judged = (sums["tasks"] >= LEAST_TASKS) & (yy > 0)
    r = np.where(judged, np.clip(ratio(xy, np.sqrt(np.maximum(xx * yy, 0)), np.nan), -1, 1), np.nan)
    say = 1.0 * ~np.isnan(r)  # the same for all, or a ring that answers everything would be the median
    if not say.any():
        return r, judged & False, judged & False

    usual = np.clip(weighted_quantile(np.nan_to_num(r), say, 0.5), 0, 0.999)
    variety = ratio(yy, freedom)
    narrowing = np.minimum(variety / weighted_quantile(variety, say, 0.5), 1)
    expected = usual * np.sqrt(narrowing / (1 - usual**2 * (1 - narrowing)))
    # Columns of one task move together, so they count as no more than three independent ones.
    error = 1 / np.sqrt(np.maximum(np.minimum(freedom, 3 * sums["tasks"]) - 2, 1))
    upper = np.tanh(np.arctanh(np.clip(r, -0.999, 0.999)) + _SURE * error)
    is_low = (upper < _LOW) & (r < _FAR_BELOW * expected) & (np.tanh(np.arctanh(upper) + error) < expected)

    is_flat = judged & (xx <= 0) & (narrowing > 0.25) & (usual >= _LOW / 2)
    goes = is_low | is_flat
    if 2 * sums["answers"][goes].sum() > sums["answers"].sum():
        goes = is_flat = is_flat & (2 * sums["answers"][is_flat].sum() <= sums["answers"].sum())
    return r, goes, is_flat
