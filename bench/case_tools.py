"""What the parts of cases.py share: their setting, their results, and a fair way to time."""

import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

from bars import COMPARISONS, Verdict
from engines import Edgewise, OnnxRuntime, Tensors
from measure import in_turns
from worker import timed

#: Opens something afresh, and returns a call that runs it once.
Opener = Callable[[], Callable[[], object]]


@dataclass
class Findings:
    title: str
    threads: int
    rows: list[dict[str, Any]] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)

    def judge(
        self, title: str, comparison: str, limit: float, figures: Mapping[str, float]
    ) -> None:
        """Holds the worst of the figures, which are named by their cases, against a bar."""
        worst = (min if comparison == "at least" else max)(figures, key=lambda case: figures[case])
        met = COMPARISONS[comparison](figures[worst], limit)
        bar, measured = f"{title}: {comparison} {limit:g}", f"{figures[worst]:.4g}, {worst}"
        self.verdicts.append(Verdict(bar, self.threads, measured, "met" if met else "missed"))


@dataclass(frozen=True)
class Setting:
    command: Path
    suite: Path
    folder: Path  # For files that are needed only during one part.
    models: Sequence[str]
    threads: int
    tune_seconds: float
    quick: bool

    def ask(self, *arguments: object) -> Any:
        """What the `edgewise` command prints with --json."""
        command = [str(each) for each in (self.command, *arguments, "--json")]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"{' '.join(command)}\n{result.stderr}")
        return json.loads(result.stdout)

    def opener(self, engine: Edgewise | OnnxRuntime, file: Path, inputs: Tensors) -> Opener:
        return lambda: partial(engine.open(file, self.threads), inputs)

    def race(self, openers: Mapping[str, Opener], seconds: float) -> dict[str, float]:
        """The milliseconds of one run of each.

        Everything is opened again for each block, because a session's speed depends on where its
        memory lies. Each time is taken relative to those of its round, which removes drift.
        """
        names = list(openers)
        rounds: list[dict[str, float]] = []
        deadline = perf_counter() + (0 if self.quick else seconds)
        while len(rounds) < (2 if self.quick else 6) or perf_counter() < deadline:
            runs = {name: openers[name]() for name in names}
            turns = [(name, self._turn(runs[name])) for name in in_turns(names, 2)]
            rounds += [dict(turns[: len(names)]), dict(turns[len(names) :])]
            names.append(names.pop(0))
        levels = [geometric_mean(times.values()) for times in rounds]
        pairs = list(zip(rounds, levels, strict=True))
        return {
            name: median(levels) * median(times[name] / level for times, level in pairs)
            for name in openers
        }

    def _turn(self, run: Callable[[], object]) -> float:
        # Other sessions have emptied the caches, and their idle threads spin for a while.
        settled = perf_counter() + (0.001 if self.threads == 1 else 0.05)
        while perf_counter() < settled:
            run()
        deadline = perf_counter() + 0.01
        times = [timed(run)[1]]
        while perf_counter() < deadline:
            times.append(timed(run)[1])
        return median(times)
