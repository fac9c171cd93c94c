"""Apply `--where`, which is a Spark SQL condition that means the same on both engines."""
