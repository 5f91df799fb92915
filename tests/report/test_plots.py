import html

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import FREE, random_prices

import blresearch as bl
from blresearch.analysis.performance import trailing_returns
from blresearch.present.charts import escape, thinned
from blresearch.results.names import shorten

BASE = bl.BlackLitterman(views=[bl.Momentum(), bl.Reversal()], confidence=bl.Idzorek(0.01), constraints=FREE)
AXES = {
    "confidence.confidence": [0.01, 0.002, 0.005],
    "views.0.lookback": ["6m", "12m"],
    "risk_aversion": [3, 5],
}


@pytest.fixture(scope="module")
def result():
    others = {"bl": BASE, "plug_in": bl.MeanVariance(), "market": bl.Hold(bl.MarketCap())}
    return bl.Study(bl.grid("g", BASE, AXES) | others, rebalance="3m").run(bl.Simulated(assets=15, years=12))


def series(figure, name):
    (trace,) = figure.select_traces({"name": name})
    return pd.Series(trace.y, pd.to_datetime(list(trace.x)))


def test_thinned_lines_are_exact_and_keep_the_trough(result):
    wealth, summary = series(result.plot.wealth("bl"), "bl"), result.summary().loc["bl"]
    assert len(wealth) < len(result.returns) / 3
    assert wealth.tolist() == pytest.approx([1, *result.wealth.bl[wealth.index[1:]]])
    assert wealth.iloc[-1] == pytest.approx(summary.final_wealth)
    assert series(result.plot.drawdown("bl"), "bl").min() == pytest.approx(summary.max_drawdown)


def test_the_crowd_is_a_band_behind_the_best_the_baseline_and_the_benchmark(result):
    figure = result.plot.drawdown()
    names = [trace.name for trace in figure.data if trace.showlegend is not False]
    assert {"plug_in", "market", "range of all 15"} <= set(names) and len(names) <= 8
    assert figure.data[0].y.min() == pytest.approx(result.summary().max_drawdown.min())
    top = series(result.plot.wealth(), "range of all 15")
    assert top.tolist() == pytest.approx([1, *result.wealth.max(axis=1)[top.index[1:]]])
    assert {trace.name for trace in result.plot.wealth(["bl", "market"]).data} == {"bl", "market"}


def test_a_benchmark_that_is_no_strategy_is_drawn_too(result):
    alone = bl.Study({"bl": BASE}, rebalance="3m").run(bl.Simulated(assets=15, years=12))
    line = series(alone.plot.wealth(), "market-cap weights (benchmark)")
    assert line.iloc[-1] == pytest.approx(result.summary().final_wealth["market"])


def test_rolling_sharpe_and_turnover(result):
    line = series(result.plot.rolling_sharpe("bl", window="2y"), "bl")
    last = result.excess_returns.bl.to_numpy()[-504:]
    assert line.iloc[-1] == pytest.approx(np.sqrt(252) * last.mean() / last.std(ddof=1))
    traded = result.table("returns", "bl").query("date.dt.year == 2006").turnover.sum()
    assert series(result.plot.turnover("bl"), "bl")["2006-01-01"] == pytest.approx(traded / 2)


def test_stacked_weights_add_up_with_shorts_others_and_cash(result):
    traces, weights = result.plot.weights("bl", top=4).data, result.weights["bl"]
    assert weights.min(axis=None) < 0 and sum(trace.y for trace in traces[:-1]) == pytest.approx(1)
    *named, others, cash = (trace.name for trace in traces if trace.showlegend)
    assert (len(named), others, cash) == (4, "11 others", "cash")
    assert {*weights.iloc[-1].abs().nlargest(2).index, weights.abs().mean().idxmax()} <= set(named)
    shorts = sum(trace.y for trace in traces if trace.stackgroup == "short" and trace.name != "cash")
    assert shorts[:-1] == pytest.approx(weights.clip(upper=0).sum(axis=1).to_numpy())
    (cells,) = result.plot.holdings("bl", top=4).data
    assert cells.z == pytest.approx(weights[list(cells.y)].to_numpy().T) and set(cells.y) == set(named)
    assert pd.to_datetime(list(cells.x)).equals(weights.index)
    counts = series(result.plot.concentration("market"), "market")
    assert counts.tolist() == pytest.approx((1 / (result.weights["market"] ** 2).sum(axis=1)).tolist())


def test_prior_against_posterior_on_a_date(result):
    figure = result.plot.prior_posterior("bl", date="2006-07", top=3)
    rows = result.table("expected_returns", "bl").query("date < '2006-08'")
    rows = rows[rows.date == rows.date.max()].set_index("asset")
    assets = list(figure.layout.yaxis.ticktext)
    assert set(assets) == set((rows.posterior - rows.prior).abs().nlargest(3).index)
    for name in ("prior", "posterior"):
        assert next(figure.select_traces({"name": name})).x == pytest.approx(rows[name][assets].to_numpy())
    assert [trace.name for trace in result.plot.prior_posterior("plug_in").data] == ["mean plugged in"]


def test_attribution_adds_up_to_the_mean_holding_period_return(result):
    amounts, net = result.plot.attribution("bl").data[0].x, result.returns.bl
    trades = result.table("diagnostics", "bl").trade_date.dropna()
    periods = (1 + net).groupby(trades.searchsorted(net.index)).prod() - 1
    years = (net.index[-1] - trades.iloc[0]).days / 365.25
    *parts, mean, compounding, compound = amounts
    assert sum(parts) == pytest.approx(mean) and mean == pytest.approx(periods.sum() / years, rel=1e-3)
    assert mean + compounding == pytest.approx(compound) and compound == result.summary().annual_return.bl
    assert parts[1:3] == pytest.approx(result.table("scorecard", "bl").contribution.tolist())
    assert parts[-1] == -result.summary().cost.bl


def test_intervals_come_from_the_comparison_and_the_scorecard(result):
    (dot,), row = result.plot.differences("bl", baseline="market").data, result.compare("market").loc["bl"]
    assert [*dot.x - dot.error_x.arrayminus, *dot.x + dot.error_x.array] == pytest.approx(
        [row.sharpe_low, row.sharpe_high]
    )
    figure = result.plot.scorecard("bl")
    scores = result.table("scorecard", "bl").set_index("model").loc[list(figure.layout.yaxis.ticktext)]
    assert 2 * figure.data[0].x / figure.data[0].error_x.array == pytest.approx(
        (scores.rank_correlation / scores.standard_error).to_numpy()
    )


def test_claimed_against_realised_risk(result):
    rows, dot = result.table("diagnostics", "bl"), result.plot.risk_calibration("bl").data[-1]
    rows, returns = rows.dropna(subset="rms_excess_return"), result.returns["bl"]
    periods = round(result.periods_per_year)
    expected = [np.sqrt((rows.claimed_volatility**2).mean()), np.sqrt(periods) * returns.std()]
    assert [*dot.x, *dot.y] == pytest.approx(expected)
    claimed, realised = (series(result.plot.risk("bl"), line).iloc[-1] for line in ("ex-ante", "realised"))
    assert realised == pytest.approx(np.sqrt(periods) * returns.iloc[-periods:].std())
    in_force = rows.set_index("trade_date").claimed_volatility.reindex(result.dates, method="ffill").shift()
    assert claimed == pytest.approx(np.sqrt((in_force.iloc[-periods:] ** 2).mean()))


def test_a_heat_map_keeps_the_grid_s_order_and_averages_the_other_axes(result):
    (trace,) = result.plot.heatmap(x="confidence.confidence", y="risk_aversion", metric="turnover").data
    assert (trace.x, trace.y) == (("0.01", "0.002", "0.005"), ("3", "5"))
    names = [
        f"g[confidence.confidence=0.002, views.0.lookback={span}, risk_aversion=5]" for span in ("6m", "12m")
    ]
    assert trace.z[1, 1] == pytest.approx(result.summary().turnover[names].mean())
    assert result.plot.heatmap(metric="turnover").layout.xaxis.title.text == "confidence"
    assert result.plot.heatmap(x="Momentum lookback").data[0].x == ("6m", "12m")


@pytest.mark.parametrize(
    ("chart", "arguments", "message"),
    [
        ("wealth", {"strategies": "markt"}, "Did you mean 'market'"),
        ("wealth", {"strategies": []}, "No strategy was chosen"),
        ("weights", {"strategy": ["bl", "market"]}, "one strategy"),
        ("weights", {"top": -1}, "top must be"),
        ("confidence", {"strategy": "market"}, "'market' has no views"),
        ("rolling_sharpe", {"window": "30y"}, "shorter than the study"),
        ("rolling_sharpe", {"window": "soon"}, "window must be"),
        ("prior_posterior", {"date": "1990"}, "Give a later date"),
        ("prior_posterior", {"date": "31/3/2006"}, "date must be"),
        ("heatmap", {"grid": "h"}, "no grid 'h'"),
        ("heatmap", {"x": "risk_aversoin"}, "Did you mean 'risk_aversion'"),
        ("heatmap", {"metric": "sharp"}, "Did you mean 'sharpe'"),
    ],
)
def test_mistakes_are_named(result, chart, arguments, message):
    with pytest.raises(bl.ConfigError, match=message):
        getattr(result.plot, chart)(**arguments)


@given(bars=st.integers(1, 8000), seed=st.integers(0, 99), ruin=st.floats(0, 1))
def test_thinning_keeps_each_series_ends_and_extremes(bars, seed, ruin):
    values = np.random.default_rng(seed).normal(size=(bars, 2)).cumsum(axis=0)
    last = int(ruin * (bars - 1))
    values[last + 1 :, 1] = np.nan
    rows = thinned(values)
    assert {0, last, bars - 1, *np.nanargmin(values, 0), *np.nanargmax(values, 0)} <= set(rows)
    assert len(rows) <= 1203 and (np.diff(rows) > 0).all() and rows[-1] == bars - 1


@given(st.lists(st.text("ab #2", max_size=12), max_size=20))
def test_short_names_stay_distinct(names):
    assert len(set(shorten(names, 4))) == len(names)


@given(st.text("<>&$%{}#;ltb3"))
def test_escaping_leaves_no_markup_and_loses_nothing(text):
    assert html.unescape(escape(text)) == text
    assert not any(sign in escape(text) for sign in ("<", "$", "%{"))


def test_importances_are_drawn_as_stored_and_reach_the_report(result, tmp_path):
    with pytest.raises(bl.ConfigError, match="was fitted to features"):
        result.plot.importances()
    model = bl.Regression(features=["analyst", "noise"], refit="2y", name="<ridge>")
    strategies = {"bl": bl.BlackLitterman(views=[bl.Score(model, name="scored"), model])}
    learnt = bl.Study(strategies).run(bl.Simulated(assets=12, years=12, frequency="monthly", alpha=0.1))
    stored = learnt.table("importances").query("model == '<ridge>' and feature == 'analyst'")
    assert series(learnt.plot.importances("<ridge>"), "analyst").tolist() == stored.importance.tolist()
    with pytest.raises(bl.ConfigError, match="Did you mean '<ridge>'"):
        learnt.plot.importances("ridge")
    learnt.report(tmp_path / "report.html")
    assert "share of what moves the model" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_on_a_years_last_trading_day_the_trailing_year_is_the_calendar_year():
    prices = random_prices(bars=1500, freq="B")[:"2005-12-30"]
    held = bl.Study({"equal": bl.Hold(bl.EqualWeight())}).run(bl.Market(prices))
    trailing = trailing_returns(held, held.returns).loc["equal"]
    assert trailing["1 year"] == pytest.approx((1 + held.returns.equal["2005"]).prod() - 1)
