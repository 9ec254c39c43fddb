"""One engine in a process of its own. `Worker` starts this file and calls its `Service`."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from engines import ENGINES, Engine, Tensors

T = TypeVar("T")


class EngineError(Exception):
    """An engine refused a model, or crashed."""


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result of a call, and the milliseconds it took."""
    start = perf_counter()
    result = call()
    return result, (perf_counter() - start) * 1e3


class Service:
    """What a worker can be asked. Arguments and results are JSON; tensors go through files."""

    run: Callable[[], Tensors]

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def prepare(self, model: str, shapes: dict[str, list[int]], folder: str) -> dict[str, Any]:
        file, ms = timed(lambda: self.engine.prepare(Path(model), shapes, Path(folder)))
        facts = self.engine.describe(file) | {"version": self.engine.version}
        return {"file": str(file), "prepare_ms": ms, "facts": facts}

    def start(self, file: str, threads: int, inputs: str) -> dict[str, float]:
        """Opens a model and runs it once."""
        tensors = dict(np.load(inputs))
        runner, open_ms = timed(lambda: self.engine.open(Path(file), threads))
        self.run = partial(runner, tensors)
        return {"open_ms": open_ms, "first_run_ms": timed(self.run)[1]}

    def time_runs(self, least_ms: float) -> list[float]:
        """Times runs for at least this long. One run before them refills the caches."""
        self.run()
        samples = [timed(self.run)[1]]
        deadline = perf_counter() + (least_ms - samples[0]) / 1e3
        while perf_counter() < deadline:
            samples.append(timed(self.run)[1])
        return samples

    def save_outputs(self, file: str) -> None:
        outputs: dict[str, Any] = self.run()
        np.savez(file, **outputs)

    def peak_bytes(self) -> int:
        # getrusage() would include the peak of the process that forked this one.
        fields = Path("/proc/self/status").read_text().split()
        return int(fields[fields.index("VmHWM:") + 1]) * 1024


class Worker:
    """A new process for an engine. Between calls it is stopped, so that threads which spin while
    they wait for work take nothing from the other engines."""

    def __init__(self, engine: str) -> None:
        self.engine = engine
        self.process = subprocess.Popen(
            [sys.executable, __file__, engine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy's own pool spins at import.
        )

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def call(self, method: str, *arguments: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        self.process.stdin.write(json.dumps([method, *arguments], default=os.fspath) + "\n")
        line = self.process.stdout.readline()
        if not line:
            raise EngineError(f"{self.engine} ended with status {self.process.wait()} in {method}")
        self.process.send_signal(signal.SIGSTOP)
        reply = json.loads(line)
        if "error" in reply:
            raise EngineError(f"{self.engine}: {reply['error']}")
        return reply["result"]


def serve(engine: str) -> None:
    # Whatever the engine prints goes to standard error, away from the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    service = Service(ENGINES[engine]())
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = {"result": getattr(service, method)(*arguments)}
        except Exception as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
