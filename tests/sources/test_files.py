import pandas as pd
import pytest
from markets import random_prices
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.study.file import load_study

PRICES = random_prices(0, 3, 30)
RETURNS = PRICES.pct_change().iloc[1:]
STRATEGY = '[strategies.s]\nkind = "Hold"\nbenchmark = { kind = "EqualWeight" }\n'


def test_tables_in_a_study_file_are_paths_or_tables_of_options(tmp_path):
    gone = PRICES.copy()
    gone.iloc[20:, 0] = None
    gone.to_parquet(tmp_path / "prices.parquet")
    (2 * PRICES).to_csv(tmp_path / "caps.csv", date_format="%d/%m/%Y")
    pd.Series(2.4, PRICES.index, name="bill").to_csv(tmp_path / "rate.csv")
    (tmp_path / "study.toml").write_text(
        '[market]\nkind = "Files"\nprices = "prices.parquet"\ncaps = { path = "caps.csv", dayfirst = true }\n'
        'cash_rate = { kind = "File", path = "rate.csv", percent = true }\nsignals = { size = "caps.csv" }\n'
        'signal_lag = { size = "1m" }\ndelisting_returns = { A0 = -0.5 }\nend = 2002-12-31\n' + STRATEGY
    )
    market = load_study(tmp_path / "study.toml").source.load()
    assert_allclose(market.caps[:21], 2 * PRICES[:21])
    assert_allclose(market.history().signal("size"), 2 * PRICES.shift()[:24])
    assert_allclose(market.cash_returns, 0.002)
    assert market.returns.A0[PRICES.index[21]] == -0.5 and market.description == "Prices from prices.parquet"


def test_one_long_table_gives_returns_caps_signals_and_cash(tmp_path):
    fields = {"RET": 100 * RETURNS, "ME": PRICES[1:], "BM": 1 / PRICES[1:], "RF": 0 * RETURNS + 0.3}
    long = pd.concat({name: frame.stack() for name, frame in fields.items()}, axis=1)
    long.rename_axis(["date", "permno"]).to_csv(tmp_path / "panel.csv")
    table = bl.File(tmp_path / "panel.csv", percent=True)
    market = bl.Files(
        returns=table, caps_column="ME", signal_columns=["BM"], cash_column="RF", caps_lag=2
    ).load()
    assert_allclose(market.returns, RETURNS)
    assert_allclose(market.caps[2:], PRICES[3:])
    assert_allclose(market.history().signal("BM"), 1 / PRICES[1:])
    assert_allclose(market.cash_returns, 0.003)
    with pytest.raises(bl.DataError, match="differs between assets"):
        bl.Files(returns=table, cash_column="BM").load()


def test_a_column_of_prices_as_cash():
    market = bl.Files(PRICES.assign(bills=[1.002**n for n in range(30)]), cash_column="bills").load()
    assert market.assets.tolist() == ["A0", "A1", "A2"]
    assert_allclose(market.cash_returns, 0.002)


def test_the_real_stocks_with_their_cash_column(shared):
    market = bl.Files(returns=shared / "data/panels/sp500_returns.csv.gz", cash_column="USDOLLAR").load()
    assert len(market.assets) == 431 and market.cash_returns.iloc[:2].tolist() == [1.964e-4, 1.968e-4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"returns": "r.csv"}, "either prices or returns"),
        ({"cash_rate": 0.02, "cash_column": "A0"}, "only one of"),
        ({"caps": {"A0": 1}}, "caps: expected a DataFrame, a path"),
        ({"caps": {"path": "c.csv", "colum": "x"}}, "Did you mean 'column'"),
        ({"cash_rate": {"path": "c.csv", "precent": True}}, "Did you mean 'percent'"),
        ({"cash_column": "A7"}, "no column 'A7'"),
        ({"caps_column": "A0"}, "long table"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(bl.Error, match=message):
        bl.Files(PRICES, **settings).load()
