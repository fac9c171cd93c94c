"""What the rest of a run needs to know about the classes of a label, or about the options of a set."""

from abc import ABC, abstractmethod
from typing import ClassVar

import pyarrow as pa

from hrrasa_spark.core.arrays import Array
from hrrasa_spark.core.cells import Column


class HasClasses(ABC):
    """A parser whose values are made of classes. A field that has one gets precision and recall."""

    is_set: ClassVar[bool]

    @property
    @abstractmethod
    def known_class_keys(self) -> Array | None:
        """The sorted `class_keys` of the log's classes, which numbers them. None if there are too many."""

    @abstractmethod
    def class_names(self) -> pa.Array:
        """Return the log's classes in that order, as a result writes them."""

    @abstractmethod
    def spellings(self, values: Column) -> tuple[Array, pa.Array]:
        """List the classes in some results or known answers: the row of each, and its name as text."""

    @abstractmethod
    def class_keys(self, spellings: pa.Array) -> Array:
        """Hash the names of classes, so that the spellings of one class agree."""
