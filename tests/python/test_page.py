"""The HTML report. The tests that need Chromium are skipped without it; .ci/full installs it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import edgewise as ew
from models import Graph
from oracle import noise
from profiling import AWKWARD_NAMES, SHAPE, network, take_profile

CHROMIUM = os.environ.get("EDGEWISE_CHROMIUM") or shutil.which("chromium")
needs_chromium = pytest.mark.skipif(
    not CHROMIUM, reason="install chromium, or set EDGEWISE_CHROMIUM; see `.ci/full page`"
)

#: For the scripts that `browse` runs.
HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const column = (n) => all(`#steps td:nth-child(${n})`).map((cell) => cell.textContent);
const fire = (element, type) => element.dispatchEvent(new MouseEvent(type));
"""


def page_of(cli, results):
    report = json.loads(cli("report", results, "--json", "--html", results / "page.html").stdout)
    return results / "page.html", report


@pytest.fixture(scope="module")
def page(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    model = network(folder / "<b>{{report}}.onnx", ("n", *SHAPE[1:]), AWKWARD_NAMES)
    session = ew.Session(model, profile=True)
    for batch in (1, 1, 1, 2):
        session.run({"x": noise(0, batch, *SHAPE[1:])})
    session.save_profile(folder)
    return page_of(cli, folder)


@pytest.fixture
def browse(tmp_path):
    """Opens a page, runs the body of a function in it, and returns what that does."""

    def browse(file, script):
        probe = f"""<script>{HELPERS}
            document.body.dataset.answer = JSON.stringify((() => {{ {script} }})());</script>"""
        (tmp_path / "probed.html").write_text(file.read_text("utf-8") + probe, "utf-8")
        command = [CHROMIUM, "--headless", "--disable-gpu", "--disable-background-networking"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []  # It has none for root.
        command += [f"--user-data-dir={tmp_path / 'browser'}", "--enable-logging=stderr"]
        command += ["--dump-dom", (tmp_path / "probed.html").as_uri()]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
        assert "CONSOLE" not in result.stderr
        answer = re.search('data-answer="([^"]*)"', result.stdout)
        assert answer, result.stderr
        return json.loads(html.unescape(answer[1]))

    return browse


def test_page_holds_the_report_and_links_to_nothing(page):
    file, report = page
    before, data, after = re.split(
        '<script id="report"[^>]*>(.*?)</script>', file.read_text("utf-8"), flags=re.DOTALL
    )
    assert "<" not in data
    assert json.loads(data) == report
    assert re.findall(r'(?:src|href)="([^"]*)"', before + after) == ["data:,"]
    assert "default-src 'none'" in before


@needs_chromium
def test_page_draws_everything_and_names_stay_text(browse, page):
    file, report = page
    seen = browse(
        file,
        """const tips = all("#timeline .shape").map((shape) => {
          fire(shape, "pointermove");
          return all("#tip")[0].textContent;
        });
        return {
          title: document.title, nodes: column(3), tips: tips.join(),
          markup: all("img, h1 *, #tip *").length,
          shapes: [".backdrop", "#roofline circle", "#memory rect"].map((s) => all(s).length),
        };""",
    )
    plan = report["plans"][0]
    assert seen["title"].startswith("<b>{{report}}.onnx")
    assert seen["markup"] == 0
    assert seen["nodes"] == [", ".join(step["nodes"]) for step in plan["steps"]]
    assert all(name in seen["tips"] for name in AWKWARD_NAMES)
    assert seen["shapes"] == [len(plan["steps"]), 3, len(plan["buffers"])]


@needs_chromium
def test_controls(browse, page):
    file, report = page
    seen = browse(
        file,
        """const seen = {};
        const [filter, plans, theme] = ["#filter", "#plans", "#theme"].map((s) => all(s)[0]);
        const p50 = all("#steps th button").find((button) => button.textContent === "p50");
        p50.click(); seen.falling = column(1);
        p50.click(); seen.rising = column(1);
        filter.value = "sum(1"; fire(filter, "input"); seen.filtered = column(3);
        fire(all("#timeline .shape")[0], "click"); seen.selected = all(".selected")[0].id;
        plans.selectedIndex = 1; fire(plans, "change"); seen.counts = column(4);
        seen.colours = [0, 1].map(() => (theme.click(), getComputedStyle(document.body).color));
        return seen;""",
    )
    times = [step["ms"]["p50"] for step in report["plans"][0]["steps"]]
    assert [times[int(i)] for i in seen["rising"]] == sorted(times)
    assert [times[int(i)] for i in seen["falling"]] == sorted(times, reverse=True)
    assert [AWKWARD_NAMES[1] in nodes for nodes in seen["filtered"]] == [True]
    assert seen["selected"] == "step-0"
    assert set(seen["counts"]) == {"1"}
    assert len(set(seen["colours"])) == 2


@needs_chromium
def test_plan_without_matmuls_or_arena(cli, browse, tmp_path):
    g = Graph(x=SHAPE)
    model = g.save(tmp_path / "relu.onnx", g("Relu", "x"))
    file, _ = page_of(cli, take_profile(cli, model, tmp_path / "results", "--runs", 1))
    text = browse(file, 'return all("main")[0].innerHTML;')
    assert "No step of this plan writes to the arena" in text
    assert "NaN" not in text
