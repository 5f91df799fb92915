"""`evaluate` beside alphalens-reloaded: 20 signals, 500 stocks, 10 daily years, three horizons.

    python benchmarks/evaluation.py --python PATH

`--python` is an interpreter that has alphalens-reloaded. alphalens takes one signal at a time, so it is
timed on `--peer-signals` of them, and that is scaled up. Both work out ICs, quantile returns, turnover and
autocorrelation. `evaluate` also works out decay, correlations and what each signal adds.
"""

from harness import print_table, simulated, timed  # isort: skip

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import blresearch as bl

HORIZONS = [1, 5, 21]
PEER = f"""
import sys, time
import numpy as np, pandas as pd
from alphalens import performance, utils

data = np.load(sys.argv[1])
dates, seconds, found = pd.DatetimeIndex(data["dates"], freq="B"), 0.0, []
prices = pd.DataFrame(data["prices"], dates)
for values in data["signals"]:
    factor = pd.DataFrame(values, dates).stack().dropna()
    start = time.perf_counter()
    clean = utils.get_clean_factor_and_forward_returns(factor, prices, periods={HORIZONS}, filter_zscore=None)
    ic = performance.factor_information_coefficient(clean)
    performance.mean_return_by_quantile(clean)
    for quantile in (1, 5):
        performance.quantile_turnover(clean["factor_quantile"], quantile)
    performance.factor_rank_autocorrelation(clean)
    seconds += time.perf_counter() - start
    found.append(ic.reindex(dates).to_numpy())
np.savez(sys.argv[2], seconds=seconds, ic=found)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    for name, default in (("signals", 20), ("assets", 500), ("years", 10), ("peer-signals", 2)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    market = simulated(options.assets, options.years)
    prices, random = market.history().prices, np.random.default_rng(0)
    ahead = (prices.shift(-5) / prices - 1).fillna(0)
    signals = {}
    for number in range(options.signals):
        values = 0.05 * number * ahead + random.normal(size=prices.shape)
        signals[f"signal {number}"] = values.mask(random.random(prices.shape) < 0.05 * (number % 2))
    ours, evaluation = timed(lambda: bl.evaluate(signals, market, HORIZONS, lag=0), 2)

    names = list(signals)[: options.peer_signals]
    with tempfile.TemporaryDirectory() as folder:
        given, taken = Path(folder, "given.npz"), Path(folder, "taken.npz")
        np.savez(given, dates=prices.index.to_numpy(), prices=prices, signals=[signals[n] for n in names])
        subprocess.run([options.python, "-c", PEER, given, taken], check=True, stdout=subprocess.DEVNULL)
        with np.load(taken) as peer:
            theirs, their_ics = float(peer["seconds"]) * len(signals) / len(names), peer["ic"]
    ics = evaluation.ic.pivot(index="date", columns=["model", "horizon"], values="rank_correlation")
    gaps = pd.concat(
        ics[name][list(map(str, HORIZONS))].reindex(prices.index) - own
        for name, own in zip(names, their_ics, strict=True)
    )
    row = {"blresearch, s": ours, "alphalens, s": theirs, "ratio": theirs / ours}
    row |= {"ICs compared": int(gaps.count().sum()), "largest difference": float(gaps.abs().max().max())}
    print_table(f"{len(signals)} signals, {options.assets} stocks, {options.years} daily years", [row])


if __name__ == "__main__":
    main()
