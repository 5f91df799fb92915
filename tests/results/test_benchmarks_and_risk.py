"""A benchmark's name means one series, and realised risk means one figure, wherever they are shown."""

import html
import itertools
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.analysis.inference.risk import over_limit
from blresearch.present.report.page import page_html
from blresearch.present.wording import component


def market(bars=110):
    """Six assets with a high premium, whose risk trebles half-way. One lists late."""
    random = np.random.default_rng(11)
    shocks = random.normal(0, 0.02, (bars, 1)) + random.normal(size=(bars, 6)) * np.linspace(0.01, 0.04, 6)
    shocks[bars * 2 // 3 :] *= 3
    shocks[:40, 5] = np.nan
    dates = pd.date_range("2001-01-31", periods=bars, freq="ME")
    return bl.Market(returns=pd.DataFrame(0.025 + shocks, dates, list("abcdef")), cash_rate=0.03)


def tilted(window, prior, **limits):
    views = [bl.View({"a": 1, "e": -1}, 0.3, confidence=0.9)]
    return bl.BlackLitterman(bl.Sample(window), prior, views, constraints=bl.Constraints(**limits))


def fixed(*weights):
    return bl.FixedWeights(pd.Series(weights, list("ab")))


STRATEGIES = {
    "drifting": bl.Hold(bl.RiskParity(), bl.Sample(36), buy_and_hold=True),
    "rp": bl.Hold(bl.RiskParity(), bl.Sample(36)),
    "long": tilted(36, bl.RiskParity(), max_tracking_error=0.02, calibrate=False),
    "short": tilted(12, bl.RiskParity(), max_tracking_error=0.5),
    "equal long": tilted(36, bl.EqualWeight(), max_volatility=0.1, fully_invested=False, calibrate=False),
    "equal short": tilted(12, bl.EqualWeight()),
    "least": bl.MinimumVariance(bl.Sample(24)),
    "least against a": bl.MinimumVariance(bl.Sample(24), benchmark=fixed(1.0, 0.0)),
    "mostly b": bl.Hold(fixed(0.1, 0.9)),
    "geared": bl.Hold(bl.FixedWeights({"a": -39, "e": 40})),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    bl.Study(STRATEGIES, baseline="geared").run(market(), path)
    return path


@pytest.fixture(scope="module")
def result(folder):
    return bl.load_result(folder)


def assert_names_match_returns(names, returns):
    for one, other in itertools.combinations(names.index, 2):
        same = (returns[one] - returns[other]).abs().max() < 1e-12
        assert (names[one] == names[other]) == same, (one, other)


def test_benchmarks_have_one_name_if_and_only_if_they_have_the_same_returns(folder, result):
    names = pd.read_parquet(folder / "summary.parquet").set_index("strategy").benchmark
    assert_names_match_returns(names, result.wide("benchmark_return"))
    assert names["short"] == "RiskParity under Sample(window=12)" and names["equal long"] == "EqualWeight"
    assert result.summary().benchmark.to_dict() == names.to_dict()


def test_active_weights_are_measured_from_the_very_benchmark(result):
    assert result.holdings("long").attrs["benchmark"] == "rp"
    assert result.holdings("short").attrs["benchmark"] is None


def test_the_verdict_and_the_page_name_each_strategy_s_own_benchmark(result):
    table, summary = result.compare(metric="information_ratio"), result.summary()
    best = table.information_ratio.idxmax()
    assert f"its benchmark {component(summary.benchmark[best])!r}" in result.verdict().split("\n")[0]
    assert "have different benchmarks" in result.verdict()
    # These two have the same returns, and different benchmarks.
    assert_allclose(table.benchmark_difference.dropna(), table.information_ratio.dropna())
    assert result.comparison.same_as["least against a"] == "least" and table.same_as.isna().all()
    page = html.unescape((result.folder / "report.html").read_text(encoding="utf-8"))
    assert "against the benchmark in each row" in page and component(summary.benchmark["short"]) in page


def assert_one_realised_risk(result):
    risks, returns = result.risk_ratios(), result.returns
    for kind, series in (("volatility", returns), ("tracking_error", result.active_returns)):
        realised = risks[f"realised_{kind}"].dropna()
        assert len(realised) > 4
        assert_allclose(realised, np.sqrt(12) * series[realised.index].std())
        assert_allclose(realised, result.summary()[kind][realised.index])
        claims = result.wide(f"claimed_{kind}", "diagnostics").loc[result.trade_dates < returns.index[-1]]
        ratios = realised / np.sqrt((claims[realised.index] ** 2).mean())
        assert_allclose(risks[f"{kind}_ratio"].dropna(), ratios)


def test_realised_risk_is_the_summary_s_everywhere(result):
    assert_one_realised_risk(result)
    whole = result.subperiods(parts=1).set_index("strategy").volatility
    assert_allclose(whole.drop("geared"), result.summary().volatility.drop("geared"))


def limited(excess, benchmark=None):
    """A limit on tracking error that binds, in a market whose risk the model puts `excess` times too low."""
    dates = pd.date_range("2001-01-31", periods=240, freq="ME")
    shocks = pd.DataFrame(np.random.default_rng(2).normal(size=(240, 2)), dates, ["a", "e"])
    spread = (shocks.a - shocks.e).iloc[13:].std() / np.sqrt(2)  # Over the bars that are held.

    class Fixed:
        warmup = 12

        def covariance(self, history):
            return pd.DataFrame(np.eye(2) * 12 * (0.04 * spread / excess) ** 2, ["a", "e"], ["a", "e"])

    limits = bl.Constraints(max_tracking_error=0.02, calibrate=False)
    strategy = bl.BlackLitterman(
        Fixed(), bl.EqualWeight(), [bl.View({"a": 1, "e": -1}, 0.3)], constraints=limits
    )
    strategies = {"s": strategy, "a": bl.Hold(bl.FixedWeights({"a": 1}))}
    return bl.Study(strategies, benchmark=benchmark).run(bl.Market(returns=0.005 + 0.04 * shocks))


@pytest.mark.parametrize("benchmark", [None, "a"])
def test_only_a_breach_that_chance_does_not_explain_is_flagged(benchmark):
    slight, gross = limited(1.04, benchmark), limited(1.5, benchmark)
    row = slight.risk_ratios().loc["s"]
    assert row.realised_tracking_error > 0.0205 and not row.tracking_error_breached
    assert "its limit" not in slight.verdict() and "breached" not in repr(slight)
    row = gross.risk_ratios().loc["s"]
    assert row.tracking_error_breached and not row.volatility_breached
    assert (
        f"'s' realised a tracking error of {row.realised_tracking_error:.2%} against 'equal weights', "
        "above its limit of 2% by more than chance would explain."
    ) in gross.verdict()


def test_breaches_are_seldom_named_in_a_grid_that_keeps_to_its_limits():
    returns = np.random.default_rng(4).normal(size=(150, 12, 120))
    named = [over_limit(each.std(axis=1, ddof=1), each**2).any() for each in returns]
    assert np.mean(named) < 0.05
    assert np.mean([over_limit(1.5 * each.std(axis=1), each**2) for each in returns[:10]]) > 0.9


def test_a_holding_period_s_realised_risk_is_the_summary_s_over_its_bars():
    result = bl.Study({"s": STRATEGIES["long"]}, rebalance="12m").run(market())
    rows, active = result.diagnostics, result.active_returns.s
    periods = active.groupby(rows.trade_date.dropna().searchsorted(active.index) - 1)
    assert_allclose(rows.realised_tracking_error.dropna(), (np.sqrt(12) * periods.std()).dropna())
    assert_allclose(rows.rms_active_return.dropna(), periods.agg(lambda held: np.sqrt(12 * (held**2).mean())))


def test_a_ruined_strategy_has_no_annual_turnover_or_cost(result):
    missing = result.summary()[["turnover", "cost"]].isna()
    assert missing.loc["geared"].all() and not missing.drop("geared").any(axis=None)
    with pytest.raises(bl.Error, match="no annual cost"):
        result.plot.costs("geared")


def test_a_limit_is_judged_against_the_benchmark_that_it_refers_to():
    strategies = {"long": STRATEGIES["long"], "mostly b": STRATEGIES["mostly b"]}
    alone, other = (bl.Study(strategies, benchmark=name).run(market()) for name in (None, "mostly b"))
    row = other.risk_ratios().loc["long"]
    assert row.realised_tracking_error == pytest.approx(alone.summary().tracking_error["long"])
    assert row.benchmark == "RiskParity" and other.summary().benchmark["long"] == "mostly b"


def test_a_strategy_that_is_ruined_at_once_has_a_date_on_its_axis():
    geared = {"geared": bl.Hold(bl.FixedWeights({"a": 1001, "e": -1000})), "other": STRATEGIES["geared"]}
    returns = pd.DataFrame({"a": -0.01, "e": 0.01}, pd.date_range("2001-01-31", periods=9, freq="ME"))
    result = bl.Study(geared).run(bl.Market(returns=returns + np.linspace(0, 0.01, 9)[:, None]))
    assert result.plot.holdings("geared").layout.xaxis.tickvals == ("2001-01-31",)


def test_a_folder_with_shared_names_and_leads_over_a_ruin_is_restated(folder, tmp_path):
    """As releases up to 0.2.0 stored them."""
    old = shutil.copytree(folder, tmp_path / "old")
    edits = {
        "summary": lambda rows: rows.assign(
            benchmark=rows.benchmark.str.replace(r" (under|#).*", "", regex=True)
        ),
        "risk_ratios": lambda rows: rows.assign(realised_volatility=0.2, realised_tracking_error=0.017),
        "comparison": lambda rows: rows.assign(sharpe=rows.sharpe.fillna(-5.7), ce_difference=159.71),
    }
    for name, edit in edits.items():
        stored = pq.read_table(old / f"{name}.parquet")
        pq.write_table(pa.Table.from_pandas(edit(stored.to_pandas()), stored.schema), old / f"{name}.parquet")
    result = bl.load_result(old)
    assert_names_match_returns(result.summary().benchmark, result.wide("benchmark_return"))
    assert_one_realised_risk(result)
    assert result.comparison.ce_difference.isna().all() and "15971" not in page_html(
        result, result.comparison
    )
