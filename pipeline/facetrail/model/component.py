"""The components of a model. Each names its kind for the file, and checks itself, since kernels check no bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np

KINDS: dict[str, type] = {}


def component[Component: type](kind: str) -> Callable[[Component], Component]:
    """Let a dataclass be stored in model files as `kind`. A field that is added later needs a default."""

    def register(cls: Component) -> Component:
        KINDS[kind] = cls
        return cls

    return register


def require(condition: Any, problem: str) -> None:
    if not np.all(condition):
        raise ValueError(problem)


def require_array(name: str, array: np.ndarray, dtype: type, shape: tuple[int | None, ...]) -> None:
    """None in `shape` stands for any length."""
    require(isinstance(array, np.ndarray) and array.dtype == dtype, f"{name} must be an array of {dtype.__name__}")
    fits = array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    require(fits and array.flags.c_contiguous, f"{name} has the wrong shape, {array.shape}")
    if array.dtype.kind == "f":
        require(np.abs(array) < np.float64(1e9), f"{name} holds numbers that are not finite")


def require_int(name: str, value: int, low: int, high: int) -> None:
    require(type(value) is int and low <= value <= high, f"{name} must be a whole number from {low} to {high}")
