"""The settings of a mandate. Weights are decimal shares of wealth, and volatilities are annual."""

import dataclasses
from collections.abc import Mapping
from dataclasses import field
from math import inf, nextafter
from typing import Annotated

from pydantic import BeforeValidator, Field

from blresearch.allocation.groups import (
    BoundSetting,
    Exposure,
    Group,
    check_order,
    values_of,
)
from blresearch.core.arrays import Array
from blresearch.core.components import NonNegative, Positive, component
from blresearch.core.errors import ConfigError
from blresearch.core.spans import Span
from blresearch.core.units import check_decimal

_NEARLY_NEUTRAL = 0.2  # A mandate that keeps its net weight within this of zero is meant to be neutral.
_SIZES = ("max_active_weight", "max_trade", "max_participation", "max_ownership", "min_position", "min_trade")


def _groups(value: object) -> object:
    if isinstance(value, Group):
        return (value,)
    if not isinstance(value, Mapping):
        return () if value is None else value
    if "assets" in value:
        return (value,)
    if not all(isinstance(group, Group | Mapping) for group in value.values()):
        raise ConfigError("each name needs a Group, such as Group(['A', 'B'], max_weight=0.3).")
    return tuple(
        dataclasses.replace(group, name=str(name)) if isinstance(group, Group) else {"name": name, **group}
        for name, group in value.items()
    )


def _exposures(value: object) -> object:
    """Exposures by name. One to a named thing needs only that name, or only the key."""
    if isinstance(value, Exposure):
        value = [value]
    if isinstance(value, list | tuple):
        names = [each.to if isinstance(each, Exposure) else None for each in value]
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise ConfigError('give each a name of its own: {"duration": Exposure(...)}.')
        return dict(zip(names, value, strict=True))
    if not isinstance(value, Mapping):
        return {} if value is None else value
    return {name: {"to": name, **each} if isinstance(each, Mapping) else each for name, each in value.items()}


def _check_decimal(name: str, limit: object, largest: float) -> None:
    check_decimal(name, values_of(limit), nextafter(largest, inf))


@component
class Constraints:
    """A mandate: by default long-only and fully invested.

    Weights are decimal shares of wealth, and volatilities are annual decimals. A setting "by asset" is one
    number for all, a dict or Series for some, a date-by-asset table or its file, the name of a signal, or a
    Series by date for all.

    Parameters
    ----------
    long_only : bool, default True
        Whether each weight must be zero or more.
    fully_invested : bool, default True
        Whether the weights must sum to what the benchmark's do, which is usually 1. False leaves cash free,
        borrowing included.
    min_weight, max_weight : by asset, optional
        Bounds on each weight.
    groups : Group, or a list or dict of them
        Bounds on the total weight of some assets, or of each sector.
    max_leverage : float, optional
        The most that longs plus shorts may be, Σ|w|. A 130/30 fund has 1.6.
    max_turnover : float, optional
        The most that buys plus sells may be at one rebalance. The first purchase is exempt, unless the book
        is flat without views.
    max_tracking_error : float, optional
        The highest volatility of the weights less the benchmark's.
    max_volatility : float, optional
        The highest volatility of the weights.
    max_active_weight : by asset, optional
        The furthest that each weight may be from the benchmark's.
    min_cash, max_cash : float, optional
        Bounds on cash, 1 − Σw, in place of `fully_invested`. `max_cash` alone does not allow borrowing.
    exposures : dict of Exposure
        Bounds on beta, factor exposures or other weighted sums, by name.
    max_trade : by asset, optional
        The largest trade in each asset at one rebalance, as a share of wealth.
    max_participation : by asset, optional
        The largest trade as a share of the asset's usual daily traded value. It needs the study's `capital`
        and the market's `volumes`.
    max_ownership : by asset, optional
        The largest position, long or short, as a share of the company's cap. It needs `capital` and `caps`.
    max_assets : int, optional
        The most positions, long or short. It and the next two are not convex, so they are met by a search
        whose answer is near the best, and not proven to be it.
    min_position : by asset, optional
        The least size of a position, long or short. Unlike `min_weight`, it allows none.
    min_trade : by asset, optional
        The least size of a trade, as a share of wealth. A smaller one may close a position.
    calibrate : bool, optional
        In a study, the limits on volatility and tracking error are divided by the strategy's own past ratio
        of realised to claimed risk, so that they hold for the risk that is realised. By default that only
        ever tightens them. True also loosens them, and scales `target_volatility`. False leaves them alone.
        Unless it is False, the betas in a limit on beta are corrected for past errors too.
    max_cvar : float, optional
        The highest conditional value at risk: the mean loss against cash in the worst scenarios.
    cvar_level : float, optional
        The share of the probability that lies outside the worst scenarios. It is 0.95 by default.
    cvar_horizon : int or str, optional
        The span of that loss, such as "1m" or a number of bars. By default it is the time between rebalances.

    References
    ----------
    Boyd and others (2017), "Multi-period trading via convex optimization".
    Rockafellar and Uryasev (2000), "Optimization of conditional value-at-risk".

    Examples
    --------
    >>> import blresearch as bl
    >>> enhanced = bl.Constraints(
    ...     max_tracking_error=0.03,
    ...     groups=bl.Group("sector", min_weight=-0.01, max_weight=0.01, relative=True),
    ...     exposures={"beta": bl.Exposure("beta", low=0, high=0, relative=True)},
    ... )
    >>> enhanced.relative
    True
    """

    long_only: bool = True
    fully_invested: bool = True
    min_weight: BoundSetting = None
    max_weight: BoundSetting = None
    groups: Annotated[tuple[Group, ...], BeforeValidator(_groups)] = ()
    max_leverage: Positive | None = None
    max_turnover: NonNegative | None = None
    max_tracking_error: Positive | None = None
    max_volatility: Positive | None = None
    max_active_weight: BoundSetting = None
    min_cash: float | None = None
    max_cash: float | None = None
    exposures: Annotated[dict[str, Exposure], BeforeValidator(_exposures)] = field(default_factory=dict)
    max_trade: BoundSetting = None
    max_participation: BoundSetting = None
    max_ownership: BoundSetting = None
    calibrate: bool | None = None
    max_cvar: Positive | None = None
    cvar_level: Positive | None = None
    cvar_horizon: Span | None = None
    max_assets: Annotated[int, Field(ge=1)] | None = None
    min_position: BoundSetting = None
    min_trade: BoundSetting = None

    def __post_init__(self) -> None:
        check_order(self.min_weight, self.max_weight)
        check_order(self.min_cash, self.max_cash, "cash")
        if self.long_only and min(values_of(self.min_weight) + values_of(self.max_weight), default=0) < 0:
            raise ConfigError("a negative bound on a weight needs long_only=False.")
        for name in _SIZES:
            if min(values_of(getattr(self, name)), default=0) < 0:
                raise ConfigError(f"{name} is a size, which holds in both directions. Make it positive.")
        # Past these sizes a limit could never bind, and is far more likely to be in percent.
        most = self.invested()[1]
        largest = max(most, 1) if self.long_only and most < 10 else 10
        for name in ("min_weight", "max_weight", "max_active_weight"):
            _check_decimal(name, getattr(self, name), largest)
            for group in self.groups:
                _check_decimal(f"a group's {name}", getattr(group, name, None), largest)
        ceilings = {
            "max_turnover": 2 * largest,
            "max_leverage": 50,
            "max_tracking_error": 0.99,
            "max_volatility": 2,
        }
        ceilings |= {"max_trade": 1, "max_participation": 1, "max_ownership": 0.99, "max_cvar": 0.99}
        ceilings |= {"min_position": 0.99, "min_trade": 0.99}
        for name, ceiling in ceilings.items():
            _check_decimal(name, getattr(self, name), ceiling)
        for name in ("min_cash", "max_cash"):
            value = getattr(self, name)
            _check_decimal(name, value, 1 if self.long_only and (value or 0) > 0 else 10)
        check_decimal("cvar_level", self.cvar_level)
        if self.cvar_level is not None and self.cvar_level < 0.5:
            raise ConfigError(f"cvar_level is a confidence level: write {1 - self.cvar_level:.3g}.")

    def invested(self, budget: float = 1.0) -> tuple[float, float]:
        """The least and the most that the weights may sum to, if the benchmark's sum to `budget`."""
        if self.min_cash is None and self.max_cash is None:
            if not self.fully_invested:
                return -inf, inf
            # Long-only weights that sum to zero could hold no view, so against cash they may spend it.
            return (0.0, 1.0) if self.long_only and budget <= 0 else (budget, budget)
        least = -inf if self.max_cash is None else 1 - self.max_cash
        if self.min_cash is not None:
            return least, 1 - self.min_cash
        return least, max(least, 1.0) if self.fully_invested else inf

    def is_dollar_neutral(self, budget: float = 1.0) -> bool:
        """Whether longs and shorts must be about equal, though the benchmark's weights sum to `budget`."""
        net = max(map(abs, self.invested(budget)))
        return not self.long_only and net <= _NEARLY_NEUTRAL + 1e-9 and net < budget

    def holds_only_bets(self, neutral: Array | None = None) -> bool:
        """Whether the book is flat until it has a view. `neutral` is its prior's or benchmark's weights."""
        if neutral is None:
            return self.is_dollar_neutral()
        return not neutral.any() or self.is_dollar_neutral(float(neutral.sum()))

    @property
    def calibrated(self) -> bool:
        """Whether a study scales any limit or target by the ratio of realised to claimed risk."""
        if self.calibrate is None:
            return self.max_tracking_error is not None or self.max_volatility is not None
        return self.calibrate

    @property
    def discrete(self) -> bool:
        """Whether any limit is not convex."""
        return self.selects or self.min_trade is not None

    @property
    def selects(self) -> bool:
        """Whether it must choose among the assets."""
        return self.max_assets is not None or self.min_position is not None

    @property
    def calibrates_betas(self) -> bool:
        """Whether a study corrects the betas in a limit for the strategy's past errors in them."""
        return self.calibrate is not False and any(each.to == "beta" for each in self.exposures.values())

    @property
    def relative(self) -> bool:
        """Whether any limit refers to a benchmark."""
        if self.max_tracking_error is not None or self.max_active_weight is not None:
            return True
        return any(each.relative for each in self.groups) or any(
            each.relative for each in self.exposures.values()
        )
