"""A guess may refuse a table but never changes its meaning, and each refusal's remedy works."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import random_prices
from numpy.testing import assert_allclose, assert_array_equal

import blresearch as bl
from blresearch.core.assets import Assets
from blresearch.io.holdings import read_holdings

PRICES = random_prices(1, 3, 48, "ME").round(2).rename_axis("date")
RETURNS = PRICES.pct_change().iloc[1:]
LONG = PRICES.rename_axis(columns="ticker").stack().rename("close").reset_index()
TWO = Assets(["AA", "BB"])


@pytest.fixture
def save(tmp_path):
    def write(text, name="t.csv"):
        (tmp_path / name).write_text(text if isinstance(text, str) else text.to_csv(index=False), "utf-8")
        return tmp_path / name

    return write


NAMES = [
    "Total Return",
    "Growth",
    "Market Cap",
    "Dividends",
    "LOW",
    "NAV",
    "OPEN",
    "Week",
    "ID",
    "Price",
    "RET",
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(NAMES), min_size=2, max_size=2, unique=True), st.permutations(range(3)))
def test_no_asset_is_lost_to_the_name_of_another(names, order):
    labels = [[*names, "Bonds"][at] for at in order]
    for kind, table in (("returns", RETURNS), ("prices", PRICES)):
        table = table.set_axis(labels, axis=1)
        try:
            market = bl.Market(**{kind: table})
        except bl.DataError as error:
            assert "assets=" in str(error) and {"Price", "RET"} & set(names)
            market = bl.Market(**{kind: table}, assets=labels)
        assert list(market.assets) == labels
        assert_allclose(market.returns, RETURNS)


@pytest.mark.parametrize("groups", [["Total Return", "Growth", "Growth"], ["Equity"] * 3])
def test_a_row_of_groups_drops_no_asset(groups):
    funds = ["Total Return", "B", "C"]
    table = RETURNS.set_axis(pd.MultiIndex.from_arrays([groups, funds]), axis=1)
    assert list(bl.read_returns(table)) == funds


def test_one_number_in_a_long_column_of_text_is_not_a_note():
    table = random_prices(1, 2, 900, "B").assign(Other="halted")
    table.iloc[451, 2] = "12.5"
    with pytest.raises(bl.DataError, match=r"missing=\['halted'\].*bl.read_prices"):
        bl.Market(table)
    assert bl.read_prices(table, missing=["halted"])["Other"].dropna().tolist() == [12.5]


@pytest.mark.parametrize("key", ["ticker", "name", "code"])
def test_a_long_table_reads_the_same_before_its_second_asset_arrives(key):
    long = LONG.rename(columns={"ticker": key}).sort_values(key, kind="stable")
    assert bl.read_prices(long[:48]).equals(bl.read_prices(long)[["A0"]])


def test_a_later_date_does_not_swap_the_day_and_month_of_earlier_ones(save):
    text = "date,A\n01.02.2024,1\n01.03.2024,2\n"
    assert bl.read_prices(save(text)).index[0] == pd.Timestamp("2024-02-01")
    with pytest.raises(bl.DataError, match="dayfirst="):
        bl.read_prices(save(text + "01.13.2024,3\n"))
    assert bl.read_prices(save(text + "01.13.2024,3\n"), dayfirst=False).index[0] == pd.Timestamp(
        "2024-01-02"
    )


@pytest.mark.parametrize("step", [1, -1])
def test_bare_years_across_the_top(save, tmp_path, step):
    table = pd.DataFrame({2021: [0.1, 0.2], 2022: [-0.1, 0.0], 2023: [0.3, 0.1]}, ["AA", "BB"]).iloc[
        :, ::step
    ]
    table.to_excel(tmp_path / "t.xlsx")
    for source in (table, save("Annual returns\n" + table.to_csv()), tmp_path / "t.xlsx"):
        found = bl.read_returns(source)
        assert found.index.strftime("%F").tolist() == ["2021-12-31", "2022-12-31", "2023-12-31"]
        assert found.to_dict("list") == {"AA": [0.1, -0.1, 0.3], "BB": [0.2, 0.0, 0.1]}


def test_a_row_of_dashes_names_no_asset(save):
    assert list(bl.read_prices(save("Date,Open,Close\n,-,-\n2024-01-02,1.5,2.5\n"))) == ["t"]


def test_tickers_that_look_like_years_are_assets(save):
    table = PRICES.set_axis(["2001", "2002", "2003"], axis=1)
    assert list(bl.read_prices(save(table.reset_index()))) == list(table)


def test_repeated_rows_count_once_only_if_they_agree(save):
    for head, key in (("PERMNO,", "7,"), ("", "")):
        text = f"{head}date,DISTCD,RET\n{key}20120131,,0.01\n{key}20120229,1232,0.02\n{key}20120229,1272,"
        assert bl.read_returns(save(text + "0.02\n")).iloc[:, 0].tolist() == [0.01, 0.02]
        with pytest.raises(bl.DataError, match="more than once"):
            bl.read_returns(save(text + "0.03\n"))


def test_a_close_that_its_previous_close_contradicts(save):
    long = LONG.assign(prev_close=LONG.groupby("ticker")["close"].shift())
    assert_allclose(bl.read_prices(save(long)), PRICES)
    long.loc[31, "prev_close"] /= 1.1
    with pytest.raises(bl.DataError, match=rf"'prev_close'.*'A1' on {long.date[31]:%F}.*column='close'"):
        bl.read_prices(save(long))
    assert_allclose(bl.read_prices(save(long), column="close"), PRICES)


MIXED = {
    "a column": LONG.assign(ccy=np.where(LONG.ticker == "A2", "JPY", "usd")),
    "signs in a long table": LONG.assign(
        close=np.where(LONG.ticker == "A2", "¥", "$") + LONG.close.astype(str)
    ),
    "signs in a wide table": PRICES.astype(str).radd(["$", "USD ", "¥"]).reset_index(),
    "a row of units": PRICES.to_csv().replace("\n", "\n,USD,USD,JPY\n", 1),
}


@pytest.mark.parametrize("way", [*MIXED, "a folder"])
def test_a_market_is_in_one_currency(save, tmp_path, way):
    if way == "a folder":
        for name, rows in MIXED["a column"].groupby("ticker"):
            save(rows.drop(columns="ticker"), f"{name}.csv")
    path = save(MIXED[way]) if way in MIXED else tmp_path
    with pytest.raises(bl.DataError, match=r"'A2 in JPY'.*assets=.*currencies"):
        bl.Market(path)
    assert_allclose(bl.Market(path, assets=["A0", "A1"]).returns, RETURNS[["A0", "A1"]])
    assert_allclose(bl.Files(path, skip_checks=["currencies"]).load().returns, RETURNS)


def test_prices_whose_heading_names_their_one_currency(save):
    path = save(MIXED["a column"].rename(columns={"close": "Price (USD)"}))
    assert_allclose(bl.Market(path).returns, RETURNS)


def workbook(path, rows, shown=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in shown:
        for (cell,) in book.active[cells]:
            cell.number_format = "0.0%"
    book.save(path)
    return path


def test_a_merged_heading_gives_its_unit_to_bare_numbers_alone(tmp_path):
    rows = [
        [None, "Return (%)"],
        ["Date", "AA", "BB", "CC"],
        *([day, 0.015, 1.5, 0.015] for day in PRICES.index[:3]),
    ]
    assert_allclose(bl.read_returns(workbook(tmp_path / "t.xlsx", rows, ["B3:B5", "D3:D5"])), 0.015)


@pytest.mark.parametrize("stored", ["", "0", "0.02"])
def test_a_formula_needs_its_value(tmp_path, stored):
    rows = [
        ["Date", "AA", "BB"],
        *([day, 0.01, "=2*B2"] for day in PRICES.index[:3]),
        ["Total", "=SUM(B2:B4)"],
    ]
    with (
        zipfile.ZipFile(workbook(tmp_path / "raw.xlsx", rows)) as raw,
        zipfile.ZipFile(tmp_path / "t.xlsx", "w") as out,
    ):
        for name in raw.namelist():
            out.writestr(
                name, re.sub(r"B2</f><v( ?/>|></v>)", f"B2</f><v>{stored}</v>", raw.read(name).decode())
            )
    if stored == "0.02":
        assert_allclose(bl.read_returns(tmp_path / "t.xlsx"), [[0.01, 0.02]] * 3)
    else:
        with pytest.raises(bl.DataError, match=r"formula.*under 'BB'.*save it"):
            bl.read_returns(tmp_path / "t.xlsx")
    assert_allclose(bl.read_returns(tmp_path / "t.xlsx", assets="AA"), 0.01)


@pytest.mark.parametrize(
    ("rows", "weights"),
    [
        ("AA,Buy,900\nBB,Sell Short,400\nCash,,500", [0.9, -0.4]),
        ("AA,long,500\nBB,,400\nSWEEP**,Cash,60\nPending Activity,,40", [0.5, 0.4]),
        ("AA,L,500\nBB,L,400\nCash & Cash Investments,--,100", [0.5, 0.4]),
        ('AA,L,"£5,000"\nBB,L,"£4,000"\nCash,,"£1,000"', [0.5, 0.4]),
    ],
)
def test_a_brokers_list(save, rows, weights):
    path = save(f"Symbol,Side,Value\n{rows}\n")
    for source in (path, pd.read_csv(path)):
        assert_allclose(read_holdings(source, TWO).weights, weights)


@pytest.mark.parametrize(
    ("rows", "message", "old", "new"),
    [
        ("AA,Long,900\nBB,Written,400\nCash,,500", "'Written'.*for 'BB'.*Long or Short", "Written", "Short"),
        ("AA,Long,900\nBB,Short,400\nVMFXX,,500", "'VMFXX'.*to Cash", "VMFXX", "Cash"),
        ("AA,Long,€9.000\nBB,Short,€4.000\nCash,,€5.000", "decimal=", ".000", "000"),
    ],
)
def test_a_list_in_doubt_is_refused_and_can_be_mended(tmp_path, rows, message, old, new):
    def held(text):
        (tmp_path / "t.csv").write_text(f"Symbol,Side,Value\n{text}\n", "utf-8")
        return read_holdings(tmp_path / "t.csv", TWO).weights

    with pytest.raises(bl.DataError, match=message):
        held(rows)
    assert_allclose(held(rows.replace(old, new)), [0.9, -0.4])


def sectors(source, prices=PRICES):
    return bl.Market(prices, categories={"sector": source}).history().category("sector").iloc[0].tolist()


@pytest.mark.parametrize("heading", ["Date added", "IPO date"])
def test_a_listing_date_does_not_date_a_label(save, heading):
    path = save(f"Symbol,{heading},GICS Sector\nA0,1990-01-02,Oil\nA1,2003-05-06,Gas\nA2,2004-01-02,Oil\n")
    assert sectors(path) == sectors(pd.read_csv(path)) == ["Oil", "Gas", "Oil"]


def test_any_other_date_beside_a_list_of_assets_must_be_named(save):
    path = save("Symbol,Sector,Reviewed\nA0,Oil,1990-01-02\nA1,Gas,1990-01-03\nA2,Oil,2003-05-06\n")
    with pytest.raises(bl.DataError, match="date='Reviewed'"):
        sectors(path)
    found = sectors(bl.File(path, date="Reviewed"))
    assert found[:2] == ["Oil", "Gas"] and pd.isna(found[2])


def test_identifiers_are_not_spreadsheet_days(save):
    prices = PRICES.set_axis([59176, 44644, 38703], axis=1)
    assert sectors(save("permno,sector\n59176,Oil\n44644,Gas\n38703,Oil\n"), prices) == ["Oil", "Gas", "Oil"]


SPELLS = "OLD,1980-01-02,1995-06-30\nA0,1990-01-02,\nA1,1990-01-02,2002-06-14\nA2,2002-06-15,\n"
LISTS = "1985-01-02,{OLD,A0}\n1996-01-02,{A0,A1}\n2002-06-15,{A0,A2}\n"
HISTORIES = {
    "spells": "ticker,start,end\n" + SPELLS,
    "spells with no header": SPELLS,
    "spells with a title and a note": f"An index\nticker,start,end\n{SPELLS}Source: a vendor\n",
    "spells with tabs and no header": SPELLS.replace(",", "\t"),
    "spells with compact dates and no header": SPELLS.replace("-", ""),
    "quoted lists": "date,tickers\n" + re.sub("[{}]", '"', LISTS),
    "lists with no header": re.sub("[{}]", '"', LISTS),
    "lists with semicolons": "date,ticker\n" + re.sub(r"{(\w+),(\w+)}", r"\1; \2", LISTS),
    "lists with spaces": "date,constituents\n" + re.sub(r"{(\w+),(\w+)}", r"\1 \2", LISTS),
    "Python's lists": "date,names\n" + re.sub(r"{(\w+),(\w+)}", "\"['\\1', '\\2']\"", LISTS),
    "rows with no header": re.sub(r"(.*),{(\w+),(\w+)}", r"\1,\2\n\1,\3", LISTS),
}


@pytest.mark.parametrize("way", HISTORIES)
def test_histories_of_an_index(save, way):
    later = PRICES.index > "2002-06-14"
    found = bl.Market(PRICES, members=save(HISTORIES[way])).panel.tradable
    assert_array_equal(found, np.column_stack([later | True, ~later, later]))


def test_a_member_with_no_prices_is_refused_unless_that_is_accepted(save):
    path = save(SPELLS.replace("1995", "2002"))
    with pytest.raises(bl.DataError, match=r"'OLD'.*unpriced_members"):
        bl.Market(PRICES, members=path)
    assert bl.Market(PRICES, members=path, skip_checks=["unpriced_members"]).panel.tradable[0].sum() == 2


def test_days_of_joining_are_not_lists(save):
    text = "ticker,{}\nA0,1990-01-02\nA1,1995-01-03\n"
    assert bl.Market(PRICES, members=save(text.format("Date added"))).panel.tradable[0].tolist() == [1, 1, 0]
    with pytest.raises(bl.DataError, match="date='from'"):
        bl.Market(PRICES, members=save(text.format("from")))
    lists = bl.File(save(text.format("from")), date="from")
    assert bl.Market(PRICES, members=lists).panel.tradable[0].tolist() == [0, 1, 0]
    with pytest.raises(bl.DataError, match=r"'change'.*start and end"):
        bl.Market(PRICES, members=save("date,ticker,change\n1990-01-02,A0,add\n1995-01-03,A0,remove\n"))


def test_numbered_assets_in_frames_and_in_a_cell(save):
    prices, weights = PRICES.set_axis([10107, 59176, 14593], axis=1), {59176: 0.6, 10107: 0.4}
    for source in (pd.Series(weights, name="asset"), pd.Series(weights).to_frame(), pd.DataFrame([weights])):
        assert_allclose(read_holdings(source, Assets(prices.columns)).weights, [0.4, 0.6, 0])
    members = save('date,permnos\n1990-01-02,"10107,14593"\n')
    assert bl.Market(prices, members=members).panel.tradable[0].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "headings",
    [
        "Open,Hi,Lo,Close",
        "Open (USD),High (USD),Low (USD),4a. close (USD)",
        "Open,High,Low,Settle",
        "OPEN_PRC,HIGH_1,LOW_1,TRDPRC_1",
        "Trades,PE,Volume,Close",
        "Dividend,Split Ratio,Unadjusted Close,Close",
    ],
)
def test_common_headings_of_one_assets_fields(save, headings):
    path = save(f"Date,{headings}\n2024-01-02,1,2,3,4\n2024-01-03,5,6,7,8\n")
    assert bl.read_prices(path).to_dict("list") == {"t": [4, 8]}


def test_closes_in_two_currencies_need_a_choice(save):
    path = save("Date,Close (EUR),Close (USD)\n2024-01-02,1,2\n2024-01-03,5,6\n")
    with pytest.raises(bl.DataError, match="column="):
        bl.read_prices(path)
    assert bl.read_prices(path, column="Close (USD)")["t"].tolist() == [2, 6]


def test_fiscal_periods_are_no_asset(save):
    assert list(bl.read_prices(save(PRICES.assign(Period=np.arange(48) % 13 + 5).reset_index()))) == list(
        PRICES
    )


def test_a_mark_for_no_currency_is_no_currency():
    codes = LONG.ticker.map(dict(zip(PRICES, ["USD", "usd", "-"], strict=True)))
    assert len(bl.Market(LONG.assign(currency=codes)).assets) == 3


def test_a_signal_takes_the_column_of_its_name():
    table = LONG.rename(columns={"close": "value"}).assign(momentum=2.0)
    history = bl.Market(PRICES, signals={"momentum": table, "value": table}).history()
    assert (history.signal("momentum") == 2).all(axis=None)
    assert_allclose(history.signal("value"), PRICES)


def test_dotted_dates_put_the_month_first_if_the_earliest_does(save):
    assert bl.read_prices(save("Date,A\n01.30.2020,1\n02.03.2020,2\n")).index[1] == pd.Timestamp("2020-02-03")


@pytest.mark.parametrize("step", [1, -1])
def test_a_later_decimal_comma_does_not_rescale_an_earlier_number(save, step):
    path = save("\n".join(["Date\tA", *["2024-01-31\t1.234", "2024-02-29\t987,5"][::step]]))
    with pytest.raises(bl.DataError, match="decimal=','"):
        bl.read_prices(path)
    assert bl.read_prices(path, decimal=",")["A"].tolist() == [1234, 987.5]
    settled = save("Date\tA\tB\n2024-01-31\t1.234\t2,5\n2024-02-29\t987,5\t3\n")
    assert bl.read_prices(settled)["A"].tolist() == [1234, 987.5]


def test_delisting_returns_copied_up_to_a_cut_are_refused():
    with pytest.raises(bl.DataError, match="may delist later"):
        bl.Market(LONG.assign(DLRET=-0.3))


def test_a_second_price_in_a_later_month_does_not_unjoin_the_earlier_ones():
    apart = pd.concat([PRICES.iloc[:, :2].shift(-1, "D"), PRICES.iloc[:, 2:]], axis=1, sort=True)
    later = pd.DataFrame(100.0, PRICES.index[-1] + pd.to_timedelta([10, 20], unit="D"), PRICES.columns)
    assert_allclose(bl.Market(pd.concat([apart, later])).returns[:47], RETURNS)


def test_later_daily_bars_do_not_make_monthly_ones_daily():
    daily = random_prices(2, 3, 100, "B").set_axis(pd.bdate_range(PRICES.index[-1], periods=102)[2:])
    both = pd.concat([PRICES, daily])
    with pytest.raises(bl.DataError, match=r"12 bars a year .* periods_per_year="):
        bl.Market(both)
    assert bl.Market(both, start=daily.index[0]).periods_per_year == 252
    assert bl.Market(both, periods_per_year=252).periods_per_year == 252


def test_thin_rows_can_be_kept():
    prices = random_prices(2, 3, 60, "B")
    prices.iloc[30, 1:] = np.nan
    assert [len(bl.Market(prices, skip_checks=skip).dates) for skip in ([], ["thin_rows"])] == [59, 60]


def test_aliases_keep_like_labels_apart():
    kinds = dict(zip(PRICES, ["Future", "Futures", "future"], strict=True))
    market = bl.Market(
        PRICES, categories={"kind": kinds}, category_aliases={"Futures": "Listed", "Future": "Later"}
    )
    assert market.history().category("kind").iloc[-1].tolist() == ["Later", "Listed", "Later"]


@pytest.mark.parametrize(
    ("sides", "second"), [(("1", "-1"), -0.2), (("Cash", "Margin"), 0.2), (("+", "-"), None)]
)
def test_sides_as_signs_or_kinds_of_account(save, sides, second):
    path = save("Ticker,L/S,Weight\nAA,{},0.6\nBB,{},0.2\n".format(*sides))
    if second is None:  # A dash is also a blank.
        with pytest.raises(bl.DataError, match="Write Long or Short"):
            read_holdings(path, TWO)
    else:
        assert_allclose(read_holdings(path, TWO).weights, [0.6, second])


def test_a_category_given_as_lists_by_label_is_refused():
    with pytest.raises(bl.DataError, match="one for each asset"):
        bl.Market(PRICES, categories={"sector": {"Energy": list(PRICES)}})


@pytest.mark.parametrize("several", [list, np.array])
@pytest.mark.parametrize("dated", [False, True])
def test_a_category_whose_cells_hold_several_labels_is_refused(several, dated):
    labels = pd.DataFrame({"sector": [several(["Energy", "Utilities"])] * PRICES.shape[1]}, PRICES.columns)
    if dated:
        labels = labels.T.set_axis(PRICES.index[:1])
    with pytest.raises(bl.DataError, match="one label for each asset"):
        bl.Market(PRICES, categories={"sector": labels})
