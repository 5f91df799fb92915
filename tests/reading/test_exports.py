"""Tables as vendors, fund houses and Excel export them."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.core.assets import Assets
from blresearch.io import load
from blresearch.io.holdings import read_holdings
from blresearch.io.series import read_matrix
from blresearch.io.table import PRICES as PRICE_SCHEMA

NAN = np.nan
DAYS = pd.to_datetime(["2023-05-12", "2023-05-15", "2023-05-16"])
PRICES = pd.DataFrame({"AA": [NAN, 10.5, 11.25], "BB": [7.5, 7.75, 8.0]}, DAYS)
THREE = Assets(["AA", "BB", "CC"])


@pytest.fixture
def save(tmp_path):
    def write(text, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def same(found, expected=PRICES):
    assert found.index.tolist() == expected.index.tolist()
    assert found.columns.tolist() == expected.columns.tolist()
    assert_allclose(found, expected, rtol=1e-14)


BLOCKS = "15/05/2023,10.5,,12/05/2023,7.5\n16/05/2023,11.25,,15/05/2023,7.75\n,,,16/05/2023,8\n"
ACROSS = "2023-05-12,2023-05-15,2023-05-16"
LAYOUTS = {
    "blocks": "Date,AA,,Date,BB\n" + BLOCKS,
    "blocks over a row of units": "Date,AA,,Date,BB\n,USD,,,EUR\n" + BLOCKS,
    "blocks with no word for date": ",AA,,,BB\n" + BLOCKS,
    "blocks named over the dates": "AA,,,BB,\n" + BLOCKS,
    "blocks under tickers": "Export\n\nAA,,,BB,\nDate,PX_LAST,,Date,PX_LAST\n" + BLOCKS,
    "blocks of an unknown field": ",AA,,,BB\nDates,Kurs,,Dates,Kurs\n" + BLOCKS,
    "blocks of two fields": "AA,,,BB,,\nDate,PX_LAST,PX_VOLUME,Date,PX_LAST,PX_VOLUME\n"
    + BLOCKS.replace(",,", ",1,").replace(",1,,", ",,,").replace("\n", ",1\n"),
    "blocks with semicolons": ("Date,AA,,Date,BB\n" + BLOCKS).replace(",", ";").replace(".", ","),
    "across": f",{ACROSS}\nAA,,10.5,11.25\nBB,7.5,7.75,8\n",
    "across, with details": f"Start,2023-05-12\nName,Symbol,Base date,{ACROSS}\n"
    "Aa,AA,1999-01-04,NA,10.5,11.25\n#ERROR,#ERROR,,$$ER: no data,,\n"
    "Bb,BB,1980-01-02,7.5,7.75,8\nSource: a vendor\n",
    "across, with semicolons": "Name;16.05.2023;15.05.2023;12.05.2023\nAA;11,25;10,5;\nBB;8;7,75;7,5\n",
    "across, compact": "Code,20230512,20230515,20230516\nAA,,10.5,11.25\nBB,7.5,7.75,8\n",
    "period in the preamble": "Period,2023-05-12,2023-05-16\n" + PRICES.rename_axis("Date").to_csv(),
    "month beside the day": PRICES.assign(Label="2023May").to_csv(),
    "quarter beside the day": PRICES.assign(Label="2023Q2").to_csv(),
    "week beside the day": PRICES.assign(TIME_PERIOD=["2023-W19", "2023-W20", "2023-W20"]).to_csv(),
}


@pytest.mark.parametrize("way", LAYOUTS)
def test_layouts(save, way):
    same(bl.read_prices(save(LAYOUTS[way])))


def test_layouts_in_frames_and_workbooks(save, tmp_path):
    blocks = pd.read_csv(save(LAYOUTS["blocks"]))
    for frame in (blocks, PRICES.T):
        same(bl.read_prices(frame))
        frame.to_excel(tmp_path / "t.xlsx", index=frame is not blocks)
        same(bl.read_prices(tmp_path / "t.xlsx"))


def test_the_column_that_names_the_assets_across_can_be_chosen(save):
    found = bl.read_prices(save(LAYOUTS["across, with details"]), asset="Name")
    same(found, PRICES.set_axis(["Aa", "Bb"], axis=1))


def test_futures_named_by_month_are_not_dates_across_the_top(save):
    futures = PRICES.set_axis(["Jun-23", "Sep-23"], axis=1)
    same(bl.read_prices(save(futures.to_csv())), futures)
    same(bl.read_prices(futures.reset_index(names="day")), futures)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("16/05/2023,11", ",11", "'AA', has values but no date"),
        ("16/05/2023,8", "15/05/2023,8", "'BB', 2023-05-15 appears more than once"),
        ("16/05/2023,8", "46/05/2023,8", "'46/05/2023'.*not a date"),
    ],
)
def test_a_broken_block_is_named(save, old, new, message):
    with pytest.raises(bl.DataError, match=message):
        bl.read_prices(save(LAYOUTS["blocks"].replace(old, new)))


def bars(seed, days=120):
    """Open, high, low, close and volume of a random walk that moves overnight too."""
    random = np.random.default_rng(seed)
    path = 40 * np.exp(random.normal(0, 0.004, days * 12).cumsum()).reshape(days, 12)[:, 2:].round(2)
    columns = [path[:, 0], path.max(axis=1), path.min(axis=1), path[:, -1], random.integers(1e3, 1e6, days)]
    return pd.DataFrame(np.transpose(columns), pd.bdate_range("2022-01-03", periods=days), list("ohlcv"))


@settings(max_examples=20)
@given(st.integers(0, 1000), st.permutations("ohlcv"), st.integers(4, 5), st.booleans())
def test_bars_under_unknown_headings_are_refused_until_the_close_is_named(seed, order, count, newest_first):
    table = bars(seed)[[each for each in order if each in "ohlcv"[:count]]][:: -1 if newest_first else 1]
    assert_allclose(bl.read_prices(table), bars(seed)[["c"]])  # Its initials are known headings.
    table = table.add_prefix("x")
    with pytest.raises(bl.DataError, match="column="):
        bl.read_prices(table)
    assert_allclose(bl.read_prices(table, column="xc"), bars(seed)[["c"]])
    assert bl.read_prices(table, assets=list(table)).shape[1] == count


@pytest.mark.parametrize(
    "headings",
    [
        "Ouverture,Plus haut,Plus bas,Clôture ajustée,Titres",
        "Otwarcie,Najwyzszy,Najnizszy,Zamkniecie,Wolumen",
        "开盘价,最高价,最低价,收盘价,成交量",
        "Open Price,High Price,Low Price,Close Price,No. of Trades",
    ],
)
def test_bars_under_a_vendors_headings_are_one_asset_from_the_first_row(save, headings):
    table = bars(1).set_axis(headings.split(","), axis=1)
    for rows in (1, 120):
        assert_allclose(bl.read_prices(save(table[:rows].to_csv(), "OR.csv"))["OR"], bars(1)["c"][:rows])


def test_a_close_beside_an_unknown_adjustment_is_refused():
    table = bars(1).set_axis(["open", "high", "low", "close", "vol"], axis=1).assign(adj_factor=1.5)
    with pytest.raises(bl.DataError, match=r"'adj_factor'.*column="):
        bl.read_prices(table)
    assert_allclose(bl.read_prices(table, column="close"), table[["close"]])


@pytest.mark.parametrize("own", [1e-5, 1e-3, 0.01])
def test_funds_that_move_together_are_not_bars(own):
    for seed in range(10):
        random = np.random.default_rng(seed)
        steps = random.normal(0, 0.01, (60, 1)) + random.normal(np.arange(5) * 1e-5, own, (60, 5))
        funds = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), bars(0).index[:60], list("ABCDE"))
        assert bl.read_prices(funds).shape[1] == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("names", [["Nestlé", "Ørsted"], ["€", "£ × 2"], ['12" pipe', '"A" shares']])
def test_names_survive_excels_encodings(save, encoding, names):
    table = PRICES.set_axis(names, axis=1)
    same(bl.read_prices(save(table.to_csv(sep="\t"), "t.txt", encoding)), table)


@pytest.mark.parametrize(
    "text",
    [
        "date,AA (%),BB (bp)\n2023-05-12,0.5,-999\n2023-05-15,0.25,20\n",
        "date,AA,BB\n,%,bps\n2023-05-12,0.5,-999\n2023-05-15,0.25,20\n",
        "date,AA (%),BB\n2023-05-12,50bp,-9.99%\n2023-05-15,0.25,20 bps\n",
        "date,id,Return in %\n2023-05-12,AA,0.5\n2023-05-15,AA,0.25\n"
        "2023-05-12,BB,-9.99\n2023-05-15,BB,0.2\n",
    ],
)
def test_a_unit_in_a_heading_is_the_unit(save, text):
    expected = pd.DataFrame({"AA": [0.005, 0.0025], "BB": [-0.0999, 0.002]}, DAYS[:2])
    same(bl.read_returns(save(text)), expected)


def test_cells_formatted_as_percentages_are_not_divided_twice(tmp_path):
    book = openpyxl.Workbook()
    for row in [["date", "AA (%)", "BB (%)", "CC (%)"], *([day, 0.015, 0.5, 0.5] for day in DAYS)]:
        book.active.append(row)
    for row in range(2, 5):
        book.active.cell(row, 2).number_format = "0.0%"
        book.active.cell(row, 4).number_format = '0.0"%"'
    book.save(tmp_path / "t.xlsx")
    assert_allclose(bl.read_returns(tmp_path / "t.xlsx"), [[0.015, 0.005, 0.005]] * 3)


CRSP = "PERMNO,date,RET,DLRET\n1,20230512,0.01,\n1,20230515,{}\n2,20230512,0.02,\n2,20230515,0.03,A\n"


@pytest.mark.parametrize(
    ("text", "last"),
    [
        (CRSP.format("-0.1,-0.5"), -0.55),
        (CRSP.format("B,-0.5"), -0.5),
        (CRSP.format("-0.5,-0.5"), -0.5),
        (CRSP.format("-0.1,-0.5").replace("0.01,", "0.01,-0.5"), -0.55),
        (CRSP.format("-0.55,-0.5").replace("RET,DLRET", "DlyRet,DelRet"), -0.55),
    ],
    ids=["both", "alone", "filled in", "on every row", "included"],
)
def test_a_delisting_return_counts_once(save, text, last):
    assert_allclose(bl.read_returns(save(text)), [[0.01, 0.02], [last, 0.03]])


def test_delisting_returns_come_with_prices(save):
    path = save("date,ticker,close,dlret\n2023-05-12,AA,10,\n2023-05-15,AA,9,-0.3\n2023-05-15,BB,5,\n")
    assert_allclose(load(path, PRICE_SCHEMA).delistings, [[NAN, NAN], [-0.3, NAN]])


FUND = (
    'Fonds Européen\nAs of,"Jun 28, 2024"\nShares outstanding,"2,500"\nCash,"1.2"\n\n'
    "Ticker,Name,Market Value,Weight (%)\n"
    'USD,USD CASH,"1,000.00",10\nBB,Bb,"3,000.00",30\nAA,Aa,"6,000.00",60\n\n"Holdings may change, daily."\n'
)


@pytest.mark.parametrize("column", [None, "Weight"])
def test_a_funds_holdings_packed_and_in_windows_text(tmp_path, column):
    (tmp_path / "fund.csv.gz").write_bytes(gzip.compress(FUND.encode("cp1252")))
    assert_allclose(
        read_holdings(bl.File(tmp_path / "fund.csv.gz", column=column), THREE).weights, [0.6, 0.3, 0]
    )


def test_holdings_in_basis_points(save):
    for head in ("asset,note,Weight (bp)\n", "asset,note,Weight\n,,bps\n"):
        held = read_holdings(save(head + 'AA,"two\nlines",150\nCC,,25\n'), THREE)
        assert_allclose(held.weights, [0.015, 0, 0.0025])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("asset,weight\nAA,0.5\nBB,0.2\nCC,\n", "'CC' has no number"),
        ("asset,value\nCash,\nAA,5000\n", "'Cash' has no number"),
        ("AA,BB,CC\n0.5,,0.2\n", "'BB' has no number"),
        ("asset,weight (%)\nAA,0.5\nBB,0.25\n", "decimals or percentages"),
    ],
)
def test_holdings_that_leave_an_amount_open_are_refused(save, text, message):
    with pytest.raises(bl.DataError, match=message):
        read_holdings(save(text), THREE)


def test_a_matrix_in_unicode_text(save):
    found = read_matrix(bl.File(save("\tÅ\tB\nÅ\t0,04\t\nB\t0,01\t0,09\n", "t.txt", "utf-16")))
    assert found.to_dict("list") == {"Å": [0.04, 0.01], "B": [0.01, 0.09]}


def test_a_rate_near_zero_in_percent_is_not_taken_for_a_decimal():
    quotes = pd.Series([0.03, 0.05, 0.02, 0.11] * 5, pd.bdate_range("2013-01-01", periods=20), name="bill")
    with pytest.raises(bl.DataError, match="percent=True"):
        bl.read_rates(quotes)
    assert_allclose(bl.read_rates(quotes.rename("bill (%)"))["bill"], quotes / 100)
    assert_allclose(bl.read_rates(quotes / 100)["bill"], quotes / 100)
