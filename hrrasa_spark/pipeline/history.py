"""What an earlier result learnt about the workers, from which this run starts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import SettingsError
from hrrasa_spark.core.reasons import STATISTICAL, Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.core.tally import Tally
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.handover import GOLD
from hrrasa_spark.storage.chain import Link, chain_from
from hrrasa_spark.storage.folder import ResultFolder
from hrrasa_spark.storage.tables import read_table

SHARED_RECORDS = ("error_record", "gold_record", "screen_record")  # which any kind of field may have
_OTHER_UNIT = 1.6  # times the history's, in a batch large enough for chance to play no part
_START_AFRESH = "Use the same, or start without --history."


@dataclass(frozen=True)
class History:
    workers: Tally = field(default_factory=Tally)  # with ids, and every column that a field keeps a record in
    removed: dict[Reason, Array] = field(default_factory=dict)  # for good
    absent_bans: Sequence[str] = ()  # of workers whom no log has had
    manifest: Mapping[str, Any] = field(default_factory=dict)
    chain: Sequence[Link] = ()  # itself and the results that it was built on, the latest first
    path: str = ""

    @classmethod
    def read(cls, settings: Settings, fields: Sequence[Field], spark: Any) -> "History":
        if settings.history is None:
            return cls()
        folder = ResultFolder(settings.history, spark)
        manifest = folder.manifest()
        _refuse_other_settings(manifest["settings"], settings)
        table = read_table(folder.storage, f"{folder.path}/workers")
        keys = cells.id_keys(table["worker"])
        table, keys = table.take(np.argsort(keys)), np.sort(keys)
        is_kept = ~np.isin(keys, keys_of(settings.reinstated))
        sums = {name: each * settings.history_decay for name, each in _records(table, fields).items()}
        for name in (name for name in sums if name.endswith("screen_record")):
            sums[name] *= is_kept[:, None]
        reasons = table["reason"].fill_null("").to_numpy()
        lasting = set(reasons) - {"", *(reason.label for reason in STATISTICAL)}
        removed = {Reason[label.upper()]: keys[(reasons == label) & is_kept] for label in lasting}
        absent = sorted(set(manifest.get("absent_bans", ())) - set(settings.reinstated))
        if absent:
            removed[Reason.BANNED] = np.union1d(removed.get(Reason.BANNED, keys[:0]), keys_of(tuple(absent)))
        workers = Tally(keys, sums, ids=cells.whole(table["worker"]))
        return cls(workers, removed, absent, manifest, chain_from(folder, manifest, spark), folder.path)

    def check(self, model: dict[str, Any]) -> None:
        """Residuals mean nothing beside those of another method, encoder or kind of answer."""
        for name, ours in model.items():
            if (theirs := self.manifest.get("model", {}).get(name, ours)) != ours:
                raise SettingsError(
                    f"The history was made with the {name.replace('_', ' ')} {theirs!r}, "
                    f"and this run has {ours!r}. {_START_AFRESH}"
                )

    def check_units(self, units: Mapping[str, Sequence[float]], tasks: int, settings: Settings) -> None:
        """Nor beside those in another unit, which shows in every measure of a column at once."""
        if not self.manifest or (settings.scale and self.manifest["settings"]["scale"]):
            return
        theirs = self.manifest.get("units") or _units_in_format_1(self.manifest)
        limit = _OTHER_UNIT * math.exp(3 / math.sqrt(max(min(tasks, self.manifest["counts"]["tasks"]), 1)))
        for name in sorted(units.keys() & theirs.keys()):
            factors = np.maximum(units[name], 1e-300) / np.maximum(theirs[name], 1e-300)
            if min(theirs[name]) > 0 and ((factors > limit).all() or (factors < 1 / limit).all()):
                raise SettingsError(
                    f"The values of {name} are about {factors[-1]:.2g} times those in the history, so they "
                    f"are in another unit. {_START_AFRESH}"
                )

    def record(self, of: Field, keys: Array | None = None) -> Tally:
        """What these workers, or all of the history's, did in one field."""
        names = [
            *of.record_names,
            *(name for name in SHARED_RECORDS if of.prefix + name in self.workers.sums),
        ]
        keys = self.workers.keys if keys is None else keys
        return Tally(keys, {name: self.workers.at(keys, of.prefix + name) for name in names})

    def with_gold(self, of: Field, today: Tally) -> Tally:
        """Today's stats, with the earlier answers to gold added."""
        if of.prefix + "gold_record" not in self.workers.sums:
            return today
        earlier = self.workers.at(today.keys, of.prefix + "gold_record").T
        return replace(today, sums=today.sums | {n: today[n] + e for n, e in zip(GOLD, earlier, strict=True)})

    def with_errors(self, of: Field, today: Tally, keys: Array) -> Array:
        """These workers' `error_record`, with today's errors added."""
        parts = ((today, "record"), (self.workers, of.prefix + "error_record"))
        return sum(
            (each.at(keys, name) for each, name in parts if name in each.sums), np.zeros((len(keys), 4))
        )

    def worker_type(self, today: pa.DataType) -> pa.DataType:
        """Ids keep today's type if it can hold the earlier ones too."""
        ids = self.workers.ids
        return today if ids is None or not cells.exactly_as(ids, today).null_count else pa.string()

    def joined(self, today: Tally) -> Tally:
        """Today's workers and the earlier ones."""
        if self.workers.ids is None or today.ids is None:
            return today
        return Tally.merge(
            [today, Tally(self.workers.keys, ids=cells.exactly_as(self.workers.ids, today.ids.type))]
        )


def _refuse_other_settings(theirs: dict[str, Any], ours: Settings) -> None:
    """These change what counts as an error, and how much."""
    earlier = Settings(**{name: theirs[name] for name in ("clean", "lambda_emb", "lambda_out")})
    if earlier.clean != ours.clean or not np.allclose(earlier.lambdas, ours.lambdas):
        raise SettingsError(
            f"The history was made with clean {'on' if earlier.clean else 'off'} and lambda_emb "
            f"{earlier.lambdas[0]:g}. {_START_AFRESH}"
        )
    if theirs["scale"] and ours.scale and tuple(theirs["scale"]) != ours.scale:
        low, high = theirs["scale"]
        raise SettingsError(f"The history was made with the scale {low:g},{high:g}. {_START_AFRESH}")


def keys_of(ids: Any) -> Array:
    """The sorted keys of some workers."""
    return np.unique(cells.id_keys(pa.array(ids, pa.string()) if isinstance(ids, tuple) else ids))


def _records(workers: pa.Table, fields: Sequence[Field]) -> dict[str, Array]:
    names = {each.prefix + name for each in fields for name in (*each.record_names, *SHARED_RECORDS)}
    records = {name: _as_array(workers[name]) for name in names & set(workers.column_names)}
    if "gold_seen" in workers.column_names and "gold_record" not in records:
        records["gold_record"] = _gold_in_format_1(workers)
    return records


def _gold_in_format_1(workers: pa.Table) -> Array:
    """It does not say how good the best answers were, so they are taken to be a good worker's."""
    seen, is_rated = np.asarray(workers["gold_seen"], float), "gold_rmse" in workers.column_names
    mean = np.asarray(workers["gold_rmse"]) ** 2 if is_rated else np.asarray(workers["gold_agreement"])
    best = np.quantile(mean[seen > 0], 0.25 if is_rated else 0.75) if seen.any() else 0
    return np.column_stack([seen, seen * np.nan_to_num(mean), seen * best])


def _units_in_format_1(manifest: Mapping[str, Any]) -> dict[str, list[float]]:
    columns = manifest["highlights"]["tasks"].get("agreement", {})
    spreads = {name: math.hypot(each["between"], each["within"]) for name, each in columns.items()}
    return {name: [spread, math.hypot(columns[name]["mean"], spread)] for name, spread in spreads.items()}


def _as_array(column: pa.ChunkedArray) -> Array:
    """Lists, which are all of one length, become rows."""
    if cells.is_vector(column.type):
        return np.asarray(cells.whole(column).flatten()).reshape(len(column), -1)
    return np.asarray(column)
