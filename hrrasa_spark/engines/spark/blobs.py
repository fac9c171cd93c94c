"""A value as one run of bytes, from which its arrays are read back in place.

    count | the pieces' lengths | the pickle | each array's memory, on a 16-byte boundary

An ordinary pickle would copy every array again in every round, which a huge task has no memory for.
A blob that goes to disk is followed by its signature, under a key that never does.
"""

import hmac
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.core.errors import SetupError

_SIGNATURE = 32  # bytes


def dumps(value: Any, key: bytes = b"", pickler: Callable[..., bytes] = pickle.dumps) -> Array:
    buffers: list[pickle.PickleBuffer] = []
    pieces = [memoryview(pickler(value, protocol=5, buffer_callback=buffers.append))]
    pieces += [buffer.raw() for buffer in buffers]
    header = np.array([len(pieces), *map(len, pieces)], np.int64)
    starts = _starts(header[1:])
    blob = np.zeros(starts[-1] + _SIGNATURE * bool(key), np.uint8)
    blob[: header.nbytes] = header.view(np.uint8)
    for start, piece in zip(starts, pieces, strict=False):
        blob[start : start + len(piece)] = np.frombuffer(piece, np.uint8)
    if key:
        blob[-_SIGNATURE:] = list(hmac.digest(key, blob.data[:-_SIGNATURE], "sha256"))
    return blob


def loads(blob: Any, key: bytes = b"") -> Any:
    """The arrays are read-only views, which keep the whole blob alive."""
    view = memoryview(blob).cast("B")
    if key and not hmac.compare_digest(hmac.digest(key, view[:-_SIGNATURE], "sha256"), view[-_SIGNATURE:]):
        raise SetupError(
            "The scratch data has been changed by another. Choose a --scratch that is yours alone."
        )
    lengths = np.frombuffer(view, np.int64, int(np.frombuffer(view, np.int64, 1)[0]), offset=8)
    first, *buffers = (view[start : start + n] for start, n in zip(_starts(lengths), lengths, strict=False))
    return pickle.loads(first, buffers=buffers)


def _starts(lengths: Array) -> Array:
    return offsets_of(-(-np.append(8 * (len(lengths) + 1), lengths) // 16) * 16)[1:]
