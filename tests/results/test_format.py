"""format_1/ is a small simulated run as version 0.1.0 stored it, less its report. Never write it again."""

from pathlib import Path

import pandas as pd
import pytest

import blresearch as bl

FOLDER = Path(__file__).parent / "format_1"


def test_a_folder_of_format_1_opens_whole(tmp_path):
    result = bl.load_result(FOLDER)
    for path in set(FOLDER.glob("*.parquet")) - {FOLDER / "comparison.parquet"}:
        stored = pd.read_parquet(path)
        table = result.table(path.stem)
        assert len(table) == len(stored) and set(stored.columns) <= set(table.columns)
    assert result.wealth.iloc[-1].tolist() == pytest.approx(result.summary().final_wealth.tolist())
    assert result.weights["bl"].shape == (6, 3)
    assert result.comparison.index.tolist() == ["bl", "market"]
    result.report(tmp_path / "report.html")
    assert "Momentum" in (tmp_path / "report.html").read_text(encoding="utf-8")
