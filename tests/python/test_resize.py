"""Resize against ONNX's text."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import edgewise as ew
from models import Graph
from oracle import assert_matches, noise, reference

HALF = Fraction(1, 2)
#: Where output `i` lies, from `n` pixels to `m`.
COORDINATES = {
    "half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF,
    "half_pixel_symmetric": lambda i, n, m: (i + HALF) * n / m - HALF,
    "pytorch_half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF if m > 1 else 0,
    "align_corners": lambda i, n, m: Fraction(i * (n - 1), max(m - 1, 1)),
    "asymmetric": lambda i, n, m: Fraction(i * n, m),
}
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def ramp(*shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


def resized(path, x, *operands, opset=19, **attributes):
    g = Graph(x=(x.dtype, x.shape))
    g.save(path, g("Resize", "x", *operands, **attributes), opset=opset)
    return ew.Session(path, threads=1).run({"x": x}).popitem()[1]


@pytest.mark.parametrize(("transform", "rounding"), [*itertools.product(COORDINATES, ROUNDINGS)])
def test_nearest_settles_ties_exactly(path, transform, rounding):
    pairs = list(itertools.product([2, 7, 14, 20, 26, 110], [1, 3, 6, 10, 22, 46, 82]))
    g = Graph(x=(1, 1, 1, 110))
    modes = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
    outputs = [
        g("Resize", g("Slice", "x", [0], [n], [3]), None, None, [1, 1, 1, m], **modes)
        for n, m in pairs
    ]
    session = ew.Session(g.save(path, *outputs, opset=19), threads=1)
    for (n, m), y in zip(pairs, session.run({"x": ramp(1, 1, 1, 110)}).values(), strict=True):
        wanted = [ROUNDINGS[rounding](COORDINATES[transform](i, n, m)) for i in range(m)]
        assert y.ravel().tolist() == np.clip(wanted, 0, n - 1).tolist(), (n, m)


def test_a_tie_survives_the_rounding_of_its_scale(path):
    y = resized(path, ramp(20), None, [0.3], nearest_mode="round_prefer_ceil")
    assert y.tolist() == [1, 5, 8, 11, 15, 18]


def test_nearest_keeps_all_bits(path):
    x = np.array([2**62 + 1, -(2**53) - 1])
    assert resized(path, x, None, None, [4]).tolist() == x.repeat(2).tolist()


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [(0.5, 2), (1.5, 0.6), (0.7, 1), (0.4, 0.6), (2.5, 3)])
def test_opset_10_rounds_each_axis_its_own_way(path, mode, scales):
    g = Graph(x=(1, 2, 9, 7))
    g.save(path, g("Resize", "x", np.float32([1, 1, *scales]), mode=mode), opset=10)
    assert_matches(path, {"x": ramp(1, 2, 9, 7)})


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_shrinking_with_align_corners_keeps_the_corners(path, mode):
    x, transform = noise(0, 1, 2, 7, 11), {"coordinate_transformation_mode": "align_corners"}
    y = resized(path, x, None, [1, 1, 0.5, 0.4], mode=mode, **transform)
    np.testing.assert_allclose(y[..., ::2, ::3], x[..., ::6, ::10], atol=1e-6)
    assert_matches(path, {"x": x})


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(("size", "antialias"), [(6, 1), (6, 0), (37, 0)])
def test_integers_are_rounded_and_saturated(path, dtype, mode, size, antialias):
    low, high = max(np.iinfo(dtype).min, -1000), min(np.iinfo(dtype).max, 1000)
    x = np.where(noise(0, 1, 2, 4, 4) < 0, low, high).repeat(4, 2).repeat(4, 3).astype(dtype)
    y = resized(path, x, None, None, [1, 2, size, size], mode=mode, antialias=antialias)
    (exact,) = ReferenceEvaluator(str(path)).run(None, {"x": np.float64(x)})
    limits = np.iinfo(dtype)
    assert y.dtype == dtype
    np.testing.assert_allclose(y, np.clip(exact, limits.min, limits.max), rtol=0, atol=0.51)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("roi", "attributes"),
    [
        (None, {"antialias": 1}),
        (
            [0, 0, 0.1, 0.05, 1, 1, 0.93, 1],
            {"coordinate_transformation_mode": "tf_crop_and_resize"},
        ),
    ],
)
def test_a_pixel_reaches_only_the_outputs_that_read_it(path, poison, roi, attributes):
    def run(value):
        x = np.zeros((1, 2, 24, 30), np.float32)
        x[0, 1, 11, 0] = x[0, 1, 11, 14] = value
        return resized(path, x, roi, None, [1, 2, 14, 17], mode="linear", **attributes)

    reached = run(1) != 0
    assert 0 < reached.sum() <= 16
    np.testing.assert_array_equal(run(poison), np.where(reached, poison, 0))


def test_antialiasing_exports_for_the_htp(path, tmp_path):
    x = noise(0, 1, 3, 17, 20)
    y = resized(path, x, None, None, [1, 3, 5, 7], mode="linear", antialias=1)
    ew.export(path, tmp_path / "htp.onnx", "htp", compiler=False)
    np.testing.assert_allclose(
        reference(tmp_path / "htp.onnx", {"x": x}).popitem()[1], y, atol=1e-5
    )
