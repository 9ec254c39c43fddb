"""Markdown tables."""

from collections.abc import Sequence

from bars import Verdict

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


def verdict_table(verdicts: list[Verdict]) -> str:
    rows = [
        {"bar": v.bar, "threads": str(v.threads or ""), "measured": v.measured, "": v.outcome}
        for v in verdicts
    ]
    return table(rows, text_columns=("bar", "measured", ""))
