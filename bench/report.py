"""The results of a race, as Markdown."""

from collections.abc import Callable, Iterator
from typing import Any

from bars import BIG_TWO, Verdict
from batches import growth
from engines import PEERS, SUBJECT
from results import (
    BATCH,
    FAST,
    FLOAT,
    INT8,
    OTHERS,
    OWN_QUANTIZER,
    TRANSFORMERS,
    Figures,
    Record,
    Result,
    mean_over_models,
)
from tables import Row, table, verdict_table

TITLES = {
    FLOAT: "Float32",
    INT8: "Int8",
    FAST: "Fast",
    OTHERS: "Carry-over",
    TRANSFORMERS: "Encoders",
}
OWN_QUANTIZER_NOTE = (
    "\\* The same network through the engine's own quantizer. The other int8 entries run ONNX "
    "Runtime's QDQ file."
)
Section = tuple[str, str]


def on(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def milliseconds(ms: float) -> str:
    return f"{ms:.{3 if ms < 1 else 2 if ms < 100 else 1}f}"


def entry_rows(results: list[Result], cell: Callable[[Figures], str]) -> list[Row]:
    """A row for each model, and a column for each entry. "Without figures" explains the dashes."""
    titles: dict[str, str] = {}
    for result in results:
        for name, figures in result.engines.items():
            titles[name] = name + "\\*" * figures.facts.get("own_quantizer", False)
    for result in results:
        titles |= {name: name for name in result.absent if name not in titles}
    return [
        {"model": r.model.label}
        | {title: cell(r.engines[n]) if n in r.engines else "-" for n, title in titles.items()}
        for r in results
    ]


def latency_table(results: list[Result], fma_peak: float | None) -> str:
    ratios: dict[str, Callable[[Result], float | None]] = {"x fastest": Result.speed}
    if results[0].part in (FLOAT, INT8):
        ratios |= {
            "x ORT, OpenVINO": lambda r: r.speed(BIG_TWO),
            "own int8 x fastest": lambda r: (
                r.speed(entry=OWN_QUANTIZER) if OWN_QUANTIZER in r.engines else None
            ),
            "tuning's gain": Result.untuned_ratio,
        }
    ratios["x 1 thread"] = lambda r: r.ours.scaling
    ratios = {title: ratio for title, ratio in ratios.items() if any(map(ratio, results))}

    rows = entry_rows(results, lambda figures: milliseconds(figures.latency_ms))
    for row, result in zip(rows, results, strict=True):
        row["fastest peer"] = result.fastest()
        row |= {title: f"{x:.2f}" if (x := of(result)) else "-" for title, of in ratios.items()}
        if fma_peak:
            gmacs_a_second = result.ours.facts["macs"] / result.ours.latency_ms / 1e6
            row["of FMA peak"] = f"{gmacs_a_second / (fma_peak * result.threads):.0%}"
        row["error"] = f"{result.error():.2g}"
    means = {k: f"{mean_over_models(filter(of, results), of):.2f}" for k, of in ratios.items()}
    return table([*rows, {"model": "geometric mean"} | means], ("model", "fastest peer"))


def start_table(results: list[Result], figure: str, scale: float = 1) -> str:
    rows = entry_rows(results, lambda figures: f"{getattr(figures, figure) / scale:.1f}")
    for row, result in zip(rows, results, strict=True):
        row["over ORT"] = f"{result.ratio(figure):.2f}"
    return table(rows)


def plan_row(result: Result) -> Row:
    facts, compile_ratio = result.ours.facts, result.compile_ratio()
    row = {
        "model": result.model.label,
        "steps": str(facts["steps"]),
        "MMAC": f"{facts['macs'] / 1e6:.0f}",
        "arena MB": f"{facts['arena_bytes'] / 1e6:.2f}",
        "over peak live": f"{result.arena_ratio():.2f}",
        "compile ms": f"{result.engines[SUBJECT].facts['compile_ms']:.0f}",
        "in ORT sessions": f"{compile_ratio:.2f}" if compile_ratio else "-",
    }
    if "changed" in facts:
        row["tuned file"] = "changed" if facts["changed"] else "same"
    if smallest := result.engines[SUBJECT].facts.get("smallest_over_float"):
        row["smallest over float file"] = f"{smallest:.0%}"
    return row


def part_sections(record: Record, part: str) -> Iterator[Section]:
    title, fma_peak = TITLES[part], record.machine.get("fma_peak_gmacs")
    counts = sorted({result.threads for result in record.finished(part)})
    for threads in counts:
        body = latency_table(record.finished(part, threads), fma_peak)
        yield f"{title}, ms, {on(threads)}", body + f"\n\n{OWN_QUANTIZER_NOTE}" * (part == INT8)
    if not counts:
        return
    first = record.finished(part, counts[0])
    error = "RMS error over the float outputs' RMS" if part in (INT8, FAST) else "relative error"
    yield f"{title}, {error}", table(entry_rows(first, lambda figures: f"{figures.error:.2g}"))
    for threads in counts:
        if started := [r for r in record.finished(part, threads) if r.ours.open_ms is not None]:
            yield f"{title}, start-up ms, {on(threads)}", start_table(started, "startup_ms")
            yield f"{title}, peak MB, {on(threads)}", start_table(started, "peak_bytes", 1e6)
    sizes = entry_rows(first, lambda figures: f"{figures.facts['file_bytes'] / 1e6:.1f}")
    yield f"{title}, file MB", table(sizes)
    yield f"{title}, plans", table([plan_row(result) for result in first])


def batch_table(results: list[Result]) -> str:
    rows = entry_rows(results, lambda figures: milliseconds(figures.latency_ms))
    for row, result in zip(rows, results, strict=True):
        row |= {"threads": str(result.threads), "worst over batch 1": f"{growth(result):.2f}"}
    return table(rows)


def roofline_tables(steps: list[dict[str, Any]], fma_peak: float | None) -> str:
    """By kernel, then by step. What is lost is the time above the floor that `report` gives."""
    total_ms = sum(step["ms"] for step in steps)

    def total(group: list[dict[str, Any]], key: str) -> float:
        return float(sum(step[key] for step in group))

    def cells(group: list[dict[str, Any]]) -> Row:
        ms, macs = max(total(group, "ms"), 1e-9), total(group, "macs")
        return {
            "ms": f"{ms:.3f}",
            "share": f"{ms / total_ms:.1%}",
            "MMAC": f"{macs / 1e6:.1f}",
            "MB": f"{total(group, 'bytes') / 1e6:.2f}",
            "of FMA peak": f"{macs / ms / 1e6 / fma_peak:.0%}" if fma_peak else "-",
            "lost ms": f"{ms - total(group, 'floor_ms'):.3f}",
        }

    kernels: dict[str, list[dict[str, Any]]] = {}
    for step in steps:
        kernels.setdefault(step["kernel"], []).append(step)
    groups = [*sorted(kernels.items(), key=lambda item: -total(item[1], "ms")), ("all", steps)]
    by_kernel = [{"kernel": name, "steps": str(len(each))} | cells(each) for name, each in groups]
    by_step = [
        {"step": str(s["index"]), "kernel": s["kernel"], "output": "x".join(map(str, s["shape"]))}
        | cells([s])
        | {"roof": s["bound"]}
        for s in steps
    ]
    return f"{table(by_kernel, ['kernel'])}\n\n{table(by_step, ['kernel', 'output', 'roof'])}"


def excuses(results: list[Result]) -> str:
    """Each reason once, with the models that it holds for."""
    models: dict[str, dict[str, None]] = {}
    for result in results:
        reasons = [f"{name}: {why}" for name, why in result.absent.items()]
        for reason in [result.failure] if result.failure else reasons:
            models.setdefault(f"{result.part}, {reason}", {})[result.model.label] = None
    return "\n".join(f"- {reason} [{', '.join(labels)}]" for reason, labels in models.items())


def setting(record: Record) -> str:
    facts = {name: each.facts for r in record.results for name, each in r.engines.items()}
    lines = dict(record.machine)
    lines |= {name: facts[name]["version"] for name in (SUBJECT, *PEERS) if name in facts}
    lines |= {"kernels": facts[SUBJECT]["cpu"]} if SUBJECT in facts else {}
    return "\n".join(f"- {key}: {value}" for key, value in lines.items())


def markdown(record: Record, verdicts: list[Verdict]) -> str:
    sections = [("Setting", setting(record))]
    for part in TITLES:
        sections += part_sections(record, part)
    if batched := record.finished(BATCH):
        sections.append(("Batches, ms for each image", batch_table(batched)))
    for title, steps in record.rooflines.items():
        body = roofline_tables(steps, record.machine.get("fma_peak_gmacs"))
        sections.append((f"Roofline of {title}, untuned, 1 thread", body))
    if reasons := excuses(record.results):
        sections.append(("Without figures", reasons))
    if verdicts:
        sections.append(("Bars", verdict_table(verdicts)))
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections) + "\n"
