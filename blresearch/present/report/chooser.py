"""The data of the date chooser: holdings, expected returns and trades. templates/holdings.js shows it."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.arrays import Positions
from blresearch.present import style
from blresearch.present.document import Widget
from blresearch.present.payload import Exact
from blresearch.present.report.series import days
from blresearch.present.report.strategy_charts import labels_of
from blresearch.present.report.subject import Subject

# The pairs of a decision and an asset that a page holds, for its featured strategies and for the others.
# A pair takes up to five exact numbers, and typically 15 to 25 bytes.
_FEATURED_CELLS, _OTHER_CELLS = 300_000, 100_000
_LATEST = 12


def kept_decisions(decisions: int, most: int) -> Positions:
    """At most `most` of the decisions: the latest few, and the earlier ones evenly spaced."""
    if decisions <= most:
        return np.arange(decisions)
    latest = min(_LATEST, -(-most // 2))
    earlier = np.linspace(0, decisions - latest - 1, most - latest).round().astype(int)
    return np.concatenate([earlier, np.arange(decisions - latest, decisions)])


def _strategy(subject: Subject, name: str, most: int) -> dict[str, Any]:
    positions = subject.holdings.positions(name)
    rows = kept_decisions(len(positions.weight), most)

    def exact(frame: pd.DataFrame | None, usual: float) -> Exact | None:
        return None if frame is None else Exact(frame.to_numpy()[rows], usual)

    held, trade_dates = positions.benchmark_strategy, positions.trade_dates.iloc[rows]
    return {
        "name": name,
        "label": subject.labels[name],
        "against": "the prior portfolio" if held is None else repr(subject.labels[held]),
        "decisions": len(positions.weight),
        "dates": days(positions.weight.index[rows]),
        "tradeDates": days(trade_dates.dropna()),
        "weight": exact(positions.weight, 0),
        "benchmark": None if held == name else exact(positions.benchmark, 0),
        "prior": exact(positions.prior, np.nan),
        "posterior": exact(positions.posterior, np.nan),
        "trade": exact(positions.trade, 0),
    }


def chooser(subject: Subject) -> Widget:
    """The chooser, with every strategy that has details."""
    assets, featured = subject.record.assets, subject.featured
    others = [name for name in subject.detailed if name not in featured]
    strategies = [
        _strategy(subject, name, max(cells // (len(assets) * len(names)), 1))
        for names, cells in ((featured, _FEATURED_CELLS), (others, _OTHER_CELLS))
        for name in names
    ]
    data = {
        "assets": [str(asset) for asset in assets],
        "labels": labels_of(assets),
        "colours": [style.colour(position) for position in range(len(assets))],
        "layout": style.page_layout(style.chart("", [], showlegend=True)),
        "opening": subject.opening,
        "strategies": strategies,
    }
    return Widget("holdings", data)
