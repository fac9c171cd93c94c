import re

from hrrasa_spark import aggregate
from scripts.grid.slices import Slices


def result_of(scenario, names=None):
    log = scenario.simulated(0).log
    return aggregate(log.replace({"slice": names or {}}), **scenario.settings)


def section(page, title):
    return page.partition(f"<h2>{title}</h2>")[2].partition("<h2>")[0]


def test_a_slice_that_stands_out_is_named_in_the_summary_and_twice_in_the_report():
    result = result_of(Slices(), dict(enumerate(["sw", "en", "fr", "de"])))
    page, lines = result._repr_html_(), re.findall("^Slices .*", repr(result), re.MULTILINE)
    assert len(lines) == 1 and "4 slices of tasks. 'sw' stands out" in lines[0]
    assert "sw&#x27; stands out" in section(page, "What needs attention")
    assert re.findall("<td><b>(.*?)</b>", section(page, "Slices")) == ["sw"]
    dots = [float(across) for across in re.findall('<circle cx="(.*?)"', section(page, "Slices"))]
    assert len(dots) == 4 and dots == sorted(dots, reverse=True)


def test_slices_that_are_alike_need_no_attention():
    result = result_of(Slices(of="answers", difference="none"))
    assert "4 slices of answers. None stands out." in repr(result)
    assert "stands out" not in section(result._repr_html_(), "What needs attention")
    assert "that of its answers" in section(result._repr_html_(), "Slices")


def test_only_the_worst_of_many_slices_are_shown():
    shown = section(result_of(Slices(slices=200))._repr_html_(), "Slices")
    assert shown.count("<circle") == 30 and "the worst 30 of 200 slices" in shown
    assert "one answer everywhere" not in shown  # One of these small slices has, by chance.


def test_a_value_stays_text():
    result = result_of(Slices(), {0: "<script>\x1b[2J\n" + "x" * 10_000, 1: "$a^$", 2: "日本語", 3: ""})
    page = result._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page and "x" * 100 not in page
    assert "\x1b" not in repr(result) + page
    assert "日本語" in page and "(no value)" in page
