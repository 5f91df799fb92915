"""`File`: a path, with the answers to whatever its contents leave open."""

import os
from dataclasses import field
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import BeforeValidator, Field, PlainValidator

from blresearch.components import FilePath, component
from blresearch.errors import ConfigError


def _names(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return (str(value),)
    return tuple(str(name) for name in value) if pd.api.types.is_list_like(value) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
"""One name or several."""


@component
class Options:
    """How to read a table. Each is needed only when the table itself does not tell."""

    column: str | None = field(default=None, kw_only=True)
    """The column, or the field of a two-row header, that holds the values."""
    asset: str | None = field(default=None, kw_only=True)
    """The column of a long table that names the assets."""
    assets: Names | None = field(default=None, kw_only=True)
    """The assets to keep."""
    date: str | None = field(default=None, kw_only=True)
    """The column that holds the dates."""
    dayfirst: bool | None = field(default=None, kw_only=True)
    """Whether 01/02/2024 is the first of February."""
    date_format: str | None = field(default=None, kw_only=True)
    """A `strptime` format, for dates in an unusual spelling."""
    timezone: str | None = field(default=None, kw_only=True)
    """The exchange's zone, for times that were saved in another."""
    percent: bool | None = field(default=None, kw_only=True)
    """Whether a bare 1.5 means 1.5%."""
    decimal: Literal[".", ","] | None = field(default=None, kw_only=True)
    missing: Names = field(default=(), kw_only=True)
    """Further marks for a missing value."""
    header: Annotated[int, Field(ge=1)] | None = field(default=None, kw_only=True)
    """The row that names the columns, counted from 1."""
    sheet: str | None = field(default=None, kw_only=True)


@component
class File(Options):
    """A CSV, parquet or Excel file, or a folder of one file per asset. See `Options` for the rest."""

    path: FilePath


def as_table_input(value: Any) -> Any:
    """A frame or Series as it is; a path, or a dict of `File`'s settings, as a `File`."""
    if isinstance(value, pd.DataFrame | pd.Series | File):
        return value
    if isinstance(value, str | os.PathLike):
        return File(value)  # type: ignore[arg-type]
    if isinstance(value, dict) and "path" in value:
        return File(**value)
    raise ConfigError(
        f'expected a DataFrame, a path or {{ path = "...", ... }}, not a {type(value).__name__}.'
    )


TableInput = Annotated[Any, PlainValidator(as_table_input)]
"""A frame, a path or a `File`."""
