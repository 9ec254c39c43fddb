"""Seeded random graphs with open dimensions against ONNX Runtime, at random sizes.

EDGEWISE_RANDOM_GRAPHS sets how many. Their shape arithmetic is written as exporters write it.
"""

import math
import os
import random

import numpy as np
import onnxruntime.capi.onnxruntime_pybind11_state as ort_errors
import pytest

import edgewise as ew
from models import Graph
from oracle import assert_close, noise, reference
from profiling import was_compiled
from test_random_graphs import Value, replaced

GRAPHS = int(os.environ.get("EDGEWISE_RANDOM_GRAPHS", "200"))
#: Around the heights and the widths of the kernels' tiles.
SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 33, 47, 49]
REFUSALS = (ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.RuntimeException)


class Generator:
    """Grows a graph of images by moves. An open size is a text, which equal sizes share."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        opened = self.pick(["n", "w", "hw", "nw", "nhw"])
        fixed = {"n": self.pick([1, 2]), "h": self.between(1, 9), "w": self.between(3, 9)}
        n, h, w = (name if name in opened else fixed[name] for name in "nhw")
        self.shape = (n, self.pick([1, 3, 8, 16, 19]), h, w)
        self.g = Graph(x=self.shape)
        self.values = [Value("x", self.shape)]

    def outputs(self):
        moves = [self.conv, self.conv, self.activate, self.combine, self.pool, self.transpose]
        moves += [self.slice, self.concat, self.pad, self.upsample, self.conv_transpose]
        moves += [self.attend, self.tokens, self.reduce, self.positions, self.constant_like]
        moves += [self.recur, self.shuffle, self.softmax]
        for _ in range(self.between(2, 8)):
            x = self.pick(self.values) if self.between(0, 4) == 0 else self.values[-1]
            self.values.append(self.pick(moves)(x))
        chosen = [self.values[-1], self.pick(self.values[1:])]
        return list(dict.fromkeys(value.name for value in chosen))

    def inputs(self, run):
        """The first runs have each open size at 1, and the batch or else the width at 0."""
        sizes = {name: 1 if run == 1 else self.pick(SIZES) for name in "hw"}
        sizes["n"] = 1 if run == 1 else self.pick([1, 2, 3, 5])
        if run == 2:
            sizes["n" if "n" in self.shape else "w"] = 0
        return {"x": noise(run, *(sizes.get(size, size) for size in self.shape))}

    def constant(self, *shape, terms=3):
        return noise(self.random.getrandbits(32), *shape) * np.float32(math.sqrt(3 / terms))

    def size(self, x, axis):
        return self.g("Gather", self.g("Shape", x.name), axis)

    def sizes(self, *sizes):
        parts = [[s] if isinstance(s, int) else self.g("Unsqueeze", s, [0]) for s in sizes]
        return self.g("Concat", *parts, axis=0)

    def changed(self, name, x, channels, axes=(2, 3)):
        """A value like `x`, with new sizes along `axes`."""
        shape = [f"{name} {i}" if i in axes else size for i, size in enumerate(x.shape)]
        return Value(name, replaced(tuple(shape), 1, channels))

    def conv(self, x):
        size, stride, channels = self.pick([1, 3, 3, 5]), self.pick([1, 1, 2]), x.shape[1]
        groups = self.pick([1, 1, channels])
        outputs = self.pick([5, 16, 24, channels]) if groups == 1 else channels
        w = self.constant(
            outputs, channels // groups, size, size, terms=channels * size**2 / groups
        )
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        y = self.g("Conv", x.name, w, self.constant(outputs), **window)
        return self.changed(y, x, outputs, (2, 3) if stride > 1 else ())

    def conv_transpose(self, x):
        size = self.pick([2, 3, 4])
        w = self.constant(x.shape[1], 4, 1, size, terms=x.shape[1])
        y = self.g("ConvTranspose", x.name, w, strides=[1, 2], pads=[0, size // 4] * 2)
        return self.changed(y, x, 4, [3])

    def pool(self, x):
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [self.pick([1, 2])] * 2}
        y = self.g(self.pick(["MaxPool", "AveragePool"]), x.name, **window)
        return self.changed(y, x, x.shape[1])

    def upsample(self, x):
        mode = self.pick(["nearest", "linear"])
        y = self.g("Resize", x.name, None, np.float32([1, 1, 1, 2]), mode=mode)
        return self.changed(y, x, x.shape[1], [3])

    def activate(self, x):
        return Value(self.g(self.pick(["Relu", "Tanh", "HardSwish", "Sin"]), x.name), x.shape)

    def combine(self, x):
        other = self.pick([value for value in self.values if value.shape == x.shape])
        return Value(self.g(self.pick(["Add", "Max"]), x.name, self.g("Cos", other.name)), x.shape)

    def transpose(self, x):
        n, c, h, w = x.shape
        return Value(self.g("Transpose", x.name, perm=[0, 1, 3, 2]), (n, c, w, h))

    def slice(self, x):
        axis = self.pick([2, 3])
        half = self.g("Div", self.size(x, axis), 2)
        start, step = self.pick([(0, 2), (half, 1), (-1, -1), (-3, 1)])
        y = self.g("Slice", x.name, self.sizes(start), [step * 2**61], [axis], [step])
        return self.changed(y, x, x.shape[1], [axis])

    def concat(self, x):
        axis = self.pick([0, 1, 3])
        y = self.g("Concat", self.g("Relu", x.name), x.name, axis=axis)
        return self.changed(y, x, x.shape[1] * (2 if axis == 1 else 1), [axis])

    def pad(self, x):
        """To a multiple of 4, as windowed models do."""
        missing = self.g("Mod", self.g("Neg", self.size(x, 3)), 4)
        y = self.g("Pad", x.name, self.sizes(0, 0, 1, 0, 0, 0, 0, missing))
        return self.changed(y, x, x.shape[1])

    def as_tokens(self, x):
        count = self.g("Mul", self.size(x, 2), self.size(x, 3))
        shape = self.sizes(self.size(x, 0), x.shape[1], count)
        return self.g("Transpose", self.g("Reshape", x.name, shape, allowzero=1), perm=[0, 2, 1])

    def as_image(self, tokens, x, channels):
        shape = self.sizes(self.size(x, 0), channels, self.size(x, 2), self.size(x, 3))
        y = self.g("Reshape", self.g("Transpose", tokens, perm=[0, 2, 1]), shape, allowzero=1)
        return self.changed(y, x, channels, ())

    def linear(self, tokens, inputs, outputs):
        y = self.g("MatMul", tokens, self.constant(inputs, outputs, terms=inputs))
        return self.g("Add", y, self.constant(outputs))

    def tokens(self, x):
        width = self.pick([7, 16, 40])
        y = self.linear(self.as_tokens(x), x.shape[1], width)
        y = self.g("LayerNormalization", y, self.constant(width), self.constant(width), epsilon=0.1)
        return self.as_image(y, x, width)

    def attend(self, x):
        """Along the width, for the mean of the rows."""
        row = self.g(
            "Transpose", self.g("ReduceMean", x.name, axes=[2], keepdims=0), perm=[0, 2, 1]
        )
        n, w = self.size(x, 0), self.size(x, 3)

        def heads(order):
            y = self.linear(row, x.shape[1], 8)
            return self.g("Transpose", self.g("Reshape", y, self.sizes(n, w, 2, 4)), perm=order)

        scores = self.g("Div", self.g("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), 2.0)
        if self.between(0, 1):
            low = self.g("ConstantOfShape", self.sizes(w, w), value=np.float32([-1e4]))
            scores = self.g("Add", scores, self.g("Trilu", low, 1))
        y = self.g("MatMul", self.g("Softmax", scores), heads([0, 2, 1, 3]))
        y = self.g("Reshape", self.g("Transpose", y, perm=[0, 1, 3, 2]), self.sizes(n, 8, 1, w))
        return Value(y, (x.shape[0], 8, 1, x.shape[3]))

    def recur(self, x):
        steps = self.g(
            "Transpose", self.g("ReduceMax", x.name, axes=[2], keepdims=0), perm=[2, 0, 1]
        )
        operator, gates = self.pick([("LSTM", 4), ("GRU", 3)])
        w, r = (self.constant(2, gates * 5, size, terms=size) for size in (x.shape[1], 5))
        y = self.g(operator, steps, w, r, hidden_size=5, direction="bidirectional")
        return Value(self.g("Transpose", y, perm=[2, 3, 1, 0]), (x.shape[0], 5, 2, x.shape[3]))

    def shuffle(self, x):
        if x.shape[1] % 2:
            return self.activate(x)
        shape = self.sizes(self.size(x, 0), 2, x.shape[1] // 2, self.size(x, 2), self.size(x, 3))
        y = self.g("Transpose", self.g("Reshape", x.name, shape, allowzero=1), perm=[0, 2, 1, 3, 4])
        return Value(self.g("Reshape", y, self.g("Shape", x.name), allowzero=1), x.shape)

    def reduce(self, x):
        y = self.g("ReduceMean", x.name, axes=self.pick([[1], [3], [2, 3]]))
        return Value(self.g("Mul", x.name, self.g("Sigmoid", y)), x.shape)

    def softmax(self, x):
        return Value(self.g("Softmax", x.name, axis=self.pick([1, 2, 3])), x.shape)

    def positions(self, x):
        places = self.g("Cast", self.g("Range", 0, self.size(x, 3), 1), to=1)
        scale = self.g("Cast", self.g("Add", self.size(x, 3), 1), to=1)
        return Value(self.g("Add", x.name, self.g("Div", places, scale)), x.shape)

    def constant_like(self, x):
        y = self.g("Expand", self.constant(x.shape[1], 1, 1), self.g("Shape", x.name))
        return Value(self.g(self.pick(["Add", "Mul"]), y, x.name), x.shape)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_open_graph(seed, tmp_path):
    generator = Generator(seed)
    path = generator.g.save(tmp_path / "model.onnx", *generator.outputs())
    ew.compile(path, tmp_path / "model.ewm")
    session = ew.Session(path, threads=1 + seed % 3)
    stored = ew.Session(tmp_path / "model.ewm", threads=1, profile=True)
    for run in range(8):
        inputs = generator.inputs(run)
        is_empty = inputs["x"].size == 0
        # ONNX Runtime refuses some empty tensors, and its recurrences crash on them.
        if is_empty and any(node.op_type in ("LSTM", "GRU") for node in generator.g.nodes):
            continue
        try:
            expected = reference(path, inputs)
        except REFUSALS:
            assert is_empty
            continue
        try:
            assert_close(session.run(inputs), expected)
        except ew.InputError as error:
            # ONNX gives no meaning to a window that does not fit, even padded.
            assert 0 in inputs["x"].shape[2:], error
            continue
        assert_close(stored.run(inputs), expected)
    assert not was_compiled(stored)
