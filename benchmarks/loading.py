"""Time the readers against the bare pandas calls: python benchmarks/loading.py [--assets N] [--years Y]."""

import argparse
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

from harness import print_table, timed  # isort: skip

import numpy as np
import pandas as pd

import blresearch as bl


def prices(assets: int, years: float) -> pd.DataFrame:
    """Daily prices in cents, a tenth of which list late."""
    random = np.random.default_rng(0)
    dates = pd.bdate_range("2000-01-03", periods=round(252 * years), name="date")
    values = (100 * np.cumprod(1 + random.normal(6e-4, 0.015, (len(dates), assets)), axis=0)).round(2)
    for asset in range(0, assets, 10):
        values[: random.integers(len(dates) // 2), asset] = np.nan
    return pd.DataFrame(values, dates, [f"S{number:04d}" for number in range(assets)])


def bare_long(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, parse_dates=["date"]).pivot(index="date", columns="asset", values="price")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=2000)
    parser.add_argument("--years", type=float, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    frame, rows = prices(arguments.assets, arguments.years), []
    long = frame.rename_axis(columns="asset").stack().dropna().rename("price")
    cases = {
        "wide.csv": (frame.to_csv, partial(pd.read_csv, index_col=0, parse_dates=True)),
        "wide.parquet": (frame.to_parquet, pd.read_parquet),
        "long.csv": (long.to_csv, bare_long),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (save, bare) in cases.items():
            path = Path(folder, name)
            save(path)
            theirs, expected = timed(partial(bare, path), arguments.repeats)
            ours, found = timed(partial(bl.read_prices, path), arguments.repeats)
            whole, _ = timed(bl.Files(prices=path).load, arguments.repeats)
            np.testing.assert_allclose(found, expected, rtol=1e-14)
            rows.append(
                {
                    "file": name,
                    "MB": path.stat().st_size / 1e6,
                    "pandas, s": theirs,
                    "read_prices, s": ours,
                    "ratio": ours / theirs,
                    "whole Market, s": whole,
                }
            )
    print_table(f"{frame.shape[1]:,} assets by {len(frame):,} days", rows)
    tracemalloc.start()
    bl.Market(frame, caps=frame, cash_rate=0.02)
    print(f"\nPeak memory of Market with caps and cash: {tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
