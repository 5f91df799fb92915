"""`evaluate`, against plain pandas."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markets import random_prices
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import blresearch as bl
from blresearch.cli import main

PRICES = random_prices(1, 20, 160, "B")
PRICES.iloc[:30, 0] = np.nan
RANDOM = np.random.default_rng(0)


def table():
    return pd.DataFrame(RANDOM.normal(size=PRICES.shape), PRICES.index, PRICES.columns)


def ahead(bars, lag=1):
    return (PRICES.shift(-bars - lag) / PRICES.shift(-lag) - 1).where(PRICES.notna())


GOOD = (100 * ahead(1) + 6 * table()).fillna(0)
MODELS = {
    "good": GOOD,
    "copy": 3 * GOOD + 1,
    "tied": table().round().mask(table() > 1),
    "<b>late": table().iloc[60:],
}
MARKET = bl.Market(PRICES, signals={"good": GOOD})
EVALUATION = bl.evaluate(MODELS, MARKET, [5, 1], quantiles=4)
SUMMARY = EVALUATION.summary.set_index(["model", "horizon"])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("bars", [1, 5])
def test_ics_are_pandas(name, bars):
    returns = ahead(bars).dropna(how="all")
    expected = MODELS[name].corrwith(returns, axis=1, method="spearman", drop=True).dropna()
    found = EVALUATION.ic.query(f"model == @name and horizon == '{bars}'")
    assert found.date.tolist() == expected.index.tolist()
    assert_allclose(found.rank_correlation, expected, atol=1e-12)
    assert SUMMARY.rank_correlation[name, str(bars)] == pytest.approx(expected.mean())


def test_quantiles_turnover_coverage_and_decay_are_pandas():
    scores = MODELS["<b>late"]
    buckets = scores.apply(lambda row: pd.qcut(row, 4, labels=False) + 1, axis=1)
    returns = ahead(5).loc[scores.index]
    over = returns.sub(returns.mean(axis=1), axis=0) * 252 / 5
    expected = [over[buckets == number].mean(axis=1).mean() for number in range(1, 5)]
    assert_allclose(EVALUATION.quantiles.query("model == '<b>late' and horizon == '5'")["return"], expected)
    row = SUMMARY.loc["<b>late", "5"]
    assert row.spread == pytest.approx(expected[-1] - expected[0])
    assert row.turnover == pytest.approx(
        ((buckets != buckets.shift()) & buckets.isin([1, 4]))[1:-1].sum(axis=1).mean() / 10
    )
    assert row.autocorrelation == pytest.approx(
        scores.corrwith(scores.shift(), 1, method="spearman")[:-1].mean()
    )
    covered = MODELS["tied"].where(PRICES.notna()).count(axis=1) / PRICES.count(axis=1)
    assert SUMMARY.coverage["tied", "1"] == pytest.approx(covered[:-1].mean())
    late = scores.corrwith(ahead(1, 4).dropna(how="all"), axis=1, method="spearman").mean()
    assert EVALUATION.decay.query(
        "model == '<b>late' and delay == 3"
    ).rank_correlation.item() == pytest.approx(late)


def test_the_residual_ic_is_that_of_what_the_others_leave():
    models = {"a": MODELS["<b>late"], "b": MODELS["<b>late"] + GOOD.iloc[60:] / 6}
    found = bl.evaluate(models, MARKET, 1)
    one, other = ((each.rank(axis=1) - 10.5).iloc[:-1] for each in models.values())
    likeness = one.stack().corr(other.stack())
    residual, returns = other - likeness * one, ahead(1).iloc[60:-1].rank(axis=1) - 10.5
    added = (
        (residual * returns).dropna().mean(axis=None)
        / residual.stack().std(ddof=0)
        / returns.stack().std(ddof=0)
    )
    assert found.correlations.correlation[0] == pytest.approx(likeness, abs=1e-5)
    assert found.summary.added_rank_correlation[1] == pytest.approx(added, abs=1e-5)
    assert SUMMARY.added_rank_correlation["copy", "1"] == 0 and SUMMARY.t_statistic["copy", "1"] > 4
    assert SUMMARY.status[:, "1"].tolist() == ["earned", "redundant", "unproven", "unproven"]
    assert "held by 'good') is redundant" in EVALUATION.verdict()


def test_every_way_of_giving_a_signal_agrees(tmp_path):
    GOOD.assign(OTHER=1.0).to_csv(tmp_path / "good.csv")
    ways = ["good", GOOD.stack(), tmp_path / "good.csv", bl.ForecastTable(GOOD)]
    found = bl.evaluate(dict(enumerate(ways)), MARKET, 1).summary.rank_correlation
    assert_allclose(found, [SUMMARY.rank_correlation["good", "1"]] * 4)


def test_timing_views_baskets_and_leaks():
    models = {"leak": ahead(1), "timing": ahead(1)[["A3"]], "basket": bl.Score("good", basket=0.2, window=20)}
    found = bl.evaluate(models, MARKET, 1)
    assert found.summary.too_good.tolist() == [True, True, False] and "too good" in found.verdict()
    assert found.summary.spread.notna().tolist() == [True, False, False]


def test_a_delisting_return_counts():
    returns = random_prices(3, 5, 12).pct_change().iloc[1:]
    returns.iloc[5, 0], returns.iloc[6:, 0] = -1.0, np.nan
    scores = pd.DataFrame([[5.0, 4, 3, 2, 1]] * 11, returns.index, returns.columns)
    found = bl.evaluate(scores, bl.Market(returns=returns), "3m").ic.set_index("date").spread
    assert found[returns.index[3]] == pytest.approx(-4 * (1 + returns.A4.iloc[4:7]).prod())


def test_every_chart_draws():
    for name in (name for name in dir(EVALUATION.plot) if not name.startswith(("_", "groups"))):
        assert getattr(EVALUATION.plot, name)().data
    trace = EVALUATION.plot.ic("good").data[1]
    assert trace.x[0] == SUMMARY.rank_correlation["good", "5"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.evaluate([], MARKET, 1), "no model"),
        (lambda: bl.evaluate("god", MARKET, 1), "Did you mean 'good'"),
        (lambda: bl.evaluate("good", PRICES, 1), "needs a Market"),
        (lambda: bl.evaluate("good", MARKET), "horizon 12m"),
        (lambda: bl.evaluate("good", MARKET, "soon"), "not a span"),
        (lambda: bl.evaluate("good", MARKET, 1, quantiles=1), "quantiles"),
        (lambda: bl.evaluate(bl.Momentum(), MARKET, 1), "has no forecast"),
        (lambda: EVALUATION.plot.quantiles("1y"), "no horizon"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(bl.Error, match=message):
        call()


def test_saving_replaces_only_an_evaluation(tmp_path):
    for _ in range(2):
        EVALUATION.save(tmp_path)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "summary.parquet"), EVALUATION.summary)
    assert "<b>late" not in (tmp_path / "evaluation.html").read_text(encoding="utf-8")
    other = bl.evaluate("good", MARKET, 1)
    with pytest.raises(bl.StorageError, match="overwrite=True"):
        other.save(tmp_path)
    assert len(pd.read_parquet(tmp_path / "summary.parquet")) == 8
    other.save(tmp_path, overwrite=True)
    assert len(pd.read_parquet(tmp_path / "summary.parquet")) == 1
    PRICES.to_parquet(tmp_path / "ic.parquet")
    with pytest.raises(bl.StorageError, match="did not write"):
        EVALUATION.save(tmp_path, overwrite=True)


def test_a_saved_evaluation_names_no_folder(tmp_path):
    (GOOD / 100).to_csv(path := tmp_path / "good.csv")
    models = [bl.ForecastTable(path, units=units) for units in ("excess", "total")]
    bl.evaluate(models, MARKET, 1).save(tmp_path / "saved")
    texts = [pd.read_parquet(each).to_csv() for each in (tmp_path / "saved").glob("*.parquet")]
    text = "".join([*texts, (tmp_path / "saved/evaluation.html").read_text(encoding="utf-8")])
    assert "good.csv" in text and tmp_path.name not in text


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(
        '[market]\nkind = "Simulated"\nyears = 7\nfrequency = "monthly"\n'
        '[strategies.bl]\nkind = "BlackLitterman"\n'
        'views = [{ kind = "Momentum" }, { kind = "Score", source = "analyst" }]\nablate = true'
    )
    study, source = bl.load_study("s.toml")
    bl.Study({"held": bl.Hold(bl.EqualWeight())}).run(source, "run")
    calls = {"--horizon 1m": 0, "--horizon 1m,3m": 1, "--horizon 1m,3m --overwrite": 0, "--out run": 1}
    for arguments, code in calls.items():
        with pytest.raises(SystemExit) as stopped:
            main(["evaluate", "s.toml", *arguments.split()])
        assert stopped.value.code == code
    printed = capsys.readouterr()
    assert "Over 3m" in printed.out and "holds the tables of a run" in printed.err
    expected = bl.evaluate(study.strategies["bl"].views, source, ["1m", "3m"]).summary
    pd.testing.assert_frame_equal(pd.read_parquet("evaluations/s/summary.parquet"), expected)


def test_an_evaluation_of_version_0_2_is_known_as_one(tmp_path):
    """format_1/ is as that version saved it, less its page. Never write it again."""
    folder = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "old")
    for path in folder.iterdir():
        assert set(pd.read_parquet(path)) <= set(getattr(EVALUATION, path.stem))
    with pytest.raises(bl.StorageError, match="different evaluation"):
        EVALUATION.save(folder)
    EVALUATION.save(folder, overwrite=True)
    assert "status" in pd.read_parquet(folder / "summary.parquet")


@pytest.mark.parametrize(("cuts", "groups"), [([1.0], [1, 5]), ([-1.6, 0.2], [1, 3, 5])])
def test_a_discrete_signal_keeps_its_own_groups(cuts, groups):
    draws = np.random.default_rng(1).normal(size=PRICES.shape)
    signal = pd.DataFrame(np.digitize(draws, cuts), PRICES.index, PRICES.columns).where(PRICES.notna())
    found = bl.evaluate({"rating": signal}, MARKET, 1)
    signal = signal[signal.nunique(axis=1) > 1].reindex(signal.index)
    high, low = signal.eq(signal.max(axis=1), axis=0), signal.eq(signal.min(axis=1), axis=0)
    spread = 252 * (ahead(1)[high].mean(axis=1) - ahead(1)[low].mean(axis=1))
    assert found.summary.spread.item() == pytest.approx(spread.mean())
    new = sum((leg & ~leg.shift(fill_value=False)).sum(axis=1) / leg.sum(axis=1) for leg in (high, low)) / 2
    assert found.summary.turnover.item() == pytest.approx(new[signal.shift().notna().any(axis=1)][:-1].mean())
    over = 252 * ahead(1).sub(ahead(1).mean(axis=1), axis=0)
    assert found.quantiles["quantile"].tolist() == groups
    assert_allclose(
        found.quantiles["return"], [over[signal == at].mean(axis=1).mean() for at in range(len(groups))]
    )


def test_a_signal_that_is_mostly_zero_has_a_spread_on_every_date():
    signal = (table() - 0.5).clip(lower=0)
    found = bl.evaluate({"events": signal}, MARKET, 1)
    assert found.ic.spread.notna().all() and found.quantiles["quantile"].iloc[[0, -1]].tolist() == [1, 5]


def test_the_half_life_is_that_of_the_fitted_exponential_and_has_an_interval():
    random, dates = np.random.default_rng(2), pd.date_range("2000-01-31", periods=200, freq="ME")
    signal = pd.DataFrame(random.normal(size=(200, 60)), dates).add_prefix("A").ewm(halflife=6).mean()
    returns = 0.05 * (0.6 * signal.shift().fillna(0) + random.normal(size=signal.shape))
    found = bl.evaluate({"slow": signal}, bl.Market(returns=returns), "1m")
    fit = curve_fit(
        lambda x, size, life: size * 0.5 ** (x / life), found.decay.years, found.decay.rank_correlation
    )
    row = found.summary.iloc[0]
    assert row.half_life == pytest.approx(fit[0][1], rel=0.03)
    assert 0.25 < row.half_life_low < 0.5 < row.half_life_high < 1
    seasonal = pd.DataFrame(random.normal(size=signal.shape), dates, signal.columns)
    returns = 0.01 * (seasonal.shift(1, fill_value=0) + seasonal.shift(13, fill_value=0)) + returns
    row = bl.evaluate({"seasonal": seasonal}, bl.Market(returns=returns), "1m").summary.iloc[0]
    assert row.status == "earned" and np.isnan(row.half_life)
    assert SUMMARY.half_life["good", "1"] < 1 / 252
