"""The earlier names of the reader's functions, for the forecast tables until they call `read`."""

from typing import Any, NamedTuple

from blresearch.data.reading import Schema, Table, read, wide

_TEXT = ("model", "view", "versus", "author", "conviction", "horizon", "expires")


class Folder(NamedTuple):
    whole: Table
    what: str

    def using(self, **options: Any) -> "Folder":
        return self._replace(whole=self.whole.using(**options))


def open_table(value: Any, what: str) -> Table | Folder:
    table = read(value, Schema(what.removeprefix("the "), roles={"text": _TEXT}, text=("text",)))
    return Folder(table, table.what) if table.parts else table


def load(table: Table | Folder, what: str) -> Any:
    return wide(table.whole if isinstance(table, Folder) else table)
