"""Planning from timings: `compile --tune` and `compile --profile`."""

import _thread
import json
import os
import pty
import select
import signal
import subprocess
import threading

import pytest

import edgewise as ew
from models import Graph
from oracle import assert_close, noise, reference, weights
from profiling import (
    AWKWARD_NAMES,
    SHAPE,
    assert_fits_a_terminal,
    network,
    read_profile,
    take_profile,
)


@pytest.fixture(autouse=True)
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def model(tmp_path):
    return network(tmp_path / "model.onnx", names=AWKWARD_NAMES)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "model.ewm"


@pytest.fixture
def tune(cli, output):
    return lambda model, *flags: cli("compile", model, "-o", output, "--tune", *flags)


def assert_computes(container, model, shape=SHAPE):
    inputs = {"x": noise(0, *shape)}
    assert_close(ew.Session(container).run(inputs), reference(model, inputs))


def is_measured(container):
    return any(step["measured"] for step in ew.Session(container).plan()["steps"])


def test_tuning_measures_and_reports_progress(tune, model, output, cache_home):
    result = tune(model, "--json")
    assert json.loads(result.stdout)["output"] == str(output)
    lines = result.stderr.splitlines()
    assert 2 <= len(lines) <= 5
    assert "tuning: 100%" in lines[-1]
    assert len(list(cache_home.glob("edgewise/*.json"))) == 1
    assert is_measured(output)
    assert_computes(output, model)


def test_terminal_gets_a_bar_that_is_erased(cli_path, model, output):
    ours, theirs = pty.openpty()
    command = cli_path, "compile", model, "-o", output, "--tune"
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = b""
    while not shown.endswith(b"\r\x1b[K"):
        assert select.select([ours], [], [], 10)[0], shown
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"#] 100%" in shown
    assert b"\n" not in shown


def test_explanation_says_which_costs_were_measured(cli, tune, model, output):
    modelled = cli("inspect", model, "--explain").stdout
    assert "measured" not in modelled
    assert_fits_a_terminal(modelled)
    steps = ew.Session(model).plan()["steps"]
    runners_up = sum(len(step["runners_up"]) for step in steps)
    assert runners_up > 0
    assert modelled.count("modelled") == len(steps) + runners_up
    tune(model)
    assert "measured" in cli("inspect", output, "--explain").stdout


def test_reused_cache_gives_the_same_bytes(tune, model, output, tmp_path, cache_home):
    cache = tmp_path / "timings.json"
    tune(model, "--tune-cache", cache)
    first = output.read_bytes(), cache.read_bytes()
    # No time is left to measure, so this plan can only come from the cache.
    ew.compile(model, output, tune=True, tune_cache=cache, tune_seconds=1e-6)
    assert (output.read_bytes(), cache.read_bytes()) == first
    assert not cache_home.exists()


def test_spent_budget_gives_an_untuned_plan_and_a_notice(model, output, capsys):
    ew.compile(model, output, tune=True, tune_seconds=1e-6)
    assert "the time ran out" in capsys.readouterr().err
    assert not is_measured(output)
    assert_computes(output, model)


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:-20], lambda text: text.replace(": ", ": 1").replace(": 1", ": ", 5)],
)
def test_damaged_cache_is_named_and_left_alone(tune, model, output, tmp_path, damage):
    cache = tmp_path / "timings.json"
    tune(model, "--tune-cache", cache)
    damaged = damage(cache.read_text())
    cache.write_text(damaged)
    assert f"{cache} is ignored" in tune(model, "--tune-cache", cache).stderr
    assert cache.read_text() == damaged
    assert is_measured(output)


def test_damaged_default_cache_is_replaced(tune, model, cache_home):
    tune(model)
    (cache,) = cache_home.glob("edgewise/*")
    cache.write_text("{")
    assert f"{cache} is ignored" in tune(model).stderr
    assert "notice" not in tune(model).stderr


def test_cache_of_another_model_is_named_and_extended(tune, model, tmp_path):
    cache, other = tmp_path / "timings.json", network(tmp_path / "other.onnx", (1, 16, 8, 8))
    tune(other, "--tune-cache", cache)
    assert f"{cache} holds timings of other models" in tune(model, "--tune-cache", cache).stderr
    assert len(json.loads(cache.read_text())["models"]) == 2


@pytest.fixture
def interruptible():
    """A job that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_tuning(interruptible, output, tmp_path):
    big = network(tmp_path / "big.onnx", (1, 16, 200, 200))
    timer = threading.Timer(0.02, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        try:
            ew.compile(big, output, tune=True)
        finally:
            timer.cancel()
    assert not output.exists()


@pytest.mark.parametrize(
    "flags",
    [
        ["--tune", "--tune-seconds", "0"],
        ["--tune", "--tune-seconds", "soon"],
        ["--tune-seconds", "5"],
        ["--tune-cache", "timings.json"],
        ["--tune", "--profile", "results"],
    ],
)
def test_bad_usage(cli, model, output, flags):
    assert "--tune" in cli("compile", model, "-o", output, *flags, code=2).stderr


@pytest.mark.parametrize("seconds", [0, float("nan"), "soon"])
def test_bad_budget_in_python(model, output, seconds):
    with pytest.raises(ew.Error, match="seconds"):
        ew.compile(model, output, tune=True, tune_seconds=seconds)


def test_profile_turns_the_planner_from_a_slow_kernel(cli, output, tmp_path):
    g, y = Graph(x=SHAPE), "x"
    for depth in (16, 32, 48, 64):
        y = g("Conv", y, weights(0, depth + 16, depth, 3, 3), pads=[1] * 4, name=f"from{depth}")
    model = g.save(tmp_path / "widening.onnx", y)
    profile = read_profile(take_profile(cli, model, tmp_path / "results"))
    (runs,) = profile["plans"]

    def target(plan):
        return next(step for step in plan["steps"] if step["nodes"] == ["from32"])

    slow = target(runs["plan"])
    runs["step_ms"] = [[s["modelled_ms"] * (50 if s is slow else 1)] for s in runs["plan"]["steps"]]
    runs["total_ms"] = [1e3]
    (tmp_path / "slow.json").write_text(json.dumps(profile))
    cli("compile", model, "-o", output, "--profile", tmp_path / "slow.json")
    assert target(ew.Session(output).plan())["kernel"] != slow["kernel"]
    assert_computes(output, model)


def test_profile_gives_a_dynamic_model_its_most_used_shapes(output, tmp_path, capsys):
    model = network(tmp_path / "dynamic.onnx", (1, 16, "h", "w"))
    session = ew.Session(model, profile=True)
    for height in (18, 19, 19, 16):
        session.run({"x": noise(0, 1, 16, height, 17)})
    session.save_profile(tmp_path / "use.json")
    ew.compile(model, output, profile=tmp_path / "use.json")
    assert "3 sets of shapes" in capsys.readouterr().err
    assert is_measured(output)
    assert_computes(output, model, (1, 16, 19, 17))


def test_profile_of_a_container_serves_its_model(cli, model, output, tmp_path):
    ew.compile(model, output)
    cli("compile", model, "-o", output, "--profile", take_profile(cli, output, tmp_path / "out"))
    assert is_measured(output)


def test_profile_of_another_model_is_named_and_refused(cli, model, output, tmp_path):
    other = network(tmp_path / "other.onnx", names=["only"])
    results = take_profile(cli, other, tmp_path / "results")
    error = cli("compile", model, "-o", output, "--profile", results, code=1).stderr
    assert f"{results} is of another model ({other})" in error
    assert not output.exists()
