"""From the fitted models to a result: its tables, its manifest and its folder."""
