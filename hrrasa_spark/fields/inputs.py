"""How a field asks the readers for the columns of a log."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Input:
    """One column that a run reads.

    Attributes:
        role: The column's name inside the run, such as `output`, whatever the log calls it.
        given: The log's name for the column, if the user has said what it is.
        usual: The names to look for if the user has not.
        flag: The flag with which the user can name the column. Error messages point to it.
        holds: What the cells are. Readers keep `vectors` as lists of numbers, settle the decimal marks of
            `numbers`, and may gather `options` from a column for each check box.
        is_optional: Whether the run can go on without the column.
    """

    role: str
    given: str | None
    usual: tuple[str, ...]
    flag: str
    holds: Literal["text", "numbers", "vectors", "options"] = "text"
    is_optional: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """The names to look for in the log."""
        return (self.given,) if self.given else self.usual
