"""Quantize published models with default settings, and compare size, answers and speed.

`quantize` writes each model to --work, and compares its answers with the float model's on samples
that it was not calibrated on. `time` then runs both on one thread, in alternating turns. It also
times Edgewise's int8 classifiers against ONNX Runtime's, both in Edgewise, if accuracy.py has left
them in --classifiers. Exits with 1 if a bar is missed. Speech comes from espeak-ng.

With EDGEWISE_CPU set, `quantize` writes the files for that instruction set, and `time --cpus` takes
those for each set that it is given.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import accuracy
import edgewise as ew
from quantized_models import Case, Feed, Score, cases

LEAST_MEAN_GAIN = 1.3
#: Within this, two files are equally fast.
TOLERANCE = 1.03
EVALUATION_SEED = 10_000


def photos_in(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if p.suffix.lower() in {".jpg", ".jpeg", ".png"})


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def quantize(chosen: dict[str, Case], args: argparse.Namespace) -> bool:
    print_head("model", "float MB", "int8 MB", "int8 MACs", "quantizing, CPU time", "answers")
    is_met = True
    for name, case in chosen.items():
        path = args.work / f"{name}.{os.getenv('EDGEWISE_CPU', 'native')}.onnx"
        start = time.process_time()
        report: Any = ew.quantize(case.path, path, case.feeds(photos_in(args.calibration), 0))
        seconds = time.process_time() - start
        sessions = [ew.Session(file, threads=1) for file in (case.path, path)]
        scores: list[Score] = []
        for feed in case.feeds(photos_in(args.evaluation)[: args.limit], EVALUATION_SEED):
            if not scores:
                np.savez(args.work / f"{name}.npz", allow_pickle=False, **feed)
            scores.append(case.score(*(list(session.run(feed).values()) for session in sessions)))
        total, count = np.sum(scores, axis=0)
        is_met &= total >= case.least * count
        print_row(
            name,
            *(f"{report[size] / 1e6:.2f}" for size in ("float_bytes", "bytes")),
            f"{report['int8_mac_share']:.1%}",
            f"{seconds:.0f} s",
            f"{case.figure} {total / count:.4f}, of {count:.0f}",
        )
    return is_met


def race(files: Sequence[Path], feed: Feed, cpu: str | None, seconds: float) -> list[float]:
    """The median milliseconds that each file takes."""
    sessions = [ew.Session(file, threads=1, cpu=cpu) for file in files]
    times: list[list[float]] = [[] for _ in files]
    end = time.perf_counter() + seconds
    while len(times[0]) < 5 or time.perf_counter() < end:
        for session, so_far in zip(sessions, times, strict=True):
            session.run(feed)  # It brings its weights back into the cache.
            start = time.perf_counter()
            session.run(feed)
            so_far.append(1000 * (time.perf_counter() - start))
    return [statistics.median(each) for each in times]


def time_pairs(
    pairs: dict[str, tuple[Path, Path, Feed]], other: str, args: argparse.Namespace
) -> list[list[float]]:
    """For each instruction set, how many times faster ours is, whose path lacks its ending."""
    print_head("model", *(f"{cpu}: {x}" for cpu in args.cpus for x in (other, "ours", "gain")))
    gains: list[list[float]] = [[] for _ in args.cpus]
    for name, (theirs, ours, feed) in pairs.items():
        cells = []
        for cpu, so_far in zip(args.cpus, gains, strict=True):
            files = [theirs, Path(f"{ours}.{cpu}.onnx")]
            before, after = race(files, feed, None if cpu == "native" else cpu, args.seconds)
            so_far.append(before / after)
            cells += [f"{before:.3g} ms", f"{after:.3g} ms", f"{before / after:.2f}x"]
        print_row(name, *cells)
    means = (statistics.geometric_mean(each) for each in gains)
    print_row("geometric mean", *(cell for mean in means for cell in ("", "", f"{mean:.2f}x")))
    return gains


def photo(classifier: Path, args: argparse.Namespace) -> Feed:
    """The time of some kernels depends on the data, so it must be like that of calibration."""
    return next(
        accuracy.Model(classifier).feeds(
            accuracy.decoded(photos_in(args.evaluation)[:1], args.work)
        )
    )


def time_all(chosen: dict[str, Case], args: argparse.Namespace) -> bool:
    pairs = {
        name: (case.path, args.work / name, dict(np.load(args.work / f"{name}.npz")))
        for name, case in chosen.items()
    }
    gains = time_pairs(pairs, "float", args)
    is_met = all(statistics.geometric_mean(each) >= LEAST_MEAN_GAIN for each in gains)
    pairs = {}
    for theirs in sorted(args.classifiers.glob("*.ort.onnx")):
        name = theirs.name.removesuffix(".ort.onnx")
        pairs[name] = (theirs, args.classifiers / name, photo(theirs, args))
    if pairs:
        print()
        gains += time_pairs(pairs, "ORT's file", args)
    return is_met and all(min(each) * TOLERANCE >= 1 for each in gains)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["quantize", "time"])
    parser.add_argument("--published", type=Path, required=True, help="the folder of the models")
    parser.add_argument("--wav2vec2", type=Path, default=Path("build/speech/wav2vec2/model.onnx"))
    parser.add_argument("--only", nargs="+", help="the names of some of the models")
    parser.add_argument("--work", type=Path, default=Path("build/quantized"))
    parser.add_argument("--calibration", type=Path, help="a folder of photos")
    parser.add_argument("--evaluation", type=Path, required=True, help="another one")
    parser.add_argument("--limit", type=int, help="evaluate on the first so many photos only")
    parser.add_argument("--classifiers", type=Path, default=Path("build/accuracy"))
    parser.add_argument("--cpus", nargs="+", default=["native", "avx2"], help="instruction sets")
    parser.add_argument("--seconds", type=float, default=2, help="to time each pair of files")
    args = parser.parse_args()
    if args.step == "quantize" and not args.calibration:
        parser.error("quantize needs --calibration")
    args.work.mkdir(parents=True, exist_ok=True)
    known = cases(args.published, args.wav2vec2)
    chosen = {name: known[name] for name in args.only or known}
    sys.exit(not (quantize if args.step == "quantize" else time_all)(chosen, args))


if __name__ == "__main__":
    main()
