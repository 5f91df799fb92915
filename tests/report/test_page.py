"""Every legitimate study gets a report, however odd it is."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import FREE, market_of, random_prices, with_holes

import blresearch as bl
from blresearch.present.columns import Column
from blresearch.present.document import Section, TableBlock, Text, render_page, write_page
from blresearch.present.report import summary_html, write_report
from blresearch.present.report.page import page_html
from blresearch.present.tables import frame_table
from blresearch.results.tables import StoredTables

pytestmark = pytest.mark.filterwarnings("error")

EQUAL = bl.Hold(bl.EqualWeight())
SHORT = bl.Sample(window=12)


def bayes(*views, **options):
    return bl.BlackLitterman(covariance=SHORT, prior=bl.EqualWeight(), views=list(views), **options)


def crashed(row):
    prices = random_prices(assets=3, bars=50)
    prices.iloc[row:, 0] *= 0.2
    return bl.Market(prices)


RECKLESS = bayes(bl.View({"A0": 1}, 0.9, confidence=1), constraints=FREE)
PLAIN = bl.Market(random_prices(bars=50))
FLAT = bl.Market(returns=random_prices(assets=2, bars=40) * 0 + 0.001)
# Strategies, their market, charts that must be there, and charts that must not.
CASES = {
    "one hold": ({"a": EQUAL}, PLAIN, "wealth stacked", "differences confidence risk"),
    "one asset": (
        {"a": bayes(bl.Momentum()), "b": EQUAL},
        bl.Market(random_prices(assets=1)),
        "confidence",
        "",
    ),
    "one bar": ({"a": EQUAL, "b": bayes()}, bl.Market(random_prices(bars=14)), "wealth", "rolling_sharpe"),
    "no views": ({"a": bayes()}, PLAIN, "risk", "confidence scorecard"),
    "a basket": ({"a": bayes(bl.View({"A0": 1, "A1": -1}, 0.02))}, PLAIN, "confidence attribution", ""),
    "identical": ({"a": bayes(), "b": bayes(), "c": EQUAL}, PLAIN, "wealth subperiods", ""),
    "all ruined": ({"a": RECKLESS}, crashed(40), "wealth drawdown timeline", "risk_return"),
    "ruined at once": ({"a": RECKLESS}, crashed(13), "wealth drawdown", ""),
    "baseline ruined": ({"a": RECKLESS, "b": bayes()}, crashed(20), "wealth risk_return", ""),
    "baseline ruined at once": ({"a": RECKLESS, "b": bayes()}, crashed(13), "wealth risk_return", ""),
    "ruin in a grid": (bl.grid("g", RECKLESS, {"views.0.confidence": [0, 1]}), crashed(40), "heatmap", ""),
    "grid of one": (bl.grid("g", bayes(), {"tau": [0.1]}), PLAIN, "wealth", "heatmap"),
    "no risk": ({"a": EQUAL, "b": EQUAL}, FLAT, "wealth", "subperiods"),
    "numbered assets": (
        {
            "a": bayes(bl.Momentum(), constraints=FREE),
            "b": bl.MeanVariance(covariance=bl.LedoitWolf(window=12)),
        },
        bl.Market(random_prices(assets=14, bars=40).set_axis(range(14), axis=1)),
        "largest",
        "",
    ),
    "holes": (
        {"a": bayes(bl.View({"A1": 1}, 0.02), bl.Reversal()), "b": EQUAL, "c": bl.BestOf(["a", "b"], "1m")},
        market_of(with_holes(random_prices(bars=400, freq="B"))),
        "timeline",
        "",
    ),
    "many views": ({"a": bayes(*(bl.View({"A0": 1}, n / 1000) for n in range(40)))}, PLAIN, "confidence", ""),
}


@pytest.mark.parametrize(("strategies", "market", "present", "absent"), CASES.values(), ids=CASES)
def test_odd_studies(strategies, market, present, absent, tmp_path, contents):
    result = bl.Study(strategies, cost_bps=0 if market is FLAT else 10).run(market, tmp_path)
    markup, charts = contents(tmp_path / "report.html")
    assert set(present.split()) <= set(charts) and not set(absent.split()) & set(charts)
    assert not re.search(r"\b(nan|NaT|None|inf)\b", markup + summary_html(result))
    methods = {
        "stacked": "weights",
        "largest": "holdings",
        "timeline": "events",
        "gross_and_net": "exposure",
    }
    for chart in set(charts) - {"differences"}:
        assert getattr(result.plot, methods.get(chart, chart))().data


@settings(max_examples=12)
@given(
    bars=st.integers(14, 30),
    assets=st.integers(1, 3),
    rebalance=st.sampled_from([1, 5]),
    chosen=st.sets(st.integers(0, 3), min_size=1),
    seed=st.integers(0, 99),
)
def test_short_studies(bars, assets, rebalance, chosen, seed, tmp_path_factory):
    pool = [EQUAL, RECKLESS, bayes(bl.Reversal()), bl.MeanVariance(covariance=SHORT, constraints=FREE)]
    study = bl.Study({f"s{number}": pool[number] for number in chosen}, rebalance=rebalance)
    result = study.run(bl.Market(random_prices(seed, assets, bars + rebalance)))
    path = tmp_path_factory.mktemp("short") / "report.html"
    write_report(result, result.compare(), path)
    assert path.read_text(encoding="utf-8").count('role="tabpanel"') == len(chosen)


def test_failed_strategies_are_named(tmp_path, contents):
    impossible = bayes(constraints=bl.Constraints(max_weight=0.01))
    with pytest.raises(bl.Error):
        bl.Study({"<fine>": EQUAL, "<broken>": impossible}, baseline="<broken>").run(PLAIN, tmp_path)
    markup, _ = contents(tmp_path / "unfinished/report.html")
    assert "1 of the study&#39;s strategies failed" in markup and "<p>&lt;broken&gt;: " in markup


def test_the_table_and_assumptions_hold_the_run_s_figures(tmp_path, contents):
    costs = {f"A{number}": 5.0 + number for number in range(6)}
    study = bl.Study(
        {"a": bayes(bl.Momentum(), confidence=bl.HeLitterman()), "b": EQUAL}, "1q", cost_bps=costs
    )
    result = study.run(bl.Market(random_prices()), tmp_path)
    markup, _ = contents(tmp_path / "report.html")
    cells = re.findall(
        r"<td[^>]*>(.*?)</td>",
        re.search(r'class="name">a<.*', markup.partition('id="comparison"')[2])[0].replace("−", "-"),
    )
    row = result.compare().loc["a"]
    assert cells[5:9] == [
        f"{row.sharpe:.2f}",
        f"{row.sharpe_difference:+.2f}",
        f"{row.sharpe_low:+.2f} to {row.sharpe_high:+.2f}",
        f"{row.sharpe_pvalue_adjusted:.3f}",
    ]
    assert "Every 3 months" in markup and "5 to 10 bp by asset" in markup
    assert markup.index('class="verdict"') < markup.index("<figure") < markup.index("<table")


def test_big_tables_are_read_only_for_featured_strategies(tmp_path, monkeypatch):
    base = bayes(bl.Momentum(), confidence=bl.Idzorek(0.1), constraints=FREE)
    strategies = bl.grid("g", base, {"confidence.confidence": np.arange(1, 41) / 1000}) | {"b": EQUAL}
    result = bl.Study(strategies).run(PLAIN, tmp_path)
    reads, read = [], StoredTables.read

    def counted(self, name, strategy=None, *columns):
        reads.append((name, strategy))
        return read(self, name, strategy, *columns)

    monkeypatch.setattr(StoredTables, "read", counted)
    write_report(result, result.comparison, tmp_path / "again.html")
    reads = pd.DataFrame(reads, columns=["table", "strategy"])
    assert set(reads.table[reads.strategy.isna()]) <= {
        "summary",
        "returns",
        "diagnostics",
        "scorecard",
        "view_scorecard",
        "risk_ratios",
        "events",
        "market",
        "forecasts",
        "importances",
        "categories",
    }
    assert (
        reads.strategy.nunique() <= 6
        and not reads.dropna().query("table != 'diagnostics'").duplicated().any()
    )


def test_a_weak_confidence_set_does_not_contradict_a_real_lead():
    result = bl.Study({"a": bayes(), "b": bl.MeanVariance(SHORT), "c": bl.MinimumVariance(SHORT)}).run(PLAIN)
    table = result.compare().assign(in_confidence_set=True, mcs_pvalue=0.5)
    page = page_html(result, table.assign(sharpe_pvalue_adjusted=0.001))
    assert "as the best" not in page and "Could be best" not in page
    assert "Could be best" in page_html(result, table.assign(in_confidence_set=[True, True, False]))


def test_a_page_of_another_kind_has_the_look_and_no_plotly_without_charts(tmp_path):
    frame = pd.DataFrame({"t": [2.5, np.nan], "none": np.nan}, ["<a>", "b"])
    columns = {name: Column(name.upper(), ".1f") for name in ("t", "none", "absent")}
    blocks = [Text("1 < 2"), None, TableBlock(frame_table(frame, "Model", columns))]
    write_page(tmp_path / "page.html", render_page("Title", "", [Section("one", "One", blocks), None]))
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert len(page) < 50_000 and "1 &lt; 2" in page and "&lt;a&gt;" in page and "<nav>" not in page
    assert re.findall(r'<th scope="col"[^>]*>(\w+)', page) == ["Model", "T"]


def test_the_notebook_summary_is_short_and_plain_text():
    names = ["<b>A&B</b>", "$x$", *(f"s{number}" for number in range(30))]
    html = bl.Study(dict.fromkeys(names, EQUAL)).run(PLAIN)._repr_html_()
    assert "&lt;b&gt;A&amp;B&lt;/b&gt;" in html and "mathjax_ignore" in html and "<script" not in html
    assert html.count("<tr") == 21 and "12 more" in html


@pytest.mark.parametrize(("pvalue", "bold"), [(0.0498, True), (0.05, False)])
def test_a_p_value_is_bold_only_where_the_verdict_rules_out_luck(pvalue, bold):
    result = bl.Study({"equal": EQUAL, "least": bl.MinimumVariance(covariance=SHORT)}).run(PLAIN)
    page = page_html(result, result.compare().assign(sharpe_pvalue_adjusted=pvalue))
    assert (f'data-value="{pvalue}" class="strong"' in page) == bold
    assert 'title="Compound annual growth, after costs. In percent a year."' in page
