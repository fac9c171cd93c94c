"""The parts of scripts/fit_text.py."""
