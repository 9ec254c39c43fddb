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


def convolved(g, channels, spatial=2, size=2):
    return lambda x: g("Conv", x, weights(0, 2, channels, *[size] * spatial))


def two_frames(g):
    frames = g.many("Split", 2, g("Div", "x", 255.0), axis=1)
    return g("Sub", *map(convolved(g, 3), frames))


def focus(g):
    parts = [g("Slice", "x", [i, j], [99, 99], [2, 3], [2, 2]) for i in (0, 1) for j in (0, 1)]
    return convolved(g, 20)(g("Concat", *parts, axis=1))


def from_nhwc(channels):
    return lambda g: convolved(g, channels)(g("Transpose", "x", perm=[0, 3, 1, 2]))


def normalized(g):
    y = g("Sub", g("ReduceMean", "x", axes=[2, 3]), g("Gather", "x", [4, 3, 2, 1, 0], axis=1))
    y = g("Resize", g("Pad", y, [0, 0, 1, 1] * 2, mode="reflect"), None, [1.0, 1.0, 1.5, 1.5])
    return convolved(g, 5)(y)


# The input's shape, its axis of channels, where the other order has that, and what reads it.
CONVOLVED = {
    "six channels": ((1, 6, 4, 5), 1, -1, lambda g: convolved(g, 6)("x")),
    "three columns": ((1, 6, 3, 3), 1, -1, lambda g: convolved(g, 6)("x")),
    "pointwise": ((1, 6, 4, 5), 1, -1, lambda g: convolved(g, 6, size=1)("x")),
    "two frames": ((2, 6, 4, 5), 1, -1, two_frames),
    "focus": ((1, 5, 4, 6), 1, -1, focus),
    "normalized": ((1, 5, 4, 6), 1, -1, normalized),
    "no batch": ((3, 4, 5), 0, -1, lambda g: convolved(g, 3)(g("Unsqueeze", "x", [0]))),
    "video": ((1, 3, 4, 5, 6), 1, -1, lambda g: convolved(g, 3, spatial=3)("x")),
    "frames": ((1, 2, 3, 4, 5), 2, -1, lambda g: convolved(g, 3)(g("Reshape", "x", [2, 3, 4, 5]))),
    "rgba": ((1, 8, 8, 4), -1, 1, from_nhwc(4)),
    "three rows": ((1, 3, 5, 6), -1, 1, from_nhwc(6)),
}


@pytest.mark.parametrize("is_container", [False, True])
@pytest.mark.parametrize("name", CONVOLVED)
def test_a_convolution_shows_the_channels(command, read, tmp_path, name, is_container):
    shape, channels, elsewhere, build = CONVOLVED[name]
    g = Graph(x=shape)
    model = g.save(tmp_path / "m.onnx", g("Identity", "x", name="y"), build(g))
    if is_container:
        command("compile", model, "-o", model := "m.ewm")
    x = noise(0, *shape)
    own, other = ("nhwc", "nchw") if channels == -1 else ("nchw", "nhwc")
    for order in (own, "model", f"x={own}"):
        assert np.array_equal(read(model, x, "--raw-layout", order), x)
    moved = np.moveaxis(x, channels, elsewhere)
    assert np.array_equal(read(model, moved, "--raw-layout", other), x)
    if own == "nhwc":
        assert np.array_equal(read(model, x), x)
    else:
        assert "--raw-layout nhwc" in command("run", model, "--input", "x.raw", code=1)


@pytest.mark.parametrize("shape", [(1, 6, 3, 3), (1, 6, 4, 4), (1, 6, 10, 3)])
def test_an_images_order_does_not_move_other_inputs(command, tmp_path, shape):
    g = Graph(image=(1, 3, 8, 8), K=shape)
    outputs = g("Identity", "image", name="y"), g("Identity", "K", name="z")
    g.save(tmp_path / "m.onnx", *outputs, convolved(g, 3)("image"))
    image, cameras = noise(0, 1, 3, 8, 8), noise(1, *shape)
    cameras.tofile(tmp_path / "K.raw")
    files = {"nchw": image, "nhwc": image.transpose(NHWC)}
    image.tofile(tmp_path / "i.raw")
    words = "run", "m.onnx", "--input", "image=i.raw", "K=K.raw", "--output-dir", "."
    assert "--raw-layout image=nchw" in command(*words, code=1)
    assert "--raw-layout K=model" in command(*words, "--raw-layout", "nchw", code=1)
    assert "'k'" in command(*words, "--raw-layout", "k=model", code=1)
    for orders in (["image=nchw"], ["image=nhwc"], ["nhwc"], ["nchw", "K=model"]):
        files[orders[0][-4:]].tofile(tmp_path / "i.raw")
        command(*words, *(f"--raw-layout={order}" for order in orders))
        assert (tmp_path / "Result_0/y.raw").read_bytes() == image.tobytes()
        assert (tmp_path / "Result_0/z.raw").read_bytes() == cameras.tobytes()


@pytest.mark.parametrize("shape", [(3, 8, 8), (1, 3, 2, 8, 8), (1, 6, 8, 8), (1, 3, 5, 3)])
def test_an_order_that_cannot_be_followed_is_refused(command, identity, read, shape):
    x, model = noise(0, *shape), identity(shape)
    assert np.array_equal(read(model, x, "--raw-layout", "model"), x)
    for order in ("nhwc", "x=nhwc"):
        assert "x=model" in command("run", model, "--input", "x.raw", "--raw-layout", order, code=1)


@pytest.mark.parametrize("shape", [(1, 8, 8, 4), (1, 8, 8, 3), (1, 8, 8, 1), (1, 1, 8, 8)])
def test_nhwc_files_for_nhwc_or_grey_inputs_are_not_moved(identity, read, shape):
    x = noise(0, *shape)
    assert np.array_equal(read(identity(shape), x, "--raw-layout", "nhwc"), x)


@pytest.mark.parametrize("is_container", [False, True])
@pytest.mark.parametrize("heads", [3, 4, 8])
def test_a_cache_of_keys_is_no_image(command, read, tmp_path, heads, is_container):
    g = Graph(x=(1, heads, "past", 6))
    keys = g("Concat", "x", noise(1, 1, heads, 1, 6), axis=2)
    scores = g("MatMul", g("Tanh", keys), g("Transpose", keys, perm=[0, 1, 3, 2]))
    attended = g("MatMul", g("Softmax", scores), keys)
    model = g.save(tmp_path / "m.onnx", g("Identity", "x", name="y"), attended)
    if is_container:
        command("compile", model, "--shape", f"1,{heads},5,6", "-o", model := "m.ewm")
    x = noise(0, 1, heads, 5, 6)
    assert np.array_equal(read(model, x), x)
    assert np.array_equal(read(model, x, "--raw-layout", "nhwc"), x)


def test_several_sets_of_shapes_may_state_the_models_order(command, identity, read):
    model = identity((1, 3, "height", 5))
    words = "compile", model, "--shape", "x=1,3,2,5", "--shape", "x=1,3,4,5", "-o", "m.ewm"
    assert "own layouts" in command(*words, "--input-layout", "x=nhwc", code=1)
    command(*words, "--input-layout", "x=nchw")
    x = noise(0, 1, 3, 4, 5)
    assert np.array_equal(read("m.ewm", x), x)
    assert np.array_equal(read("m.ewm", x.transpose(NHWC), "--raw-layout", "nhwc"), x)


@pytest.mark.parametrize("seed", range(20))
def test_the_channels_are_followed_through_random_nodes(read, tmp_path, seed):
    random = np.random.default_rng(seed)
    x = noise(seed, *random.integers([1, 2, 3, 3], [3, 7, 7, 7]))
    files = {"nchw": x, "nhwc": x.transpose(NHWC)}
    own, order = ("nchw", np.arange(4)) if seed % 2 else ("nhwc", np.array(NHWC))
    g, y = Graph(x=files[own].shape), "x"
    for _ in range(4):
        turn = random.permutation(4)
        y, order = g("Transpose", y, perm=turn.tolist()), order[turn]
        axis = int(np.flatnonzero(order == random.integers(2, 4))[0])
        y = [
            g("Tanh", y),
            g("Concat", y, g("Neg", y), axis=axis),
            g("Slice", y, [-1], [-999], [axis], [-1]),
            g("Reshape", g("Exp", g("Flatten", y, axis=axis)), g("Shape", y)),
        ][random.integers(4)]
    y = convolved(g, x.shape[1])(g("Transpose", y, perm=np.argsort(order).tolist()))
    model = g.save(tmp_path / "m.onnx", g("Identity", "x", name="y"), y)
    for layout, array in files.items():
        assert np.array_equal(read(model, array, "--raw-layout", layout), files[own])
