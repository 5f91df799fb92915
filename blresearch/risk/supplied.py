"""`SuppliedRisk`: a risk model that was estimated elsewhere."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.components import Positive, component
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.spans import Span, default_window, to_bars
from blresearch.core.units import PERCENT
from blresearch.io import File, Schema, load, names
from blresearch.io.file import kept_until_changed
from blresearch.market import History, Panel
from blresearch.market.as_of import as_of
from blresearch.market.bars import usual_days
from blresearch.risk.base import CovarianceModel, RiskWalk
from blresearch.risk.covariance import Covariance, FactoredCovariance
from blresearch.risk.vendor_tables import Matrices, StackedInput, read_matrices

# Monthly variances are 12 times too small, and percent squared 10,000 times too large.
_PLAUSIBLE = (1 / 7, 30.0)
_GRACE_DAYS = 45


class VendorTables(NamedTuple):
    """The tables of a supplied model, as annual decimals."""

    covariances: Matrices
    """Those of the factors, or else of the assets."""
    exposures: Matrices | None = None
    specific: Matrices | None = None
    """Variances, as one row for each date."""


@component
class SuppliedRisk(CovarianceModel):
    """A vendor's dated factor model, or dated covariances, from frames or files.

    Each table is dated by when it was known, and its latest date is used. An asset that it does not cover on
    that date is not eligible. A table may also be a dict of frames by date.

    Parameters
    ----------
    exposures : DataFrame, path or File
        Rows of a date, an asset and a column for each factor. Or rows of a date, an asset, a factor and a
        value, where a pair that is left out is zero.
    factor_covariance : DataFrame, path or File
        Rows of a date, a factor and a column for each factor, or of a date, two factors and a value.
        One triangle is enough.
    specific_variance, specific_volatility : DataFrame, path or File
        One of the two, as date by asset or as rows of a date, an asset and a value.
    covariance : DataFrame, path or File
        In place of all those, the assets' own covariances, laid out as `factor_covariance` is.
    percent : bool
        Whether volatilities are in percent, and variances and covariances in percent squared.
    periods_per_year : float, optional
        252 if the variances are daily, or 12 if they are monthly. By default they are annual, and figures
        that are far from the market's own variances are an error.
    max_age : int or str, optional
        The age, in bars or as a span such as "6m", past which a table is too old to use, which is an error.
        The default is three of its usual gaps between dates, plus 45 days.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=3, years=2).load()
    >>> dated = {day: 252 * market.returns[:day].cov() for day in market.dates[100::20]}
    >>> bl.estimate_covariance(market, bl.SuppliedRisk(covariance=dated)).shape
    (3, 3)
    """

    exposures: StackedInput | None = None
    factor_covariance: StackedInput | None = None
    specific_variance: StackedInput | None = None
    specific_volatility: StackedInput | None = None
    covariance: StackedInput | None = None
    percent: bool = False
    periods_per_year: Positive | None = None
    max_age: Span | None = None

    def __post_init__(self) -> None:
        given = [table is not None for table in self._inputs]
        if given not in ([1, 1, 1, 0, 0], [1, 1, 0, 1, 0], [0, 0, 0, 0, 1]):
            raise ConfigError(
                "give exposures, factor_covariance and one of specific_variance and specific_volatility; "
                "or else covariance alone."
            )
        if any(isinstance(table, File) and table.percent is not None for table in self._inputs):
            raise ConfigError("give percent= here, and not to one of the files.")

    @property
    def dense(self) -> bool:  # type: ignore[override]
        return self.covariance is not None

    def start(self, periods_per_year: float) -> RiskWalk:
        return _SuppliedWalk(self._tables(), self.max_age)

    def first_row(self, panel: Panel) -> int:
        """The first bar by which every table has begun."""
        tables = self._tables()
        latest = max(filter(None, tables), key=lambda table: table.days[0])
        row = int(as_of(latest.days, panel).start[0])
        if row == len(panel.days):
            raise DataError(
                f"The dates in {latest.what} start on {latest.days[0]:%Y-%m-%d}, after the market's last, "
                f"{panel.day(-1)}. Using them earlier would be look-ahead."
            )
        _check_against_market(tables, panel, row, annual=self.periods_per_year is None)
        return row

    @property
    def _inputs(self) -> tuple[object, ...]:
        return (
            self.exposures,
            self.factor_covariance,
            self.specific_variance,
            self.specific_volatility,
            self.covariance,
        )

    def _tables(self) -> VendorTables:
        return kept_until_changed(self, self._inputs, self._read)

    def _read(self) -> VendorTables:
        scale = (self.periods_per_year or 1.0) / (PERCENT**2 if self.percent else 1.0)
        if self.covariance is not None:
            covariances = read_matrices(self.covariance, "supplied covariance")
            return VendorTables(covariances._replace(values=scale * covariances.values))
        factors = read_matrices(self.factor_covariance, "factor covariance")
        exposures = read_matrices(self.exposures, "exposures", factors.column_labels)
        squared = self.specific_volatility is None
        frame, what, stated, *_ = load(
            self.specific_variance if squared else self.specific_volatility, Schema("specific risk")
        )
        if stated and squared:
            raise DataError(
                f"The figures in {what} have percent signs. Give volatilities as specific_volatility=."
            )
        values = frame.to_numpy() if squared else frame.to_numpy() * np.abs(frame.to_numpy())
        values = values * ((self.periods_per_year or 1.0) if stated else scale)
        rows, labels = np.arange(len(frame) + 1), list(map(str, frame.columns))
        specific = Matrices(what, pd.DatetimeIndex(frame.index), rows, [""], labels, 0 * rows, None, values)
        return VendorTables(factors._replace(values=scale * factors.values), exposures, specific)


class _SuppliedWalk(RiskWalk):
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
        return self._risk.subset(self._places[assets])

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

        used = values if len(factors) == values.shape[1] else values[:, factors]

        def refuse(wrong: Mask, table: Matrices, date: int, message: str) -> None:
            if wrong.any():
                whose = listing(history.assets.index[assets[wrong]])
                raise DataError(message.format(f"for {whose} on {table.days[date]:%Y-%m-%d} in {table.what}"))

        broken = ~np.isfinite(used @ np.ones(len(factors)))
        refuse(
            broken, exposures, dates[1], "An exposure is blank or infinite {}. Write 0 where there is none."
        )
        refuse(
            np.count_nonzero(np.abs(np.delete(values, factors, axis=1)) > 0, axis=1) > 0,
            exposures,
            dates[1],
            "There is an exposure to a factor with no variance {}. Add the factor to that date's factor "
            "covariance.",
        )
        refuse(
            ~np.isfinite(variances) | (variances <= 0),
            specific,
            dates[2],
            "The specific risk is not a number above zero {}. Correct it, or leave it blank.",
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


def _check_against_market(tables: VendorTables, panel: Panel, first: int, annual: bool) -> None:
    """Refuse a model that covers few of the market's assets, or whose variances are in other units."""
    last = min(table.days[-1] for table in filter(None, tables))
    history = History(panel, max(first, int(panel.dates.searchsorted(last, "right")) - 1))
    lookup, members = _SuppliedWalk(tables, None), np.flatnonzero(history.tradable)
    assets = lookup.covered(history, members)
    if 2 * len(assets) < len(members):
        raise DataError(
            f"SuppliedRisk covers {len(assets)} of the {len(members)} assets on {history.date:%Y-%m-%d}. "
            f"It lacks {listing(panel.assets.index[np.setdiff1d(members, assets)])}. Check the identifiers, "
            "or keep the market to the assets that it covers."
        )
    bars = min(
        to_bars(default_window(panel.periods_per_year), panel.periods_per_year), int(history.age.max())
    )
    seasoned = assets[history.age[assets] >= bars]
    if not annual or bars < 12 or not len(seasoned):
        return
    realised: Array = panel.periods_per_year * history.window(bars)[:, seasoned].var(axis=0)
    claimed, usual = np.median(lookup.covariance(history, seasoned).variances), np.median(realised)
    if usual and not _PLAUSIBLE[0] < claimed / usual < _PLAUSIBLE[1]:
        raise DataError(
            f"The supplied model gives a typical asset a volatility of {claimed**0.5:.1%} a year, and its "
            f"returns have {usual**0.5:.1%}. Give SuppliedRisk percent=True for percent, and "
            "periods_per_year=252 for daily variances, 12 for monthly ones, or 1 if they are annual."
        )
