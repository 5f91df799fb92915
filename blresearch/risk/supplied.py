"""`SuppliedRisk`: a risk model that was estimated elsewhere."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array
from blresearch.core.components import Positive, component
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.spans import Span, default_window, to_bars
from blresearch.core.units import PERCENT
from blresearch.io import File, Schema, load
from blresearch.io.file import version_of
from blresearch.market import History, Panel
from blresearch.market.as_of import as_of
from blresearch.risk.base import CovarianceModel, RiskWalk
from blresearch.risk.supplied_walk import SuppliedWalk, VendorTables
from blresearch.risk.vendor_tables import Matrices, StackedInput, read_matrices

# Monthly variances are 12 times too small, and percent squared 10,000 times too large.
_PLAUSIBLE = (1 / 7, 30.0)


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
        return SuppliedWalk(self._tables(), self.max_age)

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
    def _inputs(self) -> tuple[Any, ...]:
        return (
            self.exposures,
            self.factor_covariance,
            self.specific_variance,
            self.specific_volatility,
            self.covariance,
        )

    @cached_property
    def _kept(self) -> dict[str, Any]:
        """The tables as last read. They travel to workers, which may not have the files."""
        return {}

    def _tables(self) -> VendorTables:
        kept, versions = self._kept, [version_of(table) for table in self._inputs if isinstance(table, File)]
        if not kept or (all(versions) and kept["versions"] != versions):
            kept.update(tables=self._read(), versions=versions)
        return kept["tables"]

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


def _check_against_market(tables: VendorTables, panel: Panel, first: int, annual: bool) -> None:
    """Refuse a model that covers few of the market's assets, or whose variances are in other units."""
    last = min(table.days[-1] for table in filter(None, tables))
    history = History(panel, max(first, int(panel.dates.searchsorted(last, "right")) - 1))
    lookup, members = SuppliedWalk(tables, None), np.flatnonzero(history.tradable)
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
