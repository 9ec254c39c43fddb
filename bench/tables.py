"""The results of a race, as Markdown."""

from collections.abc import Sequence
from typing import Any

from bars import Verdict, mean_over_models
from engines import BASELINE, SUBJECT
from measure import Result

Row = dict[str, str]


def table(rows: list[Row], text_columns: Sequence[str] = ("model",)) -> str:
    """The first row's keys are the titles. Cells are padded, to read well in a terminal too."""
    widths = {key: max(3, len(key), *(len(row.get(key, "")) for row in rows)) for key in rows[0]}
    rule = {key: "-" * (n - 1) + ("-" if key in text_columns else ":") for key, n in widths.items()}

    def line(row: Row) -> str:
        cells = [
            (str.ljust if key in text_columns else str.rjust)(row.get(key, ""), width)
            for key, width in widths.items()
        ]
        return f"| {' | '.join(cells)} |"

    return "\n".join(line(row) for row in [{key: key for key in widths}, rule, *rows])


def latency_table(results: list[Result], fma_peak: float | None) -> str:
    peers = [engine for engine in results[0].engines if engine != SUBJECT]
    rows = []
    for result in results:
        ours = result.engines[SUBJECT]
        row = {"model": result.model.label}
        row |= {f"{name} ms": f"{each.latency_ms:.2f}" for name, each in result.engines.items()}
        row |= {f"x {peer}": f"{result.speed(peer):.2f}" for peer in peers}
        if fma_peak:
            gmacs_a_second = ours.facts["macs"] / ours.latency_ms / 1e6
            row["of FMA peak"] = f"{gmacs_a_second / (fma_peak * result.threads):.0%}"
        rows.append(row | {"error": f"{ours.error:.1e}"})

    def mean_speed(peer: str) -> str:
        return f"{mean_over_models(results, lambda result: result.speed(peer)):.2f}"

    rows.append({"model": "geometric mean"} | {f"x {peer}": mean_speed(peer) for peer in peers})
    return table(rows)


def comparison_table(results: list[Result], figure: str, unit: str, scale: float = 1) -> str:
    rows = []
    for result in results:
        row = {"model": result.model.label}
        for name, figures in result.engines.items():
            row[f"{name} {unit}"] = f"{getattr(figures, figure) / scale:.1f}"
        rows.append(row | {f"over {BASELINE}": f"{result.ratio(figure):.2f}"})
    return table(rows)


def plan_row(result: Result) -> Row:
    ours = result.engines[SUBJECT]
    row = {
        "model": result.model.label,
        "steps": str(ours.facts["steps"]),
        "MMAC": f"{ours.facts['macs'] / 1e6:.0f}",
        "file MB": f"{ours.facts['file_bytes'] / 1e6:.1f}",
        "arena MB": f"{ours.facts['arena_bytes'] / 1e6:.2f}",
        "over peak live": f"{result.arena_ratio():.2f}",
        "compile ms": f"{ours.prepare_ms:.0f}",
    }
    if ours.open_ms is not None:
        row[f"{BASELINE} sessions"] = f"{result.compile_ratio():.2f}"
    return row


def verdict_table(verdicts: list[Verdict]) -> str:
    rows = [
        {"bar": v.bar, "threads": str(v.threads or ""), "measured": v.measured, "": v.outcome}
        for v in verdicts
    ]
    return table(rows, text_columns=("bar", "measured", ""))


def markdown(machine: dict[str, Any], results: list[Result], verdicts: list[Verdict]) -> str:
    sections = {"Setting": "\n".join(f"- {key}: {value}" for key, value in machine.items())}
    finished = [result for result in results if not result.failure]
    counts = sorted({result.threads for result in finished})
    for threads in counts:
        group = [result for result in finished if result.threads == threads]
        on = f"{threads} thread{'s' * (threads > 1)}"
        sections[f"Latency, {on}"] = latency_table(group, machine.get("fma_peak_gmacs"))
        if group[0].engines[SUBJECT].open_ms is not None:
            sections[f"Start-up overhead, {on}"] = comparison_table(group, "startup_ms", "ms")
            sections[f"Peak memory, {on}"] = comparison_table(group, "peak_bytes", "MB", 1e6)
    if counts:
        sections["Plans"] = table([plan_row(r) for r in finished if r.threads == counts[0]])
    if failures := {r.model.label: r.failure for r in results if r.failure}:
        sections["Failures"] = "\n".join(f"- {label}: {why}" for label, why in failures.items())
    sections["Bars"] = f"Ratios are to {BASELINE}.\n\n{verdict_table(verdicts)}"
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items()) + "\n"
