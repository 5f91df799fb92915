"""The contract of a source."""

from abc import ABC, abstractmethod

from blresearch.market import Market


class Source(ABC):
    """A recipe for a `Market`; the `[market]` table of a study file."""

    @abstractmethod
    def load(self) -> Market:
        """Read, download or simulate the market."""
