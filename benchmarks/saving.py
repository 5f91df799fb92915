"""What users wait for: the demo, saving a large study, and updating a run.

python benchmarks/saving.py [demo] [folder] [update] [--tiny]

`demo` and `folder` use only what release 0.1.0 has, so they also measure that release.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import harness  # isort: skip
import pandas as pd
from scale import sweep

import blresearch as bl

TINY = "--tiny" in sys.argv


def demo(folder: Path) -> None:
    """Run it where Python may write bytecode, as it does for an installed package."""
    commands = (["-c", "import pandas"], ["-m", "blresearch", "demo", "--overwrite"])
    pandas, whole = (
        harness.timed(lambda given=given: harness.python(*given, folder=folder), 1 if TINY else 7)[0]
        for given in commands
    )
    row = {"import pandas, s": pandas, "blresearch demo, s": whole, "ratio": whole / pandas}
    harness.print_table("The demo, in a new process", [row])


def folder(folder: Path) -> None:
    count = 20 if TINY else 1000
    study, market = sweep(count), harness.simulated(10 if TINY else 100)
    in_memory, saved = (
        harness.timed(lambda out=out: len(study.run(market, out).strategies), 1)[0] for out in (None, folder)
    )
    size = sum(path.stat().st_size for path in folder.iterdir())
    row = {"in memory, s": in_memory, "saved, s": saved, "saving, s": saved - in_memory, "MB": size / 1e6}
    harness.print_table(f"{count:,} strategies, 20 daily years, with the comparison and the report", [row])


@bl.component
class Boosting:
    """Gradient boosting on three trailing returns, fitted anew on each date to five years of months."""

    warmup = "7y"

    def forecast(self, history: bl.History) -> pd.Series:
        from sklearn.ensemble import GradientBoostingRegressor

        returns = history.excess_returns.tail(73)
        features = pd.concat({bars: returns.rolling(bars).mean().stack() for bars in (1, 3, 12)}, axis=1)
        known = features.assign(target=12 * returns.shift(-1).stack()).dropna()
        model = GradientBoostingRegressor(n_estimators=2 if TINY else 40, random_state=0)
        model.fit(known[[1, 3, 12]].to_numpy(), known.target)
        today = features.loc[history.date]
        return pd.Series(model.predict(today.to_numpy()), today.index)


def update(folder: Path) -> None:
    returns = bl.Simulated(assets=30, years=10 if TINY else 20, frequency="monthly").load().returns
    before, after = bl.Market(returns=returns.iloc[:-1]), bl.Market(returns=returns)
    blend = bl.BlackLitterman(prior=bl.EqualWeight(), views=[Boosting()], confidence=bl.Idzorek(0.1))
    study = bl.Study({"bl": blend, "plug_in": bl.MeanVariance(forecasts=[Boosting()])})
    fresh = study.run(after, folder / "fresh")  # It also loads every module that the timed runs use.
    first = harness.timed(lambda: study.run(before, folder / "first"), 1)[0]
    shutil.copytree(folder / "first", folder / "live")
    seconds, result = harness.timed(lambda: study.run(after, folder / "live", update=True), 1)
    gaps = [
        result.returns - fresh.returns,
        *(result.weights[name] - fresh.weights[name] for name in study.strategies),
    ]
    row = {"first run, s": first, "update, s": seconds, "share": seconds / first}
    row["gap to a fresh run"] = f"{max(gap.abs().max().max() for gap in gaps):.0e}"
    harness.print_table("One more month, with a gradient-boosting forecaster on 30 assets", [row])


if __name__ == "__main__":
    chosen = set(sys.argv[1:]) - {"--tiny"}
    for part in (demo, folder, update):
        if part.__name__ in chosen or not chosen:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
