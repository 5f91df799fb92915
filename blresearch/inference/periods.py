"""Results over consecutive parts of a study."""

import pandas as pd

from blresearch.inference.inputs import check_whole
from blresearch.inference.series import block_starts
from blresearch.results import Record
from blresearch.results.measures import annualised, certainty_equivalent, sharpe_ratio


def baseline_of(record: Record, baseline: str | None) -> str:
    """`baseline`, or else the study's."""
    return record.check(record.manifest["study"]["baseline"] if baseline is None else baseline)


def performance(record: Record, excess: pd.DataFrame) -> pd.DataFrame:
    """Annual figures for each column of excess returns, over the bars that it has."""
    risk_aversion = record.manifest["study"]["risk_aversion"]
    mean, deviation = annualised(excess.mean(), excess.std(), record.periods_per_year)
    return pd.DataFrame(
        {
            "excess_return": mean,
            "volatility": deviation,
            "sharpe": sharpe_ratio(mean, deviation),
            "certainty_equivalent": certainty_equivalent(mean, deviation, risk_aversion),
        }
    )


def subperiods(record: Record, baseline: str | None = None, *, parts: int = 3) -> pd.DataFrame:
    """A row for each strategy in each of `parts` periods of equal length, numbered from 1.

    Figures are annual. There is no difference from the baseline for a period that either did not complete.

    Parameters
    ----------
    record : Result
        A finished run.
    baseline : str, optional
        The strategy that differences refer to. The default is the study's.
    parts : int, default 3
        The number of periods, from 1 to 100.
    """
    name, excess = baseline_of(record, baseline), record.excess_returns
    starts = block_starts(len(excess), check_whole("parts", parts, 1, 100))
    frames = []
    for period, (start, stop) in enumerate(zip(starts, [*starts[1:], len(excess)], strict=True), 1):
        bars = excess.iloc[start:stop]
        figures = performance(record, bars)
        complete = figures.where(bars.iloc[-1].notna(), axis=0)
        lead = complete - complete.loc[name]
        dates = pd.DataFrame({"period": period, "start": bars.index[0], "end": bars.index[-1]}, figures.index)
        figures = figures.assign(sharpe_difference=lead.sharpe, ce_difference=lead.certainty_equivalent)
        frames.append(dates.join(figures))
    return pd.concat(frames).reset_index()
