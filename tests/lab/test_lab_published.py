"""The figures of RiskAtoms Academy, "Estimation error, shrinkage and Black-Litterman"."""

import numpy as np
import pandas as pd
import pytest
from textbook import FIVE_COVARIANCE, FIVE_MEANS, MARKET, THREE, THREE_COVARIANCE, VIEWS, single_index

import blresearch as bl

HOUSE = pd.Series([0.04, 0.005, 0.03], THREE)


def printed(values, published, last_digit):
    np.testing.assert_allclose(values, published, rtol=0, atol=last_digit / 2 + 1e-9)


def test_three_assets_blended_and_plugged_in():
    options = {"market_premium": 0.03, "tau": 0.05}
    printed(bl.black_litterman(THREE_COVARIANCE, MARKET, VIEWS, **options).risk_aversion, 3.018, 0.001)
    table = 100 * bl.lab.compare_views(THREE_COVARIANCE, MARKET, VIEWS, house_means=HOUSE, **options)
    printed(table.prior, [4.54, 0.28, 4.19], 0.01)
    printed(table.posterior, [4.83, 0.06, 3.41], 0.01)
    printed(table.weight, [63, 22, 0.6], 0.1)
    printed(table.weight.sum(), 85.6, 0.1)
    printed(table.plug_in_mean, [6.5, 0.5, 2], 0.01)
    printed(table.plug_in_weight, [118.4, 91.3, -45.8], 0.1)
    printed(table.plug_in_weight.sum(), 164.0, 0.1)


def test_five_assets_nudged():
    nudged = bl.lab.weight_sensitivity(FIVE_MEANS, FIVE_COVARIANCE, 0.005, risk_aversion="tangency")
    printed(nudged["risk_aversion"], 3.305, 0.001)
    printed(100 * nudged["weight_before"], [29.4, 18.3, 41.8, 13.1, -2.6], 0.1)
    published = [
        [47, 12, 55, 4, -7],
        [23, 26, 45, 9, -3],
        [43, 22, 156, -59, -3],
        [20, 14, -31, 88, -6],
        [25, 18, 41, 10, 5],
    ]
    printed(100 * nudged["weights"], published, 1)
    printed(nudged["change"].loc["Government bonds"], [0.135, 0.035, 1.139, -0.724, -0.003], 0.001)


def test_five_assets_eigenportfolios():
    table = bl.lab.eigenportfolios(FIVE_COVARIANCE)
    printed(table["weights"].iloc[-1], [0.1, 0.03, 0.79, -0.61, 0.01], 0.01)
    printed(100 * table["volatility"].iloc[[-1, 0]], [3.0, 28.5], 0.1)


def test_five_assets_covariance_errors():
    errors = bl.lab.minimum_variance_risk(FIVE_COVARIANCE, 120, draws=2000).covariance_error
    assert errors.tolist() == pytest.approx([0.012, 0.0123], abs=0.0005)


def test_standard_errors():
    table = 100 * bl.lab.standard_errors(0.16, [10, 30, 100])
    printed(table.mean_error, [5.06, 2.92, 1.6], 0.01)
    printed(table.volatility_error[10], 1.0, 0.1)
    assert bl.lab.years_needed(0.16, 0.01).years_for_mean.item() == pytest.approx(256)


def test_shrinkage_experiment():
    """The source does not say how it paired betas with specific volatilities, and the pairing moves the
    volatilities by a point either way. So this is the mean over ten pairings, with wide tolerances."""
    tables = [
        bl.lab.minimum_variance_risk(single_index(seed), [36, 60, 120], seed=seed) for seed in range(10)
    ]
    table = sum(tables) / len(tables)
    sample, shrunk = (table.iloc[first::2] for first in (0, 1))
    volatilities = [each[f"{kind}_volatility"] for each in (sample, shrunk) for kind in ("true", "claimed")]
    published = [[20.8, 6.5, 13.6, 11.7], [15.0, 8.8, 13.1, 11.9], [12.8, 10.2, 12.4, 11.9]]
    np.testing.assert_allclose(100 * np.transpose(volatilities), published, atol=1.5)
    np.testing.assert_allclose(100 * table.best_volatility, 11.5, atol=1.5)
    np.testing.assert_allclose(shrunk.shrinkage, [0.83, 0.7, 0.5], atol=0.1)
