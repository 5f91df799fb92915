"""Volumes and categories, and the size of a market that has them."""

import numpy as np
import pandas as pd
import pytest
from markets import random_prices
from numpy.testing import assert_allclose, assert_array_equal

import blresearch as bl
from blresearch.results.digests import MarketDigests

DAILY = random_prices(0, 4, 130, "B")
SHARES = (1e5 * random_prices(1, 4, 130, "B")).round()
SECTORS = {"A0": "Energy", "A1": "Health Care", "A2": "Energy", "A3": "Utilities"}
CHANGES = pd.DataFrame(
    [
        ("2000-06-01", "A0", "Energy"),
        ("2000-06-01", "A1", "Financials"),
        ("2001-02-10", "A2", "financial "),
        ("2001-04-02", "A1", "Real Estate"),
    ],
    columns=["date", "ticker", "sector"],
)


def test_volumes_in_shares_are_valued_at_the_prices():
    for market in (
        bl.Market(DAILY, volumes=SHARES * DAILY),
        bl.Market(DAILY, volumes=SHARES, volumes_in="shares"),
    ):
        assert_allclose(market.volumes, SHARES * DAILY, rtol=1e-6)
        assert_allclose(market.history("2001-03").volumes, (SHARES * DAILY)[:"2001-03"], rtol=1e-6)


def test_finer_volumes_are_summed_and_blanks_are_not_carried():
    traded = SHARES * DAILY
    traded.loc["2001-02", "A0"] = traded.loc["2001-03-05", "A1"] = np.nan
    assert_allclose(
        bl.Market(DAILY, volumes=traded.iloc[1:]).volumes, traded.iloc[1:].reindex(DAILY.index), rtol=1e-6
    )
    monthly = bl.Market(DAILY.resample("BME").last(), volumes=traded)
    assert_allclose(monthly.volumes, traded.resample("BME").sum(min_count=1), rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"volumes": SHARES}, 'whole numbers.*volumes_in="shares"'),
        ({"volumes": SHARES / 7.3, "caps": 1e9 * DAILY}, "of the caps in a year"),
        ({"volumes": -DAILY}, "negative"),
        ({"volumes": {"A0": 1e6}}, "no dates"),
        ({"volumes": DAILY.iloc[::21]}, "days apart"),
        ({"volumes_in": "shares"}, "no effect"),
        ({"returns": DAILY.pct_change(), "volumes": SHARES, "volumes_in": "shares"}, "no prices"),
        ({"categories": SECTORS}, "dict of tables by name"),
        ({"categories": {"sector": {"A9": "Energy"}}}, "Unknown assets in the category 'sector'"),
        ({"categories": {"beta": {"A0": 1.5}}}, "1.5 .* is an exposure"),
        ({"categories": {"sector": {"A0": None}}}, "Every label"),
        ({"categories": {"group": CHANGES.assign(country="US")}}, "column="),
        ({"categories": {"sector": CHANGES.assign(date="2001-01-02")}}, "'A1' appears more than once"),
        ({"category_aliases": {"a": "b"}}, "no effect"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(bl.Error, match=message):
        bl.Market(**({} if "returns" in arguments else {"prices": DAILY}) | arguments)


def test_every_form_of_an_undated_category_agrees(tmp_path):
    series = pd.Series(SECTORS)
    series.to_csv(tmp_path / "series.csv")
    series.to_csv(tmp_path / "bare.csv", header=False)
    table = pd.DataFrame(
        {"Symbol": list(SECTORS), "Name": list("abcd"), "GICS Sector": list(SECTORS.values())}
    )
    table.to_csv(tmp_path / "list.csv", index=False, sep=";", encoding="utf-16")
    table.to_excel(tmp_path / "list.xlsx", index=False)
    table.to_parquet(tmp_path / "list.parquet")
    for given in (
        SECTORS,
        series[::-1],
        series.astype("category"),
        series.to_frame("sector"),
        table,
        *tmp_path.iterdir(),
    ):
        seen = bl.Market(DAILY, categories={"sector": given}).history().category("sector")
        assert seen.drop_duplicates().to_dict("records") == [SECTORS] and seen.index.equals(DAILY.index), (
            given
        )


def test_dated_categories_are_point_in_time(tmp_path):
    wide = CHANGES.pivot(index="date", columns="ticker", values="sector")
    wide.to_csv(tmp_path / "wide.csv")
    CHANGES[::-1].to_csv(tmp_path / "long.csv", index=False)
    for given in (CHANGES, wide, *tmp_path.iterdir()):
        market = bl.Market(DAILY, categories={"sector": given})
        seen = market.history().category("sector").fillna("")
        assert seen.loc["2001-02-09"].tolist() == ["Energy", "Financials", "", ""]
        assert seen.loc["2001-03-30"].tolist() == ["Energy", "Financials", "Financials", ""]
        assert seen.loc["2001-04-02"].tolist() == ["Energy", "Real Estate", "Financials", ""]
        assert [event.kind for event in market.events] == ["no_label"]
    earlier = market.history("2001-03")
    assert earlier.past.category_labels == {"sector": ("Energy", "Financials")}
    cut = bl.Market(DAILY[:"2001-03"], categories={"sector": CHANGES[:3]})
    assert MarketDigests(cut.panel).overall() == MarketDigests(market.panel.head(len(cut.dates))).overall()


def test_labels_that_differ_are_kept_apart_and_near_misses_are_named():
    prices = random_prices(0, 16, 20)
    labels = dict(
        zip(prices, ["Industrials"] * 11 + ["Industries", "A+", "A-", "Tier 1", "Tier 2"], strict=True)
    )
    market = bl.Market(prices, categories={"kind": labels})
    assert market.history().category("kind").iloc[-1].to_dict() == labels
    assert [event.kind for event in market.events] == ["similar_labels"]
    mended = bl.Market(prices, categories={"kind": labels}, category_aliases={"Industries": "Industrials"})
    assert len(mended.panel.category_labels["kind"]) == 5 and not mended.events


def test_one_long_file_gives_volumes_and_categories(tmp_path):
    long = pd.concat({"close": DAILY.stack(), "volume": SHARES.stack()}, axis=1).rename_axis(
        ["date", "ticker"]
    )
    long.assign(sector=long.index.get_level_values(1).map(SECTORS)).to_csv(tmp_path / "stocks.csv")
    (tmp_path / "study.toml").write_text(
        '[market]\nkind = "Files"\nprices = "stocks.csv"\nvolumes_column = "volume"\nvolumes_in = "shares"\n'
        'category_columns = ["sector"]\ncategories = { country = { A0 = "NA", A1 = "US" } }\n'
        '[strategies.equal]\nkind = "Hold"\nbenchmark = { kind = "EqualWeight" }\n'
    )
    history = bl.load_study(tmp_path / "study.toml").source.load().history()
    assert history.category("sector").iloc[-1].to_dict() == SECTORS
    assert history.category("country").iloc[-1].dropna().tolist() == ["NA", "US"]
    assert_allclose(history.volumes, SHARES * DAILY, rtol=1e-6)


@bl.component
class LiquidEnergy:
    def forecast(self, history):
        assert history.volumes.index[-1] == history.category("sector").index[-1] == history.date
        return (history.category("sector").iloc[-1] != "Financials") * history.volumes.iloc[-1].rank() / 50


def test_a_forecaster_sees_each_dates_volumes_and_categories():
    market = bl.Market(DAILY, volumes=SHARES * DAILY, categories={"sector": CHANGES})
    study = bl.Study({"s": bl.MeanVariance(bl.Sample(20), forecasts=[LiquidEnergy()])})
    views = study.run(market).forecasts.query("asset == 'A1'").set_index("date").value
    assert (views[:"2001-03"] == 0).all() and (views["2001-04":] > 0).all()
    assert study.audit(market, dates=1, replay=False).passed


def test_the_audit_scrambles_later_volumes_and_categories():
    from blresearch.study.audit import _scrambled

    panel = bl.Market(DAILY, volumes=SHARES * DAILY, categories={"sector": CHANGES}).panel
    mixed = _scrambled(panel, 20, np.random.default_rng(0))
    assert MarketDigests(mixed.head(21)).overall() == MarketDigests(panel.head(21)).overall()
    assert (mixed.volumes[21:] != panel.volumes[21:]).all()
    assert (mixed.categories["sector"][21:] != panel.categories["sector"][21:]).any()


def test_simulated_extras_leave_the_other_draws_alone():
    plain, rich = (
        bl.Simulated(assets=9, years=2, listings=0.3, volumes=each).load() for each in (False, True)
    )
    assert_array_equal(plain.returns, rich.returns)
    assert_allclose(plain.caps * 5e7, rich.caps)
    styled = bl.Simulated(assets=9, years=2, listings=0.3, sectors=3, styles=2).load()
    assert_array_equal(plain.history().signal("analyst"), styled.history().signal("analyst"))


def test_simulated_sectors_and_styles_drive_returns():
    plain, rich = (
        bl.Simulated(assets=60, years=4, signals=False, **extra).load()
        for extra in ({}, {"sectors": 3, "styles": 1})
    )
    history, added = rich.history(), (rich.returns - plain.returns).iloc[500]
    exposures = pd.get_dummies(history.category("sector").iloc[-1], dtype=float)
    exposures["style"] = history.signal("style1").iloc[500]
    assert_allclose(exposures @ np.linalg.lstsq(exposures, added)[0], added, atol=1e-12)
    assert (rich.returns - plain.returns).std().mean() * 252**0.5 == pytest.approx(
        np.hypot(0.1, 0.04), rel=0.1
    )


def test_a_full_market_keeps_about_thirty_bytes_a_cell():
    panel = (
        bl.Simulated(assets=100, years=4, signals=False, sectors=10, styles=3, volumes=True, listings=0.2)
        .load()
        .panel
    )
    assert sum(each.nbytes for each in panel.arrays().values()) < 31 * panel.excess.size


def test_the_index_members(shared):
    folder = shared / "data/panels"
    market = bl.Files(
        folder / "index_members_prices_volumes.parquet",
        volumes_column="volume",
        volumes_in="shares",
        categories={"sector": folder / "index_members_sectors.csv"},
        category_aliases={"Industries": "Industrials"},
    ).load()
    assert [market.history(year).category("sector").iloc[-1].nunique() for year in ("2015", "2017")] == [
        10,
        11,
    ]
    assert 1e9 < market.volumes["AAPL"].median() < 1e10
