"""A run's tables: building them from memory, writing them to parquet, and reading them back."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from blresearch.backtest.record import BacktestRecord
from blresearch.backtest.workers import one_blas_thread
from blresearch.core.errors import StorageError
from blresearch.results import attribution, scorecard, stated_views, strategy_tables, study_tables
from blresearch.results.run import Run
from blresearch.results.schemas import SCHEMAS, TEXT, Columns, Manifest, Rows, completed, make

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_ROW_GROUP = 200_000  # Small enough that one strategy's rows are found without reading the others'.
# These have the most rows, and strategies repeat each other's priors in them. Compression finds the repeats
# only if a page holds several strategies.
_BULKY = ("attribution_weights", "expected_returns")
_BULKY_ROW_GROUP = 1_000_000
# The last bits of a number are noise, which does not compress. Rounding to this moves none by over 7.3e-12.
_STEP = 2.0**-36
_OF_STRATEGIES: dict[str, Callable[[Run, str, BacktestRecord], Columns | Rows]] = {
    build.__name__: build
    for build in (
        strategy_tables.returns,
        strategy_tables.summary,
        strategy_tables.weights,
        strategy_tables.fills,
        strategy_tables.expected_returns,
        strategy_tables.confidence,
        strategy_tables.diagnostics,
        strategy_tables.events,
        strategy_tables.risk_ratios,
        attribution.factor_exposures,
        attribution.factor_attribution,
        attribution.currency_attribution,
        attribution.attribution,
        attribution.attribution_weights,
        scorecard.scorecard,
        scorecard.model_correlations,
        stated_views.views,
        stated_views.view_weights,
        stated_views.view_calls,
        stated_views.view_scorecard,
    )
}
_OF_STUDY: dict[str, Callable[[Run], Iterator[Columns | Rows]]] = {
    build.__name__: build
    for build in (
        study_tables.forecasts,
        study_tables.importances,
        study_tables.market,
        study_tables.categories,
        study_tables.cost_rates,
        study_tables.events,
        study_tables.data_digests,
    )
}
_MOST_EXACT_CELLS = 2_000_000  # Strategies by decisions by assets. A larger study's bulky tables are rounded.


def _parts(run: Run, name: str, strategy: str | None) -> Iterator[pa.Table]:
    """The rows of a table that belong to one strategy or, with None, to the whole study."""
    if strategy is None:
        parts = _OF_STUDY[name](run) if name in _OF_STUDY else ()
        yield from (make(name, part) for part in parts if part)
    elif name in _OF_STRATEGIES and (
        part := _OF_STRATEGIES[name](run, strategy, run.store.backtest(strategy))
    ):
        yield make(name, part, strategy=strategy)


class TableWriter:
    """A context that writes the table `name`. With `rounded`, the bulky tables lose their noise."""

    def __init__(self, folder: Path, name: str, run_id: str, rounded: bool) -> None:
        import pyarrow.parquet as pq

        schema, bulky = SCHEMAS[name], name in _BULKY
        self._numbers = [field.name for field in schema if field.type == pa.float64()]
        self._rounded, self._size = rounded and bulky, _BULKY_ROW_GROUP if bulky else _ROW_GROUP
        labels = [column for column in schema.names if column not in self._numbers]
        self._file = pq.ParquetWriter(
            folder / f"{name}.parquet",
            schema,
            compression="zstd",
            use_dictionary=labels,
            # Splitting numbers into their bytes groups the exponents, but breaks up runs of zero weights.
            use_byte_stream_split=self._numbers if bulky or name == "returns" else False,
            write_statistics=[label for label in labels if label in ("date", "strategy")],
            write_batch_size=1 << 16,
            data_page_size=8 * self._size,
            max_rows_per_page=self._size,
            write_page_checksum=True,
            store_schema=False,  # Without Arrow's schema, every reader sees the coded texts as strings.
        )
        self._file.add_key_value_metadata({"run": run_id})
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._waiting: list[pa.Table] = []
        self._rows = 0

    def add(self, part: pa.Table) -> None:
        """Append rows."""
        if len(part):
            self._waiting.append(part)
            self._rows += len(part)
        if self._rows >= self._size:
            self._flush()

    def _flush(self) -> None:
        """Wait for the row group that is being written, and start on the rows that wait."""
        if self._writing is not None:
            self._writing.result()
        self._writing = self._thread.submit(self._write, self._waiting) if self._waiting else None
        self._waiting, self._rows = [], 0

    def _write(self, parts: list[pa.Table]) -> None:
        table = pa.concat_tables(map(self._round, parts) if self._rounded else parts)
        self._file.write_table(table.unify_dictionaries(), len(table))

    def _round(self, part: pa.Table) -> pa.Table:
        for column in self._numbers:
            values = np.rint(part[column].to_numpy() / _STEP)
            values *= _STEP
            rounded = pa.array(values, from_pandas=bool(part[column].null_count))
            part = part.set_column(part.schema.get_field_index(column), column, rounded)
        return part

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        with self._file, self._thread:
            while kind is None and (self._waiting or self._writing):
                self._flush()


class BuiltTables:
    """Builds each table when it is asked for."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def read(self, name: str, strategy: str | None = None, columns: list[str] | None = None) -> pa.Table:
        owners = [None, *self._run.names] if strategy is None else [strategy]
        with one_blas_thread():
            parts = [part for owner in owners for part in _parts(self._run, name, owner)]
        return pa.concat_tables([SCHEMAS[name].empty_table(), *parts])


class StoredTables:
    """Reads each table from a run folder when it is asked for."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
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


def _rows_of(file: "ParquetFile", strategy: str | None, columns: list[str]) -> pa.Table:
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
        for owner in [None, *run.storage_order]:
            for name, writer in writers.items():
                for part in _parts(run, name, owner):
                    writer.add(part)
            tick(1 / (len(run.names) + 1))
