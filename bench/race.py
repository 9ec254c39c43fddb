"""Race Edgewise against its peers, and judge the result. bench/run builds what this needs.

Each engine runs in its own Python process, and they take turns. Times are medians, and start-up
does not include importing the engine. The report goes to standard output and, after every model and
with every figure as JSON, to the output folder. The exit code is 1 if a bar is missed.

The parts: `float` and `int8` race the suite against every peer, tuned and untuned. `fast`
races it with `--precision fast` against OpenVINO in the precision that it picks. `carry-over`
races more of torchvision's networks and the published models against ONNX Runtime and OpenVINO,
untuned, and `encoders` does so for those of DINOv2 and Whisper, whose export needs transformers.
`batch` times an image at batch 1, 10 and 100. `roofline` profiles the steps of a model.
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import batches
from bars import Verdict, judge_all
from engines import BASELINE, PEERS
from entries import Effort, Options
from inputs import with_fixed_shapes
from measure import convert, race
from report import markdown
from results import BATCH, FAST, FLOAT, INT8, OTHERS, TRANSFORMERS, Record, Result
from roofline import profile_steps
from suite import (
    CARRY_OVER,
    CLASSIFIERS,
    ENCODERS,
    EXPORTERS,
    NAMES,
    NETWORKS,
    ROOT,
    Model,
    find_models,
    find_published,
    raced_network,
)
from worker import EngineError

ROOFLINE = "roofline"
PARTS = (FLOAT, INT8, FAST, OTHERS, TRANSFORMERS, BATCH, ROOFLINE)

FULL = Effort(turns=8, starts=3, compiles=3, tune_seconds=10)
QUICK = Effort(turns=4, starts=0, compiles=1, tune_seconds=0)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help="default: all")
    add("--no-encoders", action="store_true", help="leave that part out")
    known = ", ".join(NETWORKS + CARRY_OVER + ENCODERS)
    add("--models", nargs="+", metavar="NAME", help=f"of {known}; default: all")
    add("--exporters", nargs="+", choices=EXPORTERS, help="for float, with random weights")
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="default: 1 2")
    add("--peers", nargs="+", choices=PEERS, default=PEERS, help=f"with {BASELINE}; default: all")
    add("--quick", action="store_true", help="only latency and accuracy, untuned, from fewer runs")
    add("--turns", type=int, metavar="N", help=f"of each engine (default: {FULL.turns})")
    add(
        "--tune-seconds",
        type=float,
        metavar="S",
        help=f"for each model; 0 races no tuned plan (default: {FULL.tune_seconds})",
    )
    add(
        "--roofline",
        nargs="+",
        choices=NETWORKS,
        default=NETWORKS[:1],
        metavar="NAME",
        help=f"the models of that part (default: {NETWORKS[0]})",
    )
    add("--convert-only", action="store_true", help="fill the cache of conversions; time nothing")
    add("--update", action="store_true", help="keep the saved results that are not measured again")
    add(
        "--published",
        type=Path,
        default=os.environ.get("EDGEWISE_MODELS"),
        metavar="DIR",
        help="holds .onnx files for carry-over, of which suite.py names those that the bars need "
        "(default: $EDGEWISE_MODELS)",
    )
    for flag, default, meaning in (
        ("--suite", "build/suite", "what export_suite.py wrote; conversions are kept there too"),
        ("--build", "build/release", "a build with the command and the Python module"),
        ("--out", "build/race", "for results.json and results.md"),
    ):
        add(flag, type=Path, default=ROOT / default, metavar="DIR", help=f"{meaning} ({default})")
    return parser


def models_of(part: str, args: argparse.Namespace) -> list[Model]:
    def exported(names: tuple[str, ...]) -> list[Model]:
        return [raced_network(name, args.suite) for name in names]

    if part == ROOFLINE:
        return exported(args.roofline)
    published = find_published(args.published) if args.published else []
    models = {
        FLOAT: find_models(NETWORKS, args.exporters, args.suite, None)
        if args.exporters
        else exported(NETWORKS),
        INT8: exported(NETWORKS),
        FAST: exported(NETWORKS),
        OTHERS: published + exported(CLASSIFIERS),
        TRANSFORMERS: [Model(n, "", args.suite / f"pretrained/{n}.onnx") for n in ENCODERS],
        BATCH: exported(batches.MODELS),
    }[part]
    return [model for model in models if not args.models or model.name in args.models]


def export_missing(models: list[Model], suite: Path) -> None:
    """The models beyond the suite, which bench/export leaves out."""
    missing = [model.name for model in models if not model.path.is_file()]
    python = os.environ.get("EDGEWISE_TORCH_PYTHON", ROOT / "build/torch/bin/python")
    commands: list[list[str | Path]] = []
    if names := [name for name in missing if name in CLASSIFIERS]:
        commands.append([ROOT / "bench/export_suite.py", suite, *names, "--exporters=torchscript"])
    if any(name in ENCODERS for name in missing):
        commands.append([ROOT / "bench/export_encoders.py", suite / "pretrained"])
    for command in commands if shutil.which(python) else []:
        subprocess.run([python, *command], stdout=sys.stderr)


def schedule(parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[tuple[str, Model]]:
    if args.published and not args.published.is_dir():
        parser.error(f"{args.published} is not a folder")
    parts = [part for part in args.parts if not (args.no_encoders and part == TRANSFORMERS)]
    if OTHERS in parts and not args.published:
        print("Leaving out the published models: see --published", file=sys.stderr)
    races = [(part, model) for part in parts for model in models_of(part, args)]
    names = {model.name for _, model in races} | {*NETWORKS, *CARRY_OVER, *ENCODERS}
    if unknown := [name for name in args.models or [] if name not in names]:
        parser.error(f"there is no model named {', '.join(unknown)}")
    export_missing([model for _, model in races], args.suite)
    if any(part == TRANSFORMERS and not model.path.is_file() for part, model in races):
        print("Leaving out the encoders, which could not be exported", file=sys.stderr)
        races = [(part, model) for part, model in races if part != TRANSFORMERS]
    if missing := {str(model.path) for _, model in races if not model.path.is_file()}:
        parser.error(f"cannot find {', '.join(sorted(missing))}")
    if not races:
        parser.error("there is no model to race")
    return [(part, model if model.exporter else with_fixed_shapes(model)) for part, model in races]


def make_options(parser: argparse.ArgumentParser, args: argparse.Namespace) -> Options:
    given = {"turns": args.turns, "tune_seconds": args.tune_seconds}
    effort = (QUICK if args.quick else FULL)._replace(
        **{name: value for name, value in given.items() if value is not None}
    )
    if min(*args.threads, effort.turns) < 1 or effort.tune_seconds < 0:
        parser.error("--threads and --turns must be at least 1, and --tune-seconds at least 0")
    build = args.build.resolve()
    if not any(build.glob("python/edgewise/_core.*so")) or not (build / "edgewise").is_file():
        parser.error(f"{args.build} lacks the command or the Python module; bench/run builds them")
    threads = sorted(set(args.threads))
    return Options(threads, list(args.peers), effort, build, args.suite / "converted", args.out)


def describe_machine(build: Path) -> dict[str, Any]:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine: dict[str, Any] = {
        "cpu": name[1] if name else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
    }
    if (program := build / "bench/kernels/fma_peak").is_file():
        machine["fma_peak_gmacs"] = float(subprocess.check_output([program]))
    return machine


def judge_refusals(build: Path) -> Verdict:
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "--quiet", ROOT / "tests/python/test_cli_errors.py"],
        env=os.environ | {"EDGEWISE_CLI": str(build / "edgewise")},
        capture_output=True,
        text=True,
    )
    summary = (tests.stderr + tests.stdout).strip().splitlines()[-1]
    title = "Bad input gives exit 1, names the cause and damages no file"
    return Verdict(title, None, summary, "met" if tests.returncode == 0 else "missed")


def progress_line(result: Result) -> str:
    times = [f"{name} {each.latency_ms:.2f} ms" for name, each in result.engines.items()]
    if result.engines and result.part != BATCH:
        times.append(f"{result.speed():.2f}x")
    outcome = result.failure or ", ".join(times)
    return f"{result.part}, {result.model.label}, threads {result.threads}: {outcome}"


def measure(part: str, model: Model, options: Options, record: Record) -> None:
    if part == ROOFLINE:
        for precision in (FLOAT, INT8):
            try:
                steps = profile_steps(model, precision, options)
                record.rooflines[f"{model.name}, {precision}"] = steps
            except EngineError as error:
                print(f"cannot profile {model.name}, {precision}: {error}", file=sys.stderr)
        return
    if part != FLOAT:  # Only there does a bar need the time of compiling.
        options = replace(options, effort=options.effort._replace(compiles=1))
    if part == FAST:
        options = replace(options, effort=options.effort._replace(starts=0))
    if model.name not in NAMES:  # Nor does one need these models' start-up.
        starts = min(options.effort.starts, 1)
        options = replace(options, effort=options.effort._replace(starts=starts))
    results = batches.race_batches(model, options) if part == BATCH else race(part, model, options)
    for result in results:
        print(progress_line(result), file=sys.stderr)
        record.add(result)


def save(record: Record, verdicts: list[Verdict], folder: Path) -> None:
    texts = {
        "results.json": record.to_json(verdicts=[asdict(verdict) for verdict in verdicts]),
        "results.md": markdown(record, verdicts),
    }
    for name, text in texts.items():
        (folder / "unfinished").write_text(text)
        (folder / "unfinished").replace(folder / name)


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    options = make_options(parser, args)
    races = schedule(parser, args)
    os.environ["PYTHONPATH"] = str(options.build / "python")  # For the workers.
    args.out.mkdir(parents=True, exist_ok=True)
    if args.convert_only:
        for part, model in races:
            if part not in (BATCH, ROOFLINE):
                convert(part, model, options)
        return 0

    saved = args.out / "results.json"
    record = Record.read(saved) if args.update and saved.is_file() else Record({})
    record.machine = describe_machine(options.build)
    start = time.monotonic()
    for i, (part, model) in enumerate(races, 1):
        measure(part, model, options, record)
        save(record, judge_all(record.results), args.out)
        print(f"{i} of {len(races)} after {time.monotonic() - start:.0f} s", file=sys.stderr)
    verdicts = judge_all(record.results)
    if FLOAT in args.parts and not args.quick:
        verdicts.append(judge_refusals(options.build))
    save(record, verdicts, args.out)
    print(markdown(record, verdicts), end="")
    return int(any(verdict.outcome == "missed" for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
