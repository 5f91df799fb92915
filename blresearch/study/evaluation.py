"""`evaluate`, and the `Evaluation` that it returns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from blresearch.analysis.evaluation.forecasts import forecasts_of, named_models
from blresearch.analysis.evaluation.tables import EvaluationTables, Evaluator, Settings
from blresearch.backtest.workers import one_blas_thread
from blresearch.core.components.fields import bars_through
from blresearch.core.errors import within
from blresearch.core.storage import save_tables
from blresearch.market import Market
from blresearch.present.document import Paragraphs, write_page
from blresearch.present.evaluation import EvaluationPlots, findings, notebook_html, page_html
from blresearch.sources.base import Source
from blresearch.study.running import as_market

HORIZONS = ("1m", "3m", "12m")
TABLES = ("summary", "ic", "quantiles", "decay", "coverage", "correlations", "groups")
PAGE = "evaluation.html"
_FORMAT_VERSION = 2
_SHOWN = ["model", "horizon", "status", "rank_correlation", "t_statistic", "spread", "turnover"]


class Evaluation(EvaluationTables):
    """How well some models predicted returns. `evaluate` makes it, and docs/evaluate.md lists its columns.

    Attributes
    ----------
    summary : pandas.DataFrame
        A row for each model and horizon: its `status`, mean IC (`rank_correlation`), `t_statistic` and more.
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
    groups : pandas.DataFrame
        If `by` was given, the mean IC within each `group`, by model and horizon.
    settings : dict
        The spacing of the dates, the lag, the number of quantiles and the grouping that were used.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=30, years=6, frequency="monthly")
    >>> evaluation = bl.evaluate({"mine": "analyst"}, market, "1m")
    >>> evaluation.quantiles["quantile"].tolist()
    [1, 2, 3, 4, 5]
    """

    @property
    def plot(self) -> EvaluationPlots:
        """The charts, as Plotly figures: `evaluation.plot.ic()` and so on."""
        return EvaluationPlots(self)

    def verdict(self) -> str:
        """In a few sentences: which models earned their place, and why the others did not."""
        return Paragraphs("\n".join(findings(self)))

    def report(self, path: str | Path) -> None:
        """Write the findings, tables and charts as one page that opens offline.

        Parameters
        ----------
        path : str or Path
            The HTML file. One that blresearch did not write is never replaced.
        """
        write_page(path, page_html(self))

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write each table as a parquet file, and the page as evaluation.html.

        Parameters
        ----------
        folder : str or Path
            Where to write. Files of other names are left alone.
        overwrite : bool
            Replace a different evaluation that is there. No other file is ever replaced.
        """
        tables, pages = {name: getattr(self, name) for name in TABLES}, {PAGE: page_html(self)}
        tables["groups"] = self.groups if self.settings["by"] else None
        path = Path(folder).expanduser()
        save_tables(path, "evaluation", tables, pages, version=_FORMAT_VERSION, overwrite=overwrite)

    def to_excel(self, path: str | Path) -> None:
        """Write the findings and every table as a formatted workbook.

        Parameters
        ----------
        path : str or Path
            The .xlsx file. One that was edited, or that blresearch did not write, is never replaced.
        """
        from blresearch.present.workbook import write_evaluation

        write_evaluation(path, self)

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __repr__(self) -> str:
        table = self.summary[_SHOWN].round(3).to_string(index=False, max_rows=60)
        return f"Evaluation of {self.summary.model.nunique()} models\n{table}"


def evaluate(
    models: Any,
    market: Market | Source,
    horizons: Sequence[int | str] | int | str = HORIZONS,
    *,
    every: int | str | None = None,
    lag: int | None = None,
    quantiles: int = 5,
    start: Any = None,
    end: Any = None,
    by: str | pd.Series | None = None,
) -> Evaluation:
    """Measure how well forecasts and signals predict returns. No strategy is needed.

    The information coefficient (IC) of a date is the rank correlation of a model's values with the excess
    returns that followed, across the assets that could be traded. Delisting returns are included. The
    average of its values is scored too, as a timing call. Each model gets a status, as in a study's
    scorecard: earned, redundant, faded or unproven.

    Parameters
    ----------
    models : list or dict
        Forecasters, names of the market's signals, or tables of date by asset, on any scale. A dict names
        them. Each is measured from its own first forecast.
    market : Market or source
        The returns to predict.
    horizons : list of spans
        The lengths of those returns, such as "1m" or a number of bars.
    every : span, optional
        The time between the dates on which forecasts are taken. By default it is the shortest horizon, or a
        month if that is shorter.
    lag : int, optional
        Bars from a forecast to the start of its return. As in a study: 1 on daily data, 0 on coarser.
    quantiles : int
        How many equal groups the assets are sorted into. A signal with fewer values has a group for each.
    start, end : date, optional
        The first date of a forecast, and the last date of the data that is used.
    by : str or Series, optional
        Also measure the IC within groups: a category's labels; the thirds of "caps" or of a signal; or the
        regimes in a Series of labels by date.

    Returns
    -------
    Evaluation
        The tables and the charts.

    References
    ----------
    Grinold and Kahn (2000), "Active Portfolio Management"; Newey and West (1987), "A Simple, Positive
    Semi-definite, Heteroskedasticity and Autocorrelation Consistent Covariance Matrix".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=60, years=10, frequency="monthly", alpha=0.1)
    >>> evaluation = bl.evaluate(["analyst", "noise", bl.Momentum()], market, horizons=["1m", "12m"])
    >>> evaluation.summary.sort_values("t_statistic").model.iloc[-1]
    'analyst'
    """
    with within("evaluate", instead_of=Settings.__name__):
        listed: Any = list(horizons) if isinstance(horizons, range | np.ndarray) else horizons
        settings = Settings(listed, every, lag, quantiles, start, end)
    panel = as_market(market, "evaluate").panel
    named = named_models(models, panel.assets)
    if settings.end is not None:
        panel = panel.head(max(bars_through(panel.dates, settings.end), 1))
    evaluator = Evaluator(panel, settings, len(named), by)
    with one_blas_thread():
        for model in named:
            with within(f"Model {model.name!r}"):
                evaluator.add(
                    model.name, forecasts_of(model, panel, evaluator.rows, evaluator.settings["lag"])
                )
        return Evaluation(**evaluator.tables(), settings=evaluator.settings)
