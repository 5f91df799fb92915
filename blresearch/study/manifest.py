"""The manifest: everything needed to know what a run was."""

import json
import platform
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib import metadata
from pathlib import PureWindowsPath

from blresearch.backtest.plan import Job
from blresearch.core.components import describe, label
from blresearch.core.components.fingerprint import Fingerprint
from blresearch.core.components.identity import ABSOLUTE_PATH, json_digest
from blresearch.core.errors import Error
from blresearch.market import Market, Panel
from blresearch.results.digests import MarketDigests
from blresearch.results.folder import FILES
from blresearch.results.run import Run
from blresearch.results.schemas import FORMAT_VERSION, Manifest
from blresearch.sources.base import Source
from blresearch.study.settings import StudySettings

_PACKAGES = ("blresearch", "numpy", "pandas", "scipy", "scikit-learn", "pyarrow", "daqp", "clarabel")


@cache
def versions() -> dict[str, str]:
    """Those of Python and of the packages that every result depends on."""
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}


class Provenance:
    """What a run depends on: the study, the market and the user's code. Each is hashed when first needed."""

    def __init__(self, study: StudySettings, panel: Panel, market: Market, source: Source | None) -> None:
        self._study, self._market, self._source = study, market, source
        self.digests = MarketDigests(panel)

    @cached_property
    def code(self) -> Fingerprint:
        return Fingerprint(self._study)

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        """A digest of each. Two runs with the same fingerprint have the same results."""
        return {
            "study": json_digest(without_folders(describe(self._study))),
            "data": self.digests.overall(),
            "code": self.code.digest,
            "source": self.code.source_digest,
            "version": versions()["blresearch"],
        }

    def manifest(self, run: Run, failures: dict[str, Error]) -> Manifest:
        """The contents of manifest.json."""
        panel, settings = run.panel, describe(self._study)
        settings |= {
            "lag": run.setup.trading.lag,
            "baseline": self._study.baseline_among(run.names) if run.names else None,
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
                "description": self._market.description,
                "source": describe(self._source),
                "digest": self.fingerprint["data"],
                "assets": panel.assets.index.tolist(),
                "bars": len(panel.days),
                "start": panel.day(0),
                "end": panel.day(-1),
                "periods_per_year": panel.periods_per_year,
                "overlap": panel.overlap(),
                "mean_cash_rate": float(panel.cash[run.first :].sum() / panel.years[run.first :].sum()),
                "day_count": "bars" if (panel.years == 1 / panel.periods_per_year).all() else "dates",
            },
            "fingerprint": self.fingerprint,
            "run": json_digest([self.fingerprint, run.names])[:32],
            "files": list(FILES),
            "code": self.code.sources,
            "versions": self.code.libraries | versions(),
        }
        return without_folders(content, names={*panel.assets.names, *run.names, *run.setup.names})


def without_folders(content: Manifest, names: Collection[str] = ()) -> Manifest:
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


def _outline(run: Run, job: Job) -> dict[str, object]:
    """A strategy in words, with its defaults filled in, and its place in a grid."""
    strategy, models = job.strategy, run.view_models(job.name)
    return {
        "grid": getattr(job.name, "grid", None),
        "axes": getattr(job.name, "axes", {}),
        "models": run.model_names(job.name),
        "passive": strategy.passive,
        "covariance": None if job.estimator is None else label(job.estimator),
        "benchmark": run.own_benchmarks.get(job.name),
        **strategy.manifest_entry([run.setup.stated[model] for model in models]),
    }
