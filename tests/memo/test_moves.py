"""Why it moved: the parts add up, and a change in one input shows in that part alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from markets import FREE, awkward_prices, market_of, random_prices
from numpy.testing import assert_allclose

import blresearch as bl

NAMES = ["A0", "A1", "A2", "A3"]
POLICY = bl.FixedWeights(dict(zip(NAMES, [0.4, 0.2, 0.3, 0.1], strict=True)))
PRICES = random_prices(assets=4, bars=40)
THEN, NOW = PRICES.index[-2:]
STILL = PRICES.copy()
STILL.iloc[-1] = STILL.iloc[-2]
SIGMA = pd.DataFrame(0.012 + np.diag([0.03, 0.02, 0.01, 0.04]), NAMES, NAMES)
TIGHT = bl.Constraints(max_tracking_error=0.01)
mandates = pytest.mark.parametrize("mandate", [FREE, TIGHT], ids=["free", "tight"])


@bl.component
class Risk:
    """A covariance that never changes, but for A0's variance today."""

    today: float = 1.0

    def covariance(self, history):
        return SIGMA + np.diag([0.03 * (self.today - 1) * (history.date == NOW), 0, 0, 0])


@bl.component
class NewPolicy:
    def weights(self, history, covariance):
        return pd.Series([0.3, 0.3, 0.3, 0.1] if history.date == NOW else [0.4, 0.2, 0.3, 0.1], NAMES)


class Alternating:
    def decide(self, history, holdings):
        return pd.Series({f"A{history.date.month % 2}": 1.0})


def sheet(*today):
    """Two views that overlap, both restated today, and then any further rows."""
    views = [("Spread", "A0 - A1", "6%"), ("Level", "A0", "7%")]
    rows = [(day, *view) for day in (THEN, NOW) for view in views if day == THEN or not today]
    rows += [(NOW, *view) for view in today]
    table = pd.DataFrame(rows, columns=["Date", "Name", "View", "Value"]).assign(Conviction="medium")
    return bl.ForecastTable(table, horizon="1y")


def memo(prices=STILL, holdings=None, **settings):
    strategy = bl.BlackLitterman(**{"covariance": Risk(), "prior": POLICY, "views": sheet()} | settings)
    return bl.Study({"s": strategy}).allocate(bl.Market(prices), holdings=holdings)


def moved(today):
    assert_allclose(today.moves.sum(axis=1), today.weights - today.table.previous.fillna(0), atol=1e-12)
    return set(today.moves.columns[today.moves.abs().max() > 1e-7])


@mandates
def test_nothing_moves_if_nothing_changed(mandate):
    assert moved(memo(constraints=mandate)) == set()


@mandates
def test_prices_alone_are_undone_by_rebalancing(mandate):
    today = memo(PRICES, constraints=mandate)
    growth, previous = PRICES.loc[NOW] / PRICES.loc[THEN], today.table.previous
    drifted = previous * growth / (previous @ growth + 1 - previous.sum())
    assert moved(today) == {"prices", "rebalancing"} and today.since == THEN
    assert_allclose(today.moves.prices, drifted - previous, atol=1e-12)


def test_a_market_cap_prior_that_follows_prices_has_not_changed():
    study = bl.Study({"s": bl.BlackLitterman(bl.Sample(24))})
    assert moved(study.allocate(market_of(PRICES))) == {"prices"}


@mandates
def test_risk_alone(mandate):
    assert moved(memo(covariance=Risk(2), constraints=mandate)) == {"risk"}


@mandates
def test_the_prior_alone(mandate):
    assert moved(memo(prior=NewPolicy(), constraints=mandate)) == {"prior"}


@mandates
def test_one_view_alone_takes_what_it_does_to_the_other(mandate):
    assert moved(memo(views=sheet(("Spread", "A0 - A1", "-2%")), constraints=mandate)) == {"view: Spread"}
    assert moved(memo(views=sheet(("New", "A3", "0%")), constraints=mandate)) == {"view: New"}


def test_a_limit_alone():
    caps = pd.DataFrame({"A0": [0.9, 0.3]}, [PRICES.index[0], NOW])
    assert moved(memo(constraints=bl.Constraints(max_weight=caps))) == {"limits"}


def test_each_part_is_that_of_the_one_date_function():
    today = memo(covariance=Risk(2), prior=NewPolicy(), views=sheet(("Level", "A0", "1%")), constraints=FREE)

    def weights(policy, risk, level):
        views = [bl.View({"A0": 1, "A1": -1}, 0.06), bl.View("A0", level)]
        covariance = SIGMA + np.diag([0.03 * (risk - 1), 0, 0, 0])
        rule = bl.Idzorek(today.views.confidence["Spread"])
        return bl.black_litterman(covariance, pd.Series(policy, NAMES), views, confidence=rule).weights()

    old, new = [0.4, 0.2, 0.3, 0.1], [0.3, 0.3, 0.3, 0.1]
    steps = [weights(old, 1, 0.07), weights(new, 1, 0.07), weights(new, 2, 0.07), weights(new, 2, 0.01)]
    assert_allclose(today.moves[["prior", "risk", "view: Level"]].T, np.diff(steps, axis=0), atol=1e-10)


def test_own_holdings_are_a_part_of_their_own_and_the_later_parts_make_the_trade():
    today = memo(holdings={"A0": 0.5, "A1": 0.5})
    assert moved(today) == {"holdings", "rebalancing"} and "Your holdings differ" in today.summary()
    assert_allclose(today.moves.holdings, today.table.held - today.table.previous, atol=1e-12)
    assert_allclose(today.moves.drop(columns=["prices", "holdings"]).sum(axis=1), today.trades, atol=1e-12)


def test_a_band_holds_back_what_a_view_asks_for():
    held = memo(constraints=TIGHT).weights
    today = memo(holdings=held, views=sheet(("Spread", "A0 - A1", "-2%")), constraints=TIGHT, band=0.5)
    assert {"view: Spread", "band"} <= moved(today) and today.summary().startswith(
        "No trade is needed: every"
    )
    assert_allclose(today.moves.band, -today.moves["view: Spread"], atol=1e-7)


STRATEGIES = {
    "learns": bl.BlackLitterman(bl.LedoitWolf(24), views=[bl.Momentum(), bl.View("A0", 0.1)]),
    "turnover": bl.BlackLitterman(
        bl.LedoitWolf(24),
        views=bl.Reversal(),
        confidence=bl.Idzorek(0.05),
        constraints=bl.Constraints(max_turnover=0.1),
    ),
    "plug-in": bl.MeanVariance(bl.LedoitWolf(24), forecasts=bl.Momentum(), band=0.1),
    "least": bl.MinimumVariance(bl.LedoitWolf(24)),
    "resampled": bl.Resampled(bl.MeanVariance(bl.LedoitWolf(24)), draws=3),
    "parity": bl.Hold(bl.InverseVolatility(), bl.LedoitWolf(24)),
    "bought": bl.Hold(bl.EqualWeight(), buy_and_hold=True),
    "own": Alternating(),
}


@pytest.mark.parametrize("name", STRATEGIES)
@settings(max_examples=3, phases=[Phase.generate])
@given(awkward_prices(assets=(3, 7), bars=(40, 50)), st.booleans())
def test_parts_and_contributions_add_up_and_start_from_the_backtest(name, prices, own):
    market, study = market_of(prices), bl.Study({name: STRATEGIES[name]})
    today = study.allocate(market, holdings={"A0": 0.7, "A1": 0.2} if own else None)
    moved(today)
    last = study.run(market).weights[name].iloc[-1]
    assert today.since == last.name
    assert_allclose(today.table.previous, last.reindex(today.table.index).fillna(0), atol=1e-6)
    assert not any("why it moved" in note for note in today.notes)
    # No limit here changes from date to date, so anything in that part would be a residual.
    if not prices.iloc[-3:].isna().any().any() and "limits" in today.moves:
        assert "limits" not in moved(today)


def test_track_records_alone():
    """On the same views, prior and risk, only what has been learnt can move the optimum."""
    prices = random_prices(assets=4, bars=60) * np.outer(1.02 ** np.arange(60), [1, 0, 0, 0]).clip(1)
    view = bl.View({"A0": 1, "A1": -1}, 0.1)
    strategy = bl.BlackLitterman(
        Risk(), prior=POLICY, views=view, confidence=bl.ForecastError(), constraints=FREE
    )
    study, market = bl.Study({"s": strategy}), bl.Market(prices)
    today = study.allocate(market)
    assert moved(today) == {"prices", "rebalancing", "confidence"}
    assert_allclose(
        today.moves.confidence, today.weights - study.run(market).weights["s"].iloc[-1], atol=1e-12
    )


def test_a_first_decision_is_built_from_its_prior_and_views():
    strategy = bl.BlackLitterman(bl.Sample(39), prior=POLICY, views=bl.View("A0", 0.1), constraints=FREE)
    today = bl.Study({"s": strategy}).allocate(bl.Market(PRICES))
    assert (
        today.since is None and moved(today) == {"prior", "view: A0"} and "first decision" in today.summary()
    )


def test_since_chooses_the_decision_to_compare_with():
    study, market = bl.Study({"s": STRATEGIES["least"]}), bl.Market(PRICES)
    today = study.allocate(market, since="2003-06")
    assert_allclose(today.table.previous, study.allocate(market, date="2003-06").weights)
    assert moved(today) == {"prices", "rebalancing", "risk"}
    with pytest.raises(bl.ConfigError, match="before the decision of 2004-04-30"):
        study.allocate(market, since="2030")
