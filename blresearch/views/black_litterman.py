"""`black_litterman`: the posterior of one date, from labelled inputs and with no study."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from blresearch.allocation import Constraints
from blresearch.allocation.optimize import optimize
from blresearch.core.components import Positive, component
from blresearch.core.errors import ConfigError, EstimationError, within
from blresearch.risk.labelled import ByAsset, FactorCovariance, labelled, read_covariance
from blresearch.views.beliefs import Beliefs, posterior
from blresearch.views.confidence import (
    AnyConfidence,
    Blender,
    Confidence,
    Given,
    Idzorek,
    Proportional,
    RiskyShare,
    Tau,
    tau_value,
)
from blresearch.views.inputs import LabelledInputs, Labels, StatedViews
from blresearch.views.priors.equilibrium import check_risk_aversion
from blresearch.views.resolve import ViewSet


@component
class _BlackLittermanArguments:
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
    inputs
        The covariance, market weights, prior and views as checked arrays, for the optimiser.

    Examples
    --------
    >>> import blresearch as bl
    >>> covariance = bl.estimate_covariance(bl.Simulated(assets=2, years=4).load())
    >>> certain = bl.View("S1", 0.08, confidence=1)
    >>> posterior = bl.black_litterman(covariance, {"S1": 0.6, "S2": 0.4}, [certain])
    >>> print(posterior.mean["S1"].round(4))
    0.08
    """

    benchmark: pd.Series
    prior: pd.Series
    mean: pd.Series
    covariance: pd.DataFrame | FactorCovariance = field(repr=False)
    risk_aversion: float
    tau: float
    inputs: LabelledInputs = field(repr=False)
    _blender: Blender = field(repr=False)
    _beliefs: Beliefs = field(repr=False)

    def beliefs(self, risk: str = "covariance", without: int | None = None) -> Beliefs:
        """The posterior as arrays, for the optimiser. `without` is the place of a view to leave out."""
        if risk not in ("covariance", "predictive"):
            raise ConfigError(f"risk must be 'covariance' or 'predictive', not {risk!r}.")
        if risk == "covariance" and without is None:
            return self._beliefs
        sets = [None if at == without else each for at, each in enumerate(self.inputs.views)]
        years = 1.0 if risk == "predictive" else None
        return posterior(self.inputs.prior, sets, self._blender, years, self.inputs.risk)

    @cached_property
    def mean_covariance(self) -> pd.DataFrame:
        """M, the uncertainty of the posterior mean."""
        assert self._beliefs.update is not None
        matrix = self.inputs.prior.tau * self._beliefs.update.uncertainty()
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
        return pd.DataFrame(tilts, index=self.mean.index, columns=self.inputs.view_index)

    @property
    def tilts(self) -> pd.Series:
        """How much of each view's portfolio the unconstrained weights add to the benchmark."""
        return pd.Series([each.size for each in self._beliefs.views], self.inputs.view_index, float, "tilt")

    @cached_property
    def implied_confidence(self) -> pd.Series:
        """Each view's tilt over its tilt were all the views certain; NaN if they could not all be."""
        sets = []
        for (view,) in (each.stated_views for each in self.inputs.views):
            statement = view.statement._replace(confidence=1.0, variance=np.nan)
            sets.append(ViewSet.of_stated(view._replace(statement=statement), self.inputs.prior.risk))
        blender = Blender(Idzorek(1), self.inputs.names, [True] * len(sets), [])
        try:
            beliefs = posterior(self.inputs.prior, sets, blender, risk=self.inputs.risk)
            certain = np.array([each.size for each in beliefs.views])
        except EstimationError:
            certain = np.full(len(sets), np.nan)
        return (self.tilts / np.where(np.abs(certain) > 1e-12, certain, np.nan)).rename("implied_confidence")

    @property
    def views(self) -> pd.DataFrame:
        """For each view: its return under the prior, as stated and under the posterior, and its effect.

        A ranking states no figure. Its other figures are for its first place less its last.
        """
        return self.inputs.view_table(self._beliefs).join([self.tilts, self.implied_confidence])

    def summary(self) -> pd.DataFrame:
        """For each asset: prior, posterior, benchmark weight and unconstrained weight."""
        return pd.concat([self.prior, self.mean, self.benchmark, self.weights()], axis=1)

    def __repr__(self) -> str:
        heading = f"Posterior(risk_aversion={self.risk_aversion:.4g}, tau={self.tau:.4g})"
        return f"{heading}\n{self.summary().round(4)}"


def black_litterman(
    covariance: pd.DataFrame | FactorCovariance,
    market_weights: ByAsset | None = None,
    views: StatedViews = (),
    *,
    prior: ByAsset | None = None,
    prior_covariance: pd.DataFrame | FactorCovariance | pd.Series | None = None,
    categories: Labels = None,
    confidence: Confidence | None = None,
    omega: ArrayLike | Mapping[str, object] | None = None,
    tau: float | Literal["sampling"] | RiskyShare | None = None,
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
    with within("black_litterman", instead_of=_BlackLittermanArguments.__name__):
        rule = confidence if omega is None else Given(omega)  # type: ignore[arg-type]
        settings = _BlackLittermanArguments(
            rule, 0.05 if tau is None else tau, risk_aversion, market_premium, years
        )
        check_risk_aversion(settings.risk_aversion, settings.market_premium)
    if (settings.tau == "sampling") != (years is not None):
        raise ConfigError('tau="sampling" and years= go together: τ is 1 / years.')
    if rule is not None and rule.learns:
        raise ConfigError(f"{type(rule).__name__} learns from past dates. Use it in a Study.")
    if prior_covariance is not None and (tau is not None or isinstance(rule, Proportional)):
        raise ConfigError(
            "prior_covariance takes the place of τΣ, so it goes with neither tau nor Proportional."
        )
    given = LabelledInputs(
        *read_covariance(covariance),
        market_weights,
        prior,
        views,
        categories,
        tau=tau_value(settings.tau, lambda: settings.years or 1.0),
        risk_aversion=settings.risk_aversion,
        market_premium=settings.market_premium,
        prior_covariance=prior_covariance,
    )
    if omega is not None and any(each.stated_views[0].gaps is not None for each in given.views):
        raise ConfigError("A ranking has no ω. Give each view its own certainty, and no omega.")
    start, blender = given.prior, Blender(rule, given.names, [True] * len(given.names), given.assets.names)
    beliefs = posterior(start, given.views, blender, risk=given.risk)
    return Posterior(
        given.series(start.weights if given.benchmark is None else given.benchmark, "benchmark"),
        given.series(start.mean, "prior"),
        given.series(beliefs.mean, "posterior"),
        labelled(given.risk, given.assets.index),
        start.risk_aversion,
        start.tau if prior_covariance is None else np.nan,
        given,
        blender,
        beliefs,
    )
