"""The error and the agreement of each slice of `--by`. `table.py` puts the steps together."""
