import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from markets import FREE, market_of, random_prices, run_one, with_holes
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.results.schemas import SCHEMAS

PRICES = with_holes(random_prices(4, 7, 420, "B"))
MARKET = market_of(PRICES, delisting_returns=-0.2)
MODELS = [bl.Momentum(40, 2), bl.Reversal(10), bl.View({"A5": 1, "A1": -1}, 0.05)]
BASE = {"covariance": bl.LedoitWolf(60), "views": MODELS, "confidence": bl.Idzorek(0.05)}
STUDY = bl.Study(
    {
        "bounded": bl.BlackLitterman(**BASE, constraints=bl.Constraints(max_weight=0.4)),
        "free": bl.BlackLitterman(**BASE, constraints=FREE, risk="predictive"),
        "thrifty": bl.BlackLitterman(**BASE, trading_costs=True),
        "plug_in": bl.MeanVariance(bl.Sample(60), MODELS[:2]),
        "market": bl.Hold(bl.MarketCap()),
    },
    borrow_bps=50,
)


@pytest.fixture(scope="module")
def result():
    return STUDY.run(MARKET)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return STUDY.run(MARKET, tmp_path_factory.mktemp("run")).folder


def test_summary_from_the_definitions(result):
    row, net = result.summary().loc["plug_in"], result.returns.plug_in
    years = MARKET.dates.to_series().diff().dt.days[net.index] / 365.25
    excess, wealth, active = net - 0.02 * years, (1 + net).cumprod(), net - result.returns.market
    table = result.table("returns", "plug_in")
    expected = {
        "annual_return": wealth.iloc[-1] ** (1 / years.sum()) - 1,
        "volatility": net.std() * 252**0.5,
        "sharpe": excess.mean() / excess.std() * 252**0.5,
        "sortino": excess.mean() / (excess.clip(upper=0) ** 2).mean() ** 0.5 * 252**0.5,
        "max_drawdown": (wealth / wealth.cummax().clip(lower=1) - 1).min(),
        "certainty_equivalent": 252 * (excess.mean() - 1.25 * excess.var()),
        "turnover": table.turnover.sum() / years.sum(),
        "cost": table.cost.sum() / years.sum(),
        "leverage": 1,
        "tracking_error": active.std() * 252**0.5,
        "information_ratio": active.mean() / active.std() * 252**0.5,
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert row.benchmark == "MarketCap"


@pytest.mark.parametrize("name", STUDY.strategies)
def test_attribution_sums_to_the_weights_and_the_returns(result, name):
    weights, parts = result.weights[name], result.table("attribution_weights", name)
    total = parts.groupby(["date", "asset"]).weight.sum().unstack().reindex_like(weights).fillna(0)
    assert_allclose(total, weights, atol=1e-12)
    earned = result.table("attribution", name).groupby("end_date")["return"].sum()
    wealth = result.wealth[name].loc[earned.index]
    assert_allclose(earned, wealth / wealth.shift(fill_value=1) - 1, atol=1e-12)


def test_each_part_of_the_attribution_is_what_it_says():
    market = market_of(random_prices(1, 5, 70))
    base = {"covariance": bl.Sample(36), "confidence": bl.Haesen(0.1), "constraints": FREE}
    strategies = {"one": bl.BlackLitterman(views=[bl.Momentum()], **base), "prior": bl.BlackLitterman(**base)}
    free, costly = (bl.Study(strategies, cost_bps=bps).run(market) for bps in (0, 30))
    parts = free.table("attribution", "one").pivot(index="end_date", columns="source", values="return")
    assert_allclose(parts.prior, free.returns.prior, atol=1e-14)
    assert_allclose(parts.Momentum, free.returns.one - free.returns.prior, atol=1e-14)
    assert_allclose(parts[["constraints", "costs"]], 0, atol=1e-14)
    paid = costly.table("attribution", "one").query("source == 'costs'")["return"]
    assert_allclose(paid, costly.returns.one - free.returns.one, atol=1e-14)


def test_diagnostics_from_the_definitions():
    prices = random_prices(3, 5, 200, "B")
    result = run_one(bl.MinimumVariance(bl.ConstantCorrelation(60)), bl.Market(prices))
    row, following = (result.diagnostics.iloc[at] for at in (1, 2))
    covariance = bl.estimate_covariance(prices.loc[: row.date].pct_change(), bl.ConstantCorrelation(60))
    weights, held = (
        result.weights["s"].loc[row.date],
        result.returns.s.loc[row.trade_date : following.trade_date][1:],
    )
    assert row.shrinkage == pytest.approx(covariance.attrs["shrinkage"])
    assert row.condition_number == pytest.approx(np.linalg.cond(covariance))
    assert row.claimed_volatility == pytest.approx(np.sqrt(weights @ covariance @ weights))
    assert row.realised_volatility == pytest.approx(np.sqrt(252) * held.std())
    assert row.rms_excess_return == pytest.approx(np.sqrt(252 * (held**2).mean()))


def test_a_view_on_a_delisted_asset_is_dropped_as_an_event(result):
    dropped = result.table("events", "bounded").query("kind == 'view_dropped' and asset == 'A1'")
    shares = result.table("confidence", "bounded").query("model == 'A5 - A1'").set_index("date").confidence
    assert dropped.date.tolist() == shares.index[shares.isna()].tolist() == shares.index[-3:].tolist()


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_folder_gives_the_same_tables_to_every_reader(result, folder, name):
    path = folder / f"{name}.parquet"
    pd.testing.assert_frame_equal(bl.load_result(folder).table(name), result.table(name))
    stored = pd.read_parquet(path)
    unused = ("factor_exposures", "factor_attribution", "currency_attribution", "cost_rates", "categories")
    assert len(stored) or name in (*unused, "importances")
    assert stored.select_dtypes(["category", "datetimetz"]).empty
    for other in (pl.read_parquet(path).to_pandas(), duckdb.read_parquet(str(path)).df()):
        pd.testing.assert_frame_equal(
            *(each.astype(object).where(each.notna(), None) for each in (other, stored))
        )


def test_wide_frames_survive_a_folder_with_integer_assets(tmp_path):
    prices = random_prices().set_axis([30, 10, 20, 60, 50, 40], axis=1)
    study = bl.Study({"../<b>A&B</b>": bl.Hold(bl.FixedWeights({10: 3, "20": 1}))})
    study.run(bl.Market(prices), tmp_path)
    weights = bl.load_result(tmp_path).weights["../<b>A&B</b>"]
    assert weights.iloc[0].to_dict() == {30: 0, 10: 0.75, 20: 0.25, 60: 0, 50: 0, 40: 0}


def test_the_manifest_records_the_defaults(tmp_path):
    manifest = run_one(bl.BlackLitterman(), bl.Simulated(years=4)).manifest
    strategy = manifest["study"]["strategies"]["s"]
    assert (manifest["format_version"], manifest["study"]["lag"], manifest["study"]["cost_bps"]) == (3, 1, 10)
    assert (strategy["covariance"]["window"], strategy["prior"]["kind"]) == ("3y", "MarketCap")
    assert (
        manifest["data"]["digest"]
        != run_one(bl.BlackLitterman(), bl.Simulated(years=4, seed=1)).manifest["data"]["digest"]
    )


def test_unknown_names_get_suggestions(result):
    with pytest.raises(KeyError, match="Did you mean 'plug_in'"):
        result.weights["plugin"]
    with pytest.raises(bl.Error, match="Did you mean 'weights'"):
        result.table("weight")
