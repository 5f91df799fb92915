"""The memo's risk, limits and stress tests, against plain formulas and cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from markets import awkward_returns, market_of, random_prices
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.risk.covariance import FactoredCovariance

PRICES = random_prices(assets=5, bars=110)
CLASSES = {"A0": "Equities", "A1": "Equities", "A2": "Bonds", "A3": "Bonds"}
MARKET = bl.Market(PRICES, categories={"class": CLASSES}, cash_rate=0.03)
POLICY = np.array([0.45, 0.15, 0.2, 0.1, 0.1])
VIEWS = [bl.View({"A0": 1, "A2": -1}, 0.15), bl.View("A3", -0.05)]
SIGMA = bl.estimate_covariance(MARKET, bl.Sample(36)).to_numpy()


def study(shocks=None, **limits):
    policy = bl.FixedWeights(dict(zip(PRICES, POLICY, strict=True)))
    strategy = bl.BlackLitterman(
        bl.Sample(36), prior=policy, views=VIEWS, constraints=bl.Constraints(**limits)
    )
    return bl.Study({"s": strategy}, shocks=shocks)


@settings(max_examples=10, phases=[Phase.generate])
@given(awkward_returns(assets=(3, 8), bars=(30, 40)))
def test_contributions_sum_to_the_risk_of_the_covariance(returns):
    prices = 100 * (1 + returns).cumprod()
    market = market_of(prices, categories={"class": {"A0": "one", "A1": "two"}})
    strategy = bl.BlackLitterman(
        bl.LedoitWolf(20), prior=bl.FixedWeights({"A0": 0.5, "A1": 0.5}), views=bl.View("A0", 0.1)
    )
    today = bl.Study({"s": strategy}).allocate(market)
    covariance = bl.estimate_covariance(market, bl.LedoitWolf(20))
    table = today.table.loc[covariance.index]
    for name, bets in (("volatility", table.weight), ("tracking_error", table.weight - table.benchmark)):
        risk = np.sqrt(bets @ covariance @ bets)
        sums = [each[f"{name}_contribution"].sum() for each in (today.table, today.categories)]
        assert_allclose([*sums, getattr(today, name)], risk, atol=1e-9)


def test_a_contribution_is_the_rise_in_risk_from_scaling_up_a_position():
    today = study().allocate(MARKET)
    bumped = today.weights.to_numpy() * (1 + 1e-7 * np.eye(5))
    slopes = (np.sqrt(np.vecdot(bumped @ SIGMA, bumped)) - today.volatility) / 1e-7
    assert_allclose(today.table.volatility_contribution, slopes, atol=1e-7)
    by_label = today.categories.volatility_contribution["class"]
    assert_allclose(by_label[["Equities", "(none)"]], [slopes[:2].sum(), slopes[4]], atol=1e-7)


def test_a_limit_costs_what_cvxpy_gains_without_it():
    today = study(max_weight=0.5, max_leverage=3).allocate(MARKET)

    def best(cap, floor):
        w = cp.Variable(5)
        utility = today.table.posterior.to_numpy() @ w - 1.25 * cp.quad_form(w, SIGMA)
        limits = [w <= cap, w >= floor, cp.sum(w) == 1, cp.norm1(w) <= 3]
        return cp.Problem(cp.Maximize(utility), limits).solve(cp.CLARABEL)

    wanted = {"max_weight": best(9, 0) - best(0.5, 0), "long_only": best(0.5, -9) - best(0.5, 0)}
    assert today.limits.cost.to_dict() == pytest.approx(wanted, abs=1e-7)
    assert today.limits.cost.is_monotonic_decreasing and today.limits.cost.min() > 1e-6


def test_a_tracking_error_limit_binds_at_the_tracking_error():
    today = study(max_tracking_error=0.01, calibrate=False).allocate(MARKET)
    assert list(today.limits.index) == ["max_tracking_error"] and today.tracking_error == pytest.approx(0.01)


def test_a_calibrated_limit_says_why_it_binds_elsewhere():
    today = study(max_tracking_error=0.01, calibrate=True).allocate(MARKET)
    assert f"risk has been {0.01 / today.tracking_error:.2f} times the ex-ante" in " ".join(today.notes)


def test_unstated_assets_move_by_their_betas():
    shocks = {"one": {"A0": -0.2}, "two": {"Equities": -0.2, "A2": 0.05}}
    today = study(shocks).allocate(MARKET)
    picks = np.array([[0.75, 0.25, 0, 0, 0], [0, 0, 1, 0, 0]])
    both = SIGMA @ picks.T @ np.linalg.solve(picks @ SIGMA @ picks.T, [-0.2, 0.05])
    for name, returns in (("one", -0.2 * SIGMA[0] / SIGMA[0, 0]), ("two", both)):
        found = today.stress.loc[name, ["portfolio", "benchmark"]].astype(float)
        assert_allclose(found, [today.weights @ returns, POLICY @ returns], atol=1e-12)


def test_a_crisis_is_bought_and_held_and_a_younger_asset_moves_by_its_betas():
    growth = PRICES.loc["2009-02-28"] / PRICES.loc["2007-10-31"] - 1
    today = study({"mine": ["2005", "2005"], "old": ["1990", "1991"]}).allocate(MARKET)
    assert (
        list(today.stress.index) == ["mine", "Global financial crisis"]
        and "'old' is left out" in today.notes[-1]
    )
    assert today.stress.portfolio.iloc[1] == pytest.approx(today.weights @ growth)

    young = PRICES.copy()
    young.loc[:"2008-01", "A4"] = np.nan
    market = bl.Market(young)
    held = bl.Study({"s": bl.Hold(bl.EqualWeight(), bl.Sample(20))}).allocate(market)
    sigma = bl.estimate_covariance(market, bl.Sample(20)).to_numpy()
    growth["A4"] = sigma[4, :4] @ np.linalg.solve(sigma[:4, :4], growth[:4])
    assert held.stress.iloc[0][["portfolio", "estimated"]].tolist() == pytest.approx([growth.mean(), 0.2])


@pytest.mark.parametrize(
    ("shock", "message"),
    [
        ({"Equitees": -0.2}, "The shock 'x'.*Did you mean 'Equities'"),
        ({"A0": -20}, "write -0.2"),
        ({"A0": -0.1, "A1": -0.1, "Equities": -0.3}, "cannot all happen"),
        (-0.2, "needs moves as decimals"),
        (["2009", "2008"], "Swap them"),
    ],
)
def test_a_bad_shock_is_explained(shock, message):
    with pytest.raises(bl.ConfigError, match=message):
        study().allocate(MARKET, shocks={"x": shock})


def test_editing_the_shocks_leaves_a_saved_run_the_same_run():
    runs = [study(shocks).run(MARKET).manifest["run"] for shocks in (None, {"x": {"A0": -0.1}})]
    assert runs[0] == runs[1]


def test_a_factored_covariance_is_never_formed_and_its_factors_take_shocks(monkeypatch):
    monkeypatch.setattr(FactoredCovariance, "dense", None)
    market = bl.Simulated(assets=160, years=2, sectors=3, styles=1, frequency="weekly").load()
    risk = bl.FactorRisk(styles=["style1"], categories=["sector"], statistical=0, window="1y")
    limits = bl.Constraints(max_tracking_error=0.02, calibrate=False)
    strategy = bl.BlackLitterman(
        risk, views=bl.Signal("analyst"), confidence=bl.Idzorek(0.1), constraints=limits
    )
    today = bl.Study({"s": strategy}).allocate(market, shocks={"x": {"style1": -0.05}})
    model = bl.estimate_covariance(market, risk)
    betas = (
        model.exposures @ model.factor_covariance["style1"] / model.factor_covariance.loc["style1", "style1"]
    )
    assert today.stress.portfolio["x"] == pytest.approx(-0.05 * today.weights @ betas)
    assert today.tracking_error == pytest.approx(0.02) and today.since is not None


def test_a_strategy_with_no_covariance_is_measured_by_the_default_if_there_is_history():
    equal = bl.Study({"s": bl.Hold(bl.EqualWeight())})
    stated = bl.Study({"s": bl.Hold(bl.EqualWeight(), bl.MinimumVariance().covariance)})
    assert equal.allocate(MARKET).volatility == pytest.approx(stated.allocate(MARKET).volatility)
    short = equal.allocate(bl.Market(PRICES[:4]))
    assert np.isnan(short.volatility) and "too little history" in short.notes[0]
