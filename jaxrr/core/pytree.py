"""Frozen dataclasses that pass through `jit`, with only sizes and kinds static."""

import dataclasses
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import jax

T = TypeVar("T")
# A NumPy array on the host, where models are built and draws are read, and a JAX one under `jit`.
Leaf: TypeAlias = Any


def static(**options: Any) -> Any:
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


def register_if_new(part: object) -> None:
    """Let a user's likelihood or prior through `jit` as a constant, unless it is a pytree."""
    if jax.tree_util.all_leaves([part]):
        jax.tree_util.register_static(type(part))
