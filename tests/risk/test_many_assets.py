"""The default risk model above 100 assets, where it is a few statistical factors and a diagonal."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from markets import awkward_returns, hedged_returns, real_stocks, risk_walk
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.risk.covariance import DenseCovariance, FactoredCovariance
from blresearch.risk.spiked import spike_shares


def correlations(covariance):
    deviations = np.sqrt(np.diag(covariance))
    return np.asarray(covariance) / np.outer(deviations, deviations)


def test_it_is_the_full_estimator_up_to_a_hundred_assets():
    returns = hedged_returns(0, 100, 150)
    pd.testing.assert_frame_equal(
        bl.estimate_covariance(returns), bl.estimate_covariance(returns, bl.NonlinearCorrelation())
    )


@settings(max_examples=25)
@given(
    awkward_returns(assets=(101, 140), bars=(3, 200)) | awkward_returns(assets=(150, 170), bars=(133, 149))
)
def test_it_keeps_the_variances_is_definite_and_ignores_order_and_scale(returns):
    covariance = bl.estimate_covariance(returns, periods_per_year=12)
    assert_allclose(np.diag(covariance), 12 * returns.var())
    assert np.linalg.eigvalsh(correlations(covariance))[0] > 1e-5
    shuffled = returns.sample(frac=1, axis=1, random_state=0) * np.linspace(0.1, 1, returns.shape[1])
    again = bl.estimate_covariance(shuffled, periods_per_year=12).loc[returns.columns, returns.columns]
    assert_allclose(correlations(again), correlations(covariance), atol=1e-9)


@pytest.mark.parametrize("fault", ["copies", "five distinct assets", "holidays"])
@pytest.mark.parametrize("bars", [60, 200])
def test_redundant_assets_and_bars_leave_it_definite_and_free_of_order(fault, bars):
    returns = hedged_returns(1, 120, bars, "B")
    if fault == "holidays":
        returns.iloc[::5] = 0.0
    else:
        returns[:] = returns.to_numpy()[:, np.arange(120) % (110 if fault == "copies" else 5)]
    found = correlations(bl.estimate_covariance(returns))
    assert np.linalg.eigvalsh(found)[0] > 1e-5
    assert_allclose(correlations(bl.estimate_covariance(returns.iloc[:, ::-1]))[::-1, ::-1], found, atol=1e-7)
    if fault == "five distinct assets":
        assert_allclose(found, returns.corr(), atol=0.01)


@pytest.mark.parametrize("window", [60, 150, "expanding"])
def test_an_estimate_depends_neither_on_earlier_dates_nor_on_later_rows(window):
    returns = hedged_returns(2, 115, 260, "B")
    for late in range(20):
        returns.iloc[: 10 * late, late] = np.nan
    model, forms = bl.ShrunkCorrelation(window, min_history=40), set()
    for history, _, risk in list(risk_walk(bl.Market(returns=returns), model, range(45, 260, 7)))[::5]:
        so_far = bl.Market(returns=returns.iloc[: history.row + 1].dropna(axis=1, how="all"))
        ((_, _, afresh),) = risk_walk(so_far, model, [history.row])
        assert_allclose(correlations(risk.dense().matrix), correlations(afresh.dense().matrix), atol=1e-9)
        forms.add(type(risk))
    assert forms == {DenseCovariance, FactoredCovariance}


@pytest.mark.parametrize(("assets", "bars"), [(120, 500), (300, 60), (200, 200), (600, 400)])
def test_its_minimum_variance_is_as_low_as_the_full_estimator_s_where_the_truth_is_known(assets, bars):
    random = np.random.default_rng(assets)
    sectors = np.eye(10)[random.integers(10, size=assets)]
    loadings = np.column_stack([random.uniform(0.5, 1.5, assets), 0.6 * sectors]) / 100
    specific = random.uniform(0.5, 2.5, assets) / 100
    true, variances = loadings @ loadings.T + np.diag(specific**2), np.zeros(2)
    for _ in range(4):
        returns = random.normal(size=(bars, 11)) @ loadings.T + specific * random.normal(size=(bars, assets))
        for at, model in enumerate([None, bl.NonlinearCorrelation()]):
            estimate = bl.estimate_covariance(returns, model, periods_per_year=252)
            weights = np.linalg.solve(estimate, np.ones(assets))
            variances[at] += weights @ true @ weights / weights.sum() ** 2
    assert variances[0] < 1.02**2 * variances[1]


def test_a_spike_is_shrunk_to_the_true_variance_along_its_sample_eigenvector():
    random, assets, bars, spike = np.random.default_rng(0), 100, 200, 4.0
    shrunk, true = [], []
    for _ in range(40):
        returns = random.normal(size=(bars, assets))
        returns[:, 0] *= np.sqrt(1 + spike)
        values, vectors = np.linalg.eigh(returns.T @ returns / bars)
        shares = spike_shares(values, assets / bars)
        assert not shares[:-3].any()
        shrunk.append(shares[-1] * values[-1])
        true.append(spike * vectors[0, -1] ** 2)
    assert np.mean(shrunk) == pytest.approx(np.mean(true), rel=0.07)


@pytest.mark.parametrize("closed", [2, 5])
def test_holidays_filled_with_zeros_do_not_make_factors_of_noise(closed):
    returns = np.random.default_rng(0).normal(0, 0.01, (70, 300))
    returns[np.arange(70) % 7 < closed] = 0.0
    found = correlations(bl.estimate_covariance(returns, periods_per_year=365))
    assert np.linalg.eigvalsh(found)[0] > 0.75  # The truth is 1.


def test_independent_assets_get_next_to_no_correlation():
    returns = np.random.default_rng(0).normal(0, 0.01, (250, 150))
    found = correlations(bl.estimate_covariance(returns, periods_per_year=252))
    assert np.abs(found - np.eye(150)).max() < 0.04  # The sample's reach 0.25.


def test_strategies_decide_when_every_factor_is_noise():
    returns, model = hedged_returns(0, 110, 203), bl.ShrunkCorrelation(200)
    returns[:200] = np.linalg.qr(returns[:200] - returns[:200].mean())[0] * np.linspace(0.2, 0.6, 110)
    market = bl.Market(returns=returns)
    ((_, _, risk),) = risk_walk(market, model, [np.flatnonzero(market.dates == returns.index[199])[0]])
    assert not risk.loadings.any()
    limited = bl.Constraints(max_tracking_error=0.001)
    tilted = bl.BlackLitterman(
        model, prior=bl.EqualWeight(), views=[bl.Momentum()], confidence=bl.Idzorek(0.5), constraints=limited
    )
    strategies = {
        "least": bl.MinimumVariance(model),
        "tilted": tilted,
        "drawn": bl.Resampled(tilted, draws=2),
    }
    weights = bl.Study(strategies).run(market).weights["least"].iloc[0]
    assert_allclose(weights, (1 / risk.variances) / (1 / risk.variances).sum())


class Matrix:
    """The default's estimate, handed over as a plain matrix."""

    def covariance(self, history):
        returns = history.excess_returns.iloc[-60:].dropna(axis=1)
        return bl.estimate_covariance(returns) if len(returns) == 60 else None


def test_strategies_decide_as_they_do_under_the_same_matrix(tmp_path):
    """The universe grows past 100 assets on the way, so the solvers meet both forms."""
    returns = hedged_returns(5, 104, 66, hedges=0.0, spread=0.2, tails=30)
    returns.iloc[:3, :6] = np.nan
    market, views = bl.Market(returns=returns), {"views": [bl.Momentum()], "confidence": bl.Idzorek(0.5)}
    limited = bl.Constraints(max_tracking_error=0.01)

    def strategies(risk):
        return {
            "least": bl.MinimumVariance(risk),
            "parity": bl.Hold(bl.RiskParity(), covariance=risk),
            "limited": bl.BlackLitterman(risk, prior=bl.EqualWeight(), constraints=limited, **views),
            "predictive": bl.BlackLitterman(risk, prior=bl.EqualWeight(), risk="predictive", **views),
        }

    study = bl.Study(strategies(bl.ShrunkCorrelation()), start=returns.index[59])
    result, dense = study.run(market), bl.Study(strategies(Matrix()), start=returns.index[59]).run(market)
    assert_allclose(result.returns, dense.returns, atol=1e-8)
    found, exact = (each.table("diagnostics", "least").condition_number for each in (result, dense))
    assert_allclose(found, exact, rtol=0.02)
    assert result.table("factor_exposures").empty


def test_minimum_variance_on_real_stocks_is_within_two_percent_of_the_full_estimator_s(shared):
    market, volatilities = real_stocks(shared), []
    for model in (bl.ShrunkCorrelation(), bl.NonlinearCorrelation()):
        returns = []
        for history, assets, risk in risk_walk(market, model, range(756, len(market.dates) - 63, 63)):
            weights = risk.solve(np.ones(len(assets)))
            later = market.panel.excess[history.row + 1 : history.row + 64, assets]
            returns.append(later @ weights / weights.sum())
        volatilities.append(np.std(returns))
    assert volatilities[0] < 1.02 * volatilities[1]
