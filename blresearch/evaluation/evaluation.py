"""`Evaluation`: what `evaluate` returns."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from blresearch.errors import StorageError
from blresearch.storage import parquet_bytes

if TYPE_CHECKING:
    from blresearch.evaluation.charts import EvaluationPlots

TABLES = ("summary", "ic", "quantiles", "decay", "coverage", "correlations")
PAGE = "evaluation.html"
_SHOWN = ["model", "horizon", "rank_correlation", "t_statistic", "added_t_statistic", "spread", "turnover"]


class Evaluation:
    """How well some models predicted returns. `evaluate` makes it, and docs/evaluate.md lists its columns.

    Attributes
    ----------
    summary : pandas.DataFrame
        A row for each model and horizon: the mean IC (`rank_correlation`), its `t_statistic`, and more.
    ic : pandas.DataFrame
        The IC, and the highest quantile's annual return less the lowest's, by date, model and horizon.
    quantiles : pandas.DataFrame
        Each quantile's annual return over the average asset's, by model and horizon.
    decay : pandas.DataFrame
        The IC of forecasts that are used late, by model and delay.
    coverage : pandas.DataFrame
        The number of views, their share of the market and their turnover, by date and model.
    correlations : pandas.DataFrame
        How alike each pair of models is.
    settings : dict
        The spacing of the dates, the lag and the number of quantiles that were used.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=30, years=6, frequency="monthly")
    >>> evaluation = bl.evaluate({"mine": "analyst"}, market, "1m")
    >>> evaluation.quantiles["quantile"].tolist()
    [1, 2, 3, 4, 5]
    """

    def __init__(self, tables: dict[str, pd.DataFrame], settings: dict[str, Any]) -> None:
        self.summary, self.ic, self.quantiles, self.decay, self.coverage, self.correlations = (
            tables[name] for name in TABLES
        )
        self.settings = settings

    @property
    def plot(self) -> "EvaluationPlots":
        """The charts, as Plotly figures: `evaluation.plot.ic()` and so on."""
        from blresearch.evaluation.charts import EvaluationPlots

        return EvaluationPlots(self)

    def verdict(self) -> str:
        """In a few sentences: which models predict returns, and which of them add to the others."""
        from blresearch.evaluation.wording import findings

        return "\n".join(findings(self))

    def report(self, path: str | Path) -> None:
        """Write the findings, tables and charts as one page that opens offline.

        Parameters
        ----------
        path : str or Path
            The HTML file. One that blresearch did not write is never replaced.
        """
        from blresearch.evaluation.page import page_html
        from blresearch.report.files import write_page

        write_page(path, page_html(self))

    def save(self, folder: str | Path) -> None:
        """Write each table as a parquet file, and the page as evaluation.html.

        Parameters
        ----------
        folder : str or Path
            Where to write. An earlier evaluation there is replaced, and no other file is.
        """
        from blresearch.evaluation.page import page_html
        from blresearch.report.files import save

        folder = Path(folder).expanduser()
        check_folder(folder)
        files = {}
        for name in TABLES:
            table = pa.Table.from_pandas(getattr(self, name), preserve_index=False)
            files[folder / f"{name}.parquet"] = parquet_bytes(
                table.replace_schema_metadata({"run": "evaluation"})
            )
        save(files | {folder / PAGE: page_html(self).encode(errors="replace")})

    def __repr__(self) -> str:
        table = self.summary[_SHOWN].round(3).to_string(index=False, max_rows=60)
        return f"Evaluation of {self.summary.model.nunique()} models\n{table}"


def check_folder(folder: Path) -> None:
    """Raise if saving an evaluation in `folder` would replace a file that is not an evaluation's."""
    from blresearch.report.files import refuse_foreign
    from blresearch.results.folder import run_of

    for path in (folder / PAGE, *(folder / f"{name}.parquet" for name in TABLES)):
        refuse_foreign(path)
        if path.suffix == ".parquet" and path.exists() and run_of(path) not in (None, "evaluation"):
            raise StorageError(f"{folder} holds the tables of a run. Save the evaluation in another folder.")
