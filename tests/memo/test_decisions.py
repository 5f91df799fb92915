"""The memo's decisions are the backtest's, and each what-if is what the changed strategy would decide."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from markets import FREE, market_of, random_prices
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.analysis.memo import tables
from blresearch.analysis.memo.decisions import decide_today
from blresearch.backtest.step import Step
from blresearch.study.allocation_file import allocate_stated

PRICES = random_prices(assets=5, bars=50)
MARKET = market_of(PRICES)
RISK = bl.LedoitWolf(24)
HELD = {"A0": 0.3, "A1": 0.25, "A2": 0.1, "A3": 0.15, "A4": 0.2}
VIEWS = {
    "pair": bl.View({"A0": 1, "A1": -1}, 0.08, name="pair"),
    "level": bl.View("A0", 0.12, name="level"),
    "low": bl.View("A3", 0.0, name="low"),
}
BOUNDED = bl.Constraints(max_active_weight=0.06)


def blend(views, kind=bl.BlackLitterman, **settings):
    return kind(RISK, prior=bl.EqualWeight(), views=list(views.values()), **settings)


def as_sheet(views):
    said = {"pair": ("A0 - A1", "8%"), "level": ("A0", "12%"), "low": ("A3", "0%")}
    rows = [(PRICES.index[0], name, *said[name]) for name in views]
    table = pd.DataFrame(rows, columns=["Date", "Name", "View", "Value"]).assign(Conviction="medium")
    return {"sheet": bl.ForecastTable(table, horizon="10y")}


@pytest.mark.parametrize(
    "make",
    [
        lambda views: blend(views, constraints=BOUNDED),
        lambda views: blend(views, constraints=bl.Constraints(max_tracking_error=0.01, calibrate=False)),
        lambda views: blend(views, constraints=bl.Constraints(max_turnover=0.2), trading_costs=True),
        lambda views: blend(views, constraints=BOUNDED, risk="predictive", band=0.1),
        lambda views: blend(as_sheet(views), constraints=BOUNDED),
        lambda views: blend(views, bl.EntropyPooling, confidence=0.3, constraints=BOUNDED),
        lambda views: bl.Resampled(blend(views), draws=4),
    ],
    ids=["bounds", "tracking", "costs", "band", "sheet", "pooled", "resampled"],
)
def test_a_views_effect_is_what_the_strategy_without_it_would_not_hold(make):
    def today(views):
        return bl.Study({"s": make(views)}).allocate(MARKET, holdings=HELD)

    whole = today(VIEWS)
    assert whole.views.gross_effect.max() > 0.01
    for name in VIEWS:
        others = {each: view for each, view in VIEWS.items() if each != name}
        assert_allclose(whole.effects[name], whole.weights - today(others).weights, atol=1e-7)
    assert_allclose(whole.views.gross_effect, whole.effects.abs().sum())


def test_a_model_that_is_also_the_prior_is_left_out_only_as_a_view():
    def today(views):
        model = bl.HistoricalMean(24)
        strategy = bl.BlackLitterman(
            RISK, prior=model, views=views, confidence=bl.Idzorek(0.3), constraints=FREE
        )
        return bl.Study({"s": strategy}).allocate(MARKET)

    whole = today([bl.HistoricalMean(24), VIEWS["level"]])
    assert_allclose(whole.effects["HistoricalMean"], whole.weights - today(VIEWS["level"]).weights, atol=1e-9)


def test_effects_from_an_allocation_file(tmp_path):
    def today(*views):
        (tmp_path / "stated.toml").write_text(
            "market_weights = { A = 0.5, B = 0.3, C = 0.2 }\nconstraints = { max_weight = 0.55 }\n"
            "covariance = { assets = ['A', 'B', 'C'], matrix = [[0.04], [0.01, 0.02], [0.01, 0, 0.03]] }\n"
            f"views = [{', '.join(views)}]"
        )
        return allocate_stated(tmp_path / "stated.toml")

    first, second = "{ weights = 'A', value = 0.12 }", "{ weights = 'B', value = 0.01 }"
    whole = today(first, second)
    assert "max_weight" in whole.limits.index
    assert_allclose(whole.effects["A"], whole.weights - today(second).weights, atol=1e-9)


def test_only_the_largest_views_get_an_effect(monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "MOST_EFFECTS", 2)
    today = bl.Study({"s": blend(VIEWS)}).allocate(MARKET)
    assert list(today.views.index[today.views.gross_effect.isna()]) == [today.views.gross_tilt.idxmin()]
    assert "the 2 views with the largest tilts, of 3" in today.notes[-1]
    today.save(tmp_path)


@pytest.mark.parametrize("rule", [bl.TrackRecord(), bl.ForecastError(), bl.Idzorek(0.1)], ids=repr)
def test_what_ifs_change_no_state(rule):
    market = bl.Simulated(assets=8, years=10, frequency="monthly", alpha=0.3).load()
    limits = bl.Constraints(max_tracking_error=0.02)
    strategy = bl.BlackLitterman(
        views=[bl.Signal("analyst"), bl.Momentum()], confidence=rule, constraints=limits
    )
    plan = bl.Study({"s": strategy}).plan(market.panel, today=True)
    made = decide_today(plan, "s", np.full(8, 1 / 8), int(plan.setup.decisions[-2]), None)
    today, then = made.today, made.earlier
    assert np.abs(made.without_view(0, None) - today.targets).max() > 1e-4
    made.without_limit("max_tracking_error")
    Step.take(today.inputs, then.state)
    for step in (today, then):  # Views that are handed in are weighed afresh, and not read from the cache.
        again = Step.take(step.inputs._replace(views=dict(enumerate(made.views(step)))), step.state)
        assert_allclose(again.targets, step.targets, atol=1e-8)


def halted_and_halved():
    prices = PRICES.copy()
    prices.iloc[-3:, 0] = np.nan, np.nan, prices.iloc[-4, 0] / 2
    return prices


CLASH = bl.Constraints(max_weight=pd.DataFrame(dict.fromkeys(HELD, (1, 0.1, 1)), PRICES.index[[0, -3, -1]]))
SLOW = {"slow": bl.MinimumVariance(bl.LedoitWolf(29))}


@pytest.mark.parametrize(
    ("strategy", "prices", "settings"),
    [
        (blend(VIEWS), halted_and_halved(), {}),
        (bl.Hold(bl.EqualWeight()), halted_and_halved(), {}),
        (blend(VIEWS, constraints=CLASH, on_failure="hold"), PRICES, {}),
        (blend(VIEWS, band=0.1), PRICES, {}),
        (blend(VIEWS), PRICES, {"rebalance": 7}),
    ],
    ids=["halt", "held halt", "clash", "band", "counted"],
)
def test_the_last_decision_is_the_backtests(strategy, prices, settings):
    study, market = bl.Study({"s": strategy} | SLOW, **settings), market_of(prices)
    today, last = study.allocate(market, "s"), study.run(market).weights["s"].iloc[-1]
    assert today.since == last.name
    assert_allclose(today.table.previous, last, atol=1e-9)


def test_a_date_between_decisions_is_compared_without_changing_today():
    market = bl.Simulated(assets=6, years=9, frequency="monthly", alpha=0.3).load()
    strategy = bl.BlackLitterman(views=bl.Signal("analyst"), constraints=FREE, trading_costs=False)
    study, day = bl.Study({"s": strategy}, rebalance="3m"), "2007-11"
    today = study.allocate(market, since=day)
    assert_allclose(today.weights, study.allocate(market).weights, atol=1e-12)
    assert_allclose(today.table.previous, study.allocate(market, date=day).weights, atol=1e-12)
    assert today.moves["view: analyst"].abs().max() > 1e-3 and not today.moves.limits.abs().max() > 1e-9


def test_a_failure_in_the_past_does_not_hold_up_today():
    today = bl.Study({"s": blend(VIEWS, constraints=CLASH)}).allocate(MARKET)
    assert today.since is None and "The last decision cannot be made again" in today.notes[-1]
    assert_allclose(today.weights, bl.Study({"s": blend(VIEWS)}).allocate(MARKET).weights, atol=1e-9)


CALLS = Counter()


@bl.component
class Counted:
    def forecast(self, history):
        CALLS["forecast", history.date] += 1
        return pd.Series({"A0": 0.1})

    def covariance(self, history):
        CALLS["covariance", history.date] += 1
        return pd.DataFrame(0.01 + 0.02 * np.eye(5), list(HELD), list(HELD))


@pytest.mark.parametrize(("rule", "dates"), [(None, len(PRICES) - 12), (bl.Idzorek(0.1), 2)])
def test_each_date_that_matters_is_forecast_and_estimated_once(rule, dates):
    CALLS.clear()
    bl.Study({"s": bl.BlackLitterman(Counted(), views=Counted(), confidence=rule)}).allocate(MARKET)
    assert set(CALLS.values()) == {1} and len(CALLS) == 2 * dates


def test_a_note_that_a_backtest_gives_once_is_in_every_memo():
    neutral = bl.Constraints(long_only=False, min_cash=1, max_cash=1, max_turnover=5)
    today = bl.Study({"s": blend(VIEWS, constraints=neutral)}).allocate(MARKET)
    assert sum("dollar-neutral" in note for note in today.notes) == 1


def test_a_policy_that_only_rebalances_is_not_said_to_have_moved_its_targets():
    class Fixed:
        def decide(self, history, holdings):
            return {"A0": 0.6, "A1": 0.4}

    text = bl.Study({"s": Fixed()}).allocate(MARKET, holdings=HELD).summary()
    assert "the strategy's rule adds 30.0 points to A0" in text and "moved the targets" not in text
