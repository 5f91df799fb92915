"""Charts that follow several strategies through time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.spans import Span, to_bars
from blresearch.present.report.series import Trace, days, strategies_as_lines, through_time
from blresearch.present.report.subject import NothingToDrawError, Subject
from blresearch.present.style import Chart, axis
from blresearch.results.measures import annualised, sharpe_ratio

_WIDE_RANGE = 5
_COUNTS = [step * 10**power for power in range(5) for step in (1, 2, 5)]
_LEAST_WEALTH = 0.01  # The axis stops here, so that one collapse does not flatten every other line.


def _lines(subject: Subject, column: str, measure: Callable[[Any], Any]) -> list[Trace]:
    """Lines of `measure`, which turns the `column` of the returns into what is drawn."""
    frame = subject.record.returns if column == "return" else subject.record.excess_returns
    outside = subject.outside_benchmark
    shown = frame if subject.crowded else frame[subject.featured]
    return strategies_as_lines(subject, measure(shown), measure(outside[column]) if len(outside) else None)


def _growth(returns: Any) -> Any:
    return (1 + returns).cumprod()


def wealth(subject: Subject) -> Chart:
    traces = _lines(subject, "return", lambda returns: _growth(returns).where(lambda value: value > 0))
    for name, date in subject.summary.ruined[subject.featured].dropna().items():
        before = _growth(subject.record.returns[name].loc[:date].iloc[:-1])
        marker = {"symbol": "x", "size": 10, "color": subject.colours[name]}
        traces.append(
            {
                "x": days([date.to_datetime64()]),
                "y": np.append(1.0, before)[-1:].clip(_LEAST_WEALTH),
                "mode": "markers",
            }
            | {"marker": marker, "name": f"{subject.label(name)} is ruined", "hoverinfo": "name"}
        )
    return through_time("Wealth", traces, wealth_axis("Value of 1, log scale", traces), height=460)


def wealth_axis(title: str, traces: list[Trace]) -> dict[str, Any]:
    """A log axis with round ticks, for lines that start from 1."""
    values = np.concatenate([[1.0], *(trace["y"] for trace in traces)])
    low, high = np.log10([max(np.nanmin(values), _LEAST_WEALTH), np.nanmax(values)])
    margin = 0.04 * (high - low) + 0.002
    y = axis(title, type="log", range=[low - margin, high + margin], hoverformat=",.3f")
    if high - low > 0.5:
        steps = (1, 1.5, 2, 3, 5, 7) if high - low < 1.6 else (1, 2, 5) if high - low < 4 else (1,)
        powers = range(-2, int(high) + 1, int(high) // 10 + 1)
        ticks = [step * 10.0**power for power in powers for step in steps]
        y |= {"tickvals": ticks, "ticktext": [f"{tick:,.7g}" for tick in ticks]}
    else:
        y |= {"tickformat": ",.4~f"}
    return y


def drawdown(subject: Subject) -> Chart:
    def fall(returns: Any) -> Any:
        growth = _growth(returns)
        return growth / np.maximum(growth.cummax(), 1) - 1

    y = axis("Below the last peak", tickformat=",~%", hoverformat=".1%", rangemode="tozero")
    return through_time("Drawdowns", _lines(subject, "return", fall), y)


def trailing_bars(subject: Subject, window: Span | None, what: str) -> int:
    """The length of a rolling `window`: by default 3 years, or 1 in a study of under 6."""
    periods, length = subject.record.periods_per_year, len(subject.record.returns)
    bars = to_bars(window or ("3y" if length >= 6 * periods or periods < 12 else "1y"), periods)
    if not 2 <= bars < length:
        raise NothingToDrawError(
            f"A rolling {what} needs a window of 2 bars or more, and shorter than the study's "
            f"{length:,}. This one has {bars:,}: give another window."
        )
    return bars


def rolling_sharpe(subject: Subject, window: Span | None = None) -> Chart:
    periods, bars = subject.record.periods_per_year, trailing_bars(subject, window, "Sharpe ratio")

    def sharpe(excess: Any) -> Any:
        trailing = excess.rolling(bars)
        return sharpe_ratio(*annualised(trailing.mean(), trailing.std(), periods)).iloc[bars - 1 :]

    y = axis(f"Sharpe ratio over {years_in_words(bars / periods)}", hoverformat=".2f")
    return through_time("Rolling Sharpe ratio", _lines(subject, "excess_return", sharpe), y)


def years_in_words(years: float) -> str:
    """Such as "1 year" and "2.5 years"."""
    return "1 year" if years == 1 else f"{years:.3g} years"


def turnover(subject: Subject) -> Chart:
    traded = subject.record.wide("turnover")
    traded[subject.outliers] = np.nan
    traded = traded if subject.crowded else traded[subject.featured]
    # By calendar year, since a rolling year of bars holds now 12 monthly trades and now 13.
    years = traded.groupby(traded.index.year)
    yearly, whole = years.sum(min_count=1), years.size() >= 0.9 * subject.record.periods_per_year
    yearly = yearly[whole] if whole.sum() >= 2 else yearly
    yearly.index = pd.to_datetime(yearly.index.astype(str), format="%Y")
    y = axis("Bought plus sold, times wealth", hoverformat=".2f", rangemode="tozero")
    drawn = through_time("Turnover by year", strategies_as_lines(subject, yearly), y)
    drawn["layout"]["xaxis"] |= {"hoverformat": "%Y", "tickformat": "%Y"}
    if len(yearly) < 8:
        drawn["layout"]["xaxis"]["tickvals"] = days(yearly.index)
    return drawn


def concentration(subject: Subject) -> Chart:
    counts = {}
    for name in subject.featured:
        weights = subject.holdings.weights(name)
        sizes = np.abs(weights.to_numpy())
        squares = np.vecdot(sizes, sizes)
        counts[name] = pd.Series(
            sizes.sum(axis=1) ** 2 / np.where(squares > 0, squares, np.nan), weights.index
        )
    y = axis("Effective number of holdings", hoverformat=",.1f", rangemode="tozero")
    typical = pd.DataFrame(counts).mean()
    if typical.max() > _WIDE_RANGE * typical.min():  # A broad index would flatten the other lines.
        y |= {"type": "log", "tickvals": _COUNTS}
    return through_time("Diversification", strategies_as_lines(subject, pd.DataFrame(counts)), y)
