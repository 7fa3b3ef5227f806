"""An array in device memory. Whatever would need a kernel is done on the host."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from . import _dlpack, cuda

Shape = tuple[int, ...]
_BASIC_INDICES = (int, numpy.integer, slice, type(None), type(Ellipsis))


def _address(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _c_strides(shape: Shape, itemsize: int) -> Shape:
    return tuple(itemsize * math.prod(shape[axis + 1:]) for axis in range(len(shape)))


class ndarray:
    """Has the interface of `cupy.ndarray` that moving data needs."""

    def __init__(
        self,
        shape: int | Shape,
        dtype: DTypeLike = float,
        memptr: cuda.MemoryPointer | None = None,
        strides: Shape | None = None,
    ) -> None:
        self.shape: Shape = numpy.broadcast_shapes(shape)
        self.dtype: numpy.dtype[Any] = numpy.dtype(dtype)
        if self.dtype.hasobject:
            raise TypeError("a device array cannot hold Python objects")
        self.itemsize = self.dtype.itemsize
        self.ndim = len(self.shape)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.itemsize
        self.strides = strides or _c_strides(self.shape, self.itemsize)
        self.data = cuda.alloc(self.nbytes) if memptr is None else memptr

    @property
    def device(self) -> cuda.Device:
        return cuda.Device(self.data.mem.device_id)

    @property
    def flags(self) -> Any:
        return self._layout().flags

    @property
    def T(self) -> ndarray:
        return self._derive(numpy.transpose)

    def _layout(self) -> NDArray[Any]:
        """A host array of this shape, which has no memory behind it and must not be read."""
        return as_strided(numpy.empty(1, self.dtype), self.shape, self.strides)

    def _derive(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> ndarray:
        """The view that `change` makes without a copy."""
        layout = self._layout()
        view = change(layout)
        memptr = self.data + (_address(view) - _address(layout))
        return ndarray(view.shape, view.dtype, memptr, view.strides)

    def _extent(self) -> tuple[int, int]:
        """The offset of its lowest byte, and the number of bytes up to its highest."""
        reaches = [stride * (count - 1) for stride, count in zip(self.strides, self.shape)]
        lowest = sum(min(reach, 0) for reach in reaches)
        return lowest, sum(abs(reach) for reach in reaches) + self.itemsize

    def _download(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """All the bytes that it spans, and its own elements among them."""
        lowest, size = self._extent()
        spanned = numpy.empty(size, numpy.uint8)
        cuda.copy(_address(spanned), self.data.ptr + lowest, size, self.device.id)
        return spanned, numpy.ndarray(self.shape, self.dtype, spanned, -lowest, self.strides)

    def get(self) -> NDArray[Any]:
        if self.size == 0:
            return numpy.empty(self.shape, self.dtype)
        return self._download()[1].copy()

    def set(self, values: Any) -> None:
        if isinstance(values, ndarray):
            values = values.get()
        if self.size == 0:
            return
        if self.flags.c_contiguous:
            spanned = own = numpy.empty(self.shape, self.dtype)
        else:
            spanned, own = self._download()
        own[...] = values
        lowest, size = self._extent()
        cuda.copy(self.data.ptr + lowest, _address(spanned), size, self.device.id)

    fill = set

    def __getitem__(self, index: Any) -> ndarray:
        parts = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(one, _BASIC_INDICES) and not isinstance(one, bool) for one in parts):
            raise IndexError("a device array takes only integers and slices; use get() for more")
        if Ellipsis not in parts:
            parts += (Ellipsis,)
        return self._derive(lambda layout: numpy.asarray(layout[parts]))

    def __setitem__(self, index: Any, values: Any) -> None:
        self[index].set(values)

    def view(self, dtype: DTypeLike = None) -> ndarray:
        return self._derive(lambda layout: layout.view(self.dtype if dtype is None else dtype))

    def reshape(self, *shape: Any) -> ndarray:
        whole = self if self.flags.c_contiguous else self.copy()
        return whole._derive(lambda layout: layout.reshape(*shape))

    def ravel(self) -> ndarray:
        return self.reshape(self.size)

    def astype(self, dtype: DTypeLike) -> ndarray:
        return upload(self.get().astype(dtype))

    def copy(self) -> ndarray:
        return upload(self.get())

    def tobytes(self) -> bytes:
        return bytes(self.get().tobytes())

    __bytes__ = tobytes

    def tofile(self, file: Any) -> None:
        self.get().tofile(file)

    def tolist(self) -> Any:
        return self.get().tolist()

    def item(self) -> Any:
        return self.get().item()

    def all(self) -> bool:
        return bool(self.get().all())

    def any(self) -> bool:
        return bool(self.get().any())

    def __len__(self) -> int:
        return len(self._layout())

    def __bool__(self) -> bool:
        return bool(self.get())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __eq__(self, other: object) -> Any:
        return upload(self.get() == asnumpy(other))

    def __ne__(self, other: object) -> Any:
        return upload(self.get() != asnumpy(other))

    def __repr__(self) -> str:
        return repr(self.get())

    def __array__(self, *_: Any, **__: Any) -> NDArray[Any]:
        raise TypeError("the host cannot reach a device array; use get()")

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        own = getattr(sys.modules[__name__.rpartition(".")[0]], function.__name__, None)
        return NotImplemented if own is None else own(*arguments, **keywords)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self.data.ptr if self.size else 0, False),
            "strides": None if self.flags.c_contiguous else self.strides,
            # Each of its own operations has been waited for.
            "stream": None,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_dlpack.CUDA, self.device.id)

    def __dlpack__(self, *, copy: bool | None = None, dl_device: Any = None, **_: Any) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError("a device array cannot be exported to another device")
        own = self.copy() if copy else self
        tensor = _dlpack.Tensor(own.data.ptr, own.device.id, own.shape, own.strides, own.dtype)
        return _dlpack.export(tensor, own)


def upload(values: Any) -> ndarray:
    on_host = numpy.asarray(values)
    array = ndarray(on_host.shape, on_host.dtype)
    array.set(on_host)
    return array


def of_other(other: Any) -> ndarray:
    """Shares the memory of anything that has `__cuda_array_interface__`."""
    interface = other.__cuda_array_interface__
    memory = cuda.UnownedMemory(interface["data"][0], 0, other)
    memptr = cuda.MemoryPointer(memory, 0)
    if interface.get("stream"):
        cuda.runtime.deviceSynchronize()
    shape = tuple(interface["shape"])
    return ndarray(shape, interface["typestr"], memptr, interface.get("strides"))


def asnumpy(values: Any) -> NDArray[Any]:
    if hasattr(values, "__cuda_array_interface__"):
        return of_other(values).get()
    return numpy.asarray(values)


def from_dlpack(other: Any) -> ndarray:
    """Shares the memory of a capsule, or of anything that has `__dlpack__`."""
    tensor, owner = _dlpack.consume(other.__dlpack__() if hasattr(other, "__dlpack__") else other)
    memory = cuda.UnownedMemory(tensor.address, 0, owner, tensor.device)
    return ndarray(tensor.shape, tensor.dtype, cuda.MemoryPointer(memory, 0), tensor.strides)
