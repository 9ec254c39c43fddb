"""The parts of cases.py that time one computation, written in several ways."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import edgewise as ew
from case_tools import Findings, Opener, Setting
from engines import Edgewise, OnnxRuntime, Tensors
from models import Graph
from oracle import noise
from spellings import SelfAttention, linear, residual
from worker import timed


@dataclass(frozen=True)
class Family:
    name: str
    shape: tuple[int, ...]
    variants: dict[str, Any]
    may_copy: bool = False

    def inputs(self) -> Tensors:
        return {"x": noise(0, *self.shape)}

    def write(self, folder: Path) -> Iterator[tuple[str, Path]]:
        """Each variant's name and model, which replaces any earlier one of that name."""
        for name, build in self.variants.items():
            g = Graph(x=self.shape)
            yield name, g.save(folder / f"{name}.onnx", build(g), opset=23)


def linear_family(setting: Setting, tokens: int, width: int) -> Family:
    width = 64 if setting.quick else width
    return Family(f"linear {tokens}x{width}", (tokens, width), linear(tokens, width, width))


def window_family(setting: Setting, batch: int, heads: int) -> Family:
    """Attention over windows of 64 tokens by 96 channels."""
    batch = min(batch, 8) if setting.quick else batch
    forms = SelfAttention(batch, 64, heads, 96 // heads, masked=False).spellings()
    return Family(f"windows, batch {batch}, heads {heads}", (batch, 64, 96), forms, may_copy=True)


def residual_family(batch: int) -> Family:
    return Family(f"residual, batch {batch}", (batch, 56, 56, 48), residual(48, blocks=6))


def compiled(model: Path, as_written: bool = False) -> Path:
    output = model.with_suffix(".kept.ewm" if as_written else ".ewm")
    ew.compile(model, output, as_written=as_written)
    return output


def step_counts(container: Path) -> dict[str, int]:
    steps = ew.Session(container, threads=1).plan()["steps"]
    return {"steps": len(steps), "copies": sum(step["copy"] for step in steps)}


def race_containers(
    setting: Setting, family: Family, files: dict[str, Path], seconds: float
) -> dict[str, float]:
    inputs = family.inputs()
    openers = {name: setting.opener(Edgewise(), file, inputs) for name, file in files.items()}
    return setting.race(openers, seconds)


def variants(setting: Setting) -> Findings:
    families = [linear_family(setting, *size) for size in ((127, 4096), (16, 1024), (512, 768))]
    families += [window_family(setting, *size) for size in ((1024, 1), (1024, 3), (100, 6), (1, 2))]
    families += [residual_family(batch) for batch in (1, 3)]
    found = Findings("Variants", setting.threads)
    spread, extra_steps, copies = {}, {}, {}
    for family in families:
        files = {name: compiled(model) for name, model in family.write(setting.folder)}
        times = race_containers(setting, family, files, 14 if max(family.shape) > 1000 else 4)
        counts = {name: step_counts(file) for name, file in files.items()}
        for name, ms in times.items():
            row = {"family": family.name, "variant": name, "ms": ms}
            found.rows.append(row | {"over best": ms / min(times.values())} | counts[name])
        steps = [each["steps"] for each in counts.values()]
        spread[family.name] = max(times.values()) / min(times.values())
        extra_steps[family.name] = max(steps) - min(steps)
        if not family.may_copy:
            copies[family.name] = max(each["copies"] for each in counts.values())
    found.judge("Slowest variant over fastest", "at most", 1.05, spread)
    found.judge("Difference in step counts", "at most", 0, extra_steps)
    found.judge("Copy steps in linear and residual models", "at most", 0, copies)
    return found


def as_written(setting: Setting) -> Findings:
    found = Findings("What each variant costs as written", setting.threads)
    windows = [window_family(setting, 1024, heads) for heads in (1, 3)]
    for family in (linear_family(setting, 127, 4096), *windows, residual_family(1)):
        models = dict(family.write(setting.folder))
        files = {name: compiled(model, as_written=True) for name, model in models.items()}
        canonical = compiled(next(iter(models.values())))
        times = race_containers(setting, family, {"(canonical)": canonical} | files, 0)
        for name, ms in times.items():
            row = {"family": family.name, "variant": name, "ms": ms}
            row["over canonical"] = ms / times["(canonical)"]
            found.rows.append(row | step_counts(files.get(name, canonical)))
    return found


def windows(setting: Setting) -> Findings:
    found = Findings("Window attention against ONNX Runtime", setting.threads)
    speeds = {}
    for heads in (1, 3):
        family = window_family(setting, 1024, heads)
        models, inputs = dict(family.write(setting.folder)), family.inputs()
        peers = {name: setting.opener(OnnxRuntime(), file, inputs) for name, file in models.items()}
        survey = setting.race(peers, 0)
        best = min(survey, key=lambda name: survey[name])
        # Apple's form, which is the hardest to see through.
        ours: Opener = setting.opener(Edgewise(), compiled(models["split"]), inputs)
        final = setting.race({"ours": ours, "peer": peers[best]}, 6)
        speeds[family.name] = final["peer"] / final["ours"]
        found.rows.append(
            {
                "family": family.name,
                "edgewise ms": final["ours"],
                "peer's best": best,
                "peer's best ms": final["peer"],
                "speed": speeds[family.name],
                "peer's worst over best": max(survey.values()) / survey[best],
            }
        )
    found.judge("Window attention over ONNX Runtime's best", "at least", 1.4, speeds)
    return found


def window_scaling(setting: Setting) -> Findings:
    found = Findings("Window attention at batch 1 and 1024", setting.threads)
    growth: dict[str, dict[str, float]] = {"compile ms": {}, "file bytes": {}, "open ms": {}}
    folders = {batch: setting.folder / str(batch) for batch in (1, 1024)}
    for folder in folders.values():
        folder.mkdir()
    for heads in (1, 3):
        models = {b: dict(window_family(setting, b, heads).write(f)) for b, f in folders.items()}
        for name in ("batched", "split", "sliced"):
            tries: dict[int, list[tuple[float, ...]]] = {batch: [] for batch in folders}
            for batch in [*folders] * (1 if setting.quick else 25):
                file, compile_ms = timed(partial(compiled, models[batch][name]))
                open_ms = timed(partial(ew.Session, file, threads=setting.threads))[1]
                tries[batch].append((compile_ms, file.stat().st_size, open_ms))
            row: dict[str, Any] = {"heads": heads, "variant": name}
            for i, figure in enumerate(growth):
                small, large = (median(each[i] for each in tries[batch]) for batch in folders)
                row |= {f"{figure}, 1": small, f"{figure}, 1024": large}
                growth[figure][f"{name}, heads {heads}"] = large / small
            found.rows.append(row)
    for figure, ratios in growth.items():
        found.judge(f"Batch 1024 over batch 1, {figure}", "at most", 2, ratios)
    return found
