"""One file for each platform whose export can be read as it is downloaded."""
