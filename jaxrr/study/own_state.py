"""Telling what a function reads from the state that it keeps, such as a log, a counter or a cache.

Both are dictionaries of digests by path, as `dependencies` gives them. Whatever changes while the
study runs was changed by the function itself, and is not compared when the study resumes.
"""

import re

from jaxrr.study.dependencies import ARRAY

OWN = "changed by the function"  # stands in place of a digest
END_OF_STEP = re.compile(r"(?<=.)(?=[.:\[]| \()")


def marked(stored: dict[str, str], before: dict[str, str], after: dict[str, str]) -> dict[str, str]:
    """`stored`, with what changed between `before` and `after` marked as the function's own.

    An array that changed is more likely an input than a record, and keeps its first digest.
    """
    digests = dict(stored)
    for path in sorted(before.keys() | after.keys(), key=len):
        changed = before.get(path) != after.get(path) and not stored.get(path, "").startswith(ARRAY)
        if changed and (path in stored or not _steps_from_own(path, digests)):
            digests[path] = OWN
    return digests


def changed_paths(stored: dict[str, str], present: dict[str, str]) -> list[str]:
    """Those that differ, apart from the function's own state."""

    def is_own(path: str) -> bool:
        steps = _steps_from_own(path, stored)
        # Beside a counter that it added to a dictionary, the settings in it still count.
        in_both = path in stored and path in present
        in_log = any(re.match(r"\[\d+\]", step) for step in steps)
        return stored.get(path) == OWN or in_log or (bool(steps) and not in_both)

    paths = stored | present
    return [path for path in paths if stored.get(path) != present.get(path) and not is_own(path)]


def _steps_from_own(path: str, digests: dict[str, str]) -> list[str]:
    """The rest of the path after each part of it that is the function's own."""
    ends = (end.start() for end in END_OF_STEP.finditer(path))
    return [path[end:] for end in ends if digests.get(path[:end]) == OWN]
