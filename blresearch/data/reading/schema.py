"""What a caller knows about a table before it is read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Schema:
    """What a table is read for. Headings are written in lower case, as letters and digits alone."""

    name: str
    """What it holds, such as "prices", for errors."""
    values: tuple[str, ...] = ()
    """The usual headings of the column of values, best first."""
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The headings of each other column that has a meaning."""
    text: tuple[str, ...] = ()
    """The roles whose cells stay as they were typed, so that 007 is not 7, and may be merged down rows."""
    dates: Literal["required", "optional", "none"] = "required"
    """Whether its rows are dated. Those of an undated table hold always."""
    assets: Collection[str] = ()
    """Names that it may list. They find an undated table under its title, and are never taken for roles."""
    marks: tuple[str, ...] = ()
    """Text that vendors write for a missing value of this kind."""
    codes: tuple[float, ...] = ()
    """Numbers that they write for one."""
