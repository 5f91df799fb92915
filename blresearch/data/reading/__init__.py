"""Files and frames, as people save them, turned into clean date-by-asset tables."""

from blresearch.data.reading.file import File, TableInput
from blresearch.data.reading.loading import load_table, read_prices, read_rates, read_returns

__all__ = ["File", "TableInput", "load_table", "read_prices", "read_rates", "read_returns"]
