"""Device chunks, on whichever CUDA driver is found: the mock, or a real one."""

import ctypes

import numpy as np
import pytest
from jobs import connect, send

import sa2a

READ_ONLY, CUDA = 1, 2


class VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_and_deleter", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
    )


@pytest.mark.parametrize("make", [sa2a.Communicator.loopback, connect])
def test_to_the_device_and_back(make):
    first, second = make(2, device=0)
    values = np.arange(50000)
    with first, second:
        chunk = send(first, second, values, b"meta", into="device")
        assert (chunk.device, chunk.meta, chunk.nbytes) == (0, b"meta", values.nbytes)
        with pytest.raises(BufferError, match="DLPack"):
            memoryview(chunk)

        capsule = chunk.__dlpack__(max_version=(1, 0))
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        pointer_of = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        tensor = VersionedTensor.from_address(pointer_of(capsule, b"dltensor_versioned"))
        assert (tensor.flags, tuple(tensor.device)) == (READ_ONLY, (CUDA, 0))

        again = send(second, first, chunk)
        assert again.device == 0
        assert bytes(send(first, second, again, into="host")) == values.tobytes()
