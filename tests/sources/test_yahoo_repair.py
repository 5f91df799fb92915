"""Faulty adjustments, jumps in share counts, and volumes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sources.services import events, frame, walk

import blresearch as bl
from blresearch.sources.yahoo_repair import confirmed_shares, extreme_moves, repair

pytest_plugins = ["sources.services"]
TOTAL = walk(seed=4)
DAY = pd.Timestamp("2020-06-15")
BEFORE = TOTAL.index < DAY


def paying(share, day=DAY, total=TOTAL):
    """The factor that adjusts for a payout of `share` of the close before."""
    return np.where(total.index < day, 1 - share, 1.0)


def table(close, adjusted, **on_the_day):
    columns = {"close": close, "adjusted": adjusted, "split": 0.0, "dividend": 0.0, "gain": 0.0}
    bars = pd.DataFrame(columns)
    for name, value in on_the_day.items():
        bars.loc[DAY, name] = value
    return bars


def with_payout(share, adjusted_for, stated, gain=0.0):
    close = TOTAL / paying(share)
    before = close[BEFORE].iloc[-1]
    return table(close, close * paying(adjusted_for), dividend=stated * before, gain=gain * before)


def twice():
    bars = with_payout(0.04, 0.04, 0.04)
    bars.loc["2020-06-17", "dividend"] = 0.04 * bars.close["2020-06-16"]
    return bars.assign(adjusted=bars.adjusted * paying(0.04, "2020-06-17"))


def scaled(multiples, **on_the_day):
    return table(TOTAL * multiples, TOTAL * multiples, **on_the_day)


FAULTS = {
    "no adjustment": with_payout(0.02, 0, 0.02),
    "a hundredth of the adjustment": with_payout(0.02, 0.0002, 0.02),
    "a dividend in the wrong unit": with_payout(0.003, 0.3, 0.3),
    "a dividend above the price": with_payout(0.02, 2, 2),
    "a dividend at a hundredth": with_payout(0.05, 0.0005, 0.0005),
    "a gain counted twice": with_payout(0.15, 0.29, 0.15, gain=0.14),
    "a dividend listed twice": twice(),
    "a payout on the wrong day": table(TOTAL / paying(0.3), TOTAL / paying(0.3) * paying(0.3, "2020-06-11")),
    "a missing split": scaled(np.where(BEFORE, 1.5, 1), split=1.5),
    "a reverse split made twice": scaled(np.where(BEFORE, 8, 1), split=1 / 8),
    "a week in pounds": scaled(np.where(TOTAL.index.isocalendar().week == 20, 0.01, 1)),
    "a last day in pounds": scaled(np.where(TOTAL.index == TOTAL.index[-1], 0.01, 1)),
}
SOUND = {
    "a dividend": with_payout(0.02, 0.02, 0.02),
    "a large special dividend": with_payout(0.4, 0.4, 0.4),
    "a gain beside a larger dividend": with_payout(0.14, 0.14, 0.08, gain=0.06),
    "a tiny dividend": with_payout(0.0008, 0.0008, 0.0008),
    "a spin-off": with_payout(0.25, 0.25, 0),
    "a split": scaled(1, split=4),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_repaired_and_reported(fault):
    repaired, found = repair(FAULTS[fault], "A", "GBp")
    assert_allclose(repaired["adjusted"], TOTAL)
    assert {event.kind for event in found} == {"repaired_price"} and not extreme_moves(repaired, "A")


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_history_is_left_alone(case):
    repaired, found = repair(SOUND[case], "A", "GBp")
    assert repaired.equals(SOUND[case]) and not found + extreme_moves(repaired, "A")


def test_a_repair_that_the_prices_reject_is_reported():
    bars = with_payout(0.002, 0.002, 0.2)
    repaired, found = repair(bars, "A", "GBp")
    assert repaired.equals(bars) and [(event.kind, event.date) for event in found] == [
        ("rejected_repair", DAY)
    ]


def payer(seed, paid, stated, volatility=0.015):
    """Years of quarterly dividends, each a share of the price, and the true total return."""
    days = pd.bdate_range("2010", periods=63 * len(paid) + 9)
    steps = volatility * np.random.default_rng(seed).standard_t(4, len(days)) / 2**0.5
    total, shares = pd.Series(np.exp(steps.cumsum()), days), np.zeros((2, len(days)))
    shares[:, 63::63] = paid, stated
    close = total * np.cumprod(1 - shares[0])
    columns = {"close": close, "adjusted": close / np.cumprod(1 - shares[1]), "split": 0.0, "gain": 0.0}
    return pd.DataFrame(columns).assign(dividend=(shares[1] * close.shift()).fillna(0)), total


def test_one_dividend_at_a_hundredth_of_its_neighbours_is_repaired_in_any_currency():
    bars, total = payer(0, [0.02] * 5, [0.02, 0.02, 0.0002, 0.02, 0.02], volatility=0.003)
    assert_allclose(repair(bars, "A", "USD")[0].adjusted.pct_change(), total.pct_change(), atol=1e-12)


def test_a_tiny_extra_dividend_between_two_regular_ones_is_only_reported():
    paid = [0.003, 0.003, 0.00003, 0.003, 0.003]
    for seed in range(20):
        bars, _ = payer(seed, paid, paid, volatility=0.003)
        repaired, found = repair(bars, "A", "USD")
        assert repaired.equals(bars) and [event.kind for event in found] == ["rejected_repair"]


def test_a_run_of_dividends_at_a_hundredth_is_told_from_tiny_ones():
    def share_repaired(paid, currency):
        runs = (repair(payer(seed, [paid] * 12, [0.0002] * 12)[0], "A", currency) for seed in range(100))
        return np.mean(
            [[event.kind == "repaired_price" for event in found].count(True) / 12 for _, found in runs]
        )

    assert share_repaired(0.02, "GBp") > 0.8
    assert share_repaired(0.0002, "GBp") == share_repaired(0.02, "USD") == 0


@pytest.mark.parametrize(
    ("days", "traded", "quoted"), [(40, False, False), (40, True, True), (len(TOTAL), True, True)]
)
def test_caps_and_volumes_stay_in_pence_when_the_last_days_are_in_pounds(yahoo, days, traded, quoted):
    late = np.arange(len(TOTAL))[::-1] < days
    volume, about = (
        np.where(late & (not traded), 0, 10),
        {"regularMarketPrice": TOTAL.iloc[-1]} if quoted else {},
    )
    served = TOTAL * np.where(late, 0.01, 1)
    yahoo.add("A.L", served, currency="GBp", volume=volume, shares={"2020-01-01": 7}, **about)
    market = bl.Yahoo("A.L", currency="GBP", cash_rate=0.0).load()
    assert_allclose(market.caps["A.L"], 7 * TOTAL / 100)
    assert_allclose(market.volumes["A.L"], volume * TOTAL / 100)
    assert events(market, "repaired_price")


@settings(max_examples=30)
@given(st.integers(0, 999), st.sampled_from([1, 5, 21, 63]), st.sampled_from([0.0005, 0.01, 0.04]))
def test_regular_payers_with_fat_tails_are_left_alone(seed, every, volatility):
    steps = volatility * np.random.default_rng(seed).standard_t(3, len(TOTAL))
    shares = np.where(np.arange(1, len(TOTAL) + 1) % every == 0, 0.0003 * every, 0) * (steps != steps[0])
    total = pd.Series(50 * np.exp(steps.cumsum()), TOTAL.index)
    close = total * np.cumprod(1 - shares)
    bars = table(close, total.round(6)).assign(dividend=(shares * close.shift()).fillna(0).round(6))
    assert not repair(bars, "A", "USD")[1] and repair(bars, "A", "GBp")[0].equals(bars)


def test_a_crash_is_flagged_and_kept(yahoo):
    yahoo.add("AAA", TOTAL * np.where(BEFORE, 1, 0.65))
    market = bl.Yahoo("AAA", caps=False).load()
    assert [event.date for event in events(market, "extreme_move")] == [DAY]
    assert market.returns.AAA[DAY] < -0.3
    assert not events(bl.Yahoo("AAA", skip_checks=["extreme_move"]).load(), "extreme_move")


def test_yahoos_own_events_repair_the_market(yahoo):
    bars = FAULTS["a gain counted twice"]
    paid = {"dividends": {DAY: bars.dividend[DAY]}, "gains": {DAY: bars.gain[DAY]}}
    yahoo.add("FUND", bars.close, bars.adjusted, instrumentType="MUTUALFUND", **paid)
    market = bl.Yahoo("FUND").load()
    assert market.returns.FUND[DAY] == pytest.approx(TOTAL.pct_change()[DAY])
    assert [event.date for event in events(market, "repaired_price")] == [DAY]
    raw = bl.Yahoo("FUND", repair=False).load()
    assert raw.returns.FUND[DAY] > 0.15 and events(raw, "extreme_move")
    assert not events(bl.Yahoo("FUND", start="2020-07").load(), "repaired_price")


def test_real_faulty_histories_match_their_repaired_versions(shared):
    def read(path):
        names = {"Close": "close", "Adj Close": "adjusted", "Stock Splits": "split", "Dividends": "dividend"}
        names["Volume"] = "volume"
        bars = pd.read_csv(path, index_col=0).rename(columns=names)
        bars = bars.assign(gain=bars.get("Capital Gains", 0.0))[[*names.values(), "gain"]].astype(float)
        return bars.set_axis(pd.to_datetime(bars.index.str[:10])).sort_index()

    paths = sorted((shared / "data/yahoo/faulty").glob("*.csv"))
    assert len(paths) >= 15
    for path in paths:
        fixed = path.with_stem(f"{path.stem}-fixed")
        repaired, _ = repair(read(path), "A", "GBp" if "-L-" in path.name else "USD")
        misses = (
            repaired.adjusted.pct_change() - read(fixed if fixed.exists() else path).adjusted.pct_change()
        )
        if path.name.startswith("SAND"):  # Its repaired version still adjusts twice for this dividend.
            assert misses.pop("2024-01-16") == pytest.approx(-0.015 / 4.96, rel=0.05)
        assert_allclose(repaired.close, read(fixed if fixed.exists() else path).close, rtol=1e-3)
        assert misses.abs().max() < 2e-5 and not extreme_moves(repaired, "A"), path.name


def test_a_jump_in_the_share_count_waits_for_a_later_report(yahoo):
    slip = {"2020-01-01": 100, "2020-03-02": 1000, "2020-03-03": 1000, "2020-04-01": 101}
    merger = {"2020-06-01": 250, "2020-06-02": 250, "2020-07-01": 255}
    yahoo.add("AAA", TOTAL, shares=slip | merger)
    market = bl.Yahoo("AAA").load()
    counts = (frame(market, "caps").AAA / TOTAL).round(6).drop_duplicates()
    assert counts.rename(str).to_dict() == {
        "2020-01-01 00:00:00": 100,
        "2020-04-01 00:00:00": 101,
        "2020-07-01 00:00:00": 255,
    }
    assert [f"{event.date:%m-%d}" for event in events(market, "held_share_count")] == ["03-02", "06-01"]


@given(st.lists(st.sampled_from([1.0, 1.2, 2.0, 10.0]), min_size=2, max_size=12), st.integers(1, 11))
def test_confirmed_counts_read_no_later_report(counts, cut):
    reported = pd.Series(counts, pd.date_range("2020", periods=len(counts), freq="10D"))
    assert confirmed_shares(reported[:cut]).equals(confirmed_shares(reported)[:cut])


def test_volumes_are_traded_value_in_the_markets_currency(yahoo):
    yahoo.add("GBP=X", 0 * TOTAL + 0.8, currency="GBP", instrumentType="CURRENCY")
    yahoo.add("A.L", TOTAL, TOTAL * 0.9, currency="GBp", volume=5000)
    yahoo.add("COIN-USD", TOTAL, instrumentType="CRYPTOCURRENCY", volume=7000)
    yahoo.add("^INDEX", TOTAL, instrumentType="INDEX", volume=9000)
    volumes = bl.Yahoo(["A.L", "COIN-USD", "^INDEX"], caps=False).load().volumes
    assert_allclose(volumes["A.L"], 5000 * TOTAL / 100 / 0.8)
    assert_allclose(volumes["COIN-USD"], 7000)
    assert volumes["^INDEX"].isna().all()


def test_a_hundredfold_dividend_on_the_unfinished_bar_leaves_the_repaired_prices_positive():
    close = walk()
    close.iloc[:50] /= 100
    table = pd.DataFrame({"close": close, "adjusted": -2 * close, "split": 0.0})
    adjusted = repair(table, "A", "GBp")[0]["adjusted"]
    assert_allclose(adjusted.iloc[50:], 2 * close.iloc[50:])
