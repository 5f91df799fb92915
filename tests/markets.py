"""Small markets for tests."""

import numpy as np
import pandas as pd

import blresearch as bl

FREE = bl.Constraints(long_only=False, fully_invested=False)


def random_prices(seed=0, assets=6, bars=90, freq="ME"):
    random = np.random.default_rng(seed)
    scale = {"ME": 0.05, "W-FRI": 0.025, "B": 0.01}[freq]
    moves = random.normal(0.1, 0.7, (bars, 1)) + random.normal(0, 1, (bars, assets)) * random.uniform(
        0.4, 1.4, assets
    )
    dates = pd.date_range("2001-01-01", periods=bars, freq=freq, name="date").as_unit("us")
    return pd.DataFrame(100 * np.cumprod(1 + scale * moves, axis=0), dates, [f"A{n}" for n in range(assets)])


def with_holes(prices):
    """Daily prices with a late listing, a delisting, halts over a decision and a trade, and a relisting."""
    holed, ends = prices.copy(), np.flatnonzero(np.diff(prices.index.month))
    holed.iloc[:70, 0] = np.nan
    holed.iloc[ends[-3] - 12 :, 1] = np.nan
    holed.iloc[ends[-5] - 1 : ends[-5] + 3, 2] = np.nan
    holed.iloc[ends[-4] + 1 : ends[-4] + 3, 3] = np.nan
    holed.iloc[ends[3] + 4 : ends[3] + 14, 4] = np.nan
    return holed


def market_of(prices, **options):
    shares = pd.Series({name: 1 + int(name[1:]) % 4 for name in prices})
    return bl.Market(prices, **{"caps": prices * shares, "cash_rate": 0.02} | options)


def run_one(strategy, market, **options):
    return bl.Study({"s": strategy}, **options).run(market)


def industries(shared):
    folder = shared / "data" / "french"
    return bl.French(
        folder / "49_Industry_Portfolios_CSV.zip",
        factors=folder / "F-F_Research_Data_Factors_CSV.zip",
        start="1969-07",
    ).load()
