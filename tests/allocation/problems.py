"""Seeded problems that mix every constraint and objective, and the same problems in cvxpy."""

import contextlib
import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

import blresearch as bl
from blresearch.allocation import Costs, Objective, Optimizer
from blresearch.allocation import Problem as Dated
from blresearch.core.assets import Assets
from blresearch.risk.covariance import DenseCovariance

SHAPES = ("regular", "regular", "regular", "short history", "ties", "riskless", "quiet")


def loadings_of(random, size, shape="regular"):
    """A matrix R whose R'R is a covariance with one strong factor."""
    bars = max(size // 2, 2) if shape == "short history" else 2 * size + 10
    moves = random.normal(0, 0.15, (bars, 1)) * random.uniform(0.3, 1.5, size)
    root = (moves + random.normal(0, 1, (bars, size)) * random.uniform(0.1, 0.35, size)) / np.sqrt(bars)
    if shape == "ties":
        root[:, 1::3] = root[:, 0::3][:, : root[:, 1::3].shape[1]]
    root[:, 0] *= {"riskless": 0, "quiet": 1e-4}.get(shape, 1)
    return root


@dataclass
class Problem:
    root: np.ndarray
    mean: np.ndarray
    risk_aversion: float
    constraints: bl.Constraints
    objective: Objective
    benchmark: np.ndarray
    previous: np.ndarray
    costs: np.ndarray | None = None

    @property
    def names(self):
        return [f"A{number}" for number in range(len(self.mean))]

    def optimizer(self, **options):
        return Optimizer(self.constraints, self.objective, Assets(self.names), **{"strict": True} | options)

    def solve(self, optimizer=None):
        risk, everything = DenseCovariance(self.root.T @ self.root), np.arange(len(self.mean))
        given = (risk, everything, self.mean, self.risk_aversion, self.benchmark, self.previous)
        return (optimizer or self.optimizer()).solve(Dated(*given, costs=Costs(self.costs)))

    def limits(self, w, scale=1.0):
        """Each constraint by name, as expressions that must not be positive. `scale` makes them a cone."""
        given, limits = self.constraints, {"long_only": [-w] if self.constraints.long_only else []}
        active = w - scale * self.benchmark
        for name, sign, values in (
            ("min_weight", -1, w),
            ("max_weight", 1, w),
            ("max_active_weight", 1, cp.abs(active)),
        ):
            bound = getattr(given, name)
            if isinstance(bound, dict):
                rows = [self.names.index(asset) for asset in bound]
                limits[name] = [sign * (values[rows] - scale * np.array(list(bound.values())))]
            elif bound is not None:
                limits[name] = [sign * (values - scale * bound)]
        if given.min_cash is not None:
            cash = scale - cp.sum(w)
            limits["min_cash and max_cash"] = [scale * given.min_cash - cash, cash - scale * given.max_cash]
        elif given.fully_invested:
            limits["fully_invested"] = [cp.sum(w) - scale, scale - cp.sum(w)]
        for group in given.groups:
            sectors = (
                group.assets if isinstance(group.assets, dict) else dict.fromkeys(group.assets, group.name)
            )
            for sector in set(sectors.values()):
                total = np.array([sectors.get(name) == sector for name in self.names]) @ (
                    active if group.relative else w
                )
                sides = ((-1, group.min_weight), (1, group.max_weight))
                limits[f"group {sector}"] = [
                    sign * (total - scale * bound) for sign, bound in sides if bound is not None
                ]
        for name, size, limit in (
            ("max_leverage", cp.norm1(w), given.max_leverage),
            ("max_turnover", cp.norm1(w - scale * self.previous), given.max_turnover),
            ("max_tracking_error", cp.norm2(self.root @ active), given.max_tracking_error),
            ("max_volatility", cp.norm2(self.root @ w), given.max_volatility),
            ("target_volatility", cp.norm2(self.root @ w), self.objective.target_volatility),
        ):
            if limit is not None:
                limits[name] = [size - scale * limit]
        return {name: sides for name, sides in limits.items() if sides}

    def net_return(self, w, scale=1.0):
        costs = self.costs
        return self.mean @ w - (0 if costs is None else costs @ cp.abs(w - scale * self.previous))

    def goal(self, w):
        variance, kind = cp.sum_squares(self.root @ w), self.objective.kind
        if kind == "min_variance":
            return -variance
        return self.net_return(w) - (self.risk_aversion / 2 * variance if kind == "utility" else 0)

    def score(self, weights):
        w = cp.Constant(weights)
        if self.objective.kind == "max_sharpe":
            return self.net_return(w).value / np.linalg.norm(self.root @ weights)
        return self.goal(w).value

    def violation(self, weights):
        sides = [side for each in self.limits(cp.Constant(weights)).values() for side in each]
        return max((np.max(side.value) for side in sides), default=0.0)

    def feasible(self, names):
        limits = self.limits(cp.Variable(len(self.mean)))
        return not names or _maximise(0, [side for name in names for side in limits[name]]) > -np.inf

    def least_turnover(self):
        w = cp.Variable(len(self.mean))
        return -_maximise(
            -cp.norm1(w - self.previous), [side for each in self.limits(w).values() for side in each]
        )

    def best(self):
        """cvxpy's optimal value: −inf if infeasible, inf if unbounded."""
        w = cp.Variable(len(self.mean))
        if self.objective.kind != "max_sharpe":
            return _maximise(self.goal(w), [side for each in self.limits(w).values() for side in each])
        if not self.feasible(list(self.limits(w))):
            return -np.inf
        scale = cp.Variable(nonneg=True)
        sides = [side for each in self.limits(w, scale).values() for side in each]
        return _maximise(self.net_return(w, scale), [*sides, cp.norm2(self.root @ w) - 1])


def _maximise(goal, sides):
    problem = cp.Problem(cp.Maximize(goal), [side <= 0 for side in sides])
    for tolerance in (1e-11, 1e-10, 1e-9, 1e-8):
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(cp.SolverError):
            problem.solve(cp.CLARABEL, tol_gap_abs=tolerance, tol_gap_rel=tolerance, tol_feas=tolerance)
            if problem.status in ("optimal", "infeasible", "unbounded"):
                break
    return problem.value


def random_problem(seed, sizes=(1, 2, 3, 5, 8, 12, 20, 30, 45, 90)):
    random = np.random.default_rng(seed)
    size, shape = int(random.choice(sizes)), random.choice(SHAPES)
    names, root = [f"A{number}" for number in range(size)], loadings_of(random, size, shape)

    def sometimes(chance, value):
        return value if random.random() < chance else None

    benchmark = random.dirichlet(np.full(size, 3.0))
    mean = 2.5 * root.T @ root @ benchmark + random.normal(0, random.choice([0.002, 0.02, 0.2]), size)
    if shape == "ties":
        mean[1::3] = mean[0::3][: len(mean[1::3])]
    previous = benchmark * random.lognormal(0, 0.3, size) * np.append(True, random.random(size - 1) < 0.8)
    long_only, budget = random.random() < 0.65, random.choice(["full", "full", "full", "range", "none"])
    cap = min(random.uniform(1.0, 5) / size, 1)
    sectors = {name: f"S{random.integers(4)}" for name in names}
    groups = [
        sometimes(0.25, bl.Group(sectors, max_weight=random.uniform(0.25, 0.6)))
        or sometimes(
            0.25,
            bl.Group(sectors, min_weight=-(band := random.choice([0, 0.03])), max_weight=band, relative=True),
        ),
        sometimes(0.2, bl.Group(names[::2], min_weight=random.uniform(0.2, 0.7), name="Even")),
    ]
    constraints = bl.Constraints(
        long_only=long_only,
        fully_invested=budget != "none",
        min_weight=sometimes(0.15, 0.2 / size) if long_only else sometimes(0.4, -cap),
        max_weight=sometimes(0.4, cap) or sometimes(0.2, dict.fromkeys(names[::3], cap)),
        groups=[group for group in groups if group],
        max_leverage=sometimes(0.6, random.uniform(1, 2.5)) if not long_only or budget == "none" else None,
        max_turnover=sometimes(0.3, random.uniform(0.05, 1)),
        max_tracking_error=sometimes(0.2, random.uniform(0.01, 0.08)),
        max_volatility=sometimes(0.2, random.uniform(0.12, 0.25)),
        max_active_weight=sometimes(0.15, cap / 2),
        **({"min_cash": random.choice([-0.2, 0.0, 0.02]), "max_cash": 0.3} if budget == "range" else {}),
    )
    kind = random.choice(["utility"] * 4 + ["max_sharpe", "target_volatility", "min_variance"])
    if kind == "max_sharpe" and shape not in ("regular", "ties"):
        kind = "utility"  # A riskless gain has no Sharpe ratio to compare.
    target = (
        min(random.uniform(0.1, 0.3), constraints.max_volatility or 1)
        if kind == "target_volatility"
        else None
    )
    costs = None if kind == "min_variance" else sometimes(0.35, random.uniform(0, 0.03, size))
    objective = Objective(kind, target, costs is not None)
    return Problem(
        root, mean, random.uniform(1, 8), constraints, objective, benchmark, previous / previous.sum(), costs
    )
