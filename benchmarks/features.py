"""Every public feature, from Python, a study file and the command, on a small and a large input.

    python benchmarks/features.py [--size small] [WORD ...]

Small is 12 assets over 12 daily years. Large is 300 assets over 15, with listings and delistings.
With words, only the features whose names have one of them are timed.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import harness  # isort: skip
import numpy as np
import pandas as pd
from sklearn.covariance import OAS

import blresearch as bl

SIZES = {"small": {"assets": 12, "years": 12}, "large": {"assets": 300, "years": 15, "listings": 0.2}}
STUDY = """
market = { kind = "Files", prices = "prices.csv", caps = "caps.parquet", cash_rate = 0.02 }
strategies.bl = { kind = "BlackLitterman", views = [{ kind = "Momentum" }, { kind = "Reversal" }] }
strategies.plug_in = { kind = "MeanVariance" }
strategies.market = { kind = "Hold", benchmark = { kind = "MarketCap" } }
"""
EQUITIES = {"sectors": 4, "styles": 2, "volumes": True}
FUND = "capital = 5e8\nimpact = 1.0"
FACTORS = 'covariance = { kind = "FactorRisk", styles = ["style1", "style2"], categories = ["sector"] }'
SIGNALS = 'views = [{ kind = "Signal", signal = "analyst" }, { kind = "Signal", signal = "noise" }]'
SHEET = 'views = [{ kind = "ForecastTable", table = "views.csv" }]'
COMBINED = """views = [{ kind = "Combine", method = "%s", models = [
    { kind = "Momentum" }, { kind = "Reversal" }, { kind = "Signal", signal = "analyst" }] }]"""
MANDATE = """[strategies.s.constraints]
max_tracking_error = 0.03
calibrate = true
max_participation = 0.25
groups = { assets = "sector", min_weight = -0.01, max_weight = 0.01, relative = true }
exposures.beta = { low = 0, high = 0, relative = true }"""
# For each study file: its kind of strategy, the study's settings, and then the strategy's.
FILES = {
    "two signals": ("BlackLitterman", "", SIGNALS),
    "FactorRisk": ("BlackLitterman", "", SIGNALS, FACTORS),
    "impact": ("BlackLitterman", FUND, SIGNALS),
    "FactorRisk, impact": ("BlackLitterman", FUND, SIGNALS, FACTORS),
    "exposures": (
        "BlackLitterman",
        "",
        SIGNALS,
        "constraints.exposures.style1 = { low = -0.1, high = 0.1, relative = true }",
    ),
    "calibrate": (
        "BlackLitterman",
        "",
        SIGNALS,
        "constraints = { max_tracking_error = 0.03, calibrate = true }",
    ),
    "enhanced index": ("BlackLitterman", FUND, SIGNALS, FACTORS, MANDATE),
    "min_cvar": ("BlackLitterman", "", SIGNALS, 'objective = "min_cvar"'),
    "max_cvar": ("BlackLitterman", "", SIGNALS, "constraints.max_cvar = 0.11", 'on_failure = "hold"'),
    "max_assets": ("BlackLitterman", "", SIGNALS, "constraints = { max_assets = 8, min_position = 0.02 }"),
    "band": ("BlackLitterman", "", SIGNALS, "band = 0.02"),
    "Combine, ic": ("BlackLitterman", "", COMBINED % "ic"),
    "Combine, stacked": ("BlackLitterman", "", COMBINED % "stacked"),
    "views sheet": ("BlackLitterman", "", SHEET),
    "EntropyPooling": ("EntropyPooling", "", SHEET),
}
Features = Iterator[tuple[str, Callable[[], Any]]]


class Trend:
    """A user's forecaster."""

    def forecast(self, history: bl.History) -> pd.Series:
        return 252 * history.excess_returns.iloc[-252:].mean()


class Diagonal:
    """A user's risk model."""

    def covariance(self, history: bl.History) -> pd.DataFrame:
        recent = history.excess_returns.iloc[-252:].dropna(axis=1)
        return pd.DataFrame(np.diag(252 * recent.var()), recent.columns, recent.columns)


class InverseVariance:
    """A user's benchmark."""

    def weights(self, history: bl.History, covariance: pd.DataFrame) -> pd.Series:
        precisions = pd.Series(1 / np.diag(covariance), covariance.index)
        return precisions / precisions.sum()


class Equal:
    """A user's policy."""

    def decide(self, history: bl.History, holdings: pd.Series) -> pd.Series:
        return pd.Series(1 / len(history.universe), history.universe)


def strategies(market: bl.Market) -> dict[str, Any]:
    views, imposed = [bl.Momentum()], bl.Idzorek(0.05)
    ridge = bl.Regression(features=[bl.Momentum(), bl.Reversal()])
    forecasters = {
        "BayesStein": bl.BayesStein(),
        "FactorModel": bl.FactorModel(),
        "Score": bl.Score("analyst"),
        "Regression": ridge,
        "Bagged(Regression)": bl.Bagged(ridge),
        "Bagged(Momentum)": bl.Bagged(bl.Momentum()),
        "ForecastTable": bl.ForecastTable(market.history().signal("analyst").iloc[::21]),
    }
    covariances = {
        **{kind.__name__: kind() for kind in (bl.Exponential, bl.SingleIndex, bl.Nonlinear, OAS)},
        "min_history": bl.ConstantCorrelation(min_history="1y"),
        "expanding": bl.ConstantCorrelation("expanding"),
    }
    mandate = bl.Constraints(max_turnover=0.2, max_tracking_error=0.03)
    return {
        "default strategy": bl.BlackLitterman(views=views),
        "RiskParity prior": bl.BlackLitterman(prior=bl.RiskParity(), views=views),
        "Index prior": bl.BlackLitterman(prior=bl.Index(market.returns.mean(axis=1)), views=views),
        "ForecastError": bl.BlackLitterman(views=views, confidence=bl.ForecastError()),
        "predictive risk": bl.BlackLitterman(views=views, confidence=imposed, risk="predictive"),
        "turnover, tracking error": bl.BlackLitterman(views=views, confidence=imposed, constraints=mandate),
        "max_sharpe": bl.BlackLitterman(
            views=views, confidence=imposed, objective="max_sharpe", on_failure="hold"
        ),
        "MinimumVariance": bl.MinimumVariance(),
        "Resampled, 20 draws": bl.Resampled(draws=20),
        "a user's Forecaster": bl.BlackLitterman(views=[Trend()]),
        "a user's RiskModel": bl.BlackLitterman(Diagonal(), views=views),
        "a user's Benchmark": bl.BlackLitterman(prior=InverseVariance(), views=views),
        "a user's Policy": Equal(),
        **{name: bl.BlackLitterman(each, views=views) for name, each in covariances.items()},
        **{name: bl.BlackLitterman(views=[each]) for name, each in forecasters.items()},
    }


def features(size: dict[str, Any], folder: Path) -> Features:
    market = bl.Simulated(**size, seed=11).load()
    for name, strategy in strategies(market).items():
        yield f"run: {name}", lambda strategy=strategy: bl.Study({"s": strategy}).run(market).summary()
    market.history().prices.round(5).to_csv(folder / "prices.csv")
    market.caps.to_parquet(folder / "caps.parquet")
    (folder / "study.toml").write_text(STUDY)
    study, source = bl.load_study(folder / "study.toml")
    result = study.run(market)
    models = [bl.Momentum(), bl.Reversal(), bl.Signal("analyst")]
    returns = market.returns.iloc[-756:].dropna(axis=1)
    covariance, mean = bl.estimate_covariance(returns), 252 * returns.mean()
    quotes = market.history().prices.iloc[-1].dropna()
    account = {"holdings": {"value": {"Cash": 1e7}}, "prices": quotes}
    dollars = pd.DataFrame({"EURUSD": np.exp(returns.mean(axis=1).reindex(market.dates).fillna(0).cumsum())})
    euros = {"currencies": "USD", "base_currency": "EUR", "fx": dollars, "hedge": 0.5, "cash_rate": 0.01}
    yield from {
        "run: daily decisions": lambda: bl.Study({"s": study.strategies["bl"]}, "1d").run(market).summary(),
        "Files, with data checks": lambda: source.load().events,
        "Market, hedged to euros": lambda: (
            bl.Market(market.history().prices, foreign_cash_rates={"USD": 0.02}, **euros).returns
        ),
        "three strategies, in memory": lambda: study.run(market).summary(),
        "three strategies, saved": lambda: study.run(market, folder / "saved"),
        "compare": result.compare,
        "orders": lambda: result.orders("bl"),
        "to_vectorbt": lambda: result.to_vectorbt("bl"),
        "audit": lambda: study.audit(market),
        "allocate": lambda: study.allocate(market),
        "allocate, with its memo": lambda: study.allocate(market).save(folder / "memo", overwrite=True),
        "allocate, with orders": lambda: study.allocate(market, **account).orders,
        "frontier": lambda: bl.frontier(mean, covariance),
        "robustness, 19 placebos": lambda: study.robustness(market, "bl", placebos=19),
        "to_excel": lambda: result.to_excel(folder / "run.xlsx"),
        "evaluate": lambda: bl.evaluate(models, market, horizons=["1m", "3m", "12m"]).summary,
        "entropy_pooling": lambda: bl.entropy_pooling(returns, bl.View(returns.columns[0], 0.05)).covariance,
        "estimate_covariance": lambda: bl.estimate_covariance(returns),
        "black_litterman, a view on each": lambda: bl.black_litterman(
            covariance, mean**2, mean / 5
        ).weights(),
        "optimize": lambda: bl.optimize(mean, covariance),
        "lab.weight_sensitivity": lambda: bl.lab.weight_sensitivity(mean, covariance),
        "lab.simulated_weights": lambda: bl.lab.simulated_weights(
            mean, covariance, bars=756, periods_per_year=252
        ),
    }.items()
    yield from commands(
        folder,
        "run study.toml --out run",
        "report run",
        "allocate study.toml",
        "audit study.toml",
        "evaluate study.toml",
        "robustness study.toml --placebos 19",
    )
    # An update adds the last month to a saved run.
    month_ago = bl.Files(market.history().prices.round(5).iloc[:-21], caps=market.caps, cash_rate=0.02)
    study.run(month_ago, folder / "old")
    for copy in ("live", "updated"):
        shutil.copytree(folder / "old", folder / copy)
    yield "update by a month", lambda: study.run(source, folder / "live", update=True)
    yield "diff", lambda: str(bl.diff(folder / "old", folder / "live"))
    yield from commands(folder, "run study.toml --out updated --update", "diff old updated")


def study_files(size: dict[str, Any], folder: Path) -> Features:
    """The features that need sectors, styles, volumes or a committee, on a market that has them."""
    settings = size | EQUITIES | {"seed": 11}
    market = bl.Simulated(**settings).load()
    source = "".join(f"market.{name} = {str(value).lower()}\n" for name, value in settings.items())
    write_views(market, folder / "views.csv")

    def run(path: Path) -> pd.DataFrame:
        return bl.load_study(path)[0].run(market).summary()

    for name, (kind, study, *strategy) in FILES.items():
        lines = [study, 'market.kind = "Simulated"', source, "[strategies.s]", f'kind = "{kind}"', *strategy]
        path = folder / f"{name.replace(' ', '_')}.toml"
        path.write_text("\n".join(lines))
        yield f"file: {name}", partial(run, path)
    fund = bl.load_study(folder / "enhanced_index.toml")[0]
    yield "capacity, three sizes", lambda: fund.capacity(market, "s", capital=[1e8, 1e9, 1e10])
    yield from commands(
        folder,
        "run enhanced_index.toml --out enhanced",
        "capacity enhanced_index.toml --capital 1e8 --capital 1e9",
        "run EntropyPooling.toml --out pooled",
        "allocate views_sheet.toml --out committee",
    )


def write_views(market: bl.Market, path: Path) -> None:
    """A committee's sheet, with a range, a ranking and a spread each quarter."""
    first, second, third = market.returns.iloc[1:].dropna(axis=1).columns[:3]
    views = [(first, "2% to 6%"), (f"{first} > {second} > {third}", ""), (f"{second} - {third}", "1%")]
    rows = [(date.date(), *view, "medium", "1y") for date in market.dates[::63] for view in views]
    pd.DataFrame(rows, columns=["Date", "View", "Value", "Conviction", "Horizon"]).to_csv(path, index=False)


def commands(folder: Path, *lines: str) -> Features:
    for line in lines:
        yield f"blresearch {line}", partial(harness.python, "-m", "blresearch", *line.split(), folder=folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, help="Only this size.")
    parser.add_argument("words", nargs="*", help="Only the features whose names have one of these.")
    asked = parser.parse_args()
    rows: dict[str, dict[str, Any]] = {}
    for title in [asked.size] if asked.size else SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for name, work in chain(*(each(SIZES[title], Path(folder)) for each in (features, study_files))):
                if asked.words and not any(word in name for word in asked.words):
                    continue
                if title == "small" and not name.startswith(("blresearch", "update")):
                    work()  # Imports and compilation count under the commands.
                rows.setdefault(name, {"feature": name})[title] = harness.timed(work, 1)[0]
    harness.print_table("Seconds", list(rows.values()))


if __name__ == "__main__":
    main()
