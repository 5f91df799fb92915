"""Well-known market crises, for reports of how a portfolio fared in them."""

CRISES: dict[str, tuple[str, str]] = {
    "Great Depression": ("1929-09", "1932-06"),
    "Oil shock": ("1973-01", "1974-09"),
    "Crash of 1987": ("1987-09", "1987-11"),
    "Russian default": ("1998-07", "1998-08"),
    "Dot-com bust": ("2000-09", "2002-09"),
    "Global financial crisis": ("2007-11", "2009-02"),
    "Euro debt crisis": ("2011-05", "2011-09"),
    "Sell-off of late 2018": ("2018-10", "2018-12"),
    "Covid crash": ("2020-02", "2020-03"),
    "Inflation shock of 2022": ("2022-01", "2022-09"),
}
"""The first and last month of each, both included: from a month-end peak of US stocks to their trough.

Whole months mean the same on daily and on monthly data.
"""


def is_simulated(description: str) -> bool:
    """Whether a market's description marks it as simulated, so that it has only the dates of the crises."""
    return description.casefold().startswith("simulated")
