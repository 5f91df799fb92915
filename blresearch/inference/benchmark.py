"""What a study's strategies are measured against."""

from typing import Any

from blresearch.results import Record

_RELATIVE_LIMITS = ("max_tracking_error", "max_active_weight", "relative")


def benchmark_strategy(record: Record) -> str | None:
    """The study's `benchmark`, else its first `Hold`. None if there is neither, or if it is an index."""
    given, outlines = record.manifest["study"]["benchmark"], record.manifest["strategies"]
    if isinstance(given, dict):
        return None
    holds = [name for name in record.strategies if outlines[name]["passive"]]
    return next((name for name in (given, *holds) if name in outlines), None)


def trackers(record: Record) -> list[str]:
    """The passive strategies that hold the very portfolio that they are measured against.

    A band or buy-and-hold lets them drift from it, which gives them an information ratio by chance. There
    are none if no other strategy has a ratio, as the drift is then what the study is about.
    """
    study, outlines = record.manifest["study"], record.manifest["strategies"]
    held = {
        name: [study["strategies"][name].get(setting) for setting in ("benchmark", "target_volatility")]
        for name in record.strategies
        if outlines[name]["passive"]
    }
    given = study["benchmark"]
    found = [
        name for name in held if given is None or (isinstance(given, str) and held[name] == held.get(given))
    ]
    return found if record.summary().information_ratio.drop(found).notna().any() else []


def leading_metric(record: Record) -> str:
    """What a verdict leads with: "information_ratio" where the mandate is relative, and else "sharpe".

    It is relative if the study names a benchmark, or if a strategy has a limit that is measured from one.
    """
    study = record.manifest["study"]
    relative = study["benchmark"] is not None or _has_relative_limit(study["strategies"])
    return "information_ratio" if relative and record.summary().information_ratio.notna().any() else "sharpe"


def _has_relative_limit(settings: Any, limit: bool = False) -> bool:
    """Look through settings as the manifest describes them. `limit` says that they lie within constraints."""
    if isinstance(settings, list):
        return limit and any(_has_relative_limit(part, limit) for part in settings)
    if not isinstance(settings, dict):
        return False
    limit = limit or settings.get("kind") == "Constraints"
    if limit and any(settings.get(name) not in (None, False) for name in _RELATIVE_LIMITS):
        return True
    return any(_has_relative_limit(part, limit) for part in settings.values())
