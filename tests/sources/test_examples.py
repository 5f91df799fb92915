"""The example studies that use Yahoo, on made-up replies for their own tickers."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sources.services import walk

import blresearch as bl
from blresearch.sources.universe import read_universe

pytest_plugins = ["sources.services"]
STRATEGIES = Path(__file__).parents[2] / "strategies"


def run(yahoo, name, reply):
    study, source = bl.load_study(STRATEGIES / name)
    yahoo.add("^IRX", pd.Series(1.0, pd.bdate_range("2011", "2016-12-30")), instrumentType="INDEX")
    symbols = read_universe(source.tickers)
    closes = pd.DataFrame({each: walk("2012", "2016-12-30", seed) for seed, each in enumerate(symbols)})
    for symbol in symbols:
        yahoo.add(symbol, closes[symbol], **reply)
    result = study.run(source)
    assert result.returns.notna().all(axis=None)
    assert_allclose(result.weights["black_litterman"].sum(axis=1), 1)
    return result, closes


def test_funds(yahoo):
    result, closes = run(yahoo, "funds.toml", {"instrumentType": "ETF"})
    assert closes.shape[1] == 12
    # The made-up funds are independent and equally volatile.
    assert_allclose(result.weights["risk_parity"], 1 / 12, atol=0.02)
    assert result.weights["sixty_forty"].SPY.to_numpy() == pytest.approx(0.6)


def test_stocks(yahoo):
    result, closes = run(yahoo, "stocks.toml", {"shares": {"2015-11-02": 1e9}})
    weights = result.weights["market"][closes.columns]
    assert closes.shape[1] == 30
    assert weights.index[0] == pd.Timestamp("2015-11-30")
    assert_allclose(weights, closes.div(closes.sum(axis=1), axis=0).loc[weights.index])
