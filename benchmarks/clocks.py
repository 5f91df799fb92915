"""Risk from staggered closes and from quarterly valuations, beside what the whole returns give.

    BLRESEARCH_TEST_DATA=folder python benchmarks/clocks.py

Nothing here is timed.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness  # isort: skip
import numpy as np
import pandas as pd

import blresearch as bl


def closing_times(panels: Path) -> Iterator[dict[str, Any]]:
    closes = pd.read_parquet(panels / "world_index_closes.parquet")
    rates = pd.read_parquet(panels / "euro_rates.parquet").add_prefix("EUR")
    currencies = {"spx": "USD", "dax": "EUR", "ftse": "GBP", "nikkei": "JPY"}
    view = bl.View({"nikkei": 1, "spx": -1}, 0.1, confidence=0.9)
    limits = bl.Constraints(max_tracking_error=0.02)
    study = bl.Study({"s": bl.BlackLitterman(prior=bl.EqualWeight(), views=[view], constraints=limits)})
    for staggered in (None, False):
        market = bl.Market(
            closes[rates.index[0] :],
            currencies=currencies,
            base_currency="EUR",
            fx=rates,
            staggered_closes=staggered,
        )
        covariance = bl.estimate_covariance(market, bl.ShrunkCorrelation("3y"))
        monthly = (1 + market.returns[-756:]).resample("ME").prod().corr()
        result = study.run(market)
        correlation = covariance.spx.nikkei / np.sqrt(covariance.spx.spx * covariance.nikkei.nikkei)
        yield {
            "staggered_closes": str(staggered),
            "correlation": f"{correlation:.2f}",
            "monthly": f"{monthly.spx.nikkei:.2f}",
            "tracking error": f"{result.summary().tracking_error.s:.2%}",
            "by months": f"{result.active_returns.s.resample('ME').sum().std() * 12**0.5:.2%}",
        }


def valuations(french: Path) -> Iterator[dict[str, Any]]:
    source = bl.French(
        french / "49_Industry_Portfolios_CSV.zip",
        factors=french / "F-F_Research_Data_Factors_CSV.zip",
        start="1969-12",
    )
    prices = (1 + source.load().returns[["Food", "Util", "Banks", "Oil", "Chips", "RlEst"]]).cumprod()
    weights, values = np.array([0.17] * 5 + [0.15]), prices.RlEst[prices.index.month % 3 == 0]
    smoothed = (1 + values.pct_change().fillna(0).ewm(alpha=0.4, adjust=False).mean()).cumprod()

    def volatilities(table: pd.DataFrame, **options: Any) -> np.ndarray:
        markets = (bl.Market(table[:end], **options) for end in range(121, len(table), 12))
        covariances = (bl.estimate_covariance(each, bl.ShrunkCorrelation("5y")) for each in markets)
        return np.sqrt([weights @ each @ weights for each in covariances])

    true, quarterly = volatilities(prices), prices.assign(RlEst=values)
    for name, found in {
        "quarterly": volatilities(quarterly),
        "filled forward": volatilities(quarterly.ffill()),
        "taken as monthly": volatilities(quarterly.ffill(), skip_checks=["sparse_prices"]),
        "smoothed": volatilities(prices.assign(RlEst=smoothed)),
        "smoothed, unsmooth": volatilities(prices.assign(RlEst=smoothed), unsmooth=["RlEst"]),
    }.items():
        ratios = found / true
        yield {
            "prices": name,
            "mean": f"{ratios.mean():.2f}",
            "within a tenth": f"{np.mean(abs(ratios - 1) < 0.1):.0%}",
        }


if __name__ == "__main__":
    if "BLRESEARCH_TEST_DATA" not in os.environ:
        sys.exit("Set BLRESEARCH_TEST_DATA to the folder that has the real data.")
    data = Path(os.environ["BLRESEARCH_TEST_DATA"], "data")
    harness.print_table("The S&P 500 and the Nikkei in euros", list(closing_times(data / "panels")))
    harness.print_table("A portfolio's volatility over the true one", list(valuations(data / "french")))
