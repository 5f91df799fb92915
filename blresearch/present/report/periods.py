"""Calendar years, crises and drawdowns, as charts and tables."""

import numpy as np
import pandas as pd

from blresearch.analysis.crises import CRISES
from blresearch.present import style
from blresearch.present.columns import DRAWDOWNS, Column
from blresearch.present.report.run_tables import strategy_row
from blresearch.present.report.subject import Subject
from blresearch.present.style import Chart, axis, chart, escape
from blresearch.present.tables import Cell, Row, Table, cells_of, number, shaded
from blresearch.results import measures

_FULL_SHADE = 0.4  # A return of this size, or more, has the strongest colour.
_MONTH = pd.Timedelta(days=365.25 / 12)


def _returns(subject: Subject, names: list[str]) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Those of some strategies and of a benchmark that is no strategy; and their labels and colours."""
    returns, labels = subject.record.returns[names], [subject.labels[name] for name in names]
    colours = [subject.colours.get(name, style.BLUE) for name in names]
    if subject.outside_benchmark.empty:
        return returns, labels, colours
    returns = pd.concat([returns, subject.outside_benchmark["return"].reindex(returns.index)], axis=1)
    return returns, [*labels, subject.benchmark_label], [*colours, style.INK]


def calendar_chart(subject: Subject, name: str | None = None) -> Chart:
    """Bars for each calendar year: of one strategy and the benchmark, or of the featured strategies."""
    names = subject.featured if name is None else [name, *({subject.benchmark} - {name, None})]
    returns, labels, colours = _returns(subject, [str(each) for each in names])
    years = measures.calendar_returns(returns)
    traces = [
        {
            "type": "bar",
            "x": years.index.tolist(),
            "y": values,
            "name": escape(label),
            "marker": {"color": colour},
        }
        for values, label, colour in zip(years.to_numpy().T, labels, colours, strict=True)
    ]
    x = axis(showgrid=False, tickformat="d") | ({"dtick": 1} if len(years) < 10 else {})
    y = axis("Return in the year", tickformat=",~%", hoverformat="+.1%")
    return chart("Calendar years", traces, x, y, showlegend=True, hovermode="x unified", height=320)


def _by_period(subject: Subject, corner: str, periods: dict[str, tuple[str, str]], dated: bool) -> Table:
    """A row for each period that the study reaches. One that it covers in part is tagged with that part."""
    returns, labels, _ = _returns(subject, subject.featured)
    bounds, dates = measures.period_bounds(periods), subject.record.dates
    figures, rows = measures.period_returns(returns, bounds).to_numpy(), []
    opened, closed = f"from {dates[0]:%Y-%m-%d}", f"to {dates[-1]:%Y-%m-%d}"
    for (name, (start, end)), values in zip(bounds.items(), figures, strict=True):
        if np.isnan(values).all():
            continue
        tags = tuple(
            words for words, day in ((opened, start), (closed, end)) if not measures.covers(dates, day, day)
        )
        when = [Cell(" to ".join(periods[name]))] if dated else []
        rows.append(Row(name, [*when, *(shaded(value, "+.1%", _FULL_SHADE) for value in values)], tags=tags))
    columns = [Column(label, "", "The compound return, after costs.") for label in labels]
    return Table(corner, [*([Column("Months", "")] if dated else []), *columns], rows)


def calendar_table(subject: Subject) -> Table:
    """The featured strategies' returns in each calendar year, the latest first."""
    years = map(str, reversed(subject.record.returns.index.year.unique()))
    return _by_period(subject, "Year", {year: (year, year) for year in years}, dated=False)


def crisis_table(subject: Subject) -> Table:
    """The featured strategies' returns in the crises that the study reaches."""
    return _by_period(subject, "Crisis", CRISES, dated=True)


def extreme_years(subject: Subject) -> str:
    """The best strategy's best and worst years, and how much rests on the best."""
    name = subject.ranked[0]
    returns, years = subject.record.returns[name].dropna(), subject.calendar[name].dropna()
    if len(years) < 3 or pd.notna(subject.summary.ruined[name]):
        return ""
    rest = returns[returns.index.year != years.idxmax()]
    without = (1 + rest).prod() ** (len(returns) / len(rest) / subject.years(name)) - 1
    best, worst, annual, without = (
        number(value, "+.1%").text
        for value in (years.max(), years.min(), subject.summary.annual_return[name], without)
    )
    return (
        f"{subject.labels[name]!r} made {best} in its best year, {years.idxmax()}, and {worst} in its worst, "
        f"{years.idxmin()}. Without {years.idxmax()}, its return of {annual} a year would be {without}."
    )


def drawdown_table(subject: Subject, names: list[str], top: int) -> Table:
    """The `top` deepest falls of each of some strategies."""
    falls = measures.drawdowns(subject.record.returns[names], subject.record.dates[0], top)
    falls["months_down"] = (falls.trough - falls.peak) / _MONTH
    falls["months_under"] = (falls.recovery - falls.peak) / _MONTH
    rows = []
    for fall in falls.to_dict("records"):
        cells = cells_of(fall, DRAWDOWNS)
        if pd.isna(fall["recovery"]):
            cells["recovery"] = cells["recovery"]._replace(text="not recovered")
        rows.append(strategy_row(subject, fall["strategy"], list(cells.values()))._replace(spelt=None))
    return Table("Strategy", list(DRAWDOWNS.values()), rows)
