"""What a strategy held, believed and traded at each decision, put together from a run's tables."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask
from blresearch.core.components.fields import DayLike, last_day
from blresearch.core.errors import ConfigError
from blresearch.results.measures import NO_RISK, checked_day
from blresearch.results.record import Record

# A trade below this share of wealth is the rounding left by a subtraction.
_ROUNDING = 1e-12


class Decisions(NamedTuple):
    """One strategy's decisions. The frames are decision by asset, and None where it has no such figures."""

    weight: pd.DataFrame
    """The targets."""
    benchmark: pd.DataFrame | None
    prior: pd.DataFrame | None
    posterior: pd.DataFrame | None
    trade: pd.DataFrame
    """The weight after the trade less the weight before it. NaN if the data ends before the trade."""
    trade_dates: pd.Series
    benchmark_strategy: str | None
    """The strategy whose weights `benchmark` holds. Without one, it holds the prior portfolio."""

    def on(self, date: DayLike | None) -> pd.DataFrame:
        """The last decision up to a year, month or day, by asset. With no date, the last of all."""
        dates = self.weight.index
        day = dates[-1] if date is None else last_day(checked_day(date))
        if day < dates[0]:
            raise ConfigError(
                f"The first decision is on {dates[0]:%Y-%m-%d}, after {date}. Give a later date."
            )
        day = dates[dates <= day][-1]
        frames = {
            name: getattr(self, name) for name in ("weight", "benchmark", "prior", "posterior", "trade")
        }
        table = pd.DataFrame(
            {name: np.nan if each is None else each.loc[day] for name, each in frames.items()}
        )
        table.insert(2, "active", table.weight - table.benchmark)
        table = table[table.fillna(0).ne(0).any(axis=1)]
        table.attrs = {"date": day, "trade_date": self.trade_dates[day], "benchmark": self.benchmark_strategy}
        return table


class PositionReader:
    """Reads the positions of a run's strategies, and shares the market's growth between them."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._weights: dict[str, pd.DataFrame] = {}
        self._after_trades: dict[str, Array] = {}
        self.positions = lru_cache(maxsize=1)(self._positions)
        """Everything about a strategy's decisions that is known by asset."""
        self.weight_parts = lru_cache(maxsize=1)(self._weight_parts)
        """By source, decision by asset: a strategy's rows of `attribution_weights`."""

    def weights(self, name: str) -> pd.DataFrame:
        """A strategy's targets, decision by asset, read once."""
        if name not in self._weights:
            self._weights[name] = self.record.by_asset("weight", "weights", name)
        return self._weights[name].fillna(0.0)

    def eligible(self, name: str) -> Mask:
        """Decision by asset: whether a strategy could hold it."""
        self.weights(name)
        return self._weights[name].notna().to_numpy()

    def after_trades(self, name: str) -> Array:
        """Decision by asset: the targets, or where an order was not filled, what was held."""
        if name not in self._after_trades:
            weights = self.weights(name)
            filled = self.record.by_asset("weight", "fills", name).reindex(weights.index).to_numpy()
            self._after_trades[name] = np.where(np.isnan(filled), weights.to_numpy(), filled)
        return self._after_trades[name]

    def _weight_parts(self, name: str) -> dict[str, pd.DataFrame]:
        parts = self.record.split("weight", "attribution_weights", "source", name, fill=0.0)
        return {source: part.reindex(self.weights(name).index, fill_value=0.0) for source, part in parts}

    def _positions(self, name: str) -> Decisions:
        weights, held = self.weights(name), self.benchmark_strategy(name)
        prior, posterior = (
            None if frame.isna().all(axis=None) else frame.reindex(weights.index)
            for frame in self.record.by_assets(["prior", "posterior"], "expected_returns", name)
        )
        benchmark = None
        if held is not None:
            benchmark = self.weights(held).reindex(weights.index)
        elif prior is not None:
            benchmark = self.weight_parts(name).get("prior", 0 * weights)
        trade_dates = self.record.trade_dates.reindex(weights.index)
        return Decisions(weights, benchmark, prior, posterior, self._trades(name), trade_dates, held)

    def benchmark_strategy(self, name: str) -> str | None:
        """The strategy that holds what the tracking error of `name` is measured against, if there is one."""
        manifest = self.record.manifest
        given, outlines = manifest["study"]["benchmark"], manifest["strategies"]
        if isinstance(given, dict):  # An index has no known weights.
            return None
        if given in outlines:
            return given
        # A band, or buying and holding, lets a passive strategy drift from its benchmark.
        summary = self.record.summary()
        alike = summary.index[
            (summary.benchmark == summary.benchmark[name]) & (summary.tracking_error <= NO_RISK)
        ]
        return next((each for each in alike if outlines[each]["passive"]), None)

    def _trades(self, name: str) -> pd.DataFrame:
        weights, after = self.weights(name), self.after_trades(name)
        trades = np.full(after.shape, np.nan)
        made = min(len(self._asset_growth), len(after))
        wealth = self._wealth_growth[name].to_numpy()[: made - 1, None]
        before = after[: made - 1] * self._asset_growth[: made - 1] / np.where(wealth > 0, wealth, np.nan)
        trades[:made] = after[:made] - np.vstack([np.zeros(after.shape[1]), before])
        return pd.DataFrame(np.where(np.abs(trades) < _ROUNDING, 0.0, trades), weights.index, weights.columns)

    def _by_period(self, growth: pd.DataFrame) -> pd.DataFrame:
        """Growth per bar, compounded over each holding period."""
        starts = self.record.trade_dates.dropna()
        periods = starts.searchsorted(growth.index) - 1
        return growth.groupby(periods).prod().reindex(range(len(starts)), fill_value=1.0)

    @cached_property
    def categories(self) -> pd.DataFrame:
        """The table `categories`."""
        return self.record.table("categories")

    @cached_property
    def forecasts(self) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
        """By model, decision by asset: its forecasts of single assets, and 1 where they are alphas."""
        values, alphas = (
            dict(self.record.split(column, "forecasts", "model", without="view"))
            for column in ("value", "over_prior")
        )
        return {model: (values[model], alphas[model]) for model in values}

    @cached_property
    def _market(self) -> list[pd.DataFrame]:
        return self.record.by_assets(["return", "delisted"], "market", fill=0.0)

    @cached_property
    def _asset_growth(self) -> Array:
        """Holding period by asset: what a position of 1 became. A delisting turns it into cash."""
        returns, delisted = self._market
        return self._by_period((1 + returns.fillna(0.0)) * (1 - delisted)).to_numpy()

    @cached_property
    def asset_excess(self) -> Array:
        """Holding period by asset: the compound return less that of cash, or up to a delisting."""
        cash = (self.record.returns - self.record.excess_returns).max(axis=1).to_frame()
        return (
            self._by_period(1 + self._market[0].fillna(0.0)).to_numpy() - self._by_period(1 + cash).to_numpy()
        )

    @cached_property
    def _wealth_growth(self) -> pd.DataFrame:
        """Holding period by strategy: what wealth of 1 after the trade became."""
        return self._by_period(1 + self.record.wide("gross_return") - self.record.wide("financing"))
