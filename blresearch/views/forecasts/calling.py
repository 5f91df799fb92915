"""Any forecaster as a model in a run: its name, when it can start, and its views. A user's is read here."""

import dataclasses
import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, TypeGuard, TypeVar, cast

import numpy as np
import pandas as pd
from pydantic import PlainValidator

from blresearch.adapter import Adapter, cause_of, fresh_copy, implements, stated_warmup
from blresearch.core.assets import Assets
from blresearch.core.components import component, fields_of, is_component, key, label
from blresearch.core.errors import ConfigError, DataError, Error, ForecasterError, listing
from blresearch.core.spans import lag_bars
from blresearch.core.units import typical_size
from blresearch.market import Event, History, Panel
from blresearch.market.panel import row_after
from blresearch.protocols import Forecaster
from blresearch.views.forecasts.base import BuiltInForecaster, ForecastModel, Learner
from blresearch.views.forecasts.baskets import Baskets
from blresearch.views.forecasts.conventions import check_not_demeaned, in_units, locate_known, units_of
from blresearch.views.forecasts.subjective import StatedView
from blresearch.views.forecasts.views import Importances, Views, check_names, stack

_LARGEST_USUAL = 1.5
_FEWEST_DATES = 12
_Value = TypeVar("_Value")
_Rows = TypeVar("_Rows", pd.Series, pd.DataFrame)
_COLUMNS = ("value", "standard_error", "variance", "confidence")


@component
class UsersForecaster(Adapter, ForecastModel):
    """Calls `own.forecast(history)` on each date."""

    method: ClassVar[str] = "forecast"
    failed: ClassVar[str] = "Forecaster {name} failed on {date:%Y-%m-%d}."
    failure: ClassVar[type[Error]] = ForecasterError

    @property
    def label(self) -> str | None:
        return self.name if getattr(self.own, "name", None) else None

    def views(self, history: History) -> Views | None:
        with self.answer(history) as forecast:
            views = _as_views(forecast, history)
            return None if views is None else in_units(views, units_of(self.own), history)


def as_model(forecaster: Forecaster | ForecastModel) -> ForecastModel:
    """A forecaster as a run uses it."""
    return forecaster if isinstance(forecaster, ForecastModel) else UsersForecaster(forecaster)


def models_of(forecaster: Forecaster | ForecastModel) -> Sequence[ForecastModel]:
    """The separate models that a forecaster stands for."""
    return as_model(forecaster).separate_models()


def _as_given(model: object) -> Any:
    return model.own if isinstance(model, UsersForecaster) else model


def as_forecaster(value: object) -> Forecaster:
    """`value` as a setting, if it can forecast."""
    forecaster = _as_given(value)
    if isinstance(forecaster, type):
        raise ConfigError(f"got the class {forecaster.__name__}. Call it: {forecaster.__name__}().")
    if not implements(forecaster, "forecast"):
        raise ConfigError(
            f"{label(forecaster)} is not a forecaster. Use a View, a built-in such as Momentum(), "
            "Signal(name), ForecastTable(frame), Score(...) for ranks, or a class with a "
            "forecast(history) method."
        )
    if isinstance(forecaster, StatedView):
        forecaster.check_units()
    return forecaster


def as_list(value: object) -> Sequence[Any]:
    """A list or tuple as it is, None as an empty tuple, and anything else as a tuple of one."""
    return value if isinstance(value, list | tuple) else () if value is None else (value,)


AnyForecaster = Annotated[Any, PlainValidator(as_forecaster)]


def warmup_of(model: ForecastModel, periods_per_year: float) -> int:
    """The bars that a model needs. A user's subclass of a built-in may state them as a span."""
    return (
        model.warmup(periods_per_year) if callable(model.warmup) else stated_warmup(model, periods_per_year)
    )


def first_row_of(forecaster: Forecaster | ForecastModel, panel: Panel) -> int:
    """The first bar on which a model can forecast."""
    model = as_model(forecaster)
    warmup = warmup_of(model, panel.periods_per_year)
    return max(model.first_row(panel), row_after(panel, warmup))


def is_built_in(forecaster: object) -> TypeGuard[BuiltInForecaster]:
    """Whether `forecaster` is built in. A user's subclass that overrides `forecast` is not."""
    return (
        isinstance(forecaster, BuiltInForecaster) and type(forecaster).forecast is BuiltInForecaster.forecast
    )


def may_keep_state(value: object) -> bool:
    """Whether a forecaster, or one inside it, is not frozen, and so may remember what it has seen."""
    if isinstance(value, list | tuple | dict):
        return any(map(may_keep_state, value.values() if isinstance(value, dict) else value))
    return may_keep_state(fields_of(value)) if is_component(value) else hasattr(value, "forecast")


def with_lag(value: _Value, lag: int, periods_per_year: float) -> _Value:
    """A model in which each learner that states no `lag` has this one. Any other is returned as it is."""
    if lag == lag_bars(None, periods_per_year):
        return value
    if type(value) in (list, tuple):
        given = cast(Sequence[object], value)
        items = [with_lag(item, lag, periods_per_year) for item in given]
        return value if all(map(operator.is_, items, given)) else cast(Any, type(value))(items)
    if not is_component(value) and not isinstance(value, BuiltInForecaster):
        return value
    changes: dict[str, object] = {
        name: bound
        for name, setting in (fields_of(value) or {}).items()
        if (bound := with_lag(setting, lag, periods_per_year)) is not setting
    }
    if isinstance(value, Learner) and value.lag is None and value.learns():
        changes["lag"] = lag
    return dataclasses.replace(cast(Any, value), **changes) if changes else value


def fresh(model: ForecastModel) -> ForecastModel:
    """A model, or a copy of it if it may keep state."""
    return (
        fresh_copy(model, f"Forecaster {name_of(model)}", ForecasterError) if may_keep_state(model) else model
    )


def states_warmup(value: object) -> bool:
    """Whether a forecaster, and each one inside it, says when it is ready.

    A user's class with no `warmup` may rely on not being called before the covariance has its window.
    """
    if isinstance(value, list | tuple):
        return all(map(states_warmup, value))
    if is_built_in(value):
        return all(map(states_warmup, (fields_of(value) or {}).values()))
    own = _as_given(value)
    return not hasattr(own, "forecast") or bool(getattr(own, "warmup", None))


def check_scale(model: ForecastModel, forecasts: Iterable[Views | None], panel: Panel) -> None:
    """Refuse a user's forecasts if they look like percent or ranks, or like alphas without saying so.

    The first are usually larger than even one bar's return, annualised.
    """
    made = [views for views in forecasts if views is not None]
    values = np.abs(np.concatenate([[], *(views.values for views in made)]))
    if (usual := typical_size(values[values > 0])) > _LARGEST_USUAL:
        moves = np.abs(panel.excess[panel.observed])
        if usual > 1.25 * panel.periods_per_year * np.median(moves):
            raise ForecasterError(
                f"Forecaster {name_of(model)} usually forecasts {usual:.0%} a year. Forecasts "
                "are decimals: divide percent by 100, and wrap ranks or scores in Score(...)."
            )
    if isinstance(getattr(_as_given(model), "units", None), str):
        return
    values = np.array([views.values for views in made if views.picks is None and views.confidences is None])
    if not len(values):
        return
    remedy = 'Give units="alpha"' if is_built_in(model) else 'Give its class the attribute units = "alpha"'
    try:
        check_not_demeaned(values, f"the model {name_of(model)}", remedy, _FEWEST_DATES)
    except DataError as error:
        raise ForecasterError(str(error)) from None


def outside_events(name: str, forecasts: Mapping[int, Views | None]) -> list[Event]:
    """A count of the names outside the market in a user's forecasts, which are given by row."""
    notes = [views.outside for _, views in sorted(forecasts.items()) if views is not None and views.outside]
    if not notes:
        return []
    detail = f"Dropped forecasts of {name} on {len(notes):,} dates; on the last of them, for {notes[-1]}."
    return [Event(None, "forecasts_outside_market", None, detail)]


def name_of(forecaster: Forecaster | ForecastModel) -> str:
    """A forecaster's label, in full."""
    return as_model(forecaster).label or label(forecaster)


def model_names(models: Sequence[ForecastModel], reserved: Iterable[str] = ()) -> list[str]:
    """A distinct name for each model: its own or its class's; else its source's; else with its settings."""
    short = [model.label or type(_as_given(model)).__name__ for model in models]
    sources = [None if model.label else model.source_label for model in models]
    reserved, shared = list(reserved), Counter(short)
    taken = Counter([*short, *sources, *reserved])
    names = (
        brief if shared[brief] == 1 else source if source and taken[source] == 1 else name_of(model)
        for brief, source, model in zip(short, sources, models, strict=True)
    )
    return numbered(names, reserved)


def numbered(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """The names, with a number on each that repeats an earlier or a `reserved` one."""
    seen, distinct = Counter(reserved), []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return distinct


def views_of(model: ForecastModel, history: History) -> Views | None:
    """A model's views on the history's last date. Any failure names the model and the date."""
    if isinstance(model, BuiltInForecaster) and not is_built_in(model):
        model = history.remember((UsersForecaster, key(model)), partial(UsersForecaster, model))
    try:
        views = model.views(history)
    except ForecasterError:
        raise
    except Exception as error:
        what = UsersForecaster.failed.format(name=name_of(model), date=history.date)
        raise ForecasterError(f"{what} {cause_of(error)}") from error
    if views is not None and views.importances:
        history.memo.setdefault((Importances, history.row), {})[model] = views.importances
    return views


def importances_of(model: object, history: History) -> tuple[Importances, ...]:
    """Those of the views that a model gave on this date, for a model that is made from it to pass on."""
    noted = history.memo.get((Importances, history.row))
    return noted.get(model, ()) if noted and is_built_in(model) else ()


def _as_views(forecast: object, history: History) -> Views | None:
    """What a `forecast` method may return, as arrays."""
    if forecast is None:
        return None
    if isinstance(forecast, Mapping):
        forecast = pd.Series(dict(forecast), dtype=object)
    if isinstance(forecast, pd.Series):
        inside, outside = _inside(forecast, history.assets)
        return Views(history.assets.vector(inside, "the forecast", np.nan), outside=outside)
    if isinstance(forecast, pd.DataFrame) and "value" in forecast and len(forecast.columns) <= 2:
        return _from_columns(forecast, history.assets)
    if all(isinstance(view, StatedView) for view in as_list(forecast)):
        return _from_stated(as_list(forecast), history) if forecast else None
    shape = f" of shape {forecast.shape}" if hasattr(forecast, "shape") else ""
    raise DataError(
        f"The forecast is a {type(forecast).__name__}{shape}. Return a Series by asset, a list of View, or a "
        f"frame by asset with the column 'value' and one of {listing(_COLUMNS[1:])}."
    )


def _inside(forecast: _Rows, assets: Assets) -> tuple[_Rows, str]:
    """The rows of a Series or a frame that are about the market's assets, and a note on the others."""
    if forecast.index.equals(assets.index):
        return forecast, ""
    positions, outside = locate_known(forecast.index.tolist(), assets, "the forecast")
    if not outside:
        return forecast, ""
    return forecast[positions >= 0], f"{len(outside):,} names outside the market: {listing(outside)}"


def _from_stated(stated: Sequence[StatedView], history: History) -> Views:
    """A model's list of views. Those on assets alone, by no author, need nothing of a strategy."""
    statements, assets = [view.statement() for view in stated], history.assets
    check_names(statements, assets, history.market.category_labels)
    views = stack(statements, assets)
    if np.isnan(views.values).any() or any(each.author for each in statements):
        return stack(statements, assets, Baskets.of_market(history))
    views.statements = ()
    return views


def _from_columns(frame: pd.DataFrame, assets: Assets) -> Views:
    frame, outside = _inside(frame, assets)
    views = Views(assets.vector(frame["value"], "the forecast", np.nan), outside=outside)
    for name in frame.columns.drop("value"):
        own = assets.vector(frame[name], f"the forecast's {name}", np.nan)
        if name not in _COLUMNS or (own < 0).any() or (name == "confidence" and (own > 1).any()):
            raise DataError(
                f"The forecast's column {name!r} must be a 'standard_error' or 'variance' of zero or more, "
                "or a 'confidence' from 0 to 1."
            )
        if name == "confidence":
            views.confidences = own
        else:
            views.variances = own**2 if name == "standard_error" else own
    return views
