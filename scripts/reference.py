"""Write docs/api.md, and the tables of docs/settings.md, from the package's docstrings and declarations.

Run `python -m scripts.reference` after changing a public signature, a public docstring or a setting.
tests/test_reference.py fails until that is done.
"""

import dataclasses
import inspect
import re
import textwrap
import types
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import hrrasa_spark
from hrrasa_spark.cli.job import JOB_DECLARATIONS
from hrrasa_spark.core.declarations import Declaration, Group
from hrrasa_spark.core.settings import DECLARATIONS

DOCS = Path(__file__).parent.parent / "docs"

# These are the headings of docs/api.md, each with its public names.
SECTIONS = {
    "Aggregating": ["aggregate", "Settings", "Result", "open_result", "Explanation"],
    "Scoring and preparing": ["evaluate", "Evaluation", "insert_checkpoints"],
    "Classes with crowd-kit's names": [
        "HRRASA",
        "RASA",
        "TextHRRASA",
        "TextRASA",
        "ROVER",
        "MajorityVote",
        "DawidSkene",
    ],
    "Errors": ["HrrasaError", "SettingsError", "InputError", "ResultError", "SetupError"],
}

_INTRODUCTION = """\
# API reference

Every name here is imported from `hrrasa_spark`. [The library](library.md) shows them in use.

<!-- `python -m scripts.reference` makes this page from the docstrings, so edit those. -->

| Type | Meaning |
|---|---|
| `Table` | A Spark DataFrame for a result that is on Spark, and a pandas DataFrame for one that is not. |
| `SparkFrame`, `SparkSession` | A Spark DataFrame or session, classic or Connect. |
| `ArrowStream` | An Arrow table, a polars DataFrame, or anything else with `__arrow_c_stream__`. |
| `SmallTable` | A file's path, a pandas Series, or a DataFrame of any of those kinds. |"""

# A longer signature has a line for each parameter, so that it can be read without scrolling.
_SIGNATURE_WIDTH = 100
# In docs/settings.md, a group's table goes between `<!-- settings: GROUP -->` and `<!-- end -->`.
_SETTINGS_TABLE = re.compile(r"(<!-- settings: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_DOCSTRING_SECTION = re.compile(r"(Args|Attributes|Returns|Yields|Raises):\n(.*)", re.DOTALL)


def api_page() -> str:
    """Make the whole of docs/api.md."""
    blocks = [_INTRODUCTION]
    for heading, names in SECTIONS.items():
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
        blocks += [f"## {heading}", links]
        first_owner: dict[object, str] = {}
        for name in names:
            blocks += _public_name(name, first_owner)
    return "\n\n".join(blocks) + "\n"


def settings_page() -> str:
    """Return docs/settings.md with its tables made afresh, and its prose as it is."""

    def refill(match: re.Match[str]) -> str:
        opening, group, closing = match.groups()
        return f"{opening}{_settings_table(Group[group])}\n{closing}"

    return _SETTINGS_TABLE.sub(refill, (DOCS / "settings.md").read_text("utf-8"))


def public_members(owner: object) -> dict[str, Any]:
    """Find the public methods and properties that a class has from this package, with its own first."""
    members: dict[str, Any] = {}
    for base in getattr(owner, "__mro__", ()):
        if not base.__module__.startswith("hrrasa_spark"):
            continue
        for name, member in vars(base).items():
            is_method = isinstance(member, types.FunctionType | classmethod | staticmethod | property)
            if is_method and not name.startswith("_"):
                members.setdefault(name, member)
    return members


def docstring_of(value: Any) -> str:
    """Return the docstring that was written for a value, or an empty string if none was."""
    text = inspect.cleandoc(value.__doc__ or "")
    # `dataclass` gives a class that has no docstring its signature for one.
    is_generated = inspect.isclass(value) and text.startswith(f"{value.__name__}(")
    return "" if is_generated else text


def _public_name(name: str, first_owner: dict[object, str]) -> Iterator[str]:
    """Yield the paragraphs about a function or a class.

    A member that several classes inherit is described once. `first_owner` records under which class.
    """
    value = getattr(hrrasa_spark, name)
    yield f"### {name}"
    if declaration := _declaration(name, value):
        yield _code(declaration)
    yield from _paragraphs(docstring_of(value))

    shared: dict[str, list[str]] = {}
    for member_name, member in public_members(value).items():
        owner = first_owner.setdefault(member, name)
        if owner == name:
            yield f"#### {name}.{member_name}"
            yield _code(_member_signature(member_name, member))
            yield from _paragraphs(docstring_of(member))
        else:
            shared.setdefault(owner, []).append(f"`{member_name}`")
    for owner, members in shared.items():
        yield f"As in [`{owner}`](#{owner.lower()}), it also has {', '.join(members)}."


def _declaration(name: str, value: Any) -> str | None:
    """Write how a public name is called, or return None for a class that only the package constructs."""
    if not inspect.isclass(value):
        signature = inspect.signature(value)
        return _signature(name, signature.parameters.values(), signature.return_annotation)
    if issubclass(value, Exception):
        return f"class {name}({', '.join(base.__name__ for base in value.__bases__)})"
    if value is hrrasa_spark.Settings:
        return "Settings(**keywords)"
    if dataclasses.is_dataclass(value):
        parameters = inspect.signature(value).parameters.values()
        return _signature(name, [each for each in parameters if not each.name.startswith("_")])
    return None


def _member_signature(name: str, member: Any) -> str:
    if isinstance(member, property):
        assert member.fget is not None
        return f"{name}: {_type_name(inspect.signature(member.fget).return_annotation)}"
    signature = inspect.signature(inspect.unwrap(member))
    parameters = [each for each in signature.parameters.values() if each.name not in ("self", "cls")]
    return _signature(name, parameters, signature.return_annotation)


def _signature(
    name: str, parameters: Iterable[inspect.Parameter], returns: object = inspect.Signature.empty
) -> str:
    written = []
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in written:
            written.append("*")
        written.append(_parameter(parameter))
    arrow = "" if returns is inspect.Signature.empty else f" -> {_type_name(returns)}"
    one_line = f"{name}({', '.join(written)}){arrow}"
    if len(one_line) <= _SIGNATURE_WIDTH:
        return one_line
    return "\n".join([f"{name}(", *(f"    {parameter}," for parameter in written), f"){arrow}"])


def _parameter(parameter: inspect.Parameter) -> str:
    bare = parameter.replace(annotation=parameter.empty, default=parameter.empty)
    text = f"{bare}: {_type_name(parameter.annotation)}"
    return text if parameter.default is parameter.empty else f"{text} = {parameter.default!r}"


def _type_name(annotation: Any) -> str:
    """Write a type without module paths, which differ between the versions of a library."""
    if annotation is None or annotation is types.NoneType:
        return "None"
    if annotation is Ellipsis:
        return "..."
    if isinstance(annotation, typing.ForwardRef):
        return _type_name(annotation.__forward_arg__)
    if isinstance(annotation, str):
        return re.sub(r"\b\w+\.(?=\w)", "", annotation)
    if isinstance(annotation, list):
        return f"[{', '.join(map(_type_name, annotation))}]"

    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is None:
        return annotation.__name__
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(_type_name, arguments))
    return f"{origin.__name__}[{', '.join(map(_type_name, arguments))}]"


def _paragraphs(docstring: str) -> Iterator[str]:
    """Turn a docstring in Google's style into paragraphs of Markdown."""
    # A blank line ends a paragraph only if what follows it is not indented.
    for paragraph in re.split(r"\n\n(?=\S)", docstring):
        section = _DOCSTRING_SECTION.fullmatch(paragraph)
        if section is None:
            yield paragraph
            continue
        title, body = section[1], textwrap.dedent(section[2])
        if title in ("Returns", "Yields"):
            yield f"**{title}:** {_one_line(body)}"
        else:
            yield f"**{title}:**"
            yield "\n".join(map(_list_item, re.split(r"\n(?=\S)", body)))


def _list_item(entry: str) -> str:
    name, _, description = entry.partition(":")
    return f"- `{name}`: {_one_line(description)}"


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _code(text: str) -> str:
    return f"```text\n{text}\n```"


def _settings_table(group: Group) -> str:
    rows = [_settings_row(each) for each in (*JOB_DECLARATIONS, *DECLARATIONS) if each.group is group]
    return "\n".join(["| Name | Value | Default | Meaning |", "|---|---|---|---|", *rows])


def _settings_row(declared: Declaration) -> str:
    if declared.placeholder is None:
        value = "on or off"
    else:
        value = ", ".join(f"`{option}`" for option in declared.placeholder.split("|"))
    return f"| `{declared.name}` | {value} | {declared.default_in_words or ''} | {declared.description} |"


if __name__ == "__main__":
    (DOCS / "api.md").write_text(api_page(), "utf-8")
    (DOCS / "settings.md").write_text(settings_page(), "utf-8")
