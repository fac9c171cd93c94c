"""Building on an earlier result: its records of the workers, and its answers to today's tasks."""
