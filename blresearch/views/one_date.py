"""Black-Litterman for one date."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from blresearch.allocation import Constraints
from blresearch.allocation.one_date import optimize
from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.components import Positive, component
from blresearch.context import Cache
from blresearch.errors import ConfigError, DataError, EstimationError, within
from blresearch.risk.labelled import FactorCovariance, labelled, read_covariance
from blresearch.views.beliefs import Beliefs, posterior
from blresearch.views.confidence import AnyConfidence, Blender, Given, Idzorek, Tau, tau_value
from blresearch.views.forecasts.base import View, stack
from blresearch.views.forecasts.calling import model_names
from blresearch.views.forecasts.views import Views, ViewSet
from blresearch.views.priors.equilibrium import Prior, check_risk_aversion, reverse_optimise


@component
class _Settings:
    confidence: AnyConfidence | None
    tau: Tau
    risk_aversion: Positive | None
    market_premium: float | None
    years: Positive | None


@dataclass(frozen=True, eq=False)
class Posterior:
    """The result of `black_litterman`. Returns are annual excess returns, and covariances are annual."""

    benchmark: pd.Series
    prior: pd.Series
    mean: pd.Series
    covariance: pd.DataFrame | FactorCovariance = field(repr=False)
    risk_aversion: float
    tau: float
    _names: list[str] = field(repr=False)
    _sets: list[ViewSet] = field(repr=False)
    _prior: Prior = field(repr=False)
    _blender: Blender = field(repr=False)
    _beliefs: Beliefs = field(repr=False)

    def beliefs(self, risk: str = "covariance") -> Beliefs:
        """The posterior as arrays, for the optimiser."""
        if risk not in ("covariance", "predictive"):
            raise ConfigError(f"risk must be 'covariance' or 'predictive', not {risk!r}.")
        return (
            self._beliefs if risk == "covariance" else posterior(self._prior, self._sets, self._blender, 1.0)
        )

    @cached_property
    def mean_covariance(self) -> pd.DataFrame:
        """M, the uncertainty of the posterior mean."""
        assert self._beliefs.update is not None
        matrix = self.tau * self._beliefs.update.uncertainty()
        return pd.DataFrame(matrix, index=self.mean.index, columns=self.mean.index)

    @property
    def predictive_covariance(self) -> pd.DataFrame:
        """Σ + M."""
        return self._prior.risk.dense().matrix + self.mean_covariance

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
        return pd.Series(self._sizes(self._beliefs), index=self._views, name="tilt")

    @cached_property
    def implied_confidence(self) -> pd.Series:
        """Each view's tilt over its tilt were all the views certain; NaN if they could not all be."""
        sets = [
            replace(views, origin=Views(views.values, views.origin.picks, views.origin.labels))
            for views in self._sets
        ]
        blender = Blender(Idzorek(1), self._names, [True] * len(sets), [])
        try:
            certain = self._sizes(posterior(self._prior, sets, blender))
        except EstimationError:
            certain = np.full(len(sets), np.nan)
        return (self.tilts / np.where(np.abs(certain) > 1e-12, certain, np.nan)).rename("implied_confidence")

    @property
    def views(self) -> pd.DataFrame:
        """For each view: its return under the prior, as stated and under the posterior, and its effect."""
        rows = [
            (views.picks.of(self._prior.mean)[0], views.values[0], views.picks.of(self._beliefs.mean)[0])
            for views in self._sets
        ]
        table = pd.DataFrame(rows, index=self._views, columns=["prior", "view", "posterior"], dtype=float)
        return table.assign(confidence=self._beliefs.confidence).join([self.tilts, self.implied_confidence])

    def summary(self) -> pd.DataFrame:
        """For each asset: prior, posterior, benchmark weight and unconstrained weight."""
        return pd.concat([self.prior, self.mean, self.benchmark, self.weights()], axis=1)

    def __repr__(self) -> str:
        heading = f"Posterior(risk_aversion={self.risk_aversion:.4g}, tau={self.tau:.4g})"
        return f"{heading}\n{self.summary().round(4)}"

    @property
    def _views(self) -> pd.Index:
        return pd.Index(self._names, name="view", dtype=str)

    def _sizes(self, beliefs: Beliefs) -> Array:
        """Each view's tilt as a multiple of its portfolio."""
        assert beliefs.tilts is not None
        portfolios = np.reshape([views.picks.dense()[0] for views in self._sets], beliefs.tilts.shape)
        return np.vecdot(beliefs.tilts, portfolios) / np.vecdot(portfolios, portfolios)


def black_litterman(
    covariance: pd.DataFrame | FactorCovariance,
    market_weights: pd.Series | Mapping[Any, float],
    views: Sequence[View] | View | pd.Series | Mapping[Any, float] | None = (),
    *,
    confidence: Any = None,
    omega: Any = None,
    tau: Any = 0.05,
    risk_aversion: float | None = None,
    market_premium: float | None = None,
    years: float | None = None,
) -> Posterior:
    """Blend views into the returns that make the market portfolio optimal.

    `market_weights` may be caps: they are scaled to sum to 1. `views` is a list of `View`, or a Series of
    absolute views in which NaN means none. A view without its own uncertainty follows `confidence`, by
    default `HeLitterman()`, or `omega`, a variance for each view or a matrix. δ is `risk_aversion` (2.5 by
    default) or follows from `market_premium`. `tau="sampling"` needs the `years` behind the covariance.
    """
    if omega is not None and confidence is not None:
        raise ConfigError("Give confidence or omega, not both.")
    with within("black_litterman", instead_of=_Settings.__name__):
        rule = confidence if omega is None else Given(omega)
        settings = _Settings(rule, tau, risk_aversion, market_premium, years)
        check_risk_aversion(settings.risk_aversion, settings.market_premium)
    if (settings.tau == "sampling") != (years is not None):
        raise ConfigError('tau="sampling" and years= go together: τ is 1 / years.')
    if rule is not None and rule.learns:
        raise ConfigError(f"{type(rule).__name__} learns from past dates. Use it in a Study.")
    assets, risk = read_covariance(covariance)
    sizes = assets.vector(market_weights, "the market weights")
    if not sizes.sum() > 0:
        raise DataError("The market weights sum to zero or less. Give weights or caps with a positive sum.")
    benchmark = sizes / sizes.sum()
    mean, delta = reverse_optimise(risk, benchmark, settings.risk_aversion, settings.market_premium)
    prior = Prior(risk, mean, benchmark, delta, tau_value(settings.tau, lambda: years or 1.0), Cache())
    stated = as_views(views, assets)
    names, everything = model_names(stated), np.arange(len(assets))
    sets = [found for view in stated if (found := stack([view], assets).among(everything, risk)[0])]
    blender = Blender(rule, names, [True] * len(sets), assets.names)
    beliefs, index = posterior(prior, sets, blender), assets.index
    return Posterior(
        pd.Series(benchmark, index, name="benchmark", copy=True),
        pd.Series(mean, index, name="prior", copy=True),
        pd.Series(beliefs.mean, index, name="posterior", copy=True),
        labelled(risk, index),
        delta,
        prior.tau,
        names,
        sets,
        prior,
        blender,
        beliefs,
    )


def as_views(views: Any, assets: Assets) -> list[View]:
    if isinstance(views, pd.Series | Mapping):
        values = assets.vector(views, "the views", np.nan)
        given = assets.locate(views.keys(), "the views")  # The order of omega is the order given.
        views = [
            View({assets.names[asset]: 1}, values[asset]) for asset in given if not np.isnan(values[asset])
        ]
    stated = list(views) if isinstance(views, list | tuple) else [] if views is None else [views]
    for view in stated:
        if not isinstance(view, View):
            raise ConfigError(
                f"views must hold View objects, not {type(view).__name__}. Forecasters need a Study."
            )
        view.check_units()
    return stated
