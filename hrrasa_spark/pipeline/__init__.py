"""The steps of a run, written once for both engines. `run.py` has them in order."""
