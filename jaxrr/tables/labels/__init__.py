"""A column's labels, and the integer codes that stand for them."""

from jaxrr.tables.labels.groups import group_rows, identifier_codes
from jaxrr.tables.labels.levels import MISSING, UNSEEN, Levels
from jaxrr.tables.labels.waves import Waves

__all__ = ["MISSING", "UNSEEN", "Levels", "Waves", "group_rows", "identifier_codes"]
