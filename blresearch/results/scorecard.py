"""How well each of a strategy's models forecast the returns that followed, and what that was worth."""

import hashlib
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from blresearch.backtest.record import BacktestRecord
from blresearch.core.arrays import Array
from blresearch.core.components import key
from blresearch.results.contributions import contributions, has_contributions
from blresearch.results.run import Run
from blresearch.results.schemas import Rows
from blresearch.results.skill import ForecastHistory, ForecastScores, ForwardReturns
from blresearch.results.stated_views import resolved_views
from blresearch.results.status import judge
from blresearch.results.strategy_tables import confidence_by_model
from blresearch.views.forecasts.views import Views
from blresearch.views.information import newey_west, rank_correlations, shared_date_correlations

_DIGITS = 13  # Bets that differ only beyond this many places are ties that a subtraction has split.


class _Scores(NamedTuple):
    models: list[int]
    rows: Rows
    correlations: Array


def scorecard(run: Run, name: str, backtest: BacktestRecord) -> Rows:
    if not run.view_models(name):
        return []
    models, scores, correlations = _scores(run, name, backtest)
    others = np.isfinite(correlations) & ~np.eye(len(models), dtype=bool)
    likeness = np.where(others, correlations, 0).sum(axis=1) / np.where(others.any(1), others.sum(1), np.nan)
    rows: Rows = [
        score
        | {"model": run.setup.names[model], "mean_correlation": mean}
        | _adds(run, name, backtest, model)
        for model, score, mean in zip(models, scores, likeness, strict=True)
    ]
    if backtest.confidence is not None:
        confidences = np.nan_to_num(confidence_by_model(run, name, backtest))
        known = has_contributions(run, name)
        shares = contributions(run, name, backtest).models if known else [None] * len(models)
        for row, confidence, share in zip(rows, confidences, shares, strict=True):
            used = np.flatnonzero(confidence > 0)
            row["mean_confidence"], row["share_used"] = confidence.mean(), len(used) / len(confidence)
            row["contribution"] = share
            if len(used):
                row["used_since"], row["last_used"] = run.panel.dates[run.setup.decisions[used[[0, -1]]]]
    return rows


def _adds(run: Run, name: str, backtest: BacktestRecord, model: int) -> dict[str, float]:
    """The strategy's annual return less that of the same strategy without a model, if the study has it."""

    def by_models() -> dict[tuple[int, ...], list[str]]:
        found: dict[tuple[int, ...], list[str]] = {}
        for each in run.names:
            found.setdefault(tuple(sorted(run.view_models(each))), []).append(each)
        return found

    def settings(each: str) -> Hashable | None:
        strategy = run.plan.jobs[each].strategy
        return run.once(
            (_adds, each), lambda: key(strategy.with_models([]) if run.view_models(each) else strategy)
        )

    left = tuple(sorted(each for each in run.view_models(name) if each != model))
    rivals = run.once(_adds, by_models).get(left, [])
    other = next((each for each in rivals if settings(each) == settings(name)), None)
    if other is None:
        return {}
    accounts = backtest.account.returns, run.store.backtest(other).account.returns
    if min(each.min() for each in accounts) <= -1:  # Ruin ends the returns.
        return {}
    growth = np.log1p(accounts)
    with_it, without = np.expm1(growth.sum(axis=1) / run.panel.years[run.first :].sum())
    return {"adds": with_it - without, "adds_t_statistic": newey_west(growth[0] - growth[1]).t_statistic}


def model_correlations(run: Run, name: str, backtest: BacktestRecord) -> Rows:
    if len(names := run.model_names(name)) < 2:
        return []
    return [
        {"model": names[one], "other": names[other], "correlation": value}
        for (one, other), value in np.ndenumerate(_scores(run, name, backtest).correlations)
        if one != other
    ]


def _scores(run: Run, name: str, backtest: BacktestRecord) -> _Scores:
    """The distinct models, their scores and their correlations. Strategies with one prior share them."""
    models = run.distinct_models(name)
    universe = hashlib.blake2b(backtest.universe.tobytes()).digest()
    prior_digest = None if backtest.prior is None else hashlib.sha1(backtest.prior.data).digest()

    def compute() -> _Scores:
        count = min(len(backtest.universe), len(run.trades))
        prior = (
            np.zeros(backtest.universe.shape) if backtest.prior is None else backtest.dense(backtest.prior)
        )[:count]
        years = (run.ends - run.trades)[:count, None] / run.panel.periods_per_year
        surprises = run.period_excess[:count] / years - prior
        decisions = run.setup.decisions[:count]
        per_year = 1 / float(np.median(years))
        # Scaled so that a short last period has no more noise than the others.
        later = np.where(backtest.universe[:count], surprises * np.sqrt(years), np.nan)
        outcomes = ForwardReturns(later, run.setup.trading.holding_years)
        rows, skills, own = [], {}, np.empty((len(models), *prior.shape))
        for at, model in enumerate(models):
            made = run.store.forecasts.get(model, {})
            forecasts = [made.get(row) for row in decisions.tolist()]
            if any(map(_needs_a_strategy, forecasts)):
                forecasts = resolved_views(run, name, backtest, model)[:count]
            history = ForecastHistory(forecasts, backtest.universe[:count])
            scores = ForecastScores(history, per_year, prior)
            skill = scores.skill(outcomes)
            skills[run.setup.names[model]] = [skill]
            expected, realised = history.of(prior), history.of(surprises)
            bets = np.where(history.over_prior[:, None], history.values, history.values - expected).round(
                _DIGITS
            )
            row = skill.columns() | {"too_good": skill.too_good} | _accuracy(bets, realised, years)
            if scores.ranks_assets and (bets != history.values.round(_DIGITS))[scores.known].any():
                whole = newey_west(rank_correlations(bets, realised.round(_DIGITS)))
                row |= {"rank_correlation": whole.value, "standard_error": whole.error}
            rows.append(row)
            own[at] = history.spread(_apart_from(expected, bets, axis=int(scores.ranks_assets)))
        # Every model of the study is a trial. A stated view is one only if it can be tested.
        tried = {
            model for each in run.plan.jobs for model in run.view_models(each) if not run.setup.stated[model]
        }
        tried |= {model for model in models if skills[run.setup.names[model]][0].leading is not None}
        judgements = judge(skills, run.panel.dates[decisions], per_year, len(tried))
        for row, model_name in zip(rows, skills, strict=True):
            row |= judgements[model_name]._asdict() | {"earned": judgements[model_name].status == "earned"}
        return _Scores(models, rows, shared_date_correlations(own))

    return run.once((scorecard, tuple(models), universe, prior_digest), compute)


def _needs_a_strategy(views: Views | None) -> bool:
    """Whether some are rankings, or views on categories or factors, which have no portfolio of their own."""
    return (
        views is not None
        and views.picks is not None
        and bool(views.statements and np.isnan(views.values).any())
    )


def _accuracy(bets: Array, outcomes: Array, years: Array) -> dict[str, object]:
    made = ~np.isnan(bets)
    score: dict[str, object] = {"periods": np.count_nonzero(made.any(axis=1))}
    # A short last period annualises to a wild return, and must count for little.
    weight, bet, outcome = np.broadcast_to(years, made.shape)[made], bets[made], outcomes[made]
    spread, noise = weight @ bet**2, weight @ outcome**2
    if spread > 0 and noise > 0:
        score["hit_rate"] = np.mean((bet * outcome > 0)[bet != 0])
        score["calibration_slope"] = weight @ (bet * outcome) / spread
        score["skill"] = 1 - weight @ (outcome - bet) ** 2 / noise
    return score


def _apart_from(prior: Array, bets: Array, axis: int) -> Array:
    """What is left of the bets after a regression on a constant and the prior, along an axis."""
    made = ~np.isnan(bets)
    counts = np.maximum(made.sum(axis, keepdims=True), 1)

    def centred(values: Array) -> Array:
        values = np.where(made, values, 0.0)
        return (made * (values - values.sum(axis, keepdims=True) / counts)).round(_DIGITS - 1)

    prior, bets = centred(prior), centred(bets)
    variance = (prior**2).sum(axis, keepdims=True)
    slopes = (prior * bets).sum(axis, keepdims=True) / np.where(variance > 0, variance, 1)
    return (bets - slopes * prior).round(_DIGITS - 3)
