"""The earlier names of the reader's functions, for the forecast tables until they call `read`."""

from typing import Any

from blresearch.data.reading import Schema, Table, asset_column, numeric_columns, pivot, read, value_column

__all__ = ["Role", "asset_column", "pivot"]


class Role(Schema):
    @property
    def fields(self) -> tuple[str, ...]:
        return self.values


def value_columns(table: Table, cells: Any) -> Any:
    return numeric_columns(table.with_cells(cells))


def value_field(table: Table, role: Role, labels: Any) -> Any:
    return value_column(read(table, role), None if table.options.column else labels)


def decimals(table: Table, cells: Any, role: Role) -> Any:
    return table.all_decimals(cells)
