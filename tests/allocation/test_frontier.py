"""The efficient frontier, a target return, and the returns that holdings imply."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from markets import FREE, awkward_returns, hedged_returns, run_one
from numpy.testing import assert_allclose

import blresearch as bl

EXACT = {"tol_gap_abs": 1e-13, "tol_gap_rel": 1e-13, "tol_feas": 1e-13}
RETURNS = hedged_returns(5, 6, 90, hedges=0.2, spread=0.3, tails=30)
MARKET = bl.Market(returns=RETURNS)
COVARIANCE = 12 * RETURNS.tail(60).cov()
MEAN = pd.Series([0.01, 0.03, 0.05, 0.04, 0.07, 0.02], RETURNS.columns)
EQUAL = pd.Series(1 / 6, RETURNS.columns)
GROUP = bl.Group(["A2", "A4"], max_weight=0.5)


def estimates(size):
    covariance = 12 * hedged_returns(size, size, 200, hedges=0.1, spread=0.3, tails=30).cov()
    return pd.Series(np.random.default_rng(size).uniform(0, 0.08, size), covariance.index), covariance


@pytest.mark.parametrize("size", [6, 45])
@pytest.mark.parametrize(
    ("limits", "oracle"),
    [
        ({}, lambda w: [w >= 0, cp.sum(w) == 1]),
        (
            {"max_weight": 0.3, "groups": GROUP},
            lambda w: [w >= 0, w <= 0.3, cp.sum(w) == 1, w[2] + w[4] <= 0.5],
        ),
        ({"long_only": False, "max_leverage": 1.6}, lambda w: [cp.norm1(w) <= 1.6, cp.sum(w) == 1]),
        ({"max_cash": 0.5}, lambda w: [w >= 0, cp.sum(w) <= 1, cp.sum(w) >= 0.5]),
    ],
)
def test_it_is_cvxpys(size, limits, oracle):
    mean, covariance = estimates(size)
    found = bl.frontier(mean[::-1], covariance, bl.Constraints(**limits), points=6)
    weights, target, returns = cp.Variable(size), cp.Parameter(), found.table.expected_return
    risk = cp.Minimize(1e3 * cp.quad_form(weights, covariance.to_numpy()))
    least = cp.Problem(risk, [*oracle(weights), mean.to_numpy() @ weights >= target])
    for point, target.value in enumerate([-1, *returns[1:-1]]):
        least.solve(cp.CLARABEL, **EXACT)
        assert_allclose(found.weights.loc[point], weights.value, rtol=0, atol=1e-7)
    cp.Problem(cp.Maximize(mean.to_numpy() @ weights), oracle(weights)).solve(cp.CLARABEL, **EXACT)
    assert_allclose(returns, np.linspace(returns[0], mean @ weights.value, 6), rtol=0, atol=1e-7)


def test_its_figures_and_chart():
    limits, held = bl.Constraints(max_tracking_error=0.02), pd.Series({"A0": 0.5, "A3": 0.5})
    found = bl.frontier(MEAN, COVARIANCE, limits, 5, benchmark=EQUAL, previous=held)
    weights = pd.concat([found.weights, pd.DataFrame([held, EQUAL], ["holdings", "benchmark"])]).fillna(0)
    table, window = pd.concat([found.table, found.portfolios]), RETURNS.tail(60)
    assert_allclose(table.expected_return, weights @ MEAN)
    assert_allclose(table.volatility, (window @ weights.T).std() * 12**0.5)
    assert_allclose(table.sharpe, table.expected_return / table.volatility)
    assert_allclose(table.tracking_error, (window @ (weights - EQUAL).T).std() * 12**0.5, atol=1e-12)
    assert_allclose(found.table.tracking_error[[0, 4]], 0.02)
    traces = {trace.name: trace for trace in found.plot().data}
    assert_allclose(traces["Frontier"].x, found.table.volatility)
    assert traces["Holdings"].y[0] == pytest.approx(0.025)


def test_with_no_bounds_it_is_mertons_hyperbola():
    table = bl.frontier(MEAN, COVARIANCE, bl.Constraints(long_only=False)).table
    (a, b), (_, c) = (both := np.array([MEAN, np.ones(6)])) @ np.linalg.solve(COVARIANCE, both.T)
    returns = table.expected_return
    assert_allclose(table.volatility**2, (c * returns**2 - 2 * b * returns + a) / (a * c - b**2))
    assert returns.iloc[-1] >= 0.07 - 1e-12
    assert_allclose(bl.frontier(MEAN, COVARIANCE, FREE).table.sharpe[1:], a**0.5)


@pytest.mark.parametrize("limits", [{"max_assets": 2}, {"max_cvar": 0.05}, {"max_volatility": 0.08}])
def test_each_point_is_the_portfolio_for_its_target_return(limits):
    extra = {"scenarios": RETURNS} if "max_cvar" in limits else {}
    limits = bl.Constraints(**limits)
    found = bl.frontier(MEAN, COVARIANCE, limits, 4, **extra)
    for point in (1, 2):
        target = np.linspace(*found.table.expected_return.iloc[[0, -1]], 4)[point]
        weights = bl.optimize(MEAN, COVARIANCE, constraints=limits, target_return=target, **extra)
        assert_allclose(found.weights.loc[point], weights, atol=1e-5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(awkward_returns())
def test_no_random_portfolio_beats_it(returns):
    mean, covariance = (12 * returns.mean()).clip(-0.3, 0.3), 12 * returns.cov()
    table = bl.frontier(mean, covariance, points=9).table
    others = np.random.default_rng(0).dirichlet(np.full(len(mean), 0.3), 200)
    risks, gains = np.sqrt(np.vecdot(others @ covariance.to_numpy(), others)), others @ mean.to_numpy()
    assert table.volatility.is_monotonic_increasing
    assert table.expected_return.iloc[-1] == pytest.approx(mean.max(), abs=1e-7)
    for gain, risk in zip(table.expected_return, table.volatility, strict=True):
        assert (risks[gains >= gain] >= risk - 1e-9).all()


def test_a_strategy_meets_its_target_return_after_fees_with_the_least_variance():
    strategy = bl.BlackLitterman(bl.Sample(60), MEAN, target_return=0.05)
    today = bl.Study({"s": strategy}, fee_bps={"A4": 100}).allocate(MARKET)
    net = MEAN - 0.01 * (MEAN.index == "A4")
    weights = cp.Variable(6, nonneg=True)
    limits = [cp.sum(weights) == 1, net.to_numpy() @ weights >= 0.05]
    cp.Problem(cp.Minimize(cp.quad_form(weights, COVARIANCE.to_numpy())), limits).solve(cp.CLARABEL, **EXACT)
    assert_allclose(today.weights, weights.value, atol=1e-7)
    assert today.frontier().table.expected_return[0] < 0.04


def test_a_backtest_meets_it_on_each_date_and_is_attributed():
    views = [bl.Momentum(12, 1), bl.Reversal(3), bl.View("A4", 0.1)]
    strategy = bl.BlackLitterman(bl.Sample(60), MEAN, views, bl.Idzorek(0.005), target_return=0.045)
    result = run_one(strategy, MARKET)
    means = result.table("expected_returns").pivot(index="date", columns="asset", values="posterior")
    assert_allclose((result.weights["s"] * means).sum(axis=1), 0.045)
    assert result.scorecard.contribution.notna().all()


def test_todays_portfolio_is_on_todays_frontier_and_holdings_imply_returns():
    limits, held = bl.Constraints(max_weight=0.4), pd.Series({"A0": 0.2, "A1": 0.3, "A4": 0.5})
    strategy = bl.BlackLitterman(
        bl.Sample(60), bl.EqualWeight(), bl.View("A4", 0.1), constraints=limits, risk_aversion=4
    )
    today = pickle.loads(pickle.dumps(bl.Study({"s": strategy}).allocate(MARKET, holdings=held)))
    found = today.frontier(400)
    target = found.portfolios.loc["target"]
    assert list(found.portfolios.index) == ["target", "holdings", "benchmark"]
    assert target.volatility == pytest.approx(today.volatility)
    curve = np.interp(target.expected_return, found.table.expected_return, found.table.volatility)
    assert target.volatility == pytest.approx(curve, abs=1e-6)
    best = bl.optimize(today.implied_returns, COVARIANCE, 4, FREE)
    assert_allclose(best, held.reindex(best.index, fill_value=0), atol=1e-10)


def test_an_index_is_marked_with_all_of_its_risk():
    index = RETURNS.mean(axis=1) + np.random.default_rng(0).normal(0, 0.01, len(RETURNS))
    today = bl.Study({"s": bl.BlackLitterman(bl.Sample(60), bl.Index(index))}).allocate(MARKET)
    marks = today.frontier().portfolios
    assert marks.volatility.benchmark == pytest.approx(index.tail(60).std() * 12**0.5)
    assert marks.tracking_error.tolist()[:: len(marks) - 1] == pytest.approx([today.tracking_error, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.frontier(MEAN, COVARIANCE, bl.Constraints(max_weight=0.1)), "together: .*max_weight"),
        (lambda: bl.frontier(MEAN, COVARIANCE, points=1), "points must be"),
        (lambda: bl.frontier(MEAN, COVARIANCE, 25), "must be a Constraints"),
        (
            lambda: bl.frontier(MEAN, COVARIANCE, bl.Constraints(max_tracking_error=0.02)),
            "benchmark is required",
        ),
        (lambda: bl.frontier(100 * MEAN, COVARIANCE), "percent"),
        (lambda: bl.optimize(MEAN, COVARIANCE, target_return=0.08), "expected return over cash is at most 7"),
        (lambda: bl.optimize(MEAN, COVARIANCE, target_return=5), "write 0.05"),
        (lambda: bl.MeanVariance(target_return=0.05, target_volatility=0.1), "Leave out"),
        (lambda: run_one(bl.Resampled(bl.MeanVariance(target_return=0.01)), MARKET), "may not reach"),
        (lambda: bl.Study({"s": bl.MinimumVariance()}).allocate(MARKET).frontier(), "no expected returns"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(bl.Error, match=message):
        call()
