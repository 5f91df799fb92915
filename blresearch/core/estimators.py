"""Users' scikit-learn estimators: seeded copies of them, and what lies inside a pipeline or a search."""

from collections.abc import Mapping
from typing import Any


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
