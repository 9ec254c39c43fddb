"""Draw Edgewise's speed over the fastest peer on each model, from the results of race.py."""

import argparse
import math
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

from report import TITLES, on
from results import FLOAT, INT8, Record, Result, mean_over_models
from suite import ROOT

NAMES = {
    "mobilenet_v2": "MobileNetV2",
    "mobilenet_v3_large": "MobileNetV3-Large",
    "efficientnet_b0": "EfficientNet-B0",
    "mnasnet1_0": "MnasNet 1.0",
    "squeezenet1_1": "SqueezeNet 1.1",
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "vit_b_16": "ViT-B/16",
    "onnxruntime": "ONNX Runtime",
    "onnxruntime-exact": "ONNX Runtime",
    "openvino": "OpenVINO",
    "mnn": "MNN",
    "litert": "LiteRT",
}
MEAN = "geometric mean"

# There is no background, so these are mid-tones, which stand out from both white and black.
INK = "#767c85"
COLOURS = ("#2f81f7", "#d97706", "#2da44e", "#a371f7")

# In pixels. A panel is its bars, and then room for their labels.
NAMES_WIDTH, BARS_WIDTH, LABELS_WIDTH, TOP, BAR, GAP = 140, 240, 125, 76, 14, 10


class Bar(NamedTuple):
    speed: float
    peer: str = ""


def bars_of(results: list[Result]) -> dict[str, Bar]:
    """By model, and then their mean."""
    bars = {}
    for name in dict.fromkeys(result.model.name for result in results):
        exports = [result for result in results if result.model.name == name]
        bars[name] = Bar(mean_over_models(exports, Result.speed), exports[0].fastest())
    return bars | ({MEAN: Bar(mean_over_models(results, Result.speed))} if results else {})


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 2}" fill="{colour}"/>'


def draw(record: Record) -> str:
    parts = [part for part in (FLOAT, INT8) if record.finished(part)]
    if not parts:
        raise SystemExit("the results hold neither the float part nor the int8 part")
    counts = sorted({result.threads for part in parts for result in record.finished(part)})
    series = {(part, n): bars_of(record.finished(part, n)) for part in parts for n in counts}
    rows = [*dict.fromkeys(n for bars in series.values() for n in bars if n != MEAN), MEAN]
    most = max(bar.speed for bars in series.values() for bar in bars.values())
    unit = BARS_WIDTH / max(math.ceil(2 * most) / 2, 1)
    pitch = len(counts) * BAR + GAP
    bottom = TOP + len(rows) * pitch - GAP / 2
    colours = {count: COLOURS[i % len(COLOURS)] for i, count in enumerate(counts)}

    title = "Edgewise's speed over the fastest other engine on each model"
    shapes = [
        f"<title>{escape(title)}</title>",
        text(8, 20, title, 'font-size="15" font-weight="bold"'),
    ]
    for i, count in enumerate(counts):
        shapes += [box(8 + 100 * i, 31, BAR - 2, colours[count]), text(26 + 100 * i, 41, on(count))]
    for row, name in enumerate(rows):
        style = 'text-anchor="end"' + ' font-weight="bold"' * (name == MEAN)
        y = TOP + row * pitch + len(counts) * BAR / 2 + 3
        shapes.append(text(NAMES_WIDTH - 8, y, NAMES.get(name, name), style))
    for panel, part in enumerate(parts):
        left = NAMES_WIDTH + panel * (BARS_WIDTH + LABELS_WIDTH)
        shapes.append(text(left, TOP - 10, TITLES[part], 'font-size="13" font-weight="bold"'))
        for lane, count in enumerate(counts):
            for name, bar in series[part, count].items():
                y = TOP + rows.index(name) * pitch + lane * BAR
                label = f"{bar.speed:.2f}x {NAMES.get(bar.peer, bar.peer)}".strip()
                style = 'font-size="11"' + ' font-weight="bold"' * (name == MEAN)
                shapes.append(box(left, y, bar.speed * unit, colours[count]))
                shapes.append(text(left + max(bar.speed, 1) * unit + 5, y + 10, label, style))
        line = f"M{left + unit:.0f} {TOP - 4}V{bottom:.0f}"
        shapes.append(
            f'<path d="{line}" stroke="{INK}" stroke-width="1.5" stroke-dasharray="4 3"/>'
        )
        shapes.append(text(left + unit, bottom + 14, "1x: level", 'text-anchor="middle"'))

    width, height = NAMES_WIDTH + len(parts) * (BARS_WIDTH + LABELS_WIDTH), round(bottom + 24)
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    font = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {font}>'
    return "\n".join([start, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    results, chart = "build/race/results.json", "docs/performance.svg"
    parser.add_argument("results", nargs="?", type=Path, default=ROOT / results, help=results)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / chart, help=chart)
    args = parser.parse_args()
    args.output.write_text(draw(Record.read(args.results)))


if __name__ == "__main__":
    main()
