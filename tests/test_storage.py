"""The folder writer, killed before each of its steps in turn."""

import itertools
import os

import pandas as pd
import pytest

import blresearch as bl
from blresearch.core.storage import claimed, frame_bytes, save_tables


def save(folder, value, kind="allocation", overwrite=False):
    tables = {name: pd.DataFrame({"value": [value, float("nan")]}) for name in ("first", "second")}
    page = f'<meta name="generator" content="blresearch">{value}'
    save_tables(folder, kind, tables, {"page.html": page}, version=1, overwrite=overwrite)


def values(folder):
    tables = {pd.read_parquet(folder / f"{name}.parquet").value[0] for name in ("first", "second")}
    return tables | {int((folder / "page.html").read_text()[-1])}


def killed_at(step, work):
    """Whether `work`, in a child that ends abruptly at its `step`th change to the disk, got that far."""
    if not (child := os.fork()):
        steps = itertools.count()

        def dying(call):
            return lambda *given, **named: os._exit(9) if next(steps) == step else call(*given, **named)

        for name in ("replace", "rename", "unlink", "rmdir", "mkdir", "fsync"):
            setattr(os, name, dying(getattr(os, name)))
        try:
            work()
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_step_leaves_one_whole_set_and_the_users_files(tmp_path):
    found = []
    for step in itertools.count():
        folder = tmp_path / str(step)
        save(folder, 1)
        (folder / "notes.txt").write_text("mine")
        if not killed_at(step, lambda folder=folder: save(folder, 2, overwrite=True)):
            break
        assert values(folder) <= {1, 2}
        with claimed(folder):
            (value,) = values(folder)
        found.append(value)
        save(folder, 3, overwrite=True)
        assert values(folder) == {3} and (folder / "notes.txt").read_text() == "mine"
        assert not [path for path in folder.iterdir() if path.is_dir()]
    assert found == sorted(found) and set(found) == {1, 2}


def test_only_the_same_result_is_replaced_unasked(tmp_path):
    save(tmp_path, 1)
    save(tmp_path, 1)
    with pytest.raises(bl.StorageError, match=r"different allocation.*overwrite=True"):
        save(tmp_path, 2)
    with pytest.raises(bl.StorageError, match="tables of an allocation"):
        save(tmp_path, 2, "evaluation", overwrite=True)
    assert values(tmp_path) == {1}


def test_an_evaluation_of_an_earlier_version_is_known_as_one(tmp_path):
    (tmp_path / "first.parquet").write_bytes(frame_bytes(pd.DataFrame({"value": [1]}), {"run": "evaluation"}))
    with pytest.raises(bl.StorageError, match="different evaluation"):
        save(tmp_path, 2, "evaluation")
    save(tmp_path, 2, "evaluation", overwrite=True)
    assert values(tmp_path) == {2}
