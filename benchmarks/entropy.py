"""Entropy pooling in a walk-forward study beside skfolio's, on one thread.

    python benchmarks/entropy.py [--quick]

Our time is the whole of `Study.run` over every date. skfolio only computes long-only weights, on a sample of
those dates, from the same scenarios. The command fails if the effective numbers of scenarios disagree or,
with views on means alone, the weights do. Views on risk move skfolio's means and not ours.
"""

import argparse
import sys
from functools import partial

import harness  # isort: skip
import numpy as np
import pandas as pd
import peers
from skfolio.optimization import MeanRisk, ObjectiveFunction
from skfolio.prior import EntropyPooling

import blresearch as bl

WINDOW, BARS, SAMPLED = 756, 252, 12


def both_sides(names: list[str], on_risk: bool) -> tuple[list, dict[str, list[str]]]:
    """The same views in each library's terms."""
    a, b, c, d, e = names[:5]
    ours = [bl.View({a: 1, b: -1}, 0.03), bl.View(c, 0.08), bl.Ranking([d, e])]
    theirs = {"mean_views": [f"{a} - {b} == {0.03 / BARS:.15f}", f"{c} == {0.08 / BARS:.15f}", f"{d} >= {e}"]}
    if on_risk:
        ours += [bl.VolatilityView(c, 0.3), bl.CorrelationView(a, b, 0.5)]
        theirs["variance_views"] = [f"{c} == {0.3**2 / BARS:.15f}"]
        theirs["correlation_views"] = [f"({a}, {b}) == 0.5"]
    return ours, theirs


def skfolio_decision(window: pd.DataFrame, views: dict[str, list[str]]) -> tuple[np.ndarray, float]:
    deviations = (window - window.mean()) * (WINDOW / (WINDOW - 1)) ** 0.5
    prior = peers.DELTA * deviations.T @ deviations.mean(axis=1) / WINDOW
    pooling = EntropyPooling(**views)
    # Its covariance divides by 1 − Σp², which this risk aversion all but undoes.
    aversion = peers.DELTA / 2 * (1 - 1 / WINDOW)
    model = MeanRisk(ObjectiveFunction.MAXIMIZE_UTILITY, risk_aversion=aversion, prior_estimator=pooling)
    model.fit(deviations + prior)
    return model.weights_, model.prior_estimator_.effective_number_of_scenarios_


def compare(assets: int, years: float, on_risk: bool) -> dict:
    market = harness.simulated(assets, years)
    returns = market.history().excess_returns
    views, their_views = both_sides(list(returns), on_risk)
    study = bl.Study({"pooled": bl.EntropyPooling(bl.Sample(WINDOW), bl.EqualWeight(), views)})
    ours, result = harness.timed(partial(study.run, market))
    weights = result.weights["pooled"]
    dates = harness.spread(weights.index, SAMPLED)
    windows = [returns[:date].tail(WINDOW) for date in dates]
    theirs, answers = harness.timed(lambda: [skfolio_decision(window, their_views) for window in windows])
    effective = result.table("diagnostics").set_index("date")["effective_scenarios"][dates]
    ours, theirs = ours / len(weights), theirs / len(dates)
    return {
        "assets": assets,
        "views": "means and risk" if on_risk else "means",
        "ours, ms a date": 1e3 * ours,
        "skfolio, ms a date": 1e3 * theirs,
        "ratio": theirs / ours,
        "effective scenarios differ": float(np.abs(effective / [each[1] for each in answers] - 1).max()),
        "weights differ": ""
        if on_risk
        else float(np.abs(weights.loc[dates].to_numpy() - [each[0] for each in answers]).max()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="One small market.")
    sizes, years = ([10], 5) if parser.parse_args().quick else ([10, 50, 200], 20)
    rows = [compare(assets, years, on_risk) for assets in sizes for on_risk in (False, True)]
    harness.print_table("Entropy pooling, monthly decisions on three years of daily bars", rows)
    if any(row["effective scenarios differ"] > 1e-3 or (row["weights differ"] or 0) > 5e-3 for row in rows):
        sys.exit("The two libraries disagree.")
