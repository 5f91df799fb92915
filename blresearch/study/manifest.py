"""The manifest: everything needed to know what a run was."""

import hashlib
import json
import platform
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import PureWindowsPath
from typing import Any

from blresearch.backtest.plan import Job
from blresearch.core.components import describe, label
from blresearch.core.components.fingerprint import Fingerprint
from blresearch.core.components.identity import ABSOLUTE_PATH
from blresearch.core.errors import Error
from blresearch.market import Market, Panel
from blresearch.results.folder import FILES
from blresearch.results.run import Run
from blresearch.results.schemas import FORMAT_VERSION
from blresearch.sources.base import Source
from blresearch.study.settings import StudySettings

_PACKAGES = ("blresearch", "numpy", "pandas", "scipy", "scikit-learn", "pyarrow", "daqp", "clarabel")


@cache
def versions() -> dict[str, str]:
    """Those of Python and of the packages that every result depends on."""
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}


def fingerprint(study: StudySettings, code: Fingerprint, panel: Panel) -> dict[str, str]:
    """Digests of all that a run's results depend on."""
    return {
        "study": hashlib.sha256(json.dumps(without_folders(describe(study))).encode()).hexdigest(),
        "data": panel.digest(),
        "code": code.digest,
        "source": code.source_digest,
        "version": versions()["blresearch"],
    }


def manifest(
    study: StudySettings,
    source: Source | None,
    market: Market,
    run: Run,
    failures: dict[str, Error],
    identity: dict[str, str],
    code: Fingerprint,
) -> dict[str, Any]:
    """The contents of manifest.json."""
    panel, settings = run.panel, describe(study)
    settings |= {
        "lag": run.setup.trading.lag,
        "baseline": study.baseline_among(run.names) if run.names else None,
        "risk_aversion": run.risk_aversion,
    }
    for name, job in run.plan.jobs.items():
        if "covariance" in settings["strategies"][name]:
            settings["strategies"][name]["covariance"] = describe(job.estimator)
    content = {
        "format": "blresearch",
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "study": settings,
        "strategies": {name: _outline(run, run.plan.jobs[name]) for name in run.names},
        "failures": {name: str(error) for name, error in failures.items()},
        "data": {
            "description": market.description,
            "source": describe(source),
            "digest": identity["data"],
            "assets": panel.assets.index.tolist(),
            "bars": len(panel.days),
            "start": panel.day(0),
            "end": panel.day(-1),
            "periods_per_year": panel.periods_per_year,
            "mean_cash_rate": float(panel.cash[run.first :].sum() / panel.years[run.first :].sum()),
            "day_count": "bars" if (panel.years == 1 / panel.periods_per_year).all() else "dates",
        },
        "fingerprint": identity,
        "run": hashlib.sha256(json.dumps([identity, run.names]).encode()).hexdigest()[:32],
        "files": list(FILES),
        "code": code.sources,
        "versions": code.libraries | versions(),
    }
    return without_folders(content, names={*panel.assets.names, *run.names, *run.setup.names})


def without_folders(content: dict[str, Any], names: Collection[str] = ()) -> dict[str, Any]:
    """JSON-ready data in which each absolute path keeps only as much of its end as tells it from the others.

    A run folder is passed around, and the place of its inputs on one machine is no part of the run.
    `names` stay whole, as an asset such as "/isin/US0378331005" only looks like a path.
    """
    found = set(filter(ABSOLUTE_PATH.fullmatch, _texts(content))).difference(names)
    paths = {text: PureWindowsPath(text).parts for text in found}
    text = json.dumps(content) if paths else ""
    for path in sorted(paths, key=len, reverse=True):
        parts, others = paths[path], set(paths.values()) - {paths[path]}
        ends = (parts[-count:] for count in range(1, len(parts)))
        end = next((end for end in ends if all(other[-len(end) :] != end for other in others)), parts[1:])
        text = text.replace(json.dumps(path)[1:-1], json.dumps("/".join(end))[1:-1])
    return json.loads(text) if paths else content


def _texts(content: object) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, dict | list):
        for item in content.values() if isinstance(content, dict) else content:
            yield from _texts(item)


def _outline(run: Run, job: Job) -> dict[str, Any]:
    """A strategy in words, with its defaults filled in, and its place in a grid."""
    strategy, models = job.strategy, run.view_models(job.name)
    return {
        "grid": getattr(job.name, "grid", None),
        "axes": getattr(job.name, "axes", {}),
        "models": [run.setup.names[model] for model in dict.fromkeys(models)],
        "passive": strategy.passive,
        "covariance": None if job.estimator is None else label(job.estimator),
        "benchmark": run.own_benchmarks.get(job.name),
        **strategy.manifest_entry([run.setup.stated[model] for model in models]),
    }
