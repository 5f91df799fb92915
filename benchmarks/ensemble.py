"""The default ensemble against hand rules, and its speed: see docs/benchmarks.md.

Run `python benchmarks/ensemble.py TABLE`. The tables are `real` (real signals), `skill` (skill planted in
real returns), `death` (a model whose skill ends) and `speed`. The first two need BLRESEARCH_TEST_DATA.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness import print_table, real_stocks, simulated, timed

# isort: split
import numpy as np
import pandas as pd

import blresearch as bl

MANDATE = bl.Constraints(max_tracking_error=0.03)


class Model(NamedTuple):
    """A signal, and the annual Sharpe ratio that it would have if each asset were an independent bet."""

    sharpe: float
    persistence: float = 0.7
    works: tuple[float, float] = (0.0, 1.0)
    """The part of the history in which it has skill."""
    starts: float = 0.0


USELESS = Model(0.0)
ENSEMBLES = {
    "3 good of 8": [Model(1.5), Model(1.0), Model(0.7), *[USELESS] * 5],
    "10 weak of 20": [*[Model(0.5)] * 10, *[USELESS] * 10],
    "5 good of 200": [*[Model(1.2)] * 5, *[USELESS] * 195],
    "fast and slow": [Model(1.2, 0.0), Model(1.0, 0.95), USELESS, USELESS],
    "one stops, one starts": [Model(1.5, works=(0.0, 0.5)), Model(1.5, starts=0.5), USELESS, USELESS],
    "8 useless": [USELESS] * 8,
}


def planted(returns: pd.DataFrame, models: list[Model], seed: int) -> tuple[bl.Market, list[str]]:
    """A market in which month-end scores, drawn at random, add an alpha to the next month's real returns.

    Its signals are the models' scores, their best blend, and the scores weighted by their trailing IC.
    """
    random, (bars, size) = np.random.default_rng(seed), returns.shape
    month, _ = pd.factorize(returns.index.to_period("M"))
    ends = returns.index[np.diff(month, append=-1) != 0]
    sharpes, persistence, works, starts = map(np.array, zip(*models, strict=True))
    scores = random.standard_normal((len(ends), len(models), size))
    for row in range(1, len(ends)):
        kept = persistence[:, None]
        scores[row] = kept * scores[row - 1] + np.sqrt(1 - kept**2) * scores[row]
    scores -= scores.mean(axis=2, keepdims=True)
    when = np.linspace(0, 1, len(ends))[:, None]
    scores[when < starts] = 0.0
    skill = sharpes * (works[:, 0] <= when) * (when <= works[:, 1]) / size**0.5
    per_year = 12 * bars / len(ends)
    specific = returns.sub(returns.mean(axis=1), axis=0).std().to_numpy() * per_year**0.5
    best = np.vecmat(skill, scores)
    returns = returns + np.where(month[:, None] > 0, specific * best[month - 1], 0) / per_year

    ranks = (1 + returns).groupby(month).prod().rank(axis=1).to_numpy()
    ranks = (ranks - ranks.mean(axis=1, keepdims=True)) / ranks.std(axis=1, keepdims=True)
    ics = np.concatenate([np.zeros((1, len(models))), np.matvec(scores[:-1], ranks[1:]) / size])
    trailing = ics.cumsum(axis=0) / np.maximum((ics != 0).cumsum(axis=0), 1)
    names = [f"model {number}" for number in range(len(models))]
    tables = dict(zip(names, scores.swapaxes(0, 1), strict=True))
    tables |= {"best": best, "by IC": np.vecmat(trailing.clip(0) + 1e-9, scores)}
    signals = {name: pd.DataFrame(table, ends, returns.columns) for name, table in tables.items()}
    return bl.Market(returns=returns, signals=signals), names


def gains(returns: pd.DataFrame, models: list[Model], seed: int, cost_bps: float) -> pd.Series:
    """Each strategy's certainty equivalent over the prior's, in points a year."""
    market, names = planted(returns, models, seed)

    def strategy(views: Any, **settings: Any) -> bl.BlackLitterman:
        return bl.BlackLitterman(prior=bl.EqualWeight(), views=views, constraints=MANDATE, **settings)

    certain = bl.Idzorek(1.0)
    strategies: dict[str, Any] = {
        "TrackRecord": strategy([bl.Score(name) for name in names]),
        "IC weights": strategy(bl.Score("by IC"), confidence=certain),
        "prior": bl.Hold(bl.EqualWeight()),
    }
    if any(model.sharpe for model in models):
        information = (sum(model.sharpe**2 for model in models) / returns.shape[1]) ** 0.5
        truth = bl.Score("best", method="zscore", information=information)
        strategies["oracle"] = strategy(truth, confidence=certain, trading_costs=0.3)
    scores = bl.Study(strategies, cost_bps=cost_bps).run(market).summary()["certainty_equivalent"]
    return 100 * (scores.drop("prior") - scores["prior"])


def panels(data: Path) -> dict[str, pd.DataFrame]:
    stocks = real_stocks()
    assert stocks is not None
    funds = pd.read_parquet(data / "panels/multiasset_prices.parquet").drop(columns="BTC-USD").dropna()
    industries = bl.French(data / "french/49_Industry_Portfolios_CSV.zip", factors=False, start="2006").load()
    return {
        "431 stocks": stocks.returns.dropna(),
        "10 funds": funds.pct_change().iloc[1:],
        "49 industries": industries.returns.dropna(),
    }


def skill_rows(returns: pd.DataFrame, seeds: range, cost_bps: float) -> Iterator[dict[str, str]]:
    for ensemble, models in ENSEMBLES.items():
        table = pd.DataFrame([gains(returns, models, seed, cost_bps) for seed in seeds])
        yield {"models": ensemble} | {name: f"{gain:+z.1f}" for name, gain in table.mean().items()}


def real_signals(data: Path) -> Iterator[tuple[str, bl.Market, list[Any]]]:
    """Panels, each with scores that a quant might try on it. None had a part in choosing the rule."""

    def with_signals(returns: pd.DataFrame, **more: pd.DataFrame) -> tuple[bl.Market, list[Any]]:
        year = 12 if len(returns) < 20 * returns.index.year.nunique() else 252
        signals = {
            "low volatility": -returns.rolling(year).std(),
            "no lottery": -returns.rolling(year // 4).max(),
            **more,
        }
        trailing = [bl.Momentum(), bl.Momentum("6m"), bl.Reversal(), bl.HistoricalMean("2y")]
        return bl.Market(returns=returns, signals=signals), [bl.Score(each) for each in (*trailing, *signals)]

    def returns_of(prices: pd.DataFrame) -> pd.DataFrame:
        return bl.Market(prices).returns

    folder = data / "panels"
    yield "431 stocks", *with_signals(panels(data)["431 stocks"])
    members = pd.read_parquet(folder / "index_members_prices_volumes.parquet")
    yield (
        "640 index members",
        *with_signals(returns_of(members.pivot(index="date", columns="ticker")["close"])),
    )
    prices = pd.read_csv(folder / "late_listings_prices.csv", index_col=0, parse_dates=True)
    yield "20 stocks", *with_signals(returns_of(prices))
    yield "10 funds", *with_signals(panels(data)["10 funds"])
    long = pd.read_csv(folder / "long_returns_and_caps.csv", parse_dates=["DATE"], dtype={"PERMNO": str})
    wide = long.pivot(index="DATE", columns="PERMNO")
    # The file copies each quarter's closing figures back over the quarter.
    values = {"small": -wide["MARKETCAP"], "book": 1 / wide["P2B"], "earnings": 1 / wide["EV2OIBDA"]}
    lagged = {name: table.shift(2) for name, table in values.items()}
    yield "30 stocks, with valuations", *with_signals(wide["RETURN"], **lagged)


def real_row(panel: str, market: bl.Market, models: list[Any]) -> dict[str, str]:
    """The default beside `Combine` at half confidence, with 0.3 of the costs in its objective."""
    shared = {"covariance": bl.ShrunkCorrelation("2y"), "prior": bl.EqualWeight(), "constraints": MANDATE}
    by_hand = {"confidence": bl.Idzorek(0.5), "trading_costs": 0.3}
    strategies: dict[str, Any] = {"TrackRecord": bl.BlackLitterman(views=models, **shared)}
    for method in ("equal", "ic", "stacked"):
        strategies[method] = bl.BlackLitterman(views=bl.Combine(models, method), **shared, **by_hand)
    summary = bl.Study(strategies | {"prior": bl.Hold(bl.EqualWeight())}, cost_bps=10).run(market).summary()
    scores, prior = 100 * summary["certainty_equivalent"], summary.loc["prior"]
    row = {"panel": panel, "years": f"{prior['start']:%Y}–{prior['end']:%Y}"}
    return row | {name: f"{gain:+z.1f}" for name, gain in (scores.drop("prior") - scores["prior"]).items()}


def death_row(sharpe: float, beside: list[Model], seeds: range) -> dict[str, str]:
    """The confidence that is left four years after the end of twelve years of skill, on 100 assets."""
    dates, levels = pd.date_range("2000-01-31", periods=12 * 16 + 1, freq="ME"), []
    for seed in seeds:
        random = np.random.default_rng([seed, 1])
        shocks = random.normal(0, 0.07, (len(dates), 100)) + random.normal(0.006, 0.04, (len(dates), 1))
        models = [Model(sharpe, works=(0.0, 0.749)), *beside]
        market, names = planted(pd.DataFrame(shocks, dates).add_prefix("A"), models, seed)
        views = [bl.Score(name, name=name) for name in names]
        result = bl.Study({"bl": bl.BlackLitterman(prior=bl.EqualWeight(), views=views)}).run(market)
        confidence = result.confidence.query("model == 'model 0'").set_index("date")["confidence"]
        levels.append([confidence["2011"].mean(), confidence.iloc[-1]])
    before, after = np.transpose(levels)
    row = {"Sharpe ratio": f"{sharpe:g}", "other models": str(len(beside))}
    return row | {
        "mean left": f"{after.mean() / before.mean():.0%}",
        "median": f"{np.median(after / before):.0%}",
    }


def speed_row(assets: int, years: int, rebalance: str) -> dict[str, Any]:
    """Ten models, of which six have skill, so that the rule has a blend to work out on most dates."""
    models = [*[Model(1.2)] * 6, *[USELESS] * 4]
    market, names = planted(simulated(assets, years).returns.dropna(), models, 0)
    views, row = [bl.Score(name) for name in names], {"assets": assets, "decides": rebalance}
    for title, rule in {"Idzorek(0.1)": bl.Idzorek(0.1), "TrackRecord": None}.items():
        strategy = bl.BlackLitterman(prior=bl.EqualWeight(), views=views, confidence=rule)
        study = bl.Study({"bl": strategy}, rebalance=rebalance)
        row[title] = timed(lambda study=study: study.run(market))[0]
    return row | {"ratio": row["TrackRecord"] / row["Idzorek(0.1)"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["real", "skill", "death", "speed"])
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--cost-bps", type=float, default=10)
    parser.add_argument("--quick", action="store_true", help="A tiny size, to check that it runs.")
    options = parser.parse_args()
    if options.table == "speed":
        sizes = [(20, 20, "1m"), (100, 20, "1m"), (100, 10, "1w"), (500, 10, "1m")]
        rows = [speed_row(*size) for size in ([(10, 5, "1m")] if options.quick else sizes)]
        print_table("One strategy with ten models, in seconds", rows)
    elif options.table == "death":
        cases = [(sharpe, beside) for sharpe in (3, 2, 1) for beside in ([], [Model(1.5), USELESS])]
        rows = [death_row(*case, range(options.seeds)) for case in cases]
        print_table("Confidence four years after a model's skill ended", rows)
    elif not (folder := os.environ.get("BLRESEARCH_TEST_DATA")):
        parser.error("The real panels need BLRESEARCH_TEST_DATA.")
    elif options.table == "real":
        rows = [real_row(*each) for each in real_signals(Path(folder, "data"))]
        print_table("Real signals: certainty equivalent over the prior's, in points a year", rows)
    else:
        for panel, returns in panels(Path(folder, "data")).items():
            rows = list(skill_rows(returns, range(options.seeds), options.cost_bps))
            print_table(f"{panel}: certainty equivalent over the prior's, in points a year", rows)


if __name__ == "__main__":
    main()
