"""The commands, their flags and their exit codes."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from exit_codes import INPUT, USAGE
from models import Graph

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(2, 3, 4)


def relu_model(path, shape=X.shape):
    g = Graph(x=shape)
    return g.save(path, g("Relu", "x"))


@pytest.fixture
def model(tmp_path):
    return relu_model(tmp_path / "model.onnx")


@pytest.fixture
def dynamic_model(tmp_path):
    return relu_model(tmp_path / "dynamic.onnx", ("n", 3, 4))


@pytest.fixture
def x_file(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "x.npy"


def test_version(cli):
    assert re.fullmatch(r"edgewise \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_help_has_an_example_of_every_command(cli):
    overview = cli("--help").stdout
    commands = re.findall(r"^  (\w+)  ", overview, re.MULTILINE)
    assert {"compile", "devices"} <= set(commands)
    for command in commands:
        assert f"\n  edgewise {command}" in overview
        assert f"\n  edgewise {command}" in cli(command, "--help").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "no command"),
        ("rnu m.onnx", "rnu"),
        ("run", "MODEL"),
        ("compile m.onnx", "--output"),
        ("compile m.onnx -o m.ewm --prefer both", "speed|size"),
        ("compile m.onnx -o m.ewm --cpu avx2,", "--cpu"),
        ("run m.onnx --fast", "--fast"),
        ("run m.onnx --threads -1", "--threads"),
        ("run m.onnx --top-k 0", "--top-k"),
        ("run m.onnx --output-format npy", "--output-dir"),
        ("run m.onnx --shape x=1,three", "--shape"),
        ("run m.onnx --shape x=-1,3", "--shape"),
        ("run m.onnx --shape x=1 --shape x=2", "one shape"),
        ("run m.onnx --resize 0", "--resize"),
        ("run m.onnx --crop 2x2x2", "--crop"),
        ("run m.onnx --mean 0.1,0.2", "--mean"),
        ("run m.onnx --mean nan", "--mean"),
        ("run m.onnx --std 1,0,1", "--std"),
        ("bench m.onnx --runs 0", "--runs"),
        ("bench m.onnx --profile --json", "--profile: expected FILE, not a flag ('--json')"),
        ("run m.onnx --output-dir --threads=1", "expected DIR, not a flag"),
        ("compile m.onnx -o m.ewm --profile -h", "not a flag"),
    ],
)
def test_bad_usage(cli, line, cause):
    result = cli(*line.split(), code=USAGE)
    assert cause in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("line", "hints"),
    [
        ("run m.ewm --input_list l.txt --output_dir out", ["use --input-list", "use --output-dir"]),
        ("run --container m.dlc --use_dsp", ["the model without a flag", "use --runtime dsp"]),
        ("run --container=m.dlc", ["the model without a flag"]),
        ("bench m.ewm --use_gpu --perf_profile burst", ["use --runtime gpu", "use --perf-profile"]),
        ("quantize --input_dlc m --output_dlc q --act_bitwidth 16", ["-o", "--activation-bits"]),
    ],
)
def test_a_flag_of_snpe_gets_a_hint(cli, line, hints):
    message = cli(*line.split(), code=USAGE).stderr
    assert all(hint in message for hint in hints), message


def test_every_flag_that_a_hint_names_exists(cli):
    source = (Path(__file__).parents[2] / "cli/snpe_hints.cc").read_text()
    theirs = " ".join(re.findall(r'\{"(--[^"]+)"', source)).split()
    message = cli("run", "m.ewm", *theirs, code=USAGE).stderr
    cures = re.findall(r"is a flag of SNPE's; (.*)", message)
    assert len(cures) == len(theirs)
    commands = ["compile", "run", "quantize", "export", "report"]
    ours = set(re.findall(r"--[\w-]+", "".join(cli(name, "--help").stdout for name in commands)))
    assert set(re.findall(r"--[\w-]+", " ".join(cures))) <= ours


def test_a_number_is_decimal(cli, model):
    report = json.loads(cli("bench", model, "--runs", "010", "--json").stdout)
    assert report["latency_ms"]["count"] == 10


def test_a_value_may_start_with_a_dash(cli, tmp_path, model):
    cli("compile", model, "-o", "-m.ewm", "--mean", "-0.5", cwd=tmp_path)
    assert (tmp_path / "-m.ewm").is_file()


def test_compile_then_run(cli, tmp_path, model, x_file):
    container = tmp_path / "model.ewm"
    compiled = json.loads(cli("compile", model, "-o", container, "--json").stdout)
    assert compiled["bytes"] == container.stat().st_size

    result = cli("run", container, "--input", f"x={x_file}", "--output-dir", tmp_path / "out")
    [output] = (tmp_path / "out" / "Result_0").iterdir()
    assert output.suffix == ".raw"
    assert output.read_bytes() == np.maximum(X, 0).tobytes()
    assert f"{output.stem}: float32[2,3,4]" in result.stdout
    assert re.search(r"load [\d.]+ ms, latency [\d.]+ ms", result.stdout)
    assert result.stderr == ""


@pytest.mark.parametrize("shape", ["x=2,3,4", "2,3,4"])
def test_compile_fixes_dynamic_dimensions(cli, tmp_path, dynamic_model, shape):
    container = tmp_path / "model.ewm"
    cli("compile", dynamic_model, "-o", container, "--shape", shape, "--prefer", "size")
    assert "float32[2,3,4]" in cli("bench", container).stdout


def test_compile_refuses_to_replace_its_model(cli, tmp_path, model):
    before = model.read_bytes()
    (tmp_path / "link.ewm").symlink_to(model)
    for output in (model, tmp_path / "link.ewm"):
        assert "model itself" in cli("compile", model, "-o", output, code=INPUT).stderr
    assert model.read_bytes() == before


def test_run_plans_for_the_shape_it_is_given(cli, dynamic_model, x_file):
    flags = ["--threads", "3", "--cpu", "portable", "--json"]
    result = json.loads(cli("run", "--input", x_file, *flags, dynamic_model).stdout)
    assert result["outputs"][0]["shape"] == [2, 3, 4]
    assert result["outputs"][0]["file"] is None
    assert result["threads"] == 3


def test_run_skips_an_absent_runtime_with_a_notice(cli, model, x_file):
    assert "dsp" in cli("run", model, "--input", x_file, "--runtime", "dsp,cpu").stderr


def test_bench(cli, model):
    result = json.loads(cli("bench", model, "--runs", "7", "--warmup", "0", "--json").stdout)
    latency = result["latency_ms"]
    assert latency["count"] == 7
    percentiles = [latency[key] for key in ("min", "p10", "p50", "p90", "max")]
    assert percentiles == sorted(percentiles)
    assert min(latency["mean"], result["load_ms"], result["first_run_ms"]) > 0
    assert 1e6 < result["peak_rss_bytes"] < 1e9


def test_bench_makes_valid_indices(cli, tmp_path):
    g = Graph(ids=(np.int64, (1, 64)))
    model = g.save(tmp_path / "m.onnx", g("Gather", np.eye(2, dtype=np.float32), "ids"))
    assert "of 50 runs" in cli("bench", model).stdout


def test_bench_needs_a_size_for_dynamic_dimensions(cli, dynamic_model, x_file):
    assert "--shape" in cli("bench", dynamic_model, code=INPUT).stderr
    assert "float32[5,3,4]" in cli("bench", dynamic_model, "--shape", "5,3,4").stdout
    assert "float32[2,3,4]" in cli("bench", dynamic_model, "--input", x_file).stdout


def test_inspect(cli, model):
    plan = json.loads(cli("inspect", model, "--json").stdout)
    assert {"arena_bytes", "peak_live_bytes", "steps"} <= plan.keys()
    assert plan["steps"][0]["kernel"] in cli("inspect", model).stdout
