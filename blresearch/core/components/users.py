"""Running users' own objects: forecasters, risk models, benchmarks, policies and scikit-learn estimators."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import FrozenInstanceError
from typing import Any

from blresearch.core.components.declare import component
from blresearch.core.components.identity import is_component, label
from blresearch.core.errors import ConfigError, Error
from blresearch.core.spans import to_bars


def implements(value: object, method: str) -> bool:
    """Whether `value` is an instance with the one method of a protocol."""
    return not isinstance(value, type) and callable(getattr(value, method, None))


@contextmanager
def reported_as(kind: type[Error], what: str) -> Iterator[None]:
    """Turn whatever a user's code raises into one of our errors, which starts with `what`."""
    try:
        yield
    except Exception as error:
        raise kind(f"{what} {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    """What went wrong in a user's code, in words."""
    cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    if isinstance(error, FrozenInstanceError):
        cause += ". A component is frozen: keep fitted models in history.memo, or leave @component off."
    return cause


def stated_warmup(own: object, periods_per_year: float, default: int | str = 0) -> int:
    """The bars of history that a user's object asks for with its attribute `warmup`."""
    warmup = getattr(own, "warmup", None) or default
    if not isinstance(warmup, int | str):
        raise ConfigError(f"The warmup of {label(own)} must be a span, such as warmup = '12m'.")
    return to_bars(warmup, periods_per_year)


def fresh_copy(own: object, name: str, kind: type[Error] = ConfigError) -> Any:
    """A copy of a user's object that may keep state, so that one run never starts from the end of another."""
    with reported_as(kind, f"{name} cannot be copied. Make it a frozen @component."):
        return copy.deepcopy(own)


@component
class Adapter:
    """Base of the classes that present a user's `own` object as one of ours. They go by its name."""

    own: Any

    @property
    def name(self) -> str:
        return label(self.own)

    def keeps_state(self) -> bool:
        """Whether the user's object may remember earlier dates, as any that is not frozen may."""
        return not is_component(self.own)

    def fresh(self) -> Any:
        """The user's object, or a copy of it if it may keep state."""
        return fresh_copy(self.own, self.name) if self.keeps_state() else self.own


def seeded_clone(estimator: Any, seed: int = 0) -> Any:
    """An unfitted copy in which each `random_state` that the user left open is `seed`.

    That includes those of its splitters, and of the estimators in a search's grid.
    """
    from sklearn.base import clone

    copy = clone(estimator)
    _seed(copy, seed)
    return copy


def _seed(value: Any, seed: int) -> None:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _seed(item, seed)
    elif isinstance(value, type) or hasattr(value, "n_features_in_"):
        return  # An estimator that is still fitted was frozen by the user, and is not a copy.
    elif hasattr(value, "get_params"):
        settings = value.get_params(deep=False)
        _seed(settings, seed)
        if unset := [name for name in settings if name.endswith("random_state") and settings[name] is None]:
            value.set_params(**dict.fromkeys(unset, seed))
    elif hasattr(value, "split") and getattr(value, "random_state", seed) is None:
        value.random_state = seed


def is_composite(estimator: Any) -> bool:
    """Whether an estimator is a pipeline or a search."""
    from sklearn.pipeline import Pipeline

    return isinstance(estimator, Pipeline) or {"estimator", "refit"} <= estimator.get_params().keys()


def final_estimator(fitted: Any, data: Any) -> tuple[Any, Any]:
    """The last step of a pipeline or the choice of a search, and `data` as it reaches that estimator."""
    from sklearn.pipeline import Pipeline

    if hasattr(fitted, "best_estimator_"):
        return final_estimator(fitted.best_estimator_, data)
    if not isinstance(fitted, Pipeline):
        return fitted, data
    *transformers, last = (step for _, step in fitted.steps)
    for step in transformers:
        data = data if step is None or isinstance(step, str) else step.transform(data.copy())
    return final_estimator(last, data)
