"""Four signals from past returns, for anomalies.toml. `Score` ranks them, so their scales do not matter."""

import numpy as np
import pandas as pd

import blresearch as bl


def log_returns(history: bl.History, span: str) -> pd.DataFrame:
    return np.log1p(history.returns.iloc[-history.bars(span) :])


@bl.component
class Season:
    """The mean return in the coming calendar month, over earlier years. It needs monthly bars."""

    warmup: str = "5y"

    def forecast(self, history: bl.History) -> pd.Series:
        return log_returns(history, self.warmup).iloc[::12].mean(skipna=False)


@bl.component
class Calm:
    """Minus the volatility."""

    warmup: str = "3y"

    def forecast(self, history: bl.History) -> pd.Series:
        return -log_returns(history, self.warmup).std(skipna=False)


@bl.component
class NearHigh:
    """Minus the fall from the highest price."""

    warmup: str = "12m"

    def forecast(self, history: bl.History) -> pd.Series:
        prices = log_returns(history, self.warmup).cumsum(skipna=False)
        return prices.iloc[-1] - prices.max()


@bl.component
class LowSkew:
    """Minus the skewness."""

    warmup: str = "3y"

    def forecast(self, history: bl.History) -> pd.Series:
        return -log_returns(history, self.warmup).skew(skipna=False)
