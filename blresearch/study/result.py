"""`Result`: a run's tables, and the conclusions drawn from them."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from blresearch.results import Record
from blresearch.results.folder import COMPARISON, read_manifest
from blresearch.results.tables import StoredTables

if TYPE_CHECKING:
    from blresearch.report import Plots


class Result(Record):
    """What a study returns. The statistics, charts and vectorbt load when they are first used."""

    folder: Path | None = None
    """The run folder, if there is one."""

    @classmethod
    def stored(cls, folder: Path, manifest: dict[str, Any]) -> Self:
        """The result whose tables are in `folder`."""
        tables = StoredTables(folder, manifest)
        result = cls(tables, list(manifest["strategies"]), manifest["data"]["assets"], manifest.copy)
        result.folder = folder
        return result

    def compare(self, baseline: str | None = None, *, level: float = 0.95, seed: int = 0) -> pd.DataFrame:
        """Each strategy against the baseline, allowing for how many were tried. One row a strategy."""
        from blresearch.inference import compare

        return compare(self, baseline, level=level, seed=seed)

    @property
    def comparison(self) -> pd.DataFrame:
        """The comparison as it is saved; without a folder, `compare()`."""
        return self._comparison.copy(deep=False)

    @cached_property
    def _comparison(self) -> pd.DataFrame:
        if self.folder is None:
            return self.compare()
        return pd.read_parquet(self.folder / COMPARISON).set_index("strategy")

    def verdict(self) -> str:
        """What the comparison comes to, in plain words."""
        from blresearch.inference import verdict

        return "\n".join(verdict(self, self.comparison))

    def subperiods(self, baseline: str | None = None, *, parts: int = 3) -> pd.DataFrame:
        """Each strategy's performance in equal parts of the study."""
        from blresearch.inference import subperiods

        return subperiods(self, baseline, parts=parts)

    @cached_property
    def plot(self) -> "Plots":
        """The report's charts, as Plotly figures: `result.plot.wealth()`."""
        from blresearch.report import Plots

        return Plots(self)

    def report(self, path: str | Path, feature: Iterable[str] = ()) -> None:
        """Write the HTML report to a file. `feature` names strategies to draw beside the usual few."""
        from blresearch.report import write_report

        write_report(self, self.comparison, path, feature)

    def to_vectorbt(self, strategy: str, *, init_cash: float = 1e6) -> Any:
        """A vectorbt `Portfolio` that replays a strategy share by share."""
        from blresearch.replay import to_vectorbt

        return to_vectorbt(self, strategy, init_cash=init_cash)

    def orders(self, strategy: str, *, init_cash: float = 1e6) -> pd.DataFrame:
        """The orders of that replay, one a row."""
        from blresearch.replay import orders

        return orders(self, strategy, init_cash=init_cash)

    def __repr__(self) -> str:
        shown = ["annual_return", "volatility", "sharpe", "max_drawdown", "certainty_equivalent", "turnover"]
        table = self.summary()[shown].round(3).to_string(max_rows=30, index_names=False)
        return f"Result of {len(self.strategies)} strategies\n{table}"

    def _repr_html_(self) -> str:
        from blresearch.report import summary_html

        return summary_html(self)


def load_result(folder: str | Path) -> Result:
    """Open the folder of a complete run."""
    path = Path(folder).expanduser().absolute()
    return Result.stored(path, read_manifest(path))
