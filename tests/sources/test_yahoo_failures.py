"""`Yahoo` when the service or the cache misbehaves, and as the cache ages."""

import os
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow.parquet as pq
import pytest
import requests
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sources.services import NOT_FOUND, chart_error, events, frame, walk

import blresearch as bl
from blresearch.sources import yahoo_download
from blresearch.sources.yahoo_download import path_of

pytest_plugins = ["sources.services"]
TOO_MANY = (429, "Too Many Requests")
OFFLINE = requests.ConnectionError("no route")
OUTAGES = {
    "500 as a page": (500, "<html>Internal error</html>"),
    "500 as a chart": chart_error(500, "Internal Server Error", "Try later"),
    "maintenance": (200, "<html>Will be right back</html>"),
    "404 from a proxy": (404, "<html>Blocked</html>"),
    "no body": (200, ""),
    "offline": OFFLINE,
}


@pytest.fixture
def three(yahoo):
    for seed, symbol in enumerate("ABC"):
        yahoo.add(symbol, walk(seed=seed), shares={"2020-01-01": 10})
    return bl.Yahoo(["A", "B", "C"])


def half_a_year_later(yahoo):
    yahoo.now = pd.Timestamp("2021-07-01 12:00", tz="UTC")
    yahoo.add("^IRX", pd.Series(2.0, pd.bdate_range("2019-12-01", "2021-06-30")), instrumentType="INDEX")
    for seed, symbol in enumerate("ABCD"):
        yahoo.add(symbol, walk(end="2021-06-30", seed=seed), shares={"2020-01-01": 10})


def assert_same(market, other):
    for name in ("excess", "caps"):
        assert_frame_equal(frame(market, name), frame(other, name), check_exact=True)


def test_a_rerun_is_offline_and_identical(yahoo, three):
    first = three.load()
    half_a_year_later(yahoo)
    yahoo.asked.clear()
    again = three.load()
    assert_same(first, again)
    assert (first.description, first.events) == (again.description, again.events)
    assert not yahoo.asked


@pytest.mark.parametrize("endpoint", ["probe", "chart", "shares"])
def test_a_429_is_waited_out(yahoo, three, pauses, endpoint):
    # yfinance itself asks twice before it gives up.
    yahoo.faults[endpoint, "B"] = [TOO_MANY] * 4
    assert_allclose(frame(three.load(), "caps").B, 10 * walk(seed=1))
    assert pauses == [4, 8]


def test_a_lasting_429_stops_at_once_and_the_next_run_goes_on(yahoo, three, pauses):
    yahoo.faults["chart", "B"] = [TOO_MANY] * 10
    with pytest.raises(bl.DataError, match=r"(?s)unavailable for 'B'.*HTTP 429.*Not yet tried: 'C'"):
        three.load()
    assert pauses == [4, 8, 16, 32]
    three.load()
    assert yahoo.asked["chart", "A"] == 1


@pytest.mark.parametrize("endpoint", ["probe", "chart", "shares"])
@pytest.mark.parametrize("fault", ["500 as a page", "500 as a chart", "offline"])
def test_an_outage_and_then_recovery(yahoo, three, pauses, endpoint, fault):
    yahoo.faults[endpoint, "B"] = [OUTAGES[fault]] * 2
    assert_allclose(frame(three.load(), "caps").B, 10 * walk(seed=1))
    assert pauses[0] == 1


@pytest.mark.parametrize("fault", OUTAGES)
def test_an_outage_is_not_an_unknown_symbol(yahoo, three, pauses, cache, fault):
    import yfinance

    yahoo.down = OUTAGES[fault]
    with pytest.raises(bl.DataError, match=r"unavailable for 'A', 'B'.*an outage") as caught:
        three.load()
    assert "does not know" not in str(caught.value)
    assert pauses == [1, 2, 4, 8] * 2
    assert not list(cache.rglob("*.parquet"))
    assert yfinance.config.debug.hide_exceptions is True


def test_failed_share_counts_are_not_remembered_as_none(yahoo, three):
    yahoo.faults["shares", "B"] = [OUTAGES["500 as a page"]] * 10
    with pytest.raises(bl.DataError, match=r"'B': its share counts failed.*caps = false"):
        three.load()
    assert frame(three.load(), "caps").notna().all(axis=None)


def test_a_share_count_reply_with_no_result_means_no_counts(yahoo, three):
    yahoo.faults["shares", "B"] = [(200, {"timeseries": {"result": [], "error": None}})]
    assert [event.asset for event in events(three.load(), "no_caps")] == ["B"]


def test_unknown_tickers_among_good_ones(yahoo, three, pauses):
    with pytest.raises(bl.DataError, match=r"does not know the symbol 'NOPE', 'BRK\.B', 'ZZ'\.") as caught:
        bl.Yahoo(["A", "NOPE", "BRK.B", "ZZ", "B"]).load()
    assert "outage" not in str(caught.value)
    assert pauses == []
    yahoo.down = OFFLINE
    assert list(frame(bl.Yahoo(["A", "B"], caps=False).load(), "returns")) == ["A", "B"]


@pytest.mark.parametrize("shape", ["no quotes", "no result", "no rows", "nulls", "only today"])
def test_an_empty_reply_is_an_error_and_is_not_cached(yahoo, three, shape):
    good = yahoo.charts["B"]
    closes = {"nulls": walk() * float("nan"), "only today": walk("2021-01-01", "2021-01-01")}
    yahoo.add("B", closes.get(shape, walk()[:0]))
    results = yahoo.charts["B"][1]["chart"]["result"]
    if shape == "no quotes":
        results[0] = {"meta": results[0]["meta"], "indicators": {"quote": [{}], "adjclose": [{}]}}
    if shape == "no result":
        results.clear()
    with pytest.raises(bl.DataError, match="knows 'B' but sent no finished daily prices"):
        three.load()
    yahoo.charts["B"] = good
    assert frame(three.load(), "priced").B.all()


def test_a_split_after_caching_invents_no_return(yahoo, three):
    before = three.load()
    half_a_year_later(yahoo)
    close = walk(end="2021-06-30") / 4
    yahoo.add("A", close, splits={"2021-01-04": (4, 1)}, shares={"2021-01-04": 40})
    after = bl.Yahoo(["A", "B", "C"], refresh=True).load()
    assert_allclose(frame(after, "returns").A[1:], close.pct_change()[1:], atol=1e-14)
    assert_allclose(frame(after, "caps").A[:"2020"], frame(before, "caps").A)
    assert_allclose(frame(after, "caps").A, 40 * close)


def test_adding_a_ticker_later_does_not_delist_the_cached_ones(yahoo, three):
    three.load()
    half_a_year_later(yahoo)
    market = bl.Yahoo(["A", "D"]).load()
    assert market.panel.dates[-1] == pd.Timestamp("2021-06-30")
    assert market.panel.priced.all()

    yahoo.down = OFFLINE
    mixed = three.load()
    assert mixed.panel.dates[-1] == pd.Timestamp("2020-12-31")
    assert mixed.panel.priced.all()
    assert events(mixed, "period_cut")[0].asset == "B"


def test_only_a_past_end_beyond_the_cache_causes_a_download(yahoo, three):
    three.load()
    half_a_year_later(yahoo)
    yahoo.asked.clear()
    for end in ("2020", "2030"):
        assert bl.Yahoo("A", end=end).load().panel.dates[-1] == pd.Timestamp("2020-12-31")
    assert not yahoo.asked
    assert bl.Yahoo("A", end="2021-03").load().panel.dates[-1] == pd.Timestamp("2021-03-31")


@pytest.mark.parametrize("fault", ["offline", "dropped", "shorter"])
def test_a_failed_refresh_loses_nothing(yahoo, three, fault):
    before = three.load()
    yahoo.add("B", walk("2020-12-01"))
    if fault == "dropped":
        yahoo.charts["B"] = NOT_FOUND
    yahoo.down = OFFLINE if fault == "offline" else None
    with pytest.raises(bl.DataError, match=r"""'B' is unchanged: a study with end = "2020-12-31" """):
        bl.Yahoo(["A", "B", "C"], refresh=True).load()
    assert_same(before, three.load())


def test_a_refresh_that_is_always_cut_short_still_gets_through(yahoo, three):
    three.load()
    half_a_year_later(yahoo)
    for blocked in "BA":
        yahoo.faults["chart", blocked] = [TOO_MANY] * 10
        with pytest.raises(bl.DataError):
            bl.Yahoo(["A", "B", "C"], refresh=True).load()
    yahoo.down = OFFLINE
    assert three.load().panel.dates[-1] == pd.Timestamp("2021-06-30")


def change_a_price(path):
    table = pq.read_table(path)
    pq.write_table(table.set_column(2, "adjusted", [table["adjusted"].to_numpy() * 2]), path)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "zeroed inside": lambda path: path.write_bytes((b := path.read_bytes())[:3000] + bytes(64) + b[3064:]),
    "a changed price": change_a_price,
    "another symbol's": lambda path: path.write_bytes(path_of("prices", "A").read_bytes()),
    "foreign parquet": lambda path: pd.DataFrame({"x": [1]}).to_parquet(path),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_corrupt_file_is_downloaded_again(yahoo, three, damage):
    before = three.load()
    DAMAGE[damage](path_of("prices", "B"))
    yahoo.down = OFFLINE
    with pytest.raises(bl.DataError, match="cached copy of 'B' is damaged"):
        three.load()
    yahoo.down = None
    after = three.load()
    assert_same(before, after)
    assert [event.asset for event in events(after, "cache_repaired")] == ["B"]


def test_an_interrupted_write_leaves_the_old_file(yahoo, three, cache, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    before = three.load()
    half_a_year_later(yahoo)
    (cache / "yahoo" / ".killed.part").write_bytes(b"PAR1")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fsync", interrupt)
        bl.Yahoo("A", refresh=True).load()
    assert not list(cache.rglob("*.part"))
    assert_same(before, three.load())


def test_a_later_format_is_left_alone(yahoo, three, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(yahoo_download, "FORMAT", 2)
        three.load()
    with pytest.raises(bl.StorageError, match="later blresearch"):
        three.load()


def test_a_cache_that_cannot_be_written(three, cache):
    cache.write_text("a file in the folder's place")
    with pytest.raises(bl.StorageError, match="Set BLRESEARCH_CACHE"):
        three.load()


def test_concurrent_runs_download_once(yahoo, three):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: three.load(), range(3))
    for other in others:
        assert_same(first, other)
    assert {yahoo.asked[endpoint, symbol] for endpoint in ("chart", "shares") for symbol in "ABC"} == {1}


def test_odd_symbols_get_plain_distinct_files(yahoo, cache):
    symbols = ["^GSPC", "M&M.NS", "CON.DE", "GC=F", "BRK-B", "NA"]
    for seed, symbol in enumerate(symbols):
        yahoo.add(symbol, walk(seed=seed))
    assert list(frame(bl.Yahoo(symbols, caps=False, cash_rate=0.0).load(), "returns")) == symbols
    names = {path.stem.removeprefix("prices-") for path in (cache / "yahoo").glob("prices-*.parquet")}
    assert names == {"%5EGSPC", "M%26M.NS", "CON.DE", "GC%3DF", "BRK-B", "NA"}
