"""`quantize` on models that are not one graph of fixed sizes, and on what must stay float."""

import json
import random

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

import edgewise as ew
from models import Graph
from oracle import noise, reference, weights
from profiling import was_compiled

UNEVEN = np.geomspace(1, 1 / 100, 16, dtype=np.float32)


@pytest.fixture
def check(tmp_path):
    """Quantizes a model, and compares it on other samples in Edgewise and in ONNX Runtime."""

    def check(model, feed, limit=0.05, **options):
        source, output = tmp_path / "float.onnx", tmp_path / "int8.onnx"
        onnx.save(model, source)
        report = ew.quantize(source, output, map(feed, range(24)), **options)
        onnx.checker.check_model(output, full_check=True)
        feeds = [feed(seed) for seed in range(100, 112)]
        exact = [reference(source, each) for each in feeds]
        for run in (ew.Session(output, threads=1).run, lambda each: reference(output, each)):
            found = [run(each) for each in feeds]
            for name in exact[0]:
                a, b = (np.concatenate([y[name] for y in all], None) for all in (exact, found))
                assert np.linalg.norm(np.float64(b) - a) <= limit * np.linalg.norm(np.float64(a))
        return report

    return check


def parsed(text, **constants):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18, "my": 1]>\n' + text)
    model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in constants.items())
    return model


def mlp(g, x, outputs=16):
    hidden = g("Relu", g("Add", g("MatMul", x, weights(1, 32, 16).T), noise(3, 32)))
    return g("MatMul", hidden, weights(2, outputs, 32).T)


def tokens(seed):
    return {"x": noise(seed, 12, 16)}


def rows(seed):
    return {"x": noise(seed, 1 + seed % 23, 16)}


def image(seed):
    return {"x": noise(seed, 1 + seed % 2, 8, 9 + seed % 5, 8 + seed % 7)}


def test_open_sizes_stay_open_under_their_names(check, tmp_path):
    g = Graph(x=("length", 16))
    model = g.model(mlp(g, "x"))
    onnx.helper.set_model_props(model, {"labels": "a,b"})
    assert check(model, rows)["int8_mac_share"] == 1
    written = onnx.load(tmp_path / "int8.onnx")
    assert written.graph.input == model.graph.input
    assert written.metadata_props == model.metadata_props


@pytest.mark.parametrize("shape", [("length", 16), ("length", "width"), None])
def test_a_container_stays_open_and_keeps_its_ranges(tmp_path, shape):
    g = Graph(x=shape or (1,))
    if not shape:
        g.inputs[0].type.tensor_type.ClearField("shape")
    source, output = g.save(tmp_path / "m.onnx", mlp(g, "x")), tmp_path / "int8.ewm"
    ew.compile(source, tmp_path / "m.ewm", shapes={"x": (range(1, 65), 16)})
    ew.quantize(tmp_path / "m.ewm", output, map(rows, range(24)))
    session = ew.Session(output, profile=True)
    for feed in ({"x": noise(0, length, 16)} for length in (1, 7, 64)):
        (exact,), (found,) = reference(source, feed).values(), session.run(feed).values()
        assert np.linalg.norm(found - exact) < 0.05 * np.linalg.norm(exact)
    assert not was_compiled(session)
    with pytest.raises(ew.InputError, match="compiled for"):
        session.run({"x": noise(0, 65, 16)})


@pytest.mark.parametrize("feed", [rows, tokens])
def test_an_input_without_a_rank_takes_that_of_the_samples(tmp_path, feed):
    g = Graph(x=(1,))
    g.inputs[0].type.tensor_type.ClearField("shape")
    source, output = g.save(tmp_path / "m.onnx", mlp(g, "x")), tmp_path / "int8.ewm"
    ew.quantize(source, output, map(feed, range(24)))
    (exact,) = reference(source, feed(50)).values()
    (found,) = ew.Session(output).run(feed(50)).values()
    assert np.linalg.norm(found - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("first", [0, 1])
def test_a_small_first_sample_hides_no_layer(check, first):
    g = Graph(x=("length", 16))
    y = g("Relu", g("MatMul", "x", weights(0, 16, 16) * UNEVEN))
    model = g.model(g("MatMul", y, weights(1, 16, 16) / UNEVEN[:, None]))
    report = check(model, lambda seed: rows(seed + 8) if seed else {"x": noise(0, first, 16)})
    assert report["int8_mac_share"] == 1


@pytest.mark.parametrize("blocked", [-np.inf, -1e9, -1e4])
def test_a_mask_in_an_output_hides_no_error(blocked, tmp_path):
    g = Graph(x=(12, 16), mask=(12, 16))
    source = g.save(tmp_path / "m.onnx", g("Add", mlp(g, "x"), "mask"))
    masks = np.float32(np.where(noise(0, 24, 12, 16) > 0.5, blocked, 0))
    samples = (tokens(seed) | {"mask": mask} for seed, mask in enumerate(masks))
    assert 30 < ew.quantize(source, tmp_path / "q.onnx", samples)["output_sqnr_db"] < 50


def test_a_container_with_a_fixed_input_beside_an_open_one(tmp_path):
    g = Graph(x=("length", 16), z=("one", "width"))
    source, output = g.save(tmp_path / "m.onnx", mlp(g, g("Add", "x", "z"))), tmp_path / "int8.ewm"
    ew.compile(source, tmp_path / "m.ewm", shapes={"x": (range(1, 65), 16), "z": (1, 16)})
    feeds = [rows(seed) | {"z": noise(seed, 1, 16)} for seed in range(25)]
    ew.quantize(tmp_path / "m.ewm", output, feeds[:24])
    (exact,) = reference(source, feeds[24]).values()
    (found,) = ew.Session(output).run(feeds[24]).values()
    assert np.linalg.norm(found - exact) < 0.05 * np.linalg.norm(exact)


def test_a_sample_that_does_not_fit_an_open_input_is_named(tmp_path):
    g = Graph(x=("length", 16))
    source = g.save(tmp_path / "m.onnx", mlp(g, "x"))
    with pytest.raises(ew.InputError, match="sample 2: input 'x' must have shape"):
        ew.quantize(source, tmp_path / "q.onnx", [rows(0), {"x": noise(0, 3, 17)}])


def random_cnn(seed, shape):
    """Blocks as exporters spell them, with channels of uneven ranges for equalization to scale."""
    pick, g = random.Random(seed).choice, Graph(x=shape)
    numbers = iter(range(100 * seed, 100 * seed + 100))

    def conv(x, side, group=1):
        filters = weights(next(numbers), 8, 8 // group, side, side)
        y = g("Conv", x, filters, pads=[side // 2] * 4, group=group)
        gains, shifts = UNEVEN[:8] * pick([1, -1]), noise(next(numbers), 8) * UNEVEN[:8] / 4
        if pick([0, 1]):
            return g("BatchNormalization", y, gains, shifts, shifts / 2, np.ones(8, np.float32))
        return g("Add", g("Mul", y, gains.reshape(8, 1, 1)), shifts.reshape(1, 8, 1, 1))

    def activate(x):
        kind = pick(["Relu", "LeakyRelu", "Silu", "HardSwish"])
        return g("Mul", x, g("Sigmoid", x)) if kind == "Silu" else g(kind, x)

    y = activate(conv("x", 3))
    for _ in range(3):
        kind = pick(["residual", "gate", "pool", "depthwise", "concat", "transposed"])
        if kind == "residual":
            y = g("Relu", g("Add", y, conv(y, 1)))
        elif kind == "gate":
            y = g("Mul", y, g("Sigmoid", conv(g("GlobalAveragePool", y), 1)))
        elif kind == "pool":
            y = g(pick(["MaxPool", "AveragePool"]), y, kernel_shape=[2, 2])
        elif kind == "depthwise":
            y = activate(conv(y, 3, group=8))
        elif kind == "concat":
            y = g("Concat", y, activate(conv(y, 1)), axis=3)
        else:
            y = g("ConvTranspose", y, weights(next(numbers), 8, 8, 2, 2), strides=[2, 2])
    return g.model(g("Conv", y, weights(0, 8, 8, 1, 1) / UNEVEN[:8].reshape(8, 1, 1)))


@pytest.mark.parametrize("seed", range(12))
def test_an_open_cnn_is_quantized_as_well_as_a_fixed_one(check, seed):
    fixed = check(random_cnn(seed, (1, 8, 9, 8)), lambda i: {"x": noise(i, 1, 8, 9, 8)}, 0.1)
    report = check(random_cnn(seed, ("n", 8, "h", "w")), image, 0.1)
    assert report["output_sqnr_db"] > fixed["output_sqnr_db"] - 4


@pytest.mark.parametrize(
    ("opset", "options"),
    [(9, {}), (11, {}), (13, {}), (17, {"activation_bits": 16}), (21, {"weight_bits": 4})],
)
def test_the_opset_stays_and_the_layers_run_on_integers(check, tmp_path, opset, options):
    g = Graph(x=("length", 16))
    y = g("Relu", g("Gemm", "x", weights(0, 16, 16), noise(1, 1, 16), alpha=0.5, beta=2.0))
    check(g.model(mlp(g, y), opset=opset), rows, 0.2 if opset == 21 else 0.05, **options)
    opsets = {each.domain: each.version for each in onnx.load(tmp_path / "int8.onnx").opset_import}
    assert opsets == {"": opset} | ({} if opset in (13, 21) else {"com.microsoft": 1})
    steps = ew.Session(tmp_path / "int8.onnx", shapes={"x": (5, 16)}).plan()["steps"]
    assert sum(step["op"] == "QLinear" for step in steps) == (0 if opset == 17 else 3)


def test_a_float16_model_keeps_its_ports(check):
    g = Graph(x=(np.float16, ("length", 16)))
    y = g(
        "MatMul", g("Relu", g("MatMul", "x", np.float16(weights(0, 16, 16)))), np.eye(16, dtype="e")
    )
    report = check(g.model(y), lambda seed: {"x": np.float16(rows(seed)["x"])})
    assert report["int8_mac_share"] == 1


BRANCHES = """
g (float[12,16] x, bool c) => (float[12,16] y) {
    sums = MatMul(x, first)
    a = Relu(sums)
    b = If (c) <
        then_branch = t () => (float[12,16] u) { u = MatMul(a, second) },
        else_branch = e () => (float[12,16] u) { u = MatMul(a, third) }>
    y = MatMul(b, last)
}"""


@pytest.mark.parametrize("is_seen", [True, False])
def test_each_branch_is_right_whether_or_not_a_sample_takes_it(check, is_seen):
    """Equalization would like to scale the tensor that both read."""
    second, third = (weights(seed, 16, 16) / UNEVEN[:, None] for seed in (1, 2))
    first, last = weights(0, 16, 16) * UNEVEN, weights(3, 16, 16)
    model = parsed(BRANCHES, first=first, second=second, third=third, last=last)
    report = check(
        model, lambda i: tokens(i) | {"c": np.array(i % 2 == 0 or (not is_seen and i < 99))}
    )
    assert [layer["precision"] for layer in report["layers"]] == ["a8w8"] * (4 if is_seen else 3)


LOOP = """
g (float[?,16] x, int64 n) => (float[?,16] y, float[?,?,16] all) <bool yes = {1}> {
    y, all = Loop (n, yes, x) <body = b (int64 i, bool c, float[?,16] v)
                               => (bool d, float[?,16] w, float[?,16] seen) {
        d = Identity(c)
        seen = my.Block <slope = 0.5> (v, first)
        w = my.Block(seen, second)
    }>
}
<domain: "my", opset_import: ["": 18]>
Block <slope: float = 0.9> (x, w) => (y) {
    sums = MatMul(x, w)
    y = LeakyRelu <alpha: float = @slope> (sums)
}"""


def test_layers_in_functions_in_a_loop_are_calibrated_on_every_turn(check):
    first, second = (1.3 * np.linalg.qr(noise(seed, 16, 16))[0] for seed in (0, 1))
    model = parsed(LOOP, first=first, second=second)
    report = check(model, lambda seed: rows(seed) | {"n": np.array(1 + seed % 4)}, 0.06)
    assert [layer["precision"] for layer in report["layers"]] == ["a8w8"] * 2


def test_the_layers_around_a_recurrence_with_a_state(check):
    g = Graph(x=("steps", 16), state=(1, 1, 16))
    cell = [weights(seed, 48, 16)[None] for seed in (3, 4)]
    y, state = g.many(
        "GRU", 2, g("Unsqueeze", mlp(g, "x"), [1]), *cell, None, None, "state", hidden_size=16
    )
    report = check(g.model(mlp(g, y), state), lambda i: rows(i) | {"state": noise(i, 1, 1, 16)})
    assert [layer["precision"] for layer in report["layers"]] == ["a8w8"] * 4
    assert "it is a recurrence" in [part["reason"] for part in report["float_parts"]]


def test_a_pick_is_judged_by_what_it_picks_from(tmp_path):
    """The scores are close, so their order and the count of boxes change."""
    g = Graph(x=(200, 16))
    boxes = np.float32([[[i, 0, i + 4, 4] for i in range(200)]])
    scores = g("Reshape", g("Sigmoid", mlp(g, "x", outputs=1)), [1, 1, 200], name="scores")
    kept = g("NonMaxSuppression", boxes, scores, [200], [0.5], [0.5])
    source, output = g.save(tmp_path / "m.onnx", kept), tmp_path / "q.onnx"
    report = ew.quantize(source, output, ({"x": noise(seed, 200, 16)} for seed in range(16)))
    assert [each["name"] for each in report["outputs"]] == ["scores"]
    assert report["int8_mac_share"] == 1
    feed = {"x": noise(100, 200, 16)}
    exact, found = (set(ew.Session(path).run(feed)[kept][:, 2]) for path in (source, output))
    assert len(exact & found) > 0.85 * len(exact) > 10


@pytest.mark.parametrize("blocked", [-np.inf, np.finfo(np.float32).min, -1e9])
@pytest.mark.parametrize("height", [8, "height"])
def test_a_mask_between_layers_sets_no_scale(check, blocked, height):
    g = Graph(x=(1, 8, height, 8))
    mask = np.float32(np.where(np.arange(8) < 7, 0, blocked))
    y = g("Add", g("Conv", "x", weights(0, 8, 8, 1, 1)), mask)
    y = g("Conv", g("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2]), weights(1, 8, 8, 3, 3))
    assert check(g.model(y), lambda seed: {"x": noise(seed, 1, 8, 8, 8)})["int8_mac_share"] == 1


@pytest.mark.parametrize("length", [12, "length"])
class TestSize:
    def test_an_embedding_table_becomes_bytes(self, check, tmp_path, length):
        g = Graph(ids=(np.int64, (length,)))
        table = noise(0, 2000, 16) * np.geomspace(1, 100, 2000, dtype=np.float32)[:, None]
        y = g("LayerNormalization", g("Gather", table, "ids", name="words"), np.ones(16, "f"))
        ids = np.random.default_rng(0).integers(-2000, 2000, (200, 12))
        report = check(g.model(mlp(g, y)), lambda seed: {"ids": ids[seed]})
        assert report["tables"] == [
            {"name": "words", "weights": 32000, "weight_bits": 8, "reason": ""}
        ]
        assert (
            report["bytes"] == (tmp_path / "int8.onnx").stat().st_size < 0.4 * report["float_bytes"]
        )

    def test_a_table_of_exact_values_stays_float(self, check, length):
        g = Graph(ids=(np.int64, (length,)))
        y = g("Sin", g("Gather", 1000 * noise(0, 2000, 16), "ids"))
        ids = np.random.default_rng(0).integers(0, 2000, (200, 12))
        (table,) = check(g.model(mlp(g, y)), lambda seed: {"ids": ids[seed]})["tables"]
        assert (table["weight_bits"], table["reason"]) == (32, "rounding it harms the outputs")

    def test_shared_weights_are_stored_once(self, check, length):
        g, y = Graph(x=(length, 256)), "x"
        shared = g.constant(np.linalg.qr(noise(0, 256, 256))[0])
        for _ in range(6):
            y = g("LeakyRelu", g("MatMul", y, shared), alpha=0.9)
        report = check(g.model(y), lambda seed: {"x": noise(seed, 12, 256)})
        assert report["int8_mac_share"] == 1
        assert report["bytes"] < 0.35 * report["float_bytes"]


def test_smoothing_reaches_a_norm_that_a_residual_reads_too(check, tmp_path):
    g = Graph(x=("length", 16))
    gain = np.where(np.arange(16) == 5, np.float32(60), np.float32(1))
    y = g("LayerNormalization", "x", gain, np.zeros(16, np.float32))
    y = g("Add", g("MatMul", y, weights(1, 16, 16) / gain[:, None]), g("Div", y, gain))
    rough = check(g.model(y), rows, 1, smooth=False, error_budget=100)
    assert check(g.model(y), rows)["output_sqnr_db"] > rough["output_sqnr_db"] + 12
    steps = ew.Session(tmp_path / "int8.onnx", shapes={"x": (5, 16)}).plan()["steps"]
    assert not {"Mul", "Quantize"} & {step["op"] for step in steps}


def test_the_report_says_why_each_part_stays_float(cli, tmp_path):
    g = Graph(x=("length", 16))
    y = g("MatMul", "x", weights(0, 16, 16), name="kept")
    y = g("MatMul", g("MatMul", y, g("Transpose", y), name="gram"), mlp(g, "x"))
    g.save(tmp_path / "m.onnx", y)
    (tmp_path / "bits.json").write_text(json.dumps({"kept": "float"}))
    for seed in range(8):
        np.save(tmp_path / f"{seed}.npy", rows(seed + 5)["x"])
    (tmp_path / "list.txt").write_text("".join(f"{seed}.npy\n" for seed in range(8)))
    arguments = "m.onnx --input-list list.txt --overrides bits.json -o q.ewm --html page.html"
    printed = cli("quantize", *arguments.split(), cwd=tmp_path).stdout
    for text in (printed, (tmp_path / "page.html").read_text()):
        assert "the overrides or the encodings say so" in text
        assert "gram and 1 more" in text
        assert "it multiplies two computed tensors" in text
        assert "MB in float" in text
        assert "ms in float" in text
