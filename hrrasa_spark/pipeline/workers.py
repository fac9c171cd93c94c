"""The `workers` table, which is made on the driver, and what the report shows of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.core.arrays import Array, find, ratio
from hrrasa_spark.core.cells import as_lists
from hrrasa_spark.core.intervals import mean_interval
from hrrasa_spark.core.reasons import LABELS, Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.field import Field, WorkerModel
from hrrasa_spark.fields.handover import GOLD, Columns
from hrrasa_spark.pipeline.history import SHARED_RECORDS
from hrrasa_spark.pipeline.rings import Rings
from hrrasa_spark.pipeline.rules import Removed
from hrrasa_spark.pipeline.sample import shortened
from hrrasa_spark.pipeline.screen import Verdicts

_LISTED = 8
_PLOTTED = 1_000


def workers_table(
    everyone: Tally,
    fields: Sequence[Field],
    stats: Sequence[Tally],
    models: Sequence[WorkerModel],
    verdicts: Verdicts,
    removals: Sequence[Removed],
    rings: Rings,
    errors: Sequence[Array] | None,
    settings: Settings,
) -> pa.Table:
    """`errors` has each field's `error_record`."""
    keys = everyone.keys
    reason = np.full(len(keys), int(Reason.USED))
    for why, workers in (item for removed in removals for item in removed.items()):
        reason[(find(workers, keys) >= 0) & (reason > why)] = why
    removed = reason != Reason.USED
    columns = {
        "worker": everyone.ids,
        "skill": None,  # its place
        "n_answers": everyone["n_answers"].astype(np.int64),
        "removed": removed,
        "reason": pa.array(LABELS).take(pa.array(reason, mask=~removed)),
    }
    if any(field.is_defended for field in fields):
        ring = np.unique(np.append(rings.ring, -1), return_inverse=True)[1]  # from 1
        columns["ring"] = pa.array(ring[:-1], pa.int64(), mask=rings.ring < 0)
    if settings.checkpoints is not None:
        for name in ("seen", "failed"):
            columns[f"checkpoints_{name}"] = verdicts.checkpoints.at(keys, name).astype(np.int64)

    skills = []
    for number, (field, screening) in enumerate(zip(fields, verdicts.screenings, strict=True)):
        today, model = stats[number], models[number]
        own = field.screening_columns(screening, keys) | model.columns()
        if settings.gold is not None or everyone.totals["gold tasks"] or today["gold seen"].any():
            own |= {"gold_seen": np.ceil(today["gold seen"] - 1e-9).astype(np.int64)} | field.gold_columns(
                today
            )
            own["gold_record"] = as_lists(np.column_stack([today[name] for name in GOLD]))
        if errors is not None:
            record = errors[number]
            judged, total = field.errors_of_removed(screening, keys)
            screened = np.column_stack([judged, total, 3 * ratio(total**2, judged), np.zeros(len(keys))])
            shown = np.where((removed & (judged > 0))[:, None], screened, record)
            own |= error_columns(field, shown) | {"error_record": as_lists(record)}
        records = (*field.record_names, *SHARED_RECORDS)
        own |= {name: own.pop(name) for name in records if name in own}  # last
        own["skill"] = pc.if_else(removed, None, own["skill"])
        skills.append(np.asarray(own["skill"]))
        columns |= {field.prefix + name: column for name, column in own.items()}
    mean = ratio(np.nansum(skills, axis=0), (~np.isnan(skills)).sum(axis=0), np.nan)
    return pa.table(columns | {"skill": pa.array(mean, from_pandas=True)})


def error_columns(field: Field, record: Array) -> Columns:
    """From each worker's answers, Σ errors, Σ errors² and Σ of their peers' errors on the same tasks."""
    count, total, squares, peers = record.T
    mean = np.clip(ratio(total, count), 0, field.unit.most)
    low, high = mean_interval(count, mean, np.maximum(squares - total * mean, 0), field.unit.most)
    found = {"error": mean, "error_low": low, "error_high": high, "peers_error": ratio(peers, count)}
    columns = {
        name: pa.array(each ** (1 / field.unit.power), mask=count <= 0) for name, each in found.items()
    }
    return columns | {"n_judged": np.ceil(count - 1e-9).astype(np.int64)}


def highlights(workers: pa.Table) -> dict[str, Any]:
    """A bounded few of the workers. They are in order of hash, so the first are a fair sample."""
    skill = np.asarray(workers["skill"])
    active = np.flatnonzero(~np.isnan(skill) & (np.asarray(workers["n_answers"]) > 0))

    def rows(at: Array) -> list[dict[str, Any]]:
        return [{"worker": shortened(str(each))} for each in workers["worker"].take(at).to_pylist()]

    rings = np.asarray(workers["ring"].fill_null(0)) if "ring" in workers.column_names else np.zeros(0, int)
    sizes = np.bincount(rings[rings > 0], minlength=1)
    sample = workers.take(active[:_PLOTTED])
    found = {
        "rings": [
            {
                "ring": ring,
                "accounts": int(sizes[ring]),
                "workers": rows(np.flatnonzero(rings == ring)[:_LISTED]),
            }
            for ring in np.argsort(-sizes, kind="stable")[: min(_LISTED, len(sizes) - 1)].tolist()
        ],
        "volume": sample["n_answers"].to_pylist(),
        "skill": [float(f"{each:.4g}") for each in sample["skill"].to_pylist()],
    }
    if "correlation" in workers.column_names:
        found["correlation"] = np.asarray(workers["correlation"].drop_null()[:_PLOTTED]).round(4).tolist()
    return found
