"""The settings of a market that are not tables, shared by `Market` and the source `Files`."""

from dataclasses import field
from typing import Annotated

from pydantic import Field

from blresearch.components import Day, Positive, component
from blresearch.data.market.carrying import Unit
from blresearch.data.market.checks import KINDS
from blresearch.data.market.period import check_period
from blresearch.data.reading.file import Names
from blresearch.errors import ConfigError, suggestion
from blresearch.spans import Offset

_REFUSALS = ("units", "currencies", "unpriced_members", "sparse_prices")


@component
class MarketSettings:
    """See `Market` for the meaning of each."""

    caps_lag: Offset = field(default=0, kw_only=True)
    signal_lag: dict[str, Offset] | Offset = field(default=0, kw_only=True)
    signal_max_age: dict[str, Offset] | Offset | None = field(default=None, kw_only=True)
    volumes_in: Unit | None = field(default=None, kw_only=True)
    category_aliases: dict[str, str] = field(default_factory=dict, kw_only=True)
    start: Day | None = field(default=None, kw_only=True)
    end: Day | None = field(default=None, kw_only=True)
    assets: Annotated[Names, Field(min_length=1)] | None = field(default=None, kw_only=True)
    periods_per_year: Positive | None = field(default=None, kw_only=True)
    max_gap: Annotated[int, Field(ge=0)] | None = field(default=None, kw_only=True)
    skip_checks: Names = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        check_period(self.start, self.end)
        for name in set(self.skip_checks) - {*_REFUSALS, *KINDS}:
            raise ConfigError(f"there is no check {name!r}. {suggestion(name, (*_REFUSALS, *KINDS))}")
