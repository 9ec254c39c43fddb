"""Small models that float16 would spoil."""

import numpy as np

from models import Graph
from oracle import weights

f32 = np.float32
X = np.random.default_rng(0).standard_normal((4, 64)).astype(f32)
HOLED = X * f32([[1], [0], [1], [1]])
SPIKED = np.where(np.arange(64) == 3, f32(600), 10 * X)
W = weights(0, 64, 64)


def square(g, x="x"):
    return g("Mul", x, x)


def mean(g, x):
    return g("ReduceMean", x, axes=[1])


def rms_norm(g, x="x", epsilon=1e-6):
    return g("Mul", x, g("Pow", g("Add", mean(g, square(g, x)), epsilon), -0.5))


def normalize(g, x="x"):
    return g("Div", x, g("Clip", g("ReduceL2", x, axes=[1]), 1e-12))


def norm_by_moments(g):
    variance = g("Max", g("Sub", mean(g, square(g)), square(g, mean(g, "x"))), 0.0)
    return g("Div", g("Sub", "x", mean(g, "x")), g("Sqrt", g("Add", variance, 1e-6)))


def softmax_by_hand(g):
    powers = g("Exp", "x")
    return g("Div", powers, g("ReduceSum", powers, [1]))


def bare_attention(g):
    x = g("Unsqueeze", "x", [0])
    return g("MatMul", g("Softmax", g("MatMul", x, g("Transpose", x, perm=[0, 2, 1]))), x)


def rotary(g):
    angles = g("MatMul", g("Cast", "x", to=1), f32([[1, 0.1, 0.01, 0.001]]))
    return g("Concat", g("Sin", angles), g("Cos", angles), axis=1)


def layer(g, x="x"):
    return g("MatMul", x, W)


def projected_attention(g):
    scores = g("MatMul", layer(g), g("Transpose", layer(g)))
    return g("MatMul", g("Softmax", scores), layer(g))


def cosines(length):
    return np.cos(np.outer(np.arange(64), np.arange(length)) * 2 * np.pi / length).astype(f32)


def log_magnitude(g, x):
    return g("Log", g("Add", g("Abs", x), 1e3))


TONES = 3000 * cosines(400)[[10, 20]]
UNITS = np.where(np.arange(64) == 3, f32(5e4), f32(1))

#: How each model is built, and an input on which float16 alone is wrong.
HAZARDS = {
    "rms_norm": (rms_norm, SPIKED),
    "quiet_rms_norm": (lambda g: rms_norm(g, epsilon=1e-12), HOLED * f32(1e-4)),
    "norm_by_moments": (norm_by_moments, SPIKED),
    "quiet_layer_norm": (
        lambda g: g("LayerNormalization", "x", np.ones(64, f32), epsilon=1e-12),
        X * f32(2e-4),
    ),
    "normalize": (normalize, HOLED),
    "normalize_between_layers": (lambda g: layer(g, normalize(g, layer(g))), HOLED),
    "cube_root_of_cube": (lambda g: g("Pow", g("Pow", g("Abs", "x"), 3.0), 1 / 3), 50 * X),
    "square_into_layer": (lambda g: g("MatMul", square(g), W / 100), SPIKED),
    "long_sum": (lambda g: g("Div", g("ReduceSum", "x", [1]), 64.0), X + 2000),
    "midpoint": (lambda g: g("Mul", g("Add", "x", g("Abs", "x")), 0.5), 1000 * X + 50000),
    "reciprocal_into_layer": (lambda g: square(g, layer(g, g("Reciprocal", "x"))), X / 100),
    "long_product": (lambda g: g("Log", g("ReduceProd", "x", axes=[1])), abs(X) + 1),
    "gram_matrix": (lambda g: g("Div", g("MatMul", "x", g("Transpose", "x")), 64.0), 100 * X),
    "bare_attention": (bare_attention, 100 * X),
    "projected_attention": (projected_attention, 60 * X),
    "dft": (lambda g: log_magnitude(g, g("MatMul", "x", cosines(400).T)), TONES),
    "dft_from_the_left": (lambda g: log_magnitude(g, g("MatMul", cosines(400), "x")), TONES.T),
    "dft_by_convolution": (
        lambda g: log_magnitude(g, g("Conv", "x", cosines(400)[:, None])),
        TONES[:, None],
    ),
    "softmax_by_hand": (softmax_by_hand, 10 * X),
    "large_result": (lambda g: g("Exp", "x"), 10 * X),
    "small_result": (lambda g: g("Mul", "x", 1e-9), X),
    "large_constant": (lambda g: g("Tanh", g("Mul", "x", 1e6)), X * f32(1e-6)),
    "large_weights": (lambda g: g("Softmax", g("MatMul", "x", W * 1e6)), X * f32(1e-6)),
    "small_weights": (lambda g: g("MatMul", "x", W * 1e-7), 1000 * X),
    "large_input": (lambda g: layer(g, g("Tanh", g("Div", "x", 1e6))), X * f32(1e6)),
    "one_large_divisor": (lambda g: layer(g, g("Div", "x", UNITS)), 4 * X * UNITS),
    "one_small_factor": (lambda g: layer(g, g("Mul", "x", 1 / UNITS)), 4 * X * UNITS),
    "log_of_input": (lambda g: layer(g, g("Log", g("Add", "x", 1.0))), abs(X) * f32(1e5)),
    "root_of_input": (lambda g: layer(g, g("Sqrt", "x")), abs(X) * f32(1e5)),
    "large_offset": (lambda g: layer(g, g("Sub", "x", 1e4)), X + 10000),
    "log_of_clamp": (lambda g: g("Log", g("Clip", square(g), 1e-10)), HOLED),
    "log_of_spectrum": (
        lambda g: g("Log", g("Add", g("MatMul", square(g, layer(g)), abs(W)), 1e-10)),
        HOLED * f32([[1e-3], [1], [1], [300]]),
    ),
    "log_of_softmax": (lambda g: g("Log", g("Softmax", layer(g))), 8 * X),
    "log_of_complement": (lambda g: g("Log", g("Sub", 1.0, g("Sigmoid", "x"))), 3 * X),
    "reciprocal": (lambda g: g("Reciprocal", "x"), (abs(X) + 1) * f32([[1e-6], [1], [1], [1]])),
    "tiny_threshold": (
        lambda g: g("Where", g("Less", g("Abs", "x"), 1e-9), 1.0, "x"),
        X * f32([[1e-8], [1e-10], [1], [1]]),
    ),
    "fraction": (lambda g: g("Sub", "x", g("Floor", "x")), 1000 * X),
    "rotary": (rotary, np.arange(3001, 3005).reshape(4, 1)),
    "beside_a_layer": (lambda g: g("Concat", layer(g), normalize(g), axis=1), HOLED),
    "log_beside_a_layer": (
        lambda g: g("Log", g("Concat", g("Clip", square(g), 1e-12), g("Exp", layer(g)), axis=1)),
        HOLED,
    ),
}


def saved_hazard(name, folder):
    build, x = HAZARDS[name]
    g = Graph(x=(x.dtype.type, x.shape))
    return g.save(folder / "model.onnx", build(g)), {"x": x}
