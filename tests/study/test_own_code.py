"""An edit to the user's code is seen however that code is reached, and a folder does not say where it lay."""

import importlib
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from markets import market_of, random_prices

import blresearch as bl
from blresearch.backtest import execute
from blresearch.core.components.code import source_files
from blresearch.core.components.fingerprint import Fingerprint
from blresearch.study.manifest import without_folders

MARKET = market_of(random_prices(bars=70))
HELPER = "def size():\n    return SIZE\n"
SIZER = "class Sizer:\n    def __init__(self):\n        self.size = SIZE\n"


def model(body, top=""):
    return f"{top}\nclass Model:\n    def forecast(self, history):\n        {body}\n"


PROJECTS = {
    "in a method": {"own_model.py": model("from own_help import size; return size()"), "own_help.py": HELPER},
    "a constructor": {
        "own_model.py": model("return Sizer().size", "from own_help import Sizer"),
        "own_help.py": SIZER,
    },
    "a helper's helper": {
        "own_model.py": model("import own_help; return own_help.outer()"),
        "own_help.py": "def outer():\n    from own_deep import size\n    return size()",
        "own_deep.py": HELPER,
    },
    "a computed name": {
        "own_model.py": model("return import_module('own_kit.' + 'a').size()", "from importlib import *"),
        "own_kit/a.py": HELPER,
    },
    "a relative import": {
        "own_model/__init__.py": model("from .parts.help import size; return size()"),
        "own_model/parts/help.py": HELPER,
    },
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a project, and unless told otherwise forget its modules, as a new process would."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def forget():
        for name in [name for name in sys.modules if name.startswith("own_")]:
            del sys.modules[name]
        importlib.invalidate_caches()

    def write(files, size, folder=tmp_path, restart=True):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text.replace("SIZE", str(size)))
        if restart:
            forget()

    yield write
    forget()


def digests(value):
    found = Fingerprint(value)
    return found.digest, found.source_digest


@pytest.mark.parametrize("project", PROJECTS)
def test_an_edit_is_seen_and_a_comment_is_not(write, tmp_path, project):
    sys.path.insert(0, str(tmp_path))
    found = []
    for size in (1, "1  # A comment.", 2):
        write(PROJECTS[project], size)
        own = importlib.import_module("own_model").Model()
        found.append(digests(own))
        assert own.forecast(None) == int(str(size)[0])
        assert digests(own) == found[-1]
    assert found[0] == found[1] and found[0][1] != found[2][1]


def test_of_a_package_in_two_folders_the_module_that_is_imported_counts(write, tmp_path):
    for size in (2, 1):
        write({"own_kit/a.py": HELPER}, size, tmp_path / str(size))
        sys.path.insert(0, str(tmp_path / str(size)))
    assert source_files(["own_kit"])["own_kit.a"].path == tmp_path / "1/own_kit/a.py"


def test_an_edit_that_was_not_reloaded_is_not_taken_for_one_that_was(write, tmp_path):
    sys.path.insert(0, str(tmp_path))
    write(PROJECTS["in a method"], 1)
    importlib.import_module("own_model").Model().forecast(None)
    found = []
    for restart in (False, True):
        write(PROJECTS["in a method"], 2, restart=restart)
        found.append(digests(importlib.import_module("own_model").Model()))
    assert found[0] != found[1]


@pytest.mark.parametrize(
    "cell",
    [
        model("return Sizer().size", SIZER),
        model("return globals()['si' + 'ze']()", HELPER),
        model("from own_help import size; return size()"),
    ],
)
def test_an_edit_is_seen_from_a_notebook(write, tmp_path, cell):
    sys.path.insert(0, str(tmp_path))
    found = []
    for size in (1, 1, 2):
        write({"own_help.py": HELPER}, size)
        exec(cell.replace("SIZE", str(size)), scope := {"__name__": "__main__"})
        found.append(digests(scope["Model"]()))
    assert found[0] == found[1] != found[2]


def test_the_rest_of_a_notebook_may_change():
    found = set()
    for month in (1, 2):
        exec(f"month = {month}" + model("return self.network.eval()"), scope := {"__name__": "__main__"})
        found.add(digests(scope["Model"]()))
    assert len(found) == 1


STUDY = {
    "study.toml": 'market = { kind = "Files", prices = "prices.csv" }\n'
    'strategies.mv = { kind = "MeanVariance", forecasts = [{ kind = "own_model:Model" }] }',
    "prices.csv": random_prices(bars=70).to_csv(),
    # Only an early date changes, which no check of the last stored forecasts would find.
    "own_model.py": "import blresearch as bl\n@bl.component"
    + model("from own_help import size; return {'A0': size() if history.row < 64 else 0.1}"),
    "own_help.py": HELPER,
}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_update_runs_the_edited_helper_beside_a_study_file(write, tmp_path, n_jobs):
    for size in (0.2, 0.3):
        write(STUDY, size)
        study, source = bl.load_study(tmp_path / "study.toml")
        result = study.run(source, tmp_path / "run", update=True, n_jobs=n_jobs)
        assert set(result.forecasts.value) == {size, 0.1}
    assert "module own_help has changed" in result.manifest["update"]["changes"]
    assert not [path for path in (tmp_path / "run").iterdir() if os.fsencode(tmp_path) in path.read_bytes()]


def test_two_studies_keep_their_own_helpers_of_one_name(write, tmp_path):
    for size in (0.2, 0.3):
        write(STUDY, size, tmp_path / str(size), restart=False)
        study, source = bl.load_study(tmp_path / str(size) / "study.toml")
        assert study.run(source).forecasts.value.max() == size


def test_a_project_that_has_moved_is_the_same_to_another_process(write, tmp_path):
    write(STUDY, 0.2, tmp_path / "here")
    study, source = bl.load_study(tmp_path / "here/study.toml")
    study.run(source, tmp_path / "here/run")
    there = (tmp_path / "here").rename(tmp_path / "there")
    command = [sys.executable, "-m", "blresearch", "run", there / "study.toml", "-o", there / "run"]
    before = (there / "run/manifest.json").stat().st_mtime_ns
    subprocess.run([*command, "--resume"], check=True, capture_output=True)
    assert (there / "run/manifest.json").stat().st_mtime_ns == before


def test_paths_keep_what_tells_them_apart():
    given = {
        "a": ["/home/me/a/w.csv", "/home/me/b/w.csv", r"C:\me\p.csv", "/ES"],
        "b": "No /home/me/a/w.csv.",
    }
    assert without_folders(given) == {"a": ["a/w.csv", "b/w.csv", "p.csv", "/ES"], "b": "No a/w.csv."}


def test_a_run_that_another_version_began_starts_again(tmp_path):
    study = bl.Study({"equal": bl.Hold(bl.EqualWeight())})
    fingerprint = dict.fromkeys(("study", "data", "code"), "0") | {"version": "0.2.0"}
    (tmp_path / "unfinished").mkdir()
    state = {"format": "blresearch", "fingerprint": fingerprint, "failed": False, "moving": False}
    (tmp_path / "unfinished/state.json").write_text(json.dumps(state))
    with pytest.warns(UserWarning, match="starts again"):
        result = study.run(MARKET, tmp_path, resume=True)
    pd.testing.assert_frame_equal(result.returns, study.run(MARKET).returns)


def test_a_run_without_a_folder_takes_no_digest_of_a_models_state(monkeypatch):
    class Counts:
        def forecast(self, history):
            return {"A0": np.float64(0.05)}

    monkeypatch.setattr(execute, "state_of", None)
    assert len(bl.Study({"mv": bl.MeanVariance(forecasts=[Counts()])}).run(MARKET).forecasts)
