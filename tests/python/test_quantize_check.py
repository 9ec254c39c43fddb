"""`quantize` checks what it writes on held-out samples, and never writes a ruined model."""

import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import edgewise as ew
from exit_codes import UNSUPPORTED
from models import Graph
from oracle import noise, reference, weights

IMAGE = (1, 3, 12, 12)
TARGETS = pytest.mark.parametrize("target", [None, "htp"])


def image(seed):
    return {"x": noise(seed, *IMAGE)}


def sound(seed):
    """A tone over faint noise, at one of several loudnesses."""
    random = np.random.default_rng(seed)
    wave = np.sin(np.arange(2048) * random.uniform(0.2, 2.8)) + 0.003 * noise(seed, 2048)
    return {"x": np.float32(wave * 10 ** random.uniform(-1.5, 0)).reshape(1, 1, -1)}


def conv(g, x, seed, outputs, inputs, **attributes):
    return g("Conv", x, weights(seed, outputs, inputs, 3, 3), pads=[1] * 4, **attributes)


def errors(model, output, feeds):
    """The relative RMS error of each output, in Edgewise against ONNX Runtime's float result."""
    session = ew.Session(output, threads=1)
    pairs = [(reference(model, feed), session.run(feed)) for feed in feeds]
    stacked = (np.float64([[a[name], b[name]] for a, b in pairs]) for name in pairs[0][0])
    return [np.linalg.norm(x[:, 1] - x[:, 0]) / np.linalg.norm(x[:, 0]) for x in stacked]


def precisions(report):
    return {layer["name"]: layer["precision"] for layer in report["layers"]}


@pytest.fixture
def output(tmp_path):
    return tmp_path / "int8.onnx"


@pytest.fixture
def cnn(tmp_path):
    g = Graph(x=IMAGE)
    y = conv(g, g("Relu", conv(g, "x", 0, 8, 3, name="first")), 1, 4, 8, name="y")
    return g.save(tmp_path / "cnn.onnx", y)


@pytest.fixture
def transcriber(tmp_path):
    """A spectrogram made of convolutions, its logarithm, and a small network with two heads."""
    g = Graph(x=(1, 1, 2048))
    basis = np.fft.rfft(np.diag(np.hanning(128)), axis=0)[1:33, None]
    real = g("Conv", "x", np.float32(basis.real), strides=[64], name="real")
    imaginary = g("Conv", "x", np.float32(basis.imag), strides=[64], name="imaginary")
    power = g("Add", g("Mul", real, real), g("Mul", imaginary, imaginary))
    y = g("Unsqueeze", g("Mul", g("Log", g("Add", power, 1e-10)), 0.1), [1])
    y = g("Relu", conv(g, y, 0, 8, 1, name="features"))
    notes, onsets = conv(g, y, 1, 2, 8, name="notes"), conv(g, y, 2, 2, 8, name="onsets")
    return g.save(tmp_path / "transcriber.onnx", notes, onsets)


@TARGETS
def test_only_the_front_end_of_an_audio_model_gets_more_bits(transcriber, output, target):
    fresh = [sound(seed) for seed in range(100, 116)]
    ew.quantize(transcriber, output, map(sound, range(48)), target=target, error_budget=100)
    assert min(errors(transcriber, output, fresh)) > 0.2

    report = ew.quantize(transcriber, output, map(sound, range(48)), target=target)
    assert max(errors(transcriber, output, fresh)) < 0.1
    assert [each["name"] for each in report["outputs"]] == ["notes", "onsets"]
    assert report["output_sqnr_db"] == min(each["sqnr_db"] for each in report["outputs"]) > 20
    raised = {name for name, bits in precisions(report).items() if bits != "a8w8"}
    assert raised == {"real", "imaginary"}


def test_layers_that_read_one_tensor_share_its_quantizer(transcriber, output):
    ew.quantize(transcriber, output, map(sound, range(8)), error_budget=100)
    reads = {node.name: node.input[0] for node in onnx.load(output).graph.node if node.input}
    assert reads["real"] == reads["imaginary"]


@TARGETS
def test_overrides_that_ruin_the_model_are_refused(transcriber, output, tmp_path, target):
    file = tmp_path / "bits.json"
    file.write_text(json.dumps({"real": "a8w8", "imaginary": "a8w8"}))
    output.write_text("an earlier result")
    before = sorted(tmp_path.iterdir())
    message = r"ruin.*output '(notes|onsets)' is off by.*'(real|imaginary)', which the overrides"
    with pytest.raises(ew.InputError, match=message):
        ew.quantize(transcriber, output, map(sound, range(16)), target=target, overrides=file)
    assert output.read_text() == "an earlier result"
    assert sorted(tmp_path.iterdir()) == before


def test_encodings_for_other_inputs_are_refused(cnn, output, tmp_path):
    file = tmp_path / "encodings.json"
    ew.quantize(cnn, output, map(image, range(8)), encodings_out=file)
    pixels = ({"x": 255 * image(seed)["x"]} for seed in range(8))
    with pytest.raises(ew.Error, match=r"ruin.*the input of layer '(first|y)'.*encodings"):
        ew.quantize(cnn, output, pixels, encodings_in=file)


def test_small_errors_in_many_layers_cost_no_layer(tmp_path, output, capfd):
    g, y = Graph(x=(64, 32)), "x"
    for seed in range(100):
        y = g("MatMul", y, np.linalg.qr(noise(seed, 32, 32))[0])
        y = g("LeakyRelu", y, alpha=0.95)
    report = ew.quantize(
        g.save(tmp_path / "m.onnx", y), output, ({"x": noise(seed, 64, 32)} for seed in range(8))
    )
    assert 12 < report["output_sqnr_db"] < 20
    assert report["int8_mac_share"] == 1
    assert "test the model's accuracy" in capfd.readouterr().err


def test_a_budget_that_allows_ruin_is_not_silent(transcriber, output, capfd):
    report = ew.quantize(transcriber, output, map(sound, range(16)), error_budget=100)
    assert report["output_sqnr_db"] < 20
    assert "% on held-out samples; test the model's accuracy" in capfd.readouterr().err


def test_the_command_fails_if_no_layer_can_stay_quantized(cli, tmp_path, files_under):
    g = Graph(x=(16, 16))
    y = g("MatMul", "x", weights(0, 16, 16), name="phase")
    g.save(tmp_path / "m.onnx", g("Sin", g("Mul", y, 1e3), name="y"))
    for seed in range(8):
        noise(seed, 16, 16).tofile(tmp_path / f"{seed}.raw")
    (tmp_path / "list.txt").write_text("".join(f"{seed}.raw\n" for seed in range(8)))
    before = files_under(tmp_path)
    arguments = ["m.onnx", "--input-list", "list.txt", "-o", "q.ewm", "--html", "page.html"]
    message = cli("quantize", *arguments, code=UNSUPPORTED, cwd=tmp_path).stderr
    assert all(part in message for part in ["output 'y'", "layer 'phase'", "--error-budget"])
    assert files_under(tmp_path) == before


def test_guilty_weights_stay_float_in_onnx_runtime_too(tmp_path, output):
    """One huge weight in each filter, on a silent input, sets the scale of the others."""
    g = Graph(x=(16, 16))
    matrix = weights(0, 16, 16)
    matrix[0] = 200
    y = g("Relu", g("MatMul", "x", matrix, name="guilty"))
    model = g.save(tmp_path / "m.onnx", g("MatMul", y, weights(1, 16, 16), name="innocent"))
    samples = [{"x": noise(seed, 16, 16) * (np.arange(16) > 0)} for seed in range(9)]
    report = ew.quantize(model, output, samples[:8], equalize=False)
    assert precisions(report) == {"guilty": "float", "innocent": "a8w8"}
    (exact,) = reference(model, samples[8]).values()
    (found,) = ort.InferenceSession(output).run(None, samples[8])
    assert np.linalg.norm(found - exact) < 0.03 * np.linalg.norm(exact)


class TestOutputs:
    @TARGETS
    @pytest.mark.parametrize(("function", "epsilon"), [("Sqrt", 0.0), ("Log", 1e-9)])
    def test_a_sum_of_squares_stays_in_the_domain(
        self, tmp_path, output, target, function, epsilon
    ):
        """Even on an input that is silent, as none of the samples is."""
        g = Graph(x=IMAGE)
        y = conv(g, "x", 0, 8, 3)
        y = g("Conv", g("Mul", y, y), np.abs(weights(1, 8, 8, 3, 3)))
        model = g.save(tmp_path / "m.onnx", g(function, g("Add", y, epsilon)))
        ew.quantize(model, output, map(image, range(16)), target=target)
        assert errors(model, output, [image(100)])[0] < 0.1
        (silent,) = ew.Session(output).run({"x": np.zeros(IMAGE, np.float32)}).values()
        assert np.isfinite(silent).all()

    @TARGETS
    def test_nan_from_one_sample_is_repaired(self, tmp_path, output, target):
        """Rounding makes the smallest inputs 0, and 0 / 0 is NaN."""
        g = Graph(x=(1, 16))
        y = g("MatMul", "x", weights(0, 16, 16), name="embed")
        y = g("Div", y, g("ReduceL2", y, axes=[1]))
        model = g.save(tmp_path / "m.onnx", g("MatMul", y, weights(1, 16, 16), name="head"))
        samples = [{"x": noise(seed, 1, 16) * (1e-8 if seed % 5 == 4 else 1)} for seed in range(64)]
        report = ew.quantize(model, output, samples, target=target)
        assert errors(model, output, samples)[0] < 0.1
        assert precisions(report)["head"] == "a8w8"

    def test_an_offset_hides_no_ruin(self, tmp_path, output):
        g = Graph(x=IMAGE)
        y = g("Conv", "x", weights(0, 8, 3, 3, 3), np.full(8, 300, np.float32))
        model = g.save(tmp_path / "m.onnx", g("Conv", y, np.full((1, 8, 1, 1), 1 / 8, np.float32)))
        ew.quantize(model, output, map(image, range(16)))
        (exact,) = reference(model, image(100)).values()
        (found,) = ew.Session(output).run(image(100)).values()
        assert np.std(found - exact) < np.std(exact) / 3

    @pytest.mark.parametrize("offset", [0, 300])
    @pytest.mark.parametrize("decision", ["ArgMax", "Greater"])
    def test_labels_are_compared_as_labels(self, tmp_path, output, decision, offset):
        """The offset takes most of the second layer's range."""
        g = Graph(x=IMAGE)
        y = g("Conv", "x", weights(0, 8, 3, 3, 3), np.full(8, offset, np.float32), name="first")
        differences = np.float32(np.eye(8) - np.roll(np.eye(8), 1, 1))
        y = g("Conv", y, differences.reshape(8, 8, 1, 1), name="second")
        y = g("ArgMax", y, axis=1) if decision == "ArgMax" else g("Greater", y, 0.0)
        model = g.save(tmp_path / "m.onnx", y)
        report = ew.quantize(model, output, map(image, range(16)))
        assert (precisions(report)["second"] == "a8w8") == (offset == 0)
        assert (
            np.mean(ew.Session(output).run(image(100))[y] == reference(model, image(100))[y]) > 0.9
        )

    def test_outputs_that_are_zero_or_masked_cost_no_layer(self, tmp_path, output, capfd):
        g = Graph(x=IMAGE)
        y = conv(g, "x", 0, 2, 3)
        masked = g("Add", y, np.float32([0, -np.inf]).reshape(2, 1, 1))
        model = g.save(tmp_path / "m.onnx", masked, g("Relu", g("Sub", y, 99.0), name="quiet"))
        report = ew.quantize(model, output, map(image, range(8)))
        assert report["int8_mac_share"] == 1
        assert 30 < report["output_sqnr_db"] < 60
        assert "output 'quiet' is 0 on all held-out samples" in capfd.readouterr().err

    def test_an_output_that_cannot_be_compared_is_refused(self, tmp_path, output):
        g = Graph(x=IMAGE)
        y = g("Sqrt", g("Sub", conv(g, "x", 0, 2, 3), 99.0), name="y")
        with pytest.raises(ew.InputError, match=r"sample \d: .*output 'y' NaN"):
            ew.quantize(g.save(tmp_path / "m.onnx", y), output, map(image, range(8)))


def row(seed):
    return {"x": noise(seed, 1, 32)}


def perceptron(g, matrix, bias=0):
    hidden = g("Relu", g("Gemm", "x", weights(0, 64, 32), transB=1, name="body"))
    bias = np.full(len(matrix), bias, np.float32)
    return g("Gemm", hidden, np.float32(matrix), bias, transB=1, name="head")


def column_errors(model, output, feeds, columns):
    """The RMS error of each column of the only output, as a share of its standard deviation."""
    exact, found = (
        np.float64([list(reference(file, feed).values()) for feed in feeds]).reshape(-1, columns)
        for file in (model, output)
    )
    return np.sqrt(np.mean((found - exact) ** 2, axis=0)) / exact.std(axis=0)


@TARGETS
class TestMixedRanges:
    @pytest.mark.parametrize(("count", "limit"), [(12, 0.2), (100, 0.1)])
    @pytest.mark.parametrize(
        ("scales", "offsets"),
        [
            ([300, 1], 0),
            ([1, 1e-4], 0),
            ([1e3] * 30 + [1], 0),
            (3.0 ** np.arange(8), 0),
            ([1, 1], [1000, 0]),
        ],
    )
    def test_each_column_of_a_regression_keeps_its_resolution(
        self, tmp_path, output, target, scales, offsets, count, limit
    ):
        g = Graph(x=(1, 32))
        y = perceptron(g, weights(2, len(scales), 64) * np.c_[scales], offsets)
        model = g.save(tmp_path / "m.onnx", y)
        report = ew.quantize(model, output, map(row, range(count)), target=target)
        fresh = [row(seed) for seed in range(200, 250)]
        assert column_errors(model, output, fresh, len(scales)).max() < limit
        assert precisions(report)["body"] == "a8w8"

    @pytest.mark.parametrize("shape", [(1, 12, 12, 6), (1, 144, 6), (1, 864)])
    def test_scores_beside_pixels_keep_their_resolution(self, tmp_path, output, target, shape):
        g = Graph(x=IMAGE)
        filters = weights(1, 6, 8, 1, 1)
        filters[:4] *= 200
        y = g("Conv", g("Relu", conv(g, "x", 0, 8, 3)), filters, np.float32([320] * 4 + [0] * 2))
        boxes, logits = g.many("Split", 2, y, [4, 2], axis=1)
        y = g("Transpose", g("Concat", boxes, g("Sigmoid", logits), axis=1), perm=[0, 2, 3, 1])
        model = g.save(tmp_path / "m.onnx", g("Reshape", y, list(shape)))
        report = ew.quantize(model, output, map(image, range(32)), target=target)
        assert column_errors(model, output, [image(100)], 6).max() < 0.05
        assert report["layers"][0]["precision"] == "a8w8"

    def test_ranges_that_mix_before_the_last_layer_are_found(self, tmp_path, output, target):
        g = Graph(x=(16, 2))
        y = g("MatMul", "x", np.eye(2, dtype=np.float32), name="mixed")
        model = g.save(tmp_path / "m.onnx", y, g("MatMul", g("Tanh", "x"), weights(0, 2, 8)))
        samples = [{"x": noise(seed, 16, 2) * np.float32([1000, 1])} for seed in range(33)]
        ew.quantize(model, output, samples[:32], target=target, equalize=False)
        exact, found = (reference(file, samples[32])[y][:, 1] for file in (model, output))
        assert np.linalg.norm(found - exact) < 0.1 * np.linalg.norm(exact)

    def test_the_report_gives_the_worst_part(self, tmp_path, output, target, capfd):
        g = Graph(x=(16, 2))
        y = g("MatMul", "x", np.eye(2, dtype=np.float32), name="y")
        samples = ({"x": noise(seed, 16, 2) * np.float32([1000, 1])} for seed in range(32))
        model = g.save(tmp_path / "m.onnx", y)
        report = ew.quantize(
            model, output, samples, target=target, equalize=False, error_budget=100
        )
        assert report["output_sqnr_db"] < 3
        assert "a small-valued part of output 'y' is off by" in capfd.readouterr().err

    @pytest.mark.parametrize("count", [8, 64])
    @pytest.mark.parametrize("ending", ["Identity", "Softmax", "Sigmoid", "Relu"])
    def test_rare_classes_and_dead_channels_cost_no_bits(
        self, tmp_path, output, target, ending, count
    ):
        g = Graph(x=(1, 32))
        matrix = weights(1, 500, 64)
        matrix[::50] = 0
        y = g(ending, perceptron(g, matrix, np.linspace(-8, 2, 500)))
        model = g.save(tmp_path / "m.onnx", y)
        samples = [row(seed) for seed in range(count)]
        report = ew.quantize(model, output, samples, target=target)
        assert report["int8_mac_share"] == 1
        ew.quantize(model, tmp_path / "plain.onnx", samples, target=target, error_budget=100)
        assert count == 8 or output.read_bytes() == (tmp_path / "plain.onnx").read_bytes()

    def test_the_weakest_features_of_an_embedding_cost_no_bits(self, tmp_path, output, target):
        g = Graph(x=(1, 32))
        scales = np.r_[np.ones(190), 0.6 ** np.arange(10)]
        model = g.save(tmp_path / "m.onnx", perceptron(g, weights(1, 200, 64) * np.c_[scales]))
        ew.quantize(model, output, map(row, range(64)), target=target)
        plain = tmp_path / "plain.onnx"
        ew.quantize(model, plain, map(row, range(64)), target=target, error_budget=100)
        assert output.read_bytes() == plain.read_bytes()

    def test_quiet_heat_maps_beside_pixels_cost_no_layer(self, tmp_path, output, target):
        g = Graph(x=IMAGE)
        y = g("Relu", conv(g, "x", 0, 8, 3))
        heat = g("Conv", y, weights(1, 4, 8, 1, 1), np.float32([-2, -5, -9, -14]))
        y = g("Concat", g("Mul", conv(g, y, 2, 2, 8), 100.0), g("Sigmoid", heat), axis=1)
        model = g.save(tmp_path / "m.onnx", y)
        report = ew.quantize(model, output, map(image, range(32)), target=target)
        assert report["int8_mac_share"] == 1
        assert report["output_sqnr_db"] > 25


class TestSamples:
    @pytest.mark.parametrize(
        ("samples", "message"),
        [
            ([image(0)], "1 given"),
            ([image(seed) for seed in range(3)], "3 given"),
            ([image(seed % 2) for seed in range(100)], "duplicates: 98"),
            ([{"x": np.full(IMAGE, i, np.float32)} for i in range(9)], "blank or constant: 9"),
            ([{"x": np.tile(noise(i, 1, 3, 1, 1), (12, 12))} for i in range(9)], "constant: 9"),
        ],
    )
    def test_too_few_are_refused(self, cnn, output, samples, message):
        with pytest.raises(ew.InputError, match=f"too few samples.*{message}.*at least 4"):
            ew.quantize(cnn, output, samples)
        assert not output.exists()

    def test_duplicates_change_nothing(self, cnn, output):
        once = ew.quantize(cnn, output, map(image, range(8)))
        assert (once["samples"], once["held_out_samples"]) == (8, 2)
        often = ew.quantize(cnn, output, [image(seed % 8) for seed in range(80)])
        assert often | {name: once[name] for name in ("float_ms", "quantized_ms")} == once

    def test_the_figures_come_from_samples_that_were_not_calibrated_on(self, cnn, output):
        """Each sample in turn is the largest. Min-max ranges clip it only if it is held out."""
        clipping = []
        for largest in range(8):
            samples = [image(seed) for seed in range(8)]
            samples[largest]["x"] *= 2
            report = ew.quantize(cnn, output, samples, "minmax", error_budget=100)
            is_clipped = report["layers"][0]["clipped_share"] > 0.1
            assert (report["output_sqnr_db"] < 20) == is_clipped
            clipping.append(is_clipped)
        assert sum(clipping) == report["held_out_samples"]

    def test_clipping_is_cured_without_leaving_int8(self, cnn, output):
        for largest in range(8):
            samples = [image(seed) for seed in range(8)]
            samples[largest]["x"] *= 3
            assert ew.quantize(cnn, output, samples)["int8_mac_share"] == 1
            assert errors(cnn, output, [samples[largest]])[0] < 0.05

    @TARGETS
    @pytest.mark.parametrize("period", [3, 4, 32])
    def test_samples_of_another_scale_hide_no_ruin(self, cnn, output, capfd, period, target):
        samples = [{"x": image(i)["x"] * (255 if i % period == 2 else 1)} for i in range(32)]
        ew.quantize(cnn, output, samples, target=target)
        assert "sample 3: input 'x' reaches 25" in capfd.readouterr().err
        assert errors(cnn, output, [image(100)])[0] < 0.1
        assert "DequantizeLinear" in {node.op_type for node in onnx.load(output).graph.node}

    def test_the_report_has_the_range_of_each_input(self, tmp_path, output):
        g = Graph(x=(4, 8), **{"<mask>": (4, 8)})
        y = g("Softmax", g("Add", g("MatMul", "x", weights(0, 8, 8)), "<mask>"))
        mask = np.where(np.tri(4, 8), np.float32(0), np.float32(-np.inf))
        arrays = np.stack([noise(seed, 4, 8) + 3 for seed in range(16)])
        samples = ({"x": x, "<mask>": mask} for x in arrays)
        page = tmp_path / "page.html"
        report = ew.quantize(g.save(tmp_path / "m.onnx", y), output, samples, html=page)
        mean = pytest.approx(arrays.mean())
        assert report["inputs"] == [
            {"name": "x", "min": arrays.min(), "max": arrays.max(), "mean": mean},
            {"name": "<mask>", "min": 0, "max": 0, "mean": 0},
        ]
        assert f"<td>{arrays.min():.4g}</td><td>{arrays.max():.4g}</td>" in page.read_text()
        assert "&#60;mask&#62;" in page.read_text()
