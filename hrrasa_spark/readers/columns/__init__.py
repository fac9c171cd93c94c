"""Which of a log's columns holds what, and reshaping a table to one answer a row."""
