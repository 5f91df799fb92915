"""What the benchmarks share. Import it first: it holds every library to one thread."""

import os

for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"):
    os.environ[variable] = "1"

import gc  # noqa: E402
import statistics  # noqa: E402
import subprocess  # noqa: E402
import sys  # noqa: E402
import time  # noqa: E402
from collections.abc import Callable, Sequence  # noqa: E402
from pathlib import Path  # noqa: E402
from typing import Any  # noqa: E402

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

import blresearch as bl  # noqa: E402


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The median wall time in seconds, and the last result. With several repeats, a first call warms up."""
    if repeats > 1:
        work()
    times = []
    for _ in range(repeats):
        result = None
        gc.collect()  # Neither side pays for what the other left behind.
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def cpu(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least CPU seconds, and the result."""
    times = []
    for _ in range(repeats):
        start, result = time.process_time(), work()
        times.append(time.process_time() - start)
    return min(times), result


def python(*arguments: Any, folder: Path | None = None) -> str:
    """What a new interpreter prints. It must succeed."""
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def simulated(assets: int, years: float = 20, seed: int = 0, **options: Any) -> bl.Market:
    """A daily single-index market."""
    return bl.Simulated(assets=assets, years=years, seed=seed, **{"signals": False} | options).load()


def real_stocks() -> bl.Market | None:
    """The 431 stocks, if BLRESEARCH_TEST_DATA names the folder that has them."""
    folder = os.environ.get("BLRESEARCH_TEST_DATA")
    if not folder:
        return None
    returns = pd.read_csv(Path(folder, "data/panels/sp500_returns.csv.gz"), index_col=0, parse_dates=True)
    return bl.Market(returns=returns.drop(columns="USDOLLAR"), cash_returns=returns["USDOLLAR"])


def spread(dates: pd.Index, count: int) -> pd.Index:
    """Up to `count` of the dates, evenly spaced. Peers are timed on these."""
    return dates[np.unique(np.linspace(0, len(dates) - 1, count).round().astype(int))]


def print_table(title: str, rows: Sequence[dict[str, Any]]) -> None:
    """Print rows as a Markdown table."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(_text(row.get(column, '')) for column in columns)} |", flush=True)


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return str(value)
