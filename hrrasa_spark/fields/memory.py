"""How much more memory a run takes under the settings of some kinds. It imports none of the kinds."""

from hrrasa_spark.core.settings import Settings

# These settings of text multiply the memory that a run takes by about this much.
_FUSION_FACTOR = 1.4
_KEPT_EMBEDDINGS_FACTOR = 4


def memory_factor(settings: Settings) -> float:
    factor = 1.0
    if settings.fuse:
        factor *= _FUSION_FACTOR
    if settings.keep_embeddings:
        factor *= _KEPT_EMBEDDINGS_FACTOR
    return factor
