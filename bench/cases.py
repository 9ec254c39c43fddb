"""Measure and judge what Edgewise promises about rewrites, tuning, overheads and `compare`.

It takes about 8 minutes and wants a quiet machine. bench/run builds what it needs. The report goes
to standard output and, with every figure as JSON, to the output folder. The exit code is 1 if a
bar is missed.
"""

import argparse
import importlib
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from case_tools import Findings, Setting
from race import describe_machine
from suite import NETWORKS, ROOT
from tables import table, verdict_table

#: Each part is the function of its name in a module, which is imported once the build is known.
PARTS = {
    "variants": "case_variants",
    "as_written": "case_variants",
    "windows": "case_variants",
    "window_scaling": "case_variants",
    "tuning": "case_timings",
    "call_overhead": "case_timings",
    "profiling": "case_timings",
    "compare": "case_timings",
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help="of %(choices)s")
    add("--models", nargs="+", choices=NETWORKS, default=NETWORKS, metavar="NAME", help="to tune")
    add("--threads", type=int, default=1, metavar="N", help="default: 1")
    add("--tune-seconds", type=float, default=10, metavar="S", help="for each model (default: 10)")
    add("--quick", action="store_true", help="small sizes and few runs; the figures mean little")
    for flag, default, meaning in (
        ("--suite", "build/suite", "what export_suite.py wrote"),
        ("--build", "build/release", "a build with the command and the Python module"),
        ("--out", "build/cases", "for results.json and results.md"),
    ):
        add(flag, type=Path, default=ROOT / default, metavar="DIR", help=f"{meaning} ({default})")
    return parser


def section(findings: Findings) -> str:
    rows = [
        {
            key: f"{value:.4g}" if isinstance(value, float) else str(value)
            for key, value in row.items()
        }
        for row in findings.rows
    ]
    text_columns = [key for key, value in findings.rows[0].items() if isinstance(value, str)]
    return f"## {findings.title}\n\n{table(rows, text_columns)}\n\n"


def main() -> int:
    parser = make_parser()
    args = parser.parse_args()
    package = args.build.resolve() / "python"
    if not any(package.glob("edgewise/_core.*so")) or not (args.build / "edgewise").is_file():
        parser.error(f"{args.build} lacks the command or the Python module; bench/run builds them")
    suite = args.suite / "torchscript"
    needed = {*args.models} if "tuning" in args.parts else set()
    needed |= {"mobilenet_v2"} if {"profiling", "compare"} & {*args.parts} else set()
    if missing := sorted(name for name in needed if not (suite / f"{name}.onnx").is_file()):
        parser.error(f"{suite} lacks {', '.join(missing)}; bench/run exports the suite")
    if args.threads < 1:
        parser.error("--threads must be at least 1")
    sys.path[:0] = [str(package), str(ROOT / "tests/python")]
    args.out.mkdir(parents=True, exist_ok=True)

    machine = describe_machine(args.build) | {"threads": args.threads, "quick": args.quick}
    found: dict[str, Findings] = {}
    for part in args.parts:
        print(f"measuring {part}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=args.out) as folder:
            setting = Setting(
                command=args.build.resolve() / "edgewise",
                suite=suite,
                folder=Path(folder),
                models=args.models,
                threads=args.threads,
                tune_seconds=args.tune_seconds,
                quick=args.quick,
            )
            found[part] = getattr(importlib.import_module(PARTS[part]), part)(setting)

    verdicts = [verdict for findings in found.values() for verdict in findings.verdicts]
    report = "## Setting\n\n" + "".join(f"- {key}: {value}\n" for key, value in machine.items())
    report += "\n" + "".join(section(findings) for findings in found.values())
    report += f"## Bars\n\n{verdict_table(verdicts)}\n" if verdicts else ""
    figures = {"machine": machine} | {part: asdict(findings) for part, findings in found.items()}
    (args.out / "results.json").write_text(json.dumps(figures, indent=2) + "\n")
    (args.out / "results.md").write_text(report)
    print(report, end="")
    return int(any(verdict.outcome == "missed" for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
