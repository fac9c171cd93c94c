"""What an earlier result learnt about the workers, as the guard's prior."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hrrasa_spark.config import Settings
from hrrasa_spark.errors import SettingsError
from hrrasa_spark.io import cells
from hrrasa_spark.io.folder import ResultFolder
from hrrasa_spark.io.tables import read_table
from hrrasa_spark.kernels.arrays import Array
from hrrasa_spark.kernels.tally import Tally
from hrrasa_spark.stages.reasons import Reason


@dataclass(frozen=True)
class History:
    workers: Tally = field(default_factory=Tally)  # `earlier_evidence` and `earlier_residuals`, with ids
    removed: dict[Reason, Array] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, settings: Settings, spark: Any) -> "History":
        if settings.history is None:
            return cls()
        folder = ResultFolder(settings.history, spark)
        model = folder.manifest()["model"]
        table = read_table(folder.storage, f"{folder.path}/workers")
        keys = cells.id_keys(table["worker"])
        table, keys = table.take(np.argsort(keys)), np.sort(keys)
        sums = {
            f"earlier_{name}": np.asarray(table[name]) * settings.history_decay
            for name in ("evidence", "residuals")
        }
        reasons = table["reason"].fill_null("").to_numpy()
        reasons[np.isin(keys, keys_of(settings.reinstated))] = ""
        removed = {Reason[label.upper()]: keys[reasons == label] for label in set(reasons) - {""}}
        return cls(Tally(keys, sums, ids=cells.whole(table["worker"])), removed, model)

    def check(self, model: dict[str, Any]) -> None:
        """Residuals mean nothing beside those of another method, encoder or kind of answer."""
        for name, ours in model.items():
            if self.model.get(name, ours) != ours:
                raise SettingsError(
                    f"The history was made with the {name.replace('_', ' ')} {self.model[name]!r}, "
                    f"and this run has {ours!r}. Use the same, or start without --history."
                )

    def joined(self, census: Tally) -> Tally:
        """Today's workers and the earlier ones. Ids keep today's type if it can hold them all."""
        earlier, today = self.workers.ids, census.ids
        if earlier is None or today is None:
            return census
        cast = partial(pc.cast, target_type=today.type) if _fits(earlier, today.type) else cells.id_text
        return Tally.merge([replace(each, ids=cast(each.ids)) for each in (census, self.workers)])


def keys_of(ids: Any) -> Array:
    """The sorted keys of some workers."""
    return np.unique(cells.id_keys(pa.array(ids, pa.string()) if isinstance(ids, tuple) else ids))


def _fits(ids: pa.Array, kind: pa.DataType) -> bool:
    try:
        return bool(cells.id_text(ids.cast(kind)).equals(cells.id_text(ids)))
    except pa.ArrowException:
        return False
