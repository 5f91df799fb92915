"""Capital market assumptions as the prior or as views, and cash as one side of a view."""

import pandas as pd
import pytest
from markets import random_prices
from numpy.testing import assert_allclose

import blresearch as bl

MARKET = bl.Market(random_prices(2, 3, 90), cash_rate=0.01)
EXCESS = MARKET.returns.sub(MARKET.cash_returns, axis=0).tail(60)
DRAG = 12 * EXCESS.var() / 2
TOTAL = pd.Series({"A0": 0.07, "A1": 0.05, "A2": 0.06})
DAY = MARKET.dates[-5]


def table(values, **columns):
    return pd.DataFrame({"date": DAY, "asset": list(values), "value": list(values.values()), **columns})


def today(prior=None, views=(), **options):
    strategy = bl.BlackLitterman(
        bl.Sample(60), bl.EqualWeight() if prior is None else prior, views, **options
    )
    return bl.Study({"s": strategy}).allocate(MARKET)


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("geometric", [False, True])
@pytest.mark.parametrize(
    ("rows", "cash", "rate"),
    [
        ({}, None, 0.01),
        ({}, 0.03, 0.03),
        ({"Cash": 0.03}, None, 0.03),
        ({"U.S. bills": 0.03}, "U.S. bills", 0.03),
    ],
)
def test_the_publishers_cash_rate_is_taken_off(stated, geometric, rows, cash, rate):
    given = bl.ForecastTable(
        table({**TOTAL, **rows}), units="total", geometric=geometric, cash=cash, stated=stated
    )
    expected = TOTAL - rate + geometric * DRAG
    assert_allclose(today(given).table.prior, expected, atol=1e-12)
    assert_allclose(today(views=given, confidence=bl.Idzorek(1)).table.posterior, expected, atol=1e-9)


def test_each_edition_has_its_own_rate_and_a_workbook_may_list_more_assets(tmp_path):
    editions = pd.DataFrame(
        [[7, 5, 6, 9, 3], [8, 5, 6, 9, 4]], MARKET.dates[[65, 77]], ["A0", "A1", "A2", "Timber", "Cash"]
    )
    editions.to_excel(tmp_path / "assumptions.xlsx")
    prior = bl.ForecastTable(tmp_path / "assumptions.xlsx", "10y", "total", percent=True, annualised=True)
    result = bl.Study({"s": bl.BlackLitterman(prior=prior)}).run(MARKET)
    priors = result.table("expected_returns", "s").query("asset == 'A1'").prior
    assert_allclose(priors, [0.02] * 12 + [0.01] * 12)


def test_each_author_has_their_own_rate_and_an_asset_may_give_it():
    rows = [table({"A0": 0.07, "Cash": 0.03}, author="P"), table({"A1": 0.07, "Cash": 0.02}, author="Q")]
    sheet = bl.ForecastTable(pd.concat([*rows, table({"A2": 0.07}, author="R")]), units="total")
    assert_allclose(today(views=sheet).views.stated, [0.04, 0.05, 0.06])
    by_fund = bl.ForecastTable(table({**TOTAL}), units="total", cash="A1")
    assert_allclose(today(by_fund).table.prior, TOTAL - 0.05, atol=1e-15)


def test_the_ticker_cash_is_not_a_cash_rate():
    prior = bl.ForecastTable(table({**TOTAL, "CASH": 0.12}), units="total")
    assert_allclose(today(prior).table.prior, TOTAL - 0.01)


def test_a_series_or_dict_is_the_prior_and_the_policy_its_benchmark(tmp_path):
    limits, policy = (
        bl.Constraints(max_tracking_error=0.01, calibrate=False),
        {"A0": 0.2, "A1": 0.6, "A2": 0.2},
    )
    expected = bl.optimize(TOTAL, 12 * EXCESS.cov(), constraints=limits, benchmark=policy)
    for prior in (TOTAL[::-1], dict(TOTAL)):
        weights = today(prior, benchmark=policy, constraints=limits).weights
        assert_allclose(weights, expected, atol=1e-9)
    (tmp_path / "study.toml").write_text(
        '[market]\nkind = "Simulated"\nassets = 2\nyears = 4\n'
        '[strategies.s]\nkind = "BlackLitterman"\nprior = { S1 = 0.05, S2 = 0.03 }\n'
    )
    study, source = bl.load_study(tmp_path / "study.toml")
    study.run(source, out=tmp_path / "run")
    assert set(bl.load_result(tmp_path / "run").table("expected_returns").prior) == {0.05, 0.03}


@pytest.mark.parametrize(
    "view",
    [
        bl.View({"A1": 1, "Cash": -1}, 0.02),
        bl.View({"cash": 1, "A1": -1}, -0.02),
        bl.ForecastTable(table({"A1 - cash": 0.02}), units="total", stated=True),
        bl.ForecastTable(table({"Cash outperforms A1": -0.02}), stated=True),
        bl.ForecastTable(table({"A1": 0.02}, versus="Cash"), units="total"),
        bl.ForecastTable(table({"50% A1 + 50% Cash": 0.02}), units="total", stated=True),
    ],
)
def test_a_view_against_cash_is_one_on_the_excess_return(view):
    assert pytest.approx(0.02) == today(views=view, confidence=bl.Idzorek(1)).table.posterior.A1


def test_cash_dilutes_a_compound_returns_drag():
    sheet = bl.ForecastTable(table({"50% A1 + 50% Cash": 0.02}), units="excess", geometric=True, stated=True)
    assert today(views=sheet).views.stated.item() == pytest.approx(0.02 + 12 * (EXCESS.A1 / 2).var() / 2)


def test_a_ranking_below_cash_takes_the_premium_away():
    covariance, ranking = 12 * EXCESS.cov(), bl.Ranking(["A0", "Cash", "A1"], confidence=1)
    posterior = bl.black_litterman(covariance, TOTAL, [ranking])
    assert posterior.prior.A1 > 0.005
    assert pytest.approx(0, abs=1e-10) == posterior.mean.A1
    assert pytest.approx(0, abs=1e-10) == today(views=ranking).table.posterior.A1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: today({"A0": 0.6, "A1": 0.3, "A2": 0.1}), "FixedWeights"),
        (lambda: today(100 * TOTAL), "percent"),
        (lambda: today(TOTAL[:2]), "no expected return for 'A2'"),
        (lambda: today({**TOTAL, "A9": 0.05}), "Unknown assets in the prior"),
        (lambda: today({**TOTAL, "Cash": 0.03}), 'units="total"'),
        (lambda: today(MARKET.returns.A0), "Index"),
        (lambda: today(views=bl.View("Cash", 0.03)), "cash alone"),
        (lambda: today(views=bl.ForecastTable(table({**TOTAL, "Cash": 0.03}))), 'Give units="total"'),
        (lambda: today(views=bl.ForecastTable(table({"volatility of Cash": 0.03}), stated=True)), "cash"),
        (lambda: today(bl.ForecastTable(table({**TOTAL}), units="total", cash="Bills")), "No row"),
        (
            lambda: today(bl.ForecastTable(table({**TOTAL, "Cash": 0.03}), units="total", cash=0.02)),
            "Leave out",
        ),
        (lambda: bl.ForecastTable(table({**TOTAL}), cash=0.03), 'Give units="total"'),
        (lambda: bl.ForecastTable(table({**TOTAL}), units="total", cash=3), "write 0.03"),
    ],
)
def test_refusals_name_the_cause(make, message):
    with pytest.raises(bl.Error, match=message):
        make()
