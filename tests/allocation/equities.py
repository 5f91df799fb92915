"""Seeded problems on a factor model that mix every term, and the same problems in cvxpy.

`python tests/allocation/equities.py` checks 300 of them, each with the covariance factored and dense.
"""

import contextlib
import sys
import warnings
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

import blresearch as bl
from blresearch.allocation import Costs, Objective, Optimizer, Problem, Scenarios
from blresearch.allocation.solvers import hessian
from blresearch.core.assets import Assets
from blresearch.risk.covariance import FactoredCovariance


@dataclass
class Case:
    problem: Problem
    constraints: bl.Constraints
    objective: Objective

    @property
    def names(self):
        return [f"A{number}" for number in self.problem.assets]

    def optimizer(self, strict=True):
        return Optimizer(self.constraints, self.objective, Assets(self.names), strict=strict)

    def dense(self):
        """The same case on a matrix, which has no factors to name."""
        risk, exposures = self.problem.risk, dict(self.constraints.exposures)
        if "factor" in exposures:
            coefficients = dict(zip(self.names, risk.exposures[:, -1], strict=True))
            exposures["factor"] = replace(exposures["factor"], to=coefficients)
        constraints = replace(self.constraints, exposures=exposures)
        return Case(self.problem._replace(risk=risk.dense()), constraints, self.objective)

    def volatility(self, w):
        risk = self.problem.risk
        return cp.norm2(cp.hstack([risk.loadings.T @ w, cp.multiply(np.sqrt(risk.specific), w)]))

    def variance(self, w):
        risk = self.problem.risk
        return cp.sum_squares(risk.loadings.T @ w) + risk.specific @ cp.square(w)

    def cvar(self, w):
        returns, chances, _ = self.problem.scenarios
        tail, losses = 1 - (self.constraints.cvar_level or 0.95), -returns @ w
        if w.is_constant():  # The least over the threshold lies at one of the losses.
            losses = losses.value
            return cp.Constant((losses + np.maximum(losses - losses[:, None], 0) @ chances / tail).min())
        threshold = cp.Variable()
        return threshold + chances @ cp.pos(losses - threshold) / tail

    def limits(self, w):
        """Expressions that must not be positive."""
        given, problem = self.constraints, self.problem
        active, trades = w - problem.benchmark, cp.abs(w - problem.previous)
        least, most = given.invested()
        sides = [-w] * given.long_only + [cp.sum(w) - most] * (most < 9) + [least - cp.sum(w)] * (least > -9)
        for group in given.groups:
            sectors = np.array(list(group.assets.values()))
            totals = (sectors == np.unique(sectors)[:, None]) @ (active if group.relative else w)
            sides += [group.min_weight - totals, totals - group.max_weight]
        for exposure in given.exposures.values():
            if exposure.to == "beta":
                matrix, benchmark = problem.risk.dense().matrix, problem.benchmark
                row = matrix @ benchmark / (benchmark @ matrix @ benchmark)
            elif isinstance(exposure.to, str):
                row = problem.risk.exposures[:, int(exposure.to[1:])]
            else:
                row = np.array([exposure.to[name] for name in self.names])
            total = row @ (active if exposure.relative else w)
            sides += [exposure.low - total, total - exposure.high]
        for limit, size in (
            (given.max_weight, lambda: w),
            (given.min_weight and -given.min_weight, lambda: -w),
            (given.max_active_weight, lambda: cp.abs(active)),
            (given.max_trade, lambda: trades),
            (given.max_leverage, lambda: cp.norm1(w)),
            (given.max_turnover, lambda: cp.sum(trades)),
            (given.max_tracking_error, lambda: self.volatility(active)),
            (given.max_volatility, lambda: self.volatility(w)),
            (self.objective.target_volatility, lambda: self.volatility(w)),
            (given.max_cvar, lambda: self.cvar(w)),
        ):
            if limit is not None:
                sides.append(size() - limit)
        if given.max_participation is not None:
            sides.append(trades - given.max_participation * problem.traded_value)
        if given.max_ownership is not None:
            sides.append(cp.abs(w) - given.max_ownership * problem.caps)
        return sides

    def goal(self, w):
        problem, kind = self.problem, self.objective.kind
        if kind in ("min_variance", "min_cvar"):
            return -self.variance(w) if kind == "min_variance" else -self.cvar(w)
        trading, impact, borrow, financing, fee = problem.costs
        trades, size = cp.abs(w - problem.previous), len(problem.assets)
        total = problem.mean @ w - financing * cp.pos(cp.sum(w) - 1)
        if fee is not None:
            total -= fee @ cp.pos(w)
        total -= 0 if trading is None else trading @ trades
        total -= 0 if impact is None else impact @ cp.power(size * trades, 1.5) / size**1.5
        total -= 0 if borrow is None else borrow @ cp.neg(w)
        return total - (problem.risk_aversion / 2 * self.variance(w) if kind == "utility" else 0)

    def best(self):
        """cvxpy's optimal value, which is −inf if nothing meets the limits."""
        w = cp.Variable(len(self.names))
        with warnings.catch_warnings(action="ignore"):
            program = cp.Problem(cp.Maximize(self.goal(w)), [side <= 0 for side in self.limits(w)])
            for tolerance in (1e-11, 1e-10, 1e-9, 1e-8):
                with contextlib.suppress(cp.SolverError):
                    program.solve(
                        cp.CLARABEL, tol_gap_abs=tolerance, tol_gap_rel=tolerance, tol_feas=tolerance
                    )
                    if program.status in ("optimal", "infeasible"):
                        break
        return program.value

    def errors(self):
        """The gap to cvxpy's objective, the worst breach of a limit, and the gap between the two forms of Σ.

        None if both solvers find that the limits clash.
        """
        best, both = self.best(), []
        for case in (self, self.dense()):
            with contextlib.suppress(bl.InfeasibleError):
                both.append(case.optimizer().solve(case.problem).weights)
        assert len(both) == (0 if best == -np.inf else 2)
        if not both:
            return None
        with warnings.catch_warnings(action="ignore"):
            gap = max(abs(self.goal(cp.Constant(weights)).value - best) for weights in both)
            sides = [np.max(side.value) for weights in both for side in self.limits(cp.Constant(weights))]
        return gap, max(sides, default=0.0), np.abs(both[0] - both[1]).max()


def factor_model(random, size):
    """A market factor that some assets hedge, some styles, and volatilities that differ up to thirtyfold."""
    count = int(random.integers(1, 9))
    exposures = random.normal(size=(size, count))
    exposures[:, 0] = random.normal(1, 0.3, size) * np.where(
        random.random(size) < random.choice([0, 0.3]), -1, 1
    )
    scales = random.choice([1, 1, 0.1, 3], size) if random.random() < 0.3 else np.ones(size)
    root = np.diag([0.16, *random.uniform(0.02, 0.06, count - 1)]) + random.normal(0, 0.005, (count, count))
    specific = (scales * random.uniform(0.12, 0.45, size)) ** 2
    return FactoredCovariance(
        scales[:, None] * exposures, root @ root.T, specific, [f"F{n}" for n in range(count)]
    )


def random_case(seed, sizes=(6, 20, 60, 150), cvar=False):
    random = np.random.default_rng(seed)
    size = int(random.choice(sizes[:3] if cvar else sizes))
    risk, names = factor_model(random, size), [f"A{number}" for number in range(size)]

    def sometimes(chance, value):
        return value if random.random() < chance else None

    benchmark = random.dirichlet(np.full(size, 3.0))
    held = benchmark * random.lognormal(0, 0.3, size) * np.append(True, random.random(size - 1) < 0.9)
    mean = 2.5 * (risk @ benchmark) + random.normal(0, random.choice([0.003, 0.02, 0.1]), size)
    long_only, budget = random.random() < 0.55, random.choice(["full", "full", "range", "none"])
    sectors, band = {name: f"S{random.integers(5)}" for name in names}, random.choice([0, 0.02])
    exposures = {
        "beta": sometimes(0.35, bl.Exposure("beta", low=-band, high=band, relative=True)),
        "factor": sometimes(0.25, bl.Exposure(risk.factors[-1], low=-0.05, high=0.05, relative=True)),
        "own": sometimes(
            0.2, bl.Exposure(dict(zip(names, random.normal(5, 3, size), strict=True)), low=4, high=5.5)
        ),
    }
    kind = random.choice(["utility"] * 8 + ["target_volatility", "min_variance"] + ["min_cvar"] * 8 * cvar)
    volatility, scenarios, tail = risk.quadratic(benchmark) ** 0.5, None, {}
    if cvar:
        count = int(random.choice([3, 6])) * max(size, 40)
        returns = random.standard_t(4, (count, size)) @ np.linalg.cholesky(risk.dense().matrix / 24).T
        scenarios = Scenarios(returns, random.dirichlet(np.full(count, random.choice([1, 1e3]))))
        tail = {"cvar_level": sometimes(0.3, 0.9)}
        if kind != "min_cvar":
            tail["max_cvar"] = min(scenarios.cvar(benchmark) * random.uniform(0.7, 1.1), 0.9)
    constraints = bl.Constraints(
        long_only=long_only,
        fully_invested=budget != "none",
        min_weight=None if long_only else sometimes(0.4, -2 / size),
        max_weight=sometimes(0.4, min(random.uniform(3, 8) / size, 1)),
        groups=sometimes(0.5, bl.Group(sectors, min_weight=-band, max_weight=band, relative=True)),
        exposures={name: exposure for name, exposure in exposures.items() if exposure},
        max_leverage=sometimes(0.5, random.uniform(1.1, 2.5)),
        max_turnover=sometimes(0.3, random.uniform(0.2, 1)),
        max_tracking_error=sometimes(0.35, random.uniform(0.1, 0.4) / size**0.5),
        max_volatility=sometimes(0.2, volatility * random.uniform(0.9, 1.3))
        if kind != "target_volatility"
        else None,
        max_active_weight=sometimes(0.15, min(2 / size, 1)),
        max_trade=sometimes(0.2, 1.5 / size),
        max_participation=sometimes(0.2, 0.1),
        max_ownership=sometimes(0.2, 0.02),
        **({"min_cash": -0.3, "max_cash": 0.2} if budget == "range" else {}),
        **tail,
    )
    costs = Costs(
        sometimes(0.6, random.uniform(0, 0.01, size)),
        sometimes(0.6, random.lognormal(-2, 1, size) * (random.random(size) < 0.95)),
        sometimes(0.6, random.lognormal(-5, 1, size)),
        sometimes(0.6, random.uniform(0, 0.02)) or 0.0,
        np.linspace(0, 0.02, size) if seed % 3 == 0 else None,
    )
    problem = Problem(
        risk, np.arange(size), mean, random.uniform(1, 6), benchmark, held / held.sum(), costs=costs
    )
    liquidity = {"traded_value": benchmark * random.lognormal(3, 0.5, size), "caps": 150 * benchmark}
    target = volatility * random.uniform(1, 1.5) if kind == "target_volatility" else None
    return Case(
        problem._replace(scenarios=scenarios, **liquidity), constraints, Objective(kind, target, True)
    )


if __name__ == "__main__":
    hessian.DENSE_UP_TO = 0  # Or these small factor models would be solved as matrices.
    wanted, found, seed = int(sys.argv[1]) if len(sys.argv) > 1 else 300, [], 0
    while len(found) < wanted:
        if (errors := random_case(seed, cvar="cvar" in sys.argv).errors()) is not None:
            found.append(errors)
        seed += 1
    objective, breach, forms = np.max(found, axis=0)
    print(f"{wanted} solved problems, and {seed - wanted} whose limits clash under both solvers.")
    print(f"Largest gap in the objective {objective:.1e}; breach of a limit {breach:.1e}; ", end="")
    print(f"gap between factored and dense weights {forms:.1e}.")
    sys.exit(bool(objective > 1e-7 or breach > 1e-9))
