"""DLPack's capsules, in the form without a version, which every consumer takes."""

from __future__ import annotations

import ctypes
import weakref
from typing import Any, NamedTuple

import numpy

CUDA = 2
_CUDA_MANAGED = 13
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_NAME = b"dltensor"
_USED_NAME = b"used_dltensor"

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class _ManagedTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", _Callback),
    ]


class Tensor(NamedTuple):
    address: int
    device: int
    shape: tuple[int, ...]
    # In bytes.
    strides: tuple[int, ...] | None
    dtype: numpy.dtype[Any]


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_new = _function("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, _Callback)
_is_valid = _function("PyCapsule_IsValid", ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p)
_pointer = _function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
_rename = _function("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)

# What each exported tensor keeps alive, by its address.
_exported: dict[int, object] = {}


def _forget(address: int) -> None:
    del _exported[address]


def _forget_unless_consumed(capsule: int) -> None:
    if _is_valid(capsule, _NAME):
        _forget(_pointer(capsule, _NAME))


_deleter = _Callback(_forget)
_destructor = _Callback(_forget_unless_consumed)
# A consumer may call them while the interpreter ends, after this module has gone.
ctypes.pythonapi.Py_IncRef(ctypes.py_object((_deleter, _destructor, _exported, _NAME, _USED_NAME)))


def export(tensor: Tensor, owner: object) -> Any:
    if tensor.dtype.kind not in _TYPE_CODES or not tensor.dtype.isnative:
        raise BufferError(f"DLPack has no type for {tensor.dtype}")
    counts = ctypes.c_int64 * len(tensor.shape)
    managed = _ManagedTensor(
        data=tensor.address,
        device_type=CUDA,
        device_id=tensor.device,
        ndim=len(tensor.shape),
        code=_TYPE_CODES[tensor.dtype.kind],
        bits=8 * tensor.dtype.itemsize,
        lanes=1,
        shape=counts(*tensor.shape),
        strides=counts(*(stride // tensor.dtype.itemsize for stride in tensor.strides or ())),
        deleter=_deleter,
    )
    _exported[ctypes.addressof(managed)] = (managed, owner)
    return _new(ctypes.addressof(managed), _NAME, _destructor)


class _Consumed:
    """Its end is the end of the tensor."""


def consume(capsule: object) -> tuple[Tensor, object]:
    """Returns the tensor, and what must be kept for as long as it is used."""
    address = _pointer(id(capsule), _NAME)
    managed = _ManagedTensor.from_address(address)
    kinds = [kind for kind, code in _TYPE_CODES.items() if code == managed.code]
    if managed.device_type not in (CUDA, _CUDA_MANAGED) or not kinds or managed.lanes != 1:
        raise BufferError("the tensor is not in device memory, or NumPy has no type for it")
    dtype = numpy.dtype(f"{kinds[0]}{managed.bits // 8}")
    strides = None
    if managed.strides:
        strides = tuple(dtype.itemsize * stride for stride in managed.strides[:managed.ndim])
    shape = tuple(managed.shape[:managed.ndim])
    owner = _Consumed()
    _rename(capsule, _USED_NAME)
    if managed.deleter:
        weakref.finalize(owner, managed.deleter, address)
    start = managed.data + managed.byte_offset
    return Tensor(start, managed.device_id, shape, strides, dtype), owner
