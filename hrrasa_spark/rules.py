"""From the settings, and the small files that they name, to the rules that every batch is held to."""

from typing import Any

import numpy as np
import pyarrow as pa

from hrrasa_spark.config import Settings, describe
from hrrasa_spark.encoders import BUILTIN, encoder_of
from hrrasa_spark.errors import SettingsError
from hrrasa_spark.history import History, keys_of
from hrrasa_spark.io.known import read_known, read_small
from hrrasa_spark.io.layout import answer_roles, dimensions
from hrrasa_spark.kernels.packing import Recipe
from hrrasa_spark.kernels.vectors import DENSE_TYPE, SPARSE_TYPE
from hrrasa_spark.stages.intake import Rules
from hrrasa_spark.stages.kind import Kind
from hrrasa_spark.stages.ratings import Ratings
from hrrasa_spark.stages.reasons import Reason
from hrrasa_spark.stages.text import Text


def make_rules(settings: Settings, log: pa.Schema, history: History, spark: Any, strict: bool) -> Rules:
    has_embeddings = "embedding" in log.names
    roles = answer_roles(settings)
    gold = checkpoints = None
    if settings.gold is not None:
        gold = read_known(settings.gold, roles + ["embedding"] * has_embeddings, settings, spark, "gold")
    if settings.checkpoints is not None:
        checkpoints = read_known(settings.checkpoints, roles, settings, spark, "list of checkpoints")
    banned = keys_of(settings.banned)
    if settings.banned_file is not None:
        listed = read_small(settings.banned_file, ["worker"], settings, spark, "list of banned workers")
        banned = np.union1d(banned, keys_of(listed["worker"]))
    earlier = np.sort(np.concatenate([banned[:0], *history.removed.values()]))
    removed = {
        why: keys for why, keys in ((Reason.BANNED, banned), (Reason.REMOVED_EARLIER, earlier)) if len(keys)
    }
    return Rules(
        _kind(settings, has_embeddings, strict),
        removed,
        gold,
        checkpoints,
        settings.checkpoint_tolerance,
        strict,
    )


def model_of(settings: Settings, log: pa.Schema) -> dict[str, Any]:
    """What gives a residual its meaning, and so must match for one result to be another's history."""
    model: dict[str, Any] = {
        "method": settings.method,
        "kind_of_answer": "ratings" if settings.ratings else "text",
    }
    if settings.ratings:
        return model | {"dimensions": sorted(dimensions(settings))}
    return model | {
        "encoder": "the log's embeddings"
        if "embedding" in log.names
        else describe(settings.encoder or BUILTIN)
    }


def _kind(settings: Settings, has_embeddings: bool, strict: bool) -> Kind:
    guard = settings.method == "guarded"
    if settings.ratings:
        names = dimensions(settings)
        if len({name.lower() for name in (*names, "task", "worker")}) < len(names) + 2:
            raise SettingsError(
                f"The ratings {', '.join(names)} need different names, other than task and worker."
            )
        return Ratings(dict(zip(answer_roles(settings), names, strict=True)), settings.scale, guard)
    encoder = encoder_of(settings)
    lambdas = None if settings.method == "rasa" else settings.lambdas
    vector_type = DENSE_TYPE if has_embeddings or encoder else SPARSE_TYPE
    recipe = Recipe(guard, settings.clean, lambdas, encoder, settings.output_similarity)
    return Text(recipe, settings.fuse, vector_type if settings.keep_embeddings else None, keeps_blanks=strict)
