"""Race Edgewise against its peers, and judge the result. bench/run builds what this needs.

Each engine runs in its own Python process, and they take turns. Times are medians, and start-up
does not include importing the engine. The report goes to standard output and, with every figure
as JSON, to the output folder. The exit code is 1 if a bar is missed.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bars import Verdict, judge_all
from engines import BASELINE, ENGINES, SUBJECT
from measure import FULL, QUICK, Result, race
from suite import EXPORTERS, NAMES, PUBLISHED, Model, find_models
from tables import markdown

ROOT = Path(__file__).resolve().parents[1]
PEERS = [engine for engine in ENGINES if engine != SUBJECT]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help="of %(choices)s")
    add("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="default: 1 2")
    add("--peers", nargs="+", choices=PEERS, default=[], help=f"engines to add to {BASELINE}")
    add("--quick", action="store_true", help="only latency and accuracy, from fewer runs")
    add(
        "--published",
        type=Path,
        default=os.environ.get("EDGEWISE_MODELS"),
        metavar="DIR",
        help=f"holds {', '.join(file for file, _ in PUBLISHED.values())}; without it those models "
        "are left out (default: $EDGEWISE_MODELS)",
    )
    for flag, default, meaning in (
        ("--suite", "build/suite", "what export_suite.py wrote"),
        ("--build", "build/release", "a build with the Python module"),
        ("--out", "build/race", "for results.json and results.md"),
    ):
        add(flag, type=Path, default=ROOT / default, metavar="DIR", help=f"{meaning} ({default})")
    return parser


def chosen_models(parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[Model]:
    models = find_models(args.models, args.exporters, args.suite, args.published)
    if left_out := [name for name in args.models if all(m.name != name for m in models)]:
        print(f"Leaving out {', '.join(left_out)}: see --published", file=sys.stderr)
    if missing := [str(model.path) for model in models if not model.path.is_file()]:
        parser.error(f"cannot find {', '.join(missing)}")
    if not models:
        parser.error("there is no model to race")
    return models


def describe_machine(build: Path) -> dict[str, Any]:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine: dict[str, Any] = {
        "cpu": name[1] if name else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
    }
    if (program := build / "bench/kernels/fma_peak").is_file():
        machine["fma_peak_gmacs"] = float(subprocess.check_output([program]))
    return machine


def describe_engines(results: list[Result]) -> dict[str, str]:
    facts = {name: each.facts for result in results for name, each in result.engines.items()}
    versions = {name: each["version"] for name, each in facts.items()}
    return versions | ({"kernels": facts[SUBJECT]["cpu"]} if facts else {})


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
    times = ", ".join(f"{name} {each.latency_ms:.2f} ms" for name, each in result.engines.items())
    outcome = result.failure or f"{times}, {result.speed():.2f}x"
    return f"{result.model.label}, threads {result.threads}: {outcome}"


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    if min(args.threads) < 1:
        parser.error("--threads must be at least 1")
    models = chosen_models(parser, args)
    package = args.build.resolve() / "python"
    if not any(package.glob("edgewise/_core.*so")):
        parser.error(f"{args.build} has no Python module; bench/run builds one")
    os.environ["PYTHONPATH"] = str(package)  # For the workers.
    args.out.mkdir(parents=True, exist_ok=True)

    engines = list(dict.fromkeys([SUBJECT, BASELINE, *args.peers]))
    machine = describe_machine(args.build)
    results = []
    for model in models:
        for result in race(model, engines, args.threads, QUICK if args.quick else FULL, args.out):
            print(progress_line(result), file=sys.stderr)
            results.append(result)
    machine |= describe_engines(results)
    verdicts = judge_all(results) + ([] if args.quick else [judge_refusals(args.build)])

    figures = {
        "machine": machine,
        "results": [asdict(result) for result in results],
        "verdicts": [asdict(verdict) for verdict in verdicts],
    }
    (args.out / "results.json").write_text(json.dumps(figures, indent=2, default=os.fspath) + "\n")
    report = markdown(machine, results, verdicts)
    (args.out / "results.md").write_text(report)
    print(report, end="")
    return int(any(verdict.outcome == "missed" for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
