"""Where a run's data came from, and the study's settings, in words."""

from pathlib import PureWindowsPath
from typing import Any

from blresearch.core.errors import listing
from blresearch.core.spans import split
from blresearch.present.tables import count

_VENDORS = {
    "Yahoo": "Yahoo Finance",
    "French": "Kenneth French's data library",
    "Simulated": "Simulated by blresearch",
    "Files": "The researcher's own files",
}


def data_source(manifest: dict[str, Any]) -> str:
    """The vendor or the files that the data came from. Nothing, if only its description says that."""
    source = manifest["data"]["source"]
    if source is None:
        return "" if manifest["data"]["description"] else "Not recorded, as the market has no description"
    files = _files(source)
    detail = listing(dict.fromkeys(files), most=12) if files else source.get("dataset", "").replace("_", " ")
    return _VENDORS.get(source["kind"], source["kind"]) + (f": {detail}" if detail else "")


def _files(settings: Any) -> list[str]:
    """The files that some described settings name. Folders are left off, as a page is passed around."""
    if not isinstance(settings, dict):
        return []
    if settings.get("kind") == "File":
        return [PureWindowsPath(settings["path"]).name]  # This class splits at both kinds of slash.
    return [name for part in settings.values() for name in _files(part)]


def assumptions(manifest: dict[str, Any]) -> dict[str, str]:
    """The study's settings, by heading."""
    study, data = manifest["study"], manifest["data"]
    lag, cash = study["lag"], data["mean_cash_rate"]
    found = {
        "Data": data["description"],
        "Source": data_source(manifest),
        "History": "{start} to {end}: {bars:,} bars, {periods_per_year:g} a year".format(**data),
        "Benchmark": _index(study["benchmark"]),
        "Decisions": f"Every {_length(study['rebalance'])}",
        "Trades": f"At the close, {count(lag, 'bar')} after the decision"
        if lag
        else "At the decision's own close",
        "Trading cost": f"{basis_points(study['cost_bps'])}, on what is traded",
        "Market impact": _impact(study),
        "Borrow fee": f"{basis_points(study['borrow_bps'])} a year, on short positions",
        "Financing": f"{basis_points(study['financing_bps'])} a year over cash, on borrowed money",
        "Cash": f"Earns {cash:.2%} a year on average" if cash else "Earns nothing",
        "Risk aversion": f"{study['risk_aversion']:g}, in certainty equivalents",
        "Run on": manifest["created"][:10],
        "Data digest": data["digest"][:16],
        "Versions": ", ".join(f"{name} {version}" for name, version in manifest["versions"].items()),
    }
    return {name: text for name, text in found.items() if text}


def _index(benchmark: Any) -> str:
    if not isinstance(benchmark, dict):
        return ""
    return f"An index{''.join(f' from {name!r}' for name in _files(benchmark))}, which pays no costs"


def _length(span: int | str) -> str:
    number, unit = (span, "") if isinstance(span, int) else split(span)
    word = {"": "bar", "d": "day", "w": "week", "m": "month", "y": "year"}[unit]
    return word if number == 1 else f"{number:g} {word}s"


def _impact(study: dict[str, Any]) -> str:
    capital, scale = study.get("capital"), study.get("impact")
    if capital is None or scale == 0:
        return ""
    return f"Square-root law with a coefficient of {scale or 1:g}, for a constant capital of {capital:,.0f}"


def basis_points(value: Any) -> str:
    """A fee as the manifest describes it: one number, a number by asset, or a table or file."""
    if not isinstance(value, dict):
        return f"{value:g} bp"
    if not all(isinstance(each, int | float) for each in value.values()):
        return "A table of bp"
    low, high = min(value.values()), max(value.values())
    return f"{low:g} bp" if low == high else f"{low:g} to {high:g} bp by asset"
