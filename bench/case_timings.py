"""The parts of cases.py about tuning, overheads and `compare`."""

from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import onnxruntime

import edgewise as ew
from case_tools import Findings, Opener, Setting
from engines import BASELINE, SUBJECT, Edgewise
from inputs import make_inputs
from models import Graph
from oracle import noise, weights
from suite import Model
from worker import timed


def suite_model(setting: Setting, name: str) -> tuple[Path, dict[str, Any]]:
    """A model's untuned container, and inputs for it."""
    model = Model(name, "", setting.suite / f"{name}.onnx")
    ew.compile(model.path, setting.folder / "untuned.ewm")
    return setting.folder / "untuned.ewm", make_inputs(model)


def cost_model_error(setting: Setting, container: Path) -> dict[str, float]:
    """On one thread, which is what the cost model describes."""
    profile = setting.folder / "profile.json"
    setting.ask(
        "bench", container, "--threads", 1, "--runs", 7, "--warmup", 1, "--profile", profile
    )
    costs = setting.ask("report", profile)["plans"][0]["cost_model"]
    return {
        "modelled over measured": costs["modelled_ms"] / costs["measured_ms"],
        "error by step": costs["step_error"],
    }


def tuning(setting: Setting) -> Findings:
    found = Findings("Tuned against untuned", setting.threads)
    ratios = {}
    for name in setting.models:
        untuned, inputs = suite_model(setting, name)
        files = {"untuned": untuned, "tuned": setting.folder / "tuned.ewm"}
        tune = partial(ew.compile, setting.suite / f"{name}.onnx", files["tuned"], tune=True)
        cache = setting.folder / f"{name}.json"
        tune_ms = timed(partial(tune, tune_seconds=setting.tune_seconds, tune_cache=cache))[1]
        times = setting.race(
            {k: setting.opener(Edgewise(), f, inputs) for k, f in files.items()}, 8
        )
        before, after = (
            [(step["kernel"], step["layout"]) for step in ew.Session(file).plan()["steps"]]
            for file in files.values()
        )
        ratios[name] = times["tuned"] / times["untuned"]
        row = {"model": name, "untuned ms": times["untuned"], "tuned ms": times["tuned"]}
        row |= {"gain": 1 / ratios[name], "plan": "same" if before == after else "changed"}
        found.rows.append(row | {"tuning s": tune_ms / 1e3} | cost_model_error(setting, untuned))
    figures = "gain", "modelled over measured", "error by step"
    means = {figure: geometric_mean(row[figure] for row in found.rows) for figure in figures}
    found.rows.append({"model": "geometric mean"} | means)
    found.judge("Tuned over untuned", "at most", 1.02, ratios)
    return found


def call_overhead(setting: Setting) -> Findings:
    g = Graph(x=(1, 4))
    model = g.save(setting.folder / "relu.onnx", g("Relu", "x", name="y"))
    inputs = {"x": noise(0, 1, 4)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setting.threads
    # The peer is called directly: the wrapper in engines.py would add to its overhead.
    peer = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    openers: dict[str, Opener] = {
        SUBJECT: setting.opener(Edgewise(), model, inputs),
        BASELINE: lambda: partial(peer.run, ["y"], inputs),
    }
    times = setting.race(openers, 2)
    rows = [{"engine": name, "microseconds": 1e3 * ms} for name, ms in times.items()]
    found = Findings("A Python call of a one-node model", setting.threads, rows)
    ratio = times[SUBJECT] / times[BASELINE]
    found.judge("Python call over ONNX Runtime's", "at most", 1, {"Relu": ratio})
    return found


def profiling(setting: Setting) -> Findings:
    container, inputs = suite_model(setting, "mobilenet_v2")

    def opener(profile: bool) -> Opener:
        open_session = partial(ew.Session, container, threads=setting.threads, profile=profile)
        return lambda: partial(open_session().run, inputs)

    times = setting.race({"off": opener(False), "on": opener(True)}, 8)
    rows = [{"profiling": name, "ms": ms} for name, ms in times.items()]
    found = Findings("Profiling MobileNetV2", setting.threads, rows)
    found.judge("Profiled over not", "below", 1.03, {"mobilenet_v2": times["on"] / times["off"]})
    return found


def layers(path: Path, planted: bool) -> Path:
    """Ten equal layers. The planted one is an eleventh that changes nothing."""
    g, y = Graph(x=(384, 256)), "x"
    for i in range(10):
        y = g("Relu", g("MatMul", y, weights(i, 256, 256), name=f"layer{i}"), name=f"relu{i}")
        if planted and i == 4:
            y = g("Relu", g("MatMul", y, np.eye(256, dtype=np.float32), name="planted"))
    g.save(path, y)
    return path


def compare(setting: Setting) -> Findings:
    found = Findings("Comparisons", setting.threads)

    def verdicts(case: str, a: Path, b: Path, tries: int) -> list[Any]:
        flags = "--threads", setting.threads, "--seconds", 0.1 if setting.quick else 2
        results = [
            setting.ask("compare", a, b, *flags) for _ in range(2 if setting.quick else tries)
        ]
        ratios = [result["ratio"] for result in results]
        row = {"case": case, "tries": len(results), "least": min(ratios), "most": max(ratios)}
        for verdict in ("no difference", "slower", "faster"):
            row[verdict] = sum(result["verdict"] == verdict for result in results)
        found.rows.append(row)
        return results

    container, _ = suite_model(setting, "mobilenet_v2")
    same = verdicts("MobileNetV2 with itself", container, container, 20)
    share = sum(result["verdict"] == "no difference" for result in same) / len(same)
    found.judge("Self-comparisons with no difference", "at least", 0.9, {f"of {len(same)}": share})

    a, b = layers(setting.folder / "a.onnx", False), layers(setting.folder / "b.onnx", True)
    slowed = verdicts("10 layers with 11", a, b, 5)
    share = sum(
        result["verdict"] == "slower"
        and "planted" in (result["steps"][0]["b"] or {}).get("nodes", [])
        for result in slowed
    ) / len(slowed)
    found.judge("Planted 10% found and traced", "at least", 1, {f"of {len(slowed)}": share})
    return found
