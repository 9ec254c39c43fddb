"""Seeded random ONNX graphs against ONNX Runtime. EDGEWISE_RANDOM_GRAPHS sets how many."""

import math
import os
import random
from typing import NamedTuple

import numpy as np
import pytest

import edgewise as ew
from models import Graph
from oracle import assert_close, inputs_for, noise, reference

GRAPHS = int(os.environ.get("EDGEWISE_RANDOM_GRAPHS", "300"))
MOST_ELEMENTS = 20_000


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...]

    @property
    def size(self):
        return math.prod(self.shape)


def replaced(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


class Generator:
    """Grows a graph by moves, each from one value to the next. Magnitudes stay near 1."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        channels = self.pick([1, 3, 4, 8, 16, 19, 32])
        shape = (self.pick([1, 1, 2]), channels, self.between(3, 12), self.between(3, 12))
        self.g = Graph(x=shape)
        self.values = [Value("x", shape)]
        self.constants = {}

    def outputs(self):
        moves = [self.transpose, self.reshape, self.conv, self.activate, self.combine] * 2
        moves += [self.slice, self.split, self.concat, self.pad, self.conv_transpose, self.pool]
        moves += [self.resize, self.matmul, self.normalize, self.reduce, self.broadcast]
        length = self.between(4, 14)
        while len(self.values) < length:
            x = self.pick(self.values) if self.one_in(4) else self.values[-1]
            y = self.pick(moves)(x)
            if y.size <= MOST_ELEMENTS:
                self.values.append(y)
        chosen = [self.values[-1], *self.random.sample(self.values[1:-1], self.between(0, 2))]
        return list(dict.fromkeys(value.name for value in chosen))

    def one_in(self, count):
        return self.between(1, count) == 1

    def axis(self, x):
        return self.random.randrange(len(x.shape))

    def divisor(self, number):
        return self.pick([i for i in range(1, number + 1) if number % i == 0])

    def constant(self, shape, terms=3):
        """Scaled for a sum of `terms` products, and sometimes one that is in use already."""
        if (shape, terms) not in self.constants or self.one_in(2):
            values = noise(self.random.getrandbits(32), *shape) * np.float32(math.sqrt(3 / terms))
            self.constants[shape, terms] = self.g.constant(values)
        return self.constants[shape, terms]

    def partner(self, x):
        other = self.pick([value for value in self.values if value.size == x.size])
        return self.g("Cos", x.name) if other == x else self.g("Reshape", other.name, x.shape)

    def transpose(self, x):
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        return Value(self.g("Transpose", x.name, perm=order), tuple(x.shape[i] for i in order))

    def reshape(self, x, rank=None):
        shape = [x.size]
        for _ in range((rank or self.between(2, 5)) - 1):
            factor = self.divisor(max(shape))
            shape[shape.index(max(shape))] //= factor
            shape.insert(self.between(0, len(shape)), factor)
        return Value(self.g("Reshape", x.name, shape), tuple(shape))

    def image(self, x):
        return x if len(x.shape) == 4 else self.reshape(x, 4)

    def slice(self, x):
        axis, step = self.axis(x), self.pick([1, 1, 2, -1, -2])
        size = x.shape[axis]
        start = self.between(0, size // 2) if step > 0 else self.between(size // 2, size - 1)
        y = self.g("Slice", x.name, [start], [step * 2**20], [axis], [step])
        return Value(y, replaced(x.shape, axis, len(range(size)[start::step])))

    def split(self, x):
        """Cuts an axis in two, and joins the parts the other way round."""
        axis = x.shape.index(max(x.shape))
        if x.size == 1:
            return x
        cut = self.between(1, x.shape[axis] - 1)
        first, second = self.g.many("Split", 2, x.name, [cut, x.shape[axis] - cut], axis=axis)
        second = self.g("Relu", second) if self.one_in(2) else second
        return Value(self.g("Concat", second, first, axis=axis), x.shape)

    def concat(self, x):
        parts = [x.name, self.partner(x), self.constant(x.shape), x.name][: self.between(2, 4)]
        self.random.shuffle(parts)
        axis = self.axis(x)
        y = self.g("Concat", *parts, axis=axis - len(x.shape))
        return Value(y, replaced(x.shape, axis, len(parts) * x.shape[axis]))

    def pad(self, x):
        x = self.image(x)
        pads = [0 if i % 4 < 2 else self.between(0, min(2, x.shape[i % 4] - 1)) for i in range(8)]
        mode = self.pick(["constant", "constant", "edge", "reflect"])
        shape = tuple(size + pads[i] + pads[i + 4] for i, size in enumerate(x.shape))
        y = Value(self.g("Pad", x.name, pads, mode=mode), shape)
        return self.pick([self.conv, self.pool, self.activate])(y)

    def window(self, x, size, dilation=1):
        """The attributes of a window that fits, and the sizes of its output."""
        kernel = [min(size, (length - 1) // dilation + 1) for length in x.shape[2:]]
        pads = [0 if self.one_in(5) else k // 2 for k in kernel * 2]
        stride = self.pick([1, 1, 2])
        sizes = [
            (length + pads[i] + pads[i + 2] - dilation * (kernel[i] - 1) - 1) // stride + 1
            for i, length in enumerate(x.shape[2:])
        ]
        return {"kernel_shape": kernel, "pads": pads, "strides": [stride] * 2}, sizes

    def conv(self, x):
        x, dilation = self.image(x), self.pick([1, 1, 1, 2])
        window, sizes = self.window(x, self.pick([1, 1, 2, 3, 3, 5]), dilation)
        groups = self.pick([1, 1, x.shape[1], self.divisor(x.shape[1])])
        outputs = self.pick([1, 5, 16, 24, x.shape[1]]) if groups == 1 else groups
        outputs *= 2 if self.one_in(5) else 1
        filters = (x.shape[1] // groups, *window["kernel_shape"])
        if outputs * math.prod(filters) > MOST_ELEMENTS:
            return x
        w = self.constant((outputs, *filters), math.prod(filters))
        bias = [] if self.one_in(3) else [self.constant((outputs,))]
        y = self.g("Conv", x.name, w, *bias, group=groups, dilations=[dilation] * 2, **window)
        return Value(y, (x.shape[0], outputs, *sizes))

    def conv_transpose(self, x):
        x, size, stride = self.image(x), self.between(1, 4), self.between(1, 3)
        pad, extra = self.between(0, (size - 1) // 2), self.between(0, stride - 1)
        groups, outputs = self.pick([1, self.divisor(x.shape[1])]), self.between(1, 6)
        w = self.constant((x.shape[1], outputs, size, size), x.shape[1] // groups * size)
        window = {"strides": [stride] * 2, "pads": [pad] * 4, "output_padding": [extra] * 2}
        bias = self.constant((groups * outputs,))
        y = self.g("ConvTranspose", x.name, w, bias, group=groups, **window)
        sizes = [(length - 1) * stride + size - 2 * pad + extra for length in x.shape[2:]]
        return Value(y, (x.shape[0], groups * outputs, *sizes))

    def pool(self, x):
        x = self.image(x)
        window, sizes = self.window(x, self.between(2, 3))
        if self.one_in(2):
            y = self.g("MaxPool", x.name, **window)
        else:
            y = self.g("AveragePool", x.name, count_include_pad=self.between(0, 1), **window)
        return Value(y, (*x.shape[:2], *sizes))

    def resize(self, x):
        x = self.image(x)
        factors = [1, 1, self.pick([1, 2, 4]), 2]
        modes = {
            "mode": self.pick(["nearest", "linear"]),
            "coordinate_transformation_mode": self.pick(["half_pixel", "asymmetric"]),
            "nearest_mode": self.pick(["floor", "round_prefer_floor"]),
        }
        y = self.g("Resize", x.name, None, np.array(factors, np.float32), **modes)
        return Value(y, tuple(size * factor for size, factor in zip(x.shape, factors, strict=True)))

    def matmul(self, x):
        *batch, rows, depth = x.shape
        if self.one_in(3):
            order = [*range(len(batch)), len(batch) + 1, len(batch)]
            right = self.g("Transpose", self.g("Tanh", self.partner(x)), perm=order)
            y = self.g("Div", self.g("MatMul", x.name, right), math.sqrt(depth))
            return Value(y, (*batch, rows, rows))
        width = self.pick([1, 7, 16, 40, min(depth, 64)])
        y = self.g("MatMul", x.name, self.constant((depth, width), depth))
        return Value(y, (*batch, rows, width))

    def normalize(self, x):
        kind, axis, channels = self.between(0, 2), self.axis(x), x.shape[1:2]
        if kind == 0:
            return Value(self.g("Softmax", x.name, axis=axis), x.shape)
        if kind == 1:
            scale, shift = self.constant(x.shape[axis:]), self.constant(x.shape[axis:])
            y = self.g("LayerNormalization", x.name, scale, shift, axis=axis, epsilon=0.1)
            return Value(y, x.shape)
        scale, shift, mean, variance = (self.constant(channels) for _ in range(4))
        y = self.g("BatchNormalization", x.name, scale, shift, mean, self.g("Exp", variance))
        return Value(y, x.shape)

    def reduce(self, x):
        axes = sorted({self.axis(x), self.axis(x)})
        y = self.g(self.pick(["ReduceMean", "ReduceMax"]), x.name, axes=axes)
        return Value(self.g("Mul", x.name, self.g("Sigmoid", y)), x.shape)

    def activate(self, x):
        operators = ["Relu", "Relu", "Sigmoid", "Tanh", "HardSwish", "LeakyRelu", "Softplus"]
        operator = self.pick(operators)
        y = self.g(operator, x.name)
        if operator == "Sigmoid" and self.one_in(2):
            if self.one_in(3):
                self.values.append(Value(y, x.shape))
            y = self.g("Mul", y, x.name)
        return Value(y, x.shape)

    def broadcast(self, x):
        shape = tuple(self.pick([1, size]) for size in x.shape[self.axis(x) :])
        operands = self.random.sample([x.name, self.constant(shape)], 2)
        return Value(self.g(self.pick(["Add", "Sub", "Mul"]), *operands), x.shape)

    def combine(self, x):
        operands = self.random.sample([x.name, self.partner(x)], 2)
        return Value(self.g(self.pick(["Add", "Add", "Max"]), *operands), x.shape)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph(seed, tmp_path):
    generator = Generator(seed)
    path = generator.g.save(tmp_path / "model.onnx", *generator.outputs())
    model = path
    if seed % 4 == 0:
        model = path.with_suffix(".ewm")
        ew.compile(path, model)
    session = ew.Session(model, threads=1 + seed % 3)
    # The second run starts with whatever the first left in the arena.
    for run in range(2):
        inputs = inputs_for(generator.g, run)
        assert_close(session.run(inputs), reference(path, inputs))
