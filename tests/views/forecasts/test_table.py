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
    return pd.DataFrame([table.forecast(market.history(day)) for day in market.dates])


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
        (typed("date,A0,A1,A2 @,0.05,6,0.04"), "percent among decimals: 6 for 'A1'"),
        (WIDE.assign(A0=np.inf), "Infinite"),
        (WIDE.assign(Z=0.1), "Unknown assets in the forecast table: 'Z'"),
        (LONG.iloc[[0, 0]], "'A0' appears more than once on 2001-01-31"),
        (LONG.assign(confidence=60), "confidence above 1"),
        (LONG.assign(se=-0.1), "negative"),
        (LONG.assign(se=0.1, confidence=0.5), "more than one of"),
        (LONG.assign(horizon=LONG.index % 2), "different horizons"),
        (LONG.assign(weight=1), "'view' and 'weight'"),
        (LONG.rename(columns={"value": "x"}).assign(y=0.1), "column="),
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
    assert [model.first_row(MARKET.panel) for model in (both, *both.models())] == [7, 30, 7]
    for months in (-200, 200):
        with pytest.raises(bl.Error, match=r"No forecast .* holds on any bar"):
            bl.ForecastTable(WIDE.shift(months, freq="ME")).first_row(MARKET.panel)


def test_month_end_forecasts_are_not_lost_unseen_on_last_trading_days():
    market = bl.Market(PRICES.set_axis(pd.date_range("2001", periods=80, freq="BME")))
    with pytest.raises(bl.Error, match=r"dated 2001-03-31.*2001-03-30"):
        through_time(bl.ForecastTable(WIDE / 12, horizon="1m"), market)
    held = bl.ForecastTable(WIDE / 12, horizon="1m", max_age="2m")
    assert_allclose(held.forecast(market.history("2001-03-30")), WIDE.iloc[1])


@pytest.mark.parametrize("stated", ["1m", "1 Month", 21])
def test_a_column_of_horizons_is_not_overruled_by_the_default(stated):
    table = LONG.assign(value=LONG.value / 12, horizon=stated)
    with pytest.raises(bl.Error, match='horizon="1m"'):
        through_time(bl.ForecastTable(table))
    assert_allclose(through_time(bl.ForecastTable(table, horizon="1m")), WIDE)


def test_a_second_column_of_dates_must_be_settled(tmp_path):
    made = LONG.iloc[:, 0]
    later, rest = made + pd.offsets.MonthEnd(1), LONG[["asset", "value"]]
    rest.assign(date=later, made_on=made).to_csv(tmp_path / "f.csv", index=False)
    with pytest.raises(bl.Error, match=r"'made_on' in f\.csv is a second column of dates"):
        through_time(bl.ForecastTable(tmp_path / "f.csv"))
    for table in (bl.File(tmp_path / "f.csv", date="made_on"), rest.assign(date=made, target_date=later)):
        assert_allclose(through_time(bl.ForecastTable(table)), WIDE)
