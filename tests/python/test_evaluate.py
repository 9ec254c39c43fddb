"""Evaluating one model against another, and classifiers against labels."""

import base64
import html
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

import edgewise as ew
from exit_codes import INPUT
from models import Graph

RANDOM = np.random.default_rng(0)
LABELS = [3, 0, 2, 1, 3, 2]


def affine(path, gain=1.0, shift=0.0, shape=(1, 4), dtype=np.float32):
    g = Graph(x=(dtype, shape))
    scaled = g("Mul", "x", np.asarray(gain, dtype))
    return g.save(path, g("Add", scaled, np.asarray(shift, dtype), name="y"))


def one_hot(label):
    return np.eye(4, dtype=np.float32)[[label]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Samples that a.onnx classifies as LABELS says. b.onnx takes class 2 for 1."""
    folder = tmp_path_factory.mktemp("evaluate")
    affine(folder / "a.onnx")
    affine(folder / "b.onnx", [1, 1, 0.1, 1], [0, 0.5, 0, 0])
    (folder / "data").mkdir()
    for i, label in enumerate(LABELS):
        np.save(folder / f"data/s {i}.npy", one_hot(label))
    return folder


@pytest.fixture
def evaluate(cli, folder, tmp_path):
    def evaluate(truth, *flags, samples="data", models=("a.onnx", "b.onnx"), code=0):
        file = tmp_path / "truth.csv"
        file.write_bytes(truth if isinstance(truth, bytes) else truth.encode())
        command = ["evaluate", *models, "--input-list", samples, "--truth", file, "--json"]
        result = cli(*command, *flags, cwd=folder, code=code)
        return result.stderr if code else json.loads(result.stdout)

    return evaluate


def rows(form, order=range(5, -1, -1)):
    return "".join(form.format(name=f"s {i}", label=LABELS[i]) + "\n" for i in order)


def test_errors_are_numpys_for_open_sizes_and_several_inputs(tmp_path):
    def model(path, gain):
        g = Graph(x=(1, "n"), ids=(np.int64, (1, "n")))
        product = g("Mul", "x", g("Cast", "ids", to=1))
        return g.save(path, g("Relu", "x", name="same"), g("Mul", product, gain, name="y"))

    samples = [
        {"x": RANDOM.normal(size=(1, n)).astype(np.float32), "ids": RANDOM.integers(1, 9, (1, n))}
        for n in (3, 50, 7)
    ]
    a, b = model(tmp_path / "a.onnx", 2.0), model(tmp_path / "b.onnx", 2.02)
    report = ew.evaluate(a, b, samples=iter(samples), layers=True)
    y = np.concatenate([(2 * s["x"] * s["ids"]).ravel() for s in samples])
    assert report["samples"] == 3
    assert report["outputs"]["same"]["sqnr_db"] == 200
    expected = {"sqnr_db": 40, "cosine": 1, "max_error": abs(y).max() / 100}
    expected["mean_error"] = abs(y).mean() / 100
    assert {key: report["outputs"]["y"][key] for key in expected} == pytest.approx(expected, 1e-3)
    assert max(report["layers"], key=lambda layer: layer["drop_db"])["sqnr_db"] < 41


def test_cosines_and_worst_samples(folder):
    x = RANDOM.normal(size=(30, 1, 4)).astype(np.float32)
    report = ew.evaluate(folder / "a.onnx", folder / "b.onnx", ({"x": each} for each in x))
    a = x[:, 0]
    b = a * [1, 1, 0.1, 1] + [0, 0.5, 0, 0]
    norm = np.linalg.norm
    output = report["outputs"]["y"]
    assert output["cosine"] == pytest.approx((a * b).sum() / norm(a) / norm(b))
    assert output["min_cosine"] == pytest.approx(
        min((a * b).sum(1) / norm(a, 2, 1) / norm(b, 2, 1))
    )
    assert report["top1_agreement"] == pytest.approx(np.mean(a.argmax(1) == b.argmax(1)))
    worst = np.argsort(norm(a, 2, 1) / norm(a - b, 2, 1))[:10]
    assert [s["name"] for s in report["worst_samples"]] == [f"sample {i + 1}" for i in worst]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("sides", [("reference",), ("other",), ("reference", "other")])
def test_what_is_not_finite_never_agrees(tmp_path, capfd, bad, sides):
    def model(side):
        g = Graph(x=(1, 4))
        y = g("Where", g("Less", "x", 0.0), bad if side in sides else 0.0, "x", name="y")
        return g.save(tmp_path / f"{side}.onnx", y)

    samples = [{"x": one_hot(0)}, {"x": np.float32([[-1, 9, 0, 0]])}]
    report = ew.evaluate(model("reference"), model("other"), samples, [0, 1])
    y = report["outputs"]["y"]
    assert (y["sqnr_db"], y["cosine"], y["top1_agreement"]) == (-200, 0, 0.5)
    assert y["max_error"] > 1e300
    assert y["finite_sqnr_db"] == 200
    assert y["non_finite_samples"] == {side: side in sides for side in ("reference", "other")}
    assert all(report["top1_accuracy"][side] == 0.5 for side in sides)
    assert report["worst_samples"][0]["name"] == "sample 2"
    assert "NaN or infinity" in capfd.readouterr().err


def test_a_shared_mask_hides_no_error(tmp_path):
    a = affine(tmp_path / "a.onnx", 1, [0, 0, 0, -3e38])
    b = affine(tmp_path / "b.onnx", 1.1, [0, 0, 0, -3e38])
    report = ew.evaluate(a, b, [{"x": one_hot(0)}])
    assert report["outputs"]["y"]["sqnr_db"] == pytest.approx(20, abs=0.01)


def test_outputs_of_another_shape_never_agree(tmp_path):
    def model(path, least):
        g = Graph(x=(4,))
        return g.save(path, g("NonZero", g("Greater", "x", least), name="y"))

    a, b = model(tmp_path / "a.onnx", 0.0), model(tmp_path / "b.onnx", 1.0)
    samples = [{"x": np.float32([0, 2, 0, 2])}, {"x": np.float32([0, 2, 0, 1])}]
    y = ew.evaluate(a, b, samples, layers=True)["outputs"]["y"]
    assert (y["reshaped_samples"], y["sqnr_db"], y["top1_agreement"]) == (1, -200, 0.5)


def test_a_model_with_float16_inputs(cli, folder, tmp_path):
    half = affine(tmp_path / "half.onnx", 1.1, dtype=np.float16)
    command = cli("evaluate", folder / "a.onnx", half, "--input-list", folder / "data", "--json")
    in_python = ew.evaluate(folder / "a.onnx", half, [{"x": one_hot(label)} for label in LABELS])
    assert json.loads(command.stdout)["outputs"] == in_python["outputs"]
    assert in_python["outputs"]["y"]["sqnr_db"] == pytest.approx(20, abs=0.1)
    assert "evaluating: 100%" in command.stderr


@pytest.mark.parametrize("batches", [(4, 4), (1, 4), (4, 1), ("n", 4)])
def test_each_line_of_a_fixed_batch_counts_once(evaluate, tmp_path, batches):
    a = affine(tmp_path / "a.onnx", shape=(batches[0], 4))
    b = affine(tmp_path / "b.onnx", [1, 1, 0.1, 1], [0, 0.5, 0, 0], shape=(batches[1], 4))
    report = evaluate(rows("{name}.npy,{label}"), "--layers", models=(a, b))
    assert report["samples"] == 6
    assert report["top1_accuracy"] == {"reference": 1, "other": 4 / 6}
    assert bool(report["layers"]) == (1 not in batches)


@pytest.mark.parametrize(
    "truth",
    [
        rows("{name}.npy,{label}"),
        rows("{name}.npy {label}"),
        rows("{name}.JPEG\t{label}"),
        rows("{name};{label};;"),
        rows("./data/{name}.npy, {label}.0"),
        rows("C:\\data\\{name}.npy,{label}"),
        rows('"{name}.npy" "{label}"'),
        rows("{label},{name}.npy"),
        '"file","label"\r\n' + rows('"{name}.npy","{label}"\r') + ",\r\n",
        "# made for a test\nclass\tfile\n" + rows("{label}\t{name}.npy"),
        rows("{name}.npy,{label}") * 2 + "unused.npy,1\n",
        rows("{name}.npy,{label}").encode("utf-8-sig"),
        ("file\tlabel\n" + rows("{name}.npy\t{label}")).encode("utf-16"),
    ],
)
def test_labels_by_name(evaluate, truth):
    report = evaluate(truth)
    assert report["top1_accuracy"] == {"reference": 1, "other": 4 / 6}
    assert report["top1_agreement"] == 4 / 6
    assert report["notices"] == []
    worst = report["worst_samples"][0]
    assert (worst["top1"], worst["label"]) == ({"reference": 2, "other": 1}, 2)


def test_labels_by_order_come_with_a_notice(evaluate):
    report = evaluate("label\n" + rows("{label}", range(6)))
    assert report["top1_accuracy"]["reference"] == 1
    assert "by order" in report["notices"][0]


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        (rows("{name}.npy,{label},1"), "line 1: it has 3 columns"),
        (rows("{name}.npy {label} 1"), "line 1: it has 3 columns"),
        (rows("{name}.npy\t1\t{label}"), "line 1: it has 3 columns"),
        ("file,label\n" + rows("{name}.npy,cat"), "line 2: 'cat' is no label"),
        (rows("{name}.npy,{label}.5"), "'2.5' is no label"),
        (rows("{name}.npy,{label}") + "3\n", "line 7: name a file on every line"),
        (rows("{name}.npy,{label}", range(5)), "no entry for 'data/s 5.npy'"),
        (rows("{name}.npy,{label}") + "s 0.npy,1\n", "fits both"),
        (rows("{label}", range(5)), "ends after 5 samples"),
        (rows("{label}") + "1\n", "7 entries for 6 samples"),
        (rows("{name}.npy,4"), "the label 4 is not among"),
        ("file,label\n", "no labels"),
    ],
)
def test_a_wrong_truth_is_refused(evaluate, truth, cause):
    assert cause in evaluate(truth, code=INPUT)


def test_labels_that_count_from_1(evaluate, folder):
    truth = "".join(f"s {i}.npy,{label + 1}\n" for i, label in enumerate(LABELS))
    assert "--label-offset" in evaluate(truth, code=INPUT)
    assert evaluate(truth, "--label-offset", "1")["top1_accuracy"]["reference"] == 1
    samples = [{"x": one_hot(label)} for label in range(3)]
    report = ew.evaluate(folder / "a.onnx", folder / "a.onnx", samples, np.arange(1, 4))
    assert report["top1_accuracy"]["reference"] == 0
    assert "100.0% of the samples with --label-offset 1" in report["notices"][0]


def test_one_name_in_several_folders(evaluate, tmp_path):
    for label, name in enumerate(["set/cat/1.npy", "set/dog/1.npy", "set/1.npy"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / name, one_hot(label))
    samples = tmp_path / "set"
    report = evaluate("dog/1.npy,1\n1.npy,2\ncat/1.npy,0\n", samples=samples)
    assert report["top1_accuracy"]["reference"] == 1
    assert "with its folder" in evaluate("1.npy,2\ncat/1.npy,0\n", samples=samples, code=INPUT)


def test_python_matches_by_names_or_by_order(folder, tmp_path):
    truth = tmp_path / "truth.txt"
    truth.write_text(rows("{name}.npy {label}"))
    arguments = folder / "a.onnx", folder / "b.onnx", [{"x": one_hot(k)} for k in LABELS], truth
    names = [f"s {i}.npy" for i in range(6)]
    assert ew.evaluate(*arguments, names=names)["top1_accuracy"]["reference"] == 1
    with pytest.raises(ew.InputError, match="has no file name; give the names"):
        ew.evaluate(*arguments)
    assert ew.evaluate(*arguments[:3], LABELS)["top1_accuracy"]["reference"] == 1
    with pytest.raises(ew.InputError, match="sample 6: there are fewer names"):
        ew.evaluate(*arguments, names=names[:5])
    with pytest.raises(ew.InputError, match="no samples"):
        ew.evaluate(*arguments[:2], [])


def test_several_outputs_of_scores_need_a_choice(tmp_path):
    g = Graph(x=(1, 4))
    model = g.save(tmp_path / "m.onnx", g("Neg", "x", name="features"), g("Abs", "x", name="y"))
    arguments = model, model, [{"x": one_hot(2)}], [2]
    with pytest.raises(ew.InputError, match="--class-output"):
        ew.evaluate(*arguments)
    assert ew.evaluate(*arguments, class_output="y")["top1_accuracy"]["other"] == 1


def convolutions(path, spoiled=None):
    random = np.random.default_rng(1)
    g = Graph(x=(1, 3, 16, 16))
    y = "x"
    for i, channels in enumerate([3, 8, 8, 8]):
        weights = random.normal(size=(8, channels, 3, 3)).astype(np.float32) / 5
        if i == spoiled:
            weights[:, :2] *= -1
        y = g("Relu", g("Conv", y, weights, pads=[1] * 4, name=f"<conv{i}>"), name=f"relu{i}")
    return g.save(path, y)


def pictures(count):
    return [Image.fromarray(RANDOM.integers(0, 256, (16, 16, 3), np.uint8)) for _ in range(count)]


@pytest.mark.parametrize("spoiled", [1, 2])
@pytest.mark.parametrize("quantized", [False, True])
def test_the_spoiled_layer_is_found(tmp_path, spoiled, quantized):
    a, b = convolutions(tmp_path / "a.onnx"), convolutions(tmp_path / "b.onnx", spoiled)
    samples = [{"x": picture} for picture in pictures(8)]
    settings = {"mean": 0.5}
    if quantized:
        ew.quantize(b, tmp_path / "b.ewm", samples, **settings)
        b, settings = tmp_path / "b.ewm", {}  # The container's then serve both.
    layers = ew.evaluate(a, b, samples, layers=True, **settings)["layers"]
    assert [layer["name"] for layer in layers] == [f"<conv{i}>" for i in range(4)]
    assert [layer["drop_db"] > 10 for layer in layers] == [i == spoiled for i in range(4)]
    assert layers[spoiled - 1]["sqnr_db"] > 25


def test_the_page(cli, tmp_path):
    a, b = convolutions(tmp_path / "a.onnx"), convolutions(tmp_path / "<i>{{figures}}.onnx", 2)
    (tmp_path / "photos").mkdir()
    [picture] = pictures(1)
    picture.save(tmp_path / 'photos/<script>"&.png')
    command = [
        "evaluate",
        a,
        b,
        "--input-list",
        "photos",
        "--mean",
        "104",
        "--channel-order",
        "bgr",
    ]
    text = cli(*command, "--html", "page.html", cwd=tmp_path).stdout
    assert re.search(r"where the error enters.*\n<conv2>", text)

    page = (tmp_path / "page.html").read_text()
    assert not re.search(r"<script|<i>|<conv|\{\{", page)
    assert 'photos/<script>"&.png' in html.unescape(page)
    [thumbnail] = re.findall(r"base64,([^\"]+)", page)
    shown = Image.open(io.BytesIO(base64.b64decode(thumbnail, validate=True)))
    np.testing.assert_allclose(np.int32(shown), np.int32(picture), atol=2)
    assert "it is" in cli(*command, "--html", b, cwd=tmp_path, code=INPUT).stderr
