"""Files as people save them."""

import csv
import gzip
import io
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hrrasa_spark import aggregate
from hrrasa_spark.core.errors import InputError
from hrrasa_spark.readers.files import inspection
from hrrasa_spark.readers.formats import delimited, json_records, quotes
from tests.logs import assert_same_result, chosen, column, generated, log_of, reasons

CLEAN = "task,worker,output\nt1,a,café\nt1,b,café\nt1,c,cave\nt2,a,tea\n"


def outputs(result):
    return sorted(result.answers["output"])


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("task,worker,output", " Task ,WORKER, Text"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.rstrip(),
        "Answers by task, March\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("t2,a", "task,worker,output\n t2 ,a"),
    ],
)
def test_a_saved_file_reads_as_the_clean_one(saved, content):
    assert_same_result(aggregate(saved(content)), aggregate(saved(CLEAN, "clean.csv")))


def test_every_format_gives_one_result_in_chunks_and_pieces_of_any_size(tmp_path, monkeypatch):
    for module, name in (
        (quotes, "PIECE_CHARACTERS"),
        (json_records, "_CHUNK_CHARACTERS"),
        (inspection, "_PIECE_BYTES"),
    ):
        monkeypatch.setattr(module, name, 300)
    log, _ = generated(120, embedding=3)
    log["output"] = log["output"].str.replace("a ", 'a,\n"', regex=False)
    log["embedding"] = log["embedding"].map(lambda each: each.tolist())
    log.to_csv(tmp_path / "a.csv", index=False)
    log.to_csv(tmp_path / "a.tsv.gz", sep="\t")
    log.to_parquet(tmp_path / "no-extension", row_group_size=20)
    (tmp_path / "a.json").write_text(json.dumps(log.to_dict("records"), indent=1))
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in log.to_dict("records")))
    monkeypatch.setattr(inspection, "_SAMPLE_RECORDS", 5)
    for path in tmp_path.iterdir():
        assert_same_result(aggregate(path), aggregate(log))


def test_folders_globs_and_columns_in_any_order(saved, tmp_path):
    saved("task,worker,output\nt,a,yes\nt,a,\n", "log/day=1/a.csv")
    saved(gzip.compress(b"Output;Task;Worker\nyes;t;b\n;t;c\n", mtime=0), "log/day=2/b.csv.gz")
    saved('{"worker": 7, "task": "t", "text": "no"}\n', "log/c.jsonl")
    saved("[]", "log/empty.json")
    saved(gzip.compress(b"", mtime=0), "log/empty.csv.gz")
    for name in ("_SUCCESS", ".hidden.csv", "README.md"):
        saved("not a log", f"log/{name}")
    result = aggregate([tmp_path / "log", tmp_path / "log/c.jsonl"])
    assert column(result.answers, "output", "worker") == {"a": "yes", "b": "yes", "7": "no"}
    assert column(result.rejected, "source", "worker") == {
        "a": f"{tmp_path}/log/day=1/a.csv",
        "c": f"{tmp_path}/log/day=2/b.csv.gz",
    }
    assert len(aggregate(tmp_path / "log/day=*/*.csv*").answers) == 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_bytes_are_refused_until_their_encoding_is_named(saved, encoding):
    path = saved(CLEAN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        aggregate(path)
    assert chosen(aggregate(path, encoding=encoding))["t1"] == "café"


def test_a_bad_byte_deep_in_a_file_is_not_garbled(saved):
    with pytest.raises(InputError, match="--encoding"):
        aggregate(saved(CLEAN.encode() + b"t3,a,fine\n" * 20_000 + b"t4,a,caf\xe9\n"))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('t,a,"open\nt,b,two\nu,a,three\n', ['"open', "three", "two"]),
        ('t,a,"open\nt,b,two\nu,a,"quoted, too"\n', ['"open', "quoted, too", "two"]),
        ('t,a,5"\nt,b,"two, quoted"\nu,a,a "b" c\n', ['5"', 'a "b" c', "two, quoted"]),
        ('1,1,"primes\n2,3,5"\n2,1,x\n', ["primes\n2,3,5", "x"]),
        ('t,a,"Hi" she said "bye"\nu,a,"cut sho', ['"Hi" she said "bye"']),
        ('t,a,"Stop" he said\n', ['"Stop" he said']),
        ('t,a,"he said \\"no\\", twice"\n', ['he said "no", twice']),
        ('t,a,"a list\none,two,three"\n', ["a list\none,two,three"]),
    ],
)
def test_a_stray_quote_swallows_nothing(saved, rows, expected):
    assert outputs(aggregate(saved("task,worker,output\n" + rows))) == expected


@given(
    st.lists(st.lists(st.text('ab1,;\t"\\\n\r \ufeffé', max_size=12), min_size=3, max_size=3), max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 20, 10**6]),
)
@settings(max_examples=400)
def test_whatever_a_csv_writer_writes_reads_back_as_written(rows, separator, quoting, piece):
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    text.seek(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quotes, "PIECE_CHARACTERS", piece)
        chunks = list(delimited.read_rows(text, delimited.Layout(("x", "y", "z"), separator, 0), [0], "auto"))
    found = [list(row.values()) for table, _ in chunks for row in table.select(["x", "y", "z"]).to_pylist()]
    assert found == [row for row in rows if any(cell.lstrip("\ufeff").strip() for cell in row)]
    assert not any(faults for _, faults in chunks)


def test_quotes_that_may_have_swallowed_rows_are_never_passed_over(saved):
    rows = 'task,worker,output\n1,1,"open\n' + "".join(f"{i},{i},x\n" for i in range(2, 30)) + '30,30,shut"\n'
    assert "pass --quotes none" in repr(aggregate(saved(rows)))
    with pytest.raises(InputError, match=r"--quotes none .* --quotes csv"):
        aggregate(saved(rows + '31,31,5" wide\n'))
    assert [
        len(aggregate(saved(rows + '31,31,5" wide\n'), quotes=each).tasks) for each in ("none", "csv")
    ] == [31, 2]


def test_a_number_that_could_be_read_two_ways_names_the_setting(saved):
    commas, semicolons = (
        saved('task,worker,joy\n1,a,7\n2,a,"1,250"\n'),
        saved("task;worker;joy\n1;a;0,5\n2;a;1.250\n", "b.csv"),
    )
    assert "Pass --decimal" in repr(aggregate(commas, ratings="joy"))
    with pytest.raises(InputError, match="--decimal comma"):
        aggregate(semicolons, ratings="joy")
    found = [
        aggregate(log, ratings="joy", decimal=mark).tasks["joy"][1]
        for log in (commas, semicolons)
        for mark in ("point", "comma")
    ]
    assert found == [1250, 1.25, 1.25, 1250]


def test_json_numbers_stay_as_they_were_written(saved):
    rows = [("1.1", "1.50"), ("1.10", "2")]
    log = saved(
        "".join(
            f'{{"task": {task}, "id": 1, "annotations": ["x"], "user": "w", "output": {output}}}\n'
            for task, output in rows
        ),
        "a.jsonl",
    )
    assert chosen(aggregate(log, worker_col="user")) == {"1.1": "1.50", "1.10": "2"}
    assert chosen(aggregate(saved('{\n "task": 7.0,\n "worker": 1,\n "output": "x"\n}', "b.json"))) == {
        "7": "x"
    }


def test_an_excel_workbook_reads_as_its_csv(saved, tmp_path):
    log = pd.read_csv(saved(CLEAN + '7,a,"two\nlines, quoted"\n'))
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        pd.DataFrame({"About": ["this batch"]}).to_excel(book, sheet_name="notes")
        log.assign(task=log["task"].replace("7", 7)).to_excel(
            book, sheet_name="answers", startrow=2, index=False
        )
    assert_same_result(aggregate(tmp_path / "log.xlsx"), aggregate(log))
    with pd.ExcelWriter(tmp_path / "log.xlsx", engine="openpyxl", mode="a") as book:
        log.to_excel(book, sheet_name="more")
    with pytest.raises(InputError, match="in the sheets answers, more"):
        aggregate(tmp_path / "log.xlsx")


def test_an_unreadable_row_is_rejected_with_its_place(saved):
    result = aggregate(saved(CLEAN + "t3,a,one,two\nstray\n"))
    assert list(result.rejected["detail"]) == [
        "line 6 has 4 cells, and the header has 3",
        "line 7 has 1 cells, and the header has 3",
    ]
    good = '{"task": "t", "worker": "%s", "output": "x"}\n'
    result = aggregate(
        saved("".join(good % i for i in range(4)) + '{"task": \n[1]\n' + good % "\\ud83d", "log.jsonl")
    )
    assert (reasons(result), len(result.answers)) == ({"unreadable": 3}, 4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", "", "is empty"),
        ("log.csv", "task,worker,output\n", "The log is empty"),
        ("log.csv", "task,worker,output\nt,a,\n", r"Only 0 of the log's 1 answers can be used \(1 blank\)"),
        ("log.csv", "task,worker,output\nt,a,x\nt,b,x,y\nt,c,x,y\n", "2 unreadable.*line 3 has 4 cells"),
        ("log.csv", "task,wroker,output\nt,a,x\n", "no column 'worker'. Did you mean 'wroker'.*--worker-col"),
        ("log.csv", "task,worker,output,output\nt,a,x,y\n", "2 columns named 'output'"),
        ("log.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "Cannot read"),
        ("log.json", '[{"task": "t", "worker": "a", "output": "x"}, {"ta', "cut short"),
        ("log.csv", CLEAN + "worker,task,output\nb,t3,x\n", "header again, in another order"),
        ("log.json", '{"task": {"0": "t"}, "worker": {"0": "a"}, "output": {"0": "x"}}', "orient='records'"),
        ("log.json", "[]", "is empty"),
        ("log.parquet", "not parquet", "Cannot read"),
        ("log.xlsx", "PK", "as an Excel workbook"),
        ("log.xls", "x", "Save its rows as CSV"),
    ],
)
def test_a_log_that_cannot_be_used_fails_with_the_cause(saved, name, content, message):
    with pytest.raises(InputError, match=message):
        aggregate(saved(content, name))


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (";", ["7,125"], [7.125]),
        (";", ["7.125"], [7.125]),
        (";", ["0,5", "1,200", "1.200,5", "1 200"], [0.5, 1.2, 1200.5, 1200]),
        (",", ["0.5", "1.200", "1,200,000.5", "７"], [0.5, 1.2, 1200000.5, 7]),
        (",", ["7,5", "0,125", "1.250"], [7.5, 0.125, 1.25]),
        (",", ["7", "1,250"], [7, None]),
    ],
)
def test_numbers_as_spreadsheets_save_them(saved, separator, cells, values):
    rows = [("task", "worker", "joy"), *((str(i), "a", f'"{cell}"') for i, cell in enumerate(cells))]
    result = aggregate(saved("\n".join(map(separator.join, rows))), ratings="joy")
    assert list(column(result.tasks, "joy").values()) == values


def test_an_embedding_with_decimal_commas(saved):
    result = aggregate(saved("task;worker;output;embedding\nt;a;x;0,5 -0,25\n"), keep_embeddings=True)
    assert result.tasks["embedding"][0].tolist() == [0.5, -0.25]


def test_whole_floats_are_the_integers_that_they_were(saved):
    log = log_of((12345678901, 1, 5), (12345678901, 3, 6), (None, None, 7), (2, 1, 8))
    result = aggregate(log, banned=log["worker"][1:2], gold=saved("task,output\n12345678901,known\n"))
    assert (chosen(result), reasons(result)) == (
        {12345678901: "known", 2: "8"},
        {"missing_id": 1, "banned": 1},
    )
    assert "Only 1.0 answered" in result.explain(2.0).reason


def test_numeric_answers_are_text():
    assert "<mark>2</mark>" in aggregate(log_of(("t", "a", 1), ("t", "b", 1), ("t", "c", 2)))._repr_html_()
