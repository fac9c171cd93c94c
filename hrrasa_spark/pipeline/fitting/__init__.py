"""Fitting the models: the driver loop, and the defences that it finds after the first round."""
