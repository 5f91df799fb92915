"""Fitting a scikit-learn estimator to samples that have dates: purged folds, a later validation set, groups.

scikit-learn passes no dates down to an estimator inside another. So while a fit lasts, each estimator belongs
to a subclass whose `fit` knows the samples' dates. That method first restores the estimator's own class, so
what is fitted is a plain estimator, and its settings keep the paths by which a search names them.
"""

import copy
import inspect
import math
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import DataError
from blresearch.core.estimators import all_parts, fit_arguments, kind_of_model, parts_of, predicts, resamples
from blresearch.views.information import standardised

SAMPLE = "sample"
"""The name of the index of the features. A subset of the samples is recognised by it."""
Split = tuple[Positions, Positions]
_FOLDS = 5
_VALIDATION_SHARE = 0.2
_AUTOMATIC_STOPPING = 10_000  # Above this many samples, histogram boosting stops early by default.
_PATIENCE = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change", "od_wait")
_DATED_ARGUMENTS = {"group", "qid", "group_id", "groups", "eval_set", "X_val"}


class _Refusal(BaseException):
    """Not an `Exception`, which a search would score as a failed candidate and carry on."""


class Samples(NamedTuple):
    """The samples of a fit, in order of date."""

    rows: Positions
    """The bar of each."""
    days: NDArray[np.datetime64]
    weights: Array | None
    horizon: int
    """Labels overlap if their bars are fewer than this apart."""

    def take(self, chosen: Positions) -> "Samples":
        weights = None if self.weights is None else self.weights[chosen]
        return Samples(self.rows[chosen], self.days[chosen], weights, self.horizon)

    def folds(self, count: int) -> list[Split]:
        """Training and test samples. Each date is tested once, and no training label overlaps a test's."""
        dates = np.unique(self.rows)
        return [self._split(block) for block in np.array_split(dates, min(count, len(dates)))]

    def holdout(self, share: float) -> Split:
        """The samples of the last `share` of the dates, after those whose labels had ended by then."""
        dates = np.unique(self.rows)
        return self._split(dates[-math.ceil(share * len(dates)) :])

    def _split(self, tested: Positions) -> Split:
        train = (self.rows <= tested[0] - self.horizon) | (self.rows >= tested[-1] + self.horizon)
        if not train.any():
            raise _Refusal(
                f"Of {len(np.unique(self.rows))} training dates, none is left once labels that overlap the "
                "held-out ones are purged. Lengthen window, shorten horizon, or use more folds."
            )
        return np.flatnonzero(train), np.flatnonzero((self.rows >= tested[0]) & (self.rows <= tested[-1]))


class _Given(NamedTuple):
    """All the samples, and the positions of those that the estimator one level up was given, if known."""

    samples: Samples
    positions: Positions | None

    def of(self, features: Any, labels: Any) -> "_Given":
        """The samples that have reached an estimator."""
        for data in (labels, features):
            if isinstance(data, pd.Series | pd.DataFrame) and data.index.name == SAMPLE:
                return _Given(self.samples, data.index.to_numpy())
        whole = self.positions is not None and np.shape(features)[0] == len(self.positions)
        return self if whole else _Given(self.samples, None)

    def dated(self, estimator: Any) -> Samples:
        if self.positions is None:
            raise _refusal_to_date(estimator)
        return self.samples.take(self.positions)


def _refusal_to_date(estimator: Any) -> _Refusal:
    return _Refusal(
        f"{type(estimator).__name__} needs the dates of its samples, and the estimator around it hides them. "
        "Put it in a pipeline, a search or a stack; or give it a splitter of your own. To bag it, use Bagged."
    )


def refusing(work: Callable[..., Any], *arguments: object) -> Any:
    """`work(*arguments)`, which may split or fit `Samples`. If they do not allow it, that is a DataError."""
    try:
        return work(*arguments)
    except _Refusal as refusal:
        raise DataError(str(refusal)) from None


def fit_by_date(estimator: Any, features: pd.DataFrame, labels: np.ndarray, samples: Samples) -> Any:
    """`estimator`, fitted in place, with what it and each estimator inside it need to know of the samples."""
    if samples.weights is not None or any(map(_uses_dates, all_parts(estimator))):
        _mark(estimator, _Given(samples, np.arange(len(labels))))
    refusing(estimator.fit, features.set_axis(pd.RangeIndex(len(labels), name=SAMPLE)), labels)
    return estimator


def _uses_dates(estimator: Any) -> bool:
    arguments = fit_arguments(estimator)
    return any(hasattr(estimator, each) for each in ("cv", "validation_fraction")) or bool(
        _DATED_ARGUMENTS & arguments
    )


def _mark(estimator: Any, given: _Given) -> Any:
    _unmark(estimator)
    estimator.__class__, estimator._given = _dated_class(estimator.__class__), given
    return estimator


def _unmark(estimator: Any) -> Any:
    if (given := vars(estimator).pop("_given", None)) is not None:
        estimator.__class__ = type(estimator).__base__
    return given


@cache
def _dated_class(plain: Any) -> Any:
    def dated(method: str) -> Callable[..., Any]:
        @wraps(getattr(plain, method))
        def fit(self: Any, X: Any, y: Any = None, **arguments: object) -> Any:
            return _fit(self, method, X, y, _unmark(self).of(X, y), arguments)

        return fit

    def clone(self: Any) -> Any:
        from sklearn.base import clone

        given = _unmark(self)
        copied = _mark(clone(self), given)
        _mark(self, given)
        return copied

    methods = {name: dated(name) for name in ("fit", "fit_transform") if hasattr(plain, name)}
    return type(plain)(plain.__name__, (plain,), methods | {"__sklearn_clone__": clone})


def _fit(estimator: Any, method: str, X: Any, y: Any, given: _Given, arguments: dict[str, Any]) -> Any:
    """Fit one estimator, which fits those inside it."""
    from sklearn.ensemble import StackingRegressor
    from sklearn.linear_model import RidgeCV

    if isinstance(estimator, StackingRegressor) and estimator.final_estimator is None:
        estimator.final_estimator = RidgeCV()  # Its default, which has folds too.
    parts, own_splitter = parts_of(estimator), None
    if resamples(estimator):
        for part in (each for inner in parts for each in all_parts(inner) if _leaves_folds_open(each)):
            raise _refusal_to_date(part)
        parts = []
    if _leaves_folds_open(estimator):
        estimator.cv = given.dated(estimator).folds(estimator.cv or _FOLDS)
    elif _takes_groups(getattr(estimator, "cv", None)):
        own_splitter = estimator.cv
        estimator.cv = list(own_splitter.split(X, y, given.dated(estimator).days))
    scoring = getattr(estimator, "scoring", "") if parts else ""
    if scoring == "ic" or (scoring is None and kind_of_model(estimator) == "ranker"):
        estimator.scoring = partial(_mean_ic, given.samples)
    y = None if y is None else np.asarray(y)
    if parts and hasattr(estimator, "cv") and given.positions is not None:
        # A search hands on subsets of the labels as they are, and a stack does so with the features.
        y = pd.Series(y, pd.Index(given.positions, name=SAMPLE))
        if hasattr(estimator, "final_estimator") and isinstance(X, np.ndarray | pd.DataFrame):
            X = pd.DataFrame(X).set_axis(y.index)
    for part in parts:
        _mark(part, given)
    if hasattr(estimator, "predict") and not any(map(predicts, parts)):
        fitted = _fit_predictor(estimator, getattr(estimator, method), X, y, given)
    else:
        fitted = getattr(estimator, method)(X, y, **arguments)
    for part in parts:
        _unmark(part)
    if own_splitter is not None:
        estimator.cv = own_splitter
    return fitted


def _leaves_folds_open(estimator: Any) -> bool:
    return isinstance(getattr(estimator, "cv", ""), int | np.integer | None)


def _takes_groups(splitter: Any) -> bool:
    """Whether it is a splitter, and not one of scikit-learn's that warn that they ignore groups."""
    if not type(splitter).__module__.startswith("sklearn."):
        return hasattr(splitter, "get_n_splits")
    return bool(splitter.get_metadata_routing().consumes("split", ["groups"]))


def _mean_ic(samples: Samples, estimator: Any, features: Any, labels: Any) -> float:
    """A search's score: the rank correlation of predictions with labels on each test date, averaged."""
    rows, labels = _Given(samples, None).of(features, labels).dated(estimator).rows, np.asarray(labels)
    chances = hasattr(estimator, "predict_proba")
    values = estimator.predict_proba(features)[:, -1] if chances else np.ravel(estimator.predict(features))
    correlations = []
    for row in np.unique(rows):
        one, other = (standardised(each[rows == row], "rank") for each in (values, labels))
        correlations.append(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) or 1))
    return float(np.mean(correlations))


def _fit_predictor(estimator: Any, fit: Callable[..., Any], X: Any, y: Any, given: _Given) -> Any:
    """Fit an estimator that itself learns from the labels. If it stops early, it does so by later dates."""
    from sklearn.utils import _safe_indexing

    accepted, share = fit_arguments(estimator), _validation_share(estimator, len(y))
    if given.samples.weights is not None and "sample_weight" not in accepted:
        raise _Refusal(f"{type(estimator).__name__} takes no sample_weight. Leave that out.")
    if not share and given.samples.weights is None and not accepted & {"group", "qid", "group_id", "groups"}:
        return fit(X, y)
    samples = given.dated(estimator)
    order = np.argsort(samples.rows, kind="stable")  # A ranker needs each date's samples together.
    train, *held = (order[each] for each in samples.take(order).holdout(share)) if share else (order,)
    arguments = _sample_arguments(samples.take(train), accepted)
    training = _safe_indexing(X, train), y[train]
    if not held:
        return fit(*training, **arguments)
    later = _sample_arguments(samples.take(held[0]), accepted)
    validation = _safe_indexing(X, held[0]), y[held[0]]
    if "X_val" in accepted:
        estimator.early_stopping = True
        arguments |= {"X_val": validation[0], "y_val": validation[1]}
        arguments |= {f"{name}_val": value for name, value in later.items()}
    elif "eval_set" in accepted:
        apart = {"eval_X": validation[0], "eval_y": validation[1]}
        arguments |= apart if "eval_X" in accepted else {"eval_set": [validation]}
        for name, value in later.items():
            arguments |= {each: [value] for each in accepted & {f"eval_{name}", f"{name}_eval_set"}}
    else:
        return _stopped_early(estimator, training, arguments, validation, later)
    return fit(*training, **arguments)


def _sample_arguments(samples: Samples, accepted: frozenset[str]) -> dict[str, object]:
    """The weights, and the dates in the form that an estimator takes them."""
    _, numbers, sizes = np.unique(samples.rows, return_inverse=True, return_counts=True)
    forms = {"qid": numbers, "group_id": numbers, "group": sizes, "groups": samples.days}
    dates = [(name, form) for name, form in forms.items() if name in accepted][:1]
    return dict(dates) | ({} if samples.weights is None else {"sample_weight": samples.weights})


def _validation_share(estimator: Any, count: int) -> float:
    """The share of its `count` samples by which an estimator is set to stop early; else zero."""
    settings = estimator.get_params(deep=False)
    if "validation_fraction" not in settings:
        stops = "eval_set" in fit_arguments(estimator) and any(map(settings.get, _PATIENCE))
        return _VALIDATION_SHARE * stops
    stops, share = (
        settings.get("early_stopping", settings.get("n_iter_no_change")),
        settings["validation_fraction"],
    )
    if not share or not (count > _AUTOMATIC_STOPPING if stops == "auto" else stops):
        return 0.0
    return share if share < 1 else share / count


def _stopped_early(
    estimator: Any, training: Any, arguments: dict[str, Any], validation: Any, scoring: dict[str, Any]
) -> Any:
    """Train in rounds, and keep the best, for an estimator that would draw its validation set at random."""
    patience, best, waited = estimator.n_iter_no_change, (-np.inf, vars(estimator)), 0
    boosted = hasattr(estimator, "n_estimators")
    stride, most = (patience, estimator.n_estimators) if boosted else (1, estimator.max_iter)
    estimator.set_params(
        **{"warm_start": True, "n_iter_no_change": None} if boosted else {"early_stopping": False}
    )
    if not boosted and "classes" in inspect.signature(estimator.partial_fit).parameters:
        arguments = arguments | {"classes": np.unique(training[1])}
    for done in range(stride, most + stride, stride):
        train = estimator.set_params(n_estimators=min(done, most)).fit if boosted else estimator.partial_fit
        score = train(*training, **arguments).score(*validation, **scoring)
        waited = 0 if score > best[0] + (estimator.tol or 0) else waited + stride
        if score > best[0]:
            best = (score, copy.deepcopy(vars(estimator)))
        if waited >= patience:
            break
    vars(estimator).update(best[1])
    return estimator
