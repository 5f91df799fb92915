"""Users' scikit-learn estimators: seeded copies of them, what lies inside them, and what they can take."""

import inspect
from collections.abc import Mapping
from typing import Any, Literal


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


def parts_of(estimator: Any) -> list[Any]:
    """The unfitted estimators directly inside one: its steps, its members, and the candidates in its grid."""

    def found(value: Any) -> list[Any]:
        if isinstance(value, Mapping | list | tuple):
            return [
                each
                for item in (value.values() if isinstance(value, Mapping) else value)
                for each in found(item)
            ]
        unfitted = (
            hasattr(value, "fit") and hasattr(value, "get_params") and not hasattr(value, "n_features_in_")
        )
        return [value] if unfitted and not isinstance(value, type) else []

    return found(estimator.get_params(deep=False))


def all_parts(estimator: Any) -> list[Any]:
    """An estimator, and those inside it at any depth."""
    return [estimator, *(each for part in parts_of(estimator) for each in all_parts(part))]


def predicts(estimator: Any) -> bool:
    """Whether it will have a `predict` once it is fitted. A stack has none until then."""
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        return predicts(estimator.steps[-1][1])
    own = hasattr(type(estimator), "predict") or hasattr(estimator, "predict")
    return own and not isinstance(estimator, type)


def resamples(estimator: Any) -> bool:
    """Whether it fits the estimators inside it to rows of its own choosing, as bagging and imputers do."""
    from sklearn.ensemble import BaseEnsemble
    from sklearn.linear_model import RANSACRegressor

    return isinstance(estimator, BaseEnsemble | RANSACRegressor) or _imputes(estimator)


def fit_arguments(estimator: Any) -> frozenset[str]:
    """The names that its `fit` takes."""
    return frozenset(inspect.signature(estimator.fit).parameters)


def kind_of_model(estimator: Any) -> Literal["regressor", "classifier", "ranker"]:
    """What an estimator learns. A ranker is one that is fitted to groups of samples."""
    if any(fit_arguments(part) & {"group", "qid", "group_id"} for part in all_parts(estimator)):
        return "ranker"
    classifies = hasattr(estimator, "__sklearn_tags__") and estimator.__sklearn_tags__().estimator_type
    return "classifier" if classifies == "classifier" else "regressor"


def on_blanks(estimator: Any) -> Literal["fills", "allows", "fails"]:
    """What an estimator does with NaN among its features, going by scikit-learn's tags."""
    parts = parts_of(estimator)
    if _imputes(estimator):
        return "fills"
    if not parts or resamples(estimator):
        tags = estimator.__sklearn_tags__() if hasattr(estimator, "__sklearn_tags__") else None
        allowed = tags and (tags.input_tags.allow_nan or (tags.no_validation and not predicts(estimator)))
        return "allows" if allowed else "fails"
    if not getattr(estimator, "passthrough", True):  # A stack's last estimator then sees only predictions.
        parts = [part for part in parts if part is not estimator.final_estimator]
    outcomes = [outcome for outcome in map(on_blanks, parts) if outcome != "allows"]
    # In a pipeline the first such step decides. Estimators that stand side by side must all cope.
    return "allows" if not outcomes else outcomes[0] if is_composite(estimator) else min(outcomes)


def _imputes(estimator: Any) -> bool:
    return hasattr(estimator, "add_indicator")


def takes_categories(estimator: Any) -> bool:
    """Whether it has a step to encode categorical columns, or all that is in it reads them as they are."""
    parts = all_parts(estimator)
    return any(type(part).__name__.endswith("Encoder") for part in parts) or all(
        "categorical_feature" in fit_arguments(part)
        or getattr(part, "categorical_features", None) is not None
        or getattr(part, "enable_categorical", False)
        for part in parts
        if not parts_of(part)
    )
