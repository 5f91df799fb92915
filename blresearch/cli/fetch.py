"""`blresearch fetch`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer


def fetch(
    wanted: Annotated[
        list[str],
        typer.Argument(
            metavar="WHAT...",
            help="Study files, Yahoo tickers, .txt or .csv lists of tickers, or names of French data sets.",
            show_default=False,
        ),
    ],
    refresh: Annotated[bool, typer.Option("--refresh", help="Download again what is in the cache.")] = False,
) -> None:
    """Download data into the cache, so that studies run offline."""
    from blresearch.sources.downloads import cache_folder

    fetched = False
    for name, source in _sources(wanted):
        if not hasattr(source, "fetch"):
            typer.echo(f"{name} has a {type(source).__name__} market, which downloads nothing.")
            continue
        try:
            lines = (dataclasses.replace(source, refresh=True) if refresh else source).fetch()
        except KeyboardInterrupt:
            typer.echo("Interrupted. Whatever was downloaded is kept in the cache.", err=True)
            raise typer.Exit(130) from None
        typer.echo("\n".join(lines))
        fetched = True
    if fetched:
        later = "" if refresh else " To bring it up to date, add --refresh."
        typer.echo(f"The cache is in {cache_folder('')}.{later}")


def _sources(wanted: list[str]) -> list[tuple[str, Any]]:
    """A source for each argument, and one for all the tickers. All are checked before any download."""
    import blresearch as bl
    from blresearch.sources.universe import LIST_SUFFIXES, read_universe

    sources: list[tuple[str, Any]] = []
    tickers: list[str] = []
    for name in wanted:
        if name.lower().endswith(".toml"):
            sources.append((name, bl.load_study(name).source))
        elif name.lower().endswith(LIST_SUFFIXES):
            tickers += read_universe(Path(name).expanduser())
        elif Path(name).is_file() or "/" in name:
            raise bl.ConfigError(
                f"{name} is not a study file (.toml) or a list of tickers (.txt, .csv), nor is it a ticker."
            )
        elif "_" in name:
            # Every French data set has an underscore in its name.
            sources.append((name, bl.French(name.removesuffix(".zip"))))
        else:
            tickers += name.replace(",", " ").split()
    if tickers or not sources:
        sources.append(("", bl.Yahoo(tuple(tickers))))
    return sources
