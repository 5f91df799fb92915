"""Progress bars on the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from blresearch.backtest.execute import Progress


@contextmanager
def progress_bars(shown: bool) -> Iterator[Progress | None]:
    """A bar for each stage, on standard error, that vanishes at the end."""
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress as Bars

    console = Console(stderr=True)
    stages: dict[str, Any] = {}
    with Bars(
        console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter)
    ) as bars:

        def report(stage: str, share: float) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage, total=1.0)
            bars.advance(stages[stage], share)

        yield report
