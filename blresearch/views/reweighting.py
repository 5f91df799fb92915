"""Entropy pooling: stated views as linear constraints on probabilities, met by Newton's method on the dual.

Minimising Σ p log(p/p₀) subject to E[g] = 0 or E[g] ≥ 0 gives p ∝ p₀·exp(λ'g), where λ minimises the convex
function log Σ p₀·exp(λ'g), with λ ≥ 0 for the inequalities (Meucci, 2008).
"""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf

from blresearch.allocation.scenarios import Scenarios
from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import EstimationError, listing
from blresearch.risk.covariance import Covariance, DenseCovariance
from blresearch.risk.moments import Moments
from blresearch.views.beliefs import Beliefs
from blresearch.views.confidence import Blender, Idzorek
from blresearch.views.effects import blend, own_confidence
from blresearch.views.priors.equilibrium import Prior
from blresearch.views.resolve import ResolvedView, ViewSet

_TOLERANCE = 1e-11  # In standard deviations of each g. An annual mean from daily bars is then met to 1e-10.
_RIDGE = 1e-11  # Repeated constraints leave λ open. This takes the shortest step.
_MOST_STEPS = 100


class UnreachableViewError(EstimationError):
    """No probabilities of the scenarios meet the views."""


class _Constraint(NamedTuple):
    """A function of the scenario whose mean is to be zero, or at least zero."""

    view: int
    gap: Array
    at_least: bool = False
    start: float = 0.0


def pool(
    prior: Prior,
    scenarios: Scenarios,
    periods: float,
    sources: Sequence[ViewSet | None],
    confidence: float,
    unexplained: Array | None = None,
) -> Beliefs:
    """The beliefs under which the views hold, each as far as its confidence, or else `confidence`, says.

    `scenarios` are one bar's deviations from the prior's mean, of which a year has `periods`. Views on means
    are met first, then those on volatilities with them, and then those on correlations. The means stay as the
    first step leaves them: what the later ones would do to them is the noise of a few scenarios.

    The scenarios have the prior's covariance, but for an `unexplained` part, which the views leave alone.
    """
    returns, delta = scenarios.returns, prior.risk_aversion
    tilts, shares = np.zeros((len(sources), len(prior.mean))), [np.nan] * len(sources)
    unmoved = Beliefs(
        prior.mean, prior.risk, delta, prior.mean, prior.weights, tilts, prior.weights, shares, prior.tau
    )
    if not any(sources):
        return unmoved._replace(scenarios=scenarios._replace(returns=returns + prior.mean / periods))
    pooling = _Pooling(prior, scenarios, periods)
    pooling.meet_means(sources, confidence)
    changes, solution = pooling.changes(), pooling.solution
    shifts = periods * changes.dot(returns)
    for kind in ("volatility", "correlation"):
        pooling.meet_risks(kind, sources, confidence)
    after = pooling.solution.probabilities
    if pooling.solution is not solution or len(changes) < len(pooling.views):
        changes = pooling.changes()
    drift = after @ returns
    weighted = returns * np.sqrt(periods * after)[:, None]
    covariance = weighted.T.dot(weighted) - periods * drift[:, None] * drift
    risk = DenseCovariance((covariance + covariance.T) / 2 + (0 if unexplained is None else unexplained))
    mean = prior.mean + shifts.sum(axis=0)
    # Σ̃(w̃ − w) = (μ − Π)/δ − (Σ̃ − Σ)w, and both terms are sums over the views' changes in probability.
    held = returns @ prior.weights
    pulls = -periods * (changes * (held - after @ held)) @ returns
    pulls[: len(shifts)] += shifts / delta
    effects, confidences = [], [list[float]() for _ in sources]
    for each, tilt in zip(pooling.views, risk.solve(pulls.T).T, strict=True):
        now = _measure(each, risk) if each.statement.about_risk else each.under(mean)
        effects.append(each._replace(posterior=now, tilt=tilt))
        tilts[each.source] += tilt
        confidences[each.source].append(each.confidence)
    shares = [sum(own) / len(own) if own else np.nan for own in confidences]
    mean.flags.writeable = False
    return unmoved._replace(
        mean=mean,
        tilts=tilts,
        risk=risk,
        ideal=prior.weights + tilts.sum(axis=0),
        confidence=shares,
        views=tuple(sorted(effects, key=lambda each: each.source)),
        scenarios=scenarios._replace(returns=returns + (mean / periods - drift), probabilities=after),
    )


def _on_means(views: ViewSet) -> ViewSet | None:
    return views.only([not view.statement.about_risk for view in views.stated_views])


def _measure(view: ResolvedView, risk: Covariance) -> float:
    """A volatility or a correlation under a covariance."""
    marginal = risk @ view.portfolio
    variance = max(float(marginal.dot(view.portfolio)), 0.0)
    if view.partner is None:
        return variance**0.5
    scale = (variance * float(risk.quadratic(view.partner))) ** 0.5
    return float(marginal.dot(view.partner)) / scale if scale > 0 else 0.0


class _Pooling:
    """The views so far, their constraints, and the probabilities that meet them."""

    def __init__(self, prior: Prior, scenarios: Scenarios, periods: float) -> None:
        self._prior, self._periods = prior, periods
        self._returns, self._before = scenarios.returns, scenarios.probabilities
        self._constraints: list[_Constraint] = []
        self.views: list[ResolvedView] = []
        count = len(self._before)
        self.solution = Reweighting(self._before, np.zeros(count), np.empty(0), np.empty((0, count)))

    def changes(self) -> Array:
        """View by scenario: each one's part of the change in probability."""
        owners = np.arange(len(self.views))[:, None] == [each.view for each in self._constraints]
        return self.solution.parts(self._before, owners)

    def meet_means(self, sources: Sequence[ViewSet | None], confidence: float) -> None:
        """Each view's portfolio gets Black-Litterman's return for it. A certain ranking is obeyed."""
        prior, sets = self._prior, [each and _on_means(each) for each in sources]
        views = [(source, view) for source, each in enumerate(sets) if each for view in each.stated_views]
        shares = [own_confidence(view, confidence, prior) for _, view in views]
        blended, shift = {}, np.zeros(len(prior.mean))
        if any(share != 1 for share in shares):  # Otherwise every view gets just what it states.
            names = [each.stated_views[0].statement.title if each else "" for each in sets]
            update, _, effects = blend(
                prior, sets, Blender(Idzorek(confidence), names, [True] * len(sets), [])
            )
            blended, shift = {(each.source, each.statement.title): each for each in effects}, update.shift
        for number, ((source, view), share) in enumerate(zip(views, shares, strict=True)):
            level = view.under(prior.mean)
            self._add_view(source, view, level, share or 0.0)
            each = blended.get((source, view.statement.title))
            if view.gaps is not None and share == 1:
                rows = view.gaps.dot(self._returns.T) + (view.gaps.dot(prior.mean) / self._periods)[:, None]
                self._constraints += [_Constraint(number, row, at_least=True) for row in rows]
            elif each is None:
                gap = self._returns.dot(view.portfolio) - (view.stated - level) / self._periods
                self._constraints.append(_Constraint(number, gap))
            elif share and (view.gaps is None or each.tilt.any()):
                portfolio, size = (each.portfolio, each.size) if view.gaps is None else (each.tilt, 1.0)
                gap = self._returns.dot(portfolio) - portfolio.dot(shift) / self._periods
                # On normal scenarios, the multiplier is that of Black-Litterman.
                self._constraints.append(_Constraint(number, gap, start=prior.risk_aversion * size))
        self._solve()

    def _add_view(self, source: int, view: ResolvedView, level: float, share: float) -> None:
        """Its posterior and its tilt are filled in at the end."""
        self.views.append(view._replace(gaps=None, source=source, prior=level, confidence=share))

    def meet_risks(self, kind: str, sources: Sequence[ViewSet | None], confidence: float) -> None:
        """Views of one kind on risk. What they are measured around stays where the earlier views left it."""
        alike: dict[frozenset[bytes], list[tuple[int, ResolvedView]]] = {}
        for source, held in enumerate(sources):
            for view in (view for view in (held.stated_views if held else ()) if view.statement.kind == kind):
                portfolios = (each.tobytes() for each in (view.portfolio, view.partner) if each is not None)
                alike.setdefault(frozenset(portfolios), []).append((source, view))
        for views in alike.values():
            first, level = len(self.views), _measure(views[0][1], self._prior.risk)
            shares = [own_confidence(view, confidence, self._prior) or 0.0 for _, view in views]
            for (source, view), share in zip(views, shares, strict=True):
                self._add_view(source, view, level, share)
            targets = {at: views[at][1].stated for at, share in enumerate(shares) if share == 1}
            if not targets:  # Views on one thing are averaged with the prior, each by its odds.
                odds = np.divide(shares, np.subtract(1, shares))
                average = (level + odds @ [view.stated for _, view in views]) / (1 + odds.sum())
                targets = dict.fromkeys(odds.nonzero()[0].tolist(), average)
            for at, target in targets.items():
                self._constraints += self._on_risk(first + at, views[at][1], target)
        self._solve()

    def _on_risk(self, number: int, view: ResolvedView, target: float) -> list[_Constraint]:
        probabilities = self.solution.probabilities
        series = [self._returns.dot(each) for each in (view.portfolio, view.partner) if each is not None]
        gaps = [each - probabilities.dot(each) for each in series]
        squares = [each * each for each in gaps]
        if view.partner is None:
            gaps.append(squares[0] - target**2 / self._periods)
        else:
            first, second = (float(probabilities.dot(each)) for each in squares)
            gaps += [
                squares[0] - first,
                squares[1] - second,
                gaps[0] * gaps[1] - target * (first * second) ** 0.5,
            ]
        return [_Constraint(number, gap) for gap in gaps]

    def _solve(self) -> None:
        if len(self._constraints) == len(self.solution.multipliers):
            return
        views, gaps, at_least, start = map(np.array, zip(*self._constraints, strict=True))
        start[: len(self.solution.multipliers)] = self.solution.multipliers
        try:
            self.solution = reweight(self._before, gaps, at_least, start)
        except UnreachableError as error:
            names = list(dict.fromkeys(self.views[view].statement.title for view in views[error.culprits]))
            what = f"the view {names[0]!r}" if len(names) == 1 else f"the views {listing(names)} together"
            raise UnreachableViewError(
                f"No reweighting of the {len(self._before):,} scenarios meets {what}: that lies beyond "
                "what they contain. Soften the view, lower its confidence, or use a longer window."
            ) from None


def with_covariance(window: Moments, periods: float, risk: Covariance) -> Array:
    """The scenarios nearest to the window's deviations, in mean square, whose annual covariance is `risk`."""
    # Freivalds' check that `risk` is a multiple of the window's own: both map an irregular vector alike.
    deviations, probe = window.centred, np.sin(np.arange(1.0, len(risk) + 1))
    wanted, found = (
        risk @ probe,
        (deviations @ probe * window.weights) @ deviations * (periods / window.total),
    )
    ratio = wanted @ probe / max(found @ probe, 1e-300)
    if np.abs(wanted - ratio * found).max() <= 1e-9 * risk.variances.max():
        return deviations * ratio**0.5
    matrix, own = risk.dense().matrix, window.scatter * (periods / window.total)
    # With Σ = LL', the nearest are QL', where Q is the orthogonal polar factor of the scenarios times L.
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-12 * values[-1]
    root = vectors[:, kept] * np.sqrt(values[kept])
    sizes, directions = np.linalg.eigh(root.T @ own @ root)
    if sizes[0] <= 1e-14 * sizes[-1]:
        raise EstimationError(
            f"{len(deviations)} scenarios cannot be given this covariance of {len(matrix)} assets: they "
            "are too few, or some assets repeat others. Lengthen the window, or use covariance=Sample()."
        )
    return deviations @ (root @ (directions / np.sqrt(sizes)) @ directions.T @ root.T)


class UnreachableError(ArithmeticError):
    """No probabilities meet the constraints. `culprits` marks those that strained the most."""

    def __init__(self, culprits: Mask) -> None:
        super().__init__(culprits)
        self.culprits = culprits


class Reweighting(NamedTuple):
    """The new probabilities, with the λ and g that give them."""

    probabilities: Array
    log_ratio: Array
    """log(p/p₀)."""
    multipliers: Array
    gaps: Array

    def parts(self, prior: Array, owners: Array) -> Array:
        """Each owner's change in probability. Each sums to zero, and together they are p − p₀.

        `owners` is owner by constraint. p − p₀ is the logarithmic mean of the two times log(p/p₀), which is
        a sum over the constraints.
        """
        logarithm = self.log_ratio + 1e-300  # So that no change gives a factor of one.
        mean, own = prior * np.expm1(logarithm) / logarithm, (owners * self.multipliers) @ self.gaps
        return mean * (own - (own @ mean / mean.sum())[:, None])


def reweight(prior: Array, gaps: Array, at_least: Mask, start: Array) -> Reweighting:
    """Meet `gaps`, constraint by scenario: each has a mean of zero or, if `at_least`, of zero or more.

    `start` is a guess at λ.
    """
    scales = np.sqrt(np.square(gaps) @ prior) + 1e-300
    rows = gaps / scales[:, None]
    # No distribution is further from p₀ than the least likely scenario alone, so the dual stays above this.
    floor, bounded = math.log(prior.min()) - 1e-9, at_least.nonzero()[0].tolist()

    def evaluate(multipliers: Array) -> tuple[float, Array, Array]:
        """The dual, the probabilities, and λ'g."""
        exponents = multipliers.dot(rows)
        weights = np.exp(exponents)
        total = float(weights.dot(prior))
        weights *= prior
        weights /= total
        return math.log(total) if total > 0 else -math.inf, weights, exponents

    with np.errstate(all="ignore"):  # A step that overflows is halved.
        multipliers = start * scales
        value, chances, exponents = evaluate(multipliers)
        if not value <= 1e-14:  # The guess is worse than none.
            value, chances, exponents = evaluate(multipliers := 0 * start)
        for _ in range(_MOST_STEPS):
            slope = rows.dot(chances)
            errors = slope.tolist()
            slack = [at for at in bounded if multipliers[at] == 0 and errors[at] >= 0]
            for at in slack:
                errors[at] = 0.0
            if all(-_TOLERANCE < error < _TOLERANCE for error in errors):
                return Reweighting(chances, exponents - value, multipliers / scales, gaps)
            curvature = (rows * chances).dot(rows.T) - slope[:, None] * slope
            curvature.ravel()[:: len(slope) + 1] += _RIDGE
            if value < floor or (step := _newton_step(curvature, slope, multipliers, bounded, slack)) is None:
                break
            gain = float(slope.dot(step))
            for _ in range(60):
                trial = evaluate(moved := multipliers + step)
                if trial[0] <= value + 1e-4 * gain + 1e-14:  # The last term is rounding.
                    break
                step, gain = step / 2, gain / 2
            multipliers, (value, chances, exponents) = moved, trial
    raise UnreachableError(np.abs(multipliers) >= 0.1 * np.abs(multipliers).max())


def _newton_step(
    curvature: Array, slope: Array, multipliers: Array, bounded: list[int], slack: list[int]
) -> Array | None:
    """The minimum of the quadratic model, keeping the `bounded` multipliers at zero or more.

    None if the probability has gathered on too few scenarios for the model to have one.
    """
    step = _step_holding(slack, curvature, slope, multipliers)
    if step is None or all(multipliers[at] + step[at] >= 0 for at in bounded):
        return step
    from scipy.optimize import nnls

    # With the equalities first, the lower block of the Cholesky factor is the model with them eliminated.
    order, last = (
        [*(at for at in range(len(slope)) if at not in bounded), *bounded],
        slice(-len(bounded), None),
    )
    root, failed = dpotrf(curvature[order][:, order], lower=1)
    if failed:
        return None
    target = root.T @ multipliers[order] - np.linalg.solve(root, slope[order])
    kept = nnls(root.T[last, last], target[last], maxiter=30 * len(slope))[0] > 0
    step = _step_holding(list(compress(bounded, ~kept)), curvature, slope, multipliers)
    if step is not None:
        step[bounded] = np.maximum(step[bounded], -multipliers[bounded])  # Against rounding.
    return step


def _step_holding(zeros: list[int], curvature: Array, slope: Array, multipliers: Array) -> Array | None:
    """Newton's step, with some multipliers taken to zero."""
    right = -slope
    if zeros:
        curvature = curvature.copy()
        for at in zeros:
            right += curvature[at] * multipliers[at]
            curvature[at] = curvature[:, at] = 0
            curvature[at, at], right[at] = 1, -multipliers[at]
    _, step, failed = dposv(curvature, right)
    return None if failed else step
