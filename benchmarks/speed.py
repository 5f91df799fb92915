"""blresearch beside skfolio, PyPortfolioOpt and a hand-written loop, on one thread.

    python benchmarks/speed.py [--quick] [mandate] [plain] [grid]

Our time is the whole of `Study.run` over every date. The peers are timed on a sample of those dates.
The command fails if the weights disagree.
"""

import argparse
import itertools
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import harness  # isort: skip
import numpy as np
import pandas as pd
import peers
from sklearn.covariance import ledoit_wolf

import blresearch as bl

WINDOW = 756
AGREEMENT = {"skfolio": 2e-3, "PyPortfolioOpt": 2e-3, "hand loop": 1e-7}  # What each one's solver delivers.
LIBRARIES = ("skfolio", "PyPortfolioOpt")
MODELS = [bl.Momentum(), bl.HistoricalMean(), bl.Reversal("3m")]
COST_BPS, TRACKING_ERROR = 10, 0.03


def inputs(market: bl.Market, dates: pd.Index) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each date, the window of excess returns and the market weights."""
    history = market.history()
    excess = history.excess_returns
    caps = history.caps if market.panel.caps is not None else excess * 0 + 1
    return [
        (
            np.ascontiguousarray(excess.loc[:date].iloc[-WINDOW:]),
            (caps.loc[date] / caps.loc[date].sum()).to_numpy(),
        )
        for date in dates
    ]


def forecasts(window: np.ndarray) -> np.ndarray:
    """What each of `MODELS` expects of each asset, a year."""
    return 252 * np.array([window[-252:-21].mean(axis=0), window.mean(axis=0), -window[-63:].mean(axis=0)])


def race(
    name: str, decide: Callable[..., Any], ours: np.ndarray, count: int, repeats: int
) -> tuple[float, float]:
    """A peer's best seconds for each of `count` decisions, and how far its weights are from ours."""
    runs = [harness.timed(partial(decide, optimise), repeats) for optimise in peers.OPTIMISERS[name]]
    seconds, weights = min(runs, key=lambda run: run[0])
    gap = float(np.abs(np.reshape(weights, ours.shape) - ours).max())
    if not gap <= AGREEMENT[name]:
        sys.exit(f"The weights of {name} differ from ours by {gap:.2g}.")
    return seconds / count, gap


def mandate_study() -> bl.Study:
    """The default risk model and confidence, three models, costs and a limit on tracking error, monthly."""
    limits = bl.Constraints(max_tracking_error=TRACKING_ERROR)
    strategy = bl.BlackLitterman(prior=bl.MarketCap(), views=MODELS, constraints=limits)
    return bl.Study({"bl": strategy}, cost_bps=COST_BPS)


def mandate(market: bl.Market, sample: int) -> dict[str, Any]:
    """`mandate_study` beside PyPortfolioOpt, which has neither that risk model nor a learnt confidence.

    It uses Ledoit-Wolf, pools the models into one view on each asset, and trades from our last weights.
    Its answers are checked against `bl.optimize` on its own inputs.
    """
    study = mandate_study()
    seconds, result = harness.timed(lambda: study.run(market), 5)
    with_attribution = harness.timed(lambda: study.run(market).attribution, 3)[0]
    weights = result.weights["bl"]
    dates = harness.spread(weights.index[1:], sample)
    cases = list(zip(inputs(market, dates), weights.shift().loc[dates].to_numpy(), strict=True))

    def decide() -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        decisions = []
        for (window, benchmark), held in cases:
            covariance = 252 * ledoit_wolf(window)[0]
            prior = peers.DELTA * covariance @ benchmark
            mean = peers.pypfopt_posterior(covariance, prior, forecasts(window).mean(axis=0))
            found = peers.pypfopt_tracking(
                mean, covariance, benchmark, TRACKING_ERROR, held, 12e-4 * COST_BPS
            )
            decisions.append((mean, covariance, found))
        return decisions

    peer_seconds, decisions = harness.timed(decide, 2)
    gap, names = 0.0, weights.columns
    for (mean, covariance, found), ((_, benchmark), held) in zip(decisions, cases, strict=True):
        exact = bl.optimize(
            pd.Series(mean, names),
            pd.DataFrame(covariance, names, names),
            constraints=bl.Constraints(max_tracking_error=TRACKING_ERROR),
            benchmark=pd.Series(benchmark, names),
            previous=pd.Series(held, names),
            cost_bps=COST_BPS,
            holding_years=1 / 12,
        )
        gap = max(gap, float(np.abs(exact - found).max()))
    if not gap <= AGREEMENT["PyPortfolioOpt"]:
        sys.exit(f"The weights of PyPortfolioOpt differ from ours by {gap:.2g}.")
    ours, theirs = seconds / len(weights), peer_seconds / len(dates)
    return {
        "assets": len(names),
        "blresearch": 1e3 * ours,
        "PyPortfolioOpt": 1e3 * theirs,
        "× PyPortfolioOpt": theirs / ours,
        "× with attribution": theirs / with_attribution * len(weights),
        "limit binds": f"{result.diagnostics['binding'].str.contains('max_tracking_error').mean():.0%}",
        "gap": f"{gap:.0e}",
    }


def one_strategy(title: str, market: bl.Market, sample: int) -> dict[str, Any]:
    """Ledoit-Wolf on 756 days, a momentum view on every asset, long-only, monthly."""
    prior = bl.EqualWeight() if market.panel.caps is None else bl.MarketCap()
    study = bl.Study(
        {"bl": bl.BlackLitterman(bl.LedoitWolf(WINDOW), prior, [bl.Momentum()], bl.HeLitterman())}
    )
    seconds, result = harness.timed(lambda: study.run(market), 7)
    weights = result.weights["bl"]
    dates = harness.spread(weights.index, sample)
    windows = inputs(market, dates)

    def decide(posterior: Callable[..., np.ndarray], optimise: peers.Optimiser) -> list[np.ndarray]:
        decisions = []
        for window, benchmark in windows:
            covariance = 252 * ledoit_wolf(window)[0]
            mean = posterior(
                covariance, peers.DELTA * covariance @ benchmark, 252 * window[-252:-21].mean(axis=0)
            )
            decisions.append(optimise(mean, covariance))
        return decisions

    ours, times, gaps = seconds / len(weights), {}, {}
    for name in peers.OPTIMISERS:
        posterior = peers.pypfopt_posterior if name == "PyPortfolioOpt" else peers.numpy_posterior
        times[name], gaps[name] = race(
            name, partial(decide, posterior), weights.loc[dates].to_numpy(), len(dates), 2
        )
    return {
        "market": title,
        "blresearch": 1e3 * ours,
        **{name: 1e3 * time for name, time in times.items()},
        "× faster library": min(times[name] for name in LIBRARIES) / ours,
        "× hand loop": times["hand loop"] / ours,
        "gap to libraries": f"{max(gaps[name] for name in LIBRARIES):.0e}",
        "gap to hand loop": f"{gaps['hand loop']:.0e}",
    }


COVARIANCES = {
    bl.LedoitWolf(WINDOW): lambda window: ledoit_wolf(window)[0],
    bl.Sample(WINDOW): lambda window: np.cov(window.T),
    bl.Exponential(WINDOW, 126): lambda window: np.cov(
        window.T, aweights=0.5 ** (np.arange(WINDOW)[::-1] / 126)
    ),
    bl.ConstantCorrelation(WINDOW): peers.constant_correlation,
}
RULES = {bl.HeLitterman(): 1.0, bl.Idzorek(0.1): 9.0, bl.Proportional(2.0): 40.0, bl.Haesen(0.05): None}


def grid_study(rules: list[Any]) -> bl.Study:
    """4 covariances, 2 priors, 3 sets of forecasts, and the confidence rules."""
    axes = {
        "covariance": list(COVARIANCES),
        "prior": [bl.MarketCap(), bl.RiskParity()],
        "views": [MODELS[:count] for count in (1, 2, 3)],
        "confidence": rules,
    }
    return bl.Study(bl.grid("bl", bl.BlackLitterman(), axes))


def grid(market: bl.Market, sample: int) -> list[dict[str, Any]]:
    """The peers share each date's covariances, priors and forecasts, and pool their models' views."""
    study = grid_study(list(RULES))
    seconds, result = harness.timed(lambda: study.run(market))
    assert not result.returns.round(12).T.duplicated().any(), "some strategies do not differ"
    weights = [result.weights[name] for name in study.strategies]
    dates = harness.spread(weights[0].index, sample)
    windows, ours = inputs(market, dates), np.array([each.loc[dates] for each in weights]).swapaxes(0, 1)

    def decide(optimise: peers.Optimiser) -> list[np.ndarray]:
        decisions = []
        for window, caps in windows:
            views = forecasts(window)
            for estimate in COVARIANCES.values():
                covariance = 252 * estimate(window)
                priors = [
                    peers.DELTA * covariance @ benchmark
                    for benchmark in (caps, peers.risk_parity(covariance))
                ]
                for prior, count, odds in itertools.product(priors, (1, 2, 3), RULES.values()):
                    pooled = views[:count].mean(axis=0)
                    if odds is None:
                        mean = (prior + 0.05 * count * pooled) / (1 + 0.05 * count)
                    else:
                        mean = peers.numpy_posterior(covariance, prior, pooled, odds / count)
                    decisions.append(optimise(mean, covariance))
        return decisions

    decisions = len(weights) * len(weights[0])
    times = {
        name: race(name, decide, ours, len(weights) * len(dates), 1)[0] * decisions
        for name in peers.OPTIMISERS
    }
    learning = grid_study([*list(RULES)[:3], bl.TrackRecord()])
    ours_by_grid = {
        "stated confidences": seconds,
        "TrackRecord for Haesen": harness.timed(lambda: learning.run(market))[0],
    }
    return [
        {
            "grid": title,
            "blresearch": time,
            **times,
            "× faster library": min(times[name] for name in LIBRARIES) / time,
        }
        for title, time in ours_by_grid.items()
    ]


def mandate_table(quick: bool) -> None:
    years, sizes = (5, {15: 2}) if quick else (20, {30: 40, 130: 20, 450: 6})
    harness.print_table(
        "Three models, costs and a 3% limit on tracking error: milliseconds for each rebalance",
        [mandate(harness.simulated(size, years), sample) for size, sample in sizes.items()],
    )


def plain_table(quick: bool) -> None:
    years, sizes = (4, {20: 3}) if quick else (20, {20: 40, 100: 24, 500: 8})
    rows = [
        one_strategy(f"{size} assets", harness.simulated(size, years), sample)
        for size, sample in sizes.items()
    ]
    if not quick and (stocks := harness.real_stocks()) is not None:
        rows.append(one_strategy("431 real stocks", stocks, 8))
    harness.print_table("One strategy: milliseconds for each rebalance", rows)


def grid_table(quick: bool) -> None:
    assets, years, sample = (15, 4, 1) if quick else (100, 20, 4)
    harness.print_table(
        f"96 strategies, {assets} assets, {years} years: seconds. Peers are scaled up from {sample} dates.",
        grid(harness.simulated(assets, years), sample),
    )


TABLES = {"mandate": mandate_table, "plain": plain_table, "grid": grid_table}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"Any of {', '.join(TABLES)}. By default, all.")
    parser.add_argument("--quick", action="store_true", help="Small sizes, to check that the answers agree.")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"There is no table {min(unknown)!r}. Choose from {', '.join(TABLES)}.")
    for name in arguments.tables or TABLES:
        TABLES[name](arguments.quick)


if __name__ == "__main__":
    main()
