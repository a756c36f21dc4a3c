"""A table may name its columns otherwise than the book does. The user's mapping is checked here."""

from collections.abc import Mapping

from rulekit._utils.values import require_columns
from rulekit.errors import RulekitError
from rulekit.model.schema import Schema


def checked_table_names(schema: Schema, columns: Mapping[str, str] | None) -> dict[str, str]:
    """Give the table's name for each of the book's columns that the user has mapped."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise RulekitError(f"columns takes {{the book's name: the table's name}}, not {columns!r}.")
    known = [column.name for column in schema.all_columns]
    purpose = "in the book. The book's name comes first, and then the table's"
    require_columns(columns, known, purpose)
    for name, table_name in columns.items():
        if schema[name].formula is not None:
            raise RulekitError(
                f'"{name}" is a derived column, which the query calculates. Map its parts instead.'
            )
        if not (isinstance(table_name, str) and table_name):
            raise RulekitError(f'"{name}" is mapped to {table_name!r}. Give a column\'s name.')
    return dict(columns)
