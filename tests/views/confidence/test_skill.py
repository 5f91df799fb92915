"""The parts of `TrackRecord`, each against a slow and plain version of its documented formula."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from scipy.stats import maxwell, norm, t

import blresearch as bl
from blresearch.market import History
from blresearch.views.confidence.market_model import MarketModel, MarketModelFit
from blresearch.views.confidence.paper import PaperPortfolios
from blresearch.views.confidence.skill import SkillFilter, best_mix
from blresearch.views.forecasts.views import Views


def market_model(random, size):
    model = MarketModel(random.normal(1, 0.6, size), random.uniform(0.01, 0.4, size) ** 2, 0.03)
    return model, 0.03 * np.outer(model.betas, model.betas) + np.diag(model.specific)


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(5, 9), st.booleans())
def test_paper_portfolios_are_the_best_tilts_at_unit_risk(seed, size, fully_invested):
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
    paper = PaperPortfolios(4, 1 / 12, fully_invested)
    held = paper.trade(forecasts, prior, model, tradable)

    wanted, identity = np.zeros((4, size)), np.eye(size)
    for source, picks, surprise in [
        (0, identity[1:], values[0, 1:]),
        (1, identity[3:], (values[1] - prior)[3:]),
        (3, baskets, values[2, :2] - baskets @ prior),
    ]:
        tilt = picks.T @ np.linalg.solve(picks @ matrix @ picks.T, surprise)
        if fully_invested:  # The best portfolio for the same expected returns, among those that sum to zero.
            system = np.block([[matrix[1:, 1:], np.ones((size - 1, 1))], [np.ones(size - 1), 0]])
            tilt[1:] = np.linalg.solve(system, np.append((matrix @ tilt)[1:], 0))[:-1]
        wanted[source] = tilt / np.sqrt(tilt @ matrix @ tilt)
    np.testing.assert_allclose(held.weights, wanted, atol=1e-7)
    np.testing.assert_allclose(
        paper.correlations, (wanted @ matrix @ wanted.T).clip(0) + np.diag([0, 0, 1, 0]), atol=1e-7
    )

    returns = random.normal(0, 0.1, size)
    surprise = returns - prior / 4
    turbulence = (surprise[1:] @ np.linalg.solve(matrix[1:, 1:] / 4, surprise[1:]) + 6) / (size - 1 + 6)
    np.testing.assert_allclose(held.surprises(returns, 0.25), surprise / turbulence**0.5)
    assert held.held.tolist() == [True, True, False, True]


def test_persistence_is_the_autocorrelation_of_the_forecasts():
    random = np.random.default_rng(0)
    model, lasting = market_model(random, 200)[0], np.array([0.0, 0.5, 0.9])
    paper, scores = PaperPortfolios(3, 1 / 12, False), random.normal(size=(3, 200))
    for _ in range(200):
        scores = lasting[:, None] * scores + np.sqrt(1 - lasting**2)[:, None] * random.normal(size=(3, 200))
        forecasts = {place: Views(row * model.specific**0.5) for place, row in enumerate(scores)}
        paper.trade(forecasts, np.zeros(200), model, np.ones(200, bool))
    np.testing.assert_allclose(paper.persistence, lasting, atol=0.03)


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


def payoffs_with(sharpes, years, seed=0, volatility=1.0):
    """Monthly payoffs that realise `sharpes` in each year. Those are by model, or by month and model."""
    sharpes = np.broadcast_to(sharpes, (12 * years, np.shape(sharpes)[-1]))
    shocks = np.random.default_rng(seed).normal(size=(years, 12, sharpes.shape[1]))
    shocks = (shocks - shocks.mean(1, keepdims=True)) / shocks.std(1, keepdims=True)
    return volatility * (sharpes / 12 + shocks.reshape(sharpes.shape) / 12**0.5)


def after(belief, payoffs):
    for quarter in payoffs.reshape(-1, 3, payoffs.shape[1]):
        belief.add(quarter, np.ones(quarter.shape, bool), np.full(3, 1 / 12))
    return belief.sharpes()


def filtered(sharpes, years=10, **settings):
    payoffs = payoffs_with(sharpes, years, **settings)
    return after(SkillFilter(np.full(payoffs.shape[1], np.nan), 10), payoffs)


GRID = 0.2 * np.sinh(np.arange(-13, 18) / 4)


def on_grid(density):
    return density * np.gradient(GRID) / (density @ np.gradient(GRID))


def plain_sharpes(payoffs, populations, half_life):
    """The method of docs/track-record.md, one model and population at a time, with a transition matrix."""
    models, kept, zero = range(payoffs.shape[1]), 0.5 ** (0.25 / half_life), 1.0 * (GRID == 0)
    beliefs, logs = [[start for _, start in populations] for _ in models], np.zeros(len(populations))
    lasting, redrawn = np.exp(-0.03 * GRID.clip(0) / 4), 1 - np.exp(-0.015 / 4)
    ending = np.diag(lasting) + np.outer(1 - lasting, zero)
    for months in range(3, len(payoffs) + 1, 3):
        logs, ages = kept * logs, kept ** (np.arange(months)[::-1] // 3)
        for model in models:
            past, freedom = payoffs[:months, model], ages.sum() - 1
            measured = 12 * ages @ (past - np.average(past, weights=ages)) ** 2 / freedom
            variance = (freedom * measured + 6) / (freedom + 6)
            if measured < 1:
                variance = measured ** (freedom / (freedom + 6))
            density = norm.pdf(past[-3:].sum() / variance**0.5, GRID / 4, 0.5)
            for place, (_, start) in enumerate(populations):
                faded = beliefs[model][place] ** kept * start ** (1 - kept)
                joint = faded / faded.sum() * density
                logs[place] += np.log(joint.sum())
                beliefs[model][place] = (1 - redrawn) * joint / joint.sum() @ ending + redrawn * start
    chances = np.array([odds for odds, _ in populations]) * np.exp(logs - logs.max())
    return chances / chances.sum() @ np.array(beliefs) @ GRID


@pytest.mark.parametrize(
    ("sharpes", "volatility", "half_life"),
    [([1.5, 0.6, 0.1, -0.3], 1.0, np.inf), ([1.4, 0.3], 3.0, np.inf), ([1.6, 0.9], 0.3, 4.0)],
)
def test_the_filter_follows_the_documented_method(sharpes, volatility, half_life):
    payoffs, populations = payoffs_with(sharpes, 8, volatility=volatility), []
    for typical, share in itertools.product((0.3, 0.6, 1.2, 2.4), (0.05, 0.3, 0.9)):
        working, losing = (on_grid(maxwell.pdf(side * GRID, scale=typical / 3**0.5)) for side in (1, -1))
        populations.append((1 / typical, share * working + (1 - share) * (losing + 9 * (GRID == 0)) / 10))
    models = SkillFilter(np.full(len(sharpes), np.nan), 10, half_life)
    np.testing.assert_allclose(after(models, payoffs), plain_sharpes(payoffs, populations, half_life))
    blends, alone = (
        SkillFilter(np.empty(0), 10, half_life, len(sharpes)),
        [(1, on_grid(t.pdf(GRID, 2, 0.15, 0.2)))],
    )
    np.testing.assert_allclose(after(blends, payoffs), plain_sharpes(payoffs, alone, half_life))


def test_a_stated_belief_is_updated_as_a_normal_prior_is():
    belief = SkillFilter(np.array([0.6, np.nan]), 10)
    assert belief.sharpes()[0] == pytest.approx(0.6, abs=0.01)
    # Two years at -0.6 beside a belief that is worth ten, less a little for skill that may have ended.
    assert after(belief, payoffs_with([-0.6, 3], 2))[0] == pytest.approx((10 * 0.6 - 2 * 0.6) / 12, abs=0.04)


def test_a_model_is_judged_with_its_peers():
    among_failures, alone, among_equals = (
        filtered([0.6, *others])[0] for others in ([0] * 30, [], [0.6] * 30)
    )
    assert 2 * among_failures < alone < among_equals < 0.6


def test_a_few_strong_models_are_found_among_two_hundred():
    truth = np.repeat([1.5, 0], [5, 195])
    found = filtered(truth + np.random.default_rng(0).normal(0, 10**-0.5, 200))
    assert found[:5].min() > 0.5 and found[:5] @ found[:5] > 0.8 * found @ found


def test_a_losing_model_gets_nothing_however_well_its_peers_do():
    assert filtered([-1.0, *[0.8] * 10], years=15)[0] < 0


def test_skill_is_followed_when_it_moves():
    first, second = filtered(np.repeat([[2, 0], [0, 2]], [120, 48], axis=0), years=14)
    assert first < 0.2 and second > 1


@pytest.mark.parametrize("payoff", [1e6, 1e-9, 0.0, -1e6])
def test_an_absurd_record_stays_finite(payoff):
    found = after(SkillFilter(np.full(2, np.nan), 10), np.tile([payoff, 0.01], (600, 1)))
    assert np.isfinite(found).all()


def test_the_mix_is_the_ridge_solution_at_unit_risk():
    correlations = np.array([[1, 0.6, 0.1], [0.6, 1, 0.2], [0.1, 0.2, 1]])
    sharpes = np.array([0.8, 0.1, 0.4])
    root = np.linalg.cholesky(correlations + 0.3 * np.eye(3))
    wanted = nnls(root.T, np.linalg.solve(root, sharpes))[0]
    assert wanted[1] == 0
    wanted /= (wanted @ correlations @ wanted) ** 0.5
    np.testing.assert_allclose(best_mix(sharpes, correlations), wanted, atol=1e-3)


@settings(max_examples=40, derandomize=True)
@given(st.integers(0, 2**32), st.integers(2, 7))
def test_a_copy_shares_its_originals_risk_for_any_record(seed, size):
    random = np.random.default_rng(seed)
    correlations = np.corrcoef(random.normal(size=(size, 6)) + random.normal(size=6)).clip(0, 1)
    sharpes, twice = random.uniform(0.01, 2, size), np.append(np.arange(size), 0)
    once, copied = (
        best_mix(sharpes, correlations),
        best_mix(sharpes[twice], correlations[np.ix_(twice, twice)]),
    )
    assert once.min() >= 0
    np.testing.assert_allclose(np.bincount(twice, copied), once, atol=1e-7)
