"""What a `Regression` costs beyond its estimator, whether its inner folds leak, and how it does on real data.

    python benchmarks/learning.py overhead noise
    python benchmarks/learning.py anomalies --returns anomaly_returns.parquet

The last needs monthly long-short returns by date and anomaly, from Chen and Zimmermann's Open Source Asset
Pricing. It follows docs/tutorial-learning.md, with LightGBM's regressor and ranker.
"""

import argparse
import time

import numpy as np
import pandas as pd
from lightgbm import LGBMRanker, LGBMRegressor
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor

import blresearch as bl

STOCKS, FEATURES = 500, 50
QUIET = {"verbose": -1, "n_jobs": 1}


class Timed(LGBMRegressor):
    """Counts the CPU time of its fits and forecasts. Predictions for importances count as overhead."""

    seconds = 0.0

    def fit(self, X, y):
        start = time.process_time()
        super().fit(X, y)
        Timed.seconds += time.process_time() - start
        return self

    def predict(self, X):
        start = time.process_time()
        values = super().predict(X)
        Timed.seconds += (time.process_time() - start) * (len(X) == STOCKS)
        return values


def overhead():
    """Ten years of monthly forecasts from a default LightGBM, refitted each year on the five before."""
    random, dates = np.random.default_rng(0), pd.date_range("2000-01-31", periods=181, freq="ME")

    def frame():
        return pd.DataFrame(random.normal(0, 0.05, (len(dates), STOCKS)), dates).rename(columns=str)

    signals = {f"feature {number}": frame() for number in range(FEATURES)}
    last = bl.Market(returns=frame(), signals=signals).history()
    cases = {"as given": {}, "ranked": {"labels": "rank", "standardise": "rank"}}
    for name, settings in cases.items():
        model, Timed.seconds = bl.Regression(Timed(**QUIET), list(signals), **settings), 0.0
        start = time.process_time()
        for row in range(60, 180):
            model.views(last.at(row))
        own = time.process_time() - start - Timed.seconds
        print(
            f"{name}: LightGBM {Timed.seconds:.2f} s, Regression {own:.2f} s, ratio {own / Timed.seconds:.3f}"
        )


def noise(worlds=200):
    """A tree's cross-validated IC on 12-month labels that nothing predicts."""
    dates, scores = pd.date_range("2000-01-31", periods=96, freq="ME"), []
    folds = {"cv=5, purged": 5, "KFold": KFold(5), "TimeSeriesSplit": TimeSeriesSplit(5)}
    for seed in range(worlds):
        random = np.random.default_rng(seed)
        returns, steps = (
            pd.DataFrame(random.normal(0, 0.05, (96, 50)), dates).rename(columns=str) for _ in range(2)
        )
        history = bl.Market(
            returns=returns, signals={"slow": steps.iloc[0] + 0.02 * steps.cumsum()}
        ).history()
        scores.append({})
        for name, cv in folds.items():
            search = GridSearchCV(DecisionTreeRegressor(min_samples_leaf=30), {}, cv=cv, scoring="ic")
            model = bl.Regression(search, ["slow", bl.Momentum()], "12m", labels="rank", missing="drop")
            scores[-1][name] = model.fitted(history).best_score_
    print(pd.DataFrame(scores).agg(["mean", "sem"]).T.round(4))


def anomalies(path, folder):
    """The tutorial's study on real returns, after 10 bp of costs."""
    market = bl.Market(returns=bl.File(path))
    features = [
        bl.Momentum(name="year"),
        bl.Momentum("3m", 0, name="quarter"),
        bl.Reversal(name="reversal"),
        bl.HistoricalMean("5y", name="five years"),
    ]
    trees = {"n_estimators": 50, "learning_rate": 0.05, "min_child_samples": 200} | QUIET
    shared = {"features": features, "standardise": "rank", "window": "10y", "refit": "3y"}

    def tuned(model):
        return GridSearchCV(model, {"num_leaves": [3, 12]}, cv=3, scoring="ic")

    models = [
        bl.Regression(tuned(LGBMRegressor(**trees)), labels="rank", name="regressor", **shared),
        bl.Regression(tuned(LGBMRanker(**trees)), name="ranker", **shared),
        bl.Regression(labels="rank", name="ridge", **shared),
    ]
    on_returns = bl.Regression(tuned(LGBMRegressor(**trees)), relative=True, name="on returns", **shared)
    by_hand = bl.Combine(features)
    summary = bl.evaluate([*models, on_returns, by_hand, features[0]], market, "1m", start="1981").summary
    print(summary[["model", "rank_correlation", "t_statistic", "status"]].round(3))
    limits = {"prior": bl.EqualWeight(), "constraints": bl.Constraints(max_tracking_error=0.03)}
    strategies = {
        "learnt": bl.BlackLitterman(views=models, **limits),
        "by hand": bl.BlackLitterman(views=by_hand, confidence=bl.Idzorek(0.5), trading_costs=0.3, **limits),
        "equal": bl.Hold(bl.EqualWeight()),
    }
    study = bl.Study(strategies, cost_bps=10)
    result = study.run(market, out=folder and f"{folder}/run")
    print(result.summary()[["annual_return", "tracking_error", "information_ratio", "turnover"]].round(3))
    print(
        result.table("scorecard", "learnt")[["model", "rank_correlation", "t_statistic", "status"]].round(3)
    )
    print(result.table("importances").pivot_table("importance", "feature", "model").round(2))
    if folder:
        checks = study.robustness(market, "learnt", placebos=19, n_jobs=-1)
        print(checks.verdict())
        checks.save(f"{folder}/checks")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["overhead", "noise", "anomalies"])
    parser.add_argument("--returns", help="the file of the anomalies' returns")
    parser.add_argument("--out", help="also run the robustness checks, and save them and the run here")
    given = parser.parse_args()
    if "anomalies" in given.parts and not given.returns:
        parser.error("anomalies needs --returns")
    for part in given.parts:
        anomalies(given.returns, given.out) if part == "anomalies" else globals()[part]()
