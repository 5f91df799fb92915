"""Each date's weights, and the return that they earned, split by source."""

import numpy as np
import pyarrow as pa

from blresearch.engine.track import Track
from blresearch.numerics import Array
from blresearch.results.run import Run
from blresearch.results.schemas import coded, make

# A part of a weight below this is the rounding left by a subtraction.
_DUST = 1e-14


def split_weights(run: Run, name: str, track: Track) -> dict[str, Array]:
    """The targets as a sum of parts, each decision by asset."""
    if track.anchor is None or track.tilts is None:
        return {"portfolio": track.weights}
    parts = {"prior": track.dense(track.anchor)}
    for model, tilt in zip(run.view_models(name), track.tilts, strict=True):
        source = run.setup.names[model]
        parts[source] = parts.get(source, 0) + track.dense(tilt)
    frictionless = track.weights
    if track.frictionless is not None:
        frictionless = np.where(track.universe, track.dense(track.frictionless), track.weights)
    parts["constraints"] = frictionless - sum(parts.values())
    if track.frictionless is not None:
        parts["costs"] = track.weights - frictionless
    return parts


def split_returns(run: Run, parts: dict[str, Array], track: Track) -> dict[str, Array]:
    """The net return of each holding period as a sum of parts. The first part also earns the cash return."""
    account = track.account
    net = run.by_period(np.multiply, 1 + account.returns) - 1
    excess = run.period_excess[: len(net)]
    earned = {source: np.vecdot(weights[: len(net)], excess) for source, weights in parts.items()}
    earned[next(iter(earned))] += run.by_period(np.multiply, 1 + run.panel.cash[run.first :])[: len(net)] - 1
    if len(account.fills):
        trades, assets = account.fills[:, :2].astype(int).T
        missed = (account.fills[:, 2] - track.weights[trades, assets]) * excess[trades, assets]
        earned["unfilled"] = np.bincount(trades, missed, len(net))
    paid = net - sum(earned.values())
    if track.ruined:  # Its last period was cut short, so the gap there is not a cost.
        earned["ruin"] = np.zeros(len(net))
        earned["ruin"][-1] = paid[-1] + account.cost[-1]
        paid[-1] = -account.cost[-1]
    earned["costs"] = earned.get("costs", 0) + np.where(np.abs(paid) > _DUST, paid, 0)
    return earned


def attribution(run: Run, name: str, track: Track) -> pa.Table:
    parts = split_weights(run, name, track)
    earned = split_returns(run, parts, track)
    returns = np.column_stack(list(earned.values()))
    net, gross = np.zeros((2, *returns.shape))
    for column, source in enumerate(earned):
        if source in parts:
            weights = parts[source][: len(returns)]
            net[:, column], gross[:, column] = weights.sum(axis=1), np.abs(weights).sum(axis=1)
    dates, sources = np.indices(returns.shape).reshape(2, -1)
    columns = {
        "date": run.decision_days[dates],
        "strategy": name,
        "source": coded(sources, list(earned)),
        "return": returns.ravel(),
        "net_weight": net.ravel(),
        "gross_weight": gross.ravel(),
        "end_date": run.panel.days[np.minimum(run.ends[dates], run.first + len(track.account.returns) - 1)],
    }
    return make("attribution", len(dates), columns)


def attribution_weights(run: Run, name: str, track: Track) -> pa.Table:
    parts = split_weights(run, name, track)
    stacked = np.stack(list(parts.values()), axis=1)
    kept = np.abs(stacked) > _DUST
    dates, sources, assets = np.nonzero(kept)
    columns = {
        "date": run.decision_days[dates],
        "strategy": name,
        "source": coded(sources, list(parts)),
        "asset": coded(assets, run.asset_names),
        "weight": stacked[kept],
    }
    return make("attribution_weights", len(dates), columns)
