"""Runs the steps of converters.py, and keeps what they write until something it depends on changes.

A failure is kept too, with its log. Remove its folder to try again.
"""

import hashlib
import inspect
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import converters
from suite import Model
from worker import EngineError, peer_python


class Step(NamedTuple):
    convert: Callable[[converters.Job], None]
    suffix: str  # Of the file to open.
    environment: str = ""  # One of bench/install_peers, or else this one.


def files_of(path: Path) -> list[Path]:
    """A model's file, and any that lie beside it with its weights."""
    beside = (path.with_suffix(".bin"), path.with_name(f"{path.name}.data"))
    return [path, *(file for file in beside if file.is_file())]


@cache
def file_digest(path: Path, modified: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def digests(paths: Iterable[Path]) -> list[str]:
    return [file_digest(path, path.stat().st_mtime_ns) for path in paths]


def run_step(step: Step, python: Path, arguments: list[str], folder: Path) -> str:
    """Why it failed, or nothing."""
    command = [str(python), converters.__file__, step.convert.__name__, *arguments]
    with tempfile.TemporaryDirectory(dir=folder) as scratch, open(folder / "log.txt", "w") as log:
        settings = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
        done = subprocess.run(command, cwd=scratch, stdout=log, stderr=log, env=settings)
    if done.returncode == 0 and (folder / f"model{step.suffix}").is_file():
        return ""
    failure = f"{step.convert.__name__} ended with status {done.returncode}"
    if -done.returncode in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        raise EngineError(failure)  # That was not the model's fault, so it is not kept.
    lines = (folder / "log.txt").read_text(errors="replace").strip().splitlines() or [""]
    return f"{failure}: {lines[-1].strip()[:200]}"


def converted(
    step: Step, source: Path, model: Model, sample: Path, shelf: Path, tools: Iterable[Path] = ()
) -> Path:
    """What a step makes of `source`, which is a form of `model`. `shelf` is a folder for that form
    alone. `tools` are files that the step depends on, apart from its environment's packages."""
    python = peer_python(step.environment) if step.environment else Path(sys.executable)
    packages = python.parents[1].glob("lib/*/site-packages/*.dist-info")
    causes = [
        inspect.getsource(step.convert),
        sorted(package.name for package in packages),
        digests([*files_of(source), sample, *tools]),
        model.shapes,
    ]
    key = hashlib.sha256(json.dumps(causes).encode()).hexdigest()[:16]
    folder = shelf.resolve() / step.convert.__name__ / key
    outcome = folder / "outcome.txt"  # Written last.
    if not outcome.is_file():
        print(f"{model.label}: {step.convert.__name__}", file=sys.stderr)
        shutil.rmtree(folder.parent, ignore_errors=True)
        folder.mkdir(parents=True)
        files = [str(source.resolve()), str(folder / "model")]
        arguments = [model.name, *files, json.dumps(model.shapes), str(sample.resolve())]
        outcome.write_text(run_step(step, python, arguments, folder))
    if failure := outcome.read_text():
        raise EngineError(failure)
    return folder / f"model{step.suffix}"
