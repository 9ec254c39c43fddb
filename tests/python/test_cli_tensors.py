"""Tensors on their way into and out of `edgewise run`."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

from exit_codes import INPUT

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def identity_model(folder, shape=X.shape, dtype=np.float32, names=(("x", "y"),)):
    """A model that copies each input to an output, with any names at all."""
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Identity", [x], [y]) for x, y in names],
        "identity",
        [helper.make_tensor_value_info(x, code, shape) for x, _ in names],
        [helper.make_tensor_value_info(y, code, shape) for _, y in names],
    )
    path = folder / "identity.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def saved(path, array):
    np.save(path, array)
    return path


@pytest.fixture
def run(cli, tmp_path):
    """Runs a model, and returns its outputs by name."""

    def run(model, *flags):
        output = ["--output-dir", tmp_path / "out", "--output-format", "npy", "--json"]
        outputs = json.loads(cli("run", model, *flags, *output).stdout)["outputs"]
        return {output["name"]: np.load(output["file"]) for output in outputs}

    return run


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_every_order(run, tmp_path, dtype):
    x = X.astype(dtype)
    model = identity_model(tmp_path, dtype=dtype)
    foreign = np.asfortranarray(x.astype(x.dtype.newbyteorder(">")))
    x.tofile(tmp_path / "x.RAW")
    for file in (saved(tmp_path / "c.npy", x), saved(tmp_path / "f.npy", foreign), "x.RAW"):
        assert_same(run(model, "--input", tmp_path / file)["y"], x)


@pytest.mark.parametrize("shape", [(), (1,), (2, 0, 3)])
def test_scalar_and_empty_arrays(run, tmp_path, shape):
    x = np.full(shape, 7, np.float32)
    model = identity_model(tmp_path, shape)
    assert_same(run(model, "--input", saved(tmp_path / "x.npy", x))["y"], x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions_under_any_name(run, tmp_path, version):
    with open(tmp_path / "array", "wb") as file:
        np.lib.format.write_array(file, X, version)
    assert_same(run(identity_model(tmp_path), "--input", tmp_path / "array")["y"], X)


def test_float64_is_narrowed_with_a_notice(cli, run, tmp_path):
    x = X.astype(np.float64) / 7
    model, file = identity_model(tmp_path), saved(tmp_path / "x.npy", x)
    assert_same(run(model, "--input", file)["y"], x.astype(np.float32))
    assert "float64" in cli("run", model, "--input", file).stderr


def test_raw_takes_one_dynamic_size_from_the_file(cli, run, tmp_path):
    file = tmp_path / "x.raw"
    X.tofile(file)
    assert_same(run(identity_model(tmp_path, ("n", 3, 4)), "--input", file)["y"], X)
    model = identity_model(tmp_path, ("n", "m", 4))
    assert "--shape" in cli("run", model, "--input", file, code=INPUT).stderr
    assert_same(run(model, "--input", file, "--shape", "2,3,4")["y"], X)


@pytest.mark.parametrize(
    ("name", "write", "causes"),
    [
        ("x.npy", lambda f: np.save(f, X.T), ["float32[4,3,2]", "float32[2,3,4]"]),
        ("x.npy", lambda f: np.save(f, X[None]), ["float32[1,2,3,4]", "float32[2,3,4]"]),
        ("x.npy", lambda f: np.save(f, X.astype(np.int32)), ["int32[2,3,4]", "float32[2,3,4]"]),
        ("x.npy", lambda f: np.save(f, X.astype(object)), ["Python objects"]),
        ("x.npy", lambda f: np.save(f, np.zeros(2, "f4,i4")), ["structured"]),
        ("x.npy", lambda f: f.write_bytes(saved(f, X).read_bytes()[:-1]), ["truncated"]),
        ("x.npy", lambda f: f.touch(), ["not a NumPy"]),
        ("x.npy", lambda f: None, ["No such file"]),
        ("x.npz", lambda f: np.savez(f, X), ["numpy.save"]),
        ("x.raw", lambda f: X[0].tofile(f), ["48 bytes", "96"]),
        ("x.csv", lambda f: f.write_text("1,2,3"), [".raw"]),
    ],
)
def test_a_bad_input_is_named_and_earlier_outputs_stay(
    cli, run, files_under, tmp_path, name, write, causes
):
    model = identity_model(tmp_path)
    run(model, "--input", saved(tmp_path / "good.npy", X))
    write(tmp_path / name)
    before = files_under(tmp_path)
    result = cli(
        "run", model, "--input", tmp_path / name, "--output-dir", tmp_path / "out", code=INPUT
    )
    for cause in [name, *causes]:
        assert cause in result.stderr
    assert files_under(tmp_path) == before


def test_input_names_and_paths_may_hold_separators(run, tmp_path):
    model = identity_model(tmp_path, ("n",), names=[("a", "y"), ("a=b:0/c", "z")])
    one = saved(tmp_path / "k=1, é.npy", np.ones(1, np.float32))
    two = saved(tmp_path / "two.npy", np.ones(2, np.float32))
    outputs = run(model, "--shape", "a=b:0/c=2", "--input", f"a=b:0/c={two}", f"a={one}")
    assert (outputs["y"].size, outputs["z"].size) == (1, 2)
    assert run(identity_model(tmp_path, (1,)), "--input", one)["y"] == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--input a={}", "input 'b' float32[2,3,4] is missing"),
        ("--input a={} --input a={}", "'a' is given twice"),
        ("--input c={}", "'a' float32[2,3,4], 'b' float32[2,3,4]"),
        ("--input {}", "NAME=FILE"),
        ("--input a=", "missing after '='"),
        ("--shape 2,3,4", "NAME=SIZES"),
    ],
)
def test_inputs_must_match_the_model(cli, tmp_path, flags, cause):
    model = identity_model(tmp_path, names=[("a", "y"), ("b", "z")])
    file = saved(tmp_path / "x.npy", X)
    assert cause in cli("run", model, *[f.format(file) for f in flags.split()], code=INPUT).stderr


def test_each_output_gets_its_own_file_inside_the_folder(run, files_under, tmp_path):
    names = ["input.1", "save_infer_model/scale_0.tmp_1", "a", "a.npy/b", "/a", "_a", ".."]
    names += ["../../escaped", str(tmp_path / "absolute"), "y" * 300, "y" * 301]
    model = identity_model(tmp_path, (), names=[(f"x{i}", y) for i, y in enumerate(names)])
    inputs = [f"x{i}={saved(tmp_path / f'{i}.npy', np.float32(i))}" for i in range(len(names))]
    before = files_under(tmp_path).keys()

    assert run(model, "--input", *inputs) == {name: i for i, name in enumerate(names)}
    folder = tmp_path / "out" / "Result_0"
    around = {folder.parent, folder.with_name(".edgewise-results"), folder}
    assert files_under(tmp_path).keys() - before == {*around, *folder.rglob("*")}
    assert all((folder / f"{name}.npy").exists() for name in names[:3])


def test_no_output_is_replaced_unless_all_can_be(cli, files_under, tmp_path):
    model = identity_model(tmp_path, names=[("a", "y"), ("b", "new/w"), ("c", "z")])
    inputs = [f"{name}={saved(tmp_path / 'x.npy', X)}" for name in "abc"]
    (tmp_path / "Result_0" / "z.raw").mkdir(parents=True)
    (tmp_path / "Result_0" / "y.raw").write_text("earlier")
    before = files_under(tmp_path)
    assert (
        "z.raw"
        in cli("run", model, "--input", *inputs, "--output-dir", tmp_path, code=INPUT).stderr
    )
    assert files_under(tmp_path) == before


class TestTopK:
    @pytest.fixture
    def command(self, tmp_path):
        def command(scores, dtype=np.float32):
            scores = np.array(scores, dtype)
            model = identity_model(tmp_path, scores.shape, dtype)
            return "run", model, "--input", saved(tmp_path / "scores.npy", scores)

        return command

    @pytest.fixture
    def labels(self, tmp_path):
        (tmp_path / "labels.txt").write_bytes(
            b"\xef\xbb\xbfcat\r\ndog, hound\r\ncaf\xc3\xa9\r\n\r\n"
        )
        return tmp_path / "labels.txt"

    @pytest.mark.parametrize(
        ("scores", "indices", "probabilities"),
        [
            ([np.log([1, 6, 3]) + 1000], [1, 2, 0], [0.6, 0.3, 0.1]),
            ([0.1, 0.6, 0.3], [1, 2, 0], [0.6, 0.3, 0.1]),
            ([[[[0.9]], [[0.8]]]], [0, 1], [0.9, 0.8]),
            ([[np.nan, 2, 2]], [1, 2, 0], [0.5, 0.5, None]),
            ([[-np.inf, np.inf, 0]], [1, 2, 0], [1, 0, 0]),
            ([[1, 0], [0, 1]], [0, 1, 1, 0], [1, 0, 1, 0]),
        ],
        ids=["logits", "softmax", "sigmoid", "nan", "infinite", "batch"],
    )
    def test_probabilities(self, cli, command, scores, indices, probabilities):
        top = json.loads(cli(*command(scores), "--top-k", "9", "--json").stdout)["top_k"]
        assert [entry["index"] for entry in top] == indices
        assert [entry["probability"] for entry in top] == pytest.approx(probabilities, abs=1e-4)

    def test_labels(self, cli, command, labels):
        text = cli(*command([[0.1, 0.6, 0.3]]), "--labels", labels, "--top-k", "2").stdout
        assert "  60.00%  dog, hound  (class 1)\n  30.00%  café  (class 2)\n\n" in text
        top = json.loads(cli(*command([[3, 2, 1]]), "--labels", labels, "--json").stdout)["top_k"]
        assert [entry["label"] for entry in top] == ["cat", "dog, hound", "café"]

    def test_integer_scores_are_shown_as_they_are(self, cli, command):
        assert " 200  (class 1)" in cli(*command([[3, 200]], np.uint8), "--top-k", "1").stdout

    def test_a_wrong_label_count_writes_nothing(self, cli, tmp_path, command, labels):
        flags = ["--labels", labels, "--output-dir", tmp_path / "out"]
        message = cli(*command([[1, 2]]), *flags, code=INPUT).stderr
        assert "labels.txt: it has 3 labels, but the model scores 2 classes" in message
        assert not (tmp_path / "out").exists()

    def test_other_outputs_are_not_ranked(self, cli, command):
        assert "class scores" in cli(*command(X), "--top-k", "1", code=INPUT).stderr
