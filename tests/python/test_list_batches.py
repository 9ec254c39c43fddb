"""Lines of an input list that run as one fixed batch each get their own result.

Most sizes are 2, like the batch, so that no size gives the batch axis away.
"""

import numpy as np
import pytest

from exit_codes import UNSUPPORTED
from models import Graph
from oracle import assert_close, noise, reference, weights

LINES = 3


def recurrent(operator, gates, outputs):
    def build(g, batch):
        steps = g("Transpose", g("Reshape", "x", [batch, 2, 4]), perm=[1, 0, 2])
        w, r = noise(1, 2, gates * 2, 4), noise(2, 2, gates * 2, 2)
        return g.many(operator, outputs, steps, w, r, hidden_size=2, direction="bidirectional")

    return build


def attention(g, batch):
    heads = g("Transpose", "x", perm=[0, 2, 1, 3])
    scores = g("Softmax", g("MatMul", heads, g("Transpose", heads, perm=[0, 1, 3, 2])))
    return [g("Transpose", g("MatMul", scores, heads), perm=[1, 0, 2, 3])]


def convolutions(g, batch):
    y = g("Relu", g("Conv", "x", weights(0, 2, 2, 3, 3), pads=[1] * 4))
    y = g("Resize", g("Add", y, "x"), None, [1.0, 1.0, 2.0, 2.0], mode="linear")
    y = g("ConvTranspose", g("MaxPool", y, kernel_shape=[2, 2]), weights(1, 2, 2, 2, 2))
    y = g("InstanceNormalization", y, noise(2, 2), noise(3, 2))
    return [y, g("Gemm", weights(4, 2, 2), g("Flatten", g("GlobalMaxPool", y)), transB=1)]


def volumes(g, batch):
    y = g("Conv", g("Unsqueeze", "x", [1]), weights(0, 2, 1, 3, 3, 3), pads=[1] * 6)
    return [g("AveragePool", y, kernel_shape=[2, 2, 2])]


def quantized(g, batch):
    def rounded(y):
        grid = 0.02, np.uint8(128)
        return g("DequantizeLinear", g("QuantizeLinear", y, *grid), *grid)

    w = g("DequantizeLinear", np.int8([3, -5, 7, 2]).reshape(2, 2, 1, 1), 0.137, np.int8(0))
    return [rounded(g("Add", rounded(g("Conv", rounded("x"), w)), rounded("x")))]


def own_filters(g, batch):
    picture, filters = g("Reshape", "x", [1, -1, 2, 2]), g("Sigmoid", "x")
    return [g("Conv", picture, filters, group=batch, pads=[1] * 4)]


def one_by_one(g, batch):
    items = [g("Gather", "x", i) for i in range(batch)]
    return [g("Concat", *(g("Softmax", item, axis=0) for item in items), axis=1)]


def selections(g, batch):
    best, places = g.many("TopK", 2, "x", [1], axis=1)
    rows = g("Gather", noise(0, 2, 2), g("ArgMax", "x", axis=3, keepdims=0))
    return [best, places, rows, g("GatherElements", g("Neg", "x"), places, axis=1)]


def assignments(g, batch):
    places = [[i, 1] for i in range(batch)]
    update = g("Exp", g("GatherND", "x", places))
    return [g("ScatterND", "x", places, update, reduction=how) for how in ("none", "add")]


def best_token(g, offsets):
    """Picks from all lines' tokens, as x[arange(batch), ids.argmax(-1)] is exported."""
    best = g("ArgMax", g("Reshape", g("ReduceMax", "x", axes=[3]), [0, 4]), axis=1, keepdims=0)
    return g("Gather", g("Reshape", "x", [-1, 2]), g("Add", best, offsets))


def pooled_tokens(g, batch):
    lines, tokens = np.arange(batch), g("Reshape", "x", [batch, 4, 2])
    positive = g("Cast", g("Greater", g("Flatten", "x"), 0.0), to=7)
    count = g("Min", g("ReduceSum", positive, [1]), [3])
    last = g("Mod", g("Sub", count, [1]), [4])
    return [
        best_token(g, lines * 4),
        best_token(g, (lines - batch) * 4),
        g("GatherND", tokens, g("Concat", lines[:, None], count, axis=1)),
        g("Gather", g("Reshape", "x", [-1, 2]), g("Add", last, lines[:, None] * 4)),
    ]


def dynamically_quantized(g, x):
    q, scale, zero_point = g.many("DynamicQuantizeLinear", 3, x)
    sums = g("MatMulInteger", q, np.int8([[3, -5], [7, 2]]), zero_point)
    return g("Mul", g("Cast", sums, to=1), g("Mul", scale, 0.1))


def min_max_scaled(g):
    low = g("ReduceMin", "x")
    return g("Div", g("Sub", "x", low), g("Sub", g("ReduceMax", "x"), low))


SEPARATE = {
    "transposes": lambda g, _: [g("Transpose", "x", perm=p) for p in ([1, 0, 2, 3], [3, 2, 1, 0])],
    "merged": lambda g, _: [g("Reshape", "x", [-1]), g("Reshape", "x", [-1, 2])],
    "interleaved": lambda g, _: [g("Reshape", g("Transpose", "x", perm=[1, 0, 2, 3]), [-1, 4])],
    "doubled": lambda g, _: [g("Concat", "x", g("Neg", "x"), axis=0)],
    "reversed": lambda g, _: [g("Slice", "x", [-1], [-9], [0], [-1])],
    "padded": lambda g, _: [g("Pad", g("CumSum", "x", 1), [0, 1, 0, 0, 0, 0, 0, 1])],
    "reduced": lambda g, _: [g("ReduceMean", "x", axes=[1, 2, 3], keepdims=0)],
    "constant": lambda g, _: [g("Neg", noise(0, 2, 2)), g("Neg", "x")],
    "sampled": lambda g, _: [g("GridSample", "x", g("Tanh", "x"))],
    "lstm": recurrent("LSTM", 4, 3),
    "gru": recurrent("GRU", 3, 2),
    **{f.__name__: f for f in (attention, convolutions, volumes, quantized)},
    **{f.__name__: f for f in (own_filters, one_by_one, selections, assignments, pooled_tokens)},
}

MIXED = {
    "sum": lambda g: g("ReduceSum", "x", [0], keepdims=0, name="mix"),
    "centred": lambda g: g("Sub", "x", g("ReduceMean", "x", axes=[0], name="mix")),
    "softmax": lambda g: g("Softmax", "x", axis=0, name="mix"),
    "pairs": lambda g: g("Gemm", g("Flatten", "x"), g("Flatten", "x"), transB=1, name="mix"),
    "crossed": lambda g: g("Add", "x", g("Transpose", "x", perm=[1, 0, 2, 3]), name="mix"),
    "resized": lambda g: g("Resize", "x", None, [2.0, 1.0, 1.0, 1.0], mode="linear", name="mix"),
    "chosen": lambda g: g("Gather", "x", g("ArgMax", "x", axis=1), name="mix"),
    "steps": lambda g: g(
        "RNN", g("Reshape", "x", [2, 2, 4]), noise(0, 1, 2, 4), noise(1, 1, 2, 2), hidden_size=2
    ),
    "overlapping": lambda g: best_token(g, [0, 3]),
    "neighbours": lambda g: best_token(g, [4, 0]),
    "scaled": lambda g: g("Add", dynamically_quantized(g, "x"), min_max_scaled(g)),
    "first": lambda g: g("Gather", "x", 0),
    "folded": lambda g: g("Reshape", g("Slice", g("Flatten", "x"), [0], [3], [1]), [3, 2]),
}


@pytest.fixture
def items(tmp_path):
    items = [noise(seed, 1, 2, 2, 2) for seed in range(LINES)]
    for i, item in enumerate(items):
        item.tofile(tmp_path / f"{i}.raw")
    return items


@pytest.fixture
def run(cli, tmp_path, items):
    def run(model, *flags, heading="", lines=None, code=0):
        lines = lines or [f"{i}.raw" for i in range(LINES)]
        (tmp_path / "list.txt").write_text("\n".join([heading, *lines]))
        flags += "--input-list", "list.txt", "--output-dir", "out", "--output-format", "npy"
        flags += "--raw-layout", "model"
        return cli("run", model, *flags, "--threads", "1", code=code, cwd=tmp_path).stderr

    return run


def result(tmp_path, line, names):
    return {name: np.load(tmp_path / f"out/Result_{line}/{name}.npy") for name in names}


def model_of(build, batch, path):
    g = Graph(x=(batch, 2, 2, 2))
    return g.save(path, *build(g, batch))


@pytest.mark.parametrize("form", ["onnx", "as written", "container"])
@pytest.mark.parametrize("name", SEPARATE)
def test_each_line_gets_what_it_would_get_alone(cli, run, items, tmp_path, name, form):
    model = model_of(SEPARATE[name], 2, tmp_path / "batch.onnx")
    names = list(reference(model, {"x": np.concatenate(items[:2])}))
    if form == "container":
        cli("compile", model, "-o", model := tmp_path / "batch.ewm")
    run(model, *(["--as-written"] if form == "as written" else []))
    alone = model_of(SEPARATE[name], 1, tmp_path / "alone.onnx")
    for line, item in enumerate(items):
        expected = dict(zip(names, reference(alone, {"x": item}).values(), strict=True))
        assert_close(result(tmp_path, line, names), expected)
    assert not (tmp_path / f"out/Result_{LINES}").exists()


@pytest.mark.parametrize("name", MIXED)
def test_an_output_that_is_not_one_lines_is_refused_or_left_out(run, items, tmp_path, name):
    g = Graph(x=(2, 2, 2, 2))
    mixed = MIXED[name](g)
    model = g.save(tmp_path / "m.onnx", mixed, g("Neg", "x", name="y"))
    message = run(model, code=UNSUPPORTED)
    assert f"output '{mixed}' cannot be split" in message
    assert "whole batch" in message
    assert not (tmp_path / "out").exists()

    run(model, heading="%y")
    assert_close(result(tmp_path, 2, ["y"]), {"y": -items[2]})


@pytest.mark.parametrize("form", ["onnx", "as written", "container"])
def test_lines_share_the_scales_of_dynamic_quantization(cli, run, items, tmp_path, form):
    g = Graph(x=(2, 2, 2, 2))
    y = dynamically_quantized(g, g("Relu", dynamically_quantized(g, "x")))
    q, scale, zero_point = g.many("DynamicQuantizeLinear", 3, "x")
    sums = g("ConvInteger", q, np.uint8([3, 5, 7, 2]).reshape(1, 2, 2, 1), zero_point)
    z = g("Mul", g("Cast", sums, to=1), scale)
    model = g.save(tmp_path / "m.onnx", y, z)
    whole = reference(model, {"x": np.concatenate(items[:2])})
    if form == "container":
        cli("compile", model, "-o", model := tmp_path / "m.ewm")
    run(model, *(["--as-written"] if form == "as written" else []))
    for line in range(2):
        expected = {name: rows[line : line + 1] for name, rows in whole.items()}
        assert_close(result(tmp_path, line, [y, z]), expected)


def test_the_node_that_mixes_lines_is_named(run, tmp_path):
    g = Graph(x=(2, 2, 2, 2))
    model = g.save(tmp_path / "m.onnx", g("Exp", MIXED["centred"](g)))
    assert "node 'mix'" in run(model, code=UNSUPPORTED)


def test_sizes_that_depend_on_a_batchs_values_are_refused(run, tmp_path):
    g = Graph(x=(2, 2, 2, 2))
    assert "whole batch" in run(g.save(tmp_path / "m.onnx", g("NonZero", "x")), code=UNSUPPORTED)


def test_files_of_whole_batches_give_whole_outputs(run, items, tmp_path):
    g = Graph(x=(2, 2, 2, 2))
    model = g.save(tmp_path / "m.onnx", MIXED["sum"](g))
    np.concatenate(items[:2]).tofile(tmp_path / "both.raw")
    run(model, lines=["both.raw"])
    assert_close(result(tmp_path, 0, ["mix"]), {"mix": (items[0] + items[1])[0]})


@pytest.mark.parametrize("is_container", [False, True])
def test_batches_may_differ_in_their_other_sizes(cli, run, tmp_path, is_container):
    g = Graph(x=(2, "length"))
    model = g.save(tmp_path / "m.onnx", g("Reshape", g("Transpose", "x"), [-1], name="y"))
    if is_container:
        shapes = "--shape", "x=2,2", "--shape", "x=2,5"
        cli("compile", model, *shapes, "-o", model := tmp_path / "m.ewm")
    rows = [noise(i, 1, length) for i, length in enumerate([2, 2, 3, 3])]
    for i, row in enumerate(rows):
        np.save(tmp_path / f"{i}.npy", row)
    run(model, lines=[f"{i}.npy" for i in range(len(rows))])
    for line, row in enumerate(rows):
        assert_close(result(tmp_path, line, ["y"]), {"y": row[0]})


def test_a_raw_file_that_fits_an_item_and_a_batch_is_refused(run, items, tmp_path):
    g = Graph(x=(2, "length"))
    model = g.save(tmp_path / "m.onnx", g("Neg", "x", name="y"))
    assert "--shape" in run(model, code=1)
    run(model, "--shape", "x=2,8")
    assert_close(result(tmp_path, 1, ["y"]), {"y": -items[1].reshape(1, 8)})


@pytest.mark.parametrize("offset", range(-9, 6))
def test_an_index_is_followed_only_if_it_cannot_leave_its_line(run, tmp_path, offset):
    g = Graph(x=(2, 2, 2, 2))
    model = g.save(tmp_path / "m.onnx", best_token(g, [0, offset]))
    assert ("cannot be split" in run(model, code=(0, UNSUPPORTED))) == (offset not in (-4, 4))
