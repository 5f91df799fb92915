"""One strategy's net performance at several sizes of fund."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.components.grids import replace
from blresearch.core.errors import ConfigError, DataError, InfeasibleError, within
from blresearch.market import Market
from blresearch.market.clocks import overlapping
from blresearch.results.measures import sharpe_ratio, volatility
from blresearch.risk.estimates import Estimates
from blresearch.study.reruns import Made, Outcome, Rerun
from blresearch.study.settings import StudySettings

MOST_SIZES = 100
_AROUND_CAPITAL = (0.1, 0.3, 1.0, 3.0, 10.0)
_FROM_SUMMARY = ["annual_return", "cost", "turnover", "volatility", "sharpe", "max_drawdown"]
_COLUMNS = ["gross_return", *_FROM_SUMMARY, "active_return", "tracking_error", "information_ratio", "failure"]


def capacity(study: StudySettings, market: Market, name: str, capital: object) -> pd.DataFrame:
    """See `Study.capacity`."""
    sizes = _sizes(study, capital)
    if study.impact == 0:
        raise ConfigError(
            "With impact=0 trading costs the same at every size. Leave it out to find the capacity."
        )
    if market.panel.volumes is None:
        raise DataError("Capacity depends on how much is traded in each asset. Give the market volumes=.")
    panel, estimates = market.panel, Estimates()
    forecasts: Made = {}  # The size changes neither the models nor their dates.

    def run(size: float, **changes: object) -> Outcome:
        with within(f"With a capital of {size:,.0f}"):
            rerun = Rerun.of(replace(study, {"capital": size} | changes), panel, name)
            return rerun.run(panel, forecasts, estimates)

    # A benchmark that paid for its own impact would make a large fund look good beside it.
    benchmark = run(sizes[0], impact=0).returns.benchmark_return
    rows: list[dict[str, object]] = []
    for size in sizes:
        try:
            rows.append(_figures(run(size), market, benchmark))
        except InfeasibleError as error:
            rows.append({"failure": str(error)})
    table = pd.DataFrame(rows, pd.Index(sizes, name="capital"), _COLUMNS)
    return table.astype(dict.fromkeys(table.columns[:-1], float) | {"failure": "str"})


def _figures(outcome: Outcome, market: Market, benchmark: pd.Series) -> dict[str, object]:
    returns, periods = outcome.returns, market.periods_per_year
    growth, active = np.maximum(1 + returns.gross_return.to_numpy(), 0), returns["return"] - benchmark
    years = market.panel.years[market.panel.dates.searchsorted(returns.index)].sum()
    mean, risk = periods * active.mean(), volatility(overlapping(active, market.panel.overlap()), periods)
    return {
        "gross_return": growth.prod() ** (1 / years) - 1,
        **{column: outcome.summary[column] for column in _FROM_SUMMARY},
        "active_return": mean,
        "tracking_error": risk,
        "information_ratio": float(sharpe_ratio(mean, risk)),
    }


def _sizes(study: StudySettings, capital: object) -> list[float]:
    if capital is None:
        if study.capital is None:
            raise ConfigError(
                "Give the sizes to try, as in capital=[1e8, 1e9] or --capital 1e8 --capital 1e9."
            )
        return [study.capital * multiple for multiple in _AROUND_CAPITAL]
    sizes: list[Any] = (
        list(capital) if isinstance(capital, Iterable) and not isinstance(capital, str) else [capital]
    )
    if not sizes or not all(isinstance(size, Real) and 0 < float(size) < np.inf for size in sizes):
        raise ConfigError(
            f"capital must list amounts of money above zero, such as [1e8, 1e9], not {capital!r}."
        )
    if len(sizes) > MOST_SIZES:
        raise ConfigError(f"{len(sizes):,} sizes are more than the limit of {MOST_SIZES}. Try fewer.")
    return sorted(set(map(float, sizes)))
