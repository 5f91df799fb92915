"""Gaps, deaths, old values and calendars."""

import numpy as np
import pandas as pd
import plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import FREE, random_prices, run_one
from numpy.testing import assert_allclose

import blresearch as bl

DAILY, MONTHLY = random_prices(4, 5, 400, "B"), random_prices(4, 5, 100)
EQUAL = bl.Hold(bl.EqualWeight())


def quiet(bars=600):
    """Five assets that barely move, so that a loss can be read off the final wealth."""
    return 100 + random_prices(0, 5, bars, "B") / 1e6


@pytest.mark.parametrize("gap", [3, 6, 40, 200])
@pytest.mark.parametrize("assumed", [None, -0.3])
def test_a_holder_bears_the_move_across_any_gap_when_trading_resumes(gap, assumed):
    prices = quiet()
    prices.iloc[110 : 110 + gap, 2], prices.iloc[110 + gap :, 2] = np.nan, 0.4 * prices.iloc[110 + gap :, 2]
    result = run_one(EQUAL, bl.Market(prices, delisting_returns=assumed), cost_bps=0)
    wealth = result.wealth["s"]
    assert wealth.iloc[-1] == pytest.approx(1 - 0.2 * 0.6, abs=1e-5)
    assert wealth[prices.index[109 + gap]] == pytest.approx(1 + 0.2 * (assumed or 0) * (gap > 5), abs=1e-5)
    parts = result.attribution.groupby("source")["return"].sum()
    assert parts["costs"] == pytest.approx(0, abs=1e-12)


@given(st.integers(0, 999), st.sampled_from(["1m", "1w", "3m"]), st.sampled_from([0, -0.4]))
def test_gaps_anywhere_match_a_plain_simulation(seed, rebalance, assumed):
    random, prices = np.random.default_rng(seed), DAILY.iloc[:200].copy()
    for asset in (1, 2, 1, 2):
        start = random.integers(40, 200)
        prices.iloc[start : start + random.integers(1, 40), asset] = np.nan
    hedged = bl.MeanVariance(bl.Sample(30), risk_aversion=60, constraints=FREE)
    study = bl.Study({"equal": EQUAL, "hedged": hedged}, rebalance=rebalance, cost_bps=30, borrow_bps=300)
    result = study.run(bl.Market(prices, cash_rate=0.03, delisting_returns=assumed, max_gap=5))
    for name in result.strategies:
        expected = plain.backtest(
            prices, result.weights[name], lag=1, cost=0.003, cash_rate=0.03, borrow=0.03, on_delisting=assumed
        )
        assert_allclose(result.returns[name], expected, atol=1e-11)


def test_no_decision_knows_whether_trading_will_resume():
    back = DAILY.copy()
    back.iloc[150:260, 1] = np.nan
    gone = back.copy()
    gone.iloc[150:, 1] = np.nan
    strategy = bl.MeanVariance(bl.Sample(60), constraints=bl.Constraints(max_turnover=0.3, min_weight=0.1))
    one, other = (run_one(strategy, bl.Market(each)) for each in (back, gone))
    assert_allclose(*(each.weights["s"][: DAILY.index[259]] for each in (one, other)), rtol=0, atol=1e-14)
    assert_allclose(*(each.returns[: DAILY.index[259]] for each in (one, other)), rtol=0, atol=1e-14)


def test_a_stated_delisting_is_final_and_a_reused_ticker_starts_anew():
    prices = quiet()
    prices.iloc[110:140, 2], prices.iloc[140:, 2] = np.nan, 5 * prices.iloc[140:, 2]
    stated = pd.DataFrame({"A2": [-0.5]}, prices.index[[120]])
    market = bl.Market(prices, delisting_returns=stated)
    assert run_one(EQUAL, market, cost_bps=0).wealth["s"].iloc[-1] == pytest.approx(0.9, abs=1e-5)
    assert market.panel.age[150, 2] == 10


def test_a_delisting_return_beside_the_last_return_cannot_be_escaped(tmp_path):
    long = MONTHLY.pct_change().iloc[1:].rename_axis(columns="TICKER").stack().rename("RET").reset_index()
    long = long[(long.TICKER != "A1") | (long.date <= MONTHLY.index[50])]
    long.loc[long.index[long.TICKER == "A1"][-1], ["RET", "DLRET"]] = [-0.2, -0.5]
    long.to_csv(tmp_path / "crsp.csv", index=False)
    market = bl.Files(returns=tmp_path / "crsp.csv", delisting_returns=-0.3).load()
    assert market.returns.A1.dropna().iloc[-1] == pytest.approx(0.8 * 0.5 - 1)
    assert run_one(EQUAL, market).weights["s"].A1[MONTHLY.index[49:51]].tolist() == [0.2, 0]


@pytest.mark.parametrize(("gap", "keeps"), [(8, True), (63, True), (64, False)])
def test_a_gap_of_up_to_three_months_leaves_an_asset_its_window(gap, keeps):
    prices = DAILY.copy()
    prices.iloc[200 : 200 + gap, 0] = np.nan
    market = bl.Market(prices)
    weights = run_one(bl.Hold(bl.RiskParity(), bl.Sample(150)), market).weights["s"]
    assert (weights.A0.iloc[-1] > 0) == keeps
    returns = market.returns.A0.fillna(0).iloc[0 if keeps else 200 + gap :]
    assert market.history().mean_since_listing()[0] == pytest.approx(252 * returns.mean())


def test_a_total_loss_is_the_end():
    returns = DAILY.pct_change()
    returns.iloc[200, 3] = -1
    market = bl.Market(returns=returns, cash_rate=0.03)
    assert market.returns.A3.last_valid_index() == DAILY.index[200]
    assert run_one(EQUAL, market).weights["s"].A3[DAILY.index[200] :].max() == 0


@pytest.mark.parametrize(("prices", "window"), [(DAILY, 60), (MONTHLY, 24)])
def test_a_dead_stock_that_was_filled_forward_is_not_taken_for_a_safe_one(prices, window):
    filled = prices.copy()
    filled.iloc[len(prices) // 2 :, 0] = prices.iloc[len(prices) // 2, 0]
    market = bl.Market(filled, cash_rate=pd.Series(np.linspace(0, 0.05, len(prices)), prices.index))
    weights = run_one(bl.Hold(bl.RiskParity(), bl.Sample(window)), market).weights["s"].A0
    assert weights.max() < 0.4 and weights.iloc[-1] == 0
    assert bl.Market(filled, skip_checks="stale_price").panel.priced.all()


def test_a_cash_fund_may_stand_still():
    bills = np.round(45 + np.arange(400) / 1500, 2)
    assert bl.Market(DAILY.assign(bills=bills, deposit=1.0)).panel.priced.all()


@pytest.mark.parametrize("filled", [False, True])
def test_caps_move_with_prices_between_reports(filled):
    shares = pd.DataFrame(
        np.outer(1 + DAILY.index.quarter.to_numpy() / 10, np.ones(5)), DAILY.index, DAILY.columns
    )
    reported = pd.DataFrame(False, DAILY.index, DAILY.columns)
    for asset in range(5):
        reported.iloc[asset * 7 :: 60, asset] = True
    reports = (shares * DAILY).where(reported)
    market = bl.Market(DAILY, caps=reports.ffill() if filled else reports.dropna(how="all"))
    assert_allclose(market.caps, shares.where(reported).ffill() * DAILY)


def test_each_asset_has_a_signal_for_as_long_as_its_own_updates_suggest():
    signal = MONTHLY.copy()
    signal.iloc[40:, 0] = signal.iloc[40, 1] = np.nan
    signal.iloc[np.arange(100) % 12 > 0, 2] = signal.iloc[61:, 2] = np.nan
    seen = bl.Market(MONTHLY, signals={"s": signal}).history().signal("s")
    assert [seen[asset].count() for asset in ("A0", "A1", "A2")] == [42, 100, 61 + 24]
    assert_allclose(seen.dropna(), signal.ffill().loc[seen.dropna().index])
    seen = bl.Market(MONTHLY, signals={"s": signal}, signal_max_age="6m").history().signal("s")
    assert_allclose(seen, signal.ffill(limit=6))


def test_a_signal_table_that_ends_expires_unless_it_is_market_wide():
    early = DAILY.iloc[:200]
    history = bl.Market(DAILY, signals={"own": early, "rate": early.A0.rename(None)}).history()
    assert history.signal("own").last_valid_index() == early.index[-1] + pd.Timedelta(days=31)
    assert history.signal("rate").notna().all(axis=None)


@pytest.mark.parametrize("frequency", ["B", "BME"])
def test_a_month_that_ends_on_a_sunday_is_known_on_its_last_bar(frequency):
    dates = pd.date_range("2001", "2002-06-30", freq=frequency)
    if frequency == "B":
        dates = dates.drop("2002-03-29")  # Good Friday.
    prices = DAILY.iloc[: len(dates)].set_axis(dates)
    every_day = pd.DataFrame({"A0": np.arange(546.0)}, pd.date_range("2001", "2002-06-30"))
    signals = {"monthly": MONTHLY.loc[:"2002-06"], "daily": every_day, "late": MONTHLY}
    history = bl.Market(prices, signals=signals, signal_lag={"late": "2m"}).history()
    closes = dates.to_series().groupby(dates.to_period("M")).max()
    assert_allclose(history.signal("monthly").loc[closes], signals["monthly"])
    assert_allclose(history.signal("late").loc[closes], signals["monthly"].shift(2))
    assert_allclose(history.signal("daily").A0, every_day.A0[dates])


def test_a_weekly_bar_does_not_see_a_month_that_ends_in_the_next_week():
    weekly = random_prices(0, 5, 60, "W-FRI")
    seen = bl.Market(weekly, signals={"s": MONTHLY}).history().signal("s")
    assert_allclose(seen.loc["2001-07-27"], MONTHLY.loc["2001-06-30"])
    assert_allclose(seen.loc["2001-06-29"], MONTHLY.loc["2001-06-30"])


def test_interest_and_fees_accrue_through_a_closure():
    prices = quiet(300)
    prices = prices.drop(prices.loc["2001-10-01":"2001-10-05"].index)
    market = bl.Market(prices, cash_rate=0.05)
    assert market.cash_returns["2001-10-08"] == pytest.approx(0.05 * 10 / 365.25)
    hedged = bl.Hold(bl.FixedWeights({"A0": 2, "A1": -1}))
    table = run_one(hedged, market, borrow_bps=400, lag=0).table("returns").set_index("date")
    assert table.financing["2001-10-08"] == pytest.approx(0.04 * 10 / 365.25)


def test_growth_is_per_calendar_year():
    weekly = random_prices(0, 1, 300, "W-FRI").iloc[np.arange(300) % 9 > 0]
    result = run_one(EQUAL, bl.Market(weekly), cost_bps=0)
    first = result.weights["s"].index[0]
    years = (weekly.index[-1] - first).days / 365.25
    assert result.summary().annual_return["s"] == pytest.approx(
        (weekly.A0.iloc[-1] / weekly.A0[first]) ** (1 / years) - 1
    )


def test_the_cash_rate_of_a_day_does_not_depend_on_how_the_weekend_is_paid():
    evenly = pd.Series(0.052 / 260, DAILY.index)
    by_days = 0.052 / 364 * DAILY.index.to_series().diff().dt.days.fillna(1)
    for cash in (evenly, by_days):
        assert_allclose(bl.Market(DAILY, cash_returns=cash).panel.cash_rates[20:], 0.052, rtol=0.005)
