"""Calendar years, crises, drawdowns and events, as charts and tables."""

import pandas as pd

from blresearch.analysis import performance
from blresearch.analysis.crises import CRISES, is_simulated
from blresearch.present import charts
from blresearch.present.charts import Chart, NothingToDrawError, axis, chart, escape
from blresearch.present.columns import DRAWDOWNS, Column
from blresearch.present.document import TableBlock, captioned
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.report.run_tables import joining, strategy_row
from blresearch.present.tables import Cell, Row, Table, cells_of, number, shaded
from blresearch.results import measures

_FULL_SHADE = 0.4  # A return of this size, or more, has the strongest colour.
_FULL_MONTH = 0.12
_MOST_YEARS = 20
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_RETURN = Column("", "+.1%", "The compound return, after costs.")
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


def _returns(run: FeaturedRun, names: list[str]) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Those of some strategies and of a benchmark that is no strategy; and their labels and colours."""
    returns, labels = run.record.returns[names], [run.labels[name] for name in names]
    colours = [run.colours.get(name, charts.BLUE) for name in names]
    if run.outside_benchmark.empty:
        return returns, labels, colours
    returns = pd.concat([returns, run.outside_benchmark["return"].reindex(returns.index)], axis=1)
    return returns, [*labels, run.benchmark_label], [*colours, charts.INK]


def calendar_chart(run: FeaturedRun) -> Chart:
    """Bars for each calendar year."""
    returns, labels, colours = _returns(run, run.featured)
    years = measures.calendar_returns(returns)
    traces = [
        charts.bars(years.index.tolist(), values, escape(label), colour)
        for values, label, colour in zip(years.to_numpy().T, labels, colours, strict=True)
    ]
    x = axis(showgrid=False, tickformat="d") | ({"dtick": 1} if len(years) < 10 else {})
    y = charts.percent_axis("Return in the year", hoverformat="+.1%")
    return chart("Calendar years", traces, x, y, showlegend=True, hovermode="x unified", height=320)


def _by_period(
    run: FeaturedRun, corner: str, periods: dict[str, tuple[str, str]], dated: bool, *words: str
) -> TableBlock:
    """A row for each period that the study reaches. One that it covers in part is tagged with that part."""
    returns, labels, _ = _returns(run, run.featured)
    bounds, dates = measures.period_bounds(periods), run.record.dates
    figures, rows = measures.period_returns(returns, bounds).dropna(how="all"), []
    opened, closed = f"from {dates[0]:%Y-%m-%d}", f"to {dates[-1]:%Y-%m-%d}"
    for name, values in zip(figures.index, figures.to_numpy(), strict=True):
        ends = zip((opened, closed), bounds[name], strict=True)
        tags = tuple(tag for tag, day in ends if not measures.covers(dates, day, day))
        when = [Cell(" to ".join(periods[name]))] if dated else []
        rows.append(
            Row(name, [*when, *(shaded(value, _RETURN.spec, _FULL_SHADE) for value in values)], tags=tags)
        )
    columns = [*([Column("Months")] if dated else []), *(_RETURN._replace(heading=each) for each in labels)]
    others = measures.period_returns(run.record.returns[run.others], bounds).loc[figures.index].T
    heading, caption, name = words
    joins = joining(others, [_RETURN.spec] * len(rows), as_column=True)
    return TableBlock(Table(corner, columns, rows), heading, caption, name, joins)


def calendar_table(run: FeaturedRun) -> TableBlock:
    """The featured strategies' returns in each calendar year, the latest first."""
    years = {str(year): (str(year), str(year)) for year in reversed(run.record.returns.index.year.unique())}
    return _by_period(
        run, "Year", years, False, "Calendar years", "Compound returns, after costs.", "calendar"
    )


def crisis_table(run: FeaturedRun) -> TableBlock | None:
    """Their returns in the crises that the study reaches. A simulated market went through none."""
    if is_simulated(run.record.manifest["data"]["description"]):
        return None
    caption = "From a month-end peak of US stocks to their trough. Compound returns, after costs."
    return _by_period(run, "Crisis", CRISES, True, "Crises", caption, "crises")


def trailing_table(run: FeaturedRun) -> TableBlock:
    """The featured strategies' returns up to the last date."""
    returns, _, _ = _returns(run, [*run.others, *run.featured])
    figures, rows = performance.trailing_returns(run.record, returns), []
    others, shown = figures.iloc[: len(run.others)], figures.iloc[len(run.others) :]
    for name, values in zip([*run.featured, None], shown.to_numpy(), strict=False):
        cells = [shaded(value, _RETURN.spec, _FULL_SHADE) for value in values]
        rows.append(Row(run.benchmark_label, cells) if name is None else strategy_row(run, name, cells))
    table = Table("Strategy", [_RETURN._replace(heading=period) for period in figures], rows)
    caption = (
        f"To {run.record.dates[-1]:%Y-%m-%d}, after costs. Those over more than a year are annual rates."
    )
    return TableBlock(
        table, "Trailing returns", caption, "trailing", joining(others, [_RETURN.spec] * shown.shape[1])
    )


def monthly_table(run: FeaturedRun, name: str) -> TableBlock | None:
    """One strategy's returns by month and by year, beside the years of the benchmark that is drawn."""
    if run.record.periods_per_year < 12:
        return None
    returns, labels, _ = _returns(run, list(dict.fromkeys([name, run.benchmark or name])))
    years = measures.calendar_returns(returns.loc[: run.summary.end[name]])[::-1]
    months = performance.monthly_returns(returns.iloc[:, 0]).loc[years.index[:_MOST_YEARS]]
    fulls = [_FULL_MONTH] * 12 + [_FULL_SHADE] * 2
    rows = [
        Row(
            str(year),
            [shaded(value, _RETURN.spec, full) for value, full in zip((*own, *whole), fulls, strict=False)],
        )
        for year, own, whole in zip(months.index, months.to_numpy(), years.to_numpy(), strict=False)
    ]
    columns = [_RETURN._replace(heading=each) for each in (*_MONTHS, "Total", *labels[1:])]
    caption = "After costs. The first and last month and year may be partial."
    caption += " The last column covers the same dates as the total." * (len(labels) > 1)
    caption += f" These are the latest {len(rows)} years." * (len(rows) < len(years))
    return TableBlock(Table("Year", columns, rows), "Monthly returns", caption, "monthly")


def extreme_years(run: FeaturedRun) -> str:
    """The best strategy's best and worst years, and how much rests on the best."""
    name = run.ranked[0]
    returns = run.record.returns[name].dropna()
    years = measures.calendar_returns(returns)
    if len(years) < 3 or pd.notna(run.summary.ruined[name]):
        return ""
    rest = performance.return_without(returns, years.idxmax(), run.years[name])
    best, worst, annual, without = (
        number(value, "+.1%").text
        for value in (years.max(), years.min(), run.summary.annual_return[name], rest)
    )
    return (
        f"{run.labels[name]!r} made {best} in its best year, {years.idxmax()}, and {worst} in its worst, "
        f"{years.idxmin()}. Without {years.idxmax()}, its return of {annual} a year would be {without}."
    )


def drawdown_table(run: FeaturedRun, names: list[str], top: int) -> Table:
    """The `top` deepest falls of each of some strategies."""
    rows = []
    for fall in performance.deepest_drawdowns(run.record, names, top).to_dict("records"):
        cells = cells_of(fall, DRAWDOWNS)
        if pd.isna(fall["recovery"]):
            cells["recovery"] = cells["recovery"]._replace(text="not recovered")
        rows.append(strategy_row(run, fall["strategy"], list(cells.values()))._replace(spelt=None))
    return Table("Strategy", list(DRAWDOWNS.values()), rows)


def kind_in_words(kind: str) -> str:
    """What a reader is told for a `kind` of the events table."""
    return _KINDS.get(kind) or kind.replace("_", " ").capitalize()


@captioned("A dot is a date with events of that kind.", "When", wide=True)
def timeline(run: FeaturedRun) -> Chart:
    """A row of dates for each kind of event."""
    dated = run.events.dropna(subset="date")
    if dated.empty:
        raise NothingToDrawError("This run has no dated events.")
    kinds, traces = [], []
    for position, (kind, rows) in enumerate(dated.groupby("kind", sort=False)):
        counts = rows.drop_duplicates(["date", "asset"]).groupby("date").size()
        counts = counts if len(counts) <= _MOST_MARKS else counts.nlargest(_MOST_MARKS)
        kinds.append(escape(kind_in_words(kind)))
        marker = {"color": charts.colour(position), "size": 8, "opacity": 0.6}
        hover = {
            "customdata": counts.tolist(),
            "hovertemplate": "%{customdata} on %{x|%Y-%m-%d}<extra></extra>",
        }
        traces.append(charts.dots(charts.days(counts.index), [position] * len(counts), marker) | hover)
    data = run.record.manifest["data"]
    first, last = min(pd.Timestamp(data["start"]), dated.date.min()), pd.Timestamp(data["end"])
    margin = (last - first) / 50
    x = axis(type="date", range=[f"{end:%Y-%m-%d}" for end in (first - margin, last + margin)])
    return chart("Events", traces, x, charts.rows_axis(kinds), showlegend=False, height=110 + 28 * len(kinds))


def events_table(run: FeaturedRun) -> Table:
    """A row for each kind of event and asset. Each kind has its share of the rows, so a rare one is seen."""
    groups = run.events.groupby(["kind", "asset"], dropna=False, sort=False)
    found = groups.agg(
        start=("date", "min"),
        end=("date", "max"),
        dates=("date", "nunique"),
        strategy=("strategy", "first"),
        strategies=("strategy", "nunique"),
        detail=("detail", "first"),
    ).reset_index()
    # Undated events are notes, and each says something else.
    notes = run.events[run.events.date.isna()].drop_duplicates(["kind", "asset", "detail"])
    found = pd.concat([notes.assign(dates=0, strategies=notes.strategy.notna()), found[found.dates > 0]])
    shown = found.groupby("kind", sort=False).head(max(_MOST_ROWS // max(found.kind.nunique(), 1), 1))
    rows = []
    for event in shown.itertuples():
        when = f"{event.start:%Y-%m-%d}" if event.dates else ""
        when += f" to {event.end:%Y-%m-%d}" if event.dates > 1 else ""
        who = run.labels[event.strategy] if event.strategies == 1 else ""
        who += f"{event.strategies:,} strategies" if event.strategies > 1 else ""
        texts = ("" if pd.isna(event.asset) else event.asset, when, str(event.dates or ""), who, event.detail)
        rows.append(Row(kind_in_words(event.kind), [Cell(text) for text in texts]))
    columns = [Column(heading) for heading in ("Asset", "When", "Dates", "Strategy", "First instance")]
    return Table("Kind", columns, rows, len(found) - len(rows), numeric=False)
