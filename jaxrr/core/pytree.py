"""Frozen dataclasses that pass through `jit`, with only sizes and kinds static."""

import dataclasses
from collections.abc import Hashable
from enum import Enum
from types import ModuleType
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import jax
import numpy as np

_OPAQUE = ModuleType, Enum  # whose attributes lead back to themselves
T = TypeVar("T")
# A NumPy array on the host, where models are built and draws are read, and a JAX one under `jit`.
Leaf: TypeAlias = Any


def static(**options: Any) -> Any:
    """Declare a field that `jit` compiles into the program, such as a size or a name."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Make the class a frozen dataclass whose fields JAX traces, unless they are `static`."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


def register_if_new(part: object) -> None:
    """Let a user's likelihood or prior through `jit` as a constant, unless it is a pytree."""
    if jax.tree_util.all_leaves([part]):
        jax.tree_util.register_pytree_node(
            type(part), lambda one: ((), _Constant(_contents(one), one)), lambda held, _: held.part
        )


@dataclasses.dataclass(frozen=True)
class _Constant:
    """Compared by its contents: a dataclass may have no hash, and any object may be changed."""

    contents: Hashable
    part: object = dataclasses.field(compare=False)


def _contents(value: Any) -> Any:
    if isinstance(value, np.ndarray | jax.Array):
        return value.shape, str(value.dtype), np.asarray(value).tobytes()
    if isinstance(value, dict):
        return _contents(list(value.items()))
    if isinstance(value, list | tuple):
        return tuple(map(_contents, value))
    if hasattr(value, "__dict__") and not callable(value) and not isinstance(value, _OPAQUE):
        return type(value), _contents(vars(value))
    return (type(value), value) if isinstance(value, Hashable) else id(value)
