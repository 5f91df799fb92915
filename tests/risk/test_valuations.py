"""Assets that are valued less often than the market has bars, and appraisals that are smoothed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import industries, random_prices, run_one
from numpy.testing import assert_allclose, assert_array_equal

import blresearch as bl

MONTHLY, DAILY = random_prices(1, 4, 363).iloc[2:], random_prices(1, 4, 900, "B")["2001-03-30":]


def quarterly(prices, fund="A3", smoothing=0.0):
    """With one asset's price on the last bar of each quarter alone."""
    values = prices[fund].groupby(prices.index.to_period("Q")).tail(1)
    returns = values.pct_change().fillna(0).ewm(alpha=1 - smoothing, adjust=False).mean()
    return prices.assign(**{fund: values.iloc[0] * (1 + returns).cumprod()})


def beta_and_volatility(prices, model=None, **options):
    covariance = bl.estimate_covariance(bl.Market(prices, **options), model)
    matrix = (covariance if isinstance(covariance, pd.DataFrame) else covariance.to_frame()).to_numpy()
    return matrix[3, :3].mean() / matrix[:3, :3].mean(), matrix[3, 3] ** 0.5


@pytest.mark.parametrize("prices", [MONTHLY[:60], DAILY])
def test_a_fund_is_held_between_valuations_and_traded_only_on_them(prices):
    reported = quarterly(prices)
    market = bl.Market(reported, cash_rate=0.05, delisting_returns=-0.5)
    assert [each.kind for each in market.events if each.asset == "A3"] == ["sparse_prices"]
    assert_allclose(market.returns.A3, reported.A3.ffill().pct_change()[1:], atol=1e-15)
    result = run_one(bl.Hold(bl.EqualWeight()), market)
    weights = result.weights["s"].A3["2001-06":]
    valued = reported.A3[weights.index].notna()
    assert_allclose(weights[valued], 0.25)
    assert (abs(weights[~valued] - 0.25).between(1e-9, 0.1)).all()
    assert "unfilled" not in set(result.table("events").query("date > '2001-06-01'").kind)
    assert bl.Market(reported, skip_checks=["sparse_prices"]).panel.delisted.sum() > 10


def test_a_fund_may_miss_a_valuation_but_ends_after_two():
    reported = quarterly(MONTHLY[:70])
    reported.iloc[[30, *range(46, 70)], 3] = np.nan
    assert np.flatnonzero(bl.Market(reported).panel.delisted[:, 3]).tolist() == [45 + 8]


def test_a_valuation_on_a_weekend_is_kept():
    values = DAILY.A3.resample("QE").last()[:-1]
    assert (values.index.day_of_week > 4).any()
    for table, name in ((values, "prices"), (values.pct_change(), "returns")):
        others = (DAILY if name == "prices" else DAILY.pct_change()).drop(columns="A3")
        returns = bl.Market(**{name: pd.concat([others, table], axis=1, sort=True)}).returns.A3.dropna()
        assert_allclose(returns[returns != 0], values.pct_change()[1:])


def test_a_stray_quote_gives_a_later_listing_no_history():
    prices = DAILY.copy()
    prices.iloc[1:200, 3] = np.nan
    assert bl.Market(prices).panel.age[250, 3] == 50


@pytest.mark.parametrize("filled", [False, True])
@pytest.mark.parametrize("model", [None, bl.Sample("expanding"), bl.FactorRisk(halflife="10y")])
def test_risk_is_that_of_the_unseen_returns(model, filled):
    prices = MONTHLY.assign(A3=(1 + MONTHLY.pct_change().fillna(0).iloc[:, :3].mean(axis=1)).cumprod())
    reported = quarterly(prices).ffill() if filled else quarterly(prices)
    assert_allclose(beta_and_volatility(reported, model), beta_and_volatility(prices, model), rtol=0.1)


def test_the_betas_and_own_risk_are_those_of_a_regression_on_quarters():
    covariance = bl.estimate_covariance(bl.Market(quarterly(MONTHLY)), bl.Sample()).to_numpy()
    others = MONTHLY.pct_change()[1:].resample("QE").sum().iloc[:, :3].assign(constant=1.0)
    slopes, squares, *_ = np.linalg.lstsq(others, MONTHLY.A3[::3].pct_change()[1:])
    betas = np.linalg.solve(covariance[:3, :3], covariance[:3, 3])
    assert_allclose(betas, slopes[:3], atol=0.01)
    assert covariance[3, 3] - betas @ covariance[:3, 3] == pytest.approx(4 * squares[0] / 120, rel=0.02)


def test_unsmoothing_is_geltners_and_leaves_the_ledger_alone():
    returns = MONTHLY.pct_change()[1:]
    returns["A3"] = returns.A3.ewm(alpha=0.5, adjust=False).mean()
    market = bl.Market(returns=returns, unsmooth=["A3"])
    memory = returns.A3.autocorr()
    expected = returns.assign(A3=(returns.A3 - memory * returns.A3.shift()) / (1 - memory))[-60:]
    assert_allclose(bl.estimate_covariance(market, bl.Sample(60)), 12 * expected.cov(), rtol=0.02)
    assert_allclose(market.returns, returns)
    with pytest.raises(bl.DataError, match="Unknown assets in unsmooth"):
        bl.Market(returns=returns, unsmooth=["Property"])


def test_a_deposit_that_is_credited_quarterly_is_no_fund():
    deposit = 1.0125 ** (np.arange(len(MONTHLY)) // 3)
    assert bl.Market(MONTHLY.assign(A3=deposit)).panel.priced.all()


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(26, 70), st.booleans(), st.booleans())
def test_no_estimate_depends_on_a_later_row(seed, cut, filled, irregular):
    prices, random = random_prices(seed, 5, 72), np.random.default_rng(seed)
    for fund in ("A3", "A4"):
        prices[fund] = prices[fund].where(random.random(72) < 0.4 if irregular else np.arange(72) % 3 == 0)
    prices = prices.ffill() if filled else prices
    strategy = bl.MinimumVariance(bl.ShrunkCorrelation(24))
    whole, part = (run_one(strategy, bl.Market(prices[:n], unsmooth=["A4"])) for n in (72, cut))
    assert_array_equal(part.weights["s"], whole.weights["s"].loc[part.weights["s"].index])


def test_a_past_crisis_moves_a_fund_by_its_betas_unless_it_was_valued_at_both_ends():
    shocks = {"between": ["2010-01", "2010-02"], "whole": ["2010-01", "2010-03"]}
    study = bl.Study({"s": bl.Hold(bl.RiskParity())}, shocks=shocks)
    today = study.allocate(bl.Market(quarterly(MONTHLY[:151])))
    assert_allclose(today.stress.estimated[list(shocks)], [today.weights["A3"], 0])


@pytest.mark.parametrize("smoothing", [0, 0.6])
def test_a_real_quarterly_holding_gives_the_portfolio_its_true_volatility(shared, smoothing):
    names = ["Food", "Util", "Banks", "Oil", "Chips", "RlEst"]
    prices, weights = (1 + industries(shared).returns[names]).cumprod(), np.array([0.17] * 5 + [0.15])
    reported, unsmooth = quarterly(prices, "RlEst", smoothing)[2:], ["RlEst"] * bool(smoothing)
    covariance = bl.estimate_covariance(bl.Market(reported, unsmooth=unsmooth))
    true = (prices.pct_change() @ weights).std() * np.sqrt(12)
    assert np.sqrt(weights @ covariance @ weights) == pytest.approx(true, rel=0.1)
