"""Models that were quantized elsewhere run on integer steps, with their own scales.

Rounding differences grow from layer to layer, so each layer is compared on its own: it gets ONNX
Runtime's inputs, and must come within one quantization step of its outputs.
"""

import copy

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import edgewise as ew
import spellings
from models import Graph
from oracle import assert_close, assert_matches, inputs_for, noise, reference, weights
from test_models import PUBLISHED, present

MICROSOFT = "com.microsoft"

#: Which inputs are the weights and their zero points.
WEIGHT_INPUTS = dict.fromkeys(["QGemm", "QLinearConv", "QLinearMatMul"], (3, 5))
WEIGHT_INPUTS |= dict.fromkeys(["ConvInteger", "MatMulInteger"], (1, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def integers(seed, dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def precisions_of_products(path):
    """The precisions of the steps that multiply by weights."""
    ops = ("Conv", "Gemm", "MatMul")
    names = {n.name for n in onnx.load(path).graph.node if any(op in n.op_type for op in ops)}
    steps = ew.Session(path).plan()["steps"]
    steps = [step for step in steps if names & set(step["nodes"]) and step["macs"] > 0]
    return {step["precision"] for step in steps}


def exact_reference(model, inputs):
    """On AVX2, ONNX Runtime's products saturate with int8 weights, so it gets them as uint8."""
    model = copy.deepcopy(model)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        for i in WEIGHT_INPUTS.get(node.op_type, ()):
            array = numpy_helper.to_array(constants[node.input[i]])
            if array.dtype == np.int8:
                node.input[i] = f"{node.output[0]} input {i}"
                unsigned = np.asarray(array.view(np.uint8) ^ np.uint8(128))
                model.graph.initializer.append(numpy_helper.from_array(unsigned, node.input[i]))
    return reference(model.SerializeToString(), inputs)


def assert_each_layer_matches(path, inputs):
    """Cuts the model at each 8-bit tensor that it computes, and compares all pieces in one run."""
    model = onnx.load(path)
    graph = model.graph
    constant = {tensor.name for tensor in graph.initializer}
    cuts = [
        node.output[0]
        for node in graph.node
        if node.op_type.startswith(("QuantizeLinear", "QLinear", "QGemm"))
        and not constant.issuperset(node.input)
    ]
    outputs = {output.name for output in graph.output}
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in cuts if name not in outputs)
    expected = exact_reference(model, inputs)

    given = {f"given {name}": expected[name] for name in cuts}
    for name, array in given.items():
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(helper.make_tensor_value_info(name, code, array.shape))
    for node in graph.node:
        node.input[:] = [f"given {name}" if name in cuts else name for name in node.input]
    onnx.save(model, path)

    for name, actual in ew.Session(path).run(inputs | given).items():
        wanted = expected[name]
        margin = 1 if name in cuts else 1e-4 * np.abs(wanted).max()
        assert actual.dtype == wanted.dtype
        np.testing.assert_allclose(actual.astype(float), wanted, 0, margin, err_msg=name)


def mobile_network(g):
    """One of each layer that the QOperator form has."""

    def conv(x, seed, *shape, **attributes):
        pads = [shape[-1] // 2] * 4
        return g("Conv", x, weights(seed, *shape), noise(seed, shape[0]), pads=pads, **attributes)

    stem = g("Relu", conv("x", 0, 16, 3, 3, 3, strides=[2, 2]))
    wide = g("Clip", conv(stem, 1, 24, 16, 1, 1), 0.0, 6.0)
    wide = g("LeakyRelu", conv(wide, 2, 24, 1, 3, 3, group=24), alpha=0.1)
    gate = g("Sigmoid", conv(g("GlobalAveragePool", wide), 3, 24, 24, 1, 1))
    total = g("Add", conv(g("Mul", wide, gate), 4, 16, 24, 1, 1), stem)
    pools = [g(op, total, kernel_shape=[2, 2], strides=[2, 2]) for op in ("MaxPool", "AveragePool")]
    features = g("Flatten", g("Concat", *pools, axis=1))
    hidden = g("Gemm", features, weights(5, 20, 32 * 3 * 4), noise(5, 20), transB=1)
    return g("Softmax", g("MatMul", hidden, weights(6, 10, 20).T))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, g):
        self.samples = (inputs_for(g, seed) for seed in range(4))

    def get_next(self):
        return next(self.samples, None)


def quantize_with_onnx_runtime(g, y, path, **options):
    source = g.save(path.with_suffix(".float.onnx"), y)
    quantization.quantize_static(source, path, Calibration(g), **options)
    return path


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations"),
    [
        (QuantFormat.QDQ, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QUInt8),
        (QuantFormat.QOperator, QuantType.QUInt8),
    ],
)
def test_onnx_runtime_static(path, form, activations, per_channel):
    g = Graph(x=(1, 3, 12, 16))
    options = {"quant_format": form, "activation_type": activations, "per_channel": per_channel}
    quantize_with_onnx_runtime(g, mobile_network(g), path, **options)
    assert precisions_of_products(path) == {"int8"}
    assert_each_layer_matches(path, inputs_for(g))


def test_sixteen_bit_activations(path):
    g = Graph(x=(1, 3, 12, 16))
    quantize_with_onnx_runtime(g, mobile_network(g), path, activation_type=QuantType.QUInt16)
    assert_each_layer_matches(path, inputs_for(g))


@pytest.mark.parametrize("layer", ["Conv", "MatMul"])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
def test_onnx_runtime_dynamic(path, layer, weight_type):
    g = Graph(x=(2, 4, 9, 24))
    if layer == "Conv":
        y = g("Conv", "x", weights(0, 6, 2, 3, 3), noise(0, 6), pads=[1, 1, 1, 1], group=2)
    else:
        y = g("MatMul", "x", weights(0, 10, 24).T)
    source = g.save(path.with_suffix(".float.onnx"), y)
    quantization.quantize_dynamic(source, path, weight_type=weight_type)
    assert precisions_of_products(path) == {"int8"}
    for x in (noise(0, 2, 4, 9, 24), np.zeros((2, 4, 9, 24), np.float32)):
        assert_close(ew.Session(path).run({"x": x}), exact_reference(onnx.load(path), {"x": x}))


def test_the_published_shufflenet(path):
    path.write_bytes(present(PUBLISHED / "shufflenet_v2_int8.onnx").read_bytes())
    (image,) = ew.Session(path).inputs
    assert precisions_of_products(path) == {"int8"}
    assert_each_layer_matches(path, {image.name: noise(0, *image.shape)})


def rounded(g, x, scale, zero_point, **attributes):
    stored = g("QuantizeLinear", x, scale, zero_point, **attributes)
    return g("DequantizeLinear", stored, scale, zero_point, **attributes)


def rounded_weights(g, w, axis):
    """Float weights with a pair of nodes behind them, as training leaves them."""
    others = tuple(set(range(w.ndim)) - {axis})
    scales = np.abs(w).max(others) / np.float32(127)
    return rounded(g, w, scales, np.zeros(len(scales), np.int8), axis=axis)


def test_pytorch_qat(path):
    """A quantized module ends in Cast nodes, and its parameters are Constant nodes."""
    g = Graph(x=(1, 4, 8, 8))

    def requantized(x, scale, zero_point):
        grid = [
            g("Constant", value=np.array(scale, np.float32), name=f"{x}_scale"),
            g("Constant", value=np.array(zero_point, np.uint8), name=f"{x}_zero_point"),
        ]
        stored = g("Cast", g("QuantizeLinear", x, *grid), to=TensorProto.UINT8)
        return g("DequantizeLinear", stored, *grid)

    filters = rounded_weights(g, weights(0, 8, 4, 3, 3), 0)
    y = g("Relu", g("Conv", requantized("x", 1 / 128, 128), filters, noise(0, 8)))
    y = g("Flatten", requantized(y, 0.01, 0))
    y = g("Gemm", y, rounded_weights(g, weights(1, 5, 288), 0), noise(1, 5), transB=1)
    g.save(path, requantized(y, 0.02, 120))
    assert precisions_of_products(path) == {"int8"}
    assert_each_layer_matches(path, inputs_for(g))


def test_tensorflow_qat(path):
    """tf2onnx keeps NHWC and HWIO, with Transposes between the quantizers and the Conv."""
    g = Graph(x=(1, 8, 8, 4))
    image = g("Transpose", rounded(g, "x", 1 / 128, np.int8(-1)), perm=spellings.TO_NCHW)
    filters = rounded_weights(g, weights(0, 8, 4, 3, 3).transpose(2, 3, 1, 0), 3)
    y = g("Conv", image, g("Transpose", filters, perm=[3, 2, 0, 1]))
    y = g("Relu", g("Add", g("Transpose", y, perm=spellings.TO_NHWC), noise(0, 8)))
    y = g("Reshape", rounded(g, y, 0.01, np.int8(-128)), [1, 288])
    y = g("Add", g("MatMul", y, rounded_weights(g, weights(1, 5, 288).T, 1)), noise(1, 5))
    g.save(path, rounded(g, y, 0.02, np.int8(3)))
    assert precisions_of_products(path) == {"int8"}
    assert_each_layer_matches(path, inputs_for(g))


def test_spellings_of_a_quantized_linear_layer_reach_one_plan(path):
    plans = {}
    for name, spell in spellings.linear(127, 96, 80).items():
        if name not in ("gemm", "conv1d", "conv_row", "conv_batch"):
            continue
        g = Graph(x=(127, 96))
        quantize_with_onnx_runtime(g, spell(g), path, per_channel=True)
        steps = ew.Session(path).plan()["steps"]
        assert precisions_of_products(path) == {"int8"}
        assert not any(step["copy"] for step in steps), name
        plans[name] = [step["kernel"] for step in steps]
    assert all(plan == plans["gemm"] for plan in plans.values()), plans


@pytest.mark.parametrize("form", ["MatMulInteger", "QDQ"])
def test_the_largest_products_do_not_saturate(path, form):
    g, w = Graph(x=(np.uint8, (3, 64))), np.full((64, 16), 127, np.int8)
    if form == "QDQ":
        y = g("MatMul", g("DequantizeLinear", "x", 1.0), g("DequantizeLinear", w, 1.0))
    else:
        y = g("MatMulInteger", "x", w)
    actual = ew.Session(g.save(path, y)).run({"x": np.full((3, 64), 255, np.uint8)})[y]
    assert (actual == 2_072_640).all()
    assert precisions_of_products(path) == {"int8"}


@pytest.mark.parametrize("x_type", [np.uint8, np.int8])
@pytest.mark.parametrize("w_type", [np.uint8, np.int8])
@pytest.mark.parametrize("is_zero_point_fixed", [True, False])
class TestIntegerProductsAreExact:
    """Weights span their whole type, so less their zero points they need nine bits."""

    def run(self, path, op, x, x_zero, is_fixed, w, w_zero, **attributes):
        inputs = {"x": x} if is_fixed else {"x": x, "zero": x_zero}
        g = Graph(**{name: (array.dtype, array.shape) for name, array in inputs.items()})
        y = g(op, "x", w, x_zero if is_fixed else "zero", w_zero, **attributes)
        actual = ew.Session(g.save(path, y)).run(inputs)[y]
        assert actual.dtype == np.int32
        return actual

    def test_matmul(self, path, x_type, w_type, is_zero_point_fixed):
        x, x_zero = integers(0, x_type, 2, 5, 700), integers(1, x_type)
        w, w_zero = integers(2, w_type, 700, 19), integers(3, w_type, 19)
        actual = self.run(path, "MatMulInteger", x, x_zero, is_zero_point_fixed, w, w_zero)
        assert (actual == (x.astype(int) - x_zero) @ (w.astype(int) - w_zero)).all()

    def test_conv(self, path, x_type, w_type, is_zero_point_fixed):
        x, x_zero = integers(0, x_type, 2, 6, 7, 9), integers(1, x_type)
        w, w_zero = integers(2, w_type, 10, 3, 3, 2), integers(3, w_type, 10)
        window = {"pads": [1, 0, 2, 1], "strides": [2, 1], "group": 2}
        actual = self.run(path, "ConvInteger", x, x_zero, is_zero_point_fixed, w, w_zero, **window)
        # Sums of 18 such products are exact in float32.
        g = Graph(x=x.shape)
        y = g("Conv", "x", w.astype(np.float32) - w_zero.reshape(-1, 1, 1, 1), **window)
        assert (actual == reference(g.save(path, y), {"x": x.astype(np.float32) - x_zero})[y]).all()


@pytest.mark.parametrize("code", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [((), {}), ((7,), {"axis": 1}), ((3, 2, 5), {"axis": 1, "block_size": 4})],
    ids=["tensor", "axis", "blocks"],
)
def test_four_bits_saturate(path, code, is_constant, shape, attributes):
    g = Graph(x=(3, 7, 5))
    zero_point = np.full(shape, 3, helper.tensor_dtype_to_np_dtype(code))
    scale = np.asarray(0.06 + noise(0, *shape) / 50)
    y = rounded(g, noise(1, 3, 7, 5) if is_constant else "x", scale, zero_point, **attributes)
    assert_matches(g.save(path, g("Add", y, "x"), opset=21), inputs_for(g))


@pytest.mark.parametrize("op", ["QLinearAveragePool", "QLinearGlobalAveragePool"])
def test_a_pool_with_its_channels_last(path, op):
    g = Graph(x=(np.uint8, (1, 6, 4, 5)))
    window = {} if "Global" in op else {"kernel_shape": [3, 2]}
    grids = (0.1, np.uint8(9), 0.13, np.uint8(20))
    g.save(path, g(op, "x", *grids, domain=MICROSOFT, channels_last=1, **window))
    assert_each_layer_matches(path, {"x": integers(0, np.uint8, 1, 6, 4, 5)})


@pytest.mark.parametrize(
    ("scale", "zero_point", "message"),
    [
        (np.ones(3, np.float32), None, "3 scales or zero points for 4 channels"),
        (1.0, np.int8(0), "the zero point must be uint8"),
        (np.int32(1), None, "the scale must be a float"),
    ],
)
def test_a_bad_grid_is_refused(path, scale, zero_point, message):
    g = Graph(x=(np.uint8, (2, 4)))
    with pytest.raises(ew.Error, match=f"node 'bad'.*{message}"):
        ew.Session(g.save(path, g("DequantizeLinear", "x", scale, zero_point, name="bad")))
