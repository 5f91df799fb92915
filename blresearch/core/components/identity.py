"""What a component is: a key for sharing work, a record for the manifest, a label for tables."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Hashable, Mapping
from datetime import date, timedelta
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

PLAIN = (str, int, float, bool, type(None))
TIMES = (date, timedelta, pd.Period)
MARK = "_is_component"
ABSOLUTE_PATH = re.compile(r"(/|[A-Za-z]:[\\/]|\\\\)[^\\/\n]+[\\/].+")
"""A path of any system that has a folder in it, as "/ES" is a ticker."""


def is_component(value: object) -> bool:
    """Whether `value` is wholly told by its settings. An undecorated subclass may hold anything."""
    return MARK in vars(type(value))


def fields_of(value: object) -> dict[str, Any] | None:
    """The settings of a dataclass or a scikit-learn estimator; None for anything else."""
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    return dict(value.get_params(deep=False)) if hasattr(value, "get_params") else None


class _Itself:
    """The key of an object that equals only itself. It keeps the object, so no other can take its address."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and self.value is other.value

    def __hash__(self) -> int:
        return object.__hash__(self.value)


def key(value: object) -> Hashable:
    """Equal for values that compute the same thing. Valid within one process only.

    An object whose contents are unknown equals only itself, which costs time but never a wrong result.
    """
    if isinstance(value, (*PLAIN, *TIMES, Path)):
        return value
    if isinstance(value, list | tuple):
        return tuple(key(item) for item in value)
    if isinstance(value, Mapping):
        return (dict, *((name, key(item)) for name, item in value.items()))
    # A fitted estimator is more than its settings.
    unfitted = hasattr(value, "get_params") and not hasattr(value, "n_features_in_")
    settings = fields_of(value) if is_component(value) or unfitted else None
    if settings is None:
        return _Itself(value)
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
    frame = frame.astype(
        dict.fromkeys(frame.select_dtypes(object, exclude="str"), str)
    )  # Cells may be lists.
    hashed.update(pd.util.hash_pandas_object(frame).to_numpy().tobytes())
    return hashed.hexdigest()


def json_digest(content: object) -> str:
    """A digest of JSON-ready data."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def describe(value: object) -> Any:
    """`value` as JSON-ready data, with every default filled in. Tables appear as digests."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, PLAIN):
        return str(value) if isinstance(value, float) and not np.isfinite(value) else value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): describe(item) for name, item in value.items()}
    if isinstance(value, pd.DataFrame | pd.Series | np.ndarray):
        return {"shape": list(value.shape), "sha256": digest(value)}
    if isinstance(value, (*TIMES, Path)):
        return str(value)
    if hasattr(value, "__qualname__") and hasattr(value, "__module__"):
        return kind_of(value)
    settings = fields_of(value)
    if settings is None:
        own = getattr(value, "__dict__", {}).items()
        settings = {name: item for name, item in own if isinstance(item, PLAIN) and name[0] != "_"}
    return {"kind": kind_of(type(value)), **describe(settings)}


def label(value: object) -> str:
    """A short name: the class, with the settings that differ from its defaults."""
    if isinstance(value, list | tuple):
        return "+".join(label(item) for item in value) or "none"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name}: {label(item)}" for name, item in value.items()) + "}"
    if isinstance(value, Path) or (isinstance(value, str) and ABSOLUTE_PATH.fullmatch(value)):
        return PureWindowsPath(value).name  # This class splits at both kinds of slash.
    if isinstance(value, (*PLAIN, *TIMES)):
        return f"{value:.10g}" if isinstance(value, float) else str(value)
    if isinstance(name := getattr(value, "name", None), str):
        return name
    if not dataclasses.is_dataclass(value):
        return type(value).__name__
    changed = [
        f"{field.name}={label(getattr(value, field.name))}"
        for field in dataclasses.fields(value)
        if field.init and key(getattr(value, field.name)) != key(_default(field))
    ]
    return type(value).__name__ + (f"({', '.join(changed)})" if changed else "")


def _default(field: dataclasses.Field[Any]) -> Any:
    # A class sent to a worker has its own copy of dataclasses.MISSING, so identity cannot tell.
    return field.default_factory() if callable(field.default_factory) else field.default
