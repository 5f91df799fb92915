"""Writing one long table to parquet, a row group at a time, while the next rows are being built."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from blresearch.results.schemas import SCHEMAS

_ROW_GROUP = 200_000  # Small enough that one strategy's rows are found without reading the others'.
# These have the most rows, and strategies repeat each other's priors in them. Compression finds the repeats
# only if a page holds several strategies.
_BULKY = ("attribution_weights", "expected_returns")
_BULKY_ROW_GROUP = 1_000_000
# The last bits of a number are noise, which does not compress. Rounding to this moves none by over 7.3e-12.
_STEP = 2.0**-36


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

    def add(self, part: pa.Table | None) -> None:
        """Append rows."""
        if part is not None and len(part):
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
