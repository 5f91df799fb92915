"""What today's weights would return in past crises, and under shocks that the user states."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import PlainValidator, TypeAdapter, ValidationError

from blresearch.allocation.problem import IndexResidual
from blresearch.analysis.crises import CRISES
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array, Positions
from blresearch.core.components import AssetValues
from blresearch.core.errors import ConfigError, suggestion, within
from blresearch.core.units import check_decimal
from blresearch.market import Panel
from blresearch.results.measures import covers, period_bounds
from blresearch.risk.covariance import Covariance
from blresearch.views import factors
from blresearch.views.forecasts.baskets import Baskets, Categories, category_names
from blresearch.views.forecasts.views import Statement
from blresearch.views.resolve import Resolver

COLUMNS = ["portfolio", "benchmark", "active", "estimated"]
_MOST_ESTIMATED = 0.25  # Beyond this share of the positions, a replay would say more of the betas than of it.
_EXAMPLE = '{"Crash": {"Equities": -0.2}, "Taper tantrum": ["2013-05", "2013-06"]}'
Shock = Mapping[str, float] | tuple[Any, Any]


def _shocks(value: object) -> dict[str, Shock]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"expected a table of named shocks, such as {_EXAMPLE}.")
    checked: dict[str, Shock] = {}
    for name, shock in value.items():
        if isinstance(shock, list | tuple):
            period_bounds({name: shock})  # type: ignore[dict-item]
            checked[str(name)] = tuple(shock)
            continue
        try:
            moves = checked[str(name)] = TypeAdapter(AssetValues).validate_python(shock)
        except ValidationError:
            moves = {}
        if not moves or not np.isfinite(list(moves.values())).all():
            raise ConfigError(f"{name!r} needs moves as decimals, or a start and an end, as in {_EXAMPLE}.")
    return checked


Shocks = Annotated[Mapping[str, Shock], PlainValidator(_shocks)]
"""By name: the moves of some assets, categories and factors; or the start and end of a past period."""


class RiskInputs(NamedTuple):
    """Today's covariance, over the assets of `baskets`, and what resolves the names in a shock."""

    baskets: Baskets
    categories: Categories
    risk: Covariance
    context: DecisionContext | None
    residual: IndexResidual | None = None
    """Given if the benchmark is an index, for which its weights only stand in."""


def stress(
    weights: Array,
    benchmark: Array | None,
    shocks: Shocks,
    model: RiskInputs | None,
    panel: Panel | None,
    notes: list[str],
) -> pd.DataFrame:
    """A row for each shock, and then each crisis that the data covers. What is left out goes in `notes`."""
    both = np.array([weights, np.full(len(weights), np.nan) if benchmark is None else benchmark])
    rows: dict[str, tuple[str, Array, float]] = {}
    for name, shock in ({**shocks} | {name: shocks.get(name, ends) for name, ends in CRISES.items()}).items():
        if not isinstance(shock, tuple) and model is not None:
            with within(f"The shock {name!r}"):
                returns = _implied_returns(shock, model)
            if returns is not None:
                rows[name] = "shock", both[:, model.baskets.assets] @ returns, np.nan
        elif isinstance(shock, tuple) and panel is not None:
            replayed = _replay(panel, *period_bounds({name: shock})[name], both, model)
            if replayed is not None:
                rows[name] = "history", *replayed
        if name in shocks and name not in rows:
            notes.append(f"The shock {name!r} is left out: what it refers to has too little data.")
    figures = [[own, other, own - other, share] for _, (own, other), share in rows.values()]
    table = pd.DataFrame(figures, pd.Index(list(rows), "str", name="scenario"), COLUMNS, float)
    table.insert(0, "kind", pd.array([kind for kind, *_ in rows.values()], "str"))
    return table


def _implied_returns(moves: Mapping[str, float], model: RiskInputs) -> Array | None:
    """E[r | Pr = q] = ΣP'(PΣP')⁻¹q, where P has a portfolio for each of the `moves` q."""
    risk = model.risk
    resolver = Resolver(model.baskets, risk, np.zeros(len(risk)), model.context)
    resolved = [resolver.resolve(_statement(name, move, model)) for name, move in moves.items()]
    if any(each is None for each in resolved):
        return None
    picks, stated = np.array([each.portfolio for each in resolved if each]), np.array(list(moves.values()))
    covariances = risk @ picks.T
    returns = covariances @ np.linalg.lstsq(picks @ covariances, stated)[0]
    if not np.allclose(picks @ returns, stated, rtol=0, atol=1e-6):
        raise ConfigError(
            "Its moves cannot all happen together, as when a category and each of its members are given. "
            "Leave one out."
        )
    return np.maximum(returns, -1.0)


def _statement(name: str, move: float, model: RiskInputs) -> Statement:
    market, context = model.baskets.market, model.context
    labels = category_names({category: own for category, (_, own) in model.categories.items()})
    if name in market or name in labels:
        check_decimal(f"The move of {name}", move, 1.000001)
        return Statement("return", name, [{name: 1.0}], move)
    known = [
        *factors.factor_names(model.risk),
        *(factors.series_names(context.history.past) if context else ()),
    ]
    if name not in known:
        hint = suggestion(name, [*labels, *known, *market.names])
        raise ConfigError(f"{name!r} is not an asset, the label of a category, or a factor. {hint}")
    return Statement("factor", name, [{name: 1.0}], move)


def _replay(
    panel: Panel, start: pd.Timestamp, end: pd.Timestamp, both: Array, model: RiskInputs | None
) -> tuple[Array, float] | None:
    """The total returns of buying and holding each row of weights, and the share that rests on betas."""
    bars = slice(panel.dates.searchsorted(start), panel.dates.searchsorted(end, "right"))
    if not covers(panel.dates, start, end) or bars.start == bars.stop:
        return None
    cash = np.prod(1 + panel.cash[bars]) - 1
    excess = np.prod(1 + panel.excess[bars] + panel.cash[bars, None], axis=0) - 1 - cash
    known, sizes = np.asarray(panel.observed[bars].all(axis=0)), np.abs(np.nan_to_num(both))
    sizes /= np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)
    unlisted = sizes @ ~known
    if unlisted.any() and (model is None or unlisted.max() > _MOST_ESTIMATED):
        return None
    if model is not None:
        # An appraisal is late, unless it is not smoothed and was made at both ends of the period.
        for asset in panel.appraised(len(panel.dates) - 1):
            ends = panel.moved(slice(None), asset)[[bars.start - 1, bars.stop - 1]]
            known[asset] &= ends.all() and asset not in panel.unsmoothed
    shares = sizes @ ~known
    if model is not None and shares.any():
        assets = model.baskets.assets
        guessed = _by_betas(model.risk, np.flatnonzero(known[assets]), excess[assets])
        excess[assets] = np.where(known[assets], excess[assets], np.maximum(guessed, -1 - cash))
    returns = cash + both @ excess
    if model is not None and model.residual is not None:
        returns[1] = np.prod(1 + model.residual.returns[bars]) - 1
    return returns, float(shares[0])


def _by_betas(risk: Covariance, known: Positions, returns: Array) -> Array:
    """Each asset's expected return, given the returns of those that are `known`."""
    loadings = np.zeros(len(risk))
    if len(known):
        loadings[known] = risk.subset(known).solve(returns[known])
    return risk @ loadings
