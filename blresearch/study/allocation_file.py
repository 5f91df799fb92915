"""A portfolio from a covariance, market weights and stated views, with no market data."""

from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from blresearch.allocation import Constraints, Objective, Optimizer, Problem
from blresearch.analysis.memo.stress import RiskInputs, Shocks
from blresearch.analysis.memo.tables import MemoInputs, assemble
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.components import AssetValues, NonNegative, Positive, component
from blresearch.core.components.fields import relative_to
from blresearch.core.components.kinds import build, read_toml
from blresearch.core.errors import ConfigError, DataError, listing, within
from blresearch.core.units import check_decimal
from blresearch.costs import CostRates, basis_points
from blresearch.io import File
from blresearch.io.file import as_table_input
from blresearch.io.holdings import read_account, read_amounts
from blresearch.io.series import read_matrix
from blresearch.risk.labelled import read_covariance
from blresearch.strategies import Decision
from blresearch.study.allocation import Allocation
from blresearch.study.file import ACCOUNT
from blresearch.study.settings import Title
from blresearch.views.black_litterman import black_litterman
from blresearch.views.forecasts.subjective import View

_LARGEST_VOLATILITY = 3.0


@component
class Covariance:
    """An annual covariance typed in: a `matrix`, or `volatilities` and `correlations`, in `assets`' order."""

    assets: list[str | int]
    matrix: list[list[float]] | None = None
    volatilities: list[NonNegative] | None = None
    correlations: list[list[float]] | None = None

    def __post_init__(self) -> None:
        given = [
            name for name in ("matrix", "volatilities", "correlations") if getattr(self, name) is not None
        ]
        if given not in (["matrix"], ["volatilities", "correlations"]):
            raise ConfigError("give matrix, or else volatilities and correlations.")

    def frame(self) -> pd.DataFrame:
        if self.matrix is not None:
            return pd.DataFrame(self._square(self.matrix, "matrix"), self.assets, self.assets)
        assert self.volatilities is not None and self.correlations is not None
        if len(self.volatilities) != len(self.assets):
            raise DataError(f"There are {len(self.volatilities)} volatilities for {len(self.assets)} assets.")
        correlations = self._square(self.correlations, "correlations")
        check_decimal("each volatility", self.volatilities, _LARGEST_VOLATILITY)
        if (correlations.diagonal() != 1).any() or (np.abs(correlations) > 1).any():
            raise DataError("Correlations run from -1 to 1, and are 1 on the diagonal. Check them.")
        matrix = correlations * np.outer(self.volatilities, self.volatilities)
        return pd.DataFrame(matrix, self.assets, self.assets)

    def _square(self, rows: list[list[float]], name: str) -> Array:
        size, lengths = len(self.assets), [len(row) for row in rows]
        if not size or lengths not in ([size] * size, list(range(1, size + 1))):
            raise DataError(
                f"For {size} assets, {name} needs {size} rows of {size} numbers, or a lower triangle."
            )
        matrix = np.array([row + [np.nan] * (size - len(row)) for row in rows])
        return np.where(np.isnan(matrix), matrix.T, matrix)


@component
class AllocationFile:
    """The contents of an allocation file. The settings that it shares with `black_litterman` go there."""

    covariance: Any
    market_weights: Any
    views: list[Any] = field(default_factory=list)
    constraints: Constraints = field(default_factory=Constraints)
    risk: Literal["covariance", "predictive"] = "covariance"
    cost_bps: NonNegative | AssetValues = 10.0
    categories: Any = None
    confidence: Any = None
    omega: Any = None
    tau: Any = None
    risk_aversion: Positive | None = None
    market_premium: float | None = None
    years: Positive | None = None
    shocks: Shocks | None = None
    title: Title | None = None


def allocate_stated(
    path: str | Path, holdings: Any = None, prices: Any = None, lots: Any = None
) -> Allocation:
    """The portfolio for an allocation file, and the trades or orders as `Study.allocate` gives them."""
    path = Path(path).expanduser()
    settings = read_toml(path)
    settings.pop(ACCOUNT, None)
    with within(path.name, instead_of=AllocationFile.__name__):
        with relative_to(path.parent):
            stated = AllocationFile(**build(settings))
            covariance = _covariance(stated.covariance)
            assets = read_covariance(covariance)[0]
            market = _market_weights(stated.market_weights, assets)
        views = [View(**view) if isinstance(view, dict) else view for view in stated.views]
        options = ("confidence", "omega", "tau", "risk_aversion", "market_premium", "years", "categories")
        post = black_litterman(covariance, market, views, **{name: getattr(stated, name) for name in options})
        costs = CostRates(basis_points(assets, "cost_bps", stated.cost_bps), None, np.zeros(len(assets)), 0.0)
    held, everything = read_account(holdings, prices, lots, assets), np.arange(len(assets))
    benchmark, categories = post.benchmark.to_numpy(), post.inputs.categories
    optimizer = Optimizer(stated.constraints, Objective("utility"), assets)
    if optimizer.needs_previous and holdings is None:
        raise ConfigError("max_turnover is measured from your holdings. Give them with --holdings.")
    first_purchase = not held.weights.any() and not stated.constraints.holds_only_bets(benchmark)

    def decide(without: int | None = None, relaxed: str | None = None) -> tuple[Array, Decision]:
        beliefs = post.beliefs(stated.risk, without)
        problem = Problem(beliefs.risk, everything, beliefs.mean, post.risk_aversion, benchmark, held.weights)
        problem = problem._replace(
            ideal=beliefs.ideal, prior=beliefs.prior, first_purchase=first_purchase, relaxed=relaxed
        )
        weights, binding, *_ = optimizer.solve(problem)
        return weights, Decision(everything, weights, binding, None, beliefs, problem)

    weights, decision = decide()
    risk = post.beliefs(stated.risk).risk
    memo = MemoInputs(
        assets=assets,
        decision=decision,
        weights=weights,
        benchmark=benchmark,
        held=held.weights,
        account=held,
        costs=costs,
        sources=[(name, None) for name in post.views.index],
        without_view=lambda source, _: decide(without=source)[0],
        optimizer=optimizer,
        without_limit=lambda name: decide(relaxed=name)[0],
        categories=categories,
        risk=RiskInputs(post.inputs.baskets, categories, risk, None),
        source=f"The covariance and views in {path.name}",
    )
    with within(path.name):
        figures = assemble(memo, stated.shocks or {}, [])
    return Allocation(**vars(replace(figures, from_holdings=holdings is not None, title=stated.title)))


def _file(value: Any) -> File | None:
    return as_table_input(value) if isinstance(value, str | File) or "path" in value else None


def _covariance(value: Any) -> pd.DataFrame:
    if not isinstance(value, str | File | Mapping):
        raise ConfigError("covariance is a path, or a table with assets and a matrix.")
    file = _file(value)
    frame = Covariance(**value).frame() if file is None else read_matrix(file)  # type: ignore[arg-type]
    if len(frame) > 1 and np.allclose(np.diag(frame), 1):
        raise DataError(
            "The covariance has ones on its diagonal, like correlations. Give the volatilities too."
        )
    return frame


def _market_weights(value: Any, assets: Assets) -> Any:
    if isinstance(value, list):
        raise ConfigError(f"market_weights is a path, or a table that names {listing(assets.names)}.")
    file = _file(value) if isinstance(value, str | File | Mapping) else None
    return value if file is None else read_amounts(file, assets).values
