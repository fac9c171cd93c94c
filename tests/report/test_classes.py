import re

from hrrasa_spark import aggregate
from scripts.grid.classes import RareClass
from tests.logs import generated


def section(result):
    return result._repr_html_().partition("<h2>Quality by class</h2>")[2].partition("<h2>")[0]


def test_the_chart_starts_with_the_weakest_class_and_draws_its_interval():
    log, truth = RareClass(classes=4, hidden=0.3).log_and_truth(0)
    result = aggregate(log, fields="label:label", gold=truth.head(400))
    weakest, shown = result.classes.iloc[3], section(result)
    assert re.findall(r'class="name">(\d)', shown)[0] == "3"
    assert f'x1="{weakest["recall_low"]:.1%}" x2="{weakest["recall_high"]:.1%}"' in shown
    commonest = f"{result.confusion['tasks'][0]:.0f}"
    assert f"<td>3</td><td>0</td><td>{commonest}</td>" in shown
    assert re.search(f'<tr><th title="3">3</th><td[^>]*>{commonest}</td>', shown)


def test_the_section_does_not_grow_with_the_classes():
    some, many = (
        section(aggregate(RareClass(classes=count, accuracy=0.7).log_and_truth(0)[0], fields="label:label"))
        for count in (20, 300)
    )
    assert "20 of 300 classes" in many and len(many) < 1.2 * len(some)


def test_a_class_stays_text_in_the_page_and_the_terminal():
    log, _ = RareClass(classes=2, sensitivity=0.6).log_and_truth(0)
    log["label"] = log["label"].map({0: "fine", 1: '"><script>\x1b[2J'})
    result = aggregate(log, fields="label:label", min_recall={'"><script>\x1b[2J': 0.9})
    assert "<script>" not in result._repr_html_() and "&lt;script&gt;" in section(result)
    assert "\x1b" not in repr(result)


def test_a_result_with_no_classes_has_no_section():
    assert section(aggregate(generated(50)[0])) == ""


def test_the_chart_says_if_the_gold_is_biased():
    log, truth = RareClass(rare=0.1).log_and_truth(0)
    for gold, is_biased in ((truth.groupby("label").head(100), True), (truth.head(200), False)):
        page = aggregate(log, fields="label:label", gold=gold)._repr_html_()
        assert ("These intervals are wide, since the gold has another mix" in page) == is_biased
