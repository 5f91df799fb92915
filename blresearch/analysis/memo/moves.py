"""Why the weights moved: the last decision is made again, with today's inputs put in one at a time."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from blresearch.analysis.memo.decisions import Decisions, drifted, statements_of, with_statements
from blresearch.analysis.memo.tables import VIEW, view_name
from blresearch.backtest.step import Step
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.errors import Error
from blresearch.costs import CostRates
from blresearch.risk.covariance import Covariance
from blresearch.risk.moments import Moments
from blresearch.strategies import Allocator, Inputs
from blresearch.strategies.bands import BAND
from blresearch.views.factors import series_betas
from blresearch.views.forecasts.views import Statement, Views

MOST_VIEWS_APART = 12
"""Each takes two more decisions. If more of one source's views changed, they make one part."""


class _Change(NamedTuple):
    """A source of views that differs from the last decision's, or one stated view of it."""

    source: int
    title: str | None = None


def why_it_moved(made: Decisions, then: Step, own_holdings: bool, notes: list[str]) -> dict[str, Array]:
    """The parts, each over the market's assets, that lead from the weights of `then` to today's."""
    now, job = made.today, made.job
    start, left = made.holdings.weights, drifted(made.panel, made.run, then)
    parts = {"prices": left - then.targets} | ({"holdings": start - left} if own_holdings else {})
    if made.optimizer is None and (job.follows or job.strategy.remembers()):  # It cannot be asked again.
        return parts | {"strategy": now.targets - start}

    def optimum(inputs: Inputs, otherwise: Array, state: Allocator = then.state.unwrapped) -> Array:
        """The weights before any band or resampling; `otherwise` if the limits clash."""
        try:
            return Step.take(inputs, state).targets
        except Error:
            notes.append("In why it moved, one step has no portfolio, so its part is in the next one.")
            return otherwise

    earlier, context = then.inputs.context, now.inputs.context
    old, new = made.views(then), made.views(now)
    changes = _changes(made.sources, old, new)
    none_halted = made.holdings._replace(frozen=made.holdings.frozen[:0])
    unchanged = optimum(then.inputs._replace(holdings=none_halted), start)
    with_limits = optimum(now.inputs._replace(context=earlier, limits=context), unchanged)
    old_views = now.inputs._replace(views=_before(list(changes), old, new))
    old_risk = context if job.estimator is None else _EarlierRisk(context, earlier)
    with_prior = optimum(old_views._replace(context=old_risk), with_limits)
    with_views = with_risk = optimum(old_views, with_prior)
    rebalancing, prior = unchanged - start, with_prior - with_limits
    # A benchmark of market caps moves with prices. Following it is no change of prior, and takes no trade.
    if (benchmark := made.benchmark(then)) is not None:
        drift = drifted(made.panel, made.run, then, benchmark) - benchmark
        if np.abs(prior - drift).sum() < np.abs(prior).sum():
            rebalancing, prior = rebalancing + drift, prior - drift
    parts |= {"rebalancing": rebalancing, "prior": prior, "risk": with_risk - with_prior}

    orders = [list(changes)] + [list(changes)[::-1]] * (1 < len(changes) <= MOST_VIEWS_APART)
    for order in orders:  # Views overlap, so each gets the mean of its effects in the two orders.
        with_views = with_risk
        for count, change in enumerate(order, 1):
            inputs = now.inputs._replace(views=_before(order[count:], old, new))
            before, with_views = with_views, optimum(inputs, with_views)
            name = VIEW + changes[change]
            parts[name] = parts.get(name, 0.0) + (with_views - before) / len(orders)
    banded, resampled = now.decision.binding == BAND, job.strategy.optimizing() is not job.strategy
    best = optimum(now.inputs, with_views, now.state.unwrapped) if banded or resampled else now.targets
    # All the inputs are now today's, so the rest is what it has learnt since. Otherwise it is only rounding.
    if job.strategy.learns():
        parts["confidence"], with_views = best - with_views, best
    parts["limits"] = with_limits - unchanged + best - with_views

    if banded:
        parts["band"] = now.targets - best
    elif resampled:
        gap = 0.0 if then.decision.weights is None else then.targets - optimum(then.inputs, then.targets)
        parts["resampling"], parts["rebalancing"] = now.targets - best - gap, rebalancing + gap
    return parts


def ended_views(made: Decisions, then: Step) -> tuple[str, ...]:
    """The stated views, and the sources of views, that `then` had and today's decision has not."""
    ended = []
    for source, old, new in zip(made.sources, made.views(then), made.views(made.today), strict=True):
        standing = _by_title(new)
        ended += [title for title in _by_title(old) if title not in standing]
        ended += [source] * (old is not None and new is None)
    return tuple(ended)


def _changes(
    names: Sequence[str], old: Sequence[Views | None], new: Sequence[Views | None]
) -> dict[_Change, str]:
    """The views that are new, revised or gone, each with its name. The sequences follow the sources."""
    found: dict[_Change, str] = {}
    for source, name in enumerate(names):
        before, after = _by_title(old[source]), _by_title(new[source])
        titles = list(after | before)
        changed = [title for title in titles if _said(before.get(title)) != _said(after.get(title))]
        if titles and len(changed) <= MOST_VIEWS_APART:
            found |= {_Change(source, title): view_name(title, name, len(titles)) for title in changed}
        elif old[source] is not None or new[source] is not None:
            found[_Change(source)] = name
    counts = Counter(found.values())
    return {
        change: f"{names[change.source]}: {name}" if counts[name] > 1 else name
        for change, name in found.items()
    }


def _before(
    changes: Sequence[_Change], old: Sequence[Views | None], new: Sequence[Views | None]
) -> dict[int, Views | None]:
    """By source, today's views with some changes undone. Sources that have none of them are left out."""
    views = {}
    for source in {change.source for change in changes}:
        titles = {change.title for change in changes if change.source == source}
        statements = [each for each in statements_of(new[source]) if each.title not in titles]
        statements += [each for each in statements_of(old[source]) if each.title in titles]
        whole = None in titles
        views[source] = old[source] if whole else with_statements(new[source] or old[source], statements)
    return views


def _by_title(views: Views | None) -> dict[str, list[Statement]]:
    found: dict[str, list[Statement]] = {}
    for each in statements_of(views):
        found.setdefault(each.title, []).append(each)
    return found


def _said(statements: Sequence[Statement] | None) -> str:
    """What some statements say, whenever and however they were typed. As text, NaN equals NaN."""
    return repr([each._replace(made=None, typed="") for each in statements or ()])


class _EarlierRisk(DecisionContext):
    """Today's market under an earlier date's covariance, over the assets that are eligible on both."""

    def __init__(self, today: DecisionContext, earlier: DecisionContext) -> None:
        assets, self._now, self._then = np.intersect1d(today.assets, earlier.assets, return_indices=True)
        self._today, self._earlier, halted = today, earlier, today.history.halted[assets]
        super().__init__(
            today.history, assets, today.members, None, halted if halted.any() else None, self._rates
        )

    def shared(self, function: Callable[..., Any], *arguments: Hashable) -> Any:
        """Betas to a series are estimates of risk too, so they are the earlier date's."""
        if function is series_betas:
            arguments = tuple(self._earlier.history if each is self.history else each for each in arguments)
        return super().shared(function, *arguments)

    def _rates(self, row: int) -> CostRates:
        return self._today.market_costs

    def _estimate(self) -> Covariance:
        return self._earlier.risk.subset(self._then)

    def _window(self) -> Moments:
        window = self._today.window
        return Moments(window.data[:, self._now], window.decay)
