"""However a computation is spelled, it gets the same plan."""

import numpy as np
import pytest

import edgewise as ew
from models import Graph
from oracle import assert_close, inputs_for, noise, reference, weights

TO_NHWC, TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]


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
    depth, width = 96, 80
    w, bias = weights(0, width, depth), noise(1, width)

    def as_conv(g, shape, enter, leave):
        image = g("Transpose", g("Reshape", "x", shape), perm=enter)
        filters = w.reshape(width, depth, *[1] * (len(shape) - 2))
        y = g("Transpose", g("Conv", image, filters, bias), perm=leave)
        return g("Reshape", y, [tokens, width])

    spellings = {
        "gemm": lambda g: g("Gemm", "x", w, bias, transB=1),
        "matmul": lambda g: g("Add", bias, g("MatMul", "x", w.T)),
        "weights_first": lambda g: g(
            "Transpose", g("Add", g("MatMul", w, g("Transpose", "x")), bias[:, None])
        ),
        "einsum": lambda g: g("Add", g("Einsum", "x", w, equation="td,od->to"), bias),
        "conv1d": lambda g: as_conv(g, [1, tokens, depth], [0, 2, 1], [0, 2, 1]),
        "conv_row": lambda g: as_conv(g, [1, tokens, 1, depth], [0, 3, 2, 1], [0, 3, 2, 1]),
        "conv_batch": lambda g: as_conv(g, [tokens, 1, 1, depth], TO_NCHW, TO_NHWC),
    }
    steps = common_steps((tokens, depth), spellings)
    assert len(steps) == len(spellings)
    assert not copies(steps)


@pytest.mark.parametrize("batch", [1, 3])
def test_residual_network(common_steps, batch):
    width, blocks = 32, 3

    def network(g, x, wrap, bias_shape):
        for block in range(blocks):
            y = x
            for size in (3, 1):
                filters = weights([block, size], width, width, size, size)
                y = wrap(g, y, filters, pads=[size // 2] * 4)
                y = g("Add", y, noise([block, size], width).reshape(bias_shape))
                y = g("Relu", y) if size == 3 else y
            x = g("Add", x, y)
        return x

    def bare(g, x, filters, **attributes):
        return g("Conv", x, filters, **attributes)

    def wrapped(g, x, filters, **attributes):
        y = bare(g, g("Transpose", x, perm=TO_NCHW), filters, **attributes)
        return g("Transpose", y, perm=TO_NHWC)

    def once(g):
        y = network(g, g("Transpose", "x", perm=TO_NCHW), bare, (width, 1, 1))
        return g("Transpose", y, perm=TO_NHWC)

    spellings = {"once": once, "per_layer": lambda g: network(g, "x", wrapped, width)}
    assert not copies(common_steps((batch, 14, 12, width), spellings))


class SelfAttention:
    """Spellings of attention from (batch, tokens, width) to the same shape."""

    def __init__(self, batch, tokens, heads, depth, masked):
        self.batch, self.tokens, self.heads, self.depth = batch, tokens, heads, depth
        self.width = heads * depth
        self.w = [weights(role, self.width, self.width) for role in range(3)]
        self.bias = noise(3, 3, self.width)
        self.mask = noise(4, tokens, tokens) if masked else None
        self.scale = np.float32(depth**-0.5)

    def project(self, g, w, bias):
        return g("Add", g("MatMul", "x", w.T), bias)

    def attend(self, g, q, transposed_k, v):
        scores = g("Mul", g("MatMul", q, transposed_k), self.scale)
        scores = scores if self.mask is None else g("Add", scores, self.mask)
        return g("MatMul", g("Softmax", scores, axis=-1), v)

    def merge_heads(self, g, y):
        return g("Reshape", g("Transpose", y, perm=[0, 2, 1, 3]), [self.batch, self.tokens, -1])

    def batched(self, g):
        shape = [self.batch, self.tokens, self.heads, self.depth]
        orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
        operands = (
            g("Transpose", g("Reshape", self.project(g, w, bias), shape), perm=order)
            for w, bias, order in zip(self.w, self.bias, orders, strict=True)
        )
        return self.merge_heads(g, self.attend(g, *operands))

    def packed(self, g):
        qkv = self.project(g, np.concatenate(self.w), self.bias.ravel())
        qkv = g("Reshape", qkv, [self.batch, self.tokens, 3, self.heads, self.depth])
        qkv = g("Transpose", qkv, perm=[2, 0, 3, 1, 4])
        q, k, v = (g("Gather", qkv, role) for role in range(3))
        return self.merge_heads(g, self.attend(g, q, g("Transpose", k, perm=[0, 1, 3, 2]), v))

    def operator(self, g):
        operands = [self.project(g, self.w[i], self.bias[i]) for i in range(3)]
        return g("Attention", *operands, self.mask, q_num_heads=self.heads, kv_num_heads=self.heads)

    def separate_heads(self, g):
        heads = []
        for rows in np.arange(self.width).reshape(self.heads, -1):
            q, k, v = (self.project(g, self.w[i][rows], self.bias[i][rows]) for i in range(3))
            heads.append(self.attend(g, q, g("Transpose", k, perm=[0, 2, 1]), v))
        return g("Concat", *heads, axis=2)

    def channels_first(self, g, cut):
        """The (batch, channels, 1, tokens) form that suits Apple's Neural Engine."""
        x = g("Unsqueeze", g("Transpose", "x", perm=[0, 2, 1]), [2])
        parts = (cut(g("Conv", x, self.w[i][:, :, None, None], self.bias[i])) for i in range(3))
        heads = []
        for q, k, v in zip(*parts, strict=True):
            scores = g("Mul", g("Einsum", q, k, equation="bcuq,bcuk->bkuq"), self.scale)
            scores = scores if self.mask is None else g("Add", scores, self.mask.T[:, None])
            heads.append(g("Einsum", g("Softmax", scores, axis=1), v, equation="bkuq,bcuk->bcuq"))
        return g("Transpose", g("Squeeze", g("Concat", *heads, axis=1), [2]), perm=[0, 2, 1])

    def split(self, g):
        sizes = [self.depth] * self.heads
        return self.channels_first(g, lambda y: g.many("Split", self.heads, y, sizes, axis=1))

    def sliced(self, g):
        starts = range(0, self.width, self.depth)
        return self.channels_first(
            g, lambda y: [g("Slice", y, [start], [start + self.depth], [1]) for start in starts]
        )


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("heads", [1, 2, 3, 6])
@pytest.mark.parametrize("batch", [1, 5])
def test_attention(common_steps, batch, heads, masked):
    attention = SelfAttention(batch, 16, heads, 48 // heads, masked)
    names = "batched", "packed", "operator", "separate_heads", "split", "sliced"
    spellings = {name: getattr(attention, name) for name in names}
    steps = common_steps((batch, 16, 48), spellings, opset=23)
    assert len(steps) - len(copies(steps)) == 2 * len(names)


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
