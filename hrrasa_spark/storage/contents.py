"""What a result folder holds in the current format. docs/results.md describes it for users."""

from hrrasa_spark.storage.manifest import Manifest

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
REPORT = "report.html"
TABLES = ("tasks", "workers", "answers", "rejected")
CLASSES, CONFUSION, SLICES = "classes", "confusion", "slices"
SUMMARY_TABLES = (CLASSES, CONFUSION, SLICES)  # A folder has these only if they have rows.
KNOWN_ANSWERS = "known_answers"  # This table is there for a later run that uses the result as its history.


def stored_tables(manifest: Manifest) -> dict[str, int]:
    """Return the name and the number of rows of every table that a result's folder has."""
    return {**manifest["tables"], **manifest["summary_tables"], **manifest["history_tables"]}
