import io
import resource
from datetime import date, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.utils.escape import unescape

from hrrasa_spark import ResultError, aggregate
from hrrasa_spark.cli import main
from hrrasa_spark.decisions.export import write_file
from scripts.forms import FORM, forms
from tests.logs import column, log_of

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1", " =1", "＝1+1", '=HYPERLINK("x")']
PLAIN = [
    "-4",
    "007",
    'a "quoted", text\nin two lines',
    "naïve 東京",
    "#N/A",
    "bell\x07 _x0041_",
    "</t> & <b> ",
]


@pytest.fixture(scope="module")
def result():
    log = log_of(*((10**17 + i, text, text) for i, text in enumerate(FORMULAS + PLAIN)))
    return aggregate(log.assign(**{"=url": log["output"]}), keep_cols="=url")


def test_in_csv_a_formula_is_defused_and_nothing_else_changes(result, tmp_path):
    result.export(tmp_path / "tasks.csv")
    found = pd.read_csv(tmp_path / "tasks.csv", dtype=str, keep_default_na=False)
    for name in ("output", "worker", "'=url"):
        assert found[name].tolist() == ["'" + each for each in FORMULAS] + PLAIN


def test_in_a_workbook_text_is_text_as_it_was_typed(result, tmp_path):
    result.export(tmp_path / "tasks.xlsx")
    columns = {
        cells[0].value: cells[1:]
        for cells in openpyxl.load_workbook(tmp_path / "tasks.xlsx")["tasks"].columns
    }
    for name in ("output", "worker", "=url"):
        assert [unescape(cell.value) for cell in columns[name]] == FORMULAS + PLAIN
        assert {cell.data_type for cell in columns[name]} == {"s"}
    assert (columns["task"][1].value, columns["n_answers"][0].value) == (str(10**17 + 1), 1)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_forms_export_reads_back_as_its_own_gold(tmp_path, suffix):
    log, _ = forms(40)
    first = aggregate(log, fields=FORM)
    first.export(tmp_path / f"tasks.{suffix}")
    again = aggregate(log, fields=FORM, gold=tmp_path / f"tasks.{suffix}")
    assert again.tasks["is_gold"].all()
    pd.testing.assert_frame_equal(again.tasks[list(FORM)], first.tasks[list(FORM)])


def test_what_cannot_be_exported_is_refused_and_leaves_nothing(result, tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    long = aggregate(log_of(("t", "a", "x" * 40_000)))
    for source, name, message in (
        (result, "mine.csv", "exists"),
        (result, "a.json", "ends in .csv"),
        (long, "a.xlsx", "32,767"),
    ):
        with pytest.raises(ResultError, match=message):
            source.export(tmp_path / name)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"mine.csv": "mine"}


def test_a_pipe_gets_every_row_and_a_terminal_no_control_character(result, tmp_path, capsys, monkeypatch):
    result.write(tmp_path / "out")
    main(["review", str(tmp_path / "out")])
    assert len(pd.read_csv(io.StringIO(capsys.readouterr().out))) == len(FORMULAS + PLAIN)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    main(["review", str(tmp_path / "out"), "--quiet"])
    assert "bell\\x07" in capsys.readouterr().out


def test_long_numbers_and_old_dates_are_exported_as_they_are(tmp_path):
    log = pd.DataFrame(
        {"task": [1, 2], "worker": "a", "n": ["4111111111111111", "9007199254740993"], "day": "1850-03-04"}
    )
    result = aggregate(log, fields="n:number,day:date")
    for name in ("a.csv", "a.xlsx"):
        result.export(tmp_path / name)
    assert "4111111111111111" in (tmp_path / "a.csv").read_text()
    assert result.manifest["counts"]["values_invalid"] == {"n": 1}
    assert "1850-03-04" in next(
        openpyxl.load_workbook(tmp_path / "a.xlsx")["tasks"].iter_rows(2, values_only=True)
    )


def test_a_results_tables_are_no_place_for_an_export(result, tmp_path):
    result.write(tmp_path)
    with pytest.raises(ResultError, match="is a table of a result"):
        result.export(tmp_path / "tasks" / "a.csv")


def test_an_exported_id_still_bans_its_worker(tmp_path):
    log = log_of(("t", "-z", "x"))
    aggregate(log).export(tmp_path / "ban.csv", "workers")
    assert (
        aggregate(pd.concat([log, log_of(("t", "a", "y"))]), banned_file=tmp_path / "ban.csv")
        .workers["removed"]
        .sum()
        == 1
    )


def test_in_a_workbook_every_type_keeps_its_value_and_an_empty_cell_its_place(tmp_path):
    columns = {
        "truth": [True, None, False],
        "number": [None, 1e-9, -2.5],
        "whole": [-3, 10**15 - 1, None],
        "day": [datetime(1900, 3, 1), None, datetime(2024, 2, 29)],
        "text": [None, " a\n", "b"],
    }
    table = pa.table(columns | {"day": pa.array(columns["day"]).cast(pa.date32()), "odd": [float("inf")] * 3})
    write_file(str(tmp_path / "a.xlsx"), [table[:0], table[:1], table[1:]], "rows")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx")["rows"]
    assert {name: rest for name, *rest in sheet.iter_cols(values_only=True)} == columns | {"odd": ["inf"] * 3}


def written_sheet(folder, *pieces):
    write_file(str(folder / "a.xlsx"), pieces, "rows")
    return openpyxl.load_workbook(folder / "a.xlsx")["rows"]


@pytest.mark.parametrize("step", [1, -1])
def test_in_a_workbook_only_the_values_that_would_change_become_text(tmp_path, step):
    table = pa.table(
        {
            "whole": [7, 10**15, None][::step],
            "number": [0.1 + 0.2, float("-inf"), 2.0][::step],
            "day": [date(2024, 2, 29), date(1900, 2, 28), date(1900, 3, 1)][::step],
        }
    )
    sheet = written_sheet(tmp_path, table)
    assert {name: rest[::step] for name, *rest in sheet.iter_cols(values_only=True)} == {
        "whole": [7, str(10**15), None],
        "number": [0.1 + 0.2, "-inf", 2],
        "day": [datetime(2024, 2, 29), "1900-02-28", datetime(1900, 3, 1)],
    }
    assert sheet["C2"].number_format == "yyyy-mm-dd"


def test_in_a_workbook_no_text_becomes_a_link_or_another_type(tmp_path):
    texts = ["https://example.org", "2024-01-02", "true", "1e3", "{=A1}", "a\r\nb\ufffe", "東" * 32_767]
    cells = written_sheet(tmp_path, pa.table({"text": texts}))["A"][1:]
    assert [(unescape(cell.value), cell.hyperlink) for cell in cells] == [(text, None) for text in texts]


@pytest.mark.parametrize("rows", [0, 2])
def test_a_workbook_has_a_frozen_header_even_with_no_rows(tmp_path, rows):
    sheet = written_sheet(tmp_path, pa.table({"z": ["x", "y"], "a": [1, 2]})[:rows])
    assert list(sheet.values) == [("z", "a"), ("x", 1), ("y", 2)][: rows + 1]
    assert sheet.freeze_panes == "A2"


def test_a_workbooks_columns_are_wide_enough_to_show_a_date(tmp_path):
    sheet = written_sheet(tmp_path, pa.table({"day": [date(2024, 6, 3)]}))
    assert "A" in sheet.column_dimensions
    assert sheet.column_dimensions["A"].width > len("2024-06-03")


def test_a_workbook_that_finds_no_room_is_refused_and_leaves_nothing(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(ResultError, match=r"Cannot write .*File too large"):
            written_sheet(tmp_path, pa.table({"text": ["x" * 1000] * 5000}))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_ids_and_answers_that_start_like_formulas_come_back_as_they_were(tmp_path, suffix):
    texts = [*FORMULAS, "'=1+1", "''-x", "'plain", "-4"]
    if suffix == "xlsx":  # The spaces around a workbook's cell are not read.
        texts = [text for text in texts if text == text.strip()]
    log = log_of(*((text, text, text) for text in texts), ("other", "other", "other"))
    first = aggregate(log[:-1], fields="output:text")
    first.export(tmp_path / f"gold.{suffix}")
    tasks = aggregate(log.assign(output="x"), fields="output:text", gold=tmp_path / f"gold.{suffix}").tasks
    assert column(tasks, "output") == column(first.tasks, "output") | {"other": "x"}
    write_file(str(tmp_path / f"ban.{suffix}"), [pa.Table.from_pandas(first.review()[["worker"]])], "review")
    workers = aggregate(log, banned_file=tmp_path / f"ban.{suffix}").workers
    assert workers["worker"][~workers["removed"]].tolist() == ["other"]


def test_an_audits_file_comes_back_as_gold(tmp_path):
    log = log_of(*((f"-t{task}", worker, f"c{task % 2}") for task in range(30) for worker in "abc"))
    aggregate(log).write(tmp_path / "out")
    main(["audit", str(tmp_path / "out"), "--size=10", f"--to={tmp_path}/audit.csv"])
    pd.read_csv(tmp_path / "audit.csv").assign(output="c0").to_csv(tmp_path / "gold.csv", index=False)
    assert aggregate(log, gold=tmp_path / "gold.csv").tasks["is_gold"].sum() == 10
