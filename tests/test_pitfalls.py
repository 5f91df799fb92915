"""Faults that users meet in other portfolio libraries, one test for each."""

import numpy as np
import pandas as pd
import pytest
from markets import FREE, market_of, random_prices, run_one
from numpy.testing import assert_allclose

import blresearch as bl

PRICES = random_prices(7, 5, 100)
MARKET = market_of(PRICES)
COV = bl.estimate_covariance(PRICES.pct_change())
WEIGHTS = pd.Series([0.4, 0.25, 0.2, 0.1, 0.05], COV.index)


def test_inputs_in_another_order_align_by_label():
    views = pd.Series([0.1, 0.0, 0.05, -0.02, 0.08], COV.index)
    straight = bl.black_litterman(COV, WEIGHTS, views)
    assert_allclose(bl.black_litterman(COV, WEIGHTS[::-1], views[::-1]).mean, straight.mean)
    assert_allclose(
        bl.optimize(straight.mean[::-1], COV)[COV.index], bl.optimize(straight.mean, COV), atol=1e-12
    )
    with pytest.raises(bl.Error, match="'A4'"):
        bl.black_litterman(COV, WEIGHTS.iloc[:-1])


def test_raw_caps_are_normalised():
    assert_allclose(bl.black_litterman(COV, WEIGHTS * 3e12).prior, 2.5 * COV @ WEIGHTS)


def test_no_views_and_one_risk_aversion_give_exactly_the_benchmark():
    posterior = bl.black_litterman(COV, WEIGHTS, risk_aversion=4)
    assert_allclose(posterior.weights(), WEIGHTS, atol=1e-15)
    assert_allclose(bl.optimize(posterior.mean, COV, risk_aversion=4), WEIGHTS, atol=1e-10)


def test_bearish_weights_are_never_renormalised():
    posterior = bl.black_litterman(COV, WEIGHTS, [bl.View("A0", -0.4, confidence=1)])
    assert posterior.weights().sum() < 0
    assert_allclose(posterior.weights(), np.linalg.solve(2.5 * COV, posterior.mean))


def test_the_cash_rate_is_not_added_to_a_view():
    strategy = bl.BlackLitterman(views=[bl.View("A0", 0.1, confidence=1)])
    result = run_one(strategy, market_of(PRICES, cash_rate=0.04))
    assert_allclose(result.expected_returns.query("asset == 'A0'").posterior, 0.1)


def test_a_confidence_always_counts_and_an_idle_argument_is_an_error():
    low, high = (
        bl.black_litterman(COV, WEIGHTS, [bl.View("A0", 0.3, confidence=c)]).mean.A0 for c in (0.1, 0.9)
    )
    assert high > low + 0.1
    with pytest.raises(bl.Error, match="only one of"):
        bl.View("A0", 0.1, confidence=0.5, variance=0.01)
    with pytest.raises(bl.Error, match="not both"):
        bl.BlackLitterman(risk_aversion=3, market_premium=0.04)


def test_a_nan_forecast_is_no_view_and_a_certain_view_is_exact():
    gappy = bl.black_litterman(COV, WEIGHTS, pd.Series({"A0": np.nan, "A1": 0.1}), confidence=bl.Idzorek(1))
    assert_allclose(gappy.mean, bl.black_litterman(COV, WEIGHTS, [bl.View("A1", 0.1, variance=0)]).mean)
    assert pytest.approx(0.1) == gappy.mean.A1


def test_weights_earn_the_return_that_follows_their_date():
    returns = PRICES.pct_change().iloc[1:]
    result = run_one(
        bl.MeanVariance(forecasts=[bl.HistoricalMean(1)]), bl.Market(returns=returns), cost_bps=0
    )
    assert_allclose(result.returns.s, (result.weights["s"] * returns.shift(-1)).dropna().sum(axis=1))


def test_a_late_listing_neither_cuts_the_panel_nor_gets_zeros():
    late = PRICES.copy()
    late.iloc[:30, 0] = np.nan
    weights = run_one(bl.Hold(bl.InverseVolatility(), bl.Sample(24)), bl.Market(late)).weights["s"]
    assert weights.index[0] == PRICES.index[24]
    assert weights.index[weights.A0 > 0][0] == PRICES.index[54]
    inverse = 1 / PRICES.pct_change().iloc[31:55].std()
    assert_allclose(weights.loc[PRICES.index[54]], inverse / inverse.sum())


def test_a_delisting_is_neither_foreseen_nor_held_for_ever():
    gone = PRICES.copy()
    gone.iloc[50:, 0] = np.nan
    result = run_one(
        bl.Hold(bl.EqualWeight()), bl.Market(gone, delisting_returns=-0.5, max_gap=0), cost_bps=0
    )
    assert result.weights["s"].A0.iloc[49:51].tolist() == [0.2, 0]
    assert result.returns.s[PRICES.index[50]] == pytest.approx(
        0.2 * (-0.5 + PRICES.pct_change().iloc[50, 1:].sum())
    )


def test_costs_are_charged_on_trades_and_not_on_days():
    result = run_one(bl.Hold(bl.EqualWeight()), bl.Market(random_prices(0, 4, 200, "B")))
    table = result.table("returns")
    assert (table.cost > 0).sum() == len(result.weights["s"])
    assert_allclose(table.cost, 0.001 * table.turnover, rtol=0.01)


def test_a_turnover_limit_is_on_the_total():
    strategy = bl.MeanVariance(forecasts=[bl.Reversal()], constraints=bl.Constraints(max_turnover=0.1))
    assert run_one(strategy, MARKET).table("returns").turnover.iloc[1:].max() == pytest.approx(0.1, abs=1e-8)


def test_an_infeasible_date_is_an_error_or_an_event():
    shrinking = PRICES.copy()
    shrinking.iloc[80:, 0] = np.nan
    market, cap = market_of(shrinking, max_gap=0), bl.Constraints(max_weight=0.22)
    with pytest.raises(bl.InfeasibleError, match=f"'s' on {PRICES.index[80]:%Y-%m-%d}.*max_weight"):
        run_one(bl.BlackLitterman(constraints=cap), market)
    result = run_one(bl.BlackLitterman(constraints=cap, on_failure="hold"), market)
    assert result.events.query("kind == 'infeasible'").date.tolist() == PRICES.index[80:-1].tolist()
    assert_allclose(result.wide("turnover").s.loc[PRICES.index[81] :], 0, atol=1e-14)


def test_copies_of_a_model_give_the_same_tilt():
    market = bl.Simulated(assets=15, years=25, frequency="monthly", alpha=0.2)
    copies = {str(n): bl.BlackLitterman(views=[bl.Momentum()] * n, constraints=FREE) for n in (0, 1, 3)}
    weights = bl.Study(copies).run(market).weights
    assert (weights["1"] - weights["0"]).abs().max().max() > 0.01
    assert_allclose(weights["3"], weights["1"], atol=1e-6)


def test_wrong_units_name_their_likely_cause():
    with pytest.raises(bl.Error, match="percent"):
        bl.Market(returns=100 * PRICES.pct_change())
    with pytest.raises(bl.Error, match="prices"):
        bl.Market(returns=PRICES)
    with pytest.raises(bl.Error, match=r"For 6%, write 0\.06"):
        bl.black_litterman(COV, WEIGHTS, [bl.View("A0", 6)])
    with pytest.raises(bl.Error, match=r"For 6%, write 0\.06"):
        bl.BlackLitterman(views=[bl.View("A0", 6)])
    with pytest.raises(bl.Error, match=r"write 10 for 0\.001"):
        run_one(bl.Hold(bl.EqualWeight()), MARKET, cost_bps=0.001)
