"""What a user's function depends on: its code, and every value and file that it can reach.

Each part gets a digest under a path, such as `estimator mine: settings['level']`, so that a change
can be named, and so that a counter can be told from a setting in the same object.
"""

import copyreg
import dis
import functools
import hashlib
import importlib
import importlib.util
import inspect
import os
import random
import sys
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.study.digests import digest, order_digest, values_digest
from jaxrr.tables.spelling import Labelled, code_of

Parts = list[tuple[str, Any]]  # each with its step in a path

MOST_LISTED = 100  # the items of a larger container share one digest
MOST_VISITS = 3  # to a value that has several paths, which also ends any circle of references
ARRAY = "array "  # marks the digest of an array or a column
SCALARS = (str, bytes, int, float, complex, type(None), np.generic, range)


def dependencies(name: str, function: Any, own_class: bool = False) -> dict[str, str]:
    """Find a digest of each thing that a callable or an object can depend on.

    Args:
        name: with which each path begins.
        function: the callable or object.
        own_class: whether the object's class is the user's, even if its package is installed.
    """
    inner = inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
    # The function's own package is the user's, even if it is installed.
    home = _package(inner.__module__ or "") if isinstance(inner, FunctionType) else ""
    if own_class:
        home = _package(type(function).__module__)
    return _walk([(name, function)], home, Counter())


def _walk(roots: Parts, home: str, visits: Counter[int]) -> dict[str, str]:
    digests, waiting, held = {}, deque(roots), []
    while waiting:
        path, value = waiting.popleft()
        if not isinstance(value, (*SCALARS, tuple, frozenset)):
            held.append(value)  # so that its id is not used again
            visits[id(value)] += MOST_VISITS if isinstance(value, FunctionType | type) else 1
            if visits[id(value)] > MOST_VISITS:
                digests[path] = digest(getattr(value, "__name__", None))
                continue
        digests[path], parts = _take_apart(value, home)
        parts = [(path + step, part) for step, part in parts]
        if isinstance(value, list | tuple | deque | dict) and len(parts) > MOST_LISTED:
            digests[path] = digest(digests[path], *_walk(parts, home, visits.copy()).values())
        elif isinstance(value, list | deque):
            waiting.extend(parts)  # last, so that a setting is not known only by its place in a log
        else:
            waiting.extendleft(reversed(parts))
    return digests


def _take_apart(value: Any, home: str) -> tuple[str, Parts]:
    """A digest of the value without its parts, and those parts."""
    match value:
        case Labelled():
            return digest(str(value), code_of(value)), []
        case str() | Path():
            return digest(str(value)), _file(value)
        case float() | np.floating():
            return digest(f"{value:.12g}"), []
        case np.integer() | np.bool_():
            return _take_apart(value.item(), home)
        case _ if isinstance(value, SCALARS):
            return digest(value), []
        case type():
            return _class(value, home)
        case _ if _is_users(type(value).__module__, home):
            return _object(value)
        case pd.DataFrame():
            columns = [(f"[{name!r}]", column) for name, column in value.items()]
            return digest(list(value.columns)), columns
        case pd.Series():
            labels = values_digest(value.index.to_flat_index())
            return ARRAY + digest(values_digest(value), order_digest(value), labels), []
        case pd.Index():
            return ARRAY + values_digest(value.to_flat_index()), []
        case np.ndarray() if type(value) is np.ndarray:
            if value.size == 1 or value.dtype.kind not in "biuf":
                return digest(value.shape), [(".values", value.tolist())]
            return ARRAY + digest(value.shape, values_digest(value.ravel())), []
        case set() | frozenset():  # whose order differs between processes
            return digest(len(value)), [(".members", tuple(sorted(value, key=repr)))]
        case list() | tuple() | deque():
            return digest(len(value)), [(f"[{at}]", item) for at, item in enumerate(value)]
        case dict():
            return _mapping(value)
        case FunctionType():
            return _function(value, home)
        case MethodType():
            return "method", [(".func", value.__func__), (": self", value.__self__)]
        case functools.partial():
            bound = [(".args", value.args), (".keywords", value.keywords)]
            return "partial", [(".func", value.func), *bound]
        case ModuleType():
            own = _is_users(value.__name__, home)
            return digest(_package(value.__name__)), _attributes(value) if own else []
        case np.random.Generator():  # its state moves with every draw
            return "generator", [(".seed", getattr(value.bit_generator.seed_seq, "state", None))]
        case _:
            return _object(value)


def _mapping(mapping: Mapping[Any, Any]) -> tuple[str, Parts]:
    parts: Parts = []
    for at, (key, item) in enumerate(mapping.items()):
        parts.append((f"[{key!r}]", item) if isinstance(key, SCALARS) else (f"[{at}]", (key, item)))
    if (default := getattr(mapping, "default_factory", None)) is not None:
        parts.append((".default_factory", default))
    return digest([step for step, _ in parts]), parts


def _function(function: FunctionType, home: str) -> tuple[str, Parts]:
    module, code = function.__globals__.get("__name__") or "", function.__code__
    if _package(module) == "jaxrr":  # whose files may move
        return digest("jaxrr", function.__name__), []
    positional = reversed(code.co_varnames[: code.co_argcount])
    named = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    named |= function.__kwdefaults__ or {}
    attributes = [(f".{name}", value) for name, value in vars(function).items()]
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a cell that has no value yet
            named[name] = cell.cell_contents
    if not _is_users(module, home):
        # A library's decorator or factory may hold the user's function and numbers.
        held = (*SCALARS, tuple, np.ndarray, FunctionType, functools.partial)
        parts = [*((f": {name}", value) for name, value in named.items()), *attributes]
        kept = [(step, value) for step, value in parts if isinstance(value, held)]
        return digest(_package(module), function.__qualname__), kept
    codes, reached = list(_nested(code)), {}
    for one in (one for inner in codes for one in dis.get_instructions(inner)):
        if one.opname in ("LOAD_GLOBAL", "LOAD_NAME") and one.argval in function.__globals__:
            reached[one.argval] = function.__globals__[one.argval]
        elif one.opname == "IMPORT_NAME" and one.argval and _is_users(one.argval, home):
            with suppress(ImportError):
                reached[f"import {one.argval}"] = importlib.import_module(one.argval)
    names = dict.fromkeys(name for inner in codes for name in inner.co_names)
    constants = [one for inner in codes for one in inner.co_consts if not inspect.iscode(one)]
    parts = list(attributes)
    for name, value in [*named.items(), *reached.items()]:
        parts += _used(f": {name}", value, [*names, *constants], home)
    for text in (one for one in constants if isinstance(one, str)):
        parts += [(f": {text!r}{step}", content) for step, content in _file(text)]
        if names.keys() & {"environ", "getenv"} and text.isidentifier():
            parts.append((f": ${text}", os.environ.get(text)))
    # Compiled code, unlike source, is what runs, and a notebook or prompt has it too.
    compiled = [(one.co_code, one.co_names, one.co_varnames, one.co_freevars) for one in codes]
    literals = [sorted(map(repr, one)) if isinstance(one, frozenset) else one for one in constants]
    return digest(compiled, literals), parts


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _nested(constant)


def _used(step: str, value: Any, names: list[Any], home: str) -> Parts:
    """Of a user's module, only what the function names, so that the rest of it may be edited."""
    if not (isinstance(value, ModuleType) and _is_users(value.__name__, home)):
        return [(step, value)]
    parts: Parts = []
    for name, member in vars(value).items():
        if name in names or "getattr" in names and not name.startswith("__"):
            rest = [one for one in names if one not in (name, "getattr")]
            parts += _used(f"{step}.{name}", member, rest, home)
    return parts


def _class(kind: type, home: str) -> tuple[str, Parts]:
    if not _is_users(kind.__module__, home):
        return digest(_package(kind.__module__), kind.__name__), []
    return "class", [(".bases", kind.__bases__), *_attributes(kind)]


def _attributes(holder: type | ModuleType) -> Parts:
    """Without Python's own bookkeeping."""
    members = vars(holder).items()
    return [(f".{n}", one) for n, one in members if callable(one) or not n.startswith("__")]


def _object(value: Any) -> tuple[str, Parts]:
    """An object is its class and whatever `pickle` would save of it, or else its attributes."""
    if isinstance(value, BuiltinFunctionType):
        owner = None if isinstance(value.__self__, ModuleType) else value.__self__
        return digest(value.__name__), [(": self", owner)]
    if isinstance(value, property):
        return "property", [(".get", value.fget)]
    if isinstance(value, staticmethod | classmethod):
        return "method", [(".function", value.__func__)]
    if value is np.random.mtrand._rand or value is random.random.__self__:  # type: ignore[attr-defined]
        return "the global generator", []
    if value is os.environ:
        return "the environment", []
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        saved = reducer(value) if reducer else value.__reduce_ex__(2)
    except Exception:  # a lock, an open file, a connection
        saved = None
    parts: Parts = [(".class", type(value))]
    attributes = dict(getattr(value, "__dict__", {}))
    if isinstance(saved, tuple):
        _, arguments, state, items, pairs = (*saved, None, None, None)[:5]
        attributes = state if isinstance(state, dict) else {"state": state}
        parts += [(".arguments", arguments), (".items", [*(items or ()), *(pairs or ())])]
    for name, member in attributes.items():
        if not isinstance(getattr(type(value), str(name), None), functools.cached_property):
            parts.append((f".{name}", member))
    return digest(saved if isinstance(saved, str) else None, [step for step, _ in parts]), parts


def _file(name: str | Path) -> Parts:
    """The contents of the file that some text names, if it names one."""
    with suppress(OSError, ValueError, RuntimeError):
        if (path := Path(name).expanduser()).is_file():
            with path.open("rb") as file:
                return [(" (the file)", hashlib.file_digest(file, "sha256").digest())]
    return []


def _package(module: str) -> str:
    return module.partition(".")[0]


def _is_users(module: str, home: str) -> bool:
    """Whether a module is the function's own, or lies outside Python and the installed packages."""
    package = _package(module)
    if package in ("__main__", ""):
        return True
    if package == "jaxrr" or package in sys.stdlib_module_names:
        return False
    if package == home:
        return True
    try:
        found = importlib.util.find_spec(package)
    except ValueError:  # a module that was made in memory
        found = None
    places = [] if found is None else [found.origin, *(found.submodule_search_locations or ())]
    installed = {"site-packages", "dist-packages"}
    return not any(installed & {*Path(place).parts} for place in places if place)
