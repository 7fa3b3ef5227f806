"""A small array in the memory of understudy's simulated GPU, for tests that would use CuPy.

It moves data and computes nothing. It needs NumPy, and a program that runs under `understudy gds`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy
from numpy import (
    bool_, complex64, complex128, dtype, float16, float32, float64,
    int8, int16, int32, int64, uint8, uint16, uint32, uint64,
)
from numpy.typing import DTypeLike

from . import _array, cuda, testing
from ._array import Shape, asnumpy, from_dlpack, ndarray

__all__ = [
    "allclose", "arange", "array", "array_equal", "asanyarray", "asarray", "ascontiguousarray",
    "asnumpy", "bool_", "complex64", "complex128", "concatenate", "copyto", "cuda", "dtype",
    "empty", "empty_like", "float16", "float32", "float64", "from_dlpack", "frombuffer", "fromfile",
    "full", "int8", "int16", "int32", "int64", "is_available", "linspace", "ndarray", "ones",
    "ones_like", "testing", "uint8", "uint16", "uint32", "uint64", "zeros", "zeros_like",
]


def _made_on_host(function: Callable[..., Any]) -> Callable[..., ndarray]:
    def make(*arguments: Any, **keywords: Any) -> ndarray:
        made = function(*arguments, **keywords)
        # With `like`, NumPy has had another library make it.
        return made if isinstance(made, ndarray) else _array.upload(made)

    return make


arange = _made_on_host(numpy.arange)
frombuffer = _made_on_host(numpy.frombuffer)
fromfile = _made_on_host(numpy.fromfile)
full = _made_on_host(numpy.full)
linspace = _made_on_host(numpy.linspace)
ones = _made_on_host(numpy.ones)
zeros = _made_on_host(numpy.zeros)


def empty(shape: int | Shape, dtype: DTypeLike = float, order: str = "C") -> ndarray:
    if order == "F":
        return ndarray(numpy.broadcast_shapes(shape)[::-1], dtype).T
    return ndarray(shape, dtype)


def empty_like(model: Any, dtype: DTypeLike = None, shape: int | Shape | None = None) -> ndarray:
    return ndarray(model.shape if shape is None else shape, model.dtype if dtype is None else dtype)


def zeros_like(model: Any, dtype: DTypeLike = None) -> ndarray:
    return zeros(model.shape, model.dtype if dtype is None else dtype)


def ones_like(model: Any, dtype: DTypeLike = None) -> ndarray:
    return ones(model.shape, model.dtype if dtype is None else dtype)


def array(values: Any, dtype: DTypeLike = None) -> ndarray:
    return _array.upload(numpy.asarray(asnumpy(values), dtype))


def asarray(values: Any, dtype: DTypeLike = None) -> ndarray:
    if not hasattr(values, "__cuda_array_interface__"):
        return array(values, dtype)
    shared = values if isinstance(values, ndarray) else _array.of_other(values)
    if dtype is None or shared.dtype == dtype:
        return shared
    return shared.astype(dtype)


asanyarray = asarray


def ascontiguousarray(values: Any, dtype: DTypeLike = None) -> ndarray:
    shared = asarray(values, dtype)
    return shared if shared.flags.c_contiguous else shared.copy()


def concatenate(parts: Iterable[Any], axis: int = 0) -> ndarray:
    return _array.upload(numpy.concatenate([asnumpy(part) for part in parts], axis))


def copyto(to: ndarray, values: Any) -> None:
    to.set(values)


def is_available() -> bool:
    try:
        return bool(cuda.runtime.getDeviceCount())
    except cuda.CUDARuntimeError:
        return False


def allclose(one: Any, other: Any, *arguments: Any, **keywords: Any) -> bool:
    return bool(numpy.allclose(asnumpy(one), asnumpy(other), *arguments, **keywords))


def array_equal(one: Any, other: Any) -> bool:
    return bool(numpy.array_equal(asnumpy(one), asnumpy(other)))
