"""What the comparison and the report cost, beside the study that they describe.

python benchmarks/reporting.py           # 100 strategies over 20 daily years
python benchmarks/reporting.py --quick   # a check that it runs
"""

import argparse
import tempfile
from pathlib import Path

from harness import print_table, simulated, timed

import blresearch as bl
from blresearch.present.report import write_report

WARM_UP_YEARS = 3


def study_of(strategies: int) -> bl.Study:
    """A long-only grid over two axes, the plug-in and the market."""
    base = bl.BlackLitterman(views=[bl.Momentum()], confidence=bl.Idzorek(0.1))
    shares = [round(0.01 * step, 2) for step in range(1, strategies // 2)]
    grid = bl.grid("bl", base, {"covariance.window": ["1y", "3y"], "confidence.confidence": shares})
    return bl.Study(grid | {"plug_in": bl.MeanVariance(), "market": bl.Hold(bl.MarketCap())})


def measure(strategies: int, assets: int, years: float, repeats: int) -> dict[str, object]:
    """The study runs in memory, which is its fastest. The rest starts from the saved folder each time."""
    study, market = study_of(strategies), simulated(assets, years + WARM_UP_YEARS)
    studying, _ = timed(lambda: study.run(market), repeats)
    with tempfile.TemporaryDirectory() as folder:
        study.run(market, folder)
        page = Path(folder, "again.html")
        comparing, comparison = timed(lambda: bl.load_result(folder).compare(), repeats)
        reporting, _ = timed(lambda: write_report(bl.load_result(folder), comparison, page), repeats)
        megabytes = page.stat().st_size / 1e6
    return {
        "strategies": len(study.strategies),
        "assets": assets,
        "study, s": studying,
        "comparison, s": comparing,
        "report, s": reporting,
        "both / study": (comparing + reporting) / studying,
        "report, MB": megabytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    quick = parser.parse_args().quick
    years, sizes = (2, [(6, 5)]) if quick else (20, [(100, 20), (100, 100), (4, 20)])
    rows = [measure(strategies, assets, years, 1 if quick else 3) for strategies, assets in sizes]
    print_table(f"The comparison and the report, {years} daily years, monthly decisions", rows)


if __name__ == "__main__":
    main()
