"""The tables that belong to the whole study: its forecasts, its market, their events and the cost rates."""

from collections.abc import Iterator

import numpy as np

from blresearch.results.run import Run
from blresearch.results.schemas import Columns, Rows, coded
from blresearch.views.forecasts.calling import outside_events
from blresearch.views.forecasts.views import Views

_CHUNK_CELLS = 1_000_000


def forecasts(run: Run) -> Iterator[Columns]:
    """A row for each asset in each view. A view on one asset has no `view` name, and a weight of 1."""
    for model, name in enumerate(run.setup.names):
        dated = sorted(run.store.forecasts.get(model, {}).items())
        if parts := [_forecast_rows(run, row, views) for row, views in dated if views is not None]:
            columns = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
            yield {**columns, "model": name, "asset": run.assets(columns["asset"])}


def _forecast_rows(run: Run, row: int, views: Views) -> dict[str, np.ndarray]:
    stated = ~np.isnan(views.values)
    if views.picks is None:
        which = assets = np.flatnonzero(stated)
        labels, weights = np.full(len(which), None), np.ones(len(which))
    else:
        which, assets = np.nonzero(views.picks * stated[:, None])
        labels, weights = np.array(views.labels, object)[which], views.picks[which, assets]
    unknown = np.full(len(which), np.nan)
    return {
        "date": np.full(len(which), run.panel.days[row]),
        "view": labels,
        "asset": assets,
        "weight": weights,
        "value": views.values[which],
        "standard_error": unknown if views.variances is None else np.sqrt(views.variances[which]),
        "confidence": unknown if views.confidences is None else views.confidences[which],
        "over_prior": np.full(len(which), views.over_prior),
    }


def importances(run: Run) -> Iterator[Columns]:
    """A row for each feature of each fit that a forecast came from."""
    for model, name in enumerate(run.setup.names):
        made = filter(None, run.store.forecasts.get(model, {}).values())
        fits = {(fit.member, fit.row): fit for views in made for fit in views.importances}
        for (member, row), fit in sorted(fits.items()):
            yield {
                "date": np.full(len(fit.shares), run.panel.days[row]),
                "model": f"{name}: {member}" if member else name,
                "feature": list(fit.features),
                "importance": fit.shares,
            }


def market(run: Run) -> Iterator[Columns]:
    """The assets' returns from the first trade on, which is what a replay needs."""
    panel = run.panel
    step = max(_CHUNK_CELLS // len(panel.assets), 1)
    for start in range(run.first - 1, len(panel.days), step):
        rows = slice(start, start + step)
        live = panel.observed[rows] | panel.priced[rows]
        bars, assets = np.nonzero(live)
        yield {
            "date": panel.days[rows][bars],
            "asset": run.assets(assets),
            "return": np.where(panel.observed[rows], panel.returns[rows], np.nan)[live],
            "priced": panel.priced[rows][live],
            "delisted": panel.delisted[rows][live],
            "resumed": panel.resumed[rows][live],
        }


def categories(run: Run) -> Iterator[Columns]:
    """Each asset's label in each category, on the first decision that knew it and whenever it changed."""
    for name, table in run.panel.categories.items():
        codes = table[run.setup.decisions]
        cells = dates, assets = np.nonzero(np.diff(codes, axis=0, prepend=-1) * (codes >= 0))
        labels = coded(codes[cells], run.panel.category_labels[name])
        yield {
            "date": run.decision_days[dates],
            "category": name,
            "asset": run.assets(assets),
            "label": labels,
        }


def events(run: Run) -> Iterator[Rows]:
    found = [*run.events(), *run.plan.model_events(range(len(run.setup.names)))]
    for model, name in enumerate(run.setup.names):
        found += outside_events(name, run.store.forecasts.get(model, {}))
    yield [event._asdict() for event in found]


def cost_rates(run: Run) -> Iterator[Columns]:
    """The listed assets' rates on each trade date, and whenever a fee on holdings changes."""
    panel, model = run.panel, run.setup.trading.costs
    if model.constant or not len(run.trades):
        return
    changes = [
        table.rows.searchsorted(1 + np.flatnonzero((table.values[1:] != table.values[:-1]).any(axis=1)))
        for table in (model.borrow, model.financing, model.fee)
    ]
    rows, trades = np.unique(np.concatenate([run.trades, *changes])), set(run.trades.tolist())
    for row in rows[rows >= run.trades[0]].tolist():
        assets = np.flatnonzero(panel.observed[row] | panel.priced[row])
        columns = {
            "date": np.full(len(assets), panel.days[row]),
            "asset": run.assets(assets),
            "borrow_fee": model.borrow[row][assets],
            "financing_spread": np.full(len(assets), model.financing[row][0]),
            "fee": model.fee[row][assets],
        }
        if row in trades:
            rates = model.on(panel, row).subset(assets)
            columns |= {"trading_cost": rates.linear, "impact": rates.impact}
        yield columns


def data_digests(run: Run) -> Iterator[Columns]:
    """For each series of the market, a row for each date."""
    return run.digests.columns()
