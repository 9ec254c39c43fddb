"""What `quantize` makes of models with rarer operators."""

import numpy as np
import onnx
import pytest

import edgewise as ew
from models import Graph
from oracle import assert_close, inputs_for, reference, weights


def quantized(g, outputs, tmp_path, **options):
    path = g.save(tmp_path / "m.onnx", *outputs, opset=18)
    samples = [inputs_for(g, seed) for seed in range(8)]
    report = ew.quantize(path, tmp_path / "q.onnx", samples, **options)
    onnx.checker.check_model(tmp_path / "q.onnx", full_check=True)
    assert_close(reference(tmp_path / "q.onnx", samples[0]), reference(path, samples[0]), 0.05)
    return report


def test_a_3d_convolution_is_one_layer_and_takes_its_own_encodings(tmp_path):
    g = Graph(x=(1, 4, 5, 6, 6))
    y = g("Relu", g("Conv", "x", weights(0, 8, 4, 3, 3, 3), pads=[1] * 6))
    y = g("Conv", y, weights(1, 4, 8, 3, 3, 3))
    assert len(quantized(g, [y], tmp_path, encodings_out=tmp_path / "e.json")["layers"]) == 2
    assert quantized(g, [y], tmp_path, encodings_in=tmp_path / "e.json")["output_sqnr_db"] > 30


def test_a_shift_is_written_as_onnx_spells_it(tmp_path):
    g = Graph(x=(4, 8))
    bits = g("BitShift", g("Cast", g("Less", "x", 0.0), to=12), np.uint32(3), direction="LEFT")
    quantized(g, [g("MatMul", "x", weights(0, 8, 8)), bits], tmp_path)


@pytest.mark.parametrize("operator", ["CumSum", "MaxPool"])
def test_what_has_no_export_is_quantized_in_its_own_nodes(operator, tmp_path):
    g = Graph(x=(1, 4, 6, 6))
    y = g("Conv", "x", weights(0, 4, 4, 3, 3))
    if operator == "CumSum":
        outputs = [g("CumSum", y, 1, name="odd")]
    else:
        outputs = [y, g.many("MaxPool", 2, "x", kernel_shape=[2, 2], name="odd")[1]]
    assert quantized(g, outputs, tmp_path)["int8_mac_share"] == 1

    ew.compile(tmp_path / "m.onnx", tmp_path / "m.ewm")
    with pytest.raises(ew.UnsupportedError, match=r"give the \.onnx model.*'odd'.*cannot write"):
        ew.quantize(tmp_path / "m.ewm", tmp_path / "q.onnx", [])
