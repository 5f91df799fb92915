"""What `Yahoo` makes of good replies."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sources.services import events, frame, walk

import blresearch as bl
from blresearch.sources.yahoo import closing_rates
from blresearch.sources.yahoo_download import read_record
from blresearch.sources.yahoo_repair import adjusted_shares

pytest_plugins = ["sources.services"]
LONDON = "Europe/London"


def test_returns_include_dividends_and_caps_do_not(yahoo):
    close = walk()
    adjusted = close.where(close.index >= "2020-06-15", close * 0.98)
    yahoo.add("AAA", close, adjusted, shares={"2020-03-02": 1000})
    market = bl.Yahoo(["aaa"]).load()
    assert_allclose(frame(market, "returns").AAA[1:], adjusted.pct_change()[1:], atol=1e-14)
    caps = frame(market, "caps").AAA
    assert caps[:"2020-03-01"].isna().all()
    assert_allclose(caps["2020-03-02":], 1000 * close["2020-03-02":])
    assert market.description.endswith("in USD, downloaded 2021-01-01")


def test_the_bill_rate_is_a_yield_and_is_earned_after_its_date(yahoo):
    quotes = pd.Series(5.0, pd.bdate_range("2019-12-02", "2020-12-31"))
    quotes["2020-07-01":] = -0.1
    yahoo.add("^IRX", quotes, instrumentType="INDEX")
    yahoo.add("AAA", walk())
    panel = bl.Yahoo("AAA").load().panel
    cash = pd.Series(panel.cash / panel.years, panel.dates)
    price = 100 - 5 * 91 / 360
    assert cash["2020-07-01"] == pytest.approx((100 - price) / price * 365 / 91)
    assert cash["2020-07-02"] == pytest.approx(-0.001 * 365 / 360, rel=1e-3)


def test_the_market_starts_with_the_bill_rate_unless_a_rate_is_given(yahoo, tmp_path):
    yahoo.add("AAA", walk("2019-01-01"))
    given = bl.Yahoo("AAA", cash_rate=0.03).load().panel
    assert given.day(0) == "2019-01-01"
    assert_allclose(given.cash_rates, 0.03)
    assert not yahoo.asked["chart", "^IRX"]
    market = bl.Yahoo("AAA").load()
    assert market.panel.dates[0] == events(market, "period_cut")[0].date == pd.Timestamp("2019-12-02")
    (tmp_path / "rates.csv").write_text("date,rate\n2018-12-31,3\n2019-12-31,4\n2020-12-31,4\n")
    cash = (
        bl.Yahoo("AAA", cash_rate={"path": tmp_path / "rates.csv", "percent": True}).load().panel.cash_rates
    )
    assert_allclose(cash[[1, -1]], [0.03, 0.04])


@pytest.mark.parametrize(
    "counts",
    [
        {"2020-01-02": 100, "2020-08-31": 400, "2020-11-02": 400},
        {"2020-01-02": 100},
        {"2020-01-02": 100, "2020-09-03": 100, "2020-10-01": 400},
        {"2020-01-02": 100, "2020-08-27": 400, "2020-09-03": 400},
        [("2020-01-02", 90), ("2020-01-02", 100), ("2020-05-04", 0), ("2020-06-01", None)],
    ],
    ids=["on time", "never updated", "late", "early", "repeated and empty"],
)
def test_a_split_leaves_the_cap_unchanged(yahoo, counts):
    close = walk("2020-01-02")
    yahoo.add("AAA", close, splits={"2020-08-31": (4, 1)}, shares=counts)
    assert_allclose(frame(bl.Yahoo("AAA").load(), "caps").AAA, 400 * close)


def test_a_spin_off_listed_as_a_split_lowers_the_cap(yahoo):
    close = walk("2020-01-02")
    yahoo.add(
        "AAA", close, splits={"2020-08-31": (1281, 1000)}, shares={"2020-01-02": 100, "2020-08-31": 100}
    )
    caps = frame(bl.Yahoo("AAA").load(), "caps").AAA
    assert_allclose(caps / close, np.where(close.index < "2020-08-31", 128.1, 100))


@given(st.lists(st.sampled_from([2, 3, 1.5, 10, 1 / 8]), max_size=4), st.integers(-60, 60))
def test_adjusted_counts_are_steady_whenever_the_splits_are_reported(ratios, delay):
    days = pd.date_range("2015-01-01", periods=300, freq="7D")
    splits = pd.Series(ratios, index=days[30::60][: len(ratios)], dtype=float)
    reported = pd.Series([splits[: day - pd.Timedelta(days=delay)].prod() for day in days], index=days)
    assert_allclose(adjusted_shares(reported, splits), splits.prod())


def test_tickers_without_timely_caps_are_named(yahoo):
    for seed, (symbol, first) in enumerate({"A": "01-02", "B": "03-02", "C": "03-02", "D": "09-01"}.items()):
        yahoo.add(symbol, walk(seed=seed), shares={f"2020-{first}": 10})
    yahoo.add("E", walk(seed=9))
    market = bl.Yahoo("A, B, C, D, E").load()
    assert [(e.asset, e.date) for e in events(market, "late_caps")] == [("D", pd.Timestamp("2020-09-01"))]
    assert [event.asset for event in events(market, "no_caps")] == ["E"]
    assert market.panel.day(bl.MarketCap().first_row(market.panel)) == "2020-03-02"


def test_funds_have_no_caps_and_are_pointed_to_other_priors(yahoo):
    for seed, symbol in enumerate(["F", "G"]):
        yahoo.add(symbol, walk(seed=seed), instrumentType="ETF", shares={"2020-01-02": 10})
    market = bl.Yahoo(["F", "G"]).load()
    assert market.panel.caps is None
    assert "RiskParity or FixedWeights" in events(market, "no_caps")[0].detail
    assert not yahoo.asked["shares", "F"]
    with pytest.raises(bl.Error, match="RiskParity"):
        bl.Study({"market": bl.Hold(bl.MarketCap())}).run(market)


def add_pair(yahoo, code, closing):
    """Serve rates at the end of each day as Yahoo does: on the next day's bar."""
    served = closing.set_axis(closing.index + pd.offsets.BDay())
    yahoo.add(f"{code}=X", served, currency=code, instrumentType="CURRENCY", zone=LONDON)


def test_a_london_fund_that_is_always_worth_100_dollars_does_not_move(yahoo):
    pounds = walk(seed=1, level=0.8)
    add_pair(yahoo, "GBP", pounds)
    yahoo.add("CASH.L", 100 * 100 * pounds, currency="GBp", instrumentType="ETF", zone=LONDON)
    market = bl.Yahoo(["CASH.L", "GBP=X"]).load()
    assert market.dates.equals(pounds.index.as_unit("us"))
    assert_allclose(frame(market, "returns"), 0, atol=1e-14)


def test_a_pairs_open_is_taken_and_a_day_without_its_closing_rate_is_named(yahoo):
    pounds = walk(seed=1, level=0.8)
    yahoo.add("GBP=X", pounds, currency="GBP", instrumentType="CURRENCY", zone=LONDON)  # With true closes.
    quote = yahoo.charts["GBP=X"][1]["chart"]["result"][0]["indicators"]["quote"][0]
    quote["open"] = pounds.shift().bfill().tolist()
    yahoo.add("CASH.L", 100 * pounds, currency="GBP", instrumentType="ETF", zone=LONDON)
    market = bl.Yahoo("CASH.L").load()
    assert [event.date for event in events(market, "stale_exchange_rate")] == [pounds.index[-1]]
    assert_allclose(frame(market, "returns")[:-1], 0, atol=1e-14)


def test_a_real_pairs_close_is_the_rate_at_the_start_of_its_day(shared):
    bars = pd.read_csv(shared / "data/yahoo/GBPUSD_2022.csv", index_col=0, parse_dates=True)
    rates = closing_rates(bars[["Close"]].rename(columns=str.lower))
    misses = np.log(rates / bars.Open.shift(-1)).dropna()
    assert len(misses) > 200 and misses.std() < 0.1 * np.log(bars.Close / bars.Open.shift(-1)).std()


@pytest.mark.parametrize("base", ["USD", "GBP", "eur"])
def test_pence_and_currencies(yahoo, base):
    pounds, euros = walk(seed=1, level=0.8), walk(seed=2, level=0.9)
    add_pair(yahoo, "GBP", pounds)
    add_pair(yahoo, "EUR", euros)
    quotes = {"A.L": walk(seed=3), "B.DE": walk(seed=4), "C": walk(seed=5)}
    for (symbol, close), currency in zip(quotes.items(), ["GBp", "EUR", "USD"], strict=True):
        yahoo.add(symbol, close, currency=currency, shares={"2020-01-01": 7})
    market = bl.Yahoo(list(quotes), currency=base, cash_rate=0.0).load()
    dollars = pd.DataFrame(quotes) / pd.DataFrame({"A.L": 100 * pounds, "B.DE": euros, "C": 1})
    expected = dollars.mul({"USD": 1, "GBP": pounds, "eur": euros}[base], axis=0)
    assert_allclose(frame(market, "caps"), 7 * expected)
    assert_allclose(frame(market, "returns")[1:], expected.pct_change()[1:], atol=1e-14)


def test_a_hedge_of_dollars_pays_the_bill_rate_unless_another_is_given(yahoo):
    add_pair(yahoo, "EUR", euros := walk(seed=1, level=0.9))
    yahoo.add("A", close := walk(), instrumentType="ETF")
    yahoo.add("^IRX", 0 * close + 4.0, instrumentType="INDEX")
    years = close.index.to_series().diff().dt.days / 365.25
    for abroad, rate in [({"usd": 0.07}, 0.07), (None, 365 * 0.04 / (360 - 91 * 0.04))]:
        market = bl.Yahoo("A", currency="EUR", cash_rate=0.01, hedge=1, foreign_cash_rates=abroad).load()
        carry = (1 + 0.01 * years) / (1 + rate * years) - 1
        assert_allclose(
            market.returns.A, (close.pct_change() * euros / euros.shift() + carry)[1:], atol=1e-14
        )


def test_an_exchange_rate_is_never_taken_from_a_later_day(yahoo):
    rates = walk("2020-03-02", seed=1, level=0.9)
    rates = rates.drop(rates["2020-08-03":"2020-08-14"].index)
    add_pair(yahoo, "EUR", rates)
    yahoo.add("B.DE", close := walk(), currency="EUR", shares={"2020-01-01": 1})
    market = bl.Yahoo("B.DE").load()
    assert market.panel.day(0) == "2020-03-02"
    assert events(market, "no_exchange_rate")[0].asset == "B.DE"
    assert [event.date for event in events(market, "stale_exchange_rate")] == [pd.Timestamp("2020-07-31")]
    assert frame(market, "caps").loc["2020-08-14", "B.DE"] == pytest.approx(
        close["2020-08-14"] / rates["2020-07-31"]
    )


@pytest.mark.parametrize(
    ("zone", "now", "last"),
    [
        ("America/New_York", "2020-12-31 16:00", "2020-12-30"),
        ("America/New_York", "2021-01-01 03:00", "2020-12-30"),
        ("Asia/Tokyo", "2020-12-31 02:00", "2020-12-30"),
        ("Asia/Tokyo", "2020-12-31 16:00", "2020-12-31"),
    ],
)
def test_a_bar_counts_once_its_day_is_over_at_the_exchange(yahoo, zone, now, last):
    yahoo.now = pd.Timestamp(now, tz="UTC")
    yahoo.add("AAA", walk(), zone=zone)
    assert bl.Yahoo("AAA", cash_rate=0.0).load().panel.dates[-1] == pd.Timestamp(last)


def test_a_split_on_the_unfinished_bar_still_adjusts_the_counts(yahoo):
    yahoo.now = pd.Timestamp("2020-12-31 16:00", tz="UTC")
    yahoo.add("AAA", close := walk(), splits={"2020-12-31": (2, 1)}, shares={"2020-01-01": 5})
    assert_allclose(frame(bl.Yahoo("AAA").load(), "caps").AAA, 10 * close[:-1])


def test_the_period_includes_both_ends_and_keeps_late_listings(yahoo):
    yahoo.add("OLD", walk())
    yahoo.add("NEW", walk("2020-05-01", seed=1))
    yahoo.add("LATER", walk("2020-10-01", seed=2))
    market = bl.Yahoo(["OLD", "NEW", "LATER"], start="2020-03-02", end="2020-06").load()
    priced = frame(market, "priced")
    assert priced.index[[0, -1]].strftime("%m-%d").tolist() == ["03-02", "06-30"]
    assert priced.idxmax().dt.strftime("%m-%d").to_dict() == {"OLD": "03-02", "NEW": "05-01"}
    assert events(market, "no_prices")[0].asset == "LATER"
    with pytest.raises(bl.DataError, match="'OLD' run from 2020-01-01 to 2020-12-31"):
        bl.Yahoo("OLD", end="2010").load()


def test_the_markets_checks_apply(yahoo):
    close = walk()
    yahoo.add("AAA", close.where(close.index < "2020-06-01", close * 100))
    (found,) = [event for event in bl.Yahoo("AAA", caps=False).load().events if event.asset == "AAA"]
    assert found.date == pd.Timestamp("2020-06-01")
    assert not events(bl.Yahoo("AAA", skip_checks=[found.kind]).load(), found.kind)
    with pytest.raises(bl.DataError, match="cash_rate"):
        bl.Yahoo("AAA", cash_rate=2).load()


def test_null_and_negative_prices_are_gaps(yahoo):
    close = walk()
    yahoo.add("GOOD", close)
    yahoo.add("ALSO", walk(seed=1))
    yahoo.add("BAD", close.mask(close.index == "2020-04-20", -3.0).mask(close.index == "2020-05-05"))
    market = bl.Yahoo("GOOD ALSO BAD").load()
    growth = (1 + frame(market, "returns")).prod()
    assert pytest.approx(growth.GOOD) == growth.BAD
    assert [(e.asset, e.date) for e in events(market, "bad_price")] == [("BAD", pd.Timestamp("2020-04-20"))]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tickers": []}, "from 1 to 10,000"),
        ({"tickers": [f"T{n}" for n in range(10_001)]}, "from 1 to 10,000"),
        ({"tickers": ["../SPY"]}, "cannot be a Yahoo symbol"),
        ({"tickers": ["SPY?range=1d"]}, "cannot be a Yahoo symbol"),
        ({"tickers": ["US0378331005"]}, "ISINs"),
        ({"tickers": [7203]}, "tickers are text"),
        ({"tickers": "SPY", "currency": "EUR"}, "Give cash_rate"),
        ({"tickers": "SPY", "start": "2020", "end": "2019"}, "after end"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(bl.ConfigError, match=message):
        bl.Yahoo(**settings)


def recorded(shared, name):
    reply = json.loads((shared / "data" / "yahoo" / f"{name}.json").read_text())
    return reply["status"], reply["body"]


@pytest.mark.parametrize(
    "name", ["AAPL_split_and_dividend", "MSFT_dividends", "NVDA_split", "OCDO.L_pence", "WSU.DE"]
)
def test_recorded_replies_load_cell_for_cell(yahoo, shared, name):
    symbol = name.partition("_")[0]
    yahoo.now = pd.Timestamp("2025-02-22", tz="UTC")
    yahoo.charts[symbol] = recorded(shared, name)
    raw = yahoo.charts[symbol][1]["chart"]["result"][0]
    days = pd.to_datetime(raw["timestamp"], unit="s").normalize()
    adjusted = np.array(raw["indicators"]["adjclose"][0]["adjclose"])
    close = np.array(raw["indicators"]["quote"][0]["close"])
    currency = raw["meta"]["currency"]
    # A companion gives the one-bar reply a calendar.
    calendar = pd.bdate_range(days[0], periods=30).union(days) if len(days) < 30 else days
    yahoo.add("OTHER", pd.Series(np.linspace(1, 2, len(calendar)), calendar), currency=currency)
    yahoo.counts[symbol] = {"timestamp": [1_500_000_000], "shares_out": [1000]}

    market = bl.Yahoo([symbol, "OTHER"], currency=currency.upper(), cash_rate=0.0).load()
    assert read_record("prices", symbol).table.adjusted.to_dict() == dict(zip(days, adjusted, strict=True))
    assert_allclose(frame(market, "returns")[symbol][days[1:]], adjusted[1:] / adjusted[:-1] - 1, atol=1e-14)
    per_count = {"AAPL": 4, "NVDA": 4, "OCDO.L": 0.01}.get(symbol, 1)
    assert_allclose(frame(market, "caps")[symbol][days], 1000 * per_count * close)


@pytest.mark.parametrize(
    ("name", "message"),
    [("error_404", "does not know the symbol 'X'"), ("error_400", "knows 'X' but sent no")],
)
def test_recorded_errors(yahoo, pauses, shared, name, message):
    yahoo.charts["X"] = recorded(shared, name)
    with pytest.raises(bl.DataError, match=message):
        bl.Yahoo("X").load()
    assert pauses == []
