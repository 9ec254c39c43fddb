"""What writing a Core ML package does to its folder, also when it is interrupted."""

import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest

import edgewise as ew
from models import Graph

WORKSPACES = "edgewise-unfinished-*"
# The second thread is there to take a signal that the first one has masked.
FROM_PYTHON = """
import signal, sys, threading, time, edgewise
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=time.sleep, args=[60], daemon=True).start()
edgewise.export(sys.argv[1], sys.argv[2], "ane", packages=2)
time.sleep(60)
"""


def save_chain(path, width):
    g, y = Graph(x=(1, width)), "x"
    for i in range(2):
        y = g("Relu", g("MatMul", y, np.full((width, width), i + 1, np.float32)))
    return g.save(path, y)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return save_chain(tmp_path_factory.mktemp("small") / "model.onnx", 16)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return save_chain(tmp_path_factory.mktemp("large") / "model.onnx", 2048)


@pytest.fixture
def caught_writing(cli_path, large, tmp_path):
    """Starts an export of two packages, and pauses it while it writes them."""
    output, processes = tmp_path / "out.mlpackage", []

    def default_signals():
        for number in (signal.SIGINT, signal.SIGHUP):  # A background job ignores these.
            signal.signal(number, signal.SIG_DFL)

    def caught_writing(from_python=False):
        command = [cli_path, "export", large, "--target", "ane", "--packages", "2", "-o", output]
        if from_python:
            command = [sys.executable, "-c", FROM_PYTHON, large, output]
        process = subprocess.Popen(command, preexec_fn=default_signals, stderr=subprocess.DEVNULL)
        processes.append(process)
        # It runs in short turns, so that a busy machine cannot make us miss the moment.
        while True:
            process.send_signal(signal.SIGSTOP)
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            if any(tmp_path.glob(f"{WORKSPACES}/new")):
                return process
            process.send_signal(signal.SIGCONT)
            os.sched_yield()

    yield caught_writing
    for process in processes:
        process.kill()
        process.wait()


def end(process, number):
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    assert process.wait(30) == -number


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("from_python", [False, True])
def test_a_signal_leaves_whole_packages_and_nothing_else(
    caught_writing, small, tmp_path, number, from_python
):
    ew.export(small, tmp_path / "out.mlpackage", "ane", packages=2)
    before = sorted(tmp_path.rglob("*"))
    end(caught_writing(from_python), number)
    assert sorted(tmp_path.rglob("*")) == before
    are_new = {file.stat().st_size > 1e6 for file in tmp_path.rglob("weight.bin")}
    assert len(are_new) == 1


def test_the_next_export_clears_up_after_a_kill_and_no_sooner(caught_writing, small, tmp_path):
    process = caught_writing()
    workspaces = set(tmp_path.glob(WORKSPACES))
    ew.export(small, tmp_path / "other.mlpackage", "ane")
    assert set(tmp_path.glob(WORKSPACES)) == workspaces

    end(process, signal.SIGKILL)
    assert not any(tmp_path.glob(".*"))
    (tmp_path / "edgewise-unfinished-ideas/new").mkdir(parents=True)
    ew.export(small, tmp_path / "other.mlpackage", "ane")
    assert [path.parent.name for path in tmp_path.glob("*/new")] == ["edgewise-unfinished-ideas"]


def test_a_replaced_package_keeps_its_permissions(small, tmp_path):
    output = tmp_path / "out.mlpackage"
    ew.export(small, output, "ane")
    parts = [output, *output.rglob("*")]
    modes = {part: 0o710 if part.is_dir() else 0o600 for part in parts}
    modes |= {output / "Manifest.json": 0o464, output / "Data": 0o550}
    for part, mode in modes.items():
        part.chmod(mode)
    first = output.stat().st_ino
    ew.export(small, output, "ane", weights="int8")
    assert output.stat().st_ino != first
    assert {part: stat.S_IMODE(part.stat().st_mode) for part in parts} == modes
    assert list(tmp_path.iterdir()) == [output]
