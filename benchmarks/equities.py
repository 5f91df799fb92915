"""An enhanced-index study on a factor model beside cvxpy and cvxportfolio, and CVaR beside skfolio.

    python benchmarks/equities.py [--quick] [--only factors|cvar]

Our time is the whole of `Study.run`, for each date. A peer only solves, on the last of the problems that the
study posed. The command fails if a peer finds a better portfolio. cvxportfolio is left out unless installed.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import harness  # isort: skip
import cvxpy as cp
import numpy as np
import pandas as pd

import blresearch as bl
from blresearch.allocation import Optimizer, Problem

SECTORS, TRACKING_ERROR, CVAR, WINDOW = 11, 0.01, 0.03, 756


def posed(study: bl.Study, market: bl.Market) -> list[tuple[Problem, np.ndarray]]:
    """Each date's problem, and our weights."""
    solve, found = Optimizer.solve, []

    def keeping(optimizer: Optimizer, problem: Problem) -> Any:
        solution = solve(optimizer, problem)
        previous = None if problem.previous is None else problem.previous.copy()
        found.append((problem._replace(previous=previous), solution.weights))
        return solution

    with patch.object(Optimizer, "solve", keeping):
        study.run(market)
    return found


def enhanced_index(risk: Any, tracking_error: float | None) -> bl.Study:
    neutral = bl.Group("sector", min_weight=0, max_weight=0, relative=True)
    strategy = bl.BlackLitterman(
        risk,
        views=[bl.Signal("analyst")],
        confidence=bl.Idzorek(0.2),
        constraints=bl.Constraints(groups=neutral, max_tracking_error=tracking_error),
    )
    return bl.Study({"bl": strategy}, cost_bps=5, capital=5e8, impact=1.0, lag=0)


def as_a_vendors(problems: list[Problem], names: pd.Index) -> bl.SuppliedRisk:
    """The same factor models, as dated tables."""
    exposures, covariances, specific = {}, {}, {}
    for problem in problems:
        risk, date, factors = problem.risk, problem.history.date, list(problem.risk.factors)
        exposures[date] = pd.DataFrame(risk.exposures, names, factors)
        covariances[date] = pd.DataFrame(risk.factor_covariance, factors, factors)
        specific[date] = pd.Series(risk.specific, names)
    return bl.SuppliedRisk(exposures, covariances, pd.DataFrame(specific).T)


class OwnRiskModel:
    """The same factor models from a user's own class, which labels them afresh on each date."""

    def __init__(self, problems: list[Problem], names: pd.Index) -> None:
        self.warmup, self.names = problems[0].history.row, names
        self.risks = {problem.history.date: problem.risk for problem in problems}

    def __deepcopy__(self, memo: dict[int, Any]) -> "OwnRiskModel":
        return self  # It keeps no state, so a run need not copy its store of models.

    def covariance(self, history: bl.History) -> bl.FactorCovariance:
        risk = self.risks[history.date]
        return bl.FactorCovariance(
            pd.DataFrame(risk.exposures, self.names, risk.factors, copy=False),
            pd.DataFrame(risk.factor_covariance, risk.factors, risk.factors),
            pd.Series(risk.specific, self.names),
        )


def sectors_of(problem: Problem) -> np.ndarray:
    return (problem.history.latest_category("sector")[0] == np.arange(SECTORS)[:, None]).astype(float)


def utility(problem: Problem, weights: np.ndarray) -> float:
    trades, costs = np.abs(weights - problem.previous), problem.costs
    net = problem.mean @ weights - costs.trading @ trades - costs.impact @ trades**1.5
    return float(net - problem.risk_aversion / 2 * problem.risk.quadratic(weights))


def with_cvxpy(problem: Problem, tracking_error: float | None) -> np.ndarray:
    """The factored form: the factor exposures are variables, so Σ is never formed."""
    risk, benchmark, sectors = problem.risk, problem.benchmark, sectors_of(problem)
    weights, factors = cp.Variable(len(benchmark), nonneg=True), cp.Variable(risk.loadings.shape[1])
    trades, root = cp.abs(weights - problem.previous), np.sqrt(risk.specific)
    variance = cp.sum_squares(factors) + cp.sum_squares(cp.multiply(root, weights))
    costs = problem.costs.trading @ trades + problem.costs.impact @ cp.power(trades, 1.5)
    limits = [factors == risk.loadings.T @ weights, sectors @ weights == sectors @ benchmark]
    if tracking_error is not None:
        active = cp.hstack([factors - benchmark @ risk.loadings, cp.multiply(root, weights - benchmark)])
        limits.append(cp.norm2(active) <= tracking_error)
    goal = problem.mean @ weights - costs - problem.risk_aversion / 2 * variance
    cp.Problem(cp.Maximize(goal), limits).solve(cp.CLARABEL)
    return weights.value


def with_cvxportfolio(problem: Problem, tracking_error: float | None) -> Callable[[], np.ndarray]:
    """One step of its policy. Setting the policy up is not timed."""
    import cvxportfolio as cvx

    risk, names, date = problem.risk, [f"S{asset}" for asset in problem.assets], problem.history.date
    universe, sectors = pd.Index([*names, "cash"]), sectors_of(problem)

    def series(values: np.ndarray) -> pd.Series:
        return pd.Series(values, names)

    def variance() -> Any:
        return cvx.FactorModelCovariance(pd.DataFrame(risk.loadings.T, columns=names), series(risk.specific))

    # Its variance is of the active weights, so the benchmark's covariance moves into the means.
    mean = problem.mean - problem.risk_aversion * (risk @ problem.benchmark)
    trading = cvx.TransactionCost(series(problem.costs.trading), 1.0, 1.0, series(problem.costs.impact))
    goal = cvx.ReturnsForecast(series(mean)) - problem.risk_aversion / 2 * variance() - trading
    neutral = [cvx.FixedFactorLoading(series(row), float(row @ problem.benchmark)) for row in sectors]
    limits = [
        cvx.LongOnly(),
        *neutral,
        *([] if tracking_error is None else [variance() <= tracking_error**2]),
    ]
    benchmark = pd.Series(np.append(problem.benchmark, 0), universe)
    policy = cvx.SinglePeriodOptimization(
        goal, limits, include_cash_return=False, benchmark=benchmark, solver="CLARABEL", ignore_dpp=True
    )
    policy.initialize_estimator_recursive(universe=universe, trading_calendar=pd.DatetimeIndex([date]))
    held = pd.Series(np.append(problem.previous, 1 - problem.previous.sum()), universe)
    unused = dict.fromkeys(("past_returns", "past_volumes", "current_prices"))
    given = {"t": date, "current_weights": held, "current_portfolio_value": 1.0, **unused}
    return lambda: policy.values_in_time_recursive(**given).to_numpy()[:-1]


def factor_rows(assets: int, styles: int, years: int, repeats: int) -> list[dict[str, Any]]:
    market = harness.simulated(assets, years, signals=True, sectors=SECTORS, styles=styles, volumes=True)
    estimated = bl.FactorRisk(
        [f"style{n + 1}" for n in range(styles)], ["sector"], statistical=0, window="1y"
    )
    rows = []
    for limit in (None, TRACKING_ERROR):
        dates = posed(enhanced_index(estimated, limit), market)
        problem, ours = dates[-1]
        calibrated = limit and limit / problem.risk_ratios.active
        peers = {"cvxpy": partial(with_cvxpy, problem, calibrated)}
        if find_spec("cvxportfolio"):
            peers["cvxportfolio"] = with_cvxportfolio(problem, calibrated)
        times, gap = {}, 0.0
        for name, solve in peers.items():
            times[name], theirs = harness.timed(solve, min(repeats, 2))
            gap = max(gap, float(np.abs(theirs - ours).max()))
            if utility(problem, theirs) > utility(problem, ours) + 1e-6 or gap > 1e-3:
                sys.exit(f"{name} found another portfolio: the weights differ by {gap:.2g}.")
        problems = [problem for problem, _ in dates]
        supplied, own = as_a_vendors(problems, market.assets), OwnRiskModel(problems, market.assets)
        for name, risk in (("SuppliedRisk", supplied), ("FactorRisk", estimated), ("your RiskModel", own)):
            study = enhanced_index(risk, limit)
            seconds, result = harness.timed(lambda study=study: study.run(market), repeats)
            each = seconds / len(result.weights["bl"])
            binds = result.diagnostics.binding.astype(str).str.contains("max_tracking_error").mean()
            row = {"assets": assets, "factors": len(problem.risk.factors), "risk model": name}
            row |= {
                "tracking error": "none" if limit is None else f"binds on {binds:.0%}",
                "blresearch": 1e3 * each,
            }
            row |= {peer: 1e3 * time for peer, time in times.items()}
            rows.append(
                row | {f"× {peer}": time / each for peer, time in times.items()} | {"gap": f"{gap:.0e}"}
            )
    return rows


def cvar_row(assets: int, least: bool, years: int, repeats: int) -> dict[str, Any]:
    """Daily CVaR over three years of bars, monthly. skfolio is timed on a sample of the same windows."""
    from skfolio import RiskMeasure
    from skfolio.optimization import MeanRisk, ObjectiveFunction

    market = harness.simulated(assets, years)
    limits = bl.Constraints(max_cvar=None if least else CVAR, cvar_horizon=1)
    strategy = bl.MeanVariance(
        bl.Sample(WINDOW), constraints=limits, objective="min_cvar" if least else "utility"
    )
    study = bl.Study({"cvar": strategy}, lag=0)
    seconds, result = harness.timed(lambda: study.run(market), repeats)
    weights, returns = result.weights["cvar"], market.history().excess_returns
    dates = harness.spread(weights.index, 6)
    model = MeanRisk(ObjectiveFunction.MAXIMIZE_UTILITY, risk_aversion=1.25, max_cvar=CVAR)
    model = MeanRisk(risk_measure=RiskMeasure.CVAR) if least else model
    windows = [returns[:date].to_numpy()[-WINDOW:] for date in dates]
    peer, theirs = harness.timed(lambda: [model.fit(window).weights_ for window in windows], min(repeats, 2))
    ours, peer, gap = (
        seconds / len(weights),
        peer / len(dates),
        np.abs(weights.loc[dates].to_numpy() - theirs).max(),
    )
    if gap > 5e-3:
        sys.exit(f"The weights of skfolio differ from ours by {gap:.2g}.")
    binds = result.diagnostics.binding.astype(str).str.contains("max_cvar").mean()
    row = {"assets": assets, "CVaR": "objective" if least else f"limit, binds on {binds:.0%}"}
    return row | {
        "blresearch": 1e3 * ours,
        "skfolio": 1e3 * peer,
        "× skfolio": peer / ours,
        "gap": f"{gap:.0e}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Small sizes, to check that the answers agree.")
    parser.add_argument("--only", choices=["factors", "cvar"], help="One of the two tables.")
    quick, only = (options := parser.parse_args()).quick, options.only
    if only != "cvar":
        rows = factor_rows(150, 3, 2, 1) if quick else factor_rows(3000, 38, 6, 3)
        harness.print_table("Sector-neutral, with costs and impact: milliseconds for each rebalance", rows)
    if only != "factors":
        sizes, years, repeats = ((12,), 4, 1) if quick else ((20, 100), 10, 3)
        rows = [cvar_row(size, least, years, repeats) for size in sizes for least in (True, False)]
        harness.print_table("CVaR: milliseconds for each rebalance", rows)


if __name__ == "__main__":
    main()
