"""The report as a reader meets it. The tests share one browser, and a few pages that stay open."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browsing import first_hover, percent, point_at, printed, rows, saved_csv, texts
from markets import industries, market_of, random_prices

import blresearch as bl

NAMES = ["<b>A&B</b>", "</script><script>alert()//", "%{x}", "$x$", "../x", "&lt;<!--", "{{ 7 * 7 }}"]
FORMULA = '=HYPERLINK("x", "é")'
VARIANT = "bl[covariance.window=2y, risk_aversion=8, views.0.lookback=12m]"
pytestmark = pytest.mark.usefixtures("no_faults")


@pytest.fixture(scope="module")
def grid(open_report, tmp_path_factory):
    """The result and the page of a grid of 18 and a benchmark, on 14 assets from 2005 to 2013."""
    prices = random_prices(assets=14, bars=108).rename(columns={"A3": FORMULA})
    prices.index = pd.date_range("2005-01-31", periods=len(prices), freq="ME")
    base = bl.BlackLitterman(
        covariance=bl.LedoitWolf(),
        prior=bl.EqualWeight(),
        views=[bl.Momentum()],
        confidence=bl.Idzorek(0.1),
        constraints=bl.Constraints(max_weight=0.3),
    )
    axes = {
        "covariance.window": ["20m", "2y", "30m"],
        "risk_aversion": [2, 4, 8],
        "views.0.lookback": ["6m", "12m"],
    }
    strategies = bl.grid("bl", base, axes) | {"=equal": bl.Hold(bl.EqualWeight())}
    folder = tmp_path_factory.mktemp("grid")
    prices.to_csv(folder / "vendor.csv")
    result = bl.Study(strategies, rebalance="3m").run(bl.Files(folder / "vendor.csv"), folder / "run")
    return result, open_report(folder / "run/report.html")


@pytest.fixture(scope="module")
def stocks(open_report, tmp_path_factory):
    """A relative mandate on 150 stocks of daily data with a weekend row, as a touch screen shows it."""
    prices = random_prices(assets=150, bars=330, freq="B")
    prices.loc[prices.index[prices.index.day_of_week == 4][3] + pd.Timedelta(days=1), "A0"] = prices.A0.iloc[
        15
    ]
    limits = bl.Constraints(max_active_weight=0.004)
    strategy = bl.BlackLitterman(
        covariance=bl.LedoitWolf(window=60),
        prior=bl.EqualWeight(),
        views=[bl.Reversal()],
        confidence=bl.Idzorek(0.01),
        constraints=limits,
    )
    folder = tmp_path_factory.mktemp("stocks")
    result = bl.Study({"bl": strategy, "equal": bl.Hold(bl.EqualWeight())}).run(
        bl.Market(prices.sort_index()), folder
    )
    phone = {"viewport": {"width": 400, "height": 800}, "has_touch": True, "is_mobile": True}
    return result, open_report(folder / "report.html", **phone)


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()
    page.evaluate("drawVisible()")


@pytest.mark.slow
def test_any_date_shows_its_holdings_active_weights_means_and_trades(stocks):
    result, page = stocks
    dates = result.weights["bl"].index
    page.get_by_label("Date", exact=True).select_option(f"{dates[3]:%Y-%m-%d}")
    page.get_by_label("Next decision").click()
    held, shown = result.holdings("bl", dates[4]), rows(page, "holdings")
    assert len(shown) == 150 and f"On {dates[4]:%Y-%m-%d}, 'bl' chose 150" in page.inner_text("#held-summary")
    figures = [
        [float(text.replace("−", "-").rstrip("%")) / 100 for text in shown[asset][:6]] for asset in held.index
    ]
    assert figures == pytest.approx(held.to_numpy(), abs=5.1e-5)
    assert set(texts(page, "figure.held_trade .ytick")) >= {held.trade.abs().idxmax()}
    assert (held.posterior - held.prior).abs().idxmax() in texts(page, "figure.held_posterior .ytick")
    page.get_by_label("Find an asset").fill("a149")
    assert list(rows(page, "holdings")) == ["A149"]
    # With so many, the bands are ranks, where named assets would leave one grey block.
    assert texts(page, "figure.stacked:visible .legendtext")[:2] == ["largest holding", "holdings 2 to 5"]


@pytest.mark.slow
def test_the_charts_of_weights_agree_on_a_date_and_lead_to_its_holdings(grid):
    result, page = grid
    open_tab(page, "bl[2y, 8, 12m]")
    weights = result.weights[VARIANT]
    last = weights.iloc[-1][weights.iloc[-1] > 1e-9]
    label, _ = point_at(page, "stacked", weights.index[-1])
    assert all(f"{asset}: {weight:.1%}" in label for asset, weight in last.nlargest(10).items())
    assert set(last.index) <= set(texts(page, "figure.largest:visible .ytick"))
    day = weights.index[7]
    assert f"{day:%Y-%m-%d}" in point_at(page, "largest", day)[0]
    label, place = point_at(page, "stacked", day)
    assert f"{day:%Y-%m-%d}" in label
    page.mouse.click(*place)
    page.locator("#held-summary", has_text=f"On {day:%Y-%m-%d}, 'bl[2y, 8, 12m]'").wait_for()


def test_an_asset_keeps_its_colour(grid):
    _, page = grid
    colours = (
        "(chart) => chart.data.filter((each) => each.stackgroup).map((each) => [each.name, each.line.color])"
    )
    found = []
    for name in ("=equal", "bl[2y, 8, 12m]"):
        open_tab(page, name)
        found.append(dict(page.locator("figure.stacked:visible .chart").evaluate(colours)))
    assert len(set(found[0].values())) == 14
    assert found[1].items() <= found[0].items()


def test_years_crises_drawdowns_and_the_source_are_there(grid):
    result, page = grid
    best = result.summary().sharpe.idxmax()
    years = result.calendar()[best]
    assert rows(page, "calendar")["2010"][0] == percent(years[2010], "+.1%")
    assert f"made {percent(years.max(), '+.1%')} in its best year, {years.idxmax()}" in page.inner_text(
        "#periods"
    )
    crisis = (1 + result.returns[best]["2007-11":"2009-02"]).prod() - 1
    assert rows(page, "crises")["Global financial crisis"][:2] == [
        "2007-11 to 2009-02",
        percent(crisis, "+.1%"),
    ]
    fall = result.drawdowns(best).iloc[0]
    first = texts(page, "#periods .drawdowns tbody tr:first-child td")
    assert first[:3] == [percent(fall.depth, ".1%"), f"{fall.peak:%Y-%m-%d}", f"{fall.trough:%Y-%m-%d}"]
    assert "'vendor.csv'" in page.inner_text("header") and str(result.folder.parent) not in page.content()


def test_csv_has_exact_values_and_no_formulas(grid):
    result, page = grid
    saved = {row["Strategy"]: row for row in saved_csv(page, "comparison")}
    row, expected = saved[VARIANT], result.comparison.loc[VARIANT]
    assert len(saved) == 19 and saved["'=equal"]["Sharpe lead"] == ""
    found = [
        float(row[heading])
        for heading in ("Sharpe", "Sharpe lead", "95% interval, low", "95% interval, high")
    ]
    assert found == expected[["sharpe", "sharpe_difference", "sharpe_low", "sharpe_high"]].tolist()
    assert "'=equal" in saved_csv(page, "calendar")[0]
    open_tab(page, "bl[2y, 8, 12m]")
    held = result.holdings(VARIANT, page.input_value("#held-on")).rename({FORMULA: f"'{FORMULA}"})
    table = pd.DataFrame(saved_csv(page, "holdings")).set_index("Asset").iloc[:, :6].map(float)
    assert np.array_equal(table.loc[held.index], held)


def test_a_grid_is_searched_by_shown_names_and_every_variant_has_details(grid):
    result, page = grid
    search = page.locator("#comparison input[type=search]")
    for typed in ("bl[2y, 8, 12m]", VARIANT, "window=2y aversion=8 Momentum lookback=12m"):
        search.fill(typed)
        assert list(rows(page, "comparison")) == [VARIANT]
    search.fill("")
    assert page.get_by_role("tab").count() == 19
    worst = result.summary().sharpe.filter(like="bl[").idxmin()
    page.locator("#comparison th.strategy", has_text=result.names.labels[worst]).click()
    assert result.names.spelt[worst] in page.inner_text("[role=tabpanel]:visible")
    assert page.locator("[role=tabpanel]:visible figure").count() >= 6
    points = pd.DataFrame(
        {name: each["axes"] for name, each in result.manifest["strategies"].items()}
    ).T.dropna()
    spans = {path: np.ptp(result.summary().sharpe.groupby(points[path]).mean()) for path in points}
    assert f"{result.names.axes['bl'][max(spans, key=spans.get)]} matters most" in page.inner_text("#grids")
    assert "Momentum lookback" in page.inner_text("#grids") and "views.0" not in page.text_content("main")


def test_figures_agree(grid):
    result, page = grid
    open_tab(page, "bl[2y, 8, 12m]")
    bars = dict(text.rsplit(None, 1) for text in texts(page, "figure.attribution:visible .ytick"))
    assert bars["Momentum"] in rows(page, "scorecard")["Momentum"]
    assert bars["compound return"] == percent(result.summary().annual_return[VARIANT], "+.2%")
    assert "19 strategies" in page.inner_text("h1") and "best of 18 tried" not in page.inner_text("#overview")
    assert "Beats cash" in texts(page, "#comparison thead th") and "Deflated" not in page.inner_text(
        "#comparison thead"
    )


def test_a_relative_mandate_leads_with_the_information_ratio_and_no_internal_names(stocks):
    result, page = stocks
    ratio = result.summary().information_ratio.bl
    assert f"information ratio of {ratio:+.2f}" in texts(page, ".verdict p")[0]
    assert texts(page, "h2")[1] == "Against the benchmark"
    assert rows(page, "against_benchmark")["bl"][2] == percent(ratio, ".2f")
    assert texts(page, "figure:is(.active_return, .tracking_error) .legendtext") == ["bl", "bl"]
    assert "dropped_rows" in set(result.events.kind) and "dates left out" in page.inner_text("#overview")
    page.locator("#events td:last-child").evaluate_all("(advice) => advice.forEach((cell) => cell.remove())")
    assert re.findall(r"\w+_\w+", page.inner_text("main")) == []


def test_a_phone_keeps_names_in_view_and_scrolls_on_a_swipe(stocks):
    _, page = stocks
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    name = page.locator("#comparison tbody th").first
    before = name.bounding_box()["x"]
    assert (
        page.locator("#comparison .sheet").evaluate("(sheet) => (sheet.scrollLeft = 400, sheet.scrollLeft)")
        == 400
    )
    assert name.bounding_box()["x"] == pytest.approx(before, abs=1)

    chart = page.locator("figure.wealth .chart")
    chart.evaluate("(chart) => chart.scrollIntoView({block: 'center'})")
    view = "({_fullLayout: {xaxis, yaxis}}) => [xaxis.range, yaxis.range]"
    ranges, top, device = chart.evaluate(view), page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for kind, step in [("touchStart", 0), *(("touchMove", step) for step in range(1, 6)), ("touchEnd", None)]:
        fingers = [] if step is None else [{"x": 220 - 6 * step, "y": 450 - 30 * step}]
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_timeout(100)
    assert page.evaluate("scrollY") > top + 50 and chart.evaluate(view) == ranges


@pytest.mark.slow
def test_printing_on_a4_loses_nothing(grid, tmp_path):
    result, page = grid
    open_tab(page, "bl[2y, 8, 12m]")
    page.locator("#comparison input[type=search]").fill("bl[2y")
    # This listener runs after the page's own, so it sees what the printer is given.
    page.evaluate(
        """addEventListener("beforeprint", () => (window.overflows = [
            ...document.querySelectorAll(".chart, .sheet")].filter((box) => box.clientWidth).map(
            (box) => box.querySelector(".main-svg, table").getBoundingClientRect().width - box.clientWidth
        )))"""
    )
    text = printed(page, tmp_path / "report.pdf")
    overflows = page.evaluate("overflows")
    assert len(overflows) > 30 and max(overflows) <= 1 and min(overflows) >= -10
    assert "the 6 of 19 rows that match “bl[2y”" in text
    assert re.search(rf"bl\[2y, 8, 12m\].* {result.summary().turnover[VARIANT] / 2:.0%} ", text)
    assert re.search(r"2012 +2013", text[text.index("Growth of 100") : text.index("Trailing")])
    best = result.names.labels[result.summary().sharpe.idxmax()]
    for heading in ("Weights · =equal", f"Attribution · {best}", "Scorecard · bl[2y, 8, 12m]"):
        assert heading in text
    page.locator("#comparison input[type=search]").fill("")
    assert page.locator("figure.wealth .main-svg").first.get_attribute("width") == "1232"


def test_names_stay_text(open_report, tmp_path):
    prices = random_prices(assets=len(NAMES), bars=70).set_axis(NAMES, axis=1)
    views = [
        bl.View({NAMES[0]: 1, NAMES[1]: -1}, 0.02, name=NAMES[0]),
        bl.View({NAMES[2]: 1}, 0.05, name="%{x}"),
    ]
    base = bl.BlackLitterman(prior=bl.EqualWeight(), views=views, confidence=bl.Proportional(1))
    strategies = bl.grid("<i>g", base, {"tau": {NAMES[0]: 0.1, "$x$ %{y}": 0.2}})
    strategies |= dict.fromkeys(NAMES[:5], bl.Hold(bl.EqualWeight()))
    bl.Study(strategies).run(bl.Market(prices, description="<img src=x>"), tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    page = open_report(tmp_path / "run/report.html")

    assert set(texts(page, "#comparison .name")) == set(strategies) == set(texts(page, "#held-by option"))
    assert set(strategies) == set(texts(page, "[role=tab]")) == set(texts(page, "figure.wealth .legendtext"))
    assert set(texts(page, "figure.confidence .legendtext")) == {NAMES[0], "%{x}"}
    assert set(texts(page, "figure.held_posterior .ytick")) == set(NAMES)
    assert texts(page, "figure.heatmap .xtick") == [NAMES[0], "$x$ %{y}"]
    open_tab(page, NAMES[1])
    assert set(texts(page, "figure.stacked:visible .legendtext")) == set(rows(page, "holdings")) == set(NAMES)
    assert all(name in first_hover(page, "stacked") for name in NAMES)
    assert all(name in first_hover(page, "wealth") for name in NAMES[:5])
    assert NAMES[0] in first_hover(page, "heatmap")
    assert any(name in first_hover(page, "risk_return") for name in strategies)
    assert "<img src=x>" in page.inner_text("header")
    assert page.locator("script").count() == 3 and page.locator("main img").count() == 0


@pytest.mark.slow
def test_a_large_grid_with_ruin_is_small_sorts_and_has_every_variant_s_figures(open_report, tmp_path):
    prices = random_prices(assets=4, bars=90)
    prices.iloc[70:, 0] *= 0.3
    base = bl.BlackLitterman(views=[bl.Momentum()], confidence=bl.Idzorek(0.1))
    axes = {"confidence.confidence": np.arange(1, 11) / 500, "risk_aversion": range(2, 6)}
    levered = bl.Hold(bl.FixedWeights({"A0": 3, "A1": -2}))
    strategies = {"market": bl.Hold(bl.MarketCap()), "levered": levered} | bl.grid("bl", base, axes)
    result = bl.Study(strategies, rebalance="6m").run(market_of(prices), tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 6e6
    page = open_report(tmp_path / "report.html")

    legend = texts(page, "figure.wealth .legendtext")
    assert len(legend) <= 9 and {"market", "range of all 42", "levered is ruined"} <= set(legend)
    assert "levered" not in texts(page, "figure.turnover .legendtext") and "Ruin" in rows(page, "events")
    assert page.locator("figure.wealth .modebar-btn[data-title*='Share' i]").count() == 0
    assert f"{result.returns.index[0]:%Y-%m-%d}" in first_hover(page, "drawdown")

    summary, heading = result.summary(), page.locator("#comparison th", has_text="Volatility")
    for order in (-1, 1):
        heading.click()
        alive = summary.volatility.drop("levered")
        assert alive[list(rows(page, "comparison"))[:-1]].tolist() == sorted(alive)[::order]
    worst = summary.sharpe.filter(like="bl[").idxmin()
    page.get_by_label("Full names").first.check()
    page.locator("#comparison").get_by_text(result.names.spelt[worst], exact=True).click()
    assert percent(summary.sharpe[worst], ".2f") in texts(page, "#brief dd")
    assert [cells[-1] for cells in rows(page, "calendar").values()][::-1] == [
        percent(each, "+.1%") for each in result.calendar()[worst]
    ]


@pytest.mark.slow
def test_the_industries_report(shared, open_report, tmp_path):
    study = bl.load_study(Path(__file__).parents[2] / "strategies/industries.toml").study
    sharpe = study.run(industries(shared), tmp_path).summary().sharpe
    page = open_report(tmp_path / "report.html")
    assert f"a Sharpe ratio of {sharpe.max():.2f} against 0.45" in texts(page, ".verdict p")[0]
    assert rows(page, "comparison")["market"][5:7] == ["0.57", "+0.13"]
    assert "Smoke" in texts(page, "figure.largest:visible .ytick")
