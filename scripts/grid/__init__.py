"""The scenario grid: simulated logs on which each default model is set beside its plain baseline.

`cells.py` crosses the axes and summarises the scores. Each other file simulates one kind of answer.
"""
