"""blresearch beside skfolio, PyPortfolioOpt and a hand-written loop, on one thread.

    python benchmarks/speed.py [--quick]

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
MODELS = [bl.Momentum(), bl.HistoricalMean(), bl.Reversal("3m")]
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
            views = 252 * np.array(
                [window[-252:-21].mean(axis=0), window.mean(axis=0), -window[-63:].mean(axis=0)]
            )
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="Small sizes, to check that the answers agree.")
    quick = parser.parse_args().quick
    years, sizes = (4, {20: 3}) if quick else (20, {20: 40, 100: 24, 500: 8})
    rows = [
        one_strategy(f"{size} assets", harness.simulated(size, years), sample)
        for size, sample in sizes.items()
    ]
    if not quick and (stocks := harness.real_stocks()) is not None:
        rows.append(one_strategy("431 real stocks", stocks, 8))
    harness.print_table("One strategy: milliseconds for each rebalance", rows)
    assets, sample = (15, 1) if quick else (100, 4)
    harness.print_table(
        f"96 strategies, {assets} assets, {years} years: seconds. Peers are scaled up from {sample} dates.",
        grid(harness.simulated(assets, years), sample),
    )


if __name__ == "__main__":
    main()
