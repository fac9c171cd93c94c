"""The `workers` table, which is made on the driver, and what the report shows of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.config import Settings
from hrrasa_spark.fit import Fit
from hrrasa_spark.kernels.arrays import Array, find, ratio
from hrrasa_spark.kernels.tally import Tally
from hrrasa_spark.screening import Verdicts
from hrrasa_spark.stages.digest import shortened
from hrrasa_spark.stages.intake import Removed
from hrrasa_spark.stages.reasons import LABELS, Reason

_LISTED = 8
_REMOVED_LISTED = 20
_PLOTTED = 1_000


def workers_table(
    roster: Tally, fit: Fit, verdicts: Verdicts, removals: Sequence[Removed], settings: Settings
) -> pa.Table:
    keys = roster.keys
    reason = np.full(len(keys), int(Reason.USED))
    for why, workers in (item for removed in removals for item in removed.items()):
        reason[(find(workers, keys) >= 0) & (reason > why)] = why
    removed = reason != Reason.USED
    compared = fit.evidence + roster.at(keys, "evidence") > 0
    columns = {
        "worker": roster.ids,
        "skill": pa.array(fit.skills.beta, mask=removed | ~compared),
        "n_answers": _counts(roster, keys, "n_answers"),
        "removed": removed,
        "reason": pa.array(LABELS).take(pa.array(reason, mask=~removed)),
    }
    if settings.ratings:
        has_r = find(verdicts.correlations.keys, keys) >= 0
        columns["correlation"] = pa.array(verdicts.correlations.at(keys, "r"), mask=~has_r)
        columns["judged"] = has_r | (find(verdicts.removed.get(Reason.NEVER_VARIES, keys[:0]), keys) >= 0)
    if fit.skills.bias is not None:
        columns["bias"] = pa.array(fit.skills.bias, mask=roster.at(keys, "evidence") == 0)
    if settings.checkpoints is not None:
        columns |= {
            f"checkpoints_{name}": _counts(verdicts.checkpoints, keys, name) for name in ("seen", "failed")
        }
    if settings.gold is not None or roster.totals["gold tasks"]:
        columns["gold_seen"] = seen = _counts(roster, keys, "gold_seen")
        mean = ratio(roster.at(keys, "gold_score"), seen)
        name, score = ("gold_rmse", np.sqrt(mean)) if settings.ratings else ("gold_agreement", mean)
        columns[name] = pa.array(score, mask=seen == 0)
    return pa.table(
        columns | {"evidence": fit.evidence.astype(float), "residuals": fit.residuals.astype(float)}
    )


def skills_table(roster: Tally, fit: Fit) -> pa.Table:
    """For the estimators, whose skills are never null."""
    return pa.table({"worker": roster.ids, "skill": fit.skills.beta, "prior_skill": fit.prior})


def highlights(workers: pa.Table) -> dict[str, Any]:
    """A bounded few of the workers. They are in order of hash, so the first are a fair sample."""
    skill = np.asarray(workers["skill"])
    active = np.flatnonzero(~np.isnan(skill) & (np.asarray(workers["n_answers"]) > 0))
    ranked = active[np.argsort(-skill[active], kind="stable")]
    shown = workers.drop(["removed", "evidence", "residuals"])

    def rows(at: Array) -> list[dict[str, Any]]:
        return [row | {"worker": shortened(str(row["worker"]))} for row in shown.take(at).to_pylist()]

    sample = workers.take(active[:_PLOTTED])
    found = {
        "best": rows(ranked[: min(_LISTED, (len(ranked) + 1) // 2)]),
        "worst": rows(ranked[::-1][: min(_LISTED, len(ranked) // 2)]),
        "removed": rows(np.flatnonzero(np.asarray(workers["removed"]))[:_REMOVED_LISTED]),
        "volume": sample["n_answers"].to_pylist(),
        "skill": [float(f"{each:.4g}") for each in sample["skill"].to_pylist()],
    }
    if "correlation" in workers.column_names:
        found["correlation"] = np.asarray(workers["correlation"].drop_null()[:_PLOTTED]).round(4).tolist()
    return found


def _counts(tally: Tally, keys: Array, name: str) -> Array:
    return tally.at(keys, name).astype(np.int64)
