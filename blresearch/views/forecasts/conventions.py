"""What any source of forecasts means: excess, total or alpha; percent or decimals; and its assets' names."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast, get_args

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, DataError, listing, suggestion
from blresearch.core.units import check_typical, typical_size
from blresearch.io.forecast_columns import Units
from blresearch.market import History
from blresearch.views.forecasts.views import Views

_CROSS_SECTION = 3  # Fewer forecasts than this on a date say nothing about how they were centred.
_LEAST_PREMIUM = 0.01  # A year. Excess returns of risky assets average more than this.
_LEVEL_TO_SPREAD = 0.25
_FEWEST_FORECASTS = 36


def units_of(forecaster: object) -> Units | None:
    """What a forecaster says its values are measured from. A number is another setting with that name."""
    units = getattr(forecaster, "units", None)
    if isinstance(units, str) and units not in get_args(Units):
        raise ConfigError(f"Its units must be one of {listing(get_args(Units))}, not {units!r}.")
    return cast(Units, units) if isinstance(units, str) else None


def in_units(views: Views, units: Units | None, history: History) -> Views:
    """Views as a model gave them, as excess returns or as alphas."""
    if units == "total":
        cash = history.past.cash_rates[-1]
        return replace(
            views, values=views.values - cash * (1 if views.picks is None else views.picks.sum(axis=1))
        )
    return replace(views, over_prior=True) if units == "alpha" else views


def check_not_percent(values: Array, years: float, what: str) -> Mask:
    """Refuse forecasts over `years` whose usual size is that of percent, and mark any lone such values."""
    usual = typical_size(values[values != 0])
    remedy = "Or give percent=True. For ranks or z-scores, use Score. If that is right, give percent=False."
    # Even a forecast as noisy as the return itself is usually well under this.
    check_typical(f"the forecasts in {what}", usual, 0.75 * max(years, years**0.5), remedy)
    return np.abs(values) > max(1, 50 * usual)


def check_not_demeaned(
    values: Array, what: str, remedy: str = 'Give units="alpha"', fewest_dates: int = 1
) -> None:
    """Ask for the units of annual forecasts, date by asset, whose average on each date is about zero.

    Taken as excess returns, they would say that no asset earns a premium, which is a bet against beta.
    Call this only if the units were not stated. A few forecasts, or those of under `fewest_dates`, may
    average about zero by chance, and are questioned only if they do so exactly.
    """
    values = values[np.count_nonzero(~np.isnan(values), axis=1) >= _CROSS_SECTION]
    values = values[:: len(values) // 256 + 1]
    if not len(values):
        return
    levels, spread = np.nanmean(values, axis=1), np.nanstd(values, axis=1).mean()
    distinct = np.unique(np.nan_to_num(values, nan=np.inf), axis=0)
    few = len(values) < fewest_dates or np.isfinite(distinct).sum() < _FEWEST_FORECASTS
    if few and np.abs(levels).max() > 1e-6 * spread:
        return
    if abs(levels.mean()) < _LEAST_PREMIUM and np.abs(levels).mean() <= _LEVEL_TO_SPREAD * spread:
        raise DataError(
            f"The forecasts in {what} average zero across the assets, as alphas do. As excess returns they "
            f'would be a bet against the market. {remedy} to add them to the prior, or units="excess" if '
            "you do expect no premium."
        )


def locate_known(labels: Iterable[object], assets: Assets, what: str) -> tuple[Positions, tuple[str, ...]]:
    """The position of each label among the assets, or -1, and the labels that are outside the market.

    A model may cover more than the market. If fewer than half of the shorter list match, the names are more
    likely spelt in another way, and that is an error.
    """
    names = [str(label) for label in labels]
    inside = np.array([name in assets for name in names], bool)
    outside = tuple(name for name in names if name not in assets)
    if 2 * inside.sum() < min(len(names), len(assets)):
        raise DataError(
            f"Unknown assets in {what}: {listing(outside)}. Only {inside.sum()} of its {len(names)} names "
            f"are among the market's {len(assets)}. {suggestion(outside[0], assets.names)}"
        )
    positions = np.full(len(names), -1, np.intp)
    positions[inside] = assets.locate([name for name in names if name in assets], what)
    return positions, outside
