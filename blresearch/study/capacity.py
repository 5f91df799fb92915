"""One strategy's net performance at several sizes of fund."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.backtest.stores import Store
from blresearch.components.grids import replace
from blresearch.data.market import Market
from blresearch.errors import ConfigError, DataError, InfeasibleError, within
from blresearch.study.result import Result
from blresearch.study.running import Runner
from blresearch.study.settings import StudySettings

MOST_SIZES = 100
_AROUND_CAPITAL = (0.1, 0.3, 1.0, 3.0, 10.0)
_FROM_SUMMARY = [
    *("annual_return", "cost", "volatility", "sharpe", "max_drawdown"),
    *("tracking_error", "information_ratio", "turnover"),
]


def capacity(study: StudySettings, market: Market, name: str, capital: Any) -> pd.DataFrame:
    """See `Study.capacity`."""
    sizes = _sizes(study, capital)
    if market.panel.volumes is None:
        raise DataError("Capacity depends on how much is traded in each asset. Give the market volumes=.")
    # The other strategies are left out, but they still set the first date.
    plan = replace(study, {"capital": sizes[0]}).plan(market.panel)
    needed = {
        name,
        *plan.jobs[name].follows,
        *([study.benchmark] if isinstance(study.benchmark, str) else []),
    }
    narrowed = {
        "strategies": {each: strategy for each, strategy in study.strategies.items() if each in needed},
        "start": plan.panel.day(plan.setup.decisions[0]),
        "baseline": None,
    }
    years = plan.panel.years[plan.setup.decisions[0] + plan.setup.trading.lag + 1 :]
    rows: list[dict[str, Any]] = []
    forecasts = Store().forecasts
    for size in sizes:
        store = Store()
        store.forecasts = forecasts  # They do not depend on the size, so each is made once.
        try:
            with within(f"With a capital of {size:,.0f}"):
                result = Runner(replace(study, narrowed | {"capital": size}), market).in_memory(store=store)
        except InfeasibleError as error:
            if not rows:
                raise
            rows.append({"failure": str(error).partition("\n")[0]})
        else:
            rows.append(_figures(result, name, years))
    table = pd.DataFrame(rows, pd.Index(sizes, name="capital"), ["gross_return", *_FROM_SUMMARY, "failure"])
    return table.astype(dict.fromkeys(table.columns[:-1], float) | {"failure": "str"})


def _figures(result: Result, name: str, years: Array) -> dict[str, Any]:
    growth = np.maximum(1 + result.table("returns", name).gross_return.to_numpy(), 0)
    gross = growth.prod() ** (1 / years[: len(growth)].sum()) - 1
    return {"gross_return": gross, **result.summary().loc[name, _FROM_SUMMARY]}


def _sizes(study: StudySettings, capital: Any) -> list[float]:
    if capital is None:
        if study.capital is None:
            raise ConfigError(
                "Give the sizes to try, as in capital=[1e8, 1e9] or --capital 1e8 --capital 1e9."
            )
        return [study.capital * multiple for multiple in _AROUND_CAPITAL]
    sizes = list(capital) if isinstance(capital, Iterable) and not isinstance(capital, str) else [capital]
    if not sizes or not all(isinstance(size, Real) and 0 < float(size) < np.inf for size in sizes):
        raise ConfigError(
            f"capital must list amounts of money above zero, such as [1e8, 1e9], not {capital!r}."
        )
    if len(sizes) > MOST_SIZES:
        raise ConfigError(f"{len(sizes):,} sizes are more than the limit of {MOST_SIZES}. Try fewer.")
    return sorted(set(map(float, sizes)))
