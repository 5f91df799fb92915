"""A run's tables, from memory or from a folder of parquet files."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from blresearch.backtest.record import BacktestRecord
from blresearch.backtest.workers import one_blas_thread
from blresearch.core.errors import StorageError
from blresearch.results import (
    attribution,
    costs,
    decisions,
    digests,
    factors,
    inputs,
    performance,
    scorecard,
    stated,
)
from blresearch.results.migration import completed
from blresearch.results.risk_ratios import risk_ratios
from blresearch.results.run import Run
from blresearch.results.schemas import SCHEMAS, TEXT
from blresearch.results.writer import TableWriter

_OF_STRATEGIES: dict[str, Callable[[Run, str, BacktestRecord], pa.Table | None]] = {
    build.__name__: build
    for build in (
        performance.returns,
        performance.summary,
        decisions.weights,
        decisions.fills,
        decisions.expected_returns,
        decisions.confidence,
        decisions.diagnostics,
        decisions.events,
        risk_ratios,
        factors.factor_exposures,
        factors.factor_attribution,
        attribution.attribution,
        attribution.attribution_weights,
        scorecard.scorecard,
        scorecard.model_correlations,
        stated.views,
        stated.view_weights,
        stated.view_scorecard,
    )
}
_OF_STUDY: dict[str, Callable[[Run], Iterator[pa.Table]]] = {
    build.__name__: build
    for build in (inputs.forecasts, inputs.market, costs.cost_rates, inputs.events, digests.data_digests)
}
_MOST_EXACT_CELLS = 2_000_000  # Strategies by decisions by assets. A larger study's bulky tables are rounded.


class Tables(Protocol):
    def read(self, name: str, strategy: str | None = None, columns: list[str] | None = None) -> pa.Table:
        """A table, or one strategy's rows of it. It has at least the `columns` asked for."""


class BuiltTables:
    """Builds each table when it is asked for."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def read(self, name: str, strategy: str | None = None, columns: list[str] | None = None) -> pa.Table:
        run = self._run
        parts: list[pa.Table | None] = (
            list(_OF_STUDY[name](run)) if name in _OF_STUDY and strategy is None else []
        )
        if name in _OF_STRATEGIES:
            with one_blas_thread():
                names = run.names if strategy is None else [strategy]
                parts += [_OF_STRATEGIES[name](run, each, run.store.backtest(each)) for each in names]
        return pa.concat_tables([SCHEMAS[name].empty_table(), *(part for part in parts if part is not None)])


class StoredTables:
    """Reads each table from a run folder when it is asked for."""

    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self._folder, self._run_id, self._files = folder, manifest["run"], manifest["files"]

    def read(self, name: str, strategy: str | None = None, columns: list[str] | None = None) -> pa.Table:
        import pyarrow.parquet as pq

        path, schema = self._folder / f"{name}.parquet", SCHEMAS[name]
        if path.name not in self._files:
            return schema.empty_table()
        try:
            metadata = pq.read_metadata(path)
            if (metadata.metadata or {}).get(b"run") != self._run_id.encode():
                raise StorageError(f"{path} now belongs to another run. Load the folder again.")
            stored = metadata.schema.names
            texts = [field.name for field in schema if field.type == TEXT and field.name in stored]
            complete = set(columns or schema.names) <= set(stored)
            with pq.ParquetFile(
                path, metadata=metadata, read_dictionary=texts, page_checksum_verification=True
            ) as file:
                table = _rows_of(file, strategy, (columns or schema.names) if complete else stored)
        except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
            raise StorageError(f"Cannot read {path}: {error}. Run the study again with --resume.") from None
        return table if complete else completed(name, table)


def _rows_of(file: Any, strategy: str | None, columns: list[str]) -> pa.Table:
    """A parquet file's rows, or one strategy's, which are found by the row groups' statistics."""
    if strategy is None:
        return file.read(columns)
    import pyarrow.compute as pc

    column = file.schema_arrow.get_field_index("strategy")
    bounds = (file.metadata.row_group(at).column(column).statistics for at in range(file.num_row_groups))
    groups = [
        at
        for at, known in enumerate(bounds)
        if not known or not known.has_min_max or known.min <= strategy <= known.max
    ]
    table = file.read_row_groups(groups, list(dict.fromkeys([*columns, "strategy"])))
    own = [pc.equal(chunk.dictionary, strategy).take(chunk.indices) for chunk in table["strategy"].chunks]
    return table.filter(pa.chunked_array(own, pa.bool_()))


def write_tables(run: Run, folder: Path, run_id: str, tick: Callable[[float], None]) -> None:
    """Write every table, holding one task's backtests and a row group of each table in memory."""
    rounded = len(run.names) * len(run.decision_days) * len(run.panel.assets) > _MOST_EXACT_CELLS
    with ExitStack() as stack:
        writers = {name: stack.enter_context(TableWriter(folder, name, run_id, rounded)) for name in SCHEMAS}
        for name, parts in _OF_STUDY.items():
            for part in parts(run):
                writers[name].add(part)
        for strategy in run.storage_order:
            backtest = run.store.backtest(strategy)
            for name, build in _OF_STRATEGIES.items():
                writers[name].add(build(run, strategy, backtest))
            tick(1 / len(run.names))
