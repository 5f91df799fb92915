"""The tables that go with the prices, aligned to the market's bars and assets."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Mask
from blresearch.core.assets import Assets
from blresearch.core.errors import DataError, listing, suggestion
from blresearch.io import Schema, is_undated, load, names, units
from blresearch.io.dates import UndatedError
from blresearch.io.membership import read_categories, read_members
from blresearch.io.table import CAPS
from blresearch.market.as_of import Calendar, as_of
from blresearch.market.carrying import (
    Unit,
    by_first_use,
    carry_caps,
    carry_codes,
    carry_signal,
    check_unit,
    near_misses,
    traded_value,
)
from blresearch.market.listings import Delistings, Listings
from blresearch.market.panel import Dated

_DELISTING = Schema("delisting returns", (*names.DELISTING_RETURNS, "return"), kind="returns")
_VOLUMES = Schema(
    "volumes",
    ("tradedvalue", "valuetraded", "dollarvolume", "dlyprcvol", "volume", "pxvolume", "dlyvol", "vol"),
)


@dataclass(frozen=True)
class Aligner:
    """Lays tables over the market's bars and assets."""

    calendar: Calendar
    assets: Assets
    everything: Assets
    """The assets before any were selected. A name outside these is an error."""

    def _by_asset(self, table: pd.DataFrame, what: str, fill: object = np.nan) -> pd.DataFrame:
        if table.columns.equals(self.assets.index):
            return table
        spelt = names.respell(table.columns, self.everything.names)
        self.everything.locate(spelt, what)
        return table.set_axis(spelt, axis=1).reindex(columns=self.assets.names, fill_value=fill)

    def caps(self, value: object, lag: int | str, listings: Listings) -> Array:
        """The latest cap of each asset that was published by each bar, moved with its price since."""
        remedy = (
            "One set of caps for every date would put today's winners into the past, which is look-ahead. "
            "Give a table of date by asset; or, if constant weights are meant, use the prior FixedWeights."
        )
        if is_undated(value):
            raise DataError(f"The caps have no dates. {remedy}")
        try:
            table, what, _ = load(value, CAPS.of(self.everything.names))
        except UndatedError as error:
            raise DataError(f"{error} {remedy}") from None
        units.check_not_negative(table, "cap", what)
        table = self._by_asset(table, what)
        self.calendar.note_early_end(table.index, "stale_caps", what, "moves with prices through")
        if len(table) > 12 and all(table.iloc[0].equals(table.iloc[at]) for at in (len(table) // 2, -1)):
            self.calendar.note(None, "constant_caps", None, f"The values in {what} never change. {remedy}")
        return carry_caps(table, what, lag, self.calendar, listings)

    def volumes(
        self, value: object, unit: Unit | None, prices: Array | None, caps: Array | None
    ) -> NDArray[np.float32]:
        """The value of each asset that was traded in each bar."""
        if is_undated(value) or isinstance(value, Real):
            raise DataError("The volumes have no dates. Give a table of the value traded, by date and asset.")
        table, what, _ = load(value, _VOLUMES.of(self.everything.names))
        units.check_not_negative(table, "volume", what)
        table = self._by_asset(table, what)
        traded = traded_value(table, what, unit, self.calendar, prices)
        if unit is None:
            check_unit(table, what, traded, caps, self.calendar.periods_per_year)
        return traded

    def category(self, name: str, value: object, aliases: Mapping[str, str]) -> tuple[Dated, tuple[str, ...]]:
        """The code of each asset's latest label on each bar, and the labels."""
        what = f"the category {name!r}"
        table, spellings = read_categories(name, value, what, self.everything, aliases)
        table = self._by_asset(table, what, -1).astype(np.int16)
        carried = carry_codes(table.to_numpy())
        changed = np.append(True, (carried[1:] != carried[:-1]).any(axis=1))
        dated = self.calendar.join(table.index[changed], what).take(carried[changed], -1)
        codes, labels = by_first_use(dated.values, spellings)
        for rare, common in near_misses(codes, labels):
            detail = (
                f"In {what}, {rare!r} is a group of its own. If it means {common!r}, give "
                f'category_aliases={{"{rare}": "{common}"}}.'
            )
            self.calendar.note(None, "similar_labels", None, detail)
        if len(lacking := self.assets.index[codes[-1] < 0]):
            detail = f"There is no label in {what} for {len(lacking):,} of the assets: {listing(lacking)}."
            self.calendar.note(None, "no_label", None, detail)
        return Dated(codes, dated.rows), labels

    def signal(self, name: str, value: object, lag: int | str, max_age: int | None) -> tuple[Dated, pd.Index]:
        """A signal and its columns: the market's assets if it names any of them, else its own."""
        what = f"the signal {name!r}"
        if is_undated(value):
            raise DataError(
                f"There are no dates in {what}, which would be look-ahead. Date each value by when it was "
                f"known."
            )
        if isinstance(value, pd.Series) and value.name is None:
            value = value.rename(name)
        table, source, _ = load(value, Schema(f"signal {name!r}", generic=(names.plain(name), "value")))
        infinite = np.isinf(table.to_numpy())
        if infinite.any():  # Ratios divide by zero now and then.
            detail = f"Infinite values in {what} count as missing: {units.first_cell(table, infinite)}."
            self.calendar.note(table.index[infinite.any(axis=1)][0], "infinite_signal", None, detail)
            table = table.mask(infinite)
        units.extremes(table, source)
        columns = table.columns.rename(None)
        by_asset = columns.equals(self.assets.index) or any(
            label in self.everything for label in names.respell(columns, self.everything.names)
        )
        expires = max_age is not None or (by_asset and len(table) > 1)
        fate = "is too old to last until" if expires else "is carried on to"
        self.calendar.note_early_end(table.index, "stale_signal", what, fate)
        if by_asset:
            table, columns = self._by_asset(table, what), self.assets.index
        elif len(columns) == len(self.everything) > 6:
            detail = (
                f"No column of {what} names an asset (its first is {str(columns[0])!r}), so it is kept as "
                "market-wide series. If it is meant per asset, label it as the prices are."
            )
            self.calendar.note(None, "unmatched_signal", None, detail)
        return carry_signal(table, source, lag, self.calendar, max_age, expires), columns

    def members(self, value: object, all_priced: bool) -> Mask:
        """Whether each asset is in the universe on each bar. None is, before the first date given.

        A name that has no prices is passed over if it is never a member meanwhile, or unless `all_priced`.
        """
        if is_undated(value) or isinstance(value, list | tuple | set):
            raise DataError(
                "The members have no dates. Give a table of date by asset, or each asset's start and end. "
                "To keep a fixed list, use assets=."
            )
        what, table = "the members", read_members(value, self.everything)
        joined, spelt = (
            self.calendar.join(table.index, what),
            names.respell(table.columns, self.everything.names),
        )
        priced = np.array([name in self.everything for name in spelt])
        lacking = table.columns[
            ~priced & table.iloc[np.unique(joined.rows[joined.rows >= 0])].any().to_numpy()
        ]
        if all_priced and len(lacking):
            hint = suggestion(lacking[0], self.everything.names)
            raise DataError(
                f"Unknown assets in the members: {listing(lacking)}. {hint} "
                "Leaving out members that have no prices flatters returns. To do so anyway, give "
                'skip_checks=["unpriced_members"].'
            )
        flags = self._by_asset(table.loc[:, priced], what, False).to_numpy(bool)
        members: Mask = joined.take(flags, False)[:]
        if not members.any():
            raise DataError("No asset is a member on any of the market's dates. Check the dates in members=.")
        return members

    def delistings(
        self, value: object, own: pd.DataFrame | None, values: Array, are_prices: bool
    ) -> Delistings:
        """The `delisting_returns` argument, and those that came in the table of prices or returns."""
        what, assumed = "delisting_returns", np.zeros(len(self.assets))
        stated: dict[int, dict[int, float]] = {}
        if own is not None:
            own = own.loc[:, own.columns.isin(self.everything.index)]
            self._place(stated, own, "the table's delisting returns")
        if isinstance(value, Real):
            assumed[:] = float(value)
        elif is_undated(value):
            assumed = self.everything.vector(value, what, 0.0)[
                self.everything.locate(self.assets.names, what)
            ]
        elif value is not None:
            table, what, _ = load(value, _DELISTING)
            for asset, row in self._place(stated, table, what):
                today, after = (
                    values[row : row + 2, asset].tolist() if row + 1 < len(values) else (np.nan,) * 2
                )
                if after == after and today == today and after != (today if are_prices else 0):
                    raise DataError(
                        f"In {what}, {self.assets.names[asset]!r} has a return on "
                        f"{self.calendar.dates[row]:%Y-%m-%d}, but its prices do not stop then. Date it on "
                        "the last price or after, or give it by asset."
                    )
        _check_losses(assumed, what)
        return Delistings(assumed, stated)

    def _place(
        self, stated: dict[int, dict[int, float]], table: pd.DataFrame, what: str
    ) -> list[tuple[int, int]]:
        """Add each return to `stated` on the first bar that knows it, and list those assets and rows."""
        values, dates = self._by_asset(table, what).to_numpy(), self.calendar.dates
        _check_losses(values[values == values], what)
        joined = as_of(table.index, self.calendar)
        rows, placed = joined.start, []
        inside = (joined.known >= dates[0]) & (rows < len(dates))
        for at, asset in np.argwhere((values == values) & inside[:, None]).tolist():
            stated.setdefault(asset, {})[int(rows[at])] = values[at, asset]
            placed.append((asset, int(rows[at])))
        return placed


def _check_losses(values: Array, what: str) -> None:
    for value in values[~np.isfinite(values) | (values < -1)][:1]:
        raise DataError(
            f"A return in {what} is {value:g}. Give decimals, no lower than -1: -0.3 is a loss of 30%."
        )
