"""Reading and writing tables, and matching their columns and labels."""

from jaxrr.tables.columns import require_columns
from jaxrr.tables.missing import Missing
from jaxrr.tables.reading import TableFile, as_frame, empty_rows, read_table
from jaxrr.tables.writing import write_table

__all__ = [
    "Missing",
    "TableFile",
    "as_frame",
    "empty_rows",
    "read_table",
    "require_columns",
    "write_table",
]
