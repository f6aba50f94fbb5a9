"""A strict stand-in for a GPU and its libcuda, under the real cuda-bindings or pycuda.

Nothing happens on a stream until it is waited for, and fresh memory is full of NaN. A misuse fails
the call, and is noted in the file `faults`. Files in the folder STAND_IN_GPU steer it: `absent`,
`broken`, `hung` and `name`.
"""

import atexit
import ctypes
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np

INVALID_VALUE, NO_DEVICE, LAUNCH_FAILED = 1, 100, 719
CONTEXT = 0xC0DE
LOWEST_PRIORITY, HIGHEST_PRIORITY = 0, -5
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 5)


class MisuseError(Exception):
    pass


def switch(name):
    return Path(os.environ["STAND_IN_GPU"], name)


def require(condition, fault):
    if not condition:
        with switch("faults").open("a") as file:
            print(fault, file=file)
        raise MisuseError(fault)


def _store(address, value, kind=ctypes.c_uint64):
    kind.from_address(address).value = value


class Driver:
    def __init__(self):
        self.device, self.pinned, self.streams, self.priorities, self.events = {}, {}, {}, {}, {}
        self.calls, self.bytes_up, self.bytes_down = Counter(), 0, 0
        self._handles = itertools.count(1 << 40, 1 << 34)
        self._thread = threading.local()

    @property
    def depth(self):
        """The number of contexts that this thread has pushed."""
        return getattr(self._thread, "depth", 0)

    def need_context(self):
        require(self.depth, "no context is current on this thread")

    def need_idle(self, what):
        require(not any(self.streams.values()), f"{what} while a stream has work")

    def memory(self, address, size):
        require(address in self.device, f"{address:#x} is not device memory")
        require(size <= len(self.device[address]), f"{size} bytes overrun the device memory")
        return self.device[address][:size]

    def enqueue(self, stream, work):
        self.need_context()
        require(stream in self.streams, "the stream is the default one, or was destroyed")
        self.streams[stream].append(work)

    def _host(self, address, size):
        require(size <= len(self.pinned.get(address, ())), "the host memory is not pinned")
        return self.pinned[address][:size]

    def _new(self, out, table, value):
        self.need_context()
        table[handle := next(self._handles)] = value
        _store(out, handle)
        return handle

    def cuInit(self, *_):
        return NO_DEVICE if switch("absent").exists() else 0

    def cuDriverGetVersion(self, out, *_):
        _store(out, 13000, ctypes.c_int)

    def cuGetErrorString(self, _code, out, *_):
        _store(out, ctypes.cast(b"an error of the stand-in", ctypes.c_void_p).value)

    def cuDeviceGet(self, out, *_):
        _store(out, 0, ctypes.c_int)

    def cuDeviceGetName(self, out, *_):
        name = switch("name").read_bytes() if switch("name").exists() else b"Stand-in"
        ctypes.memmove(out, name + b"\0", len(name) + 1)

    def cuDevicePrimaryCtxRetain(self, out, *_):
        _store(out, CONTEXT)

    def cuCtxPushCurrent(self, context, *_):
        require(context == CONTEXT, "that is not the primary context")
        self._thread.depth = self.depth + 1

    def cuCtxPopCurrent(self, out, *_):
        self.need_context()
        self._thread.depth -= 1
        _store(out, CONTEXT)

    def cuCtxDetach(self, *_):
        require(False, "the primary context was detached")

    def cuMemAlloc(self, out, size, *_):
        self._new(out, self.device, np.full(size, 0xFF, np.uint8))

    def cuMemFree(self, address, *_):
        self.need_context()
        self.need_idle("freeing")
        del self.device[address]

    def cuMemHostAlloc(self, out, size, *_):
        self.need_context()
        memory = np.full(size, 0xFF, np.uint8)
        self.pinned[memory.ctypes.data] = memory
        _store(out, memory.ctypes.data)

    def cuMemFreeHost(self, address, *_):
        self.need_context()
        self.need_idle("freeing")
        del self.pinned[address]

    def cuCtxGetStreamPriorityRange(self, lowest, highest, *_):
        self.need_context()
        _store(lowest, LOWEST_PRIORITY, ctypes.c_int)
        _store(highest, HIGHEST_PRIORITY, ctypes.c_int)

    def cuStreamCreate(self, out, flags, *_):
        self.cuStreamCreateWithPriority(out, flags, LOWEST_PRIORITY)

    def cuStreamCreateWithPriority(self, out, _flags, priority, *_):
        self.priorities[self._new(out, self.streams, [])] = ctypes.c_int(priority).value

    def cuStreamDestroy(self, stream, *_):
        require(not self.streams.pop(stream), "a stream was destroyed with work on it")
        del self.priorities[stream]

    def cuEventCreate(self, out, *_):
        self._new(out, self.events, None)

    def cuEventDestroy(self, event, *_):
        del self.events[event]

    def cuEventRecord(self, event, stream, *_):
        self.need_context()
        self.events[event] = stream, len(self.streams[stream])

    def cuEventSynchronize(self, event, *_):
        while switch("hung").exists():
            time.sleep(0.02)
        stream, count = self.events[event]
        due, self.streams[stream] = self.streams[stream][:count], self.streams[stream][count:]
        if switch("broken").exists():
            return LAUNCH_FAILED
        for work in due:
            work()
        return 0

    def cuMemcpyHtoDAsync(self, address, host, size, stream, *_):
        source, target = self._host(host, size), self.memory(address, size)
        snapshot = source.copy()
        self.bytes_up += size

        def copy():
            require(np.array_equal(source, snapshot), "the host memory changed during its upload")
            target[:] = source

        self.enqueue(stream, copy)

    def cuMemcpyDtoHAsync(self, host, address, size, stream, *_):
        source, target = self.memory(address, size), self._host(host, size)
        target[:] = 0xFF
        self.bytes_down += size
        self.enqueue(stream, lambda: np.copyto(target, source))

    def cuGetProcAddress(self, name, out, *_):
        callback = _CALLBACKS.get(ctypes.string_at(name).decode())
        _store(out, ctypes.cast(callback, ctypes.c_void_p).value if callback else 0)


def _entry(name):
    def call(*arguments):
        DRIVER.calls[name] += 1
        try:
            return getattr(DRIVER, name)(*arguments) or 0
        except MisuseError:
            return INVALID_VALUE
        except Exception as error:  # such as a handle that is unknown
            with switch("faults").open("a") as file:
                print(name, repr(error), file=file)
            return INVALID_VALUE

    return _Callback(call)


DRIVER = Driver()
_CALLBACKS = {name: _entry(name) for name in vars(Driver) if name.startswith("cu")}


@functools.cache
def plug_in():
    """Loads a libcuda.so.1 whose every function calls back into DRIVER."""
    parameters = "long a, long b, long c, long d, long e"
    source = f"int shutting_down, (*table[{len(_CALLBACKS)}])({parameters});\n" + "".join(
        f"int {name}{version}({parameters}) "
        f"{{ return shutting_down ? 0 : table[{index}](a, b, c, d, e); }}\n"
        for index, name in enumerate(_CALLBACKS)
        for version in ("", "_v2")
    )
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/libcuda.so.1"
        compiler = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-o", path, "-"]
        subprocess.run(compiler, input=source.encode(), check=True)
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    (_Callback * len(_CALLBACKS)).in_dll(library, "table")[:] = list(_CALLBACKS.values())
    # Python can't be called back once it is shutting down.
    atexit.register(setattr, ctypes.c_int.in_dll(library, "shutting_down"), "value", 1)
    if find_spec("pycuda"):  # it links to many functions that we never call
        flags = sys.getdlopenflags()
        sys.setdlopenflags(os.RTLD_LAZY)
        import pycuda.driver  # noqa: F401

        sys.setdlopenflags(flags)
    return library
