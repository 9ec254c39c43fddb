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
def test_what_cannot_be_written_is_refused_before_any_sample_is_read(operator, tmp_path):
    g = Graph(x=(1, 4, 6, 6))
    y = g("Conv", "x", weights(0, 4, 4, 3, 3))
    if operator == "CumSum":
        y = g("CumSum", y, 1, name="odd")
    else:
        y = g.many("MaxPool", 2, y, kernel_shape=[2, 2], name="odd")[1]
    with pytest.raises(ew.UnsupportedError, match=r"'odd'.*cannot write it"):
        ew.quantize(g.save(tmp_path / "m.onnx", y), tmp_path / "q.onnx", [])
