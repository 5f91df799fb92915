"""A benchmark is what the user stated: its young members and its cash stay in it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import awkward_prices, market_of, random_prices, run_one, with_holes
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.backtest.dates import contexts

VIEWS = {"views": [bl.Momentum(12, 1)], "confidence": bl.Idzorek(0.2)}


@pytest.fixture
def young():
    """A third of the assets list while the study runs."""
    prices = random_prices(4, 9, 110)
    prices.iloc[:55, 0] = prices.iloc[:70, 4] = prices.iloc[:100, 8] = np.nan
    return prices


def cap_weights(prices, dates):
    caps = (prices * [1 + number % 4 for number in range(prices.shape[1])]).loc[dates].fillna(0)
    return caps.div(caps.sum(axis=1), axis=0)


def test_young_members_are_held_at_their_weight_in_the_index(young):
    weights = run_one(bl.BlackLitterman(bl.LedoitWolf(36), **VIEWS), market_of(young)).weights["s"].fillna(0)
    index = cap_weights(young, weights.index)
    too_young = (young.notna().cumsum() <= 36).loc[weights.index]
    assert index[too_young].sum(axis=1).max() > 0.1
    assert_allclose(weights[too_young].fillna(0), index[too_young].fillna(0), atol=1e-12)
    assert (weights - index).abs().max().max() > 0.05
    assert_allclose(weights.sum(axis=1), 1)


@pytest.mark.parametrize("kind", [bl.BlackLitterman, bl.MeanVariance, bl.MinimumVariance])
def test_relative_limits_and_tracking_error_refer_to_the_whole_index(young, kind):
    limits = bl.Constraints(max_active_weight=0.01)
    extra = VIEWS if kind is bl.BlackLitterman else {"benchmark": bl.MarketCap()}
    strategies = {"s": kind(bl.LedoitWolf(36), constraints=limits, **extra), "index": bl.Hold(bl.MarketCap())}
    result = bl.Study(strategies).run(market_of(young))
    weights = result.weights["s"].fillna(0)
    assert (weights - cap_weights(young, weights.index)).abs().max().max() == pytest.approx(0.01)
    active = result.returns["s"] - result.returns["index"]
    assert result.summary().tracking_error["s"] == pytest.approx(active.std() * 12**0.5)


def test_a_young_member_obeys_the_mandate(young):
    strategy = bl.BlackLitterman(
        bl.LedoitWolf(36),
        bl.FixedWeights({"A0": 0.5, "A1": 0.2, "A2": 0.3}),
        constraints=bl.Constraints(max_weight=0.3),
    )
    weights = run_one(strategy, market_of(young)).weights["s"]
    assert weights.max().max() == pytest.approx(0.3) and weights.A0.iloc[0] == pytest.approx(0.3)


def test_claimed_volatility_counts_young_members():
    """Half of the benchmark is a young copy of the other half, so the risk is that of the whole."""
    prices = random_prices(1, 1, 500, "B").assign(A1=lambda frame: frame.A0)
    prices.iloc[:300, 1] = np.nan
    result = run_one(bl.BlackLitterman(bl.Sample("1y"), bl.EqualWeight()), bl.Market(prices))
    claimed = result.table("diagnostics").set_index("date").claimed_volatility
    alone = prices.A0.pct_change().rolling(252).std() * 252**0.5
    assert claimed.iloc[-1] == pytest.approx(alone[claimed.index[-1]], rel=0.03)


@pytest.mark.parametrize(
    ("stated", "options", "held"),
    [
        ({"A0": 0.5, "A1": 0.3}, {}, [0.5, 0.3]),
        ({"A0": 50, "A1": 30, "Cash": 20}, {}, [0.5, 0.3]),
        ({"A0": 70, "A1": 30}, {}, [0.7, 0.3]),
        ({"A0": 3e9, "A1": 1e9}, {}, [0.75, 0.25]),
        ({"A0": 1, "A1": 1}, {}, [0.5, 0.5]),
        ({"A0": 0.666, "A1": 0.333}, {}, [2 / 3, 1 / 3]),
        ({"A0": 0.3, "A1": 0.1}, {"normalize": True}, [0.75, 0.25]),
        ({"A0": 0.9, "A1": 0.6}, {"normalize": False}, [0.9, 0.6]),
    ],
)
def test_fixed_weights_are_held_as_stated(stated, options, held):
    policy = bl.FixedWeights(stated, **options)
    result = bl.Study({"held": bl.Hold(policy), "bl": bl.BlackLitterman(bl.Sample(36), policy)}).run(
        market_of(random_prices(2, 2))
    )
    for name in result.strategies:
        assert_allclose(result.weights[name], np.tile(held, (len(result.weights[name]), 1)))


@pytest.mark.parametrize(
    ("stated", "cause"), [({"A0": 50, "A1": 30}, "add up to 80"), ({"A0": 0.9, "A1": 0.6}, "add up to 150%")]
)
def test_weights_that_could_mean_two_things_are_refused(stated, cause):
    with pytest.raises(bl.DataError, match=cause):
        run_one(bl.Hold(bl.FixedWeights(stated)), market_of(random_prices(2, 2)))


def test_views_tilt_a_policy_without_spending_its_cash():
    strategy = bl.BlackLitterman(bl.Sample(36), bl.FixedWeights({"A0": 0.5, "A1": 0.3}), **VIEWS)
    weights = run_one(strategy, market_of(random_prices(2, 3))).weights["s"]
    assert_allclose(weights.sum(axis=1), 0.8)
    assert weights.A0.std() > 0.01


def test_a_policy_waits_for_its_assets_or_holds_cash_in_their_place(young):
    policy, market = bl.Hold(bl.FixedWeights({"A1": 0.7, "A4": 0.3})), market_of(young)
    assert run_one(policy, market).weights["s"].index[0] == young.index[70]
    early = run_one(policy, market, start=young.index[5])
    assert early.weights["s"].iloc[0].sum() == pytest.approx(0.7)
    assert "benchmark_in_cash" in set(early.events.kind)


@given(awkward_prices(), st.sampled_from([bl.RiskParity(), bl.EqualWeight(), bl.MarketCap()]))
def test_a_strategy_with_no_view_tracks_its_benchmark(prices, prior):
    summary = run_one(bl.BlackLitterman(bl.ConstantCorrelation(30), prior), market_of(prices)).summary()
    assert summary.tracking_error["s"] < 1e-12 and pd.isna(summary.information_ratio["s"])


def test_halts_do_not_part_it_from_its_benchmark():
    market = market_of(with_holes(random_prices(5, 7, 500, "B")))
    result = run_one(bl.BlackLitterman(bl.Sample(60), bl.RiskParity()), market)
    assert "frozen" in set(result.events.kind) and result.summary().tracking_error["s"] < 1e-12


def test_a_cash_prior_holds_its_views_and_no_market():
    market, limits = market_of(random_prices(3)), bl.Constraints(long_only=False)
    view = bl.View({"A0": 1, "A1": -1}, 0.03)
    strategies = {
        "none": bl.BlackLitterman(bl.Sample(36), bl.Cash(), constraints=limits),
        "view": bl.BlackLitterman(bl.Sample(36), bl.Cash(), view, constraints=limits),
    }
    result = bl.Study(strategies).run(market)
    assert_allclose(result.returns["none"], market.cash_returns[result.returns.index], atol=1e-15)
    weights = result.weights["view"]
    assert weights.A0.min() > 0.01
    assert_allclose(weights, np.outer(weights.A0, [1, -1, 0, 0, 0, 0]), atol=1e-12)
    assert_allclose(result.table("returns", "view").benchmark_return, result.returns["none"])
    with pytest.raises(bl.ConfigError, match="long_only=False"):
        bl.BlackLitterman(prior=bl.Cash())


@pytest.mark.parametrize("rule", [None, bl.Idzorek(0.2), bl.ForecastError(3)])
def test_with_nothing_to_hold_a_strategy_holds_cash(rule):
    prices = random_prices(6, 4, 100)
    members = prices.notna()
    members.iloc[60:63] = False
    strategies = {
        "bl": bl.BlackLitterman(bl.Sample(36), bl.RiskParity(), bl.Momentum(), rule),
        "plug_in": bl.MeanVariance(bl.Sample(36)),
        "equal": bl.Hold(bl.EqualWeight()),
    }
    market = market_of(prices, members=members)
    result = bl.Study(strategies).run(market)
    for name in strategies:
        assert_allclose(result.returns[name][prices.index[62:64]], market.cash_returns[prices.index[62:64]])
        assert result.weights[name].iloc[-1].sum() == pytest.approx(1)
    assert (
        len(result.scorecard) == 1 and len(result.table("attribution")) and len(result.table("diagnostics"))
    )


def test_allocate_shows_the_warnings_of_the_data():
    prices = random_prices(1, 3)
    market = bl.Market(prices, cash_rate=pd.Series(0.03, prices.index[:10]))
    kinds = {event.kind.replace("_", " ") for event in market.events}
    notes = " ".join(bl.Study({"equal": bl.Hold(bl.EqualWeight())}).allocate(market).notes)
    assert kinds and all(kind in notes for kind in kinds)


def test_young_members_leave_the_covariance_of_the_others_as_it_is(young):
    panel = market_of(young).panel
    date = next(contexts(panel, bl.Sample(36), np.array([102])))
    wider = date.including(date.members)
    old = np.flatnonzero(~wider.young)
    assert wider.names(wider.young) == ["A4", "A8"]
    assert_allclose(wider.risk.subset(old).dense().matrix, date.risk.dense().matrix)
    own = young.A4.pct_change().iloc[71:103].var() * 12
    assert wider.risk.variances[4] == pytest.approx(own, rel=0.3)
