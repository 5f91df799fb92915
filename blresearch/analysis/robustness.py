"""What the reruns of a strategy show: whether a loss in one is chance, and what the result depends on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from blresearch.analysis.inference.differences import normal_cdf
from blresearch.results.strategy_tables import NO_CLAIM
from blresearch.views.information import newey_west

CHECKS = ("rebalance_day", "delay", "costs", "universe", "period", "regime", "placebo")
SAMPLED = ("universe", "period", "regime")
"""The checks that take a part of the data, and so differ from the whole by chance."""
LEVEL = 0.05
_KEPT = 0.5
_TIE = 1e-9


@dataclass(eq=False, repr=False)
class RobustnessFigures:
    """The figures of the checks. `Robustness` describes them."""

    table: pd.DataFrame
    strategy: str
    metric: str
    skipped: dict[str, str]
    description: str

    def ratios(self, check: str) -> pd.Series:
        """A check's `metric` for each variant that ran. No bet is 0, and ruin is minus infinity."""
        rows = self.table[(self.table.check == check) & self.table.failure.isna()].set_index("variant")
        risk = rows.volatility if self.metric == "sharpe" else rows.tracking_error
        return rows[self.metric].where(risk > NO_CLAIM).fillna(0.0).mask(rows.ruined.notna(), -np.inf)

    @property
    def base(self) -> float:
        """The `metric` of the unchanged strategy."""
        return float(self.ratios("base").iloc[0])

    @property
    def placebos_as_good(self) -> int:
        """How many placebos have a `metric` at least as high as the strategy's."""
        return int((self.ratios("placebo") >= self.base - _TIE).sum())

    @property
    def pvalue(self) -> float:
        """The chance of so high a `metric` from forecasts with no link to returns. NaN without placebos."""
        count = len(self.ratios("placebo"))
        return (1 + self.placebos_as_good) / (1 + count) if count else np.nan

    def weak(self, check: str) -> pd.Series:
        """The `ratios` that are less than half of a positive `base`, the lowest first."""
        ratios = self.ratios(check)
        return ratios[(ratios < _KEPT * self.base) & (self.base > 0)].sort_values()

    @property
    def depends_on(self) -> dict[str, list[str]]:
        """By check, the `weak` variants. One that takes a part of the data must be so beyond chance."""
        found = {}
        for check in CHECKS[:-1]:
            weak = self.weak(check)
            if check in SAMPLED:
                pvalues = self.table[self.table.check == check].set_index("variant").loss_pvalue
                weak = weak[(pvalues[weak.index] <= LEVEL) | np.isinf(weak)]
            if len(weak):
                found[check] = weak.index.tolist()
        return found


def loss_pvalue(whole: pd.Series, part: pd.Series, breadth: float = 1.0) -> float:
    """The one-sided p-value of "the mean over the deviation of `part` is as high as that of `whole`".

    Both are returns by date, and may share any of their dates. If `part` has only the share `breadth` of the
    assets, the same skill gives it √breadth of the ratio (Grinold, 1989), so that is all that is expected.
    Each date's influence on the gap between the two gets a Newey-West error.
    """
    if not min(whole.std(), part.std()) > NO_CLAIM / 10:
        return np.nan
    scores = np.sqrt(breadth) * whole / whole.std(), part / part.std()
    first, second = ((each - each.mean()) / len(each) for each in scores)
    influence = first.sub(second, fill_value=0.0).to_numpy()
    error = newey_west(influence).error * len(influence)
    return float(normal_cdf((scores[1].mean() - scores[0].mean()) / error)) if error > _TIE else np.nan
