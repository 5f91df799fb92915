"""Slow, literal versions of the formulas and the accounting, to check the fast ones against."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq


def constant_correlation(returns):
    y = returns - returns.mean(axis=0)
    n, size = len(y) - 1, y.shape[1]
    sample = y.T @ y / n
    deviation = np.sqrt(np.diag(sample))
    off = ~np.eye(size, dtype=bool)
    mean = (sample / np.outer(deviation, deviation))[off].mean()
    target = np.where(off, mean * np.outer(deviation, deviation), sample)
    pi = (y**2).T @ y**2 / n - sample**2
    theta = (y**3).T @ y / n - np.diag(sample)[:, None] * sample
    rho = np.trace(pi) + mean * (np.outer(1 / deviation, deviation) * theta)[off].sum()
    share = np.clip((pi.sum() - rho) / ((target - sample) ** 2).sum() / n, 0, 1)
    return share * target + (1 - share) * sample


def posterior(covariance, prior, picks, values, omega, tau):
    """The mean and M in their precision form, which needs every inverse."""
    inv = np.linalg.inv
    uncertainty = inv(inv(tau * covariance) + picks.T @ inv(omega) @ picks)
    return uncertainty @ (inv(tau * covariance) @ prior + picks.T @ inv(omega) @ values), uncertainty


def backtest(
    prices, targets, *, lag, cost, cash_rate, borrow=0.0, spread=0.0, impact=0.0, gap=5, on_delisting=0.0
):
    """Net returns from money positions, bar by bar. Positions without a price cannot be traded.

    After `gap` bars without one they are paid out. If a price comes again the payment is undone, and the
    position is kept; or, if there has been a trade since, sold at that price.
    """
    trades = {prices.index.get_loc(date) + lag: row.to_numpy() for date, row in targets.iterrows()}
    quotes = prices.to_numpy()
    last, silent = np.full(quotes.shape[1], np.nan), np.zeros(quotes.shape[1], int)
    positions, cash, wealth = np.zeros(quotes.shape[1]), 1.0, []
    paid_out, traded_since = np.zeros(quotes.shape[1]), np.zeros(quotes.shape[1], bool)
    years = prices.index.to_series().diff().dt.days.to_numpy() / 365.25
    cost, borrow, impact = (np.broadcast_to(each, quotes.shape) for each in (cost, borrow, impact))
    spread = np.broadcast_to(spread, len(quotes))
    for row, today in enumerate(quotes):
        priced = ~np.isnan(today)
        if row > min(trades):
            cash += (
                cash * cash_rate + min(cash, 0) * spread[row - 1] + borrow[row - 1] @ np.minimum(positions, 0)
            ) * years[row]
            back = np.where(priced, paid_out, 0)
            cash -= back.sum() * (1 + on_delisting) * (1 + cash_rate * years[row])
            positions, paid_out = positions + back, paid_out - back
            positions = positions * np.where(priced & (positions != 0), today / last, 1)
            sold = (back != 0) & traded_since
            cash, positions = cash + positions[sold].sum(), np.where(sold, 0, positions)
        silent = np.where(priced, 0, silent + 1)
        last = np.where(priced, today, last)
        cash += positions[silent == gap + 1].sum() * (1 + on_delisting)
        paid_out = np.where(silent == gap + 1, positions, paid_out)
        traded_since = (traded_since & (silent != gap + 1)) | (row in trades)
        positions[silent == gap + 1] = 0
        if row >= min(trades):
            wealth.append(cash + positions.sum())
        if row in trades:

            def after(kept, wanted=trades[row], priced=priced, positions=positions):
                new = np.where(priced, kept * wanted, positions)
                overdraft = max(new.sum() - kept * max(wanted.sum(), 1), 0)
                longs = np.where(priced, np.maximum(new, 0), 0)
                return new - longs * overdraft / (longs.sum() or 1)

            def unbalanced(kept, positions=positions, after=after, row=row):
                traded = np.abs(after(kept) - positions)
                return wealth[-1] - kept - traded @ (cost[row] + impact[row] * np.sqrt(traded / wealth[-1]))

            kept = brentq(unbalanced, 1e-9, 2 * wealth[-1], xtol=1e-16, rtol=1e-15)
            positions = after(kept)
            cash = kept - positions.sum()
    return pd.Series(wealth, prices.index[min(trades) :]).pct_change().iloc[1:]
