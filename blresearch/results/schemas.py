"""The stored format: every table and its columns, and how those of earlier releases are read.

docs/outputs.md gives the columns' meanings. An earlier release's folder is opened without changing it.

The format grows by addition only: a table or a column is never removed or renamed.
A table that a folder lacks reads as empty. A column that it lacks reads as null, unless `FILLS` knows the
value that it had in effect. The manifest's newer entries are filled in from its older ones.

A scorecard of format 1 or 2 keeps the t-statistics and `earned` that its release worked out. It has no
status, which takes the IC of every date.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

FORMAT_VERSION = 3
Manifest = dict[str, Any]
"""The contents of manifest.json."""
Columns = Mapping[str, object]
"""Part of a table, by column: arrays or lists of one length, and texts that are the same in every row."""
Rows = list[dict[str, object]]
"""Part of a table, as a few rows."""

_DATES = {"used_since", "last_used", "proven_since", "faded_since"}
_DATES |= {"date", "trade_date", "end_date", "start", "end", "ruined", "made"}
_TEXTS = {"strategy", "asset", "model", "other", "view", "source", "kind", "detail", "binding", "benchmark"}
_TEXTS |= {
    "factor",
    "author",
    "subject",
    "series",
    "status",
    "held_by",
    "feature",
    "currency",
    "category",
    "label",
}
_OTHERS = dict.fromkeys(("assets", "periods", "calls", "digest", "locator"), pa.int64()) | dict.fromkeys(
    ("priced", "delisted", "resumed", "over_prior", "too_good", "earned", "right"), pa.bool_()
)
# Texts repeat, so they travel as codes. Parquet stores them as plain strings.
TEXT = pa.dictionary(pa.int32(), pa.string())
_SHAREABLE = {pa.float64(): "float64", pa.timestamp("us"): "datetime64[us]"}
_COLUMNS = {
    "returns": "date strategy return gross_return excess_return turnover cost financing benchmark_return",
    "weights": "date strategy asset weight",
    "fills": "date strategy asset weight",
    "expected_returns": "date strategy asset prior posterior",
    "forecasts": "date model view asset weight value standard_error confidence over_prior",
    "importances": "date model feature importance",
    "confidence": "date strategy model confidence",
    "attribution": "date strategy source return net_weight gross_weight end_date",
    "attribution_weights": "date strategy source asset weight",
    "scorecard": "strategy model periods rank_correlation t_statistic hit_rate calibration_slope skill "
    "mean_correlation mean_confidence share_used contribution used_since last_used too_good earned "
    "status required_t unique_t_statistic held_by proven_since faded_since years_needed standard_error "
    "selection_correlation selection_t_statistic timing_correlation timing_t_statistic adds adds_t_statistic",
    "model_correlations": "strategy model other correlation",
    "diagnostics": "date strategy trade_date assets shrinkage condition_number claimed_volatility "
    "realised_volatility risk_aversion tau leverage cash binding claimed_tracking_error "
    "realised_tracking_error effective_scenarios rms_excess_return rms_active_return",
    "risk_ratios": "strategy claimed_volatility realised_volatility volatility_ratio claimed_tracking_error "
    "realised_tracking_error tracking_error_ratio",
    "factor_exposures": "date strategy factor exposure benchmark_exposure active_exposure",
    "factor_attribution": "date strategy factor factor_return active_return active_risk end_date",
    "currency_attribution": "date strategy currency weight hedged local_return currency_return carry "
    "end_date",
    "events": "date strategy kind asset detail",
    "market": "date asset return priced delisted resumed",
    "views": "date strategy model view author kind subject made stated low high prior posterior confidence "
    "gross_tilt realised tilt_return",
    "view_weights": "date strategy model view author asset weight tilt",
    "view_calls": "strategy model view author kind made subject stated prior posterior realised right "
    "contribution",
    "view_scorecard": "strategy model author view kind start end calls periods stated prior realised "
    "hit_rate mean_confidence contribution t_statistic",
    "cost_rates": "date asset trading_cost impact borrow_fee financing_spread fee",
    "categories": "date category asset label",
    "data_digests": "date series digest locator",
    "summary": "strategy annual_return excess_return volatility sharpe sortino max_drawdown "
    "certainty_equivalent turnover cost leverage tracking_error information_ratio final_wealth benchmark "
    "no_model_share ruined start end cvar beta",
}
FILLS: dict[tuple[str, str], Callable[[pa.Table], object]] = {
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


def _type(column: str) -> pa.DataType:
    if column in _DATES:
        return pa.timestamp("us")
    return TEXT if column in _TEXTS else _OTHERS.get(column, pa.float64())


SCHEMAS = {
    name: pa.schema([(column, _type(column)) for column in text.split()]) for name, text in _COLUMNS.items()
}


def coded(codes: ArrayLike, texts: Sequence[str] | pa.Array) -> pa.DictionaryArray:
    """The column `texts[codes]`."""
    return pa.DictionaryArray.from_arrays(
        np.asarray(codes, np.int32), pa.array(texts, pa.string()), safe=False
    )


def make(name: str, content: Columns | Rows, **labels: str) -> pa.Table:
    """The table `name`, with the same `labels` in every row. NaN, None and absent columns become nulls."""
    if isinstance(content, list):
        content = {column: [row.get(column) for row in content] for column in SCHEMAS[name].names}
    columns = {**content, **labels}
    rows = next(len(each) for each in content.values() if isinstance(each, np.ndarray | list | pa.Array))
    arrays = []
    for field in SCHEMAS[name]:
        values = columns.get(field.name)
        if values is None:
            values = pa.nulls(rows, field.type)
        elif isinstance(values, str):
            values = coded(np.zeros(rows, np.int32), [str(values)])
        elif not isinstance(values, pa.Array):
            values = _array(values, field.type)
        arrays.append(values)
    return pa.Table.from_arrays(arrays, schema=SCHEMAS[name])


def _array(values: object, kind: pa.DataType) -> pa.Array:
    """An Arrow array. It shares the memory of numbers or dates without gaps, which Arrow checks slowly."""
    if (
        isinstance(values, np.ndarray)
        and values.dtype == _SHAREABLE.get(kind, "V")
        and not np.isnan(values).any()
    ):
        return pa.Array.from_buffers(
            kind, len(values), [None, pa.py_buffer(np.ascontiguousarray(values).view("i8"))]
        )
    return pa.array(values, kind, from_pandas=True)


def plain(table: pa.Table) -> pa.Table:
    """`table` with its coded texts spelt out."""
    return table.cast(
        pa.schema([(each.name, pa.string() if each.type == TEXT else each.type) for each in table.schema])
    )


def completed(name: str, stored: pa.Table) -> pa.Table:
    """The stored rows of the table `name`, with all of today's columns."""
    columns = {column: stored[column].combine_chunks() for column in stored.column_names}
    for column in SCHEMAS[name].names:
        if column not in columns and (name, column) in FILLS:
            columns[column] = FILLS[name, column](stored)
    return make(name, columns)


def completed_manifest(stored: Manifest) -> Manifest:
    """A stored manifest, with all of today's entries for each strategy."""
    outlines = {
        name: {"passive": outline["kind"] == "Hold"} | outline
        for name, outline in stored["strategies"].items()
    }
    return stored | {
        "strategies": outlines,
        "study": {"fee_bps": 0.0, "rebalance_offset": 0} | stored["study"],
    }
