"""The tables of what each strategy believed, held and met with on each date."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from blresearch.engine.track import Track
from blresearch.market import Event
from blresearch.results.run import Run
from blresearch.results.schemas import coded, from_rows, make


def weights(run: Run, name: str, track: Track) -> pa.Table:
    dates, assets = np.nonzero(track.universe | (track.weights != 0))
    columns = {"date": run.decision_days[dates], "strategy": name, "asset": coded(assets, run.asset_names)}
    return make("weights", len(dates), columns | {"weight": track.weights[dates, assets]})


def fills(run: Run, name: str, track: Track) -> pa.Table:
    trades, assets, filled = track.account.fills.T
    columns = {"date": run.decision_days[trades.astype(int)], "asset": coded(assets, run.asset_names)}
    return make("fills", len(trades), columns | {"strategy": name, "weight": filled})


def expected_returns(run: Run, name: str, track: Track) -> pa.Table | None:
    if track.mean is None:
        return None
    dates, assets = np.nonzero(track.universe)
    columns = {"date": run.decision_days[dates], "strategy": name, "asset": coded(assets, run.asset_names)}
    return make("expected_returns", len(dates), columns | {"prior": track.prior, "posterior": track.mean})


def confidence(run: Run, name: str, track: Track) -> pa.Table | None:
    if track.confidence is None or not track.confidence.size:
        return None
    models, shares = confidence_by_model(run, name, track)
    dates, columns = np.indices(shares.shape).reshape(2, -1)
    labels = coded(columns, [run.setup.names[model] for model in models])
    table = {
        "date": run.decision_days[dates],
        "strategy": name,
        "model": labels,
        "confidence": shares.ravel(),
    }
    return make("confidence", len(dates), table)


def confidence_by_model(run: Run, name: str, track: Track) -> tuple[list[int], np.ndarray]:
    """The distinct models, and their confidence, decision by model. Copies are added up, as far as 1."""
    assert track.confidence is not None
    listed = np.array(run.view_models(name))
    models = list(dict.fromkeys(listed.tolist()))
    return models, np.minimum([track.confidence[:, listed == model].sum(axis=1) for model in models], 1).T


def diagnostics(run: Run, name: str, track: Track) -> pa.Table:
    count, net = len(track.weights), track.account.returns
    excess = net - run.panel.cash[run.first : run.first + len(net)]
    # Around zero, not the period's mean, so that a holding period of one bar has a figure too.
    variances = run.by_period(np.add, excess**2) / run.by_period(np.add, np.ones(len(net)))
    realised = np.full(count, np.nan)
    realised[: len(variances)] = np.sqrt(run.panel.periods_per_year * variances)
    trade_days = np.full(count, np.datetime64("NaT", "us"))
    trade_days[: len(variances)] = run.panel.days[run.trades[: len(variances)]]
    estimated = not np.isnan(track.claimed_volatility).all()
    columns = {
        "date": run.decision_days[:count],
        "strategy": name,
        "trade_date": trade_days,
        "assets": track.universe.sum(axis=1),
        "shrinkage": track.shrinkage,
        "condition_number": run.condition_numbers(name, count) if estimated else None,
        "claimed_volatility": track.claimed_volatility,
        "realised_volatility": realised,
        "risk_aversion": track.risk_aversion,
        "tau": track.tau,
        "leverage": np.abs(track.weights).sum(axis=1),
        "cash": 1 - track.weights.sum(axis=1),
        "binding": track.binding,
    }
    return make("diagnostics", count, columns)


def events(run: Run, name: str, track: Track) -> pa.Table:
    return event_table(track.events, name)


def event_table(found: Sequence[Event], strategy: str | None) -> pa.Table:
    return from_rows("events", [event._asdict() | {"strategy": strategy} for event in found])
