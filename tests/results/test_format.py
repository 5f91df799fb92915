"""format_1/ and format_2/ are runs as 0.1.0 and 0.2.0 stored them, less the report. Never rewrite them."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import blresearch as bl
from blresearch.results.schemas import FILLS, SCHEMAS, TEXT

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
    assert [name for name, each in result.manifest["strategies"].items() if each["passive"]] == ["market"]
    result.report(tmp_path / "report.html")
    assert "Momentum" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_every_table_of_today_has_all_its_columns():
    result = bl.load_result(FOLDER)
    for name, schema in SCHEMAS.items():
        assert result.table(name).columns.tolist() == schema.names


def test_later_tables_and_columns_are_empty_null_or_filled(monkeypatch):
    later = [pa.field("note", TEXT), pa.field("doubled", pa.float64())]
    monkeypatch.setitem(SCHEMAS, "returns", pa.schema([*SCHEMAS["returns"], *later]))
    monkeypatch.setitem(SCHEMAS, "later", SCHEMAS["weights"])
    monkeypatch.setitem(FILLS, ("returns", "doubled"), lambda stored: 2 * stored["cost"].to_numpy())
    result = bl.load_result(FOLDER)
    rows = result.table("returns", "bl")
    assert rows.note.isna().all() and rows.cost.any() and rows.doubled.equals(2 * rows.cost)
    assert result.wide("doubled").equals(2 * result.wide("cost"))
    assert result.table("later").empty and result.table("later", "bl").columns[-1] == "weight"


def test_a_folder_of_format_2_opens_whole_and_claims_no_status(tmp_path):
    folder = FOLDER.with_name("format_2")
    result = bl.load_result(folder)
    for path in set(folder.glob("*.parquet")) - {folder / "comparison.parquet"}:
        stored = pd.read_parquet(path)
        pd.testing.assert_frame_equal(result.table(path.stem)[stored.columns], stored, check_dtype=False)
    card = result.scorecard
    assert card.status.isna().all()
    assert (card.rank_correlation / card.standard_error).tolist() == pytest.approx(card.t_statistic.tolist())
    assert "saved before models had a status" in result.verdict()
    result.report(tmp_path / "report.html")
    assert "Reversal" in (tmp_path / "report.html").read_text(encoding="utf-8")
