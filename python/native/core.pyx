# cython: language_level=3, auto_pickle=False, binding=False
"""The C library's objects, with their lifetimes made safe. The package's classes build on these.

A call that waits takes milliseconds, and raises Timeout when they run out. The library never needs
the GIL once a communicator exists, so a finaliser may call it at any moment.
"""

cimport cython
from cpython.buffer cimport (PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_FillInfo, PyBuffer_Release,
                             PyObject_GetBuffer)
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New
from libc.stdint cimport intptr_t, uint32_t, uint64_t, uintptr_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec
from posix.unistd cimport write

from declarations cimport *

from sa2a._errors import InvalidError, StateError, SystemFailure, Timeout, error_of

include "arguments.pxi"
include "handle.pxi"
include "comm.pxi"
include "exchange.pxi"
include "collectives.pxi"
include "shuffle.pxi"

if hold_watch_forks() != 0:
    raise MemoryError

VERSION = decode(sa2a_version())
