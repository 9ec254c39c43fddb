"""`precision`, from Python and from the command."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

import edgewise as ew

WEIGHTS = np.random.default_rng(0).standard_normal((256, 256), np.float32) / 32


@pytest.fixture
def layer(tmp_path):
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", 256])] for name in "xy"
    ]
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    graph = helper.make_graph(nodes, "layer", *ports, [numpy_helper.from_array(WEIGHTS, "w")])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16", "fast"])
def test_a_session_is_as_exact_as_its_plan_says(layer, precision):
    session = ew.Session(layer, precision=precision)
    for rows in (64, 1, 37):
        x = np.random.default_rng(rows).standard_normal((rows, 256), np.float32)
        error = np.abs(session.run({"x": x})["y"] - x @ WEIGHTS).max()
        (used,) = {step["precision"] for step in session.plan()["steps"]}
        assert used in ("float32", precision) or precision == "fast"
        assert error < (1e-5 if used == "float32" else 0.03)


def test_a_container_keeps_its_precision_when_it_is_replanned(cli, layer, tmp_path):
    first, second, third = (tmp_path / f"{i}.ewm" for i in range(3))
    cli("compile", layer, "-o", first, "--cpu", "neon-dotprod", "--precision", "fast")
    ew.compile(first, second, cpus=["neon-dotprod"])
    ew.compile(first, third, cpus=["neon-dotprod"], precision="float32")
    assert b"float16_linear" in first.read_bytes()
    assert b"float16_linear" in second.read_bytes()
    assert b"float16_linear" not in third.read_bytes()


def test_an_unknown_precision_is_named_with_the_choices(layer):
    with pytest.raises(ew.InputError, match=r"precision.*bfloat16"):
        ew.Session(layer, precision="half")
