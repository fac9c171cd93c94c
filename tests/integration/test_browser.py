"""The report in headless Chromium."""

import os
import re
import shutil
import subprocess

import pytest

from hrrasa_spark import aggregate
from scripts.forms import FORM, forms, labels
from tests.logs import CASES, LYRICS, log_of

NASTY = "</table><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
PROBE = """<script>onload = () => document.body.dataset.drawn =
    [...document.images].filter(image => image.naturalWidth > 0).length
    + "/" + document.images.length</script>"""


def rendered(page, folder):
    browser = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or pytest.fail("Chromium is not on the PATH")
    )
    (folder / "page.html").write_text(page)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --dump-dom"
    flags += " --disable-background-networking --disable-component-update --disable-sync"
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [
        browser,
        *flags.split(),
        *as_root,
        f"--user-data-dir={folder}/profile",
        (folder / "page.html").as_uri(),
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def test_the_page_opens_offline_with_workers_text_as_text(tmp_path):
    log = log_of((NASTY, NASTY, NASTY), (NASTY, "b", "=SUM(A1:A3)")).assign(post=f"kept {NASTY}")
    aggregate(log, keep_cols="post").write(tmp_path / "out")
    dom = rendered((tmp_path / "out" / "report.html").read_text(), tmp_path)
    assert "<title>out: hrrasa-spark report</title>" in dom
    assert "&lt;script&gt;document.title" in dom
    assert "kept &lt;/table&gt;" in dom
    assert ("<script" in dom, set(re.findall(r'<\w+ (?:src|href)="(\w+)', dom))) == (False, {"data"})


@pytest.mark.parametrize(
    ("log", "settings", "charts"),
    [(log_of(("t", "a", NASTY), ("t", "b", "x")), {}, 2), (CASES / "lyrics.csv", LYRICS, 3)],
)
def test_the_notebooks_display_draws_its_charts_and_runs_nothing(tmp_path, log, settings, charts):
    dom = rendered(
        f"<title>notebook</title><meta charset=utf-8>{PROBE}{aggregate(log, **settings)._repr_html_()}",
        tmp_path,
    )
    assert f'data-drawn="{charts}/{charts}"' in dom
    assert "<title>notebook</title>" in dom


def test_on_a_phone_a_forms_report_needs_no_scrolling_sideways(tmp_path):
    log, _ = forms(60)
    log = log.assign(task="x" * 90 + log["task"].astype(str), link="y" * 300)
    page = aggregate(log, fields=FORM, keep_cols="link", max_error=0.5)._repr_html_()
    probe = "<script>onload = () => document.body.dataset.width = phone.scrollWidth</script>"
    assert 'data-width="360"' in rendered(f'{probe}<div id=phone style="width: 360px">{page}</div>', tmp_path)


def test_each_verdict_has_a_colour_of_its_own(tmp_path):
    log, _ = labels(300)
    limits = [{"min_agreement": 0.01}, {"min_agreement": 0.99}, {"max_error": 0.5}, {}]
    pages = "".join(aggregate(log, **limit)._repr_html_() for limit in limits)
    probe = """<script>onload = () => document.body.dataset.verdicts =
        [...document.querySelectorAll(".verdict")]
        .map(box => box.querySelector("b").innerText.trim() + "=" + getComputedStyle(box).backgroundColor)
        .join(";")</script>"""
    found = re.search('data-verdicts="(.*?)"', rendered(f"<meta charset=utf-8>{probe}{pages}", tmp_path))[1]
    colours = dict(each.split("=") for each in found.split(";"))
    assert list(colours) == ["Passes", "Fails", "Unproven", "No verdict."]
    assert len(set(colours.values())) == 4


def test_tasks_to_look_at_stand_side_by_side_however_long_their_kept_text(tmp_path):
    log, _ = labels(300, overlap=3)
    page = aggregate(log.assign(post="some words " * 40), keep_cols="post")._repr_html_()
    probe = """<script>onload = () => document.body.dataset.columns =
        new Set([...document.querySelectorAll(".task")].map(task => task.offsetLeft)).size</script>"""
    assert 'data-columns="3"' in rendered(f'{probe}<div style="width: 1200px">{page}</div>', tmp_path)
