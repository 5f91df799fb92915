"""Charts that follow several strategies through time."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from blresearch.analysis import performance
from blresearch.core.arrays import Array
from blresearch.core.spans import Span, to_bars
from blresearch.present import charts, wording
from blresearch.present.charts import Chart, NothingToDrawError, Settings, Trace, axis
from blresearch.present.document import captioned
from blresearch.present.report.featured import FeaturedRun

_WIDE_RANGE = 5
_JOINING_POINTS = 100_000  # In one chart, of all the strategies that a reader may add to it.
_COUNTS = [step * 10**power for power in range(5) for step in (1, 2, 5)]
_LEAST_WEALTH = 0.01  # The axis stops here, so that one collapse does not flatten every other line.


def _lines(run: FeaturedRun, column: str, measure: Callable[[pd.DataFrame], pd.DataFrame]) -> list[Trace]:
    """Lines of `measure`, which turns the `column` of the returns into what is drawn."""
    frame = run.record.returns if column == "return" else run.record.excess_returns
    outside = run.outside_benchmark
    shown = frame if run.crowded else frame[run.featured]
    return strategies_as_lines(
        run, measure(shown), measure(outside[[column]])[column] if len(outside) else None
    )


@captioned("After costs. On a log scale, equal slopes are equal rates of return.", wide=True)
def wealth(run: FeaturedRun, start: float = 1, height: int = 460) -> Chart:
    """What `start` became, from the close of the first trade."""

    def value(returns: pd.DataFrame) -> pd.DataFrame:
        grown = performance.growth(
            returns.reindex(run.record.dates[:1].append(returns.index), fill_value=0.0)
        )
        return start * grown.where(grown > 0)

    traces = _lines(run, "return", value)
    y = wealth_axis(f"Value of {start:g}, log scale", traces, start)
    floor = np.array([10 ** y["range"][0]])  # The scale has no zero, so a ruin is marked at its foot.
    for name, date in run.summary.ruined[run.featured].dropna().items():
        marker = {"symbol": "x", "size": 10, "color": run.colours[name]}
        x, label = charts.days([date.to_datetime64()]), f"{run.label(name)} is ruined"
        traces.append(charts.dots(x, floor, marker, name=label, hoverinfo="name", cliponaxis=False))
    return charts.through_time("Wealth", traces, y, height=height)


def wealth_axis(title: str, traces: list[Trace], start: float = 1) -> Settings:
    """A log axis with round ticks, for lines that begin at `start`."""
    values = np.concatenate([[start], *(trace["y"] for trace in traces)])
    low, high = np.log10([max(np.nanmin(values), start * _LEAST_WEALTH), np.nanmax(values)])
    margin = 0.04 * (high - low) + 0.002
    y = axis(
        title, type="log", range=[low - margin, high + margin], hoverformat=",.3f" if start == 1 else ",.1f"
    )
    if high - low > 0.5:
        steps = (1, 1.5, 2, 3, 5, 7) if high - low < 1.6 else (1, 2, 5) if high - low < 4 else (1,)
        powers = range(-2, int(high) + 1, int(high) // 10 + 1)
        ticks = [step * 10.0**power for power in powers for step in steps]
        y |= {"tickvals": ticks, "ticktext": [f"{tick:,.7g}" for tick in ticks]}
    else:
        y |= {"tickformat": ",.4~f"}
    return y


@captioned("How far each strategy stood below its own peak. Shallow is better.", wide=True)
def drawdown(run: FeaturedRun) -> Chart:
    y = charts.percent_axis("Below the last peak", hoverformat=".1%", rangemode="tozero")
    return charts.through_time("Drawdowns", _lines(run, "return", performance.drawdown), y)


def trailing_bars(run: FeaturedRun, window: Span | None, what: str) -> int:
    """The length of a rolling `window`: by default 3 years, or 1 in a study of under 6."""
    periods, length = run.record.periods_per_year, len(run.record.returns)
    bars = to_bars(window or ("3y" if length >= 6 * periods or periods < 12 else "1y"), periods)
    if not 2 <= bars < length:
        raise NothingToDrawError(
            f"A rolling {what} needs a window of 2 bars or more, and shorter than the study's "
            f"{length:,}. This one has {bars:,}: give another window."
        )
    return bars


@captioned("Look for a line that stays on top, not for one good spell.", wide=True)
def rolling_sharpe(run: FeaturedRun, window: Span | None = None) -> Chart:
    periods, bars = run.record.periods_per_year, trailing_bars(run, window, "Sharpe ratio")
    sharpe = partial(performance.rolling_sharpe, bars=bars, periods_per_year=periods)
    y = axis(f"Sharpe ratio over {years_in_words(bars / periods)}", hoverformat=".2f")
    return charts.through_time("Rolling Sharpe ratio", _lines(run, "excess_return", sharpe), y)


def years_in_words(years: float) -> str:
    """Such as "1 year" and "2.5 years"."""
    return wording.length(float(f"{years:.3g}"), "year")


@captioned(
    "By calendar year. At 100%, the whole portfolio is replaced once. The first purchase counts.",
    "One-way turnover",
)
def turnover(run: FeaturedRun) -> Chart:
    traded = run.record.wide("turnover") / 2
    traded[run.outliers] = np.nan
    traded = traded if run.crowded else traded[run.featured]
    yearly = performance.calendar_turnover(traded, run.record.periods_per_year)
    yearly.index = pd.to_datetime(yearly.index.astype(str), format="%Y")
    y = charts.percent_axis("Half of purchases plus sales", hoverformat=",.0%", rangemode="tozero")
    drawn = charts.through_time("Turnover by year", strategies_as_lines(run, yearly), y)
    drawn["layout"]["xaxis"] |= {"hoverformat": "%Y", "tickformat": "%Y"}
    if len(yearly) < 8:
        drawn["layout"]["xaxis"]["tickvals"] = charts.days(yearly.index)
    return drawn


@captioned("The number of equal positions that would be as concentrated.", wide=True)
def concentration(run: FeaturedRun) -> Chart:
    names = run.ranked if run.crowded and len(run.detailed) == len(run.ranked) else run.featured
    counts = pd.DataFrame(
        {name: performance.effective_holdings(run.holdings.weights(name)) for name in names}
    )
    y = axis("Effective number of holdings", hoverformat=",.1f", rangemode="tozero")
    typical = counts.mean()
    if typical.max() > _WIDE_RANGE * typical.min():  # A broad index would flatten the other lines.
        y |= {"type": "log", "tickvals": _COUNTS}
    return charts.through_time("Diversification", strategies_as_lines(run, counts), y)


def strategies_as_lines(
    run: FeaturedRun, frame: pd.DataFrame, outside: pd.Series | None = None
) -> list[Trace]:
    """A line for each featured strategy and for an `outside` benchmark, over bands of the other columns."""
    drawn = frame[run.featured].to_numpy()
    looks = [(run.label(name), run.colours[name], name == run.benchmark) for name in run.featured]
    if outside is not None:
        drawn = np.column_stack([drawn, outside.reindex(frame.index)])
        looks.append((charts.escape(run.benchmark_label), charts.INK, True))
    crowd = frame.to_numpy() if run.crowded and frame.shape[1] > len(run.featured) else None
    rows = charts.thinned(drawn if crowd is None else np.column_stack([drawn, np.fmin.reduce(crowd, axis=1)]))
    x = charts.days(frame.index[rows])
    traces = [
        charts.line(x, values, name, colour, **({"width": 1.1, "dash": "3px,2px"} if dotted else {}))
        | {"legendrank": rank}
        for rank, (values, (name, colour, dotted)) in enumerate(zip(drawn[rows].T, looks, strict=True), 1)
    ]
    traces = sorted((trace for trace in traces if np.isfinite(trace["y"]).any()), key=_layer)
    if crowd is None:
        return traces
    few = np.unique(np.linspace(0, len(rows) - 1, _JOINING_POINTS // len(run.others)).round().astype(int))
    others = frame[run.others].to_numpy()[rows[few]].T
    chosen = charts.line([x[row] for row in few], others[0], "", charts.CHOSEN, width=2)
    return [*_bands(x, crowd[rows]), *traces, charts.joining(chosen, y=others)]


def _layer(trace: Trace) -> tuple[bool, int]:
    """The best is drawn last, so that nothing hides it but the dots of the benchmark."""
    return "dash" in trace["line"], -trace["legendrank"]


def _bands(x: list[str], crowd: Array) -> list[Trace]:
    known = np.flatnonzero(np.isfinite(crowd).any(axis=1))
    dates, members, traces = [x[row] for row in known], np.isfinite(crowd).any(axis=0).sum(), []
    for name, tail, opacity in ((f"range of all {members:,}", 0.0, 0.25), ("middle half", 0.25, 0.45)):
        low, high = performance.across_strategies(crowd[known], [tail, 1 - tail])
        edge = {"x": dates, "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip", "legendgroup": name}
        fill = {"fill": "tonexty", "fillcolor": charts.translucent(charts.GREY, opacity), "name": name}
        traces += [edge | {"y": low, "showlegend": False}, edge | fill | {"y": high}]
    return traces


def _against_benchmark(run: FeaturedRun) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The returns of the strategies to draw, and of their benchmarks. NaN for one with no active risk."""
    departing = run.summary.information_ratio.notna()
    if not departing[run.featured].any():
        raise NothingToDrawError("None of these strategies departs from a benchmark.")
    names = run.record.strategies if run.crowded else run.featured
    returns = run.record.returns[names]
    returns.loc[:, ~departing[names]] = np.nan
    return returns, returns - run.record.active_returns[names]


@captioned(
    "A line rises while the strategy beats its benchmark. At 1.2, it has 20% more wealth.",
    "Cumulative active return",
)
def active_return(run: FeaturedRun) -> Chart:
    """Each strategy's wealth over its benchmark's."""
    traces = strategies_as_lines(run, performance.relative_growth(*_against_benchmark(run)))
    return charts.through_time(
        "Active return", traces, wealth_axis("Wealth over the benchmark's, log scale", traces)
    )


@captioned("The annual standard deviation of the return less the benchmark's, as it turned out.")
def tracking_error(run: FeaturedRun, window: Span | None = None) -> Chart:
    """The annual standard deviation of active returns over a trailing window."""
    (returns, benchmarks), periods = _against_benchmark(run), run.record.periods_per_year
    # A year of monthly returns is too few for a standard deviation.
    bars = trailing_bars(run, window or ("1y" if periods > 26 else None), "tracking error")
    errors = performance.rolling_volatility(returns - benchmarks, bars, periods)
    title = f"Tracking error over {years_in_words(bars / periods)}"
    y = charts.percent_axis(title, hoverformat=".2%", rangemode="tozero")
    return charts.through_time("Tracking error", strategies_as_lines(run, errors), y)
