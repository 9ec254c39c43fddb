"""One plan for all sizes of a model's open dimensions."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from onnxruntime import quantization

import edgewise as ew
from models import Graph
from oracle import assert_close, noise, reference, weights
from profiling import was_compiled

WIDTH = 32

os.environ.setdefault("POCL_CACHE_DIR", f"{tempfile.gettempdir()}/edgewise-pocl-{os.getuid()}")


def encoder(path, tokens="tokens", batch="batch"):
    """A block of a transformer, spelled as PyTorch exports it."""
    g = Graph(ids=(np.int64, (batch, tokens)), mask=(np.int64, (batch, tokens)))

    def size(x, axis):
        return g("Unsqueeze", g("Gather", g("Shape", x), axis), [0])

    def linear(seed, x):
        return g("Add", g("MatMul", x, weights(seed, WIDTH, WIDTH)), noise(seed, WIDTH))

    def heads(seed, order):
        y = linear(seed, x)
        shape = g("Concat", size(y, 0), size(y, 1), [4], [WIDTH // 4], axis=0)
        return g("Transpose", g("Reshape", y, shape), perm=order)

    places = g("Slice", np.arange(512)[None], [0], size("ids", 1), [1])
    x = g("Add", g("Gather", noise(0, 50, WIDTH), "ids"), g("Gather", noise(1, 512, WIDTH), places))
    hidden = g("Mul", g("Sub", 1.0, g("Cast", g("Unsqueeze", "mask", [1, 2]), to=1)), -1e4)
    scores = g("Div", g("MatMul", heads(2, [0, 2, 1, 3]), heads(3, [0, 2, 3, 1])), 2.8)
    y = g("MatMul", g("Softmax", g("Add", scores, hidden)), heads(4, [0, 2, 1, 3]))
    y = g("Transpose", y, perm=[0, 2, 1, 3])
    y = g("Add", linear(5, g("Reshape", y, g("Concat", size(y, 0), size(y, 1), [-1], axis=0))), x)
    centred = g("Sub", y, g("ReduceMean", y, axes=[-1]))
    variance = g("ReduceMean", g("Pow", centred, 2.0), axes=[-1])
    y = linear(6, g("Div", centred, g("Sqrt", g("Add", variance, 1e-5))))
    y = g("Mul", g("Mul", y, g("Add", g("Erf", g("Div", y, 2**0.5)), 1.0)), 0.5, name="y")
    return g.save(path, y)


def text(batch, tokens):
    ids = np.random.default_rng(tokens).integers(0, 50, (batch, tokens))
    return {"ids": ids, "mask": (ids > 5).astype(np.int64)}


@pytest.fixture
def model(tmp_path):
    return encoder(tmp_path / "encoder.onnx")


def operators(session):
    return [step["op"] for step in session.plan()["steps"]]


def test_shape_arithmetic_costs_no_step_and_no_fusion(model, tmp_path):
    session = ew.Session(model)
    session.run(text(2, 40))
    fixed = ew.Session(encoder(tmp_path / "fixed.onnx", 40, 2))
    assert {"Attention", "LayerNorm"} <= set(operators(session))
    assert not {"Erf", "Softmax", "SizeList", "Copy"} & set(operators(session))
    # The positions are looked up in each run, where the fixed plan has them folded.
    assert len(operators(session)) <= len(operators(fixed)) + 1


def test_a_container_runs_every_size_on_one_set_of_weights(model, tmp_path):
    ew.compile(model, tmp_path / "open.ewm")
    session = ew.Session(tmp_path / "open.ewm", profile=True)
    assert session.inputs[0].shape == (None, None)
    for inputs in (text(1, 1), text(3, 7), text(1, 512), text(2, 49)):
        assert_close(session.run(inputs), reference(model, inputs))
    assert not was_compiled(session)
    assert (tmp_path / "open.ewm").stat().st_size < 1.5 * model.stat().st_size


def test_results_do_not_depend_on_the_sizes_that_came_before(model, tmp_path):
    ew.compile(model, tmp_path / "open.ewm")
    session = ew.Session(tmp_path / "open.ewm", threads=2)
    for sizes in [(1, 90), (4, 3), (1, 1), (2, 200), (1, 90)]:
        alone = ew.Session(tmp_path / "open.ewm", threads=1).run(text(*sizes))
        np.testing.assert_array_equal(session.run(text(*sizes))["y"], alone["y"])


@pytest.mark.parametrize("way", ["python", "command"])
def test_a_size_out_of_range_is_refused(way, model, cli, tmp_path):
    container = tmp_path / "m.ewm"
    if way == "python":
        ew.compile(model, container, {"ids": (1, range(4, 65)), "mask": (1, None)})
    else:
        cli("compile", model, "-o", container, "--shape", "ids=1,4..64", "--shape", "mask=1,?")
    session = ew.Session(container)
    assert session.inputs[0].shape == (1, None)
    for sizes in [(1, 3), (1, 65), (2, 10)]:
        with pytest.raises(ew.InputError, match=r"'ids'.*\[1,4\.\.64\].*--shape"):
            session.run(text(*sizes))
    for tokens in (4, 64):
        assert_close(session.run(text(1, tokens)), reference(model, text(1, tokens)))

    ew.compile(container, tmp_path / "again.ewm", cpus=["portable"])
    with pytest.raises(ew.InputError, match=r"\[1,4\.\.64\]"):
        ew.Session(tmp_path / "again.ewm", cpu="portable").run(text(1, 65))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, range(5, 5)), "ranges with a step of 1"),
        ((1, range(1, 9, 2)), "ranges with a step of 1"),
        ((range(1, 9),), r"must have shape \[\?,\?\]"),
        ((1, range(-3, 9)), "must have shape"),
    ],
)
def test_a_range_must_make_sense(shape, message, model, tmp_path):
    with pytest.raises(ew.InputError, match=message):
        ew.compile(model, tmp_path / "m.ewm", {"ids": shape})


def test_sizes_that_the_model_cannot_take_name_its_node(model):
    session = ew.Session(model)
    session.run(text(1, 20))
    for inputs in (text(1, 513), text(1, 20) | {"mask": text(1, 21)["mask"]}):
        with pytest.raises(ew.InputError, match=r"node 'add_\d+'.*do not broadcast"):
            session.run(inputs)
    assert_close(session.run(text(1, 21)), reference(model, text(1, 21)))


def test_an_open_size_of_one_still_broadcasts(tmp_path):
    g = Graph(a=("n", 4), b=("m", 4))
    path = g.save(tmp_path / "m.onnx", g("Add", "a", "b"))
    session = ew.Session(path)
    for n, m in [(3, 3), (1, 5), (5, 1), (1, 1), (6, 6)]:
        inputs = {"a": noise(0, n, 4), "b": noise(1, m, 4)}
        assert_close(session.run(inputs), reference(path, inputs))


def test_a_node_that_needs_a_fixed_size_is_named(tmp_path, capsys):
    g = Graph(x=("n", "n"))
    path = g.save(tmp_path / "m.onnx", g("Add", "x", g("EyeLike", "x", name="eye")))
    session = ew.Session(path)
    for n in range(20, 28):
        assert_close(session.run({"x": noise(n, n, n)}), reference(path, {"x": noise(n, n, n)}))
    assert capsys.readouterr().err.count("node 'eye' needs a fixed size") == 1


@pytest.mark.parametrize("divisor", [3, 7, 300])
def test_a_resize_by_one_over_a_whole_number_stays_open(divisor, tmp_path):
    g = Graph(x=(1, 1, "n"))
    y = g("Resize", "x", "", np.float32([1, 1, 1 / divisor]), mode="linear")
    ew.compile(g.save(tmp_path / "m.onnx", y), tmp_path / "m.ewm", {"x": (1, 1, range(300, 9999))})
    session = ew.Session(tmp_path / "m.ewm", profile=True)
    for n in (300, 2099, 2100, 2101, 6300):
        inputs = {"x": noise(n, 1, 1, n)}
        assert_close(session.run(inputs), reference(tmp_path / "m.onnx", inputs), 2e-3)
    assert not was_compiled(session)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_resize_to_another_tensors_size_stays_open(mode, tmp_path, capsys):
    g = Graph(x=("batch", 4, "height", "width"))
    half = g("MaxPool", "x", kernel_shape=[1, 1], strides=[2, 2])
    y = g("Add", "x", g("Resize", half, None, None, g("Shape", "x"), mode=mode))
    model = g.save(tmp_path / "m.onnx", y)
    ew.compile(model, tmp_path / "m.ewm")
    session = ew.Session(tmp_path / "m.ewm", profile=True)
    for shape in [(1, 4, 16, 32), (2, 4, 7, 13), (1, 4, 1, 50), (1, 4, 300, 3)]:
        inputs = {"x": noise(0, *shape)}
        assert_close(session.run(inputs), reference(model, inputs))
    assert not was_compiled(session) and not capsys.readouterr().err
    assert session.run({"x": noise(0, 0, 4, 5, 5)})[y].shape == (0, 4, 5, 5)


def test_compile_names_a_node_that_fixes_an_open_size(tmp_path, capsys):
    g = Graph(x=(1, 4, "height", "width"))
    y = g("Resize", "x", None, [1.0, 1.0, 0.7, 0.7], name="shrink")
    ew.compile(g.save(tmp_path / "m.onnx", y), tmp_path / "m.ewm")
    assert "node 'shrink' needs a fixed size" in capsys.readouterr().err


def test_int8_runs_at_any_size(model, tmp_path):
    dynamic, static = tmp_path / "dynamic.onnx", tmp_path / "static.onnx"
    quantization.quantize_dynamic(model, dynamic, per_channel=True, reduce_range=True)

    class Samples(quantization.CalibrationDataReader):
        left = iter([text(1, 30), text(2, 9)])

        def get_next(self):
            return next(self.left, None)

    quantization.quantize_static(model, static, Samples(), op_types_to_quantize=["MatMul"])
    for path in (dynamic, static):
        ew.compile(path, tmp_path / "m.ewm")
        session = ew.Session(tmp_path / "m.ewm", profile=True)
        for inputs in (text(1, 1), text(2, 13), text(1, 70)):
            fixed = ew.Session(path, shapes={name: x.shape for name, x in inputs.items()})
            assert_close(session.run(inputs), fixed.run(inputs), 2e-2)
            assert_close(session.run(inputs), reference(path, inputs), 5e-2)
        assert "QLinear" in operators(session)
        assert not was_compiled(session)


@pytest.mark.parametrize("seed", range(12))
def test_dynamic_int8_is_the_same_fused_and_as_written(seed, tmp_path):
    pick = random.Random(seed).choice
    depth, columns = pick([8, 19, 64]), pick([1, 16, 33])
    g = Graph(x=("n", depth))
    y = g("MatMul", "x", noise(seed, depth, columns))
    y = g("Add", y, noise(seed + 1, columns)) if pick([0, 1]) else y
    y = g("Relu", y) if pick([0, 1]) else y
    path = tmp_path / "q.onnx"
    quantization.quantize_dynamic(g.save(tmp_path / "f.onnx", y), path, per_channel=pick([0, 1]))
    fused, written = ew.Session(path), ew.Session(path, as_written=True)
    for rows, offset in [(1, 0), (7, 3), (50, -3), (13, 0.5)]:
        inputs = {"x": noise(rows, rows, depth) + np.float32(offset)}
        assert_close(fused.run(inputs), written.run(inputs), 1e-5)
    assert len(fused.plan()["steps"]) < len(written.plan()["steps"])


def test_a_memory_limit_holds_at_every_size(tmp_path):
    g = Graph(x=(1, 4, "h", "w"))
    y = g("Relu", g("Conv", "x", weights(0, 64, 4, 3, 3), pads=[1] * 4))
    path = g.save(tmp_path / "m.onnx", g("Conv", y, weights(1, 2, 64, 3, 3), pads=[1] * 4))
    session = ew.Session(path, memory_limit=2_000_000, threads=1)
    for side in (20, 160, 30):
        inputs = {"x": noise(side, 1, 4, side, side)}
        assert_close(session.run(inputs), reference(path, inputs))
        assert session.plan()["arena_bytes"] + session.plan()["scratch_bytes"] <= 2_000_000


def test_an_open_model_can_be_tuned(model, tmp_path):
    cache = tmp_path / "timings.json"
    ew.compile(model, tmp_path / "m.ewm", tune=True, tune_seconds=3, tune_cache=cache)
    session = ew.Session(tmp_path / "m.ewm")
    assert_close(session.run(text(2, 5)), reference(model, text(2, 5)))
    assert any(step["measured"] for step in session.plan()["steps"])


def attention(path):
    g = Graph(x=("n", "tokens", WIDTH))
    q, k, v = (g("MatMul", "x", weights(seed, WIDTH, WIDTH)) for seed in range(3))
    y = g("MatMul", g("Softmax", g("MatMul", q, g("Transpose", k, perm=[0, 2, 1]))), v)
    return g.save(path, g("LayerNormalization", y, noise(0, WIDTH), noise(1, WIDTH)))


def test_the_gpu_builds_no_program_for_a_new_size(tmp_path):
    g = Graph(x=("n", 3, "h", "w"))
    y = g("Relu", g("Conv", "x", weights(0, 16, 3, 3, 3), pads=[1] * 4))
    y = g("Conv", y, weights(1, 16, 1, 3, 3), pads=[1] * 4, group=16, strides=[2, 2])
    y = g("Mul", y, g("Sigmoid", g("GlobalAveragePool", y)))
    images = g.save(
        tmp_path / "m.onnx", g("Softmax", g("Conv", y, weights(2, 8, 16, 1, 1)), axis=1)
    )
    photos = [{"x": noise(n, n, 3, h, w)} for n, h, w in [(2, 20, 20), (1, 33, 7), (3, 6, 64)]]
    texts = [
        {"x": noise(n, n, tokens, WIDTH)} for n, tokens in [(2, 20), (1, 33), (3, 7), (1, 200)]
    ]
    for path, runs in ((images, photos), (attention(tmp_path / "e.onnx"), texts)):
        cache = tmp_path / path.stem
        session = ew.Session(path, ["gpu"], gpu_precision="float32", cache_dir=cache)
        programs = []
        for inputs in runs:
            assert_close(session.run(inputs), reference(path, inputs))
            programs.append({file.name for file in cache.rglob("*") if file.is_file()})
        assert programs[0]
        assert programs[-1] == programs[0]


def test_many_sizes_are_profiled_together(model, cli, tmp_path):
    session = ew.Session(model, profile=True)
    for tokens in range(1, 100):
        session.run(text(1, tokens))
    (plan,) = session.profile()["plans"]
    assert (plan["runs"], plan["sizes"]) == (99, 99)
    assert plan["plan"]["inputs"][0]["shape"] == [1, 50]
    session.save_profile(tmp_path / "p.json")
    assert "99 different ones" in cli("report", tmp_path / "p.json").stdout


def test_bench_and_compare_take_ranges(model, cli, tmp_path):
    ranges = ["--shape", "ids=1,8..70", "--shape", "mask=1,8..70"]
    report = cli("bench", model, *ranges, "--runs", "40", "--profile", tmp_path / "p.json").stdout
    assert "'ids' int64[1,8..70]" in report
    assert "64 runs" in report
    assert json.loads((tmp_path / "p.json").read_text())["plans"][0]["sizes"] == 32
    flags = ["--as-written-side", "b", "--seconds", "0.2", "--json"]
    result = json.loads(cli("compare", model, model, *ranges, *flags).stdout)
    assert result["outputs"]["status"] == "agree"


def test_compare_checks_every_line_of_a_list(cli, tmp_path):
    paths = []
    for end in (2**40, 5):
        g = Graph(x=("n",))
        start = g("ReduceSum", g("Slice", "x", [0], [end]))
        paths.append(g.save(tmp_path / f"{end}.onnx", g("Add", "x", start, name="y")))
    for n in (3, 5, 6):
        np.save(tmp_path / f"{n}.npy", np.ones(n, np.float32))
    (tmp_path / "list.txt").write_text("".join(f"{tmp_path}/{n}.npy\n" for n in (3, 5, 6)))
    flags = ["--input-list", tmp_path / "list.txt", "--seconds", "0.1"]
    assert "the outputs disagree" in cli("compare", *paths, *flags, code=1).stderr


MEASURE = """
import sys
import tempfile
import numpy as np
import edgewise as ew
from test_open_sizes import text

def resident():
    return int(open("/proc/self/statm").read().split()[1])

session = ew.Session(sys.argv[1], threads=1)
session.run(text(8, 250))
alone = resident()
for batch in range(1, 9):
    for tokens in range(250, 0, -1):
        session.run(text(batch, tokens))
print(resident() / alone)
"""


def test_many_sizes_take_the_memory_of_the_largest(model):
    command = [sys.executable, "-c", MEASURE, model]
    ratio = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=True)
    assert float(ratio.stdout) < 1.05
