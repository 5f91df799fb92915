"""How time and memory grow: workers, assets, dates and strategies, and the cost of starting up.

python benchmarks/scale.py [workers] [memory] [growth] [coverage] [startup]
"""

import sys
import tempfile
import time
from pathlib import Path

import harness  # isort: skip
import numpy as np

import blresearch as bl

MODELS = [bl.Momentum(), bl.HistoricalMean(), bl.Reversal("3m")]


def sweep(count: int) -> bl.Study:
    """`count` strategies, a multiple of 20, that all differ."""
    axes = {
        "covariance": [bl.LedoitWolf(), bl.ConstantCorrelation()],
        "prior": [bl.MarketCap(), bl.RiskParity()],
        "views.0.lookback": ["3m", "6m", "9m", "12m", "18m"],
        "confidence": [bl.Idzorek(share) for share in np.geomspace(0.005, 0.5, count // 20)],
    }
    return bl.Study(bl.grid("bl", bl.BlackLitterman(views=MODELS), axes))


def workers() -> None:
    market, study = harness.simulated(100), sweep(2000)
    (one, serial), (two, parallel) = (
        harness.timed(lambda n=n: study.run(market, n_jobs=n), 1) for n in (1, 2)
    )
    gap = (serial.returns - parallel.returns).abs().max().max()
    row = {"one worker, s": one, "two, with their start, s": two, "speed-up": one / two, "gap": f"{gap:.0e}"}
    harness.print_table("2,000 strategies, 100 assets, 20 daily years", [row])


def _many_assets() -> tuple[bl.Study, bl.Market]:
    strategy = bl.BlackLitterman(views=[bl.Momentum()])
    return bl.Study({"bl": strategy, "market": bl.Hold(bl.MarketCap())}), harness.simulated(
        2000, listings=0.25
    )


JOBS = {
    "2,000 assets with listings and delistings": _many_assets,
    "1,000 strategies on 100 assets": lambda: (sweep(1000), harness.simulated(100)),
}


def memory() -> None:
    """Each job runs in a process of its own, whose peak includes making the market."""
    rows = []
    for job in JOBS:
        for saved in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                peak = harness.python(__file__, "--job", job, folder if saved else "")
                size = sum(path.stat().st_size for path in Path(folder).iterdir())
                rows.append(
                    {
                        "job": job,
                        "result": "saved, with report" if saved else "in memory",
                        "seconds": time.perf_counter() - start,
                        "peak GB": int(peak) * 1024 / 1e9,
                        "folder MB": size / 1e6 if saved else "",
                    }
                )
    harness.print_table("20 daily years, monthly", rows)


def growth() -> None:
    def seconds(study: bl.Study, years: int, assets: int = 100) -> float:
        market = harness.simulated(assets, 3 + years)
        return harness.timed(lambda: study.run(market))[0]

    default = bl.Study({"bl": bl.BlackLitterman(views=MODELS)})
    pairs = {
        "dates: 10 to 100 years, default strategy": (seconds(default, 10), seconds(default, 100)),
        "assets: 300 to 3,000, default strategy": (seconds(default, 17, 300), seconds(default, 17, 3000)),
        "strategies: 40 to 400": (seconds(sweep(40), 17), seconds(sweep(400), 17)),
    }
    rows = [
        {"ten times the": what, "before, s": few, "after, s": many, "ratio": many / few}
        for what, (few, many) in pairs.items()
    ]
    harness.print_table("100 assets and 20 daily years, unless the row says otherwise", rows)


def coverage() -> None:
    """`Haesen` over models that each cover another four fifths of the assets."""
    market, random, rows = harness.simulated(100, 8), np.random.default_rng(0), []
    like = market.returns.iloc[::21]
    for count in (5, 10, 20, 40):
        tables = [
            (like * 0 + random.normal(0.05, 0.05, like.shape)).loc[:, random.random(like.shape[1]) < 0.8]
            for _ in range(count)
        ]
        models = [bl.ForecastTable(table, name=f"model {at}") for at, table in enumerate(tables)]
        study = bl.Study({"bl": bl.BlackLitterman(views=models, confidence=bl.Haesen(0.05))})
        seconds = harness.timed(lambda study=study: study.run(market), 1)[0]
        rows.append({"models": count, "seconds": seconds, "for each model": seconds / count})
    harness.print_table("Haesen with models of different coverage, 100 assets", rows)


def startup() -> None:
    commands = {
        "import pandas": ["-c", "import pandas"],
        "import blresearch": ["-c", "import blresearch"],
        "blresearch --help": ["-m", "blresearch", "--help"],
        "first use of bl.Study": ["-c", "import blresearch; blresearch.Study"],
    }
    rows = [
        {"command": name, "seconds": harness.timed(lambda given=given: harness.python(*given), 7)[0]}
        for name, given in commands.items()
    ]
    harness.print_table("Starting up", rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        study, market = JOBS[sys.argv[2]]()
        study.run(market, sys.argv[3] or None).summary()
        # Linux only. The figure from getrusage would start from the parent's peak.
        print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    else:
        for part in (workers, memory, growth, coverage, startup):
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part()
