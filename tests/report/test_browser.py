from pathlib import Path

import numpy as np
import pytest
from markets import FREE, industries, market_of, random_prices

import blresearch as bl

NAMES = ["<b>A&B</b>", "</script><script>alert()//", "%{x}", "$x$", "../x", "&lt;<!--", "{{ 7 * 7 }}"]


def texts(page, selector):
    return [text.strip() for text in page.locator(selector).all_text_contents()]


def hover(page, chart):
    """The hover labels at a chart's first point."""
    element = page.locator(f"figure.{chart}:visible .chart").first
    element.evaluate(
        """(chart) => {
            const point = chart.calcdata.at(-1)[0];
            Plotly.Fx.hover(chart, point.z ? {xval: 0, yval: 0} : {xval: point.x, yval: point.y});
        }"""
    )
    element.locator(".hoverlayer text").first.wait_for(state="attached")
    return "\n".join(element.locator(".hoverlayer text").all_text_contents())


def test_the_industries_report(shared, open_report, tmp_path):
    study = bl.load_study(Path(__file__).parents[2] / "strategies/industries.toml").study
    study.run(industries(shared), tmp_path)
    page = open_report(tmp_path / "report.html")
    assert "a Sharpe ratio of 0.64 against 0.45" in texts(page, ".verdict p")[0]
    assert texts(page, "#comparison tr:has-text('market') td")[:2] == ["0.57", "+0.13"]
    assert "Smoke" in texts(page, "figure.largest:visible .ytick")


def test_names_stay_text(open_report, tmp_path):
    prices = random_prices(assets=len(NAMES)).set_axis(NAMES, axis=1)
    views = [
        bl.View({NAMES[0]: 1, NAMES[1]: -1}, 0.02, name=NAMES[0]),
        bl.View({NAMES[2]: 1}, 0.05, name="%{x}"),
    ]
    base = bl.BlackLitterman(prior=bl.EqualWeight(), views=views, confidence=bl.Proportional(1))
    strategies = bl.grid("<i>g", base, {"tau": {NAMES[0]: 0.1, "$x$ %{y}": 0.2}})
    strategies |= dict.fromkeys(NAMES[:5], bl.Hold(bl.InverseVolatility()))
    bl.Study(strategies).run(bl.Market(prices, description="<img src=x>"), tmp_path / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    page = open_report(tmp_path / "run/report.html")

    assert set(texts(page, "#comparison .name")) == set(strategies)
    assert set(strategies) == set(texts(page, "[role=tab]")) == set(texts(page, "figure.wealth .legendtext"))
    assert set(texts(page, "figure.stacked .legendtext")) == set(NAMES)
    assert set(texts(page, "figure.held_weight .ytick")) == set(NAMES)
    assert set(texts(page, "figure.confidence .legendtext")) == {NAMES[0], "%{x}"}
    assert texts(page, "figure.heatmap .xtick") == [NAMES[0], "$x$ %{y}"]
    assert all(name in hover(page, "wealth") for name in NAMES[:5])
    assert NAMES[0] in hover(page, "heatmap")
    assert any(name in hover(page, "risk_return") for name in strategies)
    assert "<img src=x>" in texts(page, "header .note")[0]
    assert page.locator("script").count() == 3 and page.locator("main img").count() == 0


def test_a_grid_of_200_is_small_and_can_be_searched(open_report, tmp_path):
    base = bl.BlackLitterman(views=[bl.Momentum()], confidence=bl.Idzorek(0.1), constraints=FREE)
    axes = {"confidence.confidence": np.arange(1, 21) / 500, "risk_aversion": range(2, 12)}
    strategies = bl.grid("bl", base, axes) | {"market": bl.Hold(bl.MarketCap())}
    result = bl.Study(strategies, rebalance="1y").run(bl.Simulated(assets=5, years=23), tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 15e6
    page = open_report(tmp_path / "report.html")

    legend = texts(page, "figure.wealth .legendtext")
    assert len(legend) <= 8 and max(map(len, legend)) < 20 and {"market", "range of all 201"} <= set(legend)
    assert page.locator("figure.wealth .modebar-btn[data-title*='Share' i]").count() == 0
    # The browser's time zone is ten hours behind, and must not move a date.
    assert f"{result.returns.index[0]:%Y-%m-%d}" in hover(page, "drawdown")

    names, volatility = "#comparison tbody tr:visible .name", result.summary().volatility
    heading = page.locator("#comparison th", has_text="Volatility")
    heading.click()
    assert volatility[texts(page, names)].tolist() == pytest.approx(sorted(volatility)[::-1], rel=1e-5)
    heading.click()
    assert volatility[texts(page, names)].tolist() == pytest.approx(sorted(volatility), rel=1e-5)
    page.locator("#comparison input[type=search]").fill("aversion=11 =0.04,")
    assert page.locator(names).all_inner_texts() == ["bl[0.04, 11]"]
    page.get_by_label("Full names").check()
    assert page.locator(names).all_inner_texts() == ["bl[confidence.confidence=0.04, risk_aversion=11]"]


def test_ruin_events_and_a_phone(open_report, tmp_path):
    prices = random_prices(assets=14)
    prices.iloc[70:, 0] *= 0.3
    prices.iloc[80:, 1] = np.nan
    strategies = {
        "levered": bl.BlackLitterman(views=[bl.View({"A0": 1}, 0.9, confidence=1)], constraints=FREE),
        "minimum": bl.MinimumVariance(),
    }
    bl.Study(strategies).run(market_of(prices), tmp_path)
    page = open_report(tmp_path / "report.html")
    assert "levered is ruined" in texts(page, "figure.wealth .legendtext")
    assert texts(page, "figure.turnover .legendtext") == ["minimum"]
    assert "Ruin" in texts(page, "figure.timeline .ytick")
    page.set_viewport_size({"width": 400, "height": 800})
    page.locator("figure.wealth .main-svg[width='376']").first.wait_for()
    assert page.locator("main").bounding_box()["width"] <= 400
