"""The promises about result folders."""

import errno
import itertools
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from hrrasa_spark import aggregate, open_result
from hrrasa_spark.core.errors import ResultError
from hrrasa_spark.report import page
from hrrasa_spark.storage import lock
from hrrasa_spark.storage.filesystems import LocalStorage
from hrrasa_spark.storage.folder import ResultFolder
from tests.logs import chosen, log_of

STEPS = ("write", "move", "delete_tree")


@pytest.fixture
def results(monkeypatch):
    monkeypatch.setattr(
        page, "document", lambda manifest, _: manifest["highlights"]["tasks"]["first"][0]["task"]
    )
    return tuple(
        aggregate(log_of((name, name, name), (name, "blank", "")), ranks=name == "old")
        for name in ("old", "new")
    )


def runs_in(folder):
    """Which runs the pieces of a folder that looks complete came from."""
    opened = open_result(folder)
    found = {
        *chosen(opened),
        *opened.workers["worker"],
        *opened.rejected["task"],
        (folder / "report.html").read_text(),
    }
    assert (folder / "answers").exists() == ("answers" in opened.manifest["tables"])
    return found - {"blank"} | {opened.manifest["highlights"]["tasks"]["first"][0]["task"]}


def before_step(patch, number, action, steps=STEPS):
    counter = itertools.count()

    def counted(original):
        def step(*arguments):
            if next(counter) == number:
                action()
            return original(*arguments)

        return step

    for name in steps:
        patch.setattr(LocalStorage, name, counted(getattr(LocalStorage, name)))


def test_a_complete_result_is_replaced_only_with_overwrite(results, tmp_path):
    old, new = results
    old.write(tmp_path)
    with pytest.raises(ResultError, match="--overwrite"):
        new.write(tmp_path)
    assert runs_in(tmp_path) == {"old"}
    new.write(tmp_path, overwrite=True)
    assert runs_in(tmp_path) == {"new"}


@pytest.mark.parametrize("write", range(9))
def test_a_full_disk_at_any_write_leaves_the_old_result_whole(results, tmp_path, monkeypatch, write):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    results[0].write(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    before_step(monkeypatch, write, full, ["write"])
    with pytest.raises(ResultError, match=r"Cannot write .*No space"):
        results[1].write(tmp_path, overwrite=True)
    assert (runs_in(tmp_path), sorted(tmp_path.rglob("*"))) == ({"old"}, before)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("replacing", [False, True])
def test_after_kill_9_at_any_step_the_folder_is_whole_or_plainly_incomplete(results, tmp_path, replacing):
    old, new = results
    new.write(tmp_path / "warm")  # so that the child needs no thread that the fork leaves behind
    folder, states = tmp_path / "out", set()
    for step in itertools.count():
        shutil.rmtree(folder, ignore_errors=True)
        if replacing:
            old.write(folder)
        if not (child := os.fork()):
            try:
                before_step(pytest.MonkeyPatch(), step, lambda: os.kill(os.getpid(), signal.SIGKILL))
                new.write(folder, overwrite=replacing)
            finally:
                os._exit(0)
        if not os.WIFSIGNALED(os.waitpid(child, 0)[1]):
            break
        state = runs_in(folder).pop() if (folder / "manifest.json").exists() else "incomplete"
        states.add(state)
        if state == "incomplete":
            with pytest.raises(ResultError, match=r"no manifest\.json"):
                open_result(folder)
        else:
            assert runs_in(folder) == {state}
        if replacing or state == "incomplete":
            new.write(folder, overwrite=replacing)
            assert len(os.listdir(folder / "_hrrasa-spark")) == 1
        assert runs_in(folder) == {"new"}
    assert states == {"incomplete", "new"} | ({"old"} if replacing else set())


def test_a_folder_or_file_that_is_not_ours_is_refused(results, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(ResultError, match="not a result folder"):
            results[0].write(target, overwrite=True)
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_files_that_the_user_adds_are_never_deleted(results, tmp_path):
    old, new = results
    old.write(tmp_path)
    mine = [
        tmp_path / "notes.txt",
        tmp_path / "tasks" / ".DS_Store",
        tmp_path / "tasks" / "part-mine.parquet",
    ]
    for path in mine:
        path.write_text("mine")
    with pytest.raises(ResultError, match=r"part-mine\.parquet was not written by this job"):
        new.write(tmp_path, overwrite=True)
    mine.pop().unlink()
    new.write(tmp_path, overwrite=True)
    assert (runs_in(tmp_path), [path.read_text() for path in mine]) == ({"new"}, ["mine"] * 2)


def test_a_folder_that_overlaps_the_input_is_refused(tmp_path):
    (tmp_path / "log").mkdir()
    (tmp_path / "log" / "a.csv").write_text("task,worker,output\nt,a,x\n")
    (tmp_path / "link").symlink_to(tmp_path / "log")
    for target in (tmp_path, tmp_path / "log", tmp_path / "log" / "out", tmp_path / "link" / "out"):
        with pytest.raises(ResultError, match="overlaps the input"):
            aggregate(tmp_path / "log").write(target, overwrite=True)
    aggregate(tmp_path / "log" / "*.csv").write(tmp_path / "log" / "out")
    assert chosen(open_result(tmp_path / "log" / "out")) == {"t": "x"}


def test_of_two_runs_into_one_folder_the_earlier_gives_way(results, tmp_path, monkeypatch):
    old, new = results
    before_step(monkeypatch, 3, lambda: new.write(tmp_path), ["write"])
    with pytest.raises(ResultError, match="Another run"):
        old.write(tmp_path)
    assert runs_in(tmp_path) == {"new"}


def test_a_second_writer_at_any_step_leaves_the_result_of_one_that_succeeded(results, tmp_path):
    old, new = results
    for step in itertools.count():
        old.write(folder := tmp_path / str(step))
        second = []
        with ThreadPoolExecutor() as pool, pytest.MonkeyPatch.context() as patch:

            def intrude(folder=folder, second=second, pool=pool):
                second.append(pool.submit(new.write, folder, True))
                wait(second, timeout=0.15)

            before_step(patch, step, intrude)
            first = pool.submit(old.write, folder, True)
            wait([first])
        if not second:
            break
        errors = {"old": first.exception(), "new": second[0].exception()}
        assert all(isinstance(each, ResultError | None) for each in errors.values())
        assert [errors[name] for name in runs_in(folder)] == [None]


def test_a_lock_from_another_machine_lapses(results, tmp_path, monkeypatch):
    results[0].write(tmp_path)
    (tmp_path / "_hrrasa-spark" / "0.lock").write_text("elsewhere 1 0")
    monkeypatch.setattr(lock, "_STALE_SECONDS", 0.2)
    results[1].write(tmp_path, overwrite=True)
    assert runs_in(tmp_path) == {"new"}


def test_nothing_outside_the_folder_is_deleted(results, tmp_path):
    out, mine = tmp_path / "out", tmp_path / "other" / "mine.txt"
    mine.parent.mkdir()
    mine.write_text("mine")
    results[0].write(out)
    (out / "_hrrasa-spark" / "x.files").write_text("../other\ntasks/../../other\ntasks/..\n.\n")
    (out / "_hrrasa-spark" / "link").symlink_to(mine.parent)
    results[1].write(out, overwrite=True)
    assert (runs_in(out), mine.exists()) == ({"new"}, True)
    shutil.rmtree(out / "_hrrasa-spark")
    (out / "_hrrasa-spark").symlink_to(mine.parent)
    with pytest.raises(ResultError, match="is a link"):
        results[1].write(out, overwrite=True)
    assert os.listdir(mine.parent) == ["mine.txt"]


def test_a_later_format_is_refused(results, tmp_path):
    results[0].write(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 999}))
    with pytest.raises(ResultError, match="has format 999"):
        open_result(tmp_path)


def test_an_opened_result_never_shows_a_later_runs_rows(results, tmp_path):
    results[0].write(tmp_path)
    opened = open_result(tmp_path)
    results[1].write(tmp_path, overwrite=True)
    with pytest.raises(ResultError, match="replaced since"):
        _ = opened.tasks


def test_a_volume_may_be_named_through_dbfs():
    assert ResultFolder("dbfs:/Volumes/main/crowd/out", None).path == "/Volumes/main/crowd/out"


def test_executors_are_not_asked_to_write_to_the_workspace(spark):
    with pytest.raises(ResultError, match="/Volumes"):
        ResultFolder("/Workspace/Users/out", spark).check(False, [], {})
