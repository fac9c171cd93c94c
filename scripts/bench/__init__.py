"""The benchmark: whole processes, timed side by side. Run it with scripts/benchmark."""
