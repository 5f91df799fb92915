"""Small markets for tests."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import blresearch as bl
from blresearch.market import History

FREE = bl.Constraints(long_only=False, fully_invested=False)
ESTIMATORS = [
    bl.NonlinearCorrelation, bl.Sample, bl.LedoitWolf, bl.ConstantCorrelation, bl.SingleIndex, bl.Nonlinear,
    bl.Exponential,
]  # fmt: skip


def random_prices(seed=0, assets=6, bars=90, freq="ME"):
    random = np.random.default_rng(seed)
    scale = {"ME": 0.05, "W-FRI": 0.025, "B": 0.01}[freq]
    moves = random.normal(0.1, 0.7, (bars, 1)) + random.normal(0, 1, (bars, assets)) * random.uniform(
        0.4, 1.4, assets
    )
    dates = pd.date_range("2001-01-01", periods=bars, freq=freq, name="date").as_unit("us")
    return pd.DataFrame(100 * np.cumprod(1 + scale * moves, axis=0), dates, [f"A{n}" for n in range(assets)])


def hedged_returns(seed=0, assets=6, bars=90, freq="ME", *, hedges=0.4, spread=1.0, tails=3, crash=False):
    """Returns in which a share `hedges` of the assets move against the rest.

    Volatilities span `spread` powers of ten, and shocks are Student's t with `tails` degrees of freedom.
    With `crash`, one bar has a common move of twelve deviations.
    """
    random = np.random.default_rng(seed)
    factors = random.standard_t(tails, (bars, 2))
    if crash:
        factors[random.integers(bars), 0] = -12
    loadings = random.uniform(0.3, 2, (2, assets)) * [[1], [0.4]]
    loadings[0, : round(hedges * assets)] *= -1
    loadings[1] *= random.choice([-1, 1], assets)
    scale = {"ME": 0.025, "W-FRI": 0.012, "B": 0.005}[freq] * 10 ** -random.uniform(0, spread, assets)
    moves = scale * (0.1 + factors @ loadings + random.standard_t(tails, (bars, assets)))
    dates = pd.date_range("2001-01-01", periods=bars, freq=freq, name="date").as_unit("us")
    return pd.DataFrame(moves.clip(-0.9, 0.9), dates, [f"A{n}" for n in range(assets)])


def awkward_returns(assets=(1, 12), bars=(70, 100), freq="ME"):
    """A Hypothesis strategy: returns with hedges, very unequal volatilities, fat tails and crashes."""
    return st.builds(
        hedged_returns,
        st.integers(0, 9999),
        st.integers(*assets),
        st.integers(*bars),
        st.just(freq),
        hedges=st.sampled_from([0.4, 0.15, 0.0]),
        spread=st.sampled_from([2.0, 1.0, 0.2]),
        tails=st.sampled_from([2.5, 4, 30]),
        crash=st.booleans(),
    )


@st.composite
def awkward_prices(draw, assets=(3, 10), bars=(70, 100), freq="ME"):
    """A Hypothesis strategy: prices of such markets. Past the second, assets list late, halt or end early."""
    prices = 100 * (1 + draw(awkward_returns(assets, bars, freq))).cumprod()
    for column in range(2, prices.shape[1]):
        row = draw(st.integers(1, len(prices) - 2))
        holes = [slice(0), slice(row), slice(row, None), slice(row, row + 2)]
        prices.iloc[draw(st.sampled_from(holes)), column] = np.nan
    return prices


def with_holes(prices):
    """Daily prices with a late listing, a delisting, halts over a decision and a trade, and a relisting."""
    holed, ends = prices.copy(), np.flatnonzero(np.diff(prices.index.month))
    holed.iloc[:70, 0] = np.nan
    holed.iloc[ends[-3] - 12 :, 1] = np.nan
    holed.iloc[ends[-5] - 1 : ends[-5] + 3, 2] = np.nan
    holed.iloc[ends[-4] + 1 : ends[-4] + 3, 3] = np.nan
    holed.iloc[ends[3] + 4 : ends[3] + 14, 4] = np.nan
    return holed


def market_of(prices, **options):
    shares = pd.Series({name: 1 + int(name[1:]) % 4 for name in prices})
    return bl.Market(prices, **{"caps": prices * shares, "cash_rate": 0.02} | options)


def run_one(strategy, market, **options):
    return bl.Study({"s": strategy}, **options).run(market)


def risk_walk(market, model, rows):
    """For each row on which some asset is eligible: the history, those assets and their covariance."""
    panel, memo = market.panel, {}
    state, needed = model.start(panel.periods_per_year), model.shortest(panel.periods_per_year)
    for row in rows:
        history = History(panel, int(row), memo)
        assets = state.covered(
            history, np.flatnonzero((history.tradable | history.halted) & (history.age >= needed))
        )
        if len(assets):
            yield history, assets, state.covariance(history, assets)


def industries(shared):
    folder = shared / "data" / "french"
    return bl.French(
        folder / "49_Industry_Portfolios_CSV.zip",
        factors=folder / "F-F_Research_Data_Factors_CSV.zip",
        start="1969-07",
    ).load()


def real_stocks(shared):
    stocks = pd.read_csv(shared / "data/panels/sp500_returns.csv.gz", index_col=0, parse_dates=True)
    return bl.Market(returns=stocks.drop(columns="USDOLLAR"), cash_returns=stocks["USDOLLAR"])


def real_markets(shared):
    """Each shared panel as a market, by name."""
    folder = shared / "data" / "panels"
    members = pd.read_parquet(folder / "index_members_prices_volumes.parquet")
    thirty = pd.read_csv(folder / "long_returns_and_caps.csv", parse_dates=["DATE"])
    return {
        "industries": industries(shared),
        "funds": bl.Market(folder / "multiasset_prices.parquet"),
        "late listings": bl.Market(folder / "late_listings_prices.csv"),
        "30 stocks": bl.Market(returns=thirty.pivot(index="DATE", columns="PERMNO", values="RETURN")),
        "431 stocks": real_stocks(shared),
        "index members": bl.Market(members.pivot(index="date", columns="ticker", values="close")),
    }
