"""Devices, streams and memory, under the names that `cupy.cuda` has."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import os
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

_OUT_OF_MEMORY = 2
_INFERRED = 4
_current = threading.local()
# The process that has allocated each address.
_allocated: dict[int, int] = {}


@functools.cache
def _library() -> ctypes.CDLL:
    """It is loaded late, so that pytest can collect a test where there is no simulated GPU."""
    try:
        library = ctypes.CDLL("libcudart.so.13")
    except OSError as error:
        remedy = "run the program under `understudy gds run`, or mark the test `gds`"
        raise OSError(f"there is no simulated GPU; {remedy}") from error
    library.cudaGetErrorName.restype = ctypes.c_char_p
    return library


class CUDARuntimeError(RuntimeError):
    """A call has failed with this status."""

    def __init__(self, status: int) -> None:
        super().__init__(_library().cudaGetErrorName(status).decode())
        self.status = status


def _call(name: str, *arguments: Any) -> None:
    """An `int` is passed as a whole word, so that it can be a pointer or a size."""
    words = [ctypes.c_size_t(one) if isinstance(one, int) else one for one in arguments]
    status = getattr(_library(), name)(*words)
    if status == _OUT_OF_MEMORY:
        raise MemoryError(f"{name} is out of memory")
    if status != 0:
        raise CUDARuntimeError(status)


def _result(name: str, *arguments: Any) -> int:
    """For a function that leaves its result at its first argument."""
    result = ctypes.c_size_t()
    _call(name, ctypes.byref(result), *arguments)
    return result.value


def _release(process: int, name: str, handle: int) -> None:
    # A forked child has none of its parent's GPU.
    if os.getpid() == process:
        getattr(_library(), name)(ctypes.c_size_t(handle))


def _free(ptr: int) -> None:
    _release(_allocated.pop(ptr), "cudaFree", ptr)


@atexit.register
def _keep_the_rest() -> None:
    """Python ends its objects in no useful order, so another may yet deregister these."""
    for ptr, process in list(_allocated.items()):
        _release(process, "understudyKeep", ptr)


runtime = types.SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    deviceSynchronize=lambda: _call("cudaDeviceSynchronize"),
    getDevice=lambda: _result("cudaGetDevice"),
    getDeviceCount=lambda: _result("cudaGetDeviceCount"),
    setDevice=lambda device: _call("cudaSetDevice", device),
)


class Device:
    """Is the thread's device inside a `with` statement."""

    def __init__(self, device: int | None = None) -> None:
        self.id: int = runtime.getDevice() if device is None else device
        self._outer: list[int] = []

    def use(self) -> None:
        runtime.setDevice(self.id)

    def synchronize(self) -> None:
        with self:
            runtime.deviceSynchronize()

    def __enter__(self) -> Device:
        self._outer.append(runtime.getDevice())
        if self._outer[-1] != self.id:
            self.use()
        return self

    def __exit__(self, *_: object) -> None:
        outer = self._outer.pop()
        if outer != self.id:
            runtime.setDevice(outer)


class Stream:
    """Is the one that arrays use inside a `with` statement."""

    null: Stream

    def __init__(self, null: bool = False, non_blocking: bool = False) -> None:
        self.ptr = 0
        self._outer: list[Stream] = []
        if not null:
            self.ptr = _result("cudaStreamCreateWithFlags", int(non_blocking))
            end = weakref.finalize(self, _release, os.getpid(), "cudaStreamDestroy", self.ptr)
            end.atexit = False

    def synchronize(self) -> None:
        _call("cudaStreamSynchronize", self.ptr)

    def __cuda_stream__(self) -> tuple[int, int]:
        return (0, self.ptr)

    def __enter__(self) -> Stream:
        self._outer.append(get_current_stream())
        _current.stream = self
        return self

    def __exit__(self, *_: object) -> None:
        _current.stream = self._outer.pop()


Stream.null = Stream(null=True)


def get_current_stream() -> Stream:
    stream: Stream = getattr(_current, "stream", Stream.null)
    return stream


class UnownedMemory:
    """Device memory that lasts as long as its owner."""

    def __init__(self, ptr: int, size: int, owner: object, device_id: int | None = None) -> None:
        self.ptr = ptr
        self.size = size
        self.owner = owner
        self.device_id = Device(device_id).id


class Memory(UnownedMemory):
    """Device memory that is freed with its last reference."""

    def __init__(self, size: int, from_pool: bool = False) -> None:
        stream = get_current_stream()
        if from_pool:
            ptr = _result("cudaMallocAsync", size, stream.ptr)
        else:
            ptr = _result("cudaMalloc", size)
        _allocated[ptr] = os.getpid()
        weakref.finalize(self, _free, ptr).atexit = False
        super().__init__(ptr, size, None)
        if from_pool:
            stream.synchronize()


class MemoryPointer:
    """An address, which keeps its memory alive."""

    def __init__(self, mem: UnownedMemory, offset: int) -> None:
        self.mem = mem
        self.ptr = mem.ptr + offset

    def __add__(self, offset: int) -> MemoryPointer:
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def __int__(self) -> int:
        return self.ptr


Allocator = Callable[[int], MemoryPointer]
_shared_allocator: Allocator | None = None


def malloc_async(size: int) -> MemoryPointer:
    return MemoryPointer(Memory(size, from_pool=True), 0)


def alloc(size: int) -> MemoryPointer:
    allocator: Allocator | None = getattr(_current, "allocator", None) or _shared_allocator
    if allocator is None:
        return MemoryPointer(Memory(size), 0)
    return allocator(size)


def set_allocator(allocator: Allocator | None = None) -> None:
    global _shared_allocator
    _shared_allocator = allocator


@contextlib.contextmanager
def using_allocator(allocator: Allocator | None = None) -> Iterator[None]:
    outer = getattr(_current, "allocator", None)
    _current.allocator = allocator
    try:
        yield
    finally:
        _current.allocator = outer


def copy(to: int, source: int, size: int, device: int) -> None:
    """Copies on the current stream, and waits."""
    with Device(device):
        stream = get_current_stream()
        _call("cudaMemcpyAsync", to, source, size, _INFERRED, stream.ptr)
        stream.synchronize()
