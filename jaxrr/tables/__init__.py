"""Reading and writing tables, and matching their columns and labels."""

from jaxrr.tables.columns import require_columns
from jaxrr.tables.missing import Missing
from jaxrr.tables.reading import as_frame, read_table
from jaxrr.tables.writing import write_table

__all__ = ["Missing", "as_frame", "read_table", "require_columns", "write_table"]
