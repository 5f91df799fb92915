"""How well each of a strategy's models forecast the returns that followed."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from blresearch.arrays import Array, Mask, Positions
from blresearch.backtest.record import BacktestRecord
from blresearch.results.attribution import split_returns, split_weights
from blresearch.results.decisions import confidence_by_model
from blresearch.results.run import Run
from blresearch.results.schemas import from_rows

_CROSS_SECTION = 3  # With fewer views a date than this, ranks are taken through time.


class _Calls(NamedTuple):
    """A model's views on eligible assets in the periods that have ended, as one list."""

    periods: Positions
    values: Array
    over_prior: Mask
    # The portfolios of the views, as (view, period * assets + asset, weight).
    views: Positions
    cells: Positions
    weights: Array

    def of(self, values: Array) -> Array:
        """P times a table of period by asset."""
        totals = np.bincount(self.views, self.weights * values.ravel()[self.cells], len(self.values))
        return totals.astype(float)


def scorecard(run: Run, name: str, backtest: BacktestRecord) -> pa.Table | None:
    if not run.view_models(name):
        return None
    models, scores, correlations = _scores(run, name, backtest)
    others = np.ma.masked_invalid(correlations)
    others[np.diag_indices(len(models))] = np.ma.masked
    rows = [
        score | {"strategy": name, "model": run.setup.names[model], "mean_correlation": mean}
        for model, score, mean in zip(models, scores, others.mean(axis=1).filled(np.nan), strict=True)
    ]
    if backtest.confidence is not None:
        earned = split_returns(run, split_weights(run, name, backtest), backtest)
        transferred = _transferred(backtest)
        years = run.panel.years[run.first :][: len(backtest.account.returns)].sum()
        for row, shares in zip(
            rows, np.nan_to_num(confidence_by_model(run, name, backtest)[1].T), strict=True
        ):
            row["mean_confidence"], row["share_used"] = shares.mean(), np.mean(shares > 0)
            row["contribution"] = earned[row["model"]] @ transferred[: len(earned["prior"])] / years
    return from_rows("scorecard", rows)


def _transferred(backtest: BacktestRecord) -> Array:
    """On each date, the share of the models' joint tilt that the constraints let into the portfolio.

    It is the slope of the active weights on the tilt under Σ, and Σ times the tilt is (μ − Π)/δ.
    """
    assert backtest.mean is not None and backtest.prior is not None
    assert backtest.tilts is not None and backtest.anchor is not None
    shift = backtest.dense(backtest.mean - backtest.prior)
    wanted = np.vecdot(backtest.dense(backtest.tilts.sum(axis=0)), shift)
    taken = np.vecdot(backtest.weights - backtest.dense(backtest.anchor), shift)
    return np.divide(taken, wanted, np.zeros(len(wanted)), where=wanted > 0).clip(0, 1)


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


def _scores(run: Run, name: str, backtest: BacktestRecord) -> tuple[list[int], list[dict[str, Any]], Array]:
    """The distinct models, their scores and their correlations. Strategies with one prior share them."""
    models = list(dict.fromkeys(run.view_models(name)))
    universe = hashlib.blake2b(backtest.universe.tobytes()).digest()
    prior_digest = None if backtest.prior is None else hashlib.sha1(backtest.prior.data).digest()

    def compute() -> tuple[list[int], list[dict[str, Any]], Array]:
        count = min(len(backtest.universe), len(run.trades))
        prior = (
            np.zeros(backtest.universe.shape) if backtest.prior is None else backtest.dense(backtest.prior)
        )[:count]
        years = (run.ends - run.trades)[:count] / run.panel.periods_per_year
        realised = run.period_excess[:count] / years[:, None]
        scores, bets = [], []
        for model in models:
            calls = _gather(run, model, backtest.universe[:count])
            expected = calls.of(prior)
            surprise = np.where(calls.over_prior, calls.values, calls.values - expected)
            scores.append(_score(calls.periods, surprise, calls.of(realised) - expected, expected, years))
            bets.append(np.bincount(calls.cells, calls.weights * surprise[calls.views], prior.size))
        sizes = np.array([np.linalg.norm(bet) or np.nan for bet in bets])
        return models, scores, np.inner(bets, bets) / np.outer(sizes, sizes)

    return run.once((scorecard, tuple(models), universe, prior_digest), compute)


def _gather(run: Run, model: int, universe: Mask) -> _Calls:
    nothing = np.empty(0, np.intp)
    parts: list[tuple[Any, ...]] = [(nothing, np.empty(0), np.empty(0, bool), nothing, nothing, np.empty(0))]
    total = 0
    for period, members in enumerate(universe):
        views = run.store.forecasts.get(model, {}).get(run.setup.decisions[period])
        if views is None:
            continue
        if views.picks is None:
            rows = assets = np.flatnonzero(members & ~np.isnan(views.values))
            which, weights = np.arange(len(rows)), np.ones(len(rows))
        else:
            eligible = np.flatnonzero(members)
            rows, portfolios = views.portfolios(eligible)
            which, columns = np.nonzero(portfolios)
            assets, weights = eligible[columns], portfolios[which, columns]
        flags, cells = np.full(len(rows), views.over_prior), period * len(members) + assets
        parts.append((np.full(len(rows), period), views.values[rows], flags, total + which, cells, weights))
        total += len(rows)
    return _Calls(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _score(
    periods: Positions, surprise: Array, outcome: Array, expected: Array, years: Array
) -> dict[str, Any]:
    """`surprise` and `outcome` are the forecast and the realised annual return, each less the prior's."""
    counts = np.bincount(periods)
    score: dict[str, Any] = {"periods": np.count_nonzero(counts)}
    weight = years[periods]  # A short last period annualises to a wild return, and must count for little.
    spread, noise = weight @ surprise**2, weight @ outcome**2
    if spread > 0 and noise > 0:
        score["hit_rate"] = np.mean((surprise * outcome > 0)[surprise != 0])
        score["calibration_slope"] = weight @ (surprise * outcome) / spread
        score["skill"] = 1 - weight @ (outcome - surprise) ** 2 / noise
    pairs = pd.DataFrame({"forecast": surprise + expected, "realised": outcome + expected}).round(14)
    across = len(periods) >= _CROSS_SECTION * score["periods"]
    groups = periods if across else np.zeros(len(periods), np.intp)
    sizes = np.bincount(groups)
    forecast, realised = pairs.groupby(groups).rank().to_numpy().T - (sizes[groups] + 1) / 2
    scale = np.sqrt(np.bincount(groups, forecast**2) * np.bincount(groups, realised**2))
    usable = (scale > 0) & (sizes >= _CROSS_SECTION)
    correlations = np.bincount(groups, forecast * realised)[usable] / scale[usable]
    if len(correlations):
        mean = score["rank_correlation"] = correlations.mean()
        if not across:
            variance = (1 - mean**2) / max(score["periods"] - 2, 1)
        else:
            variance = correlations.var(ddof=1) / len(correlations) if len(correlations) > 1 else 0
        score["t_statistic"] = mean / np.sqrt(variance) if variance > 0 else None
    return score
