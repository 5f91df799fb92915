"""Records as Arrow files. Nothing is pickled, so reading a file runs no code from it.

A record is any nesting of our dataclasses and named tuples, lists, tuples, dicts, NumPy arrays, timestamps,
numbers and text. Its arrays are the file's columns, and the rest is JSON in the schema's metadata.
"""

import dataclasses
import importlib
import json
import math
import os
from collections.abc import Hashable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from blresearch.core.storage import draft_of

SUFFIX = ".arrow"
_MOST_STACKED = 10_000
_PLAIN = (str, int, float, type(None))
_PACKAGE = __name__.partition(".")[0]
# A mapped file is read only where it is used, but Windows cannot delete one.
_open = pa.OSFile if os.name == "nt" else pa.memory_map


def write_arrays(path: Path, arrays: Sequence[np.ndarray], metadata: dict[str, str] | None = None) -> None:
    """Write flat arrays as a table of one row, with a column for each."""
    columns = [pa.LargeListArray.from_arrays(np.array([0, len(array)]), pa.array(array)) for array in arrays]
    table = pa.Table.from_arrays(columns, [str(at) for at in range(len(arrays))], metadata=metadata)
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)


def read_arrays(path: Path) -> tuple[list[np.ndarray], dict[bytes, bytes]]:
    """The arrays and the metadata that `write_arrays` wrote. Numeric arrays are read-only."""
    with _open(str(path)) as source:
        table = pa.ipc.open_file(source).read_all()
    table.validate(full=True)
    arrays = [column.chunk(0).values.to_numpy(zero_copy_only=False) for column in table.columns]
    return arrays, table.schema.metadata or {}


def pack(path: Path, record: Any) -> None:
    """Write a record so that the file is either whole or absent. An array that recurs is stored once."""
    # A column costs as much as a few thousand numbers, so small arrays of one type and shape share one.
    stacks: dict[Hashable, tuple[int, list[np.ndarray]]] = {}
    places: dict[int, tuple[int, int]] = {}

    def encode(item: Any) -> Any:
        if isinstance(item, _PLAIN):
            return item
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, np.ndarray):
            if id(item) not in places:
                alike = (item.dtype, item.shape) if 0 < item.size <= _MOST_STACKED else id(item)
                column, stack = stacks.setdefault(alike, (len(stacks), []))
                places[id(item)] = (column, len(stack))
                stack.append(item)
            return {"array": [*places[id(item)], item.dtype.str, item.shape]}
        if isinstance(item, pd.Timestamp):
            return {"date": item.isoformat()}
        if isinstance(item, dict):
            return {"dict": [[encode(name), encode(part)] for name, part in item.items()]}
        if type(item) in (list, tuple):
            parts = [encode(part) for part in item]
            return parts if isinstance(item, list) else {"tuple": parts}
        kind: Any = type(item)
        fields = [[name, encode(getattr(item, name))] for name in _fields(kind)]
        return {f"{kind.__module__}:{kind.__name__}": fields}

    layout = json.dumps(encode(record))
    with draft_of(path) as draft:
        columns = [np.stack(stack) if len(stack) > 1 else stack[0] for _, stack in stacks.values()]
        write_arrays(draft, [column.ravel() for column in columns], {"record": layout})


def unpack(path: Path) -> Any:
    """The record that `pack` wrote. A file that is damaged, or from other classes, raises ValueError."""

    @cache
    def array(column: int, place: int, dtype: str, *shape: int) -> np.ndarray:
        size = math.prod(shape)
        return arrays[column][place * size : (place + 1) * size].astype(dtype, copy=False).reshape(shape)

    def decode(item: dict[str, Any]) -> Any:
        ((kind, parts),) = item.items()
        if kind == "array":
            return array(*parts[:3], *parts[3])
        simple = {"date": pd.Timestamp, "dict": dict, "tuple": tuple}
        return simple[kind](parts) if kind in simple else _restore(_record_type(kind), dict(parts))

    try:
        arrays, metadata = read_arrays(path)
        return json.loads(metadata[b"record"], object_hook=decode)
    except (OSError, pa.ArrowException, LookupError, TypeError, AttributeError, ImportError) as error:
        raise ValueError(f"{path} holds no whole record: {error}") from None


@cache
def _fields(kind: Any) -> tuple[str, ...]:
    if kind.__module__.partition(".")[0] == _PACKAGE:
        if dataclasses.is_dataclass(kind):
            return tuple(field.name for field in dataclasses.fields(kind) if field.init)
        if issubclass(kind, tuple):
            return kind._fields
    raise TypeError(f"{kind.__name__} is not one of our dataclasses or named tuples")


@cache
def _record_type(name: str) -> Any:
    module, _, kind = name.partition(":")
    if module.partition(".")[0] != _PACKAGE or "__" in module:
        raise TypeError(f"{name} is not one of our classes")
    return getattr(importlib.import_module(module), kind)


def _restore(kind: Any, fields: dict[str, Any]) -> Any:
    """A record with these fields. A dataclass is filled in directly, so that none of its own code runs."""
    values = [fields[name] for name in _fields(kind)]
    if issubclass(kind, tuple):
        return kind(*values)
    record = object.__new__(kind)
    for name, value in zip(_fields(kind), values, strict=True):
        object.__setattr__(record, name, value)
    for field in dataclasses.fields(kind):
        if not field.init and field.default_factory is not dataclasses.MISSING:
            object.__setattr__(record, field.name, field.default_factory())
    return record
