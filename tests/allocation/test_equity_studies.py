"""Equity mandates through time: dated sectors and bounds, exposures, fund size, calibration and CVaR."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markets import run_one
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.allocation.calibration import Calibration, MarketBetas
from blresearch.allocation.limits import sums
from blresearch.allocation.problem import RiskRatios

NAMES, DATES = [f"S{number}" for number in range(12)], pd.date_range("2000-01-31", periods=96, freq="ME")
_RANDOM = np.random.default_rng(0)
BETAS = np.linspace(0.4, 1.8, 12)
RETURNS = pd.DataFrame(
    _RANDOM.normal(0.005, 0.04, (96, 1)) * BETAS + _RANDOM.normal(0, 0.05, (96, 12)), DATES, NAMES
)
SCORES = pd.DataFrame(_RANDOM.normal(0, 0.1, (96, 12)), DATES, NAMES)
CAPS = (1 + RETURNS).cumprod() * np.geomspace(2e8, 2e10, 12)
SECTORS = pd.DataFrame([["Banks", "Oil", "Tech"] * 4] * 96, DATES, NAMES)
SECTORS.loc["2006":, ["S0", "S3"]] = "Property"
SECTORS["S11"] = None
MARKET = bl.Market(
    returns=RETURNS, caps=CAPS, volumes=CAPS / 10, categories={"sector": SECTORS}, signals={"alpha": SCORES}
)
VIEWS = {"views": [bl.Signal("alpha", units="excess")], "confidence": bl.Idzorek(0.5)}
BENCHMARK = CAPS.div(CAPS.sum(axis=1), axis=0)


def weights_under(study=None, **limits):
    strategy = bl.BlackLitterman(bl.Sample(36), **VIEWS, constraints=bl.Constraints(**limits))
    return run_one(strategy, MARKET, **study or {}).weights["s"]


def test_sectors_are_neutral_as_they_stand_on_each_date():
    weights = weights_under(groups=bl.Group("sector", min_weight=-0.01, max_weight=0.01, relative=True))
    active = (weights - BENCHMARK.loc[weights.index]).stack()
    totals = active.groupby(
        [active.index.get_level_values(0), SECTORS.fillna("none").stack()[active.index].to_numpy()]
    ).sum()
    assert totals.abs().max() == pytest.approx(0.01) and {"Property", "none"} < set(totals.index.levels[1])


def test_a_sector_may_be_named_before_it_exists_but_not_misspelt():
    weights = weights_under(groups=bl.Group("sector", max_weight={"Property": 0.05, "Oil": 0.5}))
    both = weights.S0 + weights.S3
    assert both["2006":].max() == pytest.approx(0.05) and both[:"2005"].max() > 0.1
    with pytest.raises(bl.Error, match="Did you mean 'Tech'"):
        weights_under(groups=bl.Group("sector", max_weight={"Teck": 0.05, "Oil": 0.5}))


def test_a_dated_bound_holds_from_its_date_as_a_frame_a_file_or_a_signal(tmp_path):
    table = pd.DataFrame(
        {"S1": [0.02, np.nan], "S2": [0.0, 0.01]}, pd.to_datetime(["2004-06-15", "2006-06-15"])
    )
    weights = weights_under(max_weight=table)
    during = weights["2004-06":"2006-05"]
    assert during.S1.max() == 0.02 and during.S2.max() == 0 and weights.S2["2006-06":].max() == 0.01
    assert min(weights.S1["2006-06":].max(), weights.S2[:"2004-05"].max()) > 0.05
    table.rename_axis("date").to_csv(tmp_path / "caps.csv")
    assert weights_under(max_weight=str(tmp_path / "caps.csv")).equals(weights)
    market = bl.Market(returns=RETURNS, signals={"room": SCORES.abs() + 0.1})
    held = run_one(
        bl.MeanVariance(bl.Sample(36), constraints=bl.Constraints(max_weight="room")), market
    ).weights["s"]
    assert (held - SCORES.abs() - 0.1).max(axis=None) == pytest.approx(0, abs=1e-15)
    with pytest.raises(bl.Error, match=r"For 2%, write 0\.02"):
        weights_under(max_weight=100 * table)


def test_beta_and_a_signal_are_those_of_the_date():
    exposures = {
        "beta": bl.Exposure("beta", low=0.9, high=0.9),
        "tilt": bl.Exposure("alpha", high=0.02, relative=True),
    }
    weights = weights_under(exposures=exposures, calibrate=False)
    for date in weights.index[::10]:
        covariances = RETURNS[:date].iloc[-36:].cov() @ BENCHMARK.loc[date]
        assert weights.loc[date] @ covariances / (BENCHMARK.loc[date] @ covariances) == pytest.approx(0.9)
    assert ((weights - BENCHMARK) * SCORES).sum(axis=1).max() == pytest.approx(0.02)


def beta_neutral(shift, calibrate):
    """The realised beta of a book whose favoured assets have betas higher by `shift` than they had."""
    random, dates = np.random.default_rng(0), pd.bdate_range("2001-01-01", periods=1300)
    months = dates.to_period("M").factorize()[0]
    scores, index = random.normal(size=(months[-1] + 2, 12)), random.normal(0, 0.01, len(dates))
    returns = index[:, None] * (BETAS + shift * scores[months]) + random.normal(0, 0.01, (len(dates), 12))
    signal = pd.DataFrame(0.03 * scores[months + 1], dates, NAMES)
    market = bl.Market(returns=pd.DataFrame(returns, dates, NAMES), signals={"alpha": signal})
    limits = {"long_only": False, "max_leverage": 2, "exposures": bl.Exposure("beta", low=0, high=0)}
    views = {"prior": bl.Cash(), "views": [bl.Score("alpha")], "confidence": bl.Idzorek(0.9)}
    book = bl.BlackLitterman(
        bl.Sample("1y"), **views, constraints=bl.Constraints(**limits, calibrate=calibrate)
    )
    earned = run_one(book, market, lag=0).returns["s"]
    return np.polyfit(returns.mean(axis=1)[-len(earned) :], earned, 1)[0]


@pytest.mark.parametrize("shift", [-0.2, 0, 0.2])
def test_calibration_removes_the_beta_that_comes_with_an_alpha(shift):
    assert (abs(beta_neutral(shift, False)) > 0.2) == bool(shift)
    assert abs(beta_neutral(shift, None)) < 0.1


def test_corrected_betas_give_way_if_the_limits_would_clash(monkeypatch):
    limits = {"exposures": bl.Exposure("beta", low=0.9, high=0.9)}
    monkeypatch.setattr(Calibration, "ratios", lambda *_: RiskRatios(beta=50.0))
    monkeypatch.setattr(sums, "calibrated_betas", lambda p: MarketBetas.of(p).betas + p.risk_ratios.beta)
    assert_allclose(weights_under(**limits), weights_under(**limits, calibrate=False), atol=1e-7)


def test_a_large_fund_keeps_to_its_share_of_each_company_and_of_each_days_trading():
    study = {"capital": 5e8, "lag": 0}
    owned = weights_under(study, max_ownership=0.05) * 5e8 / CAPS
    assert owned.max(axis=None) == pytest.approx(0.05)
    weights = weights_under(study, max_participation=0.5)
    grown = weights.shift() * (1 + RETURNS.loc[weights.index])
    trades = (weights - grown.div(grown.sum(axis=1), axis=0)).abs() * 5e8
    assert (trades / (CAPS / 10 / 21).rolling(3).mean()).max(axis=None) == pytest.approx(0.5, rel=1e-5)


def test_a_dollar_neutral_book_takes_no_bet_from_a_long_only_prior():
    limits = bl.Constraints(long_only=False, min_cash=1, max_cash=1, max_leverage=2)
    result = run_one(bl.BlackLitterman(bl.Sample(36), constraints=limits), MARKET)
    assert result.weights["s"].abs().max(axis=None) < 1e-12 and "prior_left_out" in set(result.events.kind)
    books = [
        run_one(
            bl.BlackLitterman(
                bl.Sample(36),
                prior=prior,
                views=[bl.Score("alpha")],
                confidence=bl.Idzorek(0.5),
                constraints=each,
            ),
            MARKET,
        ).weights["s"]
        for prior, each in (
            (bl.MarketCap(), limits),
            (bl.Cash(), bl.Constraints(long_only=False, max_leverage=2)),
        )
    ]
    assert_allclose(*books, atol=1e-9)
    assert books[0].sum(axis=1).abs().max() < 1e-9 < books[0].max(axis=None)


class Understated:
    """Half of the true volatilities."""

    def covariance(self, history):
        return pd.DataFrame(12 * (0.04**2 * np.outer(BETAS, BETAS) + 0.05**2 * np.eye(12)) / 4, NAMES, NAMES)


@pytest.mark.parametrize(
    ("limit", "kind"), [("max_tracking_error", "tracking_error"), ("max_volatility", "volatility")]
)
def test_calibration_makes_a_limit_hold_under_a_model_that_halves_risk(limit, kind):
    strategies = {
        name: bl.BlackLitterman(
            Understated(),
            **VIEWS,
            constraints=bl.Constraints(min_cash=0, calibrate=name == "on", **{limit: 0.03}),
        )
        for name in ("off", "on")
    }
    study = bl.Study(strategies, cost_bps=0)
    result = study.run(MARKET)
    ratios = result.risk_ratios()
    assert ratios.loc["off", f"claimed_{kind}"] == pytest.approx(0.03, rel=0.02)
    assert_allclose(ratios[f"{kind}_ratio"], 2, rtol=0.2)
    true = 2 * result.wide(f"claimed_{kind}", "diagnostics")["on"]
    assert true.iloc[0] == pytest.approx(0.06) and true.iloc[-24:].mean() == pytest.approx(0.03, rel=0.15)
    assert "realised over ex-ante" in repr(result).lower()
    date = result.weights["on"].index[-1]
    shorter = bl.Market(returns=RETURNS[:date], caps=CAPS[:date], signals={"alpha": SCORES[:date]})
    assert_allclose(
        study.allocate(shorter, strategy="on").weights[NAMES], result.weights["on"].loc[date], atol=1e-9
    )


class Overstated:
    """Twice the true volatilities."""

    def covariance(self, history):
        return 16 * Understated().covariance(history)


@pytest.mark.parametrize(
    ("limit", "kind"), [("max_tracking_error", "tracking_error"), ("max_volatility", "volatility")]
)
def test_by_default_calibration_tightens_a_limit_and_never_loosens_it(limit, kind):
    def claimed(risk, **settings):
        limits = bl.Constraints(min_cash=0, **{limit: 0.03}, **settings)
        result = run_one(bl.BlackLitterman(risk, **VIEWS, constraints=limits), MARKET)
        return result.diagnostics[f"claimed_{kind}"]

    assert 2 * claimed(Understated()).iloc[-24:].mean() == pytest.approx(0.03, rel=0.15)
    assert claimed(Overstated()).max() <= 0.03 + 1e-9
    assert claimed(Overstated(), calibrate=True).max() > 0.04


def test_a_limit_follows_a_rise_in_risk_quickly_and_a_fall_slowly():
    class Constant:
        def covariance(self, history):
            return pd.DataFrame(0.1**2 * np.eye(4), NAMES[:4], NAMES[:4])

    days = pd.bdate_range("2000", periods=1000)
    multiples = np.repeat([1, 2.5, 1], [500, 250, 250])[:, None]
    noise = np.random.default_rng(0).normal(0, 0.1 / 252**0.5, (1000, 4))
    market = bl.Market(returns=pd.DataFrame(multiples * noise, days, NAMES[:4]))
    limits = bl.Constraints(min_cash=0, max_volatility=0.01)
    result = run_one(bl.BlackLitterman(Constant(), prior=bl.EqualWeight(), constraints=limits), market)
    ratios = 0.01 / result.wide("claimed_volatility", "diagnostics")["s"]

    # The weights are equal, so the model claims a volatility of 5% for a fully invested book.
    squares = 252 * (market.returns.mean(axis=1)[ratios.index[0] :].iloc[1:] / 0.05) ** 2
    for date, higher in ((ratios[: days[600]].index[-1], 36), (ratios[: days[900]].index[-1], 252)):
        past = squares[:date].to_numpy()[::-1]
        weights = {life: 0.5 ** (np.arange(len(past)) / life) for life in (36, 252)}
        expected = {life: np.sqrt((each @ past + 6) / (each.sum() + 6)) for life, each in weights.items()}
        assert expected[higher] > 1.15 * min(expected.values())
        assert ratios[date] == pytest.approx(expected[higher], rel=1e-3)


def test_by_default_calibration_leaves_a_target_alone():
    limits = bl.Constraints(min_cash=0, max_volatility=0.5)
    strategy = bl.BlackLitterman(Understated(), **VIEWS, constraints=limits, target_volatility=0.03)
    assert_allclose(run_one(strategy, MARKET).diagnostics.claimed_volatility, 0.03, rtol=1e-6)


def test_calibration_tightens_a_limit_only_as_far_as_the_others_allow():
    limits = bl.Constraints(max_volatility=0.07, calibrate=True)
    result = run_one(bl.BlackLitterman(Understated(), **VIEWS, constraints=limits), MARKET)
    least = bl.optimize(None, covariance := Understated().covariance(None), objective="min_variance")
    assert result.diagnostics.claimed_volatility.iloc[-1] == pytest.approx(
        (least @ covariance @ least) ** 0.5, rel=2e-3
    )


def test_cvar_is_over_the_holding_period_on_the_windows_bars():
    for study, limits, bars in (({}, {}, 1), ({"rebalance": "3m"}, {}, 3), ({}, {"cvar_horizon": "6m"}, 6)):
        constraints = bl.Constraints(max_cvar=0.03, min_cash=0, **limits)
        weights = run_one(
            bl.MeanVariance(bl.Sample(40), constraints=constraints), MARKET, start="2007", **study
        ).weights["s"]
        returns = RETURNS[: weights.index[-1]].iloc[-40:] @ weights.iloc[-1]
        stretched = bars * returns.mean() + bars**0.5 * (returns - returns.mean())
        assert stretched.nsmallest(2).mean() == pytest.approx(-0.03, abs=1e-9)


@pytest.mark.parametrize("limits", [{"max_cvar": 0.05}, {"max_tracking_error": 0.02, "calibrate": True}])
def test_a_models_contribution_is_found_under_the_same_limits(limits):
    # Limits on trading that never bind make the scorecard solve each past date again.
    strategies = {
        name: bl.BlackLitterman(
            Understated(), **VIEWS, constraints=bl.Constraints(min_cash=0, **limits, **more)
        )
        for name, more in (("kept", {}), ("again", {"max_turnover": 2, "max_trade": 1}))
    }
    kept, again = bl.Study(strategies, start="2006-06").run(MARKET).scorecard.contribution
    assert again == pytest.approx(kept, abs=1e-6) and abs(kept) > 1e-4


@pytest.mark.parametrize("name", ["enhanced_index", "market_neutral"])
def test_the_examples_keep_to_their_mandates(name):
    study, source = bl.load_study(Path(__file__).parents[2] / "strategies" / f"{name}.toml")
    strategy = replace(next(iter(study.strategies.values())), confidence=bl.Idzorek(0.5))
    small = replace(source, assets=40, years=4)
    result = run_one(
        strategy, small, cost_bps=1, capital=5e6, impact=study.impact, borrow_bps=study.borrow_bps
    )
    assert_allclose(result.weights["s"].sum(axis=1), strategy.constraints.long_only, atol=1e-9)
    assert result.diagnostics.binding.str.contains("exposure beta").all()
    assert result.summary().tracking_error["s"] > 0.002


def test_the_least_cvar_counts_the_strategys_views():
    strategies = {
        name: bl.MeanVariance(bl.Sample(40), forecasts=views, objective="min_cvar")
        for name, views in (("plain", []), ("hopeful", [bl.View("S9", 0.9)]))
    }
    weights = bl.Study(strategies, start="2007-06").run(MARKET).weights
    window = RETURNS[: weights["plain"].index[-1]].iloc[-40:]
    least = bl.optimize(None, 12 * window.cov(), objective="min_cvar", scenarios=window)
    assert_allclose(weights["plain"].iloc[-1], least, atol=1e-7)
    assert weights["hopeful"].S9.iloc[-1] > least.S9 + 0.05


def test_a_factor_model_and_the_same_matrix_give_the_same_study():
    class Factored:
        def parts(self, history):
            recent = history.returns.iloc[-12:]
            exposures = pd.DataFrame({"market": BETAS, "trend": 10 * recent.mean()})
            factors = pd.DataFrame([[0.02, 0.001], [0.001, 0.004]], exposures.columns, exposures.columns)
            return exposures, factors, 0.01 + 6 * recent.var()

        def covariance(self, history):
            return bl.FactorCovariance(*self.parts(history))

    class Dense(Factored):
        def covariance(self, history):
            exposures, factors, specific = self.parts(history)
            return exposures @ factors @ exposures.T + np.diag(specific)

    limits = bl.Constraints(
        long_only=False,
        max_leverage=1.6,
        max_tracking_error=0.05,
        calibrate=True,
        max_turnover=0.4,
        groups=bl.Group("sector", min_weight=-0.02, max_weight=0.02, relative=True),
        exposures=bl.Exposure("beta", low=0, high=0, relative=True),
    )
    strategies = {
        kind.__name__: bl.BlackLitterman(kind(), **VIEWS, constraints=limits) for kind in (Factored, Dense)
    }
    for costs in ({}, {"capital": 1e8, "impact": 1.0, "borrow_bps": 80}):
        result = bl.Study(strategies, start="2006", **costs).run(MARKET)
        assert_allclose(result.weights["Factored"], result.weights["Dense"], rtol=0, atol=1e-8)
        assert_allclose(result.returns.Factored, result.returns.Dense, rtol=0, atol=1e-8)
