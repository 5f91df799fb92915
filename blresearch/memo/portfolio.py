"""`Allocation`: one date's portfolio, the reasons for it, and the trades that reach it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.costs import CostRates, kept_share
from blresearch.errors import StorageError, listing
from blresearch.storage import parquet_bytes, put
from blresearch.strategies import Decision, Holdings
from blresearch.views.beliefs import Beliefs
from blresearch.views.forecasts.views import ViewSet

FORMAT_VERSION = 1
_MARK = b"blresearch.allocation"
"""The key, in each file's metadata, of the format's version. It also tells our files from others."""


@dataclass(frozen=True, eq=False)
class Allocation:
    """A portfolio for one date. Returns are annual excess returns, and weights are shares of wealth."""

    table: pd.DataFrame
    """By asset: prior, posterior, benchmark, unconstrained, weight, held and trade; and from holdings in
    money, held_value and trade_value. NaN where the strategy has no such figure for an asset."""
    views: pd.DataFrame
    """By view or model: its confidence and gross tilt; and for one portfolio, its returns and its tilt."""
    tilts: pd.DataFrame
    """What each view adds to the unconstrained weights, asset by view."""
    cost: float
    """The share of wealth that the trades use up."""
    wealth: float | None
    binding: str
    risk_aversion: float
    strategy: str | None = None
    date: pd.Timestamp | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def weights(self) -> pd.Series:
        """The targets."""
        return self.table["weight"]

    @property
    def trades(self) -> pd.Series:
        """The targets less the holdings."""
        return self.table["trade"]

    @property
    def cash(self) -> float:
        """The share of wealth that the targets leave in cash."""
        return 1 - float(self.weights.sum())

    @property
    def turnover(self) -> float:
        """Buys plus sells."""
        return float(self.trades.abs().sum())

    def __repr__(self) -> str:
        day = "" if self.date is None else f"{self.strategy!r} on {self.date:%Y-%m-%d}, "
        table = self.table.dropna(axis=1, how="all").round(4)
        return "\n".join([f"Allocation({day}cash={self.cash:z.2%})", str(table), *self.notes])

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write four parquet files. `overwrite` replaces a different allocation, and never anything else."""
        folder = Path(folder).expanduser()
        tables = {folder / f"{name}.parquet": _arrow(frame) for name, frame in self._frames().items()}
        try:
            earlier = {path: _ours(path) for path in tables if path.exists() or path.is_symlink()}
            if foreign := [path.name for path, table in earlier.items() if table is None]:
                raise StorageError(
                    f"{folder} holds {listing(foreign)}, which blresearch did not write and will not "
                    "replace. Move them, or use another folder."
                )
            if not overwrite and not all(tables[path].equals(table) for path, table in earlier.items()):
                raise StorageError(
                    f"{folder} holds a different allocation. Use another folder, or replace it with "
                    "--overwrite (overwrite=True)."
                )
            put({path: parquet_bytes(table) for path, table in tables.items()})
        except OSError as error:
            raise StorageError(f"Cannot write to {folder}: {error}. Choose another folder.") from None

    def _frames(self) -> dict[str, pd.DataFrame]:
        totals = {
            "date": pd.Series([self.date], dtype="datetime64[us]"),
            "strategy": pd.Series([self.strategy], dtype="str"),
            "cash": self.cash,
            "turnover": self.turnover,
            "cost": self.cost,
            "wealth": np.nan if self.wealth is None else self.wealth,
            "risk_aversion": self.risk_aversion,
            "binding": self.binding,
            "notes": "\n".join(self.notes),
        }
        pairs = pd.MultiIndex.from_product([self.tilts.columns, self.tilts.index.astype("str")])
        return {
            "allocation": self.table.set_axis(self.table.index.astype("str")).reset_index(),
            "views": self.views.reset_index(),
            "tilts": pd.DataFrame({"tilt": self.tilts.to_numpy(float).T.ravel()}, pairs).reset_index(),
            "portfolio": pd.DataFrame(totals),
        }


def _arrow(frame: pd.DataFrame) -> Any:
    import pyarrow as pa

    table = pa.Table.from_pandas(frame, preserve_index=False)
    return table.replace_schema_metadata({_MARK: str(FORMAT_VERSION)})


def _ours(path: Path) -> Any:
    """The table in a file, if we wrote it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            return file.read() if _MARK in (file.metadata.metadata or {}) else None
    except (OSError, pa.ArrowException):
        return None


def assemble(
    assets: Assets,
    decision: Decision,
    weights: Array,
    benchmark: Array | None,
    views: dict[str, ViewSet | None],
    holdings: Holdings,
    wealth: float | None,
    costs: CostRates,
    **labels: Any,
) -> Allocation:
    """Label a decision. `weights` and `benchmark` cover all `assets`; `views` follows its tilts."""
    eligible = decision.assets

    def spread(values: Array | None, fill: float = np.nan) -> Array:
        full = np.full(len(assets), np.nan if values is None else fill)
        full[eligible] = np.nan if values is None else values
        return full

    beliefs, held = decision.beliefs, holdings.weights
    tilts = np.empty((0, len(eligible))) if beliefs is None or beliefs.tilts is None else beliefs.tilts
    ideal = None if beliefs is None or beliefs.anchor is None else beliefs.anchor + tilts.sum(axis=0)
    columns = {
        "prior": spread(None if beliefs is None else beliefs.prior),
        "posterior": spread(None if beliefs is None else beliefs.mean),
        "benchmark": spread(None) if benchmark is None else benchmark,
        "unconstrained": spread(ideal, 0.0),
        "weight": weights,
        "held": held,
        "trade": weights - held,
    }
    traded = _self_financed(weights, holdings, costs)
    if wealth is not None:
        columns |= {"held_value": wealth * held, "trade_value": wealth * traded}
    view_table, view_tilts = _view_table(views, beliefs)
    return Allocation(
        pd.DataFrame(columns, assets.index),
        view_table,
        pd.DataFrame(
            np.reshape([spread(tilt, 0.0) for tilt in view_tilts], (-1, len(assets))).T,
            assets.index,
            view_table.index,
        ),
        float(costs.of_trades(traded).sum()),
        wealth,
        decision.binding,
        np.nan if beliefs is None else beliefs.risk_aversion,
        **labels,
    )


def _self_financed(weights: Array, holdings: Holdings, costs: CostRates) -> Array:
    """Each trade as a share of today's wealth, with the costs paid out of the part that is not frozen."""
    targets, held = weights.copy(), holdings.weights.copy()
    targets[holdings.frozen] = held[holdings.frozen] = 0
    free = 1 - holdings.weights[holdings.frozen].sum()
    free = free if free > 0 else 1.0
    impact = None if costs.impact is None else costs.impact * np.sqrt(free)
    return kept_share(targets[None] / free, held[None] / free, costs.linear, impact)[0] * targets - held


def _view_table(
    models: dict[str, ViewSet | None], beliefs: Beliefs | None
) -> tuple[pd.DataFrame, list[Array]]:
    """A row and a tilt for each stated view that holds today, and for each other model."""
    names, rows, tilts = [], [], []
    if beliefs is not None and beliefs.tilts is not None:
        assert beliefs.prior is not None and beliefs.confidence is not None
        for source, (model, views) in enumerate(models.items()):
            effects = [each for each in beliefs.views if each.source == source]
            for each in effects:
                title = each.statement.title
                name = model if len(effects) == 1 and model.startswith(title) else title
                names.append(
                    f"{model}: {name}" if name in names or (name != model and name in models) else name
                )
                rows.append([each.prior, each.stated, each.posterior, each.confidence, each.size])
                tilts.append(each.tilt)
            if not effects:
                tilt, row = beliefs.tilts[source], [np.nan] * 3 + [beliefs.confidence[source], np.nan]
                if views is not None and len(views.values) == 1:
                    portfolio = views.picks.spread(np.ones(1))
                    prior = float(portfolio @ beliefs.prior)
                    row[:3] = prior, prior + views.surprise(beliefs.prior)[0], float(portfolio @ beliefs.mean)
                    row[4] = tilt @ portfolio / (portfolio @ portfolio)
                names.append(model)
                rows.append(row)
                tilts.append(tilt)
    columns = ["prior", "stated", "posterior", "confidence", "tilt"]
    table = pd.DataFrame(rows, pd.Index(names, name="view", dtype="str"), columns, dtype=float)
    return table.assign(gross_tilt=np.array([np.abs(tilt).sum() for tilt in tilts], float)), tilts
