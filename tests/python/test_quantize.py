"""`ew.quantize`: each technique must earn its place, and each hazard must be harmless."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import edgewise as ew
from models import Graph
from oracle import noise, reference, weights

IMAGE = (1, 8, 12, 12)
TOKENS = (1, 24, 32)
PLAIN = {"equalize": False, "smooth": False, "compensate_rounding": False, "correct_bias": False}
# With so large a budget no layer is raised, and a technique is seen alone.
UNMIXED = {"error_budget": 100.0}


class Case:
    """A saved float model, and a function from a seed to its inputs."""

    def __init__(self, folder, graph, outputs, feed):
        self.model = graph.save(folder / "float.onnx", *outputs)
        self.output = folder / "int8.onnx"
        self.feed = feed

    def quantize(self, **options):
        samples = (self.feed(seed) for seed in range(32))
        return ew.quantize(self.model, self.output, samples=samples, **options)

    def pairs(self):
        """The first output of both models, on inputs that calibration did not see."""
        session = ew.Session(self.output, threads=1)
        feeds = [self.feed(seed) for seed in range(100, 108)]
        exact = [next(iter(reference(self.model, feed).values())) for feed in feeds]
        return np.stack(exact), np.stack([next(iter(session.run(f).values())) for f in feeds])

    def sqnr(self, **options):
        self.quantize(**options)
        return sqnr(*self.pairs())

    def operators(self):
        return [node.op_type for node in onnx.load(self.output).graph.node]


def sqnr(exact, actual):
    return 10 * np.log10(np.sum(exact**2) / (np.sum((actual - exact) ** 2) + 1e-30))


def feed_of(shape):
    return lambda seed: {"x": noise(seed, *shape)}


def conv(g, x, seed, outputs=8, inputs=8, size=3, gain=1.0, **attributes):
    filters = np.float32(weights(seed, outputs, inputs, size, size) * gain)
    bias = noise(seed + 50, outputs) * np.abs(filters).max(axis=(1, 2, 3))
    return g("Conv", x, filters, bias, pads=[size // 2] * 4, **attributes)


@pytest.fixture
def cnn(tmp_path):
    g = Graph(x=IMAGE)
    a = g("Relu", conv(g, "x", 1, name="stem"))
    a = g("MaxPool", a, kernel_shape=[2, 2], strides=[2, 2])
    b = conv(g, g("Relu", conv(g, a, 2, name="block.0")), 3, name="block.1")
    y = g("Flatten", g("GlobalAveragePool", g("Relu", g("Add", a, b))))
    y = g("Gemm", y, weights(4, 10, 8), transB=1, name="head")
    return Case(tmp_path, g, [y], feed_of(IMAGE))


def precisions(report):
    return {layer["name"]: layer["precision"] for layer in report["layers"]}


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy", "enhanced"])
def test_each_method_gives_a_standard_model(cnn, method):
    assert cnn.sqnr(method=method) > 30
    onnx.checker.check_model(cnn.output, full_check=True)
    (theirs,) = reference(cnn.output, cnn.feed(100)).values()
    assert sqnr(theirs, cnn.pairs()[1][0]) > 35


def test_a_cnn_stays_in_integers(cnn):
    report = cnn.quantize()
    assert report["int8_mac_share"] == 1
    assert report["samples"] == 32
    assert [layer["macs"] for layer in report["layers"]] == [82944, 20736, 20736, 80]
    assert all(layer["sqnr_db"] > 25 for layer in report["layers"])
    assert report["output_sqnr_db"] == pytest.approx(sqnr(*cnn.pairs()), abs=3)
    steps = [step for step in ew.Session(cnn.output).plan()["steps"] if not step["copy"]]
    assert len(steps) == 7  # The input's Quantize, four layers and two pools.


def test_the_report_shows_clipping(cnn):
    first = cnn.quantize(method="percentile", percentile=90, **UNMIXED)["layers"][0]
    assert first["clipped_share"] == pytest.approx(0.1, abs=0.02)


def test_containers_go_in_and_out(cnn, tmp_path):
    cnn.quantize()
    expected = cnn.pairs()[1]
    source, cnn.output = cnn.model, tmp_path / "int8.ewm"
    ew.compile(source, tmp_path / "float.ewm")
    for model in (source, tmp_path / "float.ewm"):
        ew.quantize(model, cnn.output, samples=map(cnn.feed, range(32)))
        np.testing.assert_array_equal(cnn.pairs()[1], expected)


UNEVEN = np.geomspace(1, 1 / 100, 8).reshape(8, 1, 1, 1)


@pytest.mark.parametrize("activation", ["Relu", "HardSwish"])
def test_equalization_saves_narrow_channels(tmp_path, activation):
    g = Graph(x=IMAGE)
    y = g(activation, conv(g, "x", 1, gain=UNEVEN))
    y = g("Conv", y, np.float32(weights(2, 8, 1, 3, 3) / UNEVEN), group=8)
    case = Case(tmp_path, g, [y], feed_of(IMAGE))
    assert case.sqnr(equalize=False, **UNMIXED) + 12 < case.sqnr(**UNMIXED)
    assert ("Mul" in case.operators()) == (activation != "Relu")


def test_factors_pass_through_a_gate_and_a_residual(tmp_path):
    g = Graph(x=IMAGE)
    undo = 1 / UNEVEN.reshape(1, 8, 1, 1)
    a = g("Relu", conv(g, "x", 1, gain=UNEVEN))
    mean = g("GlobalAveragePool", a)
    a = g("Mul", a, g("Sigmoid", g("Conv", mean, np.float32(weights(2, 8, 8, 1, 1) * undo))))
    a = g("Add", a, g("Conv", a, np.float32(weights(3, 8, 8, 1, 1) * undo * UNEVEN)))
    case = Case(
        tmp_path, g, [g("Conv", a, np.float32(weights(4, 8, 8, 1, 1) * undo))], feed_of(IMAGE)
    )
    assert case.sqnr(equalize=False, **UNMIXED) + 12 < case.sqnr(**UNMIXED)


def test_smoothing_tames_an_outlier_channel(tmp_path):
    g = Graph(x=TOKENS)
    gain = np.ones(32, np.float32)
    gain[5] = 60
    y = g("LayerNormalization", "x", gain, np.zeros(32, np.float32))
    case = Case(tmp_path, g, [g("MatMul", y, weights(1, 32, 32) / gain[:, None])], feed_of(TOKENS))
    assert case.sqnr(smooth=False, **UNMIXED) + 12 < case.sqnr(**UNMIXED)
    assert "Mul" not in case.operators()


def linear_case(folder, feed):
    g = Graph(x=TOKENS)
    return Case(folder, g, [g("MatMul", "x", weights(1, 32, 32))], feed)


def test_rounding_errors_cancel_on_correlated_inputs(tmp_path):
    case = linear_case(tmp_path, lambda seed: {"x": noise(seed, 1, 24, 6) @ noise(999, 6, 32)})
    nearest = case.sqnr(weight_bits=4, **PLAIN, **UNMIXED)
    assert (
        case.sqnr(weight_bits=4, **PLAIN | {"compensate_rounding": True}, **UNMIXED) > nearest + 4
    )


def test_bias_correction_removes_the_mean_error(tmp_path):
    case = linear_case(tmp_path, lambda seed: {"x": noise(seed, *TOKENS) + 3})
    plain = case.sqnr(weight_bits=4, **PLAIN, **UNMIXED)
    assert case.sqnr(weight_bits=4, **PLAIN | {"correct_bias": True}, **UNMIXED) > plain + 8


class TestMixedPrecision:
    @pytest.fixture
    def fragile(self, tmp_path):
        """The small layer reads a large offset, which takes most of its input's range."""
        g = Graph(x=IMAGE)
        y = g("Relu", conv(g, "x", 1, outputs=32, name="large"))
        y = g("Conv", y, weights(2, 8, 32, 3, 3), np.full(8, 100, np.float32), name="offset")
        differences = np.float32(np.eye(8) - np.roll(np.eye(8), 1, 1)).reshape(8, 8, 1, 1)
        return Case(tmp_path, g, [g("Conv", y, differences, name="small")], feed_of(IMAGE))

    @pytest.mark.parametrize(("budget", "raised"), [(None, "a32w8"), (0.03, "a16w8")])
    def test_only_the_fragile_layer_is_raised(self, fragile, budget, raised):
        assert fragile.sqnr(**UNMIXED) < 20
        report = fragile.quantize(error_budget=budget)
        assert precisions(report) == {"large": "a8w8", "offset": "a8w8", "small": raised}
        assert sqnr(*fragile.pairs()) > 30

    @pytest.mark.parametrize("decibels", [25, 45, 65, 110])
    def test_a_budget_is_met(self, cnn, decibels):
        report = cnn.quantize(error_budget=10 ** (-decibels / 20), weight_bits=4)
        assert report["output_sqnr_db"] >= decibels
        assert sqnr(*cnn.pairs()) > decibels - 3

    def test_overrides(self, cnn, tmp_path):
        file = tmp_path / "bits.json"
        file.write_text(json.dumps({"b*oc*.*": "w4", "*ck.1": "a16w8", "head": "float"}))
        report = cnn.quantize(overrides=file, **UNMIXED)
        assert list(precisions(report).values()) == ["a8w8", "a8w4", "a16w8", "float"]
        assert sqnr(*cnn.pairs()) > 25

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ('{"tail": "a8"}', "'tail' matches no"),
            ('{"hea?": "a8"}', "matches no"),
            ('{"[h]ead": "a8"}', "matches no"),
            ('{"head": "a7"}', "a7"),
            ('{"head": "w8a8"}', "w8a8"),
            ('{"head": ' + "[" * 20 + "]" * 20 + "}", "nested too deeply"),
            ("[", "JSON object"),
        ],
    )
    def test_bad_overrides(self, cnn, tmp_path, text, message):
        (tmp_path / "bits.json").write_text(text)
        with pytest.raises(ew.InputError, match=message):
            cnn.quantize(overrides=tmp_path / "bits.json")


def test_encodings_replace_calibration(cnn, tmp_path):
    file = tmp_path / "encodings.json"
    cnn.quantize(encodings_out=file, **PLAIN)
    expected = cnn.pairs()[1]
    written = json.loads(file.read_text())
    assert {"x", "relu_1"} <= set(written["activation_encodings"])
    assert [len(channels) for channels in written["param_encodings"].values()].count(8) == 3

    unlike = [{"x": noise(seed, *IMAGE) / 2} for seed in range(4)]
    ew.quantize(cnn.model, cnn.output, samples=unlike, encodings_in=file, **PLAIN)
    assert sqnr(expected, cnn.pairs()[1]) > 50


class TestHazards:
    def test_the_largest_products_do_not_saturate(self, tmp_path):
        g = Graph(x=(1, 64))
        y = g("MatMul", "x", np.full((64, 16), 127, np.float32))
        case = Case(tmp_path, g, [y], lambda seed: {"x": 255 * np.float32([np.arange(64) != seed])})
        assert case.quantize(method="minmax")["int8_mac_share"] == 1
        np.testing.assert_array_equal(case.pairs()[1], 2_072_640)

    @pytest.mark.parametrize("stride", [1, 2])
    def test_a_transposed_convolution_has_scales_by_output(self, tmp_path, stride):
        g = Graph(x=(1, 3, 8, 8))
        gains = np.geomspace(1, 1e-4, 64, dtype=np.float32).reshape(1, 64, 1, 1)
        y = g("ConvTranspose", "x", noise(1, 3, 64, 3, 3) * gains, strides=[stride] * 2)
        case = Case(tmp_path, g, [y], feed_of((1, 3, 8, 8)))
        case.quantize(**UNMIXED)
        exact, actual = case.pairs()
        assert sqnr(exact / gains, actual / gains) > 38

    def test_a_bias_survives_tiny_weights(self, tmp_path):
        g = Graph(x=IMAGE)
        y = g("Conv", "x", weights(1, 8, 8, 3, 3) * np.float32(1e-7), np.full(8, 5, np.float32))
        case = Case(tmp_path, g, [y], feed_of(IMAGE))
        case.quantize()
        np.testing.assert_allclose(case.pairs()[1], 5, rtol=1e-5)
        np.testing.assert_allclose(reference(case.output, case.feed(0))[y], 5, rtol=1e-5)

    @pytest.mark.parametrize("method", ["minmax", "percentile", "entropy", "enhanced"])
    def test_zero_ranges_get_finite_scales(self, tmp_path, method):
        g = Graph(x=IMAGE)
        silent = g("Relu", g("Conv", "x", weights(1, 8, 8, 1, 1), np.full(8, -99, np.float32)))
        filters = weights(2, 8, 8, 1, 1)
        filters[3] = 0
        y = g("Add", conv(g, silent, 3), g("Conv", "x", filters))
        case = Case(tmp_path, g, [y], feed_of(IMAGE))
        assert case.sqnr(method=method, **UNMIXED) > 35
        graph = onnx.load(case.output).graph
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        scales = [constants[n.input[1]] for n in graph.node if n.op_type == "DequantizeLinear"]
        assert len(scales) >= 5
        assert all(np.all((scale > 0) & np.isfinite(scale)) for scale in scales)

    @pytest.mark.parametrize("is_read_by_a_layer", [False, True])
    def test_scores_beside_boxes_keep_their_resolution(self, tmp_path, is_read_by_a_layer):
        g = Graph(x=IMAGE)
        boxes = conv(g, "x", 1, outputs=4, gain=300)
        y = g("Concat", boxes, g("Sigmoid", conv(g, "x", 2, outputs=4)), axis=1)
        if is_read_by_a_layer:
            y = g("Conv", y, np.float32([1 / 675] * 4 + [1] * 4).reshape(8, 1, 1, 1), group=8)
        case = Case(tmp_path, g, [y], feed_of(IMAGE))
        case.quantize(**UNMIXED)
        exact, actual = case.pairs()
        assert np.abs(actual - exact)[:, :, 4:].mean() < 1 / 255

    @pytest.mark.parametrize("blocked", [-np.inf, np.finfo(np.float32).min])
    def test_a_mask_sets_no_scale(self, tmp_path, blocked):
        g = Graph(x=TOKENS, mask=(1, 24, 24))
        q, k, v = (g("MatMul", "x", weights(seed, 32, 32)) for seed in range(3))
        scores = g("Add", g("MatMul", q, g("Transpose", k, perm=[0, 2, 1])), "mask")
        y = g("MatMul", g("MatMul", g("Softmax", scores), v), weights(3, 32, 32))
        mask = np.triu(np.full((1, 24, 24), blocked, np.float32), 1)
        case = Case(tmp_path, g, [y], lambda seed: {"x": noise(seed, *TOKENS), "mask": mask})
        assert case.sqnr(**UNMIXED) > 30


def test_a_float16_model_gets_the_scales_of_its_float32_twin(tmp_path):
    """Gains that were folded in float16 would round the weights twice."""
    scales = []
    for dtype, code in (
        (np.float16, onnx.TensorProto.FLOAT16),
        (np.float32, onnx.TensorProto.FLOAT),
    ):
        filters = np.float16(weights(0, 8, 8, 3, 3)).astype(dtype)
        gains = np.float16(noise(1, 8, 1, 1)).astype(dtype)
        g = Graph(x=IMAGE)
        y = g("Mul", g("Conv", g("Cast", "x", to=code), filters), gains)
        case = Case(tmp_path, g, [g("Cast", y, to=onnx.TensorProto.FLOAT)], feed_of(IMAGE))
        case.quantize()
        stored = onnx.load(case.output).graph.initializer
        scales += [numpy_helper.to_array(t) for t in stored if t.name.endswith("weight_scale")]
    np.testing.assert_array_equal(*scales)


class TestErrors:
    @pytest.mark.parametrize(
        ("third", "message"),
        [
            ({"x": np.full(IMAGE, np.nan, np.float32)}, "sample 3: input 'x' holds NaN"),
            ({"x": np.full(IMAGE, np.inf, np.float32)}, "sample 3: .* NaN or infinity"),
            ({"x": noise(0, 1, 8, 12, 13)}, "sample 3: input 'x' must have the shape"),
            ({"x": np.zeros(IMAGE)}, "sample 3: input 'x' must be float32"),
            ({}, "sample 3: input 'x' is missing"),
        ],
    )
    def test_a_bad_sample_is_named(self, cnn, third, message):
        samples = [cnn.feed(0), cnn.feed(1), third, cnn.feed(3), cnn.feed(4)]
        with pytest.raises(ew.InputError, match=message):
            ew.quantize(cnn.model, cnn.output, samples)
        assert not cnn.output.exists()

    def test_no_samples(self, cnn):
        with pytest.raises(ew.InputError, match="no samples"):
            ew.quantize(cnn.model, cnn.output, samples=[])

    def test_a_quantized_model_is_refused(self, cnn, tmp_path):
        cnn.quantize()
        with pytest.raises(ew.InputError, match="quantized already"):
            ew.quantize(cnn.output, tmp_path / "again.onnx", samples=[cnn.feed(0)])


def test_for_the_htp_open_dimensions_follow_the_first_sample(tmp_path, capfd):
    g = Graph(x=(1, 8, "height", "width"))
    case = Case(tmp_path, g, [conv(g, "x", 1)], feed_of(IMAGE))
    assert case.sqnr(target="htp") > 35
    assert tuple(ew.Session(case.output).inputs[0].shape) == IMAGE
    assert "need fixed sizes" in capfd.readouterr().err


def test_memory_does_not_grow_with_the_samples(tmp_path):
    g = Graph(x=(1, 8, 128, 128))  # Half a megabyte.
    model = g.save(tmp_path / "m.onnx", conv(g, "x", 1, outputs=1, size=1))
    script = """if True:
        import sys, numpy as np, edgewise as ew
        x = np.random.default_rng(0).random((1, 8, 128, 128), np.float32)
        for count in (40, 400):
            ew.quantize(sys.argv[1], sys.argv[2], ({"x": np.roll(x, i)} for i in range(count)))
            print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    command = [sys.executable, "-c", script, model, tmp_path / "q.onnx"]
    few, many = map(int, subprocess.check_output(command).split())
    assert many - few < 20_000  # Kilobytes; the samples are 180,000 more.


@pytest.mark.parametrize("cpu", ["portable", None])
def test_narrow_strided_convolutions_stay_in_bytes_and_cost_less(tmp_path, cpu):
    """Conversions between such layers would cost more than int8 saves. The times are modelled."""
    shape = (1, 3, 640, 640)
    g, y = Graph(x=shape), "x"
    for layer, inputs in enumerate([3, 16, 16, 16, 16]):
        y = g("Relu", g("Conv", y, weights(layer, 16, inputs, 3, 3), strides=[2, 2], pads=[1] * 4))
    files = [g.save(tmp_path / "float.onnx", y), tmp_path / "int8.onnx"]
    ew.quantize(*files, samples=map(feed_of(shape), range(4)), **UNMIXED)
    plain, quantized = (ew.Session(file, cpu=cpu).plan()["steps"] for file in files)
    assert [step["op"] for step in quantized if not step["copy"]] == ["Quantize", *["QConv"] * 5]
    assert sum(s["modelled_ms"] for s in quantized) < sum(s["modelled_ms"] for s in plain)


@pytest.mark.parametrize("option", ["html", "encodings_out"])
@pytest.mark.parametrize("victim", ["float.onnx", "int8.onnx"])
def test_a_side_output_replaces_no_model(cnn, tmp_path, monkeypatch, option, victim):
    monkeypatch.chdir(tmp_path)
    before = cnn.model.read_bytes()
    with pytest.raises(ew.Error, match=victim):
        cnn.quantize(**{option: f"./{victim}"})
    assert cnn.model.read_bytes() == before
    assert not cnn.output.exists()
