"""Whom to keep. `rules.py` decides, on the evidence of `errors.py`, `bias.py` and `inattention.py`."""
