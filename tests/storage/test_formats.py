"""tests/formats has a folder from the first release of each format. None of them is ever written again."""

import json
import shutil

import pandas as pd
import pytest

from hrrasa_spark import ResultError, SettingsError, aggregate, open_result
from hrrasa_spark.storage.contents import FORMAT_VERSION
from scripts.synthetic import EMOTIONS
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


def test_a_field_that_gold_did_not_give_is_open_again_in_each_format(tmp_path):
    """tests/formats/2-form is this same run, written in format 2."""
    columns = ("task", "worker", "type", "amount")
    fields = {"type": "label", "amount": "number"}
    gold = log_of(("f1", "letter", None), ("f2", None, 9), columns=("task", "type", "amount"))
    first = log_of(("f1", "a", "order", 5), ("f2", "a", "order", 5), columns=columns)
    aggregate(first, fields=fields, gold=gold).write(tmp_path)
    late = log_of(*((task, worker, "bill", 7) for task in ("f1", "f2") for worker in "bc"), columns=columns)
    for history in (FORMATS / "2-form", tmp_path):
        tasks = aggregate(late, fields=fields, history=history, rejoin="always").tasks
        assert column(tasks, "type") == {"f1": "letter", "f2": "bill"}
        assert column(tasks, "amount") == {"f1": 7, "f2": 9}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_folder_of_each_format_can_be_written_again_and_still_knows_its_gold(version, tmp_path):
    open_result(FORMATS / str(version)).write(tmp_path)
    assert open_result(tmp_path).manifest == open_result(FORMATS / str(version)).manifest
    assert column(aggregate(LATE, history=tmp_path).tasks, "is_gold") == {"k2": True}


def test_the_raters_of_format_1_keep_their_noise_their_units_and_their_removals():
    """tests/formats/1-ratings is a run on tests/cases/lyrics.csv, with its checkpoints."""
    earlier, log = open_result(FORMATS / "1-ratings"), pd.read_csv(CASES / "lyrics.csv")
    later = aggregate(log.assign(task="new " + log["task"]), ratings=EMOTIONS, history=FORMATS / "1-ratings")
    before = column(earlier.workers, "evidence", "worker")
    alone = aggregate(
        log, ratings=EMOTIONS, banned=earlier.workers.query("reason == 'failed_checkpoint'")["worker"]
    )
    freedom = {
        name: column(result.workers.assign(n=result.workers["record"].str[5 * len(EMOTIONS)]), "n", "worker")
        for name, result in {"later": later, "alone": alone}.items()
    }
    kept = [worker for worker, evidence in before.items() if evidence]
    assert kept and all(freedom["later"][w] - freedom["alone"][w] > 0.8 * before[w] for w in kept)
    assert later.manifest["counts"]["removed_by_reason"]["failed_checkpoint"] > 0
    assert "Removed for: failed checkpoint" in earlier._repr_html_()
    with pytest.raises(SettingsError, match="another unit"):
        aggregate(log.assign(**log[list(EMOTIONS)] * 100), ratings=EMOTIONS, history=FORMATS / "1-ratings")
