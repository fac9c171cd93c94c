"""Which answers are set aside and why, and which logs are refused, as docs/input.md states it."""

import pandas as pd
import pytest

from hrrasa_spark import InputError, aggregate
from tests.logs import chosen, column, log_of, reasons


def test_an_answer_gets_the_first_reason_that_applies():
    """Each rejected row has two faults that are neighbours in the documented order."""
    rows = [
        ("t", "good", "Submitted", "5"),
        ("check", "good", "Submitted", "7"),
        ("t", None, "Rejected", "5"),
        ("u", "banned", "Rejected", "5"),
        ("t", "banned", "Submitted", "5"),
        ("t", "banned", "Submitted", "5"),
        ("check", "careless", "Submitted", "1"),
        ("check", "careless", "Submitted", "1"),
        ("t", "careless", "Submitted", ""),
    ]
    log = pd.DataFrame(rows, columns=["HITId", "WorkerId", "AssignmentStatus", "Answer.joy"])
    result = aggregate(log, ratings="joy", banned="banned", checkpoints=pd.Series({"check": 7}))
    expected = {"missing_id": 1, "platform_status": 1, "banned": 2, "repeat": 1, "checkpoint": 2}
    assert reasons(result) == expected | {"failed_checkpoint": 1}
    assert len(result.answers) + len(result.rejected) == len(rows)


def test_a_row_with_a_word_and_a_rating_out_of_scale_is_not_a_number():
    log = pd.DataFrame({"task": "t", "worker": list("ab"), "joy": ["5", "11"], "fear": ["5", "lots"]})
    assert reasons(aggregate(log, ratings="joy,fear", scale=(0, 10))) == {"not_a_number": 1}


@pytest.mark.parametrize("damaged", ["lots", "11"])
def test_a_run_fails_only_if_over_half_of_its_rows_are_damaged(damaged):
    def run(*cells):
        log = pd.DataFrame({"task": "t", "worker": range(len(cells)), "joy": cells})
        return aggregate(log, ratings="joy", scale=(0, 10))

    assert run("5", "", damaged, damaged).manifest["counts"]["answers_damaged"] == 2
    with pytest.raises(InputError, match="can be used"):
        run("5", "", damaged, damaged, damaged)


def with_repeats(repeats, rows=100, text="other"):
    """Return a log of so many rows, of which `repeats` answer a worker's task again."""
    first = [(task, "a", "first", 1) for task in range(rows - repeats)]
    again = [(task, "a", text, 2) for task in range(repeats)]
    return log_of(*first, *again, columns=("task", "worker", "output", "page"))


def test_a_run_stops_if_a_quarter_of_its_answers_are_repeats_that_differ():
    assert reasons(aggregate(with_repeats(24))) == {"repeat": 24}
    with pytest.raises(InputError, match="'page'"):
        aggregate(with_repeats(25))


def test_repeats_that_are_equal_or_have_a_time_never_stop_a_run():
    assert reasons(aggregate(with_repeats(50, text="first"))) == {"repeat": 50}
    assert set(chosen(aggregate(with_repeats(50), time_col="page")).values()) == {"other"}


def test_a_kept_column_whose_rows_differ_gets_the_least_value():
    log = log_of(("t", "a", "x"), ("t", "b", "x"), ("t", "c", "x")).assign(url=["m", "b", "z"])
    assert column(aggregate(log, keep_cols="url").tasks, "url") == {"t": "b"}


def test_in_a_text_file_ids_are_trimmed_and_keep_their_case(tmp_path):
    (tmp_path / "log.csv").write_text("task,worker,output\nt,Ann,x\nt,ann,x\nu, ann ,x\n")
    assert column(aggregate(tmp_path / "log.csv").workers, "n_answers", "worker") == {"Ann": 1, "ann": 2}


def test_a_header_is_looked_for_in_the_first_30_lines(tmp_path):
    for lines in (29, 30):
        (tmp_path / f"{lines}.csv").write_text("A title\n" * lines + "task,worker,output\nt,a,x\n")
    assert chosen(aggregate(tmp_path / "29.csv")) == {"t": "x"}
    with pytest.raises(InputError):
        aggregate(tmp_path / "30.csv")


def test_a_bar_may_separate_the_cells(tmp_path):
    (tmp_path / "log.csv").write_text("task|worker|output\nt|a|x, y\n")
    assert chosen(aggregate(tmp_path / "log.csv")) == {"t": "x, y"}


@pytest.mark.parametrize(("lines", "is_flagged"), [(9, False), (10, True)])
def test_a_cell_with_ten_lines_that_look_like_rows_is_flagged(tmp_path, lines, is_flagged):
    inner = "".join(f"\n{i},{i},x" for i in range(10, 10 + lines))
    (tmp_path / "log.csv").write_text(f'task,worker,output\n1,1,x\n2,2,x\n3,3,"open{inner}"\n')
    notes = aggregate(tmp_path / "log.csv").manifest["notes"]
    assert any("--quotes none" in note for note in notes) == is_flagged


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (7.0, "7"),
        (["a", "b"], '["a", "b"]'),
        (pd.Timestamp("2026-03-01 10:00", tz="Europe/Berlin"), "2026-03-01 09:00:00"),
    ],
)
def test_where_text_is_wanted_a_typed_cell_is_written_plainly_and_a_time_in_utc(cell, text):
    assert chosen(aggregate(log_of(("t", "a", cell)))) == {"t": text}


def test_with_no_worker_ids_every_answer_counts():
    log = pd.DataFrame({"task": "t", "output": ["x", "y", "y"]})
    result = aggregate(log, anonymous=True)
    assert (chosen(result), column(result.tasks, "n_answers")) == ({"t": "y"}, {"t": 3})


def test_an_answer_may_have_a_million_characters_and_an_embedding_16384_numbers():
    assert len(aggregate(log_of(("t", "a", "x" * 1_000_000, [1.0] * 16_384))).answers) == 1
