"""Find the files of a log, inspect them on the driver, and read their rows."""
