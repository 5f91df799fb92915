"""Which assets a window covers, and how it is completed for young ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import ESTIMATORS, awkward_prices, hedged_returns, risk_walk
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.risk import young


@settings(max_examples=15)
@given(awkward_prices(assets=(3, 8), bars=(90, 140)), st.sampled_from(ESTIMATORS))
def test_an_expanding_window_does_not_depend_on_the_dates_before(prices, kind):
    market, model = bl.Market(prices), kind("expanding", min_history=12)
    for history, _, risk in list(risk_walk(market, model, range(len(prices))))[::17]:
        ((_, _, afresh),) = risk_walk(market, model, [history.row])
        assert_allclose(risk.matrix, afresh.matrix, rtol=1e-7, atol=1e-12)


def listing_in_turn(bars, assets=12):
    full = hedged_returns(0, assets, bars, "B", tails=30)
    starts = np.linspace(-400, bars - 300, assets)
    return full, full.where(np.arange(bars)[:, None] >= starts)


def test_young_assets_keep_their_own_moments_and_their_correlations():
    full, young = listing_in_turn(2000)
    model = bl.Sample("expanding", min_history=100)
    *_, (_, _, risk) = risk_walk(bl.Market(returns=young), model, range(19, 2000, 20))
    assert_allclose(risk.variances, 252 * young.var())
    assert_allclose(risk.matrix / np.sqrt(np.outer(risk.variances, risk.variances)), full.corr(), atol=0.2)


def test_an_expanding_window_fits_each_listing_a_few_times_however_many_dates(monkeypatch):
    fits, original = [], young._completed
    monkeypatch.setattr(young, "_completed", lambda *given: fits.append(1) or original(*given))
    market = bl.Market(returns=listing_in_turn(3000)[1])
    list(risk_walk(market, bl.Sample("expanding", min_history="1y"), range(0, 3000, 10)))
    assert 10 <= len(fits) <= 3 * 12


@pytest.mark.parametrize("cash", [0.0, "varies"])
def test_assets_that_stop_moving_are_not_covered(cash):
    returns = hedged_returns(1, 3, 400, "W-FRI")
    rates = pd.Series(np.random.default_rng(0).uniform(0, 1e-3, 400) * (cash != 0), returns.index)
    returns["Steps"] = np.repeat([4e-4, 6e-4, 1e-4, 2e-4], 100)
    returns["Bills"] = rates + 1e-4
    returns["Thin"] = returns["A0"].where(np.arange(400) % 3 == 0, 0.0)
    market = bl.Market(returns=returns, cash_returns=rates)
    covered = [set(market.assets[assets]) for _, assets, _ in risk_walk(market, bl.Sample(52), range(400))]
    assert len(covered) == 349 and all(names == {"A0", "A1", "A2", "Thin"} for names in covered)
