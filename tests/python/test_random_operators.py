"""Random operators give their distributions, and follow the session's seed."""

import numpy as np
import pytest

import edgewise as ew
from models import Graph

COUNT = 40_000
ZEROS = {"x": np.zeros(COUNT, np.float32)}


def draw(tmp_path, operator, *inputs, x=ZEROS["x"], **attributes):
    g = Graph(x=x.shape)
    path = g.save(tmp_path / "m.onnx", g(operator, *inputs, name="y", **attributes))
    return ew.Session(path).run({"x": x})["y"]


@pytest.mark.parametrize("like", [False, True])
def test_normal_and_uniform_noise(like, tmp_path):
    suffix, inputs, shape = ("Like", ["x"], {}) if like else ("", [], {"shape": [COUNT]})
    normal = draw(tmp_path, "RandomNormal" + suffix, *inputs, mean=1.0, scale=2.0, **shape)
    shares = [np.mean(normal < 1 + 2 * z) for z in (-2, -1, 0, 1, 2)]
    np.testing.assert_allclose(shares, [0.0228, 0.1587, 0.5, 0.8413, 0.9772], atol=0.008)
    assert abs(np.corrcoef(normal[:-1], normal[1:])[0, 1]) < 0.02

    uniform = draw(
        tmp_path, "RandomUniform" + suffix, *inputs, low=-1.0, high=3.0, dtype=11, **shape
    )
    assert uniform.dtype == np.float64
    counts, _ = np.histogram(uniform, 4, (-1, 3))
    assert counts.sum() == COUNT
    np.testing.assert_allclose(counts / COUNT, 0.25, atol=0.008)


def test_bernoulli_and_multinomial(tmp_path):
    hits = draw(tmp_path, "Bernoulli", "x", x=np.tile(np.float32([0, 0.3, 1]), (COUNT, 1)))
    np.testing.assert_allclose(hits.mean(0), [0, 0.3, 1], atol=0.008)
    logits = np.log(np.float32([[1, 2, 5]])) + 7
    classes = draw(tmp_path, "Multinomial", "x", x=logits, sample_size=COUNT)
    np.testing.assert_allclose(np.bincount(classes[0]) / COUNT, [1 / 8, 2 / 8, 5 / 8], atol=0.008)


def test_each_node_run_and_seed_draws_its_own_numbers(cli, tmp_path):
    g = Graph(x=("n",))
    a, b = g("RandomNormalLike", "x", name="a"), g("RandomNormalLike", "x", name="b")
    path = g.save(tmp_path / "m.onnx", a, b)

    def runs(model, **options):
        session = ew.Session(model, **options)
        return np.array([list(session.run(ZEROS).values()) for _ in range(2)]).reshape(4, COUNT)

    seven = runs(path, seed=7, threads=1)
    correlations = np.corrcoef(np.concatenate([seven, runs(path, seed=8)]))
    np.testing.assert_allclose(correlations, np.eye(8), atol=0.025)
    ew.compile(path, tmp_path / "m.ewm", {"x": [COUNT]})
    np.testing.assert_array_equal(runs(tmp_path / "m.ewm", seed=7, threads=2), seven)

    np.save(tmp_path / "x.npy", ZEROS["x"])
    cli("run", path, "--input", tmp_path / "x.npy", "--seed", "7", "--output-dir", tmp_path / "out")
    (written,) = (tmp_path / "out").rglob("a.*")
    assert written.read_bytes().endswith(seven[0].tobytes())
