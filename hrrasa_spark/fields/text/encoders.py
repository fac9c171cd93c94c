"""Embed texts with a sentence-transformers model or with the user's own function.

The `encoder` setting is one of four things:

    "builtin"            the encoder in `vectors.py`, which does not use this file
    "module:function"    a function from a text to a vector, to be imported
    any other string     the name or path of a sentence-transformers model
    a callable           a function from a text to a vector
"""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.errors import InputError, SettingsError, SetupError

BUILTIN = "builtin"
_FUNCTION_PATH = re.compile(r"[\w.]+:[\w.]+")
# An encoder stops adding to its cache of vectors at this size, since every Python worker has its own.
_CACHE_BYTES = 128 * 2**20
_MODEL_BATCH_SIZE = 64
# These are NumPy's kinds for floats, signed and unsigned integers, and booleans.
_NUMERIC_KINDS = "fiub"


class Encoder:
    """A function from texts to a matrix, which checks the vectors and caches them by text."""

    def __init__(self, spec: str | Callable[[str], Any]) -> None:
        """Take the `encoder` setting. A model is not loaded until there are texts to encode."""
        if isinstance(spec, str) and _FUNCTION_PATH.fullmatch(spec):
            spec = _import_function(spec)
        if isinstance(spec, str) and not importlib.util.find_spec("sentence_transformers"):
            raise SetupError(
                f"The encoder {spec!r} is neither {BUILTIN!r} nor module:function, so it names a model. "
                "Models need the extra [models]: run `pip install '.[models]'` in the project's folder."
            )
        self._spec = spec
        self._cache: dict[str, Array] = {}

    def __call__(self, texts: list[str]) -> Array:
        """Encode one or more texts: (texts, dimensions)."""
        new_vectors = self._encode_uncached(texts)
        vectors = [new_vectors[text] if text in new_vectors else self._cache[text] for text in texts]

        # The first vector that this encoder ever gave sets the shape for all the others.
        shape = next(iter(self._cache.values()), vectors[0]).shape
        for text, vector in new_vectors.items():
            _check_vector(vector, shape, text)
            if len(self._cache) * vector.nbytes < _CACHE_BYTES:
                # A copy does not keep alive the whole matrix that the vector may be a row of.
                self._cache[text] = vector.copy()
        return np.stack(vectors)

    def _encode_uncached(self, texts: list[str]) -> dict[str, Array]:
        """Encode each distinct text that is not in the cache, and return the vectors by text."""
        new_texts = [text for text in dict.fromkeys(texts) if text not in self._cache]
        if not new_texts:
            return {}
        return dict(zip(new_texts, map(np.asarray, self._encode(new_texts)), strict=True))

    def _encode(self, texts: list[str]) -> Any:
        """Return a vector for each text. A model takes them in batches, and a function one at a time."""
        encoder = _load_model(self._spec) if isinstance(self._spec, str) else self._spec
        model = _sentence_transformer_of(encoder)
        if model is not None:
            return model.encode(texts, batch_size=_MODEL_BATCH_SIZE, show_progress_bar=False)
        try:
            return [encoder(text) for text in texts]
        except Exception as error:
            raise InputError(f"The encoder failed with {type(error).__name__}: {error}") from error


def _check_vector(vector: Array, shape: tuple[int, ...], text: str) -> None:
    """Refuse anything but a vector of finite numbers with the expected shape."""
    is_vector = vector.dtype.kind in _NUMERIC_KINDS and vector.ndim == 1 and vector.size > 0
    if not (is_vector and vector.shape == shape and np.isfinite(vector).all()):
        raise InputError(
            f"The encoder gave {vector!r:.80} for {text!r:.80}. "
            "It must give finite numbers, and as many for every text."
        )


def _sentence_transformer_of(encoder: Any) -> Any:
    """Return the model if the encoder is a `SentenceTransformer` or its `encode` method, and else None.

    crowd-kit's examples pass `model.encode`, which is far faster on many texts than on one at a time.
    The class is recognised by its name, because importing the library is slow and it may be absent.
    """
    if getattr(encoder, "__name__", "") == "encode":
        encoder = getattr(encoder, "__self__", encoder)
    is_model = any(base.__name__ == "SentenceTransformer" for base in type(encoder).__mro__)
    return encoder if is_model else None


@cache
def _load_model(name: str) -> Any:
    """Load a sentence-transformers model, once in each process."""
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise SettingsError(f"Cannot load the encoder {name!r}: {cause}") from error


def _import_function(spec: str) -> Callable[[str], Any]:
    """Import the callable that "module:function" or "module:object.method" names."""
    module, _, attribute_path = spec.partition(":")
    # Look in the working directory too, as `python -m` and Spark's local workers do.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found: Any = importlib.import_module(module)
        for name in attribute_path.split("."):
            found = getattr(found, name)
    except (ImportError, AttributeError) as error:
        raise SettingsError(f"Cannot import the encoder {spec!r}: {error}.") from error
    if not callable(found):
        raise SettingsError(f"The encoder {spec!r} must be a function from a text to a vector.")
    return found
