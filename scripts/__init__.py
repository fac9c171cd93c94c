"""These scripts are for working on the project. None of them is in the wheel."""
