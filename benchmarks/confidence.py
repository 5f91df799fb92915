"""The tables of docs/benchmarks.md, "Confidence rules": each rule on a simulation and on real panels.

Run `python benchmarks/confidence.py`. The real panels need BLRESEARCH_TEST_DATA.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import print_table, real_stocks

# isort: split
import numpy as np
import pandas as pd

import blresearch as bl
from blresearch.risk import Estimator
from blresearch.risk.covariance import DenseCovariance
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.views import Views

RULES = {
    "TrackRecord": bl.TrackRecord(),
    "HeLitterman": bl.HeLitterman(),
    "Idzorek(0.05)": bl.Idzorek(0.05),
    "ForecastError": bl.ForecastError(),
}
FREE = bl.Constraints(long_only=False, fully_invested=False)
ASSETS, YEARS, UNSCORED_YEARS, WINDOW = 30, 33, 3, 3
RISK_AVERSION, DISPERSION, NOISE = 2.5, 0.05, 0.45
# For each model, the covariance of its error as a multiple of Σ; None if it is the prior plus noise.
ENSEMBLES: dict[str, list[float | None]] = {
    "two good": [0.05, 0.2],
    "two useless": [None] * 2,
    "eight useless": [None] * 8,
    "one good, seven useless": [0.05, *[None] * 7],
    "one weak": [0.25],
    "six very weak": [0.6] * 6,
}
CALENDARS = {"monthly": ("ME", 12), "weekly": ("W-FRI", 52)}
# Weights are run at a hundredth of their size and scaled back, as ruin would end a bad rule's score early.
DELEVERING = 100


@bl.component
class Known(Estimator):
    """The true covariance."""

    matrix: Any = None

    def estimate(self, moments: Any, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(self.matrix)


@bl.component
class Drawn(BuiltInForecaster):
    """Forecasts drawn in advance, bar by asset."""

    values: Any

    def views(self, history: bl.History) -> Views:
        return Views(self.values[history.row])


def simulate(seed: int, errors: list[float | None], calendar: str) -> dict[str, float]:
    """The true annual utility, less the prior's, of the oracle and of each rule."""
    random = np.random.default_rng(seed)
    betas, specific = random.uniform(0.5, 1.5, ASSETS), random.uniform(0.15, 0.35, ASSETS)
    covariance = 0.16**2 * np.outer(betas, betas) + np.diag(specific**2)
    prior, root = RISK_AVERSION * covariance.mean(axis=1), np.linalg.cholesky(covariance)
    step, per_year = CALENDARS[calendar]
    dates = pd.date_range("1990", periods=WINDOW + YEARS * per_year, freq=step)

    def draw(multiple: float) -> pd.DataFrame:
        values = multiple**0.5 * random.standard_normal((len(dates), ASSETS)) @ root.T
        return pd.DataFrame(values, dates, [f"A{number:02d}" for number in range(ASSETS)])

    means = prior + draw(DISPERSION)
    returns = means.shift(fill_value=0) / per_year + draw(1 / per_year)
    forecasts = [prior + draw(NOISE) if error is None else means + draw(error) for error in errors]
    models = [Drawn(table.to_numpy(), name=f"model {number}") for number, table in enumerate(forecasts)]
    strategies = {
        name: bl.BlackLitterman(
            covariance=Known(WINDOW, covariance),
            prior=Drawn(np.tile(prior, (len(dates), 1))),
            views=models,
            confidence=rule,
            constraints=FREE,
            risk_aversion=RISK_AVERSION * DELEVERING,
        )
        for name, rule in RULES.items()
        if calendar == "monthly" or name == "TrackRecord"
    }
    result = bl.Study(strategies, rebalance=1, lag=0, cost_bps=0).run(bl.Market(returns=returns))
    scored = dates[WINDOW - 1 + UNSCORED_YEARS * per_year : -1]

    def utility(weights: Any) -> float:
        variances = np.vecdot(weights @ covariance, weights)
        return np.mean(np.vecdot(weights, means.loc[scored].to_numpy()) - RISK_AVERSION / 2 * variances)

    precisions = [0 if error is None else 1 / error for error in errors]
    shift = sum(precision * (table - prior) for precision, table in zip(precisions, forecasts, strict=True))
    best = prior + shift.loc[scored].to_numpy() / (1 / DISPERSION + sum(precisions))
    weights = {"oracle": np.linalg.solve(covariance, best.T).T / RISK_AVERSION}
    weights |= {name: DELEVERING * result.weights[name].loc[scored].to_numpy() for name in strategies}
    return {name: utility(each) - utility(np.full(ASSETS, 1 / ASSETS)) for name, each in weights.items()}


def simulation_rows(seeds: int) -> Iterator[dict[str, str]]:
    cases = [(ensemble, "monthly", seeds) for ensemble in ENSEMBLES]
    cases += [(ensemble, "weekly", max(seeds // 5, 2)) for ensemble in ("two good", "two useless")]
    for ensemble, calendar, count in cases:
        errors = ENSEMBLES[ensemble]
        gains = 100 * pd.DataFrame([simulate(seed, errors, calendar) for seed in range(count)])
        row = {"forecasts": ensemble, "bars": calendar, "seeds": str(count)}
        row |= {name: f"{gain:z.2f}" for name, gain in gains.mean().items()}
        row["TrackRecord"] += f" ± {gains['TrackRecord'].sem():.2f}"
        kept = f"{gains['TrackRecord'].mean() / gains['oracle'].mean():.0%}" if any(errors) else ""
        yield row | {"TrackRecord keeps": kept}


def panels(data: Path) -> Iterator[tuple[str, bl.Market, dict[str, Any], list[str]]]:
    """Each real panel's name, market, strategy settings and decision intervals."""
    french, every = data / "french", ["1m", "1w", "1d"]
    factors = french / "F-F_Research_Data_Factors_CSV.zip"
    industries = bl.French(french / "49_Industry_Portfolios_CSV.zip", factors=factors, start="1969-07").load()
    yield "49 industries", industries, {"prior": bl.MarketCap()}, ["1m"]
    slow = {
        "covariance": bl.ConstantCorrelation("10y"),
        "views": [bl.Momentum(), bl.Reversal("5y", "1y"), bl.HistoricalMean("10y")],
    }
    yield "49 industries, slow", industries, {"prior": bl.MarketCap(), **slow}, ["1m"]
    yield "431 stocks", real_stocks(), {"prior": bl.EqualWeight()}, every[:2]
    prices = pd.read_parquet(data / "panels/multiasset_prices.parquet")
    yield "11 asset classes", bl.Market(prices), {"prior": bl.RiskParity()}, every
    prices = pd.read_csv(data / "panels/late_listings_prices.csv", index_col=0, parse_dates=True)
    yield "20 stocks, late listings", bl.Market(prices), {"prior": bl.EqualWeight()}, every
    long = pd.read_csv(data / "panels/long_returns_and_caps.csv", parse_dates=["DATE"], dtype={"PERMNO": str})
    returns, caps = (
        long.pivot(index="DATE", columns="PERMNO", values=name) for name in ("RETURN", "MARKETCAP")
    )
    # The file copies each quarter's closing cap back over the quarter.
    yield (
        "30 stocks with caps",
        bl.Market(returns=returns, caps=caps.shift(2)),
        {"prior": bl.MarketCap()},
        ["1m"],
    )
    members = pd.read_parquet(data / "panels/index_members_prices_volumes.parquet")
    prices = members.pivot(index="date", columns="ticker", values="close")
    yield "640 index members", bl.Market(prices), {"prior": bl.EqualWeight()}, every[:2]


def real_rows(data: Path) -> Iterator[dict[str, str]]:
    limits = {"long-only": bl.Constraints(), "unconstrained": FREE}
    for panel, market, given, intervals in panels(data):
        settings = {"views": [bl.Momentum(), bl.Reversal(), bl.HistoricalMean()]} | given
        strategies = {
            f"{name}, {title}": bl.BlackLitterman(**settings, confidence=RULES[name], constraints=constraints)
            for name in ("TrackRecord", "Idzorek(0.05)")
            for title, constraints in limits.items()
        }
        strategies["prior"] = bl.BlackLitterman(**settings | {"views": []})
        for interval in intervals:
            summary = bl.Study(strategies, rebalance=interval, cost_bps=10).run(market).summary()
            scores, prior = 100 * summary["certainty_equivalent"], summary.loc["prior"]
            row = {"panel": panel, "years": f"{prior['start']:%Y}–{prior['end']:%Y}", "decides": interval}
            row["prior"] = f"{scores['prior']:.1f}"
            for name, gain in (scores.drop("prior") - scores["prior"]).items():
                row[name] = f"{gain:+z.1f}" if pd.isna(summary.loc[name, "ruined"]) else "ruin"
            yield row | {"no model": f"{summary.loc['TrackRecord, long-only', 'no_model_share']:.0%}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50, help="0 skips the simulation")
    seeds = parser.parse_args().seeds
    if seeds:
        print_table("Simulation: utility over the prior's, in points a year", list(simulation_rows(seeds)))
    if folder := os.environ.get("BLRESEARCH_TEST_DATA"):
        rows = list(real_rows(Path(folder, "data")))
        print_table("Real panels: certainty equivalent over the prior's, in points a year", rows)
    else:
        print("\nBLRESEARCH_TEST_DATA is not set, so the real panels are left out.")


if __name__ == "__main__":
    main()
