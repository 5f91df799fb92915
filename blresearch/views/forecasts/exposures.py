"""What a score can be made neutral to: categories, signals and beta."""

from collections.abc import Sequence

import numpy as np

from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import DataError, suggestion
from blresearch.market import History, Panel

BETA = "beta"


def first_exposed_row(names: Sequence[str], panel: Panel) -> int:
    """The first bar on which all the exposures are known. A name that is none of them is an error."""
    for name in names:
        if name not in (known := [BETA, *panel.categories, *panel.signals]):
            raise DataError(
                f'neutral_to has {name!r}, which is not "beta", a category or a signal of the market. '
                f"{suggestion(name, known)}"
            )
    return max((panel.signals[name].first_known for name in names if name in panel.signals), default=0)


def exposures(names: Sequence[str], history: History, assets: Positions, returns: Array) -> Array:
    """Asset by exposure, starting with a constant. `returns` are the assets' recent ones, for their betas."""
    columns, market = [np.ones((len(assets), 1))], history.past
    first_exposed_row(names, market)
    for name in names:
        if name in market.categories:
            codes = history.latest_category(name)[0][assets]
            columns.append(codes[:, None] == np.unique(codes))
            continue
        values = (
            _signal(name, history)[assets] if name in market.signals else _betas(history, assets, returns)
        )
        if not np.isnan(values).all():  # An asset without a value counts as an average one.
            gaps = np.nan_to_num(values - np.nanmean(values))
            columns.append(gaps[:, None] / (gaps.std() or 1))
    return np.hstack(columns)


def residuals(values: Array, columns: Array) -> Array:
    """What a regression on the `columns` leaves of the `values`."""
    return values - columns @ np.linalg.lstsq(columns, values, 1e-10)[0]


def _signal(name: str, history: History) -> Array:
    values, by_asset = history.latest_signal(name)
    if not by_asset:
        raise DataError(f"neutral_to needs a value for each asset, and the signal {name!r} is not by asset.")
    return values


def _betas(history: History, assets: Positions, returns: Array) -> Array:
    """Up to a common scale, to the assets' own market: by caps if there are any, or else equal."""
    weights = (
        np.zeros(len(assets)) if history.latest_caps is None else np.nan_to_num(history.latest_caps[assets])
    )
    market = returns @ weights if weights.any() else returns.sum(axis=1)
    return (market - market.mean()) @ returns
