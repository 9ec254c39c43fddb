"""Races Edgewise against llama.cpp, onnxruntime-genai and ONNX Runtime on language models.

It needs what `.ci/full decoders` exports, and `bench/install_peers decoders`. It exits with 1 if an
engine's logits are wrong.
"""

import argparse
import pydoc_data.topics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import median

import numpy as np

import decoder_engines
import edgewise
from measure import in_turns, shuffled
from streams import heading, row
from suite import ROOT
from worker import Worker, peer_python, timed

FOLDER = ROOT / "build/decoders"
MODELS = ["SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct"]
PROMPT, MORE, LONG_PROMPT, CONTEXT = 128, 64, 1968, 2048
#: Of the mean KL divergence from ONNX Runtime's float32.
TOLERANCE, FOUR_BIT_TOLERANCE = 1e-6, 0.6

#: Python's language reference, and licences, which every installation of Debian has.
CALIBRATION_TEXT = "\n".join(pydoc_data.topics.topics.values())
OTHER_TEXT = Path("/usr/share/common-licenses/GPL-3")

FIRST_TOKEN = {
    "Edgewise": """
import sys, edgewise
next(edgewise.Generator(sys.argv[1], 2).generate(sys.argv[2]))""",
    "GenAi": """
import sys, onnxruntime_genai as genai
model = genai.Model(sys.argv[1])
tokenizer, parameters = genai.Tokenizer(model), genai.GeneratorParams(model)
parameters.set_search_options(max_length=2048)
generator = genai.Generator(model, parameters)
generator.append_tokens(tokenizer.encode(sys.argv[2]))
generator.generate_next_token()
tokenizer.decode(generator.get_next_tokens())""",
}


def worker_for(engine: str) -> Worker:
    is_ours = engine in ("Edgewise", "OnnxRuntime")
    return Worker(engine, 1200, decoder_engines.__file__, None if is_ours else "decoders")


def divergence(logits: decoder_engines.Logits, exact: decoder_engines.Logits) -> float:
    shifted = [x.astype(np.float64) - x.max(-1, keepdims=True) for x in (logits, exact)]
    own, wanted = (x - np.log(np.exp(x).sum(-1, keepdims=True)) for x in shifted)
    return float((np.exp(wanted) * (wanted - own)).sum(-1).mean())


class Model:
    """A model in the form of each engine. Those of the peers are kept for the next time."""

    def __init__(self, name: str, scratch: Path) -> None:
        self.name, self.scratch, self.folder = name, scratch, FOLDER / name

    def converted(self, suffix: str, method: str) -> Path:
        path = FOLDER / f"{self.name}{suffix}"
        if not path.exists():
            with worker_for("Converter") as worker:
                worker.call(method, f"HuggingFaceTB/{self.name}", path)
        return path

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        make(path := self.scratch / f"{self.name}.{name}.ewm")
        return path

    @cached_property
    def floats(self) -> Path:
        return self.made("float", lambda path: edgewise.compile(self.folder, path))

    @cached_property
    def nearest(self) -> Path:
        return self.made(
            "nearest", lambda path: edgewise.quantize(self.folder, path, weight_bits=4)
        )

    @cached_property
    def ids(self) -> list[int]:
        return edgewise.Generator(self.nearest).encode(OTHER_TEXT.read_text())

    def four_bit_entries(self) -> dict[str, tuple[str, Path]]:
        gguf, genai = (
            self.converted(".gguf", "for_llama_cpp"),
            self.converted(".genai", "for_genai"),
        )
        same = self.made("genai", lambda path: edgewise.compile(genai, path))
        return {
            "Edgewise": ("Edgewise", self.nearest),
            "on genai's weights": ("Edgewise", same),
            "llama.cpp": ("LlamaCpp", gguf),
            "without flash attention": ("LlamaCppPlainAttention", gguf),
            "genai": ("GenAi", genai),
        }

    def logits(self, worker: Worker) -> decoder_engines.Logits:
        file = self.scratch / "logits.npy"
        worker.call("save_logits", self.ids[:PROMPT], self.ids[PROMPT : PROMPT + 32], file)
        return np.asarray(np.load(file))

    @cached_property
    def exact(self) -> decoder_engines.Logits:
        with worker_for("OnnxRuntime") as worker:
            worker.call("open", self.folder, 2, CONTEXT)
            return self.logits(worker)

    def divergences(self, *containers: Path) -> list[float]:
        """From float32, over eight stretches of the text."""
        generators = [edgewise.Generator(path) for path in (self.floats, *containers)]
        errors = []
        for start in range(0, 4096, 512):
            logits = []
            for generator in generators:
                generator.rewind(0)
                logits.append(generator.feed(self.ids[start : start + 512], all_logits=True))
            errors.append([divergence(each, logits[0]) for each in logits[1:]])
        return [float(each) for each in np.mean(errors, 0)]

    def race(
        self,
        entries: dict[str, tuple[str, Path]],
        threads: int,
        length: int,
        turns: int,
        limit: float,
    ) -> None:
        """`entries` has an engine and a file for each column. The first is ours."""
        rates: dict[str, list[list[float]]] = {name: [] for name in entries}
        with ExitStack() as stack:
            workers = {name: stack.enter_context(worker_for(entries[name][0])) for name in entries}
            for name, worker in workers.items():
                worker.call("open", entries[name][1], threads, CONTEXT)
                if not (error := divergence(self.logits(worker), self.exact)) <= limit:
                    sys.exit(f"{self.name}: the logits of {name} are off by {error:.2g} nats")
            texts = self.ids[:length], self.ids[length : length + MORE]
            for name in shuffled(list(entries), turns):
                rates[name].append(workers[name].call("rates", *texts))
        for i, phase in enumerate([f"prefill of {length}", f"decode after {length}"]):
            medians = {name: median(each[i] for each in rates[name]) for name in entries}
            best = max(rate for name, rate in medians.items() if entries[name][0] != "Edgewise")
            cells = (f"{rate:.1f}" for rate in medians.values())
            row(self.name, threads, phase, *cells, medians["Edgewise"] / best)


@dataclass
class Benchmark:
    models: list[Model]
    threads: list[int]
    turns: int

    def race_in_four_bits(self, threads: list[int], length: int, turns: int) -> None:
        all_entries = [model.four_bit_entries() for model in self.models]
        heading("model", "threads", "tokens/s", *all_entries[0], "lead")
        for model, entries in zip(self.models, all_entries, strict=True):
            for count in threads:
                model.race(entries, count, length, turns, FOUR_BIT_TOLERANCE)

    def speed(self) -> None:
        self.race_in_four_bits(self.threads, PROMPT, self.turns)

    def long(self) -> None:
        self.race_in_four_bits([max(self.threads)], LONG_PROMPT, min(self.turns, 3))

    def floats(self) -> None:
        heading("model", "threads", "tokens/s in float32", "Edgewise", "ONNX Runtime", "lead")
        for model in self.models:
            entries = {"Edgewise": ("Edgewise", model.floats), "ORT": ("OnnxRuntime", model.folder)}
            for count in self.threads:
                model.race(entries, count, PROMPT, min(self.turns, 3), TOLERANCE)

    def start(self) -> None:
        memory = ["peak MB at a full context", "weights and cache"]
        heading("model", "first token, ms", "genai", "ratio", *memory)
        for model in self.models:
            pythons = {"Edgewise": Path(sys.executable), "GenAi": peer_python("decoders")}
            files = {"Edgewise": model.nearest, "GenAi": model.converted(".genai", "for_genai")}
            times: dict[str, list[float]] = {engine: [] for engine in files}
            for engine in in_turns(list(files), self.turns):
                # It leaves at once, so that freeing the model is not timed.
                code = FIRST_TOKEN[engine] + "\nimport os\nos._exit(0)"
                command = [pythons[engine], "-c", code, files[engine], "Once upon a time"]
                times[engine].append(timed(partial(subprocess.run, command, check=True))[1])
            with worker_for("Edgewise") as worker:
                worker.call("open", model.nearest, max(self.threads), CONTEXT)
                worker.call("rates", model.ids[: CONTEXT - MORE], model.ids[:MORE])
                peak = worker.call("peak_bytes")
            plan = edgewise.Generator(model.nearest, context=CONTEXT).plan()
            needed = plan["weight_bytes"] + 2 * np.prod(plan["inputs"][-1]["shape"])
            ours, theirs = map(median, times.values())
            row(
                model.name,
                round(ours),
                round(theirs),
                ours / theirs,
                round(peak / 1e6),
                round(needed / 1e6),
            )

    def quality(self) -> None:
        titles = ["nearest, KL", "calibrated", "ratio", "on held-out text of its kind"]
        heading("model", *titles, "MB", "Q4_0, MB", "seconds to quantize")
        for model in self.models:
            file = model.scratch / "calibrated.ewm"
            report, ms = timed(
                partial(edgewise.quantize, model.folder, file, [CALIBRATION_TEXT], weight_bits=4)
            )
            nearest, calibrated = model.divergences(model.nearest, file)
            own = report["quality"]["kl_divergence"] / report["nearest_quality"]["kl_divergence"]
            files = file, model.converted(".gguf", "for_llama_cpp")
            sizes = (path.stat().st_size / 1e6 for path in files)
            row(
                model.name,
                f"{nearest:.3f}",
                f"{calibrated:.3f}",
                calibrated / nearest,
                own,
                *sizes,
                round(ms / 1e3),
            )


def main() -> None:
    parts = ["speed", "long", "floats", "start", "quality"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--turns", type=int, default=7, help="how often each engine is timed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        models = [Model(name, Path(scratch)) for name in options.models]
        for part in options.parts:
            getattr(Benchmark(models, options.threads, options.turns), part)()


if __name__ == "__main__":
    main()
