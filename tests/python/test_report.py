"""Taking a profile, and each form of its report."""

import csv
import json
import re

import numpy as np
import onnx
import pytest

import edgewise as ew
from models import Graph
from oracle import noise
from profiling import (
    AWKWARD_NAMES,
    SHAPE,
    assert_fits_a_terminal,
    network,
    read_profile,
    take_profile,
)
from test_models import PUBLISHED, present
from test_quantized_models import mobile_network, quantize_with_onnx_runtime

LINES = ["compute", "layout copies", "quantize/dequantize", "per-call overhead"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return network(tmp_path_factory.mktemp("report") / f"{'模型' * 30}.onnx", names=AWKWARD_NAMES)


@pytest.fixture(scope="module")
def results(cli, model):
    return take_profile(cli, model, model.parent / "results", "--runs", 30, "--threads", 1)


@pytest.fixture(scope="module")
def report(cli, results):
    return json.loads(cli("report", results, "--json").stdout)


def test_figures_are_those_of_the_samples(results, report):
    (runs,), (plan,) = read_profile(results)["plans"], report["plans"]
    for step, samples in zip(plan["steps"], runs["step_ms"], strict=True):
        levels = np.percentile(samples, [0, 10, 50, 90, 100])
        expected = dict(zip(["min", "p10", "p50", "p90", "max"], levels, strict=True))
        assert step["ms"] == pytest.approx(expected | {"count": 30, "mean": np.mean(samples)})
        assert step["of_roof"] == pytest.approx(step["floor_ms"] / step["ms"]["p50"])
    assert sum(step["macs"] for step in plan["steps"]) == 3 * 9 * 16 * np.prod(SHAPE)
    assert set(AWKWARD_NAMES) <= {node for step in plan["steps"] for node in step["nodes"]}


def test_lines_add_up(report):
    (plan,) = report["plans"]
    means = {line["name"]: line["ms"]["mean"] for line in plan["lines"]}
    assert list(means) == LINES
    assert sum(means.values()) == pytest.approx(plan["total_ms"]["mean"])
    assert means["per-call overhead"] > 0
    for line in LINES[:3]:
        steps = [step["ms"]["mean"] for step in plan["steps"] if step["line"] == line]
        assert sum(steps) == pytest.approx(means[line])
    assert sum(phase["ms"] for phase in report["load"]) == pytest.approx(report["load_ms"])


def test_step_does_not_name_the_layer_before_it(tmp_path):
    g = Graph(x=SHAPE)
    y = g("Conv", "x", noise(0, 16, 16, 1, 1), name="pointwise")
    model = g.save(tmp_path / "m.onnx", g("Conv", y, noise(1, 16, 16, 3, 3), name="spatial"))
    steps = [step for step in ew.Session(model).plan()["steps"] if not step["copy"]]
    assert [step["nodes"] for step in steps] == [["pointwise"], ["spatial"]]


def test_step_is_named_after_its_node_and_not_a_view_that_it_reads(tmp_path):
    g = Graph(x=(2, 8, 4))
    y = g("MatMul", g("Reshape", "x", [2, 32], name="flat"), noise(0, 32, 16), name="layer")
    (step,) = (s for s in ew.Session(g.save(tmp_path / "m.onnx", y)).plan()["steps"] if s["macs"])
    assert step["nodes"] == ["layer", "flat"]


@pytest.fixture(params=["qdq", "shufflenet"])
def int8_model(request, tmp_path):
    if request.param == "shufflenet":
        return present(PUBLISHED / "shufflenet_v2_int8.onnx")
    g = Graph(x=(1, 3, 12, 16))
    return quantize_with_onnx_runtime(g, mobile_network(g), tmp_path / "qdq.onnx")


def test_int8_steps_are_named_after_their_layers(cli, int8_model, tmp_path):
    nodes = onnx.load(int8_model).graph.node
    layers = {node.name for node in nodes if node.op_type.endswith(("Conv", "Gemm", "MatMul"))}
    profile, table, trace = (tmp_path / name for name in ("p.json", "steps.csv", "trace.json"))
    cli("bench", int8_model, "--runs", 1, "--warmup", 0, "--profile", profile)
    printed = cli("report", profile, "--json", "--csv", table, "--trace", trace).stdout

    steps = json.loads(printed)["plans"][0]["steps"]  # The page shows these.
    steps = [step for step in steps if layers & set(step["nodes"]) and step["macs"] > 0]
    names = {step["index"]: step["nodes"][0] for step in steps}
    assert set(names.values()) == layers
    with open(table, newline="", encoding="utf-8") as file:
        rows = [row["nodes"] for row in csv.DictReader(file) if row["row"] == "step"]
    events = json.loads(trace.read_text())["traceEvents"]
    slices = [event["name"] for event in events if "step" in event.get("args", {})]
    text = cli("report", profile).stdout
    for index, name in names.items():
        assert rows[index].split(" | ")[0] == slices[index].split(" +")[0] == name
        assert re.search(rf"^ *{index}  {re.escape(name)} ", text, re.MULTILINE)


def test_table_fits_a_terminal(cli, results):
    text = cli("report", results).stdout
    assert_fits_a_terminal(text)
    assert all(word in text for word in [*LINES, "import", "p90", "of roof", "cost model", "卷积"])
    assert cli("report", results / "profile.json").stdout == text


def test_csv_keeps_names_as_text(cli, results, report, tmp_path):
    cli("report", results, "--csv", tmp_path / "steps.csv")
    with open(tmp_path / "steps.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, strict=True))
    nodes = {row["nodes"].split(" | ")[0] for row in rows}
    assert {AWKWARD_NAMES[0], "'" + AWKWARD_NAMES[1], AWKWARD_NAMES[2]} <= nodes

    def total(*kinds):
        return sum(float(row["mean_ms"]) for row in rows if row["row"] in kinds)

    assert total("line") == pytest.approx(report["plans"][0]["total_ms"]["mean"])
    assert total("line", "load") == pytest.approx(total("total", "load_total"))


def test_trace_lays_steps_end_to_end_inside_runs(cli, results, tmp_path):
    cli("report", results, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    runs = [event for event in events if event.get("cat") == "run"]
    totals = read_profile(results)["plans"][0]["total_ms"]
    assert [run["dur"] / 1e3 for run in runs] == pytest.approx(totals, abs=1e-5)
    parts = [event for event in events if event.get("cat") in LINES]
    ends = [part["ts"] + part["dur"] for part in parts]
    assert [part["ts"] for part in parts] == pytest.approx([runs[0]["ts"], *ends[:-1]])
    assert ends[-1] == pytest.approx(runs[-1]["ts"] + runs[-1]["dur"])


def test_run_repeats_and_summarizes(cli, model, results, tmp_path):
    flags = "--input", results / "x.npy", "--output-dir", tmp_path, "--profile"
    assert "slowest steps" in cli("run", model, *flags).stdout
    assert 10 <= read_profile(tmp_path)["plans"][0]["runs"] <= 100
    printed = json.loads(cli("run", model, *flags, "--json").stdout)
    assert printed["profile"] == str(tmp_path / "profile.json")


def test_bench_profiles_every_run(cli, model, tmp_path):
    cli("bench", model, "--runs", 7, "--warmup", 2, "--profile", tmp_path / "profile.json")
    assert read_profile(tmp_path)["plans"][0]["runs"] == 10


@pytest.mark.parametrize("flags", [["--profile"], ["--runs", "5"]])
def test_run_names_the_flag_that_is_missing(cli, model, flags):
    assert "requires" in cli("run", model, *flags, code=2).stderr


def test_python_profiles_each_shape(cli, tmp_path):
    session = ew.Session(network(tmp_path / "m.onnx", ("n", *SHAPE[1:])), profile=True)
    for batch in (1, 2, 2):
        session.run({"x": noise(0, batch, *SHAPE[1:])})
    session.save_profile(tmp_path)
    assert read_profile(tmp_path)["plans"] == session.profile()["plans"]
    plans = json.loads(cli("report", tmp_path, "--json").stdout)["plans"]
    assert [(plan["inputs"][0]["shape"][0], plan["runs"]) for plan in plans] == [(2, 2), (1, 1)]


@pytest.mark.parametrize(("profile", "cause"), [(False, "not opened for"), (True, "run the model")])
def test_python_says_why_there_is_no_profile(model, tmp_path, profile, cause):
    with pytest.raises(ew.Error, match=cause):
        ew.Session(model, profile=profile).save_profile(tmp_path / "profile.json")
    assert not list(tmp_path.iterdir())


def test_plan_without_work(cli, tmp_path):
    g = Graph(x=(0, 3))
    model = g.save(tmp_path / "empty.onnx", g("Relu", "x"))
    results = take_profile(cli, model, tmp_path / "out", "--runs", 1, shape=(0, 3))
    text = cli("report", results).stdout
    assert "total" in text
    assert "nan" not in text.split()


DAMAGE = {
    "empty": lambda text: "",
    "truncated": lambda text: text[: len(text) // 2],
    "other_json": lambda text: "[1, 2]",
    "newer": lambda text: text.replace('"version":1', '"version":99'),
    "field_missing": lambda text: text.replace('"step_ms"', '"x"'),
    "run_added": lambda text: text.replace('"total_ms":[', '"total_ms":[1,'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_profile_is_named_and_refused(cli, model, results, tmp_path, damage):
    file = tmp_path / "damaged.json"
    file.write_text(DAMAGE[damage]((results / "profile.json").read_text()))
    for command in (
        ("report", file, "--html", tmp_path / "page.html"),
        ("compare", results, file),
        ("compile", model, "--profile", file, "-o", tmp_path / "m.ewm"),
    ):
        assert f"{file}: not a usable profile" in cli(*command, code=1).stderr
    assert list(tmp_path.iterdir()) == [file]


def test_failure_to_write_changes_no_file(cli, results, tmp_path, files_under):
    (tmp_path / "old.csv").write_text("old")
    before = files_under(tmp_path), files_under(results)
    for page in (tmp_path / "missing/page.html", results / "profile.json"):
        result = cli("report", results, "--csv", tmp_path / "old.csv", "--html", page, code=1)
        assert str(page) in result.stderr
    assert (files_under(tmp_path), files_under(results)) == before
