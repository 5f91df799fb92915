import numpy as np
import pandas as pd
import pytest
from markets import industries, random_prices

import blresearch as bl

PRICES = random_prices(3, 8, 600, "B")
DAYS = PRICES.index


def found(market):
    return [(event.kind, event.asset, event.date) for event in market.events]


def kinds(market):
    return {event.kind for event in market.events}


def test_clean_data_has_no_events():
    assert bl.Market(PRICES, caps=3 * PRICES, cash_rate=0.02).events == []


@pytest.mark.parametrize(
    ("factor", "kind"),
    [(1 / 2, "split"), (1 / 7, "split"), (10, "split"), (100, "hundredfold"), (0.42, None)],
)
def test_jumps(factor, kind):
    prices = PRICES.copy()
    prices.iloc[300:, 2] *= factor
    assert found(bl.Market(prices)) == ([(kind, "A2", DAYS[300])] if kind else [])


def test_stale_prices_halts_delistings_and_lost_rows():
    prices = PRICES.copy()
    prices.iloc[50:70, 0] = prices.iloc[49, 0]
    prices.iloc[80:83, 1] = prices.iloc[500:, 2] = prices.iloc[:, 3] = prices.iloc[200, 1:] = np.nan
    assert set(found(bl.Market(prices.drop(DAYS[400:420])))) == {
        ("stale_price", "A0", DAYS[59]),
        ("delisting", "A0", DAYS[64]),
        ("halt", "A1", DAYS[82]),
        ("delisting", "A2", DAYS[505]),
        ("no_prices", "A3", None),
        ("dropped_rows", None, DAYS[200]),
        ("missing_dates", None, DAYS[420]),
    }


def test_tables_that_stop_early_or_never_change():
    ratio = PRICES.mask(PRICES.iloc[3, 3] == PRICES, np.inf)
    market = bl.Market(
        PRICES, caps=0 * PRICES.iloc[:99] + 1, cash_rate=PRICES.A0[:99] / 1e4, signals={"s": ratio[:99]}
    )
    assert kinds(market) == {
        "stale_caps",
        "constant_caps",
        "stale_cash_rate",
        "stale_signal",
        "infinite_signal",
    }
    assert market.history().signal("s").iloc[3, 3] == PRICES.iloc[2, 3]
    assert kinds(bl.Market(PRICES, signals={"s": PRICES.add_suffix(" US")})) == {"unmatched_signal"}


def test_a_daily_return_given_as_the_annual_rate():
    assert kinds(bl.Market(random_prices(0, 3, 1300, "B"), cash_rate=0.02 / 252)) == {"low_cash_rate"}


@pytest.mark.parametrize(("freq", "bars"), [("ME", 150), ("B", 2500)])
def test_caps_copied_back_over_their_quarter(freq, bars):
    prices = random_prices(5, 14, bars, freq)
    leaked = prices.groupby(prices.index.to_period("Q")).transform("last")
    assert kinds(bl.Market(prices, caps=leaked)) == {"caps_look_ahead"}
    assert kinds(bl.Market(prices, caps=leaked, caps_lag="3m")) == set()
    assert kinds(bl.Market(prices, caps=prices.resample("QE").last())) == set()


def test_survivors_only():
    prices = random_prices(0, 20, 80)
    members = prices > 0
    members.iloc[50:, 0] = False
    assert kinds(bl.Market(prices)) == {"survivors_only"}
    assert (
        kinds(bl.Market(prices, members=members))
        == kinds(bl.Market(prices, skip_checks="survivors_only"))
        == set()
    )


def test_the_number_of_events_is_bounded():
    prices = random_prices(0, 400, 20)
    prices.iloc[10:, :150] = np.nan
    events = bl.Market(prices).events
    assert len(events) == 101 and "50 more" in events[-1].detail


def test_real_caps_that_look_ahead(shared):
    table = bl.File(shared / "data/panels/long_returns_and_caps.csv", asset="PERMNO")
    for lag, leaks in ((0, True), ("1m", True), ("2m", False)):
        market = bl.Files(returns=table, caps_column="MARKETCAP", caps_lag=lag).load()
        assert ("caps_look_ahead" in kinds(market)) == leaks
    assert kinds(industries(shared)) <= {"survivors_only"}


def test_few_false_alarms_on_real_panels(shared):
    folder = shared / "data/panels"
    assert kinds(bl.Market(returns=folder / "sp500_returns.csv.gz")) == {"survivors_only"}
    assert kinds(bl.Market(folder / "multiasset_prices.parquet")) == {"dropped_rows"}
    halved = ("split", "AAPL", pd.Timestamp("2000-09-29"))  # A true fall of 52%.
    assert found(bl.Market(folder / "late_listings_prices.csv")) == [halved, ("survivors_only", None, None)]
