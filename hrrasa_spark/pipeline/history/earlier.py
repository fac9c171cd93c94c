"""What an earlier result learnt about the workers, from which this run starts.

A result keeps each worker's *records*, which are sums, in columns of its `workers` table. A run adds today's
sums to those, after multiplying them by the setting `history_decay`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from hrrasa_spark.core import cells
from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.reasons import STATISTICAL, Reason
from hrrasa_spark.core.settings import Settings
from hrrasa_spark.fields.comparisons import Comparisons
from hrrasa_spark.fields.field import Field
from hrrasa_spark.fields.gold import GoldSums
from hrrasa_spark.fields.learner import WorkerRecords
from hrrasa_spark.fields.screen import ScreenRecords
from hrrasa_spark.fields.worker_errors import ErrorRecords
from hrrasa_spark.pipeline.history import compatibility
from hrrasa_spark.storage.chain import Link, chain_from
from hrrasa_spark.storage.folder import ResultFolder
from hrrasa_spark.storage.manifest import Manifest
from hrrasa_spark.storage.migrations.tables import read_workers

Removed = Mapping[Reason, Array]  # The sorted keys of the workers who are removed, for each reason.


def _no_workers() -> pa.Table:
    return pa.table({"worker": pa.array([], pa.string())})


@dataclass(frozen=True)
class History:
    """An earlier result. A run that has none gets `History()`, in which there are no workers.

    Attributes:
        manifest: Its manifest, or None if there is no history.
        workers: Its `workers` table, in the order of `keys`.
        removed: The workers whom it removed for good.
        absent_bans: The ids of banned workers whom no log has had yet.
        chain: The results whose answers may rejoin today's tasks: this one, and those that it was built on.
    """

    manifest: Manifest | None = None
    path: str = ""
    workers: pa.Table = field(default_factory=_no_workers)
    keys: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    is_reinstated: Array = field(default_factory=lambda: np.zeros(0, bool))
    decay: float = 1.0
    removed: Removed = field(default_factory=dict)
    absent_bans: Sequence[str] = ()
    chain: Sequence[Link] = ()

    @classmethod
    def open(cls, settings: Settings, fields: Sequence[Field], spark: Any) -> Self:
        """Read the history that the settings name, and refuse it if it was made in another way."""
        if settings.history is None:
            return cls()
        folder = ResultFolder(settings.history, spark)
        manifest = folder.manifest()
        compatibility.refuse_other_settings(manifest, settings)
        no_statistics = [each.model.empty_statistics() for each in fields]
        compatibility.refuse_other_model(manifest, compatibility.signature(fields, no_statistics, settings))

        workers = read_workers(folder.storage, folder.path, manifest)
        keys = cells.id_keys(workers["worker"])
        workers, keys = workers.take(np.argsort(keys)), np.sort(keys)
        is_reinstated = np.isin(keys, keys_of(settings.reinstated))
        absent_bans = sorted(set(manifest["absent_bans"]) - set(settings.reinstated))
        return cls(
            manifest=manifest,
            path=folder.path,
            workers=workers,
            keys=keys,
            is_reinstated=is_reinstated,
            decay=settings.history_decay,
            removed=_lasting_removals(
                workers["reason"].filter(~is_reinstated), keys[~is_reinstated], absent_bans
            ),
            absent_bans=absent_bans,
            chain=() if settings.rejoin == "never" else chain_from(folder, manifest, spark),
        )

    def without_answers(self) -> Self:
        """Keep the workers' records, and take today's tasks for new ones whatever their ids."""
        return replace(self, chain=())

    def worker_type(self, today: pa.DataType) -> pa.DataType:
        """Return today's type of worker id if it can hold the earlier ids too, and otherwise text."""
        return pa.string() if cells.exactly_as(self.workers["worker"], today).null_count else today

    def worker_records(self, of: Field) -> WorkerRecords:
        return WorkerRecords(
            self.keys,
            evidence=self._record(of, "evidence", 1)[:, 0],
            residuals=self._record(of, "residuals", 1)[:, 0],
            model_sums=self._record(of, "record", of.model.record_width),
        )

    def gold_records(self, of: Field) -> GoldSums:
        return GoldSums(self.keys, *self._record(of, "gold_record", 3).T)

    def error_records(self, of: Field) -> ErrorRecords:
        return ErrorRecords.read(self.workers, of.prefix, self.keys, self.decay)

    def comparisons(self, of: Field) -> Comparisons | None:
        return Comparisons.read(self.workers, of.prefix, self.keys, self.decay)

    def screen_records(self, of: Field, width: int) -> ScreenRecords:
        """A worker who is reinstated starts afresh with the screen."""
        return ScreenRecords(
            self.keys, self._record(of, "screen_record", width) * ~self.is_reinstated[:, None]
        )

    def _record(self, of: Field, name: str, width: int) -> Array:
        """Read one of a field's records, decayed, as (workers, width).

        It is all zeros if the history has no such column, as when the field is new or there was no gold.
        A record that an earlier format kept shorter has zeros for its last sums.
        """
        if of.prefix + name not in self.workers.column_names:
            return np.zeros((len(self.keys), width))
        column = cells.whole(self.workers[of.prefix + name])
        values = column.flatten() if cells.is_vector(column.type) else column
        stored = np.asarray(values).reshape(len(self.keys), -1 if len(values) else width)
        return np.pad(stored, ((0, 0), (0, width - stored.shape[1]))) * self.decay


def keys_of(ids: Sequence[str] | pa.Array) -> Array:
    """Return the sorted keys of the workers who have these ids."""
    return np.unique(cells.id_keys(ids if isinstance(ids, pa.Array) else pa.array(ids, pa.string())))


def _lasting_removals(reasons: pa.ChunkedArray, keys: Array, absent_bans: Sequence[str]) -> Removed:
    """A removal that rests on statistics does not last, since every run judges it afresh."""
    labels = reasons.fill_null("").to_numpy()
    lasting = set(labels) - {"", *(reason.label for reason in STATISTICAL)}
    removed = {Reason[label.upper()]: keys[labels == label] for label in lasting}
    if absent_bans:
        removed[Reason.BANNED] = np.union1d(removed.get(Reason.BANNED, keys[:0]), keys_of(absent_bans))
    return removed
