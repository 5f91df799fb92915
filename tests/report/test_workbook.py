"""Workbooks, read back cell by cell; and what a notebook shows."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from markets import random_prices
from numpy.testing import assert_allclose
from openpyxl.utils.escape import unescape

import blresearch as bl
from blresearch.cli import app
from blresearch.present import workbook

NAMES = ["=SUM(A1)", "#N/A", "007", "1-2", "<b>_x0041_\x07"]
PRICES = random_prices(assets=5, bars=90).set_axis(NAMES, axis=1)
MARKET = bl.Market(PRICES)
TILTED = bl.BlackLitterman(prior=bl.EqualWeight(), views=[bl.View({"007": 1}, 0.1, name="=1+1")])
STUDY = bl.Study({"=A1": TILTED, "a/b:" * 9: bl.Hold(bl.EqualWeight())}, title="+Fund", cost_bps=20)
HELD = {"shares": {"=SUM(A1)": 7000, "1-2": 500, "Cash": 50_000}}
QUOTES = dict(zip(NAMES, [100.0, 20.0, 35.5, 500.0, 8.0], strict=True))


@pytest.fixture(scope="module")
def result():
    return STUDY.run(MARKET)


@pytest.fixture(scope="module")
def today():
    return STUDY.allocate(MARKET, holdings=HELD, prices=QUOTES)


@pytest.fixture(scope="module")
def evaluation():
    return bl.evaluate({"=A1": PRICES.pct_change(), "<b>": -PRICES.pct_change(3)}, MARKET, horizons=[1])


def sheets(path):
    """Each table as a frame, once it is known that no cell is a formula or an error."""
    book = openpyxl.load_workbook(path)
    assert {cell.data_type for page in book for row in page.rows for cell in row} <= {"s", "n", "d"}
    frames = {}
    for page in book:
        head, *body = [
            [unescape(each) if isinstance(each, str) else each for each in row] for row in page.values
        ]
        frames[page.title] = pd.DataFrame(body, columns=head).set_index(head[0])
    return frames


def test_a_runs_figures_follow_from_its_returns(result, tmp_path):
    result.to_excel(tmp_path / "run.xlsx")
    book = sheets(tmp_path / "run.xlsx")
    returns = book["Returns"]
    assert returns.columns.tolist() == book["Summary"].index.tolist() == list(STUDY.strategies)
    assert returns.index.tolist() == result.returns.index.tolist()
    assert_allclose(returns, result.returns, rtol=1e-14)
    wealth = (1 + returns).cumprod()
    assert_allclose(book["Wealth"].loc[returns.index], wealth)
    assert_allclose(book["Years"], (1 + returns).groupby(returns.index.year).prod() - 1)
    assert_allclose(book["Summary"]["Volatility"], returns.std() * 12**0.5, rtol=1e-3)
    assert book["Weights =A1"].columns.tolist() == NAMES
    assert_allclose(book["Weights =A1"], result.weights["=A1"], atol=1e-15)
    assert_allclose(book["Weights a_b_a_b_a_b_a_b_a_b_a_b"], 0.2)
    assert book["About"].index.name == "+Fund" and book["Calls"]["View"].tolist() == ["=1+1"]
    assert book["Calls"]["Right"].item() == ("yes" if result.table("view_calls").right.item() else "no")
    assert set(book["Glossary"].index) < set(book["About"].index)


def test_an_allocations_figures_follow_from_the_holdings(today, tmp_path):
    today.to_excel(tmp_path / "board.xlsx")
    book = sheets(tmp_path / "board.xlsx")
    table, orders = book["Portfolio"], book["Orders"]
    assert table.index.tolist() == NAMES
    assert_allclose(table["Held"], [0.7, 0, 0, 0.25, 0])
    assert_allclose(table["Target"], today.weights, atol=1e-15)
    assert_allclose(table["Trade"], table["Target"] - table["Held"])
    assert_allclose(table["Active"], table["Target"] - 0.2)
    assert_allclose(orders["Value"], orders["Order"] * orders.index.map(QUOTES))
    assert_allclose(book["Why it moved"].iloc[:, :-1].sum(axis=1), table["Target"], atol=1e-12)
    assert book["About"].loc["Fund size"].item() == "1,000,000"


def test_a_spreadsheet_shows_names_as_typed_and_figures_as_the_memo_does(today, tmp_path):
    if (soffice := shutil.which("soffice")) is None:
        pytest.skip("soffice is not on PATH, so no spreadsheet can open the workbook")
    today.to_excel(tmp_path / "board.xlsx")
    as_shown = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,2"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [soffice, profile, "--headless", "--convert-to", as_shown, "board.xlsx"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    shown = pd.read_csv(tmp_path / "board-Portfolio.csv", dtype=str, keep_default_na=False)
    assert shown["Asset"].tolist()[:4] == NAMES[:4]
    assert shown["Trade"].tolist() == [f"{each:+.1%}" for each in today.trades]


def test_an_evaluations_summary_follows_from_its_dated_table(evaluation, tmp_path):
    evaluation.to_excel(tmp_path / "signals.xlsx")
    book = sheets(tmp_path / "signals.xlsx")
    means = book["IC by date"]["IC"].groupby(level=0).mean()
    assert_allclose(book["Summary"]["IC"], means[book["Summary"].index])
    assert len(book["Quantiles"]) == len(evaluation.quantiles)


def test_only_our_own_unedited_workbook_is_replaced(today, tmp_path):
    path = tmp_path / "board.xlsx"
    today.to_excel(path)
    today.to_excel(path)
    openpyxl.load_workbook(path).save(path)
    edited = path.read_bytes()
    with pytest.raises(bl.StorageError, match="was edited"):
        today.to_excel(path)
    assert path.read_bytes() == edited
    with pytest.raises(bl.ConfigError, match=r"must end in \.xlsx"):
        today.to_excel(tmp_path / "board.csv")


def test_a_table_that_is_too_large_is_left_out_and_the_cover_says_so(result, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_CELLS", result.returns.size)
    result.to_excel(tmp_path / "run.xlsx", "=A1")
    book = sheets(tmp_path / "run.xlsx")
    assert "Returns" in book and not any(name.startswith("Weights") for name in book)
    assert book["About"].loc["Weights =A1"].item().startswith("Left out")


def test_dates_before_excels_calendar_and_infinities_become_text(tmp_path):
    frame = pd.DataFrame(
        {"x": [np.inf, np.nan, 1]}, pd.to_datetime(["1890-05-31", "1900-01-31", "1901-01-31"])
    )
    table = workbook.Sheet("Old", "", frame.rename_axis("date"), {"x": workbook.Column("X", ".1f")})
    workbook._write(tmp_path / "old.xlsx", "Old", [], {}, [table])
    old = sheets(tmp_path / "old.xlsx")["Old"]
    assert old.index.tolist() == ["1890-05-31", "1900-01-31", pd.Timestamp("1901-01-31")]
    assert old["X"].tolist() == ["∞", None, 1]


def test_the_commands_write_workbooks_of_new_and_old_folders(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.chdir(tmp_path)
    for version in ("format_1", "format_2"):
        shutil.copytree(root / "tests/results" / version, version)
        app(["report", version, "--excel", f"{version}.xlsx"], standalone_mode=False)
        assert_allclose(sheets(f"{version}.xlsx")["Returns"].astype(float), bl.load_result(version).returns)
    example = str(root / "strategies/three_assets.toml")
    app(["allocate", example, "--out", "today", "--excel", "new/a.xlsx"], standalone_mode=False)
    assert_allclose(
        sheets("new/a.xlsx")["Portfolio"]["Target"], pd.read_parquet("today/allocation.parquet").weight
    )


def test_a_notebook_shows_prose_and_tables_with_names_as_text(result, today, evaluation):
    for shown in (today, evaluation):
        html = shown._repr_html_()
        assert "<table" in html and "&lt;b&gt;" in html and "<script" not in html
    assert f"{today.weights['007']:.1%}" in today._repr_html_()
    for words in (result.verdict(), today.summary(), evaluation.verdict()):
        assert isinstance(words, str) and words._repr_html_().count("<p>") == len(words.splitlines())
