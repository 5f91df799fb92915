"""`entropy_pooling`: one set of labelled scenarios reweighted by views, with no study."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from blresearch.allocation.scenarios import Scenarios
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.components import Positive, Share, component
from blresearch.core.errors import DataError, listing, within
from blresearch.core.units import check_typical
from blresearch.market import Market
from blresearch.risk.covariance import DenseCovariance
from blresearch.risk.from_returns import panel_of
from blresearch.risk.labelled import ByAsset
from blresearch.views.inputs import LabelledInputs, Labels, StatedViews
from blresearch.views.reweighting import pool


@component
class _PoolingArguments:
    confidence: Share
    tau: Positive
    risk_aversion: Positive | None
    periods_per_year: Positive | None


@dataclass(frozen=True, eq=False)
class Pooled:
    """The result of `entropy_pooling`. Means are annual excess returns, and the covariance is annual.

    Attributes
    ----------
    probabilities
        The probability of each row of the returns.
    scenarios
        Those rows, shifted so that their mean under `probabilities` is `mean` over the bars in a year.
    prior, mean
        The means before and after the views.
    covariance
        The covariance of the scenarios under `probabilities`.
    effective_scenarios
        The exponential of the probabilities' entropy: how many equally likely scenarios they are worth.
    relative_entropy
        Their distance from the prior probabilities, which is what was minimised.
    views
        For each view: its value under the prior, as stated and under the posterior, and its confidence.

    Examples
    --------
    >>> import blresearch as bl
    >>> returns = bl.Simulated(assets=2, years=2).load().returns.dropna()
    >>> pooled = bl.entropy_pooling(returns, [bl.View("S1", 0.08, confidence=1)])
    >>> print(pooled.probabilities.sum().round(6), pooled.mean["S1"].round(4))
    1.0 0.08
    """

    probabilities: pd.Series = field(repr=False)
    scenarios: pd.DataFrame = field(repr=False)
    prior: pd.Series = field(repr=False)
    mean: pd.Series = field(repr=False)
    covariance: pd.DataFrame = field(repr=False)
    effective_scenarios: float
    relative_entropy: float
    views: pd.DataFrame = field(repr=False)


def entropy_pooling(
    returns: pd.DataFrame | Market,
    views: StatedViews = (),
    *,
    market_weights: ByAsset | None = None,
    prior: ByAsset | None = None,
    probabilities: pd.Series | None = None,
    categories: Labels = None,
    confidence: float = 1.0,
    tau: float = 0.05,
    risk_aversion: float | None = None,
    periods_per_year: float | None = None,
) -> Pooled:
    """Reweight scenarios, by least relative entropy, so that views on means and on risk hold.

    Parameters
    ----------
    returns
        The scenarios: excess returns for one bar in decimals, a row for each, with no gaps. Of a market, its
        excess returns.
    views
        A list of `View`, `Ranking`, `FactorView`, `VolatilityView` and `CorrelationView`, in annual terms; or
        a Series of absolute views.
    market_weights
        Weights or caps. The scenarios are recentred on the means that make them optimal, Π = δΣw.
    prior
        Annual means to recentre them on. With neither this nor `market_weights`, they keep their own.
    probabilities
        The scenarios' prior probabilities, labelled as the rows are. By default they are equal.
    categories
        Labels that views may name, as in `black_litterman`.
    confidence
        For views that state none, from 0 to 1. By default they hold exactly.
    tau
        The uncertainty of the prior means, as a share of Σ, against which ranges and errors are weighed.
    risk_aversion
        δ, by default 2.5. It goes with `market_weights`.
    periods_per_year
        The number of bars in a year, for returns that have no dates.

    Returns
    -------
    Pooled

    References
    ----------
    Meucci (2008), "Fully Flexible Views: Theory and Practice".

    Examples
    --------
    >>> import blresearch as bl
    >>> returns = bl.Simulated(assets=3, years=3).load().returns
    >>> pooled = bl.entropy_pooling(returns, [bl.View("S1", 0.05), bl.CorrelationView("S1", "S2", 0.1)])
    >>> pooled.views["posterior"].round(6).tolist()
    [0.05, 0.1]
    """
    with within("entropy_pooling", instead_of=_PoolingArguments.__name__):
        settings = _PoolingArguments(confidence, tau, risk_aversion, periods_per_year)
    if risk_aversion is not None and (market_weights is None or prior is not None):
        raise DataError(
            "risk_aversion sets the prior from market_weights. Give those alone, or leave it out."
        )
    frame, periods = _scenarios(returns, settings.periods_per_year)
    assets, before = Assets(frame.columns), _probabilities(probabilities, frame.index)
    own = before @ frame.to_numpy()
    deviations = frame.to_numpy() - own
    matrix = periods * (deviations.T * before) @ deviations
    given = LabelledInputs(
        assets,
        DenseCovariance((matrix + matrix.T) / 2),
        market_weights,
        pd.Series(periods * own, assets.index) if prior is None and market_weights is None else prior,
        views,
        categories,
        tau=settings.tau,
        risk_aversion=settings.risk_aversion,
        about_risk=True,
    )
    beliefs = pool(given.prior, Scenarios(deviations, before), periods, given.views, settings.confidence)
    assert beliefs.scenarios is not None
    after, index = beliefs.scenarios.probabilities, assets.index
    return Pooled(
        pd.Series(after, frame.index, name="probability"),
        pd.DataFrame(beliefs.scenarios.returns, frame.index, index),
        given.series(given.prior.mean, "prior"),
        given.series(beliefs.mean, "posterior"),
        pd.DataFrame(beliefs.risk.dense().matrix, index, index, copy=True),
        beliefs.scenarios.effective_number,
        float(after @ np.log(np.maximum(after / before, 1e-300))),
        given.view_table(beliefs),
    )


def _scenarios(returns: pd.DataFrame | Market, periods: float | None) -> tuple[pd.DataFrame, float]:
    if isinstance(returns, Market):
        returns, periods = returns.history().excess_returns, panel_of(returns, periods).periods_per_year
    if not isinstance(returns, pd.DataFrame) or len(returns) < 2 or not returns.shape[1]:
        raise DataError(
            "Give the scenarios as a DataFrame with a column for each asset, and two rows or more."
        )
    frame = returns.apply(pd.to_numeric, errors="coerce").astype(float)
    if (broken := ~np.isfinite(frame.to_numpy()).all(axis=0)).any():
        raise DataError(
            f"The returns of {listing(frame.columns[broken])} have gaps, or cells that are not numbers. "
            "Every scenario must cover every asset: drop those rows or those assets."
        )
    if periods is None:
        return frame, panel_of(frame, None).periods_per_year
    check_typical("the returns", frame.to_numpy(), 1.5 / periods**0.5)
    return frame, periods


def _probabilities(given: pd.Series | None, rows: pd.Index) -> Array:
    if given is None:
        return np.full(len(rows), 1 / len(rows))
    if not isinstance(given, pd.Series) or not given.index.is_unique:
        raise DataError("Give probabilities as a Series that is labelled as the rows of the returns are.")
    values = pd.to_numeric(given, errors="coerce").reindex(rows).to_numpy(float)
    if not (np.isfinite(values) & (values > 0)).all():
        raise DataError("Each row of the returns needs a probability above zero. Drop those with none.")
    return values / values.sum()
