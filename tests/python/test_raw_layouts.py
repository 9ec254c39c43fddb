"""A raw picture's order comes from --raw-layout or the container, and is never assumed."""

import numpy as np
import pytest

from models import Graph
from oracle import noise, weights

NHWC = (0, 2, 3, 1)


@pytest.fixture
def command(cli, tmp_path):
    return lambda *words, code=0: cli(*words, code=code, cwd=tmp_path).stderr


@pytest.fixture
def identity(tmp_path):
    def identity(shape, dtype=np.float32):
        g = Graph(x=(dtype, shape))
        return g.save(tmp_path / "m.onnx", g("Identity", "x", name="y"))

    return identity


@pytest.fixture
def read(command, tmp_path):
    """What the model's output is for a raw file of `array`. No notice may come with it."""

    def read(model, array, *flags):
        array.tofile(tmp_path / "x.raw")
        flags += "--output-dir", "out", "--output-format", "npy"
        assert command("run", model, "--input", "x.raw", *flags) == ""
        return np.load(tmp_path / "out/Result_0/y.npy")

    return read


@pytest.mark.parametrize(
    "words",
    [
        "run m.onnx --input x.raw",
        "run m.onnx --input-list list.txt --output-dir out",
        "bench m.onnx --input x.raw",
        "compare m.onnx m.onnx --input x.raw",
        "quantize m.onnx --input-list list.txt -o q.onnx",
    ],
)
@pytest.mark.parametrize("shape", [(1, 3, 2, 5), (1, 4, 2, 5), (2, 3, 2, 5), (1, 3, 5, 3)])
def test_each_command_refuses_a_picture_of_unknown_order(command, tmp_path, words, shape):
    g = Graph(x=shape)
    g.save(tmp_path / "m.onnx", g("Conv", "x", weights(0, 2, shape[1], 1, 1)))
    noise(0, *shape).tofile(tmp_path / "x.raw")
    (tmp_path / "list.txt").write_text("x.raw")
    assert "--raw-layout nhwc" in command(*words.split(), code=1)


def test_the_option_gives_the_order(identity, read):
    x = noise(0, 1, 3, 2, 5)
    for shape in (x.shape, (1, 3, "height", 5)):
        assert np.array_equal(read(identity(shape), x, "--raw-layout", "nchw"), x)
        assert np.array_equal(read(identity(shape), x.transpose(NHWC), "--raw-layout", "nhwc"), x)
    last = x.transpose(NHWC)
    assert np.array_equal(read(identity(last.shape), x, "--raw-layout", "nchw"), last)


def test_single_pictures_fill_a_batch_in_the_order_given(command, identity, tmp_path):
    x, model = noise(0, 1, 3, 2, 5), identity((2, 3, 2, 5))
    x.transpose(NHWC).tofile(tmp_path / "x.raw")
    (tmp_path / "list.txt").write_text("x.raw")
    words = "run", model, "--input-list", "list.txt", "--output-dir", "."
    assert "--raw-layout nhwc" in command(*words, code=1)
    command(*words, "--raw-layout", "nhwc")
    assert (tmp_path / "Result_0/y.raw").read_bytes() == x.tobytes()


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 1, 4, 5), np.float32),
        ((2, 3, 1, 1), np.float32),
        ((1, 4, 5, 3), np.uint8),
        ((1, 8, 4, 5), np.float32),
        ((1, 3, 4, 5), np.int64),
        ((1, 3, 20), np.float32),
    ],
)
def test_other_tensors_need_no_option(identity, read, shape, dtype):
    x = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    assert np.array_equal(read(identity(shape, dtype), x), x)


@pytest.mark.parametrize("shape", [(1, 3, 2, 5), (1, 3, 3, 5), (1, 4, 4, 5), (1, 8, 2, 5)])
@pytest.mark.parametrize("stored", ["nchw", "nhwc"])
def test_a_container_keeps_the_order_it_was_compiled_for(command, identity, read, shape, stored):
    x = noise(0, *shape)
    files = {"nchw": x, "nhwc": x.transpose(NHWC)}
    command("compile", identity(shape), "--input-layout", stored, "-o", "first.ewm")
    command("compile", "first.ewm", "-o", "m.ewm")
    assert np.array_equal(read("m.ewm", files[stored]), x)
    for layout, array in files.items():
        assert np.array_equal(read("m.ewm", array, "--raw-layout", layout), x)


def test_quantizing_uses_and_keeps_a_containers_order(command, read, tmp_path):
    g = Graph(x=(1, 3, 4, 5))
    w = weights(0, 4, 3, 1, 1)
    g.save(tmp_path / "m.onnx", g("Conv", "x", w, name="y"))
    (tmp_path / "samples").mkdir()
    for i in range(32):
        noise(i, 1, 3, 4, 5).tofile(tmp_path / f"samples/{i}.raw")
    command("compile", "m.onnx", "--input-layout", "nchw", "-o", "m.ewm")
    command("quantize", "m.ewm", "--input-list", "samples", "-o", "q.ewm")
    x = noise(0, 1, 3, 4, 5)
    expected = np.einsum("oi,nihw->nohw", w[..., 0, 0], x)
    np.testing.assert_allclose(read("q.ewm", x), expected, atol=0.05)
