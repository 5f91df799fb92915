"""Judging forecasts and signals without a strategy. See docs/evaluate.md."""
