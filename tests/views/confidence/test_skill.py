"""The parts of `TrackRecord`, each against a slow and plain version of its documented formula."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from scipy.stats import maxwell, norm

import blresearch as bl
from blresearch.data.market import History
from blresearch.views.confidence.market_model import MarketModel, MarketModelFit
from blresearch.views.confidence.mix import Skill, best_mix
from blresearch.views.confidence.paper import PaperPortfolios, Payoffs, payoffs
from blresearch.views.confidence.skill import SkillFilter
from blresearch.views.forecasts.views import Views


def market_model(random, size):
    model = MarketModel(random.normal(1, 0.6, size), random.uniform(0.01, 0.4, size) ** 2, 0.03)
    return model, 0.03 * np.outer(model.betas, model.betas) + np.diag(model.specific)


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(4, 9))
def test_paper_portfolios_are_the_best_tilts_at_unit_risk(seed, size):
    random = np.random.default_rng(seed)
    model, matrix = market_model(random, size)
    prior, values = random.normal(0.04, 0.02, size), random.normal(0, 0.1, (3, size))
    tradable, own = np.arange(size) > 0, np.where(np.arange(size) == 2, 0.5, np.nan)
    values[1, 1] = np.nan
    baskets = random.normal(size=(2, size)) * tradable
    forecasts = {
        0: Views(values[0], over_prior=True),
        1: Views(values[1], confidences=own),
        3: Views(values[2, :2], baskets, ("one", "two")),
    }
    paper = PaperPortfolios(4, 1 / 12)
    held = paper.hold(forecasts, prior, model, tradable)

    wanted, identity = np.zeros((4, size)), np.eye(size)
    for source, picks, surprise in [
        (0, identity[1:], values[0, 1:]),
        (1, identity[3:], (values[1] - prior)[3:]),
        (3, baskets, values[2, :2] - baskets @ prior),
    ]:
        tilt = picks.T @ np.linalg.solve(picks @ matrix @ picks.T, surprise)
        wanted[source] = tilt / np.sqrt(tilt @ matrix @ tilt)
    np.testing.assert_allclose(held.weights, wanted, atol=1e-7)
    np.testing.assert_allclose(
        paper.correlations, wanted @ matrix @ wanted.T + np.diag([0, 0, 1, 0]), atol=1e-7
    )

    returns = random.normal(0, 0.1, size)
    raw, steadied, exposures, _ = payoffs(held, returns, 0.25)
    surprise = returns - prior / 4
    turbulence = (surprise[1:] @ np.linalg.solve(matrix[1:, 1:] / 4, surprise[1:]) + 4) / (size - 1 + 4)
    np.testing.assert_allclose([raw, steadied * turbulence**0.5], [wanted @ surprise] * 2, atol=1e-7)
    np.testing.assert_allclose(exposures, [0.25, 0.25, 0, 0.25])


def test_persistence_is_the_autocorrelation_of_the_forecasts():
    random = np.random.default_rng(0)
    model, lasting = market_model(random, 200)[0], np.array([0.0, 0.5, 0.9])
    paper, scores = PaperPortfolios(3, 1 / 12), random.normal(size=(3, 200))
    for _ in range(200):
        scores = lasting[:, None] * scores + np.sqrt(1 - lasting**2)[:, None] * random.normal(size=(3, 200))
        forecasts = {place: Views(row * model.specific**0.5) for place, row in enumerate(scores)}
        paper.hold(forecasts, np.zeros(200), model, np.ones(200, bool))
    np.testing.assert_allclose(paper.persistence, lasting, atol=0.02)


def test_the_market_model_recovers_betas_and_treats_a_new_listing_as_average():
    random = np.random.default_rng(0)
    betas, volatilities = np.linspace(0.2, 1.8, 60), np.tile([0.1, 0.3], 30)
    shocks = np.outer(random.normal(0, 0.2, 900), betas) + random.normal(0, volatilities, (900, 60))
    returns = pd.DataFrame(shocks / 252**0.5, pd.bdate_range("2001", periods=900)).add_prefix("A")
    returns.iloc[:-1, 0] = np.nan
    panel, at_once, in_steps = bl.Market(returns=returns).panel, MarketModelFit(), MarketModelFit()
    last = len(panel.dates) - 1
    for row in (*range(5, last, 37), last):
        in_steps = in_steps.updated(History(panel, row))
    at_once = at_once.updated(History(panel, last))
    for found in (at_once.model, in_steps.model):
        np.testing.assert_allclose(found.betas[1:], betas[1:], atol=0.2)
        np.testing.assert_allclose(found.specific[1:] ** 0.5, volatilities[1:], rtol=0.2)
        assert found.market_variance**0.5 == pytest.approx(0.2, rel=0.1)
        assert found.specific[0] == pytest.approx(found.specific[1:].mean(), rel=0.3)
    np.testing.assert_allclose(in_steps.model.specific, at_once.model.specific, rtol=1e-9)


def filtered(sharpes, years=10, seed=0, noise=1.0, half_life=np.inf, breadth=30):
    """The filter after monthly payoffs with the realised `sharpes`, by model or by month and model."""
    sharpes = np.broadcast_to(sharpes, (12 * years, np.shape(sharpes)[-1]))
    shocks = np.random.default_rng(seed).normal(size=(years, 12, sharpes.shape[1]))
    shocks = (shocks - shocks.mean(1, keepdims=True)) / shocks.std(1, keepdims=True)
    earned = noise * (sharpes / 12 + shocks.reshape(sharpes.shape) / 12**0.5)
    belief, skill = SkillFilter(sharpes.shape[1], half_life), None
    for quarter in earned.reshape(-1, 3, sharpes.shape[1]):
        belief.add(Payoffs(quarter, quarter, np.full(quarter.shape, 1 / 12), np.full(3, 1 / 12)), breadth)
        skill = belief.judge(np.eye(sharpes.shape[1]), 0.5, 6)
    counted = np.zeros(sharpes.shape[1])
    if skill is not None:
        counted[skill.models] = skill.sharpes
    return counted, earned


def plain_sharpes(earned, breadth, half_life):
    """The method of docs/track-record.md for independent models, one model and population at a time."""
    levels = np.array([0, 0.15, 0.3, 0.45, 0.65, 0.9, 1.2, 1.6, 2.1, 2.8, 3.8, 5.2, 7])
    populations = [(0.4, 1.0 * (levels == 0), 0)]
    typicals, shares = {0.3: 6, 0.6: 8, 1.2: 4, 2.4: 1}, {0.01: 1, 0.04: 1, 0.15: 3, 0.5: 4, 0.9: 4}
    for typical, share, rate in itertools.product(typicals, shares, (0.003, 0.2)):
        working = maxwell.pdf(levels, scale=typical / 3**0.5) * np.gradient(levels)
        start = (1 - share) * (levels == 0) + share * working / working.sum()
        populations.append(
            (0.6 * typicals[typical] / 19 * shares[share] / 13 * (0.75 if rate < 0.1 else 0.25), start, rate)
        )
    models, kept = range(earned.shape[1]), 0.5 ** (0.25 / half_life)
    beliefs = [[start for _, start, _ in populations] for _ in models]
    logs, (totals, squares, variances), count, freedom = np.zeros(41), np.zeros((3, len(models))), 0, 0
    for number, quarter in enumerate(earned.reshape(-1, 3, len(models))):
        logs, count, returns = kept * logs, kept * count + 3, []
        totals, freedom = kept * totals + quarter.sum(axis=0), kept * freedom + 3 - 3 / count
        result, years = quarter.sum(axis=0), 0.25
        if number < 12:
            beliefs = [[start for _, start, _ in populations] for _ in models]
            logs, result, years = np.zeros(41), totals, count / 12
        for model in models:
            squares[model] = kept * squares[model] + ((quarter[:, model] - totals[model] / count) ** 2).sum()
            measured = 12 * squares[model] / freedom
            variance = (freedom * measured + 3) / (freedom + 3)
            if measured <= 1:
                variance = measured ** (freedom / (freedom + 12))
            variances[model] = variance = variance * (freedom + 3) / (freedom + 1)
            returns.append(levels * (breadth / 30) ** 0.25 * min(variance, 1) ** 0.5)
            noise = max(variance, 2 * variance - 1.5)
            density = norm.pdf(result[model], returns[model] * years, (noise * years) ** 0.5)
            for place, (_, start, rate) in enumerate(populations):
                faded = beliefs[model][place] ** kept * start ** (1 - kept)
                joint = faded / faded.sum() * density
                logs[place] += np.log(joint.sum() / density[0])
                beliefs[model][place] = start + np.exp(-rate / 4) * (joint / joint.sum() - start)
    chances = np.array([chance for chance, *_ in populations]) * np.exp(logs)
    chances /= chances.sum()
    overall = chances @ np.array(beliefs)
    expected = (overall * returns).sum(axis=1)
    credit = np.interp(1 - chances[0], (0.6, 0.8), (0, 1)) * np.interp(1 - overall[:, 0], (0.1, 0.4), (0, 1))
    ages = np.arange(len(earned))[::-1] // 3
    means = [np.average(earned, 0, (kept * recent) ** ages) for recent in (1, 0.5 ** (0.25 / 3))]
    return np.minimum(credit * expected, 12 * np.maximum(*means)).clip(0) / variances**0.5


@pytest.mark.parametrize(
    ("sharpes", "noise", "breadth", "half_life"),
    [([1.5, 0.6, 0.1, -0.3], 1.0, 30, np.inf), ([1.4, 0.3], 3.0, 400, np.inf), ([1.6, 0.9], 0.3, 2, 4.0)],
)
def test_the_filter_follows_the_documented_method(sharpes, noise, breadth, half_life):
    found, earned = filtered(sharpes, 5, noise=noise, half_life=half_life, breadth=breadth)
    assert found[0] > 0.2
    np.testing.assert_allclose(found, plain_sharpes(earned, breadth, half_life), atol=1e-9)


def test_evidence_counts_by_its_strength():
    assert filtered([3.0], years=1)[0][0] > 0.5
    assert filtered([0.3], years=1)[0][0] < 0.05
    assert filtered([0.3], years=60)[0][0] > 0.15


def test_a_model_is_judged_with_its_peers():
    def counted(others):
        return filtered([0.6, *others])[0][0]

    assert 0 == counted([0.0] * 30) < counted([0.0]) < counted([]) < counted([0.6] * 10) <= 0.6


def test_a_few_strong_models_are_found_among_two_hundred():
    luck = np.random.default_rng(1).normal(0, 10**-0.5, 197)
    found = filtered([1.5, 1.5, 1.5, *luck])[0]
    assert found[:3].min() > 0.8
    assert np.linalg.norm(found[3:]) < 0.5
    assert not filtered(luck)[0].any()


def test_a_losing_model_gets_nothing_however_well_its_peers_do():
    found = filtered([-0.01, *[0.6] * 20])[0]
    assert found[0] == 0 < found[1:].min()


def test_skill_is_followed_when_it_moves():
    early = np.arange(240) < 120
    stopped, started = filtered(2.0 * np.array([early, ~early]).T, years=20)[0]
    assert stopped < 0.2
    assert started > 1.5


def test_a_lucky_start_is_forgotten_once_the_payoffs_prove_volatile():
    earned = np.random.default_rng(0).normal(0, 4 / 12**0.5, (24, 1))
    earned[:3] = 2.0
    earned[3:] -= (earned.sum() - 1) / 21
    belief = SkillFilter(1)
    for quarter in earned.reshape(-1, 3, 1):
        belief.add(Payoffs(quarter, quarter, np.full((3, 1), 1 / 12), np.full(3, 1 / 12)), np.array([400]))
    skill = belief.judge(np.eye(1), 0.5, 6)
    assert skill is None or skill.sharpes[0] < 0.02


def test_an_absurd_record_stays_finite():
    found = filtered([300.0, -300.0, 0.0], years=3)[0]
    assert 0 < found[0] < 300
    assert not found[1:].any()


def mixed(sharpes, correlations, persistence=0.5, costs=0.0, realised=None):
    size = len(sharpes)
    everyone, ones = np.arange(size), np.ones(size)
    skill = Skill(
        everyone, np.array(sharpes), ones, correlations, correlations if realised is None else realised
    )
    mix = best_mix(skill, everyone, persistence * ones, costs * ones)
    return np.zeros(size) if mix is None else np.bincount(mix.models, mix.stakes, size), mix


def test_the_mix_is_the_ridge_solution_at_its_best_size():
    sharpes, alike = np.array([0.5, 0.4, 0.1]), np.array([[1, 0.2, 0.6], [0.2, 1, 0.1], [0.6, 0.1, 1]])
    lower = np.linalg.cholesky(alike + np.diag(0.3 * (alike**16).sum(axis=1)))
    wanted = nnls(lower.T, np.linalg.solve(lower, sharpes))[0]
    assert wanted[2] == 0
    np.testing.assert_allclose(
        mixed(sharpes, alike)[0], wanted * (wanted @ sharpes) / (wanted @ alike @ wanted)
    )


def test_models_whose_payoffs_move_together_are_sized_as_one():
    stakes, mix = mixed([0.5] * 9, np.eye(9), realised=np.ones((9, 9)))
    assert stakes.sum() == pytest.approx(0.5) == mix.size


def test_costs_shift_the_mix_towards_the_slow_model_and_leave_a_lone_one_alone():
    (free, quick), (dear, slow) = (
        mixed([0.5, 0.5], np.eye(2), np.array([0.0, 0.9]), cost) for cost in (0, 2.5)
    )
    np.testing.assert_allclose(free, [0.5, 0.5])
    assert dear[1] / dear[0] == pytest.approx((1 + 5) / (1 + 0.5))
    assert quick.persistence == pytest.approx(0.45)
    assert slow.persistence > 0.8
    assert mixed([0.5], np.eye(1), 0.0, 5)[0] == pytest.approx(0.5)


def test_a_dazzling_record_is_held_at_a_fraction_of_its_best_size():
    stakes, mix = mixed([3.0, 4.0], np.eye(2))
    np.testing.assert_allclose(stakes, 0.9 * np.array([0.6, 0.8]))
    assert mix.fraction == pytest.approx(0.9 / 5)


def test_a_slight_edge_is_not_worth_leaving_the_prior():
    assert mixed([0.09], np.eye(1))[1] is None


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 12))
def test_stakes_are_bounded_and_blind_to_copies_for_any_record(seed, size):
    random = np.random.default_rng(seed)
    # Correlations over unequal records need not form a valid matrix.
    upper = np.triu(random.choice([0.0, 0.4, 0.99], (size, size)), 1)
    correlations = upper + upper.T + np.eye(size)
    sharpes, (persistence, costs) = random.exponential(1, size), random.uniform(0, 1, (2, size))

    def staked(order):
        stakes = mixed(sharpes[order], correlations[np.ix_(order, order)], persistence[order], costs[order])[
            0
        ]
        return np.bincount(order, stakes, size)

    once = staked(np.arange(size))
    assert (once >= 0).all()
    assert once.sum() <= 2 * sharpes.sum()
    np.testing.assert_allclose(staked(random.permutation([*range(size), 0, 0, size - 1])), once, atol=1e-8)
