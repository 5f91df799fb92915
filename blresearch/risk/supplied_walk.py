"""A supplied risk model walked through time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Positions
from blresearch.core.errors import DataError, listing
from blresearch.io import names
from blresearch.market import History
from blresearch.market.as_of import as_of
from blresearch.market.bars import usual_days
from blresearch.risk.base import RiskWalk
from blresearch.risk.covariance import Covariance, FactoredCovariance
from blresearch.risk.vendor_tables import Matrices

_GRACE_DAYS = 45


class VendorTables(NamedTuple):
    """The tables of a supplied model, as annual decimals."""

    covariances: Matrices
    """Those of the factors, or else of the assets."""
    exposures: Matrices | None = None
    specific: Matrices | None = None
    """Variances, as one row for each date."""


class SuppliedWalk(RiskWalk):
    """Finds each table's latest date, and builds the covariance once for each combination of them."""

    def __init__(self, tables: VendorTables, max_age: int | str | None) -> None:
        self._max_age, self._tables = max_age, tables
        self._dates: list[int] = []
        self._positions: list[Positions] = []
        self._rows: list[Positions] = []

    def covered(self, history: History, candidates: Positions) -> Positions:
        covariances, exposures, specific = self._tables
        tables = [table for table in self._tables if table is not None]
        # A new history of the same market, as in an audit, may have more bars than the last.
        if not self._rows or len(self._rows[0]) != len(history.market.dates):
            self._rows = [as_of(table.days, history.market).rows for table in tables]
        dates = [int(rows[history.row]) for rows in self._rows]
        if min(dates) < 0:
            return candidates[:0]
        for table, date in zip(tables, dates, strict=True):
            self._check_age(table, date, history)
        if not self._positions:
            named = (
                [covariances.column_labels]
                if exposures is None or specific is None
                else [exposures.row_labels, specific.column_labels]
            )
            self._positions = [
                _in_market(labels, history, table.what)
                for labels, table in zip(named, tables[-len(named) :], strict=True)
            ]
        if dates != self._dates:
            assets, self._risk = (
                self._dense(dates[0]) if exposures is None else self._factored(history, *dates)
            )
            self._places, self._dates = np.full(len(history.assets) + 1, -1), dates
            self._places[assets] = np.arange(len(assets))
        return candidates[self._places[candidates] >= 0]

    def covariance(self, history: History, assets: Positions) -> Covariance:
        places = self._places[assets]
        return self._risk if np.array_equal(places, np.arange(len(self._risk))) else self._risk.subset(places)

    def _check_age(self, table: Matrices, date: int, history: History) -> None:
        age = (history.date - table.days[date]).days
        if self._max_age is not None:
            most = 365.25 * history.bars(self._max_age) / history.periods_per_year
        else:
            most = (
                3 * usual_days(table.days) + _GRACE_DAYS
                if age > _GRACE_DAYS and len(table.days) > 1
                else np.inf
            )
        if age > most:
            raise DataError(
                f"The latest date in {table.what} is {table.days[date]:%Y-%m-%d}, which is too old. "
                "Update it, end the market sooner, or give SuppliedRisk a longer max_age."
            )

    def _dense(self, date: int) -> tuple[Positions, Covariance]:
        kept, risk = self._tables.covariances.covariance_on(date)
        # An asset with no variance would take all of a portfolio that is built on risk.
        return np.where(risk.variances > 0, self._positions[0][kept], -1), risk

    def _factored(self, history: History, *dates: int) -> tuple[Positions, Covariance]:
        covariances, exposures, specific = self._tables
        assert exposures is not None and specific is not None
        factors, common = covariances.covariance_on(dates[0])
        rows, values = exposures.on(dates[1], absent=0.0)
        assets, variances = self._positions[0][rows], np.full(len(history.assets) + 1, np.nan)
        variances[self._positions[1]] = specific.on(dates[2])[1][0]
        blank = np.flatnonzero(~np.isfinite(values @ np.ones(values.shape[1])))
        kept = (assets >= 0) & ~np.isnan(variances[assets])
        kept[blank] &= ~np.isnan(values[blank]).all(axis=1)
        assets, values, variances = (
            assets[kept],
            values if kept.all() else values[kept],
            variances[assets[kept]],
        )

        def refuse(wrong: Any, problem: str, table: Matrices, date: int, remedy: str) -> None:
            if wrong.any():
                whose = listing(history.assets.index[assets[wrong]])
                raise DataError(
                    f"{problem} for {whose} on {table.days[date]:%Y-%m-%d} in {table.what}. {remedy}"
                )

        used = values if len(factors) == values.shape[1] else values[:, factors]
        unused = np.delete(values, factors, axis=1)
        refuse(
            ~np.isfinite(used @ np.ones(len(factors))),
            "An exposure is blank or infinite",
            exposures,
            dates[1],
            "Write 0 where there is none.",
        )
        refuse(
            (np.abs(unused) > 0).any(axis=1),
            "There is an exposure to a factor with no variance",
            exposures,
            dates[1],
            "Add the factor to that date's factor covariance.",
        )
        refuse(
            ~np.isfinite(variances) | (variances <= 0),
            "The specific risk is not a number above zero",
            specific,
            dates[2],
            "Correct it, or leave it blank.",
        )
        labels = [exposures.column_labels[at] for at in factors]
        return assets, FactoredCovariance(used, common.matrix, variances, labels)


def _in_market(labels: list[str], history: History, what: str) -> Positions:
    """The position of each label among the market's assets, or -1."""
    known = pd.Index(history.assets.names, dtype=object)
    if ((positions := known.get_indexer(labels)) < 0).any():
        positions = known.get_indexer(names.respell(labels, known))
    if (positions < 0).all():
        raise DataError(
            f"No asset of {what} is in the market: it has {listing(labels, 3)}, and the market has "
            f"{listing(history.assets.names, 3)}. Use the same identifiers in both."
        )
    return positions
