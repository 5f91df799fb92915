"""The tables of the page, as cells of plain text."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from blresearch.report.columns import COMPARISON, SCORECARD, SUMMARY, Column
from blresearch.report.subject import Subject
from blresearch.spans import split

_MOST_STRATEGIES = 2_000
_MOST_EVENTS = 200
_MOST_MODELS = 200
_BLANK = "–"


class Cell(NamedTuple):
    text: str
    value: float | None = None
    """What it sorts by, if it is a number."""
    strong: bool = False


class Row(NamedTuple):
    name: str
    cells: list[Cell]
    colour: str | None = None
    tags: tuple[str, ...] = ()
    grid: str | None = None
    point: Mapping[str, str] | None = None
    """Its settings in that grid."""


class Table(NamedTuple):
    corner: str
    columns: list[Column]
    rows: list[Row]
    left_out: int = 0
    numeric: bool = True


def _number(value: float, spec: str) -> Cell:
    if pd.isna(value):
        return Cell(_BLANK)
    text = format(value, spec)
    if not text.strip("+-0.%"):
        text = text.lstrip("+-")
    return Cell(text.replace("-", "−"), float(f"{value:.6g}"))


def _numbers(record: Mapping[str, Any], columns: Mapping[str, Column]) -> dict[str, Cell]:
    return {name: _number(record[name], column.spec) for name, column in columns.items()}


def _strategy_row(subject: Subject, name: str, cells: list[Cell], *tags: str) -> Row:
    outline = subject.outlines[name]
    ruined = ("ruined",) if pd.notna(subject.summary.ruined[name]) else ()
    tags = (*subject.roles(name), *ruined, *tags)
    return Row(name, cells, subject.colours.get(name), tags, outline["grid"], subject.points.get(name))


def _leading(subject: Subject, most: int) -> list[str]:
    return list(dict.fromkeys([*subject.featured, *subject.ranked]))[:most]


def comparison_table(subject: Subject) -> Table:
    """The featured strategies, then the rest by Sharpe ratio."""
    names = _leading(subject, _MOST_STRATEGIES)
    joined = subject.comparison.join(
        subject.summary.drop(columns=subject.comparison.columns, errors="ignore")
    )
    columns = {name: column for name, column in COMPARISON.items() if joined[name].notna().any()}
    rows = []
    for name, record in joined.loc[names].to_dict("index").items():
        cells = _numbers(record, COMPARISON)
        if pd.notna(record["sharpe_low"]):
            high = _number(record["sharpe_high"], "+.2f").text
            cells["sharpe_low"] = cells["sharpe_low"]._replace(text=f"{cells['sharpe_low'].text} to {high}")
        for column in ("sharpe_pvalue_adjusted", "ce_pvalue_adjusted"):
            text = "<0.001" if record[column] < 0.001 else cells[column].text
            cells[column] = Cell(text, cells[column].value, record[column] < 1 - record["level"])
        if record["deflated_sharpe"] > 0.99:
            cells["deflated_sharpe"] = cells["deflated_sharpe"]._replace(text=">99%")
        if pd.notna(record["mcs_pvalue"]):
            cells["mcs_pvalue"] = cells["mcs_pvalue"]._replace(
                text="yes" if record["in_confidence_set"] else "no"
            )
        if name == subject.baseline:
            cells |= dict.fromkeys(("sharpe_difference", "sharpe_low", "ce_difference"), Cell(_BLANK))
        copy = [f"same as {subject.labels[record['same_as']]}"] if pd.notna(record["same_as"]) else []
        rows.append(_strategy_row(subject, name, [cells[column] for column in columns], *copy))
    if "sharpe_low" in columns:
        columns["sharpe_low"] = columns["sharpe_low"]._replace(
            heading=f"{100 * joined.level.iloc[0]:g}% interval"
        )
    # What is blank in every row is left out.
    filled = [at for at in range(len(columns)) if any(row.cells[at].text != _BLANK for row in rows)]
    rows = [row._replace(cells=[row.cells[at] for at in filled]) for row in rows]
    return Table("Strategy", [[*columns.values()][at] for at in filled], rows, len(joined) - len(rows))


def summary_table(subject: Subject, most: int) -> Table:
    hidden = ("excess_return", "sortino", "leverage")
    columns = {name: column for name, column in SUMMARY.items() if name not in hidden}
    rows = [
        _strategy_row(subject, name, list(_numbers(record, columns).values()))
        for name, record in subject.summary.loc[_leading(subject, most)].to_dict("index").items()
    ]
    return Table("Strategy", list(columns.values()), rows, len(subject.ranked) - len(rows))


def scorecard_table(subject: Subject, name: str) -> Table:
    scores = subject.scorecard[subject.scorecard.strategy == name]
    columns = {each: column for each, column in SCORECARD.items() if scores[each].notna().any()}
    rows = [
        Row(record["model"], list(_numbers(record, columns).values()))
        for record in scores.head(_MOST_MODELS).to_dict("records")
    ]
    return Table("Model", list(columns.values()), rows, len(scores) - len(rows))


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
    shown = found.groupby("kind", sort=False).head(max(_MOST_EVENTS // max(found.kind.nunique(), 1), 1))
    rows = []
    for event in shown.itertuples():
        when = f"{event.start:%Y-%m-%d}" if event.dates else ""
        when += f" to {event.end:%Y-%m-%d}" if event.dates > 1 else ""
        who = subject.labels[event.strategy] if event.strategies == 1 else ""
        who += f"{event.strategies:,} strategies" if event.strategies > 1 else ""
        texts = ("" if pd.isna(event.asset) else event.asset, when, str(event.dates or ""), who, event.detail)
        rows.append(Row(event.kind, [Cell(text) for text in texts]))
    columns = [
        Column(heading, "", "") for heading in ("Asset", "When", "Dates", "Strategy", "First instance")
    ]
    return Table("Kind", columns, rows, len(found) - len(rows), numeric=False)


def settings_table(subject: Subject) -> Table:
    parts = ("kind", "covariance", "prior", "models", "confidence", "constraints")
    rows = []
    for name in subject.featured:
        outline = subject.outlines[name]
        outline = {"prior": outline["benchmark"] if outline["kind"] == "Hold" else None} | outline
        values = (outline.get(part) or _BLANK for part in parts)
        cells = [Cell("; ".join(value) if isinstance(value, list) else value) for value in values]
        rows.append(_strategy_row(subject, name, cells)._replace(tags=()))
    headings = ("Kind", "Covariance", "Prior or holding", "Models", "Confidence", "Constraints")
    return Table("Strategy", [Column(heading, "", "") for heading in headings], rows, numeric=False)


def assumptions(subject: Subject) -> dict[str, str]:
    """The study's settings, in words."""
    manifest = subject.record.manifest
    study, data = manifest["study"], manifest["data"]
    lag = study["lag"]
    found = {
        "Data": data["description"],
        "History": "{start} to {end}: {bars:,} bars, {periods_per_year:g} a year".format(**data),
        "Decisions": f"Every {_length(study['rebalance'])}",
        "Trades": f"At the close, {count(lag, 'bar')} after the decision"
        if lag
        else "At the decision's own close",
        "Trading cost": f"{_basis_points(study['cost_bps'])} of what is traded",
        "Borrow fee": f"{_basis_points(study['borrow_bps'])} a year on short positions",
        "Financing": f"{_basis_points(study['financing_bps'])} a year over cash on borrowed money",
        "Cash": f"Earns {data['mean_cash_rate']:.2%} a year on average"
        if data["mean_cash_rate"]
        else "Earns nothing",
        "Risk aversion": f"{study['risk_aversion']:g}, in certainty equivalents",
        "Data digest": data["digest"][:16],
        "Versions": ", ".join(f"{name} {version}" for name, version in manifest["versions"].items()),
    }
    return {name: text for name, text in found.items() if text}


def _length(span: int | str) -> str:
    number, unit = (span, "") if isinstance(span, int) else split(span)
    word = {"": "bar", "d": "day", "w": "week", "m": "month", "y": "year"}[unit]
    return word if number == 1 else f"{number:g} {word}s"


def _basis_points(value: float | dict[str, float]) -> str:
    low, high = (min(value.values()), max(value.values())) if isinstance(value, dict) else (value, value)
    return f"{low:g} bp" if low == high else f"{low:g} to {high:g} bp, by asset,"


def count(number: int, one: str, many: str | None = None) -> str:
    """Such as "1 bar" and "2,000 bars"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"
