"""Results as text for the terminal."""

from collections.abc import Mapping

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from blresearch.analysis.inference.comparison import leading_metric
from blresearch.analysis.inference.risk import notable
from blresearch.analysis.performance import shown_summary
from blresearch.present.columns import (
    NOTABLE,
    RATIOS,
    RISK_RATIOS,
    STATED,
    TERMINAL_SCORECARD,
    TERMINAL_SUMMARY,
    Columns,
    filled,
)
from blresearch.present.tables import count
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
    """Print the settings, the summary, the scorecard, the verdict and the events of a run."""
    screen, summary = console(), shown_summary(result)
    for line in _settings(result, summary):
        screen.print(line, soft_wrap=True)
    many = len(summary) > _MOST_ROWS
    metric = leading_metric(result)
    shown = summary.sort_values(metric, ascending=False).head(_MOST_ROWS) if many else summary
    title = f"The {_MOST_ROWS} highest {RATIOS[metric]}s of {len(summary)}" if many else "Summary"
    legends = [f"Grid: {key}" for key in result.names.keys]
    shown = shown.rename(index=result.names.labels)
    room = (screen.width - min(shown.index.str.len().max(), screen.width // 2)) // _COLUMN_WIDTH
    dropped = _DISPENSABLE[metric][: max(len(TERMINAL_SUMMARY) - room, 0)]
    columns = {name: column for name, column in TERMINAL_SUMMARY.items() if name not in dropped}
    show_table(shown, columns, "\n".join([f"{title} (annual, after costs)", *legends]))
    if len(far := notable(result.risk_ratios(), len(result.dates))):
        columns = filled(far, RISK_RATIOS)
        show_table(far.head(_MOST_ROWS).rename(index=result.names.labels), columns, NOTABLE)
    scorecard = result.scorecard.dropna(subset=["mean_confidence", "contribution"])
    if len(scorecard):
        strategy = scorecard.groupby("strategy", sort=False).size().idxmax()
        rows = scorecard[scorecard.strategy == strategy].set_index("model")
        show_table(rows, TERMINAL_SCORECARD, f"Views in {result.names.labels[strategy]}")
    _show_stated_views(result)
    screen.print("\nVerdict", style="bold")
    screen.print(result.verdict(), end="\n\n", width=min(screen.width, 110))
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


def _settings(result: Result, summary: pd.DataFrame) -> list[str]:
    study, data, outlines = (result.manifest[part] for part in ("study", "data", "strategies"))
    cost = "from a table" if isinstance(study["cost_bps"], dict) else f"{study['cost_bps']:g} bp"
    if study.get("capital") and study["impact"] != 0:
        cost += f" plus the market impact of {study['capital']:,.0f}"
    cash = f"{data['mean_cash_rate']:.2%} a year on average" if data["mean_cash_rate"] else "zero"
    early = f" less {count(study['rebalance_offset'], 'bar')}" if study["rebalance_offset"] else ""
    lines = [
        data["description"],
        f"{count(len(data['assets']), 'asset')}, {data['periods_per_year']:g} bars a year, "
        f"returns from {summary.start.min():%Y-%m-%d} to {summary.end.max():%Y-%m-%d}",
        f"Rebalance {study['rebalance']}{early}, lag {study['lag']}, costs {cost}, cash {cash}, "
        f"risk aversion {study['risk_aversion']:g}",
    ]
    for setting in ("covariance", "prior", "confidence", "constraints"):
        values = list(
            dict.fromkeys(each for outline in outlines.values() for each in _listed(outline.get(setting)))
        )
        if values:
            rest = f"; and {len(values) - 4} more" if len(values) > 4 else ""
            lines.append(f"{setting.capitalize()}: {'; '.join(values[:4])}{rest}")
    return [line for line in lines if line]


def _listed(value: str | list[str] | None) -> list[str]:
    return [] if value is None else value if isinstance(value, list) else [value]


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
    return ["Events (all are in events.parquet)", *lines] if lines else []
