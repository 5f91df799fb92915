"""Mandates and resampling beside skfolio and PyPortfolioOpt, on one thread.

    python benchmarks/mandates.py [--quick]

Our time is the whole of `Study.run` over every date. The peers only compute weights, on a sample of those
dates, from our drifted holdings. The command fails if the weights disagree.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import harness  # isort: skip
import cvxpy as cp
import numpy as np
import peers
from pypfopt import EfficientFrontier, objective_functions
from skfolio.optimization import MeanRisk, ObjectiveFunction
from sklearn.covariance import ledoit_wolf
from speed import AGREEMENT, WINDOW, inputs

import blresearch as bl
from blresearch.allocation import Objective, Optimizer, Problem, Resampler
from blresearch.core.assets import Assets
from blresearch.risk.covariance import DenseCovariance

SECTORS, SECTOR_CAP, TURNOVER, COST, TRACKING_ERROR, VOLATILITY = 10, 0.15, 0.2, 0.001 * 12, 0.03, 0.16
CONFIDENCES = {"strong": 0.5, "mild": 0.02}
"""Strong views hold a few assets, and mild ones many."""
DRAWS = 200


class Date(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray
    benchmark: np.ndarray
    held: np.ndarray


def our_settings(mandate: str, names: list[str]) -> dict[str, Any]:
    sectors = {name: number % SECTORS for number, name in enumerate(names)}
    limits = {
        "groups": {"groups": bl.Group(sectors, max_weight=SECTOR_CAP)},
        "turnover": {"max_turnover": TURNOVER},
        # The peers do not calibrate a limit.
        "tracking error": {"max_tracking_error": TRACKING_ERROR, "calibrate": False},
        "volatility": {"max_volatility": VOLATILITY, "calibrate": False},
    }
    return {"constraints": bl.Constraints(**limits.get(mandate, {})), "trading_costs": mandate == "costs"}


def limit(mandate: str, date: Date, weights: cp.Expression) -> cp.Constraint:
    """Both peers take cvxpy constraints. skfolio limits turnover per asset, and tracking error ex post."""
    if mandate == "groups":
        return (np.arange(len(date.mean)) % SECTORS == np.arange(SECTORS)[:, None]) @ weights <= SECTOR_CAP
    if mandate == "turnover":
        return cp.norm1(weights - date.held) <= TURNOVER
    root = np.linalg.cholesky(date.covariance, upper=True)
    if mandate == "volatility":
        return cp.norm2(root @ weights) <= VOLATILITY
    return cp.norm2(root @ (weights - date.benchmark)) <= TRACKING_ERROR


def pypfopt_weights(mandate: str, date: Date, solver: str) -> np.ndarray:
    frontier = EfficientFrontier(date.mean, date.covariance, solver=solver)
    if mandate == "costs":
        frontier.add_objective(objective_functions.transaction_cost, w_prev=date.held, k=COST)
    else:
        frontier.add_constraint(lambda weights: limit(mandate, date, weights))
    frontier.max_quadratic_utility(peers.DELTA)
    return frontier.weights


def skfolio_weights(mandate: str, date: Date) -> np.ndarray:
    settings: dict[str, Any] = {"add_constraints": lambda weights: limit(mandate, date, weights)}
    if mandate == "costs":
        settings = {"transaction_costs": COST, "previous_weights": date.held}
    elif mandate == "volatility":
        settings = {"max_standard_deviation": VOLATILITY}
    model = MeanRisk(
        ObjectiveFunction.MAXIMIZE_UTILITY,
        risk_aversion=peers.DELTA / 2,
        prior_estimator=peers.GivenMoments(date.mean, date.covariance),
        **settings,
    )
    return model.fit(np.zeros((2, len(date.mean)))).weights_


def fastest(name: str, ways: list[Callable[[], Any]], ours: np.ndarray, repeats: int) -> tuple[float, float]:
    """A peer's best seconds among its ways that agree with our weights, and the gap of that way."""
    runs = [harness.timed(way, repeats) for way in ways]
    gaps = [(seconds, float(np.abs(np.array(weights) - ours).max())) for seconds, weights in runs]
    agreeing = [run for run in gaps if run[1] <= AGREEMENT[name]]
    if not agreeing:
        sys.exit(f"The weights of {name} differ from ours by {min(gap for _, gap in gaps):.2g}.")
    return min(agreeing)


def walk(market: bl.Market, mandate: str, views: str, sample: int, repeats: int) -> dict[str, Any]:
    """Ledoit-Wolf on 756 days, a momentum view on every asset, long-only, monthly."""
    returns, confidence = market.history().returns, CONFIDENCES[views]
    strategy = bl.BlackLitterman(
        bl.LedoitWolf(WINDOW),
        views=[bl.Momentum()],
        confidence=bl.Idzorek(confidence),
        on_failure="hold",
        **our_settings(mandate, list(returns)),
    )
    study = bl.Study({"bl": strategy}, lag=0)
    seconds, result = harness.timed(lambda: study.run(market), repeats)
    weights = result.weights["bl"]
    dates = harness.spread(weights.index[1:].difference(result.events.date.dropna()), sample)
    growth, before = (1 + returns).cumprod(), weights.index[weights.index.get_indexer(dates) - 1]
    grown = weights.loc[before].to_numpy() * growth.loc[dates].to_numpy() / growth.loc[before].to_numpy()
    cases = list(zip(inputs(market, dates), grown / grown.sum(axis=1, keepdims=True), strict=True))

    def decide(optimise: Callable[[str, Date], np.ndarray]) -> list[np.ndarray]:
        decisions = []
        for (window, benchmark), held in cases:
            covariance = 252 * ledoit_wolf(window)[0]
            prior, momentum = peers.DELTA * covariance @ benchmark, 252 * window[-252:-21].mean(axis=0)
            mean = peers.numpy_posterior(covariance, prior, momentum, 1 / confidence - 1)
            decisions.append(optimise(mandate, Date(mean, covariance, benchmark, held)))
        return decisions

    solvers = ("SCS" if mandate in ("tracking error", "volatility") else "OSQP", "CLARABEL")
    ways = {
        "skfolio": [skfolio_weights],
        "PyPortfolioOpt": [partial(pypfopt_weights, solver=solver) for solver in solvers],
    }
    ours, expected = seconds / len(weights), weights.loc[dates].to_numpy()
    runs = {
        name: fastest(name, [partial(decide, way) for way in ways[name]], expected, min(repeats, 2))
        for name in ways
    }
    return {
        "assets": weights.shape[1],
        "mandate": mandate,
        "views": views,
        "held": round((weights > 0).sum(axis=1).mean()),
        "blresearch": 1e3 * ours,
        **{name: 1e3 * run[0] / len(dates) for name, run in runs.items()},
        "× faster peer": min(runs.values())[0] / len(dates) / ours,
        "gap": f"{min(runs.values())[1]:.0e}",
    }


def resampled(market: bl.Market, draws: int, repeats: int) -> dict[str, Any]:
    """One date. Both sides are charged for making the draws, by our method; "solves" leaves that out."""
    window = market.history().excess_returns.iloc[-WINDOW:]
    mean, covariance, assets = 252 * window.mean(), 252 * window.cov(), Assets(window.columns)
    seconds, ours = harness.timed(
        lambda: bl.optimize(mean, covariance, draws=draws, bars=WINDOW, periods_per_year=252), repeats
    )
    optimizer, everything = Optimizer(bl.Constraints(), Objective(), assets), np.arange(len(assets))
    resampler, given = Resampler(optimizer, assets, draws, None), DenseCovariance(covariance.to_numpy())
    resampler.prepare([0], WINDOW, 252)
    drawing, drawn = harness.timed(lambda: list(resampler.estimates(given, everything, mean.to_numpy())), 1)
    solving, _ = harness.timed(
        lambda: [
            optimizer.solve(Problem(risk, everything, its_mean, peers.DELTA)) for its_mean, risk in drawn
        ],
        repeats,
    )

    def loop(optimise: peers.Optimiser) -> np.ndarray:
        return np.mean([optimise(its_mean, risk.matrix) for its_mean, risk in drawn], axis=0)

    ways = [partial(loop, optimise) for optimise in peers.OPTIMISERS["PyPortfolioOpt"]]
    peer, gap = fastest("PyPortfolioOpt", ways, ours.to_numpy(), 1)
    return {
        "assets": len(assets),
        "blresearch": 1e3 * seconds,
        "PyPortfolioOpt": 1e3 * (drawing + peer),
        "× peer": (drawing + peer) / seconds,
        "× peer, solves": peer / solving,
        "gap": f"{gap:.0e}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Small sizes, to check that the answers agree.")
    parser.add_argument("--only", choices=["mandates", "resampling"], help="One of the two tables.")
    quick, only = (options := parser.parse_args()).quick, options.only
    years, sizes, repeats, draws = (4, {30: 2}, 1, 5) if quick else (20, {100: 12, 500: 3}, 3, DRAWS)
    markets = {size: harness.simulated(size, years) for size in sizes}
    if only != "resampling":
        rows = [
            walk(markets[size], mandate, views, sample, repeats)
            for size, sample in sizes.items()
            for mandate in ("groups", "turnover", "costs", "tracking error", "volatility")
            for views in CONFIDENCES
        ]
        harness.print_table("Mandates: milliseconds for each rebalance", rows)
    if only != "mandates":
        rows = [resampled(market, draws, repeats) for market in markets.values()]
        harness.print_table(f"Resampling with {draws} draws: milliseconds for one date", rows)


if __name__ == "__main__":
    main()
