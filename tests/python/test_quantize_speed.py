"""`quantize` asks the planner what pays, and finds fragile layers in few trials."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import edgewise as ew
from models import Graph
from oracle import noise, weights


def expected_ms(path):
    return sum(step["modelled_ms"] for step in ew.Session(path).plan()["steps"])


@pytest.fixture
def quantize(tmp_path, monkeypatch):
    """For AVX2 without VNNI, where integers gain least."""
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("it needs AVX2")
    monkeypatch.setenv("EDGEWISE_CPU", "avx2")

    def quantize(model, name, shape, **options):
        samples = ({"x": noise(seed, *shape)} for seed in range(8))
        return ew.quantize(model, tmp_path / name, samples, **options), tmp_path / name

    return quantize


def test_layers_that_are_faster_in_float_stay_so(quantize, tmp_path):
    shape = (1, 3, 256, 256)
    g = Graph(x=shape)
    y = g("Relu", g("Conv", "x", weights(0, 24, 3, 3, 3), strides=[2, 2], name="stem"))
    y = g("Conv", y, weights(3, 24, 1, 3, 3), group=24, strides=[2, 2], name="thin")
    y = g("Relu", g("Conv", y, weights(1, 256, 24, 1, 1), name="wide"))
    model = g.save(tmp_path / "m.onnx", g("Conv", y, weights(2, 128, 256, 1, 1), name="deep"))
    report, chosen = quantize(model, "chosen.onnx", shape)
    _, whole = quantize(model, "whole.onnx", shape, prefer="size")
    reasons = {layer["name"]: layer["reason"] for layer in report["layers"]}
    faster = "it is expected to be faster in float"
    assert reasons == {"stem": faster, "thin": faster, "wide": "", "deep": ""}
    assert expected_ms(chosen) < min(expected_ms(whole), expected_ms(model))


def test_inputs_of_16_bit_sums_get_headroom_if_the_outputs_hardly_notice(quantize, tmp_path):
    def input_scale(path):
        graph = onnx.load(path).graph
        (name,) = (node.input[1] for node in graph.node if node.op_type == "QuantizeLinear")
        return next(numpy_helper.to_array(x) for x in graph.initializer if x.name == name)

    shape = (64, 256)
    for gain, is_widened in [(1, True), (12, False)]:
        g = Graph(x=shape)
        y = g("Sin", g("MatMul", "x", gain * weights(0, 256, 256)))
        model = g.save(tmp_path / "m.onnx", y)
        report, chosen = quantize(model, "chosen.onnx", shape)
        _, tight = quantize(model, "tight.onnx", shape, prefer="size")
        assert (input_scale(chosen) > 1.5 * input_scale(tight)) == is_widened
        assert report["output_sqnr_db"] > 25


def test_one_fragile_layer_is_found_among_many(tmp_path):
    g, y = Graph(x=(64, 16)), "x"
    for seed in range(60):
        if seed == 37:
            y = g("Add", y, noise(0, 16) + 300)
        y = g("MatMul", y, np.linalg.qr(noise(seed, 16, 16))[0], name=f"layer{seed}")
        if seed == 37:
            y = g("Sub", y, (noise(0, 16) + 300) @ np.linalg.qr(noise(seed, 16, 16))[0])
        y = g("LeakyRelu", y, alpha=0.99)
    samples = ({"x": noise(seed, 64, 16)} for seed in range(8))
    report = ew.quantize(g.save(tmp_path / "m.onnx", y), tmp_path / "q.onnx", samples)
    assert [layer["name"] for layer in report["layers"] if layer["reason"]] == ["layer37"]
    assert report["output_sqnr_db"] > 18
