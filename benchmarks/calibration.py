"""What a 3% limit on tracking error, and a beta-neutral book, realise on real returns.

    BLRESEARCH_TEST_DATA=folder python benchmarks/calibration.py [--only stocks|members|industries]

Momentum views are strong enough for the limit to bind. Nothing here is timed.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import harness  # isort: skip
import numpy as np
import pandas as pd

import blresearch as bl


def markets(data: Path) -> dict[str, Any]:
    members = bl.File(data / "panels/index_members_prices_volumes.parquet", column="close")
    french = data / "french"
    return {
        "stocks": harness.real_stocks,
        "members": lambda: bl.Market(members),
        "industries": bl.French(
            french / "49_Industry_Portfolios_CSV.zip",
            factors=french / "F-F_Research_Data_Factors_CSV.zip",
            start="1969-07",
        ).load,
    }


def betas_to_index(returns: pd.DataFrame) -> pd.Series:
    return returns.cov()["index"] / np.var(returns["index"], ddof=1)


def rows(name: str, market: bl.Market) -> Iterator[dict[str, Any]]:
    index = bl.MarketCap() if name == "industries" else bl.EqualWeight()
    window = "1y" if name == "members" else None  # The panel is only five years long.
    models = {
        "default": bl.ShrunkCorrelation(window),
        "FactorRisk": bl.FactorRisk([bl.Momentum()], window=window),
    }
    views: dict[str, Any] = {"views": [bl.Score(bl.Momentum())], "confidence": bl.Idzorek(0.9)}
    for model, risk in models.items():
        strategies: dict[str, Any] = {"index": bl.Hold(index)}
        for key, calibrate in (("plain", False), ("default", None), ("calibrated", True)):
            limits = bl.Constraints(max_tracking_error=0.03, calibrate=calibrate)
            strategies[key] = bl.BlackLitterman(risk, prior=index, **views, constraints=limits)
        neutral = bl.Exposure("beta", low=0, high=0)
        for key, calibrate in (("predicted", False), ("beta", None)):
            limits = bl.Constraints(long_only=False, max_leverage=2, exposures=neutral, calibrate=calibrate)
            strategies[key] = bl.BlackLitterman(risk, prior=bl.Cash(), **views, constraints=limits)
        result = bl.Study(strategies).run(market)
        realised, returns = result.summary().tracking_error, result.excess_returns
        binding = (
            result.table("diagnostics", "default").binding.astype(str).str.contains("max_tracking_error")
        )
        betas, years = betas_to_index(returns), returns.groupby(returns.index.year).apply(betas_to_index)
        yearly = np.sqrt((years**2).mean())
        yield {
            "panel": name,
            "risk model": model,
            "3% limit": f"{realised['default']:.2%}",
            "calibrate=False": f"{realised['plain']:.2%}",
            "calibrate=True": f"{realised['calibrated']:.2%}",
            "binds on": f"{binding.mean():.0%}",
            "beta (rms by year)": f"{betas['beta']:.2f} ({yearly['beta']:.2f})",
            "beta, calibrate=False": f"{betas['predicted']:.2f} ({yearly['predicted']:.2f})",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["stocks", "members", "industries"], help="One of the panels.")
    only = parser.parse_args().only
    if "BLRESEARCH_TEST_DATA" not in os.environ:
        parser.error("set BLRESEARCH_TEST_DATA to the folder that has the real data.")
    loaders = markets(Path(os.environ["BLRESEARCH_TEST_DATA"], "data"))
    found = [row for name, load in loaders.items() if only in (None, name) for row in rows(name, load())]
    harness.print_table("Realised tracking error and beta", found)


if __name__ == "__main__":
    main()
