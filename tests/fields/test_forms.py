import datetime

import numpy as np
import pandas as pd
import pytest

from hrrasa_spark import InputError, SettingsError, aggregate, evaluate, open_result
from hrrasa_spark.cli.main import main
from scripts.forms import FORM, OPTIONS, forms
from tests.logs import CASES, local

EXACT = ("day", "amount", "type", "boxes")
CASE = "name:text,day:date,amount:number,type:label,boxes:set,note:text"


def result_of(kind, *given, **settings):
    log = pd.DataFrame({"task": "t", "worker": range(len(given)), "value": list(given)})
    (value,) = aggregate(log, fields={"value": kind}, **settings).tasks["value"]
    return list(value) if kind == "set" else value


def test_a_form_from_the_command_line(tmp_path):
    main(["aggregate", str(CASES / "form.csv"), "--fields", CASE, "--out", str(tmp_path / "out")])
    result = open_result(tmp_path / "out")
    tasks = result.tasks.set_index("task").assign(boxes=lambda each: each["boxes"].map(list))
    assert tasks.loc[["f1", "f2"], ["name", *EXACT, "note"]].to_numpy().tolist() == [
        ["Mira Olsen", datetime.date(2024, 6, 16), 1250, "Invoice", ["paid", "urgent"], "see back"],
        ["Tom Reyes", datetime.date(2024, 6, 3), 80, "Receipt", [], "torn corner"],
    ]
    assert "1 left out of rows that were used (1 amount)" in repr(result)


@pytest.mark.parametrize(
    ("task", "kind", "wanted"), [("n", "number", 1000), ("d", "date", datetime.date(1921, 5, 3))]
)
def test_spellings_of_one_value_vote_together(task, kind, wanted):
    result = aggregate(CASES / "number_formats.csv", where=f"task = '{task}'", fields={"output": kind})
    assert result.tasks["output"].tolist() == [wanted]


def test_a_number_is_never_a_mean():
    assert result_of("number", "(500)", "-$500.00", "− 500", "500", "500") == -500
    assert result_of("number", "1.250,5", "1250,50", "9", decimal="comma") == 1250.5


def test_the_order_of_day_and_month_is_settled_by_the_column_or_the_setting():
    assert result_of("date", "03/04/2020", "03/04/2020", "25/04/2020") == datetime.date(2020, 4, 3)
    assert result_of("date", "03/04/2020", "03/04/2020", "04/25/2020") == datetime.date(2020, 3, 4)
    assert result_of("date", "03/04/2020", date_order="mdy") == datetime.date(2020, 3, 4)
    for given in (["03/04/2020"], ["03/04/2020", "25/04/2020", "04/25/2020"]):
        with pytest.raises(InputError, match="--date-order"):
            result_of("date", *given)


@pytest.mark.parametrize(
    "given",
    [("a;b", "B; a", "c"), (["a", "b"], ["b", "a"], []), ('["a", "b"]', "['b', 'a']", "[]"), ("['a' 'b']",)],
)
def test_the_ways_to_write_a_set(given):
    assert [each.lower() for each in result_of("set", *given)] == ["a", "b"]


def test_each_option_is_decided_on_its_own():
    assert result_of("set", "a;b", "b;c", "a;c") == ["a", "b", "c"]
    assert result_of("set", "", "", "a") == []


def test_a_set_may_have_a_column_for_each_option():
    log, _ = forms(40)
    wide = log[["task", "worker"]].assign(
        **{f"boxes.{each}": log["boxes"].str.contains(each) for each in OPTIONS}
    )
    ours, theirs = (aggregate(each, fields={"boxes": "set"}).tasks["boxes"].map(list) for each in (wide, log))
    assert ours.tolist() == theirs.tolist()


def test_no_exact_field_loses_to_a_vote_on_tidied_answers():
    log, truth = forms(600)
    scores = evaluate(aggregate(log, fields=FORM), truth).scores
    clean = log.assign(
        day=pd.to_datetime(log["day"].map(pd.Timestamp)).astype(str),
        amount=log["amount"].str.replace(r"[$,]|\.00", "", regex=True),
    )
    for name in EXACT:
        voted = clean.groupby("task")[name].agg(lambda each: each.mode()[0])
        assert scores[name]["accuracy"] >= (voted == truth[name]).mean(), name
    assert scores["name"]["exact_match"] > 0.95 and scores["stars"]["r"] > 0.9


def test_each_field_ranks_the_workers_and_the_tasks():
    log, truth = forms(600)
    result = aggregate(log, fields=FORM)
    for name in FORM:
        assert result.workers["worker"].corr(result.workers[f"{name}_skill"], method="spearman") > 0.8, name
    tasks = result.tasks.set_index("task").sort_index()
    is_right = tasks["type"] == truth["type"]
    assert tasks["type_confidence"][is_right].mean() > tasks["type_confidence"][~is_right].mean() + 0.15
    assert tasks["confidence"].equals(tasks[[f"{name}_confidence" for name in FORM]].min(axis=1))


def test_a_newcomers_record_on_other_fields_breaks_a_tie():
    log, truth = forms(300)
    log["rare"], last = None, log["task"].max()
    rows = truth.iloc[[0, 0]].assign(task=last + 1, worker=[0, 29])
    for given in (["x", "y"], ["y", "x"]):
        both = pd.concat(
            [log.assign(rare="?"), rows.assign(rare=[f"2020-01-0{1 + (each == 'y')}" for each in given])]
        )
        tasks = aggregate(both, fields=FORM | {"rare": "date"}).tasks.set_index("task")
        assert tasks["rare"][last + 1].day == 1 + (given[1] == "y")


def test_gold_wins_and_scores_the_workers():
    log, truth = forms(300)
    gold = truth[:150].assign(type=truth["type"].mask(truth["task"] == 0, "unseen"))
    result = aggregate(log, fields=FORM, gold=gold)
    tasks = result.tasks.set_index("task")
    assert (tasks["type"][0], tasks["is_gold"].sum()) == ("unseen", 150)
    assert tasks["boxes"][gold["task"]].map(";".join).tolist() == gold["boxes"].tolist()
    for name in EXACT:
        assert result.workers["worker"].corr(result.workers[f"{name}_gold_agreement"]) > 0.7, name


@pytest.mark.parametrize("name", EXACT)
def test_a_checkpoint_is_passed_by_any_spelling(name):
    log, truth = forms(60)
    given = log[log["task"] == 0]
    wrong = {"day": "1 May 1900", "amount": "-1", "type": "other", "boxes": "other"}[name]
    right = {"day": pd.Timestamp(truth["day"][0]).strftime("%B %d, %Y"), "amount": truth["amount"][0] + ".0"}
    log.loc[given.index, name] = [wrong] + [right.get(name, truth[name][0].upper())] * 4
    workers = aggregate(log, fields={name: FORM[name]}, checkpoints=truth[:1]).workers
    assert workers["worker"][workers["removed"]].tolist() == [given["worker"].iloc[0]]


@pytest.mark.parametrize("name", EXACT)
def test_a_history_breaks_a_tie(tmp_path, name):
    log, truth = forms(600)
    aggregate(log, fields={name: FORM[name]}).write(tmp_path / "monday")
    pair = truth[:1].assign(boxes="paid", type="order"), truth[1:2].assign(boxes="", type="letter")
    for good, bad in (pair, pair[::-1]):
        today = pd.concat([good.assign(task=-1, worker=29), bad.assign(task=-1, worker=0)])
        result = aggregate(today, fields={name: FORM[name]}, history=tmp_path / "monday")
        assert evaluate(result, good.assign(task=-1)).scores[name]["accuracy"] == 1


def test_a_ring_that_copies_whole_forms_has_one_voice():
    (log, truth), (_, invented) = forms(300, overlap=4), forms(300, seed=9)
    result = aggregate(pd.concat([log, *(invented.assign(worker=100 + i) for i in range(3))]), fields=FORM)
    assert set(result.workers["worker"][result.workers["ring"].notna()]) == {100, 101, 102}
    honest, attacked = (evaluate(each, truth).scores for each in (aggregate(log, fields=FORM), result))
    assert all(attacked[name]["accuracy"] > honest[name]["accuracy"] - 0.03 for name in EXACT)


def test_explain_and_the_report_show_every_field(tmp_path):
    result = aggregate(CASES / "form.csv", fields=CASE)
    result.write(tmp_path / "out")
    for shown in (str(result.explain("f1")), next((tmp_path / "out").glob("*.html")).read_text()):
        assert all(each in shown for each in ("Olson", "2024-06-21", "125", "Receipt", "urgent", "see back"))


def test_an_unknown_kind_is_refused_with_the_nearest():
    with pytest.raises(SettingsError, match="label"):
        aggregate(CASES / "form.csv", fields="type:lable")


def test_both_engines_give_one_result(spark, on_spark, tmp_path):
    log, truth = forms(200)
    log.to_csv(tmp_path / "log.csv", index=False)
    given = {"fields": FORM, "gold": truth[:20], "probabilities": True}
    ours, theirs = aggregate(tmp_path / "log.csv", **given), on_spark(str(tmp_path / "log.csv"), **given)
    theirs.write(tmp_path / "out")
    for other in (theirs, open_result(tmp_path / "out")):
        left, right = (local(each.tasks).set_index("task").sort_index() for each in (ours, other))
        assert left["boxes"].map(list).equals(right["boxes"].map(list))
        assert all(left[name].tolist() == right[name].tolist() for name in ("name", *EXACT[:3]))
        assert np.allclose(left["confidence"], right["confidence"])
    assert evaluate(theirs, truth[20:]).scores["boxes"] == evaluate(ours, truth[20:]).scores["boxes"]
    assert str(theirs.explain(30)) == str(ours.explain(30))


def test_decimal_commas_beside_a_number_that_could_be_either_need_the_setting(tmp_path):
    with pytest.raises(InputError, match="--decimal"):
        result_of("number", "1.250,00", "1.250", "1.250")
    pd.DataFrame({"task": [1, 2], "worker": "a", "x": [1.125, "1.250"]}).to_excel(
        tmp_path / "a.xlsx", index=False
    )
    tasks = aggregate(tmp_path / "a.xlsx", fields="x:number", decimal="comma").tasks
    assert sorted(tasks["x"]) == [1.125, 1250]


def test_a_time_keeps_its_own_day():
    assert result_of("date", pd.Timestamp("2024-01-02", tz="Europe/Berlin")) == datetime.date(2024, 1, 2)


def test_a_plain_date_in_the_same_task_shows_the_order():
    assert result_of("date", "03/05/2024", "03/05/2024", "March 5, 2024") == datetime.date(2024, 3, 5)
    with pytest.raises(InputError, match="--date-order"):
        result_of("date", "03/05/2024", "3 May 2024", "04/16/2024")


def test_a_named_month_is_read_and_its_day_checked():
    assert result_of("date", "31 Feb 2021", "3 SEPT 1921") == datetime.date(1921, 9, 3)
    with pytest.raises(InputError, match="not_a_date"):
        result_of("date", "31 Feb 2021")
