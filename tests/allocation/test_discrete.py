"""max_assets, min_position and min_trade, against trying every choice of assets."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blresearch as bl
from blresearch.allocation.solvers.feasible_set import Discrete, FeasibleSet
from blresearch.allocation.solvers.pieces import Pieces

MARKET = bl.Simulated(assets=12, years=6, frequency="monthly").load()
NAMES = list(MARKET.history().returns)
VIEW = bl.View({NAMES[0]: 1, NAMES[1]: -1}, 0.03)


def inputs(seed, size):
    random, names = np.random.default_rng(seed), NAMES[:size]
    returns = random.normal(0, 0.04, (60, 1)) * random.uniform(-0.3, 1.5, size)
    returns = pd.DataFrame(returns + random.normal(0, 0.06, (60, size)), columns=names)
    covariance, held = 12 * returns.cov(), pd.Series(random.dirichlet(np.ones(size)), names)
    return 2.5 * covariance.mean() + random.normal(0.02, 0.01, size), covariance, held, returns


def meets(weights, held, most=99, position=0.0, trade=0.0):
    sizes, trades = weights[weights != 0].abs(), (weights - held)[weights != 0].abs()
    return len(sizes) <= most and (sizes >= position).all() and not trades.between(1e-12, trade - 1e-12).any()


@pytest.mark.parametrize(
    ("objective", "limits"),
    [
        ("utility", {"long_only": False, "max_leverage": 1.3}),
        ("utility", {"groups": bl.Group(NAMES[:2], min_weight=0.4), "max_weight": 0.5}),
        ("utility", {"max_volatility": 0.14}),
        ("max_sharpe", {}),
        ("min_variance", {}),
        ("min_cvar", {}),
    ],
)
def test_the_best_three_of_seven(objective, limits):
    mean, covariance, _, returns = inputs(1, 7)
    stated = {"objective": objective} | ({"scenarios": returns} if objective == "min_cvar" else {})

    def solve(**more):
        mandate = bl.Constraints(**limits | more)
        return bl.optimize(None if "min" in objective else mean, covariance, None, mandate, **stated)

    def score(w):
        variance, tail = w @ covariance @ w, (returns @ w).nsmallest(3).mean()
        by_objective = {"utility": mean @ w - 1.25 * variance, "max_sharpe": mean @ w / variance**0.5}
        return (by_objective | {"min_variance": -variance, "min_cvar": tail})[objective]

    scores = []
    for others in itertools.combinations(mean.index, 4):
        none = dict.fromkeys(others, 0)
        try:
            caps = dict.fromkeys(mean.index, limits.get("max_weight", 1)) | none
            scores.append(score(solve(min_weight=none, max_weight=caps)))
        except bl.InfeasibleError:
            continue
    found = solve(max_assets=3)
    assert np.count_nonzero(solve()) > 3 == np.count_nonzero(found) and "max_assets" in found.attrs["binding"]
    assert score(found) == pytest.approx(max(scores), abs=1e-7)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans())
def test_thresholds_beat_every_portfolio_on_a_grid(seed, shorts):
    mean, covariance, held, _ = inputs(seed, 4)
    held = (held * 50).round() / 50
    limits = bl.Constraints(long_only=not shorts, max_assets=3, min_position=0.2, min_trade=0.1)
    found = bl.optimize(mean, covariance, 2.5, limits, previous=held, cost_bps=50, holding_years=1)
    assert meets(found, held, 3, 0.2, 0.1) and found.sum() == pytest.approx(1)
    grid = np.mgrid[(slice(-15 * shorts, 51),) * 3].reshape(3, -1).T
    grid = np.column_stack([grid, 50 - grid.sum(axis=1)])
    trades = np.abs(grid - (50 * held.to_numpy()).round())
    allowed = (grid == 0) | ((np.abs(grid) >= 10) & ((trades == 0) | (trades >= 5)) & (shorts | (grid > 0)))
    w = np.vstack([grid[allowed.all(axis=1) & (grid == 0).any(axis=1)] / 50, found])
    utility = (
        w @ mean - 1.25 * np.vecdot(w @ covariance.to_numpy(), w) - 0.005 * np.abs(w - held.values).sum(1)
    )
    assert utility[-1] >= utility.max() - 1e-12


def test_neutral_sectors_are_restored_by_trades_that_are_large_enough():
    mean, covariance, _, _ = inputs(2, 12)
    equal = pd.Series(1 / 12, NAMES)
    held = equal + np.tile([0.001, 0.001, -0.002], 4)
    sectors = {name: str(at % 3) for at, name in enumerate(NAMES)}
    limits = bl.Constraints(
        groups=bl.Group(sectors, min_weight=0, max_weight=0, relative=True), min_trade=0.03
    )
    found = bl.optimize(
        mean, covariance, 2.5, limits, previous=held, benchmark=equal, cost_bps=900, holding_years=1
    )
    assert meets(found, held, trade=0.03) and np.count_nonzero(found - held) == 6
    np.testing.assert_allclose(found.groupby(sectors).sum(), 1 / 3)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (
            {"max_assets": 3, "max_weight": 0.3},
            "max_weight=0.3, max_assets=3, fully_invested. Raise max_assets",
        ),
        ({"min_position": 0.4, "max_weight": 0.45}, "Lower min_position"),
        ({"max_assets": 1, "max_volatility": 0.15}, "does not try them all. The lowest volatility"),
        ({"max_assets": 0}, "max_assets"),
        ({"min_position": 2}, "decimal"),
        ({"min_trade": -0.01}, "Make it positive"),
        ({"min_trade": 0.01}, "previous is required"),
    ],
)
def test_a_clash_or_a_slip_is_named(limits, message):
    with pytest.raises((bl.InfeasibleError, bl.ConfigError), match=message):
        bl.optimize(*inputs(1, 7)[:2], constraints=bl.Constraints(**limits))


def test_an_average_of_draws_is_refused():
    with pytest.raises(bl.ConfigError, match="does not keep max_assets"):
        bl.optimize(
            *inputs(1, 7)[:2], None, bl.Constraints(max_assets=3), draws=5, bars=60, periods_per_year=12
        )


def test_a_backtest_keeps_the_limits_and_allocate_agrees():
    limits = bl.Constraints(max_assets=5, min_position=0.1, min_trade=0.02)
    strategy = bl.BlackLitterman(views=[VIEW], constraints=limits, trading_costs=0.1)
    study = bl.Study({"bl": strategy})
    weights, returns = study.run(MARKET).weights["bl"], MARKET.history().returns
    grown = weights.shift() * (1 + returns.loc[weights.index])
    held = grown.div(grown.sum(axis=1), axis=0).fillna(0)
    assert len(weights) > 5 and all(
        meets(weights.loc[day], held.loc[day], 5, 0.1, 0.02) for day in held.index
    )

    day, prices = held.index[-1], pd.Series(np.linspace(20, 300, 12), NAMES)
    today = study.allocate(MARKET, holdings=(1e6 * held.loc[day]).rename("Value"), prices=prices, date=day)
    np.testing.assert_allclose(today.weights, weights.loc[day], atol=1e-9)
    filled = held.loc[day].add(today.orders.value / 1e6, fill_value=0).where(today.weights != 0, 0)
    assert not today.breaches and meets(filled, held.loc[day], 5, 0.1, 0.02)
    assert today.limits.cost["max_assets"] > 0


def test_turnover_gives_way_by_the_least_sales():
    held = pd.Series(np.arange(1, 13) / 78, NAMES)
    study = bl.Study({"bl": bl.BlackLitterman(constraints=bl.Constraints(max_assets=9, max_turnover=0.05))})
    today = study.allocate(MARKET, holdings=held)
    assert not today.weights.iloc[:3].any() and "max_turnover exceeded" in today.binding
    assert today.turnover == pytest.approx(2 * 6 / 78, abs=1e-6)


def test_a_halted_position_counts_and_stays_however_small():
    prices = 100 * (1 + MARKET.history().returns.fillna(0)).cumprod()
    prices.iloc[-1, 5] = np.nan
    strategy = bl.MinimumVariance(constraints=bl.Constraints(max_assets=3, min_position=0.1))
    today = bl.Study({"least": strategy}).allocate(bl.Market(prices), holdings={NAMES[5]: 0.01})
    assert today.weights.iloc[5] == 0.01 and np.count_nonzero(today.weights) == 3


def test_a_large_factor_model_gives_the_same_in_any_order():
    market = bl.Simulated(assets=200, years=4, frequency="monthly").load()
    returns, limits = (
        market.history().returns.dropna(),
        bl.Constraints(max_assets=20, max_tracking_error=0.06),
    )
    study = bl.Study(
        {"bl": bl.BlackLitterman(bl.ShrunkCorrelation("3y"), bl.EqualWeight(), constraints=limits)}
    )
    one, other = (study.allocate(bl.Market(returns=each)) for each in (returns, returns.iloc[:, ::-1]))
    np.testing.assert_allclose(one.weights, other.weights[::-1], atol=1e-9)
    assert np.count_nonzero(one.weights) == 20 and one.tracking_error <= 0.06 + 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_the_branches_hold_every_allowed_portfolio_and_not_the_one_that_is_split(seed):
    random, size = np.random.default_rng(seed), 5
    held, ones = random.integers(0, 4, size) / 10, np.ones(size)
    limits = Discrete(most=2 + seed, position=0.15, trade=0.15, held=held)
    pieces = Pieces(FeasibleSet(-ones, ones, ones[None], ones[:1], ones[:1], discrete=limits))
    split = np.append(0.01, random.dirichlet(ones[1:]))
    parts = [part for part, _ in pieces.branches(pieces.convex, ~pieces.may_close, split, ones)]

    def is_in_a_part(weights):
        return any(np.array_equal(part.clip(weights), weights) for part in parts)

    drawn = random.integers(-3, 6, (2000, size)) * (random.random((2000, size)) < 0.6) / 10
    allowed = [weights for weights in drawn if pieces.allow(weights)]
    assert len(allowed) > 100 and all(map(is_in_a_part, allowed)) and not is_in_a_part(split)


def test_scattered_choices_are_searched_to_the_best():
    """Under tight limits on sectors and turnover, most swaps are infeasible."""
    sectors = bl.Group(
        {name: str(at % 3) for at, name in enumerate(NAMES[:8])}, min_weight=0.3, max_weight=0.36
    )
    limits = {"long_only": False, "groups": sectors, "max_turnover": 1.1}
    mean, covariance, held, _ = inputs(3, 8)
    mean += np.random.default_rng(3).normal(0, 0.05, 8)

    def utility(**more):
        try:
            w = bl.optimize(mean, covariance, 2.5, bl.Constraints(**limits | more), previous=held)
        except bl.InfeasibleError:
            return -np.inf
        return mean @ w - 1.25 * w @ covariance @ w

    left_out = (dict.fromkeys(others, 0) for others in itertools.combinations(mean.index, 4))
    best = max(utility(min_weight=none, max_weight=none) for none in left_out)
    assert np.isfinite(best) and utility(max_assets=4) == pytest.approx(best, abs=1e-7)


def test_a_small_sector_that_must_be_held_is_rounded_up(monkeypatch):
    monkeypatch.delattr(Pieces, "nearest_feasible")  # That last resort is slow, and ignores the objective.
    mean, covariance, _, _ = inputs(1, 7)
    mean.iloc[:2] -= 0.5
    limits = bl.Constraints(groups=bl.Group(NAMES[:2], min_weight=0.01), min_position=0.05)
    assert sorted(bl.optimize(mean, covariance, 2.5, limits).iloc[:2]) == [0, 0.05]


def test_a_sample_of_the_prior_is_kept_unless_a_swap_pays():
    limits = bl.Constraints(max_assets=4)
    settings = {"default": None, "ignoring": False}
    strategies = {
        name: bl.BlackLitterman(bl.ShrunkCorrelation("2y"), constraints=limits, trading_costs=each)
        for name, each in settings.items()
    }
    result = bl.Study(strategies, cost_bps=50, rebalance="3m").run(MARKET)
    swaps = {name: (result.weights[name] != 0).astype(int).diff().abs().sum().sum() for name in settings}
    assert swaps["default"] < swaps["ignoring"] / 2


def test_solving_among_the_chosen_few_changes_nothing(monkeypatch):
    market = bl.Simulated(assets=160, years=3.2, frequency="monthly").load()
    held = dict.fromkeys(market.history().returns.columns[:25], 0.04)
    limits = bl.Constraints(long_only=False, max_leverage=1.3, max_turnover=0.9, max_assets=20)
    strategy = bl.BlackLitterman(
        bl.ShrunkCorrelation("3y"),
        bl.EqualWeight(),
        [bl.Momentum()],
        bl.Idzorek(0.05),
        constraints=limits,
        trading_costs=0.1,
    )
    study = bl.Study({"bl": strategy}, borrow_bps=50)
    narrow = study.allocate(market, holdings=held)
    monkeypatch.setattr("blresearch.allocation.objectives.DENSE_UP_TO", 0)
    np.testing.assert_allclose(narrow.weights, study.allocate(market, holdings=held).weights, atol=1e-9)
    assert narrow.turnover == pytest.approx(0.9) and narrow.weights.min() < 0
