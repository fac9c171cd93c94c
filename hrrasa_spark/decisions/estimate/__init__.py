"""How wrong a batch is. `batch.py` has the steps, and docs/estimates.md explains them for users."""
