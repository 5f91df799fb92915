"""Repeatable copies of scikit-learn estimators."""

from typing import Any


def seeded_clone(estimator: Any, seed: int = 0) -> Any:
    """An unfitted copy in which each `random_state` that the user left open is `seed`."""
    from sklearn.base import clone

    copy = clone(estimator)
    unset = [
        name for name, value in copy.get_params().items() if name.endswith("random_state") and value is None
    ]
    return copy.set_params(**dict.fromkeys(unset, seed))
