"""The `cost_rates` table, which lets a run with dated costs or market impact be replayed."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from blresearch.results.run import Run
from blresearch.results.schemas import coded, make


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
