"""The memo, the scores of stated views and the evaluation page, as a committee reads them in a browser."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browsing import percent, printed, rows, saved_csv, texts
from markets import random_prices
from numpy.testing import assert_allclose

import blresearch as bl

EXAMPLES = Path(__file__).parents[2] / "strategies"
PRICES = random_prices(assets=4, bars=120).set_axis(pd.date_range("2012", periods=120, freq="ME"))
POLICY = bl.Hold(bl.EqualWeight())


@pytest.fixture
def open_memo(open_report, browser, faults, tmp_path):
    def open_(today, **device):
        today.save(tmp_path / "today", overwrite=True)
        return open_report(tmp_path / "today" / "memo.html", **device)

    yield open_
    for context in browser.contexts:
        context.close()
    assert faults == []


def column(page, table, heading):
    """The texts of one column, by the row's name."""
    at = texts(page, f".table.{table}:visible thead th").index(heading) - 1
    return {name: cells[at] for name, cells in rows(page, table).items()}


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


def test_a_crowded_memo_prints_on_one_page_and_long_names_hide_no_figure(open_memo, tmp_path):
    today = crowded()
    page = open_memo(today)
    assert page.locator("main b").count() == 0
    assert page.locator(".sheet").evaluate_all("all => all.every(one => one.scrollWidth <= one.clientWidth)")
    assert (
        f"Sell {today.trades.idxmin()} ({-100 * today.trades.min():.1f} points)" in texts(page, "#summary")[0]
    )
    text = printed(page, tmp_path / "memo.pdf")
    assert text.count("\f") == 1
    for words in (
        "Why it moved",
        "other buys",
        "other views",
        "Limits that bind",
        "Stress tests",
        "more note",
    ):
        assert words in text
    assert f"{today.volatility:.2%}" in text and "<b>Fund" in text
    phone = open_memo(today, viewport={"width": 390, "height": 800})
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    trade = phone.locator(".allocation tbody tr:first-child td").nth(2).bounding_box()
    assert trade["x"] + trade["width"] <= 390


def test_the_memo_leads_with_the_fund_its_orders_and_its_hedges(open_memo):
    study, source = bl.load_study(EXAMPLES / "global.toml")
    today = study.allocate(source, holdings={"value": {"US stocks": 3e6, "Cash": 1e6}})
    page = open_memo(today)
    assert texts(page, "h1") == ["Global euro fund: portfolio on 2025-12-31"]
    assert "Fund size: EUR 4,000,000" in texts(page, "header")[0]
    decision = texts(page, "#summary p")
    assert decision[0].endswith(f"Sell US stocks ({100 * (0.75 - today.weights['US stocks']):.1f} points).")
    assert f"USD {today.forwards.amount['USD']:,.0f}" in decision[1]
    active = (today.weights - today.table.benchmark).sort_values(ascending=False)
    bars = page.locator("#bets .chart").evaluate("chart => Array.from(chart._fullData[0].x)")
    assert_allclose(bars, active, atol=1e-6)
    assert texts(page, "#bets .ytick") == active.index.tolist()
    assert column(page, "allocation", "Held")["(total)"] == "100.0%"
    assert "max_" not in page.inner_text("main")


@pytest.mark.parametrize("example", ["committee", "global"])
def test_a_simulated_example_says_so_and_went_through_no_crisis(open_memo, example):
    study, source = bl.load_study(EXAMPLES / f"{example}.toml")
    page = open_memo(study.allocate(source))
    assert "Data: Simulated" in texts(page, "header")[0] and "Covid" not in page.inner_text("main")


def test_without_holdings_the_trades_start_from_the_backtests_drifted_decision(open_memo):
    market = bl.Market(PRICES, description="The custodian's prices")
    page = open_memo(bl.Study({"policy": POLICY}, rebalance="3m").allocate(market))
    grown = PRICES.iloc[-1] / PRICES.iloc[-4]
    trades = column(page, "allocation", "Trade")
    assert [trades[name] for name in PRICES] == [
        percent(each, "+.1%") if abs(each) > 5e-4 else "0.0%" for each in 0.25 - grown / grown.sum()
    ]
    assert (
        "the backtest's decision of 30 September 2021, as prices have moved it" in texts(page, "#summary")[0]
    )
    assert "last decision" not in page.inner_text("main").lower()
    assert "Data: The custodian's prices" in texts(page, "header")[0]
    crash = (PRICES.loc["2020-03-31"] / PRICES.loc["2020-01-31"]).mean() - 1
    assert column(page, "stress", "Portfolio")["Covid crash"] == percent(crash, "+.1%")


def test_views_are_as_typed_limits_have_levels_and_doubts_come_first(open_memo):
    call = {"Date": "2021-12-15", "Name": "Spread", "Author": "Bond desk", "View": "A0 vs A1"}
    sheet = pd.DataFrame([call | {"Value": "900bp", "Conviction": "high", "Horizon": "6m"}])
    limits = bl.Constraints(max_weight=0.35, max_turnover=0.2)
    strategy = bl.BlackLitterman(prior=bl.EqualWeight(), views=bl.ForecastTable(sheet), constraints=limits)
    study, market = bl.Study({"bl": strategy}), bl.Market(PRICES)
    page = open_memo(study.allocate(market, holdings={"A0": 0.7, "A1": 0.4}))
    assert rows(page, "views")["Spread"][:3] == [
        "Bond desk",
        "2021-12-15",
        "A0 vs A1: 900bp over 6m, high conviction",
    ]
    assert column(page, "limits", "Level")["Maximum two-way turnover"] == "20%, exceeded"
    exceeded, borrowed = texts(page, "section:first-of-type .verdict p")
    assert (
        exceeded.startswith("The trades exceed the maximum two-way turnover")
        and "they total 110.0%" in borrowed
    )
    page = open_memo(study.allocate(market, holdings={"A0": 0.3, "A1": 0.2, "A2": 0.25, "A3": 0.25}))
    assert column(page, "limits", "Level")["Maximum weight"] == "35%" and not page.locator("#doubts").count()
    assert not any("Trade" in each for each in texts(page, ".table.limits thead th"))


def test_opposite_calls_are_not_averaged_and_a_wrong_desk_that_earns_is_explained(open_report, tmp_path):
    prices = PRICES.assign(A0=PRICES.A0 * 0.97 ** np.arange(120))
    calls = [
        ("2019-01-15", "Bull", "Bold desk", "A0", "40%", "90%", "2y"),
        ("2019-01-15", "Mild", "Mild desk", "A0", "12%", "50%", "2y"),
        ("2017-06-15", "Turn", "Fickle desk", "A1", "15%", "50%", "1y"),
        ("2018-03-15", "Turn", "Fickle desk", "A1", "-7.5%", "50%", "6m"),
    ]
    sheet = pd.DataFrame(calls, columns=["Date", "Name", "Author", "View", "Value", "Conviction", "Horizon"])
    strategy = bl.BlackLitterman(prior=bl.EqualWeight(), views=bl.ForecastTable(sheet))
    result = bl.Study({"bl": strategy}).run(bl.Market(prices))
    result.report(tmp_path / "report.html")
    page = open_report(tmp_path / "report.html")
    assert column(page, "views", "Stated")["Turn"] == "–"
    listed = saved_csv(page, "calls")
    assert [float(each["Stated"]) for each in listed if each["View"] == "Turn"] == [-0.15, 0.15]
    assert column(page, "authors", "Right")["Mild desk"] == "0%"
    (why,) = texts(
        page,
        "p:visible:has-text('Mild desk was right on 0 of 1 call, yet its share of the active return is +')",
    )
    assert "its 6.00% was above the prior's" in why and "so it pulled the opposite way" in why


def test_the_evaluations_whiskers_are_two_errors_and_each_table_exports(open_report, tmp_path):
    prices = random_prices(1, 20, 160, "B")
    models = {
        f"A signal with a long name, over {days} days": prices.pct_change(days) for days in (2, 5, 10, 20)
    }
    evaluation = bl.evaluate(models, bl.Market(prices), horizons=[1], every=1)
    evaluation.report(tmp_path / "page.html")
    page = open_report(tmp_path / "page.html")
    order = evaluation.strongest().index
    summary = evaluation.summary.set_index("model").loc[order]
    errors = {
        "ic": summary.standard_error,
        "added": summary.standard_error,
        "decay": evaluation.decay.set_index("model").standard_error[order[0]],
        "quantiles": evaluation.quantiles.query("quantile == 1").standard_error,
    }
    read = "({_fullData: [first]}) => Array.from(first.error_x?.array ?? first.error_y.array)"
    for name, expected in errors.items():
        chart = page.locator(f"figure.{name} .chart")
        assert_allclose(chart.evaluate(read), 2 * expected, rtol=1e-6)
        assert chart.locator(".errorbar path").count() >= len(expected)
    for name in ("quantiles", "correlations"):
        assert page.locator(f"figure.{name} .xtick text:visible").count() == len(models)
    assert len(saved_csv(page, "summary")) == len(saved_csv(page, "status")) == len(models)
    for name, tab, figure in [
        ("ic", "IC by date", "rank_correlation"),
        ("quantiles", "Quantiles", "return"),
        ("decay", "Decay", "rank_correlation"),
        ("coverage", "Coverage", "coverage"),
        ("correlations", "Correlations", "correlation"),
    ]:
        page.get_by_role("tab", name=tab).click()
        saved = pd.DataFrame(saved_csv(page, name)).apply(pd.to_numeric, errors="coerce")
        expected = getattr(evaluation, name)[figure]
        assert any(np.allclose(each, expected, equal_nan=True) for _, each in saved.items())
    assert page.locator("#horizons .table.summary").is_visible()
    assert "behind the charts" not in printed(page, tmp_path / "page.pdf")
