"""The labelled inputs of one date: weights, a prior, categories and views, checked and aligned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.context import Cache
from blresearch.data.reading.membership import read_categories
from blresearch.errors import ConfigError, DataError, listing, within
from blresearch.risk.covariance import Covariance
from blresearch.risk.labelled import read_covariance
from blresearch.units import check_typical
from blresearch.views.forecasts.baskets import Baskets, Categories
from blresearch.views.forecasts.calling import model_names
from blresearch.views.forecasts.stated import StatedView, View
from blresearch.views.forecasts.statements import check_names
from blresearch.views.priors.equilibrium import Prior, reverse_optimise
from blresearch.views.resolve import Resolver, StatedSet


def read_benchmark(market_weights: Any, assets: Assets) -> Array | None:
    """Weights or caps, scaled to sum to 1."""
    if market_weights is None:
        return None
    sizes = assets.vector(market_weights, "the market weights")
    if not sizes.sum() > 0:
        raise DataError("The market weights sum to zero or less. Give weights or caps with a positive sum.")
    return sizes / sizes.sum()


def read_prior(
    assets: Assets,
    risk: Covariance,
    benchmark: Array | None,
    means: Any,
    tau: float,
    risk_aversion: float | None,
    market_premium: float | None = None,
) -> Prior:
    """The given `means`, or else those that make the benchmark optimal."""
    if benchmark is None and (means is None or market_premium is not None):
        raise ConfigError("Give market_weights or, with no market_premium, the prior means as prior=.")
    delta = risk_aversion or DEFAULT_RISK_AVERSION
    if benchmark is not None:
        implied, delta = reverse_optimise(risk, benchmark, risk_aversion, market_premium)
        if means is None:
            return Prior(risk, implied, benchmark, delta, tau, Cache())
    mean = assets.vector(means, "the prior means")
    check_typical("the prior means", mean)
    return Prior(risk, mean, risk.solve(mean) / delta, delta, tau, Cache())


def read_uncertainty(given: Any, assets: Assets) -> Covariance:
    """The covariance of the prior means, from a covariance or from variances."""
    if isinstance(given, pd.Series | Mapping):
        given = pd.DataFrame(
            np.diag(assets.vector(given, "the prior's variances")), assets.index, assets.index
        )
    with within("prior_covariance"):
        own, uncertainty = read_covariance(given)
    if different := sorted(set(own.names) ^ set(assets.names)):
        raise DataError(
            f"The covariance and prior_covariance differ in {listing(different)}. Cover the same assets."
        )
    return uncertainty.subset(own.locate(assets.names, "prior_covariance"))


def read_labels(categories: Any, assets: Assets) -> Categories:
    """Categories for one date: a label for each asset, or several such dicts or Series by name."""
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


def as_views(views: Any, assets: Assets) -> list[StatedView]:
    """One view, several, or a Series of absolute views, as a list."""
    if isinstance(views, pd.Series | Mapping):
        values = assets.vector(views, "the views", np.nan)
        given = assets.locate(views.keys(), "the views")  # The order of omega is the order given.
        views = [
            View({assets.names[asset]: 1}, values[asset]) for asset in given if not np.isnan(values[asset])
        ]
    stated = list(views) if isinstance(views, list | tuple) else [] if views is None else [views]
    for view in stated:
        if not isinstance(view, StatedView):
            raise ConfigError(
                f"views must hold View objects, not {type(view).__name__}. Forecasters need a Study."
            )
        view.check_units()
    return stated


def stated_sets(
    views: Any,
    assets: Assets,
    benchmark: Array | None,
    categories: Any,
    risk: Covariance,
    prior: Prior,
    about_risk: bool = False,
) -> tuple[list[str], list[StatedSet]]:
    """Each view's name, and the view as a source of its own. Views on risk need `about_risk`."""
    stated, labels = as_views(views, assets), read_labels(categories, assets)
    statements, names = [view.statement() for view in stated], model_names(stated)
    check_names(statements, assets, {name: own for name, (_, own) in labels.items()})
    baskets = Baskets(assets, np.arange(len(assets)), benchmark, labels)
    resolver, sets = Resolver(baskets, risk, prior.mean, None, prior.risk, about_risk), []
    for name, statement in zip(names, statements, strict=True):
        if (resolved := resolver.resolve(statement)) is None:
            raise DataError(
                f"The view {name!r} comes to no portfolio of these assets. Correct it or drop it."
            )
        sets.append(StatedSet([resolved], baskets))
    return names, sets
