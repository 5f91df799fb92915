"""Judging forecasts and signals without a strategy. See docs/evaluate.md."""

from blresearch.evaluation.evaluation import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
