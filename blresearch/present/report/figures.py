"""A chart of a run as a block of a page."""

from collections.abc import Callable
from typing import Any

from blresearch.present.document import Figure
from blresearch.present.report.subject import NothingToDrawError
from blresearch.present.style import Chart


def figure(
    draw: Callable[..., Chart], *arguments: Any, heading: str, caption: str, wide: bool = False
) -> Figure | None:
    """The chart `draw(*arguments)`; or None, which a page leaves out, if it raises `NothingToDrawError`."""
    try:
        return Figure(draw(*arguments), heading, caption, wide, draw.__name__)
    except NothingToDrawError:
        return None
