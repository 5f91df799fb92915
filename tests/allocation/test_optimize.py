"""`optimize`, `Constraints` and `Group` as a user meets them."""

import numpy as np
import pandas as pd
import pytest
from allocation.problems import loadings_of
from numpy.testing import assert_allclose

import blresearch as bl

NAMES = list("ABCDEF")
_ROOT = loadings_of(np.random.default_rng(1), 6)
COV = pd.DataFrame(_ROOT.T @ _ROOT, NAMES, NAMES)
MEAN = pd.Series([0.16, 0.12, 0.05, 0.04, 0.03, -0.05], NAMES)
EQUAL = pd.Series(1 / 6, NAMES)
SECTORS = dict(zip(NAMES, ["Tech", "Tech", "Banks", "Banks", "Oil", "Oil"], strict=True))
FREE = bl.Constraints(long_only=False, fully_invested=False)


def under(**settings):
    constraints = bl.Constraints(**settings)
    extras = {"benchmark": EQUAL} if constraints.relative else {}
    extras |= {"previous": EQUAL} if constraints.max_turnover is not None else {}
    return bl.optimize(MEAN, COV, constraints=constraints, **extras)


def volatility(weights):
    return np.sqrt(weights @ COV @ weights)


def test_closed_forms():
    mean = MEAN + 0.1
    solved, ones = np.linalg.solve(COV, mean), np.linalg.solve(COV, np.ones(6))
    shorts = bl.Constraints(long_only=False)
    assert_allclose(bl.optimize(mean, COV, 4, FREE), solved / 4)
    assert_allclose(bl.optimize(None, COV, constraints=shorts, objective="min_variance"), ones / ones.sum())
    assert_allclose(bl.optimize(mean, COV, constraints=shorts, objective="max_sharpe"), solved / solved.sum())
    aimed = bl.optimize(mean, COV, constraints=FREE, target_volatility=0.1)
    assert_allclose(aimed, solved * 0.1 / np.sqrt(solved @ mean))
    with pytest.raises(bl.InfeasibleError, match="keeps rising with leverage"):
        bl.optimize(MEAN - 0.1, COV, constraints=shorts, objective="max_sharpe")


def test_among_equal_sharpe_ratios_risk_aversion_sets_the_scale():
    tangency = bl.optimize(MEAN, COV, objective="max_sharpe")
    natural = tangency @ MEAN / volatility(tangency) ** 2
    for risk_aversion, invested in ((natural / 0.8, 0.8), (natural / 3, 1.0), (natural * 5, 0.5)):
        weights = bl.optimize(MEAN, COV, risk_aversion, bl.Constraints(max_cash=0.5), objective="max_sharpe")
        assert_allclose(weights, invested * tangency, atol=1e-8)


def test_no_premium_has_no_sharpe_portfolio_but_cash():
    with pytest.raises(bl.InfeasibleError, match="beat cash"):
        bl.optimize(MEAN - 0.2, COV, objective="max_sharpe")
    assert not bl.optimize(MEAN - 0.2, COV, None, bl.Constraints(min_cash=0), objective="max_sharpe").any()


def test_a_target_beyond_reach_gives_the_highest_return():
    assert_allclose(bl.optimize(MEAN, COV, target_volatility=0.9), [1, 0, 0, 0, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "binding"),
    [
        ({"long_only": False}, ""),
        ({}, "long_only"),
        ({"max_weight": 0.3}, "long_only, max_weight"),
        ({"min_weight": {"F": 0.1}, "long_only": False}, "min_weight"),
        ({"groups": bl.Group(SECTORS, max_weight=0.6)}, "long_only, group Tech"),
        ({"groups": {"Pair": bl.Group(["A", "B"], max_weight=0.6)}}, "long_only, group Pair"),
        ({"groups": [{"assets": ["A", "B"], "max_weight": 0.6}]}, "long_only, group A+B"),
        ({"min_cash": 0.5}, "long_only, min_cash"),
        ({"max_cash": -2, "min_cash": -3}, "long_only, max_cash"),
        ({"long_only": False, "max_leverage": 1.2}, "max_leverage"),
        ({"max_turnover": 0.1}, "max_turnover"),
        ({"max_tracking_error": 0.01}, "max_tracking_error"),
        ({"max_active_weight": 0.05}, "max_active_weight"),
        ({"max_volatility": 0.17, "long_only": False}, "max_volatility"),
    ],
)
def test_binding_limits_are_named(settings, binding):
    assert under(**settings).attrs["binding"] == binding


def test_sector_limits_in_all_their_forms():
    wider = pd.Series(SECTORS | {"Z": "Mining"})
    neutral = under(groups=bl.Group(wider, min_weight=0, max_weight=0, relative=True))
    assert_allclose(neutral.groupby(SECTORS).sum(), 1 / 3)
    own = under(groups=bl.Group(SECTORS, min_weight={"Oil": 0.25}, max_weight={"Tech": 0.4}))
    assert own[["A", "B"]].sum() == pytest.approx(0.4) and own[["E", "F"]].sum() >= 0.25 - 1e-12
    assert under(groups=bl.Group(wider == "Tech", max_weight=0.4))[["A", "B"]].sum() == pytest.approx(0.4)


def test_costs_leave_small_gains_untraded():
    best = bl.optimize(MEAN, COV)
    nudged = MEAN + np.array([0.001, -0.001, 0, 0, 0, 0])
    assert not bl.optimize(nudged, COV).equals(best)
    assert_allclose(
        bl.optimize(nudged, COV, previous=best, cost_bps=10, holding_years=0.25), best, atol=1e-15
    )
    moved = bl.optimize(nudged, COV, previous=best, cost_bps=10, holding_years=10)
    assert_allclose(moved, bl.optimize(nudged - np.array([1e-4, -1e-4, 0, 0, 0, 0]), COV), atol=1e-12)


def test_no_turnover_keeps_the_holdings():
    assert_allclose(under(max_turnover=0), EQUAL, atol=1e-15)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_weight": 0.1}, r"max_weight=0.1, fully_invested\. .*6 eligible assets add up to at most 60%"),
        (
            {"min_weight": 0.2, "max_weight": 0.5},
            r"together: min_weight=0.2, fully_invested\. .*at least 120%",
        ),
        (
            {"groups": bl.Group(SECTORS, max_weight=0.3)},
            r"group Banks \(at most 30%\), group Oil.*at most 90%",
        ),
        (
            {"min_weight": {"A": 0.3}, "max_active_weight": 0.1},
            "'A' must be at least 30% and at most 26.667%",
        ),
        (
            {"min_weight": {"A": 0.5}, "max_turnover": 0.5},
            "turnover of 66.667%. Raise max_turnover to 0.6667",
        ),
        ({"long_only": False, "max_leverage": 0.8}, "fully_invested, max_leverage=0.8.* leverage of 100%"),
    ],
)
def test_a_clash_is_explained(settings, message):
    with pytest.raises(bl.InfeasibleError, match=message):
        under(**settings)


@pytest.mark.parametrize("name", ["max_volatility", "max_tracking_error"])
def test_the_limit_that_a_message_offers_is_just_enough(name):
    with pytest.raises(bl.InfeasibleError, match=f"Raise {name} to") as caught:
        under(min_weight={"A": 0.4}, **{name: 0.01})
    offered = float(str(caught.value).partition(f"Raise {name} to ")[2].partition(",")[0])
    assert name not in under(min_weight={"A": 0.4}, **{name: 0.9}).attrs["binding"]
    assert name in under(min_weight={"A": 0.4}, **{name: offered}).attrs["binding"]
    with pytest.raises(bl.InfeasibleError):
        under(min_weight={"A": 0.4}, **{name: offered - 0.0002})


def test_duplicates_share_a_long_only_weight_and_stop_an_unconstrained_one():
    twice = [*NAMES, "A"]
    covariance = pd.DataFrame(COV.loc[twice, twice].to_numpy(), [*NAMES, "A2"], [*NAMES, "A2"])
    mean = pd.Series(MEAN[twice].to_numpy(), covariance.index)
    assert_allclose(bl.optimize(mean, covariance)[["A", "A2"]], bl.optimize(MEAN, COV).A / 2, atol=1e-8)
    for gap in (0, 0.01):
        with pytest.raises(bl.EstimationError, match=r"singular.*shrinkage"):
            bl.optimize(mean + gap * (mean.index == "A2"), covariance, constraints=FREE)


def test_a_riskless_asset_is_the_same_as_cash():
    covariance = COV.reindex(index=[*NAMES, "Bill"], columns=[*NAMES, "Bill"], fill_value=0.0)
    weights = bl.optimize({**MEAN, "Bill": 0}, covariance, 9, bl.Constraints(long_only=False))
    assert_allclose(weights[NAMES], bl.optimize(MEAN, COV, 9, FREE), atol=1e-9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.Constraints(max_weight=25), "For 25%, write 0.25"),
        (lambda: bl.Constraints(max_turnover=20), "For 20%, write 0.2"),
        (lambda: bl.Constraints(max_tracking_error=3), "For 3%, write 0.03"),
        (lambda: bl.Constraints(max_volatility=12), "For 12%, write 0.12"),
        (lambda: bl.Constraints(min_cash=2), "For 2%, write 0.02"),
        (lambda: bl.Constraints(groups=bl.Group(SECTORS, max_weight=30)), "For 30%, write 0.3"),
        (lambda: bl.Constraints(min_weight=-0.1), "long_only=False"),
        (lambda: bl.Constraints(min_weight={"A": 0.5}, max_weight=0.2), "above max_weight.*'A'"),
        (lambda: bl.Constraints(min_cash=0.2, max_cash=0.1), "above max_cash"),
        (lambda: bl.Group({"A": 0.8, "B": 2}, max_weight=0.5), "0.8, which is not the name.*Exposure"),
        (lambda: bl.Constraints(groups={"Tech": ["A", "B"]}), "needs a Group"),
        (lambda: bl.Constraints(groups=[{"assets": ["A"], "max": 0.1}]), "no setting 'max'"),
        (lambda: bl.Group(["A"]), "give min_weight"),
        (lambda: under(groups=bl.Group("A", max_weight=0.1)), "list of assets"),
        (lambda: bl.Group({"Tech": ["A"]}, max_weight=0.1), "from each asset to its sector"),
        (lambda: bl.Group({"A": np.nan}, max_weight=0.1), "no sector for 'A'"),
        (lambda: bl.Group(SECTORS, max_weight={"Teck": 0.1}), "Did you mean 'Tech'"),
        (lambda: under(groups=bl.Group({"A": "x", "Q": "x"}, max_weight=0.5)), "Unknown assets.*'Q'"),
        (lambda: under(max_weight={"Q": 0.5}), "Unknown assets in max_weight"),
        (lambda: bl.optimize(MEAN * 100, COV), "percent"),
        (lambda: bl.optimize(MEAN[:-1], COV), "No value.*'F'"),
        (lambda: bl.optimize(MEAN, COV, -1), "risk_aversion"),
        (lambda: bl.optimize(MEAN, COV, previous=EQUAL), "previous has an effect only"),
        (lambda: bl.optimize(MEAN, COV, benchmark=EQUAL), "benchmark has an effect only"),
        (lambda: bl.optimize(MEAN, COV, objective="min_variance"), "mean has an effect only"),
        (lambda: bl.optimize(MEAN, COV, 3, bl.Constraints(max_turnover=0.1)), "previous is required"),
        (lambda: bl.optimize(MEAN, COV, previous=EQUAL * 100, cost_bps=5, holding_years=1), "decimal"),
        (lambda: bl.optimize(MEAN, COV, previous=EQUAL, cost_bps=5), "holding_years"),
        (lambda: bl.optimize(MEAN, COV, target_volatility=10), "For 10%, write 0.1"),
        (lambda: bl.optimize(MEAN, COV, seed=1), "draws="),
        (lambda: bl.optimize(MEAN, COV, draws=10), "bars="),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(bl.Error, match=message):
        make()


def test_costs_are_named_when_they_leave_no_sharpe_ratio():
    covariance = pd.DataFrame(0.04 * np.eye(2), ["A", "B"], ["A", "B"])
    costs = {"previous": {"A": 0.0}, "cost_bps": 50, "holding_years": 0.05}
    with pytest.raises(bl.InfeasibleError, match="After costs"):
        bl.optimize({"A": 0.05, "B": 0.04}, covariance, objective="max_sharpe", **costs)


def test_a_singular_covariance_names_the_duplicates_and_not_the_largest_weights():
    names = list("ABCDEFGH")
    matrix = np.diag(np.linspace(0.01, 0.08, 8))
    matrix[6:, 6:] = 0.08
    with pytest.raises(bl.EstimationError, match="some mix of 'G', 'H' seems"):
        bl.optimize(
            pd.Series(0.05, names),
            pd.DataFrame(matrix, names, names),
            constraints=bl.Constraints(long_only=False),
        )
