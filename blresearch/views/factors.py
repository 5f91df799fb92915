"""The assets' betas to a factor: one of the risk model's, or a series among the market's signals."""

import numpy as np

from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import ConfigError
from blresearch.core.units import typical_size
from blresearch.io.names import folded
from blresearch.market import History, Panel
from blresearch.risk.covariance import Covariance, FactoredCovariance

WINDOW = "5y"
FEWEST_PERIODS = 12
"""Between the updates of a series, for an asset to have a beta."""


def factor_names(risk: Covariance) -> list[str]:
    """The factors of a risk model, if it has any."""
    return list(risk.factors) if isinstance(risk, FactoredCovariance) else []


def model_factor(name: str, risk: Covariance, prior: Array) -> tuple[Array, float] | None:
    """The betas to a factor of the risk model, and the premium that the prior implies for it.

    The betas are Cov(r, f) / Var(f), so that correlated factors move too. The premium is Cov(f, r)Σ⁻¹Π.
    """
    found = [at for at, factor in enumerate(factor_names(risk)) if folded(factor) == folded(name)]
    if not found:
        return None
    assert isinstance(risk, FactoredCovariance)
    column = risk.factor_covariance[:, found[0]]
    covariances = risk.exposures @ column
    return covariances / (column[found[0]] or np.inf), float(covariances @ risk.solve(prior))


def series_names(panel: Panel) -> dict[str, tuple[str, int]]:
    """The signal and column of each series: a signal's own name if it has one column, or else a column's."""
    found: dict[str, tuple[str, int]] = {}
    for signal, columns in panel.signal_columns.items():
        if len(columns) == 1:
            found[signal] = (signal, 0)
        elif not columns.equals(panel.assets.index):
            for at, column in enumerate(columns):
                found[f"{signal}:{column}"] = (signal, at)
                found.setdefault(str(column), (signal, at))
    return found


def updates(panel: Panel, name: str) -> tuple[Positions, Array]:
    """The bars on which a series has a new value, and those values."""
    signal, column = series_names(panel)[name]
    table = panel.signal(signal)[0]
    rows = np.flatnonzero(np.diff(table.rows, prepend=-1))
    values = table[rows, column]
    return rows[~np.isnan(values)], values[~np.isnan(values)]


def series_betas(name: str, surprise: float, history: History, window: int | str) -> Array | None:
    """Every asset's beta to the surprises in a series; None while it has had too few updates.

    A surprise is the part of an update that the one before does not predict. It
    is about the change in a level, such as a yield, and about the value of a flow, such as a monthly return.
    """
    past = history.past
    rows, values = updates(past, name)
    recent = rows >= history.row - history.bars(window)
    rows, values = rows[recent], values[recent]
    if len(rows) <= FEWEST_PERIODS:
        return None
    known = np.column_stack([np.ones(len(rows) - 1), values[:-1]])
    surprises = values[1:] - known @ np.linalg.lstsq(known, values[1:])[0]
    if surprises.std() <= 1e-9 * np.abs(values).max():
        return None
    yearly = surprises.std() * np.sqrt(len(surprises) * history.periods_per_year / (rows[-1] - rows[0]))
    _check_scale(name, surprise, typical_size(values), yearly)
    bars = slice(rows[0] + 1, rows[-1] + 1)
    returns = np.add.reduceat(past.excess[bars], rows[:-1] - rows[0])
    listed = np.logical_and.reduceat(past.observed[bars], rows[:-1] - rows[0])
    counts = listed.sum(axis=0)
    centred = listed * (surprises[:, None] - surprises @ listed / np.maximum(counts, 1))
    spread = np.where(counts >= FEWEST_PERIODS, np.vecdot(centred.T, centred.T), np.inf)
    return np.vecdot(centred.T, returns.T) / spread


def _check_scale(name: str, surprise: float, level: float, yearly: float) -> None:
    """A surprise is in its series' own unit. Decimals against percent would be wrong a hundredfold."""
    if (level > 0.25 and 0 < abs(surprise) < min(0.1, yearly / 10)) or abs(surprise) > max(0.25, 20 * yearly):
        raise ConfigError(
            f"The view on {name} is a surprise of {surprise:g}, where a usual year's is {yearly:.2g}. One of "
            "them seems to be in percent. Give the view in the unit of the signal."
        )


def mimicking(betas: Array, risk: Covariance) -> Array | None:
    """The portfolio of least variance with a beta of one. A view on it shifts means by the betas."""
    direction = risk.solve(betas)
    size = betas @ direction
    return direction / size if size > 0 else None
