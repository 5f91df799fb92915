"""Nonlinear shrinkage of the correlations, on the markets that break other estimators."""

import numpy as np
import pytest
from hypothesis import given
from markets import awkward_returns, hedged_returns
from numpy.testing import assert_allclose

import blresearch as bl


def correlations(covariance):
    deviations = np.sqrt(np.diag(covariance))
    return np.asarray(covariance) / np.outer(deviations, deviations)


@given(awkward_returns(assets=(1, 30), bars=(4, 40)))
def test_variances_are_the_sample_s_and_no_portfolio_is_riskless(returns):
    covariance = bl.estimate_covariance(returns)
    assert_allclose(np.diag(covariance), 12 * returns.var())
    assert np.linalg.eigvalsh(correlations(covariance))[0] > 1e-5


@pytest.mark.parametrize(("assets", "bars"), [(8, 120), (90, 30)])
def test_it_is_the_published_estimator_on_standardised_returns(assets, bars):
    returns = hedged_returns(1, assets, bars)
    published = bl.estimate_covariance(0.01 * returns / returns.std(), bl.Nonlinear())
    assert_allclose(correlations(bl.estimate_covariance(returns)), correlations(published), atol=1e-10)


def test_a_hedge_keeps_its_sign_through_a_crash():
    returns = hedged_returns(3, 12, 48, hedges=0.1, tails=30, crash=True)
    assert (returns.corr().to_numpy()[0, 1:] < -0.3).all()
    assert_allclose(correlations(bl.estimate_covariance(returns))[0], returns.corr().iloc[0], atol=0.15)


@pytest.mark.parametrize("bars", [38, 40, 41, 42, 44])
def test_as_many_assets_as_bars(bars):
    """The minimum-variance portfolio stays near the true one, where the published estimator's explodes."""
    random = np.random.default_rng(bars)
    betas = random.uniform(0.5, 1.5, 40)
    true = (np.outer(betas, betas) + np.diag(random.uniform(0.5, 2, 40))) / 1000
    least = 1 / np.linalg.inv(true).sum()
    for returns in random.multivariate_normal(np.zeros(40), true, (8, bars)):
        weights = np.linalg.solve(bl.estimate_covariance(returns, periods_per_year=12), np.ones(40))
        assert weights @ true @ weights / weights.sum() ** 2 < 2.5 * least


@pytest.mark.parametrize("kind", [bl.NonlinearCorrelation, bl.Nonlinear])
def test_copies_of_an_asset_stay_copies(kind):
    returns = hedged_returns(2, 5, 80)
    alone = correlations(bl.estimate_covariance(returns, kind()))
    copied = correlations(bl.estimate_covariance(returns.assign(B=returns.A0, C=2 * returns.A0), kind()))
    assert_allclose(copied[0, -2:], 1)
    assert_allclose(copied[:5, :5], alone, atol=0.05)


@pytest.mark.parametrize("assets", [2, 120])
def test_a_universe_of_nothing_but_copies_has_correlations_of_one(assets):
    copies = np.tile(hedged_returns(2, 5, 80)[["A0"]], assets)
    assert_allclose(correlations(bl.estimate_covariance(copies, periods_per_year=12)), 1, atol=1e-3)


@pytest.mark.parametrize("assets", [55, 100])
def test_holidays_filled_with_zeros_do_not_make_portfolios_riskless(assets):
    returns = hedged_returns(4, assets, 60, "B")
    returns.iloc[::6] = 0.0
    assert np.linalg.eigvalsh(correlations(bl.estimate_covariance(returns)))[0] > 0.02
