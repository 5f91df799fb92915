"""The data that a page carries for its scripts, as compact JSON. templates/payload.js reads it."""

import base64
import json
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from blresearch.core.arrays import Array
from blresearch.present.style import Chart, page_layout

_LEAST_SHARED = 24  # A shorter list of dates is not worth a reference.
_LARGEST_SINGLE = 1e3  # Up to here, single precision has more digits than any chart shows.


@dataclass
class Exact:
    """A matrix that is kept to the last bit. Its cells that equal `usual`, zero or NaN, take one bit each."""

    values: Array
    usual: float = 0.0


class Payload:
    """Collects a page's charts and its widgets' data. An array that occurs many times is stored once."""

    def __init__(self) -> None:
        self.charts: list[Chart] = []
        self.widgets: dict[str, Any] = {}
        self._places: dict[Hashable, int] = {}
        self._pool: list[Any] = []

    def add_chart(self, chart: Chart) -> int:
        """Keep a chart, and give its number."""
        traces = [
            trace | {"x": self._shared(tuple(x), x)}
            if isinstance(x := trace.get("x"), list) and len(x) >= _LEAST_SHARED
            else trace
            for trace in chart["data"]
        ]
        self.charts.append({"data": traces, "layout": page_layout(chart)})
        return len(self.charts) - 1

    def add_widget(self, name: str, data: Any) -> str:
        """Keep a widget's data, and give the name of its template."""
        self.widgets[name] = data
        return f"{name}.html"

    def json(self) -> str:
        """Everything, with no "<" in it, so that no name can end the script element that holds it."""
        # The pool comes last, because writing the rest fills it.
        content = {"charts": self.charts, "widgets": self.widgets, "pool": self._pool}
        parts = (
            f'"{name}":{json.dumps(part, default=self._array, separators=(",", ":"), allow_nan=False)}'
            for name, part in content.items()
        )
        return ("{" + ",".join(parts) + "}").replace("<", "\\u003c")

    def _shared(self, identity: Hashable, value: Any) -> dict[str, int]:
        place = self._places.setdefault(identity, len(self._pool))
        if place == len(self._pool):
            self._pool.append(value)
        return {"pooled": place}

    def _array(self, values: Any) -> dict[str, int]:
        packed = _sparse(values) if isinstance(values, Exact) else _typed(np.asarray(values, float))
        return self._shared(tuple(packed.values()), packed)


def _text(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _typed(array: Array) -> dict[str, str]:
    """An array in Plotly's binary form, which is quicker to write than digits, and has NaN."""
    kind = "f8" if (np.abs(array) > _LARGEST_SINGLE).any() else "f4"
    return {"dtype": kind, "shape": ",".join(map(str, array.shape)), "bdata": _text(array.astype(f"<{kind}"))}


def _sparse(matrix: Exact) -> dict[str, Any]:
    cells, blank = matrix.values.ravel(), bool(np.isnan(matrix.usual))
    kept = ~np.isnan(cells) if blank else cells != 0
    mask = _text(np.packbits(kept, bitorder="little"))
    return {"size": len(cells), "blank": blank, "mask": mask, "values": _text(cells[kept].astype("<f8"))}
