"""The `returns` and `summary` tables."""

import numpy as np
import pyarrow as pa

from blresearch.backtest.record import BacktestRecord
from blresearch.core.arrays import Array
from blresearch.results.measures import certainty_equivalent, sharpe_ratio, volatility
from blresearch.results.run import Run
from blresearch.results.schemas import from_rows, make


def returns(run: Run, name: str, backtest: BacktestRecord) -> pa.Table:
    account, bars = backtest.account, len(backtest.account.returns)
    rows, booked = slice(run.first, run.first + bars), run.trades[: len(account.cost)] - run.trades[0]
    turnover, cost = np.zeros((2, bars))
    turnover[booked], cost[booked] = account.turnover, account.cost
    columns = {
        "date": run.panel.days[rows],
        "strategy": name,
        "return": account.returns,
        "gross_return": account.gross_returns,
        "excess_return": account.returns - run.panel.cash[rows],
        "turnover": turnover,
        "cost": cost,
        "financing": account.financing,
        "benchmark_return": fitted(run.benchmark_of(name, backtest)[1], bars),
    }
    return make("returns", bars, columns)


def summary(run: Run, name: str, backtest: BacktestRecord) -> pa.Table:
    account, periods = backtest.account, run.panel.periods_per_year
    net, last = account.returns, run.first + len(account.returns) - 1
    excess, years = net - run.panel.cash[run.first : last + 1], run.panel.years[run.first : last + 1].sum()
    wealth = np.cumprod(1 + net)
    mean, risk = periods * excess.mean(), volatility(excess, periods)
    downside = np.sqrt(periods * np.mean(np.minimum(excess, 0) ** 2))
    benchmark, benchmark_returns = run.benchmark_of(name, backtest)
    active = net - fitted(benchmark_returns, len(net))
    tracking_error = volatility(active, periods)
    row = {
        "strategy": name,
        "annual_return": wealth[-1] ** (1 / years) - 1,
        "excess_return": mean,
        "volatility": volatility(net, periods),
        "sharpe": sharpe_ratio(mean, risk),
        "sortino": sharpe_ratio(mean, downside),
        "max_drawdown": (wealth / np.maximum.accumulate(np.maximum(wealth, 1))).min() - 1,
        "certainty_equivalent": certainty_equivalent(mean, risk, run.risk_aversion),
        "turnover": account.turnover.sum() / years,
        "cost": (account.cost.sum() + account.financing.sum()) / years,
        "leverage": np.abs(backtest.weights).sum(axis=1).mean(),
        "tracking_error": tracking_error,
        "information_ratio": sharpe_ratio(periods * active.mean(), tracking_error),
        "final_wealth": wealth[-1],
        "benchmark": benchmark,
        "no_model_share": _no_model_share(run, name, backtest),
        "ruined": run.panel.dates[last] if backtest.ruined else None,
        "start": run.panel.dates[run.first],
        "end": run.panel.dates[last],
    }
    if backtest.ruined:  # An average over the bars before ruin can look splendid, and means nothing.
        row |= dict.fromkeys(("sharpe", "sortino", "certainty_equivalent", "information_ratio"))
        row |= dict.fromkeys(("turnover", "cost"))  # As shares of a vanishing wealth, they have no bound.
    return from_rows("summary", [row])


def fitted(values: Array | None, length: int) -> Array:
    """`values` cut to `length`, or filled up with NaN."""
    filled = np.full(length, np.nan)
    if values is not None:
        filled[: len(values)] = values[:length]
    return filled


def _no_model_share(run: Run, name: str, backtest: BacktestRecord) -> float | None:
    models = [not run.setup.stated[model] for model in run.view_models(name)]
    if backtest.confidence is None or not any(models):
        return None
    return float(1 - (backtest.confidence[:, models] > 0).any(axis=1).mean())
