"""The models of an evaluation, and their forecasts on its dates."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.backtest.execute import forecast
from blresearch.core.arrays import Array, Positions
from blresearch.core.assets import Assets
from blresearch.core.components import key
from blresearch.core.errors import ConfigError, Error
from blresearch.market import Panel
from blresearch.results.skill import ForecastHistory
from blresearch.views.forecasts.calling import (
    as_list,
    as_model,
    first_row_of,
    model_names,
    models_of,
    with_lag,
)
from blresearch.views.forecasts.signal import Signal, as_input
from blresearch.views.forecasts.views import Views


class Model(NamedTuple):
    """One distinct forecaster. `frame` is the plain wide table that it was made from, if any."""

    name: str
    forecaster: Any
    frame: pd.DataFrame | None


def named_models(models: Any, assets: Assets) -> list[Model]:
    """The separate models in one forecaster, signal's name or table, or in a list or dict of them."""
    given = models.items() if isinstance(models, Mapping) else [(None, each) for each in as_list(models)]
    found: dict[Any, tuple[str | None, Any, pd.DataFrame | None]] = {}
    seen: Counter[str | None] = Counter()
    for name, each in given:
        if isinstance(each, pd.Series):  # By date and asset, as alphalens has it, or one asset's by date.
            name = each.name if name is None else name
            each = each.unstack() if each.index.nlevels == 2 else each.to_frame()
        frame = each if _is_plain(each, assets) else None
        parts = models_of(as_input(each)) if frame is None else [as_model(as_input(each))]
        for part, own in zip(parts, model_names(parts), strict=True):
            label = None if name is None else str(name) if len(parts) == 1 else f"{name}: {own}"
            seen[label] += 1
            label = f"{label} #{seen[label]}" if label and seen[label] > 1 else label
            found.setdefault(label or key(part), (label, part, frame))
    if not found:
        raise ConfigError("There is no model to evaluate. Give forecasters, names of signals, or tables.")
    unnamed = [part for label, part, _ in found.values() if label is None]
    names = iter(model_names(unnamed, [label for label, _, _ in found.values() if label]))
    return [Model(label or next(names), part, frame) for label, part, frame in found.values()]


def _is_plain(table: Any, assets: Assets) -> bool:
    """Whether it is a frame of numbers, by distinct dates and assets of the market, that needs no reading."""
    if not isinstance(table, pd.DataFrame) or not isinstance(table.index, pd.DatetimeIndex):
        return False
    labelled = table.index.tz is None and table.index.is_unique and table.columns.is_unique and table.size > 0
    numeric = all(kind.kind in "fiu" for kind in table.dtypes)
    return labelled and numeric and all(name in assets.index for name in table.columns)


def forecasts_of(model: Model, panel: Panel, rows: Positions, lag: int) -> ForecastHistory:
    """A model's forecasts on `rows`, for the assets that can be traded there, `lag` bars later."""
    if (table := _whole_table(model, panel, rows)) is not None:
        return ForecastHistory([Views(values) for values in table], panel.tradable[rows])
    begun = rows[rows >= first_row_of(model.forecaster, panel)]
    made = forecast(panel, 0, with_lag(model.forecaster, lag, panel.periods_per_year), begun.tolist(), None)[
        1
    ]
    if isinstance(made, Error):
        raise made
    stated = [views for views in made.values() if views is not None and views.statements]
    if stated and all(np.isnan(views.values).all() for views in stated):
        raise ConfigError(
            "Rankings, and views on categories, factors or risk, take their meaning from a strategy. Run "
            "them in a study, and read its view_scorecard."
        )
    return ForecastHistory([made.get(row) for row in rows.tolist()], panel.tradable[rows])


def _whole_table(model: Model, panel: Panel, rows: Positions) -> Array | None:
    """Date by asset at one stroke: for a signal, or a plain wide frame with a row for each of the dates."""
    forecaster, frame = model.forecaster, model.frame
    if type(forecaster) is Signal and forecaster.units != "total":
        values, columns = panel.signal(forecaster.signal)
        return forecaster.scale * values[rows] if columns.equals(panel.assets.index) else None
    days = panel.dates[rows]
    if frame is None or not days[days >= frame.index.min()].isin(frame.index).all():
        return None
    table = frame.reindex(index=days, columns=panel.assets.index).to_numpy(float, na_value=np.nan)
    return None if np.isinf(table).any() or np.isnan(table).all() else table
