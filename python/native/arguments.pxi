# Turning Python's values into C's, and back.

cdef str decode(const char *text):
    return text.decode("utf-8", "replace")


cdef bytes encode(str text):
    if "\0" in text:
        raise InvalidError(f"{text!r} holds a null character")
    return text.encode("utf-8", "backslashreplace")


cdef str take_text(char *text):
    try:
        return decode(text)
    finally:
        free(text)


cdef sa2a_status_t check(sa2a_status_t status) except? SA2A_TIMEOUT:
    """Raise an error or a timeout, and return any other status."""
    if status >= 0 and status != SA2A_TIMEOUT:
        return status
    # Making the exception can run a finaliser, whose calls would replace the last error.
    cdef sa2a_error_t error = sa2a_last_error()[0]
    raise error_of(status, decode(error.text), error.peer)


cdef void *allocate(size_t count, size_t size) except NULL:
    cdef void *memory = calloc(max(count, 1u), size)
    if memory == NULL:
        raise MemoryError
    return memory


@cython.final
@cython.internal
cdef class Bytes:
    """The memory of a contiguous object, which cannot be resized or freed while this lives."""

    cdef Py_buffer view

    def __cinit__(self, source, bint writable=False):
        PyObject_GetBuffer(source, &self.view, PyBUF_WRITABLE if writable else PyBUF_SIMPLE)

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


@cython.final
@cython.internal
cdef class Ranks:
    cdef int *values
    cdef size_t count

    def __cinit__(self, ranks):
        cdef tuple items = tuple(ranks)
        self.count = len(items)
        self.values = <int *>allocate(self.count, sizeof(int))
        for i in range(self.count):
            self.values[i] = items[i]

    def __dealloc__(self):
        free(self.values)

    cdef tuple first(self, size_t count):
        return tuple([self.values[i] for i in range(min(count, self.count))])


@cython.final
@cython.internal
cdef class Names:
    cdef const char **values
    cdef list encoded

    def __cinit__(self, names):
        self.encoded = [encode(name) for name in names]
        self.values = <const char **>allocate(len(self.encoded), sizeof(char *))
        for i, name in enumerate(self.encoded):
            self.values[i] = name

    def __dealloc__(self):
        free(self.values)


@cython.final
@cython.internal
cdef class Group:
    """A group of the given ranks, or for None the null group, which stands for all."""

    cdef sa2a_group_t *group

    def __cinit__(self, members):
        if members is not None:
            ranks = Ranks(members)
            check(sa2a_group_create(ranks.values, ranks.count, &self.group))

    def __dealloc__(self):
        sa2a_group_destroy(self.group)


def parse_size(str text not None):
    cdef uint64_t size = 0
    check(sa2a_parse_size(encode(text), &size))
    return size
