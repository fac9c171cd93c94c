"""Print a table of the benchmark as Markdown."""

from collections.abc import Iterable, Iterator

# A table yields its header and then its rows, each as a tuple of cells.
Rows = Iterator[tuple[str, ...]]


def formatted(numbers: Iterable[float], decimals: int) -> list[str]:
    return [f"{number:.{decimals}f}" for number in numbers]


def print_table(rows: Rows) -> None:
    """Print each row as soon as it is measured, since a table may take minutes."""
    header = next(rows)
    _print_row(header)
    print("|---" * len(header) + "|", flush=True)
    for row in rows:
        _print_row(row)


def _print_row(cells: tuple[str, ...]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
