"""Updating a saved run: what must not be lost, and the account of what changed."""

import warnings
from typing import Any

from blresearch.backtest.plan import Plan
from blresearch.errors import StorageError, listing
from blresearch.study.changes import diff
from blresearch.study.changes_text import restatements
from blresearch.study.result import Result
from blresearch.study.reuse import Reuse


def refuse_losses(old: Result, plan: Plan) -> None:
    """Raise if the new run is no extension of the old one, so that results would be lost."""
    data, panel = old.manifest["data"], plan.panel
    if dropped := [name for name in old.strategies if name not in plan.jobs]:
        loss = f"the study no longer has {listing(dropped)}"
    elif gone := [name for name in map(str, old.assets) if name not in panel.assets]:
        # A vendor that drops a delisted name would otherwise rewrite the history with survivors only.
        loss = f"the market no longer has {listing(gone)}"
    elif panel.day(-1) < data["end"]:
        loss = f"it reaches {data['end']}, and the new run ends on {panel.day(-1)}"
    elif (first := panel.day(plan.setup.decisions[0] + plan.setup.trading.lag + 1)) > (
        start := _start(old) or first
    ):
        loss = f"its returns start on {start}, and the new run's on {first}"
    else:
        return
    raise StorageError(
        f"An update would lose part of the run in {old.folder}: {loss}. Use another folder, or add "
        "--overwrite (overwrite=True) to update it all the same."
    )


def _start(run: Result) -> str | None:
    """The date of a run's first return, unless its summary is damaged."""
    try:
        return f"{run.summary().start.min():%Y-%m-%d}"
    except StorageError:
        return None


def account(old: Result, new: Result, reuse: dict[str, Reuse]) -> dict[str, Any]:
    """The manifest's record of an update. Restated data are also a warning."""
    try:
        found = diff(old, new)
        changes, restated = str(found), restatements(found.restated)
    except StorageError:
        changes, restated = "The earlier run's tables were damaged, so the runs cannot be compared.", []
    if restated:
        warnings.warn(f"The earlier run's data were {'; '.join(restated)}.", stacklevel=5)
    return {
        "previous_run": old.manifest["run"],
        "previous_end": old.manifest["data"]["end"],
        "forecasts": {name: outcome._asdict() for name, outcome in reuse.items()},
        "changes": changes,
    }
