"""How often a verdict's conclusions are false, and how often they find a real edge.

    python benchmarks/verdict_errors.py [--studies 1000] [--only WORLD ...]

Simulated returns go straight to the tests that `compare` runs. Each study has a market, which is both the
baseline and the benchmark, and ten rivals that add active returns to it. For false alarms, no rival is better
or worse than the market. For power, the first has an edge. Nothing here is timed.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

from blresearch.analysis.inference.differences import Differences, differences
from blresearch.analysis.inference.multiple import (
    MIN_BARS_FOR_LOSSES,
    adjusted_pvalues,
    confidence_set,
    deflated,
    overfitting_probability,
    sharpe_losses,
    superior_ability,
)
from blresearch.analysis.inference.risk import over_limit

RIVALS, LEVEL = 10, 0.05
VOLATILITY, SHARPE, TRACKING_ERROR, EDGE = 0.15, 0.5, 0.04, 0.8  # Annual. The edge is an information ratio.
EXCESS = 1.4  # For the power of the test of a breach: true risk over its limit.
BURN_IN = 50

Shocks = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]


def normal(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return random.normal(size=shape)


def fat(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Student's t with 4 degrees of freedom."""
    return random.standard_t(4, shape) / np.sqrt(2)


def crashes(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Small gains and rare large losses: a skewness of −1.4."""
    return (2 - random.gamma(2, size=shape)) / np.sqrt(2)


class World(NamedTuple):
    shocks: Shocks = normal
    """With mean 0 and variance 1."""
    years: int = 20
    periods: int = 12
    clustering: float = 0.0
    """The standard deviation of the log of a volatility that all share, with a half-life of 14 bars."""
    memory: float = 0.0
    """The first autocorrelation."""
    alike: float = 0.3
    """The correlation of the rivals' active returns."""
    active: float = 1.0
    """The share of the history, at its end, in which the rivals depart from the market."""
    leverage: tuple[float, float] = (1.0, 1.0)
    """That of the first rival and of the last."""


WORLDS = {
    "Normal": World(),
    "Fat tails": World(fat),
    "Rare large losses": World(crashes),
    "Volatility clustering": World(clustering=0.5),
    "Serial correlation": World(memory=0.3),
    "Near-copies": World(alike=0.98),
    "At the prior for 15 years": World(active=0.25),
    "At the prior for 19 years": World(active=0.05),
    "Leverage of 0.3 to 3": World(leverage=(0.3, 3)),
    "Some ruined": World(fat, leverage=(1, 8)),
    "5 years": World(fat, years=5),
    "2 years": World(fat, years=2),
    "2 years, serial correlation": World(fat, years=2, memory=0.3),
    "3 years of days": World(fat, years=3, periods=252, clustering=0.5),
    "All at once, 10 years": World(fat, 10, 12, 0.5, 0.3, 0.9, 0.5, (0.5, 2)),
}


class Returns(NamedTuple):
    """Per bar. Rivals come in rows."""

    market: np.ndarray
    excess: np.ndarray
    """Without an edge, they have the market's true Sharpe ratio."""
    active: np.ndarray
    """Without an edge, they have a true mean of zero."""


def simulate(world: World, random: np.random.Generator, edge: float) -> Returns:
    bars, root = world.years * world.periods, np.sqrt(world.periods)
    shocks = world.shocks(random, (RIVALS + 2, bars + BURN_IN))
    level = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], random.normal(size=bars + BURN_IN))
    shocks *= np.exp(world.clustering * level - world.clustering**2)
    shocks = lfilter([np.sqrt(1 - world.memory**2)], [1, -world.memory], shocks)[:, BURN_IN:]
    market = VOLATILITY / root * (SHARPE / root + shocks[0])
    departs = np.arange(bars) >= round(bars * (1 - world.active))
    active = np.sqrt(world.alike) * shocks[1] + np.sqrt(1 - world.alike) * shocks[2:]
    active[0] += edge / root
    active *= departs * TRACKING_ERROR / root
    # What pays for the added risk at the market's Sharpe ratio.
    added = np.hypot(VOLATILITY, TRACKING_ERROR * np.sqrt(world.active)) - VOLATILITY
    fair = departs * SHARPE * added / world.periods / world.active
    excess = np.linspace(*world.leverage, RIVALS)[:, None] * (market + active + fair)
    alive = (excess > -1).all(axis=1)
    return Returns(market, excess[alive], active[alive]) if alive.sum() > 1 else simulate(world, random, edge)


def claims(found: Differences, name: str, edge: float) -> dict[str, bool]:
    """Whether "more than luck would explain" is said of the first rival alone, and of the best of them."""
    best = found.estimate.argmax()
    return {
        f"{name}, one": found.pvalue[0] < LEVEL and (found.estimate[0] > 0 or not edge),
        f"{name}, best": adjusted_pvalues(found, 0)[best] < LEVEL and (found.estimate[best] > 0 or not edge),
    }


def conclusions(returns: Returns, edge: float) -> dict[str, bool]:
    """Which conclusions one study draws. Without an edge, each is false."""
    market, excess, active = returns
    sharpe = differences(excess, market)[0]
    information = differences(active, 0 * market, riskless=0.0)[0]
    losses = sharpe_losses(np.vstack([market, excess]))
    found = claims(sharpe, "Sharpe", edge) | claims(information, "IR", edge)
    found["IR, two"] = differences(active[:1], active[-1])[0].pvalue[0] < LEVEL
    # Against cash, at the risk aversion that leaves the market no better than cash.
    equivalent = differences(market[None], 0 * market, 2 * SHARPE / VOLATILITY)[1]
    found["Ruled out"] = found["SPA"] = np.nan
    if len(market) >= MIN_BARS_FOR_LOSSES:
        ruled_out = confidence_set(losses, 0) < LEVEL
        found["Ruled out"] = ruled_out[0] if edge else ruled_out.any()
        found["SPA"] = superior_ability(losses, losses[0], 0) < LEVEL
    found["Deflated"] = deflated(active, RIVALS).max() > 1 - LEVEL
    if not edge:
        low, high = (each[sharpe.estimate.argmax()] for each in sharpe.interval(1 - LEVEL))
        found |= {"CE": equivalent.pvalue[0] < LEVEL, "Best's interval": not low <= 0 <= high}
    return found


def breaches(world: World, active: np.ndarray, edge: float) -> dict[str, bool]:
    """Whether a breach is named. Each rival's true risk is at its limit; for power, the first's is over."""
    limit = TRACKING_ERROR * np.sqrt(world.active / world.periods)
    ratios = active.std(axis=1, ddof=1) / limit
    ratios[0] *= EXCESS if edge else 1
    squares = (active - active.mean(axis=1, keepdims=True)) ** 2
    among = over_limit(ratios, squares)
    return {
        "Breach, one": over_limit(ratios[:1], squares[:1])[0],
        "Breach, any": among[0] if edge else among.any(),
    }


def rates(name: str, edge: float, studies: int) -> pd.Series:
    world, random = WORLDS[name], np.random.default_rng(list(name.encode()))
    drawn = (simulate(world, random, edge) for _ in range(studies))
    return pd.DataFrame(
        [conclusions(each, edge) | breaches(world, each.active, edge) for each in drawn]
    ).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--studies", type=int, default=1000, help="in each world; a quarter as many for power"
    )
    parser.add_argument("--only", nargs="+", choices=WORLDS, default=list(WORLDS), metavar="WORLD")
    options = parser.parse_args()
    for title, edge, studies in (
        ("False alarms", 0.0, options.studies),
        ("Power", EDGE, options.studies // 4),
    ):
        print(f"\n{title}, in percent of {studies:,} studies\n")
        for number, name in enumerate(options.only):
            row = 100 * rates(name, edge, studies)
            if not number:
                print("| World |", " | ".join(row.index), "|\n|" + " --- |" * (len(row) + 1))
            print(
                f"| {name} |",
                " | ".join(f"{rate:.{0 if edge else 1}f}".replace("nan", "") for rate in row),
                "|",
                flush=True,
            )
    random = np.random.default_rng(0)
    for title, edge in (("no edge", 0.0), ("an edge", EDGE)):
        studies = (simulate(World(), random, edge) for _ in range(options.studies // 4))
        low, middle, high = np.percentile(
            [overfitting_probability(each.excess) for each in studies], [5, 50, 95]
        )
        print(f"\nOverfitting with {title}: median {middle:.0%}; nine in ten from {low:.0%} to {high:.0%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
