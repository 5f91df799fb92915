"""Limits of size, checked before the work that they bound."""

from blresearch.errors import DataError

MAX_BYTES = 2_000_000_000
MAX_WORKBOOK_BYTES = 100_000_000
MAX_UNDATED_BYTES = 100_000_000  # A covariance of 2,000 assets, in full precision.
MAX_COLUMNS = 50_000
MAX_CELLS = 100_000_000


def check_bytes(size: int, what: str, limit: int | None = None) -> None:
    """Refuse a file that is too large on disk or once unpacked."""
    limit = limit or MAX_BYTES
    if size > limit:
        raise DataError(
            f"There are more than {limit / 1e6:,.0f} MB in {what}, which is the limit. "
            "Save only the dates and columns that the study needs, as parquet."
        )


def check_shape(rows: int, columns: int, what: str) -> None:
    """Refuse a table of date by asset that is too large."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise DataError(
            f"There are {columns:,} columns by {rows:,} dates in {what}; the limit is {MAX_COLUMNS:,} "
            f"columns and {MAX_CELLS:,} cells. Keep fewer assets or dates, or use coarser bars."
        )
