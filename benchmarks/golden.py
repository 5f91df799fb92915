"""Golden outputs: proof that a change of the code's structure changed no result.

    python benchmarks/golden.py record BEFORE    # On the parent commit.
    python benchmarks/golden.py record AFTER     # On the change.
    python benchmarks/golden.py compare BEFORE AFTER

`record` stores every table of the offline examples, a grid, several memos and an evaluation, as parquet.
`compare` prints the largest gap in each table that differs, and fails if any is above 1e-10.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import harness  # noqa: F401
import numpy as np
import pandas as pd

import blresearch as bl
from blresearch.results.schemas import SCHEMAS

TOLERANCE = 1e-10
EXAMPLES = Path(__file__).parents[1] / "strategies"
SHORTENED = {
    "committee": {},
    "trend": {"assets": 8, "years": 9},
    "enhanced_index": {"assets": 120, "years": 5},
    "market_neutral": {"assets": 120, "years": 5},
}
"""The examples that need no download, and the settings of their markets that keep them quick."""
Tables = Iterator[tuple[str, pd.DataFrame]]


def frames_of(name: str, holder: object) -> Tables:
    """Each DataFrame among the public attributes of an allocation or an evaluation."""
    for attribute, value in vars(holder).items():
        if isinstance(value, pd.DataFrame) and not attribute.startswith("_"):
            yield f"{name}.{attribute}", value


def run(name: str, study: bl.Study, market: bl.Market) -> Tables:
    """Every table of a backtest."""
    result = study.run(market)
    yield from ((f"{name}.{table}", result.table(table)) for table in SCHEMAS)
    yield f"{name}.comparison", result.compare()


def memo(name: str, today: bl.Allocation) -> Tables:
    """Every table of a memo, and its sentences."""
    yield from frames_of(name, today)
    yield f"{name}.text", pd.DataFrame({"text": [today.summary(), today.binding, *today.notes]})


def tables() -> Tables:
    """All the golden tables, by name."""
    for name, shorter in SHORTENED.items():
        study, source = bl.load_study(EXAMPLES / f"{name}.toml")
        market = replace(source, **shorter).load()
        yield from run(name, study, market)
        yield from memo(f"{name}_memo", study.allocate(market, "chosen" if name == "trend" else None))

    market = bl.Simulated(assets=12, years=12, frequency="monthly", alpha=0.25, listings=0.25).load()
    models = [bl.Signal("analyst"), bl.Signal("noise"), bl.Momentum()]
    rules = [bl.TrackRecord(), bl.Idzorek(0.1), bl.ForecastError()]
    settings = {"confidence": rules, "constraints.max_weight": [0.2, 1.0]}
    baselines = {"plug-in": bl.MeanVariance(forecasts=models), "least": bl.MinimumVariance()}
    grid = bl.Study(bl.grid("bl", bl.BlackLitterman(views=models), settings) | baselines)
    yield from run("grid", grid, market)
    yield from frames_of("evaluation", bl.evaluate(models, market, ["1m", "3m"]))

    market = bl.Simulated(assets=8, years=10, frequency="monthly", alpha=0.25).load()
    stated = [bl.View({"S1": 1, "S2": -1}, 0.06, name="pair"), bl.View("S3", 0.1, name="one")]
    limits = bl.Constraints(max_active_weight=0.06, max_tracking_error=0.02)
    strategies = {
        "stated": bl.BlackLitterman(views=stated, constraints=limits),
        "learnt": bl.BlackLitterman(views=[*models, *stated], constraints=limits),
        "banded": bl.BlackLitterman(views=models, confidence=bl.Idzorek(0.05), band=0.02),
        "resampled": bl.Resampled(bl.MeanVariance(forecasts=models), draws=5),
    }
    holdings = dict.fromkeys(market.assets, 1e6)
    for name, strategy in strategies.items():
        yield from memo(f"{name}_memo", bl.Study({name: strategy}).allocate(market, holdings=holdings))


def record(folder: Path) -> None:
    """Write each golden table into a new folder."""
    folder.mkdir(parents=True)
    for name, table in tables():
        table.rename(columns=str).to_parquet(folder / f"{name}.parquet")


def gap(first: pd.DataFrame, second: pd.DataFrame) -> float:
    """The largest difference, relative for numbers above 1. It is infinite if a label or a blank differs."""
    if not (first.index.equals(second.index) and first.columns.equals(second.columns)):
        return np.inf
    numbers = first.select_dtypes(float).columns
    if not first.drop(columns=numbers).astype(str).equals(second.drop(columns=numbers).astype(str)):
        return np.inf
    old, new = first[numbers].to_numpy(float), second[numbers].to_numpy(float)
    differ = (old != new) & ~(np.isnan(old) & np.isnan(new))
    gaps = np.abs(old[differ] - new[differ]) / np.clip(np.abs(old[differ]), 1, np.finfo(float).max)
    return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0))


def compare(before: Path, after: Path) -> bool:
    """Print the gaps between two recordings, and tell whether they agree. A missing table is a gap."""
    gaps = {}
    for name in sorted({path.name for folder in (before, after) for path in folder.glob("*.parquet")}):
        paths = [before / name, after / name]
        gaps[name] = gap(*map(pd.read_parquet, paths)) if all(map(Path.exists, paths)) else np.inf
        if gaps[name]:
            print(f"{paths[0].stem:48} {gaps[name]:.1e}")
    beyond = sum(each > TOLERANCE for each in gaps.values())
    print(f"{beyond} of {len(gaps)} tables differ by more than {TOLERANCE:g}.")
    return bool(gaps) and not beyond


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("record").add_argument("folder", type=Path)
    commands.add_parser("compare").add_argument("folders", type=Path, nargs=2)
    given = parser.parse_args()
    if given.command == "record":
        record(given.folder)
    else:
        sys.exit(not compare(*given.folders))
