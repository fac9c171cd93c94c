"""The report in headless Chromium."""

import os
import re
import shutil
import subprocess

import pytest

from hrrasa_spark import aggregate
from scripts.forms import FORM, forms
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
    aggregate(log_of((NASTY, NASTY, NASTY), (NASTY, "b", "=SUM(A1:A3)"))).write(tmp_path / "out")
    dom = rendered((tmp_path / "out" / "report.html").read_text(), tmp_path)
    assert "<title>out: hrrasa-spark report</title>" in dom
    assert "&lt;script&gt;document.title" in dom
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
    page = aggregate(log.assign(task="x" * 90 + log["task"].astype(str)), fields=FORM)._repr_html_()
    probe = "<script>onload = () => document.body.dataset.width = phone.scrollWidth</script>"
    assert 'data-width="360"' in rendered(f'{probe}<div id=phone style="width: 360px">{page}</div>', tmp_path)
