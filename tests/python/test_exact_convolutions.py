"""A faster algorithm for a convolution may change its rounding, and nothing else."""

import numpy as np
import pytest
from onnx import helper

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


def test_so_it_does_in_a_later_stage(tmp_path):
    g = Graph(x=(1, 64, 32, 32))
    count = g("Conv", "x", np.ones((64, 64, 3, 3), np.float32), **SAME)

    def branch(op):
        result = helper.make_tensor_value_info(op, 1, None)
        return helper.make_graph([helper.make_node(op, [count], [op])], op, [], [result])

    is_set = g("Greater", g("ReduceMax", "x", keepdims=0), 0.0)
    y = g("If", is_set, then_branch=branch("Identity"), else_branch=branch("Neg"))
    assert_matches(g.save(tmp_path / "m.onnx", g("Equal", y, 64.0 * 9)), {"x": holed_mask()})


def test_a_filter_of_one_channel_keeps_that_channels_zeros(tmp_path):
    g = Graph(x=(1, 64, 32, 32))
    w = np.eye(64, dtype=np.float32)[..., None, None] * noise(0, 64, 1, 3, 3)
    x = noise(1, 1, 64, 32, 32)
    x[:, ::2] *= holed_mask()[:, ::2]
    path = g.save(tmp_path / "m.onnx", g("Conv", "x", w, name="y", **SAME))
    assert not assert_matches(path, {"x": x})["y"][:, ::2, 4:26, 6:28].any()


def test_normalized_layers_keep_an_image_of_one_colour_flat(tmp_path):
    g = Graph(x=(1, 32, 45, 46))
    y = "x"
    for i in range(4):
        y = g("Pad", y, [0, 0, 1, 1] * 2, mode="reflect")
        y = g("Conv", y, weights(i, 32, 32, 3, 3), noise(i, 32))
        y = g("InstanceNormalization", y, np.ones(32, np.float32), noise(9, 32))
    path = g.save(tmp_path / "m.onnx", y)
    assert "winograd" in kernels(path)
    x = noise(0, 32, 1, 1) * np.ones((1, 1, 45, 46), np.float32)
    result = ew.Session(path).run({"x": x})[y]
    np.testing.assert_allclose(result, np.broadcast_to(noise(9, 32, 1, 1), x.shape), atol=1e-3)


def test_an_epsilon_is_added_after_the_terms_have_cancelled(tmp_path):
    g = Graph(x=(1, 1, 8, 8), rows=(4, 2))
    sobel = np.array([[[[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]]], np.float32)
    sums = [g("Conv", "x", sobel), g("MatMul", "rows", np.array([[1, 2], [-1, -2]], np.float32))]
    path = g.save(tmp_path / "m.onnx", *(g("Reciprocal", g("Add", y, 1e-8)) for y in sums))
    inputs = {"x": np.full((1, 1, 8, 8), 100, np.float32), "rows": np.ones((4, 2), np.float32)}
    for y in ew.Session(path).run(inputs).values():
        np.testing.assert_allclose(y, 1e8, rtol=1e-6)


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
