"""Races Edgewise against ONNX Runtime and OpenVINO on streams of requests that differ in size.

It needs what bench/run installs. Edgewise runs one container with open dimensions for each model.
It exits with 1 if an output of Edgewise is wrong.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, mean, median

import numpy as np

import edgewise
from engines import BASELINE, OPENVINO, SUBJECT
from measure import PEER_TOLERANCE, distance, in_turns, shuffled
from stream_models import MEMORY_STREAMS, STREAMS, Size
from worker import EngineError, Worker

#: An engine runs this share of a stream before it is the next one's turn.
TURNS_IN_A_PASS = 4
#: For the root mean square of Edgewise's error, over that of the outputs.
TOLERANCE = 1e-3


def mixed(sizes: Sequence[Size]) -> list[Size]:
    return random.Random(0).sample(sizes, len(sizes))


def row(*cells: object) -> None:
    print("| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |")
    sys.stdout.flush()


def heading(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" + "|--:" * (len(titles) - 1) + "|")


class Contest:
    """One stream, with its open container."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self.stream = (STREAMS | MEMORY_STREAMS)[name]
        self.model, self.container = self.stream.model(), folder / f"{name}.ewm"
        edgewise.compile(self.model, self.container)

    def open(self, stack: ExitStack, engine: str, threads: int, file: Path | None = None) -> Worker:
        worker = stack.enter_context(Worker(engine))
        worker.call("open", file or (self.container if engine == SUBJECT else self.model), threads)
        return worker

    def error(self, worker: Worker, judge: Worker) -> float:
        """The mean of five requests."""
        errors, file = [], self.folder / "outputs.npz"
        for size in mixed(self.stream.sizes)[:5]:
            outputs = []
            for each in (worker, judge):
                each.call("save_answer", self.name, size, file)
                outputs.append(dict(np.load(file)))
            errors.append(distance(*outputs))
        return mean(errors)

    def race(self, threads: int, passes: int) -> dict[str, float]:
        """For each engine that is right, the mean milliseconds of a request in its median pass."""
        sizes = mixed(self.stream.sizes)
        with ExitStack() as stack:
            workers = {engine: self.open(stack, engine, threads) for engine in (SUBJECT, BASELINE)}
            judge, limit = workers[BASELINE], TOLERANCE
            if self.stream.truth:
                judge = self.open(stack, BASELINE, threads, self.stream.truth())
                limit = 1.2 * self.error(workers[BASELINE], judge)
            if (error := self.error(workers[SUBJECT], judge)) > limit:
                sys.exit(f"{self.name}: Edgewise's outputs are off by {error:.2g}, not {limit:.2g}")
            try:
                peer = self.open(stack, OPENVINO, threads)
                if (error := self.error(peer, judge)) > max(PEER_TOLERANCE, 2 * limit):
                    raise EngineError(f"its outputs are off by {error:.2g}")
                workers[OPENVINO] = peer
            except EngineError as failure:
                print(f"{self.name}: OpenVINO is left out: {failure}", file=sys.stderr)

            totals = {engine: [0.0] * passes for engine in workers}
            for i, engine in enumerate(shuffled(list(workers), passes * TURNS_IN_A_PASS)):
                number, part = divmod(i // len(workers), TURNS_IN_A_PASS)
                times = workers[engine].call("answer", self.name, sizes[part::TURNS_IN_A_PASS])
                totals[engine][number] += sum(times)
        return {engine: median(each) / len(sizes) for engine, each in totals.items()}

    def first_runs(self, threads: int) -> tuple[float, float]:
        """For the first run at a new size: the median of what it takes beyond a repeat, and the
        share of the sizes at which it takes at most 1.1 times a repeat plus 0.2 ms."""
        first, *sizes = mixed(self.stream.sizes)
        with ExitStack() as stack:
            worker = self.open(stack, SUBJECT, threads)
            times = worker.call("answer", self.name, [s for s in [first, *sizes] for _ in range(2)])
        pairs = list(zip(times[2::2], times[3::2], strict=True))
        within = sum(new <= 1.1 * repeat + 0.2 for new, repeat in pairs)
        return median(new - repeat for new, repeat in pairs), within / len(pairs)

    def against_fixed(self, threads: int) -> list[float]:
        """The open container's time over that of one for the very shape, for the smallest, the
        middle and the largest size."""
        ratios, sizes, fixed = [], self.stream.sizes, self.folder / "fixed.ewm"
        for size in (sizes[0], sizes[len(sizes) // 2], sizes[-1]):
            shapes = {name: x.shape for name, x in self.stream.request(size).items()}
            edgewise.compile(self.model, fixed, shapes)
            with ExitStack() as stack:
                workers = [self.open(stack, SUBJECT, threads, file) for file in (None, fixed)]
                warm_ms = min(min(w.call("answer", self.name, [size] * 2)) for w in workers)
                times: dict[Worker, list[float]] = {worker: [] for worker in workers}
                for worker in in_turns(workers, 6):
                    times[worker] += worker.call(
                        "answer", self.name, [size] * int(1 + 40 / warm_ms)
                    )
            ratios.append(median(times[workers[0]]) / median(times[workers[1]]))
        return ratios

    def resident_mb(self, engine: str, sizes: Sequence[Size]) -> float:
        with ExitStack() as stack:
            worker = self.open(stack, engine, 2)
            for start in range(0, len(sizes), 100):
                worker.call("answer", self.name, sizes[start : start + 100])
            return float(worker.call("peak_bytes") / 1e6)


def show_speed(contests: list[Contest], threads: list[int], passes: int) -> None:
    heading("stream", "threads", "Edgewise, ms", "ONNX Runtime", "OpenVINO", "lead")
    for count in threads:
        leads = []
        for contest in contests:
            times = contest.race(count, passes)
            ours = times.pop(SUBJECT)
            leads.append(min(times.values()) / ours)
            row(contest.name, count, ours, times[BASELINE], times.get(OPENVINO, "-"), leads[-1])
        row("geometric mean", count, "", "", "", geometric_mean(leads))


def show_overheads(contests: list[Contest], threads: list[int]) -> None:
    titles = ["new size, extra ms", "within the bar", "open / fixed: smallest", "middle", "largest"]
    heading("stream", "threads", *titles)
    for count in threads:
        for contest in contests:
            extra_ms, within = contest.first_runs(count)
            row(contest.name, count, extra_ms, f"{within:.0%}", *contest.against_fixed(count))


def show_memory(folder: Path) -> None:
    heading("peak resident MB", "Edgewise, the largest alone", "Edgewise", "ONNX Runtime")
    for name, stream in MEMORY_STREAMS.items():
        contest, sizes = Contest(name, folder), mixed(stream.sizes)
        alone = contest.resident_mb(SUBJECT, stream.sizes[-1:])
        # The bar for many sizes is Edgewise's own, and they take minutes.
        theirs = contest.resident_mb(BASELINE, sizes) if len(sizes) < 100 else "-"
        row(name, alone, contest.resident_mb(SUBJECT, sizes), theirs)


def main() -> None:
    parts = ["speed", "overheads", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", nargs="+", choices=list(STREAMS), default=list(STREAMS))
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--passes", type=int, default=3, help="how often each stream is run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        contests = [Contest(name, Path(folder)) for name in options.streams]
        if "speed" in options.parts:
            show_speed(contests, options.threads, options.passes)
        if "overheads" in options.parts:
            show_overheads(contests, options.threads)
        if "memory" in options.parts:
            show_memory(Path(folder))


if __name__ == "__main__":
    main()
