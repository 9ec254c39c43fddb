"""Small graphs of the kinds that other optimizers have got wrong."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import edgewise as ew
from models import Graph
from oracle import assert_close, assert_matches, inputs_for, noise, weights

TO_NHWC, TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def floats(values, *shape):
    return np.array(values, np.float32).reshape(shape)


def run(path, **inputs):
    (output,) = ew.Session(path).run(inputs).values()
    return output


@pytest.mark.parametrize("shape", [(8, 8, 4), (1, 8, 4), (8, 1, 1), (8, 4), (4,)])
def test_a_constant_between_transposes_is_permuted(path, shape):
    g, x, constant = Graph(x=(1, 4, 8, 8)), noise(0, 1, 4, 8, 8), noise(1, *shape)
    y = g("Transpose", g("Add", g("Transpose", "x", perm=TO_NHWC), constant), perm=TO_NCHW)
    expected = (x.transpose(TO_NHWC) + constant).transpose(TO_NCHW)
    np.testing.assert_array_equal(run(g.save(path, y), x=x), expected)


def test_exponents_between_transposes_follow_their_axis(path):
    g = Graph(x=(3, 3))
    y = g("Transpose", g("Pow", g("Transpose", "x"), [1.0, 2.0, 3.0]))
    result = run(g.save(path, y), x=floats(range(1, 10), 3, 3))
    np.testing.assert_allclose(result, [[1, 2, 3], [16, 25, 36], [343, 512, 729]], 1e-6)


def test_two_pads_share_their_initializer(path):
    g = Graph(x=(1, 3, 4, 5))
    nhwc, pads = g("Transpose", "x", perm=TO_NHWC), g.constant([0, 1, 2, 0, 0, 3, 0, 1])
    ys = g("Pad", nhwc, pads), g("Transpose", g("Pad", nhwc, pads, 2.0), perm=TO_NCHW)
    assert_matches(g.save(path, *ys), inputs_for(g), tolerance=0)


@pytest.mark.parametrize("size", [1, 3])
def test_two_batch_norms_follow_one_weight(path, size):
    g = Graph(x=(1, 4, 6, 6))
    shared = g.constant(weights(0, 5, 4, size, size))
    ys = []
    for seed in (1, 2):
        scale, shift, mean, variance = noise(seed, 4, 5)
        ys.append(g("BatchNormalization", g("Conv", "x", shared), scale, shift, mean, variance + 2))
    assert_matches(g.save(path, *ys), inputs_for(g))


@pytest.mark.parametrize("axis", [-1, 0, 1, -2])
def test_concat_keeps_its_axis_behind_transposes(path, axis):
    g = Graph(a=(2, 3, 3, 3), b=(2, 3, 3, 3))
    y = g("Concat", *(g("Transpose", name, perm=TO_NHWC) for name in "ab"), axis=axis)
    assert_matches(g.save(path, y), inputs_for(g), tolerance=0)


@pytest.mark.parametrize("size", [1, 3])
def test_a_reshape_of_equal_sizes_keeps_the_element_order(path, size):
    g = Graph(x=(1, 8, 20, 20))
    y = g("Conv", "x", weights(0, 20, 8, size, size), pads=[size // 2] * 4)
    y = g("Reshape", y, [1, 800, 10])
    assert_matches(g.save(path, y, g("Softmax", y)), inputs_for(g))


@pytest.mark.parametrize("shape", [(1, 1000, 1, 1), (2, 3, 4, 5)])
def test_an_old_softmax_flattens_from_its_axis(path, shape):
    g, x = Graph(x=shape), noise(0, *shape)
    result = run(g.save(path, g("Softmax", "x"), opset=9), x=x)
    np.testing.assert_allclose(result, np.exp(x) / np.exp(x).sum((1, 2, 3), keepdims=True), 1e-5)


def test_a_gate_that_is_an_output_survives_fusion(path):
    g = Graph(x=(1, 4, 6, 6))
    features = g("Conv", "x", weights(0, 4, 4, 3, 3))
    ys = []
    for x in ("x", features):
        gate = g("Sigmoid", x)
        ys += [g("Mul", x, gate), gate]
    assert_matches(g.save(path, *ys), inputs_for(g))


def test_zero_padding_before_a_max_pool_counts(path):
    g = Graph(x=(1, 2, 4, 4))
    y = g("MaxPool", g("Pad", "x", [0, 0, 1, 1, 0, 0, 1, 1]), kernel_shape=[3, 3])
    result = assert_matches(g.save(path, y), {"x": noise(0, 1, 2, 4, 4) - 2})[y]
    assert (result[:, :, 1:3, 1:3] < 0).all()
    assert np.count_nonzero(result) == 8


def test_an_average_does_not_count_what_ceil_mode_adds(path):
    g = Graph(x=(1, 1, 5))
    y = g("AveragePool", "x", kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1)
    assert run(g.save(path, y), x=floats(range(1, 6), 1, 1, 5)).tolist() == [[[1.5, 3.5, 5]]]


@pytest.mark.parametrize("leading", [(), (1, 1, 1)])
def test_a_nearest_resize_obeys_its_rounding(path, leading):
    g = Graph(x=(*leading, 4))
    modes = {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "floor"}
    y = g("Resize", "x", None, floats([*leading, 2], -1), mode="nearest", **modes)
    result = run(g.save(path, y), x=floats([1, 2, 3, 4], *leading, 4))
    assert result.ravel().tolist() == [1, 1, 1, 2, 2, 3, 3, 4]


def test_concat_takes_an_empty_tensor(path):
    g = Graph(a=(1, 2), b=(0, 2), c=(2, 2))
    g.save(path, g("Concat", "a", "b", "c", axis=0))
    result = run(path, a=floats([1, 2], 1, 2), b=floats([], 0, 2), c=floats([3, 4, 5, 6], 2, 2))
    assert result.tolist() == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize("name", ["n", "", None])
def test_dynamic_sizes_of_one_name_may_differ(path, name):
    g = Graph(x=(name, name))
    y = g("Reshape", g("Transpose", "x"), g("Shape", "x"))
    session = ew.Session(g.save(path, y))
    for shape in [(2, 3), (4, 4), (5, 1)]:
        x = noise(0, *shape)
        assert_close(session.run({"x": x}), {y: x.T.reshape(shape)}, tolerance=0)


def test_a_shape_may_be_external_data(path):
    g, x = Graph(x=(2, 6)), noise(0, 2, 6)
    model = g.model(g("Reshape", "x", [3, -1]))
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    assert (path.parent / "data").stat().st_size == 16
    np.testing.assert_array_equal(run(path, x=x), x.reshape(3, 4))


def test_weights_may_be_larger_than_two_gigabytes(path):
    rows, width = 2**20 + 8, 1024
    last_row = noise(0, width)
    with open(path.parent / "data", "wb") as file:  # Sparse, so it takes no room.
        file.seek((rows - 1) * width * 4)
        file.write(last_row.tobytes())
    table = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=[rows, width])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="data")
    g, x = Graph(x=(width,)), noise(1, width)
    g.initializers.append(table)
    y = g("Add", "x", g("Gather", "table", rows - 1))
    np.testing.assert_array_equal(run(g.save(path, y), x=x), x + last_row)


@pytest.mark.parametrize("low", [-np.inf, np.finfo(np.float32).min])
@pytest.mark.parametrize("filled", [False, True])
def test_masked_keys_get_no_attention(path, low, filled):
    g = Graph(q=(2, 20, 8), k=(2, 8, 20), v=(2, 20, 8))
    hidden = np.tril(np.ones((20, 20), bool), -1)
    hidden[3] = np.isfinite(low)  # A row that sees nothing is uniform, unless it is NaN.
    low, scores = np.float32(low), g("MatMul", "q", "k")
    if filled:
        scores = g("Where", hidden, low, scores)
    else:
        scores = g("Add", scores, np.where(hidden, low, np.float32(0)))
    y = g("MatMul", g("Softmax", scores), "v")
    assert np.isfinite(assert_matches(g.save(path, y), inputs_for(g))[y]).all()


@pytest.mark.parametrize("mean", [0, 1000])
def test_a_spelled_out_layer_norm_takes_an_outlier(path, mean):
    g, x = Graph(x=(3, 64)), noise(0, 3, 64) * 4 + mean
    x[1, 7] += 800
    centred = g("Sub", "x", g("ReduceMean", "x", axes=[-1]))
    variance = g("ReduceMean", g("Pow", centred, 2.0), axes=[-1])
    y = g("Div", centred, g("Sqrt", g("Add", variance, 1e-5)))
    exact = x.astype(np.float64)
    exact = (exact - exact.mean(1, keepdims=True)) / np.sqrt(exact.var(1, keepdims=True) + 1e-5)
    assert_close({y: run(g.save(path, y), x=x)}, {y: exact.astype(np.float32)})
