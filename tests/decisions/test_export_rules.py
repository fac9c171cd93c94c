"""Where the commands that act on a result deliver their rows, as docs/decisions.md states it."""

import json

import pandas as pd
import pytest

from hrrasa_spark import ResultError, aggregate, open_result
from hrrasa_spark.cli import main
from tests.logs import log_of


@pytest.fixture
def folder(tmp_path):
    rows = [("t", f"worker-{i}", "the ferry leaves") for i in range(25)]
    aggregate(log_of(*rows, ("t", "idle", ""), ("u", "idle", ""))).write(tmp_path / "result")
    return tmp_path / "result"


@pytest.mark.parametrize("command", [["review"], ["relabel", "--budget=3"], ["export"]])
def test_a_file_is_replaced_only_with_overwrite(folder, tmp_path, command):
    target = tmp_path / "rows.csv"
    target.write_text("mine")
    with pytest.raises(SystemExit):
        main([*command, str(folder), f"--to={target}"])
    assert target.read_text() == "mine"
    main([*command, str(folder), f"--to={target}", "--overwrite"])
    assert len(pd.read_csv(target))


def test_a_terminal_gets_the_first_20_rows(folder, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    main(["review", str(folder), "--quiet"])
    first_words = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.strip()]
    workers = open_result(folder).review()["worker"].tolist()
    assert [word for word in first_words if word in workers] == workers[:20]


@pytest.mark.parametrize("table", ["tasks", "workers", "answers", "rejected"])
def test_an_export_has_every_row_and_column_of_the_table_that_is_named(folder, tmp_path, table):
    main(["export", str(folder), f"--table={table}", f"--to={tmp_path}/rows.csv"])
    found, expected = pd.read_csv(tmp_path / "rows.csv"), getattr(open_result(folder), table)
    assert len(found) == len(expected)
    assert list(found) == [name for name in expected if not name.endswith("record")]


def test_a_workbook_holds_32767_characters_in_a_cell_and_no_more(tmp_path):
    aggregate(log_of(("t", "a", "x" * 32_767))).export(tmp_path / "full.xlsx")
    assert len(pd.read_excel(tmp_path / "full.xlsx")["output"][0]) == 32_767
    with pytest.raises(ResultError):
        aggregate(log_of(("t", "a", "x" * 32_768))).export(tmp_path / "over.xlsx")


def test_a_workbook_holds_1048575_rows_and_no_more(folder, tmp_path):
    def export_as_if_it_had(rows, name):
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["tables"]["tasks"] = rows
        (folder / "manifest.json").write_text(json.dumps(manifest))
        open_result(folder).export(tmp_path / name)

    export_as_if_it_had(1_048_575, "full.xlsx")
    export_as_if_it_had(1_048_576, "over.csv")
    with pytest.raises(ResultError, match="1,048,575"):
        export_as_if_it_had(1_048_576, "over.xlsx")
