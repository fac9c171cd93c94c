"""The evidence that accounts copy each other, or paste one answer into unrelated tasks.

`nomination.py` is the first pass, which names the suspects. `pastes.py` judges answers, `pairs.py` links
accounts into groups, `groups.py` gathers the evidence on those, and `verdicts.py` judges them.
pipeline/fitting/rings.py runs the passes.
"""
