"""The same table, saved in the ways that people save it."""

import gzip
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.io import file as limits

DAYS = pd.to_datetime(["2024-01-11", "2024-01-12", "2024-01-15"])
PRICES = pd.DataFrame({"A": [10.5, 11.25, 11.0], "B": [1200.5, np.nan, 1210.75]}, DAYS)
CLEAN = "date,A,B\n2024-01-11,10.5,1200.5\n2024-01-12,11.25,\n2024-01-15,11.0,1210.75\n"
BODY = CLEAN.partition("\n")[2]
LONG = "date,ticker,close\n2024-01-11,B,1200.5\n2024-01-11,A,10.5\n2024-01-12,A,11.25\n2024-01-15,A,11\n"
LONG += "2024-01-15,B,1210.75\n"


@pytest.fixture
def save(tmp_path):
    def write(text, name="p.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def same(found, expected=PRICES):
    assert found.index.tolist() == expected.index.tolist() and found.index.dtype == "M8[us]"
    assert found.columns.tolist() == expected.columns.tolist()
    assert_allclose(found, expected, rtol=1e-15)


def dated(form):
    return re.sub(r"2024-01-\d\d", lambda day: f"{pd.Timestamp(day[0]):{form}}", CLEAN)


SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1200.5", '"$1,200.50"').replace("1210.75", '"$1,210.75"'),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace(";12", ";1.2"),
    "french": CLEAN.replace(",", ";").replace(".", ",").replace(";12", ";1\u202f2"),
    "title": 'Prices, "adjusted\nExported,2024-02-01\n\n' + CLEAN,
    "dated preamble": "2024-02-01,export\n" + CLEAN,
    "groups": ",Stocks,Bonds\n" + CLEAN,
    "units": "date,A,B\n,USD,EUR\n" + BODY,
    "footer": CLEAN + "Total,32.75,2411.25\n\nSource: a vendor, 2024\n",
    "empty rows and columns": ",,,,\n" + "".join(f",{line},\n,,,,\n" for line in CLEAN.split()),
    "ragged ends": CLEAN.replace("1200.5", "1200.5,,"),
    "header again": CLEAN.replace("2024-01-15", "date,A,B\n2024-01-15"),
    "newest first": "\n".join(["date,A,B", *BODY.split()[::-1]]),
    "unnamed dates": CLEAN.removeprefix("date"),
    "from R": "A,B\n" + BODY,
    "row numbers": PRICES.rename_axis("date").reset_index().to_csv(),
    "notes": "".join(f"{line},a note\n" for line in CLEAN.split()),
    "long": LONG,
    "long in mixed case": LONG.replace("12,A", "12, a"),
    "long bars": "Symbol,Date,Close,Adj Close\n" + re.sub(r"(.*),(.*),(.*)", r"\2,\1,5,\3", LONG[18:]),
    "yfinance": "Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n" + BODY.replace("\n", ",1,2\n"),
    "by ticker": "Ticker,A,B,A,B\nPrice,Close,Close,Open,Open\nDate,,,,\n" + BODY.replace("\n", ",1,2\n"),
    "joined labels": "date,A.Adjusted,B.Adjusted,A.Close,B.Close\n" + BODY.replace("\n", ",1,2\n"),
    **{mark: CLEAN.replace("11.25,", f"11.25,{mark}") for mark in ("#N/A N/A", ".", "ND", "--", "-99.99")},
    **{
        form: dated(form)
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%d-%b-%y", '"%B %d, %Y"', "%d%b%Y")
    },
    "zoned": dated("%Y-%m-%d 00:00:00+09:00"),
    "serial": CLEAN.replace("2024-01-11", "45302")
    .replace("2024-01-12", "45303")
    .replace("2024-01-15", "45306"),
    "epoch": re.sub(r"2024-01-\d\d", lambda day: str(pd.Timestamp(day[0]).value // 10**9), CLEAN),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_is_saved(save, way):
    same(bl.read_prices(save(SAVED[way])))


@given(
    st.lists(st.integers(1, 10**10), min_size=6, max_size=6),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from([".,", ",.", ", ", ".'"]),
)
def test_any_amount_survives_any_convention(tmp_path_factory, cents, separator, marks):
    frame = pd.DataFrame(np.reshape(cents, (3, 2)) / 100, DAYS, ["A", "B"])
    path = tmp_path_factory.mktemp("amounts") / "p.csv"
    frame.map(lambda x: f"{x:,.2f}".translate(str.maketrans(".,", marks))).to_csv(path, sep=separator)
    same(bl.read_prices(path), frame)


@pytest.mark.parametrize("name", ["p.csv.gz", "p.csv.bz2", "p.csv.xz", "p.zip", "p.parquet", "p.XLSX"])
def test_formats(tmp_path, name):
    path = tmp_path / name.lower()
    {".parquet": PRICES.to_parquet, ".xlsx": PRICES.to_excel}.get(path.suffix, PRICES.to_csv)(path)
    found = bl.read_prices(path.rename(tmp_path / name))
    same(found)
    found.iloc[0, 0] = 1.0


def test_a_workbook_with_several_tables_needs_its_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "p.xlsx") as book:
        (2 * PRICES).to_excel(book, sheet_name="double")
        PRICES.to_excel(book, sheet_name="plain", startrow=3, startcol=2)
    with pytest.raises(bl.DataError, match=r"'double', 'plain'.*sheet="):
        bl.read_prices(tmp_path / "p.xlsx")
    same(bl.read_prices(tmp_path / "p.xlsx", sheet="plain"))


def test_a_folder_of_one_file_per_ticker(tmp_path):
    for name, file in (("A", "A.csv"), ("B", "B.B.csv.gz")):
        column = PRICES[name].dropna()
        pd.DataFrame({"Open": 1.0, "Close": 2.0, "Adj Close": column}).to_csv(tmp_path / file)
    same(bl.read_prices(tmp_path), PRICES.rename(columns={"B": "B.B"}))
    same(bl.read_prices(tmp_path, assets=["a"]), PRICES[["A"]])


def test_names_stay_text(save):
    assert bl.read_prices(save(LONG.replace(",A,", ",NA,").replace(",B,", ",007,"))).columns.tolist() == [
        "007",
        "NA",
    ]
    for labels in (["LOW", "HD"], ["10107", "14593"], ["DAY", "RIC"], ["High Yield", "NA"]):
        same(bl.read_prices(save(f"date,{','.join(labels)}\n{BODY}")), PRICES.set_axis(labels, axis=1))


@pytest.mark.parametrize("months", ["202401 202402", "2024-01 2024-02", "Jan-24 Feb-24", "2024M1 2024M2"])
def test_a_month_stands_for_its_last_day(save, months):
    found = bl.read_returns(save("month,A\n{},1.5%\n{},(2%)\n".format(*months.split())))
    assert found.A.to_dict() == {pd.Timestamp("2024-01-31"): 0.015, pd.Timestamp("2024-02-29"): -0.02}


@pytest.mark.parametrize(
    ("read", "text", "options", "day", "value"),
    [
        (bl.read_prices, "date,A\n01/02/2024,1\n01/03/2024,2", {"dayfirst": True}, "2024-02-01", 1),
        (bl.read_prices, "date,A\n01/02/2024,1\n01/03/2024,2", {"dayfirst": False}, "2024-01-02", 1),
        (
            bl.read_prices,
            "d,A\n24/01/15,1\n24/01/16,2\n24/01/17,3",
            {"date_format": "%y/%m/%d"},
            "2024-01-15",
            1,
        ),
        (bl.read_prices, "date;A\n2024-01-02;1,234\n2024-01-03;1,235", {"decimal": ","}, "2024-01-02", 1.234),
        (bl.read_prices, "date;A\n2024-01-02;1.234\n2024-01-03;1.235", {"decimal": ","}, "2024-01-02", 1234),
        (bl.read_prices, "date,id,x,y\n2024-01-02,A,1,2\n2024-01-02,B,3,4", {"column": "Y"}, "2024-01-02", 2),
        (bl.read_prices, "date,A\n2024-01-02,1\n2024-01-03,halted", {"missing": "halted"}, "2024-01-02", 1),
        (bl.read_prices, "date,A\n2024-01-02,1\n2024-01-03,0", {"missing": [0]}, "2024-01-02", 1),
        (bl.read_prices, ",A,B\n,x,y\n2024-01-02,1,2\n2024-01-03,1,2", {"header": 1}, "2024-01-02", 1),
        (
            bl.read_prices,
            "a,b,A\n2024-01-02,2024-02-02,1\n2024-01-03,2024-02-03,2",
            {"date": "a"},
            None,
            None,
        ),
        (bl.read_returns, "date,A\n2024-01-02,-1.5\n2024-01-03,2", {"percent": True}, "2024-01-02", -0.015),
        (bl.read_returns, "date,A\n2024-01-02,1.5\n2024-01-03,-2%", {"percent": True}, "2024-01-02", 0.015),
        (
            bl.read_rates,
            "date,bill\n2024-01-02,0.25\n2024-01-03,0.1",
            {"percent": True},
            "2024-01-02",
            0.0025,
        ),
        (bl.read_rates, "date,lira\n2024-01-02,0.45\n2024-01-03,0.5", {"percent": False}, "2024-01-02", 0.45),
    ],
)
def test_an_ambiguity_names_the_argument_that_settles_it(save, read, text, options, day, value):
    with pytest.raises(bl.DataError, match=f"{next(iter(options))}="):
        read(save(text))
    found = read(save(text), **options)
    assert (found.index[0], found.iloc[0, 0]) == (pd.Timestamp(day or "2024-01-02"), value or 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("date,A\n", "no rows of dates"),
        (BODY, "values but no name"),
        (CLEAN.encode() + b"\x81\x8d", "not Unicode or Windows-1252"),
        (CLEAN.replace("01-11", "01-41"), "'2024-01-41' in p.csv, at the top, is not a date"),
        (CLEAN.replace("2024-01-12", "0024-01-12"), "'0024-01-12' in p.csv"),
        (CLEAN.replace("2024-01-12", "soon"), "'soon' in p.csv, after 2024-01-11"),
        (CLEAN.replace("2024-01-12", ""), "values but no date"),
        (CLEAN.replace("01-12", "01-11"), "Dates appear more than once in p.csv: '2024-01-11'"),
        (CLEAN.replace("2024-01-12", "13/01/2024"), "spelt in two ways"),
        (CLEAN.replace("A,B", "A,A"), "Assets appear more than once"),
        (CLEAN.replace("11.25", "11.2.5"), "'11.2.5' in p.csv, under 'A' on 2024-01-12"),
        (CLEAN.replace("11.25", '"11,25"'), "'11,25'.*decimal mark"),
        (CLEAN.replace("1200.5", "1,200.5"), "values but no name"),
        (CLEAN[:-9], "Line 4 of p.csv has 2 cells"),
        (CLEAN.replace("11.25", "inf"), "Infinite value in p.csv: inf for 'A' on 2024-01-12"),
        (CLEAN.replace("11.25", "-1"), "not above zero: -1 for 'A' on 2024-01-12"),
        (LONG + "2024-01-12,A,11.3\n", "'A' appears more than once on 2024-01-12"),
        (LONG.replace("12,A", "12,"), "has no 'ticker'"),
        ('date,A,note\n2024-01-02,1,"so\n2024-01-03,2,x\n2024-01-04,3,y\n', "quote"),
        (
            "date,A,due,B\n2024-01-02,1,2024-01-03,2\n2024-01-03,1,2024-01-04,2\n",
            "more than one column of dates",
        ),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_its_cause(save, text, message):
    with pytest.raises(bl.DataError, match=message):
        bl.read_prices(save(text))


@pytest.mark.parametrize("name", ["p.parquet", "p.xlsx", "p.csv.gz", "p.zip", "p.csv.xz"])
def test_a_damaged_file_is_refused(save, name):
    with pytest.raises(bl.DataError, match=f"Cannot read {name}"):
        bl.read_prices(save(CLEAN, name))


def test_a_misspelt_path_or_option_gets_a_suggestion(save):
    path = save(CLEAN, "prices.csv")
    with pytest.raises(bl.DataError, match=r"Did you mean 'prices\.csv'"):
        bl.read_prices(path.with_name("price.csv"))
    with pytest.raises(bl.ConfigError, match="Did you mean 'dayfirst'"):
        bl.read_prices(path, day_first=True)


def test_a_long_table_too_sparse_to_widen_is_refused(save):
    days = pd.date_range("1980", periods=12_000).strftime("%Y-%m-%d")
    path = save("date,asset,price\n" + "".join(f"{day},S{n},1.5\n" for n, day in enumerate(days)))
    with pytest.raises(bl.DataError, match="100,000,000 cells"):
        bl.read_prices(path)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "p.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(bl.DataError, match="more than 2,000 MB"):
        bl.read_prices(tmp_path / "p.csv")


def test_the_limits_hold_for_what_is_packed_and_for_width(save, tmp_path, monkeypatch):
    with pytest.raises(bl.DataError, match="50,000 columns"):
        bl.read_prices(save("date" + 50_001 * ",A" + "\n2024-01-02" + 50_001 * ",1"))
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "p.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("p.csv", 1000 * CLEAN)
    pd.DataFrame(np.ones((5000, 1))).to_parquet(tmp_path / "p.parquet")
    for path in (
        tmp_path / "p.zip",
        tmp_path / "p.parquet",
        save(gzip.compress(1000 * CLEAN.encode()), "p.gz"),
    ):
        with pytest.raises(bl.DataError, match="which is the limit"):
            bl.read_prices(path)


STACKED = PRICES.stack().dropna()
FRAMES = {
    "zoned": PRICES.tz_localize("Asia/Tokyo"),
    "closing times": PRICES.set_axis(DAYS + pd.Timedelta(hours=16)),
    "periods": PRICES.to_period("D"),
    "text dates": PRICES.set_axis(DAYS.strftime("%Y-%m-%d")),
    "date objects": PRICES.set_axis(DAYS.date),
    "integer dates": PRICES.set_axis([20240111, 20240112, 20240115]),
    "date column": PRICES.reset_index(),
    "nullable": PRICES.astype("Float64"),
    "arrow": PRICES.reset_index().convert_dtypes(dtype_backend="pyarrow").set_index("index"),
    "objects": PRICES.astype(object),
    "text": PRICES.astype("str"),
    "stacked": STACKED,
    "asset first": STACKED.swaplevel(),
    "long": STACKED.rename_axis(["date", "ticker"]).reset_index(name="px").astype({"ticker": "category"}),
    "filtered long": STACKED.rename_axis(["day", "id"]).reset_index(name="px").set_axis(range(2000, 2005)),
    "yfinance": pd.concat({"Close": PRICES, "Volume": 0 * PRICES}, axis=1),
    "yfinance by ticker": pd.concat({"Close": 2 * PRICES, "Adj Close": PRICES}, axis=1).swaplevel(axis=1),
    "stray adjusted close": pd.concat({"Adj Close": np.nan * PRICES[["B"]], "Close": PRICES}, axis=1),
}


@pytest.mark.parametrize("form", FRAMES)
def test_frames_in_every_form(form):
    before = FRAMES[form].copy()
    found = bl.read_prices(FRAMES[form])
    same(found)
    found.iloc[:] = 0.0
    assert FRAMES[form].equals(before)


def test_tokyo_midnights_saved_in_utc_are_not_taken_a_day_early(save):
    days = pd.bdate_range("2024-01-08", periods=10)
    frame = pd.DataFrame({"A": np.arange(1.0, 11)}, days)
    path = save(frame.tz_localize("Asia/Tokyo").tz_convert("UTC").to_csv())
    with pytest.raises(bl.DataError, match="timezone="):
        bl.read_prices(path)
    same(bl.read_prices(path, timezone="Asia/Tokyo"), frame)


@pytest.mark.parametrize(
    "form", ["{y}年{m}月{d}日", "{y}. {m}. {d}.", "{d}. {m}. {y}", "{d} janv. {y}", "{d}-ene-{y}"]
)
def test_dates_of_other_countries(save, form):
    same(
        bl.read_prices(save(re.sub(r"2024-01-(\d\d)", lambda day: form.format(y=2024, m=1, d=day[1]), CLEAN)))
    )


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Monat", ["Mrz 24", "Jun 24", "Sep 24", "Dez 24"]),
        ("Mois", ["mars-24", "juin-24", "sept.-24", "déc.-24"]),
        ("Quarter", ["Q1 2024", "Q2 2024", "Q3 2024", "Q4 2024"]),
        ("Year,Month", ["2024,3", "2024,6", "2024,9", "2024,12"]),
        ("Month,Year", ["Mar,2024", "Jun,2024", "Sep,2024", "Dec,2024"]),
        ("Year,Month,Day", ["2024,3,31", "2024,6,30", "2024,9,30", "2024,12,31"]),
        (
            "No,Date,Year,Month",
            ["1,2024-03,2024,3", "2,2024-06,2024,6", "3,2024-09,2024,9", "4,2024-12,2024,12"],
        ),
    ],
)
def test_periods_in_words_or_in_several_columns(save, header, cells):
    path = save(f"{header},A\n" + "".join(f"{cell},{n}.5\n" for n, cell in enumerate(cells)))
    expected = pd.DataFrame({"A": [0.5, 1.5, 2.5, 3.5]}, pd.date_range("2024", periods=4, freq="QE"))
    same(bl.read_prices(path), expected)
    same(bl.read_prices(pd.read_csv(path)), expected)


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d/%m/%Y"])
def test_years_of_month_starts_need_no_dayfirst(save, form):
    prices = pd.DataFrame({"A": np.arange(18) + 10.5}, pd.date_range("2022", periods=18, freq="MS"))
    same(bl.read_prices(save(prices.to_csv(date_format=form))), prices)
    with pytest.raises(bl.Error, match="dayfirst"):
        bl.read_prices(save(prices[:12].to_csv(date_format=form)))


@pytest.mark.parametrize("form", ["R$ {}", "CHF {}", "₹{}", "{} zł", "kr. {}", "{} EUR", "HK${}"])
def test_a_column_with_a_currency_is_kept(save, form):
    same(bl.read_prices(save(PRICES.assign(A=PRICES.A.map(form.format)).to_csv())))


def test_a_column_with_an_unknown_currency_is_an_error_and_isins_are_names(save):
    with pytest.raises(bl.Error, match=r"'RM 10\.5'.*not a number"):
        bl.read_prices(save(PRICES.assign(A=PRICES.A.map("RM {}".format)).to_csv()))
    isins = ["FR0000120271", "KR7005930003"]
    text = LONG.replace(",A,", f",{isins[0]},").replace(",B,", f",{isins[1]},")
    same(bl.read_prices(save(text)), PRICES.set_axis(isins, axis=1))


def test_german_price_bars_are_one_asset(save):
    text = "Datum;Eröffnung;Hoch;Tief;Schlusskurs;Volumen\n"
    text += "30.01.2024;1,5;2;1;1,7;900\n31.01.2024;1,5;2;1;1,8;800\n"
    assert bl.read_prices(save(text, "SAP.csv")).to_dict("list") == {"SAP": [1.7, 1.8]}


@pytest.mark.parametrize("name", ["Stock", "asset"])
def test_whole_numbered_prices_are_not_identifiers(save, name):
    prices = pd.DataFrame({name: [100, 100, 100], "Bond": [50, 51, 52]}, DAYS)
    same(bl.read_prices(save(prices.to_csv())), prices)
    same(bl.read_prices(prices), prices)


def test_a_few_returns_in_percent_are_refused(save):
    with pytest.raises(bl.Error, match="look like percent"):
        bl.read_returns(save("Month,A,B\n2024-01,1.2,0.5\n2024-02,-0.5,0.8\n2024-03,2.1,-0.3\n"))


def test_a_column_of_flags_is_not_an_asset():
    same(bl.read_prices(PRICES.assign(checked=True)))


@pytest.mark.parametrize("order", [["date", "ticker"], ["ticker", "date"]])
def test_a_workbook_with_merged_dates_or_names(tmp_path, order):
    long = PRICES.stack().rename_axis(["date", "ticker"]).reorder_levels(order).sort_index()
    long.to_frame("close").to_excel(tmp_path / "p.xlsx")
    same(bl.read_prices(tmp_path / "p.xlsx"))


def test_a_zip_with_a_password_is_refused_in_plain_words(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "prices.zip", "w") as archive:
        archive.writestr("prices.csv", "date,A\n2024-01-31,1\n")
        archive.filelist[0].flag_bits |= 1  # Marks it as encrypted.
    with pytest.raises(bl.DataError, match="password"):
        bl.read_prices(path)
