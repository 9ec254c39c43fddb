"""`export --target ane`: the forms that it chooses, its ports and its files."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
import spellings
from coreml import Package, assert_exports, export
from models import Graph
from oracle import assert_close, inputs_for, noise, reference, weights

ROOT = Path(__file__).resolve().parents[2]


def attention(path, spelling="split", batch=48, heads=3, masked=False):
    layer = spellings.SelfAttention(batch, 32, heads, 8, masked)
    g = Graph(x=(batch, 32, layer.width))
    return g.save(path / "attention.onnx", getattr(layer, spelling)(g), opset=23), inputs_for(g)


def chain(path, layers=6):
    g, y = Graph(x=(1, 2048, 64)), "x"
    for seed in range(layers):
        y = g("Add", y, g("Relu", g("MatMul", y, weights(seed, 64, 64) / 2)))
    return g.save(path / "chain.onnx", y), inputs_for(g)


@pytest.mark.parametrize("spelling", ["gemm", "einsum", "conv_row", "conv_batch"])
def test_a_lone_linear_layer_stays_linear(spelling, tmp_path):
    g = Graph(x=(127, 256))
    model = g.save(tmp_path / "linear.onnx", spellings.linear(127, 256, 256)[spelling](g))
    assert assert_exports(model, inputs_for(g)).counts == {"cast": 2, "linear": 1}
    forced = assert_exports(model, inputs_for(g), form="conv")
    assert forced.shapes("conv") == [(1, 256, 1, 127)] and forced.counts["transpose"] == 2


def test_a_chain_becomes_convolutions_between_two_transposes(tmp_path):
    package = assert_exports(*chain(tmp_path))
    assert package.shapes("conv") == [(1, 64, 1, 2048)] * 6 and package.counts["transpose"] == 2
    assert 1 not in [shape[-1] for shape in package.shapes("transpose", "reshape")]
    assert assert_exports(*chain(tmp_path), form="linear").counts["linear"] == 6


def test_transposes_around_each_convolution_cancel(tmp_path):
    g = Graph(x=(1, 32, 32, 16))
    model = g.save(tmp_path / "model.onnx", spellings.residual(16, 3)["per_layer"](g))
    assert assert_exports(model, inputs_for(g)).counts["transpose"] == 2


def test_a_short_last_axis_is_replaced(tmp_path):
    g, y = Graph(x=(1, 32, 512)), "x"
    y = g("Unsqueeze", y, [3])
    for seed in range(3):
        y = g("Tanh", g("Conv", y, weights(seed, 32, 32, 1, 1)))
    package = assert_exports(g.save(tmp_path / "model.onnx", g("Squeeze", y, [3])), inputs_for(g))
    assert package.shapes("conv") == [(1, 32, 1, 512)] * 3


@pytest.mark.parametrize("spelling", ["batched", "packed", "operator", "split", "sliced"])
@pytest.mark.parametrize(("heads", "softmaxes"), [("split", 3), ("whole", 1)])
def test_heads_are_as_asked_however_they_were_written(spelling, heads, softmaxes, tmp_path):
    package = assert_exports(*attention(tmp_path, spelling, batch=2, masked=True), heads=heads)
    assert package.counts["softmax"] == softmaxes


@pytest.mark.parametrize("masked", [False, True])
def test_preferring_load_time_folds_the_batch_and_joins_the_heads(masked, tmp_path):
    model, inputs = attention(tmp_path, masked=masked)
    package = assert_exports(model, inputs, prefer="load-time")
    assert package.counts["softmax"] == 1
    batch = max(shape[0] for shape in package.shapes("conv", "linear", "einsum", "matmul"))
    report = ew.export(model, tmp_path / "again.mlpackage", "ane", prefer="load-time")
    assert (
        report["before"]["largest_batch"] == 48 and report["after"]["largest_batch"] == batch <= 3
    )
    assert report["after"]["operators"] == len(package.operations) < report["before"]["operators"]
    split = assert_exports(model, inputs, prefer="load-time", heads="split")
    assert {shape[0] for shape in split.shapes("einsum")} == {1}


def test_int8_weights_take_half_the_room(tmp_path):
    model, inputs = chain(tmp_path)
    file = model.with_suffix(".mlpackage") / "Data/com.apple.CoreML/weights/weight.bin"
    export(model)
    size = file.stat().st_size
    package = assert_exports(model, inputs, weights="int8")
    assert package.counts["constexpr_affine_dequantize"] == 6 and file.stat().st_size < 0.6 * size


def test_weights_round_as_numpy_rounds_them(tmp_path):
    # Every float16, and the ties and near ties between neighbours.
    halves = np.arange(0x7BFF + 1, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[:-1] + halves[1:]) / 2
    values = np.concatenate(
        [halves, -ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), [np.inf]]
    )
    values = values.astype(np.float32)
    g = Graph(x=values.shape)
    package = export(g.save(tmp_path / "model.onnx", g("Mul", g("Tanh", "x"), values)))
    (stored,) = (op.y.val for op in package.operations if op.op_type == "mul")
    np.testing.assert_array_equal(stored.view(np.uint16), values.astype(np.float16).view(np.uint16))


def test_several_packages_run_in_order(tmp_path):
    g = Graph(x=(1, 16, 32), late=(1, 16, 32), unused=(2,))
    y = early = g("Tanh", "x")
    for seed in range(6):
        y = g("Add", y, g("Relu", g("MatMul", y, weights(seed, 32, 32) / 2)))
    model = g.save(tmp_path / "model.onnx", early, g("Mul", g("Add", y, early), "late"))
    whole = ew.export(model, tmp_path / "one.mlpackage", "ane")
    report = ew.export(model, tmp_path / "out.mlpackage", "ane", packages=3)
    assert [Path(file).name for file in report["files"]] == [f"out-{i}of3.mlpackage" for i in "123"]
    assert report["after"]["operators"] <= whole["after"]["operators"] / 2
    values, expected = inputs_for(g), reference(model, inputs_for(g))
    for file in report["files"]:
        values |= Package(file).run(values)
    assert_close({name: values[name] for name in expected}, expected, 1e-2)
    with pytest.raises(ew.Error, match="ask for fewer"):
        ew.export(model, tmp_path / "many.mlpackage", "ane", packages=60)


def test_names_become_identifiers(cli, tmp_path):
    g = Graph(**{"input.1": (2, 3), "input_1": (2, 3), "tensor": ()})
    y = g("Mul", g("Sub", "input.1", "input_1"), "tensor", name="0/输出")
    model = g.save(tmp_path / "model.onnx", y, "input_1", g("ReduceMax", y, keepdims=0, name="top"))
    out = tmp_path / "out.mlpackage"
    report = json.loads(cli("export", model, "--target", "ane", "-o", out, "--json").stdout)
    package = Package(out)
    assert list(package.function.inputs) == ["input_1_1", "input_1", "var_tensor"]
    assert report["renamed"]["input.1"] == "input_1_1"
    a, b = noise(0, 2, 3), noise(1, 2, 3)
    outputs = package.run({"input_1_1": a, "input_1": b, "var_tensor": np.float32([2])})
    expected = [2 * (a - b), b, np.atleast_1d(2 * (a - b).max())]
    assert_close(
        outputs, dict(zip(["var_0_______", "input_1_2", "top"], expected, strict=True)), 1e-2
    )


def test_only_a_package_is_replaced(tmp_path, files_under):
    model, _ = chain(tmp_path, layers=1)
    out = tmp_path / "out.mlpackage"
    ew.export(model, out, "ane")
    first = files_under(tmp_path)
    ew.export(model, out, "ane", weights="int8")
    assert files_under(tmp_path) != first
    ew.export(model, f"{out}/", "ane")
    assert files_under(tmp_path) == first

    (out / "notes.txt").write_text("mine")
    (tmp_path / "file").write_text("mine")
    (tmp_path / "parts-2of2.mlpackage").write_text("mine")
    before = files_under(tmp_path)
    for target, packages in [
        (out, 1),
        (tmp_path / "file", 1),
        (tmp_path, 1),
        (tmp_path / "parts", 2),
    ]:
        with pytest.raises(ew.Error, match="name another output"):
            ew.export(model, target, "ane", packages=packages)
    with pytest.raises(ew.Error, match="No such file"):
        ew.export(model, tmp_path / "missing/out.mlpackage", "ane")
    assert files_under(tmp_path) == before


def test_variants_differ_and_agree(tmp_path):
    model, inputs = attention(tmp_path, batch=4)
    files = ew.export(model, tmp_path / "out.mlpackage", "ane", variants=True)["files"]
    packages = [Package(file) for file in files]
    assert len({str(package.spec) for package in packages}) == len(files) >= 3
    for package in packages:
        assert_close(package.run(inputs), reference(model, inputs), 1e-2)


@pytest.mark.skipif(sys.platform == "darwin", reason="it would time the package")
def test_the_timing_script_asks_for_a_mac():
    command = [sys.executable, ROOT / "examples/time_on_mac.py", "model.mlpackage"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "macOS" in result.stderr
