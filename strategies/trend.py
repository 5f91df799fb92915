"""A forecaster of your own, which trend.toml names as "trend:Trend"."""

import numpy as np
import pandas as pd

import blresearch as bl


@bl.component
class Trend:
    """Expects an asset to earn `sharpe` times its volatility, with the sign of its return over `lookback`."""

    lookback: str = "12m"
    sharpe: float = 0.3

    @property
    def warmup(self) -> str:
        return self.lookback

    def forecast(self, history: bl.History) -> pd.Series:
        recent = history.excess_returns.iloc[-history.bars(self.lookback) :]
        volatility = recent.std(skipna=False) * np.sqrt(history.periods_per_year)
        return self.sharpe * np.sign(recent.sum()) * volatility
