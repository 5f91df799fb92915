"""Vendors' files, compared in full with their raw cells as the standard library reads them."""

import csv
import gzip
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import blresearch as bl

ISO = "%Y-%m-%d"


def raw(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def agrees(found, rows, columns, form=ISO, scale=1):
    cells = {
        datetime.strptime(row[0][:10], form): [row[at].strip("%C") or "nan" for at in columns] for row in rows
    }
    assert found.index.tolist() == sorted(cells)
    assert_allclose(found, np.array([cells[day] for day in sorted(cells)], float) / scale, rtol=1e-15)


@pytest.mark.parametrize(
    ("name", "read", "header_rows", "columns", "form", "scale", "last"),
    [
        ("panels/late_listings_prices.csv", bl.read_prices, 1, range(1, 21), ISO, 1, "SBUX"),
        ("panels/sp500_returns.csv.gz", bl.read_returns, 1, range(1, 433), ISO, 1, "USDOLLAR"),
        ("user_files/yfinance_multi_ticker.csv", bl.read_prices, 3, range(1, 7), ISO, 1, "^DJI"),
        ("user_files/yfinance_history_tz_offsets_EWG.csv", bl.read_prices, 1, [5], ISO, 1, None),
        ("user_files/fred_DTB3_blank.csv", bl.read_rates, 1, [1], ISO, 100, "DTB3"),
        ("user_files/hfrx_percent_strings.csv", bl.read_returns, 1, [1], "%m/%d/%Y", 100, None),
        ("user_files/hfrx_percent_strings.csv", bl.read_prices, 1, [2], "%m/%d/%Y", 1, None),
        ("user_files/crsp_style_IYR.csv", bl.read_returns, 1, [3], ISO, 1, "IYR"),
    ],
)
def test_files_that_need_no_argument(shared, name, read, header_rows, columns, form, scale, last):
    path = shared / "data" / name
    found = read(path)
    agrees(found, raw(path)[header_rows:], columns, form, scale)
    assert found.columns[-1] == (last or path.stem)


def test_yields_among_prices(shared):
    path = shared / "data/user_files/bloomberg_dayfirst_bom.csv"
    with pytest.raises(bl.DataError, match=r"AAPL Dividend Yield.*assets="):
        bl.read_prices(path)
    header, *rows = raw(path)
    agrees(bl.read_prices(path, assets=header[1:15:2]), rows, range(1, 15, 2), "%d-%m-%Y")
    assert len(bl.Market(path, assets=header[1:15:2]).assets) == 7


def test_crsp_prices_are_read_only_on_request(shared):
    path = shared / "data/user_files/crsp_style_IYR.csv"
    with pytest.raises(bl.DataError, match=r"not adjusted.*column='PRC'"):
        bl.read_prices(path)
    agrees(bl.read_prices(path, column="PRC"), [[row[0], row[2].lstrip("-")] for row in raw(path)[1:]], [1])


def test_the_long_table_needs_its_key(shared):
    path = shared / "data/panels/long_returns_and_caps.csv"
    with pytest.raises(bl.DataError, match=r"'TICKER', 'PERMNO'.*asset="):
        bl.read_returns(path)
    found = bl.read_returns(path, asset="PERMNO").stack().to_dict()
    assert found == {(pd.Timestamp(row[0]), row[1]): float(row[6]) for row in raw(path)[1:]}


def test_the_bloomberg_workbook(shared):
    path = shared / "data/user_files/bloomberg_SPX_Index.xlsx"
    rows = openpyxl.load_workbook(path, data_only=True).active.iter_rows(
        min_row=7, min_col=5, values_only=True
    )
    assert bl.read_prices(path)["SPX Index"].to_dict() == {row[0]: row[1] for row in rows}


def test_the_parquet_panel(shared):
    path = shared / "data/panels/multiasset_prices.parquet"
    found, cells = bl.read_prices(path), pq.read_table(path).to_pydict()
    assert found.index.tolist() == cells.pop("Date") and found.columns.tolist() == list(cells)
    assert_allclose(found.T, np.array(list(cells.values()), float), rtol=0)
