"""Ctrl-C and forks in the middle of long work."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import pytest

import edgewise as ew
from models import Graph
from oracle import assert_close, noise, weights

#: Each piece of work below would take far longer. This leaves a busy machine room.
PATIENCE = 5


def interrupted(work):
    """Presses Ctrl-C once `work` is under way, and checks that it stops for that."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])
    start = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, earlier)
    assert time.monotonic() - start < PATIENCE


def many_steps(g):
    y, w = "x", g("Tile", g("ReduceMean", "x", axes=[0]), [1024, 1])
    for _ in range(300):
        y = g("MatMul", y, w)
    return y


def one_large_step(g):
    rows = g("Reshape", g("Tile", "x", [1, 2]), [1, 1, -1, 32])
    scores = g("MatMul", rows, g("Transpose", rows, perm=[0, 1, 3, 2]))
    return g("MatMul", g("Softmax", scores), rows)


def one_reference_step(g):
    doubles = g("Cast", "x", to=11)
    return g("MatMul", doubles, g("Transpose", doubles))


def a_recurrence(g):
    steps = g("Reshape", "x", [-1, 1, 128])
    return g.many("RNN", 2, steps, weights(0, 1, 3072, 128), weights(1, 1, 3072, 3072))[1]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("build", [many_steps, one_large_step, one_reference_step, a_recurrence])
def test_ctrl_c_stops_a_run_and_leaves_the_session_usable(tmp_path, build, threads):
    g = Graph(x=("rows", 1024))
    session = ew.Session(g.save(tmp_path / "m.onnx", build(g)), threads=threads)
    small = {"x": noise(0, 1, 1024)}
    before = session.run(small)
    large = {"x": noise(0, 4096, 1024)}
    interrupted(lambda: session.run(large))
    assert_close(session.run(small), before, 0)


@pytest.mark.parametrize(
    "load", [ew.Session, lambda path: ew.compile(path, path.with_suffix(".ewm"))]
)
def test_ctrl_c_stops_compiling(tmp_path, load):
    g = Graph(x=(1, 1024))
    product = w = g.constant(weights(0, 1024, 1024))
    for _ in range(1000):
        product = g("MatMul", product, w)
    path = g.save(tmp_path / "m.onnx", g("MatMul", "x", product))
    interrupted(lambda: load(path))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_child_that_is_forked_during_a_run_can_use_the_session(tmp_path, threads):
    g = Graph(x=(512, 512))
    g.save(tmp_path / "m.onnx", g("MatMul", g("MatMul", "x", "x"), "x", name="y"))
    script = f"""
        import os, signal, threading, time
        import numpy as np, edgewise as ew
        session = ew.Session("m.onnx", threads={threads})
        inputs = {{"x": np.eye(512, dtype=np.float32) * 2}}

        def keep_running():
            while True:
                session.run(inputs)

        threading.Thread(target=keep_running, daemon=True).start()
        for _ in range(10):
            time.sleep(0.01)
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(not np.array_equal(session.run(inputs)["y"], inputs["x"] * 4))
            assert os.waitpid(child, 0)[1] == 0
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
