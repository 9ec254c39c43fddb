"""Inputs and outputs with their channels last, and models kept as they are written."""

import json

import numpy as np
import pytest
from PIL import Image

import edgewise as ew
from models import Graph
from oracle import assert_close, noise, reference, weights
from profiling import SHAPE, network, take_profile

TO_NHWC = 0, 2, 3, 1


@pytest.fixture
def model(tmp_path):
    return network(tmp_path / "model.onnx")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "model.ewm"


def test_nhwc_needs_no_copy(model, output):
    x = noise(0, *SHAPE)
    ((name, y),) = reference(model, {"x": x}).items()
    ew.compile(model, output, input_layouts={"x": "nhwc"}, output_layouts={name: "nhwc"})
    session = ew.Session(output)
    assert_close(session.run({"x": x.transpose(TO_NHWC)}), {name: y.transpose(TO_NHWC)})
    assert not any(step["copy"] for step in session.plan()["steps"])


@pytest.mark.parametrize("named", [True, False])
def test_command_writes_what_python_does(cli, model, output, tmp_path, named):
    name = ew.Session(model).outputs[0].name
    ew.compile(model, output, input_layouts={"x": "nhwc"}, output_layouts={name: "nhwc"})
    values = ("x=nhwc", f"{name}=nhwc") if named else ("NHWC", "nhwc")
    flags = "--input-layout", values[0], "--output-layout", values[1]
    cli("compile", model, "-o", tmp_path / "cli.ewm", *flags)
    assert (tmp_path / "cli.ewm").read_bytes() == output.read_bytes()


@pytest.mark.parametrize("size", [(10, 12), (12, 3)])
def test_photo_gives_the_same_result_in_either_layout(cli, output, tmp_path, size):
    g = Graph(x=(1, 3, *size))
    model = g.save(tmp_path / "photo.onnx", g("Conv", "x", weights(0, 8, 3, 3, 3), name="y"))
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    cli("compile", model, "-o", output, "--input-layout", "x=nhwc", "--mean", "0.1,0.5,0.9")
    flags = "--output-dir", tmp_path, "--output-format", "npy"
    cli("run", output, "--input", tmp_path / "photo.png", *flags)
    x = (pixels / 255 - [0.1, 0.5, 0.9]).astype(np.float32).transpose(2, 0, 1)[None]
    assert_close({"y": np.load(tmp_path / "Result_0/y.npy")}, reference(model, {"x": x}))


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--input-layout", "x=chwn"], 2, "nchw|nhwc"),
        (["--input-layout", "x=nhwc", "--input-layout", "x=nchw"], 2, "one layout"),
        (["--input-layout", "image=nhwc"], 1, "'image'"),
        (["--output-layout", "x=nhwc"], 1, "'x'"),
    ],
)
def test_bad_layouts(cli, model, output, flags, code, cause):
    assert cause in cli("compile", model, "-o", output, *flags, code=code).stderr
    assert not output.exists()


@pytest.mark.parametrize("layouts", ["nhwc", {"x": "last"}, {"image": "nhwc"}])
def test_bad_layouts_in_python(model, output, layouts):
    with pytest.raises(ew.Error, match="layout"):
        ew.compile(model, output, input_layouts=layouts)


def test_container_keeps_its_layouts_and_spelling(cli, model, output, tmp_path):
    ew.compile(model, output)
    for flag in ("--as-written", "--input-layout=x=nhwc"):
        result = cli("compile", output, "-o", tmp_path / "again.ewm", flag, code=1)
        assert "give the .onnx model" in result.stderr


def test_as_written_keeps_transposes_everywhere(cli, output, tmp_path):
    g = Graph(x=SHAPE)
    there = g("Transpose", "x", perm=TO_NHWC, name="there")
    back = g("Transpose", g("Relu", there), perm=[0, 3, 1, 2], name="back")
    model, inputs = g.save(tmp_path / "transposes.onnx", back), {"x": noise(0, *SHAPE)}
    assert len(ew.Session(model).plan()["steps"]) == 1

    session = ew.Session(model, as_written=True)
    assert_close(session.run(inputs), reference(model, inputs))
    plan = session.plan()
    assert [step["nodes"] for step in plan["steps"] if step["copy"]] == [["there"], ["back"]]

    assert json.loads(cli("inspect", model, "--as-written", "--json").stdout) == plan
    ew.compile(model, output, as_written=True)
    assert ew.Session(output).plan() == plan
    cli("compile", model, "-o", tmp_path / "cli.ewm", "--as-written")
    assert (tmp_path / "cli.ewm").read_bytes() == output.read_bytes()
    cli("bench", model, "--as-written", "--profile", tmp_path / "bench.json")
    for results in (
        tmp_path / "bench.json",
        take_profile(cli, model, tmp_path / "o", "--as-written"),
    ):
        (report,) = json.loads(cli("report", results, "--json").stdout)["plans"]
        assert [line["steps"] for line in report["lines"]] == [1, 2, 0, 0]
