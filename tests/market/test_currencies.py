"""A market in several currencies, against pandas and against forwards rolled one at a time."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import blresearch as bl

DAYS = pd.bdate_range("2020-01-01", periods=120).as_unit("us")
QUOTED = {"us": "USD", "jp": "JPY", "uk": "GBp", "de": "EUR"}
CASH = {"USD": 0.05, "JPY": -0.001, "GBP": 0.03}


def walks(seed, levels, size=0.01, days=DAYS):
    moves = np.random.default_rng(seed).normal(0, size, (len(days), len(levels)))
    return pd.DataFrame(np.exp(moves.cumsum(axis=0)), days, list(levels)) * pd.Series(levels)


PRICES = walks(0, {"us": 50.5, "jp": 3000, "uk": 700, "de": 80})
FX = walks(1, {"EURUSD": 1.1, "EURJPY": 130, "EURGBP": 0.85}, 0.005)
WORTH = pd.DataFrame({"us": 1 / FX.EURUSD, "jp": 1 / FX.EURJPY, "uk": 0.01 / FX.EURGBP, "de": 1.0})


def market(prices=PRICES, **given):
    return bl.Market(prices, **{"currencies": QUOTED, "base_currency": "EUR", "fx": FX} | given)


def hedged(hedge, prices=PRICES, **given):
    return market(prices, **{"hedge": hedge, "cash_rate": 0.01, "foreign_cash_rates": CASH} | given)


def rolled(prices, spot, home, abroad, ratio=1.0):
    """The returns of one share, with a forward sale struck at each quote and settled at the next.

    `home` and `abroad` are annual rates by date, each earned until the next date.
    """
    days = prices.index
    years = np.diff(days) / np.timedelta64(1, "D") / 365.25
    home, abroad = (
        np.r_[1, np.cumprod(1 + np.broadcast_to(x, len(days))[:-1] * years)] for x in (home, abroad)
    )
    price, rate, quotes, found = prices.to_numpy(), spot.to_numpy(), np.flatnonzero(prices.notna()), {}
    for start, end in pairwise(quotes):
        forward = rate[start] * (home[end] / home[start]) / (abroad[end] / abroad[start])
        wealth = price[end] * rate[end] + ratio * price[start] * (forward - rate[end])
        found[days[end]] = wealth / (price[start] * rate[start]) - 1
    return pd.Series(found)


@pytest.fixture(scope="module")
def world(shared):
    closes, rates = (
        pd.read_parquet(shared / f"data/panels/{name}.parquet")
        for name in ("world_index_closes", "euro_rates")
    )
    currencies = {"spx": "USD", "dax": "EUR", "ftse": "GBP", "nikkei": "JPY"}
    closes = closes["1999-01-04":]
    per_euro = rates.assign(EUR=1.0).reindex(closes.index, method="ffill")
    spot = 1 / per_euro[list(currencies.values())].set_axis(list(currencies), axis=1)
    return closes, spot, {"currencies": currencies, "base_currency": "EUR", "fx": rates.add_prefix("EUR")}


def test_the_world_indexes_in_euros(world):
    closes, spot, conversion = world
    converted = bl.Market(closes, **conversion)
    assert_allclose(converted.returns, (closes * spot).pct_change()[1:], rtol=0, atol=1e-12)
    assert "stale_exchange_rate" not in {event.kind for event in converted.events}


def test_the_world_indexes_fully_hedged(world, shared):
    closes, spot, conversion = world
    bills = bl.read_rates(shared / "data/user_files/fred_DTB3_blank.csv").squeeze().dropna()
    closes, spot, rates = closes[bills.index[0] :], spot[bills.index[0] :], CASH | {"USD": bills}
    returns = bl.Market(closes, **conversion, hedge=1, cash_rate=0.02, foreign_cash_rates=rates).returns
    rates["USD"] = bills.reindex(closes.index, method="ffill")
    for name in ("spx", "ftse", "nikkei"):
        expected = rolled(closes[name], spot[name], 0.02, rates[conversion["currencies"][name]])
        assert_allclose(returns[name], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "fx",
    [
        FX,
        (1 / FX).set_axis(["USDEUR", "jpy_eur", "GBPEUR=X"], axis=1),
        FX.set_axis(["USD per EUR", "EURJPY BGN Curncy", "EUR.GBP"], axis=1),
        {"EUR=X": 1 / FX.EURUSD, "JPY=X": FX.EURJPY / FX.EURUSD, "GBPJPY": FX.EURJPY / FX.EURGBP},
        {"EURUSD": FX.EURUSD, "EURJPY": FX.EURJPY, "EURGBp": 100 * FX.EURGBP, "note": FX.EURGBP},
    ],
)
def test_a_pairs_name_gives_its_direction_and_pairs_are_chained(fx):
    converted = market(fx=fx)
    assert_allclose(converted.returns, (PRICES * WORTH).pct_change()[1:], atol=1e-14)
    assert_allclose(converted.exchange_rates, WORTH)


@pytest.mark.parametrize("name", ["USD", "EUR/USD", "USD/EUR", "DEXUSEU", "EUR=", "Dollar"])
def test_a_direction_is_never_guessed(name):
    with pytest.raises(bl.DataError, match=f"from USD to EUR.*'{name}'.*\"EURUSD\""):
        market(fx=FX.rename(columns={"EURUSD": name}))


def test_a_peg_and_one_currency_for_all():
    pegged = market(currencies="hkd", base_currency="usd", fx={"USDHKD": 7.8})
    assert_allclose(pegged.returns, PRICES.pct_change()[1:], atol=1e-15)
    assert_allclose(pegged.exchange_rates, 1 / 7.8)
    assert market(currencies="EUR").exchange_rates is None


def test_an_assets_ratio_comes_before_its_currencys():
    prices, quoted = PRICES.assign(tech=PRICES.de), QUOTED | {"tech": "USD"}
    converted = hedged({"USD": 0.5, "tech": 1, "GBP": 0.25}, prices, currencies=quoted)
    for name, ratio, rate in [("us", 0.5, 0.05), ("tech", 1, 0.05), ("uk", 0.25, 0.03), ("jp", 0, 0)]:
        expected = rolled(prices[name], WORTH.get(name, WORTH.us), 0.01, rate, ratio)
        assert_allclose(converted.returns[name], expected, atol=1e-14)
    assert converted.description == "Converted to EUR, hedged in part"
    assert hedged(1).returns.de.equals(bl.Market(PRICES, cash_rate=0.01).returns.de)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.4, 1]), st.booleans())
def test_gaps_late_listings_and_delistings(seed, ratio, as_returns):
    """From quote to quote an asset earns what its holder does, and no later row changes an earlier one."""
    random, prices = np.random.default_rng(seed), PRICES.assign(one=PRICES.de, two=PRICES.de)
    for _ in range(4):
        start = random.integers(len(prices))
        prices.iloc[start : start + random.choice([1, 3, 9, 40]), random.integers(3)] = np.nan
    prices.iloc[: random.integers(20), 0] = np.nan
    fx = FX.drop(random.choice(DAYS[1:], 10))
    spot = WORTH.loc[fx.index].reindex(DAYS, method="ffill")
    returns = prices / prices.ffill().shift() - 1

    def load(bars):
        tables = {"prices": None, "returns": returns[:bars]} if as_returns else {"prices": prices[:bars]}
        return hedged(
            ratio, **tables, fx=fx[: DAYS[bars - 1]], currencies=QUOTED | {"one": "EUR", "two": "EUR"}
        )

    whole = load(len(DAYS))
    growth = (1 + whole.returns.fillna(0)).cumprod()
    for name, code in [("us", "USD"), ("jp", "JPY"), ("uk", "GBP")]:
        expected = rolled(prices[name], spot[name], 0.01, CASH[code], ratio)
        earned = growth.loc[expected.index, name].pct_change()
        assert_allclose(earned[1:], expected[1:], atol=1e-13)
    for name, values in load(70).panel.arrays().items():
        assert np.array_equal(values, whole.panel.arrays()[name][:70], equal_nan=True), name


@pytest.mark.parametrize("frequency", ["B", "W-FRI", "ME"])
def test_a_first_return_is_converted_from_the_close_before_it(frequency):
    prices, worth = (each.resample(frequency).last() for each in (PRICES, WORTH))
    returns = prices.pct_change()[3:]
    assert_allclose(market(None, returns=returns).returns, (prices * worth).pct_change()[3:], atol=1e-14)


def test_a_rarely_valued_fund_bears_its_currency_from_one_valuation_to_the_next():
    months = pd.date_range("2010-03-31", periods=60, freq="ME")
    prices, fx = (
        walks(4, dict.fromkeys(QUOTED, 50), 0.04, months),
        walks(5, dict.fromkeys(FX, 1.2), days=months),
    )
    prices["us"] = prices.us[::3]
    expected = (prices.us / fx.EURUSD).ffill().pct_change()[1:]
    assert_allclose(market(prices, fx=fx).returns.us.fillna(0), expected, atol=1e-14)


def test_a_total_loss_stays_total_and_a_hedge_cannot_lose_more():
    returns = PRICES.pct_change()
    returns.loc[DAYS[50], ["us", "jp"]] = -1, -0.999
    fx = FX.assign(EURJPY=FX.EURJPY.where(DAYS[50] > DAYS, FX.EURJPY / 2))
    day = hedged(1, None, returns=returns, fx=fx, skip_checks=["units"]).returns.loc[DAYS[50]]
    assert day.us == -1 and -1 < day.jp < -0.999


def test_an_asset_waits_for_its_first_rate():
    late = market(fx=FX.assign(EURJPY=FX.EURJPY[30:]))
    assert late.returns.jp.first_valid_index() == DAYS[31] and late.dates.equals(DAYS)
    assert [event.asset for event in late.events if event.kind == "no_exchange_rate"] == ["jp"]
    assert market(fx=FX[30:], assets=["us", "jp"]).dates.equals(DAYS[30:])


def test_old_rates_are_named_and_then_refused():
    found = [event for event in market(fx=FX.drop(DAYS[20:30])).events if event.kind == "stale_exchange_rate"]
    assert [event.date for event in found] == [DAYS[19]] * 3
    with pytest.raises(bl.DataError, match=r"GBP is 2\d days old"):
        market(fx=FX[:60])
    assert_allclose(market(fx=FX[:60], skip_checks="stale_exchange_rate").exchange_rates[-1:], WORTH[59:60])


@pytest.mark.parametrize(
    ("unit", "scale"), [("quoted", 1), ("whole", pd.Series([1, 1, 0.01, 1], PRICES.columns)), ("base", WORTH)]
)
def test_caps_and_volumes_are_at_the_spot_rate_whatever_the_hedge(unit, scale):
    amounts = 1e6 * PRICES * scale
    converted = hedged(1, caps=amounts[::25], caps_in=unit, volumes=amounts / 99, volumes_in=unit)
    assert_allclose(converted.caps, 1e6 * PRICES * WORTH)
    assert_allclose(converted.volumes, 1e6 * PRICES * WORTH / 99, rtol=1e-6)


def test_volumes_in_shares():
    converted = market(volumes=0 * PRICES + 500, volumes_in="shares")
    assert_allclose(converted.volumes, 500 * PRICES * WORTH, rtol=1e-6)


def test_checks_look_at_the_local_quotes():
    """A hedged cap's move with its currency is no leak, even where that move leads the next close."""
    days = pd.bdate_range("2015", periods=900)
    fx = walks(2, dict.fromkeys(FX, 1.0), days=days)
    prices = walks(3, dict.fromkeys(QUOTED, 50), 0.002, days)
    prices.iloc[:, :3] /= fx.shift().bfill().to_numpy()
    converted = hedged(
        1,
        prices.assign(de=1.0),
        fx=fx,
        caps=prices,
        caps_in="quoted",
        base_currency="USD",
        foreign_cash_rates=CASH | {"EUR": 0.0},
    )
    assert [(event.kind, event.asset) for event in converted.events] == [("stale_price", "de")]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"base_currency": None}, "both currencies=.*base_currency="),
        ({"base_currency": "GBp"}, "not the code of a whole currency"),
        ({"base_currency": None, "currencies": None}, "fx has no effect"),
        ({"currencies": {"us": "USD"}}, "no currency for 'jp'"),
        ({"currencies": QUOTED | {"jp": "yen!"}}, "'jp' has 'yen!'"),
        ({"fx": None}, "from GBP to EUR: fx= has none"),
        ({"fx": FX.assign(USDEUR=1 / FX.EURUSD)}, "same pair"),
        ({"fx": FX.assign(EURUSD=FX.EURUSD.mask(DAYS[9] == DAYS, 0))}, "above zero.*EURUSD.*2020-01-14"),
        ({"fx": FX.assign(EURUSD=np.nan)}, "no rates for EURUSD"),
        ({"fx": {"EURUSD": FX}}, "EURUSD needs one series"),
        ({"fx": FX.shift(400, freq="D"), "assets": ["us"]}, "start too late"),
        ({"prices": PRICES.resample("MS").last()}, "first of each month"),
        ({"hedge": 50}, "hedge.*1"),
        ({"hedge": {"UDS": 1}}, "hedge names 'UDS'"),
        ({"hedge": {"de": 1}}, "hedge names 'de'"),
        ({"hedge": 1}, "cash rate of EUR"),
        ({"hedge": 1, "cash_rate": 0.0}, "hedge of GBP.*foreign_cash_rates"),
        ({"hedge": {"USD": 1}, "cash_rate": 0.0, "foreign_cash_rates": {"USD": 5}}, "USD.*percent"),
        ({"caps": PRICES}, "'uk' is quoted in GBp.*caps_in"),
        ({"volumes": PRICES, "volumes_in": "value"}, "'uk' is quoted in GBp.*volumes_in"),
    ],
)
def test_what_is_refused(wrong, message):
    with pytest.raises(bl.Error, match=message):
        market(**wrong)


def test_a_study_file_with_a_long_table_and_the_central_banks_columns(tmp_path):
    long = PRICES.rename_axis(index="date", columns="ticker").stack().rename("close").reset_index()
    long.assign(ccy=long.ticker.map(QUOTED)).to_csv(tmp_path / "prices.csv", index=False)
    FX.rename(columns=lambda name: name[3:])[::-1].to_csv(tmp_path / "ecb.csv", index_label="Date")
    (tmp_path / "bills.csv").write_text("date,USD (%),GBP (%)\n2019-12-01,5,3\n2020-06-01,5,3\n")
    pairs = "".join(f'fx.EUR{code} = {{ path = "ecb.csv", column = "{code}" }}\n' for code in CASH)
    (tmp_path / "study.toml").write_text(
        '[market]\nkind = "Files"\nprices = "prices.csv"\ncurrencies = "prices.csv"\nbase_currency = "EUR"\n'
        f'{pairs}hedge = {{ USD = 1, uk = 0.5 }}\ncash_rate = 0.01\nforeign_cash_rates = "bills.csv"\n'
        '[strategies.equal]\nkind = "Hold"\nbenchmark = { kind = "EqualWeight" }\n'
    )
    loaded = bl.load_study(tmp_path / "study.toml").source.load()
    assert_allclose(loaded.returns[list(QUOTED)], hedged({"USD": 1, "uk": 0.5}).returns, atol=1e-14)


def test_attribution_follows_each_position_day_by_day(tmp_path):
    prices = PRICES.copy()
    prices.loc["2020-03-30":"2020-04-01", "jp"] = np.nan  # It misses a trade.
    prices.loc["2020-05-12":, "uk"] = np.nan
    study = bl.Study({"equal": bl.Hold(bl.EqualWeight())}, rebalance="1m", lag=0, cost_bps=20)
    converted = hedged({"USD": 0.5, "JPY": 1}, prices, delisting_returns=-0.3)
    result = study.run(converted, out=tmp_path / "run")
    table = result.table("currency_attribution").set_index(["date", "currency"])
    parts = table[["local_return", "currency_return", "carry"]]
    net = result.attribution.groupby("date")["return"].sum()
    assert_allclose(parts.groupby("date").sum().sum(axis=1), net, atol=1e-15)
    assert_allclose(table.weight.groupby("date").sum(), 1)
    assert parts.xs("Cash and costs", level="currency").abs().max(axis=None) < 0.0021
    assert table.weight["2020-03-31", "JPY"] != pytest.approx(0.25, abs=1e-4)
    assert not parts.xs("EUR", level="currency")[["currency_return", "carry"]].any(axis=None)

    days, value, expected = DAYS[DAYS.slice_indexer("2020-01-31", "2020-02-28")], 0.25, np.zeros(3)
    for start, end in pairwise(days):
        local, move = (each.us[end] / each.us[start] - 1 for each in (PRICES, WORTH))
        years = (end - start).days / 365.25
        carry = (1 + 0.01 * years) / (1 + 0.05 * years) - 1
        gains = value * np.array([local, move * (1 + local) - move / 2, carry / 2])
        expected, value = expected + gains, value + gains.sum()
    assert_allclose(parts.loc[(days[0], "USD")], expected, atol=1e-15)
    assert table.hedged[days[0], "USD"] == 0.125
    assert "Local return" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
