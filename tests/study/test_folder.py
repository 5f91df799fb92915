"""Run folders: what a failure, an interruption or a second run may and may not do to one."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from filelock import FileLock
from markets import market_of, random_prices

import blresearch as bl
from blresearch.backtest import execute, stores, workers
from blresearch.cli.report import save_orders
from blresearch.results import tables
from blresearch.results.folder import damaged_files
from blresearch.results.schemas import SCHEMAS

MARKET = market_of(random_prices(bars=80))
BASE = bl.BlackLitterman(views=[bl.Momentum(), bl.View("A1", 0.05)], confidence=bl.Idzorek(0.1))
STUDY = bl.Study(bl.grid("bl", BASE, {"covariance.window": [24, 30, 36]}))
OTHER = bl.Study({"equal": bl.Hold(bl.EqualWeight())})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_same(result, expected):
    for name in SCHEMAS:
        pd.testing.assert_frame_equal(result.table(name), expected.table(name), rtol=0, atol=1e-10)


def interrupt(monkeypatch, folder, study=STUDY, error=KeyboardInterrupt, **options):
    """Stop a run as its second batch of strategies is about to be saved."""
    add_backtests = stores.DiskStore.add_backtests

    def stopping(self, backtests):
        if self.finished():
            raise error
        add_backtests(self, backtests)

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, bl.StorageError)) as caught:
        patch.setattr(stores.DiskStore, "add_backtests", stopping)
        study.run(MARKET, folder, **options)
    return caught.value


def test_resuming_skips_finished_work_and_gives_the_same_result(tmp_path, monkeypatch):
    expected = STUDY.run(MARKET)
    interrupt(monkeypatch, tmp_path)
    with pytest.raises(bl.StorageError, match=r"not complete.*--resume"):
        bl.load_result(tmp_path)
    with pytest.raises(bl.StorageError, match="interrupted run"):
        STUDY.run(MARKET, tmp_path)
    walked, walk = [], execute.walk
    monkeypatch.setattr(execute, "walk", lambda *given: walked.append(given[2][0].name) or walk(*given))
    monkeypatch.setattr(execute, "views_of", None)
    assert_same(STUDY.run(MARKET, tmp_path, resume=True), expected)
    assert walked == list(STUDY.strategies)[1:]
    assert not (tmp_path / "unfinished").exists()
    before = contents(tmp_path)
    STUDY.run(MARKET, tmp_path, resume=True)
    assert contents(tmp_path) == before


def test_a_damaged_task_file_is_run_again(tmp_path, monkeypatch):
    interrupt(monkeypatch, tmp_path)
    for path in (tmp_path / "unfinished" / "tasks").iterdir():
        path.write_bytes(path.read_bytes()[:-200])
    assert_same(STUDY.run(MARKET, tmp_path, resume=True), STUDY.run(MARKET))


def forecaster(helper, comment=""):
    scope = {"bl": bl, "__name__": "__main__"}
    exec(
        f"{comment}\ndef size():\n    return {helper}\n@bl.component\nclass Mine:\n"
        "    def forecast(self, history):\n        return {'A0': size()}",
        scope,
    )
    return bl.Study(
        bl.grid("bl", bl.BlackLitterman(views=[scope["Mine"]()]), {"covariance.window": [24, 36]})
    )


def test_resuming_refuses_a_changed_study_data_or_code(tmp_path, monkeypatch):
    interrupt(monkeypatch, tmp_path, forecaster(0.1))
    for study, market, what in [
        (STUDY, MARKET, "the study"),
        (forecaster(0.1), market_of(random_prices(bars=80), cash_rate=0.03), "the data"),
        (forecaster(0.2), MARKET, "your code"),
    ]:
        with pytest.raises(bl.StorageError, match=f"as {what}.* has changed"):
            study.run(market, tmp_path, resume=True)
    assert len(forecaster(0.1, "# A comment.").run(MARKET, tmp_path, resume=True).strategies) == 2


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError(errno.ENOSPC, "No space left on device")])
def test_an_interruption_or_a_full_disk_leaves_the_earlier_run_whole(tmp_path, monkeypatch, error):
    OTHER.run(MARKET, tmp_path)
    before = contents(tmp_path)
    raised = interrupt(monkeypatch, tmp_path, error=error, overwrite=True)
    assert isinstance(raised, KeyboardInterrupt) or "No space left" in str(raised)
    assert contents(tmp_path) == before
    assert bl.load_result(tmp_path).strategies == ["equal"]
    assert STUDY.run(MARKET, tmp_path, resume=True).strategies == list(STUDY.strategies)


def test_a_crash_while_files_move_is_finished_by_the_next_reader(tmp_path, monkeypatch):
    OTHER.run(MARKET, tmp_path)
    replace = Path.replace

    def crashing(self, target):
        if target == tmp_path / "events.parquet":
            raise KeyboardInterrupt
        return replace(self, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crashing)
        STUDY.run(MARKET, tmp_path, overwrite=True)
    assert not (tmp_path / "manifest.json").exists()
    assert_same(bl.load_result(tmp_path), STUDY.run(MARKET))
    assert_same(STUDY.run(MARKET, tmp_path, resume=True), STUDY.run(MARKET))
    assert not (tmp_path / "unfinished").exists()


def test_a_move_that_an_earlier_version_left_half_done_is_finished(tmp_path):
    fingerprint = OTHER.run(MARKET, tmp_path).manifest["fingerprint"]
    (tmp_path / "unfinished").mkdir()
    for name in ("manifest.json", "report.html"):
        (tmp_path / name).rename(tmp_path / "unfinished" / name)
    state = {"format": "blresearch", "fingerprint": fingerprint, "failed": False, "moving": True}
    (tmp_path / "unfinished/state.json").write_text(json.dumps(state))
    assert damaged_files(tmp_path, bl.load_result(tmp_path).manifest) == []
    assert not (tmp_path / "unfinished").exists()


def test_a_failing_strategy_keeps_the_others_and_the_earlier_run(tmp_path):
    broken = bl.Study(
        STUDY.strategies | {"tight": bl.BlackLitterman(constraints=bl.Constraints(max_weight=0.1))}
    )
    with pytest.raises(bl.InfeasibleError, match=r"their results are in .*unfinished"):
        broken.run(MARKET, tmp_path)
    assert bl.load_result(tmp_path / "unfinished").returns.columns.tolist() == list(STUDY.strategies)
    with pytest.raises(bl.StorageError, match="'tight' failed"):
        bl.load_result(tmp_path)
    OTHER.run(MARKET, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(bl.InfeasibleError):
        broken.run(MARKET, tmp_path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_different_run_is_replaced_only_on_request(tmp_path):
    earlier = OTHER.run(MARKET, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(bl.StorageError, match="--overwrite"):
        STUDY.run(MARKET, tmp_path)
    OTHER.run(MARKET, tmp_path)
    assert earlier.summary().index.tolist() == ["equal"]
    STUDY.run(MARKET, tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    with pytest.raises(bl.StorageError, match="another run"):
        earlier.table("weights")


@pytest.mark.parametrize("name", ["returns.parquet", "manifest.json", "report.html", "unfinished/notes.txt"])
def test_a_file_that_we_did_not_write_is_never_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(bl.StorageError, match="did not write"):
        OTHER.run(MARKET, tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() == "{}"


def test_two_runs_cannot_share_a_folder(tmp_path):
    with (
        FileLock(tmp_path / ".blresearch.lock"),
        pytest.raises(bl.StorageError, match="Another run is writing"),
    ):
        OTHER.run(MARKET, tmp_path)


def test_a_newer_or_damaged_folder_is_named(tmp_path):
    manifest = OTHER.run(MARKET, tmp_path).manifest
    (tmp_path / "returns.parquet").write_bytes(b"PAR1")
    with pytest.raises(bl.StorageError, match=r"Cannot read .*returns\.parquet"):
        bl.load_result(tmp_path).table("returns")
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(bl.StorageError, match="newer blresearch"):
        bl.load_result(tmp_path)


STALLING = """
import os, time
from sklearn.covariance import EmpiricalCovariance

class Stalling(EmpiricalCovariance):
    def fit(self, X, y=None):
        if os.environ.get("STALL"):
            time.sleep(60)
        return super().fit(X)
"""
FILE = """
market = { kind = "Simulated", assets = 4, years = 8, frequency = "monthly" }
strategies.quick = { kind = "BlackLitterman", views = [{ kind = "Momentum" }] }
strategies.slow = { kind = "MinimumVariance", covariance = { kind = "stalling:Stalling" } }
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_the_command_resumes_after_a_kill(tmp_path, how):
    (tmp_path / "stalling.py").write_text(STALLING)
    (tmp_path / "study.toml").write_text(FILE)
    command = [sys.executable, "-m", "blresearch", "run", "study.toml"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=os.environ | {"STALL": "1"},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(
            tmp_path.glob("runs/study/unfinished/tasks/backtests*.arrow")
        ):
            time.sleep(0.05)
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
    with pytest.raises(bl.StorageError, match="not complete"):
        bl.load_result(tmp_path / "runs/study")
    subprocess.run([*command, "--resume"], cwd=tmp_path, check=True, capture_output=True)
    study, source = bl.load_study(tmp_path / "study.toml")
    assert_same(bl.load_result(tmp_path / "runs/study"), study.run(source))


def test_orders_do_not_outlive_their_run(tmp_path):
    save_orders(OTHER.run(MARKET, tmp_path), ["equal"])
    OTHER.run(MARKET, tmp_path)
    assert (tmp_path / "orders.parquet").exists()
    STUDY.run(MARKET, tmp_path, overwrite=True)
    assert not (tmp_path / "orders.parquet").exists()


def flip_a_byte(path):
    """Change one byte among the last column's values, which leaves the file's structure whole."""
    group = pq.read_metadata(path).row_group(0)
    column = group.column(group.num_columns - 1)
    content = bytearray(path.read_bytes())
    content[
        (column.dictionary_page_offset or column.data_page_offset) + column.total_compressed_size - 9
    ] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("expected_returns.parquet", flip_a_byte),
        ("comparison.parquet", Path.unlink),
        ("report.html", lambda path: os.truncate(path, 5000)),
    ],
)
def test_resuming_mends_a_damaged_file(tmp_path, name, damage):
    study = bl.Study({"bl": BASE})
    study.run(MARKET, tmp_path)
    damage(tmp_path / name)
    with pytest.warns(UserWarning, match=f"no whole '{name}',"):
        result = study.run(MARKET, tmp_path, resume=True)
    assert_same(result, study.run(MARKET))
    assert damaged_files(tmp_path, result.manifest) == []


def test_a_damaged_manifest_is_named_and_replaced_only_on_request(tmp_path):
    OTHER.run(MARKET, tmp_path)
    os.truncate(tmp_path / "manifest.json", 300)
    for attempt in (bl.load_result, lambda folder: OTHER.run(MARKET, folder, resume=True)):
        with pytest.raises(bl.StorageError, match=r"manifest in .* is damaged.*--overwrite"):
            attempt(tmp_path)
    assert OTHER.run(MARKET, tmp_path, overwrite=True).strategies == ["equal"]


def test_rows_are_stored_in_one_order_whichever_task_ends_first(tmp_path, monkeypatch):
    STUDY.run(MARKET, tmp_path / "forward")
    forward = workers.Workers.map
    monkeypatch.setattr(workers.Workers, "map", lambda *given: reversed(list(forward(*given))))
    STUDY.run(MARKET, tmp_path / "backward")
    for path in (tmp_path / "forward").glob("*.parquet"):
        assert path.read_bytes() == (tmp_path / "backward" / path.name).read_bytes(), path.name


def test_a_large_study_is_rounded_only_in_its_two_bulky_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_EXACT_CELLS", 0)
    monkeypatch.setattr(tables, "_BULKY_ROW_GROUP", 500)
    study = bl.Study(STUDY.strategies | {"plug_in": bl.MeanVariance(covariance=bl.Sample(24))})
    saved, exact = study.run(MARKET, tmp_path), study.run(MARKET)
    for name in SCHEMAS:
        rounded = name in ("attribution_weights", "expected_returns")
        pd.testing.assert_frame_equal(saved.table(name), exact.table(name), rtol=0, atol=7.3e-12)
        assert saved.table(name).equals(exact.table(name)) != rounded, name
    assert pq.read_table(tmp_path / "expected_returns.parquet")["prior"].null_count > 0
    assert len(saved.table("expected_returns", "plug_in")) == len(exact.table("expected_returns", "plug_in"))


def test_a_full_disk_while_a_table_is_written_is_an_error(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pq.ParquetWriter, "write_table", full)
    with pytest.raises(bl.StorageError, match="No space left"):
        OTHER.run(MARKET, tmp_path)
    assert not (tmp_path / "manifest.json").exists()


def test_a_saved_run_takes_its_condition_numbers_from_the_walk(tmp_path, monkeypatch):
    study = bl.Study(bl.grid("bl", BASE, {"covariance.window": [24, 36], "risk_aversion": [2, 3]}))
    expected = study.run(MARKET).diagnostics
    monkeypatch.setattr("blresearch.results.run.contexts", None)
    pd.testing.assert_frame_equal(study.run(MARKET, tmp_path).diagnostics, expected, rtol=0, atol=1e-10)
    assert expected.condition_number.min() > 1
