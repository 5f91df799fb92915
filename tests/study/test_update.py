"""An update gives the numbers of a fresh run, and calls the forecaster no more than it has to."""

import json
import shutil
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import blresearch as bl
from blresearch.backtest import execute, stores
from blresearch.cli import main
from blresearch.results.schemas import SCHEMAS

DATES = pd.date_range("2010-01-31", periods=80, freq="ME")
RETURNS, SIGNAL = (
    pd.DataFrame(values, DATES, ["A", "B", "C", "D", "E"])
    for values in np.random.default_rng(0).normal(0.005, 0.04, (2, 80, 5))
)


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    """Drawing the report is most of the time of these small runs."""

    def blank(result, comparison, folder):
        for name in ("comparison.parquet", "report.html"):
            (folder / name).touch()

    monkeypatch.setattr("blresearch.present.report.write_conclusions", blank)
    monkeypatch.setattr(bl.Result, "compare", lambda self: None)


def market(returns=RETURNS, signal=SIGNAL, bars=80, **settings):
    return bl.Market(returns=returns.iloc[:bars], signals={"s": signal.iloc[:bars]}, **settings)


def study(*models, **settings):
    strategy = bl.BlackLitterman(
        prior=bl.EqualWeight(), views=models, confidence=bl.Idzorek(0.3), covariance=bl.LedoitWolf(12)
    )
    return bl.Study({"bl": strategy}, **settings)


@bl.component
class Trend:
    bars: int = 6

    def forecast(self, history):
        return 12 * history.returns.tail(self.bars).mean()


def updated(folder, first, then, before, after, **options):
    """The result of an update, which must equal a fresh run, and what it did about each model."""
    first.run(before, folder)
    result, fresh = then.run(after, folder, update=True, **options), then.run(after)
    for name in SCHEMAS:
        pd.testing.assert_frame_equal(result.table(name), fresh.table(name), rtol=0, atol=1e-10)
    return result, result.manifest["update"]["forecasts"]


def test_a_new_month_calls_the_forecaster_on_the_new_date_and_two_checks(tmp_path, monkeypatch):
    both = study(Trend(), bl.Score("s", basket=0.4), bl.View("A", 0.05, confidence=0.5))
    with warnings.catch_warnings(action="error", category=UserWarning):
        result, models = updated(tmp_path, both, both, market(bars=78), market(bars=79))
    assert [(model["reused"], model["computed"]) for model in models.values()] == [(66, 1)] * 3
    assert "agree on every date" in result.manifest["update"]["changes"]
    calls, signal = [], bl.History.returns.fget
    monkeypatch.setattr(bl.History, "returns", property(lambda self: calls.append(self.date) or signal(self)))
    both.run(market(), tmp_path, update=True)
    assert sorted(calls) == list(DATES[76:79])


@pytest.mark.parametrize(
    ("what", "row", "message"),
    [
        ("returns", 50, "returns of 'C' on 2014-03-31, by up to 1 percentage"),
        ("returns", 3, "returns of 'C' on 2010-04-30"),
        ("signal", 60, "signal s of 'C' on 2015-01-31"),
    ],
)
def test_restated_data_are_named_and_later_forecasts_are_made_again(tmp_path, what, row, message):
    table = {"returns": RETURNS, "signal": SIGNAL}[what].copy()
    table.iloc[row, 2] += 0.01
    both = study(Trend(), bl.Signal("s"))
    with pytest.warns(UserWarning, match=message):
        _, models = updated(tmp_path, both, both, market(bars=79), market(**{what: table}))
    assert models["Trend"]["reused"] == max(row - 11, 0)
    assert f"{DATES[row]:%Y-%m-%d}" in models["Trend"]["reason"]


def test_a_new_listing_and_another_order_of_assets_keep_the_forecasts(tmp_path):
    returns = RETURNS.assign(New=RETURNS.A.iloc[-2:] / 2)[["E", "New", "A", "B", "C", "D"]]
    both = study(Trend(), bl.View({"A": 1, "E": -1}, 0.05))
    result, models = updated(tmp_path, both, both, market(bars=78), market(returns, SIGNAL))
    assert [model["reused"] for model in models.values()] == [66, 66]
    assert "assets added: 'New'" in result.manifest["update"]["changes"]


def test_a_new_asset_with_a_past_changes_the_history_from_its_first_date(tmp_path):
    returns = RETURNS.assign(New=SIGNAL.A.iloc[40:], Newer=SIGNAL.B.iloc[50:])
    with warnings.catch_warnings(action="error", category=UserWarning):  # It is no restatement.
        _, models = updated(tmp_path, study(Trend()), study(Trend()), market(bars=79), market(returns))
    assert models["Trend"]["reused"] == 40 - 11


def test_a_restated_signal_is_named_among_several_new_assets(tmp_path):
    returns, signal = (table.assign(New=SIGNAL.A, Newer=SIGNAL.B) for table in (RETURNS, SIGNAL))
    signal.iloc[60, 2] += 0.01
    with pytest.warns(UserWarning, match=r"were restated: signal s of 'C' on 2015-01-31\.$"):
        updated(tmp_path, study(Trend()), study(Trend()), market(bars=79), market(returns, signal))


class Plain:
    def forecast(self, history):
        return 12 * history.returns.tail(6).mean()


class RefitsEveryHalfYear:
    fitted = None

    def forecast(self, history):
        if self.fitted is None or history.date.month % 6 == 1:
            self.fitted = 12 * history.returns.tail(12).mean()
        return self.fitted


class Smooths:
    level = 0.0

    def forecast(self, history):
        self.level = 0.9 * self.level + history.returns.iloc[-1]
        return self.level


class RemembersOneOldDate:
    """Its state shows in no stored forecast, but in the next one."""

    def forecast(self, history):
        if history.date == DATES[20]:
            self.seen = 0.2
        return {"A": getattr(self, "seen", 0.0) if history.date >= DATES[78] else 0.01}


@bl.component
class LeansOnItsMemo:
    def forecast(self, history):
        history.memo["calls"] = history.memo.get("calls", 0) + 1
        return {"A": 0.001 * history.memo["calls"]}


@pytest.mark.parametrize(
    ("model", "reused"),
    [(Plain, 67), (RefitsEveryHalfYear, 67), (Smooths, 0), (RemembersOneOldDate, 0), (LeansOnItsMemo, 0)],
)
def test_a_forecaster_with_state_is_reused_only_if_its_state_can_be_restored(tmp_path, model, reused):
    _, models = updated(tmp_path, study(model()), study(model()), market(bars=79), market())
    assert models[model.__name__]["reused"] == reused


def edited(scale):
    scope = {"bl": bl, "__name__": "__main__"}
    exec(f"class Mine:\n    def forecast(self, history):\n        return {{'A': {scale}}}", scope)
    return scope["Mine"]()


def test_only_the_model_whose_code_changed_runs_again(tmp_path):
    first, then = (study(edited(scale), Trend()) for scale in (0.1, 0.2))
    result, models = updated(tmp_path, first, then, market(bars=79), market())
    assert (models["Mine"]["reused"], models["Trend"]["reused"]) == (0, 67)
    assert "Mine.forecast has changed" in result.manifest["update"]["changes"]


@bl.component
class ReadsItsOwnFile:
    def forecast(self, history):
        return {"A": float(Path("view").read_text())}


def test_a_built_in_model_that_trains_on_its_past_goes_over_it_once(tmp_path, monkeypatch):
    both = study(bl.Regression(features=[Trend()], model=LinearRegression(), window="3y"))
    _, models = updated(tmp_path, both, both, market(bars=78), market(bars=79))
    assert models["Regression"]["computed"] == 1
    calls, returns = [], bl.History.returns.fget
    monkeypatch.setattr(bl.History, "returns", property(lambda self: calls.append(self.row) or returns(self)))
    both.run(market(), tmp_path, update=True)
    assert 36 <= len(calls) < 60


def test_a_change_that_no_digest_shows_is_caught(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("view").write_text("0.1")
    study(ReadsItsOwnFile()).run(market(bars=79), "run")
    Path("view").write_text("0.2")
    assert set(study(ReadsItsOwnFile()).run(market(), "run", update=True).forecasts.value) == {0.2}


@bl.component
class ReadsAlphas:
    path: str | None = None

    def forecast(self, history):
        return {"A": float(Path(self.path or "alphas.txt").read_text().split()[history.row])}


@pytest.mark.parametrize("path", [None, "other.txt"], ids=["in the code", "as a setting"])
def test_an_old_row_restated_in_a_file_named_by_a_string_is_not_reused(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    file, both, alphas = Path(path or "alphas.txt"), study(ReadsAlphas(path)), ["0.01"] * 80
    file.write_text(" ".join(alphas))
    both.run(market(bars=78), "run")
    unchanged = both.run(market(bars=79), "run", update=True)
    assert unchanged.manifest["update"]["forecasts"]["ReadsAlphas"]["reused"] == 66
    alphas[30] = "0.3"
    file.write_text(" ".join(alphas))
    assert both.run(market(), "run", update=True).forecasts.set_index("date").value[DATES[30]] == 0.3


def with_cached_property(first_year):
    scope = {"cached_property": cached_property, "__name__": "__main__"}
    code = (
        f"class Mine:\n    @cached_property\n    def first_year(self): return {first_year}\n"
        "    def forecast(self, history):\n"
        "        return {'A': 0.1 * (history.date.year >= type(self)().first_year)}"
    )
    exec(code, scope)
    return study(scope["Mine"]())


def test_an_edit_to_a_cached_property_is_a_change_of_code(tmp_path):
    first, then = with_cached_property(2012), with_cached_property(2013)
    assert updated(tmp_path, first, then, market(bars=79), market())[1]["Mine"]["reused"] == 0


@pytest.mark.parametrize("name", ["forecasts.arrow", "data_digests.parquet", "returns.parquet"])
def test_a_damaged_folder_is_updated_all_the_same(tmp_path, name):
    study(Trend()).run(market(bars=79), tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-50])
    assert not bl.diff(study(Trend()).run(market(), tmp_path, update=True), study(Trend()).run(market()))


def test_an_interrupted_update_leaves_the_old_run_whole_and_can_be_finished(tmp_path, monkeypatch):
    both = study(Trend(), RefitsEveryHalfYear())
    both.run(market(bars=78), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(stores.DiskStore, "add_backtests", lambda *_: 1 / 0)
        both.run(market(), tmp_path, update=True)
    assert {path: path.read_bytes() for path in before} == before
    assert bl.load_result(tmp_path).returns.index[-1] == DATES[77]
    monkeypatch.setattr(execute, "views_of", None)  # The new forecasts were saved before the interruption.
    result = both.run(market(), tmp_path, update=True)
    monkeypatch.undo()
    assert not bl.diff(result, both.run(market()))


@pytest.mark.parametrize(
    ("then", "data", "loss"),
    [
        (bl.Study({"equal": bl.Hold(bl.EqualWeight())}), market(), "no longer has 'bl'"),
        (study(Trend()), market(bars=70), "ends on 2015-10-31"),
        (study(Trend()), market(RETURNS.iloc[5:]), "the new run's on 2011-06-30"),
        (study(Trend()), bl.Market(returns=RETURNS.add_prefix("x")), "no longer has 'A'"),
        (study(Trend()), market(RETURNS.drop(columns="C"), SIGNAL.drop(columns="C")), "no longer has 'C'"),
    ],
)
def test_an_update_that_would_lose_results_needs_overwrite(tmp_path, then, data, loss):
    earlier = study(Trend()).run(market(bars=79), tmp_path, update=True)
    with pytest.raises(bl.StorageError, match=f"{loss}.*--overwrite"):
        then.run(data, tmp_path, update=True)
    assert bl.load_result(tmp_path).manifest == earlier.manifest and not (tmp_path / "unfinished").exists()
    assert then.run(data, tmp_path, update=True, overwrite=True).manifest["run"] != earlier.manifest["run"]


def test_options_that_have_no_meaning_are_refused(tmp_path):
    with pytest.raises(bl.ConfigError, match="Give out="):
        study().run(market(), update=True)
    with pytest.raises(bl.ConfigError, match="resumes by itself"):
        study().run(market(), tmp_path, update=True, resume=True)


def test_a_folder_of_format_1_is_updated_by_a_full_run(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "results" / "format_1", tmp_path / "run")
    old = bl.load_result(folder)
    facts, stored = old.manifest["data"], old.by_asset("return", "market")
    dates = pd.date_range(facts["start"], periods=facts["bars"] + 1, freq="ME")
    returns = pd.DataFrame(np.random.default_rng(1).normal(0, 0.04, (len(dates), 3)), dates, old.assets)
    returns.update(stored)
    returns.loc[stored.index[-1], old.assets[0]] += 0.02
    then = bl.Study(study(bl.Momentum()).strategies | {"market": bl.Hold(bl.EqualWeight())})
    with pytest.warns(
        UserWarning, match=f"returns of '{old.assets[0]}' on {stored.index[-1]:%Y-%m-%d}, by up to 2 "
    ):
        result = then.run(bl.Market(returns=returns), folder, update=True)
    assert result.manifest["format_version"] == 3 and not bl.diff(
        result, then.run(bl.Market(returns=returns))
    )
    assert "format keeps no forecasts" in result.manifest["update"]["forecasts"]["Momentum"]["reason"]


def test_the_command_updates_its_last_folder_and_says_what_changed(tmp_path, monkeypatch, capsys):
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path)
    Path("live.toml").write_text(
        'market = { kind = "Files", returns = "returns.csv" }\n'
        'strategies.mv = { kind = "MeanVariance", forecasts = [{ kind = "Momentum" }] }'
    )
    for bars in (79, 80):
        RETURNS.iloc[:bars].to_csv("returns.csv")
        with pytest.raises(SystemExit, match="0"):
            main(["run", "live.toml", "--update"])
    printed = capsys.readouterr().out
    assert "end: 2016-07-31 to 2016-08-31" in printed and "Forecasts: 19 reused and 1 computed" in printed
    assert json.loads(Path("runs/live/manifest.json").read_text())["update"]["previous_end"] == "2016-07-31"
