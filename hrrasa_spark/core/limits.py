"""Limits on the size of the input. A run that passes one is refused, unless its comment says otherwise.

docs/input.md lists them for users.
"""

# These limit one answer's text and its embedding, because several answers must fit in a Python worker.
ANSWER_CHARACTERS = 1_000_000
EMBEDDING_SIZE = 16_384

# The driver holds a table with a row for every worker.
WORKERS = 50_000_000

# This limits the rows of a gold or checkpoint file, which every executor gets whole.
KNOWN_ANSWERS = 2_000_000

# Spark Connect allows a message of 128 MiB, and some of that is left for the query plan.
CONNECT_MESSAGE_BYTES = 127 * 2**20

# This limits a file that has to be held whole in memory to be parsed.
WHOLE_FILE_BYTES = 2**30

# This limits the distinct spellings of a field's labels or options, which the driver holds.
CLASSES = 50_000

# This limits the distinct values of a column of `--by`, for each of which the driver holds a sample.
SLICES = 1_000

# Where unrelated texts are compared, only this many characters of each are read, and nothing is refused.
# The edit distance of unrelated texts costs the square of their length.
COMPARED_CHARACTERS = 2_000
