"""However a computation is spelled, it gets the same plan."""

import numpy as np
import pytest

import edgewise as ew
from models import Graph
from oracle import assert_close, inputs_for, noise, reference, weights
from spellings import TO_NCHW, TO_NHWC, SelfAttention, linear, residual


@pytest.fixture
def common_steps(tmp_path):
    """Checks that spellings agree in their results and step counts, and returns their steps."""

    def common_steps(shape, spellings, opset=17):
        steps, expected = {}, None
        for name, spell in spellings.items():
            g = Graph(x=shape)
            y = spell(g)
            path, inputs = g.save(tmp_path / f"{name}.onnx", y, opset=opset), inputs_for(g)
            expected = reference(path, inputs)[y] if expected is None else expected
            session = ew.Session(path)
            assert_close({name: session.run(inputs)[y]}, {name: expected})
            steps[name] = session.plan()["steps"]
        kernels = {name: [step["kernel"] for step in plan] for name, plan in steps.items()}
        assert len({len(plan) for plan in steps.values()}) == 1, kernels
        return [step for plan in steps.values() for step in plan]

    return common_steps


def copies(steps):
    return [step for step in steps if step["copy"]]


@pytest.mark.parametrize("tokens", [1, 7, 127])
def test_linear(common_steps, tokens):
    depth = 96
    spellings = linear(tokens, depth, 80)
    steps = common_steps((tokens, depth), spellings)
    assert len(steps) == len(spellings)
    assert not copies(steps)


@pytest.mark.parametrize("batch", [1, 3])
def test_residual_network(common_steps, batch):
    width = 32
    spellings = residual(width, blocks=3)
    assert not copies(common_steps((batch, 14, 12, width), spellings))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("heads", [1, 2, 3, 6])
@pytest.mark.parametrize("batch", [1, 5])
def test_attention(common_steps, batch, heads, masked):
    spellings = SelfAttention(batch, 16, heads, 48 // heads, masked).spellings()
    steps = common_steps((batch, 16, 48), spellings, opset=23)
    assert len(steps) - len(copies(steps)) == 2 * len(spellings)


def test_gelu_and_layer_norm(common_steps):
    w, (scale, shift) = weights(0, 40, 24), noise(1, 2, 24)

    def gelu(g, x):
        gate = g("Add", g("Erf", g("Div", x, np.float32(np.sqrt(2)))), 1.0)
        return g("Mul", g("Mul", x, gate), 0.5)

    def spelled_norm(g, x, axis, shape):
        centred = g("Sub", x, g("ReduceMean", x, axes=[axis]))
        variance = g("ReduceMean", g("Pow", centred, 2.0), axes=[axis])
        y = g("Div", centred, g("Sqrt", g("Add", variance, 1e-5)))
        return g("Add", g("Mul", y, scale.reshape(shape)), shift.reshape(shape))

    def channels_first(g):
        y = spelled_norm(g, g("Transpose", "x", perm=TO_NCHW), 1, (24, 1, 1))
        return g("Transpose", gelu(g, g("Conv", y, w[:, :, None, None])), perm=TO_NHWC)

    spellings = {
        "operator": lambda g: gelu(g, g("MatMul", g("LayerNormalization", "x", scale, shift), w.T)),
        "spelled": lambda g: gelu(g, g("MatMul", spelled_norm(g, "x", -1, 24), w.T)),
        "channels_first": channels_first,
    }
    assert len(common_steps((2, 3, 5, 24), spellings)) == 2 * len(spellings)
