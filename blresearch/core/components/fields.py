"""Field types that many components share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from blresearch.core.errors import ConfigError

_folder: ContextVar[Path] = ContextVar("folder", default=Path())


@contextmanager
def relative_to(folder: Path) -> Iterator[None]:
    """Resolve the paths of components made in this block against `folder`."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def base_folder() -> Path:
    """The folder of the study file being read, or else the working directory."""
    return _folder.get().absolute()


def resolve(path: str | Path) -> Path:
    """`path` made absolute against `base_folder`."""
    return base_folder() / Path(path).expanduser()


def by_name(values: object) -> object:
    """A dict or a Series as a dict whose keys are text. Anything else stays as it is."""
    if not isinstance(values, Mapping | pd.Series):
        return values
    named = {str(name): value for name, value in values.items()}
    if len(named) < len(values):
        raise ConfigError("an asset is named more than once.")
    return named


def _day(value: object) -> str:
    try:
        if isinstance(value, date):
            return f"{value:%Y-%m-%d}"
        if str(value)[:4].isdecimal():
            return str(pd.Period(str(value)))
    except ValueError:
        pass
    raise ConfigError(f"{value!r} is not a date. Write the year first: '2010', '2010-03' or '2010-03-31'.")


def first_day(day: str) -> pd.Timestamp:
    """The first day of a `Day`."""
    return pd.Period(day).start_time.normalize()


def last_day(day: str) -> pd.Timestamp:
    """The last day of a `Day`, so that an end of "2020" includes December."""
    return pd.Period(day).end_time.normalize()


def bars_through(dates: pd.DatetimeIndex, day: str) -> int:
    """How many of some sorted dates fall on or before the last day of a `Day`."""
    return int(dates.searchsorted(last_day(day), "right"))


Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
AssetValues = Annotated[dict[str, float], BeforeValidator(by_name)]
"""A number per asset, from a dict or a Series."""
FilePath = Annotated[Path, AfterValidator(resolve)]
"""A path, taken relative to the study file when it is written in one."""
Day = Annotated[str, PlainValidator(_day)]
"""A year, a month or a day, in ISO order."""
DayLike = str | int | date
"""What a user may write for a `Day`."""
