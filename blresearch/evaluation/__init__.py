"""Judging forecasts and signals without a strategy. See docs/evaluate.md."""

from blresearch.evaluation.evaluation import Evaluation
from blresearch.evaluation.running import evaluate

__all__ = ["Evaluation", "evaluate"]
