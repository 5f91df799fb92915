"""Any table, be it a frame, a path or a `File`, as floats by date and column."""

from typing import Annotated, Any

import pandas as pd
from pydantic import PlainValidator

from blresearch.reading.frames import dated_frame

TableInput = Annotated[Any, PlainValidator(lambda value: value)]
"""A frame, a path or a `File`."""


def load_table(value: Any, what: str) -> pd.DataFrame:
    """`value` as floats by date and column. `what` names it in errors."""
    return dated_frame(value, what)
