"""Whether a folder holds this very study, and whether this jaxrr may add to it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrr.errors import InputError, listed
from jaxrr.study import format_1, identity, own_state
from jaxrr.study.running import Setup, run_replicates
from jaxrr.study.store import MANIFEST, Store

FORMAT = 2
SECONDS_FOR_FIRST_HOST = 300


class Contents(NamedTuple):
    """What a folder gives a study."""

    numbers: Sequence[int]  # of its replicates
    descriptions: dict[str, str]  # of the estimators that made them
    closed: str | None = None  # why it is only read, if it is


def complete(store: Store, setup: Setup, replicates: int, progress: bool | None) -> Contents:
    """Begin or check the folder, and run the replicates that it lacks."""
    wanted, found = _manifest(setup), _wait_for_manifest(store)
    if found is None:
        store.write_manifest(found := wanted)
    descriptions, closed = _check(store, setup, found, wanted)
    if closed:
        return Contents(_readable(store, replicates, closed), descriptions, closed)
    if not all(map(store.has, range(replicates))):
        manifest = found if found["format"] == FORMAT else wanted
        try:
            run_replicates(setup, store, replicates, progress)
        finally:
            after = identity.function_dependencies(setup)
            functions = own_state.marked(manifest["functions"], wanted["functions"], after)
            manifest = manifest | {"functions": functions}
            if manifest != found and jax.process_index() == 0:
                store.write_manifest(manifest)
    return Contents(range(replicates), descriptions)


def _manifest(setup: Setup) -> dict[str, Any]:
    manifest = {
        "format": FORMAT,
        "request": identity.request(setup),
        "orders": identity.column_orders(setup),
        "functions": identity.function_dependencies(setup),
        "models": identity.models(setup),
        "descriptions": {name: one.description for name, one in setup.estimators.items()},
    }
    return _plain(manifest)


def _plain(value: Any) -> Any:
    """As JSON gives it back, with no more digits than every machine agrees on."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(one) for one in value]
    if isinstance(value, float):
        return float(f"{value:.6g}")
    return value if isinstance(value, int | None) else str(value)


def _wait_for_manifest(store: Store) -> dict[str, Any] | None:
    """With several hosts, the first starts the folder, and all must see it."""
    deadline = time.monotonic() + SECONDS_FOR_FIRST_HOST
    while jax.process_index() > 0 and not (store.folder / MANIFEST).exists():
        if time.monotonic() > deadline:
            raise InputError("A study on several hosts needs a folder that all of them share.")
        time.sleep(0.5)
    return store.read_manifest()


def _check(
    store: Store, setup: Setup, found: dict[str, Any], wanted: dict[str, Any]
) -> tuple[dict[str, str], str | None]:
    """Refuse another study's folder. Gives its estimators' descriptions, and why it is closed."""
    revised = "jaxrr's models or samplers have changed since its replicates were run"
    if found.get("format") == 1:
        older = format_1.compare(setup, found, store)
        _refuse(store, older.differences)
        causes = [revised] if older.revised else []
        if older.unknown:
            causes.append(f"the folder cannot show that {listed(older.unknown)} is as it was then")
        unknown = dict.fromkeys(older.unknown, format_1.UNKNOWN)
        return wanted["descriptions"] | unknown, ", and ".join(causes) or None
    if found.get("format") != FORMAT or any(
        type(found.get(k)) is not type(wanted[k]) for k in wanted
    ):
        raise InputError(
            f"{store.folder / MANIFEST} is not in a format that this jaxrr reads. Upgrade jaxrr if "
            "a later version wrote it, or use a new folder."
        )
    # A column of plain text declares no order, and so contradicts none.
    orders = [
        name for name, one in wanted["orders"].items() if found["orders"].get(name, one) != one
    ]
    differences = [*_differences(found["request"], wanted["request"])]
    differences += [f"table/order of {name}" for name in orders]
    changed = own_state.changed_paths(found["functions"], wanted["functions"])
    _refuse(store, differences or [f"functions/{path}" for path in changed])
    return found["descriptions"], None if found["models"] == wanted["models"] else revised


def _differences(found: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    for name in wanted | found:
        one, other = found.get(name), wanted.get(name)
        if isinstance(one, dict) and isinstance(other, dict):
            yield from (f"{name}/{path}" for path in _differences(one, other))
        elif one != other:
            yield name


def _refuse(store: Store, paths: list[str]) -> None:
    if not paths:
        return
    part, _, detail = paths[0].partition("/")
    named = f"{part!r} ({detail})" if detail else repr(part)
    raise InputError(
        f"{store.folder} holds a study that differs in its {named}. Choose another folder, or "
        "delete that one."
    )


def _readable(store: Store, replicates: int, closed: str) -> list[int]:
    """The first of those that are whole, whatever gaps an interrupted run left."""
    finished = store.finished()
    if len(finished) < replicates:
        read = f"Give replicates={len(finished)} to read them, or use" if finished else "Use"
        raise InputError(
            f"{store.folder} holds {len(finished):,} of the {replicates:,} replicates, and cannot "
            f"be extended: {closed}. {read} a new folder."
        )
    return finished[:replicates]
