"""Tools for working on the project. None of this is in the wheel."""
