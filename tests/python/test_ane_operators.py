"""Each kind of node keeps its results in a Core ML package."""

import os

import numpy as np
import pytest

import edgewise as ew
from coreml import assert_exports, export
from models import Graph
from oracle import inputs_for, noise, weights
from test_random_graphs import Generator

GRAPHS = int(os.environ.get("EDGEWISE_RANDOM_GRAPHS", "300")) // 5


@pytest.fixture
def check(tmp_path):
    def check(g, *outputs, inputs=None, opset=17, **options):
        path = g.save(tmp_path / "model.onnx", *outputs, opset=opset)
        return assert_exports(path, inputs or inputs_for(g), **options)

    return check


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph(seed, check):
    generator = Generator(seed)
    options = [{}, {"prefer": "load-time"}, {"form": "conv"}, {"form": "linear"}][seed % 4]
    check(generator.g, *generator.outputs(), **options)


def test_functions_of_one_input(check):
    g = Graph(x=(2, 3, 5))
    names = """Abs Acos Asin Atan Atanh Ceil Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
        LeakyRelu Mish Neg Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh"""
    small, positive = g("Mul", "x", 0.9), g("Add", "x", 1.5)
    outputs = [g(name, small) for name in names.split()]
    outputs += [g(name, positive) for name in ("Log", "Reciprocal", "Sqrt")]
    outputs += [g("Gelu", "x", approximate="tanh"), g("Mul", "x", g("Sigmoid", g("Mul", "x", 1.7)))]
    bounds = [(0.0, 6.0), (-0.5, 0.5), (0.3, None), (None, 0.2), (0.5, -0.5)]
    check(g, *outputs, *(g("Clip", g("Mul", "x", 8.0), *pair) for pair in bounds), opset=20)


def test_functions_of_two_inputs(check):
    g = Graph(x=(2, 3, 4, 5), y=(3, 1, 5))
    positive = g("Add", "y", 2.0)
    outputs = [g(name, "x", "y") for name in ("Add", "Sub", "Mul", "Max", "Min", "PRelu")]
    outputs += [
        g("Div", "x", positive),
        g("Pow", positive, "x"),
        g("PRelu", "x", noise(1, 3, 1, 1)),
    ]
    outputs += [g("Add", g("Expand", "y", [2, 3, 4, 5]), 1.0)]
    assert check(g, *outputs).counts["prelu"] == 1


def test_integers_and_bools(check):
    g = Graph(a=(np.int64, (4, 6)), b=(np.int64, (6,)), flag=(np.bool_, (4, 6)), x=(4, 6))
    less, equal = g("Less", "a", "b"), g("Equal", "a", 3)
    outputs = [g(name, "a", "b") for name in ("Add", "Sub", "Mul", "Div", "Mod", "Max")]
    outputs += [g("And", less, "flag"), g("Xor", equal, g("Not", "flag")), g("Or", less, equal)]
    outputs += [g("Where", "flag", "x", 2.0), g("Cast", "a", to=9), g("Cast", "a", to=1)]
    outputs += [g("Where", np.arange(6) % 2 == 0, "a", "b"), g("GreaterOrEqual", "a", "b")]
    outputs += [g("ArgMax", "x", axis=0), g("ArgMin", "x", axis=1, keepdims=0)]
    outputs += [
        g("ReduceSum", "a", [1]),
        g("Gather", "x", "b", axis=1),
        g("Gather", "x", [-1, 0, 0]),
    ]
    inputs = {
        "a": np.arange(-12, 12).reshape(4, 6),
        "b": np.array([-5, -2, -1, 1, 3, 5]),
        "flag": noise(0, 4, 6) > 0,
        "x": noise(1, 4, 6),
    }
    check(g, *outputs, inputs=inputs)


def test_reductions_and_norms(check):
    g = Graph(x=(2, 6, 3, 5), scale=(5,))
    names = "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL2", "ReduceLogSumExp"
    outputs = [g(name, "x", axes) for name in names for axes in ([1], [2, 3], [0, 2])]
    outputs += [g("ReduceSum", "x", keepdims=0), g("LogSoftmax", "x", axis=1)]
    outputs += [g("InstanceNormalization", "x", noise(1, 6), noise(2, 6))]
    outputs += [g("LayerNormalization", "x", "scale", noise(3, 5))]
    outputs += [g("GroupNormalization", "x", noise(1, 6), noise(2, 6), num_groups=2)]
    check(g, *outputs, opset=21)


@pytest.mark.parametrize("sizes", [(10,), (8, 9), (5, 4, 6)])
def test_windows(sizes, check):
    g, n = Graph(x=(2, 4, *sizes), bias=(6,), filters=(6, 4, *[2] * len(sizes))), len(sizes)
    window = {"strides": [2] * n, "pads": [1] * n + [0] * n}
    outputs = [g("Conv", "x", weights(0, 6, 2, *[3] * n), "bias", group=2, **window)]
    outputs += [
        g("Conv", "x", "filters"),
        g("Conv", "x", noise(3, 2, 4, *[2] * n), dilations=[2] * n),
    ]
    for extra in (0, 1):
        filters, settings = noise(1, 4, 3, *[3] * n), window | {"output_padding": [extra] * n}
        outputs += [g("ConvTranspose", "x", filters, noise(2, 6), group=2, **settings)]
    for ceil_mode in (0, 1):
        for pads in ([0] * 2 * n, [1] * 2 * n, window["pads"]):
            pool = window | {"kernel_shape": [3] * n, "ceil_mode": ceil_mode, "pads": pads}
            outputs += [g("AveragePool", "x", count_include_pad=i, **pool) for i in (0, 1)]
            outputs += [g("MaxPool", "x", **pool)]
    check(g, *outputs, opset=19)


def test_resizing(check):
    g = Graph(x=(1, 3, 5, 8))
    outputs = [
        g("Resize", "x", None, None, [1, 3, 9, 6], mode=mode, coordinate_transformation_mode=rule)
        for mode in ("nearest", "linear", "cubic")
        for rule in ("half_pixel", "align_corners")
    ]
    doubled = g("Resize", "x", None, [1.0, 1.0, 2.0, 2.0], mode="nearest")
    assert check(g, *outputs, doubled).counts["upsample_nearest_neighbor"] == 1


def test_more_than_five_axes_inside(check):
    g = Graph(x=(2, 12, 4, 6))
    many = g(
        "Transpose", g("Reshape", "x", [2, 3, 2, 2, 2, 2, 3, 2]), perm=[6, 4, 2, 0, 7, 5, 3, 1]
    )
    many = g("Pad", g("Concat", many, g("Tanh", many), axis=3), [0, 1] + [0] * 14, 0.5)
    many = g("Softmax", g("Gather", many, [1, 0], axis=1), axis=2)
    shuffled = g("DepthToSpace", "x", blocksize=2, mode="CRD")
    check(g, g("Reshape", many, [-1, 6]), shuffled, g("SpaceToDepth", "x", blocksize=2))


@pytest.mark.parametrize("size", [1e-3, 1, 3000])
def test_norms_neither_overflow_nor_vanish(size, check):
    g = Graph(x=(3, 64))

    def over_root(x, squares):
        return g("Div", x, g("Sqrt", g("Add", g("ReduceMean", squares, axes=[1]), 1e-12)))

    centred = g("Sub", "x", g("ReduceMean", "x", axes=[1]))
    outputs = [over_root("x", g("Pow", "x", 2.0)), over_root(centred, g("Mul", centred, centred))]
    x = noise(0, 3, 64) * np.float32(size)
    x[1] = 0
    check(g, *outputs, g("LpNormalization", "x"), inputs={"x": x})


@pytest.mark.parametrize("heads", ["split", "whole"])
@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min, -1e9, -3])
@pytest.mark.parametrize("added", [False, True])
def test_masks(added, hidden, heads, check):
    g = Graph(x=(2, 5, 8), keep=(2, 1, 1, 5))
    q = g("Transpose", g("Reshape", "x", [2, 5, 2, 4]), perm=[0, 2, 1, 3])
    scores = g("MatMul", q, g("Transpose", q, perm=[0, 1, 3, 2]))
    if added and np.isfinite(hidden):
        scores = g("Add", scores, g("Mul", g("Sub", 1.0, "keep"), np.float32(hidden)))
    else:
        scores = g("Where", g("Cast", "keep", to=9), scores, np.float32(hidden))
    keep = np.float32([[1, 1, 1, 0, 0], [0, 1, 0, 1, 1]]).reshape(2, 1, 1, 5)
    y = g("MatMul", g("Softmax", scores), q)
    check(g, y, inputs={"x": noise(0, 2, 5, 8) * 3, "keep": keep}, heads=heads)


def test_a_query_that_sees_no_key_gives_zeros(check):
    g = Graph(x=(1, 4, 8))
    mask = np.where(np.tri(4, k=-1), 0, -np.inf).astype(np.float32)
    scores = g("Add", g("MatMul", "x", g("Transpose", "x", perm=[0, 2, 1])), mask)
    p = g("Softmax", scores)
    check(g, g("MatMul", g("Where", g("IsNaN", p), 0.0, p), "x"))


@pytest.mark.parametrize("bits", [8, 16])
def test_a_quantized_model_keeps_its_integers(bits, tmp_path):
    g = Graph(x=(1, 8, 10, 10))
    y = g("Relu", g("Conv", "x", weights(0, 16, 8, 3, 3), noise(1, 16), pads=[1] * 4))
    y = g("MaxPool", g("Conv", y, weights(2, 12, 16, 1, 1)), kernel_shape=[2, 2], strides=[2, 2])
    model = g.save(
        tmp_path / "float.onnx", g("Gemm", g("Flatten", y), weights(3, 5, 300), transB=1)
    )
    samples = [inputs_for(g, seed) for seed in range(8)]
    ew.quantize(model, tmp_path / "qdq.onnx", samples, activation_bits=bits)
    counts = assert_exports(tmp_path / "qdq.onnx", samples[0], tolerance=3e-2).counts
    assert counts["constexpr_affine_dequantize"] == 3
    assert (counts["quantize"] >= 3 and counts["dequantize"] >= 3) == (bits == 8)
    assert "constexpr_affine_dequantize" not in export(tmp_path / "qdq.onnx", weights="fp16").counts


def test_every_refused_node_is_named(tmp_path):
    g = Graph(x=(1, 2, 8, 8))
    pooled = g("MaxPool", "x", kernel_shape=[2, 2], dilations=[2, 2], name="wide")
    model = g.save(tmp_path / "model.onnx", g("Asinh", pooled, name="odd"))
    with pytest.raises(ew.Error, match=r"(?s)'wide' .*dilated.*'odd' .*Asinh"):
        export(model)
    assert not model.with_suffix(".mlpackage").exists()
