"""The tables that belong to the whole study: its forecasts, its market, their events and the cost rates."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from blresearch.results.run import Run
from blresearch.results.schemas import coded, make
from blresearch.results.strategy_tables import event_table
from blresearch.views.forecasts.calling import outside_events
from blresearch.views.forecasts.views import Views

_CHUNK_CELLS = 1_000_000


def forecasts(run: Run) -> Iterator[pa.Table]:
    """A row for each asset in each view. A view on one asset has no `view` name, and a weight of 1."""
    for model, name in enumerate(run.setup.names):
        dated = sorted(run.store.forecasts.get(model, {}).items())
        parts = [_cells(row, views) for row, views in dated if views is not None]
        if parts:
            rows, assets, labels, *numbers = (np.concatenate(column) for column in zip(*parts, strict=True))
            columns: dict[str, object] = dict(
                zip(("weight", "value", "standard_error", "confidence", "over_prior"), numbers, strict=True)
            )
            columns |= {"date": run.panel.days[rows], "model": name, "asset": coded(assets, run.asset_names)}
            yield make("forecasts", len(rows), columns | {"view": labels})


def _cells(row: int, views: Views) -> tuple[np.ndarray, ...]:
    stated = ~np.isnan(views.values)
    if views.picks is None:
        which = assets = np.flatnonzero(stated)
        labels, weights = np.full(len(which), None), np.ones(len(which))
    else:
        which, assets = np.nonzero(views.picks * stated[:, None])
        labels, weights = np.array(views.labels, object)[which], views.picks[which, assets]
    variances, confidences = (
        np.full(len(which), np.nan) if own is None else own[which]
        for own in (views.variances, views.confidences)
    )
    rows, over_prior = np.full(len(which), row), np.full(len(which), views.over_prior)
    return rows, assets, labels, weights, views.values[which], np.sqrt(variances), confidences, over_prior


def market(run: Run) -> Iterator[pa.Table]:
    """The assets' returns from the first trade on, which is what a replay needs."""
    panel = run.panel
    step = max(_CHUNK_CELLS // len(panel.assets), 1)
    for start in range(run.first - 1, len(panel.days), step):
        rows = slice(start, start + step)
        live = panel.observed[rows] | panel.priced[rows]
        bars, assets = np.nonzero(live)
        columns = {
            "date": panel.days[rows][bars],
            "asset": coded(assets, run.asset_names),
            "return": np.where(panel.observed[rows], panel.returns[rows], np.nan)[live],
            "priced": panel.priced[rows][live],
            "delisted": panel.delisted[rows][live],
            "resumed": panel.resumed[rows][live],
        }
        yield make("market", len(bars), columns)


def events(run: Run) -> Iterator[pa.Table]:
    found = [*run.events(), *run.plan.model_events(range(len(run.setup.names)))]
    for model, name in enumerate(run.setup.names):
        found += outside_events(name, run.store.forecasts.get(model, {}))
    yield event_table(found, None)


def cost_rates(run: Run) -> Iterator[pa.Table]:
    """The listed assets' rates on each trade date, and whenever a fee on holdings changes."""
    panel, model = run.panel, run.setup.trading.costs
    if model.constant or not len(run.trades):
        return
    changes = [
        table.rows.searchsorted(1 + np.flatnonzero((table.values[1:] != table.values[:-1]).any(axis=1)))
        for table in (model.borrow, model.financing)
    ]
    rows, trades = np.unique(np.concatenate([run.trades, *changes])), set(run.trades.tolist())
    for row in rows[rows >= run.trades[0]].tolist():
        assets = np.flatnonzero(panel.observed[row] | panel.priced[row])
        columns = {
            "date": np.full(len(assets), panel.days[row]),
            "asset": coded(assets, run.asset_names),
            "borrow_fee": model.borrow[row][assets],
            "financing_spread": np.full(len(assets), model.financing[row][0]),
        }
        if row in trades:
            rates = model.on(panel, row).subset(assets)
            columns |= {"trading_cost": rates.linear, "impact": rates.impact}
        yield make("cost_rates", len(assets), columns)
