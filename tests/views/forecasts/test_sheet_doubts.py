"""Cells and headings of a sheet that have two readings: each is read as meant, or named in a message."""

import io

import pandas as pd
import pytest
from markets import market_of, random_prices
from openpyxl import Workbook

import blresearch as bl

TODAY = market_of(random_prices(3, 5, 84)).history("2006-03-31")


def read(heading, *rows, **settings):
    text = "\n".join([f"Date|{heading}", *(f"2006-03-15|{row}" for row in rows)])
    cells = pd.read_csv(io.StringIO(text), sep="|", dtype=str, keep_default_na=False)
    return bl.ForecastTable(cells, **settings).forecast(TODAY)


@pytest.mark.parametrize(
    ("heading", "row", "message"),
    [
        ("View|Value", "A0 underperforms A1|-2%", "double negative"),
        ("View|Value", "A0 < A1|-3% to -1%", "double negative"),
        ("View|Value", "60 A0 + 40 A1|4%", "weights that look like percent"),
        ("View|Value", "A0|3% ± 50", "Give each its % or bp"),
        ("View|Value", "A0|0.03 ± 1%", "Give each its % or bp"),
        ("View|Value", "A0|-2-4%", "above or below zero"),
        ("View|Value|Type", "A0|2%|Relative", "marked as relative"),
        ("View|Value|Conviction", "A0|2%|none", "not on the scale"),
        ("View|Value|Confidence (%)", "A0|2%|0.6", "would be 1% or less"),
        ("View|Value|Horizon", "A0|2%|365 days", "calendar or trading days"),
        ("View|Target weight|Conviction", "A0|20%|high", "do not seem to be returns"),
        ("View|Expected volatility|Conviction", "A0|20%|high", "do not seem to be returns"),
        ("View|Expected active return|Conviction", "A0|2%|high", 'units="alpha"'),
    ],
)
def test_a_doubtful_cell_is_named(heading, row, message):
    with pytest.raises(bl.DataError, match=message):
        read(heading, row)


@pytest.mark.parametrize(
    ("heading", "row", "weights", "value"),
    [
        ("View|Value", "A0 underperforms A1|2 Percent", {"A1": 1, "A0": -1}, 0.02),
        ("View|Value|Type", "A0 beats A1|3 ± 1%|relative", {"A0": 1, "A1": -1}, 0.03),
        ("View|Value", "8 A0 - A1|-2 to 4%", {"A0": 8, "A1": -1}, 0.01),
        ("View|Expected return (ann.)|Horizon", "A0 - A1|2%|6m", {"A0": 1, "A1": -1}, 0.02),
    ],
)
def test_its_plain_neighbour_is_read(heading, row, weights, value):
    (view,) = read(heading, row)
    assert (dict(view.weights), view.value) == (weights, pytest.approx(value))


def workbook(path, *rows):
    book = Workbook()
    for row in [("Date", "View", "Value", "Conviction"), *rows]:
        book.active.append(row)
    book.active["C2"].number_format = "0.0%"
    book.save(path)
    return path


def test_a_cell_that_shows_a_percentage_is_not_divided_again(tmp_path):
    rows = ("2006-03-15", "A0", 0.03, "high"), ("2006-03-15", "A1", 2, "low")
    table = bl.ForecastTable(workbook(tmp_path / "views.xlsx", *rows), percent=True)
    assert table.forecast(TODAY).dropna().tolist() == pytest.approx([0.03, 0.02])


def test_an_undated_ranking_in_words_is_not_a_note(tmp_path):
    path = workbook(tmp_path / "views.xlsx", ("2006-03-15", "A0", 0.03, "high"), (None, "A1 beats A2"))
    with pytest.raises(bl.DataError, match="has no date"):
        bl.ForecastTable(path).forecast(TODAY)


def test_a_few_views_may_average_about_zero():
    views = read("asset|value", "A0|0.03", "A1|-0.03", "A2|0.01")
    assert views.dropna().tolist() == [0.03, -0.03, 0.01]


def test_a_name_with_a_less_than_sign_is_no_ranking():
    history = bl.Market(random_prices(3, 2, 84).set_axis(["Gilts <5y", "Gilts >15y"], axis=1)).history()
    rows = pd.DataFrame({"date": history.date, "asset": ["Gilts <5y", "Gilts >15y"], "value": [-0.01, 0.02]})
    assert not bl.ForecastTable(rows).is_stated()
    assert bl.ForecastTable(rows, stated=True).forecast(history).tolist() == [-0.01, 0.02]
