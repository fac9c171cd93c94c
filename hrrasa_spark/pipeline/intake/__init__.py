"""From the rows of a log to blocks: set bad rows aside, screen the workers, and pack what is left."""
