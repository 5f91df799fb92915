"""Whether and where a market has changed: the one record that resuming, updating and `diff` compare.

A run stores two checksums of each series on each date, as the table `data_digests`, and not the market.

Each known cell is hashed together with its asset's name. A date's `digest` is the sum of its hashes, so it
does not depend on the order of the assets, nor on those that have no data yet. Its `locator` is the same sum
with each hash multiplied by its asset's key. If one cell changes, the locator therefore moves by that key
times the move of the digest, which names the asset. All of this arithmetic is modulo 2⁶⁴.
"""

import hashlib
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from blresearch.core.arrays import Mask
from blresearch.core.components.identity import json_digest
from blresearch.market import Panel
from blresearch.results.record import Record
from blresearch.results.schemas import Columns, make, plain

_CHUNK_CELLS = 100_000
Hashes = NDArray[np.uint64]
_ROUNDING = 1e-13  # Stored returns are excess returns plus cash, which leaves this much noise.
_WORDS = {"excess": "returns", "cash": "cash returns", "cash_rates": "cash rate", "tradable": "membership"}
_WORDS |= {"exchange_rates": "exchange rates", "local_returns": "local returns"}
# These follow from other series, and are named only on dates on which nothing else changed.
_DERIVED = {"observed", "priced", "delisted", "resumed", "age", "years", "cash_rates", "tradable"}
_DERIVED |= {"local_returns", "carry"}
_RETURNS = ("excess", "local_returns", "carry")  # Zero where unknown.
_COLUMNS = {"series": "str", "asset": "str", "date": "datetime64[us]", "change": "float64"}


class MarketDigests:
    """The checksums of a market, or those that it would have `without` some of its assets."""

    def __init__(self, panel: Panel, without: Collection[str] = ()) -> None:
        self._panel, self._without = panel, without

    @cached_property
    def _by_series(self) -> dict[str, Hashes]:
        return dict(_sums_by_series(self._panel, self._without))

    def columns(self) -> Iterator[Columns]:
        """The table `data_digests`, a series at a time."""
        for name, sums in self._by_series.items():
            digest, locator = sums.view(np.int64)
            yield {"date": self._panel.days, "series": name, "digest": digest, "locator": locator}

    def frame(self) -> pd.DataFrame:
        """That table, as a run folder gives it."""
        return plain(pa.concat_tables(make("data_digests", part) for part in self.columns())).to_pandas()

    def overall(self) -> str:
        """One digest of every date's, and of the labels and their order, which those leave out."""
        panel = self._panel
        signals = {name: list(map(str, columns)) for name, columns in panel.signal_columns.items()}
        labels = [panel.assets.names, panel.periods_per_year, signals, panel.category_labels]
        if panel.staggered is not None or panel.unsmoothed:
            labels.append([panel.staggered, panel.unsmoothed])
        arrays = [panel.days, *self._by_series.values()]
        return json_digest([labels, [hashlib.sha256(each.tobytes()).hexdigest() for each in arrays]])

    def unchanged_bars(self, old: Record) -> int:
        """The number of bars at the start of the market that are as they were in an earlier run."""
        stored, days = old.table("data_digests"), self._panel.days
        dates = stored.date.unique().to_numpy()[: len(days)]
        changed = _changed_digests(stored, self.frame()).date.unique().to_numpy()
        moved = np.flatnonzero(dates != days[: len(dates)])
        return int(min([len(dates), *moved[:1], *days.searchsorted(changed)]))


def _sums_by_series(panel: Panel, without: Collection[str]) -> Iterator[tuple[str, Hashes]]:
    assets = _keys(panel.assets.names, without)
    for field in fields(panel):
        values = getattr(panel, field.name)
        if isinstance(values, np.ndarray) and values.ndim == 1:
            yield field.name, _sums(values[:, None], _keys([""]))
        elif isinstance(values, np.ndarray):
            yield field.name, _sums(values, assets, panel.observed if field.name in _RETURNS else None)
    for name, table in panel.signals.items():
        yield f"signal {name}", _sums(table.values, _keys(panel.signal_columns[name], without))[:, table.rows]
    for name, table in panel.categories.items():
        # Each label becomes a number of its own, whatever its code. The code -1 takes the NaN at the end.
        numbers = np.append(_keys(panel.category_labels[name]) >> np.uint64(11), np.nan)
        yield f"category {name}", _sums(numbers[table.values], assets)[:, table.rows]


def _keys(names: Iterable[Hashable], without: Collection[str] = ()) -> Hashes:
    """A hash of each name. Those to be left out have zero."""
    texts = np.array([str(name) for name in names], object)
    return pd.util.hash_array(texts) * ~pd.Index(texts).isin(without)


def _sums(values: NDArray[Any], keys: Hashes, known: Mask | None = None) -> Hashes:
    """The digests and the locators of the rows. NaN is unknown, as is zero among flags and counts."""
    sums, step = np.empty((2, len(values)), np.uint64), max(_CHUNK_CELLS // len(keys), 1)
    for rows in (slice(start, start + step) for start in range(0, len(values), step)):
        block = values[rows]
        if block.dtype.kind == "f":
            bits = (block.astype(float) + 0.0).view(np.uint64)  # Adding zero turns −0 into 0.
            hashes = pd.util.hash_array((bits ^ keys).ravel()).reshape(block.shape)
            hashes *= ~np.isnan(block) if known is None else known[rows]
            hashes[:, keys == 0] = 0
        else:
            hashes = block.astype(np.uint64) * keys
        sums[:, rows] = hashes.sum(axis=1), hashes @ keys
    return sums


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
    before, after = (run.by_asset("return", "market").rename(columns=str) for run in (old, new))
    added = after.columns.difference(before.columns)
    if panel is not None and len(added):
        digests, after = MarketDigests(panel, added).frame(), after.drop(columns=added)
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


def _changed_digests(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The dates and series that two `data_digests` tables share and disagree on, with both sides' sums."""
    both = old.merge(new, on=["date", "series"], suffixes=("_old", "_new"))
    return both[both.digest_old != both.digest_new]


def _located(old: pd.DataFrame, new: pd.DataFrame, assets: pd.Index) -> pd.DataFrame:
    """Each change, with the asset whose cell explains all of it, if there is one."""
    changed, keys = _changed_digests(old, new), _keys(assets)
    moves = changed[["digest_new", "locator_new"]] - changed[["digest_old", "locator_old"]].to_numpy()
    found = [
        next(iter(assets[keys * digest == locator]), None)
        for digest, locator in moves.to_numpy(np.int64).view(np.uint64)
    ]
    return changed[["series", "date"]].assign(asset=found, change=np.nan).astype(_COLUMNS)
