"""How a result shows itself in a terminal, in a notebook and as report.html.

The summary and the report are made from the manifest alone, so their cost does not grow with the log.
"""
