"""How closely real indexes are tracked from their returns alone, beside what one would do by hand.

BLRESEARCH_TEST_DATA=... python benchmarks/tracking.py
"""

import os
from pathlib import Path

from harness import print_table, real_stocks  # isort: skip

import numpy as np
import pandas as pd
from scipy.optimize import nnls

import blresearch as bl


class StyleAnalysis:
    """The long-only regression of the index on the assets, scaled to be fully invested."""

    def __init__(self, index):
        self.index = index

    def fit(self, returns):
        index = self.index[returns.index]
        weights = nnls(returns - returns.mean(), index - index.mean())[0]
        self.weights_ = weights / weights.sum()


def markets(folder):
    stocks = real_stocks()
    closes = pd.read_parquet(folder / "panels/world_index_closes.parquet")["spx"]
    yield "431 stocks, daily", stocks, closes.reindex(stocks.dates).pct_change().dropna(), 0.03
    files = ("49_Industry_Portfolios_CSV.zip", "F-F_Research_Data_Factors_CSV.zip")
    both = bl.French(
        folder / "french" / files[0], factors=folder / "french" / files[1], start="1969-07"
    ).load()
    caps = both.history().caps.shift()
    index = (both.returns * caps).sum(axis=1, min_count=1).div(caps.sum(axis=1)).dropna()
    # The caps give the index, and are then hidden.
    market = bl.Market(returns=both.returns.loc[index.index], cash_returns=both.cash_returns)
    yield "49 industries, monthly", market, index, 0.04


def main():
    rows = []
    for name, market, returns, limit in markets(Path(os.environ["BLRESEARCH_TEST_DATA"], "data")):
        index, limits = bl.Index(returns), bl.Constraints(max_tracking_error=limit)
        strategies = {
            "Index, no views": bl.BlackLitterman(prior=index),
            "long-only regression": bl.Hold(bl.Fitted(StyleAnalysis(returns))),
            "equal weights": bl.Hold(bl.EqualWeight()),
            f"Index, momentum, limit {limit:.0%}": bl.BlackLitterman(
                prior=index, views=bl.Momentum(), confidence=bl.Idzorek(0.3), constraints=limits
            ),
        }
        start = market.dates[np.searchsorted(market.dates, market.dates[0] + pd.DateOffset(months=62))]
        summary = bl.Study(strategies, benchmark=index, start=start).run(market).summary()
        rows += [
            {
                "market": name,
                "strategy": each,
                "tracking error": f"{row.tracking_error:.2%}",
                "turnover": row.turnover,
            }
            for each, row in summary.iterrows()
        ]
    print_table("Realised tracking error after costs, and turnover a year", rows)


if __name__ == "__main__":
    main()
