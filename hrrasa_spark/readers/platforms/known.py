"""The list of platforms. Add a new one here. If an export suits several, the first of them is taken."""

from collections.abc import Collection

from hrrasa_spark.readers.platforms import (
    appen,
    argilla,
    label_studio,
    mturk,
    prodigy,
    qualtrics,
    toloka,
    zooniverse,
)
from hrrasa_spark.readers.platforms.platform import Platform

PLATFORMS = (
    toloka.PLATFORM,
    mturk.PLATFORM,
    label_studio.JSON,
    label_studio.CSV,
    appen.PLATFORM,
    zooniverse.PLATFORM,
    argilla.PLATFORM,
    prodigy.PLATFORM,
    qualtrics.PLATFORM,
)


def nesting_platform(keys: Collection[str]) -> Platform | None:
    """Return the platform that nests its answers in records with these keys, if there is one."""
    for platform in PLATFORMS:
        if platform.nesting and platform.nesting.applies_to(keys):
            return platform
    return None
