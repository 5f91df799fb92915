"""The views sheet: what its cells mean, how long its rows stand, and what a run says of each."""

import io

import numpy as np
import pandas as pd
import pytest
from markets import FREE, market_of, random_prices, run_one
from numpy.testing import assert_allclose

import blresearch as bl

PRICES = random_prices(3, 5, 84)
DAYS = PRICES.index
CLASSES = {"A0": "Equities", "A1": "Equities", "A2": "Fixed income", "A3": "Fixed income", "A4": "Non-US"}
INFLATION = pd.Series(0.02 + np.random.default_rng(0).normal(0, 0.002, 84).cumsum(), DAYS)
MARKET = market_of(PRICES, categories={"class": CLASSES}, signals={"inflation": INFLATION})
SHEET = """Date|Name|Author|View|Value|Conviction|Horizon|Expires|Notes
2006-03-15|Premium|Ops|Equities - Fixed income|2% to 4%||1y||
2006-03-15|Order|Ops|A4 > A0 > A2||high|6m||as agreed
2006-03-15|Pair|Rates|A2 vs A3|150bp|low|6m|2006-05-31|
2006-06-14|Prices|Rates|inflation surprise|1%|medium|||
2006-06-14|Premium|Rates|Equities - Fixed income|-1%||||
2006-09-13|Premium|Ops|Equities - Fixed income|5%|very high|1y||
2006-12-13|Premium|Rates||closed||||
"""


def sheet(text=SHEET, **settings):
    cells = pd.read_csv(io.StringIO(text.replace("@", "2006-03-15")), sep="|", dtype=str)
    return bl.ForecastTable(cells, **settings)


def read(text, **settings):
    return sheet(text, **settings).forecast(MARKET.history("2006-03-31"))


def run(*views, **settings):
    return run_one(bl.BlackLitterman(views=views, **{"constraints": FREE} | settings), MARKET)


@pytest.fixture(scope="module")
def result():
    return run(sheet(name="Committee"))


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("equities", {"Equities": 1}),
        ("Non-US-A0", {"Non-US": 1, "A0": -1}),
        ("Equities  beat Fixed income", {"Equities": 1, "Fixed income": -1}),
        ("A0 underperforms A1", {"A1": 1, "A0": -1}),
        ("60% A0 + 0.4*A1 vs. class:Non-US", {"A0": 0.6, "A1": 0.4, "class:Non-US": -1}),
        ("A1 > A2", {"A1": 1, "A2": -1}),
    ],
)
def test_a_portfolio_in_words(text, weights):
    (view,) = read(f"Date|View|Value\n@|{text}|2%")
    assert view.weights == weights and view.value == 0.02


@pytest.mark.parametrize(
    ("heading", "cell", "low", "high"),
    [
        ("Value", "2 to 4%", 0.02, 0.04),
        ("Value", "2%–4%", 0.02, 0.04),
        ("Value", "-1.5% - -0.5%", -0.015, -0.005),
        ("Value", "between 50bp and 1%", 0.005, 0.01),
        ("Value", "3% +/- 1%", 0.02, 0.04),
        ("Value (bp)", "-50 to 150", -0.005, 0.015),
        ("Min (%)|Max (%)", "0.2|0.6", 0.002, 0.006),
    ],
)
def test_a_range_in_words(heading, cell, low, high):
    (view,) = read(f"Date|View|{heading}|Horizon|Conviction\n@|A0 - A1|{cell}|6 months|high")
    wanted = bl.View("A0", low=2 * low, high=2 * high, probability=0.75).statement()
    assert (view.value, view.variance) == pytest.approx((wanted.value, wanted.variance))


def test_every_kind_in_one_table():
    rows = [
        "Date|Type|Asset|Relative to|Value|Conviction",
        "@||A2 < A1 < Non-US|||3",
        "@|Correlation|A0|A2|-0.3|",
        "@||corr(A1, A3)||25%|",
        "@||A0 volatility||25%|1",
        "@|factor|Inflation||0.5%|80%",
    ]
    assert set(read("\n".join(rows), convictions={1: 0.2, 3: 0.6})) == {
        bl.Ranking(["Non-US", "A1", "A2"], 0.6, name="Non-US > A1 > A2"),
        bl.CorrelationView("A0", "A2", -0.3, name="correlation of A0 and A2"),
        bl.CorrelationView("A1", "A3", 0.25, name="correlation of A1 and A3"),
        bl.VolatilityView("A0", 0.25, 0.2, name="volatility of A0"),
        bl.FactorView("inflation", 0.005, 0.8, name="inflation"),
    }


def test_a_workbook_with_typed_percentages_and_rows_in_any_order(tmp_path):
    cells = sheet().table.replace({"1%": 0.01, "-1%": -0.01, "5%": 0.05}).iloc[::-1]
    cells.assign(Date=pd.to_datetime(cells.Date)).to_excel(tmp_path / "v.xlsx", index=False, startrow=2)
    for day in DAYS[62:74]:
        history = MARKET.history(day)
        assert list(bl.ForecastTable(tmp_path / "v.xlsx").forecast(history)) == list(
            sheet().forecast(history)
        )


def test_each_view_stands_for_its_own_time_and_none_delays_the_start(result):
    table = result.table("views")
    spans = table.groupby(["author", "view", "made"], observed=True).date.agg(["min", "size"])
    assert spans["size"].tolist() == [6, 6, 12, 3, 6, 12]
    assert result.weights["s"].index[0] == spans["min"].min() == pd.Timestamp("2006-03-31")
    named = run(sheet("Date|Model|Asset|Value|Confidence\n@|one|A0|2%|0.5\n2007-03-15|two|A1|2%|0.5"))
    assert named.weights["s"].index[0] == pd.Timestamp("2006-03-31")


def test_a_later_row_on_the_same_assets_replaces_only_a_view_of_its_horizon():
    rows = "Date|Name|View|Value|Horizon\n2006-01-10|Long|A0 - A1|10%|3y\n2006-01-10|Q1|A0 - A1|1%|6m\n"
    assert [view.name for view in read(rows + "@|Q2|A1 > A0||6m")] == ["Long", "Q2"]
    assert [view.name for view in read(rows + "@||A1 - A0|1%|3m")] == ["A1 - A0"]


@pytest.mark.parametrize("rule", [None, bl.Idzorek(0.2)])
def test_a_sheet_acts_as_its_views_do_and_keeps_each_ones_tilt(rule):
    whole = run(sheet(), bl.Momentum(), confidence=rule, trading_costs=False)
    day = pd.Timestamp("2006-07-31")
    views = sheet().forecast(MARKET.history(day))
    apart = run(*views, bl.Momentum(), confidence=rule, trading_costs=False)
    assert_allclose(whole.weights["s"].loc[day], apart.weights["s"].loc[day], atol=1e-10)
    own = (
        whole.table("view_weights").query("date == @day").groupby(["view", "author", "asset"], observed=True)
    )
    parts = apart.table("attribution_weights").query("date == @day").set_index(["source", "asset"]).weight
    for (view, author, asset), tilt in own.tilt.sum().items():
        assert tilt == pytest.approx(parts.get((f"{view} ({author})", asset), 0), abs=1e-10)


@pytest.mark.parametrize("settings", [{"confidence": bl.Haesen()}, {"risk": "predictive"}])
def test_the_views_tilts_sum_to_the_sheets(settings):
    result = run(sheet(name="Committee"), bl.View("A1", 0.05), **settings)
    parts = result.table("attribution_weights").query("source == 'Committee'").set_index(["date", "asset"])
    own = result.table("view_weights").query("model == 'Committee'").groupby(["date", "asset"]).tilt.sum()
    assert_allclose(own.sub(parts.weight, fill_value=0), 0, atol=1e-12)


def test_a_category_follows_the_benchmark_from_date_to_date(result):
    legs = result.table("view_weights").query("view == 'Premium' and author == 'Ops' and asset == 'A0'")
    caps = MARKET.history().caps.loc[legs.date]
    assert_allclose(legs.weight, caps.A0 / (caps.A0 + caps.A1))


def test_the_scorecard_of_views_and_authors(result):
    card = result.table("view_scorecard")
    pair = card.query("view == 'Pair'").iloc[0]
    spread = (MARKET.returns.A2 - MARKET.returns.A3)["2006-04":"2006-06"]
    assert pair.realised == pytest.approx(spread.sum() * 4, rel=0.01)
    assert pair.stated == pytest.approx(0.03) and pair.calls == 1 and pair.periods == 3
    assert pair.hit_rate == ((pair.realised - pair.prior) * (0.03 - pair.prior) > 0)
    authors = card[card.view.isna()].set_index("author")
    assert authors.calls.to_dict() == {"Ops": 3, "Rates": 3}
    assert authors.contribution.sum() == pytest.approx(result.scorecard.contribution.sum())


def test_betas_to_a_series_whether_it_is_a_level_or_a_flow():
    betas, random = np.array([2.0, -1.0, 0.5]), np.random.default_rng(4)
    shocks = pd.Series(random.normal(0, 0.004, 84), DAYS)
    noise = pd.DataFrame(random.normal(0, 1e-4, (84, 3)), DAYS, ["A0", "A1", "A2"])
    for series in (shocks + 0.002, shocks.cumsum() + 0.03):
        market = bl.Market(returns=noise + np.outer(shocks, betas), signals={"cpi": series})
        strategy = bl.BlackLitterman(prior=bl.EqualWeight(), views=bl.FactorView("cpi", 0.02, 0.5))
        last = run_one(strategy, market).expected_returns.tail(3)
        assert_allclose(last.posterior - last.prior, 0.01 * betas, atol=2e-4)
    with pytest.raises(bl.Error, match="seems to be in percent"):
        run_one(strategy, bl.Market(returns=market.returns, signals={"cpi": 100 * series}))


def test_a_model_may_forecast_categories():
    table = pd.DataFrame({"Equities": 0.05, "A4": 0.02}, DAYS)
    first, second = bl.ForecastTable(table).forecast(MARKET.history())
    caps = MARKET.history().caps.iloc[-1, :2]
    assert first.weights == pytest.approx((caps / caps.sum()).to_dict()) and second.weights == {"A4": 1}


def test_plug_in_takes_a_sheet_at_face_value():
    text = "Date|View|Value\n@|Non-US|9%\n@|A0 > A1|\n@|A1 > A2|\n@|A2 > A3|"
    means = run_one(bl.MeanVariance(forecasts=sheet(text)), MARKET).expected_returns.posterior[:5].to_numpy()
    assert means[4] == pytest.approx(0.09) and (np.diff(means[:4]) < 1e-12).all()


def test_today_shows_each_view_and_warns_of_those_after_the_last_bar():
    text = (
        SHEET + "2007-12-01|Late|Ops|A0|4%||||\n2007-12-01|Later|Ops|A1|4%||||\n2008-01-09|Next|Ops|A2|4%||||"
    )
    today = bl.Study({"s": bl.BlackLitterman(views=sheet(text), constraints=FREE)}).allocate(MARKET)
    assert today.views.stated.to_dict() == {"Late (Ops)": 0.04, "Later (Ops)": 0.04}
    assert_allclose(today.tilts.sum(axis=1), today.weights - today.table.benchmark, atol=1e-10)
    assert any("dated after the last bar" in note for note in today.notes)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("@|Equites - A0|2%|", r"'Equites - A0' .* under 'View' on 2006-03-15, names 'Equites'.*'Equities'"),
        ("@|A0||high", "blank cell .* under 'Value' .* no value"),
        ("@|A0|2|", "'2' .* looks like percent"),
        ("@|A0|0.1|\n@|A1|2%|", "'0.1' .* has no % or bp"),
        ("@|A0|4-2%|", "low to high"),
        ("@|A0|about 2%|", "'about 2%' .* not a number"),
        ("@|A0|2%|strong", "'strong' .* not on the scale"),
        ("@|A0|2%|4", "'4' .* above 1"),
        ("@|A0 > A1 > A2|2%|", "beside a ranking"),
        ("@|A0 > A1 < A2||", "both directions"),
        ("@|inflation|3%|", "inflation surprise"),
        ("@|A0|closed|", "closes no earlier view"),
        ("@|A0|2%|\n@|A0|3%|", "more than once on that date"),
        ("@|volatility of A0|20%|", "EntropyPooling"),
        ("@|oil surprise|20%|", "'oil' is neither a factor"),
    ],
)
def test_a_bad_cell_is_named(rows, message):
    with pytest.raises(bl.Error, match=message):
        run(sheet("Date|View|Value|Conviction\n" + rows))


def test_a_heading_says_over_what_time_and_above_what_its_values_are():
    for heading, value in (
        ("Value (% p.a.)", 0.005),
        ("Value（%）", 0.01),
        ("Expected monthly return (%)", 0.06),
    ):
        assert read(f"Date|View|{heading}|Horizon\n@|A0 - A1|0.5|6m")[0].value == pytest.approx(value)
    with pytest.raises(bl.Error, match='units="total"'):
        read("Date|View|Expected total return\n@|A0|7%")
    with pytest.raises(bl.Error, match='horizon="1m"'):
        read("date|asset|pred_1m\n@|A0|0.01")


def test_a_ranking_with_no_date_is_not_taken_for_a_note():
    with pytest.raises(bl.Error, match=r"'A1 > A2'.* has no date"):
        read("Date|View|Value\n@|A0|2%\n|A1 > A2|")
