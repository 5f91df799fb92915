"""The risk models on real panels: out-of-sample volatility, realised over claimed risk, and speed.

    BLRESEARCH_TEST_DATA=... python benchmarks/covariance.py [PANEL ...]

At each month's end, every model gives the unconstrained minimum-variance portfolio of the assets that have
a whole window, which is held to the next. Risk parity is checked on each of those dates as well.
"""

import harness  # isort: skip

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import blresearch as bl
from blresearch.market import History
from blresearch.risk.parity import risk_parity

ESTIMATORS = [
    bl.ShrunkCorrelation, bl.NonlinearCorrelation, bl.ConstantCorrelation, bl.SingleIndex, bl.LedoitWolf,
    bl.Nonlinear, bl.Sample, bl.Exponential,
]  # fmt: skip


def panels(data: Path) -> Iterator[tuple[str, bl.Market, str]]:
    """Each panel's name, its market, and the window."""
    french, folder = data / "french", data / "panels"
    factors = french / "F-F_Research_Data_Factors_CSV.zip"
    source = bl.French(french / "49_Industry_Portfolios_CSV.zip", factors=factors, start="1969-07")
    yield "industries", source.load(), "5y"
    funds = pd.read_parquet(folder / "multiasset_prices.parquet").drop(columns="BTC-USD").dropna(how="all")
    yield "funds", bl.Market(funds), "3y"
    yield "monthly funds", bl.Market(funds.resample("ME").last()), "5y"
    yield "late listings", bl.Market(folder / "late_listings_prices.csv"), "3y"
    thirty = pd.read_csv(folder / "long_returns_and_caps.csv", parse_dates=["DATE"])
    yield "30 stocks", bl.Market(returns=thirty.pivot(index="DATE", columns="PERMNO", values="RETURN")), "5y"
    yield "anomalies", bl.Market(returns=pd.read_parquet(folder / "anomaly_returns.parquet")), "5y"
    stocks = harness.real_stocks()
    yield "431 stocks", stocks, "3y"
    yield "monthly 431 stocks", bl.Market((1 + stocks.returns).cumprod().resample("ME").last()), "5y"
    members = pd.read_parquet(folder / "index_members_prices_volumes.parquet")
    prices, sectors = (
        members.pivot(index="date", columns="ticker", values="close"),
        folder / "index_members_sectors.csv",
    )
    aliases = {"Industries": "Industrials"}
    yield "index members", bl.Market(prices, categories={"sector": sectors}, category_aliases=aliases), "2y"


def measure(market: bl.Market, model: object, window: str) -> dict[str, float]:
    panel = market.panel
    ends = np.flatnonzero(np.diff(panel.dates.month))
    walk, memo, spent = model.start(panel.periods_per_year), {}, 0.0
    returns, claimed, parity = [], [], 0.0
    for row, end in zip(ends.tolist(), ends[1:].tolist(), strict=False):
        history = History(panel, row, memo)
        assets = np.flatnonzero(history.tradable & (history.age >= history.bars(window)))
        if len(assets) < 2:
            continue
        start = time.process_time()
        assets = walk.covered(history, assets)
        risk = walk.covariance(history, assets)
        spent += time.process_time() - start
        weights = risk.solve(np.ones(len(assets)))
        weights /= weights.sum()
        returns.append(panel.excess[row + 1 : end + 1, assets] @ weights)
        claimed.append(risk.quadratic(weights))
        weights = risk_parity(risk, np.ones(len(assets)))
        parity = max(
            parity, np.abs(weights * (risk @ weights) / risk.quadratic(weights) - 1 / len(assets)).max()
        )
    realised = np.concatenate(returns).std() * panel.periods_per_year**0.5
    return {
        "volatility, %": f"{100 * realised:.2f}",
        "realised / claimed": realised / np.mean(claimed) ** 0.5,
        "ms a date": 1000 * spent / len(claimed),
        "error of risk parity": parity,
    }


if __name__ == "__main__":
    for name, market, window in panels(Path(os.environ["BLRESEARCH_TEST_DATA"], "data")):
        if name in (sys.argv[1:] or [name]):
            models = {kind.__name__: kind(window) for kind in ESTIMATORS}
            models["FactorRisk"] = bl.FactorRisk(window=window)
            if market.panel.categories:
                models["FactorRisk, with sectors and momentum"] = bl.FactorRisk(
                    [bl.Momentum()], ["sector"], 5, window
                )
            rows = [{"model": label, **measure(market, model, window)} for label, model in models.items()]
            harness.print_table(f"{name}, window {window}", rows)
