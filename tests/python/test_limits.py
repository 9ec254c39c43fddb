"""Models past a limit are refused quickly, and stopped commands leave earlier files whole."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from exit_codes import INVALID_MODEL, OTHER, UNSUPPORTED
from models import Graph

X = np.float32([[1, 2, 3, 4]])
W = np.float32([[10, 20, 30, 40]])


def save_unchecked(g, path, y):
    """Without ONNX's shape inference, which has limits of its own."""
    model = onnx.ModelProto(ir_version=8, opset_import=[{"version": 17}])
    for node in g.nodes:
        model.graph.node.add().CopyFrom(node)
    model.graph.input.extend(g.inputs)
    model.graph.initializer.extend(g.initializers)
    model.graph.output.add(name=y)
    path.write_bytes(model.SerializeToString())
    return path


def external(g, shape, location, **entries):
    """Declares a float constant whose data is in another file."""
    name = f"external_{len(g.initializers)}"
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    g.initializers.append(tensor)
    return name


def ones(g, *shape):
    return g("ConstantOfShape", shape, value=np.ones(1, np.float32))


@pytest.fixture(scope="module")
def capped(cli_path):
    """The options that give a command 1 GB of address space and 2 s of CPU."""
    if b"__asan_init" in cli_path.read_bytes():
        pytest.skip("AddressSanitizer needs terabytes of address space; see `.ci/full run`")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))

    return {"preexec_fn": cap}


def lying_constant(g):
    g.initializers.append(TensorProto(name="w", data_type=1, dims=[2**33, 4], raw_data=bytes(16)))
    return g("Add", "x", "w")


def many_nodes(g):
    g.nodes += [onnx.NodeProto(op_type="Relu")] * 250_000
    return g("Relu", "x")


def nested_branches(g):
    y = g("If", np.bool_(True))
    node = g.nodes[-1]
    for _ in range(40):
        node = node.attribute.add(name="then_branch").g.node.add(op_type="If")
    return y


PAST_A_LIMIT = {
    "nodes": (many_nodes, "250000 nodes"),
    "nesting": (nested_branches, "more than 32 deep"),
    "rank": (lambda g: g("Reshape", "x", [1] * 12 + [4]), "more than 12 dimensions"),
    "size": (lambda g: g("Tile", "x", [2**20, 2**20]), "too large"),
    "overflow": (lambda g: ones(g, 2**32, 2**32), "too large"),
    "range": (lambda g: g("Range", 0, 2**35, 1), "range"),
    "declared_size": (lying_constant, "but has 16"),
    "indices": (lambda g: g("Gather", "x", g("Expand", [0], [2**31])), "too large to expand"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_tiny_model_past_a_limit_is_refused(cli, capped, tmp_path, case):
    build, cause = PAST_A_LIMIT[case]
    g = Graph(x=X.shape)
    model = save_unchecked(g, tmp_path / "m.onnx", build(g))
    code = INVALID_MODEL if case == "declared_size" else UNSUPPORTED
    assert cause in cli("compile", model, "-o", tmp_path / "m.ewm", code=code, **capped).stderr
    assert list(tmp_path.iterdir()) == [model]


def test_a_huge_tensor_costs_nothing_until_the_model_runs(cli, capped, tmp_path):
    g = Graph(x=X.shape)
    model = save_unchecked(g, tmp_path / "m.onnx", g("Add", "x", ones(g, 2**32, 4)))
    cli("compile", model, "-o", tmp_path / "m.ewm", **capped)
    assert (tmp_path / "m.ewm").stat().st_size < 10_000
    np.save(tmp_path / "x.npy", X)
    run = cli(
        "run", "m.ewm", "--input", "x.npy", "--threads", 1, code=OTHER, cwd=tmp_path, **capped
    )
    assert "out of memory" in run.stderr


class TestExternalData:
    @pytest.fixture
    def add(self, cli, tmp_path):
        """Runs X + W, from a model in `folder` whose W is at `location`."""
        np.save(tmp_path / "x.npy", X)
        (tmp_path / "model").mkdir()
        W.tofile(tmp_path / "outside.bin")

        def add(location, code=0, folder="model", stored_as=None):
            g, model = Graph(x=X.shape), Path(folder, "m.onnx")
            y = g("Add", "x", external(g, W.shape, location), name="y")
            save_unchecked(g, tmp_path / (stored_as or model), y)
            run = cli(
                "run", model, "--input", "x.npy", "--output-dir", ".", code=code, cwd=tmp_path
            )
            if code == 0:
                assert (tmp_path / "Result_0/y.raw").read_bytes() == (X + W).tobytes()
            return run.stderr

        return add

    @pytest.mark.parametrize("location", ["w.bin", "./data/w.bin", "data/../w.bin", "link/w.bin"])
    @pytest.mark.parametrize("folder", ["model", "alias", "."])
    def test_may_be_anywhere_in_the_folder(self, add, tmp_path, location, folder):
        (tmp_path / "alias").symlink_to("model")
        (tmp_path / folder / "data").mkdir()
        (tmp_path / folder / "link").symlink_to("data")
        W.tofile(tmp_path / folder / "data/w.bin")
        (tmp_path / folder / "w.bin").symlink_to("data/w.bin")
        add(location, folder=folder)

    @pytest.mark.parametrize(
        "location",
        [
            "../outside.bin",
            "a/../../outside.bin",
            "{}/outside.bin",
            "link",
            "up/outside.bin",
            "a\0",
        ],
    )
    def test_may_not_leave_the_folder(self, add, tmp_path, location):
        (tmp_path / "model/link").symlink_to("../outside.bin")
        (tmp_path / "model/up").symlink_to("..")
        # A link to some other file does not make the folder a cache.
        (tmp_path / "model/other.onnx").symlink_to("../x.npy")
        assert "leaves the model's folder" in add(location.format(tmp_path), code=INVALID_MODEL)

    @pytest.mark.parametrize(
        ("blob", "code"),
        [("hub/repo/blobs/2", 0), ("hub/blobs/ab/2", 0), ("outside.bin", INVALID_MODEL)],
    )
    def test_may_be_in_the_store_of_a_cache(self, add, tmp_path, blob, code):
        snapshot = tmp_path / "hub/repo/snapshots/main"
        for folder in (snapshot, tmp_path / "hub/repo/blobs", tmp_path / "hub/blobs/ab"):
            folder.mkdir(parents=True)
        W.tofile(tmp_path / blob)
        (snapshot / "m.onnx").symlink_to("../../blobs/1")
        (snapshot / "w.bin").symlink_to("../../blobs/w")
        (tmp_path / "hub/repo/blobs/w").symlink_to(tmp_path / blob)
        message = add("w.bin", code, folder=snapshot, stored_as="hub/repo/blobs/1")
        assert ("through a link" in message) == (code != 0)

    def test_may_not_be_a_pipe_or_a_loop_of_links(self, add, tmp_path):
        os.mkfifo(tmp_path / "model/pipe")
        (tmp_path / "model/loop").symlink_to("loop")
        assert "special file" in add("pipe", code=1)
        assert "symbolic links" in add("loop", code=INVALID_MODEL)


def heavy_model(folder, layers, last):
    """y = x @ last, plus products with as many weights, which are one sparse file. Those are zero
    but for their first, since equal weights would be stored once."""
    g = Graph(x=(1, len(last)))
    terms = [
        g("MatMul", "x", external(g, last.shape, "data", offset=i * last.nbytes))
        for i in range(layers)
    ]
    with open(folder / "data", "wb") as file:
        for i in range(layers - 1):
            file.seek(i * last.nbytes)
            file.write(np.float32(i + 1).tobytes())
        file.seek((layers - 1) * last.nbytes)
        file.write(last.data)
    return save_unchecked(g, folder / "m.onnx", g("Sum", *terms, name="y"))


def is_writing_in(process, folder):
    try:
        return any(
            link.readlink().is_relative_to(folder) and link.stat().st_size > 0
            for link in Path(f"/proc/{process.pid}/fd").iterdir()
        )
    except OSError:  # It closed a file meanwhile.
        return False


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it watches the command in /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("command", ["compile", "run"])
def test_stopping_in_mid_write_leaves_earlier_files(cli_path, files_under, tmp_path, command, stop):
    out = tmp_path.resolve() / "out"
    (out / "Result_0").mkdir(parents=True)
    (out / "m.ewm").write_text("earlier")
    (out / "Result_0/y.raw").write_text("earlier")
    if command == "compile":
        words = [heavy_model(tmp_path, 200, np.ones((1024, 1024), np.float32)), "-o", out / "m.ewm"]
    else:
        g = Graph(x=X.shape)
        np.save(tmp_path / "x.npy", X)
        model = save_unchecked(g, tmp_path / "m.onnx", g("Expand", "x", [2**23, 4], name="y"))
        words = [model, "--input", tmp_path / "x.npy", "--output-dir", out, "--threads", "1"]
    before = files_under(out)

    def heed_ctrl_c():  # A shell's background jobs ignore it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen([cli_path, command, *words], preexec_fn=heed_ctrl_c) as process:
        while process.poll() is None and not is_writing_in(process, out):
            time.sleep(0.001)
        process.send_signal(stop)
    assert process.returncode == -stop

    # A file system without unnamed files keeps the unfinished one, under a hidden name.
    after = {path: data for path, data in files_under(out).items() if path.suffix != ".tmp"}
    assert after == before


@pytest.mark.skipif(
    "EDGEWISE_LARGE" not in os.environ,
    reason="needs 2.3 GB; set EDGEWISE_LARGE, as `.ci/full large` does",
)
def test_a_container_may_be_larger_than_two_gigabytes(cli, tmp_path):
    last = np.random.default_rng(0).standard_normal((1024, 1024), np.float32) / 32
    model = heavy_model(tmp_path, 540, last)
    x = np.linspace(0, 1, 1024, dtype=np.float32)[None]
    np.save(tmp_path / "x.npy", x)
    cli("compile", model, "-o", tmp_path / "m.ewm")
    assert (tmp_path / "m.ewm").stat().st_size > 2**31
    cli("run", "m.ewm", "--input", "x.npy", "--output-dir", ".", cwd=tmp_path)
    (tmp_path / "m.ewm").unlink()
    y = np.fromfile(tmp_path / "Result_0/y.raw", np.float32)
    np.testing.assert_allclose(y, (x @ last)[0], atol=1e-4)
