"""How a result shows itself: in a terminal, in a notebook and as report.html. All from its manifest."""
