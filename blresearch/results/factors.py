"""Exposures to factors through time, and active return and active risk split by factor."""

import numpy as np
import pyarrow as pa

from blresearch.backtest.record import BacktestRecord
from blresearch.results.run import Run
from blresearch.results.schemas import coded, make

SPECIFIC, COSTS = "specific", "costs"


def factor_exposures(run: Run, name: str, backtest: BacktestRecord) -> pa.Table | None:
    if (record := backtest.factors) is None:
        return None
    cells = dates, factors = np.nonzero(~np.isnan(record.exposures[: len(backtest.weights)]))
    columns = {
        "date": run.decision_days[dates],
        "strategy": name,
        "factor": coded(factors, record.names),
        "exposure": record.exposures[cells],
        "benchmark_exposure": record.benchmark_exposures[cells],
        "active_exposure": record.exposures[cells] - record.benchmark_exposures[cells],
    }
    return make("factor_exposures", len(dates), columns)


def factor_attribution(run: Run, name: str, backtest: BacktestRecord) -> pa.Table | None:
    if (record := backtest.factors) is None:
        return None
    net = backtest.account.returns
    benchmark = (
        run.panel.cash[run.first :] if backtest.benchmark_returns is None else backtest.benchmark_returns
    )
    benchmark = np.pad(benchmark[: len(net)], (0, max(len(net) - len(benchmark), 0)))
    active = run.by_period(np.multiply, 1 + net) - run.by_period(np.multiply, 1 + benchmark)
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
    columns = {
        "date": run.decision_days[dates],
        "strategy": name,
        "factor": coded(factors, [*record.names, SPECIFIC, COSTS]),
        "factor_return": np.column_stack([record.returns[:count], blank, blank])[cells],
        "active_return": returns[cells],
        "active_risk": risks[cells],
        "end_date": run.panel.days[np.minimum(run.ends[dates], run.first + len(net) - 1)],
    }
    return make("factor_attribution", len(dates), columns)
