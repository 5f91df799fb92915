"""What a study's strategies are measured against."""

from blresearch.results import Record


def benchmark_strategy(record: Record) -> str | None:
    """The study's `benchmark`, else its first `Hold`. None if there is neither, or if it is an index."""
    given, outlines = record.manifest["study"]["benchmark"], record.manifest["strategies"]
    if isinstance(given, dict):
        return None
    holds = [name for name in record.strategies if outlines[name]["kind"] == "Hold"]
    return next((name for name in (given, *holds) if name in outlines), None)
