"""Why the weights moved: the last decision is made again, with today's inputs put in one at a time."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from blresearch.allocation import Costs, Problem
from blresearch.arrays import Array
from blresearch.backtest.ledger import Ledger
from blresearch.backtest.step import step
from blresearch.context import DecisionContext
from blresearch.errors import Error
from blresearch.memo.decided import Decided
from blresearch.memo.views import view_name
from blresearch.risk.covariance import Covariance
from blresearch.risk.moments import Moments
from blresearch.strategies import Allocator, Decision, Holdings
from blresearch.strategies.solver import Solver
from blresearch.views.factors import series_betas
from blresearch.views.forecasts.statements import Statement
from blresearch.views.forecasts.views import Views

MOST_VIEWS_APART = 12
"""Each takes two more decisions. If more of one source's views changed, they make one part."""
VIEW = "view: "
"""What the name of a view's part starts with."""


class _Change(NamedTuple):
    """A source of views that differs from the last decision's, or one stated view of it."""

    source: int
    title: str | None = None


def why_it_moved(then: Decided, now: Decided, own_holdings: bool, notes: list[str]) -> dict[str, Array]:
    """The parts, each over the market's assets, that lead from the last decision's weights to today's."""
    previous, held, weights = then.step.targets, now.step.holdings.weights, now.step.targets
    drifted, benchmark_drift = _drift(then, now)
    parts, start = {"prices": drifted - previous}, drifted
    if own_holdings:
        parts["holdings"], start = held - drifted, held
    job = now.job
    if now.step.decision.problem is None and (job.follows or job.strategy.remembers()):
        return parts | {"strategy": weights - start}

    again = _Again(then, now, notes)
    earlier, context = then.step.context, now.step.context
    unchanged = again.decide(earlier, [], start, todays_limits=False)
    limited = again.decide(earlier, [], unchanged)
    with_prior = again.decide(
        context if job.estimator is None else _EarlierRisk(context, earlier), [], limited
    )
    with_risk = with_prior if job.estimator is None else again.decide(context, [], with_prior)
    parts |= {"rebalancing": unchanged - start, "prior": with_prior - limited, "risk": with_risk - with_prior}
    # A benchmark of market caps moves with prices. Following it is no change of prior, and takes no trade.
    if np.abs(parts["prior"] - benchmark_drift).sum() < np.abs(parts["prior"]).sum():
        parts["prior"], parts["rebalancing"] = (
            parts["prior"] - benchmark_drift,
            parts["rebalancing"] + benchmark_drift,
        )

    changes, with_views = again.changes(), with_risk
    orders = [list(changes)] + [list(changes)[::-1]] * (1 < len(changes) <= MOST_VIEWS_APART)
    for order in orders:  # Views overlap, so each gets the mean of its effects in the two orders.
        with_views = with_risk
        for count, change in enumerate(order, 1):
            before, with_views = with_views, again.decide(context, order[:count], with_views)
            name = VIEW + changes[change]
            parts[name] = parts.get(name, 0.0) + (with_views - before) / len(orders)
    so_far = previous + sum(parts.values()) + limited - unchanged

    wanted = weights if now.step.decision.weights is not None else so_far
    if now.step.decision.problem is not None:
        wanted = now.optimum()
    parts["limits"] = limited - unchanged + wanted - so_far
    if now.step.decision.weights is None:
        parts["band"] = weights - wanted
    elif now.is_resampled:
        gap = previous - then.optimum() if then.step.decision.weights is not None else 0.0
        parts["resampling"], parts["rebalancing"] = weights - wanted - gap, parts["rebalancing"] + gap
    else:
        parts["limits"] += weights - wanted
    return parts


def ended_views(then: Decided, now: Decided) -> tuple[str, ...]:
    """The stated views, and the sources of views, that the last decision had and today's has not."""
    ended = []
    for source, old, new in zip(now.sources, then.forecasts("views"), now.forecasts("views"), strict=True):
        ended += [title for title in _by_title(old) if title not in _by_title(new)]
        ended += [source] * (old is not None and new is None)
    return tuple(ended)


def _drift(then: Decided, now: Decided) -> tuple[Array, Array]:
    """The last decision's weights at today's prices, and how far prices have moved its benchmark's."""
    panel, trading = now.plan.panel, now.plan.setup.trading
    last, row = len(panel.days) - 1, then.step.context.history.row
    row = row if then.step.decision.weights is None else min(row + trading.lag, last)
    benchmark = np.zeros(len(panel.assets)) if then.benchmark is None else then.benchmark
    moved = []
    for weights, bought in ((then.step.targets, row), (benchmark, then.step.context.history.row)):
        ledger = Ledger(panel, trading.costs, 1, bought)
        ledger.order(bought, weights[None].copy())
        # What is halted when the order is due is held all the same.
        moved.append(np.where(panel.halted(bought), weights, ledger.holdings(last)[0]))
    return moved[0], moved[1] - benchmark


class _Again:
    """Decides with some inputs from the last decision and the others from today, from today's holdings.

    A fresh allocator has no track record. So for a strategy that learns, it is given no views, and what each
    source added to the expected returns on its date is added to its problem.
    """

    def __init__(self, then: Decided, now: Decided, notes: list[str]) -> None:
        self._then, self._now, self._notes = then, now, notes
        self._learns = now.job.strategy.learns()
        self._shifts = [each.shifts() for each in (then, now)] if self._learns else []
        self._views = [each.forecasts("views") for each in (then, now)]

    def changes(self) -> dict[_Change, str]:
        """The views that are new, revised or gone, each with its name."""
        found: dict[_Change, str] = {}
        names = self._now.sources
        for source, (old, new) in enumerate(zip(*self._views, strict=True)):
            before, after = _by_title(old), _by_title(new)
            titles = list(after | before)
            changed = [title for title in titles if _said(before.get(title)) != _said(after.get(title))]
            if titles and len(changed) <= MOST_VIEWS_APART and not self._learns:
                found |= {
                    _Change(source, title): view_name(title, names[source], len(titles)) for title in changed
                }
            elif self._learns and 0 < len(titles) <= MOST_VIEWS_APART and self._all_apart(source):
                found |= {
                    _Change(source, title): view_name(title, names[source], len(titles)) for title in titles
                }
            elif old is not None or new is not None:
                found[_Change(source)] = names[source]
        counts = Counter(found.values())
        return {
            change: f"{names[change.source]}: {name}" if counts[name] > 1 else name
            for change, name in found.items()
        }

    def decide(
        self, context: DecisionContext, made: Sequence[_Change], otherwise: Array, todays_limits: bool = True
    ) -> Array:
        """The weights in `context` once the changes are `made`; `otherwise` if the limits then clash."""
        then, now, row = self._then, self._now, context.history.row
        prior = (then if context is then.step.context else now).forecasts("prior")
        views = [None if self._learns else self._mixed(at, made) for at in range(len(now.sources))]
        # The models are numbered afresh, as one may be both the prior and a view.
        numbers = [*now.job.models.get("views", ()), *now.job.models.get("prior", ())]
        run = replace(
            now.run,
            names=[now.run.names[number] for number in numbers],
            stated=[now.run.stated[number] for number in numbers],
            forecasts={at: {row: each} for at, each in enumerate([*views, *prior])},
            _parts={},
        )
        models = {"views": tuple(range(len(views))), "prior": tuple(range(len(views), len(numbers)))}
        allocator = now.job.strategy.optimizing().start(run, models)
        if isinstance(allocator, Solver):
            limits = (now if todays_limits else then).step.decision.problem
            allocator = _Adjusted(allocator, lambda problem: self._adjust(problem, limits, made))
        holdings, weights = now.step.holdings, np.zeros(len(otherwise))
        try:
            step(
                allocator,
                context,
                holdings if todays_limits else Holdings(holdings.weights, holdings.frozen[:0]),
                weights,
            )
        except Error:
            self._notes.append("In why it moved, one step has no portfolio, so its part is in the next one.")
            return otherwise
        return weights

    def _adjust(self, problem: Problem, limits: Problem | None, made: Sequence[_Change]) -> Problem:
        """The problem under one date's limits, and with what a strategy that learns has learnt."""
        if limits is not None:
            problem = problem._replace(history=limits.history, risk_ratios=limits.risk_ratios)
            if np.array_equal(limits.assets, problem.assets):
                problem = problem._replace(
                    costs=limits.costs, traded_value=limits.traded_value, caps=limits.caps
                )
            elif limits.costs is not None:
                problem = problem._replace(costs=_costs_over(limits, problem))
        if not self._learns:
            return problem
        old, new = self._shifts
        shifts = [shift for key, shift in old.items() if not _among(key, made)]
        shifts += [shift for key, shift in new.items() if _among(key, made)]
        shift = sum(shifts, np.zeros(len(self._now.step.targets)))[problem.assets]
        return problem._replace(mean=problem.mean + shift, ideal=None) if shift.any() else problem

    def _all_apart(self, source: int) -> bool:
        return not any((source, None) in shifts for shifts in self._shifts)

    def _mixed(self, source: int, made: Sequence[_Change]) -> Views | None:
        """One source's views: today's where a change is `made`, and the last decision's elsewhere."""
        old, new = (views[source] for views in self._views)
        if _Change(source) in made:
            return new
        if not (titles := {change.title for change in made if change.source == source}):
            return old
        statements = [each for each in _statements(old) if each.title not in titles]
        statements += [each for each in _statements(new) if each.title in titles]
        return replace(new or old, statements=statements) if statements else None  # type: ignore[type-var]


def _costs_over(limits: Problem, problem: Problem) -> Costs:
    """One problem's costs for another's assets. Those that it does not cover get its median."""

    def over(rates: Array) -> Array:
        everywhere = np.full(max(limits.assets.max(), problem.assets.max()) + 1, np.median(rates))
        everywhere[limits.assets] = rates
        return everywhere[problem.assets]

    assert limits.costs is not None
    trading, impact, borrow = (None if each is None else over(each) for each in limits.costs[:3])
    return Costs(trading, impact, borrow, limits.costs.financing)


def _among(key: tuple[int, str | None], made: Sequence[_Change]) -> bool:
    return key in made or _Change(key[0]) in made


def _statements(views: Views | None) -> Sequence[Statement]:
    return () if views is None else views.statements


def _by_title(views: Views | None) -> dict[str, list[Statement]]:
    found: dict[str, list[Statement]] = {}
    for each in _statements(views):
        found.setdefault(each.title, []).append(each)
    return found


def _said(statements: Sequence[Statement] | None) -> str:
    """What some statements say, whenever they were made. As text, NaN equals NaN."""
    return repr([each._replace(made=None) for each in statements or ()])


class _Adjusted(Allocator):
    """A solver whose problem is changed before it is solved."""

    def __init__(self, solver: Solver, change: Callable[[Problem], Problem]) -> None:
        self._solver, self._change = solver, change

    def decide(self, context: DecisionContext, holdings: Holdings | None) -> Decision:
        solve = self._solver.optimizer.solve
        return self._solver.decide_with(lambda problem: solve(self._change(problem)), context, holdings)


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

    def _rates(self, row: int) -> Any:
        return self._today.market_costs

    def _estimate(self) -> Covariance:
        return self._earlier.risk.subset(self._then)

    def _window(self) -> Moments:
        window = self._today.window
        return Moments(window.data[:, self._now], window.decay)
