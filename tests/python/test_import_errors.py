"""The class of an error in an ONNX model tells whose fault it is."""

import numpy as np
import onnx
import pytest

import edgewise as ew

HEAD = '<ir_version: 9, opset_import: ["": 18]>\n'


def saved(tmp_path, body, inputs="float[2,4] x"):
    model = onnx.parser.parse_model(f"{HEAD}g ({inputs}) => (float[] y) {{ {body} }}")
    onnx.save(model, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize(
    "body",
    [
        "y = Relu(z)",
        "y = Add(x, z)\n z = Neg(y)",
        "y = Add(x)",
        "y = Cast(x)",
        "y = LeakyRelu<alpha = [1, 2]>(x)",
        'p = Constant<value_ints = [0, 0, 0, 0]>()\n y = Pad<mode = "mirror">(x, p)',
        "y = Softmax<axis = 2>(x)",
    ],
)
@pytest.mark.parametrize("rows", ["2", "n"])
def test_an_ill_formed_model_is_invalid_whether_or_not_a_size_is_open(tmp_path, body, rows):
    with pytest.raises(ew.InvalidModelError):
        ew.Session(saved(tmp_path, body, f"float[{rows},4] x")).run({"x": np.ones((2, 4), "f")})


@pytest.mark.parametrize(
    "body",
    [
        "y = StringNormalizer(x)",
        "y = Cast<to = 17>(x)",
        'y = Constant<value_string = "a">()',
        "t = Constant<value = bool {1}>()\n y = Dropout(x, , t)",
        "n = Constant<value_int = 100000000>()\n y = HannWindow(n)",
    ],
)
def test_a_valid_model_that_cannot_run_is_unsupported(tmp_path, body):
    with pytest.raises(ew.UnsupportedError):
        ew.Session(saved(tmp_path, body))


def test_shapes_that_do_not_fit_are_the_fault_of_whoever_chose_them(tmp_path):
    with pytest.raises(ew.InvalidModelError):
        ew.Session(saved(tmp_path, "y = MatMul(x, x)"))
    session = ew.Session(saved(tmp_path, "y = MatMul(x, x)", "float[n,4] x"))
    with pytest.raises(ew.InputError):
        session.run({"x": np.ones((2, 4), "f")})
    session = ew.Session(saved(tmp_path, "y = Reshape(x, s)", "float[2,4] x, int64[1] s"))
    with pytest.raises(ew.InputError):
        session.run({"x": np.ones((2, 4), "f"), "s": np.array([7])})


@pytest.mark.parametrize("shapes", [{"z": (2, 4)}, {"x": (2, 5)}, {"x": (2,)}])
def test_a_wrong_shape_option_is_an_input_error(tmp_path, shapes):
    with pytest.raises(ew.InputError):
        ew.compile(
            saved(tmp_path, "y = Relu(x)", "float[n,4] x"), tmp_path / "m.ewm", shapes=shapes
        )


def test_a_damaged_or_foreign_file_is_invalid(tmp_path):
    path = saved(tmp_path, "y = Relu(x)")
    for contents in (path.read_bytes()[:-9], b"", b"GGUF" + bytes(30)):
        path.write_bytes(contents)
        with pytest.raises(ew.InvalidModelError):
            ew.Session(path)
