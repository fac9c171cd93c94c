"""How a setting is declared, so that everything else about it can be derived.

A setting is one field of the dataclass `Settings`:

    banned: Converted[str | Iterable[str], tuple[str, ...]] = setting(
        (), parsers.names, "W1,W2,...", Group.SCREENING, "Remove these workers."
    )

The annotation gives the type that a caller may pass and the type that is stored. Where the two are the same,
it is a plain type. The call gives the default, the parser, the flag's placeholder in `--help`, the heading
and the description. `declarations_of` collects them for the command line, `aggregate` and the reference.
"""

import dataclasses
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_origin

from hrrasa_spark.core import parsers

Accepted = TypeVar("Accepted")
Stored = TypeVar("Stored")


class Group(Enum):
    """The headings of `--help` and of the settings reference, in the order in which they are shown."""

    COMMON = "What most runs need"
    READING = "Reading the log"
    SCREENING = "Removing workers"
    HISTORY = "Building on earlier results"
    TEXT = "Comparing and fusing texts"
    FITTING = "Fitting the model"
    OUTPUT = "The result"
    RUNNING = "Where and how it runs"


class Converted(Generic[Accepted, Stored]):
    """The annotation of a setting whose parser turns any `Accepted` value into a `Stored` one.

    It is never instantiated. Type checkers take it for a descriptor, so they check the constructor's keyword
    against `__set__`, and give the attribute the type of `__get__`.
    """

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type | None = None) -> Stored: ...

        def __set__(self, instance: object, value: Accepted) -> None: ...


@dataclass(frozen=True)
class Declaration:
    """All that is declared about one setting.

    Attributes:
        name: The name of the keyword, of the attribute and of the key in a config file.
        accepts: The type that a Python caller may pass.
        default: The value that the setting has if it is not given.
        parse: The function that checks a given value, and returns the value to store.
        placeholder: What stands for the value in `--help`. A switch takes no value, and has None.
        group: The heading under which the setting is listed.
        description: One or more sentences, with names and values in backticks.
    """

    name: str
    accepts: object
    default: object
    parse: parsers.Parser[object]
    placeholder: str | None
    group: Group
    description: str

    @property
    def flag(self) -> str:
        """The setting's name on the command line, such as `--n-iter`."""
        return "--" + self.name.replace("_", "-")

    @property
    def default_in_words(self) -> str | None:
        """The default as help states it, or None if the setting is simply unset by default."""
        if self.default is None or self.default == ():
            return None
        if isinstance(self.default, bool):
            return "on" if self.default else "off"
        if isinstance(self.default, float):
            return f"{self.default:g}"
        return str(self.default)


def setting(
    default: object, parse: parsers.Parser[object], placeholder: str | None, group: Group, description: str
) -> Any:
    """Declare a setting as a dataclass field. `Declaration` describes the arguments."""
    metadata = {"parse": parse, "placeholder": placeholder, "group": group, "description": description}
    return dataclasses.field(default=default, metadata=metadata)


def switch(default: bool, group: Group, description: str) -> Any:
    """Declare a setting that is on or off."""
    return setting(default, parsers.switch, None, group, description)


def choice(default: str, literal: object, group: Group, description: str) -> Any:
    """Declare a setting whose value is one of the strings of a `Literal` type."""
    options = get_args(literal)
    return setting(default, parsers.one_of(*options), "|".join(options), group, description)


def declarations_of(settings_class: type) -> tuple[Declaration, ...]:
    """Collect the declarations of a dataclass's fields, in the order of the fields."""
    declarations = []
    for field in dataclasses.fields(settings_class):
        accepts = get_args(field.type)[0] if get_origin(field.type) is Converted else field.type
        declarations.append(Declaration(field.name, accepts, field.default, **field.metadata))
    return tuple(declarations)
