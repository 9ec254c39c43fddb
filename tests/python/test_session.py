"""The Python module."""

import json
import os
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import pytest

import edgewise as ew
from models import Graph

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def unary(tmp_path):
    """Writes the model y = operator(x)."""

    def unary(operator="Relu", x=X.shape, **attributes):
        g = Graph(x=x)
        return g.save(tmp_path / "unary.onnx", g(operator, "x", name="y", **attributes))

    return unary


@pytest.fixture
def network(tmp_path):
    """A small CNN that takes any height and width."""
    random = np.random.default_rng(0)
    g = Graph(x=(1, 3, "height", "width"))
    y = g("Conv", "x", random.standard_normal((16, 3, 3, 3), np.float32), name="stem")
    y = g("Conv", g("Relu", y), random.standard_normal((16, 16, 3, 3), np.float32), pads=[1] * 4)
    return g.save(tmp_path / "network.onnx", g("Relu", y, name="y"))


def image(height, width):
    return np.random.default_rng(1).standard_normal((1, 3, height, width), np.float32)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max(), strict=True)


class TestCompile:
    @pytest.mark.parametrize("kind", [str, lambda path: path], ids=["str", "Path"])
    def test_a_container_stands_alone(self, tmp_path, unary, kind):
        model = unary()
        ew.compile(kind(model), kind(tmp_path / "é.ewm"), tune=False)
        model.unlink()
        session = ew.Session(kind(tmp_path / "é.ewm"), runtimes=["cpu"], threads=1)
        assert_same(session.run({"x": X})["y"], np.maximum(X, 0))

    def test_the_bytes_are_the_same_each_time_and_from_the_command(self, cli, tmp_path, network):
        for name in "ab":
            shapes = {"x": (1, 3, 16, 16)}
            ew.compile(network, tmp_path / name, shapes=shapes, resize=20, mean=[0.5], std=2)
        flags = ["--shape", "x=1,3,16,16", "--resize", "20", "--mean", "0.5", "--std", "2"]
        cli("compile", network, "-o", tmp_path / "c", *flags)
        assert len({(tmp_path / name).read_bytes() for name in "abc"}) == 1

    @pytest.mark.parametrize("options", [{"tune": True}, {"prefer": "size"}, {"cpus": "portable"}])
    def test_options_keep_the_result(self, tmp_path, network, options):
        x = image(20, 20)
        ew.compile(network, tmp_path / "m.ewm", shapes={"x": x.shape}, **options)
        actual = ew.Session(tmp_path / "m.ewm").run({"x": x})["y"]
        assert_close(actual, ew.Session(network).run({"x": x})["y"])

    def test_a_session_outlives_its_file(self, tmp_path, unary):
        ew.compile(unary("Relu"), tmp_path / "m.ewm")
        session = ew.Session(tmp_path / "m.ewm")
        ew.compile(unary("Neg"), tmp_path / "m.ewm")
        assert_same(session.run({"x": X})["y"], np.maximum(X, 0))
        assert_same(ew.Session(tmp_path / "m.ewm").run({"x": X})["y"], -X)


class TestArrays:
    @pytest.mark.parametrize(
        "array",
        [
            np.frombuffer(X.tobytes(), np.float32).reshape(X.shape),
            np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape),
            np.asfortranarray(X),
            X[::-1, :, ::-1],
            np.repeat(X, 2, axis=2)[..., ::2],
            np.broadcast_to(X[0, 0], X.shape),
            X.astype(">f4"),
        ],
        ids=["read-only", "misaligned", "fortran", "reversed", "strided", "broadcast", "swapped"],
    )
    def test_any_memory_layout(self, unary, array):
        assert_same(ew.Session(unary("Neg")).run({"x": array})["y"], -array.astype(np.float32))

    @pytest.mark.parametrize("scalar", [np.array(2, np.float32), np.float32(2)])
    def test_no_dimensions(self, unary, scalar):
        y = ew.Session(unary("Neg", ())).run({"x": scalar})["y"]
        assert isinstance(y, np.ndarray)
        assert_same(y, np.array(-2, np.float32))

    @pytest.mark.parametrize("dtype", "?bBhHiIlLqQefd")
    def test_every_dtype(self, unary, dtype):
        x = np.arange(6).astype(dtype)
        assert_same(ew.Session(unary("Identity", (dtype, (6,)))).run({"x": x})["y"], x)

    def test_inputs_stay_unchanged_and_outputs_are_the_callers(self, unary):
        session = ew.Session(unary("Neg"))
        x = X.copy()
        first = session.run(MappingProxyType({"x": x}))["y"]
        second = session.run({"x": first})["y"]
        del session
        second += 1
        assert_same(x, X)
        assert_same(first, -X)
        assert_same(second, X + 1)

    def test_a_result_is_safe_while_any_view_of_it_lives(self, unary):
        session = ew.Session(unary("Neg", (np.float32, ("n",))))
        kept = {}
        for n in (5, 900, 3, 3, 70, 2000, 1, 40, 40):
            result = session.run({"x": np.full(n, n, np.float32)})["y"]
            assert_same(result, np.full(n, -n, np.float32))
            if n % 10:
                kept[n] = result[-1:]
            del result
        assert {n: view.item() for n, view in kept.items()} == {5: -5, 3: -3, 1: -1}

    def test_a_small_result_does_not_hold_the_memory_of_a_large_one(self, unary):
        session = ew.Session(unary("Neg", (np.float32, ("n",))))
        large, small = ({"x": np.ones(n, np.float32)} for n in (100_000, 4))
        address = session.run(large)["y"].ctypes.data
        kept = session.run(small)["y"]
        assert kept.ctypes.data != address
        assert session.run(large)["y"].ctypes.data == address

    def test_outputs_that_are_inputs_or_constants_are_separate_arrays(self, tmp_path):
        g = Graph(x=X.shape)
        names = ["x", g("Identity", "x"), g.constant(X)]
        session = ew.Session(g.save(tmp_path / "m.onnx", *names))
        for _ in range(2):
            outputs = session.run({"x": X.copy()})
            assert list(outputs) == names
            for output in outputs.values():
                assert_same(output, X)
                output[...] = 0

    def test_only_a_strided_input_is_copied_by_numpy(self, unary):
        x = np.ones((1024, 1024), np.float32)
        session = ew.Session(unary("ReduceMax", x.shape))

        def allocated(array):
            tracemalloc.start()
            session.run({"x": array})
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            return peak

        assert allocated(x) < x.nbytes / 100
        assert allocated(x.T) >= x.nbytes

    def test_an_input_is_not_copied_by_the_library(self, unary):
        """In a new process, a large input hardly raises the peak of resident memory."""
        script = """if True:
            import sys, numpy as np, edgewise as ew
            def peak():
                words = open("/proc/self/status").read().split()
                return int(words[words.index("VmHWM:") + 1]) * 1024
            x = np.ones((4096, 4096), np.float32)
            before = peak()
            ew.Session(sys.argv[1], threads=1).run({"x": x})
            print((peak() - before) / x.nbytes)
        """
        model = unary("ReduceMean", (4096, 4096), axes=[1])
        assert float(subprocess.check_output([sys.executable, "-c", script, model])) < 0.5


class TestDynamicShapes:
    def test_each_run_follows_its_shapes(self, network):
        session = ew.Session(network)
        assert session.inputs == [("x", np.float32, (1, 3, None, None))]
        for size in [(8, 8), (21, 13), (8, 8)]:
            x = image(*size)
            y = session.run({"x": x})["y"]
            assert y.shape == (1, 16, size[0] - 2, size[1] - 2)
            fixed = ew.Session(network, shapes={"x": x.shape}).run({"x": x})["y"]
            np.testing.assert_allclose(y, fixed, atol=2e-4 * fixed.max())
            assert session.outputs == [("y", np.float32, y.shape)]
            assert session.plan()["inputs"][0]["shape"] == list(x.shape)

    def test_an_empty_batch(self, unary):
        assert_same(ew.Session(unary(x=("n", 3, 4))).run({"x": X[:0]})["y"], X[:0])

    def test_fixed_dimensions_are_checked(self, network):
        with pytest.raises(ew.Error, match=r"\[1,2,8,8\]"):
            ew.Session(network).run({"x": image(8, 8)[:, :2]})
        with pytest.raises(ew.Error, match=r"\[1,3,8,8\]"):
            ew.Session(network, shapes={"x": (1, 3, 8, 8)}).run({"x": image(9, 9)})

    def test_shapes_that_cannot_be_planned_leave_the_session_usable(self, tmp_path):
        g = Graph(a=("n",), b=("m",))
        session = ew.Session(g.save(tmp_path / "m.onnx", g("Add", "a", "b", name="sum")))
        two, three = np.ones(2, np.float32), np.ones(3, np.float32)
        for _ in range(2):
            with pytest.raises(ew.Error, match="sum"):
                session.run({"a": two, "b": three})
            assert_same(session.run({"b": two, "a": two})["sum"], 2 * two)


class TestPlan:
    def test_it_is_what_inspect_prints(self, cli, network):
        plan = ew.Session(network, shapes={"x": (1, 3, 32, 32)}).plan()
        assert plan == json.loads(cli("inspect", network, "--shape", "1,3,32,32", "--json").stdout)
        assert 0 < plan["peak_live_bytes"] <= plan["arena_bytes"]
        assert plan["macs"] == 30 * 30 * 16 * 9 * (3 + 16)
        assert {"stem", "y"} <= {node for step in plan["steps"] for node in step["nodes"]}
        for step in plan["steps"]:
            assert step["kernel"] and step["precision"]
            assert step["runtime"] == "cpu"

    @pytest.mark.parametrize(("operator", "copy"), [("Transpose", True), ("Relu", False)])
    def test_copies_are_marked(self, unary, operator, copy):
        assert [step["copy"] for step in ew.Session(unary(operator)).plan()["steps"]] == [copy]

    def test_the_instruction_set_can_be_forced(self, unary, monkeypatch):
        assert ew.Session(unary(), cpu="portable").plan()["cpu"] == "portable"
        monkeypatch.setenv("EDGEWISE_CPU", "portable")
        assert ew.Session(unary()).plan()["cpu"] == "portable"


class TestThreads:
    def test_the_default_count_follows_affinity(self, unary):
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(allowed)})
        try:
            assert ew.Session(unary()).threads == 1
        finally:
            os.sched_setaffinity(0, allowed)
        assert ew.Session(unary(), threads=3).threads == 3

    @pytest.mark.parametrize("action", ["run", "open", "compile"])
    def test_the_gil_is_released(self, tmp_path, network, action):
        """With switching turned off, another thread moves only while the GIL is given up."""
        inputs, shapes = {"x": image(64, 64)}, {"x": (1, 3, 64, 64)}
        session = ew.Session(network, threads=1, shapes=shapes)
        session.run(inputs)
        act = {
            "run": lambda: session.run(inputs),
            "open": lambda: ew.Session(network, shapes=shapes),
            "compile": lambda: ew.compile(network, tmp_path / "m.ewm", shapes),
        }[action]
        go, moved = threading.Event(), threading.Event()
        other = threading.Thread(target=lambda: go.wait() and moved.set())
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1000)
        try:
            other.start()
            go.set()
            deadline = time.monotonic() + 10
            while not moved.is_set() and time.monotonic() < deadline:
                act()
            assert moved.is_set()
        finally:
            sys.setswitchinterval(interval)
            other.join()

    def test_python_threads_can_share_a_session(self, network):
        session = ew.Session(network, threads=2)
        images = [image(size, size) for size in (10, 17, 24)]
        expected = [ew.Session(network, threads=1).run({"x": x})["y"] for x in images]
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda x: session.run({"x": x})["y"], images * 20))
        for actual, want in zip(results, expected * 20, strict=True):
            assert_close(actual, want)

    def test_idle_workers_use_no_cpu(self, network):
        session = ew.Session(network, threads=2)
        session.run({"x": image(64, 64)})
        time.sleep(0.05)
        before = time.process_time()
        time.sleep(0.2)
        assert time.process_time() - before < 0.05


class TestErrors:
    @pytest.mark.parametrize(
        ("inputs", "cause"),
        [
            ({}, "'x'"),
            ({"x": X, "extra": X}, "'extra'"),
            ({"x": X.T}, r"\[4,3,2\]"),
            ({"x": X.astype(np.float64)}, "float64"),
            ({"x": X.astype(np.complex64)}, "unsupported dtype complex64"),
            ({"x": X.astype(object)}, "unsupported dtype object"),
            ({"x": X.astype("M8[s]")}, "unsupported dtype datetime64"),
            ({"x": np.array(["text"])}, "unsupported dtype"),
            ({"x": X.tolist()}, "NumPy array, not list"),
            ({0: X}, "must be a string"),
            (X, "must be a dict"),
            (None, "must be a dict"),
        ],
    )
    def test_bad_inputs_leave_the_session_usable(self, unary, inputs, cause):
        session = ew.Session(unary("Neg"))
        with pytest.raises(ew.Error, match=cause):
            session.run(inputs)
        assert_same(session.run({"x": X})["y"], -X)

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ({"model": "absent.onnx"}, "absent.onnx"),
            ({"model": __file__}, "not an ONNX"),
            ({"model": None}, "must be a path"),
            ({"threads": -1}, "thread"),
            ({"threads": "two"}, "threads"),
            ({"runtimes": []}, "runtime"),
            ({"runtimes": ["abacus"]}, "abacus"),
            ({"cpu": "z80"}, "z80"),
            ({"shapes": {"other": (1,)}}, "other"),
            ({"shapes": {"x": "big"}}, "sequence of integers"),
        ],
    )
    def test_bad_session_options(self, unary, options, cause):
        with pytest.raises(ew.Error, match=cause):
            ew.Session(**{"model": unary()} | options)

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ({"prefer": "both"}, "'speed' or 'size'"),
            ({"tune": "yes"}, "True or False"),
            ({"cpus": ["z80"]}, "z80"),
            ({"resize": (1, 2, 3)}, "resize"),
            ({"shapes": {"x": (-2, 3, 4)}}, "'x'"),
        ],
    )
    def test_bad_compile_options_write_nothing(self, tmp_path, unary, options, cause):
        model = unary(x=("n", 3, 4))
        with pytest.raises(ew.Error, match=cause):
            ew.compile(model, tmp_path / "m.ewm", **{"shapes": {"x": X.shape}} | options)
        assert list(tmp_path.iterdir()) == [model]

    def test_compile_does_not_replace_its_model(self, unary):
        model = unary()
        before = model.read_bytes()
        with pytest.raises(ew.Error, match="model itself"):
            ew.compile(model, model)
        assert model.read_bytes() == before

    def test_an_absent_runtime_is_a_notice(self, unary, capsys):
        session = ew.Session(unary("Neg"), runtimes=["dsp", "cpu"])
        assert "dsp" in capsys.readouterr().err
        assert_same(session.run({"x": X})["y"], -X)
