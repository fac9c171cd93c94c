"""Serialise a value to one run of bytes, a blob, from which its arrays are read back without a copy.

Spark keeps each batch's data as blobs, and Python reads them in every round of a fit. An ordinary pickle
would copy every array each time, for which a huge task has no memory. Protocol 5 of pickle can leave the
arrays' memory out of the pickle, so a blob stores it alongside:

    header | the pickle | the first array's memory | the second's | … | signature

The pickle and the arrays are the blob's sections. The header is the number of sections and then each
one's length in bytes, all as int64. Every section starts on a 16-byte boundary.

Unpickling can run code, so a blob that goes to disk is signed with HMAC-SHA256, under a key that never
goes to disk. A blob that is made without a key has no signature.
"""

import hmac
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from hrrasa_spark.core.arrays import Array, offsets_of
from hrrasa_spark.core.errors import SetupError

_SIGNATURE_BYTES = 32  # This is the size of a SHA-256 digest.
_INT64_BYTES = 8
_ALIGNMENT_BYTES = 16  # No NumPy type needs a wider boundary.


def dumps(value: Any, key: bytes = b"", pickler: Callable[..., bytes] = pickle.dumps) -> Array:
    """Serialise a value to an array of uint8, and sign it if there is a key."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickler(value, protocol=5, buffer_callback=buffers.append)
    sections = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
    header = np.array([len(sections), *map(len, sections)], np.int64)
    offsets = _section_offsets(header[1:])

    signature_bytes = _SIGNATURE_BYTES if key else 0
    blob = np.zeros(offsets[-1] + signature_bytes, np.uint8)
    blob[: header.nbytes] = header.view(np.uint8)
    for start, section in zip(offsets[:-1], sections, strict=True):
        blob[start : start + len(section)] = np.frombuffer(section, np.uint8)
    if key:
        blob[-_SIGNATURE_BYTES:] = np.frombuffer(_signature_of(blob.data, key), np.uint8)
    return blob


def loads(blob: Any, key: bytes = b"") -> Any:
    """Read a value from any buffer that holds a blob, after checking its signature if there is a key.

    The value's arrays are views of the blob. They must not be written to, and they keep all of it alive.
    """
    view = memoryview(blob).cast("B")
    if key and not hmac.compare_digest(_signature_of(view, key), view[-_SIGNATURE_BYTES:]):
        raise SetupError(
            "The scratch data has been changed by another. Choose a --scratch that is yours alone."
        )
    section_count = int(np.frombuffer(view, np.int64, count=1)[0])
    lengths = np.frombuffer(view, np.int64, count=section_count, offset=_INT64_BYTES)
    starts = _section_offsets(lengths)[:-1]
    sections = [view[start : start + length] for start, length in zip(starts, lengths, strict=True)]
    return pickle.loads(sections[0], buffers=sections[1:])


def _signature_of(blob: memoryview, key: bytes) -> bytes:
    """Sign all of a blob but its last bytes, which are the place for the signature."""
    return hmac.digest(key, blob[:-_SIGNATURE_BYTES], "sha256")


def _section_offsets(lengths: Array) -> Array:
    """Return where each section starts in the blob, and then where the last one's padding ends."""
    header_bytes = _INT64_BYTES * (len(lengths) + 1)
    sizes = np.append(header_bytes, lengths)
    padded_sizes = sizes + (-sizes) % _ALIGNMENT_BYTES
    return offsets_of(padded_sizes)[1:]
