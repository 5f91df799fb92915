"""A run's tables: building them, writing them to a folder, and reading them back."""

from blresearch.results.record import Record

__all__ = ["Record"]
