"""Halts against absences from the data, and the short cuts that building a market takes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import random_prices, run_one
from numpy.testing import assert_allclose, assert_array_equal

import blresearch as bl
from blresearch.market.listings import Delistings, GapRules, follow_listings

MONTHLY = random_prices(4, 5, 100)


@pytest.mark.parametrize("multiple", [0.4, 3.0])
@pytest.mark.parametrize(
    ("months", "out_until", "max_gap", "borne"),
    [
        (24, None, None, True),
        (25, None, None, False),
        (30, None, 30, True),
        (7, 0, None, True),
        (12, 0, None, False),
        (12, 6, None, True),  # It has prices while it is not a member, so it was halted.
    ],
)
def test_holders_bear_a_halt_but_not_an_absence(months, out_until, max_gap, borne, multiple):
    prices, back = 100 + MONTHLY / 1e6, 20 + months
    prices.iloc[20:back, 2], prices.iloc[back:, 2] = np.nan, multiple * prices.iloc[back:, 2]
    members = None
    if out_until is not None:
        members = pd.DataFrame(True, prices.index, prices.columns)
        members.iloc[23 : back + out_until, 2] = False
    market = bl.Market(prices, members=members, max_gap=max_gap)
    result = run_one(bl.Hold(bl.EqualWeight()), market, cost_bps=0)
    assert result.wealth["s"].iloc[-1] == pytest.approx(1 + borne * 0.2 * (multiple - 1), abs=1e-4)
    assert any("new listing" in event.detail for event in market.events) != borne


@given(st.integers(0, 12), st.integers(0, 12), st.integers(0, 2), st.sampled_from([(1, 1), (0, 1), (0, 0)]))
def test_an_unbroken_run_of_quotes_gives_what_following_the_asset_would(first, stop, max_gap, kind):
    values = np.full((12, 1), np.nan)
    values[first:stop, 0] = np.linspace(0.1, 0.2, 12)[first:stop]
    if kind == (0, 1):
        values[0] = np.nan
    rules, assumed = GapRules(bool(kind[0]), kind[1], 12, max_gap, True, True), np.array([-0.3])
    followed = follow_listings(values, rules, Delistings(assumed, {0: {}}))
    for one, other in zip(follow_listings(values, rules, Delistings(assumed, {})), followed, strict=True):
        assert_array_equal(one, other)


@pytest.mark.parametrize("blanks", [0, 1, 4, 60])
def test_blanks_in_caps_for_every_bar_move_with_the_price(blanks):
    caps = 7 * MONTHLY
    caps.iloc[30 : 30 + blanks, 1] = np.nan
    assert_allclose(bl.Market(MONTHLY, caps=caps).caps, 7 * MONTHLY)


def test_an_asset_that_the_risk_model_leaves_out_is_reported_once():
    market = bl.Market(MONTHLY.assign(deposit=1.002 ** np.arange(len(MONTHLY))))
    known = pd.DataFrame(0.05 * np.eye(4), MONTHLY.columns[:4], MONTHLY.columns[:4])
    supplied = bl.SuppliedRisk(covariance={MONTHLY.index[0]: known}, periods_per_year=1)
    study = bl.Study({"own": bl.MinimumVariance(bl.Sample(24)), "vendor": bl.MinimumVariance(supplied)})
    events = study.run(market).events.query("kind == 'no_risk'")
    assert events.groupby("strategy", observed=True).asset.agg(list).to_dict() == {
        "own": ["deposit"],
        "vendor": ["A4", "deposit"],
    }
    assert "stopped changing" in events.detail[events.strategy == "own"].item()


@pytest.mark.parametrize("as_returns", [False, True])
def test_padding_before_a_listing_does_not_make_an_asset_seem_safe(as_returns):
    late = MONTHLY.copy()
    late.iloc[:40, 0] = np.nan
    padded = bl.Market(returns=late.pct_change().fillna(0)) if as_returns else bl.Market(late.bfill())
    strategy = bl.Hold(bl.RiskParity(), bl.Sample(30))
    found, true = (run_one(strategy, each).weights["s"] for each in (padded, bl.Market(late)))
    assert found.A0[: MONTHLY.index[70]].max() == 0
    assert_allclose(found[MONTHLY.index[71] :], true[MONTHLY.index[71] :], atol=1e-8)


def test_a_factor_model_forgets_the_padding_before_a_listing():
    returns = random_prices(1, 20, 400, "B").pct_change().iloc[1:]
    returns.iloc[:380, 0] = np.nan
    true, padded = (
        bl.estimate_covariance(bl.Market(returns=each), bl.FactorRisk(window="1y")).to_frame().iloc[0, 0]
        for each in (returns, returns.fillna(0))
    )
    assert padded == pytest.approx(true, rel=0.3)
