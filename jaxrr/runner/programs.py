"""Compiling: once for each function and shape of its arguments, whichever thread asks first."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
from jax.stages import Compiled
from jax.tree_util import PyTreeDef

from jaxrr import platforms
from jaxrr.runner import cache
from jaxrr.runner.limits import check_memory

MOST_PROGRAMS = 512  # that a process keeps loaded
REPORTING = "jax_log", "jax_explain"  # JAX's settings of these kinds change no program

_finding = threading.Lock()


@functools.cache
def start_backend() -> None:
    """Start JAX's backend, if there is room for its threads and compiler."""
    check_memory(0, "Compiling with JAX")
    jax.devices()


def on_cpu() -> bool:
    """Whether the default device is a CPU, once there is known to be room to start it."""
    start_backend()
    return platforms.on_cpu()


def jitted(function: Callable[..., Any]) -> Any:
    """`jax.jit` with the options that suit the device. Only an outermost `jit` may have them."""
    return jax.jit(function, compiler_options=platforms.CPU_COMPILER_OPTIONS if on_cpu() else None)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jitted`, through the programs that this process and earlier ones have kept."""
    return lambda *arguments: program(function, (), arguments)(*arguments)


def program(function: Callable[..., Any], fixed: tuple, arguments: tuple) -> Compiled:
    """Find or compile `function(*fixed, *arguments)` for arguments like these.

    Args:
        function: the same object each time, since programs are kept by it.
        fixed: functions, numbers and names, which are compiled in.
        arguments: pytrees, with any other static settings inside them.
    """
    start_backend()
    leaves, structure = jax.tree.flatten((arguments, {}))
    types, chosen = tuple(map(jax.typeof, leaves)), sorted(jax.config.values.items())
    settings = repr([one for one in chosen if not one[0].startswith(REPORTING)])
    with _finding:
        slot = _slot(function, fixed, structure, types, settings)
    with slot.lock:
        if slot.executable is None:
            name = _name((function, *fixed)) if _is_ours(structure) else None
            path = cache.path_of(repr((name, structure, types, settings))) if name else None
            slot.executable = cache.load(path, structure) if path else None
        if slot.executable is None:
            slot.executable = (
                jitted(functools.partial(function, *fixed)).lower(*arguments).compile()
            )
            if path:
                cache.store(path, slot.executable)
        return slot.executable


@dataclass
class _Slot:
    executable: Compiled | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@functools.lru_cache(maxsize=MOST_PROGRAMS)
def _slot(*program: object) -> _Slot:
    return _Slot()


def _name(part: Any) -> str | None:
    """A name that holds between processes, or None if the part may hold a user's code or data."""
    if isinstance(part, functools.partial):
        return _name((part.func, part.args, tuple(part.keywords.items())))
    if isinstance(part, tuple):
        names = [_name(one) for one in part]
        return None if None in names else repr(names)
    if isinstance(part, str | int | float | None):
        return repr(part)
    name = f"{getattr(part, '__module__', '')}.{getattr(part, '__qualname__', '<object>')}"
    return name if name.startswith("jaxrr.") and "<" not in name else None


def _is_ours(structure: PyTreeDef) -> bool:
    """Whether a pytree has none of a user's classes, whose code may change under the same name."""
    node = structure.node_data()
    known = node is None or node[0].__module__.split(".")[0] in ("builtins", "jaxrr", "blackjax")
    return known and all(map(_is_ours, structure.children()))
