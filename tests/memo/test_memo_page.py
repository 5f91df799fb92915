"""The memo's page and folder."""

import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from browsing import printed
from markets import random_prices

import blresearch as bl


def crowded():
    """More of everything than the page has room for, under long names that look like markup."""
    prices = random_prices(assets=40, bars=300)
    names = [f"<b>Fund {number} of Worldwide Mid and Large Companies & Co" for number in range(40)]
    sectors = {name: f"A sector with a very long name, number {at % 9}" for at, name in enumerate(names)}
    market = bl.Market(prices.set_axis(names, axis=1), categories={"sector": sectors})
    rows = [
        (day, f"What the committee thinks about fund number {at}", names[at], f"{(at * day.month) % 9 + 1}%")
        for day in prices.index[-2:]
        for at in range(10)
    ]
    sheet = pd.DataFrame(rows, columns=["Date", "Name", "View", "Value"]).assign(Conviction="high")
    limits = bl.Constraints(max_weight=0.06, groups=bl.Group("sector", min_weight=0.1, max_weight=0.13))
    views = bl.ForecastTable(sheet, horizon="1y")
    strategy = bl.BlackLitterman(bl.LedoitWolf(60), prior=bl.EqualWeight(), views=views, constraints=limits)
    shocks = {
        f"A shock with a long name, in which fund {at} falls by a half": {names[at]: -0.5} for at in range(9)
    }
    shocks |= {f"Too long ago, {year} " * 12: [year, year] for year in ("1950", "1951", "1952", "1953")}
    holdings = {names[0]: 6e9, names[1]: 3e9, "Cash": 1e9}
    return bl.Study({"A long name " * 9: strategy}).allocate(market, holdings=holdings, shocks=shocks)


def test_a_crowded_memo_prints_whole_on_one_page(tmp_path):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH, so the memo cannot be printed")
    from playwright.sync_api import sync_playwright

    today = crowded()
    today.save(tmp_path)
    with sync_playwright() as playwright:
        flags = ["--no-first-run", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        page.goto((tmp_path / "memo.html").as_uri())
        assert page.locator("main b").count() == 0
        text = printed(page, tmp_path / "memo.pdf")
    assert text.count("\f") == 1
    for words in (
        "Why it moved",
        "other assets",
        "other views",
        "Limits that bind",
        "Stress tests",
        "more note",
    ):
        assert words in text
    assert f"{today.volatility:.2%}" in text and "<b>Fund" in text


def test_a_folder_of_the_first_format_is_ours_and_serves_as_holdings(tmp_path):
    first = {
        "allocation": {
            "asset": ["A0", "A1"],
            "benchmark": [0.5, 0.5],
            "weight": [0.7, 0.3],
            "held": [0.0, 0.0],
        },
        "portfolio": {"cash": [0.0]},
    }
    for name, columns in first.items():
        pq.write_table(
            pa.table(columns, metadata={"blresearch.allocation": "1"}), tmp_path / f"{name}.parquet"
        )
    study, market = bl.Study({"s": bl.Hold(bl.EqualWeight())}), bl.Market(random_prices(assets=2))
    today = study.allocate(market, holdings=tmp_path / "allocation.parquet")
    assert today.table.held.tolist() == [0.7, 0.3]
    with pytest.raises(bl.StorageError, match="different allocation"):
        today.save(tmp_path)
    today.save(tmp_path, overwrite=True)
    moves = pd.read_parquet(tmp_path / "moves.parquet").pivot(index="asset", columns="part", values="change")
    pd.testing.assert_frame_equal(moves, today.moves, check_like=True)


def test_a_page_that_we_did_not_write_is_kept(tmp_path):
    (tmp_path / "memo.html").write_text("My own notes")
    today = bl.Study({"s": bl.Hold(bl.EqualWeight())}).allocate(bl.Market(random_prices(assets=2)))
    with pytest.raises(bl.StorageError, match="did not write"):
        today.save(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["memo.html"]
