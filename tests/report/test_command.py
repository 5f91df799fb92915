import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock
from markets import FREE, market_of, random_prices

import blresearch as bl
from blresearch.cli import main


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    base = bl.BlackLitterman(views=[bl.Momentum()], confidence=bl.Idzorek(0.05), constraints=FREE)
    strategies = bl.grid("g", base, {"tau": [0.1], "risk_aversion": range(2, 10)})
    strategies |= {"../x": bl.MeanVariance(), "market": bl.Hold(bl.MarketCap())}
    return bl.Study(strategies).run(market_of(random_prices()), tmp_path_factory.mktemp("saved")).folder


@pytest.fixture
def report(saved, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(saved, "run")

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main(["report", *arguments])
        return exit_.value.code, "".join(capsys.readouterr())

    return run


def files():
    return {
        path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".lock"
    }


def baseline_in(path):
    row = next(
        line for line in Path(path).read_text(encoding="utf-8").splitlines() if ">baseline</span>" in line
    )
    return row.partition('class="name">')[2].partition("<")[0]


def test_rebuilding_gives_the_same_files(report):
    before = files()
    Path("run/report.html").unlink()
    assert report("run")[0] == 0 and files() == before


def test_another_baseline_changes_the_report_and_the_table_together(report):
    assert baseline_in("run/report.html") == "../x"
    code, printed = report("run", "--baseline", "market", "--out", "run")
    assert code == 0 and "baseline 'market'" in printed and baseline_in("run/report.html") == "market"
    result = bl.load_result("run")
    pd.testing.assert_frame_equal(result.comparison, result.compare("market"))


def test_out_leaves_the_folder_alone(report):
    before = files()
    worst = bl.load_result("run").summary().sharpe.filter(like="g[").idxmin()
    assert report("run", "--baseline", "market", "--out", "new/other.html", "--feature", worst)[0] == 0
    assert baseline_in("new/other.html") == "market"
    after, tab = files(), f'data-name="{worst}" class="printed'.encode()
    assert tab in after.pop(Path("new/other.html")) and tab not in before[Path("run/report.html")]
    assert after == before


def test_a_strategy_is_featured_by_its_shown_name_and_the_metric_is_chosen(report):
    assert report("run", "--feature", "g[tau=0.1, risk aversion=9]", "--metric", "information_ratio")[0] == 0
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert 'data-name="g[tau=0.1, risk_aversion=9]" class="printed' in page
    assert page.index('id="benchmark"') < page.index('id="comparison"')


def test_orders_collect_in_one_file_whatever_the_names(report):
    before = set(files())
    assert report("run", "--orders", "../x", "--orders", "../x")[0] == 0
    assert report("run", "--orders", "market")[0] == report("run", "--orders", "market")[0] == 0
    assert set(files()) - before == {Path("run/orders.parquet")}
    stored, result = pd.read_parquet("run/orders.parquet"), bl.load_result("run")
    for name in ("../x", "market"):
        rows = stored[stored.strategy == name].drop(columns="strategy").reset_index(drop=True)
        pd.testing.assert_frame_equal(rows, result.orders(name))


def test_orders_of_another_run_are_not_mixed_in(report):
    report("run", "--orders", "../x")
    bl.Study({"new": bl.Hold(bl.EqualWeight())}).run(market_of(random_prices(1)), "run", overwrite=True)
    assert report("run", "--orders", "new")[0] == 0
    assert set(pd.read_parquet("run/orders.parquet").strategy) == {"new"}


@pytest.mark.parametrize(
    ("theirs", "arguments"),
    [
        ("run/report.html", []),
        ("run/comparison.parquet", []),
        ("run/orders.parquet", ["--orders", "market"]),
        ("notes.html", ["--out", "notes.html"]),
    ],
)
def test_a_user_s_file_is_never_replaced(report, theirs, arguments):
    if theirs.endswith(".html"):
        Path(theirs).write_text("<p>mine</p>")
    else:
        pd.DataFrame({"mine": [1]}).to_parquet(theirs)
    before = files()
    code, printed = report("run", *arguments)
    assert code == 1 and "did not write" in printed and files() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--baseline", "markt"], "Did you mean 'market'"),
        (["run", "--baseline", "market", "--orders", "markt"], "Did you mean 'market'"),
        (["run", "--metric", "sharp"], "Did you mean 'sharpe'"),
        (["run", "--feature", "markt"], "Did you mean 'market'"),
        (["run", "--out", "run/summary.parquet"], "does not end in .html"),
        (["run", "--baseline", "market", "--out", "copy"], "report of another run"),
        (["run", "--out", "run/manifest.json/a.html"], "Cannot write"),
        (["nowhere"], "not a run folder"),
    ],
)
def test_mistakes_change_nothing(report, arguments, message):
    shutil.copytree("run", "copy")
    before = files()
    code, printed = report(*arguments)
    assert code == 1 and message in printed and files() == before


def test_a_folder_in_use_is_left_alone(report):
    with FileLock("run/.blresearch.lock"):
        code, printed = report("run")
    assert code == 1 and "Another run is writing" in printed


@pytest.mark.parametrize("failing", ["fsync", "comparison.parquet", "report.html"])
def test_a_failed_write_never_leaves_files_that_disagree(report, monkeypatch, failing):
    replace = Path.replace

    def fail(*_):
        raise OSError(28, "No space left on device")

    if failing == "fsync":
        monkeypatch.setattr(os, "fsync", fail)
    monkeypatch.setattr(
        Path, "replace", lambda old, new: fail() if new.name == failing else replace(old, new)
    )
    code, printed = report("run", "--baseline", "market")
    assert code == 1 and "No space left" in printed and not list(Path("run").glob("*.part"))
    monkeypatch.setattr(Path, "replace", replace)
    assert bl.load_result("run").comparison.baseline.iloc[0] == baseline_in("run/report.html")
