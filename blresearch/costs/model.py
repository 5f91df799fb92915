"""What trading, positions and borrowed cash cost on each date."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from blresearch.core.arrays import Array, Positions
from blresearch.costs.impact import MarketImpact, first_volume, usual_traded_value
from blresearch.market import Panel
from blresearch.market.panel import Dated

_MOST_STEPS = 100


class CostRates(NamedTuple):
    """The costs on one date, as decimals. Each array has a value for every asset."""

    linear: Array
    """The cost of each unit traded."""
    impact: Array | None
    """The coefficient on |trade|^1.5, where the trade and its cost are shares of wealth."""
    borrow: Array
    """The fee, a year, on the value that is sold short."""
    financing: float
    """What negative cash pays a year, over the cash rate."""
    traded_value: Array | None = None
    """The usual value traded in a day, over the fund's capital. It is zero if trading has stopped."""
    caps: Array | None = None
    """The market cap over the fund's capital; NaN where unknown."""
    fee: Array | None = None
    """The fee, a year, on the value that is held long. None if the study has none."""

    def subset(self, assets: Positions) -> "CostRates":
        """The costs of some of the assets, whose positions are in increasing order."""
        if len(assets) == len(self.linear):
            return self
        parts: list[Any] = [each.take(assets) if isinstance(each, np.ndarray) else each for each in self]
        return CostRates(*parts)

    def of_trades(self, trades: Array) -> Array:
        """What each asset's trade costs. Both are shares of wealth."""
        sizes = np.abs(trades)
        return sizes * (self.linear if self.impact is None else self.linear + self.impact * np.sqrt(sizes))


@dataclass(frozen=True, eq=False)
class CostModel:
    """A study's costs, laid over a market's bars. No row's costs depend on a later row."""

    linear: Dated
    borrow: Dated
    financing: Dated
    """It has one column."""
    fee: Dated
    capital: float | None = None
    """The fund's size. It is held constant, so that a size means the same in every year."""
    impact: MarketImpact | None = None
    dated: bool = False
    """Whether any of the rates was given as a table."""

    @cached_property
    def constant(self) -> bool:
        """Whether the costs were given as plain numbers, which hold on every date."""
        return self.impact is None and not self.dated

    @property
    def size(self) -> int:
        """The number of assets."""
        return int(self.linear.values.shape[1])

    @cached_property
    def charges_trading(self) -> bool:
        """Whether a trade ever costs anything."""
        return self.impact is not None or bool((self.linear.values > 0).any())

    @cached_property
    def charges_holding(self) -> bool:
        """Whether positions or borrowed cash ever cost anything."""
        return self.charges_fees or bool((self.borrow.values > 0).any() or (self.financing.values > 0).any())

    @cached_property
    def charges_fees(self) -> bool:
        """Whether long positions ever cost anything."""
        return bool((self.fee.values > 0).any())

    def on(self, panel: Panel, row: int) -> CostRates:
        """The costs as they are known at the close of `row`."""
        rates = CostRates(self.linear[row], None, self.borrow[row], float(self.financing[row][0]))
        if self.charges_fees:
            rates = rates._replace(fee=self.fee[row])
        if self.capital is None:
            return rates
        if panel.caps is not None:
            rates = rates._replace(caps=panel.caps[row] / self.capital)
        if panel.volumes is None:
            return rates
        usual, stopped = usual_traded_value(panel, row)
        traded = usual / self.capital
        impact = None if self.impact is None else self.impact.coefficients(panel, row, traded)
        return rates._replace(impact=impact, traded_value=np.where(stopped, 0.0, traded))

    def times(self, factor: float) -> "CostModel":
        """These costs of trading, market impact, borrowing and financing, multiplied. Fees stay the same."""
        linear, borrow, financing = (Dated(factor * each.values, each.rows) for each in self._tables[:3])
        impact = self.impact and MarketImpact(factor * self.impact.scale)
        return replace(self, linear=linear, borrow=borrow, financing=financing, impact=impact)

    def first_row(self, panel: Panel) -> int:
        """The first row on which all of the costs are known."""
        rows = [each.first_known for each in self._tables]
        if self.capital is not None and panel.volumes is not None:
            rows.append(first_volume(panel))
        return max(*rows, 0 if self.impact is None else self.impact.first_row(panel))

    @property
    def _tables(self) -> tuple[Dated, ...]:
        return self.linear, self.borrow, self.financing, self.fee


def kept_share(targets: Array, held: Array, linear: Array, impact: Array | None = None) -> Array:
    """For each row, the share k of wealth that is left after trading from `held` to the weights `targets`.

    It solves k = 1 − Σ(c|z| + a|z|^1.5) with z = k·w − h, and is zero if the trade would cost everything. The
    right side is concave, so Newton's method falls from 1 to the root; without impact, exactly onto it.
    """
    kept, trades = np.ones(len(targets)), targets - held
    for _ in range(targets.shape[1] + _MOST_STEPS):
        rates, bend = linear, 0.0
        if impact is not None:
            extra = impact * np.sqrt(np.abs(trades))
            rates, bend = linear + 1.5 * extra, 0.5 * np.vecdot(extra, np.abs(trades))
        rates = np.copysign(rates, trades)
        slope, previous = 1 + np.vecdot(rates, targets), kept
        kept = np.divide(1 + np.vecdot(rates, held) + bend, slope, np.zeros(len(slope)), where=slope > 0)
        kept = kept.clip(0, previous)
        trades = kept[:, None] * targets - held
        if impact is None and np.array_equal(rates, np.copysign(linear, trades)):
            break
        if impact is not None and (previous - kept).max() < 1e-15:
            break
    return kept
