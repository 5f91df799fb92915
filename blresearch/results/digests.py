"""The `data_digests` table, which shows later where a market was restated without storing the market.

Each known cell is hashed together with its asset's name. A date's `digest` is the sum of its hashes, so it
does not depend on the order of the assets, nor on those that have no data yet. Its `locator` is the same sum
with each hash multiplied by its asset's key. If one cell changes, the locator therefore moves by that key
times the move of the digest, which names the asset. All of this arithmetic is modulo 2⁶⁴.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from blresearch.core.arrays import Mask
from blresearch.market import Panel
from blresearch.results.run import Run
from blresearch.results.schemas import make, plain

_CHUNK_CELLS = 100_000
Hashes = NDArray[np.uint64]


def data_digests(run: Run) -> Iterator[pa.Table]:
    """For each series of the market, a row for each date."""
    return _tables(run.panel, ())


def digest_frame(panel: Panel, without: Collection[str] = ()) -> pd.DataFrame:
    """The `data_digests` that a run on this market would store, were it `without` some of its assets."""
    return plain(pa.concat_tables(_tables(panel, without))).to_pandas()


def _tables(panel: Panel, without: Collection[str]) -> Iterator[pa.Table]:
    for name, sums in _sums_by_series(panel, without):
        digest, locator = sums.view(np.int64)
        columns = {"date": panel.days, "series": name, "digest": digest, "locator": locator}
        yield make("data_digests", len(digest), columns)


def changed_assets(
    digest_moves: NDArray[np.int64], locator_moves: NDArray[np.int64], assets: Iterable[Hashable]
) -> list[str | None]:
    """For each date that changed, the asset whose cell explains all of the change, if there is one."""
    names = np.array([str(asset) for asset in assets], object)
    keys, digests, locators = _keys(names), digest_moves.view(np.uint64), locator_moves.view(np.uint64)
    return [
        next(iter(names[keys * one == other]), None) for one, other in zip(digests, locators, strict=True)
    ]


def _sums_by_series(panel: Panel, without: Collection[str]) -> Iterator[tuple[str, Hashes]]:
    assets = _keys(panel.assets.names, without)
    for field in fields(panel):
        values = getattr(panel, field.name)
        if isinstance(values, np.ndarray) and values.ndim == 1:
            yield field.name, _sums(values[:, None], _keys([""]))
        elif isinstance(values, np.ndarray):
            yield field.name, _sums(values, assets, panel.observed if field.name == "excess" else None)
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
