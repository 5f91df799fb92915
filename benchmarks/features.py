"""Every public feature, from Python and from the command, on a small and a large input.

Small is 12 assets over 12 daily years. Large is 300 assets over 15, with listings and delistings.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import harness  # isort: skip
from sklearn.covariance import OAS

import blresearch as bl

SIZES = {"small": {"assets": 12, "years": 12}, "large": {"assets": 300, "years": 15, "listings": 0.2}}
STUDY = """
market = { kind = "Files", prices = "prices.csv", caps = "caps.parquet", cash_rate = 0.02 }
strategies.bl = { kind = "BlackLitterman", views = [{ kind = "Momentum" }, { kind = "Reversal" }] }
strategies.plug_in = { kind = "MeanVariance" }
strategies.market = { kind = "Hold", benchmark = { kind = "MarketCap" } }
"""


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
        "ForecastError": bl.BlackLitterman(views=views, confidence=bl.ForecastError()),
        "predictive risk": bl.BlackLitterman(views=views, confidence=imposed, risk="predictive"),
        "turnover, tracking error": bl.BlackLitterman(views=views, confidence=imposed, constraints=mandate),
        "max_sharpe": bl.BlackLitterman(
            views=views, confidence=imposed, objective="max_sharpe", on_failure="hold"
        ),
        "MinimumVariance": bl.MinimumVariance(),
        "Resampled, 20 draws": bl.Resampled(draws=20),
        **{name: bl.BlackLitterman(each, views=views) for name, each in covariances.items()},
        **{name: bl.BlackLitterman(views=[each]) for name, each in forecasters.items()},
    }


def features(size: dict[str, Any], folder: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    market = bl.Simulated(**size, seed=11).load()
    for name, strategy in strategies(market).items():
        yield f"run: {name}", lambda strategy=strategy: bl.Study({"s": strategy}).run(market).summary()
    market.history().prices.round(5).to_csv(folder / "prices.csv")
    market.caps.to_parquet(folder / "caps.parquet")
    (folder / "study.toml").write_text(STUDY)
    study, source = bl.load_study(folder / "study.toml")
    result = study.run(market)
    returns = market.returns.iloc[-756:].dropna(axis=1)
    covariance, mean = bl.estimate_covariance(returns), 252 * returns.mean()
    yield from {
        "run: daily decisions": lambda: bl.Study({"s": study.strategies["bl"]}, "1d").run(market).summary(),
        "Files, with data checks": lambda: source.load().events,
        "three strategies, in memory": lambda: study.run(market).summary(),
        "three strategies, saved": lambda: study.run(market, folder / "saved"),
        "compare": result.compare,
        "orders": lambda: result.orders("bl"),
        "to_vectorbt": lambda: result.to_vectorbt("bl"),
        "audit": lambda: study.audit(market),
        "allocate": lambda: study.allocate(market),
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
    for command in ("run study.toml --out run", "report run", "allocate study.toml", "audit study.toml"):
        yield (
            f"blresearch {command.split()[0]}",
            lambda command=command: harness.python("-m", "blresearch", *command.split(), folder=folder),
        )


if __name__ == "__main__":
    rows: dict[str, dict[str, Any]] = {}
    for title, size in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            for name, work in features(size, Path(folder)):
                if title == "small" and not name.startswith("blresearch"):
                    work()  # Imports and compilation count under the commands.
                rows.setdefault(name, {"feature": name})[title] = harness.timed(work, 1)[0]
    harness.print_table("Seconds", list(rows.values()))
