import pickle

import numpy as np
import pandas as pd
import pytest
from markets import random_prices, risk_walk, run_one
from numpy.testing import assert_allclose

import blresearch as bl

PRICES = random_prices(0, 6, 260, "B")
MARKET = bl.Market(PRICES)
DAYS = pd.date_range("2001-02-28", "2001-12-31", freq="ME", name="date")
FACTORS = pd.Index(["World", "Size", "Banks"], name="factor")


def vendor():
    """A month-end model as frames by date, and the covariance that each date stands for."""
    random, assets = np.random.default_rng(1), PRICES.columns.rename("asset")
    tables, true = {"exposures": {}, "factor_covariance": {}, "specific_variance": {}}, {}
    for day in DAYS:
        exposures = pd.DataFrame({"World": 1.0, "Size": random.normal(size=6), "Banks": [1.0, 0] * 3}, assets)
        common = pd.DataFrame(np.cov(random.normal(0, 0.08, (3, 30))), FACTORS, list(FACTORS))
        specific = pd.Series(random.uniform(0.01, 0.03, 6), assets)
        for table, value in zip(tables.values(), (exposures, common, specific), strict=True):
            table[day] = value
        true[day] = exposures @ common @ exposures.T + np.diag(specific)
    return {name: pd.concat(table, names=["date"]) for name, table in tables.items()}, true


TABLES, TRUE = vendor()
B, F, D = TABLES.values()


def long(table, *names):
    return table.stack().rename_axis(["date", *names]).rename("value").reset_index()


def on(day, market=MARKET, **changes):
    model = bl.SuppliedRisk(**(changes if "covariance" in changes else TABLES | changes))
    model.first_row(market.panel)
    ((_, assets, risk),) = risk_walk(market, model, [market.dates.get_loc(day)])
    return pd.DataFrame(risk.dense().matrix, market.assets[assets], market.assets[assets])


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"exposures": long(B, "ticker", "factor").query("value != 0").sample(frac=1, random_state=0)},
        {"exposures": B.iloc[::-1, ::-1].reset_index().assign(Name="Some plc")},
        {"exposures": B.rename_axis([None, None]), "specific_variance": D.rename_axis([None, None])},
        {"factor_covariance": long(F, "factor1", "factor2").query("factor1 <= factor2")},
        {"factor_covariance": F.where(np.tile(np.tri(3, dtype=bool), (len(DAYS), 1)))},
        {"specific_variance": D.unstack()},
        {
            "factor_covariance": 1e4 * F,
            "specific_variance": None,
            "specific_volatility": 100 * D**0.5,
            "percent": True,
        },
        {"factor_covariance": F / 252, "specific_variance": D / 252, "periods_per_year": 252},
        {"covariance": TRUE},
        {"covariance": long(pd.concat(TRUE), "a", "b").query("a >= b")},
    ],
)
@pytest.mark.parametrize("saved", [False, True])
def test_every_layout_gives_the_latest_date_s_covariance(layout, saved, tmp_path):
    if saved:
        layout = dict(layout if "covariance" in layout else TABLES | layout)
        for name, table in layout.items():
            table = pd.concat(table) if isinstance(table, dict) else table
            if isinstance(table, pd.DataFrame | pd.Series):
                layout[name] = tmp_path / f"{name}.csv"
                table.to_csv(layout[name], index="date" not in getattr(table, "columns", ()))
    assert_allclose(on("2001-06-15", **layout), TRUE[pd.Timestamp("2001-05-31")])


def test_a_model_dated_on_a_sunday_that_ends_the_month_is_used_on_the_friday():
    assert_allclose(on("2001-09-27"), TRUE[pd.Timestamp("2001-08-31")])
    assert_allclose(on("2001-09-28"), TRUE[pd.Timestamp("2001-09-30")])


def test_numbers_as_identifiers():
    numbers = {name: 10001 + at for at, name in enumerate(PRICES)}
    tables = {
        name: TABLES[name].rename(index=numbers).rename_axis(["date", "PERMNO"]).reset_index()
        for name in ("exposures", "specific_variance")
    }
    assert_allclose(on("2001-06-15", bl.Market(PRICES.rename(columns=numbers)), **tables), on("2001-06-15"))


def test_an_asset_that_the_model_lacks_is_not_eligible_but_stays_in_the_benchmark():
    changes = {"exposures": B.drop("A1", level="asset"), "specific_variance": D.drop("A4", level="asset")}
    assert list(on("2001-06-15", **changes)) == ["A0", "A2", "A3", "A5"]
    strategy = bl.BlackLitterman(
        bl.SuppliedRisk(**TABLES | changes), bl.EqualWeight(), bl.View("A0", 0.1, 0.5)
    )
    weights = run_one(strategy, MARKET).weights["s"]
    assert weights.index[0] == DAYS[0]
    assert_allclose(weights[["A1", "A4"]], 1 / 6)


def test_a_study_file_passes_the_audit_and_the_tables_travel_with_the_model(tmp_path):
    for name, table in TABLES.items():
        table.reset_index().rename(columns=str).to_parquet(tmp_path / f"{name}.parquet")
    PRICES.to_csv(tmp_path / "prices.csv")
    (tmp_path / "study.toml").write_text(
        'market = { kind = "Files", prices = "prices.csv" }\n[strategies.low]\nkind = "MinimumVariance"\n'
        '[strategies.low.covariance]\nkind = "SuppliedRisk"\n'
        + "".join(f'{name} = "{name}.parquet"\n' for name in TABLES)
    )
    file = bl.load_study(tmp_path / "study.toml")
    assert file.study.audit(file.source, dates=2, replay=False).passed
    sent = pickle.dumps(file.study.strategies["low"])
    (tmp_path / "exposures.parquet").unlink()
    expected = run_one(bl.MinimumVariance(bl.SuppliedRisk(covariance=TRUE)), MARKET).weights["s"]
    assert_allclose(run_one(pickle.loads(sent), MARKET).weights["s"], expected, atol=1e-8)


def edited(table, row, column, value):
    table = table.copy()
    table.loc[
        (pd.Timestamp("2001-05-31"), row) if column is None else ((pd.Timestamp("2001-05-31"), row), column)
    ] = value
    return table


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"exposures": edited(B, "A2", "Size", np.nan)}, "blank or infinite for 'A2' on 2001-05-31"),
        ({"exposures": B.drop(columns="Size")}, "no column for the factors 'Size'"),
        ({"exposures": B.assign(Yield=0.5)}, "factor covariance lacks 'Yield'"),
        ({"exposures": B.add_prefix("x")}, "None of the factors"),
        ({"exposures": pd.concat([B, B[:1]])}, "'A0' appears twice on 2001-02-28"),
        ({"exposures": B.rename(index=lambda name: f"{name} US", level="asset")}, "same identifiers"),
        ({"exposures": B.query("asset < 'A2'")}, "covers 2 of the 6 assets .* lacks 'A2'"),
        ({"exposures": B.loc[DAYS[0]]}, "no dates"),
        ({"factor_covariance": edited(F, "Size", "Size", -0.01)}, "2001-05-31 .* negative variance"),
        ({"factor_covariance": edited(F, "Size", "Banks", 0.5)}, "2001-05-31 .* not symmetric"),
        ({"specific_variance": edited(D, "A3", None, 0.0)}, "not a number above zero for 'A3'"),
        ({"factor_covariance": F / 12, "specific_variance": D / 12}, "12 for monthly"),
        ({"factor_covariance": F * 1e4, "specific_variance": D * 1e4}, "percent"),
        ({"max_age": "1w"}, "too old"),
        ({"specific_volatility": D}, "one of specific_variance and specific_volatility"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(bl.Error, match=message):
        on("2001-06-15", **changes)


def test_a_model_that_stopped_is_not_used_for_ever():
    with pytest.raises(bl.DataError, match="latest date in the exposures is 2001-04-30, which is too old"):
        run_one(bl.MinimumVariance(bl.SuppliedRisk(**TABLES | {"exposures": B[: DAYS[2]]})), MARKET)
