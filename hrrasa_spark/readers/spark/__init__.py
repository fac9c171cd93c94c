"""Reading a log on Spark."""
