"""The sizes past which input is refused. docs/input.md gives the reason for each."""

ANSWER_CHARACTERS = 1_000_000
EMBEDDING_SIZE = 16_384
WORKERS = 50_000_000
KNOWN_ANSWERS = 2_000_000  # rows in a gold or checkpoint file, which every executor gets whole
CONNECT_MESSAGE_BYTES = 127 * 2**20  # Spark Connect allows 128 MiB, the plan included
WHOLE_FILE_BYTES = 2**30  # a file that has to be held in memory to be parsed
CLASSES = 50_000  # spellings of a field's labels or options, which the driver holds
COMPARED_CHARACTERS = 2_000  # of a text, where unrelated ones are compared, which costs their length squared
