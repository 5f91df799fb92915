import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sources.services import events, frame, french_text, zipped

import blresearch as bl
from blresearch.core.components.fields import relative_to
from blresearch.sources import french_library

pytest_plugins = ["sources.services"]
FACTORS = "F-F_Research_Data_Factors"
MONTHS = pd.period_range("2019-01", "2020-12", freq="M").strftime("%Y%m")
DAYS = pd.bdate_range("2020-01-01", "2021-01-29").strftime("%Y%m%d")


def percents(index, columns, seed):
    values = np.random.default_rng(seed).normal(0.1, 2, (len(index), len(columns))).round(2)
    return pd.DataFrame(values, index=index, columns=columns)


VALUE, EQUAL = (percents(MONTHS, ["Food", "Oil", "Hi 10"], seed) for seed in (0, 1))
DAILY = percents(DAYS, VALUE.columns, 2)
FIRMS, SIZE = VALUE * 0 + [2, 3, 4], 100 + percents(MONTHS, VALUE.columns, 3)
THREE = percents(MONTHS, ["Mkt-RF", "SMB", "HML"], 4).assign(RF=np.arange(24) / 100)


def portfolios(value=VALUE, size_title="Average Firm Size", vintage="202012"):
    sections = {
        "Average Value Weighted Returns -- Annual": percents(["  2019", "  2020"], VALUE.columns, 5),
        "Average Value Weighted Returns -- Monthly": value,
        "Average Equal Weighted Returns -- Monthly": EQUAL,
        "Number of Firms in Portfolios": FIRMS,
        size_title: SIZE,
    }
    return french_text(sections, vintage)


@pytest.fixture(autouse=True)
def served(library):
    texts = {
        "3_Things": portfolios(),
        "3_Things_Daily": french_text({"Average Value Weighted Returns -- Daily": DAILY}),
        FACTORS: french_text({"": THREE}),
        f"{FACTORS}_daily": french_text({"": percents(DAYS, ["Mkt-RF"], 6).assign(RF=0.01)}),
        "F-F_Momentum_Factor": french_text({"": percents(MONTHS, ["Mom"], 7)}),
    }
    library.files |= {name: zipped(text) for name, text in texts.items()}


def test_returns_cash_and_factors_in_decimals_at_month_ends():
    source = bl.French("3_Things", start="2019-03", end="2020")
    market = source.load()
    assert list(market.panel.dates) == list(pd.date_range("2019-03-31", "2020-12-31", freq="ME"))
    assert_allclose(frame(market, "returns")[VALUE.columns], VALUE[2:] / 100)
    assert_allclose(market.panel.cash, THREE.RF[2:] / 100)
    assert_allclose(source.factor_returns()[THREE.columns], THREE[2:] / 100)
    factors = market.history("2020-06-30").signal("factors")
    assert factors.iloc[-1].to_dict() == pytest.approx(dict(THREE.loc["202006"].drop("RF") / 100))
    assert market.description == "French library: 3_Things, value-weighted, vintage 202012"


@pytest.mark.parametrize("title", ["Average Firm Size", "Average Market Cap"])
def test_a_months_opening_cap_is_dated_at_the_close_before(library, title):
    library.files["3_Things"] = zipped(portfolios(size_title=title))
    caps = frame(bl.French("3_Things").load(), "caps")
    opening = FIRMS * SIZE
    assert_allclose(caps[:-1], opening[1:])
    assert_allclose(caps.iloc[-1], opening.iloc[-1] * (1 + VALUE.iloc[-1] / 100))
    assert_frame_equal(frame(bl.French("3_Things", end="2019").load(), "caps"), caps[:12])


def test_daily_caps_reset_on_the_last_trading_day_and_drift_between():
    market = bl.French("3_Things_Daily").load()
    assert market.panel.periods_per_year == 252
    assert_allclose((1 + market.cash_returns["2020"]).resample("ME").prod() - 1, THREE.RF[12:] / 100)
    assert_allclose(market.cash_returns["2021"], 0.0001)  # The monthly file has ended.
    opening = FIRMS * SIZE
    cap, expected = opening.loc["202001"], []
    for day, after in zip(DAYS, [*DAYS[1:], ""], strict=True):
        cap = cap * (1 + DAILY.loc[day] / 100)
        if after[:6] != day[:6] and after[:6] in opening.index:
            cap = opening.loc[after[:6]]
        expected.append(cap)
    assert_allclose(frame(market, "caps"), expected)


def test_options(library):
    market = bl.French(
        "3_Things", factors=False, weighting="equal", assets=["Hi 10", "Oil"], caps=False
    ).load()
    assert_allclose(frame(market, "returns"), EQUAL[["Hi 10", "Oil"]] / 100)
    assert market.panel.caps is None
    assert not market.panel.cash.any()
    assert library.asked == ["3_Things"]
    assert list(bl.French("3_Things", "F-F_Momentum_Factor").factor_returns()) == ["Mom", "RF"]
    assert list(bl.French("3_Things", [FACTORS, "F-F_Momentum_Factor"]).factor_returns()) == [*THREE, "Mom"]


@pytest.mark.parametrize("mark", [-99.99, -999])
def test_missing_marks(library, mark):
    value = VALUE.copy()
    value.loc[:"201904", "Oil"] = mark
    library.files["3_Things"] = zipped(portfolios(value))
    assert frame(bl.French("3_Things").load(), "priced").Oil.tolist() == [False] * 4 + [True] * 20


@pytest.mark.parametrize("older", [THREE, THREE[["SMB"]]], ids=["with RF", "without"])
def test_factors_of_an_older_vintage_are_not_carried_forward(library, older):
    library.files["Old_Factors"] = zipped(french_text({"": older[:-2]}))
    market = bl.French("3_Things", "Old_Factors").load()
    assert market.panel.dates[-1] == pd.Timestamp("2020-10-31")
    assert events(market, "period_cut")
    with pytest.raises(bl.DataError, match="lack '2020-11-30'"):
        bl.French("3_Things", "Old_Factors", end="2020").load()


def by_a_spreadsheet(text):
    lines = [re.sub(r" *, *", ",", line) for line in text.splitlines()]
    return "\n".join(line + "," * (5 - line.count(",")) for line in lines)


RESAVED = {
    "as it is": lambda text: text,
    "old Mac line ends": lambda text: text.replace("\r\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "padded": by_a_spreadsheet,
    "semicolons": lambda text: by_a_spreadsheet(text).replace(",", ";").replace(".", ","),
    "lower case titles": lambda text: text.replace("Average Value Weighted", "average value weight"),
    "blank rows": lambda text: text.replace("\r\n202001", "\r\n\r\n202001"),
    "double spaced": lambda text: text.replace("\r\n", "\r\r\n"),
}


@pytest.mark.parametrize("how", RESAVED)
def test_a_local_csv_with_the_factors_beside_it(library, tmp_path, cache, how):
    (tmp_path / "mine.CSV").write_bytes(RESAVED[how](portfolios()).encode())
    (tmp_path / f"{FACTORS}.csv").write_bytes(RESAVED[how](french_text({"": THREE})).encode())
    with relative_to(tmp_path):
        source = bl.French("mine.CSV")
    market = source.load()
    assert_allclose(frame(market, "excess")[VALUE.columns], VALUE.sub(THREE.RF, axis=0) / 100, atol=1e-15)
    assert_allclose(frame(market, "caps")[:-1], (FIRMS * SIZE)[1:])
    assert not library.asked
    assert not cache.exists()


def test_a_folder_is_searched_before_the_library(library, tmp_path):
    (tmp_path / "3_Things_CSV.zip").write_bytes(zipped(portfolios(EQUAL)))
    assert_allclose(frame(bl.French("3_Things", folder=tmp_path).load(), "returns"), EQUAL / 100)
    assert library.asked == [FACTORS]


def test_the_cache_holds_the_download_and_is_then_only_read(library, cache):
    def state():
        return {path: path.stat().st_mtime_ns for path in cache.rglob("*")}

    bl.French("3_Things").load()
    assert (cache / "french" / "3_Things_CSV.zip").read_bytes() == library.files["3_Things"]
    before = state()
    bl.French("3_Things").load()
    assert state() == before
    assert library.asked == ["3_Things", FACTORS]


def test_a_refresh_keeps_the_earlier_vintage(library, cache):
    bl.French("3_Things").load()
    library.files["3_Things"] = zipped(portfolios(EQUAL, vintage="202101"))
    assert_allclose(frame(bl.French("3_Things", refresh=True).load(), "returns"), EQUAL / 100)
    (folder,) = (cache / "french" / "vintages").glob("202012-*")
    assert_allclose(frame(bl.French("3_Things", folder=folder).load(), "returns"), VALUE / 100)


FAULTS = {"500": (500, b""), "429": (429, b""), "a page": (200, b"<html>"), "cut off": (200, b"PK", 999)}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_waited_out_and_a_lasting_one_loses_nothing(library, pauses, fault):
    library.faults = [FAULTS[fault]]
    bl.French("3_Things").load()
    assert len(pauses) == 1
    library.faults = [FAULTS[fault]] * 5
    with pytest.raises(bl.DataError, match=r"Cannot download 3_Things.*cached copy is unchanged"):
        bl.French("3_Things", refresh=True).load()
    assert_allclose(frame(bl.French("3_Things").load(), "returns"), VALUE / 100)


def test_a_damaged_file_is_never_cached_and_a_damaged_cache_is_repaired(library, cache):
    path = cache / "french" / "3_Things_CSV.zip"
    library.faults = [(200, library.files["3_Things"][:500])]
    with pytest.raises(bl.DataError, match="Cannot read 3_Things_CSV"):
        bl.French("3_Things").load()
    assert not path.exists()
    bl.French("3_Things").load()
    path.write_bytes(path.read_bytes()[:500])
    assert events(bl.French("3_Things").load(), "cache_repaired")
    assert path.read_bytes() == library.files["3_Things"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset": "4_Things"}, "has no data set '4_Things'"),
        ({"dataset": "../3_Things"}, "neither the name"),
        ({"dataset": "absent.zip"}, "There is no file"),
        ({"dataset": FACTORS}, "long-short factors"),
        ({"factors": "3_Things"}, "holds portfolios, not factors"),
        ({"factors": f"{FACTORS}_daily"}, "same frequency"),
        ({"dataset": "3_Things_Daily", "weighting": "equal"}, "no equal-weighted returns"),
        ({"caps": FACTORS}, "no monthly firm counts"),
        ({"assets": ["Oyl"]}, "Did you mean 'Oil'"),
        ({"start": "2030"}, "runs from 2019-01-31 to 2020-12-31"),
        ({"folder": "absent"}, "no folder"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(bl.Error, match=message):
        bl.French(**{"dataset": "3_Things"} | settings).load()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,A\n2020-01-31,1\n", "no monthly or daily table"),
        (portfolios().partition("202006,")[0] + "202006,  1.0", "'2020-06-30' are incomplete"),
        (portfolios().replace("202006,", "202005,"), "'2020-05-31' are incomplete or repeated"),
        (portfolios().replace("202006,", "202006,x"), "Cannot read"),
        (portfolios().replace("202006,", "June 2020,"), "June 2020"),
        (portfolios().replace("202006,", "A note\n202006,"), "'A note' interrupts a table"),
        (portfolios().replace("202011,", "20211,"), "'2021-01-31' are incomplete"),
        ("Value Weighted Returns\n,A,B\n202001,1.5,0.1,7\n202002,2.5,0.1,7\n", "more cells than the header"),
        (french_text({"Value Weighted Returns": DAILY[::5]}), "weekly"),
        ("x" * 20_001, "which is the limit"),
    ],
    ids=[
        "other layout",
        "cut off",
        "repeated",
        "text",
        "edited date",
        "note",
        "short",
        "wide",
        "weekly",
        "too large",
    ],
)
def test_bad_files(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(french_library, "MAX_BYTES", 20_000)
    (tmp_path / "file.csv").write_bytes(text.encode())
    with pytest.raises(bl.DataError, match=message):
        bl.French(tmp_path / "file.csv").load()


def raw_rows(path, header_number):
    """The rows under the file's n-th header line, by plain string splitting."""
    with zipfile.ZipFile(path) as archive:
        text = archive.read(archive.namelist()[0]).decode()
    header, *rows = text.split("\r\n,")[header_number].partition("\r\n\r\n")[0].split("\r\n")
    cells = {row.split(",")[0]: [float(cell) for cell in row.split(",")[1:]] for row in rows}
    return pd.DataFrame.from_dict(cells, orient="index", columns=[name.strip() for name in header.split(",")])


def test_the_49_industries_cell_for_cell(shared, library):
    path = shared / "data" / "french" / "49_Industry_Portfolios_CSV.zip"
    market = bl.French(path).load()
    raw, opening = raw_rows(path, 1), raw_rows(path, 5) * raw_rows(path, 6)
    assert list(market.panel.dates.strftime("%Y%m")) == list(raw.index)
    assert_allclose(frame(market, "returns").where(frame(market, "priced")), raw.mask(raw == -99.99) / 100)
    assert_allclose(market.panel.cash, raw_rows(path.with_name(f"{FACTORS}_CSV.zip"), 1).RF / 100)
    assert_allclose(frame(market, "caps")["1969-06":][:-1], opening["196907":])
    assert not library.asked


def test_the_industries_at_their_caps_track_the_market(shared):
    source = bl.French(start="1969-07", folder=shared / "data" / "french")
    market = source.load()
    caps = frame(market, "caps")
    held = (caps.div(caps.sum(axis=1), axis=0).shift() * frame(market, "excess")).sum(axis=1)
    miss = (held - source.factor_returns()["Mkt-RF"])[1:]
    assert not market.events
    assert miss.std() < 0.0015
    assert abs(miss.mean()) < 0.0003


@pytest.mark.parametrize(("name", "spelling"), [(FACTORS, "%Y%m"), (f"{FACTORS}_daily", "%Y%m%d")])
def test_the_factor_files_cell_for_cell(shared, name, spelling):
    path = shared / "data" / "french" / f"{name}_CSV.zip"
    factors = bl.French(path).factor_returns()
    assert_frame_equal(factors.set_axis(list(factors.index.strftime(spelling))), raw_rows(path, 1) / 100)


@pytest.mark.parametrize(
    ("dataset", "factors"),
    [
        ("Europe_6_Portfolios_ME_BE-ME_daily", "Europe_3_Factors_Daily"),
        ("Japan_6_Portfolios_ME_Prior_250_20_daily", "Japan_3_Factors_Daily"),
        ("Developed_ex_US_32_Portfolios_ME_INV(TA)_OP_2x4x4", "Developed_ex_US_3_Factors"),
        ("Emerging_Markets_6_Portfolios_ME_OP", "Emerging_5_Factors"),
    ],
)
def test_a_region_gets_its_own_factors(library, dataset, factors):
    daily = dataset.endswith("daily")
    own = percents(DAYS if daily else MONTHS, ["Mkt-RF"], 8).assign(RF=0.02)
    library.files[factors] = zipped(french_text({"": own}))
    library.files[dataset] = library.files["3_Things_Daily" if daily else "3_Things"]
    library.files["Europe_6_Portfolios_ME_BE-ME"] = library.files["3_Things"]
    market = bl.French(dataset).load()
    assert_allclose(market.history().signal("factors")["Mkt-RF"], own["Mkt-RF"] / 100)
    assert not any(name.startswith(FACTORS) for name in library.asked)


def test_an_international_file_under_another_name_needs_its_factors(tmp_path):
    (tmp_path / "mine.csv").write_text(portfolios().replace("CRSP", "Bloomberg"))
    with pytest.raises(bl.DataError, match="factors='Europe_3_Factors'"):
        bl.French(tmp_path / "mine.csv").load()


def test_an_offline_load_keeps_rounded_daily_cash_and_says_so(library, tmp_path):
    for name in ("3_Things_Daily", f"{FACTORS}_daily"):
        (tmp_path / f"{name}.zip").write_bytes(library.files[name])
    market = bl.French("3_Things_Daily", caps=False, folder=tmp_path).load()
    assert_allclose(market.cash_returns, 0.0001)
    assert "rounded_cash" in [event.kind for event in market.events] and not library.asked
