"""The C example on the execute-only library.

tests/stages/execute_only sets the variables below to run these tests on an emulated Arm processor.
"""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgewise as ew
from decoders import Decoder
from models import Graph
from native import BUILD, EXAMPLE_PLUGIN, call
from oracle import assert_close, noise, reference, weights

APP = shlex.split(os.environ.get("EDGEWISE_DEVICE_APP", "")) or [BUILD / "examples/run_container"]
CPU = os.environ.get("EDGEWISE_DEVICE_CPU")
PLUGIN = os.environ.get("EDGEWISE_DEVICE_PLUGIN", EXAMPLE_PLUGIN)
X = noise(0, 1, 3, 20, 20)


@pytest.fixture
def network(tmp_path):
    g = Graph(x=X.shape)
    stem = g("Relu", g("Conv", "x", weights(1, 16, 3, 3, 3), pads=[1] * 4))
    y = g("Conv", stem, weights(2, 16, 1, 3, 3), group=16, pads=[1] * 4)
    y = g("Add", g("Conv", y, weights(3, 16, 16, 3, 3), pads=[1] * 4), stem)
    y = g("Flatten", g("MaxPool", y, kernel_shape=[4, 4], strides=[4, 4]))
    y = g("Softmax", g("Gemm", y, weights(4, 10, 400), transB=1), name="y")
    return g.save(tmp_path / "network.onnx", y)


@pytest.fixture
def compile_for_device(cli, tmp_path):
    def compile_for_device(model, *flags, cpu=CPU):
        cli("compile", model, "-o", tmp_path / "m.ewm", *flags, *(["--cpu", cpu] if cpu else []))
        return tmp_path / "m.ewm"

    return compile_for_device


def run_app(model, *plugins, code=0, elements=X):
    """The output's elements or, for another `code` than 0, the message."""
    x, y = model.with_name("x.raw"), model.with_name("y.raw")
    elements.tofile(x)
    message = call(*APP, model, x, y, *plugins, code=code)
    return message if code else np.fromfile(y, np.float32)


def test_runs_a_container(network, compile_for_device):
    y = run_app(compile_for_device(network))
    assert_close({"y": y.reshape(1, 10)}, reference(network, {"x": X}))


def test_falls_back_from_cuda_whether_or_not_it_is_built_in(
    network, compile_for_device, monkeypatch
):
    monkeypatch.setenv("EDGEWISE_CUDA_LIBRARY", "absent.so")
    y = run_app(compile_for_device(network, "--runtime", "cuda,cpu"))
    assert_close({"y": y.reshape(1, 10)}, reference(network, {"x": X}))


def test_runs_a_quantized_container(network, compile_for_device, tmp_path):
    ew.quantize(network, tmp_path / "int8.onnx", ({"x": np.roll(X, i)} for i in range(8)))
    # The emulator has every integer extension.
    y = run_app(compile_for_device(tmp_path / "int8.onnx", cpu=CPU and f"{CPU}-i8mm"))
    assert_close({"y": y.reshape(1, 10)}, ew.Session(tmp_path / "int8.onnx").run({"x": X}))


def test_runs_a_custom_operator_once_its_plugin_is_loaded(compile_for_device, tmp_path):
    g = Graph(x=X.shape)
    model = g.save(tmp_path / "m.onnx", g("Snake", "x", alpha=2.0, domain="com.example"))
    container = compile_for_device(model, "--plugin", EXAMPLE_PLUGIN)
    assert "'com.example.Snake' is not registered" in run_app(container, code=1)
    expected = X + np.sin(2 * X) ** 2 / 2
    np.testing.assert_allclose(run_app(container, PLUGIN), expected.ravel(), atol=1e-6)


def test_runs_any_size_in_its_range(compile_for_device, tmp_path):
    g = Graph(x=(1, 3, 20, "width"))
    y = g("Relu", g("Conv", "x", weights(1, 16, 3, 3, 3), pads=[1] * 4))
    y = g("Conv", y, weights(2, 16, 1, 3, 3), group=16, pads=[1] * 4, strides=[2, 2])
    model = g.save(tmp_path / "m.onnx", g("Softmax", y, name="y"))
    container = compile_for_device(model, "--shape", "1,3,20,1..100")
    for width in (1, 7, 100):
        x = noise(width, 1, 3, 20, width)
        expected = reference(model, {"x": x})["y"]
        assert_close({"y": run_app(container, elements=x)}, {"y": expected.ravel()})
    assert "[1,3,20,1..100]" in run_app(container, code=1, elements=noise(0, 1, 3, 20, 101))


def test_runs_loops_branches_and_sizes_that_depend_on_data(compile_for_device, tmp_path):
    model = onnx.parser.parse_model("""
    <ir_version: 9, opset_import: ["": 18]>
    g (float[N] x) => (float[?] y) <bool yes = {1}, float zero = {0}, float end = {100}> {
        positive = Greater(x, zero)
        kept = Compress(x, positive)
        count = Size(kept)
        some = Cast<to=9>(count)
        y = If (some) <
            else_branch = e () => (float[?] none) { none = Neg(x) },
            then_branch = t () => (float[?] large) {
                large = Loop ("", yes, kept) <body = b (int64 i, bool c, float[?] v)
                                                => (bool more, float[?] w) {
                    w = Add(v, v)
                    sum = ReduceSum<keepdims=0>(w)
                    more = Less(sum, end)
                }>
            }>
    }""")
    onnx.save(model, tmp_path / "m.onnx")
    container = compile_for_device(tmp_path / "m.onnx")
    for x in (noise(0, 50), noise(1, 3), -abs(noise(2, 9))):
        expected = reference(tmp_path / "m.onnx", {"x": x})
        assert_close({"y": run_app(container, elements=x)}, expected)


@pytest.mark.parametrize("bits", [0, 4])
def test_generates_text_and_answers_a_chat(bits, compile_for_device, tmp_path):
    folder = Decoder(tied=False, bits=bits).save(tmp_path / "folder")
    app = [*APP[:-1], Path(APP[-1]).with_name("generate")]
    container = compile_for_device(folder, cpu=CPU and f"{CPU}-i8mm")
    generator, messages = ew.Generator(folder), [{"role": "user", "content": "Hi"}]
    # Another processor rounds otherwise, so only the start is sure to be the same.
    start = "".join(generator.generate("An object", 4))
    assert call(*app, container, "An object").startswith(start)
    start = "".join(generator.chat(messages, 4))
    assert call(*app, container, "--chat", json.dumps(messages)).startswith(start)
    assert "edgewise compile" in call(*app, folder, "An object", code=1)


def test_refuses_what_needs_a_planner(network, compile_for_device):
    assert "edgewise compile" in run_app(network, code=1)
    on_arm = CPU == "neon" or os.uname().machine == "aarch64"
    message = run_app(compile_for_device(network, cpu="avx2" if on_arm else "neon"), code=1)
    assert "edgewise compile" in message
    assert "--cpu" in message


def test_names_a_git_lfs_pointer(tmp_path):
    (tmp_path / "m.ewm").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in run_app(tmp_path / "m.ewm", code=1)
