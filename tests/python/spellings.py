"""Families of equivalent spellings. A spelling adds its nodes to a `models.Graph` that has the
input "x", and returns its output."""

import numpy as np

from oracle import noise, weights

TO_NHWC, TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]


def linear(tokens, depth, width):
    """From (tokens, depth) to (tokens, width)."""
    w, bias = weights(0, width, depth), noise(1, width)

    def as_conv(g, shape, enter, leave):
        image = g("Transpose", g("Reshape", "x", shape), perm=enter)
        filters = w.reshape(width, depth, *[1] * (len(shape) - 2))
        y = g("Transpose", g("Conv", image, filters, bias), perm=leave)
        return g("Reshape", y, [tokens, width])

    return {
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


def residual(width, blocks):
    """From (batch, rows, columns, width) to the same shape."""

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

    return {"once": once, "per_layer": lambda g: network(g, "x", wrapped, width)}


class SelfAttention:
    """Spellings of attention from (batch, tokens, width) to the same shape."""

    def __init__(self, batch, tokens, heads, depth, masked):
        self.batch, self.tokens, self.heads, self.depth = batch, tokens, heads, depth
        self.width = heads * depth
        self.w = [weights(role, self.width, self.width) for role in range(3)]
        self.bias = noise(3, 3, self.width)
        self.mask = noise(4, tokens, tokens) if masked else None
        self.scale = np.float32(depth**-0.5)

    def spellings(self):
        """They need opset 23."""
        names = "batched", "packed", "operator", "separate_heads", "split", "sliced"
        return {name: getattr(self, name) for name in names}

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
