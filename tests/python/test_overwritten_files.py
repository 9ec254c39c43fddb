"""A model's file may be overwritten while a session has it open."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import edgewise as ew
from models import Graph
from oracle import assert_close, noise, weights

WIDTH = 1024
INPUTS = {"x": noise(0, 4, WIDTH)}


def layer(path, seed, width=WIDTH, rows=4):
    g = Graph(x=(rows, width))
    return g.save(path, g("MatMul", "x", weights(seed, width, width), name="y"))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for name, seed in [("old", 1), ("new", 2)]:
        ew.compile(layer(folder / f"{name}.onnx", seed), folder / f"{name}.ewm")
    return folder


@pytest.fixture
def path(originals, tmp_path):
    return shutil.copyfile(originals / "old.ewm", tmp_path / "model.ewm")


def overwrite_keeping_times(new, path):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(new.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def overwrite_under_another_name(new, path):
    shutil.copyfile(new, path.rename(path.with_name("moved.ewm")))


@pytest.mark.parametrize("age", [0, 1000])
@pytest.mark.parametrize(
    "spoil",
    [
        shutil.copyfile,
        overwrite_keeping_times,
        overwrite_under_another_name,
        lambda _, path: os.truncate(path, 0),
        lambda _, path: os.truncate(path, path.stat().st_size // 2),
    ],
)
def test_new_contents_are_an_error(originals, path, spoil, age):
    os.utime(path, (0, path.stat().st_mtime - age))
    session = ew.Session(path)
    session.run(INPUTS)
    spoil(originals / "new.ewm", path)
    for _ in range(2):
        with pytest.raises(ew.Error, match=r"model\.ewm: the file was overwritten .* rename it"):
            session.run(INPUTS)


@pytest.mark.parametrize(
    "touch",
    [
        lambda files, path: shutil.copyfile(files / "new.ewm", path.with_name("t")).replace(path),
        lambda files, path: ew.compile(files / "new.onnx", path),
        lambda files, path: shutil.copyfile(files / "old.ewm", path),
        lambda _, path: path.unlink(),
        lambda _, path: path.touch(),
        lambda _, path: path.chmod(0o600),
    ],
)
def test_the_answers_outlast_whatever_keeps_the_contents(originals, path, touch):
    session = ew.Session(path)
    before = session.run(INPUTS)
    touch(originals, path)
    assert_close(session.run(INPUTS), before, 0)


@pytest.mark.parametrize(("suffix", "width"), [(".onnx", WIDTH), (".ewm", 16)])
def test_onnx_files_and_small_containers_are_not_needed_once_open(tmp_path, suffix, width):
    ew.compile(layer(tmp_path / "model.onnx", 1, width), tmp_path / "model.ewm")
    inputs = {"x": noise(0, 4, width)}
    session = ew.Session(tmp_path / f"model{suffix}")
    before = session.run(inputs)
    os.truncate(tmp_path / f"model{suffix}", 0)
    assert_close(session.run(inputs), before, 0)


def test_a_model_may_be_exported_again_while_its_session_lives(tmp_path):
    path = layer(tmp_path / "model.onnx", 1, rows="rows")
    session = ew.Session(path)
    before = session.run(INPUTS)["y"]
    layer(path, 2, rows="rows")
    assert not np.allclose(ew.Session(path).run(INPUTS)["y"], before)
    np.testing.assert_allclose(session.run({"x": INPUTS["x"][:3]})["y"], before[:3], atol=1e-5)


def test_a_cut_in_the_middle_of_a_run_is_an_error_too(tmp_path):
    ew.compile(layer(tmp_path / "model.onnx", 1, rows=2048), tmp_path / "model.ewm")
    script = """
        import os, threading
        import numpy as np, edgewise as ew
        session = ew.Session("model.ewm", threads=2)
        inputs = {"x": np.ones((2048, 1024), np.float32)}
        first = session.run(inputs)["y"]
        threading.Timer(0.005, os.truncate, ["model.ewm", 0]).start()
        try:
            while True:
                assert np.array_equal(session.run(inputs)["y"], first)
        except ew.Error as error:
            print(error)
    """
    command = [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(script)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    assert "was overwritten" in result.stdout


def test_other_bus_errors_still_end_the_process(path):
    script = """
        import mmap, edgewise as ew
        session = ew.Session("model.ewm")
        with open("other", "w+b") as file:
            file.truncate(8192)
            mapped = mmap.mmap(file.fileno(), 0)
            file.truncate(0)
        mapped[5000]
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.run(command, cwd=path.parent, timeout=60).returncode == -signal.SIGBUS


def test_saving_needs_no_hard_links(cli, originals, tmp_path):
    """Android denies them to apps and to `adb shell`."""
    source = tmp_path / "deny.c"
    source.write_text(
        "#include <errno.h>\n"
        "int link() { errno = EACCES; return -1; }\n"
        "int linkat() { errno = EACCES; return -1; }\n"
    )
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "deny.so"], check=True)
    out = tmp_path / "out"
    out.mkdir()
    np.save(tmp_path / "x.npy", INPUTS["x"])
    denied = {"env": os.environ | {"LD_PRELOAD": str(tmp_path / "deny.so")}, "cwd": out}
    cli("compile", originals / "old.onnx", "-o", "m.ewm", **denied)
    cli("run", "m.ewm", "--input", "../x.npy", "--output-dir", "results", **denied)
    assert (out / "m.ewm").read_bytes() == (originals / "old.ewm").read_bytes()
    assert (out / "results/Result_0/y.raw").stat().st_size == INPUTS["x"].nbytes
    assert sorted(each.name for each in out.iterdir()) == ["m.ewm", "results"]
