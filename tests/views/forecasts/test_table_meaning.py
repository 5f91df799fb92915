"""What a forecast table means follows from its settings and headings, and never from its later rows."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import market_of, random_prices, run_one
from numpy.testing import assert_allclose

import blresearch as bl

PRICES = random_prices(5, 4, 84)
CLASSES = {"A0": "Stocks", "A1": "Stocks", "A2": "Bonds", "A3": "Bonds"}
MARKET, DAYS = market_of(PRICES, cash_rate=0.024, categories={"class": CLASSES}), PRICES.index
TODAY = MARKET.history()


def cells(heading, *rows):
    """A table whose rows are dated today, unless they start with a date."""
    dated = [row if row[:2] == "20" else f"{DAYS[-1]:%Y-%m-%d}|{row}" for row in rows]
    return pd.read_csv(io.StringIO("\n".join([f"Date|{heading}", *dated])), sep="|")


def values(table, **given):
    """The values of each model's views today."""
    parts = bl.ForecastTable(table, **given).separate_models()
    return [value for part in parts for value in part.views(TODAY).values if value == value]


LAST = f"{DAYS[-2]:%Y-%m-%d}"
MANY = pd.DataFrame({"date": pd.date_range(end=DAYS[-1], periods=5001), "asset": "A0", "value": 0.05})
DOUBTS = [
    # The table, a remedy as its message spells it, that remedy, and the values that it gives.
    (cells("Asset|Value|Confidence", "A0|0.05|", "A1|0.02|0.3"), "stated=True", [0.05, 0.02]),
    (cells("Asset|Value|Confidence", "A0|0.05|", "A1|0.02|0.3"), "stated=False", [0.05, 0.02]),
    (cells("Asset|Name|Value", "A0|Acme|0.05"), "stated=False", [0.05]),
    (cells("Asset|Value", "A0|2% to 4%"), "stated=True", [0.03]),
    (cells("Asset|Value", "A0|2% to 4%"), "stated=False", [0.03]),
    (cells("Asset|Value", "A0|0.05", "A1|0.04", "A2 - A3|0.01"), "stated=True", [0.05, 0.04, 0.01]),
    (MANY.assign(confidence=0.5), "stated=False", [0.05]),
    (cells("Asset|Value", f"{LAST}|A0|0.05", "A1|0.02", "A2|0.03"), "complete=False", [0.05, 0.02, 0.03]),
    (cells("Asset|Value", f"{LAST}|A0|0.05", "A1|0.02", "A2|0.03"), "complete=True", [0.02, 0.03]),
    (cells("View|10-year expected return", "A0|7%"), "annualised=True", [0.07]),
    (cells("View|10-year expected return", "A0|70%"), 'annualised=False with horizon="10y"', [0.07]),
    (cells("Asset|Return over 7 yrs", "A0|7%"), "annualised=True", [0.07]),
    (cells("Asset|pred_3m", "A0|0.01"), 'annualised=False with horizon="3m"', [0.04]),
    (cells("View|Value|Horizon", "A0|7%|10y"), "annualised=True", [0.07]),
    (cells("View|Value|Horizon", "A0|70%|10y"), "annualised=False", [0.07]),
    (cells("View|Compound return", "A0|6%"), "geometric=False", [0.06]),
    (cells("View|CAGR", "A0|6%"), "geometric=False", [0.06]),
    (cells("View|Total return", "A0|6%"), 'units="total"', [0.036]),
    (cells("View|Value", "A0|0.5"), "percent=True", [0.005]),
    (cells("View|Value|Horizon", "A0|-0.3|2y"), "percent=True", [-0.0015]),
    (cells("Asset|Value", "A0|2%", "A1|0.5"), "percent=True", [0.02, 0.005]),
    (cells("View|Tilt", "A0|+2%"), "columns={'value': 'Tilt'}", [0.02]),
    (cells("Type|Asset|Tilt", "absolute|A0|+2%"), "columns={'value': 'Tilt'}", [0.02]),
    (cells("View|Bet", "A0|+2%"), "columns={'value': 'Bet'}", [0.02]),
    (cells("Asset|Overweight", "A0|+2%"), "columns={'value': 'Overweight'}", [0.02]),
    (cells("Asset|ridge|lasso", "A0|0.01|0.02"), "columns={'value': 'ridge'}", [0.01]),
    (cells("Asset|ridge|lasso", "A0|0.01|0.02"), "columns={'value': ['ridge', 'lasso']}", [0.01, 0.02]),
    (cells("Asset|forecast|prediction", "A0|0.01|0.02"), "columns={'value': 'forecast'}", [0.01]),
    (cells("Asset|Value|algo", "A0|0.01|a", "A0|0.02|b"), "columns={'model': 'algo'}", [0.01, 0.02]),
    (cells("Asset|Value|size|forecast 2", "A0|0.01|3|1.1"), "ignore=['size', 'forecast 2']", [0.01]),
    (cells("Asset|y_pred|beta", "A0|0.01|1.1"), "ignore=['beta']", [0.01]),
    (cells("Made|Asset|Value", f"2030-01-31|{LAST}|A0|0.01"), "columns={'date': 'Made'}", [0.01]),
    (cells("View|Value", "A0|", "A1|2%"), "stated=False", [0.02]),
    (cells("Asset|Value", "A0|6", "A1|2"), "percent=True", [0.06, 0.02]),
    (cells("Asset|Value", "A0|0.02", "A1|0", "A2|-0.02"), 'units="alpha"', [0.02, 0, -0.02]),
    (cells("A0|A1|Confidence", "0.01|0.02|0.5"), "ignore=['Confidence']", [0.01, 0.02]),
    (cells("A0|A1|Horizon", "0.01|0.02|1y"), "ignore=['Horizon']", [0.01, 0.02]),
]


@pytest.mark.parametrize(("table", "remedy", "wanted"), DOUBTS)
def test_a_doubt_is_refused_and_its_remedy_works(table, remedy, wanted):
    with pytest.raises(bl.DataError, match=re.escape(remedy)):
        values(table)
    arguments = eval(f"dict({remedy.replace(' with ', ', ')})")
    assert values(table, **arguments) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("heading", "row", "stated"),
    [
        ("Asset|Value", "A0|2%", False),
        ("Ticker|Name|Value", "A0|Acme|2%", False),
        ("Asset|Value|Standard error", "A0|2%|1%", False),
        ("View|Asset|Weight|Value", "Long|A0|1|2%", False),
        ("View|Value", "A0|2%", True),
        ("Asset|Value|Author", "A0|2%|", True),
        ("Asset|Value|Conviction", "A0|2%|", True),
        ("Asset|Value|Confidence", "A0|2%|0.5", True),
    ],
)
def test_the_headings_say_who_made_a_table(heading, row, stated):
    assert bl.ForecastTable(cells(heading, row)).is_stated() == stated


def test_the_remedies_that_take_more_than_one_setting():
    aimed = cells("Asset|Value|Target date", "A0|0.01|2008-01-31")
    with pytest.raises(bl.DataError, match=r"ignore=\['Target date'\] .* horizon=.1m"):
        values(aimed)
    assert values(aimed, ignore=["Target date"], horizon="1m") == pytest.approx([0.12])
    unheaded = cells("Fund|Value|Conviction", "A0|1%|high")
    assert values(unheaded, columns={"asset": "Fund"}) == [0.01]
    twice = cells("Ticker|Symbol|Value", "A0|X|1%", "A1|X|2%")
    with pytest.raises(bl.DataError, match=r"asset= as in columns="):
        values(twice)
    assert values(twice, columns={"asset": "Ticker"}) == [0.01, 0.02]
    graded = cells("View|Value|Conviction", "A0|1%|strong")
    with pytest.raises(bl.DataError, match="convictions="):
        values(graded)
    assert bl.ForecastTable(graded, convictions={"strong": 0.6}).views(TODAY).confidences[0] == 0.6


def test_a_table_with_no_dates_says_so(tmp_path):
    (tmp_path / "views.csv").write_text("asset,value\nA0,0.05\nA1,0.02\n")
    for table in (tmp_path / "views.csv", pd.read_csv(tmp_path / "views.csv")):
        with pytest.raises(bl.DataError, match=r"column (headed|called) '?date"):
            values(table)


def test_a_long_horizon_in_a_heading_needs_more_than_that_horizon():
    table = cells("View|10-year expected return", "A0|7%")
    with pytest.raises(bl.DataError, match="annualised=True"):
        values(table, horizon="10y")
    assert values(table, horizon="1y") == values(table, horizon="10y", annualised=True) == [0.07]
    assert values(cells("View|10-year return (p.a.)|Horizon", "A0|7%|10y")) == [0.07]


@pytest.mark.parametrize("saved", [False, True])
def test_a_ticker_is_not_taken_for_a_heading(saved, tmp_path):
    tickers = ["ON", "MU", "LOW", "MIN", "SE", "VS", "VIEW", "NAME", "OPEN", "TYPE", "STOCK", "ID"]
    prices = random_prices(0, len(tickers), 12).set_axis(tickers, axis=1)
    table = 0.05 + prices / 1e4
    table.to_csv(tmp_path / "wide.csv")
    seen = bl.ForecastTable(tmp_path / "wide.csv" if saved else table).forecast(bl.Market(prices).history())
    assert_allclose(seen, table.iloc[-1])


def test_a_model_may_be_a_column_and_columns_may_be_given_in_a_study_file(tmp_path):
    table = cells("Fund|ridge|lasso", "A0|0.01|0.02")
    assert values(table.rename(columns={"Fund": "Ticker"}), model="lasso") == [0.02]
    table.to_csv(tmp_path / "f.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'market = { kind = "Simulated" }\n[strategies.s]\nkind = "BlackLitterman"\nviews = [{ kind = '
        '"ForecastTable", table = "f.csv", columns = { asset = "Fund", value = ["ridge", "lasso"] } }]'
    )
    parts = bl.load_study(tmp_path / "study.toml")[0].strategies["s"].views[0].separate_models()
    assert {part.name: part.forecast(TODAY)["A0"] for part in parts} == {"ridge": 0.01, "lasso": 0.02}


def test_a_compound_return_gains_half_the_variance():
    excess = TODAY.excess_returns.tail(60)
    half = 12 * excess.var() / 2
    wide = bl.ForecastTable(pd.DataFrame(0.06, DAYS, PRICES.columns), geometric=True, units="total")
    assert_allclose(wide.forecast(TODAY), 0.06 - 0.024 + half)
    sheet = cells("Name|View|Geometric return", "a|A0|5% to 7%", "b|A0 - A1|1%", "c|50% A2 + 50% A3|4%")
    mixed = 12 * (excess.A2 / 2 + excess.A3 / 2).var() / 2
    assert values(sheet, geometric=True) == pytest.approx(
        [0.06 + half.A0, 0.01 + half.A0 - half.A1, 0.04 + mixed]
    )


def test_a_compound_return_comes_true_when_its_mean_does():
    """An asset that compounds at 6% is told so. The mean that is used is the one that it earned."""
    noise = np.random.default_rng(1).normal(0, 0.06, 60)
    returns = pd.DataFrame({"A": np.expm1(np.log(1.06) / 12 + noise - noise.mean())}, DAYS[:60])
    table = bl.ForecastTable(pd.DataFrame({"A": 0.06}, DAYS), geometric=True)
    mean = table.forecast(bl.Market(returns=returns).history())["A"]
    assert mean == pytest.approx(12 * returns.A.mean(), abs=0.003) and mean > 0.07


def test_compound_assumptions_serve_as_a_prior_and_a_young_asset_has_none():
    table = bl.ForecastTable(pd.DataFrame(0.06, DAYS, PRICES.columns), geometric=True)
    beliefs = run_one(bl.BlackLitterman(prior=table), MARKET).expected_returns.tail(4)
    assert_allclose(beliefs.prior, table.forecast(MARKET.history(beliefs.date.iloc[0])))
    late = bl.Market(PRICES.assign(A3=PRICES.A3[-6:])).history()
    assert table.forecast(late).isna().tolist() == [False, False, False, True]


def test_a_table_inside_a_users_model_follows_the_growing_market():
    class Wrapper:
        table = bl.ForecastTable(0.05 + PRICES[::3] / 1e4, max_age="2m")

        def forecast(self, history):
            return self.table.forecast(history)

    own, wrapped = (run_one(bl.BlackLitterman(views=each), MARKET) for each in (Wrapper.table, Wrapper()))
    seen, wanted = (each.forecasts.set_index(["date", "asset"]).value for each in (wrapped, own))
    assert len(seen) > 40
    assert_allclose(seen, wanted.loc[seen.index[0] :])


ROW = st.fixed_dictionaries(
    {
        "date": st.integers(0, 11).map(lambda month: DAYS[month] - pd.Timedelta(days=month % 3)),
        "asset": st.sampled_from(["A0", "A1", "a1", "A2", "A3", "Stocks", "A0 - A1"]),
        "value": st.sampled_from(["1%", "2%", "3%", "4%", "5%", "6%", "7%", "2% to 5%", "closed"]),
        "name": st.sampled_from([None, "Call", "CALL", "Other"]),
        "author": st.sampled_from([None, "Desk", "desk"]),
        "confidence": st.sampled_from([None, "0.3", "0.6"]),
        "horizon": st.sampled_from([None, "2m", "6m"]),
        "expires": st.sampled_from([None, "3m"]),
    }
)
SETTINGS = st.fixed_dictionaries(
    {"units": st.just("excess"), "stated": st.sampled_from([None, True, False])},
    optional={"complete": st.booleans(), "max_age": st.just("4m")},
)


def forecasts_until(table, month, arguments):
    forecaster, history = bl.ForecastTable(table, **arguments), MARKET.history()
    made = [forecaster.forecast(history.at(row)) for row in range(month + 1)]
    return forecaster.is_stated(), [
        each if isinstance(each, list) else each.dropna().to_dict() for each in made
    ]


def test_rows_appended_to_a_table_change_no_earlier_forecast():
    compared = []

    @settings(max_examples=120, deadline=None, derandomize=True, database=None)
    @given(
        st.lists(ROW, min_size=4, max_size=9, unique_by=lambda row: row["date"]),
        st.sets(st.sampled_from(["name", "author", "confidence", "horizon", "expires"]), max_size=3),
        SETTINGS,
    )
    def check(rows, optional, arguments):
        table = pd.DataFrame(rows)[["date", "asset", "value", *sorted(optional)]].sort_values("date")
        month = DAYS.searchsorted(table.date.iloc[len(table) // 2 - 1])
        try:  # Later rows may make a table an error.
            whole = forecasts_until(table, month, arguments)
            early = forecasts_until(table[table.date <= DAYS[month]], month, arguments)
        except bl.DataError:
            return
        compared.append(whole[0])
        assert early == whole

    check()
    assert compared.count(True) > 10 and compared.count(False) > 10


@pytest.mark.parametrize(
    ("table", "wanted", "event"),
    [
        (cells("Asset|Value|rank|realised", "A0|0.01|1|0.3"), [0.01], "unused_columns"),
        (cells("Asset|Forecast|momentum", "A0|0.01|0.3"), [0.01], "unused_columns"),
        (
            cells("Asset|Value", f"{LAST}|A0|0.05", f"{LAST}|A1|0.04", "A1|0.02"),
            [0.05, 0.02],
            "staggered_forecasts",
        ),
        (cells("Asset|Value", f"{DAYS[-14]:%Y-%m-%d}|A0|0.05", "A1|0.02", "A2|0.03"), [0.02, 0.03], None),
        (cells("Asset|Value|Confidence", "A0|0.05|"), [0.05], None),
        (
            cells("Asset|Value|Target date", f"A0|0.05|{DAYS[-1] + pd.DateOffset(years=1):%Y-%m-%d}"),
            [0.05],
            None,
        ),
        (cells("View|By", "A0 beats A1|2%"), [0.02], None),
    ],
)
def test_ordinary_tables_need_no_setting(table, wanted, event):
    assert values(table) == pytest.approx(wanted)
    assert [each.kind for each in bl.ForecastTable(table).events(MARKET.panel)] == [event] * bool(event)


def test_updates_and_then_a_list_that_omits_a_forecast_are_refused():
    days = [f"{day:%Y-%m-%d}" for day in DAYS[-4:]]
    listed = zip(days, ("0123", "0", "012", "01"), strict=True)
    with pytest.raises(bl.DataError, match="complete=False"):
        values(cells("Asset|Value", *(f"{day}|A{n}|0.05" for day, assets in listed for n in assets)))


def test_a_models_baskets_of_assets_and_categories():
    rows = ["b|A1|2|0.03|0.01", "a|Bonds|-1|0.01|", "b|A0|-1||", "a|A0|1||", "c|A0|1|0.1|", "c|ZZ|0||"]
    table = cells("View|Asset|Weight|Value|SE", *rows)
    views = bl.ForecastTable(table, horizon="6m", units="total").views(TODAY)
    caps = np.ones(2) if TODAY.latest_caps is None else TODAY.latest_caps[2:]
    assert views.labels == ("a", "b")  # The market lacks ZZ.
    assert_allclose(views.picks, [[1, 0, *(-caps / caps.sum())], [-1, 2, 0, 0]])
    assert_allclose(views.values, [0.02, 0.06 - 0.024])
    assert_allclose(views.variances, [np.nan, 0.02**2])
