"""The tables of what each strategy believed, held and met with on each date."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from blresearch.backtest.record import BacktestRecord
from blresearch.market import Event
from blresearch.results.risk_ratios import risk_by_period
from blresearch.results.run import Run
from blresearch.results.schemas import coded, from_rows, make


def weights(run: Run, name: str, backtest: BacktestRecord) -> pa.Table:
    dates, assets = np.nonzero(backtest.universe | (backtest.weights != 0))
    columns = {"date": run.decision_days[dates], "strategy": name, "asset": coded(assets, run.asset_names)}
    return make("weights", len(dates), columns | {"weight": backtest.weights[dates, assets]})


def fills(run: Run, name: str, backtest: BacktestRecord) -> pa.Table:
    trades, assets, filled = backtest.account.fills.T
    columns = {"date": run.decision_days[trades.astype(int)], "asset": coded(assets, run.asset_names)}
    return make("fills", len(trades), columns | {"strategy": name, "weight": filled})


def expected_returns(run: Run, name: str, backtest: BacktestRecord) -> pa.Table | None:
    if backtest.mean is None:
        return None
    dates, assets = np.nonzero(backtest.universe)
    columns = {"date": run.decision_days[dates], "strategy": name, "asset": coded(assets, run.asset_names)}
    return make(
        "expected_returns", len(dates), columns | {"prior": backtest.prior, "posterior": backtest.mean}
    )


def confidence(run: Run, name: str, backtest: BacktestRecord) -> pa.Table | None:
    if backtest.confidence is None or not backtest.confidence.size:
        return None
    models, shares = confidence_by_model(run, name, backtest)
    dates, columns = np.indices(shares.shape).reshape(2, -1)
    labels = coded(columns, [run.setup.names[model] for model in models])
    table = {
        "date": run.decision_days[dates],
        "strategy": name,
        "model": labels,
        "confidence": shares.ravel(),
    }
    return make("confidence", len(dates), table)


def confidence_by_model(run: Run, name: str, backtest: BacktestRecord) -> tuple[list[int], np.ndarray]:
    """The distinct models, and their confidence, decision by model. Copies are added up, as far as 1."""
    assert backtest.confidence is not None
    listed = np.array(run.view_models(name))
    models = list(dict.fromkeys(listed.tolist()))
    return models, np.minimum([backtest.confidence[:, listed == model].sum(axis=1) for model in models], 1).T


def diagnostics(run: Run, name: str, backtest: BacktestRecord) -> pa.Table:
    count, net = len(backtest.weights), backtest.account.returns
    trades = run.trades[run.trades - run.trades[0] < len(net)]
    trade_days = np.full(count, np.datetime64("NaT", "us"))
    trade_days[: len(trades)] = run.panel.days[trades]
    estimated = not np.isnan(backtest.claimed_volatility).all()
    columns = {
        "date": run.decision_days[:count],
        "strategy": name,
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
    }
    return make("diagnostics", count, columns | risk_by_period(run, backtest))


def events(run: Run, name: str, backtest: BacktestRecord) -> pa.Table:
    return event_table(backtest.events, name)


def event_table(found: Sequence[Event], strategy: str | None) -> pa.Table:
    return from_rows("events", [event._asdict() | {"strategy": strategy} for event in found])
