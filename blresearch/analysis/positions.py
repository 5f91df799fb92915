"""What a strategy's positions earned, by category and by side, and what held each where it was.

Returns here are before costs. Each is a sum over the holding periods, divided by the years of the study.
"""

import numpy as np
import pandas as pd

from blresearch.analysis.inference.risk import constraints_of
from blresearch.analysis.performance import years_lived
from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import ConfigError, suggestion
from blresearch.results.holdings import PositionReader

CASH, UNLABELLED = "Cash", "Unlabelled"
_DUST = 1e-9
_AT_LIMIT = 1e-6
_ONE_SIDED = 0.5  # Positions have a return of their own if their net weight is over this share of the gross.


def labels(reader: PositionReader, by: str) -> pd.DataFrame:
    """Decision by asset: the label in the category `by` that was known on that date."""
    record, rows = reader.record, reader.categories
    if by not in (known := rows.category.unique().tolist()):
        remedy = suggestion(by, known) if known else "Give the market categories=, and run the study again."
        raise ConfigError(f"This run has no category {by!r}. {remedy}")
    changes = rows[rows.category == by].pivot(index="date", columns="asset", values="label")
    changes = changes.reindex(index=record.trade_dates.index, columns=record.assets.astype(str))
    return changes.astype(object).ffill().fillna(UNLABELLED).set_axis(record.assets, axis=1)


def brinson(reader: PositionReader, name: str, by: str) -> pd.DataFrame:
    """The Brinson-Fachler attribution of one strategy, by label. `Result.brinson` describes it."""
    record, (codes, names) = reader.record, pd.factorize(labels(reader, by).to_numpy().ravel(), sort=True)
    positions, returns = reader.positions(name), reader.asset_excess
    if positions.benchmark is None:
        raise ConfigError(
            f"The weights of the benchmark of {name!r} are not known. Add a Hold(...) of it to the study."
        )
    held_by = positions.benchmark_strategy
    for each in (name, held_by or name):
        if pd.notna(record.summary().ruined[each]):
            raise ConfigError(f"The strategy {each!r} was ruined, so there is no annual return to split.")
    count, width = len(returns), len(names) + 1
    cells = (codes.reshape(-1, returns.shape[1])[:count] + width * np.arange(count)[:, None]).ravel()

    def by_label(values: Array) -> Array:
        """Holding period by label, with a last column of zeros for cash."""
        return np.bincount(cells, values.ravel(), count * width).astype(float).reshape(count, width)

    def sums(weights: Array) -> tuple[Array, Array, Array]:
        """Each label's weight, what that earned, and its return if it has one."""
        net, earned = by_label(weights), by_label(weights * returns)
        net[:, -1] = 1 - net.sum(axis=1)
        has_return = np.abs(net) > np.maximum(_ONE_SIDED * by_label(np.abs(weights)), _DUST)
        return net, earned, earned / np.where(has_return, net, np.nan)

    benchmark = positions.benchmark.to_numpy() if held_by is None else reader.after_trades(held_by)
    weight, earned, own = sums(reader.after_trades(name)[:count])
    neutral, neutral_earned, theirs = sums(benchmark[:count])
    whole = neutral_earned.sum(axis=1, keepdims=True)
    theirs = np.where(np.isnan(theirs), np.where(np.isnan(own), whole, own), theirs)
    total = earned - neutral_earned - (weight - neutral) * whole
    allocation = (weight - neutral) * (theirs - whole)
    interaction = np.nan_to_num((weight - neutral) * (own - theirs))
    effects = {"allocation": allocation, "selection": total - allocation - interaction}
    effects |= {"interaction": interaction, "total": total}
    years = years_lived(record)[name]
    table = pd.DataFrame(
        {"weight": weight.mean(axis=0), "benchmark": neutral.mean(axis=0)}
        | {effect: values.sum(axis=0) / years for effect, values in effects.items()},
        pd.Index([*names, CASH], name=by),
    )
    table = table.groupby(by, sort=False).sum()  # The market may have a label "Cash" of its own.
    table = table[(table.abs() > _DUST).any(axis=1)]
    table.attrs = {"benchmark": held_by}
    return table


def longs_and_shorts(reader: PositionReader, name: str) -> pd.DataFrame:
    """For each side: its mean number of `positions` and `exposure`, and what it `earned` over cash a year."""
    returns, years = reader.asset_excess, years_lived(reader.record)[name]
    weights = reader.after_trades(name)[: len(returns)]
    sides = {"Long": weights * (weights > _DUST), "Short": weights * (weights < -_DUST)}
    return pd.DataFrame(
        [
            (np.count_nonzero(side, axis=1).mean(), side.sum(axis=1).mean(), np.vdot(side, returns) / years)
            for side in sides.values()
        ],
        list(sides),
        ["positions", "exposure", "earned"],
    )


def restraints(reader: PositionReader, name: str, binding: pd.Series) -> dict[str, Mask]:
    """Decision by asset, for each limit or other cause: the positions that it held where they were.

    `binding` is that of the diagnostics. A dated bound is not stored, so it has no entry.
    """
    record, positions, parts = reader.record, reader.positions(name), reader.weight_parts(name)
    limits = constraints_of(record.manifest["study"]["strategies"][name])
    weights, trades = positions.weight.to_numpy(), np.abs(positions.trade.to_numpy())
    named = [str(each).split(", ") for each in binding]

    def binds(setting: str) -> Mask:
        return reader.eligible(name) & np.array([setting in each for each in named])[:, None]

    sizes = {"max_weight": weights, "min_weight": weights, "max_trade": trades}
    if (neutral := parts.get("prior", positions.benchmark)) is not None:
        sizes["max_active_weight"] = np.abs(weights - neutral.to_numpy())
    found = {"order not filled": np.abs(reader.after_trades(name) - weights) > _DUST, "band": binds("band")}
    for setting, size in sizes.items():
        value = limits.get(setting)
        if isinstance(value, dict):  # A table's description has no asset's name among its keys.
            value = pd.to_numeric(pd.Series(value), "coerce").reindex(record.assets.astype(str)).to_numpy()
        if isinstance(value, int | float | np.ndarray):
            found[setting] = binds(setting) & (np.abs(size - value) < _AT_LIMIT)
    if "costs" in parts:
        found["trading costs"] = (trades < _AT_LIMIT) & (np.abs(parts["costs"].to_numpy()) > _AT_LIMIT)
    return found | {"long_only": binds("long_only") & (np.abs(weights) <= _DUST)}
