"""Large constants are folded on the fast kernels."""

import numpy as np
import pytest

import edgewise as ew
from models import Graph
from oracle import assert_matches, inputs_for, noise, weights

WIDTH = 1024
W = weights(0, WIDTH, WIDTH)


def lora(g, dtype=np.float32):
    down, up = weights(1, 16, WIDTH).astype(dtype), weights(2, WIDTH, 16).astype(dtype)
    update = g("Mul", g("MatMul", up, down), np.array(0.5, dtype))
    return g("Cast", g("Transpose", g("Add", W.astype(dtype), update)), to=1)


CONSTANTS = {
    "lora": (lora, 1e-4),
    "half lora": (lambda g: lora(g, np.float16), 2e-3),
    "weight norm": (lambda g: g("Div", W, g("ReduceL2", W, axes=[1])), 1e-4),
    "softmax": (lambda g: g("Softmax", g("Sub", noise(3, WIDTH), W), axis=0), 1e-4),
    "gather": (lambda g: g("Gather", W, np.arange(WIDTH)[::-1].copy()), 1e-4),
    "where": (lambda g: g("Where", W > 0, W, noise(4, WIDTH, 1)), 1e-4),
    "conv": (lambda g: g("Conv", W[None, None], weights(5, 1, 1, 3, 3), pads=[1] * 4), 1e-4),
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_large_constant_is_folded_to_the_right_value(tmp_path, name):
    build, tolerance = CONSTANTS[name]
    g = Graph(x=(2, WIDTH))
    path = g.save(tmp_path / "m.onnx", g("MatMul", "x", g("Reshape", build(g), [WIDTH, WIDTH])))
    assert_matches(path, inputs_for(g), tolerance)
    assert len(ew.Session(path).plan()["steps"]) == 1
