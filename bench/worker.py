"""One engine in a process of its own. `Worker` starts this file and calls its `Service`."""

import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from engines import ENGINES, OUTSIDERS, Edgewise, Engine, Loaded, OnnxRuntime, OpenVino, Runner
from results import NOT_INSTALLED
from stream_models import MEMORY_STREAMS, STREAMS
from suite import ROOT

T = TypeVar("T")

#: An engine that takes longer than this to answer has hung.
PATIENCE_SECONDS = 120


class EngineError(Exception):
    """An engine refused a model, or crashed."""


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result of a call, and the milliseconds it took."""
    start = perf_counter()
    result = call()
    return result, (perf_counter() - start) * 1e3


def peak_bytes() -> int:
    # getrusage() would include the peak of the process that forked this one.
    fields = Path("/proc/self/status").read_text().split()
    return int(fields[fields.index("VmHWM:") + 1]) * 1024


def peer_python(environment: str) -> Path:
    """The Python of one of the environments that bench/install_peers makes."""
    folder = ROOT / "build/peers" / environment
    if not (folder / "requirements.txt").is_file():
        raise EngineError(NOT_INSTALLED)
    return folder / "bin/python"


class Service:
    """What a worker can be asked. Arguments and results are JSON; tensors go through files."""

    model: Loaded
    runner: Runner

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def version(self) -> str:
        return self.engine.version

    def compile(self, model: str, container: str, options: dict[str, Any]) -> dict[str, Any]:
        assert isinstance(self.engine, Edgewise)
        edgewise = self.engine.library
        _, ms = timed(lambda: edgewise.compile(model, container, **options))
        plan = edgewise.Session(container, threads=1).plan()
        facts = {key: plan[key] for key in ("cpu", "macs", "arena_bytes", "peak_live_bytes")}
        return facts | {"steps": len(plan["steps"]), "compile_ms": ms}

    def start(self, file: str, threads: int, inputs: str) -> dict[str, float]:
        """Opens a model and runs it once."""
        tensors = dict(np.load(inputs))
        self.model, open_ms = timed(lambda: self.engine.load(Path(file), threads, tensors))
        return {"open_ms": open_ms, "first_run_ms": timed(self.model.run)[1]}

    def time_runs(self, least_ms: float) -> list[float]:
        """Times runs for at least this long. One run before them refills the caches, unless it
        takes so long that they hardly matter."""
        if (first := timed(self.model.run)[1]) > 2 * least_ms:
            return [first]
        samples = [timed(self.model.run)[1]]
        deadline = perf_counter() + (least_ms - samples[0]) / 1e3
        while perf_counter() < deadline:
            samples.append(timed(self.model.run)[1])
        return samples

    def save_outputs(self, file: str) -> None:
        np.savez(file, *self.model.read(self.model.run()))

    def open(self, file: str, threads: int) -> None:
        """Opens a model for requests of any size."""
        assert isinstance(self.engine, Edgewise | OnnxRuntime | OpenVino)
        self.runner = self.engine.open(Path(file), threads)

    def answer(self, stream: str, sizes: list[list[int]]) -> list[float]:
        """Times one request of each size."""
        requests = map((STREAMS | MEMORY_STREAMS)[stream].request, sizes)
        return [timed(partial(self.runner, inputs))[1] for inputs in requests]

    def save_answer(self, stream: str, size: list[int], file: str) -> None:
        np.savez(file, *self.runner(STREAMS[stream].request(size)).values())

    def peak_bytes(self) -> int:
        return peak_bytes()


class Worker:
    """A new process for an engine. Between calls it is stopped, so that threads which spin while
    they wait for work take nothing from the other engines."""

    def __init__(
        self,
        engine: str,
        patience_seconds: float = PATIENCE_SECONDS,
        script: str = __file__,
        environment: str | None = None,
    ) -> None:
        """`script` calls serve(). It runs in `environment`, which is one of the peers'."""
        self.patience_seconds = patience_seconds
        environment = "runtimes" if engine in OUTSIDERS else environment
        settings = {
            "OPENBLAS_NUM_THREADS": "1",  # NumPy's own pool spins at import.
            "ORT_DISABLE_TELEMETRY": "1",
        }
        self.process = subprocess.Popen(
            [peer_python(environment) if environment else sys.executable, script, engine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if environment else None,  # They greet at every start.
            text=True,
            bufsize=1,
            env=os.environ | settings,
        )

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def call(self, method: str, *arguments: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # Reading finds out how it ended.
            self.process.stdin.write(json.dumps([method, *arguments], default=os.fspath) + "\n")
        if not select.select([self.process.stdout], [], [], self.patience_seconds)[0]:
            self.process.kill()
            raise EngineError(f"hung in {method}")
        line = self.process.stdout.readline()
        if not line:
            raise EngineError(f"ended with status {self.process.wait()} in {method}")
        self.process.send_signal(signal.SIGSTOP)
        reply = json.loads(line)
        if "error" in reply:
            raise EngineError(reply["error"])
        return reply["result"]


def serve(start: Callable[[], object]) -> None:
    # Whatever the engine prints goes to standard error, away from the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    service = start()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = {"result": getattr(service, method)(*arguments)}
        except Exception as error:
            reply = {"error": " ".join(str(error).split())}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(lambda: Service(ENGINES[sys.argv[1]]()))
