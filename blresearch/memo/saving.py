"""An allocation's folder: its parquet tables and its page."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blresearch.memo.page import page_html
from blresearch.storage import save_tables

if TYPE_CHECKING:
    from blresearch.memo.portfolio import Allocation

FORMAT_VERSION = 2
PAGE = "memo.html"


def save(allocation: "Allocation", folder: Path, overwrite: bool) -> None:
    """See `Allocation.save`."""
    pages = {PAGE: page_html(allocation)}
    save_tables(folder, "allocation", _frames(allocation), pages, version=FORMAT_VERSION, overwrite=overwrite)


def _frames(allocation: "Allocation") -> dict[str, pd.DataFrame]:
    totals = {
        "date": pd.Series([allocation.date], dtype="datetime64[us]"),
        "strategy": pd.Series([allocation.strategy], dtype="str"),
        "cash": allocation.cash,
        "turnover": allocation.turnover,
        "cost": allocation.cost,
        "wealth": np.nan if allocation.wealth is None else allocation.wealth,
        "risk_aversion": allocation.risk_aversion,
        "binding": allocation.binding,
        "notes": "\n".join(allocation.notes),
        "volatility": allocation.volatility,
        "tracking_error": allocation.tracking_error,
        "since": pd.Series([allocation.since], dtype="datetime64[us]"),
        "summary": allocation.summary(),
    }
    return {
        "allocation": allocation.table.set_axis(allocation.table.index.astype("str")).reset_index(),
        "views": allocation.views.reset_index(),
        "tilts": _long(tilt=allocation.tilts, effect=allocation.effects),
        "moves": _long(change=allocation.moves),
        "categories": allocation.categories.reset_index(),
        "limits": allocation.limits.reset_index(),
        "stress": allocation.stress.reset_index(),
        "portfolio": pd.DataFrame(totals),
    }


def _long(**frames: pd.DataFrame) -> pd.DataFrame:
    """Frames of one shape, with a row for each of their cells."""
    first = next(iter(frames.values()))
    pairs = pd.MultiIndex.from_product([first.columns, first.index.astype("str")])
    return pd.DataFrame(
        {name: each.to_numpy(float).T.ravel() for name, each in frames.items()}, pairs
    ).reset_index()
