"""What a caller knows about a table before it is read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from blresearch.data.reading import names


@dataclass(frozen=True)
class Schema:
    """What a table is read for. Headings are written in lower case, as letters and digits alone."""

    name: str
    """What it holds, such as "prices", for errors."""
    values: tuple[str, ...] = ()
    """The usual headings of the column of values, best first."""
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The headings of each other column that has a meaning. Such a column never dates the rows."""
    text: tuple[str, ...] = ()
    """The roles whose cells stay as they were typed, so that 007 is not 7, and may be merged down rows."""
    dates: Literal["required", "optional", "none"] = "required"
    """Whether its rows are dated. Those of an undated table hold always."""
    assets: Collection[str] = ()
    """Names that it may list. They find an undated table under its title, and are never taken for roles."""
    kind: Literal["prices", "returns", "caps", "rates"] | None = None
    """The quantity, if vendors have conventions for it, such as -99.99 for a missing price."""

    def of(self, assets: Collection[str]) -> "Schema":
        """The same schema for a table of these assets."""
        return replace(self, assets=frozenset(assets))

    @property
    def not_dating(self) -> set[str]:
        """The headings of columns that may hold dates, but not the dates of their rows."""
        return set(names.LISTING_DATES).union(*self.roles.values()) - set(names.DATES)


PRICES = Schema("prices", names.PRICES, kind="prices")
RETURNS = Schema("returns", names.RETURNS, kind="returns")
CAPS = Schema("caps", names.CAPS, kind="caps")
RATES = Schema("rates", ("rate", "yield", "rf", *names.PRICES), kind="rates")
