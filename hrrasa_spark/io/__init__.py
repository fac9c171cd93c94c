"""Reading logs as people have them, and writing result folders."""
