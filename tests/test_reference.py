"""The generated reference is whole and up to date."""

import re

import pytest

import hrrasa_spark
from hrrasa_spark.core.declarations import Group
from scripts import reference


@pytest.mark.parametrize(
    ("page", "make"), [("api.md", reference.api_page), ("settings.md", reference.settings_page)]
)
def test_the_page_is_up_to_date(page, make):
    assert (reference.DOCS / page).read_text("utf-8") == make(), "Run: python -m scripts.reference"


def test_every_public_name_and_every_group_of_settings_has_a_place():
    listed = [name for names in reference.SECTIONS.values() for name in names]
    assert sorted(listed) == sorted(hrrasa_spark.__all__)
    assert re.findall(r"<!-- settings: (\w+)", reference.settings_page()) == [group.name for group in Group]


def test_every_public_name_and_method_has_a_docstring():
    public = {name: getattr(hrrasa_spark, name) for name in hrrasa_spark.__all__}
    for name, owner in list(public.items()):
        public |= {f"{name}.{key}": member for key, member in reference.public_members(owner).items()}
    assert {"Result.tasks", "Result.write", "Settings.of", "HRRASA.fit"} <= set(public)
    assert [name for name, value in public.items() if not reference.docstring_of(value)] == []
