"""The evidence in a block that accounts copy each other, or paste one answer into unrelated tasks.

`shared_errors.py` has the idea. `nomination.py` and `examination.py` are the two passes over the blocks, and
pipeline/fitting/rings.py weighs what they find.
"""
