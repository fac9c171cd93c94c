"""The evidence that accounts copy each other, or paste one answer into unrelated tasks.

`nomination.py` is the first pass, which names the suspects. `pastes.py`, `pairs.py` and `groups.py` each
gather one sort of evidence on them, and say what it shows. pipeline/fitting/rings.py runs the passes.
"""
