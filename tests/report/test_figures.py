"""Each figure of each table in a browser, recomputed from the parquet files against the benchmark named."""

import re
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from browsing import percent, printed, rows, texts
from markets import random_prices

import blresearch as bl

pytestmark = pytest.mark.usefixtures("no_faults")

SECTORS = {f"A{number}": f"S{number // 2}" for number in range(22)}
MONTHS = pd.date_range("2001-01", periods=12, freq="MS").strftime("%b").tolist()
TABLES = """(blocks) => blocks.map((block) => ({
    kind: block.classList[1],
    about: block.closest("[role=tabpanel]")?.dataset.name,
    caption: block.querySelector(".caption").textContent,
    headings: [...block.querySelectorAll("thead th + th")].map((each) => each.textContent),
    rows: [...block.querySelectorAll("tbody tr")].map((row) => [
        row.dataset.name,
        [...row.querySelectorAll("td")].map((td) => [td.textContent, td.dataset.value, td.dataset.csv]),
    ]),
}))"""


def blend(window=24, prior=None, views=None, covariance=None, **limits):
    return bl.BlackLitterman(
        covariance or bl.LedoitWolf(window),
        prior or bl.RiskParity(),
        views or [bl.Momentum()],
        confidence=bl.Idzorek(0.1),
        constraints=bl.Constraints(**limits),
    )


def run(folder, **options):
    """Priors of one name that differ, a neutral book, a breach, a sheet of views, and a ruin in month 3."""
    returns = random_prices(assets=22, bars=84).pct_change().iloc[1:]
    returns.index = pd.date_range("2004-01-31", periods=len(returns), freq="ME")
    returns.iloc[60:] *= 2
    returns.iloc[30:34, :2] = [[0.02, 0.01], [0.03, -0.01], [-0.3, 0.01], [0.01, 0.02]]
    factors = bl.FactorRisk(categories=["sector"], statistical=0, window=24)
    calls = [("2006-09-30", "A4", 0.2, "Desk"), ("2008-09-30", "A5", -0.1, "Desk")]
    sheet = bl.ForecastTable(pd.DataFrame(calls, columns=["date", "asset", "value", "author"]), name="sheet")
    strategies = {
        "rp24": bl.Hold(bl.RiskParity(), bl.LedoitWolf(24)),
        "rp30": bl.Hold(bl.RiskParity(), bl.LedoitWolf(30)),
        **bl.grid("bl", blend(max_weight=0.1), {"covariance.window": [24, 30], "risk_aversion": [2, 6]}),
        "tight": blend(views=[bl.Momentum(), sheet], max_tracking_error=0.005, calibrate=False),
        "equal": bl.Hold(bl.EqualWeight()),
        "breach": blend(
            prior=bl.EqualWeight(), covariance=bl.Sample(24), max_tracking_error=0.005, calibrate=False
        ),
        "neutral": blend(prior=bl.Cash(), covariance=factors, long_only=False, max_leverage=2),
        "geared": bl.Hold(bl.FixedWeights({"A0": 11, "A1": -10})),
    }
    market = bl.Market(returns=returns, cash_rate=0.03, categories={"sector": SECTORS})
    return bl.Study(strategies, title="Balanced <fund>", **options).run(market, folder)


@pytest.fixture(scope="module")
def own(open_report, tmp_path_factory):
    """Each strategy has its own benchmark, and the baseline is ruined."""
    result = run(tmp_path_factory.mktemp("own"), baseline="geared")
    return result, open_report(result.folder / "report.html")


@pytest.fixture(scope="module")
def named(open_report, tmp_path_factory):
    """The study names one benchmark, which is not the one that limits refer to."""
    result = run(tmp_path_factory.mktemp("named"), benchmark="rp30", baseline="rp24")
    return result, open_report(result.folder / "report.html")


def compound(returns):
    return (1 + returns).prod(min_count=1) - 1


def ratio(returns):
    return 12**0.5 * returns.mean() / returns.std() if returns.std() > 1e-10 else np.nan


class Stored:
    """A method for each kind of table: what one row should hold, by heading."""

    def __init__(self, result):
        self.result, self.names = result, {label: name for name, label in result.names.labels.items()}
        self.net, self.excess = (self.wide("returns", each) for each in ("return", "excess_return"))
        self.cash = (self.net - self.excess).rp24

    def read(self, table, **equal):
        rows = pd.read_parquet(self.result.folder / f"{table}.parquet")
        return rows[(rows[list(equal)] == pd.Series(equal)).all(axis=1)] if equal else rows

    def wide(self, table, column, by="strategy", **equal):
        return self.read(table, **equal).pivot(index="date", columns=by, values=column)

    def weights(self, name):
        return self.wide("weights", "weight", "asset", strategy=name).fillna(0)

    @cached_property
    def earned(self):
        """Each asset's return over cash, under the date of the decision before it."""
        excess = self.wide("market", "return", "asset").loc[self.net.index].sub(self.cash, axis=0)
        return excess.set_axis(self.weights("rp24").index[: len(excess)])

    def returns_of(self, words):
        """The returns of a benchmark as the page names it. Each is held by one of the study's strategies."""
        if window := re.fullmatch(r"risk parity under Ledoit-Wolf shrinkage \(window (\d+)\)", words):
            words = f"rp{window[1]}"
        return self.cash if words == "cash" else self.net[self.names[words.removesuffix(" weights")]]

    def against(self, name, words, figure):
        return np.nan if name == "geared" else figure(self.net[name] - self.returns_of(words))

    def figures(self, name):
        net, weights, rows = self.net[name].dropna(), self.weights(name), self.read("returns", strategy=name)
        wealth = np.cumprod([1, *(1 + net)])
        lived = {
            "Volatility": 12**0.5 * net.std(),
            "Sharpe": ratio(self.excess[name]),
            "One-way turnover": 6 * rows.turnover.mean(),
            "Costs": 12 * (rows.cost + rows.financing).mean(),
        }
        return (dict.fromkeys(lived, np.nan) if name == "geared" else lived) | {
            "Return": wealth[-1] ** (12 / len(net)) - 1,
            "Maximum drawdown": (wealth / np.maximum.accumulate(wealth)).min() - 1,
            "Gross exposure": weights.abs().sum(axis=1).mean(),
            "Net exposure": weights.sum(axis=1).mean(),
        }

    def active(self, name, words):
        return {
            "Active return": self.against(name, words, lambda active: 12 * active.mean()),
            "Tracking error": self.against(name, words, lambda active: 12**0.5 * active.std()),
            "Information ratio": self.against(name, words, ratio),
        }

    def beta(self, name, words):
        market = self.returns_of(words) - self.cash
        return {"Beta": np.nan if name == "geared" else self.excess[name].cov(market) / market.var()}

    def key_figures(self, name, table, _):
        found = self.figures(name) | self.beta(name, re.search("Beta is to '(.*?)'", table["caption"])[1])
        common = re.search("are against '(.*?)'", table["caption"])
        return found | (self.active(name, common[1]) if common else {})

    def trailing(self, name, *_):
        net = self.net[name]
        months = {"1 month": 1, "3 months": 3, "Year to date": net.index[-1].month, "1 year": 12}
        months |= {"3 years": 36, "Whole study": len(net)}
        growth = {period: (1 + net.iloc[-n:]).prod(skipna=False) for period, n in months.items()}
        return {period: growth[period] ** min(12 / n, 1) - 1 for period, n in months.items()}

    def comparison(self, name, table, _):
        found, tests = self.figures(name), self.read("comparison", strategy=name).iloc[0]
        found |= {"Beats cash": tests.deflated_sharpe, "Could be best": tests.mcs_pvalue}
        if baseline := re.search("over the baseline, '(.*?)'", table["caption"]):
            both = self.excess[[name, baseline[1]]] * (np.nan if name in ("geared", baseline[1]) else 1)
            equivalents = 12 * (both.mean() - 1.25 * both.var())
            found |= {
                "Sharpe lead": ratio(both.iloc[:, 0]) - ratio(both.iloc[:, 1]),
                "Certainty equivalent lead": equivalents.iloc[0] - equivalents.iloc[1],
                "95% interval": np.nan if name == baseline[1] else [tests.sharpe_low, tests.sharpe_high],
                "p": tests.sharpe_pvalue_adjusted,
                "p of that lead": tests.ce_pvalue_adjusted,
                "Break-even cost, bp": tests.break_even_cost_bps,
            }
        return found

    @cached_property
    def tests(self):
        """The tests of information ratios are not stored. tests/inference checks how they are made."""
        return self.result.compare(metric="information_ratio")

    def against_benchmark(self, name, table, cells):
        words = cells.get("Benchmark") or re.search("against '(.*?)'", table["caption"])[1]
        found, tests = self.active(name, words), self.tests.loc[name]
        own = 0 if name == "rp30" else found["Information ratio"]  # The benchmark has none against itself.
        lead = own - self.active("rp24", "rp30")["Information ratio"]
        return found | {
            "Active return against rp24": self.active(name, "rp24")["Active return"],
            "95% interval": [tests.benchmark_low, tests.benchmark_high],
            "p": tests.benchmark_pvalue_adjusted,
            "Could be best": tests.mcs_pvalue,
            "Lead over baseline": np.nan if name == "rp24" else lead,
            "p of lead": tests.information_ratio_pvalue_adjusted,
        }

    def risk_ratios(self, name, _, cells):
        claims = self.read("diagnostics", strategy=name).iloc[: len(self.net)]
        risk, tracking = (
            (claims[f"claimed_{each}"] ** 2).mean() ** 0.5 for each in ("volatility", "tracking_error")
        )
        volatility = self.figures(name)["Volatility"]
        error = (
            np.nan if cells["Benchmark"] == "–" else self.active(name, cells["Benchmark"])["Tracking error"]
        )
        return {
            "Ex-ante volatility": risk,
            "Volatility": volatility,
            "Ratio": volatility / risk,
            "Ex-ante tracking error": tracking if tracking > 1e-6 else np.nan,
            "Tracking error": error,
            "Tracking ratio": error / tracking if tracking > 1e-6 else np.nan,
            "Tracking limit": 0.005 if name in ("tight", "breach") else np.nan,
        }

    def calendar(self, year, *_):
        return compound(self.net.loc[year]).rename(self.result.names.labels)

    def crises(self, _, table, cells):
        return compound(self.net.loc[slice(*cells["Months"].split(" to "))]).rename(self.result.names.labels)

    def drawdowns(self, name, _, cells):
        wealth = (1 + self.net[name].dropna()).cumprod()
        peak, trough = pd.Timestamp(cells["Peak"]), pd.Timestamp(cells["Trough"])
        top = wealth.get(peak, 1.0)
        recovery = wealth.index[(wealth.index > peak) & (wealth >= top)].min()
        assert cells["Recovery"] == ("not recovered" if pd.isna(recovery) else f"{recovery:%Y-%m-%d}")
        assert top == max([1, *wealth[:trough]])
        assert trough == wealth[(wealth.index > peak) & ~(wealth.index >= recovery)].idxmin()
        return {
            "Drawdown": wealth[trough] / top - 1,
            "Months to trough": (trough - peak).days * 12 / 365.25,
            "Months to recovery": (recovery - peak).days * 12 / 365.25,
        }

    def monthly(self, year, table, _):
        net = self.net[table["about"]].dropna().loc[year]
        months = dict.fromkeys(MONTHS, np.nan) | {MONTHS[day.month - 1]: each for day, each in net.items()}
        return (
            months | {"Total": compound(net)} | compound(self.net.loc[net.index, ["rp24", "rp30"]]).to_dict()
        )

    def sides(self, side, table, _):
        weights = self.weights(table["about"]).loc[self.earned.index]
        held = weights.where(weights * (1 if side == "Long" else -1) > 1e-9)
        return {
            "Positions": held.count(axis=1).mean(),
            "Exposure": held.sum(axis=1).mean(),
            "Contribution": 12 * (held * self.earned).sum(axis=1).mean(),
        }

    def brinson(self, sector, table, _):
        if "effects" not in table:
            table["effects"] = self.effects(
                table["about"], re.search(r"against (.*)\.|$", table["caption"])[1]
            )
        return table["effects"].loc[sector]

    def effects(self, name, words):
        def by_sector(weights):
            weights = weights.reindex_like(self.earned).fillna(0)
            net, gross, earned = (
                each.T.groupby(SECTORS).sum().T.assign(Cash=0.0)
                for each in (weights, weights.abs(), weights * self.earned)
            )
            net["Cash"] = 1 - net.sum(axis=1)
            return net, earned, earned / net.where(net.abs() > np.maximum(gross / 2, 1e-9))

        weights = self.weights(name)
        if words == "its prior portfolio":
            other = self.wide("attribution_weights", "weight", "asset", strategy=name, source="prior")
        else:
            other = 0 * weights if words in ("cash", None) else self.weights(words.strip("'"))
        (w, earned, r), (b, theirs, rb) = by_sector(weights), by_sector(other)
        whole = theirs.sum(axis=1)
        rb = rb.fillna(r).apply(lambda column: column.fillna(whole))
        parts = {"Allocation": (w - b) * rb.sub(whole, axis=0), "Interaction": ((w - b) * (r - rb)).fillna(0)}
        parts["Selection"] = (b * (r - rb)).fillna(earned - w * rb + b * rb - theirs)
        table = pd.DataFrame({effect: 12 * each.mean() for effect, each in parts.items()})
        table = table.assign(Total=table.sum(axis=1), Weight=w.mean(), Benchmark=b.mean())
        table.loc["Total"] = table.sum()
        assert table.Total["Total"] == pytest.approx(12 * (earned - theirs).sum(axis=1).mean())
        return table

    def scorecard(self, model, table, _):
        row = self.read("scorecard", strategy=table["about"], model=model).iloc[0]
        shares = self.read("confidence", strategy=table["about"], model=model).confidence
        stored = {"IC": "rank_correlation", "t": "t_statistic", "Years needed": "years_needed"}
        stored |= {"Share of active return": "contribution", "Hit rate": "hit_rate"}
        stored |= {"Selection t": "selection_t_statistic", "Timing t": "timing_t_statistic"}
        stored |= {"Calibration": "calibration_slope", "Like the others": "mean_correlation"}
        found = {heading: row[column] for heading, column in stored.items()}
        return found | {"Confidence": row.mean_confidence, "Dates used": (shares > 0).mean()}

    forecasting = scorecard

    def views(self, name, table, _):
        card = self.read("view_scorecard", strategy=table["about"])
        row = card[card.view.fillna(card.author) == name].iloc[0]
        stored = {"Right": "hit_rate", "Confidence": "mean_confidence", "t of share": "t_statistic"}
        stored |= {"Share of active return": "contribution"}
        return {heading: row[column] for heading, column in stored.items()} | dict(row.rename(str.capitalize))

    authors = views

    def calls(self, name, table, cells):
        made = pd.Timestamp(cells["Date"])
        row = self.read("view_calls", strategy=table["about"], view=name, made=made).iloc[0]
        return {"Share of active return": row.contribution} | dict(row.rename(str.capitalize))


def check(stored, table):
    """Gives the number of figures. One that has no recomputation is a KeyError."""
    count = 0
    for name, cells in table["rows"]:
        shown = {heading: text for heading, (text, *_) in zip(table["headings"], cells, strict=True)}
        if table["kind"] in ("events", "settings"):
            assert not any(value for _, value, _ in cells)
            continue
        expected = getattr(stored, table["kind"])(name, table, shown)
        for heading, (text, value, exported) in zip(table["headings"], cells, strict=True):
            where = table["kind"], table["about"], name, heading
            if value is None:
                assert text != "–" or np.all(pd.isna(expected.get(heading, np.nan))), where
                continue
            found = (
                [float(each) for each in exported[1:-1].split(",")] if "interval" in heading else float(value)
            )
            assert found == pytest.approx(expected[heading], abs=1e-8), where
            if figure := re.fullmatch(r"([−+]?[\d,]+\.?(\d*))(%?)", text):
                read = float(figure[1].replace("−", "-").replace(",", ""))
                assert abs(read - found * (100 if figure[3] else 1)) <= 0.50001 * 10 ** -len(figure[2]), where
            count += 1
    return count


@pytest.mark.parametrize("study", ["own", "named"])
def test_every_figure_of_every_table(study, request):
    result, page = request.getfixturevalue(study)
    page.get_by_label("Chosen strategy").select_option(index=len(result.strategies) - 2)
    stored, tables = Stored(result), page.locator(".table:not(.holdings)").evaluate_all(TABLES)
    assert page.locator("tr.joined").count() == 2 and page.locator("th.joined").count() == 2
    assert sum(check(stored, table) for table in tables) > 1000
    kinds = "key_figures trailing comparison against_benchmark risk_ratios calendar crises drawdowns monthly "
    kinds += "sides brinson scorecard forecasting views authors calls"
    assert {table["kind"] for table in tables} >= set(kinds.split())
    for name in result.strategies:
        panel = page.locator(f'[role=tabpanel][data-name="{name}"]')
        facts = dict(zip(texts(panel, "dt"), texts(panel, "dd"), strict=True))
        expected = stored.figures(name)
        if name != "geared":
            expected |= stored.beta(name, facts["Beta to"]) | stored.active(
                name, facts["Tracking error against"]
            )
        for heading in set(texts(panel, ".tiles dt")) - {"Ruined"}:
            digits, unit = re.fullmatch(r"−?[\d,]+\.?(\d*)(%?)", facts[heading]).groups()
            spec = f"z,.{len(digits)}{unit or 'f'}"
            assert facts[heading] == percent(expected[heading], spec), (name, heading)


def test_holdings_are_the_stored_ones_and_say_why(own):
    result, page = own
    stored, name, day, before = Stored(result), result.strategies[3], "2008-06-30", "2008-05-31"
    page.goto(f"{page.url.partition('#')[0]}#strategy={name.replace('=', '%3D')}&date=2008-07-15")
    page.locator("#held-summary", has_text=f"On {day}, {result.names.labels[name]!r}").wait_for()
    assert "active share against 'rp24'" in page.inner_text("#held-summary")
    assert "Limits that bound: no short sales, maximum weight." in page.inner_text("#held-summary")
    weights, moves = stored.weights(name), stored.wide("market", "return", "asset").loc[day]
    drifted = weights.loc[before] * (1 + moves) / (1 + weights.loc[before] @ moves)
    weight, benchmark = weights.loc[day], stored.weights("rp24").loc[day]
    means = stored.read("expected_returns", strategy=name, date=pd.Timestamp(day)).set_index("asset")
    view = stored.wide("forecasts", "value", "asset", model="Momentum").loc[day]
    expected = [weight, benchmark, weight - benchmark, means.prior, means.posterior, weight - drifted, view]
    (table,) = page.locator(".table.holdings").evaluate_all(TABLES)
    assert table["headings"][6:] == ["View of Momentum", "Held there by"] and len(table["rows"]) == 22
    for asset, cells in table["rows"]:
        assert [float(value) for _, value, _ in cells[:7]] == pytest.approx(
            [each[asset] for each in expected]
        )
        assert cells[7][0] == {0: "No short sales", 0.1: "Maximum weight"}.get(round(weight[asset], 8), "")
    bars = page.locator("figure.held_trade .chart").evaluate(
        "({data: [bars]}) => [bars.x, bars.marker.color]"
    )
    assert len(set(bars[1])) == 2 == len({(size > 0, colour) for size, colour in zip(*bars, strict=True)})
    page.get_by_role("tab", name="tight").click()
    assert "View of sheet" in texts(page, ".holdings thead th")


def test_variants_with_priors_of_one_name_are_not_said_to_share_a_benchmark(own):
    result, page = own
    shown = rows(page, "against_benchmark")
    assert "against the benchmark in each row" in page.inner_text("#benchmark .caption")
    assert len({shown[name][-2] for name in result.strategies if name.startswith("bl[")}) == 2


def test_nothing_leads_a_ruined_baseline_and_a_ruin_shows_no_gain(own):
    _, page = own
    assert not [heading for heading in texts(page, "thead th") if "lead" in heading.lower()]
    assert re.search("'geared' lost everything, .* positions of 21.0 times", page.inner_text("#overview"))
    page.get_by_role("tab", name="geared").click()
    page.evaluate("drawVisible()")
    panel = page.locator("[role=tabpanel]:visible")
    assert texts(panel, ".tiles dt")[0] == "Ruined" and "ttribution" not in panel.inner_text()
    assert (ticks := texts(panel, ".xtick")) and not any(":" in tick for tick in ticks)


def test_a_strategy_has_one_volatility_and_one_tracking_error_and_a_breach_is_flagged(own):
    result, page = own
    error, risk = result.summary().loc["breach", ["tracking_error", "volatility"]]
    assert {percent(error), percent(risk, ".1%")} <= set(rows(page, "risk_ratios")["breach"])
    assert percent(error) in rows(page, "against_benchmark")["breach"]
    assert f"'breach' realised a tracking error of {error:.2%}" in page.inner_text("#overview")
    assert 0.005 < result.summary().tracking_error["tight"] < 0.0055
    tagged = texts(page, ".risk_ratios th:has(.tag)")
    assert tagged == ["tight over its limit", "breach limit breached"]


def test_a_neutral_book_is_not_fully_invested_and_shows_all_its_sectors_as_they_are(own):
    _, page = own
    page.get_by_role("tab", name="neutral").click()
    page.evaluate("drawVisible()")
    panel = page.locator("[role=tabpanel]:visible")
    assert not re.search("fully invested|less its own|Active (weight|exposure)", panel.inner_text())
    assert set(texts(panel, "figure.category_exposures .legendtext")) == set(SECTORS.values())
    assert "Sector exposures" in panel.inner_text() and "Gross and net exposure" in panel.inner_text()


def test_the_first_screen_is_short_and_no_class_or_argument_reaches_the_reader(own):
    _, page = own
    page.evaluate("scrollTo(0, 0)")
    assert page.inner_text("h1") == "Balanced <fund>"
    assert len(re.findall(r"\.( |$)", " ".join(texts(page, "#overview .verdict p:not(.note)")))) == 3
    assert page.locator(".key_figures tbody tr").nth(2).bounding_box()["y"] < 860
    assert page.locator("figure.wealth .chart").evaluate("(chart) => chart._fullData[2].y[0]") == 100
    text = page.text_content("main").partition("For the researcher")[0]
    text = text.replace(page.text_content("#events table"), "")  # Its remedies are for the researcher too.
    for name in page.locator(".name, .spelt").all_text_contents():
        text = text.replace(name, "") if "[" in name else text
    classes = "|".join(name for name in bl.__all__ if re.match("[A-Z][a-z]+[A-Z]", name))
    assert re.findall(rf"{classes}|Idzorek|\w+=|[a-z]_[a-z]|[Cc]laimed|\bbars? a year", text) == []


def test_a_chosen_variant_joins_the_charts_and_the_address_keeps_it(named):
    result, page = named
    menu = page.get_by_label("Chosen strategy")
    menu.select_option(index=len(result.strategies) - 2)
    page.get_by_label("Date", exact=True).select_option("2008-06-30")
    page.get_by_role("link", name="Trading").click()
    page.wait_for_url(re.compile("#strategy=.*&date=2008-06-30"))
    label = menu.input_value()
    assert all(each.startswith(repr(label)) for each in texts(page, "#overview dd")[:2])
    page.reload()
    page.evaluate("drawVisible()")
    assert [menu.input_value(), page.input_value("#held-on")] == [label, "2008-06-30"]
    for chart in (
        "wealth",
        "drawdown",
        "active_return",
        "tracking_error",
        "turnover",
        "risk_return",
        "concentration",
        "subperiods",
    ):
        assert texts(page, f"figure.{chart} .legendtext").count(label) == 1
    bars = page.locator("figure.subperiods .chart").evaluate("(chart) => [...chart._fullData.at(-1).y]")
    excess = result.excess_returns[result.check(label)].to_numpy()
    thirds = np.split(excess, [len(excess) // 3, 2 * len(excess) // 3])
    assert bars == pytest.approx([ratio(pd.Series(each)) for each in thirds], rel=1e-5)
    line = page.locator("figure.wealth .chart").evaluate(
        "(chart) => [...chart._fullData.findLast((each) => each.line?.width === 2).y]"
    )
    assert line == pytest.approx([100, *(100 * result.wealth[result.check(label)])], rel=1e-6)
    menu.select_option(index=0)
    page.evaluate("drawVisible()")
    assert label not in texts(page, "figure.wealth .legendtext") and page.locator(".joined").count() == 0
    page.goto(f"{page.url.partition('#')[0]}#strategy={label}")
    page.locator("#held-summary", has_text=repr(label)).wait_for()


def test_the_first_printed_page_is_a_whole_fact_sheet(named, tmp_path):
    _, page = named
    # This listener runs after the page's own, so it sees what the printer is given.
    page.evaluate(
        """addEventListener("beforeprint", () => (window.cut = [...document.querySelectorAll(".tiles")].some(
            (box) => box.scrollWidth > box.clientWidth
        )))"""
    )
    first, second, *_ = printed(page, tmp_path / "report.pdf").split("\f")
    parts = (
        "Balanced <fund>",
        "Growth of 100",
        "Maximum",
        "Trailing returns",
        "Mandate:",
        "The largest:",
        "A backtest.",
    )
    assert [part for part in parts if part not in first] == []
    assert second.split("\n")[0].strip() == "The rest of the verdict"
    assert page.evaluate("cut") is False


def test_currencies_and_the_dates_of_statuses(open_report, tmp_path):
    """One model has skill throughout, and the other loses it half way."""
    rng = np.random.default_rng(0)
    dates = pd.date_range("2000-01-31", periods=200, freq="ME")
    lasting, fading, noise = (
        pd.DataFrame(rng.normal(size=(200, 60)), dates).add_prefix("A") for _ in range(3)
    )
    alphas = lasting + fading.mul(np.arange(200) < 100, axis=0)
    market = bl.Market(
        (1 + 0.006 * alphas.shift(fill_value=0) + 0.04 * noise).cumprod(),
        signals={"lasting": lasting, "fading": fading},
        currencies={asset: "USD" if asset < "A4" else "EUR" for asset in noise},
        base_currency="EUR",
        fx=pd.DataFrame({"EURUSD": np.exp(rng.normal(0, 0.02, 200).cumsum())}, dates),
        hedge=0.5,
        cash_rate=0.01,
        foreign_cash_rates={"USD": 0.03},
    )
    views = [bl.Score(name, name=name) for name in ("lasting", "fading")]
    views += [bl.Momentum(), bl.Momentum(lookback="6m")]
    bl.Study({"bl": blend(prior=bl.EqualWeight(), views=views)}).run(market, tmp_path)
    page = open_report(tmp_path / "report.html")

    card = pd.read_parquet(tmp_path / "scorecard.parquet").set_index("model")
    assert {model: cells[:2] for model, cells in rows(page, "scorecard").items()} == {
        "lasting": ["earned", f"{card.proven_since['lasting']:%Y-%m-%d}"],
        "fading": ["faded", f"{card.faded_since['fading']:%Y-%m-%d}"],
        "Momentum": ["unproven", "–"],
        "Momentum (lookback 6 months)": ["unproven", "–"],
    }
    assert (
        "lookback=" in card.index[-1]
        and "lookback=" not in page.text_content("main").partition("What the data checks")[0]
    )
    stored = pd.read_parquet(tmp_path / "currency_attribution.parquet")
    net = pd.read_parquet(tmp_path / "returns.parquet")["return"]
    shown, parts = rows(page, "currencies"), ["local_return", "currency_return", "carry"]
    for currency, each in stored.groupby("currency"):
        earned = 12 * each[parts].sum() / len(net)
        expected = [each.weight.mean(), each.hedged.mean(), *earned, earned.sum()]
        assert figures_of(shown[currency]) == pytest.approx(expected, abs=5.1e-4)
        assert figures_of(shown[currency][2:]) == pytest.approx(expected[2:], abs=5.1e-5)
    assert figures_of(shown["Total"])[-1] == pytest.approx(12 * net.mean(), abs=5.1e-5)


def figures_of(percentages):
    return [float(text.replace("−", "-").rstrip("%")) / 100 for text in percentages]
