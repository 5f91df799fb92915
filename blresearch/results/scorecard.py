"""How well each of a strategy's models forecast the returns that followed, and what that was worth."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from blresearch.arrays import Array
from blresearch.backtest.record import BacktestRecord
from blresearch.results.calls import Calls
from blresearch.results.contributions import contributions
from blresearch.results.decisions import confidence_by_model
from blresearch.results.leaders import has_contributions
from blresearch.results.run import Run
from blresearch.results.schemas import from_rows
from blresearch.views.information import (
    has_cross_section,
    newey_west,
    required_t,
    shared_date_correlations,
    timing_correlations,
)
from blresearch.views.ranks import rank_correlations

_STEADY = 0.8
_DIGITS = 13  # Bets that differ only beyond this many places are ties that a subtraction has split.


class _Scores(NamedTuple):
    models: list[int]
    rows: list[dict[str, Any]]
    correlations: Array


def scorecard(run: Run, name: str, backtest: BacktestRecord) -> pa.Table | None:
    if not run.view_models(name):
        return None
    models, scores, correlations = _scores(run, name, backtest)
    others = np.isfinite(correlations) & ~np.eye(len(models), dtype=bool)
    likeness = np.where(others, correlations, 0).sum(axis=1) / np.where(others.any(1), others.sum(1), np.nan)
    rows: list[dict[str, Any]] = [
        score | {"strategy": name, "model": run.setup.names[model], "mean_correlation": mean}
        for model, score, mean in zip(models, scores, likeness, strict=True)
    ]
    if backtest.confidence is not None:
        confidences = np.nan_to_num(confidence_by_model(run, name, backtest)[1].T)
        required = required_t(sum(not run.setup.stated[model] for model in models))
        known = has_contributions(run, name)
        parts = contributions(run, name, backtest).models if known else [None] * len(models)
        for model, row, shares, added in zip(models, rows, confidences, parts, strict=True):
            used = np.flatnonzero(shares > 0)
            row["mean_confidence"], row["share_used"] = shares.mean(), len(used) / len(shares)
            row["contribution"] = added
            if len(used):
                # A model may flicker into use by luck, long before it is in use for good.
                steady = np.arange(len(used), 0, -1) >= _STEADY * (used[-1] - used + 1)
                spell = run.setup.decisions[used[[steady.argmax(), -1]]]
                row["used_since"], row["last_used"] = run.panel.dates[spell]
            if added is not None and not run.setup.stated[model]:
                row["earned"] = bool(row["t_statistic"] >= required and added > 0 and not row["too_good"])
    return from_rows("scorecard", rows)


def model_correlations(run: Run, name: str, backtest: BacktestRecord) -> pa.Table | None:
    if len(set(run.view_models(name))) < 2:
        return None
    models, _, correlations = _scores(run, name, backtest)
    names = [run.setup.names[model] for model in models]
    rows = [
        {"strategy": name, "model": names[one], "other": names[other], "correlation": value}
        for (one, other), value in np.ndenumerate(correlations)
        if one != other
    ]
    return from_rows("model_correlations", rows)


def _scores(run: Run, name: str, backtest: BacktestRecord) -> _Scores:
    """The distinct models, their scores and their correlations. Strategies with one prior share them."""
    models = list(dict.fromkeys(run.view_models(name)))
    universe = hashlib.blake2b(backtest.universe.tobytes()).digest()
    prior_digest = None if backtest.prior is None else hashlib.sha1(backtest.prior.data).digest()

    def compute() -> _Scores:
        count = min(len(backtest.universe), len(run.trades))
        prior = (
            np.zeros(backtest.universe.shape) if backtest.prior is None else backtest.dense(backtest.prior)
        )[:count]
        years = (run.ends - run.trades)[:count, None] / run.panel.periods_per_year
        surprises = run.period_excess[:count] / years - prior
        decisions = run.setup.decisions[:count].tolist()
        rows, own = [], np.empty((len(models), *prior.shape))
        for at, model in enumerate(models):
            forecasts = run.store.forecasts.get(model, {})
            calls = Calls([forecasts.get(row) for row in decisions], backtest.universe[:count])
            expected, outcomes = calls.of(prior), calls.of(surprises)
            bets = np.where(calls.over_prior[:, None], calls.values, calls.values - expected).round(_DIGITS)
            skill = newey_west(_information(calls, bets, outcomes.round(_DIGITS), years))
            row = {"rank_correlation": skill.value, "t_statistic": skill.t_statistic}
            row["too_good"] = skill.too_good(run.setup.trading.holding_years, calls.breadth)
            rows.append(row | _accuracy(bets, outcomes, years))
            own[at] = calls.spread(_apart_from(expected, bets, axis=int(has_cross_section(bets))))
        return _Scores(models, rows, shared_date_correlations(own))

    return run.once((scorecard, tuple(models), universe, prior_digest), compute)


def _information(calls: Calls, bets: Array, outcomes: Array, years: Array) -> Array:
    """The IC of each period. `bets` and `outcomes` are the forecast and the return, each less the prior."""
    if has_cross_section(bets):
        return rank_correlations(bets, outcomes)
    return timing_correlations(calls.timing_scores(bets), outcomes * np.sqrt(years))


def _accuracy(bets: Array, outcomes: Array, years: Array) -> dict[str, Any]:
    made = ~np.isnan(bets)
    score: dict[str, Any] = {"periods": np.count_nonzero(made.any(axis=1))}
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
