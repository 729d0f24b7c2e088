"""Names that a package imports on first use, so that importing it starts no XLA backend."""

import importlib
import importlib.util
import time
from collections.abc import Callable, Mapping
from typing import Any

# Source that changes after this moment may or may not be the code that runs.
IMPORTED_AT = time.time()


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__`, which finds the names in `homes` and the package's public submodules.

    `homes` maps a name to the submodule that has it or is it.
    """

    def find(name: str) -> Any:
        if name in homes:
            module = importlib.import_module(f"{package}.{homes[name]}")
            return getattr(module, name, module)
        public = name.isidentifier() and not name.startswith("_")
        if public and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
