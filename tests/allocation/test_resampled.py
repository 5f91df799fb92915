"""Michaud's resampling."""

import numpy as np
import pandas as pd
import pytest
from allocation.problems import loadings_of
from markets import FREE, market_of, random_prices, run_one
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.allocation.resampling import Histories

NAMES = list("DACB")
_ROOT = loadings_of(np.random.default_rng(2), 4)
COV, MEAN = pd.DataFrame(_ROOT.T @ _ROOT, NAMES, NAMES), pd.Series([0.12, 0.08, 0.05, 0.0], NAMES)
FIVE_YEARS = {"bars": 60, "periods_per_year": 12}
PRICES = random_prices(1, 6, 70)


@pytest.mark.parametrize("bars", [3, 20])
@pytest.mark.parametrize("rank", [2, 4])
def test_draws_have_the_moments_of_sample_estimates(bars, rank):
    covariance = _ROOT[:rank].T @ _ROOT[:rank]
    histories = Histories(covariance, bars, 2.0, np.array([1, 3, 2, 0]), np.random.default_rng(0))
    errors, drawn = histories.mean_errors(20_000), np.array(list(histories.covariances(8000)))
    scale = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    assert_allclose(np.cov(errors.T) / scale, covariance / 2 / scale, atol=0.02)
    assert_allclose(drawn.mean(axis=0) / scale, covariance / scale, atol=0.04)
    assert_allclose(drawn.var(axis=0), (covariance**2 + scale**2) / (bars - 1), rtol=0.12)
    assert np.linalg.matrix_rank(drawn[0]) == min(rank, bars - 1)


def test_it_agrees_with_simulating_whole_histories():
    histories = np.random.default_rng(5).multivariate_normal(MEAN / 12, COV / 12, (600, 60))
    frames = (pd.DataFrame(history, columns=NAMES) for history in histories)
    expected = np.mean([bl.optimize(12 * frame.mean(), 12 * frame.cov()) for frame in frames], axis=0)
    assert_allclose(bl.optimize(MEAN, COV, draws=3000, **FIVE_YEARS), expected, atol=0.04)
    assert np.abs(bl.optimize(MEAN, COV) - expected).max() > 0.08


def test_unconstrained_weights_show_the_known_bias_of_an_inverse():
    weights = bl.optimize(MEAN * 5, COV, constraints=FREE, draws=4000, bars=24, periods_per_year=1)
    assert_allclose(
        weights, bl.optimize(MEAN * 5, COV, constraints=FREE) * 23 / (24 - 4 - 2), rtol=0.03, atol=0.05
    )


def test_the_average_keeps_a_limit_on_risk():
    limits = bl.Constraints(max_tracking_error=0.02, max_weight=0.3)
    equal = pd.Series(0.25, NAMES)
    active = bl.optimize(MEAN, COV, constraints=limits, benchmark=equal, draws=30, **FIVE_YEARS) - equal
    assert 0.003 < np.sqrt(active @ COV @ active) <= 0.02 and active.max() <= 0.05 + 1e-15
    with pytest.raises(bl.ConfigError, match="draw_covariance"):
        bl.optimize(
            MEAN, COV, constraints=limits, benchmark=equal, draws=9, draw_covariance=True, **FIVE_YEARS
        )


@pytest.mark.parametrize(
    "strategy",
    [
        bl.MeanVariance(bl.Sample(40)),
        bl.MeanVariance(bl.Sample(5)),
        bl.MinimumVariance(bl.LedoitWolf(40)),
        bl.MeanVariance(bl.Sample(40), objective="max_sharpe"),
        bl.BlackLitterman(bl.LedoitWolf(40), views=[bl.Momentum()], confidence=bl.HeLitterman()),
    ],
)
def test_a_decision_depends_on_its_date_and_seed_alone(strategy):
    def weights(prices, seed=0, **options):
        return run_one(bl.Resampled(strategy, 8, seed), market_of(prices), **options).weights["s"]

    whole = weights(PRICES, start="2005")
    part = weights(PRICES.iloc[2:60, [3, 1, 5, 0, 2, 4]], start="2005-04")
    assert_allclose(part[PRICES.columns], whole.loc[part.index], atol=1e-6)
    assert (weights(PRICES, 1, start="2005") - whole).abs().max().max() > 0.01


def test_a_long_history_gives_the_strategy_itself():
    base = bl.MeanVariance(trading_costs=True, constraints=bl.Constraints(max_turnover=0.2))
    strategies = {
        "base": base,
        "long": bl.Resampled(base, 5, history=10**12),
        "short": bl.Resampled(base, 20),
    }
    result = bl.Study(strategies).run(market_of(PRICES))
    assert_allclose(result.weights["long"], result.weights["base"], atol=1e-4)
    assert result.wide("turnover").short.iloc[1:].max() <= 0.2 + 1e-9
    assert (result.weights["short"] > 0).sum().sum() > (result.weights["base"] > 0).sum().sum()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.Resampled(bl.Hold(bl.EqualWeight())), "MeanVariance"),
        (lambda: bl.Resampled(draws=0), "draws"),
        (lambda: bl.Resampled(bl.MinimumVariance(), draw_covariance=False), "no effect"),
        (lambda: bl.Resampled(bl.MeanVariance(constraints=FREE), history=4), "drawn from 4 bars of 6 assets"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(bl.Error, match=message):
        run_one(make(), market_of(PRICES))
