"""Columns that could pass for assets, and columns that change what an amount means."""

import numpy as np
import pandas as pd
import pytest
from markets import random_prices
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.core.assets import Assets
from blresearch.io.holdings import read_holdings

PRICES = random_prices(3, 3, 300, "B").round(4)
NOISE = np.random.default_rng(0).random((3, len(PRICES)))
CLOSE = PRICES.iloc[:, 0]
HIGH, LOW = CLOSE * (1 + NOISE[0] / 60), CLOSE * (1 - NOISE[1] / 60)
VOLUME = pd.Series(1e6 + 3e6 * NOISE[2], PRICES.index).round()


@pytest.fixture
def save(tmp_path):
    def write(text):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize(
    "columns",
    [
        {"Kurs": CLOSE, "Volym": VOLUME},
        {"Högsta": HIGH, "Lägsta": LOW, "Kurs": CLOSE},
        {"Högsta": HIGH, "Lägsta": LOW, "Kurs": CLOSE, "Volym": VOLUME},
    ],
)
def test_bars_without_an_open_are_not_assets(columns):
    with pytest.raises(bl.DataError, match="column="):
        bl.read_prices(pd.DataFrame(columns))
    assert_allclose(bl.read_prices(pd.DataFrame(columns), column="Kurs").iloc[:, 0], CLOSE)


def test_numbered_headings_are_fields(save):
    adjusted = CLOSE * np.where(np.arange(len(CLOSE)) < 100, 0.95, 1)
    opening = CLOSE.shift().bfill()
    bars = {"1. open": opening, "2. high": np.maximum(HIGH, opening), "3. low": np.minimum(LOW, opening)}
    bars |= {"4. close": CLOSE, "5. adjusted close": adjusted, "6. volume": VOLUME}
    assert_allclose(bl.read_prices(save(pd.DataFrame(bars).to_csv())), adjusted.to_frame())


@pytest.mark.parametrize(
    ("heading", "spelling"),
    [("Periode", "%Y%m"), ("Key", "%Y%m%d"), ("Fraction", "%Y.%m"), ("Week", "%G-W%V"), ("Weekday", "%u")],
)
def test_a_label_for_the_date_is_not_an_asset(save, heading, spelling):
    table = PRICES.assign(**{heading: PRICES.index.strftime(spelling)}).rename_axis("date")
    assert bl.read_prices(save(table.to_csv())).columns.tolist() == PRICES.columns.tolist()


def test_datastreams_rows_of_names_codes_and_currencies(save):
    head = "Start,03/01/2000\nFrequency,D\nName,AA,BB,CC\nCode,906150,912345,U:C(RI)\nCURRENCY,U$,U$,U$\n"
    found = bl.read_prices(save(head + PRICES.to_csv(header=False)))
    assert found.columns.tolist() == ["AA", "BB", "CC"]
    assert_allclose(found, PRICES)


def test_a_column_of_dates_for_each_asset_in_another_language(save):
    text = "Tarih,AA,Tarih,BB\n2024-01-02,10,2024-01-03,20\n2024-01-03,11,2024-01-04,21\n"
    assert_allclose(bl.read_prices(save(text)), [[10, np.nan], [11, 20], [np.nan, 21]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ticker,Side,Weight\nAA,Long,0.6\nBB,Short,0.3\n", [0.6, -0.3]),
        ("Ticker,L/S,Weight\nAA,L,0.6\nBB,S,-0.3\n", [0.6, -0.3]),
        ("Ticker,Currency,Weight\nAA,USD,0.6\nBB,JPY,0.4\n", [0.6, 0.4]),
        ("Ticker,Currency,Value (USD)\nAA,USD,600\nBB,JPY,400\n", [0.6, 0.4]),
        ("Ticker;Marktwert;Gewichtung (%);Nominale\nAA;6.000,00;60,00;3\nBB;4.000,00;40,00;9\n", [0.6, 0.4]),
        ("Ticker,Currency,Value\nAA,USD,600\nBB,JPY,60000\n", "'Currency'"),
        ("Date,Ticker,Weight\n2024-01-31,AA,0.5\n2024-02-29,BB,0.5\n", "several dates"),
    ],
)
def test_a_side_a_currency_or_a_date_beside_holdings_is_not_ignored(save, text, expected):
    if isinstance(expected, str):
        with pytest.raises(bl.DataError, match=expected):
            read_holdings(save(text), Assets(["AA", "BB"]))
    else:
        assert_allclose(read_holdings(save(text), Assets(["AA", "BB"])).weights, expected)
