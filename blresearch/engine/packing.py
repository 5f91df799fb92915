"""Finished work as files: JSON with arrays, and no pickles, so that reading one runs no code."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from blresearch.engine.ledger import Account
from blresearch.engine.track import Track
from blresearch.forecasts.views import Views
from blresearch.market import Event

_RECORDS: dict[str, Any] = {kind.__name__: kind for kind in (Account, Event, Track, Views)}
_ALIGNMENT = 8


def pack(path: Path, value: Any) -> None:
    """Write `value` so that the file is either whole or absent. An array met twice is stored once."""
    chunks: list[bytes] = []
    placed: dict[int, dict[str, Any]] = {}
    size = 0

    def encode(item: Any) -> Any:
        nonlocal size
        if isinstance(item, np.ndarray):
            if id(item) not in placed:
                placed[id(item)] = {"array": [item.dtype.str, item.shape, size]}
                chunks.append(item.tobytes() + bytes(-item.nbytes % _ALIGNMENT))
                size += len(chunks[-1])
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

    layout = np.frombuffer(json.dumps(encode(value)).encode(), np.uint8)
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        np.savez(file, layout=layout, data=np.frombuffer(b"".join(chunks), np.uint8))
    draft.replace(path)


def unpack(path: Path) -> Any:
    """What `pack` wrote. The zip format's checksums make a damaged file raise."""
    with np.load(path) as file:
        layout, data = file["layout"].tobytes(), file["data"]

    def decode(item: dict[str, Any]) -> Any:
        ((kind, parts),) = item.items()
        if kind == "array":
            return np.ndarray(parts[1], parts[0], data, parts[2])
        if kind == "dict":
            return dict(parts)
        return pd.Timestamp(parts) if kind == "date" else _RECORDS[kind](*parts)

    return json.loads(layout, object_hook=decode)
