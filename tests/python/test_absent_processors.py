"""`inspect` shows the plan for an instruction set that this processor lacks."""

import json
import os

import pytest

from decoders import Decoder
from models import Graph
from oracle import weights

ON_ARM = os.uname().machine == "aarch64"
ABSENT, LATER = ("avx2", "avx-vnni") if ON_ARM else ("neon", "neon-dotprod")


@pytest.fixture
def model(tmp_path):
    g = Graph(x=(1, 16, 20, "width"))
    y = g("Relu", g("Conv", "x", weights(1, 32, 16, 1, 1)), name="y")
    return g.save(tmp_path / "m.onnx", y)


def plan_of(cli, *arguments):
    result = cli("inspect", *arguments, "--json")
    assert not result.stderr
    return json.loads(result.stdout)


def test_shows_the_plan_that_a_container_stores(cli, model, tmp_path):
    shape = ["--shape", "1,16,20,20"]
    planned = plan_of(cli, model, *shape, "--cpu", ABSENT)
    assert planned["cpu"] == ABSENT
    assert planned["macs"] == 32 * 16 * 20 * 20
    assert "reference" not in [step["kernel"] for step in planned["steps"]]

    cli("compile", model, *shape, "--cpu", ABSENT, "-o", tmp_path / "fixed.ewm")
    assert plan_of(cli, tmp_path / "fixed.ewm", "--cpu", LATER)["cpu"] == ABSENT
    stored = plan_of(cli, tmp_path / "fixed.ewm", "--cpu", ABSENT)
    assert [step["kernel"] for step in stored["steps"]] == [
        step["kernel"] for step in planned["steps"]
    ]

    cli("compile", model, "--cpu", ABSENT, "-o", tmp_path / "open.ewm")
    assert plan_of(cli, tmp_path / "open.ewm", *shape, "--cpu", ABSENT)["macs"] == planned["macs"]
    assert ABSENT in cli("inspect", model, *shape, "--cpu", ABSENT, "--explain").stdout


def test_shows_the_plan_of_a_language_model(cli, tmp_path):
    folder = Decoder().save(tmp_path / "folder")
    assert plan_of(cli, folder, "--cpu", ABSENT)["cpu"] == ABSENT


@pytest.mark.parametrize("command", [["bench"], ["inspect", "--runtime", "auto"]])
def test_still_runs_nothing(cli, model, command):
    result = cli(*command, model, "--shape", "1,16,20,20", "--cpu", ABSENT, code=3)
    assert "this processor cannot run" in result.stderr
