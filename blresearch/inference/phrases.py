"""Phrases that the verdict's sentences share. A `row` is one strategy's row of a comparison."""

from typing import Any

import pandas as pd


def name_of(row: Any) -> str:
    """The strategy's name, in quotes."""
    return repr(str(row.name))


def p_value(pvalue: float) -> str:
    """Such as "p = 0.27" and "p < 0.001"."""
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.{3 if pvalue < 0.1 else 2}f}"


def bracketed(pvalue: float) -> str:
    """A p-value in brackets after a space; nothing if there is none."""
    return "" if pd.isna(pvalue) else f" ({p_value(pvalue)})"


def estimate(row: Any, test: str, tried: int) -> str:
    """A difference, with its interval and its p-value among `tried`. `test` begins its columns' names."""
    digits = 2 if abs(row[f"{test}_difference"]) >= 0.01 else 3
    lead, low, high = (f"{row[f'{test}_{part}']:+.{digits}f}" for part in ("difference", "low", "high"))
    allowance = " after allowing for the number tried" if tried > 1 else ""
    pvalue = p_value(row[f"{test}_pvalue_adjusted"])
    return f"{lead} ({100 * row.level:g}% interval {low} to {high}; {pvalue}{allowance})"
