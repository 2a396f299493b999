"""The kernels check no bounds, so every part of a model checks itself when it is made."""

from typing import Any

import numpy as np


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
