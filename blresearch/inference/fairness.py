"""Whether the baseline was given the same care over costs as its rivals."""

from blresearch.errors import listing
from blresearch.results import Record

_MOST_NAMES = 3


def unequal_care(record: Record, baseline: str) -> str:
    """A warning, if an optimised baseline ignores trading costs that a rival weighs by default."""
    outlines, labels = record.manifest["strategies"], record.names.labels
    careful = [labels[name] for name, outline in outlines.items() if outline.get("trading_costs") == "spread"]
    setting = outlines.get(baseline, {}).get("trading_costs", "not an optimiser")
    weighs_costs = record.manifest["study"].get("impact") if setting is None else setting
    if weighs_costs or not careful or not (cost := record.summary().loc[baseline, "cost"]) > 0:
        return ""
    return (
        f"The baseline {labels[baseline]!r} trades with no regard to costs, which took {cost:.2%} a year "
        f"from it, whereas costs are in the objective of {listing(careful, _MOST_NAMES)}. To give it the "
        "same care, set trading_costs=True on it, or a fraction such as 0.3 if its forecasts last."
    )
