"""Where the data of two runs differ, on the dates that both have."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.market import Panel
from blresearch.results.digests import changed_assets, digest_frame
from blresearch.results.record import Record

_ROUNDING = 1e-13  # Stored returns are excess returns plus cash, which leaves this much noise.
_WORDS = {"excess": "returns", "cash": "cash returns", "cash_rates": "cash rate", "tradable": "membership"}
# These follow from other series, and are named only on dates on which nothing else changed.
_DERIVED = ("observed", "priced", "delisted", "resumed", "age", "years", "cash_rates", "tradable")
_COLUMNS = {"series": "str", "asset": "str", "date": "datetime64[us]", "change": "float64"}


def changed_digests(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The dates and series that two `data_digests` tables share and disagree on, with both sides' sums."""
    both = old.merge(new, on=["date", "series"], suffixes=("_old", "_new"))
    return both[both.digest_old != both.digest_new]


class Restated(NamedTuple):
    """The differences between the data of two runs."""

    table: pd.DataFrame
    """A row for each series and asset whose values differ, with the first and last such date.

    `asset` is null for cash, and where several assets changed on one date of a series other than returns.
    `largest_change` is known for the returns from the first trade on, which a run stores in full.
    """
    unchecked: list[str]
    """The series in which several assets that only one run has could hide a change to the others."""


def restated(old: Record, new: Record, panel: Panel | None = None) -> Restated:
    """Compare the data of two runs. With `panel`, the new run's market, no added asset can hide a change."""
    before, after = (
        run.by_asset("return", "market").set_axis(_names(run.assets), axis=1) for run in (old, new)
    )
    added = after.columns.difference(before.columns)
    if panel is not None and len(added):
        digests, after = digest_frame(panel, added), after.drop(columns=added)
    else:
        digests = new.table("data_digests")
    exact = _changed_returns(before, after)
    found = _located(old.table("data_digests"), digests, before.columns.union(after.columns))
    unshared = before.columns.symmetric_difference(after.columns)
    found = found[~found.asset.isin(unshared) & (found.series != "age")]
    # A change in the cash return moves every excess return.
    explained = pd.concat([exact.date, found.date[found.series == "cash"]])
    found = found[(found.series != "excess") | ~found.date.isin(explained)]
    hidden = _may_be_unshared(found, before, after, unshared)
    unchecked = found.series[hidden & ~found.series.isin(_DERIVED)]
    unchecked = unchecked[(unchecked != "excess") | ~found.date[unchecked.index].isin(before.index)]
    found = found[~hidden]
    derived = found.series.isin(_DERIVED)
    found = found[~derived | ~found.date.isin(pd.concat([exact.date, found.date[~derived]]))]
    stored = (found.series == "excess") & found.date.isin(before.index.intersection(after.index))
    found.loc[stored, "series"] = "last digits of returns"
    cells = pd.concat([exact, found.replace({"series": _WORDS})])
    groups = cells.groupby(["series", "asset"], dropna=False)
    table = groups.date.agg(first="min", last="max", dates="count").assign(largest_change=groups.change.max())
    table = table.reset_index().sort_values(["first", "series"], kind="stable", ignore_index=True)
    return Restated(table, unchecked.replace(_WORDS | {"excess": "early returns"}).unique().tolist())


def _names(assets: Iterable[object]) -> list[str]:
    return [str(asset) for asset in assets]


def _may_be_unshared(
    found: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame, unshared: pd.Index
) -> pd.Series:
    """Which changes may be no more than the data of assets that only one run has.

    Where that is one asset, its own changes are traced to it, so any other change is a real one.
    """
    theirs = pd.Series(False, found.index)
    for returns in (before, after):
        listed = returns.loc[:, returns.columns.isin(unshared)].notna().any(axis=1)
        if len(unshared) > 1 and listed.any():
            since = found.date.min() if listed.iloc[0] else listed.idxmax()
            theirs |= found.asset.isna() & ~found.series.isin(("cash", "cash_rates")) & (found.date >= since)
    return theirs


def _changed_returns(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    before, after = before.align(after, join="inner")
    old, new = before.to_numpy(float), after.to_numpy(float)
    change = np.abs(new - old)
    rows, assets = np.nonzero((change > _ROUNDING) | (np.isnan(old) != np.isnan(new)))
    cells = {"asset": before.columns[assets], "date": before.index[rows], "change": change[rows, assets]}
    return pd.DataFrame(cells | {"series": "returns"}).astype(_COLUMNS)


def _located(old: pd.DataFrame, new: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    changed = changed_digests(old, new)
    moves = ((changed[f"{sum_}_new"] - changed[f"{sum_}_old"]).to_numpy() for sum_ in ("digest", "locator"))
    assets = changed_assets(next(moves), next(moves), names)
    return changed[["series", "date"]].assign(asset=assets, change=np.nan).astype(_COLUMNS)
