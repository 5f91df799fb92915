import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import random_prices
from numpy.testing import assert_allclose, assert_array_equal

import blresearch as bl
from blresearch.results.digests import MarketDigests

MONTHLY, DAILY = random_prices(0, 4, 48), random_prices(1, 4, 300, "B")
TRADING = MONTHLY.set_axis(pd.date_range("2001", periods=48, freq="BME"))
RETURNS = MONTHLY.pct_change()


def changed(frame, value):
    frame = frame.copy()
    frame.iloc[5, 1] = value
    return frame


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prices": None}, "either prices= or returns="),
        ({"prices": MONTHLY.to_numpy()}, "expected a DataFrame"),
        ({"prices": MONTHLY.reset_index(drop=True)}, "have no dates"),
        ({"prices": MONTHLY.iloc[:1]}, "two dates or more"),
        ({"prices": MONTHLY.iloc[:0]}, "no dates with values"),
        ({"prices": MONTHLY * np.nan}, "two dates or more"),
        ({"prices": MONTHLY.iloc[[0, 1, 1]]}, "more than once.*2001-02-28"),
        ({"prices": MONTHLY.iloc[::2]}, "periods_per_year="),
        ({"prices": changed(MONTHLY, 0)}, "0 for 'A1' on 2001-06-30"),
        ({"prices": changed(MONTHLY, np.inf)}, "Infinite.*'A1' on 2001-06-30"),
        ({"prices": RETURNS}, "look like returns"),
        ({"prices": 1 + DAILY.pct_change()}, r"1 \+ return"),
        ({"returns": MONTHLY}, "like prices"),
        ({"returns": DAILY / 1000}, "like prices"),
        ({"returns": RETURNS.assign(A2=MONTHLY.A2)}, "'A2'.*like prices"),
        ({"returns": 100 * RETURNS}, "look like percent"),
        ({"returns": 20 * DAILY.pct_change()}, "look like percent"),
        ({"returns": changed(RETURNS, -1.5)}, "below -100%: -1.5 for 'A1' on 2001-06-30"),
        ({"caps": MONTHLY.iloc[-1]}, "look-ahead"),
        ({"caps": {"A0": 1.0}}, "look-ahead"),
        ({"caps": pd.DataFrame({"ticker": ["A0"], "cap": [1.0]})}, "look-ahead"),
        ({"caps": MONTHLY.shift(60, "ME")}, "look-ahead"),
        ({"caps": MONTHLY.rename(columns={"A1": "A11"})}, "Unknown assets.*'A11'.*Did you mean 'A1'"),
        ({"caps": changed(MONTHLY, -1)}, "negative"),
        ({"cash_rate": 2}, "write 0.02"),
        ({"cash_rate": float("nan")}, "Give a number"),
        ({"cash_rate": pd.Series(4.5, MONTHLY.index)}, "percent"),
        ({"cash_rate": pd.Series(0.04, MONTHLY.index[3:])}, "start on 2001-04-30.*start="),
        ({"cash_rate": MONTHLY / 1e4}, "one series"),
        ({"cash_returns": pd.Series(0.04, MONTHLY.index)}, "annual rate as cash_rate="),
        ({"cash_returns": pd.Series(0.001, MONTHLY.index[:-1])}, "no cash return.*2004-12-31"),
        ({"cash_returns": pd.Series(0.001, MONTHLY.index.delete(5))}, "no cash return.*2001-06-30"),
        (
            {"cash_returns": pd.Series(1e-4, pd.bdate_range("2001-02-20", "2005"))},
            "no cash return.*2001-02-28",
        ),
        ({"prices": DAILY, "cash_returns": pd.Series(0.001, MONTHLY.index)}, "as fine as the bars"),
        ({"cash_rate": 0.02, "cash_returns": 0.001}, "not both"),
        ({"caps_lag": "2m"}, "no effect"),
        ({"signal_lag": 1}, "no effect"),
        ({"signals": MONTHLY}, "dict of tables"),
        ({"signals": {"s": MONTHLY.iloc[0]}}, "look-ahead"),
        ({"signals": {"s": MONTHLY.assign(Z=1)}}, "Unknown assets in the signal 's'"),
        ({"signals": {"size": MONTHLY}, "signal_lag": {"sise": 1}}, "Did you mean 'size'"),
        ({"caps": MONTHLY, "caps_lag": -1}, "not a span"),
        ({"caps": MONTHLY, "caps_lag": "9999y"}, "over a century"),
        ({"members": ["A0"]}, "assets="),
        ({"members": MONTHLY < 0}, "No asset is a member"),
        ({"members": changed((MONTHLY > 0) * [1, 1, 0, 1.0], np.nan)}, "zeros and blanks"),
        ({"delisting_returns": -30}, "no lower than -1"),
        ({"delisting_returns": {"Z": -0.3}}, "Unknown assets"),
        ({"delisting_returns": MONTHLY.iloc[[9], [1]] * 0}, "prices do not stop"),
        ({"start": "2010"}, "run from 2001-01-31 to 2004-12-31"),
        ({"start": "2003", "end": "2002"}, "Swap"),
        ({"assets": ["A9"]}, "No assets 'A9'"),
        ({"max_gap": -1}, "Market: max_gap"),
        ({"skip_checks": ["splits"]}, "Did you mean 'split'"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(bl.Error, match=message):
        bl.Market(**({} if "returns" in arguments else {"prices": MONTHLY}) | arguments)


def test_unlikely_units_can_be_insisted_on():
    assert_allclose(bl.Market(MONTHLY, cash_rate=0.48, skip_checks="units").cash_returns, 0.04)


def test_returns_from_pct_change_make_the_same_panel_as_the_prices():
    one, other = (bl.Market(**given, cash_rate=0.02) for given in ({"prices": MONTHLY}, {"returns": RETURNS}))
    assert (
        MarketDigests(one.panel).overall() == MarketDigests(other.panel).overall()
        and other.panel.first_return == 1
    )


def test_accessors_are_labelled_and_selection_applies_to_every_table():
    prices = MONTHLY.set_axis([10, 11, 12, 13], axis=1)
    caps = prices.rename(columns=str).iloc[:, ::-1]
    market = bl.Market(prices, caps=caps, cash_rate=0.012, assets=[12, 10], start="2002", end="2003")
    kept = prices.loc["2002":"2003", [12, 10]]
    assert (
        market.assets.tolist() == [12, 10]
        and market.dates.equals(kept.index)
        and market.periods_per_year == 12
    )
    assert_allclose(market.returns, kept.pct_change().iloc[1:])
    assert_allclose(market.caps, kept)
    assert_allclose(market.cash_returns, np.full(23, 0.001))
    assert "2 assets, 24 bars from 2002-01-31 to 2003-12-31" in repr(market)


@pytest.mark.parametrize("kind", ["prices", "returns"])
@pytest.mark.parametrize("order", "CF")
def test_the_panel_is_contiguous_read_only_and_its_own(kind, order):
    values = np.array(MONTHLY if kind == "prices" else RETURNS.fillna(0), order=order)
    other = np.array(MONTHLY, order=order)
    main, frame = (pd.DataFrame(each, MONTHLY.index, MONTHLY.columns, copy=False) for each in (values, other))
    market = bl.Market(**{kind: main}, caps=frame, signals={"s": frame}, members=frame > 0, cash_rate=0.01)
    for array in market.panel.arrays().values():
        assert array.flags.c_contiguous and not array.flags.writeable
        assert not np.shares_memory(array, values) and not np.shares_memory(array, other)


def holed(seed):
    random = np.random.default_rng(seed)
    prices = random_prices(seed, 5, 70, "B")
    for asset in range(1, 5):
        for start in random.integers(0, 70, 3):
            prices.iloc[start : start + random.integers(1, 9), asset] = np.nan
    return prices


@given(st.integers(0, 999), st.integers(0, 6))
def test_listings_match_a_plain_loop(seed, max_gap):
    prices = holed(seed)
    options = {"delisting_returns": -0.3, "periods_per_year": 252, "skip_checks": ["sparse_prices"]}
    panel = bl.Market(prices, max_gap=max_gap, **options).panel
    for asset, column in enumerate(prices.loc[panel.dates].T.to_numpy()):
        last, silent, age = None, 0, 0
        for row, price in enumerate(column):
            back = last is not None and silent > max_gap and not np.isnan(price)
            silent = silent + 1 if np.isnan(price) else 0
            gone, held = (last is not None and test for test in (silent == max_gap + 1, silent <= max_gap))
            move = -0.3 if gone else price / last / (0.7 if back else 1) - 1 if held and not silent else 0
            age += last is not None
            states = (panel.returns, panel.observed, panel.delisted, panel.resumed, panel.age)
            expected = [move, held or gone, gone, back, age * held]
            assert [float(each[row, asset]) for each in states] == pytest.approx(np.array(expected, float))
            last = last if silent else price


@given(st.integers(0, 999), st.integers(25, 68), st.booleans())
def test_no_cell_depends_on_a_later_row(seed, cut, as_returns):
    random, prices = np.random.default_rng(seed), holed(seed)
    days = pd.date_range("2000-12-01", prices.index[-1])
    slow = pd.DataFrame(random.uniform(1, 2, (len(days), 5)), days, prices.columns).iloc[::9]
    rate = pd.Series(random.uniform(0, 1e-4, len(days)), days)
    tables = {
        "returns" if as_returns else "prices": prices.pct_change() if as_returns else prices,
        "cash_returns" if as_returns else "cash_rate": rate,
        "caps": slow.mask(slow > 1.8),
        "members": slow > 1.2,
    }

    def build(end):
        given = {name: table.loc[:end] for name, table in tables.items()}
        signals = {"own": slow.loc[:end], "macro": rate.loc[:end]}
        options = {
            "caps_lag": "1w",
            "signal_lag": {"own": 3},
            "delisting_returns": -0.2,
            "periods_per_year": 252,
        }
        return bl.Market(**given, signals=signals, **options).panel.arrays()

    whole = build(None)
    for name, part in build(prices.index[cut]).items():
        assert_array_equal(part, whole[name][: len(part)], name)


def test_weekend_moves_compound_into_the_next_bar():
    days = pd.date_range(DAILY.index[0], DAILY.index[-1])
    coin = pd.Series(np.exp(np.random.default_rng(0).normal(0, 0.03, len(days)).cumsum()), days)
    expected = DAILY.assign(coin=coin).pct_change().iloc[1:]
    assert_allclose(bl.Market(DAILY.reindex(days).assign(coin=coin)).returns, expected)
    assert_allclose(
        bl.Market(returns=DAILY.pct_change().reindex(days).assign(coin=coin.pct_change())).returns, expected
    )


def test_another_calendar_is_joined_as_of_each_date_and_never_backwards():
    later = MONTHLY.rename(columns=str.lower).shift(5, "D")
    signal = bl.Market(TRADING, signals={"s": later}).history().signal("s")
    assert_allclose(signal, MONTHLY.shift())


@pytest.mark.parametrize("prices", [MONTHLY, TRADING])
@pytest.mark.parametrize("table", [MONTHLY, TRADING])
def test_two_months_of_lag_are_two_monthly_bars(prices, table):
    signals = {"late": table, "prompt": prices}
    market = bl.Market(
        prices, caps=table, caps_lag="2m", signals=signals, signal_lag={"late": "2m"}, start="2001-02"
    )
    assert_allclose(market.caps.iloc[:1], np.nan)
    assert_allclose(market.caps.iloc[2:], table.iloc[3:])  # Two months old, and moved with the prices since.
    assert_allclose(market.history().signal("late"), table.shift(2).iloc[1:])
    assert_allclose(market.history().signal("prompt"), prices.iloc[1:])


def test_signals_that_are_not_per_asset_keep_their_columns():
    factors = RETURNS.iloc[:, :2].set_axis(["SMB", "HML"], axis=1)
    history = bl.Market(MONTHLY, signals={"cpi": MONTHLY.A0.rename(None), "factors": factors}).history()
    assert history.signal("cpi").cpi.tolist() == MONTHLY.A0.tolist()
    assert_allclose(history.signal("factors")[["SMB", "HML"]], factors)


def test_a_rate_is_earned_after_its_date():
    rate = pd.Series([0.012, 0.024], pd.to_datetime(["2000-06-01", "2001-03-31"]))
    assert_allclose(bl.Market(MONTHLY, cash_rate=rate).cash_returns.iloc[:4], [0.001, 0.001, 0.002, 0.002])


@pytest.mark.parametrize("freq", ["ME", "MS", "BME", "period"])
def test_monthly_cash_returns_match_by_month(freq):
    index = MONTHLY.index.to_period("M") if freq == "period" else pd.date_range("2001", periods=48, freq=freq)
    cash = pd.Series(np.arange(48) / 1e4, index)
    assert bl.Market(TRADING, cash_returns=cash).cash_returns.tolist() == cash.tolist()[1:]
    quarterly = bl.Market(TRADING.iloc[2::3], cash_returns=cash).cash_returns
    assert_allclose(quarterly, (1 + cash.to_numpy()[3:]).reshape(-1, 3).prod(axis=1) - 1)


def test_finer_cash_returns_compound():
    days = pd.bdate_range("2000-06", "2005-06")
    cash = pd.Series(np.random.default_rng(0).uniform(0, 2e-4, len(days)), days)
    expected = (1 + cash).resample("ME").prod().loc["2001":"2004"] - 1
    assert_allclose(
        bl.Market(returns=TRADING.pct_change().fillna(0), cash_returns=cash).cash_returns, expected
    )
    holiday = bl.Market(DAILY.drop(DAILY.index[5]), cash_returns=cash.drop(DAILY.index[9])).cash_returns
    assert holiday[DAILY.index[6]] == pytest.approx((1 + cash[DAILY.index[5:7]]).prod() - 1)
    assert holiday[DAILY.index[9]] == 0


def test_every_form_of_membership_agrees(tmp_path):
    flags = pd.DataFrame(False, MONTHLY.index, MONTHLY.columns).assign(A0=True)
    flags.loc["2002":"2002", "A1"] = flags.loc["2004":, "A1"] = flags.loc[:"2001-06", "A2"] = True
    spells = "ticker,start,end\nA0,,\nA1,01/01/2002,31/12/2002\nA1,01/01/2004,\nA2,01/01/1990,30/06/2001\n"
    stacked = flags.rename_axis(columns="asset").stack()
    texts = {
        "spells": spells,
        "flags": flags.to_csv(),
        "words": flags.map(lambda flag: "Yes" if flag else "no").to_csv(),
        "lists": stacked[stacked].reset_index()[["date", "asset"]].to_csv(index=False),
        "long": stacked.rename("member").astype(int).to_csv(),
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.csv").write_text(text)
    frame = pd.read_csv(tmp_path / "spells.csv", parse_dates=["start", "end"], dayfirst=True)
    for members in (flags, flags.astype("boolean"), flags.where(flags), frame, *tmp_path.iterdir()):
        assert_array_equal(bl.Market(MONTHLY, members=members).panel.tradable, flags, str(members))


def test_delisting_returns_land_on_the_bar_that_delists():
    prices = DAILY.copy()
    prices.iloc[100:, 1] = prices.iloc[200:, 2] = np.nan
    dated = pd.DataFrame({"date": prices.index[[99, 203]], "asset": ["A1", "A2"], "dlret": [-1, -0.4]})
    for given_as, rows, expected in (
        (-0.3, (105, 205), [-0.3, -0.3]),
        (pd.Series({"A2": -0.4}), (105, 205), [0, -0.4]),
        (dated, (99, 203), [-1, -0.4]),
    ):
        panel = bl.Market(prices, delisting_returns=given_as, cash_rate=0.0252).panel
        assert np.argwhere(panel.delisted).tolist() == [[rows[0], 1], [rows[1], 2]]
        assert_allclose(panel.returns[panel.delisted], expected)
        assert_allclose(panel.excess[panel.delisted], expected - panel.cash[list(rows)])


def test_memory_stays_under_fifty_bytes_a_cell():
    prices = random_prices(0, 300, 1500, "B")
    prices.iloc[:9, 1:] = prices.iloc[700, ::3] = np.nan
    tracemalloc.start()
    bl.Market(prices, caps=prices, cash_rate=0.02)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * prices.size


def side_by_side(one, other):
    return pd.concat([one.iloc[:, :2], other.iloc[:, 2:]], axis=1, sort=True)


def test_series_that_close_a_month_on_different_days_share_a_bar():
    prices = side_by_side(TRADING, MONTHLY)
    returns = side_by_side(TRADING.pct_change(), RETURNS)
    for market in (bl.Market(prices), bl.Market(returns=returns)):
        assert market.dates.tolist() == MONTHLY.index.tolist() and not market.events
        assert_allclose(market.returns, RETURNS[1:], atol=1e-15)
    with pytest.raises(bl.Error, match=r"dated 2001-01-01 and .* 2001-01-31"):
        bl.Market(side_by_side(MONTHLY.to_period().to_timestamp(), MONTHLY))


def test_a_holiday_in_one_weekly_series_delists_nothing():
    weekly = random_prices(0, 4, 48, "W-FRI")
    early = weekly.rename({weekly.index[9]: weekly.index[9] - pd.Timedelta(days=1)})
    assert_allclose(bl.Market(side_by_side(early, weekly)).returns, weekly.pct_change()[1:], atol=1e-15)


def test_a_last_price_in_mid_month_delists_only_its_asset():
    prices = MONTHLY.copy()
    prices.iloc[20:, 0] = np.nan
    prices.loc[MONTHLY.index[20] - pd.Timedelta(days=15)] = [MONTHLY.iloc[20, 0], *[np.nan] * 3]
    market = bl.Market(prices)
    assert_allclose(market.returns[:20], RETURNS[1:21], atol=1e-15)
    assert [(event.kind, event.asset) for event in market.events] == [("delisting", MONTHLY.columns[0])]


def test_made_up_returns_are_accepted_and_low_prices_are_not():
    uniform = np.random.default_rng(0).uniform(0, 0.02, DAILY.shape)
    for returns in (0 * DAILY + 0.01, 0 * DAILY + uniform, 0 * DAILY[:5] + [0.1, -0.1, 0.2, -0.2]):
        assert_array_equal(bl.Market(returns=returns).returns, returns)
    with pytest.raises(bl.Error, match="like prices"):
        bl.Market(returns=0.05 * DAILY / DAILY.iloc[0])


@pytest.mark.parametrize("bars", [7, 10, 13, 20])
def test_a_short_run_of_calendar_days_has_365_a_year(bars):
    assert bl.Market(DAILY[:bars].set_axis(pd.date_range("2001", periods=bars))).periods_per_year == 365


def test_history_takes_a_date_in_any_form():
    market, day = bl.Market(MONTHLY), pd.Timestamp("2002-03-31")
    for date in ("2002-03", pd.Period("2002-03"), day.tz_localize("Asia/Tokyo"), day.date(), day.to_numpy()):
        assert market.history(date).date == day
    with pytest.raises(bl.Error, match="'soon' is not a date"):
        market.history("soon")


def test_identifiers_match_without_their_leading_zeros():
    codes = ["0005", "0700", "7203", "0001"]
    market = bl.Market(MONTHLY.set_axis(codes, axis=1), caps=MONTHLY.set_axis(map(int, codes), axis=1))
    assert_array_equal(market.caps[codes], MONTHLY)


def test_a_rate_typed_as_text_is_not_taken_for_a_path():
    with pytest.raises(bl.Error, match=r"0\.02 for 2%"):
        bl.Market(MONTHLY, cash_rate="2%")


def test_a_simulated_market_is_not_warned_of_survivors_or_refused_for_its_units():
    assert not bl.Simulated(assets=20, years=6, frequency="monthly").load().events
    assert_allclose(bl.Simulated(assets=2, years=1, cash_rate=0.4).load().panel.cash_rates, 0.4)


@pytest.mark.parametrize(("week", "bars"), [("Sun Mon Tue Wed Thu", 252), ("Mon Tue Wed Thu Fri Sat", 312)])
def test_a_year_has_as_many_bars_as_the_week_implies(week, bars):
    dates = pd.bdate_range("2001", periods=len(DAILY), freq="C", weekmask=week)
    assert bl.Market(DAILY.set_axis(dates)).periods_per_year == bars
