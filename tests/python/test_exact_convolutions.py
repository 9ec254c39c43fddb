"""A faster algorithm for a convolution may change its rounding, and nothing else."""

import numpy as np
import pytest

import edgewise as ew
from models import Graph
from oracle import assert_matches, noise, weights

SAME = {"pads": [1] * 4}


def kernels(path):
    return " ".join(step["kernel"] for step in ew.Session(path).plan()["steps"])


def holed_mask():
    mask = np.ones((1, 64, 32, 32), np.float32)
    mask[:, :, 3:27, 5:29] = 0
    return mask


def test_winograd_gives_exact_zeros_for_zeros(tmp_path):
    g = Graph(x=(1, 64, 32, 32))
    path = g.save(tmp_path / "m.onnx", g("Conv", "x", weights(0, 64, 64, 3, 3), name="y", **SAME))
    assert "winograd" in kernels(path)
    y = assert_matches(path, {"x": holed_mask() * noise(1, 64, 32, 32)})["y"]
    assert not y[:, :, 4:26, 6:28].any()


@pytest.mark.parametrize("value", [np.nan, np.inf, -3e38, 1e8])
def test_winograd_keeps_an_outlier_in_its_window(tmp_path, value):
    g = Graph(x=(1, 32, 24, 24))
    path = g.save(tmp_path / "m.onnx", g("Conv", "x", weights(0, 32, 32, 3, 3), name="y", **SAME))
    assert "winograd" in kernels(path)
    x = noise(0, 1, 32, 24, 24)
    expected = ew.Session(path).run({"x": x})["y"]
    x[0, 0, 9, 10] = value
    y = assert_matches(path, {"x": x})["y"]
    y[:, :, 8:11, 9:12] = expected[:, :, 8:11, 9:12]
    np.testing.assert_allclose(y, expected, atol=1e-4)


def test_a_count_of_mask_pixels_compares_exactly(tmp_path):
    g = Graph(x=(1, 64, 32, 32))
    count = g("Conv", "x", np.ones((64, 64, 3, 3), np.float32), **SAME)
    path = g.save(tmp_path / "m.onnx", g("Equal", count, 64.0 * 9), g("Div", 1.0, count))
    assert_matches(path, {"x": holed_mask()})


@pytest.mark.parametrize(
    ("size", "stride", "dilation"), [(3, 2, 1), (1, 2, 1), (5, 3, 1), (3, 2, 2)]
)
def test_a_transposed_convolution_makes_no_nan_of_an_infinity(tmp_path, size, stride, dilation):
    g = Graph(x=(1, 8, 6, 7))
    w = weights(0, 8, 20, size, size)
    y = g("ConvTranspose", "x", w, noise(1, 20), strides=[stride] * 2, dilations=[dilation] * 2)
    x = noise(0, 1, 8, 6, 7)
    x[0, 3, 2, 2] = np.inf
    path = g.save(tmp_path / "m.onnx", y)
    assert "reference" not in kernels(path)
    assert np.isinf(assert_matches(path, {"x": x})[y]).sum() == 20 * size * size
