"""Results as text for the terminal."""

from collections.abc import Mapping

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from blresearch.present import wording
from blresearch.present.columns import (
    RATIOS,
    STATED,
    TERMINAL_SCORECARD,
    TERMINAL_SUMMARY,
    Columns,
    filled,
)
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.report.page import heading
from blresearch.present.report.run_tables import against, terms
from blresearch.study import Result

_MOST_ROWS = 30
# The columns that a narrow screen loses first, by the ratio that leads.
_DISPENSABLE = {
    "sharpe": ("information_ratio", "tracking_error", "max_drawdown"),
    "information_ratio": ("max_drawdown", "volatility", "one_way_turnover"),
}
_COLUMN_WIDTH = 10


def console() -> Console:
    """A console that prints names as they are, and does not fold tables when piped."""
    plain = Console(markup=False, emoji=False, highlight=False)
    if not plain.is_terminal:
        plain.width = 160
    return plain


def show_table(frame: pd.DataFrame, columns: Columns, title: str = "") -> None:
    """Print some columns of a frame."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(Text(str(frame.index.name or "").capitalize()), overflow="fold")
    for column in columns.values():
        table.add_column(Text(column.heading), justify="right", no_wrap=True)
    for name, row in zip(frame.index, frame[list(columns)].itertuples(index=False), strict=True):
        cells = (
            "-" if pd.isna(x) else column.text(x) for x, column in zip(row, columns.values(), strict=True)
        )
        table.add_row(Text(str(name)), *map(Text, cells))
    screen = console()
    screen.print(Text(f"\n{title}", style="bold") if title else "")
    screen.print(table)


def show_result(result: Result) -> None:
    """Print what the report's first screen has, then the models, any advice, and the events."""
    screen, run = console(), FeaturedRun(result, comparison=result.comparison)
    summary, metric, width = run.summary, run.metric, min(screen.width, 110)
    title, subtitle = heading(run)
    screen.print(title, style="bold", soft_wrap=True)
    screen.print(subtitle, terms(result.manifest), sep="\n", soft_wrap=True)
    many = len(summary) > _MOST_ROWS
    shown = summary.sort_values(metric, ascending=False).head(_MOST_ROWS) if many else summary
    title = f"The {_MOST_ROWS} highest {RATIOS[metric]}s of {len(summary)}" if many else "Summary"
    legends = [f"Grid: {key}" for key in result.names.keys]
    shown = shown.rename(index=result.names.labels)
    room = (screen.width - min(shown.index.str.len().max(), screen.width // 2)) // _COLUMN_WIDTH
    dropped = _DISPENSABLE[metric][: max(len(TERMINAL_SUMMARY) - room, 0)]
    columns = {name: column for name, column in TERMINAL_SUMMARY.items() if name not in dropped}
    show_table(shown, columns, "\n".join([f"{title} (annual, after costs)", *legends]))
    if "information_ratio" in columns and summary.information_ratio.notna().any():
        whose = against(run, "each strategy's own benchmark, and those differ")
        screen.print(f"Tracking error and information ratio are against {whose}.", width=width)
    screen.print("\nVerdict", style="bold")
    screen.print(*run.findings.headline, sep="\n", width=width)
    judged = run.findings.judged or run.opening
    if len(rows := wording.scorecard(run.scores(judged))):
        show_table(rows, filled(rows, TERMINAL_SCORECARD), f"Models in {result.names.labels[judged]}")
    _show_stated_views(result)
    for text in run.findings.advice:
        screen.print(f"\n{text}", width=width)
    for line in _events(result.events, result.names.labels):
        screen.print(line, soft_wrap=True)


def _show_stated_views(result: Result) -> None:
    """How each view and author of one strategy turned out, unless the scorecard has shown each view."""
    card = result.table("view_scorecard")
    if not (card.view.astype(object) != card.model.astype(object)).any():
        return
    card = card[card.strategy == card.strategy.iloc[0]].sort_values("contribution", ascending=False)
    for rows, name in ((card[card.view.notna()], "view"), (card[card.view.isna()], "author")):
        rows = rows.head(_MOST_ROWS).set_index(name)
        if len(rows):
            show_table(rows, filled(rows, STATED), f"How each {name} turned out")


def _events(events: pd.DataFrame, labels: Mapping[str, str]) -> list[str]:
    """A line for each kind of event, with its first instance."""
    lines = []
    for kind, rows in events.drop_duplicates(["date", "kind", "asset"]).groupby("kind", sort=False):
        first = rows.iloc[0]
        parts = {
            "in": labels.get(first.strategy),
            "for": first.asset,
            "on": None if pd.isna(first.date) else f"{first.date:%Y-%m-%d}",
        }
        where = " ".join(f"{word} {part}" for word, part in parts.items() if isinstance(part, str))
        example = f", {'first ' if len(rows) > 1 else ''}{where}" if where else ""
        lines.append(f"  {kind} ({len(rows)}){example}: {first.detail}")
    return ["\nEvents (all are in events.parquet)", *lines] if lines else []
