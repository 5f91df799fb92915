"""The labelled inputs of one date: weights, a prior, categories and views, checked and aligned."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.allocation.one_date import ByAsset, read_benchmark, read_means
from blresearch.context import Cache
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, DataError, listing, within
from blresearch.io.membership import read_categories
from blresearch.risk.covariance import Covariance
from blresearch.risk.labelled import FactorCovariance, read_covariance
from blresearch.views.beliefs import Beliefs
from blresearch.views.forecasts.baskets import Baskets, Categories
from blresearch.views.forecasts.calling import model_names
from blresearch.views.forecasts.subjective import StatedView, View
from blresearch.views.forecasts.views import check_names
from blresearch.views.priors.equilibrium import Prior, reverse_optimise
from blresearch.views.resolve import Resolver, ViewSet

StatedViews: TypeAlias = Sequence[StatedView] | StatedView | ByAsset | None
"""One view, several, or absolute views by asset."""
Labels: TypeAlias = pd.DataFrame | pd.Series | Mapping[Any, Any] | None
"""A label for each asset, or several such dicts or Series by the category's name."""


class LabelledInputs:
    """The assets of one date, with their covariance, market weights and categories in their order."""

    def __init__(
        self, assets: Assets, risk: Covariance, market_weights: ByAsset | None, categories: Labels
    ) -> None:
        self.assets, self.risk = assets, risk
        self.benchmark = read_benchmark(market_weights, assets, "the market weights")
        self.categories = _read_labels(categories, assets)
        self.baskets = Baskets(assets, np.arange(len(assets)), self.benchmark, self.categories)

    def series(self, values: Array, name: str) -> pd.Series:
        """A labelled copy of one value for each asset."""
        return pd.Series(values, self.assets.index, name=name, copy=True)

    def prior(
        self,
        means: ByAsset | None,
        tau: float,
        risk_aversion: float | None,
        market_premium: float | None = None,
    ) -> Prior:
        """The given `means`, or else those that make the benchmark optimal."""
        risk, benchmark = self.risk, self.benchmark
        if benchmark is None and (means is None or market_premium is not None):
            raise ConfigError("Give market_weights or, with no market_premium, the prior means as prior=.")
        delta = risk_aversion or DEFAULT_RISK_AVERSION
        if benchmark is not None:
            mean, delta = reverse_optimise(risk, benchmark, risk_aversion, market_premium)
            if means is None:
                return Prior(risk, mean, benchmark, delta, tau, Cache())
        assert means is not None
        mean = read_means(means, self.assets, "the prior means")
        return Prior(risk, mean, risk.solve(mean) / delta, delta, tau, Cache())

    def uncertainty(self, given: pd.DataFrame | FactorCovariance | ByAsset) -> Covariance:
        """The covariance of the prior means, from a covariance or from variances."""
        assets = self.assets
        if isinstance(given, pd.Series | Mapping):
            variances = assets.vector(given, "the prior's variances")
            given = pd.DataFrame(np.diag(variances), assets.index, assets.index)
        with within("prior_covariance"):
            own, uncertainty = read_covariance(given)
        if different := sorted(set(own.names) ^ set(assets.names)):
            raise DataError(
                f"The covariance and prior_covariance differ in {listing(different)}. Cover the same assets."
            )
        return uncertainty.subset(own.locate(assets.names, "prior_covariance"))

    def views(
        self, views: StatedViews, prior: Prior, about_risk: bool = False
    ) -> tuple[list[str], list[ViewSet]]:
        """Each view's name, and the view as a source of its own. Views on risk need `about_risk`."""
        stated = as_views(views, self.assets)
        statements, names = [view.statement() for view in stated], model_names(stated)
        check_names(statements, self.assets, {name: own for name, (_, own) in self.categories.items()})
        resolver, sets = Resolver(self.baskets, self.risk, prior.mean, None, prior.risk, about_risk), []
        for name, statement in zip(names, statements, strict=True):
            if (resolved := resolver.resolve(statement)) is None:
                raise DataError(
                    f"The view {name!r} comes to no portfolio of these assets. Correct it or drop it."
                )
            sets.append(ViewSet.of_stated([resolved], prior.risk))
        return names, sets


def view_table(names: Sequence[str], beliefs: Beliefs) -> pd.DataFrame:
    """For each view: its value under the prior, as stated and under the posterior, and its confidence."""
    rows = [(each.prior, each.stated, each.posterior, each.confidence) for each in beliefs.views]
    index = pd.Index(names, name="view", dtype=str)
    return pd.DataFrame(rows, index, ["prior", "view", "posterior", "confidence"], float)


def _read_labels(categories: Labels, assets: Assets) -> Categories:
    if categories is None:
        return {}
    if not isinstance(categories, Mapping | pd.Series | pd.DataFrame):
        raise ConfigError(
            "Give categories as a dict or Series with a label for each asset, or several by name."
        )
    several = all(isinstance(each, Mapping | pd.Series) for _, each in categories.items())
    found = {}
    for name, given in (categories if several else {"category": categories}).items():
        codes, labels = read_categories(str(name), given, f"the category {name!r}", assets, {})
        own = codes.iloc[-1]
        found[str(name)] = (
            assets.vector(own[[asset in assets for asset in own.index]], "categories", -1),
            labels,
        )
    return found


def as_views(views: StatedViews, assets: Assets) -> list[StatedView]:
    """One view, several, or a Series of absolute views, as a list."""
    if isinstance(views, pd.Series | Mapping):
        values = assets.vector(views, "the views", np.nan)
        given = assets.locate(views.keys(), "the views")  # The order of omega is the order given.
        views = [
            View({assets.names[asset]: 1}, values[asset]) for asset in given if not np.isnan(values[asset])
        ]
    stated: list[Any] = list(views) if isinstance(views, list | tuple) else [] if views is None else [views]
    for view in stated:
        if not isinstance(view, StatedView):
            raise ConfigError(
                f"views must hold View objects, not {type(view).__name__}. Forecasters need a Study."
            )
        view.check_units()
    return stated
