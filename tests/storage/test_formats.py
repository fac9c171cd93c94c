"""tests/formats has a folder from the first release of each format. None of them is ever written again."""

import json
import shutil

import pytest

from hrrasa_spark import ResultError, aggregate, open_result
from hrrasa_spark.storage.folder import FORMAT_VERSION
from tests.logs import CASES, PROJECT, chosen, column, log_of

FORMATS = PROJECT / "tests" / "formats"
LATE = log_of(("k2", "new", "heaven smells"))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_folder_of_each_format_opens_whole_and_serves_as_history(version):
    opened = open_result(folder := FORMATS / str(version))
    assert opened.manifest["format_version"] == version
    assert chosen(opened) == {"k1": "a quiet harbour", "k2": "seven bells"}
    assert [len(each) for each in (opened.workers, opened.answers, opened.rejected)] == [4, 4, 2]
    assert "seven bells" in opened._repr_html_() + repr(opened.explain("k2"))

    assert version == 1 or (len(opened.review()), len(opened.relabel(1))) == (4, 1)

    late = aggregate(LATE, history=folder)
    assert (chosen(late), column(late.tasks, "n_answers")) == ({"k2": "seven bells"}, {"k2": 3})
    assert ("It has format 1" in repr(late)) == (version == 1)
    again = aggregate(CASES / "toloka_full.tsv", history=folder)
    for name in ("evidence", "gold_seen"):
        assert column(again.workers, name, "worker") == column(opened.workers, name, "worker")


def test_format_1_without_answers_serves_as_far_as_its_tasks_go(tmp_path):
    folder = shutil.copytree(FORMATS / "1", tmp_path / "old", ignore=shutil.ignore_patterns("answers"))
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["tables"]["answers"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ResultError, match="no table 'answers'"):
        open_result(folder).explain("k2")
    assert aggregate(CASES / "toloka_full.tsv", history=folder).workers["evidence"].sum() == 4
    late = aggregate(LATE.assign(task="k1"), history=folder)
    assert column(late.tasks, "n_answers") == {"k1": 2}
    assert "kept no answers" in repr(late)
