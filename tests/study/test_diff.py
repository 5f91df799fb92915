import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blresearch as bl
from blresearch.cli import main

DATES = pd.date_range("2010-01-31", periods=40, freq="ME")
RETURNS, SIGNAL = (
    pd.DataFrame(values, DATES, ["A", "B", "C", "D"])
    for values in np.random.default_rng(0).normal(0.005, 0.04, (2, 40, 4))
)
RETURNS.iloc[:15, 3] = np.nan
TABLES = {"returns": RETURNS, "signal s": SIGNAL, "caps": 1e9 * (1 + SIGNAL)}
EQUAL = bl.Hold(bl.EqualWeight())
BLEND = bl.BlackLitterman(views=[bl.Signal("s")], confidence=bl.Idzorek(0.2), covariance=bl.LedoitWolf(12))


def run(strategies=None, tables=TABLES, bars=40, market=(), **settings):
    returns, signal, caps = (table.iloc[:bars] for table in tables.values())
    data = bl.Market(returns=returns, signals={"s": signal}, caps=caps, **dict(market))
    return bl.Study(strategies or {"bl": BLEND, "equal": EQUAL}, **settings).run(data)


def test_a_setting_is_named_by_its_path_and_moves_only_its_strategy():
    bolder = bl.BlackLitterman(views=BLEND.views, confidence=bl.Idzorek(0.5), covariance=BLEND.covariance)
    old, new = run(), run({"bl": bolder, "equal": EQUAL, "extra": EQUAL})
    found = bl.diff(old, new)
    assert found.settings.to_numpy().tolist() == [
        ["bl", "confidence.confidence", 0.2, 0.5],
        ["extra", "kind", None, "Hold"],
    ]
    assert found.data.empty and found.restated.empty and found.code.empty and found.forecasts.isna().all()
    assert found.first_difference == old.weights["bl"].index[0] and pd.isna(
        found.results.first_difference["equal"]
    )
    change = new.wealth["bl"].iloc[-1] / old.wealth["bl"].iloc[-1] - 1
    assert found.results.shared_return_change.tolist() == pytest.approx([change, 0])
    assert found.results.sharpe_new["bl"] == new.summary().sharpe["bl"]
    assert "'bl': confidence.confidence: 0.2 to 0.5" in str(found) and "'extra': added" in str(found)


def test_more_data_is_no_restatement():
    old, new = run(bars=38), run()
    found = bl.diff(old, new)
    assert found and found.first_difference is None and found.restated.empty
    assert found.data.item.tolist() == ["end", "bars"]
    assert found.results.added_return.tolist() == pytest.approx(
        (new.wealth.iloc[-1] / old.wealth.iloc[-1] - 1).tolist()
    )


@given(st.sampled_from(list(TABLES)), st.integers(0, 38), st.sampled_from("ABC"), st.permutations("ABCD"))
def test_any_one_restated_value_is_found_whatever_the_order_of_assets(series, row, asset, order):
    tables = {name: table[order].copy() for name, table in TABLES.items()}
    tables[series].loc[DATES[row], asset] *= 1 + 1e-6
    found = bl.diff(run({"equal": EQUAL}, bars=39), run({"equal": EQUAL}, tables))
    assert found.restated.iloc[:, :5].to_numpy().tolist() == [[series, asset, DATES[row], DATES[row], 1]]


@pytest.mark.parametrize("series", TABLES)
def test_the_digest_that_resuming_checks_sees_a_changed_cell_and_two_swapped_dates(series):
    nudged, swapped = TABLES[series].copy(), TABLES[series].copy()
    nudged.iloc[20, 1] *= 1 + 1e-12
    swapped.iloc[[20, 21]] = swapped.iloc[[21, 20]].to_numpy()
    tables = [TABLES[series], TABLES[series].copy(), nudged, swapped]
    runs = [run({"equal": EQUAL}, TABLES | {series: table}) for table in tables]
    original, copied, *changed = (each.manifest["fingerprint"]["data"] for each in runs)
    assert original == copied and len({original, *changed}) == 3


def test_the_digest_that_resuming_checks_sees_the_order_of_assets():
    flipped = {name: table.iloc[:, ::-1] for name, table in TABLES.items()}
    old, new = (run({"equal": EQUAL}, tables) for tables in (TABLES, flipped))
    assert old.table("data_digests").equals(new.table("data_digests"))
    assert old.manifest["fingerprint"]["data"] != new.manifest["fingerprint"]["data"]


def widened(tables, names):
    """The tables with more assets, which have a past."""
    return {series: table.assign(**dict.fromkeys(names, table.A * 0.9)) for series, table in tables.items()}


@pytest.mark.parametrize("series", list(TABLES))
@pytest.mark.parametrize("row", [0, 30])
def test_an_added_asset_hides_no_restatement(series, row):
    tables, old = {name: table.copy() for name, table in TABLES.items()}, run({"equal": EQUAL})
    assert bl.diff(old, run({"equal": EQUAL}, widened(tables, "E"))).restated.empty
    tables[series].iloc[row, 1] *= 1.01
    new = run({"equal": EQUAL}, widened(tables, "E"))
    for found in (bl.diff(old, new), bl.diff(new, old)):
        assert found.restated[["series", "first", "dates"]].to_numpy().tolist() == [[series, DATES[row], 1]]


def test_series_that_several_added_assets_obscure_are_named():
    found = bl.diff(run({"equal": EQUAL}), run({"equal": EQUAL}, widened(TABLES, "EF")))
    assert found.restated.empty and "too many assets differ to check: 'caps', 'signal s'" in str(found)


def test_a_restated_signal_parts_the_runs_on_its_decision_and_a_return_on_its_bar():
    tables = {name: table.copy() for name, table in TABLES.items()}
    tables["signal s"].iloc[20, :2] += 0.01
    tables["returns"].iloc[30, :2] -= 0.02
    found = bl.diff(run(), run(tables=tables))
    assert found.results.first_difference.tolist() == [DATES[20], DATES[30]]
    assert found.forecasts.to_dict() == {"s": DATES[20]}
    assert found.restated.asset.fillna("several").tolist() == ["several", "A", "B"]
    assert found.restated.largest_change.iloc[1:].tolist() == pytest.approx([0.02, 0.02])


def test_cash_members_and_categories_are_named_as_themselves():
    members = RETURNS.notna()
    old = run(market={"cash_rate": 0.02, "categories": {"sector": dict(zip("ABCD", "xxyy", strict=True))}})
    members.iloc[25, 1] = False
    for settings, expected in [
        ({"cash_rate": 0.03}, ["cash returns", "none"]),
        ({"members": members}, ["membership", "B"]),
        ({"categories": {"sector": dict(zip("ABCD", "zxyy", strict=True))}}, ["category sector", "A"]),
    ]:
        same = {"cash_rate": 0.02, "categories": {"sector": dict(zip("ABCD", "xxyy", strict=True))}}
        found = bl.diff(old, run(market=same | settings)).restated
        assert found[["series", "asset"]].fillna("none").to_numpy().tolist() == [expected]


def test_a_changed_file_is_named(tmp_path):
    results = []
    for value in (0.05, 0.06):
        (tmp_path / "views.csv").write_text(f"date,asset,value\n2012-06-30,A,{value}\n")
        views = [bl.ForecastTable(tmp_path / "views.csv")]
        results.append(run({"bl": bl.BlackLitterman(views=views, covariance=BLEND.covariance)}))
        assert results[-1].manifest["code"]
    assert bl.diff(*results).code.item.tolist() == ["views.csv"]


class Own:
    def forecast(self, history):
        return 12 * history.returns.tail(6).mean()


def test_code_that_an_earlier_release_recorded_is_not_called_the_same(tmp_path):
    study = bl.Study({"bl": bl.BlackLitterman(bl.LedoitWolf(12), prior=bl.EqualWeight(), views=[Own()])})
    new = study.run(bl.Market(returns=RETURNS), tmp_path)
    assert not bl.diff(tmp_path, new)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest["fingerprint"]["source"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"code": {"own:Own.forecast": "0" * 64}}))
    assert "Code:\n  your code cannot be compared" in str(bl.diff(tmp_path, new))


def test_an_asset_whose_name_looks_like_a_path_is_saved_whole(tmp_path):
    returns = RETURNS.add_prefix("/isin/US")
    study = bl.Study({"one": bl.Hold(bl.FixedWeights({"/isin/USA": 1.0}))})
    study.run(bl.Market(returns=returns), tmp_path)
    weights = bl.load_result(tmp_path).weights["one"]
    assert list(weights) == list(returns) and (weights["/isin/USA"] == 1).all()


def test_the_command_compares_a_folder_of_format_1_with_an_unrelated_run(tmp_path, capsys):
    old = Path(__file__).parents[1] / "results" / "format_1"
    bl.Study({"market": EQUAL}).run(bl.Market(returns=RETURNS), tmp_path)
    for new, expected in [(old, "the same settings, data, code and results"), (tmp_path, "'bl': removed")]:
        with pytest.raises(SystemExit, match="0"):
            main(["diff", str(old), str(new)])
        assert expected in capsys.readouterr().out
    with pytest.raises(SystemExit, match="1"):
        main(["diff", str(old), str(tmp_path / "absent")])
    assert "not a run folder" in capsys.readouterr().err
    with pytest.raises(bl.ConfigError, match="not a DataFrame"):
        bl.diff(old, RETURNS)
