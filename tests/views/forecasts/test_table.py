import io
import pickle

import numpy as np
import pandas as pd
import pytest
from markets import FREE, market_of, random_prices, run_one
from numpy.testing import assert_allclose

import blresearch as bl

PRICES = random_prices(0, 3, 80)
MARKET, DAYS = market_of(PRICES, cash_rate=0.024), PRICES.index
WIDE = pd.DataFrame(np.random.default_rng(0).normal(0.04, 0.05, PRICES.shape), DAYS, PRICES.columns)
WIDE.iloc[10:13, 1] = np.nan
LONG = WIDE.rename_axis(columns="asset").stack().dropna().reset_index(name="value")


def through_time(table, market=MARKET):
    last = market.history()
    return pd.DataFrame([table.forecast(last.at(row)) for row in range(len(market.dates))])


def typed(text):
    return pd.read_csv(io.StringIO(text.replace(" ", "\n").replace("@", "2001-01-31")))


def test_wide_long_and_saved_tables_agree_and_a_gap_is_no_view(tmp_path):
    LONG.assign(value=100 * LONG.value).to_csv(tmp_path / "f.csv", sep=";", decimal=",")
    shouted = LONG.rename(columns=str.upper).assign(ASSET=LONG.asset.str.lower()).iloc[::-1]
    for table in (
        WIDE.iloc[:, ::-1],
        LONG,
        shouted,
        WIDE.stack(),
        {"path": tmp_path / "f.csv", "percent": True},
    ):
        assert_allclose(through_time(bl.ForecastTable(table)), WIDE)


def test_a_forecast_is_unknown_before_its_date():
    assert_allclose(through_time(bl.ForecastTable(WIDE.shift(1, "D"))), WIDE.shift())


def test_forecasts_go_stale():
    assert_allclose(through_time(bl.ForecastTable(WIDE, max_age="3m")), WIDE.ffill(limit=2))
    quarterly = through_time(bl.ForecastTable(WIDE[:7:6] / 4, horizon="3m"))
    assert_allclose(quarterly, WIDE[:7:6].reindex(DAYS).ffill(limit=2))
    later = bl.Market(PRICES[2:])
    assert through_time(bl.ForecastTable(WIDE[:1], max_age=4), later).A0.count() == 2


def test_a_month_on_daily_bars_is_a_calendar_month():
    market = bl.Market(random_prices(0, 3, 120, "B"))
    table = bl.ForecastTable(pd.DataFrame({"A0": [0.01]}, [pd.Timestamp("2001-03-01")]), horizon="1m")
    live = through_time(table, market).A0.dropna()
    assert live.index.tolist() == pd.bdate_range("2001-03-01", "2001-03-31").tolist()
    assert_allclose(live, 0.12)


def test_horizon_total_units_and_own_certainty():
    table = typed("date,asset,value,std_error,confidence @,A2,0.01,0.005, @,A0,0.02,,60%")
    views = bl.ForecastTable(table, horizon="1m", units="total").views(MARKET.history(DAYS[0]))
    assert_allclose(views.values, [0.24 - 0.024, np.nan, 0.12 - 0.024])
    assert_allclose(views.variances, [np.nan, np.nan, 0.06**2])
    assert_allclose(views.confidences, [0.6, np.nan, np.nan])


def test_relative_views_and_baskets_that_change():
    relative = bl.ForecastTable(typed("date,asset,versus,value @,A0,A1,0.03 @,A2,,0.05"), units="total")
    views = relative.views(MARKET.history(DAYS[0]))
    assert views.labels == ("A0 - A1", "A2") and views.picks.tolist() == [[1, -1, 0], [0, 0, 1]]
    assert_allclose(views.values, [0.03, 0.05 - 0.024])
    rows = (
        "date,view,asset,weight,value @,v,A0,0.5,0.02 @,v,A2,0.5, 2001-02-28,v,A1,1,0.04 "
        "2001-02-28,v,A0,-1,0.04"
    )
    first, second = (bl.ForecastTable(typed(rows)).forecast(MARKET.history(day)) for day in DAYS[:2])
    assert first == [bl.View({"A0": 0.5, "A2": 0.5}, 0.02, name="v")]
    assert second == [bl.View({"A0": -1, "A1": 1}, 0.04, name="v")]


def test_several_models_act_as_several_forecasters():
    def run(*views):
        return run_one(bl.BlackLitterman(views=views, confidence=bl.HeLitterman(), constraints=FREE), MARKET)

    apart = run(bl.ForecastTable(-WIDE, name="down"), bl.ForecastTable(WIDE, name="up"))
    long = pd.concat([LONG.assign(model="up"), LONG.assign(model="down", value=-LONG.value)])
    parts = {"down": -WIDE, "up": WIDE}
    for table in (long, pd.concat(parts, axis=1), pd.concat(parts, names=["model"]).reset_index()):
        together = run(bl.ForecastTable(table))
        assert set(together.forecasts.model) == {"down", "up"}
        assert_allclose(together.weights["s"], apart.weights["s"], atol=1e-12)
    assert_allclose(through_time(bl.ForecastTable(long, model="down")), -WIDE)
    with pytest.raises(bl.Error, match="Choose one with model="):
        through_time(bl.ForecastTable(long))


def test_a_file_is_read_again_when_it_changes_and_travels_with_its_forecaster(tmp_path):
    path = tmp_path / "f.csv"
    table = bl.ForecastTable(path)
    for scale in (1, -2):
        (scale * WIDE).to_csv(path)
        assert_allclose(table.forecast(MARKET.history()), scale * WIDE.iloc[-1])
    path.unlink()
    assert_allclose(pickle.loads(pickle.dumps(table)).forecast(MARKET.history()), -2 * WIDE.iloc[-1])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (100 * WIDE, "look like percent"),
        (typed("date,A0,A1,A2 @,0.05,6,0.04"), "6 for 'A1' .* percent among decimals"),
        (WIDE.assign(A0=np.inf), "inf for 'A0' .* is infinite"),
        (WIDE.rename(columns={"A0": "a0 US", "A1": "a1 US"}), "'a0 US', 'a1 US'. Only 1 of its 3"),
        (LONG.replace("A1", "AI").assign(confidence=0.5), "'AI', which is not an asset"),
        (WIDE.assign(Confidence=0.5), "'Confidence' .* long table"),
        (LONG.assign(Direction="short"), "'Direction' .* no meaning"),
        (LONG.assign(side=-1), "'side' .* no meaning"),
        (LONG.assign(confidence=0.5, Gewicht=2), "'Gewicht' .* no meaning"),
        (LONG.assign(expires="soon"), "'soon' .* under 'expires' on 2001-01-31, is not a date"),
        (LONG.assign(expires="2001-02-01"), "'2001-02-01' .* on 2001-02-28, is before"),
        (LONG.assign(**{"variance (%)": 1}), "percent squared"),
        (LONG.assign(versus="A0", against="A1"), "mean the same"),
        (WIDE.sub(WIDE.mean(axis=1), axis=0), 'units="alpha"'),
        (np.nan * WIDE, "Every value"),
        (0 * WIDE, 'units="alpha"'),
        (LONG.iloc[[0, 0]], "'A0' .* on 2001-01-31, appears more than once"),
        (LONG.assign(confidence=60), "confidence above 1"),
        (LONG.assign(se=-0.1), "negative"),
        (LONG.assign(se=0.1, confidence=0.5), "more than one of"),
        (LONG.assign(horizon=LONG.index % 2 + 1), "'1' .* is not a length of time"),
        (LONG.assign(weight=1), "'view' and 'weight'"),
        (LONG.rename(columns={"value": "x"}).assign(y=0.1), "columns="),
        (typed("date,view,asset,weight,value @,v,A0,1,0.02 @,v,A1,-1,0.03"), "different values"),
        (typed("date,asset,versus,value @,A0,A0,0.02"), "names an asset more than once"),
    ],
)
def test_a_bad_table_names_its_cause(table, message):
    with pytest.raises(bl.Error, match=message):
        run_one(bl.BlackLitterman(views=[bl.ForecastTable(table)]), MARKET)


def test_percent_can_be_stated_either_way():
    assert_allclose(through_time(bl.ForecastTable(100 * WIDE, percent=True)), WIDE)
    assert_allclose(through_time(bl.ForecastTable(100 * WIDE, percent=False)), 100 * WIDE)


def test_first_row_is_the_first_bar_with_a_view():
    late = WIDE.copy()
    late.iloc[:30] = np.nan
    assert bl.ForecastTable(late).first_row(MARKET.panel) == 30
    assert bl.ForecastTable(WIDE[30:].shift(3, freq="D")).first_row(MARKET.panel) == 31
    assert bl.ForecastTable(WIDE[:1].shift(-3, freq="ME")).first_row(MARKET.panel) == 0
    both = bl.ForecastTable(pd.concat({"late": late, "early": WIDE[7:]}, axis=1, sort=True))
    assert [model.first_row(MARKET.panel) for model in (both, *both.separate_models())] == [7, 30, 7]
    for months in (-200, 200):
        with pytest.raises(bl.Error, match=r"No forecast .* holds on any bar"):
            bl.ForecastTable(WIDE.shift(months, freq="ME")).first_row(MARKET.panel)


def test_month_end_forecasts_are_used_on_last_trading_days():
    market = bl.Market(PRICES.set_axis(pd.date_range("2001", periods=80, freq="BME")))
    assert_allclose(through_time(bl.ForecastTable(WIDE / 12, horizon="1m"), market), WIDE)


def test_a_column_of_horizons_is_used_and_never_overruled():
    monthly = LONG.assign(value=LONG.value / 12)
    for column in ({"horizon": "1m"}, {"Horizon": "1 Month"}, {"Horizon (months)": 1}):
        assert_allclose(through_time(bl.ForecastTable(monthly.assign(**column))), WIDE)
    assert_allclose(through_time(bl.ForecastTable(monthly.assign(horizon=21), horizon="1m")), WIDE)
    with pytest.raises(bl.Error, match='horizon="1m"'):
        through_time(bl.ForecastTable(monthly.assign(horizon=21)))
    with pytest.raises(bl.Error, match=r"'1m' .* differs from the setting, which is '1y'"):
        through_time(bl.ForecastTable(monthly.assign(horizon="1m"), horizon="1y"))


def test_a_second_column_of_dates_must_be_settled(tmp_path):
    made = LONG.iloc[:, 0]
    later, rest = made + pd.offsets.MonthEnd(1), LONG[["asset", "value"]]
    rest.assign(date=later, made_on=made).to_csv(tmp_path / "f.csv", index=False)
    with pytest.raises(bl.Error, match=r"'made_on' in f\.csv is a second column of dates"):
        through_time(bl.ForecastTable(tmp_path / "f.csv"))
    assert_allclose(through_time(bl.ForecastTable(bl.File(tmp_path / "f.csv", date="made_on"))), WIDE)
    aimed = rest.assign(date=made, target_date=later)
    with pytest.raises(bl.Error, match=r"'target_date' .* horizon=.1m"):
        through_time(bl.ForecastTable(aimed))
    assert_allclose(through_time(bl.ForecastTable(aimed, horizon="1m")), 12 * WIDE)


def test_each_row_has_its_own_horizon_and_expiry():
    table = typed(
        "date,asset,value,horizon,expiry @,A0,0.01,3m, @,A1,0.03,6m,2001-02-28 @,A2,0.01,1m,2001-05-30"
    )
    seen = through_time(bl.ForecastTable(table))
    assert seen.count().tolist() == [3, 2, 4]
    assert_allclose(seen.iloc[0], [0.04, 0.06, 0.12])


@pytest.mark.parametrize("wide", [False, True])
def test_staggered_forecasts_each_live_out_their_time(wide):
    """Three analysts report once a quarter, each in another month. The last one stops after a year."""
    rows = [(day, f"A{n % 3}", 0.01 + n / 1e4) for n, day in enumerate(DAYS) if n % 3 < 2 or n < 12]
    table = pd.DataFrame(rows, columns=["date", "asset", "value"])
    spread = table.pivot_table("value", "date", "asset").reindex(DAYS)
    for horizon, life, years in (("3m", 2, 0.25), (None, 11, 1)):
        seen = through_time(bl.ForecastTable(spread if wide else table, horizon=horizon))
        assert_allclose(seen, spread.ffill(limit=life) / years)


def test_a_stated_horizon_carries_a_forecast_over_a_gap():
    assert_allclose(through_time(bl.ForecastTable(WIDE / 4, horizon="3m")), WIDE.ffill(limit=2))
    assert_allclose(through_time(bl.ForecastTable(WIDE[["A1"]])).A1, WIDE.A1)


def test_the_unit_in_a_heading_is_the_unit_of_the_errors_too():
    table = typed("date,asset,Forecast_bp,se,Confidence_% @,A0,50,25, @,A1,0.5,,40")
    views = bl.ForecastTable(table).views(MARKET.history(DAYS[0]))
    assert_allclose(views.values[:2], [0.005, 0.00005])
    assert_allclose([views.variances[0], views.confidences[1]], [0.0025**2, 0.4])


def test_remarks_are_passed_over_and_other_columns_on_request():
    table = LONG.assign(Notes="as discussed", momentum=1.5, desk="macro")
    assert_allclose(through_time(bl.ForecastTable(table, ignore=["desk", "momentum"])), WIDE)
    assert_allclose(through_time(bl.ForecastTable(table, ignore="desk", columns={"value": "value"})), WIDE)


def test_alphas_are_added_to_the_prior():
    alphas = WIDE.sub(WIDE.mean(axis=1), axis=0).fillna(0)
    views = [bl.ForecastTable(alphas / 12, horizon="1m", units="alpha")]
    result = run_one(bl.BlackLitterman(views=views, confidence=bl.Idzorek(1), constraints=FREE), MARKET)
    beliefs = result.expected_returns.assign(shift=lambda table: table.posterior - table.prior)
    shifts = beliefs.pivot_table("shift", "date", "asset")
    assert_allclose(shifts, alphas.loc[shifts.index], atol=1e-10)
    assert_allclose(through_time(bl.ForecastTable(alphas, units="excess")), alphas)


def test_forecasts_outside_the_market_are_dropped():
    others = pd.DataFrame(0.05, DAYS, [f"Z{number}" for number in range(20)])
    assert_allclose(through_time(bl.ForecastTable(WIDE.join(others))), WIDE)
    pairs = bl.ForecastTable(typed("date,asset,versus,value @,A0,A1,0.03 @,A2,Z,0.05"))
    assert pairs.views(MARKET.history(DAYS[0])).labels == ("A0 - A1",)
    events = run_one(bl.BlackLitterman(views=bl.ForecastTable(WIDE.join(others))), MARKET).events
    assert events.detail.str.contains("20 names outside the market").sum() == 1
