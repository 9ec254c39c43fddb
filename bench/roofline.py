"""Where Edgewise's time goes in one model, step by step, from its own profile."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from entries import Options, Preparation
from suite import Model
from worker import EngineError

RUNS = 30


def ask(options: Options, *arguments: object) -> Any:
    command = [str(each) for each in (options.build / "edgewise", *arguments, "--json")]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise EngineError(done.stderr.strip() or f"ended with status {done.returncode}")
    return json.loads(done.stdout)


def profile_steps(model: Model, part: str, options: Options) -> list[dict[str, Any]]:
    """Those of the untuned plan on one thread, with their median times."""
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        file = Preparation(model, part, options, Path(folder)).onnx_file()
        profile = Path(folder, "profile.json")
        ask(options, "bench", file, "--threads", 1, "--runs", RUNS, "--profile", profile)
        steps = ask(options, "report", profile)["plans"][0]["steps"]
    kept = ("index", "kernel", "shape", "macs", "bytes", "floor_ms", "bound")
    return [{key: step[key] for key in kept} | {"ms": step["ms"]["p50"]} for step in steps]
