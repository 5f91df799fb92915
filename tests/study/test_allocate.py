from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from markets import FREE, industries, market_of, random_prices, with_holes
from typer.testing import CliRunner

import blresearch as bl
from blresearch.cli.allocate import allocate as allocate_command
from blresearch.core.assets import Assets
from blresearch.io.holdings import read_holdings
from blresearch.study.allocation_file import allocate_stated

EXAMPLE = Path(__file__).parents[2] / "strategies" / "three_assets.toml"
THREE = Assets(["Equities", "Bonds", "Property"])


def close(found, wanted, atol=1e-9):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=atol)


def targets(result, name, date):
    return result.weights[name].loc[date].fillna(0)


def drifted(prices, weights, traded, today):
    """Fully invested weights, carried from one date to another."""
    grown = (weights * prices.ffill().loc[today] / prices.ffill().loc[traded]).fillna(0)
    return grown / grown.sum()


@bl.component
class Analyst:
    def forecast(self, history):
        return history.signal("analyst").iloc[-1]


@pytest.mark.parametrize(("frequency", "rebalance"), [("monthly", "1m"), ("daily", "1m"), ("weekly", 3)])
def test_today_is_the_walk_forward_decision_with_a_learnt_confidence(frequency, rebalance):
    market = bl.Simulated(assets=8, years=12, frequency=frequency, alpha=0.25, listings=0.25).load()
    strategies = {
        "bl": bl.BlackLitterman(
            bl.ConstantCorrelation("2y"),
            views=[Analyst(), bl.Momentum()],
            constraints=FREE,
            trading_costs=False,
        ),
        "slow": bl.MeanVariance(bl.Sample("37m"), forecasts=bl.Reversal()),
    }
    study = bl.Study(strategies, rebalance=rebalance)
    result = study.run(market)
    for date in result.weights["bl"].index[[0, -14, -1]]:
        for name in ("slow", "bl"):
            today = study.allocate(market, name, date=date)
            close(today.weights, targets(result, name, date))
    assert today.date == date and today.views.confidence["Analyst"] > 0.01
    close(today.table.benchmark + today.tilts.sum(axis=1), today.weights)
    expected = result.expected_returns.query("strategy == 'bl' and date == @date").set_index("asset")
    close(today.table.loc[expected.index, ["prior", "posterior"]], expected[["prior", "posterior"]])


@pytest.mark.parametrize(
    "limits", [{}, {"trading_costs": True}, {"constraints": bl.Constraints(max_turnover=0.1)}]
)
def test_on_data_cut_at_each_decision_with_halts_and_drifted_holdings(limits):
    prices = with_holes(random_prices(bars=330, freq="B"))
    strategy = bl.BlackLitterman(bl.Sample(60), views=bl.Reversal(20), confidence=bl.Idzorek(0.02), **limits)
    # Costs leave the weights around a frozen asset a hair off their targets, which a turnover limit feels.
    study = bl.Study({"bl": strategy}, lag=0, cost_bps=10 if "trading_costs" in limits else 0)
    result = study.run(market_of(prices))
    dates, notes = result.weights["bl"].index, []
    # Periods without a delisting, over which `drifted` is right.
    for before, date in [(dates[-6], dates[-5]), (dates[-5], dates[-4]), (dates[-2], dates[-1])]:
        held = drifted(prices, targets(result, "bl", before), before, date)
        today = study.allocate(market_of(prices[:date]), holdings=held)
        close(today.weights, targets(result, "bl", date), 1e-7)
        notes += today.notes
        if "A2: It has no price today" in " ".join(today.notes):
            assert today.trades["A2"] == 0 < today.weights["A2"]
    assert any(note.startswith("A2: It has no price today") for note in notes)


@pytest.mark.parametrize("constraints", [bl.Constraints(), bl.Constraints(max_turnover=0.2)])
def test_a_chooser_follows_the_backtests_of_its_candidates(constraints):
    market = market_of(random_prices(bars=70))
    grid = bl.grid("mv", bl.MeanVariance(constraints=constraints), {"covariance.window": [12, 18, 24]})
    study = bl.Study(grid | {"best": bl.BestOf("mv", lookback=12)})
    result = study.run(market)
    for date in result.weights["best"].index[[0, 5, 20, -1]]:
        today = study.allocate(market, "best", date=date)
        close(today.weights, targets(result, "best", date), 1e-7)
    assert today.binding.startswith("follows mv[")


def test_real_industries(shared):
    market = industries(shared)
    study = bl.Study({"bl": bl.BlackLitterman(bl.ConstantCorrelation("10y"), views=bl.Momentum())})
    from_cash = study.allocate(market, date="2025-11")
    today = study.allocate(market, holdings=from_cash.table.previous + from_cash.moves.prices, date="2025-11")
    close(today.weights, targets(study.run(market), "bl", "2025-11-30"), 1e-7)
    assert today.views.confidence.item() > 0


def test_data_just_long_enough_to_decide_once():
    prices = random_prices(bars=25)
    waiting = bl.BlackLitterman(
        bl.Sample(24), views=bl.Momentum(), confidence=bl.TrackRecord(min_record="2y")
    )
    study = bl.Study({"bl": waiting, "slow": bl.MeanVariance()}, end="2001")
    today = study.allocate(market_of(prices))
    assert today.date == prices.index[-1] and "No model has earned" in today.notes[0]
    close(today.weights, today.table.benchmark)
    with pytest.raises(bl.DataError, match="Too little history"):
        study.allocate(market_of(prices[:-1]))


def test_trades_in_money_pay_their_own_costs():
    prices = random_prices(bars=30)
    prices.iloc[:25, 4] = prices.iloc[20:, 5] = np.nan
    study = bl.Study({"parity": bl.Hold(bl.RiskParity(), bl.Sample(12))}, cost_bps=50)
    today = study.allocate(market_of(prices), holdings={"a0": 6000, "A4": 1000, "A5": 1000, "Cash": 2000})
    table, fees = today.table, 0.005 * today.table.trade_value.abs().sum()
    close(table.held_value, [6000, 0, 0, 0, 1000, 0])
    close(table.held_value + table.trade_value, today.weights * (10_000 - fees))
    assert (today.weights > 0).tolist() == [True] * 4 + [False] * 2
    close(today.cost * today.wealth, fees)
    assert "not eligible" in today.notes[0] and "counts as cash" in today.notes[1]


@pytest.mark.parametrize(
    ("held", "targets"),
    [([0.4, 0.3, 0.3], [0.4, 0.5, 0.1]), ([1.0, 0.6, -0.6], [1.0, 0.2, -0.2]), ([1, 0.3, -0.3], [1, 0, 0])],
)
def test_an_asset_at_its_target_has_no_order(held, targets):
    class Fixed:
        def decide(self, history, holdings):
            return pd.Series(targets, holdings.index)

    money = pd.Series(held, ["A0", "A1", "A2"]) * 1e6
    today = bl.Study({"s": Fixed()}, cost_bps=50).allocate(market_of(random_prices(assets=3)), holdings=money)
    orders, fees = today.table.trade_value, today.cost * today.wealth
    assert orders["A0"] == 0
    close(fees, 0.005 * orders.abs().sum())
    close(orders, 1e6 * today.trades, fees)
    if min(held) > 0:  # With no shorts, the orders pay for themselves.
        close(orders.sum(), -fees, 1e-6)


def test_choosing_a_strategy():
    study, market = bl.Study({"a": bl.MeanVariance(), "b": bl.MinimumVariance()}), market_of(random_prices())
    with pytest.raises(bl.ConfigError, match=r"--strategy.*'a', 'b'"):
        study.allocate(market)
    with pytest.raises(bl.ConfigError, match="no strategy 'c'"):
        study.allocate(market, "c")
    with pytest.raises(bl.ConfigError, match=r"^allocate: date: 'last week' is not a date"):
        study.allocate(market, "a", date="last week")
    assert study.allocate(market, "b").table.posterior.isna().all()


SAME_HOLDINGS = [
    ("asset,weight\nEquities,0.6\nBonds,0.3\n", None),
    ("Equities,0.6\nBonds,0.3\nCash,0.1", None),
    ("\ufeffMy portfolio, June\n\nName;Weight\n bonds ;0,3\n\nEQUITIES;0,6\nProperty;-\n", None),
    ("Asset\tWeight (%)\nEquities\t60\nBonds\t30\n", None),
    ("Asset,Weight\nEquities,60\nBonds,30\n", None),
    ("Asset,Mine\nEquities,60%\nBonds,30%\nTotal,90%\n", None),
    ("Equities,60\nBonds,30\ncash,10\n", None),
    ("Date,Equities,Bonds\n2024-06-28,0.6,0.3\n", None),
    ("Date;Equities;Bonds\n28.06.2024;0,6;0,3\n", None),
    ("asset,value\nEquities,1.5\nBonds,0.75\nCash,0.25\n", 2.5),
    (",asset,weight\n0,Equities,0.6\n1,Bonds,0.3\n", None),
    ("Equities,6000\nBonds,3000\nCash,1000\n,10000\n", 10_000),
    ("Asset;Value\nEquities;6.000,00 €\nBonds;3.000,00 €\nCash EUR;1.000,00 €\n", 10_000),
    (
        "Account,12345\n\nSymbol,Quantity,Price,Market Value (USD),% of Portfolio\n"
        'Equities,100,$60.00,"$6,000",60%\nBonds,30,$100.00,"$3,000",30%\n'
        'Cash & Cash Equivalents,--,--,"$1,000",10%\nAccount Total,--,--,"$10,000",100%\nDelayed\n',
        10_000,
    ),
]


@pytest.mark.parametrize(("text", "wealth"), SAME_HOLDINGS)
def test_holdings_as_people_save_them(text, wealth, tmp_path):
    (tmp_path / "held.csv").write_text(text, encoding="utf-8")
    held = read_holdings(tmp_path / "held.csv", THREE)
    close(held.weights, [0.6, 0.3, 0])
    assert held.wealth == wealth


def test_holdings_in_workbooks_parquet_and_python(tmp_path):
    weights = pd.Series({"Bonds": 0.3, "Equities": 0.6}, name="Weight").rename_axis("Ticker")
    weights.to_excel(tmp_path / "held.xlsx", startrow=3, startcol=2)
    weights.to_frame().to_parquet(tmp_path / "held.parquet")
    percent = 100 * weights.rename("Weight %")
    for given in (tmp_path / "held.xlsx", tmp_path / "held.parquet", weights, percent, dict(weights)):
        close(read_holdings(given, THREE).weights, [0.6, 0.3, 0])
    (tmp_path / "ids.csv").write_text("permno,value\n10107,750\n14593,250\n")
    close(read_holdings(tmp_path / "ids.csv", Assets([14593, 10107])).weights, [0.25, 0.75])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("asset,weight\nEquitees,0.6\nBonds,0.3\n", "Did you mean 'Equities'"),
        ("Equitees,0.6\nBonds,0.3\n", "Did you mean 'Equities'"),
        ("Equities,Bonds,Gold\n0.6,0.3,0.1\n", "Unknown assets.*Gold"),
        ("asset,shares\nEquities,600\nBonds,300\n", "value or its weight"),
        ("asset,value\nEquities,0.6\nBonds,0.3\n", "money or weights"),
        ("asset,weight (%)\nEquities,2\nBonds,1.5\n", "percent signs"),
        ("Equities,60\nBonds,30\n", "money or percentages"),
        ("Equities,0.6\nBonds,0.3\nCash,0.3\n", "sum to 120"),
        ("Equities,0.6\nequities,0.3\n", "more than once"),
        ("Equities,0.6\nBonds,#N/A\n", "'#N/A'.*'Bonds'"),
        ("Equities,0.6\nBonds,0.3\nTotal,1\n", "sum to 0.9"),
        ("Equities,0.6\nGold,tbc\nBonds,0.3\n", "'tbc'"),
        ("Equities,60%\nBonds,30\n", "percent sign"),
        ("asset,may,june\nEquities,0.6,0.5\nBonds,0.3,0.4\n", "column="),
        ("asset,value\nEquities,6,000\nBonds,300\n", "more cells"),
        ("asset,value\nEquities,6000\nBonds,-7000\n", "Add a row named Cash"),
        ("date,Equities,Bonds\n2024-01-31,0.6,0.3\n2024-02-29,0.5,0.4\n", "column="),
        ("\n\n", "empty"),
    ],
)
def test_doubtful_holdings_are_refused(text, message, tmp_path):
    (tmp_path / "held.csv").write_text(text, encoding="utf-8")
    with pytest.raises(bl.DataError, match=message):
        read_holdings(tmp_path / "held.csv", THREE)


def example_with(tmp_path, covariance=None, **changes):
    text = EXAMPLE.read_text(encoding="utf-8")
    if covariance is not None:
        top, views = text[: text.index("[covariance]")], text[text.index("[[views]]") :]
        text = f"{top}covariance = {covariance}\n{views}"
    for name, line in changes.items():
        lines = [each for each in text.splitlines() if not each.startswith(f"{name} =")]
        text = "\n".join([*([] if line is None else [f"{name} = {line}"]), *lines])
    (tmp_path / "stated.toml").write_text(text, encoding="utf-8")
    return tmp_path / "stated.toml"


@pytest.mark.parametrize(
    "text",
    [
        ",Equities,Bonds,Property\nEquities,.0256,-.00096,.01728\nBonds,-.00096,.0036,.00108\n"
        "Property,.01728,.00108,.0324\n",
        "Covariance\n\nasset;Equities;Bonds;Property\nproperty;0,01728;0,00108;0,0324\nEquities;0,0256\n"
        "Bonds;-0,00096;0,0036;\nSource: ours\n",
        "Equities,Bonds,Property\n.0256,-.00096,.01728\n-.00096,.0036,.00108\n.01728,.00108,.0324\n",
    ],
)
def test_a_covariance_and_caps_from_files(text, tmp_path):
    (tmp_path / "cov.csv").write_text(text, encoding="utf-8")
    (tmp_path / "caps.csv").write_text("Asset,Market cap\nProperty,30\nBonds,70\nEquities,100\n")
    found = allocate_stated(example_with(tmp_path, '"cov.csv"', market_weights='"caps.csv"'))
    close(found.table, allocate_stated(EXAMPLE).table)


def test_stated_views_under_constraints_and_predictive_risk(tmp_path):
    matrix = [[0.0256], [-0.00096, 0.0036], [0.01728, 0.00108, 0.0324]]
    typed = f"{{ assets = {THREE.names}, matrix = {matrix} }}"
    found = allocate_stated(example_with(tmp_path, typed, constraints=None, risk='"predictive"'))
    lower = pd.DataFrame([row + [np.nan] * (3 - len(row)) for row in matrix], THREE.names, THREE.names)
    views = [bl.View("Property", 0.02), bl.View({"Equities": 1, "Bonds": -1}, 0.06)]
    post = bl.black_litterman(lower.fillna(lower.T), found.table.benchmark, views, market_premium=0.03)
    close(found.weights, post.weights("predictive", bl.Constraints()))
    close(found.table.unconstrained, post.weights("predictive"))
    close(allocate_stated(EXAMPLE).views.tilt, post.tilts)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"market_premum": 0.03}, "Did you mean 'market_premium'"),
        ({"market_weights": None}, "market_weights is required"),
        ({"market_weights": "{ Equities = 1 }"}, "No value in the market weights"),
        ({"covariance": "{ assets = ['A'], volatilities = [16], correlations = [[1]] }"}, "write 0.16"),
        ({"covariance": "{ assets = ['A', 'B'], matrix = [[1, 0.5], [0.5, 1]] }"}, "like correlations"),
        ({"covariance": "{ assets = ['A', 'B'], matrix = [[0.04, 0.01]] }"}, "2 rows of 2"),
        ({"covariance": "'absent.csv'"}, "no file"),
        ({"constraints": "{ max_turnover = 0.1 }"}, "--holdings"),
    ],
)
def test_a_bad_allocation_file_is_explained(changes, message, tmp_path):
    with pytest.raises(bl.Error, match=message):
        allocate_stated(example_with(tmp_path, **changes))


def test_only_a_flat_books_first_bet_keeps_to_its_turnover(tmp_path):
    flat = "{ long_only = false, min_cash = 1, max_cash = 1, max_turnover = 0.05 }"
    close(allocate_stated(example_with(tmp_path, constraints=flat), {"Cash": 1}).turnover, 0.05, 1e-7)
    invested = example_with(tmp_path, constraints="{ max_turnover = 0.05 }")
    close(allocate_stated(invested, {"Cash": 1}).turnover, 1, 1e-7)


def test_investing_idle_cash_is_not_priced_as_a_limit():
    limits = bl.Constraints(min_cash=0)
    strategy = bl.BlackLitterman(
        bl.Sample(24), views=bl.View("A0", 0.1), constraints=limits, trading_costs=True
    )
    today = bl.Study({"s": strategy}, cost_bps=100).allocate(market_of(random_prices()), holdings={"A0": 0.3})
    assert today.turnover > 0.5 and "idle_cash" not in today.limits.index


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(allocate_command)
    return lambda *arguments: (
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output
    )


def test_the_command_prints_and_saves_the_published_example(command):
    """RiskAtoms Academy, "Estimation error, shrinkage and Black-Litterman"."""
    Path("held.csv").write_text("asset,value\nEquities,50000\nBonds,50000\n")
    lines = [" ".join(line.split()) for line in command(EXAMPLE, "--holdings", "held.csv").splitlines()]
    for start in (
        "Equities 50.0% 63.0% +13.0% +12,9",
        "(cash) 0.0% 14.4% +14.4%",
        "Equities - Bonds Equities - Bonds: 6% 4.26%",
    ):
        assert any(line.startswith(start) for line in lines), start
    folder = Path("runs/three_assets-allocation")
    close(pd.read_parquet(folder / "allocation.parquet").weight, [0.63, 0.22, 0.006], 0.0005)
    close(pd.read_parquet(folder / "portfolio.parquet").cash, 0.144, 0.0005)
    tilts = pd.read_parquet(folder / "tilts.parquet").set_index(["view", "asset"]).tilt
    close(tilts["Equities - Bonds"], [0.13, -0.13, 0], 0.0005)
    assert "No trade is needed" in command(EXAMPLE, "--holdings", folder / "allocation.parquet")
    assert Path("runs/three_assets-allocation-2").is_dir()


def test_the_command_takes_a_study(command):
    Path("study.toml").write_text(
        '[market]\nkind = "Simulated"\nassets = 70\nyears = 6\nfrequency = "monthly"\n'
        '[strategies."[bold]bl"]\nkind = "BlackLitterman"\nviews = [{ kind = "Momentum" }]\n'
        '[strategies.equal]\nkind = "Hold"\nbenchmark = { kind = "EqualWeight" }\n'
    )
    printed = command("study.toml")
    assert "[bold]bl on 2006-01-31" in printed and " other assets)" in printed
    assert "equal on 2003-12-31" in command(
        "study.toml", "--strategy", "equal", "--date", "2003", "--out", "here"
    )
    close(pd.read_parquet("here/allocation.parquet").weight, np.full(70, 1 / 70))


def test_saving_replaces_nothing_unasked(tmp_path):
    first, second = allocate_stated(EXAMPLE), allocate_stated(EXAMPLE, {"Bonds": 1})
    first.save(tmp_path)
    first.save(tmp_path)
    with pytest.raises(bl.StorageError, match="different allocation"):
        second.save(tmp_path)
    second.save(tmp_path, overwrite=True)
    edited = pd.read_parquet(tmp_path / "allocation.parquet")
    assert edited.held.sum() == 1 and len(list(tmp_path.iterdir())) == 9
    edited.assign(mine=1).to_parquet(tmp_path / "allocation.parquet")
    with pytest.raises(bl.StorageError, match="did not write"):
        first.save(tmp_path, overwrite=True)
    assert "mine" in pd.read_parquet(tmp_path / "allocation.parquet")
