"""How often the demo's lesson holds, on seeds that played no part in choosing its size.

python benchmarks/demo.py

The lesson is that the ensemble has the highest Sharpe ratio, that its lead over the market is not luck, and
that "analyst" earns its place while "noise" does not.
"""

from dataclasses import replace
from pathlib import Path

import harness

import blresearch as bl

SEEDS = range(1000, 1010)


def lesson(result: bl.Result) -> dict[str, object]:
    """The figures of one run, and whether they teach the lesson."""
    summary, p = result.summary(), result.compare().sharpe_pvalue_adjusted["ensemble"]
    status = result.table("scorecard", "ensemble").set_index("model").status
    best = summary.sharpe.idxmax()
    return {
        "market, %": 100 * summary.annual_return["market"],
        "ensemble, %": 100 * summary.annual_return["ensemble"],
        "best": best,
        "p": p,
        "analyst": status["analyst"],
        "noise": status["noise"],
        "holds": best == "ensemble" and p < 0.05 and status["analyst"] == "earned" != status["noise"],
    }


if __name__ == "__main__":
    study, source = bl.load_study(Path(bl.__file__).parent / "demo" / "demo.toml")
    rows = [{"seed": str(seed)} | lesson(study.run(replace(source, seed=seed))) for seed in SEEDS]
    harness.print_table("The demo on other seeds", rows)
