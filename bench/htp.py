"""What Qualcomm's compiler makes of each model, as it is written and as Edgewise exports it.

Usage: htp.py MODEL.onnx ... [--cache DIR] [--seconds N] [--only float|int8] [--cached]

Prints the table of docs/qualcomm.md. It needs the extra `qnn`. The figures are the compiler's own
and repeat exactly, so each is kept under the hash of the files that were compiled.
"""

import argparse
import hashlib
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

import edgewise as ew
from tables import Row, table

Figures = dict[str, Any]
Tensors = dict[str, NDArray[Any]]
EXPORT = (
    "import json, sys, edgewise as ew; print(json.dumps(ew.export(*sys.argv[1:], compiler=True)))"
)


def noise(model: Path, seed: int) -> Tensors:
    random = np.random.default_rng(seed)
    return {
        info.name: random.standard_normal([size or 1 for size in info.shape], np.float32)
        for info in ew.Session(model, threads=1).inputs
    }


def run(model: Path, inputs: Tensors) -> list[NDArray[Any]]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return list(ort.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, inputs))


def error(exported: Path, model: Path) -> float:
    """The largest difference in ONNX Runtime, as a share of the largest output."""
    inputs = noise(model, 0)
    pairs = zip(run(exported, inputs), run(model, inputs), strict=True)
    return max(float(np.abs(a - b).max() / np.abs(b).max()) for a, b in pairs)


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args = args
        self.output = scratch / "out.onnx"

    def python(self, *args: object) -> subprocess.CompletedProcess[str]:
        """Each compile is a process of its own, so each gets the whole limit."""
        limits = (self.args.seconds, self.args.seconds + 1)
        return subprocess.run(
            [sys.executable, *map(str, args)],
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, limits),
        )

    def cached(self, files: Iterable[Path], measure: Callable[[], Figures]) -> Figures | None:
        digest = hashlib.sha256(str(self.args.seconds).encode())
        for file in files:
            digest.update(file.read_bytes())
        entry: Path = self.args.cache / f"{digest.hexdigest()}.json"
        if not entry.exists() and not self.args.cached:
            entry.write_text(json.dumps(measure()))
        return json.loads(entry.read_text()) if entry.exists() else None

    def in_float(self, model: Path) -> Row:
        def measure() -> Figures:
            result = self.python("-c", EXPORT, model, self.output, "htp")
            if result.returncode != 0:
                sys.exit(result.stderr)
            return {**json.loads(result.stdout), "error": error(self.output, model)}

        ew.export(model, self.output, "htp", compiler=False)
        report = self.cached([model, self.output], measure)
        if report is None:
            return {}
        compiled = {variant["name"]: variant.get("compiled") for variant in report["variants"]}
        both = [cells(compiled.get(name)) for name in ("as-written", report["chosen"])]
        row = {key: " / ".join(side[key] for side in both) for key in both[0]}
        return {**row, "chosen": report["chosen"], "error": f"{report['error']:.0e}"}

    def in_int8(self, model: Path) -> Row:
        def measure() -> Figures:
            result = self.python(Path(__file__).with_name("htp_check.py"), self.output)
            verdict = "no answer" if result.returncode < 0 else "refused"
            return {"int8": "accepted" if result.returncode == 0 else verdict}

        # Only the graph matters here, so four samples will do, at any error and with no more bits.
        overrides = self.output.with_suffix(".json")
        overrides.write_text('{"*": "a8w8"}')
        samples = (noise(model, seed) for seed in range(4))
        ew.quantize(
            model,
            self.output,
            samples,
            "minmax",
            "htp",
            error_budget=1e6,
            overrides=overrides,
            equalize=False,
            smooth=False,
            compensate_rounding=False,
        )
        return self.cached([self.output], measure) or {}


def cells(compiled: Figures | None) -> Row:
    """With rejected nodes the compiler's figures cover only a part, so they are left out."""
    row = dict.fromkeys(("rejected", "transposes", "traffic MB"), "-")
    if compiled is None or "failure" in compiled:
        return {**row, "rejected": "no answer" if compiled else "-"}
    row["rejected"] = str(len(compiled["rejected"]))
    if compiled["accepted"]:
        row["transposes"] = str(compiled["transposes"])
        row["traffic MB"] = f"{compiled['traffic_bytes'] / 1e6:.2f}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("build/htp"))
    parser.add_argument("--seconds", type=int, default=300, help="of CPU time, for each compile")
    parser.add_argument("--only", choices=["float", "int8"])
    parser.add_argument("--cached", action="store_true", help="compile nothing new")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    titles = "model", "rejected", "transposes", "traffic MB", "chosen", "error", "int8"
    rows = []
    for model in args.models:
        row = {**dict.fromkeys(titles, ""), "model": model.stem}
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(args, Path(scratch))
            row |= bench.in_float(model) if args.only != "int8" else {}
            row |= bench.in_int8(model) if args.only != "float" else {}
        print(row, file=sys.stderr, flush=True)
        rows.append(row)
    print(table(rows, ("model", "chosen", "int8")))


if __name__ == "__main__":
    main()
