"""max_assets, min_position and min_trade: the loss against an exact solver, and the time, on one thread.

    python benchmarks/cardinality.py [--only loss|peer|study] [--problems 200] [--seed 0]

The exact answers are SCIP's. Times are CPU times. With BLRESEARCH_TEST_DATA, every other
problem has the covariance of real stocks.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

import harness  # isort: skip
import numpy as np
import pandas as pd
import pyscipopt

import blresearch as bl

DELTA, COST_BPS = 2.5, 40
MANDATES = ("long-only", "index", "sectors", "costs", "130/30", "tracking error", "thresholds", "everything")


class Case(NamedTuple):
    mandate: str
    mean: pd.Series
    covariance: pd.DataFrame
    benchmark: pd.Series
    held: pd.Series
    limits: dict[str, Any]

    @property
    def costs(self) -> float:
        return COST_BPS / 1e4 * (self.mandate in ("costs", "thresholds", "everything"))

    def utility(self, weights: np.ndarray) -> float:
        risk = weights @ self.covariance @ weights
        return float(self.mean @ weights - DELTA / 2 * risk - self.costs * np.abs(weights - self.held).sum())


def draw(random: np.random.Generator, returns: pd.DataFrame, mandate: str, size: int, most: int) -> Case:
    """Three years of some stocks. Views are mild, so that without a limit most of them would be held."""
    start = random.integers(len(returns) - 756)
    window = returns.iloc[start : start + 756].dropna(axis=1).sample(size, axis=1, random_state=random)
    covariance, names = 252 * window.cov(), window.columns
    benchmark = pd.Series(random.dirichlet(np.full(size, 3.0)), names)
    mean = DELTA * covariance @ benchmark + (mandate != "index") * random.normal(0, 0.01, size)
    held = pd.Series(0.0, names)
    held.iloc[random.choice(size, most, replace=False)] = random.dirichlet(np.full(most, 5.0))
    sectors = bl.Group(
        {name: str(at % 3) for at, name in enumerate(names)}, min_weight=-0.03, max_weight=0.03, relative=True
    )
    gaps = {"min_position": 0.5 / most, "min_trade": 0.25 / most}
    shorts = {"long_only": False, "max_leverage": 1.6}
    limits: dict[str, Any] = {
        "sectors": {"groups": sectors, "max_weight": 1.5 / most},
        "130/30": shorts,
        "thresholds": gaps,
        "everything": {"groups": sectors, "max_weight": 2 / most, "max_turnover": 1.0, **gaps, **shorts},
    }.get(mandate, {})
    if mandate in ("130/30", "tracking error", "everything"):
        mean += random.normal(0, 0.03, size)
    if mandate == "tracking error":  # A tenth above that of the benchmark's largest holdings.
        gap = (
            largest := benchmark.where(benchmark.rank(ascending=False) <= most, 0)
        ) / largest.sum() - benchmark
        limits = {"max_tracking_error": 1.1 * float(gap @ covariance @ gap) ** 0.5}
    return Case(mandate, mean, covariance, benchmark, held, limits | {"max_assets": most})


def ours(case: Case) -> np.ndarray:
    limits = bl.Constraints(**case.limits)
    given: dict[str, Any] = {"benchmark": case.benchmark} if limits.relative else {}
    if case.costs:
        given |= {"previous": case.held, "cost_bps": COST_BPS, "holding_years": 1}
    return bl.optimize(case.mean, case.covariance, DELTA, limits, **given).to_numpy()


def exact(case: Case) -> np.ndarray | None:
    """The optimum, if there is one. Weights are in percent, to keep SCIP's tolerances far below 1 bp."""
    limits, size, covariance = case.limits, len(case.mean), case.covariance.to_numpy()
    held, benchmark = 100 * case.held.to_numpy(), 100 * case.benchmark.to_numpy()
    model = pyscipopt.Model()
    model.hideOutput()
    model.setParams({"limits/absgap": 0.01, "nlp/disable": True})  # The gap is in basis points.
    model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.FAST)
    add, rule = partial(model.addMatrixVar, size), model.addMatrixCons
    cap, least = 100 * limits.get("max_weight", 1.3), 100 * limits.get("min_position", 0)
    w, used, traded = add(lb=-30 * ("max_leverage" in limits), ub=cap), add(vtype="B"), add()
    model.addCons(w.sum() == 100)
    model.addCons(used.sum() <= limits["max_assets"])
    rule(traded >= w - held)
    rule(traded >= held - w)
    short = 0
    if "max_leverage" in limits:
        short, shorted = add(vtype="B"), add()
        rule(short <= used)
        rule(shorted >= -w)
        model.addCons(shorted.sum() <= 30)
    rule(w <= cap * (used - short) - least * short)
    rule(w >= least * (used - short) - 30 * short)
    if trade := 100 * limits.get("min_trade", 0):
        buy, sell = add(vtype="B"), add(vtype="B")
        rule(buy + sell <= used)
        rule(w - held * used <= cap * buy - trade * sell)
        rule(w - held * used >= trade * buy - (held + 30) * sell)
    if "groups" in limits:
        for sector in range(3):
            model.addConss([sign * (w - benchmark)[sector::3].sum() <= 3 for sign in (1, -1)])
    if "max_turnover" in limits:
        model.addCons(traded.sum() <= 100 * limits["max_turnover"])

    # A diagonal part of Σ is taken as w²/used, the perspective form, without which SCIP takes hours.
    own = 1 / np.linalg.inv(covariance).diagonal()
    own *= 0.99 * np.linalg.eigvalsh(covariance / np.sqrt(np.outer(own, own)))[0]
    values, vectors = np.linalg.eigh(covariance - np.diag(own))
    squares, exposures, commons = add(), add(lb=None), add()
    rule(exposures == (np.sqrt(values) * vectors).T @ (w - benchmark))
    rule(exposures * exposures <= commons)
    rule(own * w * w <= squares)
    rule(own * w * w <= squares * used)
    active = commons.sum() + (squares - own * benchmark * (2 * w - benchmark)).sum()
    if "max_tracking_error" in limits:
        model.addCons(active <= (100 * limits["max_tracking_error"]) ** 2)
    alphas = (case.mean - DELTA * case.covariance @ case.benchmark).to_numpy()
    model.setObjective(100 * (alphas * w - case.costs * traded).sum() - DELTA / 2 * active, "maximize")
    model.optimize()
    if model.getStatus() == "infeasible":
        return None
    assert model.getStatus() in ("optimal", "gaplimit"), model.getStatus()
    return np.array(model.getVal(w), float) / 100


def solved(seed: int, mandates: tuple[str, ...] = MANDATES) -> Iterator[tuple[Case, np.ndarray]]:
    """Problems of 10 to 40 assets that have an answer, each with that answer."""
    markets = [harness.simulated(100, 6), harness.real_stocks()]
    pools = [market.history().returns for market in markets if market is not None]
    for number in count():
        random, (lap, place) = np.random.default_rng([seed, number]), divmod(number, len(mandates))
        size = int(random.integers(10, 41))
        case = draw(
            random, pools[lap % len(pools)], mandates[place], size, int(random.integers(3, size // 3 + 2))
        )
        if (best := exact(case)) is not None:
            yield case, best


def loss(problems: int, seed: int) -> None:
    losses = pd.DataFrame(
        [
            (case.mandate, 1e4 * (case.utility(best) - case.utility(ours(case))))
            for case, best in islice(solved(seed), problems)
        ],
        columns=["mandate", "loss"],
    )
    rows = [
        {"mandate": name, "problems": len(each), "within 0.02": (each.loss < 0.02).sum()}
        | {"median": f"{each.loss.median():z.2f}", "worst": f"{each.loss.max():z.2f}"}
        for name, each in [*losses.groupby("mandate", sort=False), ("all", losses)]
    ]
    harness.print_table("Utility lost against the exact optimum: basis points a year", rows)


def peer(seed: int) -> None:
    import peers
    from skfolio.optimization import MeanRisk, ObjectiveFunction

    returns, rows = (harness.real_stocks() or harness.simulated(100, 6)).history().returns, []
    for most in (5, 10, 20):
        case = draw(np.random.default_rng([seed, most]), returns, "long-only", 100, most)
        model = MeanRisk(
            ObjectiveFunction.MAXIMIZE_UTILITY,
            risk_aversion=DELTA / 2,
            prior_estimator=peers.GivenMoments(case.mean.to_numpy(), case.covariance.to_numpy()),
            cardinality=most,
            solver="SCIP",
            solver_params={"scip_params": {"limits/time": 60}},
        )
        (theirs, fitted), (seconds, weights) = (
            harness.cpu(partial(model.fit, np.zeros((2, 100)))),
            harness.cpu(partial(ours, case), 3),
        )
        lost = 1e4 * (case.utility(fitted.weights_) - case.utility(weights))
        rows.append(
            {
                "max_assets": most,
                "blresearch": seconds,
                "skfolio": theirs,
                "×": theirs / seconds,
                "bp lost": f"{lost:z.2f}",
            }
        )
    harness.print_table("100 assets: seconds. skfolio is stopped after a minute", rows)


def study(seed: int) -> None:
    market, rows = harness.simulated(500, 20, seed), []
    strategies: dict[str, dict[str, Any]] = {
        "no views": {},
        "no views, costs ignored": {"trading_costs": False},
        "momentum": {"views": [bl.Momentum()]},
        "mild views, costs": {
            "views": [bl.Momentum()],
            "confidence": bl.Idzorek(0.005),
            "trading_costs": True,
        },
    }
    for name, settings in strategies.items():
        row: dict[str, Any] = {"strategy": name}
        for label, most in (("free", None), ("limited", 50)):
            strategy = bl.BlackLitterman(constraints=bl.Constraints(max_assets=most), **settings)
            row[label], result = harness.cpu(partial(bl.Study({"bl": strategy}).run, market), 2)
            row[f"held, {label}"] = round((result.weights["bl"] != 0).sum(axis=1).mean())
        rows.append(row | {"×": row["limited"] / row["free"]})
    harness.print_table("20 years of 500 stocks, monthly, with and without max_assets=50: seconds", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["loss", "peer", "study"], help="One of the three tables.")
    parser.add_argument("--problems", type=int, default=200, help="How many to solve exactly.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name, table in {"loss": partial(loss, options.problems), "peer": peer, "study": study}.items():
        if options.only in (None, name):
            table(options.seed)
