"""Confidence rules that need no history."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from blresearch.context import Trading
from blresearch.core.arrays import Array
from blresearch.core.components import NonNegative, Positive, Share, component
from blresearch.core.errors import ConfigError, listing
from blresearch.views.confidence.base import Confidence, Weigher
from blresearch.views.picks import Picks
from blresearch.views.posterior import NEARLY_CERTAIN, Evidence, Trust
from blresearch.views.priors.equilibrium import Prior
from blresearch.views.resolve import ViewSet


class _Scaled(Confidence):
    """Ω is diagonal, and in proportion to the variance of each view's portfolio."""

    @abstractmethod
    def odds(self, tau: float) -> float:
        """ω over τ·p'Σp."""

    def share(self, tau: float) -> float:
        return 1 / (1 + self.odds(tau))

    def start(self, names: Sequence[str], stated: Sequence[bool], trading: Trading | None) -> Weigher:
        return self._weigh

    def _weigh(self, sets: dict[int, ViewSet], prior: Prior) -> list[Evidence]:
        odds = self.odds(prior.tau)
        if odds == np.inf:
            return []
        share = self.share(prior.tau)
        if (
            len(sets) > 1
            and odds > NEARLY_CERTAIN
            and (alike := prior.cache.shared(_alike, prior, *sets.values()))
        ):
            picks, average, gaps = alike
            return [
                Evidence(tuple(sets), picks, average, odds / len(sets) * picks.variances, gaps / odds, share)
            ]
        return [
            Evidence(
                (source,), views.picks, views.surprise(prior.mean), odds * views.picks.variances, None, share
            )
            for source, views in sets.items()
        ]


def _alike(prior: Prior, *sets: ViewSet) -> tuple[Picks, Array, Array] | None:
    """For models with one P: it, their average surprise, and each one's gap from that over p'Σp."""
    picks, *others = (views.picks for views in sets)
    if picks.weights is not None or any(other != picks for other in others):
        return None
    surprises = np.array([views.surprise(prior.mean) for views in sets])
    average = np.add.reduce(surprises) / len(sets)
    return picks, average, (surprises - average) / picks.variances


@component
class HeLitterman(_Scaled):
    """Ω = diag(τPΣP'): each view is as certain as the prior, which is a confidence of 50%.

    References
    ----------
    He and Litterman (1999), "The Intuition Behind Black-Litterman Model Portfolios".

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(views=[bl.View("S1", 0.05)], confidence=bl.HeLitterman())
    """

    def odds(self, tau: float) -> float:
        return 1.0


@component
class Idzorek(_Scaled):
    """Each view, on its own, moves its portfolio's return the share `confidence` of the way.

    Parameters
    ----------
    confidence
        From 0, which ignores the views, to 1, which makes them hold exactly.

    References
    ----------
    Idzorek (2005), "A Step-by-Step Guide to the Black-Litterman Model".

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(views=[bl.View("S1", 0.05)], confidence=bl.Idzorek(0.25))
    """

    confidence: Share

    def odds(self, tau: float) -> float:
        return (1 - self.confidence) / self.confidence if self.confidence else np.inf


@component
class Proportional(_Scaled):
    """ω = alpha · p'Σp. Only τ/alpha moves the mean.

    Parameters
    ----------
    alpha
        A view's variance as a multiple of its portfolio's. A larger one means less trust.

    References
    ----------
    Meucci (2010), "The Black-Litterman Approach: Original Model and Extensions".

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(views=[bl.View("S1", 0.05)], confidence=bl.Proportional(0.1))
    """

    alpha: NonNegative

    def odds(self, tau: float) -> float:
        return self.alpha / tau


@component
class Haesen(Confidence):
    """Ω = (τ/ratio) · PΣP', the full matrix: one model on every asset gives (Π + ratio·Q)/(1 + ratio).

    Stated views share one matrix. The errors of different models are independent.

    Parameters
    ----------
    ratio
        The weight of the views, with the prior's taken as 1.

    References
    ----------
    Haesen, Hallerbach, Markwat and Molenaar (2017), "Enhancing Risk Parity by Including Views".

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(views=[bl.View("S1", 0.05)], confidence=bl.Haesen(0.5))
    """

    ratio: Positive = 1.0

    def start(self, names: Sequence[str], stated: Sequence[bool], trading: Trading | None) -> Weigher:
        return partial(self._weigh, stated)

    def _weigh(
        self, stated: Sequence[bool], sets: dict[int, ViewSet], prior: Prior
    ) -> Sequence[Evidence | Trust]:
        if len({views.picks for views in sets.values()}) == 1:  # One P has a closed form.
            share = self.ratio / (1 + self.ratio * len(sets))
            return [
                Trust(source, views.picks, prior.cache.shared(views.certain_tilt, prior), share)
                for source, views in sets.items()
            ]
        single = {source: views for source, views in sets.items() if stated[source] and len(views.rows) == 1}
        blocks = [*({source: views} for source, views in sets.items() if source not in single), single]
        pieces = [_joined(block, prior) for block in blocks if block]
        return [piece._replace(noise=piece.picks.covariance.dense().matrix / self.ratio) for piece in pieces]


def _as_lists(value: object) -> object:
    if isinstance(value, pd.DataFrame):
        value = {name: _as_lists(value[name]) for name in value}
    if isinstance(value, pd.Series | Mapping):
        return {str(name): item for name, item in value.items()}
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


@component
class Given(Confidence):
    """Ω itself, for stated views: a variance for each, or a full matrix.

    A dict, Series or frame is matched by the views' names; a list or array, by their order.

    Parameters
    ----------
    omega
        The variances or covariances of the views' errors, in annual decimals squared: 0.0004 is a standard
        error of 2% a year.

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(views=[bl.View("S1", 0.05)], confidence=bl.Given([0.0004]))
    """

    omega: Annotated[
        list[NonNegative] | list[list[float]] | dict[str, NonNegative] | dict[str, dict[str, float]],
        BeforeValidator(_as_lists),
    ]

    def __post_init__(self) -> None:
        matrix = self._matrix()
        square = matrix.ndim == 2 and len(matrix) == matrix.shape[1] > 0
        if not square or not np.allclose(matrix, matrix.T, rtol=1e-9, atol=0):
            raise ConfigError("omega must be a list of variances, or a symmetric matrix.")
        if np.linalg.eigvalsh(matrix)[0] < -1e-10 * matrix.trace():
            raise ConfigError(
                "omega gives some mix of the views a negative variance. Check its correlations."
            )

    def _matrix(self, names: Sequence[str] = ()) -> Array:
        rows: Any = self.omega
        if isinstance(rows, dict):
            order = names or list(rows)
            rows = [rows[name] for name in order]
            rows = [
                [row.get(name, np.nan) for name in order] if isinstance(row, dict) else row for row in rows
            ]
        omega = np.array(rows, dtype=float)
        return np.diag(omega) if omega.ndim == 1 else omega

    def start(self, names: Sequence[str], stated: Sequence[bool], trading: Trading | None) -> Weigher:
        labelled = isinstance(self.omega, dict)
        if labelled and (missing := [name for name in names if name not in self.omega]):
            raise ConfigError(
                f"omega is labelled {listing(self.omega)}, and lacks the views {listing(missing)}. "
                "Label it by the views' names, or give a list in their order."
            )
        if not all(stated) or (len(stated) != len(self.omega) and not labelled):
            raise ConfigError(
                f"Given has an omega for {len(self.omega)} stated views, but there are {sum(stated)}, and "
                f"{len(stated) - sum(stated)} models. Match them; a model supplies its own standard errors."
            )
        return partial(self._weigh, self._matrix(names))

    @staticmethod
    def _weigh(omega: Array, sets: dict[int, ViewSet], prior: Prior) -> list[Evidence]:
        if any(len(views.rows) > 1 for views in sets.values()):
            raise ConfigError(
                "Given has one ω for each source, and a table has several views. Use another rule."
            )
        noise = omega[np.ix_(list(sets), list(sets))] / prior.tau
        return [_joined(sets, prior)._replace(noise=noise)] if sets else []


def _joined(sets: dict[int, ViewSet], prior: Prior) -> Evidence:
    """One model, or several single views, as one certain piece of evidence."""
    picks = [views.picks for views in sets.values()]
    joint = (
        picks[0] if len(sets) == 1 else Picks(prior.risk, weights=np.vstack([each.dense() for each in picks]))
    )
    surprise = np.concatenate([views.surprise(prior.mean) for views in sets.values()])
    return Evidence(tuple(sets), joint, surprise, np.zeros(len(surprise)))
