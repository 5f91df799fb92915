"""Views blended by Black-Litterman, beside the same views plugged straight in."""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from blresearch.allocation import Constraints
from blresearch.allocation.optimize import optimize
from blresearch.analysis.lab.inputs import UNCONSTRAINED, by_asset, experiment
from blresearch.core.arrays import Array
from blresearch.core.errors import ConfigError, suggestion
from blresearch.risk.labelled import read_covariance, read_means
from blresearch.views.black_litterman import black_litterman
from blresearch.views.forecasts.calling import model_names
from blresearch.views.forecasts.subjective import View
from blresearch.views.inputs import as_views

Labelled: TypeAlias = pd.Series | Mapping[Any, float]
_SPAN = 0.05  # By default a view's value runs this far either side of where it was stated.
_TWENTIETHS = tuple(step / 20 for step in range(21))


def overwrite(means: Array, picks: Array, values: Array) -> Array:
    """`means` with the views written over them, as is done by hand.

    "A beats B by 6%" makes A's mean B's plus 6%. So it is the smallest change to the assets that the views
    are long of; or to all that they name, if those alone cannot make every view hold.
    """
    surprise = values - picks @ means
    change = np.linalg.lstsq(picks * (picks > 0).any(axis=0), surprise)[0]
    if not np.allclose(picks @ change, surprise, rtol=0, atol=1e-12):
        change = np.linalg.lstsq(picks, surprise)[0]
    return means + change


def _as_point(view: View) -> View:
    """A range as the view at its middle, so that its value can be swept."""
    if view.value is not None:
        return view
    statement = view.statement()
    return View(
        view.weights, statement.value, variance=statement.variance, name=view.name, author=view.author
    )


class _Comparison:
    """One market, on which sets of views are tried both ways."""

    def __init__(
        self,
        covariance: pd.DataFrame,
        market_weights: Labelled,
        views: Sequence[View] | View | Labelled,
        house_means: Labelled | None,
        constraints: Constraints | None,
        options: dict[str, Any],
    ) -> None:
        known = inspect.getfullargspec(black_litterman).kwonlyargs
        for name in options.keys() - known:
            raise ConfigError(f"There is no setting {name!r}. {suggestion(name, known)}")
        self._covariance, self._market, self._options = covariance, market_weights, options
        self._constraints = constraints
        self.assets = read_covariance(covariance)[0]
        self._house = None if house_means is None else read_means(house_means, self.assets, "the house means")
        stated = as_views(views, self.assets)
        self.views = [_as_point(view) for view in stated if isinstance(view, View)]
        if not self.views or len(self.views) < len(stated):
            raise ConfigError("Give at least one View to compare, and no other kind of view.")
        self.names = model_names(self.views)

    def position(self, view: int | str | View | None) -> int:
        """Which of the views is meant."""
        if view is None and len(self.views) > 1:
            raise ConfigError(f"Say which view to sweep, with view=. {suggestion('', self.names)}")
        for at, known in enumerate(zip(self.names, self.views, strict=True)):
            if view is None or view in (at, *known):
                return at
        raise ConfigError(f"There is no view {view!r}. {suggestion(view, self.names)}")

    def table(self, views: Sequence[View]) -> pd.DataFrame:
        post = black_litterman(self._covariance, self._market, views, **self._options)
        effects = post.beliefs().views
        picks, values = (
            np.array([each.portfolio for each in effects]),
            np.array([each.stated for each in effects]),
        )
        start = post.prior.to_numpy() if self._house is None else self._house
        plugged = pd.Series(overwrite(start, picks, values), self.assets.index)
        constraints = self._constraints or UNCONSTRAINED
        relative = {"benchmark": post.benchmark} if constraints.relative else {}
        columns = {
            "prior": post.prior,
            "posterior": post.mean,
            "plug_in_mean": plugged,
            "benchmark": post.benchmark,
            "weight": post.weights(constraints=self._constraints),
            "plug_in_weight": optimize(
                plugged,
                post.covariance,
                risk_aversion=post.risk_aversion,
                constraints=constraints,
                **relative,
            ),
        }
        return pd.DataFrame(columns, self.assets.index)

    def sweep(self, at: int, setting: str, points: Iterable[float], **cleared: None) -> pd.DataFrame:
        """The weights as one setting of one view takes each of `points`."""
        tables = []
        for point in points:
            changed = dataclasses.replace(self.views[at], **{setting: point}, **cleared)  # type: ignore[arg-type]
            tables.append(self.table([*self.views[:at], changed, *self.views[at + 1 :]]))
        index = pd.MultiIndex.from_product([[self.names[at]], points], names=["view", setting])
        parts = {"weights": "weight", "plug_in_weights": "plug_in_weight", "benchmark": "benchmark"}
        return by_asset(
            index, self.assets, **{part: np.array([t[name] for t in tables]) for part, name in parts.items()}
        )


@experiment
def compare_views(
    covariance: pd.DataFrame,
    market_weights: Labelled,
    views: Sequence[View] | View | Labelled,
    *,
    house_means: Labelled | None = None,
    constraints: Constraints | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Each asset's mean and weight under Black-Litterman, and with the views plugged straight in.

    Parameters
    ----------
    covariance
        The annual covariance in decimals, as a frame of asset by asset.
    market_weights
        The benchmark's weights by asset.
    views
        One `View` or several; or annual excess returns by asset, in decimals.
    house_means
        The annual excess returns that the plug-in writes the views over. By default, the prior.
    constraints
        The mandate. By default there is none.
    **options
        Other arguments of `black_litterman`. The plug-in optimises with the same δ.

    Examples
    --------
    >>> import blresearch as bl
    >>> covariance = bl.estimate_covariance(bl.Simulated(assets=3, years=4).load())
    >>> weights, view = dict.fromkeys(covariance, 1 / 3), bl.View("S1", 0.08)
    >>> bl.lab.compare_views(covariance, weights, view)["weight"].round(3).tolist()[1:]
    [0.333, 0.333]
    """
    comparison = _Comparison(covariance, market_weights, views, house_means, constraints, options)
    return comparison.table(comparison.views)


@experiment
def view_sweep(
    covariance: pd.DataFrame,
    market_weights: Labelled,
    views: Sequence[View] | View | Labelled,
    *,
    view: int | str | View | None = None,
    values: Iterable[float] | None = None,
    house_means: Labelled | None = None,
    constraints: Constraints | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The weights of `compare_views` as one view's return takes each of `values`.

    `frame["weights"]`, `frame["plug_in_weights"]` and `frame["benchmark"]` are by asset.

    Parameters
    ----------
    covariance, market_weights, views, house_means, constraints, options
        As in `compare_views`.
    view
        The label or position of the view that changes. It may be left out if there is only one.
    values
        Its annual excess returns, in decimals. By default, five points either side of the stated one.

    Examples
    --------
    >>> import blresearch as bl
    >>> covariance = bl.estimate_covariance(bl.Simulated(assets=3, years=4).load())
    >>> weights, view = dict.fromkeys(covariance, 1 / 3), bl.View("S1", 0.08)
    >>> bl.lab.view_sweep(covariance, weights, view, values=[0.04, 0.08])["weights"].shape
    (2, 3)
    """
    comparison = _Comparison(covariance, market_weights, views, house_means, constraints, options)
    at = comparison.position(view)
    if values is None:
        around = (comparison.views[at].statement().value + np.linspace(-_SPAN, _SPAN, 21)).round(12)
        values = around[np.abs(around) < 1].tolist()
    return comparison.sweep(at, "value", values)


@experiment
def confidence_sweep(
    covariance: pd.DataFrame,
    market_weights: Labelled,
    views: Sequence[View] | View | Labelled,
    *,
    view: int | str | View | None = None,
    confidences: Iterable[float] = _TWENTIETHS,
    house_means: Labelled | None = None,
    constraints: Constraints | None = None,
    **options: Any,
) -> pd.DataFrame:
    """As `view_sweep`, as one view's confidence runs from 0 to 1. The plug-in has no use for confidence.

    Parameters
    ----------
    covariance, market_weights, views, house_means, constraints, options
        As in `compare_views`.
    view
        The label or position of the view that changes. It may be left out if there is only one.
    confidences
        Its confidences in Idzorek's sense, from 0 to 1.

    References
    ----------
    Idzorek (2005), "A Step-by-Step Guide to the Black-Litterman Model".

    Examples
    --------
    >>> import blresearch as bl
    >>> covariance = bl.estimate_covariance(bl.Simulated(assets=3, years=4).load())
    >>> weights, view = dict.fromkeys(covariance, 1 / 3), bl.View("S1", 0.08)
    >>> bl.lab.confidence_sweep(covariance, weights, view, confidences=[0, 0.5, 1])["weights"].shape
    (3, 3)
    """
    comparison = _Comparison(covariance, market_weights, views, house_means, constraints, options)
    return comparison.sweep(
        comparison.position(view), "confidence", confidences, variance=None, standard_error=None
    )
