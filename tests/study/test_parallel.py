"""Worker processes and Dask give the serial answer. The cluster is the test's own, on loopback."""

import os
import signal
import subprocess
import sys
import time
from functools import partial

import pandas as pd
import pytest
from distributed import Client, LocalCluster

import blresearch as bl
from blresearch.backtest import workers
from blresearch.cli import main

LOOPBACK = {
    "host": "127.0.0.1",
    "scheduler_port": 0,
    "dashboard_address": None,
    "worker_dashboard_address": None,
}
MODULE = """
import os
from pathlib import Path
from sklearn.covariance import EmpiricalCovariance
import blresearch as bl

def latest(history):
    return history.signal("analyst").iloc[-1]

@bl.component
class Mine:
    scale: float = 1.0

    def forecast(self, history):
        return self.scale * latest(history)

class Fatal(EmpiricalCovariance):
    "Kills the worker that first finds the fuse."
    def __init__(self, fuse=""):
        super().__init__()
        self.fuse = fuse

    def fit(self, X, y=None):
        if Path(self.fuse).exists():
            Path(self.fuse).unlink()
            os._exit(1)
        return super().fit(X)
"""
FILE = """
market = { kind = "Simulated", assets = 8, years = 16, frequency = "monthly", alpha = 0.15, listings = 0.3 }

[strategies.bl]
kind = "BlackLitterman"
views = [{ kind = "mine:Mine", scale = 0.8 }, { kind = "Momentum" }]
grid = { covariance.window = [36, 48, 60], prior = [{ kind = "MarketCap" }, { kind = "RiskParity" }] }

[strategies.fatal]
kind = "MinimumVariance"
covariance = { kind = "mine:Fatal", fuse = 'FUSE' }

[strategies.best]
kind = "BestOf"
among = "bl"
"""


@pytest.fixture
def path(tmp_path):
    """A study whose module lies where no worker can import it."""
    (tmp_path / "mine.py").write_text(MODULE)
    (tmp_path / "study.toml").write_text(FILE.replace("FUSE", str(tmp_path / "fuse")))
    return tmp_path / "study.toml"


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_as_serial(result, path):
    study, source = bl.load_study(path)
    serial = study.run(source)
    assert serial.confidence.confidence.max() > 0
    for name in ("returns", "weights", "forecasts", "attribution", "events"):
        pd.testing.assert_frame_equal(result.table(name), serial.table(name), rtol=0, atol=1e-10)


def test_worker_processes(path):
    study, source = bl.load_study(path)
    assert_as_serial(study.run(source, n_jobs=2), path)


def test_dask_by_address(path, client):
    with pytest.raises(SystemExit, match="0"):
        main(["run", str(path), "--scheduler", client.scheduler.address, "--out", str(path.parent / "out")])
    assert_as_serial(bl.load_result(path.parent / "out"), path)


@pytest.mark.slow
def test_dask_survives_a_killed_worker(path, client):
    study, source = bl.load_study(path)
    (path.parent / "fuse").touch()
    result = study.run(source, scheduler=client)
    assert not (path.parent / "fuse").exists()
    assert_as_serial(result, path)


def test_bad_settings_are_named(path):
    study, source = bl.load_study(path)
    with pytest.raises(bl.ConfigError, match="n_jobs must be"):
        study.run(source, n_jobs=0)
    with pytest.raises(bl.ConfigError, match="not both"):
        study.run(source, n_jobs=2, scheduler="tcp://127.0.0.1:1")


@pytest.mark.filterwarnings("ignore:Port 8787 is already in use")
@pytest.mark.slow
def test_dask_finishes_on_one_worker_and_names_a_cluster_with_none(path, monkeypatch):
    study, source = bl.load_study(path)
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert_as_serial(study.run(source, scheduler=client), path)
    monkeypatch.setattr(workers, "_CLUSTER_SECONDS", 0.2)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.raises(bl.ConfigError, match="has had no worker"),
    ):
        study.run(source, scheduler=client)


SLEEPER = """
import os, time
from pathlib import Path
import blresearch as bl

@bl.component
class Sleeper:
    def forecast(self, history):
        Path(f"{os.getpid()}.pid").touch()
        time.sleep(60)

strategy = bl.BlackLitterman(views=[Sleeper()])
bl.Study({"bl": strategy}).run(bl.Simulated(assets=3, years=7, frequency="monthly"), n_jobs=2)
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows does not tell a process that its parent has ended")
@pytest.mark.slow
def test_workers_end_and_clear_up_when_the_run_is_killed(tmp_path):
    (tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", SLEEPER],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "temporary")},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        while process.poll() is None and len(list(tmp_path.glob("*.pid"))) < 2:
            time.sleep(0.1)
        process.kill()
        process.communicate(timeout=30)  # The pipe stays open for as long as any descendant lives.
    assert process.returncode == -signal.SIGKILL and not list((tmp_path / "temporary").iterdir())


@pytest.mark.slow
def test_robustness_on_workers_and_on_dask_is_as_serial(path, client):
    path.write_text("start = 2014\n" + path.read_text().replace("36, 48, 60", "60"))
    study, source = bl.load_study(path)
    checks = partial(study.robustness, source, "best", checks=["delay", "universe", "placebo"], placebos=19)
    serial = checks().table
    assert serial.failure.isna().all() and serial.sharpe.nunique() > 19
    for workers_of in ({"n_jobs": 2}, {"scheduler": client}):
        pd.testing.assert_frame_equal(checks(**workers_of).table, serial, rtol=0, atol=1e-10)
