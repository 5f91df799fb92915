"""Each date's weights and returns split by source and by currency, and active return and risk by factor."""

import numpy as np

from blresearch.allocation.problem import Deferred
from blresearch.backtest.record import BacktestRecord
from blresearch.core.arrays import Array
from blresearch.market import Panel
from blresearch.results.run import Run
from blresearch.results.schemas import Columns, coded

# A part of a weight below this is the rounding left by a subtraction.
_ROUNDING = 1e-14
SPECIFIC, COSTS = "specific", "costs"


def split_weights(run: Run, name: str, backtest: BacktestRecord) -> dict[str, Array]:
    """The targets as a sum of parts, each decision by asset."""
    if backtest.anchor is None or backtest.tilts is None:
        return {"portfolio": backtest.weights}
    parts = {"prior": backtest.dense(backtest.anchor)}
    parts |= zip(run.model_names(name), map(backtest.dense, run.by_model(name, backtest.tilts)), strict=True)
    frictionless = backtest.weights
    if (cells := backtest.frictionless) is not None:
        cells = cells.get() if isinstance(cells, Deferred) else cells
        frictionless = np.where(backtest.universe, backtest.dense(cells), backtest.weights)
    parts["constraints"] = frictionless - sum(parts.values())
    if backtest.frictionless is not None:
        parts["costs"] = backtest.weights - frictionless
    return parts


def split_returns(run: Run, parts: dict[str, Array], backtest: BacktestRecord) -> dict[str, Array]:
    """The net return of each holding period as a sum of parts. The first part also earns the cash return."""
    account = backtest.account
    net = run.compounded(account.returns)
    excess = run.period_excess[: len(net)]
    earned = {source: np.vecdot(weights[: len(net)], excess) for source, weights in parts.items()}
    earned[next(iter(earned))] += run.compounded(run.panel.cash[run.first :])[: len(net)]
    if len(account.fills):
        trades, assets = account.fills[:, :2].astype(int).T
        missed = (account.fills[:, 2] - backtest.weights[trades, assets]) * excess[trades, assets]
        earned["unfilled"] = np.bincount(trades, missed, len(net))
    if account.reopened is not None:  # The sale that stood in for a delisting never took place.
        earned["unfilled"] = earned.get("unfilled", 0) + account.reopened
    paid = net - sum(earned.values())
    if backtest.ruined:  # Its last period was cut short, so the gap there is not a cost.
        earned["ruin"] = np.zeros(len(net))
        earned["ruin"][-1] = paid[-1] + account.cost[-1]
        paid[-1] = -account.cost[-1]
    earned["costs"] = earned.get("costs", 0) + np.where(np.abs(paid) > _ROUNDING, paid, 0)
    return earned


def attribution(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    parts = split_weights(run, name, backtest)
    earned = split_returns(run, parts, backtest)
    returns = np.column_stack(list(earned.values()))
    net, gross = np.zeros((2, *returns.shape))
    for column, source in enumerate(earned):
        if source in parts:
            weights = parts[source][: len(returns)]
            net[:, column], gross[:, column] = weights.sum(axis=1), np.abs(weights).sum(axis=1)
    dates, sources = np.indices(returns.shape).reshape(2, -1)
    return {
        "date": run.decision_days[dates],
        "source": coded(sources, list(earned)),
        "return": returns.ravel(),
        "net_weight": net.ravel(),
        "gross_weight": gross.ravel(),
        "end_date": run.end_days(backtest)[dates],
    }


def attribution_weights(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    parts = split_weights(run, name, backtest)
    stacked = np.stack(list(parts.values()), axis=1)
    kept = np.abs(stacked) > _ROUNDING
    # This is the longest table, and repeating labels is several times quicker than looking them up.
    counts = np.count_nonzero(kept, axis=2)
    sources = np.tile(np.arange(len(parts), dtype=np.int32), len(kept)).repeat(counts.ravel())
    assets = np.broadcast_to(np.arange(kept.shape[2], dtype=np.int32), kept.shape)[kept]
    return {
        "date": run.decision_days[: len(kept)].repeat(counts.sum(axis=1)),
        "source": coded(sources, list(parts)),
        "asset": run.assets(assets),
        "weight": stacked[kept],
    }


def factor_exposures(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    if (record := backtest.factors) is None:
        return {}
    cells = dates, factors = np.nonzero(~np.isnan(record.exposures[: len(backtest.weights)]))
    return {
        "date": run.decision_days[dates],
        "factor": coded(factors, record.names),
        "exposure": record.exposures[cells],
        "benchmark_exposure": record.benchmark_exposures[cells],
        "active_exposure": record.exposures[cells] - record.benchmark_exposures[cells],
    }


def factor_attribution(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    if (record := backtest.factors) is None:
        return {}
    net = backtest.account.returns
    benchmark = (
        run.panel.cash[run.first :] if backtest.benchmark_returns is None else backtest.benchmark_returns
    )
    benchmark = np.pad(benchmark[: len(net)], (0, max(len(net) - len(benchmark), 0)))
    active = run.compounded(net) - run.compounded(benchmark)
    count = len(active)
    earned = ((record.exposures - record.benchmark_exposures) * record.returns)[:count]
    gross, blank = record.active_returns[:count], np.full(count, np.nan)
    returns = np.column_stack([earned, gross - np.nansum(earned, axis=1), active - gross])
    variances = np.column_stack(
        [record.variances[:count], record.specific_variances[:count], np.zeros(count)]
    )
    tracking_errors = np.sqrt(np.maximum(np.nansum(variances, axis=1, keepdims=True), 0))
    risks = np.divide(variances, tracking_errors, out=np.zeros_like(variances), where=tracking_errors > 0)
    cells = dates, factors = np.nonzero(~np.isnan(returns))
    return {
        "date": run.decision_days[dates],
        "factor": coded(factors, [*record.names, SPECIFIC, COSTS]),
        "factor_return": np.column_stack([record.returns[:count], blank, blank])[cells],
        "active_return": returns[cells],
        "active_risk": risks[cells],
        "end_date": run.end_days(backtest)[dates],
    }


def currency_attribution(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    if (currencies := run.panel.currencies) is None:
        return {}
    net, fills = run.compounded(backtest.account.returns), backtest.account.fills
    held = backtest.weights[: len(net)].copy()
    held[tuple(fills[:, :2].astype(int).T)] = fills[:, 2]
    periods = zip(run.trades, run.ends, strict=True)
    gains = run.once(_gains, lambda: np.stack([_gains(run.panel, *rows) for rows in periods], axis=1))
    codes, of_asset = np.unique(currencies.codes, return_inverse=True)
    by_asset = [held, held * currencies.hedge, *(held * gains[:, : len(net)])]
    parts = np.pad(by_asset @ np.eye(len(codes))[of_asset], [(0, 0), (0, 0), (0, 1)])
    parts[0, :, -1], parts[2, :, -1] = 1 - held.sum(axis=1), net - parts[2:].sum(axis=(0, 2))
    dates, labels = np.indices(parts.shape[1:]).reshape(2, -1)
    columns = ("weight", "hedged", "local_return", "currency_return", "carry")
    return {
        "date": run.decision_days[dates],
        "currency": coded(labels, [*codes, "Cash and costs"]),
        **dict(zip(columns, parts.reshape(len(columns), -1), strict=True)),
        "end_date": run.end_days(backtest)[dates],
    }


def _gains(panel: Panel, start: int, stop: int) -> Array:
    """Part by asset: what 1 held between two rows gains from its local return, its currency and carry."""
    assert panel.local_returns is not None
    bars, values = slice(start + 1, stop + 1), panel.growth(start, stop)[0]
    local = panel.local_returns[bars]
    carry = np.zeros(local.shape) if panel.carry is None else panel.carry[bars]
    moves = panel.returns[bars] - local - carry
    parts = np.stack([local, moves * (np.abs(moves) > _ROUNDING), carry])
    return parts[:, 0] + (parts[:, 1:] * values[:-1]).sum(axis=1)
