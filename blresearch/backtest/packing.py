"""Finished work as files: a line of JSON, then its arrays. No pickles, so reading one runs no code."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from blresearch.backtest.ledger import Account
from blresearch.backtest.record import BacktestRecord
from blresearch.data.market import Event
from blresearch.storage import put
from blresearch.views.forecasts.views import Views

SUFFIX = ".task"
_RECORDS: dict[str, Any] = {kind.__name__: kind for kind in (Account, Event, BacktestRecord, Views)}
_ALIGNMENT = 8


def pack(path: Path, value: Any) -> None:
    """Write `value` so that the file is either whole or absent. An array met twice is stored once."""
    chunks: list[bytes | memoryview] = []
    placed: dict[int, dict[str, Any]] = {}
    size = 0

    def encode(item: Any) -> Any:
        nonlocal size
        if isinstance(item, np.ndarray):
            if id(item) not in placed:
                placed[id(item)] = {"array": [item.dtype.str, item.shape, size]}
                padding = -item.nbytes % _ALIGNMENT
                chunks.extend([item.ravel().data, bytes(padding)])
                size += item.nbytes + padding
            return placed[id(item)]
        if type(item).__name__ in _RECORDS:
            parts = (
                item if isinstance(item, tuple) else [getattr(item, f.name) for f in dataclasses.fields(item)]
            )
            return {type(item).__name__: [encode(part) for part in parts]}
        if isinstance(item, dict):
            return {"dict": [[name, encode(part)] for name, part in item.items()]}
        if isinstance(item, list | tuple):
            return [encode(part) for part in item]
        return {"date": item.isoformat()} if isinstance(item, pd.Timestamp) else item

    put({path: [json.dumps(encode(value)).encode() + b"\n", *chunks]})


def unpack(path: Path) -> Any:
    """What `pack` wrote. A file that is cut short raises ValueError."""
    with path.open("rb") as file:
        layout = file.readline()
        data = np.fromfile(file, np.uint8)

    def decode(item: dict[str, Any]) -> Any:
        ((kind, parts),) = item.items()
        if kind == "array":
            dtype, shape, offset = parts
            return np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)
        if kind == "dict":
            return dict(parts)
        return pd.Timestamp(parts) if kind == "date" else _RECORDS[kind](*parts)

    return json.loads(layout, object_hook=decode)
