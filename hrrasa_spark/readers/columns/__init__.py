"""Work out which column of a log has which role, and reshape a table to one answer a row."""
