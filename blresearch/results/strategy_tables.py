"""Each strategy's tables: what it believed and held on each date, its returns, and its realised risk."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import pandas as pd

from blresearch.backtest.record import BacktestRecord
from blresearch.core.arrays import Array
from blresearch.market.clocks import overlapping
from blresearch.results.measures import below_peak, beta, certainty_equivalent, cvar, sharpe_ratio, volatility
from blresearch.results.run import Run
from blresearch.results.schemas import Columns, Rows, coded

NO_CLAIM = 1e-6  # A strategy that holds its benchmark claims a tracking error of rounding.
_Risk = TypeVar("_Risk", float, pd.Series)


def returns(run: Run, name: str, backtest: BacktestRecord) -> dict[str, np.ndarray]:
    account, bars = backtest.account, len(backtest.account.returns)
    booked = run.trades[: len(account.cost)] - run.trades[0]
    turnover, cost = np.zeros((2, bars))
    turnover[booked], cost[booked] = account.turnover, account.cost
    return {
        "date": run.panel.days[run.first : run.first + bars],
        "return": account.returns,
        "gross_return": account.gross_returns,
        "excess_return": run.excess_returns(backtest),
        "turnover": turnover,
        "cost": cost,
        "financing": account.financing,
        "benchmark_return": padded(run.benchmark_of(name, backtest)[1], bars),
    }


def performance(
    bars: Mapping[str, Array], years: float, periods: float, risk_aversion: float, overlap: int = 1
) -> dict[str, object]:
    """The summary's figures of some `bars` of the returns table, which last so many `years` in all.

    Deviations are those of sums over `overlap` bars.
    """
    net, excess = bars["return"], bars["excess_return"]
    wealth, active = np.cumprod(1 + net, dtype=np.float64), net - bars["benchmark_return"]
    summed, summed_active = overlapping(excess, overlap), overlapping(active, overlap)
    mean, risk = periods * excess.mean(), volatility(summed, periods)
    downside = np.sqrt(periods * np.mean(np.minimum(summed, 0) ** 2))
    tracking_error = volatility(summed_active, periods)
    return {
        "annual_return": wealth[-1] ** (1 / years) - 1,
        "excess_return": mean,
        "volatility": volatility(overlapping(net, overlap), periods),
        "sharpe": sharpe_ratio(mean, risk),
        "sortino": sharpe_ratio(mean, downside),
        "max_drawdown": below_peak(wealth).min(),
        "certainty_equivalent": certainty_equivalent(mean, risk, risk_aversion),
        "turnover": bars["turnover"].sum() / years,
        "cost": (bars["cost"].sum() + bars["financing"].sum()) / years,
        "tracking_error": tracking_error,
        "information_ratio": sharpe_ratio(periods * active.mean(), tracking_error),
        "final_wealth": wealth[-1],
        "cvar": cvar(net),
        "beta": beta(summed, summed - summed_active),
    }


def summary(run: Run, name: str, backtest: BacktestRecord) -> Rows:
    last = run.first + len(backtest.account.returns) - 1
    years, periods = run.panel.years[run.first : last + 1].sum(), run.panel.periods_per_year
    row = performance(
        returns(run, name, backtest), years, periods, run.risk_aversion, run.panel.overlap()
    ) | {
        "leverage": np.abs(backtest.weights).sum(axis=1).mean(),
        "benchmark": run.benchmark_of(name, backtest)[0],
        "no_model_share": _no_model_share(run, name, backtest),
        "ruined": run.panel.dates[last] if backtest.ruined else None,
        "start": run.panel.dates[run.first],
        "end": run.panel.dates[last],
    }
    if backtest.ruined:  # An average over the bars before ruin can look splendid, and means nothing.
        row |= dict.fromkeys(("sharpe", "sortino", "certainty_equivalent", "information_ratio"))
        row |= dict.fromkeys(("turnover", "cost"))  # As shares of a vanishing wealth, they have no bound.
    return [row]


def padded(values: Array | None, length: int) -> Array:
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


def weights(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    cells = dates, assets = np.nonzero(backtest.universe | (backtest.weights != 0))
    return {"date": run.decision_days[dates], "asset": run.assets(assets), "weight": backtest.weights[cells]}


def fills(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    trades, assets, filled = backtest.account.fills.T
    return {"date": run.decision_days[trades.astype(int)], "asset": run.assets(assets), "weight": filled}


def expected_returns(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    if backtest.mean is None:
        return {}
    dates, assets = np.nonzero(backtest.universe)
    labels = {"date": run.decision_days[dates], "asset": run.assets(assets)}
    return labels | {"prior": backtest.prior, "posterior": backtest.mean}


def confidence(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    if backtest.confidence is None or not backtest.confidence.size:
        return {}
    shares = confidence_by_model(run, name, backtest).T
    dates, models = np.indices(shares.shape).reshape(2, -1)
    labels = {"date": run.decision_days[dates], "model": coded(models, run.model_names(name))}
    return labels | {"confidence": shares.ravel()}


def confidence_by_model(run: Run, name: str, backtest: BacktestRecord) -> Array:
    """Distinct model by decision. The confidences of copies are added up, as far as 1."""
    assert backtest.confidence is not None
    return np.minimum(run.by_model(name, backtest.confidence.T), 1)


def diagnostics(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    count, trades = len(backtest.weights), run.trades[: run.periods_in(backtest)]
    trade_days = np.full(count, np.datetime64("NaT", "us"))
    trade_days[: len(trades)] = run.panel.days[trades]
    estimated = not np.isnan(backtest.claimed_volatility).all()
    return {
        "date": run.decision_days[:count],
        "trade_date": trade_days,
        "assets": backtest.universe.sum(axis=1),
        "shrinkage": backtest.shrinkage,
        "condition_number": run.condition_numbers(name, count) if estimated else None,
        "risk_aversion": backtest.risk_aversion,
        "tau": backtest.tau,
        "leverage": np.abs(backtest.weights).sum(axis=1),
        "cash": 1 - backtest.weights.sum(axis=1),
        "binding": backtest.binding,
        "effective_scenarios": backtest.effective_scenarios,
        **_risk_by_period(run, backtest),
    }


def events(run: Run, name: str, backtest: BacktestRecord) -> Rows:
    return [event._asdict() for event in backtest.events]


def _risk_by_period(run: Run, backtest: BacktestRecord) -> dict[str, Array]:
    """The columns of `diagnostics` on risk: what each decision claimed, and what followed it."""
    net, periods = backtest.account.returns, run.panel.periods_per_year
    bars = run.by_period(np.add, np.ones(len(net)))

    def annualised(deviations: Array, divisors: Array) -> Array:
        variances = run.by_period(np.add, deviations**2) / np.where(divisors > 0, divisors, np.nan)
        return padded(np.sqrt(periods * variances), len(backtest.weights))

    columns = {"rms_excess_return": annualised(run.excess_returns(backtest), bars)}
    for kind, (claims, returns) in _claims_and_returns(backtest).items():
        means = np.repeat(run.by_period(np.add, returns) / bars, bars.astype(int))
        columns |= {f"claimed_{kind}": claims, f"realised_{kind}": annualised(returns - means, bars - 1)}
        if kind == "tracking_error":
            columns["rms_active_return"] = annualised(returns, bars)
    return columns


def risk_ratios(run: Run, name: str, backtest: BacktestRecord) -> Rows:
    """The whole history's realised risk, beside the root mean square of its holding periods' claims."""
    row = dict[str, object]()
    for kind, (claims, returns) in _claims_and_returns(backtest).items():
        claims = claims[: run.periods_in(backtest)]
        claims = claims[np.isfinite(claims)]
        if len(claims) and (claimed := np.sqrt(np.mean(claims**2))) > NO_CLAIM:
            summed = overlapping(returns, run.panel.overlap())
            row |= ratio_columns(kind, claimed, volatility(summed, run.panel.periods_per_year))
    return [row]


def _claims_and_returns(backtest: BacktestRecord) -> dict[str, tuple[Array, Array]]:
    """For each kind of risk that was claimed: each decision's claim, and the returns that it was about."""
    net, benchmark = backtest.account.returns, backtest.benchmark_returns
    pairs = {"volatility": (backtest.claimed_volatility, net)}
    if backtest.claimed_tracking_error is not None and benchmark is not None:
        pairs["tracking_error"] = (backtest.claimed_tracking_error, net - padded(benchmark, len(net)))
    return pairs


def ratio_columns(kind: str, claimed: _Risk, realised: _Risk) -> dict[str, _Risk]:
    """The three columns of one kind of risk."""
    return {f"claimed_{kind}": claimed, f"realised_{kind}": realised, f"{kind}_ratio": realised / claimed}
