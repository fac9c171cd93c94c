"""Read a log on Spark. Start at `frames`, which chooses between Spark's readers and those in `files`."""
