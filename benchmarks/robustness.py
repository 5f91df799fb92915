"""The time that `Study.robustness` saves, and how often its conclusions are wrong.

    python benchmarks/robustness.py time [--quick]
    python benchmarks/robustness.py errors [--runs 200] [WORLD ...]

docs/robustness.md has the results.
"""

import argparse
import time
import zlib
from collections import Counter

import harness
import numpy as np
import pandas as pd
from conclusions import index, slow, stocks
from sklearn.ensemble import ExtraTreesRegressor

import blresearch as bl

MONTHS, WINDOW = 120, 24
SURE = bl.Idzorek(0.2)


class Slow:
    """A user's forecaster that works for so many seconds on each date."""

    def __init__(self, seconds):
        self.seconds = seconds

    def forecast(self, history):
        end = time.process_time() + self.seconds
        while time.process_time() < end:
            pass
        return history.signal("analyst").iloc[-1]


def timings(quick):
    """A row that needs a run stands for one study, or a third of one if it is a period."""
    market = bl.Simulated(assets=30, years=4 if quick else 8, sectors=5).load()
    trees = ExtraTreesRegressor(5 if quick else 50, min_samples_leaf=5)
    learner = bl.Regression(trees, ["analyst", "noise"], window="1y", refit="3m", relative=True)
    cases = {
        "A slow forecaster of your own": (bl.Score(Slow(0.01 if quick else 0.05)), True),
        "Regression, retrain=False": (learner, False),
        "Regression": (learner, True),
    }
    rows = []
    for case, (model, retrain) in cases.items():
        study = bl.Study({"bl": bl.BlackLitterman(bl.LedoitWolf("1y"), views=model, confidence=SURE)})
        study.run(market)
        one = harness.cpu(lambda study=study: study.run(market).summary())[0]
        together, checks = harness.cpu(
            lambda study=study, retrain=retrain: study.robustness(market, retrain=retrain)
        )
        studies = (~checks.table.check.isin(["regime", "period"])).sum() + 1
        figures = {"studies": studies, "separate s": studies * one, "together s": together}
        rows.append({"model": case} | figures | {"share": f"{together / (studies * one):.2f}"})
    harness.print_table("CPU time of all the checks, against as many separate studies", rows)


def checked(returns, signal, model, confidence=SURE, **options):
    market = bl.Market(returns=returns, signals={"x": signal}, **options.pop("market", {}))
    prior = bl.EqualWeight() if returns.shape[1] > 1 else bl.FixedWeights({"S0": 0.6})
    limits = bl.Constraints() if returns.shape[1] > 1 else bl.Constraints(min_cash=0)
    strategy = bl.BlackLitterman(bl.LedoitWolf(WINDOW), prior, model, confidence, constraints=limits)
    return bl.Study({"bl": strategy}).robustness(market, **options)


def placebo(model, assets=20, persistence=0.0, skill=0.0, **options):
    def play(random):
        signal = slow(random, MONTHS, assets, persistence)
        returns = stocks(random, skill * signal) if assets > 1 else index(random, MONTHS, skill * signal)
        seed = int(random.integers(2**31))
        checks = checked(returns, signal, model, checks="placebo", placebos=19, seed=seed, **options)
        return {"rejects": checks.pvalue <= 0.05}

    return play


def dependence(skill):
    """`skill(months, assets)` is the signal's IC in each cell."""

    def play(random):
        signal = slow(random, 2 * MONTHS, 40, 0.9)
        returns = stocks(random, signal * skill(*np.indices(signal.shape)))
        sectors = pd.Series(np.arange(40) % 4, returns.columns).astype(str)
        caps = (1 + returns).cumprod() * random.lognormal(0, 1, 40)
        market = {"caps": caps, "categories": {"sector": sectors}}
        names = ["delay", "costs", "universe", "period", "regime"]
        found = checked(returns, signal, bl.Score("x"), checks=names, market=market).depends_on
        return {name: name in found for name in names} | {"any": bool(found)}

    return play


SCORE, RAW = bl.Score("x"), bl.Signal("x", 0.03, "alpha")
RIDGE = bl.Regression(features="x", window=WINDOW, refit="2y", relative=True)
WORLDS = {
    "noise": placebo(SCORE),
    "persistent": placebo(SCORE, persistence=0.98),
    "track_record": placebo(RAW, persistence=0.9, confidence=bl.TrackRecord()),
    "regression": placebo(RIDGE, persistence=0.9),
    "four_assets": placebo(RAW, 4, 0.9),
    "timing": placebo(RAW, 1, 0.95),
    "momentum": placebo(bl.Momentum(), 4),
    "skilled": placebo(SCORE, persistence=0.9, skill=0.07),
    "skilled_timing": placebo(RAW, 1, 0.7, skill=0.25),
    "even_skill": dependence(lambda months, assets: 0.05 + 0 * months),
    "skill_ends": dependence(lambda months, assets: 0.075 * (months < 168)),
    "one_sector": dependence(lambda months, assets: 0.2 * (assets % 4 == 0)),
}


def errors(worlds, runs):
    for name in worlds or WORLDS:
        counts = Counter()
        for run in range(runs):
            counts.update(WORLDS[name](np.random.default_rng([zlib.crc32(name.encode()), run])))
        shares = ", ".join(f"{what} {count / runs:.1%}" for what, count in counts.items())
        print(f"{name}, {runs} runs: {shares}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["time", "errors"])
    parser.add_argument("worlds", nargs="*")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--quick", action="store_true")
    asked = parser.parse_intermixed_args()
    timings(asked.quick) if asked.what == "time" else errors(asked.worlds, asked.runs)
