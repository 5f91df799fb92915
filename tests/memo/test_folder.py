"""The memo's folder."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from markets import random_prices

import blresearch as bl


def test_a_folder_of_the_first_format_is_ours_and_serves_as_holdings(tmp_path):
    first = {
        "allocation": {
            "asset": ["A0", "A1"],
            "benchmark": [0.5, 0.5],
            "weight": [0.7, 0.3],
            "held": [0.0, 0.0],
        },
        "portfolio": {"cash": [0.0]},
    }
    for name, columns in first.items():
        pq.write_table(
            pa.table(columns, metadata={"blresearch.allocation": "1"}), tmp_path / f"{name}.parquet"
        )
    study, market = bl.Study({"s": bl.Hold(bl.EqualWeight())}), bl.Market(random_prices(assets=2))
    today = study.allocate(market, holdings=tmp_path / "allocation.parquet")
    assert today.table.held.tolist() == [0.7, 0.3]
    with pytest.raises(bl.StorageError, match="different allocation"):
        today.save(tmp_path)
    today.save(tmp_path, overwrite=True)
    moves = pd.read_parquet(tmp_path / "moves.parquet").pivot(index="asset", columns="part", values="change")
    pd.testing.assert_frame_equal(moves, today.moves, check_like=True)


def test_a_page_that_we_did_not_write_is_kept(tmp_path):
    (tmp_path / "memo.html").write_text("My own notes")
    today = bl.Study({"s": bl.Hold(bl.EqualWeight())}).allocate(bl.Market(random_prices(assets=2)))
    with pytest.raises(bl.StorageError, match="did not write"):
        today.save(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["memo.html"]
