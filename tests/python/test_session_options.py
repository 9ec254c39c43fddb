"""Extra outputs, memory limits, performance profiles and the list of devices."""

import json
import re

import numpy as np
import pytest

import edgewise as ew
from models import Graph
from oracle import assert_close, assert_matches, noise, weights

INPUTS = {"x": noise(0, 1, 3, 128, 64)}


@pytest.fixture
def model(tmp_path):
    g = Graph(x=(1, 3, 128, 64))
    y = g("Relu", g("Conv", "x", weights(0, 96, 3, 1, 1), name="wide"), name="relu")
    # Dilated, or the two would be one step, and the wide tensor would not be stored.
    y = g("Conv", y, weights(1, 96, 1, 3, 3), group=96, dilations=[2, 2], strides=[2, 2])
    return g.save(tmp_path / "m.onnx", g("Conv", y, weights(2, 4, 96, 1, 1), name="y"))


class TestExtraOutputs:
    def test_they_follow_the_models_own_though_fusion_would_hide_them(self, model, tmp_path):
        ew.compile(model, tmp_path / "m.ewm", extra_outputs=["wide", "relu", "y"])
        for session in (
            ew.Session(model, extra_outputs=["wide", "relu"]),
            ew.Session(tmp_path / "m.ewm"),
        ):
            wide = np.einsum("oi,nihw->nohw", weights(0, 96, 3), INPUTS["x"])
            expected = assert_matches(model, INPUTS) | {"wide": wide, "relu": wide.clip(0)}
            assert_close(session.run(INPUTS), expected)

    def test_an_unknown_name_or_a_container_is_refused(self, model, tmp_path):
        with pytest.raises(ew.Error, match="writes a tensor 'narrow'"):
            ew.Session(model, extra_outputs=["narrow"])
        ew.compile(model, tmp_path / "m.ewm")
        with pytest.raises(ew.Error, match="--extra-output"):
            ew.Session(tmp_path / "m.ewm", extra_outputs=["wide"])


def working_bytes(session):
    plan = session.plan()
    return plan["arena_bytes"] + session.threads * plan["scratch_bytes"]


class TestMemoryLimit:
    @pytest.mark.parametrize("threads", [1, 2])
    def test_it_is_met_by_tiles(self, model, threads):
        limit = working_bytes(ew.Session(model, threads=threads)) // 4
        assert working_bytes(ew.Session(model, threads=threads, memory_limit=limit)) <= limit
        assert_matches(model, INPUTS, threads=threads, memory_limit=limit)

    def test_a_refusal_gives_a_size_that_is_met(self, model):
        with pytest.raises(ew.Error, match=r"needs \d+ bytes") as refusal:
            ew.Session(model, memory_limit=1000)
        needed = int(re.search(r"needs (\d+)", str(refusal.value))[1])
        assert working_bytes(ew.Session(model, memory_limit=needed)) == needed

    def test_a_container_keeps_it_or_is_replanned_for_it(self, cli, model, tmp_path, capsys):
        cli("compile", model, "-o", tmp_path / "small.ewm", "--memory-limit", "1M")
        ew.compile(model, tmp_path / "plain.ewm")
        for name, options, says in [
            ("small", {"memory_limit": 10**6}, ""),
            ("small", {"cpu": "portable"}, "no plan for portable"),
            ("plain", {"memory_limit": 10**6}, "--memory-limit 1000000"),
        ]:
            session = ew.Session(tmp_path / f"{name}.ewm", threads=1, **options)
            notices = capsys.readouterr().err
            assert says in notices if says else notices == ""
            assert working_bytes(session) <= 10**6
            assert_close(session.run(INPUTS), assert_matches(model, INPUTS))

    @pytest.mark.parametrize("size", ["0", "-1", "M", "8X", "nan", "1e30"])
    def test_a_bad_size_is_bad_usage(self, cli, model, size):
        assert "such as" in cli("inspect", model, f"--memory-limit={size}", code=2).stderr


class TestPerfProfiles:
    def test_a_saving_one_takes_fewer_threads(self, cli, model):
        result = cli("bench", model, "--perf-profile", "extreme_power_saver", "--runs=1", "--json")
        assert json.loads(result.stdout)["threads"] == 1
        assert_matches(model, INPUTS, perf_profile="power_saver", threads=2)

    def test_an_unknown_one_is_refused_with_the_names(self, cli, model):
        assert "low_balanced" in cli("bench", model, "--perf-profile", "turbo", code=2).stderr
        with pytest.raises(ew.Error, match="low_balanced"):
            ew.Session(model, perf_profile="turbo")


def test_a_profile_from_before_other_runtimes_is_read(cli, model, tmp_path):
    session = ew.Session(model, profile=True)
    session.run(INPUTS)
    profile = session.profile()
    del profile["plans"][0]["plan"]["device_bytes"], profile["plans"][0]["plan"]["fallbacks"]
    (tmp_path / "profile.json").write_text(json.dumps(profile))
    assert "wide" in cli("report", tmp_path, "--json").stdout


def test_devices_says_what_is_there_and_why_the_rest_is_not(cli):
    listed = json.loads(cli("devices", "--json").stdout)["devices"]
    assert listed == [device._asdict() for device in ew.devices()]
    assert {device["runtime"] for device in listed} == {"cpu", "gpu", "dsp", "cuda"}
    assert listed[0]["available"]
    text = cli("devices").stdout
    assert all(device["detail"] and device["detail"] in text for device in listed)
