"""Black-Litterman for one date."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from blresearch.allocation import DEFAULT_RISK_AVERSION, Constraints
from blresearch.allocation.one_date import optimize
from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.components import Positive, component
from blresearch.context import Cache
from blresearch.data.market.categories import read_categories
from blresearch.errors import ConfigError, DataError, EstimationError, listing, within
from blresearch.risk.covariance import Covariance
from blresearch.risk.labelled import FactorCovariance, labelled, read_covariance
from blresearch.units import check_typical
from blresearch.views.beliefs import Beliefs, posterior
from blresearch.views.confidence import AnyConfidence, Blender, Given, Idzorek, Proportional, Tau, tau_value
from blresearch.views.forecasts.baskets import Baskets, Categories
from blresearch.views.forecasts.calling import model_names
from blresearch.views.forecasts.stated import StatedView, View
from blresearch.views.forecasts.statements import check_names
from blresearch.views.priors.equilibrium import Prior, check_risk_aversion, reverse_optimise
from blresearch.views.resolve import Resolver, StatedSet


@component
class _Settings:
    confidence: AnyConfidence | None
    tau: Tau
    risk_aversion: Positive | None
    market_premium: float | None
    years: Positive | None


@dataclass(frozen=True, eq=False)
class Posterior:
    """The result of `black_litterman`. Returns are annual excess returns, and covariances are annual.

    Attributes
    ----------
    benchmark
        The market weights or, if none were given, the portfolio that is optimal under the prior.
    prior, mean
        Π and μ, by asset.
    covariance
        Σ, in the form in which it was given.
    risk_aversion, tau
        δ and τ. τ is NaN if the prior has a covariance of its own.
    """

    benchmark: pd.Series
    prior: pd.Series
    mean: pd.Series
    covariance: pd.DataFrame | FactorCovariance = field(repr=False)
    risk_aversion: float
    tau: float
    _names: list[str] = field(repr=False)
    _sets: list[StatedSet] = field(repr=False)
    _prior: Prior = field(repr=False)
    _blender: Blender = field(repr=False)
    _beliefs: Beliefs = field(repr=False)

    def beliefs(self, risk: str = "covariance") -> Beliefs:
        """The posterior as arrays, for the optimiser."""
        if risk not in ("covariance", "predictive"):
            raise ConfigError(f"risk must be 'covariance' or 'predictive', not {risk!r}.")
        if risk == "covariance":
            return self._beliefs
        return posterior(self._prior, self._sets, self._blender, 1.0, self._beliefs.risk)

    @cached_property
    def mean_covariance(self) -> pd.DataFrame:
        """M, the uncertainty of the posterior mean."""
        assert self._beliefs.update is not None
        matrix = self._prior.tau * self._beliefs.update.uncertainty()
        return pd.DataFrame(matrix, index=self.mean.index, columns=self.mean.index)

    @property
    def predictive_covariance(self) -> pd.DataFrame:
        """Σ + M."""
        return self._beliefs.risk.dense().matrix + self.mean_covariance

    def weights(
        self, risk: Literal["covariance", "predictive"] = "covariance", constraints: Constraints | None = None
    ) -> pd.Series:
        """The optimal weights, unconstrained by default. They are never rescaled: the rest is cash."""
        beliefs = self.beliefs(risk)
        if constraints is None:
            return pd.Series(beliefs.ideal, self.mean.index, name="weight")
        covariance = self.covariance if risk == "covariance" else self.predictive_covariance
        relative = {"benchmark": self.benchmark} if constraints.relative else {}
        return optimize(
            self.mean, covariance, risk_aversion=self.risk_aversion, constraints=constraints, **relative
        )

    @property
    def weight_tilts(self) -> pd.DataFrame:
        """What each view adds to the unconstrained weights, asset by view."""
        tilts = np.transpose(self._beliefs.tilts)  # type: ignore[arg-type]
        return pd.DataFrame(tilts, index=self.mean.index, columns=self._views)

    @property
    def tilts(self) -> pd.Series:
        """How much of each view's portfolio the unconstrained weights add to the benchmark."""
        return pd.Series([each.size for each in self._beliefs.views], self._views, float, "tilt")

    @cached_property
    def implied_confidence(self) -> pd.Series:
        """Each view's tilt over its tilt were all the views certain; NaN if they could not all be."""
        sets = []
        for (view,), baskets in self._sets:
            statement = view.statement._replace(confidence=1.0, variance=np.nan)
            sets.append(StatedSet([view._replace(statement=statement)], baskets))
        blender = Blender(Idzorek(1), self._names, [True] * len(sets), [])
        try:
            beliefs = posterior(self._prior, sets, blender, risk=self._beliefs.risk)
            certain = np.array([each.size for each in beliefs.views])
        except EstimationError:
            certain = np.full(len(sets), np.nan)
        return (self.tilts / np.where(np.abs(certain) > 1e-12, certain, np.nan)).rename("implied_confidence")

    @property
    def views(self) -> pd.DataFrame:
        """For each view: its return under the prior, as stated and under the posterior, and its effect.

        A ranking states no figure. Its other figures are for its first place less its last.
        """
        rows = [(each.prior, each.stated, each.posterior, each.confidence) for each in self._beliefs.views]
        table = pd.DataFrame(rows, self._views, ["prior", "view", "posterior", "confidence"], float)
        return table.join([self.tilts, self.implied_confidence])

    def summary(self) -> pd.DataFrame:
        """For each asset: prior, posterior, benchmark weight and unconstrained weight."""
        return pd.concat([self.prior, self.mean, self.benchmark, self.weights()], axis=1)

    def __repr__(self) -> str:
        heading = f"Posterior(risk_aversion={self.risk_aversion:.4g}, tau={self.tau:.4g})"
        return f"{heading}\n{self.summary().round(4)}"

    @property
    def _views(self) -> pd.Index:
        return pd.Index(self._names, name="view", dtype=str)


def black_litterman(
    covariance: pd.DataFrame | FactorCovariance,
    market_weights: pd.Series | Mapping[Any, float] | None = None,
    views: Sequence[StatedView] | StatedView | pd.Series | Mapping[Any, float] | None = (),
    *,
    prior: pd.Series | Mapping[Any, float] | None = None,
    prior_covariance: pd.DataFrame | FactorCovariance | pd.Series | None = None,
    categories: Any = None,
    confidence: Any = None,
    omega: Any = None,
    tau: Any = None,
    risk_aversion: float | None = None,
    market_premium: float | None = None,
    years: float | None = None,
) -> Posterior:
    """Blend views into a prior: the returns that make the market portfolio optimal, or any means.

    Parameters
    ----------
    covariance
        Σ, the annual covariance of returns, labelled by asset.
    market_weights
        Weights or caps, which are scaled to sum to 1. Without `prior`, they give Π = δΣw.
    views
        A list of `View`, `Ranking` and `FactorView`, or a Series of absolute views in which NaN means none.
    prior
        Annual expected excess returns for every asset, in place of δΣw.
    prior_covariance
        The uncertainty of the prior means, in place of τΣ: a covariance, or a Series of variances.
    categories
        Labels that views may name: a dict or Series by asset, or several of those by name. A label stands
        for its assets at their market weights, or equally weighted if they have none.
    confidence
        The rule for views with no uncertainty of their own. By default `HeLitterman()`.
    omega
        Ω itself, in place of a rule: a variance for each view, or a matrix.
    tau
        The prior's uncertainty as a share of Σ, by default 0.05. "sampling" is 1 / `years`.
    risk_aversion, market_premium
        δ, by default 2.5; or the market portfolio's annual excess return, from which δ follows.
    years
        The length of the history behind the covariance, for `tau="sampling"`.

    Returns
    -------
    Posterior

    References
    ----------
    He and Litterman (1999), "The Intuition Behind Black-Litterman Model Portfolios".

    Examples
    --------
    >>> import pandas as pd, blresearch as bl
    >>> covariance = pd.DataFrame([[0.04, 0], [0, 0.01]], ["Equity", "Bonds"], ["Equity", "Bonds"])
    >>> post = bl.black_litterman(covariance, {"Equity": 0.6, "Bonds": 0.4}, [bl.View("Equity", 0.04)])
    >>> post.mean.round(4).tolist()
    [0.05, 0.01]
    """
    if omega is not None and confidence is not None:
        raise ConfigError("Give confidence or omega, not both.")
    with within("black_litterman", instead_of=_Settings.__name__):
        rule = confidence if omega is None else Given(omega)
        settings = _Settings(rule, 0.05 if tau is None else tau, risk_aversion, market_premium, years)
        check_risk_aversion(settings.risk_aversion, settings.market_premium)
    if (settings.tau == "sampling") != (years is not None):
        raise ConfigError('tau="sampling" and years= go together: τ is 1 / years.')
    if rule is not None and rule.learns:
        raise ConfigError(f"{type(rule).__name__} learns from past dates. Use it in a Study.")
    if prior_covariance is not None and (tau is not None or isinstance(rule, Proportional)):
        raise ConfigError(
            "prior_covariance takes the place of τΣ, so it goes with neither tau nor Proportional."
        )
    assets, risk = read_covariance(covariance)
    benchmark = _benchmark(market_weights, assets)
    start = _prior(assets, risk, benchmark, prior, settings)
    if prior_covariance is not None:
        start = replace(start, risk=_uncertainty(prior_covariance, assets), tau=1.0)
    stated = as_views(views, assets)
    names, index = model_names(stated), assets.index
    baskets = Baskets(assets, np.arange(len(assets)), benchmark, labels := read_labels(categories, assets))
    check_names(
        (view.statement() for view in stated), assets, {name: own for name, (_, own) in labels.items()}
    )
    resolver, sets = Resolver(baskets, risk, start.mean, None, start.risk), []
    for name, view in zip(names, stated, strict=True):
        if (resolved := resolver.resolve(view.statement())) is None:
            raise DataError(
                f"The view {name!r} comes to no portfolio of these assets. Correct it or drop it."
            )
        if omega is not None and resolved.gaps is not None:
            raise ConfigError(
                f"The ranking {name!r} has no ω. Give each view its own certainty, and no omega."
            )
        sets.append(StatedSet([resolved], baskets))
    blender = Blender(rule, names, [True] * len(sets), assets.names)
    beliefs = posterior(start, sets, blender, risk=risk)
    return Posterior(
        pd.Series(start.weights if benchmark is None else benchmark, index, name="benchmark", copy=True),
        pd.Series(start.mean, index, name="prior", copy=True),
        pd.Series(beliefs.mean, index, name="posterior", copy=True),
        labelled(risk, index),
        start.risk_aversion,
        start.tau if prior_covariance is None else np.nan,
        names,
        sets,
        start,
        blender,
        beliefs,
    )


def _benchmark(market_weights: Any, assets: Assets) -> Array | None:
    if market_weights is None:
        return None
    sizes = assets.vector(market_weights, "the market weights")
    if not sizes.sum() > 0:
        raise DataError("The market weights sum to zero or less. Give weights or caps with a positive sum.")
    return sizes / sizes.sum()


def _prior(
    assets: Assets, risk: Covariance, benchmark: Array | None, means: Any, settings: _Settings
) -> Prior:
    tau = tau_value(settings.tau, lambda: settings.years or 1.0)
    if benchmark is None and (means is None or settings.market_premium is not None):
        raise ConfigError("Give market_weights or, with no market_premium, the prior means as prior=.")
    delta = settings.risk_aversion or DEFAULT_RISK_AVERSION
    if benchmark is not None:
        implied, delta = reverse_optimise(risk, benchmark, settings.risk_aversion, settings.market_premium)
        if means is None:
            return Prior(risk, implied, benchmark, delta, tau, Cache())
    mean = assets.vector(means, "the prior means")
    check_typical("the prior means", mean)
    return Prior(risk, mean, risk.solve(mean) / delta, delta, tau, Cache())


def _uncertainty(given: Any, assets: Assets) -> Covariance:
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
