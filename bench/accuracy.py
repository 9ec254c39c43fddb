"""Compare the top-1 accuracy of quantized ImageNet classifiers with that of the float ones.

Each model is quantized by Edgewise with default settings and by ONNX Runtime's static quantizer,
on the same calibration photos, and each result runs on its own engine. The float model runs on
ONNX Runtime. Its predictions and ONNX Runtime's are cached in --work, with the decoded photos.
Exits with 1 if a bar is missed.
"""

import argparse
import hashlib
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image

SIZE = 224
IMAGENET = {"mean": "[0.485, 0.456, 0.406]", "std": "[0.229, 0.224, 0.225]"}
MOST_POINTS_LOST = 0.8
MOST_MEAN_POINTS_LOST = 0.3
LEAST_AGREEMENT = {None: 97, "htp": 96}
LEAST_INT8_SHARE = 0.9

Feed = dict[str, NDArray[np.float32]]
Classes = NDArray[np.int64]
Photos = NDArray[np.uint8]


@dataclass
class Result:
    model: str
    target: str | None
    float_top1: float
    top1: float
    agreement: float
    ort_top1: float | None
    ort_agreement: float | None
    int8_mac_share: float
    quantize_seconds: float

    def misses(self) -> list[str]:
        bars = {
            "top-1": self.top1 >= self.float_top1 - MOST_POINTS_LOST,
            "agreement": self.agreement >= LEAST_AGREEMENT[self.target],
            "ORT": self.agreement > (self.ort_agreement or 0),
            "int8 share": self.int8_mac_share >= LEAST_INT8_SHARE,
        }
        return [name for name, is_met in bars.items() if not is_met]


class Model:
    """A float classifier, and how photos are prepared for it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        proto = onnx.load(path, load_external_data=False)
        self.input = proto.graph.input[0].name
        settings = IMAGENET | {entry.key: entry.value for entry in proto.metadata_props}
        self.mean = np.array(json.loads(settings["mean"]), np.float32)
        self.std = np.array(json.loads(settings["std"]), np.float32)

    def feeds(self, photos: Photos) -> Iterator[Feed]:
        for pixels in photos:
            normalized = (pixels.astype(np.float32) / 255 - self.mean) / self.std
            yield {self.input: np.ascontiguousarray(normalized.transpose(2, 0, 1)[None])}


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterator[Feed]) -> None:
        self.feeds = feeds

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def read_labels(file: Path, folder: Path) -> dict[Path, int]:
    """Each line holds a photo's path within `folder`, a comma or a space, and its 0-based class."""
    labels = {}
    for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1):
        if match := re.fullmatch(r"\s*(.+?)[,\s]+(\d+)\s*", line):
            labels[folder / match[1]] = int(match[2])
        elif line.strip():
            sys.exit(f"{file}, line {number}: expected a path and a class")
    return labels


def calibration_photos(folder: Path, count: int, evaluation: Sequence[Path]) -> list[Path]:
    """`count` photos, spread over the folder, of which none is among those for evaluation."""
    taken = {hashlib.sha256(photo.read_bytes()).digest() for photo in evaluation}
    photos = [
        photo
        for photo in sorted(folder.rglob("*"))
        if photo.suffix.lower() in {".jpg", ".jpeg", ".png"}
        and hashlib.sha256(photo.read_bytes()).digest() not in taken
    ]
    if len(photos) < count:
        sys.exit(
            f"{folder} has {len(photos)} photos that are not for evaluation; {count} are needed"
        )
    return [photos[i * len(photos) // count] for i in range(count)]


def decoded(files: Sequence[Path], work: Path) -> Photos:
    path = work / f"photos.{hashlib.sha256(repr(files).encode()).hexdigest()[:12]}.npy"
    if not path.exists():
        pixels = []
        for file in files:
            with Image.open(file) as image:
                small = image.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BICUBIC)
            pixels.append(np.asarray(small))
        np.save(path, pixels)
    photos: Photos = np.load(path, mmap_mode="r")
    return photos


def predict_with_ort(path: Path, feeds: Iterator[Feed], threads: int) -> Classes:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    # Without this its int8 sums saturate on AVX2, which would flatter the comparison.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return np.array([session.run(None, feed)[0].argmax() for feed in feeds])


class Benchmark:
    def __init__(self, args: argparse.Namespace) -> None:
        labels = read_labels(args.labels, args.evaluation)
        self.work: Path = args.work
        self.work.mkdir(parents=True, exist_ok=True)
        evaluation = list(labels)[: args.limit]
        self.files = (calibration_photos(args.calibration, args.samples, list(labels)), evaluation)
        self.calibration, self.photos = (decoded(files, self.work) for files in self.files)
        self.truth = np.array([labels[photo] for photo in evaluation])
        self.threads: int = args.threads
        self.ort_ops: list[str] = args.ort_ops
        self.without_ort: bool = args.without_ort
        self.target: Literal["htp"] | None = args.target

    def cached(self, model: Model, what: str, predict: Callable[[], Classes]) -> Classes:
        subject = (model.path.stat().st_mtime_ns, ort.__version__, self.files)
        key = hashlib.sha256(repr(subject).encode()).hexdigest()[:12]
        path = self.work / f"{model.path.stem}.{what}.{key}.npy"
        if not path.exists():
            np.save(path, predict())
        classes: Classes = np.load(path)
        return classes

    def predict_float(self, model: Model) -> Classes:
        return predict_with_ort(model.path, model.feeds(self.photos), self.threads)

    def predict_ort_int8(self, model: Model) -> Classes:
        path = self.work / f"{model.path.stem}.ort.onnx"
        quantization.quantize_static(
            model.path,
            path,
            Reader(model.feeds(self.calibration)),
            op_types_to_quantize=self.ort_ops,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return predict_with_ort(path, model.feeds(self.photos), self.threads)

    def baselines(self, model: Model) -> tuple[Classes, Classes | None]:
        exact = self.cached(model, "float", lambda: self.predict_float(model))
        if self.without_ort:
            return exact, None
        name = "-".join(["ort", *self.ort_ops])
        return exact, self.cached(model, name, lambda: self.predict_ort_int8(model))

    def measure(self, model: Model) -> Result:
        import edgewise as ew  # The baselines need no build of it.

        exact, theirs = self.baselines(model)
        path = (
            self.work
            / f"{model.path.stem}.{self.target or os.getenv('EDGEWISE_CPU', 'native')}.onnx"
        )
        start = time.process_time()
        report: Any = ew.quantize(
            model.path, path, model.feeds(self.calibration), target=self.target
        )
        seconds = time.process_time() - start
        session = ew.Session(path, threads=self.threads)
        outputs = (session.run(feed) for feed in model.feeds(self.photos))
        ours = np.array([next(iter(output.values())).argmax() for output in outputs])
        return Result(
            model=model.path.stem,
            target=self.target,
            float_top1=percent_equal(exact, self.truth),
            top1=percent_equal(ours, self.truth),
            agreement=percent_equal(ours, exact),
            ort_top1=None if theirs is None else percent_equal(theirs, self.truth),
            ort_agreement=None if theirs is None else percent_equal(theirs, exact),
            int8_mac_share=report["int8_mac_share"],
            quantize_seconds=seconds,
        )


def percent_equal(a: Classes, b: Classes) -> float:
    return float(100 * np.mean(a == b))


def table(results: Sequence[Result]) -> str:
    lines = [
        "| model | float top-1 | int8 top-1 | agreement | ORT top-1 | ORT agreement "
        "| int8 MACs | quantizing, CPU time | missed |",
        "|---" * 9 + "|",
    ]
    lines += [
        f"| {r.model} | {r.float_top1:.2f} | {r.top1:.2f} | {r.agreement:.2f}% "
        + ("| | " if r.ort_top1 is None else f"| {r.ort_top1:.2f} | {r.ort_agreement:.2f}% ")
        + f"| {r.int8_mac_share:.1%} "
        f"| {r.quantize_seconds:.0f} s | {', '.join(r.misses()) or 'none'} |"
        for r in results
    ]
    return "\n".join(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="from export_pretrained.py")
    parser.add_argument("--calibration", type=Path, required=True, help="a folder of photos")
    parser.add_argument("--evaluation", type=Path, required=True, help="another one")
    parser.add_argument("--labels", type=Path, required=True, help="lines of 'PATH, CLASS'")
    parser.add_argument("--samples", type=int, default=128, help="photos to calibrate on")
    parser.add_argument("--limit", type=int, help="evaluate on the first so many photos only")
    parser.add_argument("--ort-ops", nargs="+", default=[], help="all that ONNX Runtime quantizes")
    parser.add_argument("--without-ort", action="store_true", help="leave out its quantizer")
    parser.add_argument("--target", choices=["htp"], help="that of Edgewise's quantizer")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--work", type=Path, default=Path("build/accuracy"))
    parser.add_argument("--baselines-only", action="store_true", help="only fill the cache")
    parser.add_argument("--json", action="store_true")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    benchmark = Benchmark(args)
    results = []
    for path in args.models:
        print(f"measuring {path}", file=sys.stderr, flush=True)
        if args.baselines_only:
            benchmark.baselines(Model(path))
        else:
            results.append(benchmark.measure(Model(path)))
    if results:
        print(json.dumps([asdict(r) for r in results], indent=2) if args.json else table(results))
    lost = sum(result.float_top1 - result.top1 for result in results)
    sys.exit(lost > MOST_MEAN_POINTS_LOST * len(results) or any(r.misses() for r in results))


if __name__ == "__main__":
    main()
