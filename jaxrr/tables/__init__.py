"""Reading and writing tables, and matching their columns and labels."""

from jaxrr.tables.columns import require_columns
from jaxrr.tables.missing import Missing
from jaxrr.tables.numbers import as_numbers
from jaxrr.tables.reading import as_frame, read_table
from jaxrr.tables.request import TableFile
from jaxrr.tables.sheets import empty_rows
from jaxrr.tables.writing import write_table

__all__ = [
    "Missing",
    "TableFile",
    "as_frame",
    "as_numbers",
    "empty_rows",
    "read_table",
    "require_columns",
    "write_table",
]
