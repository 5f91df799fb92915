"""Files and frames, as people save them, turned into clean date-by-asset tables."""

from blresearch.reading.load import TableInput, load_table

__all__ = ["TableInput", "load_table"]
