"""Single operators: ONNX's own node tests, and the forms that older opsets use."""

import fnmatch
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import edgewise as ew
from models import Graph
from oracle import assert_matches, inputs_for, noise, weights

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"

OPERATORS = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool
    BatchNormalization Cast CastLike Ceil Clip Concat Constant ConstantOfShape Conv ConvTranspose
    Cos Cosh DepthToSpace Div Dropout Einsum Elu Equal Erf Exp Expand Flatten Floor Gather Gelu Gemm
    GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GroupNormalization HardSigmoid HardSwish
    Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Less LessOrEqual Log
    LogSoftmax LpNormalization MatMul Max MaxPool Mean Min Mish Mod Mul Neg Not Or PRelu Pad Pow
    RMSNormalization Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize Round ScatterND
    Selu Shape Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt
    Squeeze Sub Sum Swish Tan Tanh Tile Transpose Trilu Unsqueeze Upsample Where Xor
    ConvInteger DequantizeLinear DynamicQuantizeLinear MatMulInteger QLinearConv QLinearMatMul
    QuantizeLinear
"""
SUPPORTED = set(OPERATORS.split())

#: The types that NumPy and Edgewise have in common.
ELEMENT_TYPES = set(range(TensorProto.FLOAT, TensorProto.UINT64 + 1)) - {TensorProto.STRING}

#: Cases that must be refused, with the cause that the message names.
REFUSED = {
    "*training*": "training mode",
    "*window*_expanded": "known at compile time",
    "center_crop_pad_*_expanded": "known at compile time",
    "maxpool_with_argmax_*": "is not supported",
    "not_?d": "too old",
    "resize_*_antialias": "antialias",
    "resize_tf_crop_and_resize*": "tf_crop_and_resize",
    "scatternd_*": "reduction",
}

#: These align the corners of a fractional size. ONNX Runtime and PyTorch round the size first.
LIKE_ONNX_RUNTIME = "resize_downsample_scales_*_align_corners"


def node_cases():
    for folder in sorted(NODE_TESTS.iterdir()):
        graph = onnx.load(folder / "model.onnx").graph
        types = {port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)}
        if {node.op_type for node in graph.node} <= SUPPORTED and types <= ELEMENT_TYPES:
            yield folder.name.removeprefix("test_")


def load_case(case, path):
    """Writes the model to `path`, and returns its inputs and expected outputs."""
    folder = NODE_TESTS / f"test_{case}"
    model = onnx.load(folder / "model.onnx")

    def load(kind, ports):
        files = (folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(len(ports)))
        arrays = (numpy_helper.to_array(onnx.load_tensor(file)) for file in files)
        return {port.name: array for port, array in zip(ports, arrays, strict=True)}

    inputs, outputs = load("input", model.graph.input), load("output", model.graph.output)
    for name in inputs.keys() & compile_time_inputs(model.graph):
        model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    onnx.save(model, path)
    return inputs, outputs


def compile_time_inputs(graph):
    """What decides a shape. Real models hold such values in constants, and node tests do not."""
    first = {"ConstantOfShape": 0, "Range": 0, "Dropout": 2}
    shaping = "Expand Pad Reshape Resize Slice Split Squeeze Tile Trilu Unsqueeze Upsample"
    for node in graph.node:
        if node.op_type.startswith("Reduce") or node.op_type in {*first, *shaping.split()}:
            yield from node.input[first.get(node.op_type, 1) :]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("case", list(node_cases()))
def test_node(case, path):
    inputs, expected = load_case(case, path)
    causes = [cause for pattern, cause in REFUSED.items() if fnmatch.fnmatch(case, pattern)]
    if causes:
        with pytest.raises(ew.Error, match=causes[0]):
            ew.Session(path).run(inputs)
    elif fnmatch.fnmatch(case, LIKE_ONNX_RUNTIME):
        assert_matches(path, inputs)
    else:
        actual = ew.Session(path).run(inputs)
        assert list(actual) == list(expected)
        for name, wanted in expected.items():
            if wanted.dtype.kind == "f":
                relative = 2e-3 if wanted.dtype == np.float16 else 1e-3
                np.testing.assert_allclose(actual[name], wanted, relative, 1e-5, strict=True)
            else:
                np.testing.assert_array_equal(actual[name], wanted, strict=True)


def scales(*factors):
    return np.array([1, 1, *factors], np.float32)


#: The opsets in which a form exists, the operator, its inputs after x, and its attributes.
OLD_FORMS = [
    ((7, 9, 11), "AveragePool", [], {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}),
    ((7, 9, 14), "BatchNormalization", list(noise(0, 4, 4) + 1.5), {"epsilon": 0.01}),
    ((7, 10), "Clip", [], {"min": -0.25, "max": 0.5}),
    ((7, 10), "Clip", [], {"max": 0.5}),
    ((11, 12), "Clip", [None, 0.5], {}),
    ((7, 11), "Conv", [weights(0, 6, 2, 2, 3)], {"group": 2, "auto_pad": "SAME_LOWER"}),
    ((7, 11), "Conv", [weights(0, 3, 4, 4, 4)], {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ((7, 11), "ConvTranspose", [weights(0, 4, 3, 3, 3)], {"strides": [2, 3], "group": 2}),
    ((7, 11), "DepthToSpace", [], {"blocksize": 2}),
    ((7, 10), "Dropout", [], {"ratio": 0.5}),
    ((7, 9, 11), "Flatten", [], {"axis": 2}),
    ((7, 13), "LRN", [], {"size": 3, "alpha": 0.5}),
    ((7, 11, 13), "LogSoftmax", [], {"axis": 2}),
    ((7, 8, 10), "MaxPool", [], {"kernel_shape": [2, 3], "auto_pad": "SAME_UPPER"}),
    ((7, 9), "PRelu", [noise(0, 4, 1, 1)], {}),
    ((7, 10), "Pad", [], {"pads": [0, 0, 1, 2, 0, 1, 0, -1], "value": 1.5}),
    ((7, 10), "Pad", [], {"pads": [0, 0, 1, 2, 0, 0, 3, 1], "mode": "reflect"}),
    ((7, 11, 13), "ReduceMean", [], {"axes": [1, 3], "keepdims": 0}),
    ((7, 11), "ReduceSum", [], {"axes": [2]}),
    ((7, 13), "ReduceMax", [], {}),
    ((10,), "Resize", [scales(1.5, 2)], {"mode": "linear"}),
    ((10,), "Resize", [scales(1.5, 3)], {"mode": "nearest"}),
    ((10,), "Resize", [scales(0.6, 0.5)], {"mode": "nearest"}),
    ((11,), "Resize", [np.zeros(0, np.float32), scales(2, 0.5)], {"mode": "linear"}),
    ((7, 9), "Slice", [], {"starts": [1, -3], "ends": [99, -1], "axes": [1, 3]}),
    ((7, 11, 13), "Softmax", [], {}),
    ((7, 11), "Split", [], {"axis": 1, "split": [4]}),
    ((7, 11), "Squeeze", [], {"axes": [0]}),
    ((7, 11), "Unsqueeze", [], {"axes": [1, 5]}),
    ((7, 8), "Upsample", [], {"scales": [1.0, 1.0, 2.0, 3.0]}),
    ((9,), "Upsample", [scales(2, 2)], {"mode": "linear"}),
]


@pytest.mark.parametrize(
    ("opset", "operator", "operands", "attributes"),
    [
        pytest.param(opset, *form, id=f"{form[0]}-{opset}")
        for opsets, *form in OLD_FORMS
        for opset in opsets
    ],
)
def test_old_opset(path, opset, operator, operands, attributes):
    g = Graph(x=(1, 4, 5, 6))
    g.save(path, g(operator, "x", *operands, **attributes), opset=opset)
    assert_matches(path, inputs_for(g))


def save_with_external_data(path, one_file=True):
    g = Graph(x=(1, 3, 6, 6))
    y = g("Conv", "x", weights(0, 5, 3, 3, 3), noise(1, 5))
    # The three bytes of the condition leave whatever follows them unaligned.
    y = g("Where", np.array([True, False, True]).reshape(3, 1, 1, 1), y, noise(2, 5, 4, 4))
    y = g("MatMul", y, weights(3, 4, 4))
    options = {"all_tensors_to_one_file": one_file, "location": "data", "size_threshold": 0}
    onnx.save(g.model(y), path, save_as_external_data=True, **options)
    return inputs_for(g)


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data(path, one_file):
    assert_matches(path, save_with_external_data(path, one_file))


def test_missing_or_truncated_external_data_is_named(path):
    inputs, data = save_with_external_data(path), path.parent / "data"
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(ew.Error, match="'data' is truncated"):
        ew.Session(path).run(inputs)
    data.unlink()
    with pytest.raises(ew.Error, match="data: cannot open"):
        ew.Session(path).run(inputs)


@pytest.mark.parametrize("absolute", [False, True])
def test_external_data_stays_in_the_models_folder(path, absolute):
    inputs = save_with_external_data(path)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = str(path.parent / "data") if absolute else "../data"
    moved = path.parent / "inner/model.onnx"
    moved.parent.mkdir()
    moved.write_bytes(model.SerializeToString())
    with pytest.raises(ew.Error, match="leaves the model's folder"):
        ew.Session(moved).run(inputs)
