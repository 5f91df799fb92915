"""The examples in strategies/ that need no Yahoo, and every component's way through a study file."""

import dataclasses
import runpy
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import blresearch as bl
from blresearch.cli import main
from blresearch.core.components.identity import MARK

EXAMPLES = Path(__file__).parents[1] / "strategies"


def run(name):
    study, source = bl.load_study(EXAMPLES / name)
    return study.run(source)


@pytest.mark.parametrize("name", ["enhanced_index", "funds", "industries", "market_neutral", "stocks"])
def test_the_examples_that_are_large_or_need_a_download_load(name):
    assert len(bl.load_study(EXAMPLES / f"{name}.toml").study.strategies) >= 2


@pytest.mark.slow
def test_the_notebook_finds_the_useful_model():
    scorecard = runpy.run_path(str(EXAMPLES / "notebook.py"))["scorecard"]
    assert scorecard.mean_confidence.idxmax() == "ridge"
    assert scorecard.mean_confidence["noise"] < 0.01


def test_a_users_forecaster_beside_its_study():
    result = run("trend.toml")
    assert result.forecasts.model.nunique() == 4
    assert result.summary().sharpe.notna().all()


def test_the_committee_has_ten_years_of_views_by_three_desks():
    result = run("committee.toml")
    card = result.table("view_scorecard")
    assert card[card.view.isna()].set_index("author").calls.to_dict() == {
        "Bond desk": 20,
        "Equity desk": 40,
        "Strategy desk": 53,
    }
    assert len(result.weights["committee"]) == 40 and result.table("events").empty


def test_the_global_portfolio_passes_its_audit_and_ends_in_orders(tmp_path):
    file = str(EXAMPLES / "global.toml")
    for command in (["run", "--out", tmp_path / "run"], ["audit"], ["allocate", "--out", tmp_path / "today"]):
        with pytest.raises(SystemExit) as stop:
            main([command[0], file, *map(str, command[1:])])
        assert stop.value.code == 0
    stated = tomllib.loads(Path(file).read_text())
    rates = pd.read_csv(EXAMPLES / "global/exchange_rates.csv").iloc[-1]
    per_euro = {"EUR": 1, "USD": rates.EURUSD, "GBp": 100 * rates.EURGBP, "JPY": rates.EURJPY}
    prices = pd.Series(stated["allocate"]["prices"])
    euros = prices / pd.Series(stated["market"]["currencies"]).map(per_euro)
    orders = pd.read_csv(tmp_path / "today/orders.csv", index_col="asset")
    assert len(orders) == 6 and orders.price.to_dict() == prices.to_dict()
    assert orders.value.to_dict() == pytest.approx((orders.quantity * euros).to_dict(), abs=0.01)
    traded = orders.quantity.where(orders.side == "BUY", -orders.quantity)
    local = (pd.Series(stated["allocate"]["holdings"]["shares"]) + traded) * prices
    assert pd.read_parquet(tmp_path / "today/forwards.parquet").set_index(
        "currency"
    ).amount.to_dict() == pytest.approx(
        {
            "GBP": local["UK stocks"] / 200,
            "JPY": local["Japan stocks"] / 2,
            "USD": local["US stocks"] / 2 + local["US bonds"],
        }
    )


def test_the_ensembles_on_the_industries(shared, tmp_path, monkeypatch):
    shutil.copytree(shared / "data/french", tmp_path / "french", copy_function=shutil.copyfile)
    monkeypatch.setenv("BLRESEARCH_CACHE", str(tmp_path))
    study, source = bl.load_study(EXAMPLES / "ensembles.toml")
    result = study.run(dataclasses.replace(source, start="2005"))
    assert set(result.forecasts.model) == {"Momentum", "Reversal", "Ridge", "Boosting"}
    assert len(result.strategies) == 20 and result.returns.notna().all().all()


def run_on(name, data, file, folder):
    """An example whose data the user supplies."""
    shutil.copytree(EXAMPLES, folder / "strategies")
    (folder / "data").mkdir()
    data.to_parquet(folder / "data" / file)
    study, source = bl.load_study(folder / "strategies" / name)
    return study.run(source)


def test_each_equity_premium_forecast_is_an_expanding_regression(tmp_path):
    names = list(bl.load_study(EXAMPLES / "equity_premium.toml").source.signals)
    dates = pd.date_range("1954-01-31", periods=150, freq="ME")
    data = pd.DataFrame(np.random.default_rng(0).normal(0, 0.04, (150, 15)), dates, ["stocks", *names])
    data = data.assign(cash=0.002)
    result = run_on("equity_premium.toml", data, "equity_premium_predictors.parquet", tmp_path)
    forecasts = result.forecasts.pivot(index="date", columns="model", values="value")
    assert len(names) == forecasts.shape[1] == 14
    for name in names:  # The last fit was on row 144. The default ridge shrinks a slope by 1 in 145.
        line = np.polyfit(data[name].iloc[:144], 12 * (data.stocks.iloc[1:145] - 0.002), 1)
        expected = np.polyval(line, data[name].iloc[145])
        assert forecasts[name][dates[145]] == pytest.approx(expected, abs=2e-3)


def test_the_anomalies_signals_rank_as_pandas_does(tmp_path):
    dates = pd.date_range("1990-01-31", periods=66, freq="ME")
    returns = pd.DataFrame(np.random.default_rng(0).normal(0.004, 0.03, (66, 8)), dates).add_prefix("A")
    result = run_on("anomalies.toml", returns, "anomaly_returns.parquet", tmp_path)
    logs, day = np.log1p(returns), dates[-2]
    signals = {
        "season": sum(logs.shift(12 * years - 1) for years in range(1, 6)),
        "calm": -logs.rolling(36).std(),
        "near its high": logs.cumsum() - logs.cumsum().rolling(12).max(),
        "low skew": -logs.rolling(36).skew(),
    }
    alphas = result.forecasts[result.forecasts.date == day].pivot(
        index="asset", columns="model", values="value"
    )
    assert alphas.shape == (8, 8)
    for name, signal in signals.items():
        assert (np.sign(alphas[name]) == np.sign(signal.loc[day].rank() - 4.5)).all()


MOMENTUM = '{ kind = "Momentum" }'
SETTINGS = {
    "covariance": {
        **dict.fromkeys(
            ["Sample", "LedoitWolf", "ConstantCorrelation", "Exponential", "SingleIndex", "Nonlinear"], ""
        ),
        "NonlinearCorrelation": "",
        "ShrunkCorrelation": ", factors = 10",
        "FactorRisk": ', styles = ["analyst"], statistical = 1',
        "SuppliedRisk": ', covariance = "covariance.csv", max_age = "10y"',
        "ScikitLearn": ', estimator = { kind = "sklearn.covariance:OAS" }, window = 30',
    },
    "prior": {
        **dict.fromkeys(["MarketCap", "RiskParity", "EqualWeight", "InverseVolatility"], ""),
        "Levered": ', benchmark = { kind = "RiskParity" }, target_volatility = 0.1',
        "Fitted": ', estimator = { kind = "own_optimiser:Equal" }',
        "FixedWeights": ", weights = { S1 = 0.6, S2 = 0.4 }",
        "Index": ', returns = "index.csv"',
    },
    "views": {
        **dict.fromkeys(["HistoricalMean", "Momentum", "Reversal", "BayesStein", "FactorModel"], ""),
        "Signal": ', signal = "analyst"',
        "Score": ', source = "analyst"',
        "Regression": f', features = [{MOMENTUM}], model = [{{ kind = "sklearn.linear_model:Ridge" }}]',
        "Combine": f', models = [{MOMENTUM}, "analyst"], method = "ic"',
        "Bagged": f", forecaster = {MOMENTUM}, bags = 2",
        "ForecastTable": ', table = { kind = "File", path = "views.csv" }',
        "View": ', weights = "S1", value = 0.05',
        "Ranking": ', order = ["S1", "S2", { S3 = 0.5, S4 = 0.5 }]',
        "FactorView": ', factor = "oil", value = 0.1, betas = { S1 = 0.5 }',
    },
    "confidence": {
        **dict.fromkeys(["HeLitterman", "Haesen", "ForecastError", "TrackRecord"], ""),
        "Idzorek": ", confidence = 0.2",
        "Proportional": ", alpha = 1",
        "Given": ", omega = [0.01]",
    },
    "tau": {"RiskyShare": ", share = 0.9"},
    "constraints": {
        "Constraints": ', groups = [{ kind = "Group", assets = ["S1", "S2"], max_weight = 0.3 }], '
        'exposures.beta = { kind = "Exposure", to = "beta", high = 1.2 }'
    },
}
STRATEGIES = {
    **dict.fromkeys(["BlackLitterman", "MeanVariance", "MinimumVariance"], ""),
    "Resampled": ', strategy = { kind = "MeanVariance" }, draws = 3',
    "EntropyPooling": ', views = [{ kind = "VolatilityView", weights = "S1", value = 0.25, '
    'confidence = 0.3 }, { kind = "CorrelationView", first = "S1", second = "S2", value = 0.4 }]',
    "Hold": ', benchmark = { kind = "MarketCap" }',
    "BestOf": ', among = ["Hold", "MeanVariance"]',
}


@pytest.mark.filterwarnings("ignore:tau cancels")
def test_every_component_works_from_a_study_file(tmp_path):
    lines = ['market = { kind = "Simulated", assets = 5, years = 9, frequency = "monthly" }']
    lines += [f'strategies.{kind} = {{ kind = "{kind}"{rest} }}' for kind, rest in STRATEGIES.items()]
    for setting, kinds in SETTINGS.items():
        view = "" if setting == "views" else ', views = { kind = "View", weights = "S3", value = 0.1 }'
        for kind, rest in kinds.items():
            table = f'{setting} = {{ kind = "{kind}"{rest} }}{view}'
            lines.append(f'strategies.{kind} = {{ kind = "BlackLitterman", {table} }}')
    book = 'views = { kind = "View", weights = "S3", value = 0.1 }, constraints = { long_only = false }'
    lines.append(f'strategies.Cash = {{ kind = "BlackLitterman", prior = {{ kind = "Cash" }}, {book} }}')
    text = "\n".join(lines)
    (tmp_path / "views.csv").write_text("date,S1,S2\n2006-01-31,0.05,0.02\n")
    bl.Simulated(assets=5, years=9, frequency="monthly").load().returns.mean(axis=1).to_csv(
        tmp_path / "index.csv"
    )
    rows = [f"2000-01-31,S{i},S{j},{0.04 if i == j else 0.01}" for i in range(1, 6) for j in range(1, i + 1)]
    (tmp_path / "covariance.csv").write_text("\n".join(["date,first,second,value", *rows]))
    (tmp_path / "own_optimiser.py").write_text(
        "class Equal:\n    def fit(self, returns):\n        self.weights_ = [0.2] * returns.shape[1]\n"
    )
    (tmp_path / "study.toml").write_text(text)
    study, source = bl.load_study(tmp_path / "study.toml")
    assert study.run(source).summary().sharpe.notna().sum() == len(lines) - 1
    components = {name for name in bl.__all__ if MARK in getattr(getattr(bl, name), "__dict__", ())}
    assert {name for name in components if f'"{name}"' not in text} == {"Files", "French", "Yahoo", "Study"}
