"""Brinson attribution, against a case worked by hand and against the returns that it must add up to."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import FREE, random_prices
from numpy.testing import assert_allclose

import blresearch as bl

SECTORS = {"A0": "Banks", "A1": "Banks", "A2": "Mines", "A3": "Mines"}
EQUAL = bl.Hold(bl.EqualWeight())


def run(weights, sectors=SECTORS, **options):
    """Twelve months in which the four assets earn 4%, 0%, 1% and -1% each month."""
    dates = pd.date_range("1999-12-31", periods=13, freq="ME")
    returns = pd.DataFrame([[0.04, 0, 0.01, -0.01]] * 13, dates, list(SECTORS))
    strategies = {"fund": bl.Hold(bl.FixedWeights(weights, normalize=False)), "equal": EQUAL}
    market = bl.Market(returns=returns, categories={"sector": sectors})
    return bl.Study(strategies, benchmark="equal").run(market, **options)


def test_a_case_worked_by_hand(tmp_path):
    """The benchmark makes 2% in banks, 0% in mines and 1% in all. The fund makes 3% and 1%, and has cash."""
    result = run({"A0": 0.45, "A1": 0.15, "A2": 0.3}, out=tmp_path)
    table = result.brinson("fund", by="sector")
    assert table.index.tolist() == ["Banks", "Mines", "Cash"] and table.attrs == {"benchmark": "equal"}
    assert_allclose(table[["weight", "benchmark"]], [[0.6, 0.5], [0.3, 0.5], [0.1, 0]], atol=1e-12)
    monthly = [[0.001, 0.005, 0.001, 0.007], [0.002, 0.005, -0.002, 0.005], [-0.001, 0, 0, -0.001]]
    assert_allclose(table.iloc[:, 2:] / 12, monthly, atol=1e-12)


def test_a_pair_within_a_sector_is_selection_and_has_no_interaction():
    row = run({"A0": 0.5, "A1": -0.499, "A2": 0.999}).brinson("fund").loc["Banks"]
    assert row.interaction == 0 and row.selection == pytest.approx(12 * (0.02 - 0.001 * 0.02))


def test_a_label_counts_from_the_decision_that_knew_it():
    rows = [("1999-01-01", "A0", "Banks"), ("1999-01-01", "A1", "Banks"), ("2000-09-15", "A0", "Mines")]
    sectors = pd.DataFrame(rows, columns=["date", "asset", "sector"])
    table = run({"A0": 1}, sectors).brinson("fund")
    assert table.weight.to_dict() == pytest.approx({"Banks": 9 / 12, "Mines": 3 / 12, "Unlabelled": 0})


@settings(max_examples=8)
@given(seed=st.integers(0, 99), named=st.booleans(), rebalance=st.sampled_from([1, 3]))
def test_the_effects_sum_to_the_active_return_before_costs(seed, named, rebalance):
    prices = random_prices(seed, assets=5, bars=40)
    prices.iloc[:20, 4] = np.nan
    strategy = bl.BlackLitterman(
        bl.LedoitWolf(12), bl.EqualWeight(), [bl.Reversal()], confidence=bl.Idzorek(0.005), constraints=FREE
    )
    market = bl.Market(prices, cash_rate=0.03, categories={"sector": SECTORS})
    holds = {"fixed": bl.Hold(bl.FixedWeights({"A0": 0.5, "A1": 0.5}))} if named else {}
    study = bl.Study({"bl": strategy} | holds, rebalance, cost_bps=0, benchmark="fixed" if named else None)
    result = study.run(market)
    rows = result.table("returns", "bl")[["return", "benchmark_return"]]
    periods = result.trade_dates.dropna().searchsorted(result.returns.index)
    own, benchmark = (1 + rows).groupby(periods).prod().sum()
    assert result.brinson("bl").total.sum() == pytest.approx(12 * (own - benchmark) / len(rows), abs=1e-10)


def test_what_cannot_be_split_is_refused():
    with pytest.raises(bl.ConfigError, match="Did you mean 'sector'"):
        run({"A0": 1}).brinson("fund", by="sectors")
    with pytest.raises(bl.ConfigError, match="'fund' was ruined"):
        run({"A3": 101, "A1": -100}).brinson("fund")
    study = bl.Study({"least": bl.MinimumVariance(bl.Sample(12))})
    with pytest.raises(bl.ConfigError, match="Give the market categories="):
        study.run(bl.Market(random_prices(bars=20))).brinson("least")
    with pytest.raises(bl.ConfigError, match="Add a Hold"):
        study.run(bl.Market(random_prices(bars=20), categories={"sector": SECTORS})).brinson("least")
