"""Device chunks, on whichever CUDA driver is found: the mock, or a real one."""

import ctypes
import os

import numpy as np
import pytest
from jobs import connect, send

import sa2a

READ_ONLY, CUDA, NON_BLOCKING = 1, 2, 1
GPU = int(os.environ.get("TEST_GPU", 0))


class VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_and_deleter", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
    )


@pytest.fixture
def stream():
    """A stream that is never destroyed. The mock has no default one."""
    driver, context, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), GPU) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    assert driver.cuStreamCreate(ctypes.byref(handle), NON_BLOCKING) == 0
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
    return handle.value


@pytest.mark.parametrize("make", [sa2a.Communicator.loopback, connect])
def test_to_the_device_and_back(make, stream):
    first, second = make(2, device=GPU)
    values = np.arange(50000)
    with first, second:
        chunk = send(first, second, values, b"meta", into="device")
        assert (chunk.device, chunk.meta, chunk.nbytes) == (GPU, b"meta", values.nbytes)
        with pytest.raises(BufferError, match="DLPack"):
            memoryview(chunk)

        capsule = chunk.__dlpack__(stream=stream, max_version=(1, 0))
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        pointer_of = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        tensor = VersionedTensor.from_address(pointer_of(capsule, b"dltensor_versioned"))
        assert (tensor.flags, tuple(tensor.device)) == (READ_ONLY, (CUDA, GPU))

        again = send(second, first, chunk, stream=stream)
        assert again.device == GPU
        assert bytes(send(first, second, again, stream=stream, into="host")) == values.tobytes()
