"""The training samples and the learners of scripts/fit_text.py."""
