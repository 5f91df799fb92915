"""What the data checks found and what happened to the strategies, as a chart and a table."""

import pandas as pd

from blresearch.present import style
from blresearch.present.columns import Column
from blresearch.present.report.series import days
from blresearch.present.report.standings import rows_axis
from blresearch.present.report.subject import NothingToDrawError, Subject
from blresearch.present.style import Chart, axis, chart, escape
from blresearch.present.tables import Cell, Row, Table

_MOST_MARKS = 400
_MOST_ROWS = 200
_KINDS = {
    "adjusted": "Prices corrected",
    "bad_price": "Suspect price",
    "caps_look_ahead": "Look-ahead in market caps",
    "constant_caps": "Market caps never change",
    "dropped_rows": "Dates left out of the data",
    "few_scenarios": "Few effective scenarios",
    "forecasts_outside_market": "Forecasts for names outside the market",
    "frozen": "Position could not be traded",
    "halt": "Trading halt",
    "hundredfold": "Hundredfold price move",
    "infeasible": "Constraints could not be met",
    "late_caps": "Market caps start late",
    "no_cap": "No market cap yet",
    "no_caps": "No market caps",
    "no_risk": "Left out by the risk model",
    "period_cut": "History cut short",
    "split": "Possible unadjusted split",
    "staggered_forecasts": "Forecasts read as staggered updates",
    "unused_columns": "Columns of a forecast table not used",
    "stale_caps": "Market caps end early",
    "survivors_only": "Survivorship bias",
    "tau_cancels": "Tau has no effect",
    "turnover_exceeded": "Turnover limit exceeded",
    "unfilled": "Order not filled",
}


def kind_in_words(kind: str) -> str:
    """What a reader is told for a `kind` of the events table."""
    return _KINDS.get(kind) or kind.replace("_", " ").capitalize()


def timeline(subject: Subject) -> Chart:
    """A row of dates for each kind of event."""
    dated = subject.events.dropna(subset="date")
    if dated.empty:
        raise NothingToDrawError("This run has no dated events.")
    kinds, traces = [], []
    for position, (kind, rows) in enumerate(dated.groupby("kind", sort=False)):
        counts = rows.drop_duplicates(["date", "asset"]).groupby("date").size()
        counts = counts if len(counts) <= _MOST_MARKS else counts.nlargest(_MOST_MARKS)
        kinds.append(escape(kind_in_words(kind)))
        traces.append(
            {"x": days(counts.index), "y": [position] * len(counts), "customdata": counts.tolist()}
            | {"mode": "markers", "marker": {"color": style.colour(position), "size": 8, "opacity": 0.6}}
            | {"hovertemplate": "%{customdata} on %{x|%Y-%m-%d}<extra></extra>"}
        )
    data = subject.record.manifest["data"]
    first, last = min(pd.Timestamp(data["start"]), dated.date.min()), pd.Timestamp(data["end"])
    margin = (last - first) / 50
    x = axis(type="date", range=[f"{end:%Y-%m-%d}" for end in (first - margin, last + margin)])
    return chart("Events", traces, x, rows_axis(kinds), showlegend=False, height=110 + 28 * len(kinds))


def events_table(subject: Subject) -> Table:
    """A row for each kind of event and asset. Each kind has its share of the rows, so a rare one is seen."""
    groups = subject.events.groupby(["kind", "asset"], dropna=False, sort=False)
    found = groups.agg(
        start=("date", "min"),
        end=("date", "max"),
        dates=("date", "nunique"),
        strategy=("strategy", "first"),
        strategies=("strategy", "nunique"),
        detail=("detail", "first"),
    ).reset_index()
    # Undated events are notes, and each says something else.
    notes = subject.events[subject.events.date.isna()].drop_duplicates(["kind", "asset", "detail"])
    found = pd.concat([notes.assign(dates=0, strategies=notes.strategy.notna()), found[found.dates > 0]])
    shown = found.groupby("kind", sort=False).head(max(_MOST_ROWS // max(found.kind.nunique(), 1), 1))
    rows = []
    for event in shown.itertuples():
        when = f"{event.start:%Y-%m-%d}" if event.dates else ""
        when += f" to {event.end:%Y-%m-%d}" if event.dates > 1 else ""
        who = subject.labels[event.strategy] if event.strategies == 1 else ""
        who += f"{event.strategies:,} strategies" if event.strategies > 1 else ""
        texts = ("" if pd.isna(event.asset) else event.asset, when, str(event.dates or ""), who, event.detail)
        rows.append(Row(kind_in_words(event.kind), [Cell(text) for text in texts]))
    columns = [Column(heading, "") for heading in ("Asset", "When", "Dates", "Strategy", "First instance")]
    return Table("Kind", columns, rows, len(found) - len(rows), numeric=False)
