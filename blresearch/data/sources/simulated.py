"""A seeded market for demonstrations, tests and benchmarks."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from blresearch.arrays import Array
from blresearch.components import Day, NonNegative, Share, component
from blresearch.components.fields import first_day
from blresearch.data.market import Market
from blresearch.data.reading.limits import MAX_CELLS
from blresearch.data.sources.base import Source
from blresearch.errors import ConfigError

_CALENDARS = {"daily": ("B", 252), "weekly": ("W-FRI", 52), "monthly": ("ME", 12)}
_MARKET_VOLATILITY = 0.16
_MARKET_PREMIUM = 0.06


@component
class Simulated(Source):
    """A single-index market whose expected returns wander, so that some forecasts have skill.

    Betas run from 0.5 to 1.5 and specific volatilities from 15% to 35%. Each asset's alpha has the
    standard deviation `alpha` and a half-life of one year. With `signals`, the market carries two, both
    annual excess returns: "analyst" sees the alpha through noise, and "noise" knows nothing.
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
    """The share of assets that list late; as many again delist."""

    def load(self) -> Market:
        step, periods = _CALENDARS[self.frequency]
        shape = (round(self.years * periods) + 1, self.assets)
        if shape[0] * shape[1] > MAX_CELLS:
            raise ConfigError(f"Simulated makes at most {MAX_CELLS:,} prices. Ask for fewer assets or years.")
        dates = pd.date_range(first_day(self.start), periods=shape[0], freq=step)
        names = [f"S{number:0{len(str(self.assets))}d}" for number in range(1, self.assets + 1)]
        random = np.random.default_rng(self.seed)
        betas = random.uniform(0.5, 1.5, self.assets)
        specific = random.uniform(0.15, 0.35, self.assets)
        shares = random.lognormal(0, 0.8, self.assets)
        alpha = self._wander(random, shape, periods)

        prices = random.standard_normal(shape) * specific
        prices += random.standard_normal((shape[0], 1)) * _MARKET_VOLATILITY * betas
        prices /= np.sqrt(periods)
        # A bar earns the alpha that stood at the close before it.
        prices[1:] += (self.cash_rate + _MARKET_PREMIUM * betas + alpha[:-1]) / periods
        prices[0] = 0
        prices = 100 * np.cumprod(1 + prices, axis=0)
        self._list_and_delist(random, prices)

        def frame(values: Array) -> pd.DataFrame:
            return pd.DataFrame(values, index=dates, columns=names, copy=False)

        signals = {
            name: frame(_MARKET_PREMIUM * betas + skill * alpha + self._wander(random, shape, periods))
            for name, skill in (("analyst", 1.0), ("noise", 0.0))
            if self.signals
        }
        return Market(
            frame(prices),
            caps=frame(prices * shares),
            cash_rate=self.cash_rate,
            signals=signals,
            skip_checks=("survivors_only", "units"),
            description=f"Simulated market (seed {self.seed}); none of it is real",
        )

    def _wander(self, random: np.random.Generator, shape: tuple[int, int], periods: int) -> Array:
        keep = 0.5 ** (1 / periods)
        path = random.standard_normal(shape) * self.alpha
        path[1:] *= np.sqrt(1 - keep**2)
        for row in range(1, len(path)):
            path[row] += keep * path[row - 1]
        return path

    def _list_and_delist(self, random: np.random.Generator, prices: Array) -> None:
        bars, count = len(prices), round(self.listings * self.assets)
        # The first asset always trades, so the market is never empty.
        for asset in random.permutation(np.arange(1, self.assets))[:count]:
            prices[: random.integers(1, max(bars // 2, 2)), asset] = np.nan
        for asset in random.permutation(np.arange(1, self.assets))[:count]:
            prices[random.integers(bars // 2, bars) + 1 :, asset] = np.nan
