import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import ESTIMATORS, awkward_returns, hedged_returns, real_markets, risk_walk, run_one
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.risk.covariance import DenseCovariance, FactoredCovariance
from blresearch.risk.parity import risk_parity


def shares(matrix, weights):
    contributions = weights * (matrix @ weights)
    return contributions / contributions.sum()


@settings(max_examples=150)
@given(awkward_returns(), st.sampled_from([0.0, 1.0, 3.0]))
def test_budgets_are_met_when_assets_hedge_each_other(returns, spread):
    matrix = returns.cov().to_numpy()
    budgets = np.random.default_rng(len(returns)).lognormal(0, spread, len(matrix))
    weights = risk_parity(DenseCovariance(matrix), budgets)
    assert weights.min() > 0 and weights.sum() == pytest.approx(1)
    assert_allclose(shares(matrix, weights), budgets / budgets.sum(), rtol=1e-8)


@given(st.integers(0, 999), st.integers(1, 60), st.floats(0, 2))
def test_a_factored_covariance_gives_the_weights_of_its_matrix(seed, size, market):
    random = np.random.default_rng(seed)
    exposures, specific = random.normal([market, 0, 0], 1, (size, 3)), random.lognormal(-2, 2, size)
    factored, budgets = FactoredCovariance(exposures, np.eye(3), specific), random.lognormal(size=size)
    weights = risk_parity(factored, budgets)
    assert_allclose(
        shares(exposures @ exposures.T + np.diag(specific), weights), budgets / budgets.sum(), 1e-8
    )


@pytest.mark.parametrize("correlation", [-1.0, -1 + 1e-15])
def test_a_perfect_hedge_has_no_risk_parity(correlation):
    matrix = np.array([[1, 2 * correlation, 0], [2 * correlation, 4, 0], [0, 0, 1]]) / 100
    with pytest.raises(np.linalg.LinAlgError, match="no risk"):
        risk_parity(DenseCovariance(matrix), np.ones(3))


def test_every_date_of_a_study_with_hedges():
    returns = hedged_returns(5, 4, 200, hedges=0.25, spread=0.3)
    weights = run_one(bl.Hold(bl.RiskParity(), bl.Sample(36)), bl.Market(returns=returns)).weights["s"]
    for date, row in weights.iterrows():
        assert_allclose(shares(returns[:date].tail(36).cov().to_numpy(), row.to_numpy()), 0.25, atol=1e-8)


def test_real_panels(shared):
    for market in real_markets(shared).values():
        bars = len(market.panel.days)
        rows = np.linspace(0, bars - 1, 40 if len(market.assets) < 100 else 3).astype(int)
        for kind in ESTIMATORS:
            for _, assets, risk in risk_walk(market, kind(), rows):
                weights = risk_parity(risk, np.ones(len(assets)))
                assert_allclose(shares(risk.matrix, weights), 1 / len(assets), rtol=0, atol=1e-8)
