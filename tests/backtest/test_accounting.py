import numpy as np
import pandas as pd
import plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import FREE, market_of, random_prices, run_one, with_holes
from numpy.testing import assert_allclose

import blresearch as bl

DAILY = with_holes(random_prices(2, 7, 330, "B"))
STRATEGIES = {
    "equal": bl.Hold(bl.EqualWeight()),
    "levered": bl.MeanVariance(bl.Sample(50), risk_aversion=40, constraints=FREE),
    "capped": bl.BlackLitterman(bl.LedoitWolf(50), views=[bl.Momentum(40, 5)], confidence=bl.Idzorek(0.1)),
}


@given(st.integers(0, 3), st.sampled_from(["1m", "1w", 2]), st.sampled_from([0, 10, 150]), st.booleans())
def test_returns_match_a_plain_simulation_of_positions(lag, rebalance, bps, fees):
    extra = {"borrow_bps": 200, "financing_bps": 100} if fees else {}
    market = market_of(DAILY, delisting_returns=-0.3)
    result = bl.Study(STRATEGIES, rebalance=rebalance, lag=lag, cost_bps=bps, **extra).run(market)
    for name in STRATEGIES:
        expected = plain.backtest(
            DAILY,
            result.weights[name],
            lag=lag,
            cost=bps / 1e4,
            cash_rate=0.02,
            borrow=0.02 * fees,
            spread=0.01 * fees,
            on_delisting=-0.3,
        )
        pd.testing.assert_series_equal(
            result.returns[name], expected, atol=1e-11, check_names=False, check_freq=False
        )


def test_costs_by_asset():
    bps = pd.Series(np.arange(7) * 20.0, DAILY.columns)
    result = run_one(STRATEGIES["levered"], market_of(DAILY), cost_bps=bps[::-1])
    expected = plain.backtest(DAILY, result.weights["s"], lag=1, cost=bps.to_numpy() / 1e4, cash_rate=0.02)
    assert_allclose(result.returns["s"], expected, atol=1e-12)


def test_the_first_trade_starts_from_cash_and_its_cost_lands_on_the_next_bar():
    prices = pd.DataFrame(
        {"A0": [100, 110, 99.0], "A1": [50, 50, 55.0]}, pd.date_range("2020-01-31", periods=3, freq="ME")
    )
    table = run_one(bl.Hold(bl.EqualWeight()), bl.Market(prices), cost_bps=100).table("returns")
    drift = 0.55 / 1.05 - 0.5
    assert_allclose(table.turnover, [1, 2 * drift])
    assert_allclose(table.cost, [1 - 1 / 1.01, 0.01 * 2 * drift])
    assert_allclose(table.gross_return, [0.05, 0], atol=1e-15)
    assert_allclose(table["return"], [1.05 / 1.01 - 1, -0.01 * 2 * drift])


def test_a_halted_asset_keeps_its_weight_and_the_rest_fills_the_budget():
    result = bl.Study(STRATEGIES).run(market_of(DAILY))
    events = result.table("events", "equal").set_index("kind")
    date = events.date["frozen"]
    assert (events.asset["frozen"], events.asset["unfilled"]) == ("A2", "A3")
    before = result.weights["equal"].index.get_loc(date) - 1
    bought = DAILY.index[DAILY.index.get_loc(result.weights["equal"].index[before]) + 1]
    values = result.weights["equal"].iloc[before] * DAILY.ffill().loc[date] / DAILY.loc[bought]
    assert result.weights["equal"].loc[date, "A2"] == pytest.approx(values["A2"] / values.sum())
    assert result.weights["equal"].loc[date].sum() == pytest.approx(1)
    assert result.weights["capped"].loc[date].sum() == pytest.approx(1)


def test_ruin_stops_one_strategy_and_no_other():
    prices = random_prices(0, 3, 30)
    prices.iloc[20:, 0] *= 0.4
    levered = bl.Hold(bl.FixedWeights({"A0": 4, "A1": -3}))
    result = bl.Study({"levered": levered, "equal": bl.Hold(bl.EqualWeight())}).run(bl.Market(prices))
    returns, summary = result.returns, result.summary()
    assert returns.levered.iloc[19] == -1
    assert returns.levered.iloc[20:].isna().all() and returns.equal.notna().all()
    assert summary.ruined["levered"] == prices.index[20] and pd.isna(summary.ruined["equal"])
    assert (summary.final_wealth["levered"], summary.max_drawdown["levered"]) == (0, -1)
    assert result.weights["levered"].index[-1] == prices.index[19]
    assert result.table("events", "levered").kind.tolist() == ["ruin"]


@pytest.mark.parametrize(("rebalance", "period"), [("1m", "M"), ("3m", "Q"), ("1y", "Y"), ("1w", "W")])
def test_decisions_fall_on_the_last_bar_of_each_period(rebalance, period):
    prices = random_prices(0, 2, 800, "B").drop(pd.to_datetime(["2001-12-31", "2002-03-29"]))
    dates = run_one(bl.Hold(bl.EqualWeight()), bl.Market(prices), rebalance=rebalance).weights["s"].index
    assert (
        dates.tolist() == prices.index.to_series().groupby(prices.index.to_period(period)).max().tolist()[:-1]
    )


def test_all_strategies_start_when_the_slowest_can():
    prices = random_prices(0, 4, 200, "B")
    slow = bl.BlackLitterman(bl.Sample(20), bl.EqualWeight(), [bl.Momentum(90, 0)])
    study = {"quick": bl.Hold(bl.EqualWeight()), "slow": slow}
    result = bl.Study(study, rebalance=7).run(bl.Market(prices))
    assert result.weights["quick"].index.equals(prices.index[90:-1:7])
    assert result.returns.index[0] == prices.index[92]
    bounded = bl.Study(study, start="2001-07", end="2001-08").run(bl.Market(prices))
    assert (bounded.returns.index[0], bounded.returns.index[-1]) == tuple(
        pd.to_datetime(["2001-08-02", "2001-08-31"])
    )
    with pytest.raises(bl.DataError, match=f"'slow' has its windows only from {prices.index[90]:%Y-%m-%d}"):
        bl.Study(study, start="2001-02").run(bl.Market(prices))
    with pytest.raises(bl.DataError, match="Too little history: strategy 'slow' needs 91 bars"):
        bl.Study(study).run(bl.Market(prices.iloc[:80]))


@pytest.mark.parametrize("constraints", [FREE, bl.Constraints(), bl.Constraints(max_tracking_error=0.01)])
def test_a_holiday_on_a_decision_date_barely_moves_the_portfolio(constraints):
    prices, stated = random_prices(1, 3, 200, "B"), {"A0": 0.6, "A1": 0.3, "A2": 0.1}
    prices.loc["2001-07-31", "A0"] = np.nan
    strategy = bl.BlackLitterman(bl.Sample(60), bl.FixedWeights(stated), constraints=constraints)
    result = run_one(strategy, bl.Market(prices))
    assert result.events.query("kind == 'frozen'").asset.tolist() == ["A0"]
    assert result.weights["s"].loc["2001-07-31"].to_dict() == pytest.approx(stated, abs=0.03)


def test_a_halt_never_fails_a_strategy():
    prices = random_prices(1, 5, 200, "B")
    prices.loc["2001-07-30":"2001-07-31", "A0"] = np.nan
    strategies = {
        "one": bl.Hold(bl.FixedWeights({"A0": 1})),
        "tight": bl.MinimumVariance(bl.Sample(60), constraints=bl.Constraints(max_weight=0.2)),
    }
    weights = bl.Study(strategies).run(bl.Market(prices)).weights
    assert weights["one"].loc["2001-07-31"].tolist() == pytest.approx([1, 0, 0, 0, 0])
    assert weights["tight"].loc["2001-07-31"].sum() == pytest.approx(1)


def test_a_halted_asset_that_has_left_the_index_stays_frozen():
    prices = random_prices(1, 4, 200, "B")
    prices.loc["2001-07-31", "A0"] = np.nan
    members = pd.DataFrame(True, prices.index, prices.columns)
    members.loc["2001-07-15":, "A0"] = False
    weights = run_one(
        bl.BlackLitterman(bl.Sample(60), bl.EqualWeight()), bl.Market(prices, members=members)
    ).weights["s"]
    assert weights.A0["2001-07-31"] == pytest.approx(0.25, abs=0.03) and weights.A0["2001-08-31"] == 0
    assert_allclose(weights.sum(axis=1), 1)


def test_a_flaw_in_the_data_before_start_does_not_stop_a_track_record():
    prices = random_prices(1, 4, 200)
    prices.iloc[:70, 0] = prices.iloc[70, 0]
    assert (
        len(run_one(bl.BlackLitterman(views=[bl.Momentum()]), market_of(prices), start="2010").returns) == 91
    )
