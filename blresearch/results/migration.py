"""Opening a run folder that an earlier release wrote, without changing it.

The format grows by addition only: a table or a column is never removed or renamed.
A table that a folder lacks reads as empty. A column that it lacks reads as null, unless `FILLS` knows the
value that it had in effect. The manifest's newer entries are filled in from its older ones.

A scorecard of format 1 or 2 keeps the t-statistics and `earned` that its release worked out. It has no
status, which takes the IC of every date.
"""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from blresearch.results.schemas import SCHEMAS, make

FILLS: dict[tuple[str, str], Callable[[pa.Table], Any]] = {
    ("diagnostics", "rms_excess_return"): lambda stored: stored["realised_volatility"].to_numpy(),
    ("diagnostics", "rms_active_return"): lambda stored: (
        stored["realised_tracking_error"].to_numpy()
        if "realised_tracking_error" in stored.column_names
        else None
    ),
    ("market", "resumed"): lambda stored: pa.repeat(False, len(stored)),
    ("scorecard", "standard_error"): lambda stored: (
        stored["rank_correlation"].to_numpy() / stored["t_statistic"].to_numpy()
    ),
}
"""By table and column: the missing column's values, as an array, from the rows that were stored."""


def completed(name: str, stored: pa.Table) -> pa.Table:
    """The stored rows of the table `name`, with all of today's columns."""
    columns: dict[str, Any] = {column: stored[column].combine_chunks() for column in stored.column_names}
    for column in SCHEMAS[name].names:
        if column not in columns and (name, column) in FILLS:
            columns[column] = FILLS[name, column](stored)
    return make(name, len(stored), columns)


def completed_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored manifest, with all of today's entries for each strategy."""
    outlines = {
        name: {"passive": outline["kind"] == "Hold"} | outline
        for name, outline in stored["strategies"].items()
    }
    return stored | {"strategies": outlines}
