"""What a component is: a key for sharing work, a record for the manifest, a label for tables."""

import dataclasses
import hashlib
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_PLAIN = (str, int, float, bool, type(None))


def is_component(value: object) -> bool:
    """Whether `value` is an instance of a component class."""
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def fields_of(value: Any) -> dict[str, Any] | None:
    """The settings of a component or a scikit-learn estimator; None for anything else."""
    if is_component(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "get_params") and not isinstance(value, type):
        return dict(value.get_params(deep=False))
    return None


def key(value: Any) -> Hashable:
    """Equal for values that compute the same thing. Valid within one process only.

    An object whose contents are unknown equals only itself, which costs time but never a wrong result.
    """
    if isinstance(value, (*_PLAIN, Path)):
        return value
    if isinstance(value, list | tuple):
        return tuple(key(item) for item in value)
    if isinstance(value, Mapping):
        return (dict, *((name, key(item)) for name, item in value.items()))
    settings = fields_of(value)
    # A fitted estimator is more than its settings.
    if settings is None or hasattr(value, "n_features_in_"):
        return (id, id(value))
    return (type(value), *(key(item) for item in settings.values()))


def kind_of(cls: Any) -> str:
    """The name of a class or function as a study file spells it."""
    if cls.__module__.partition(".")[0] == "blresearch":
        return str(cls.__name__)
    return f"{cls.__module__.partition('._')[0]}:{cls.__qualname__}"


def digest(table: pd.DataFrame | pd.Series | np.ndarray) -> str:
    """A digest of a table's labels and values."""
    frame = pd.DataFrame(table.reshape(-1) if isinstance(table, np.ndarray) else table)
    hashed = hashlib.sha256(repr((table.shape, frame.columns.tolist())).encode())
    hashed.update(pd.util.hash_pandas_object(frame).to_numpy().tobytes())
    return hashed.hexdigest()


def describe(value: Any) -> Any:
    """`value` as JSON-ready data, with every default filled in. Tables appear as digests."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _PLAIN):
        return str(value) if isinstance(value, float) and not np.isfinite(value) else value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): describe(item) for name, item in value.items()}
    if isinstance(value, pd.DataFrame | pd.Series | np.ndarray):
        return {"shape": list(value.shape), "sha256": digest(value)}
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "__qualname__") and hasattr(value, "__module__"):
        return kind_of(value)
    return {"kind": kind_of(type(value)), **describe(fields_of(value) or {})}


def label(value: Any) -> str:
    """A short name: the class, with the settings that differ from its defaults."""
    if isinstance(value, list | tuple):
        return "+".join(label(item) for item in value) or "none"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name}: {label(item)}" for name, item in value.items()) + "}"
    if isinstance(value, Path):
        return value.name
    if isinstance(value, _PLAIN):
        return f"{value:.10g}" if isinstance(value, float) else str(value)
    if not is_component(value):
        return type(value).__name__
    if isinstance(name := getattr(value, "name", None), str):
        return name
    changed = [
        f"{field.name}={label(getattr(value, field.name))}"
        for field in dataclasses.fields(value)
        if key(getattr(value, field.name)) != key(_default(field))
    ]
    return type(value).__name__ + (f"({', '.join(changed)})" if changed else "")


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
