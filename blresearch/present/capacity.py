"""The page and the table of a strategy's capacity."""

from pathlib import Path

import pandas as pd

from blresearch.core.storage import save_tables
from blresearch.present import charts
from blresearch.present.columns import CAPACITY, Column
from blresearch.present.document import Block, Figure, Section, TableBlock, render_page
from blresearch.present.tables import frame_table


def amount(capital: float) -> str:
    """Such as "250m" and "1.5bn"."""
    size, unit = next(
        (each for each in ((1e12, "tn"), (1e9, "bn"), (1e6, "m")) if capital >= each[0]), (1, "")
    )
    return f"{capital / size:,.10g}{unit}"


def write_capacity(
    table: pd.DataFrame, strategy: str, description: str, folder: Path, overwrite: bool
) -> None:
    """Write capacity.parquet and capacity.html, from the table of `Study.capacity`."""
    shown = table.rename(index=amount)
    blocks: list[Block] = [
        Figure(
            _lines(table, "gross_return", "annual_return"),
            "Annual return",
            "The gap between the lines is what the fund paid.",
        ),
        Figure(_lines(table, "turnover"), "Turnover", CAPACITY["turnover"].meaning),
        TableBlock(frame_table(shown, "Capital", CAPACITY | {"failure": Column("Failure")}), name="capacity"),
    ]
    page = render_page(f"Capacity of {strategy}", description, [Section("capacity", "", blocks)])
    tables = {"capacity": table.reset_index().assign(strategy=strategy)}
    save_tables(folder, "capacity", tables, {"capacity.html": page}, version=1, overwrite=overwrite)


def _lines(table: pd.DataFrame, *columns: str) -> charts.Chart:
    table, spec = table.dropna(subset=list(columns)), CAPACITY[columns[0]].spec
    sizes, labels = table.index.tolist(), [amount(size) for size in table.index]
    hover, traces = {"text": labels, "hovertemplate": f"%{{text}}: %{{y:{spec}}}"}, []
    for column in columns:
        colour = charts.BLUE if column == columns[-1] else charts.GREY
        traces.append(
            charts.line(sizes, table[column].to_numpy(), CAPACITY[column].heading, colour, width=2) | hover
        )
    across = charts.axis("Capital", type="log", tickvals=sizes, ticktext=labels)
    return charts.chart(
        "", traces, across, charts.axis(tickformat=spec, rangemode="tozero"), showlegend=len(columns) > 1
    )
