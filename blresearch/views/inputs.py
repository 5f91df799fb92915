"""The labelled inputs of one date: weights, a prior, categories and views, checked and aligned."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from blresearch.context import Cache
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, DataError, listing, within
from blresearch.io.membership import read_categories
from blresearch.risk.covariance import Covariance
from blresearch.risk.labelled import ByAsset, FactorCovariance, read_benchmark, read_covariance, read_means
from blresearch.views.beliefs import Beliefs
from blresearch.views.forecasts.baskets import Baskets, Categories
from blresearch.views.forecasts.calling import as_list, model_names
from blresearch.views.forecasts.subjective import StatedView, View
from blresearch.views.forecasts.views import check_names
from blresearch.views.priors.equilibrium import form_prior
from blresearch.views.resolve import Resolver, ViewSet

StatedViews: TypeAlias = Sequence[StatedView] | StatedView | ByAsset | None
"""One view, several, or absolute views by asset."""
Labels: TypeAlias = pd.DataFrame | pd.Series | Mapping[Any, Any] | None
"""A label for each asset, or several such dicts or Series by the category's name."""


class LabelledInputs:
    """The arguments that `black_litterman` and `entropy_pooling` share, checked and in the order of `assets`.

    Π is the given `means`, or else those that make the market weights optimal. Its uncertainty is τΣ, or else
    `prior_covariance`. Views on volatility and correlation need `about_risk`.
    """

    def __init__(
        self,
        assets: Assets,
        risk: Covariance,
        market_weights: ByAsset | None,
        means: ByAsset | None,
        views: StatedViews,
        categories: Labels,
        *,
        tau: float,
        risk_aversion: float | None,
        market_premium: float | None = None,
        prior_covariance: pd.DataFrame | FactorCovariance | ByAsset | None = None,
        about_risk: bool = False,
    ) -> None:
        self.assets, self.risk = assets, risk
        self.benchmark = read_benchmark(market_weights, assets, "the market weights")
        self.categories = _read_labels(categories, assets)
        self.baskets = Baskets(assets, np.arange(len(assets)), self.benchmark, self.categories)
        if self.benchmark is None and (means is None or market_premium is not None):
            raise ConfigError("Give market_weights or, with no market_premium, the prior means as prior=.")
        mean = None if means is None else read_means(means, assets, "the prior means")
        self.prior = form_prior(risk, self.benchmark, mean, risk_aversion, market_premium, tau, Cache())
        if prior_covariance is not None:
            self.prior = replace(self.prior, risk=_read_uncertainty(prior_covariance, assets), tau=1.0)
        stated = as_views(views, assets)
        self.names, statements = model_names(stated), [view.statement() for view in stated]
        check_names(statements, assets, {name: own for name, (_, own) in self.categories.items()})
        resolver = Resolver(self.baskets, risk, self.prior.mean, None, self.prior.risk, about_risk)
        self.views: list[ViewSet] = []
        """Each view as a source of its own."""
        for name, statement in zip(self.names, statements, strict=True):
            if (resolved := resolver.resolve(statement)) is None:
                raise DataError(
                    f"The view {name!r} comes to no portfolio of these assets. Correct it or drop it."
                )
            self.views.append(ViewSet.of_stated(resolved, self.prior.risk))

    def series(self, values: Array, name: str) -> pd.Series:
        """A labelled copy of one value for each asset."""
        return pd.Series(values, self.assets.index, name=name, copy=True)

    @property
    def view_index(self) -> pd.Index:
        """The views' names, to label a table."""
        return pd.Index(self.names, name="view", dtype=str)

    def view_table(self, beliefs: Beliefs) -> pd.DataFrame:
        """For each view: its value under the prior, as stated and under the posterior, and its confidence."""
        rows = [(each.prior, each.stated, each.posterior, each.confidence) for each in beliefs.views]
        return pd.DataFrame(rows, self.view_index, ["prior", "view", "posterior", "confidence"], float)


def _read_uncertainty(given: pd.DataFrame | FactorCovariance | ByAsset, assets: Assets) -> Covariance:
    """The covariance of the prior means, from a covariance or from variances."""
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
    stated = list(as_list(views))
    for view in stated:
        if not isinstance(view, StatedView):
            raise ConfigError(
                f"views must hold View objects, not {type(view).__name__}. Forecasters need a Study."
            )
        view.check_units()
    return stated
