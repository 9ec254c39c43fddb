"""What a race finds, and its JSON."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from engines import BASELINE, EXACT, OPENVINO_DEFAULT, PEERS, SUBJECT
from suite import Model

FLOAT, INT8, OTHERS, TRANSFORMERS, BATCH = "float", "int8", "carry-over", "encoders", "batch"
#: With `--precision fast`.
FAST = "fast"

#: Edgewise's other entries. The last two are in the int8 race, and are not tuned.
TUNED, OWN_QUANTIZER, UNQUANTIZED = "edgewise-tuned", "edgewise-own-int8", "edgewise-float"
#: The last two are settings of peers, and count in the parts that race them.
RIVALS = (*PEERS, EXACT, OPENVINO_DEFAULT)

NOT_INSTALLED = "not installed; see bench/install_peers"
FORMAT_VERSION = 2


@dataclass
class Figures:
    """One entry on one model at one thread count. Times are medians."""

    latency_ms: float
    runs: int
    #: In the int8 and fast parts, `distance` from the float outputs. Elsewhere, `relative_error`.
    error: float
    facts: dict[str, Any]
    open_ms: float | None = None
    startup_ms: float | None = None  # Open, plus first run, minus a steady run.
    peak_bytes: float | None = None
    scaling: float | None = None  # Speed over the same entry's on one thread.


@dataclass
class Result:
    part: str
    model: Model
    threads: int
    engines: dict[str, Figures] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # Why an entry has no figures.
    failure: str = ""  # Of an entry that the race cannot do without. Then there are no figures.

    @property
    def ours(self) -> Figures:
        """Tuned, if that was raced."""
        return self.engines.get(TUNED) or self.engines[SUBJECT]

    def tried(self, entry: str) -> bool:
        return entry in self.engines or self.absent.get(entry, NOT_INSTALLED) != NOT_INSTALLED

    def fastest(self, peers: Sequence[str] = RIVALS) -> str:
        raced = [peer for peer in peers if peer in self.engines]
        return min(raced, key=lambda peer: self.engines[peer].latency_ms)

    def speed(self, peers: Sequence[str] = RIVALS, entry: str | None = None) -> float:
        """That of Edgewise, or of another entry, over the fastest of these."""
        figures = self.engines[entry] if entry else self.ours
        return self.engines[self.fastest(peers)].latency_ms / figures.latency_ms

    def ratio(self, figure: str) -> float | None:
        """Edgewise's figure over the baseline's, if it was measured."""
        ours, theirs = getattr(self.ours, figure), getattr(self.engines[BASELINE], figure)
        return None if ours is None else float(ours / theirs)

    def error(self) -> float:
        """The worst of the tuned and the untuned plan."""
        return max(self.ours.error, self.engines[SUBJECT].error)

    def untuned_ratio(self) -> float | None:
        return 1 / self.speed([TUNED], SUBJECT) if TUNED in self.engines else None

    def arena_ratio(self) -> float:
        facts = self.ours.facts
        return float(facts["arena_bytes"] / max(facts["peak_live_bytes"], 1))

    def compile_ratio(self) -> float | None:
        """Compiling without tuning, in session creations of the baseline."""
        open_ms = self.engines[BASELINE].open_ms
        return self.engines[SUBJECT].facts["compile_ms"] / open_ms if open_ms else None


def mean_over_models(results: Iterable[Result], figure: Callable[[Result], Any]) -> float:
    """The geometric mean, in which a model counts once however many exporters wrote it."""
    values: dict[str, list[float]] = {}
    for result in results:
        values.setdefault(result.model.name, []).append(figure(result))
    return geometric_mean(geometric_mean(each) for each in values.values())


@dataclass
class Record:
    """Everything that is reported."""

    machine: dict[str, Any]
    results: list[Result] = field(default_factory=list)
    rooflines: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # Steps, by title.

    def add(self, result: Result) -> None:
        """Replaces an earlier result of the same race."""
        races = [(each.part, each.model.label, each.threads) for each in self.results]
        if (race := (result.part, result.model.label, result.threads)) in races:
            self.results[races.index(race)] = result
        else:
            self.results.append(result)

    def finished(self, part: str, threads: int | None = None) -> list[Result]:
        results = [each for each in self.results if each.part == part and not each.failure]
        return [each for each in results if threads in (None, each.threads)]

    def to_json(self, **more: Any) -> str:
        fields = {"version": FORMAT_VERSION} | asdict(self) | more
        return json.dumps(fields, indent=2, default=os.fspath) + "\n"

    @staticmethod
    def read(path: Path) -> "Record":
        try:
            saved = json.loads(path.read_text())
        except (OSError, ValueError) as error:
            raise SystemExit(f"cannot read {path}: {error}") from None
        if not isinstance(saved, dict) or saved.get("version") != FORMAT_VERSION:
            raise SystemExit(f"{path} is not from this version of bench/race.py; race again")
        results = []
        for each in saved["results"]:
            model = Model(**each["model"] | {"path": Path(each["model"]["path"])})
            engines = {name: Figures(**figures) for name, figures in each["engines"].items()}
            results.append(Result(**each | {"model": model, "engines": engines}))
        return Record(saved["machine"], results, saved["rooflines"])
