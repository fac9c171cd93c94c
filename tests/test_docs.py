"""The manual's examples print what it shows, its links resolve, and its reference is whole.

The `sh` and `python` blocks of a page run from top to bottom in one empty folder. A `text` block straight
after one holds what it prints, and a block with none must print nothing. The line `<!-- not run -->` above a
block leaves it out. To write the current output into the pages, run

    python -m tests.test_docs [PAGE ...]

and then read the diff, since the prose quotes some of the figures.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest

from hrrasa_spark import Settings
from hrrasa_spark.core.reasons import Reason
from tests.logs import PROJECT

PAGES_WITH_EXAMPLES = [
    "README.md",
    "docs/tutorial-text.md",
    "docs/tutorial-labels.md",
    "docs/tutorial-ratings.md",
    "docs/guide.md",
    "docs/classes.md",
    "docs/decisions.md",
    "docs/defences.md",
    "docs/estimates.md",
    "docs/exports.md",
    "docs/forms.md",
    "docs/fusion.md",
    "docs/history.md",
    "docs/input.md",
    "docs/library.md",
    "docs/method.md",
    "docs/ratings.md",
    "docs/results.md",
    "docs/screening.md",
    "docs/slices.md",
]
ALL_PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{page.name}" for page in PROJECT.glob("docs/*.md"))]

EXAMPLE = re.compile(
    r"(?<!<!-- not run -->\n)"
    r"(?P<block>^```(?P<language>sh|python)\n(?P<code>.*?)^```\n)"
    r"(?:\n```text\n.*?^```\n)?",
    re.DOTALL | re.MULTILINE,
)
FENCED_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
INLINE_CODE = re.compile(r"`[^`]*`")
LINK_TARGET = re.compile(r"\]\(([^)\s]+)\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
# The command ends its summary with the time that it took.
ELAPSED_TIME = re.compile(r"^Took +[\d.]+ s$", re.MULTILINE)
# An exported CSV file starts with this mark, which a terminal does not show.
BYTE_ORDER_MARK = "\ufeff"


def run_shell(code, folder):
    """Run commands as from a clone with its virtualenv active, and return their standard output."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(PROJECT),
    }
    done = subprocess.run(["bash", "-ec", code], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{code}\n{done.stderr}"
    return done.stdout


def run_python(code, folder, variables):
    """Run Python with the variables of the page's earlier blocks, and return what it prints."""
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, variables)
    return printed.getvalue()


def with_current_output(text, folder):
    """Run a page's examples in the folder, and return the page with what each one printed under it."""
    (folder / "conf").symlink_to(PROJECT / "conf")
    variables = {}

    def run_example(example):
        if example["language"] == "sh":
            printed = run_shell(example["code"], folder)
        else:
            printed = run_python(example["code"], folder, variables)
        if not printed:
            return example["block"]
        printed = printed.replace(f"{folder.resolve()}/", "").replace(BYTE_ORDER_MARK, "")
        lines = [line.rstrip() for line in printed.rstrip().splitlines()]
        return example["block"] + "\n```text\n" + "\n".join(lines) + "\n```\n"

    return EXAMPLE.sub(run_example, text)


def without_times(text):
    return ELAPSED_TIME.sub("Took some time", text)


def anchors_of(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = HEADING.findall(FENCED_BLOCK.sub("", page.read_text()))
    titles = [LINK_TARGET.sub("", heading).lower() for heading in headings]
    return {re.sub(r"[^\w\- ]", "", title).replace(" ", "-") for title in titles}


def broken_links(page):
    """Return the page's relative links whose file or heading does not exist."""
    prose = INLINE_CODE.sub("", FENCED_BLOCK.sub("", page.read_text()))
    broken = []
    for link in LINK_TARGET.findall(prose):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES)
def test_examples_print_what_the_page_shows(page, tmp_path):
    text = (PROJECT / page).read_text()
    assert EXAMPLE.search(text)
    current = with_current_output(text, tmp_path)
    assert without_times(current) == without_times(text), f"Run: python -m tests.test_docs {page}"


def test_the_guide_ends_in_a_delivery(tmp_path):
    current = with_current_output((PROJECT / "docs/guide.md").read_text(), tmp_path)
    assert re.findall(r"Verdict +(\w+)", current) == ["UNPROVEN", "UNPROVEN", "passes"]
    assert len(pd.read_excel(tmp_path / "out/delivery.xlsx")) == 60
    assert "block" in set(pd.read_csv(tmp_path / "out/workers.csv")["decision"])


def test_stale_output_is_replaced(tmp_path):
    page = "```sh\necho new\n```\n\n```text\nold\n```\n\n<!-- not run -->\n```sh\nfalse\n```\n"
    assert with_current_output(page, tmp_path) == page.replace("old", "new")


@pytest.mark.parametrize("page", ALL_PAGES)
def test_links_resolve(page):
    assert broken_links(PROJECT / page) == []


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Is `it` right?\n\n[a](#is-it-right), [b](page.md#wrong) and [c](gone.md)\n")
    assert broken_links(page) == ["page.md#wrong", "gone.md"]


def test_the_readme_lists_every_page():
    linked = LINK_TARGET.findall((PROJECT / "README.md").read_text())
    assert [page for page in ALL_PAGES if page.startswith("docs/") and page not in linked] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("settings.md", [setting.name for setting in fields(Settings)]),
        ("input.md", [reason.label for reason in Reason if reason != Reason.USED]),
    ],
)
def test_every_name_is_documented(page, names):
    text = (PROJECT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def refresh(page):
    """Write the current output into a page, unless only the times have changed."""
    text = (PROJECT / page).read_text()
    with tempfile.TemporaryDirectory() as folder:
        current = with_current_output(text, Path(folder))
    if without_times(current) != without_times(text):
        (PROJECT / page).write_text(current)
        print(f"Refreshed {page}")


if __name__ == "__main__":
    for name in sys.argv[1:] or PAGES_WITH_EXAMPLES:
        refresh(name)
