"""A seeded market for demonstrations, tests and benchmarks."""

from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from blresearch.core.arrays import Array, Positions
from blresearch.core.components import Day, NonNegative, Share, component
from blresearch.core.components.fields import first_day
from blresearch.core.errors import ConfigError
from blresearch.io.file import MAX_CELLS
from blresearch.market import Market
from blresearch.sources.base import Source

_CALENDARS = {"daily": ("B", 252), "weekly": ("W-FRI", 52), "monthly": ("ME", 12)}
_MARKET_VOLATILITY = 0.16
_MARKET_PREMIUM = 0.06
_SECTOR_VOLATILITY = 0.10
_STYLE_VOLATILITY = 0.04
_STYLE_HALF_LIFE = 24  # Months.
_SHARES = 5e7
_ANNUAL_TURNOVER = 1.2


@component
class Simulated(Source):
    """A simulated stock market whose expected returns wander, so that some forecasts have skill.

    Betas run from 0.5 to 1.5 and specific volatilities from 15% to 35%. The market's volatility is 16%,
    and its premium 6% a year.

    Parameters
    ----------
    assets, years, frequency, start
        The number of assets, and the length, the spacing and the first date of their history.
    seed
        Seeds every draw.
    cash_rate
        The annual cash rate, in decimals.
    alpha
        The standard deviation of each asset's annual alpha, which has a half-life of one year.
    signals
        Whether the market carries two signals, both annual excess returns: "analyst" sees the alpha through
        noise, and "noise" knows nothing.
    listings
        The share of assets that list late. As many again delist.
    sectors
        The number of sectors, which make the category "sector". Each has a return of its own, with a
        volatility of 10% a year and no premium.
    styles
        The number of style factors. The exposures are the monthly signals "style1", "style2" and so on,
        which are standard normal and drift slowly. Each factor has a volatility of 4% and no premium.
    volumes
        Whether the market has volumes. The median company is worth 5 billion at the start, and trades about
        0.5% of its cap a day. The caps are then in the same money.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=30, years=2, sectors=3, styles=2, volumes=True).load()
    >>> sorted(market.history().category("sector").iloc[-1].unique())
    ['Sector 1', 'Sector 2', 'Sector 3']
    """

    assets: Annotated[int, Field(ge=1)] = 20
    years: Annotated[float, Field(gt=0, le=200)] = 20
    frequency: Literal["daily", "weekly", "monthly"] = "daily"
    seed: Annotated[int, Field(ge=0)] = 0
    start: Day = "2000"
    cash_rate: float = 0.02
    alpha: NonNegative = 0.05
    signals: bool = True
    listings: Share = 0.0
    sectors: Annotated[int, Field(ge=0, le=1000)] = 0
    styles: Annotated[int, Field(ge=0, le=200)] = 0
    volumes: bool = False

    def __post_init__(self) -> None:
        if self.sectors > self.assets:
            raise ConfigError(f"{self.sectors} sectors need as many assets, and there are {self.assets}.")

    def load(self) -> Market:
        step, periods = _CALENDARS[self.frequency]
        shape = (round(self.years * periods) + 1, self.assets)
        if shape[0] * shape[1] > MAX_CELLS:
            raise ConfigError(f"Simulated makes at most {MAX_CELLS:,} prices. Ask for fewer assets or years.")
        dates = pd.date_range(first_day(self.start), periods=shape[0], freq=step)
        names = _numbered("S", self.assets)
        random = np.random.default_rng(self.seed)
        # Each extra has draws of its own, so that asking for one changes no other.
        for_sectors, for_styles, for_volumes = random.spawn(3)
        betas = random.uniform(0.5, 1.5, self.assets)
        premiums = _MARKET_PREMIUM * betas
        specific = random.uniform(0.15, 0.35, self.assets)
        shares = random.lognormal(0, 0.8, self.assets) * (_SHARES if self.volumes else 1)
        alpha = _persistent(random, shape, self.alpha, periods)

        def frame(values: Array, rows: slice | np.ndarray = slice(None)) -> pd.DataFrame:
            values.setflags(write=False)  # The market then need not copy it.
            return pd.DataFrame(values, index=dates[rows], columns=names, copy=False)

        prices = random.standard_normal(shape)
        prices *= specific
        prices += random.standard_normal((shape[0], 1)) * _MARKET_VOLATILITY * betas
        categories = {}
        if self.sectors:
            categories["sector"] = dict(zip(names, self._add_sectors(for_sectors, prices), strict=True))
        month_ends = np.unique(np.append(0, np.flatnonzero(np.diff(dates.month))))
        styles = self._add_styles(for_styles, prices, month_ends)
        prices /= np.sqrt(periods)
        # A bar earns the alpha that stood at the close before it.
        prices[1:] += (self.cash_rate + premiums + alpha[:-1]) / periods
        prices[0] = 0
        prices += 1
        np.cumprod(prices, axis=0, out=prices)
        prices *= 100
        self._list_and_delist(random, prices)

        signals = {
            name: frame(premiums + skill * alpha + _persistent(random, shape, self.alpha, periods))
            for name, skill in (("analyst", 1.0), ("noise", 0.0))
            if self.signals
        }
        del alpha
        signals |= {f"style{number}": frame(each, month_ends) for number, each in enumerate(styles, 1)}
        caps = prices * shares
        return Market(
            frame(prices),
            caps=frame(caps),
            volumes=frame(_traded(for_volumes, caps, periods)) if self.volumes else None,
            volumes_in="value" if self.volumes else None,
            cash_rate=self.cash_rate,
            signals=signals,
            categories=categories,
            skip_checks=("survivors_only", "units"),
            description=f"Simulated market (seed {self.seed}); none of it is real",
        )

    def _add_sectors(self, random: np.random.Generator, shocks: Array) -> list[str]:
        """Add each sector's annualised shocks to those of its assets, and return the assets' sectors."""
        members, labels = random.permutation(self.assets) % self.sectors, _numbered("Sector ", self.sectors)
        shocks += (_SECTOR_VOLATILITY * random.standard_normal((len(shocks), self.sectors)))[:, members]
        return [labels[sector] for sector in members]

    def _add_styles(self, random: np.random.Generator, shocks: Array, rows: Positions) -> list[Array]:
        """Add the style factors' annualised shocks, and return each one's exposures on `rows`."""
        styles = [
            _persistent(random, (len(rows), self.assets), 1.0, _STYLE_HALF_LIFE) for _ in range(self.styles)
        ]
        factors = _STYLE_VOLATILITY * random.standard_normal((len(shocks), self.styles))
        for at, (start, stop) in enumerate(pairwise([*(rows + 1), len(shocks)]) if styles else ()):
            shocks[start:stop] += factors[start:stop] @ np.array([style[at] for style in styles])
        return styles

    def _list_and_delist(self, random: np.random.Generator, prices: Array) -> None:
        bars, count = len(prices), round(self.listings * self.assets)
        # The first asset always trades, so the market is never empty.
        for asset in random.permutation(np.arange(1, self.assets))[:count]:
            prices[: random.integers(1, max(bars // 2, 2)), asset] = np.nan
        for asset in random.permutation(np.arange(1, self.assets))[:count]:
            prices[random.integers(bars // 2, bars) + 1 :, asset] = np.nan


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number:0{len(str(count))}d}" for number in range(1, count + 1)]


def _persistent(
    random: np.random.Generator, shape: tuple[int, int], deviation: float, half_life: int
) -> Array:
    """Stationary first-order autoregressions, one in each column. The half-life is in rows."""
    keep = 0.5 ** (1 / half_life)
    path = random.standard_normal(shape)
    path *= deviation
    path[1:] *= np.sqrt(1 - keep**2)
    for row in range(1, len(path)):
        path[row] += keep * path[row - 1]
    return path


def _traded(random: np.random.Generator, caps: Array, periods: int) -> Array:
    """The value traded in each bar: a share of the cap that differs by asset and from bar to bar."""
    traded = random.lognormal(0, 0.4, caps.shape)
    traded *= _ANNUAL_TURNOVER / periods * random.lognormal(0, 0.5, caps.shape[1])
    traded *= caps
    return traded
